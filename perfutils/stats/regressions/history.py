"""A history: each series' runs in the order of the code that they measured."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from perfutils import results
from perfutils.notes import note, warn
from perfutils.results.columns import first_rows, group_ids, reordered
from perfutils.results.order import is_placed, revisions
from perfutils.stats.policy import POLICY, Policy, apply_policy
from perfutils.stats.robust import MIN_LEVEL
from perfutils.stats.selection import checked_rows, name_series, zeros_as_failures

NAMES = ["series", *results.SERIES, "unit"]
"""The columns that say which series a row is about."""


def order_history(
    runs: pd.DataFrame,
    metric: str | None = None,
    higher_is_better: str | Iterable[str] | None = None,
    *,
    policy: Policy = POLICY,
) -> pd.DataFrame:
    """A runs table grouped by series, each in the order of its commits, so that a late rerun keeps its commit's place.

    Commits are ordered by git ancestry, else by commit time, else by when each was first measured. With no `metric`,
    all are kept but operator times and incidental ones. A time of 0 after real times is a failure.

    New columns: `series` (a label), `main` (the benchmark's main metric), those of `apply_policy`, `revision`, which
    counts the commits, or the times where there are none, across all series, and `placed`, which is False for a run
    with no believable time. Such runs come last, and only where they are bad news.
    """
    runs = results.runs_table(runs)
    main = pd.MultiIndex.from_frame(results.select_metric(runs.drop_duplicates(results.SERIES))[results.SERIES])
    runs = results.spread_failures(_one_row_per_run(checked_rows(runs, metric)).reset_index(drop=True))
    if endless := int(np.isinf(runs["value"]).sum()):
        warn(f"Left out of the levels, being infinite: {endless:,} of {len(runs):,} values.")

    _say_how_ordered(runs, placed := is_placed(runs))
    series, revision = group_ids(runs, results.SERIES), revisions(runs)
    order = np.lexsort((revision, series))
    history = reordered(runs.assign(revision=revision, placed=placed), order)
    series = series[order]
    if (history["value"] <= 0).any():
        history = zeros_as_failures(history, history["value"].where(history["value"] > 0).groupby(series).ffill())
    each = history.take(first_rows(series)).reset_index(drop=True)
    each = each.assign(series=name_series(each), main=pd.MultiIndex.from_frame(each[results.SERIES]).isin(main))
    each["context"] = history["context"].groupby(series).last()
    each = apply_policy(each, policy.with_higher_is_better(higher_is_better))
    added = [name for name in each if name not in history]
    return _without_unplaced_good_news(history.assign(**{name: each[name].array.take(series) for name in added}))


def each_series(history: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each series of a history, the positions of all its rows, and of those that have a value."""
    measured = np.isfinite(history["value"].to_numpy(float))
    names = history["series"].array
    starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]][: len(names)])
    for start, stop in pairwise([*starts, len(history)]):
        rows = np.arange(start, stop)
        yield rows, rows[measured[start:stop]]


def describe_rows(history: pd.DataFrame, rows: Iterable[int], *more: str) -> pd.DataFrame:
    """The series, time and `more` columns of these rows of a history. The time is the run's, else its commit's."""
    picked = history.take(np.fromiter(rows, int)).reset_index(drop=True)
    return picked[NAMES].assign(
        time=picked["time"].fillna(picked["commit_time"]), **{name: picked[name] for name in more}
    )


def count_since(history: pd.DataFrame, rows: np.ndarray) -> dict[str, np.ndarray]:
    """From each of these rows to its series' newest, the `runs_since` with a value and the `commits_since`.

    A run that names no commit counts as one. Runs that are not `placed` make nothing older.
    """
    series = group_ids(history, ["series"])
    ends = np.r_[first_rows(series)[1:], len(series)][series[rows]]
    fresh = (history["revision"].diff() != 0) | (history["commit"] == "")
    runs, commits = (
        np.r_[0, np.cumsum(counted)] for counted in (np.isfinite(history["value"]), fresh & history["placed"])
    )
    return {"runs_since": runs[ends] - runs[rows], "commits_since": 1 + commits[ends] - commits[rows + 1]}


def _without_unplaced_good_news(history: pd.DataFrame) -> pd.DataFrame:
    """An undated run may be the newest, so it may raise an alert. It may as well be old, so it clears none."""
    if history["placed"].all():
        return history
    worse = history["value"].where(~history["higher_is_better"], -history["value"])
    badness, dropped = worse.mask(history["error"] != "", np.inf), []
    for _, rows in badness.groupby(history["series"]):
        placed = history["placed"][rows.index]
        if placed.any() and rows[~placed].median() < max(rows[placed].tail(MIN_LEVEL).median(), rows[placed].iloc[-1]):
            dropped += list(rows.index[~placed])
    if dropped:
        warn(
            f"Left out {len(dropped):,} of those, which would only make their series look better. Correct their times."
        )
    return history.drop(dropped).reset_index(drop=True)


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


def _say_how_ordered(runs: pd.DataFrame, placed: np.ndarray) -> None:
    if "ancestry" in runs and runs["ancestry"].notna().any():
        note("History is ordered by git ancestry.")
    elif runs["time"].isna().all() and runs["commit_time"].isna().all():
        note("The runs have no times, so they are taken in the order in which they were read.")
    else:
        note(f"History is ordered by {'commit time' if runs['commit_time'].notna().any() else 'run time'}.")
    if len(unplaced := runs[~placed]):
        stated = unplaced["commit_time"].fillna(unplaced["time"]).dropna()
        why = f"no believable time, such as {stated.iloc[0]:%Y-%m-%d}" if len(stated) else "no time"
        warn(f"Taken as the newest, having {why}: {len(unplaced):,} of {len(runs):,} values.")
