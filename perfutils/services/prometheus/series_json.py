"""Series JSON, in the layout that Concrete's `benchmark_parser.py` gives to its Prometheus uploader."""

import json
from typing import TextIO

import numpy as np
import pandas as pd

from perfutils.notes import warn
from perfutils.results import IDENTITY
from perfutils.results.columns import group_ids
from perfutils.results.units import rescale
from perfutils.services.prometheus.points import Naming, distinct_series, measured

DEFAULT_NAME = "concrete_compiler_benchmark_timing"
DEFAULT_HELP = "Timings of various type of benchmarks in concrete compiler."

_TIMINGS = ("real_time", "cpu_time")


def write_series(runs: pd.DataFrame, file: TextIO, naming: Naming) -> int:
    """Write a point per run and metric, with times in nanoseconds. Returns the number of points."""
    runs = measured(_without_counters(runs), infinite=False)  # JSON has no infinity.
    ids, series = distinct_series(runs)
    tags = [naming.point_tags(one) for one in series]
    scales = np.array([1e6 if one["unit"].partition("/")[0] == "ms" else 1.0 for one in series])
    values = rescale(runs["value"].to_numpy(), scales[ids], np.ones(1))
    points = [{"value": value, "tags": tags[id]} for id, value in zip(ids.tolist(), values.tolist(), strict=True)]
    document = {
        "series_name": DEFAULT_NAME if naming.name is None else naming.name,
        "series_help": DEFAULT_HELP if naming.help is None else naming.help,
        "series_tags": dict(naming.tags),
        "points": points,
    }
    file.write(json.dumps([document]))
    return len(points)


def _without_counters(runs: pd.DataFrame) -> pd.DataFrame:
    """A benchmark that has both of Google Benchmark's timings gives only those, as the series is one of timings."""
    ids = group_ids(runs, IDENTITY)
    timed = np.logical_and.reduce([np.isin(ids, ids[runs["metric"] == name]) for name in _TIMINGS])
    counters = timed & ~runs["metric"].isin([*_TIMINGS, ""])
    if counters.any():
        names = ", ".join(runs["metric"][counters].unique()[:10])
        warn(f"Series JSON holds real_time and cpu_time, and leaves out {names}. --metric selects one of those.")
    return runs[~counters]
