"""The runs table: a row per series and run. Statistics count runs, because samples within one are not independent."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.results.columns import IDENTITY, RUN_COLUMNS, RUN_KEY, SERIES, first_rows, group_ids
from perfutils.results.plain.frames import flat
from perfutils.results.table import results_table

Statistic = str | Callable[[pd.Series], float]

_COPIED = [name for name in RUN_COLUMNS if name not in ("time", "value", "samples", "min", "max", "error")]


def runs_table(results: pd.DataFrame, split_lone: bool = False, statistic: Statistic = "median") -> pd.DataFrame:
    """Reduce a results table, or any frame of results, to a row per series and run. A runs table comes back unchanged.

    Stores reproduce this definition exactly. "First" means first to arrive, which is the order of `results`.

    - A run is the rows that share the series, `unit`, `run` and `commit`. Their times may differ.
    - `samples` counts its values that are not NaN, and `value`, `min` and `max` describe those. `value` is their
      `statistic`; the median of an even number is (a + b) / 2. All three are NaN when `samples` is 0.
    - `error` is its first error. So a run in which only some samples failed has both a value and an error.
    - `time` is its earliest known time. `commit_time`, `branch`, `context` and `source` are those of its first row.
    - Runs are ordered by `time`, with unknown times last, and equal times by the arrival of their first rows.

    With `split_lone`, where only one run of a series has values, each of its samples stands as a run, in order of
    arrival. The extra column `from_samples` marks those rows.
    """
    results = as_table(results)
    if is_runs_table(results):
        return results
    if not callable(statistic) and statistic not in ("median", "mean", "min", "max"):
        raise InputError(f"a run's statistic is median, mean, min, max or a function, not {statistic!r}.")
    runs = in_time_order(_reduce(results, group_ids(results, RUN_KEY), statistic))
    return split_runs(runs, lone_runs(runs), results) if split_lone else runs


def as_table(frame: pd.DataFrame) -> pd.DataFrame:
    """A results or runs table as it is, and any other frame as the results table that it holds."""
    if isinstance(frame, pd.Series) or any(frame.index.names):
        frame = flat(frame)
    return frame if is_runs_table(frame) or _has(frame, [*_COPIED, "value", "error"]) else results_table(frame)


def is_runs_table(frame: pd.DataFrame) -> bool:
    return _has(frame, [*SERIES, "value", "samples"])


def _has(frame: pd.DataFrame, columns: list[str]) -> bool:
    """Whether a frame has these columns, and has not lost its types in a trip through text."""
    return {"time", *columns} <= set(frame.columns) and isinstance(frame["time"].dtype, pd.DatetimeTZDtype)


def split_runs(runs: pd.DataFrame, chosen: np.ndarray, results: pd.DataFrame) -> pd.DataFrame:
    """`runs` with each run in the mask `chosen` replaced by its samples in `results`, marked `from_samples`."""
    if not chosen.any():
        return runs.assign(from_samples=False)
    places = np.flatnonzero(chosen)
    ids = group_ids(pd.concat([runs[RUN_KEY].take(places), results[RUN_KEY]]), RUN_KEY)[len(places) :]
    samples = results[ids < len(places)]
    samples = _reduce(samples, np.arange(len(samples)))
    both = pd.concat([runs[~chosen].assign(from_samples=False), samples.assign(from_samples=True)])
    order = np.concatenate([np.flatnonzero(~chosen), places[ids[ids < len(places)]]])
    return in_time_order(both.take(np.argsort(order, kind="stable")))


def lone_runs(runs: pd.DataFrame) -> np.ndarray:
    """A mask of the runs that have several samples and are the only run of their series with any."""
    series, samples = group_ids(runs, SERIES), runs["samples"].to_numpy()
    return (np.bincount(series, weights=samples > 0)[series] == 1) & (samples > 1)


def in_time_order(runs: pd.DataFrame) -> pd.DataFrame:
    """`runs` ordered by time, with unknown times last. Rows with equal times keep their order."""
    if runs["time"].is_monotonic_increasing or runs["time"].isna().all():
        return runs.reset_index(drop=True)
    return runs.sort_values("time", kind="stable", ignore_index=True)


def spread_failures(runs: pd.DataFrame) -> pd.DataFrame:
    """`runs` with each whole-run failure (metric "") repeated, in its place, for every metric of its benchmark.

    Where that run did report a metric, its row gains the error instead. A benchmark that never
    reported any metric keeps its failures as they are.
    """
    whole = (runs["metric"] == "").to_numpy()
    if not whole.any():
        return runs
    keys = pd.DataFrame({"benchmark": group_ids(runs, IDENTITY), "run": group_ids(runs, [*IDENTITY, "run", "commit"])})
    keys["series"], keys["row"] = group_ids(runs, SERIES), np.arange(len(runs))
    failed = keys[whole].drop(columns="series")
    measured = keys[~whole & keys["benchmark"].isin(failed["benchmark"])]
    examples = measured.drop_duplicates("series")[["benchmark", "series", "row"]].rename(columns={"row": "like"})
    copies = failed.merge(examples, on="benchmark", how="left").merge(
        measured[["run", "series", "row"]].rename(columns={"row": "reported"}), on=["run", "series"], how="left"
    )
    partial, copies = copies[copies["reported"].notna()], copies[copies["reported"].isna()]

    rows = np.concatenate([np.flatnonzero(~whole), copies["row"]])
    like = np.concatenate([np.flatnonzero(~whole), copies["like"].fillna(copies["row"]).astype("int64")])
    error_from = np.arange(len(runs))
    error_from[partial["reported"].astype("int64")] = partial["row"]
    error_from = np.where(runs["error"] == "", error_from, np.arange(len(runs)))
    order = np.argsort(rows, kind="stable")
    rows, like = rows[order], like[order]
    spread = runs.take(rows).reset_index(drop=True)
    spread["error"] = runs["error"].array.take(error_from[rows])
    for name in ("metric", "unit"):
        spread[name] = runs[name].array.take(like)
    return spread


def _reduce(results: pd.DataFrame, ids: np.ndarray, statistic: Statistic = "median") -> pd.DataFrame:
    """A row per group of `ids`, in order of arrival."""
    first = first_rows(ids)
    groups = pd.Categorical.from_codes(ids, pd.RangeIndex(len(first)), validate=False)
    by_run = results[["value", "time"]].groupby(groups, observed=False)
    values = by_run["value"]
    columns = {name: results[name].array.take(first) for name in _COPIED}
    columns |= {
        "time": by_run["time"].min().array,
        "value": values.agg(statistic).to_numpy(float),
        "samples": values.count().to_numpy(),
        "min": values.min().to_numpy(),
        "max": values.max().to_numpy(),
    }
    failures = np.flatnonzero(results["error"] != "")
    failed, earliest = np.unique(ids[failures], return_index=True)
    first[failed] = failures[earliest]
    columns["error"] = results["error"].array.take(first)
    runs = pd.DataFrame({name: columns[name] for name in RUN_COLUMNS}, copy=False)
    return runs.astype(dict.fromkeys(runs.select_dtypes("category"), "str"))
