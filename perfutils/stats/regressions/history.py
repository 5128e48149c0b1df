"""A history: each series' runs in the order of the code that they measured, with the level that each run is at."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from perfutils import results
from perfutils.errors import InputError
from perfutils.notes import note, warn
from perfutils.results.columns import first_rows, group_ids
from perfutils.results.order import revision_times, revisions
from perfutils.stats.changepoints import MIN_CHANGE_PCT
from perfutils.stats.checks import checked_rows, directions, name_series
from perfutils.stats.drift import read_levels

NAMES = ["series", *results.SERIES, "unit"]
"""The columns that say which series a row is about."""


def order_history(
    runs: pd.DataFrame, metric: str | None = None, higher_is_better: str | Iterable[str] | None = None
) -> pd.DataFrame:
    """A runs table grouped by series, each in the order of its commits, so that a late rerun keeps its commit's place.

    Commits are ordered by commit time, else by when each was first measured. With no `metric`, all are kept
    but operator times and incidental ones. Rates should rise, and metrics that match `higher_is_better`.

    New columns: `series` (a label), `main` (the benchmark's main metric), `higher_is_better`, and `revision`, which
    counts the commits, or the times where there are none, across all series.
    """
    runs = results.runs_table(runs)
    main = pd.MultiIndex.from_frame(results.select_metric(runs.drop_duplicates(results.SERIES))[results.SERIES])
    runs = results.spread_failures(_one_row_per_run(checked_rows(runs, metric)).reset_index(drop=True))
    if endless := int(np.isinf(runs["value"]).sum()):
        warn(f"Left out of the levels, being infinite: {endless:,} of {len(runs):,} values.")

    _say_how_ordered(runs)
    series, revision = group_ids(runs, results.SERIES), revisions(runs)
    order = np.lexsort((revision, series))
    history = runs.assign(revision=revision).take(order).reset_index(drop=True)
    series = series[order]
    each = history.take(first_rows(series)).reset_index(drop=True)
    each["series"] = name_series(each)
    each["main"] = pd.MultiIndex.from_frame(each[results.SERIES]).isin(main)
    each["higher_is_better"] = directions(each, higher_is_better)
    return history.assign(**{name: each[name].array.take(series) for name in ("series", "main", "higher_is_better")})


def fit_levels(history: pd.DataFrame, min_change_pct: float = MIN_CHANGE_PCT) -> pd.DataFrame:
    """Add to the result of `order_history` how each series moves. Changes under `min_change_pct` are not marked.

    - `level`: the value that the run would have without noise; NaN for a run with no value.
    - `segment`: counts the series' levels from 0, however small the changes between them.
    - `step`: true for the first run after a change.
    - `drift`: counts the series' drifts from 1, and is 0 outside them.
    """
    if not min_change_pct >= 0 or math.isinf(min_change_pct):
        raise InputError(f"--min-change-pct must be a number from 0 up, not {min_change_pct}.")
    values, commits = history["value"].to_numpy(float), group_ids(history, ["commit"])
    contexts = history["context"].to_numpy()
    level, step = np.full(len(history), np.nan), np.zeros(len(history), bool)
    segment, drift = np.zeros(len(history), int), np.zeros(len(history), int)
    for _, rows in each_series(history):
        found = read_levels(values[rows], min_change_pct, commits[rows], contexts[rows])
        level[rows], step[rows[found.steps]] = found.fitted, True
        segment[rows] = np.repeat(np.arange(len(found.edges) - 1), np.diff(found.edges))
        for number, (first, last) in enumerate(found.drifts, 1):
            drift[rows[first : last + 1]] = number
    return history.assign(level=level, segment=segment, step=step, drift=drift)


def each_series(history: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each series of a history, the positions of all its rows, and of those that have a value."""
    measured = np.isfinite(history["value"].to_numpy(float))
    for start, stop in pairwise([*first_rows(group_ids(history, ["series"])), len(history)]):
        rows = np.arange(start, stop)
        yield rows, rows[measured[start:stop]]


def describe_rows(history: pd.DataFrame, rows: Iterable[int], *more: str) -> pd.DataFrame:
    """The series, time and `more` columns of these rows of a history. The time is the run's, else its commit's."""
    picked = history.take(np.fromiter(rows, int)).reset_index(drop=True)
    return picked[NAMES].assign(
        time=picked["time"].fillna(picked["commit_time"]), **{name: picked[name] for name in more}
    )


def _one_row_per_run(runs: pd.DataFrame) -> pd.DataFrame:
    """Samples stand for runs only where nothing has a history. Beside real histories they would only raise alarms."""
    if "from_samples" not in runs or not runs["from_samples"].any():
        return runs
    split = runs["from_samples"].to_numpy()
    if not runs[~split].dropna(subset="value").duplicated(results.SERIES).any():
        note("No series has more than one run, so each run's samples are read as its history.")
        return runs
    ids = np.where(split, -1 - group_ids(runs, [*results.SERIES, "run"]), np.arange(len(runs)))
    return runs.assign(value=runs["value"].groupby(ids).transform("median"))[~pd.Series(ids).duplicated().to_numpy()]


def _say_how_ordered(runs: pd.DataFrame) -> None:
    when = revision_times(runs)
    if when.isna().all():
        note("The runs have no times, so they are taken in the order in which they were read.")
        return
    note(f"History is ordered by {'commit time' if runs['commit_time'].notna().any() else 'run time'}.")
    if undated := int(when.isna().sum()):
        warn(f"Taken as the newest, having no time: {undated:,} of {len(runs):,} values.")
