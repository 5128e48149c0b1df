"""ExecuTorch: an ETDump, and the tables that its Inspector makes of one."""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from perfutils.errors import InputError
from perfutils.files import read_bytes
from perfutils.formats import logs
from perfutils.notes import note, warn
from perfutils.profiles.format import Format
from perfutils.profiles.reading.events import Input
from perfutils.profiles.reading.flatbuffer import FlatTable
from perfutils.profiles.reading.totals import checked, whole_file
from perfutils.profiles.trace import Trace
from perfutils.results.units import conversion
from perfutils.words import count

FORMAT = Format("ExecuTorch", warms_up=True, totals=True, delegates=True)
UNDELEGATED = "not delegated"

_SETUP = ("Method::init", "Program::load_method")
_CALLS = {"DELEGATE_CALL", "OPERATOR_CALL"}


class Event(NamedTuple):
    name: str
    dur_us: float
    delegated: bool  # It was timed inside a delegate.
    backend: str = ""


def read(file: Input) -> Trace | None:
    if b"ED00" in (file.head[4:8], file.head[8:12]):
        return _trace(file, list(_dumped(file)), FORMAT)
    if not re.search(rb"(?im)^(?=.*event_block_name).*event_name", file.head[:4096]):
        return None
    if not (rows := _rows(file)):
        raise InputError(f"{file.path}: has a header and no events. Check that the model ran with the event tracer on.")
    mean = next(name for name in rows[0] if name.startswith("avg"))
    _, times, over = unit = conversion(mean.partition("(")[2].rstrip(")") or "ms")
    if unit.unit != "ms":
        raise InputError(f"{file.path}: is in {unit.unit}, which are no time. Give the Inspector a time scale.")
    runs: dict[tuple[str, int], list[Event]] = defaultdict(list)
    for row in rows:
        samples = json.loads(row["raw"]) if row.get("raw") else [row[mean].replace(",", ".")] if row[mean] else []
        delegated, backend = row["is_delegated_op"].lower() == "true", row.get("delegate_backend_name") or ""
        for run, sample in enumerate(samples):
            runs[row["event_block_name"], run].append(
                Event(row["event_name"], 1000 * float(sample) * times / over, delegated, backend)
            )
    if "raw" not in rows[0]:
        warn(f"{file.path}: has only means, which include the first run's warm-up. Pass the ETDump to leave that out.")
    return _trace(file, list(runs.values()), replace(FORMAT, warms_up="raw" in rows[0]))


def _rows(file: Input) -> list[dict[str, str]]:
    """The rows of an Inspector's table, from under its header, which may have a title above it."""
    text = whole_file(file).text
    text = text[text.rfind("\n", 0, text.lower().index("event_block_name")) + 1 :]
    csv.field_size_limit(len(text) + 1)
    lines, separator = io.StringIO(text, newline=""), logs.separator_of(text.partition("\n")[0])
    header, *body = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    names = [name.strip().lower() for name in header]
    rows = [dict(zip(names, map(str.strip, cells), strict=False)) for cells in body if "".join(cells).strip()]
    if nameless := [row for row in rows if not row.get("event_name")]:
        warn(f"{file.path}: left out {count(len(nameless), 'row')} with no event_name, such as a total.")
    return [row for row in rows if row.get("event_name")]


def _dumped(file: Input) -> Iterator[list[Event]]:
    """The profile events of each run. The numbers are fields' places in devtools/etdump/etdump_schema_flatcc.fbs."""
    data, total = read_bytes(file.path), 0
    note(f"{file.path}: its times are taken to be nanoseconds, as they are unless the platform counts cycles.")
    for run in FlatTable.root(data[4:] if data[8:12] == b"ED00" else data).tables(1):
        events = []
        for event in run.tables(3):
            if (total := total + 1) > len(data) // 8:  # Only tables that share their bytes could be so many.
                raise ValueError("its lengths are false")
            if timed := event.table(0):
                number, label = timed.number(3, "i", -1), timed.text(4)
                name = timed.text(0) or label or f"delegate event {number}"
                events.append(
                    Event(name, (timed.number(7, "Q") - timed.number(6, "Q")) / 1000, bool(label) or number >= 0)
                )
        file.check_events(total)
        yield events


def _trace(file: Input, blocks: list[list[Event]], format: Format) -> Trace:
    """An event is written when it ends, so a delegate's operators precede its call, and a kernel its OPERATOR_CALL."""
    setup = [(event.name, event.dur_us) for block in blocks for event in block if event.name in _SETUP]
    rows: list[list] = []
    walls: list[float] = []
    for block in blocks:
        inner: list[int] = []
        seen, first, previous = Counter[str](), len(rows), ""
        for event in block:
            repeats = event.name == "OPERATOR_CALL" and previous.startswith("native_call_")
            previous = event.name
            if repeats or event.name in (*_SETUP, "Method::execute"):
                continue
            seen[event.name] += 1
            name = event.name.removeprefix("native_call_")
            if event.name == "DELEGATE_CALL" and sum(rows[row][4] for row in inner) > 2 * event.dur_us + len(inner):
                warn(f"{file.path}: a delegate's own events outlast its call, so they are in another unit. Left out.")
                rows = [row for at, row in enumerate(rows) if at < inner[0] or at not in inner]
                inner = []
            for row in inner if event.name == "DELEGATE_CALL" else ():
                rows[row][5] = len(rows)
            inner = [*inner, len(rows)] if event.delegated else [] if event.name in _CALLS else inner
            provider = (event.backend or "delegate") if event.delegated or name == "DELEGATE_CALL" else UNDELEGATED
            node = name + f" ({seen[event.name]})" * (seen[event.name] > 1)
            rows.append([len(walls), node, re.sub(r" #\d+$", "", name), provider, event.dur_us, -1])
        if len(rows) > first:
            outermost = sum(row[4] for row in rows[first:] if row[5] < 0)
            walls.append(max(sum(event.dur_us for event in block if event.name == "Method::execute"), outermost))
    nodes = checked(file, pd.DataFrame(rows, columns=["run", "node", "op", "provider", "dur_us", "parent"]))
    runs = {"run": range(len(walls)), "wall_us": walls}
    return Trace.of(format, file.path, nodes=nodes, runs=runs, setup=pd.DataFrame(setup, columns=["step", "dur_us"]))
