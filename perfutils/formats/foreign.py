"""Files that are easily taken for results, and what to do with each."""

import re

from perfutils.errors import InputError
from perfutils.formats.base import File

AS_A_TABLE = (
    'docs/formats.md lists the formats. Any other can be given as a table with columns such as "model, latency (ms)".'
)

_PROFILE = "Pass it to perfutils hotspots, or to ingest as --profile."
_BY_KEYS = {
    "jmhVersion primaryMetric": ("JMH's output", AS_A_TABLE),
    "commit_hash params results requirements": ("a result of asv", AS_A_TABLE),
    "traceEvents": ("a profile", _PROFILE),
    "ph ts": ("a profile", _PROFILE),
    "name averageMs percentage": ("a profile", _PROFILE),
}
_BY_START = {
    rb"SQLite format 3\0": (
        "a database",
        "Export a query as CSV, or pass its DataFrame. If Nsight made it, try hotspots.",
    ),
    rb"#!": ("a script", "Name the results that it wrote, or let perfutils measure run it."),
    rb"(?m:(?s:.{0,2000})^Benchmark\S+\s+\d+\s+[\d.]+ ns/op)": ("the output of go test", AS_A_TABLE),
}


def refuse_foreign(file: File) -> None:
    """Raise InputError if the file is of a known kind that holds no table of results."""
    records = file.json.records()[:2]
    known = [kind for start, kind in _BY_START.items() if re.match(start, file.data[:3000])]
    known += [kind for keys, kind in _BY_KEYS.items() if any(set(keys.split()) <= one.keys() for one in records)]
    for what, advice in known:
        raise InputError(f"{file}: is {what}, which perfutils does not read as results. {advice}")
