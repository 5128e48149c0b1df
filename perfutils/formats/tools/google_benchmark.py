"""Google Benchmark's JSON and CSV. One execution is a run, and its repetitions are samples."""

import re
from contextlib import suppress
from typing import Any

from perfutils.errors import InputError
from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.notes import note
from perfutils.results.tags import as_text

TITLE = "Google Benchmark"

Entry = dict[str, Any]

# Any other number in an entry is a counter.
_FIELDS = frozenset(
    """name run_name run_type family_index per_family_instance_index repetitions repetition_index threads iterations
    real_time cpu_time time_unit label aggregate_name aggregate_unit error_occurred error_message skipped skip_message
    """.split()  # noqa: SIM905
)
_FLUCTUATING = ("date", "mhz_per_cpu", "load_avg", "caches")
_SUFFIXES = ("mean", "median", "stddev", "cv")
# The tool's first columns, or all of its usual ones in any order. With a history's columns, it is a plain table.
_COLUMNS = ("name", "iterations", "real_time", "cpu_time", "bytes_per_second", "items_per_second", "label")
_ANY_ORDER = "".join(rf"(?=[^{{\n]{{0,2000}}?\b{column}\b)" for column in _COLUMNS)
_HISTORY = r".{0,2000}?\b(?:commit|commit_?id|sha|date|timestamp|run_id|job_id)\b"
_HEADER = re.compile(rf"(?im)^(?:name,iterations,real_time,cpu_time,time_unit\b|{_ANY_ORDER})(?!{_HISTORY})")
_DATE = re.compile(r"\d[\d/-]{7,9}[ T-]\d\d:\d\d:\d\d\S*")


def read(file: File) -> list[Run] | None:
    outputs: list[tuple[Entry, list[Entry]]] = []
    for record in file.records(lambda record: _is_output(record) or bool(file.json.damage and _is_entry(record))):
        if _is_output(record):
            outputs.append((record.get("context") or {}, record["benchmarks"]))
        elif outputs:  # The benchmark's own prints broke up the array.
            outputs[-1][1].append(record)
    if outputs := outputs or _from_csv(file):
        return [_run(file, context, entries) for context, entries in outputs]
    if "Iterations" in file.text and re.search(r"Benchmark +Time(\(\w+\))? +CPU(\(\w+\))? +Iterations", file.text):
        raise InputError(
            f"{file}: this is Google Benchmark's rounded console table. Pass it --benchmark_out=FILE.json."
        )
    return None


def _is_output(record: Entry) -> bool:
    entries = record.get("benchmarks")
    return isinstance(entries, list) and (_is_entry(entries[0]) if entries else "context" in record)


def _is_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and "name" in entry and bool(entry.keys() & {"real_time", "run_type", "cpu_time"})


def _run(file: File, context: Entry, entries: list[Entry]) -> Run:
    run = Run(
        time=logs.moment(file, context.get("date")), context={k: v for k, v in context.items() if k not in _FLUCTUATING}
    )
    rows, skipped = run.rows, []
    for name, entry in _without_aggregates(entries):
        if entry.get("error_occurred"):
            run.fail(entry.get("error_message"), name)
        elif entry.get("skipped"):
            skipped.append(name)
        elif entry["real_time"] is None:  # As jq and JavaScript write NaN.
            run.fail("no time", name)
        else:
            name, unit = as_text(name), as_text(entry.get("time_unit") or "ns")
            rows.append((name, "real_time", unit, float(entry["real_time"]), ""))
            if "cpu_time" in entry:
                rows.append((name, "cpu_time", unit, float(entry["cpu_time"]), ""))
            if not _FIELDS.issuperset(entry):
                counters = [key for key in entry if key and key not in _FIELDS and type(entry[key]) in (int, float)]
                rows += [(name, key, "", float(entry[key]), "") for key in counters]
    if skipped:
        note(f"{file}: {len(set(skipped)):,} of the benchmarks skipped themselves, such as {skipped[0]}.")
    return run


