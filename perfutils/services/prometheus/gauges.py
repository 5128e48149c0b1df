"""Runs as Prometheus gauges, and as OpenMetrics text for a backfill.

Prometheus' tools merge or drop what collides, and report success. So every collision is refused here.
"""

import math
import re
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.notes import warn
from perfutils.results import series_labels
from perfutils.results.tags import as_text
from perfutils.results.units import rescale
from perfutils.services.prometheus.points import Naming, distinct_series, measured

DEFAULT_PREFIX = "perfutils"
HEAD = pd.Timedelta(hours=3)  # The newest samples, which Prometheus has not yet written to a block.

_BASE_UNITS = {"ms": ("seconds", 1.0, 1e3), "MiB": ("bytes", 2.0**20, 1.0), "%": ("ratio", 1.0, 100.0)}


class Gauge(NamedTuple):
    """One series under its Prometheus name."""

    name: str
    help: str
    labels: dict[str, str]

    def __str__(self) -> str:
        return self.name + "{" + ",".join(f'{name}="{_escape(value)}"' for name, value in self.labels.items()) + "}"


def write_openmetrics(runs: pd.DataFrame, file: TextIO, naming: Naming, merge_ties: bool = False) -> int:
    """Write every run for `promtool tsdb create-blocks-from openmetrics`. Returns the number of points."""
    runs = _old_enough(measured(runs))
    gauges, ids, values = as_gauges(runs, naming)
    times = runs["time"]
    points = pd.DataFrame({"gauge": ids, "ms": times.array.as_unit("us").asi8 // 1000, "value": values})
    ties = points.duplicated(["gauge", "ms"])
    if ties.any() and not merge_ties:
        row = ties.idxmax()
        when = f"the time {times[row].isoformat(timespec='milliseconds')}"
        raise InputError(
            f"{runs['source'][row] or 'results'}: several runs of {series_labels(runs.loc[[row]])[row]}, "
            f"{runs['metric'][row]}, have {when}, and Prometheus would keep only one of them. "
            "Give each run its own time, or pass --merge-ties to export their median."
        )
    merged = points.groupby(["gauge", "ms"])["value"].median()
    family = None
    for number, own in sorted(merged.groupby("gauge"), key=lambda pair: gauges[pair[0]].name):
        gauge, start = gauges[number], str(gauges[number])
        if gauge.name != family:
            family = gauge.name
            file.write(f"# HELP {family} {_escape(gauge.help)}\n# TYPE {family} gauge\n")
        file.writelines(
            f"{start} {_number(value)} {_seconds(ms)}\n"
            for ms, value in zip(own.index.get_level_values("ms").tolist(), own.tolist(), strict=True)
        )
    file.write("# EOF\n")
    return len(merged)


def _old_enough(runs: pd.DataFrame) -> pd.DataFrame:
    """Prometheus drops the samples that it holds in memory, from every source, where a backfill reaches them."""
    old = runs["time"] < pd.Timestamp.now("UTC") - HEAD
    why = "are under 3 hours old or have no time, and a backfill of them can erase Prometheus' other recent samples"
    if not old.any():
        raise InputError(f"all the points {why}. Send them with --push.")
    if not old.all():
        warn(f"Left out {(~old).sum():,} of {len(runs):,} points, which {why}. Send them with --push.")
    return runs[old].reset_index(drop=True)


def as_gauges(runs: pd.DataFrame, naming: Naming) -> tuple[list[Gauge], np.ndarray, np.ndarray]:
    """The gauges, each run's place among them, and each run's value in base units."""
    ids, series = distinct_series(runs)
    meanings: dict[tuple[str, str], str] = {}

    def claim(kind: str, name: str, meaning: str, remedy: str) -> str:
        if (other := meanings.setdefault((kind, name), meaning)) != meaning:
            raise InputError(f"the {kind}s {other!r} and {meaning!r} would both be {name} in Prometheus. {remedy}")
        return name

    gauges: dict[str, Gauge] = {}
    scales = []
    for one in series:
        metric, (top, slash, bottom) = one["metric"], one["unit"].partition("/")
        base, *scale = _BASE_UNITS.get(top, ("", 1.0, 1.0))
        scales.append(scale)
        suffix = base and f"_{base}" + (f"_per_{'second' if bottom == 's' else bottom}" if slash else "")
        name = legal_name(f"{naming.name or DEFAULT_PREFIX}_{metric.removesuffix(suffix)}{suffix}")
        claim("metric", name, metric, "Export them one at a time, with --metric and --series-name.")

        tags = {"benchmark": one["benchmark"], **naming.point_tags(one), "unit": "" if base else one["unit"]}
        for tag, value in naming.tags.items():
            if tags.get(tag, "") not in ("", as_text(value)):
                raise InputError(f"--series-tags: the results already have {tag}={tags[tag]!r}. Rename the tag.")
            tags[tag] = as_text(value)
        remedy = "Rename one, or drop one with --ignore-tags."
        labels = {claim("tag", legal_name(tag), tag, remedy): value for tag, value in tags.items() if value}

        help = naming.help or f"Benchmark metric {metric}: the median of a run's samples."
        gauge = Gauge(name, help, dict(sorted(labels.items())))
        if gauges.setdefault(str(gauge), gauge) is not gauge:
            raise InputError(f"two series would both be {gauge} in Prometheus. Filter one out, or change a tag.")
    return list(gauges.values()), ids, rescale(runs["value"].to_numpy(), *np.array(scales)[ids].T)


def legal_name(name: str) -> str:
    """`name` in the letters that every version of Prometheus takes. Names that start with __ are its own."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return name if name[:1].isalpha() else f"_{name.lstrip('_')}"


def _escape(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def _number(value: float) -> str:
    return repr(value) if math.isfinite(value) else "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"


def _seconds(ms: int) -> str:
    """Prometheus multiplies by 1000 and truncates, which can land a millisecond early. One more digit prevents it."""
    text = f"{ms / 1000:.3f}"
    return text.removesuffix(".000") if int(float(text) * 1000) == ms else f"{text}1"
