"""Write or push series for Prometheus.

Each run gives one point per metric: the median of its samples.
"""

import sys
from typing import Literal, TextIO

from perfutils.cli.shared import TableFlags
from perfutils.errors import InputError
from perfutils.files import locate, replacing
from perfutils.words import count

QUESTION = "regressions"


class Flags(TableFlags):
    source: str = ""  # Results to export: a file, a folder, a quoted glob or a store. [positional]
    output: str | None = None  # The file to write, or - for standard output. --push needs none. [positional]
    format: Literal["json", "openmetrics"] = "json"  # Series JSON, or OpenMetrics for a promtool backfill.
    push: str | None = None  # Send each series' newest value to the Pushgateway at this URL.
    job: str = "perfutils"  # The job of a push. A push replaces the last one that had the same job and series tags.
    # The series' name, by default concrete_compiler_benchmark_timing. For OpenMetrics and a push, the start of each
    # metric's name, by default perfutils. [-n]
    series_name: str | None = None
    series_help: str | None = None  # The series' description. [-e]
    series_tags: str | None = None  # Tags for every point, as a JSON object. [-t]
    # Tags for the parts of a benchmark name such as a/b/c/d. By default bench_class action option_class application.
    name_parts: list[str] | None = None
    merge_ties: bool = False  # For OpenMetrics, write the median of a series' runs that have the same time.
    metric: str | None = None  # Keep only this metric, with or without its unit.
    models: list[str] | None = None  # Keep only these benchmarks.
    backends: list[str] | None = None  # Keep only these backends.
    devices: list[str] | None = None  # Keep only these devices.
    branch: str | None = None  # Keep only this branch.
    since: str | None = None  # Keep runs from this time on: 2025-06-01, 2025-06-01T14:30 (UTC), or an age such as 14d.
    until: str | None = None  # Keep runs before this time.
    # Merge series that differ only in these tags, or in any tag if none is named. [bare]
    ignore_tags: list[str] | None = None


def main(flags: Flags) -> None:
    if not flags.output and flags.push is None:
        raise InputError("export needs a file to write, or --push URL. For example: perfutils export results out.json")
    output = locate(flags.output) if flags.output and flags.output != "-" else None
    if output and output.is_file() and output.resolve() == locate(flags.source).resolve():
        raise InputError(f"{output}: is the source too, and would be overwritten. Name another file to write.")

    from perfutils.services.prometheus import gauges, push, series_json
    from perfutils.services.prometheus.points import Naming
    from perfutils.sources import read_options, read_runs

    naming = Naming.of(flags.series_name, flags.series_help, flags.series_tags, flags.name_parts)
    gateway = None if flags.push is None else push.Gateway(flags.push, flags.job)
    runs = read_runs(flags.source, metric=flags.metric, **read_options(vars(flags)))

    def write(file: TextIO) -> int:
        if flags.format == "json":
            return series_json.write_series(runs, file, naming)
        return gauges.write_openmetrics(runs, file, naming, flags.merge_ties)

    if flags.output == "-":
        with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="\n", closefd=False) as file:
            write(file)
    elif output:
        with replacing(output) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
            written = write(file)
        if output.is_file() and output.parts[1:2] != ("dev",):  # The points may be going to /dev/stdout themselves.
            print(f"Wrote {count(written, 'point')} to {output}.")
    if gateway:
        pushed = count(gateway.push(runs, naming), "point")
        print(f"Pushed {pushed} to {gateway}.", file=sys.stderr if flags.output == "-" else sys.stdout)