def _without_aggregates(entries: list[Entry]) -> list[tuple[str, Entry]]:
    """Each repetition with its benchmark's name. For a benchmark that has none: its median, else its mean."""
    samples, aggregates, untyped = [], {}, None
    for entry in entries:
        kind = entry.get("run_type")
        if kind == "iteration":
            samples.append((entry["name"], entry))
            continue
        name, _, statistic = entry["name"].rpartition("_")
        if kind:
            name, statistic = entry.get("run_name", name), entry.get("aggregate_name", statistic)
        else:
            untyped = untyped or {other["name"]: other for other in entries}
            if not _named_as_aggregate(name, statistic, entry, untyped):
                samples.append((entry["name"], entry))
                continue
        if statistic == "median" or (statistic == "mean" and name not in aggregates):
            aggregates[name] = entry
    for name, entry in samples if aggregates else ():
        if not entry.get("error_occurred"):
            aggregates.pop(name, None)
    return [*samples, *aggregates.items()]


def _named_as_aggregate(name: str, suffix: str, entry: Entry, entries: dict[str, Entry]) -> bool:
    """Whether an entry with no `run_type` is an aggregate. They never come alone, so a lone BM_mean is not."""
    if suffix in _SUFFIXES:
        return name in entries or any(f"{name}_{other}" in entries for other in _SUFFIXES if other != suffix)
    deviation = entries.get(f"{name}_stddev")  # The user's own statistics, such as _max, share its iterations.
    return suffix in ("BigO", "RMS") or (
        deviation is not None and deviation.get("iterations") == entry.get("iterations")
    )


def _from_csv(file: File) -> list[tuple[Entry, list[Entry]]]:
    """The context and entries under each header. The file may have been through a spreadsheet."""
    text = logs.log_text(file, "real_time", "Real_time", "Real_Time", "REAL_TIME")
    outputs: list[tuple[Entry, list[Entry]]] = []
    context: Entry = {}
    keys, delimiter = [""], ","
    for line in text.split("\n") if _HEADER.search(text, 0, 1 << 20) else ():
        if "real_time" in line.lower() and _HEADER.match(line):
            delimiter = logs.separator_of(line)
            keys = [key.lower() if key.lower() in _FIELDS else key for key in logs.cells(line, delimiter)]
            outputs.append((context, []))
            context = {}
        elif _DATE.fullmatch(bare := line.strip('",;\t ')):
            context["date"] = bare
        elif bare.startswith("Running "):
            context["executable"] = bare.removeprefix("Running ").strip()
        elif outputs and (entry := _csv_entry(file, keys, line, delimiter)):
            outputs[-1][1].append(entry)
    for _, entries in outputs:  # No version's CSV says which rows are aggregates, but all write a _stddev with them.
        names = {entry["name"] for entry in entries}
        for entry in entries:
            name, _, suffix = entry["name"].rpartition("_")
            if suffix in _SUFFIXES and name not in names and f"{name}_stddev" not in names:
                entry["run_type"] = "iteration"
    return outputs


def _csv_entry(file: File, keys: list[str], line: str, delimiter: str) -> Entry | None:
    cells = logs.cells(line, delimiter)
    entry: Entry = {key: cell for key, cell in zip(keys, cells, strict=False) if cell}
    failed = entry.pop("error_occurred", "").lower()
    if failed in ("true", "false") and "name" in entry and not (failed == "false" and "real_time" in entry):
        return entry | {"error_occurred": failed == "true", "skipped": True}
    for key in entry.keys() - {"name", "time_unit", "label"}:
        with suppress(ValueError):
            entry[key] = float((entry[key] if delimiter == "," else entry[key].replace(",", ".")).removesuffix("(ind)"))
    timed = all(isinstance(entry.get(key), float) for key in ("real_time", "cpu_time"))
    if timed and "name" in entry and len(cells) >= min(len(keys), 8):
        return entry
    if line.startswith('"') or len(list(filter(None, cells))) > 3:  # Anything else is the benchmark's own output.
        file.skip_row(line)
    return None
