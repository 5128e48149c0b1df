"""Choosing a metric, and knowing which way is better."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.results.columns import IDENTITY, SERIES, first_rows, group_ids
from perfutils.results.units import conversion, is_rate, split_unit
from perfutils.words import listing

MAIN_METRICS = (
    "avg_inference_latency",
    "real_time",
    "latency",
    "time_to_first_token",
    "ttft_avg_time",
    "token_per_sec",
)
OPERATOR_METRIC = "op_time"
_IN_PASSING = re.compile(
    r"(cold|first)_session_creation|cold_first_inference|(max|relative)_output_error"
    r"|(.*_)?(std|stdev|stddev|std_dev|variance|cv|iqr)(_pct|_[mun]?s)?"
)
_PART_OF_A_TIME = re.compile(r"(user|system)_time|(.*_)?(latency|time)_max|max_(latency|time)")
_TIME = re.compile(r"(^|_)(latency|time|duration|elapsed)(_|$)")

_RATE = re.compile(
    r"throughput|speed_?up|bandwidth|goodput|^provider_(node|time)_share$"
    r"|(^|_)(per_?(s|sec|second|minute)|[fqtri]ps|iops|[kmgt]?flops|[kmg]_?bps|tput|speed|avg_ts)(_|$)"
    r"|(^|_)(token|frame|bit|data|transfer|generation|eval|decode|prefill|inference|request|hit)_?rate(_|$)"
)
_RATE_UNLESS_TIME = re.compile(r"(^|_)(per_?([mu]s|min|hour)|[kmg]?pps|[gt]ops|bw|hz)$|^(ops|rate)$")
_UNWANTED = re.compile(r"(^|_)(cost|errors?|failures?|faults|misses)(_|$)")
_SIDE_ISSUE = re.compile(r"(^|_)(std|stdev|stddev|var|variance|min|max|p\d+|percentile|load|init|warmup|first)(_|$)")


def plain_name(name: str) -> str:
    """A name in lower case with underscores, however it was typed: "TTFTAvgTime" is "ttft_avg_time"."""
    name = unicodedata.normalize("NFKC", name).replace("/", " per ").replace("%", " pct ")
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z]{2})", "_", name)
    return re.sub(r"(?:[^\w.]|_|(?<!\d)\.|\.(?!\d))+", "_", name).strip("_").lower()


def spellings(metric: str) -> list[str]:
    """The names under which a table may hold `metric`: as typed, without its unit, and each as a plain name."""
    names = [metric, split_unit(metric)[0], split_unit(metric, suffix=True)[0]]
    return list(dict.fromkeys([*names, *filter(None, map(plain_name, names))]))


def select_metric(frame: pd.DataFrame, metric: str | Iterable[str] | None = None) -> pd.DataFrame:
    """The rows of a results or runs table for one metric or several, with or without the unit in the name.

    With None, each benchmark's main metric: the one that its tool is known for, else a latency, else a time,
    else a rate, else the first by name. Whole-run failures always stay.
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


def higher_is_better(metric: str, unit: str = "", patterns: str | Iterable[str] | None = ()) -> bool:
    """True for rates (per second, throughput, speed-up), and for a metric that matches one of `patterns`.

    A pattern is a part of the metric's name, or a glob for the whole name, in any letter case.
    """
    name = metric.casefold()
    for pattern in [patterns] if isinstance(patterns, str) else patterns or ():
        if pattern and any(
            word.casefold() in name or fnmatchcase(name, word.casefold()) for word in (pattern, split_unit(pattern)[0])
        ):
            return True
    unit = unit or split_unit(metric)[1]
    if conversion(unit).unit.partition("/")[0] == "ms":
        return False
    words = plain_name(metric)
    is_loosely_rate = _RATE_UNLESS_TIME.search(words) and not _TIME.search(words)
    return bool(is_rate(unit) or _RATE.search(words) or is_loosely_rate) and not _UNWANTED.search(words)


def incidental_metrics(metrics: Iterable[str]) -> list[str]:
    """Those of `metrics` that swing too far between equal runs to raise an alert unasked, where others say more.

    These are spreads, cold starts and rounding errors; and beside another time, slowest samples and parts of CPU time.
    """
    names = {metric: plain_name(metric) for metric in metrics if metric not in ("", OPERATOR_METRIC)}
    others = {metric: name for metric, name in names.items() if not _IN_PASSING.fullmatch(name)}
    whole = {metric: name for metric, name in others.items() if not _PART_OF_A_TIME.fullmatch(name)}
    kept = whole if any(map(_TIME.search, whole.values())) else others
    return sorted(names.keys() - kept.keys()) if kept else []


def _find(metric: str, present: list[str]) -> str:
    for name in spellings(metric):
        if name in present:
            return name
    if not present:
        return metric
    choices = listing(sorted(present), 30)
    raise InputError(f"there is no metric {metric!r}.{suggest(metric, present)} Choose from {choices}.")


def _preference(metric: str, unit: str) -> tuple[int, bool, str]:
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
    ranked = sorted(map(_preference, metrics["metric"], metrics["unit"]))
    rank = candidates["metric"].map({name: place for place, (*_, name) in enumerate(ranked)})
    return np.isin(ids, rank.groupby(group_ids(candidates, IDENTITY)).idxmin())
