"""The `data.js` in which github-action-benchmark keeps a history. Authors and messages are not read."""

from datetime import UTC, datetime
from typing import Any

from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.results.units import conversion, is_rate

TITLE = "github-action-benchmark"

_PREFIX = "window.BENCHMARK_DATA"
_RISING = ("customBiggerIsBetter", "benchmarkjs", "pytest")


def read(file: File) -> list[Run] | None:
    if file.text.lstrip().startswith(_PREFIX):
        file = File(file.path, file.text.partition("=")[2].strip().removesuffix(";").encode(errors="replace"))
    runs = []
    for record in file.records(lambda record: "lastUpdate" in record and isinstance(record.get("entries"), dict)):
        for suite, entries in record["entries"].items():
            runs += [run for entry in entries for run in _runs(file, suite, entry)]
        runs = runs or [Run()]
    return runs or None


def _runs(file: File, suite: str, entry: dict[str, Any]) -> list[Run]:
    """A run for each direction, which is context."""
    runs: dict[bool, Run] = {}
    for bench in entry["benches"]:
        unit = bench.get("unit") or ""
        is_time = conversion(unit).unit.partition("/")[0] == "ms"
        # The action takes all of JMH's and Go's results to be better when lower, even their rates.
        rising = entry["tool"] in _RISING or (is_rate(unit) and entry["tool"] != "customSmallerIsBetter")
        if rising not in runs:
            runs[rising] = Run(
                tags={"suite": suite},
                context={"better": "higher" if rising else "lower"},
                time=datetime.fromtimestamp(entry["date"] / 1000, UTC),
                commit=entry["commit"]["id"],
                commit_time=logs.moment(file, entry["commit"].get("timestamp")),
            )
        metric = "time" if is_time else "throughput" if is_rate(unit) else "value"
        if bench["value"] is None:
            runs[rising].fail("no value", bench["name"], metric, unit)
        else:
            runs[rising].add(metric, bench["value"], unit, bench["name"])
    return list(runs.values())
