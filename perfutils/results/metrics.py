"""Choosing a metric, and knowing which ones matter."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.results.columns import IDENTITY, SERIES, first_rows, group_ids, map_text
from perfutils.results.directions import higher_is_better
from perfutils.results.names import plain_name
from perfutils.results.operators import OPERATOR_METRIC
from perfutils.results.units import split_unit
from perfutils.words import listing

MAIN_METRICS = (
    "avg_inference_latency",
    "real_time",
    "latency",
    "time_to_first_token",
    "ttft_avg_time",
    "mean_ttft",
    "median_ttft",
    "gpu_time",
    "forward_latency",
    "decode_latency",
    "token_per_sec",
)
START_UP_METRICS = {"session_creation", "first_inference"}

_INCIDENTAL = re.compile(
    r"(cold|first)_session_creation|cold_first_inference|(max|relative)_output_error"
    r"|(.*_)?(std|stdev|stddev|std_dev|variance|cv|iqr)(_pct|_[mun]?s)?"
)
_PART_OF_A_TIME = re.compile(r"(user|system)_time|(.*_)?(latency|time)_max|max_(latency|time)")
_TIME = re.compile(r"(^|_)(latency|time|duration|elapsed)(_|$)")
_SIDE_ISSUE = re.compile(r"(^|_)(std|stdev|stddev|var|variance|min|max|p\d+|percentile|load|init|warmup|first)(_|$)")


def spellings(metric: str) -> list[str]:
    """The names under which a table may hold `metric`: as typed, without its unit, and each as a plain name."""
    names = [metric, split_unit(metric)[0], split_unit(metric, suffix=True)[0]]
    return list(dict.fromkeys([*names, *filter(None, map(plain_name, names))]))


def select_metric(frame: pd.DataFrame, metric: str | Iterable[str] | None = None) -> pd.DataFrame:
    """The rows of a results or runs table for one metric or several, with or without the unit in the name.

    With None, each benchmark's main metric, as `metric_roles` has it. Whole-run failures always stay.
    """
    failures = (frame["metric"] == "").to_numpy()
    if not metric:
        keep = _main_rows(frame)
    else:
        present = [name for name in frame["metric"].unique() if name]
        names = [metric] if isinstance(metric, str) else metric
        keep = frame["metric"].isin([_find(name, present) for name in names]).to_numpy()
    keep = keep | failures
    return frame if keep.all() else frame[keep].reset_index(drop=True)


def metric_roles(table: pd.DataFrame) -> pd.Series:
    """How much each row's metric matters, for a table with the columns of a series and `unit`.

    - main: the one that the benchmark's tool is known for, else a latency, a time, a rate, or the first by name.
    - operator: an operator's time, which explains changes and raises no alert.
    - incidental: it swings between equal runs, as spreads, cold starts and rounding errors do; and beside another
      time, the slowest sample and the parts of CPU time.
    - start-up: `bench` times it once a process, so it swings with the machine's caches.
    - other: all the rest, and whole-run failures.

    No metric is put aside in a table that has nothing better.
    """
    names = {metric: plain_name(metric) for metric in table["metric"].unique() if metric not in ("", OPERATOR_METRIC)}
    kept = {metric: name for metric, name in names.items() if not _INCIDENTAL.fullmatch(name)} or names
    whole = {metric: name for metric, name in kept.items() if not _PART_OF_A_TIME.fullmatch(name)}
    kept = whole if any(map(_TIME.search, whole.values())) else kept
    roles = dict.fromkeys(names.keys() - kept.keys(), "incidental") | ({OPERATOR_METRIC: "operator"} if names else {})
    if kept.keys() - START_UP_METRICS:
        roles |= dict.fromkeys(START_UP_METRICS, "start-up")
    role = map_text(table["metric"], lambda metric: roles.get(metric, "other"))
    return role.mask(_main_rows(table) & (role == "other") & (table["metric"] != ""), "main")


def _find(metric: str, present: list[str]) -> str:
    for name in spellings(metric):
        if name in present:
            return name
    if not present:
        return metric
    choices = listing(sorted(present), 30)
    raise InputError(f"there is no metric {metric!r}.{suggest(metric, present)} Choose from {choices}.")


def preference(metric: str, unit: str) -> tuple[int, bool, str]:
    """A key that puts the likeliest main metric first. Its last part, the name, only breaks ties."""
    words = plain_name(metric)
    tests = (
        *(words == name for name in MAIN_METRICS),
        "latency" in words,
        unit.partition("/")[0] == "ms",
        higher_is_better(metric, unit),
        True,
    )
    return tests.index(True), bool(_SIDE_ISSUE.search(words)), metric


def _main_rows(frame: pd.DataFrame) -> np.ndarray:
    ids = group_ids(frame, SERIES)
    series = frame[[*SERIES, "unit"]].take(first_rows(ids)).reset_index(drop=True)
    candidates = series[~series["metric"].isin(["", OPERATOR_METRIC])]
    if candidates.empty:
        return np.ones(len(frame), dtype=bool)
    metrics = candidates.drop_duplicates("metric")
    ranked = sorted(map(preference, metrics["metric"], metrics["unit"]))
    rank = candidates["metric"].map({name: place for place, (*_, name) in enumerate(ranked)})
    return np.isin(ids, rank.groupby(group_ids(candidates, IDENTITY)).idxmin())
