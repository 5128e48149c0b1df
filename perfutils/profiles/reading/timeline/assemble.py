"""Turns one file's timed events into a `Trace`, and says what was repaired or lost."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.notes import note, warn
from perfutils.profiles.format import Format
from perfutils.profiles.intervals import Ints, depths
from perfutils.profiles.reading.chrome.blocks import WHAT_TO_GIVE
from perfutils.profiles.reading.events import Events, Kind, Role, Signature
from perfutils.profiles.reading.timeline import devices, nesting
from perfutils.profiles.reading.timeline.runs import orphaned, run_of, whole_runs
from perfutils.profiles.reading.timeline.spans import MICROSECOND, Spans, Timeline
from perfutils.profiles.trace import OUTSIDE, Trace
from perfutils.words import count

_MIB = np.float32(1 << 20)


def assemble_table(path: Path, format: Format, table: pd.DataFrame, **facts: Any) -> Trace:
    """The trace of a table with a row for each event, such as a database gives.

    Columns: `role` (a `Role`), `start` and `end` (integer nanoseconds), `correlation` (the id that joins a call to
    its kernels, else 0), and any text fields of `Kind`. `facts` are fields of `Events`, such as `device_names`.
    """
    fields = [field for field in Kind._fields if field in table]
    described = table[fields].fillna("").astype(dict.fromkeys(fields[1:], "str"))
    kind, distinct = pd.MultiIndex.from_frame(described).factorize()
    columns = {
        "kind": kind.astype(np.int32),
        "shape": np.zeros(len(table), np.int32),
        "start": np.array(table["start"], np.int64),
        "dur": np.array(table["end"] - table["start"], float) / MICROSECOND,
        "correlation": np.array(table["correlation"], float),
    }
    events = Events(path, format, len(table), columns=columns, batches=[(0, len(table))], **facts)
    events.kinds[0] = [Kind(**dict(zip(fields, values, strict=True))) for values in distinct]
    events.shapes[0] = [Signature()]
    return assemble(events)


def assemble(events: Events) -> Trace:
    timeline, open_ended = Timeline(events), events.format.open_ended
    recorded = len(timeline.spans(Role.KERNEL, Role.QUEUED))
    faults = devices.drop_impossible_kernels(timeline) | devices.unread_categories(timeline)
    nesting.adopt_annotations(timeline)
    nodes, kernels = timeline.spans(Role.NODE), timeline.spans(Role.KERNEL, Role.QUEUED).by_start()
    if not len(nodes) and not (len(kernels) and open_ended):
        raise InputError(f"{events.path}: {_why_no_nodes(timeline, events)}")
    parent = nesting.nest(timeline, nodes)
    dropped = _dropped_at_cap(timeline, events, recorded)
    runs = _runs(timeline, events, nodes, kernels)
    timeline.zero = int(runs.start[0])
    run = run_of(timeline, nodes, runs)
    if not open_ended and (events.cut or dropped):
        run[orphaned(timeline, nodes, runs, run)] = OUTSIDE
    keeps_outside = open_ended and not events.cut
    kept = np.full(len(nodes), True) if keeps_outside else run >= 0
    if len(nodes) and not kept.any():
        raise InputError(f"{events.path}: none of its nodes lies within a run. Record the profile again.")

    node_table = _node_table(timeline, nodes, parent, run)
    kernel_table, calls = devices.tables(timeline, kernels, nodes, node_table, runs)
    if len(syncs := calls[(calls["kind"] == "sync") & (calls["node_row"] >= 0)]):
        waits = np.bincount(syncs["node_row"], syncs["dur_us"], len(nodes))
        node_table["wait_us"] = np.minimum(waits, node_table["self_us"])
    memory = _memory_table(timeline, nodes, node_table, runs)
    if not keeps_outside:
        if (outside := kernel_table["run"] < 0).any():
            warn(
                f"{events.path}: left out {count(outside.sum(), 'device event')} outside every run "
                f"({kernel_table['dur_us'][outside].sum():,.0f} µs), such as copies made while the session started."
            )
        kernel_table, calls = kernel_table[~outside], calls[calls["run"] >= 0]
    if not kept.all():
        row = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        node_table = node_table.assign(parent=row[parent])[kept]
        kernel_table, calls = (table.assign(node_row=row[table["node_row"]]) for table in (kernel_table, calls))

    faults = _faults(events, dropped, len(runs), int((~kept).sum())) | faults | devices.lost_launches(calls)
    for text in faults.values():
        warn(f"{events.path}: {text}")
    setup = timeline.spans(Role.SETUP).by_start()
    return Trace.of(
        events.format,
        events.path,
        events.rank,
        runs=_run_table(timeline, runs),
        nodes=node_table,
        kernels=kernel_table,
        calls=calls,
        annotations=nesting.annotation_table(timeline, runs),
        memory=memory,
        devices={"device": list(events.device_names), "name": list(events.device_names.values())},
        setup={"step": timeline.text("name", setup), "dur_us": setup.dur_us},
        faults={"fault": list(faults), "detail": list(faults.values())},
        files={"events": [events.count], "world_size": [events.world_size]},
    )


def _why_no_nodes(timeline: Timeline, events: Events) -> str:
    if events.cut:
        return "is cut short before its first node. Copy the file again, or record it again."
    if len(timeline.spans(Role.RUN)):
        return "has runs but no node events. The graph may have been folded to constants, or replayed as a CUDA graph."
    if len(timeline.spans(Role.SETUP)):
        return "has no node events: the session was created but never ran. Call run() before end_profiling()."
    return f"has no node events, operators or kernels. {WHAT_TO_GIVE}"


def _dropped_at_cap(timeline: Timeline, events: Events, kernels: int) -> str:
    """What was lost when the profiler stopped recording, in words; "" if it did not stop."""
    for kind in timeline.kinds:
        if kind.role == Role.CAP:
            return f"{int(kind.name):,} later events" if kind.name.isdecimal() else "all later events"
    return "all later events" if events.count - kernels == events.format.event_limit else ""


def _runs(timeline: Timeline, events: Events, nodes: Spans, kernels: Spans) -> Spans:
    runs = timeline.spans(Role.RUN).by_start()
    if events.cut and (len(runs) or not events.format.open_ended):
        if not len(runs := whole_runs(timeline, runs, nodes)):
            raise InputError(
                f"{events.path}: is cut short before the end of its first run. Copy the file again, or record it again."
            )
    elif not len(runs):
        note(f"{events.path} has no {events.format.run_marker}, so all of it counts as one run.")
        inner = timeline.spans(Role.NODE, Role.EXECUTOR, Role.KERNEL, Role.CALL)
        runs = (nodes if len(nodes) else kernels)[[0]]
        runs.start[0], runs.end[0] = inner.start.min(), inner.end.max()
    return runs


def _faults(events: Events, dropped: str, runs: int, left_out: int) -> dict[str, str]:
    kept = f"Used its {count(runs, 'complete run')}"
    kept += f" and left out {count(left_out, 'node event')} of an unfinished one." if left_out else "."
    found = {}
    if events.repaired:
        found["repaired"] = "is not valid JSON, as when quotes in names are not escaped. It was repaired."
    if events.cut and events.format.open_ended:
        found["cut"] = (
            f"is cut short. {events.format.name} writes one thread after another and device events last, "
            f"so every total from its {count(runs, 'run')} may be too low."
        )
    elif events.cut:
        found["cut"] = f"is cut short. {kept} Whatever followed is lost, including any device events written last."
    if dropped:
        limit = f"{events.format.name}'s limit on events"
        found["capped"] = f"was truncated at {limit}, and {dropped} were dropped. {kept}"
    if left_out and not (events.cut or dropped):
        warn(f"{events.path}: left out {count(left_out, 'node event')} outside every run.")
    return found


def _run_table(timeline: Timeline, runs: Spans) -> dict[str, Any]:
    executors = timeline.spans(Role.EXECUTOR)
    run = run_of(timeline, executors, runs)
    executors, run = executors[run >= 0], run[run >= 0]
    first, last = runs.end.copy(), runs.start.copy()
    np.minimum.at(first, run, executors.start)
    np.maximum.at(last, run, executors.end)
    steps = pd.Series(timeline.text("name", runs)).str.extract("Step#([0-9]{1,9})$")[0]
    return {
        "run": np.arange(len(runs)),
        "clock_us": timeline.clock_us(runs.start),
        "wall_us": runs.dur_us,
        "executor_start_us": (first - runs.start) / MICROSECOND,
        "executor_end_us": (last - runs.start) / MICROSECOND,
        "thread": timeline.text("thread", runs),
        "step": pd.to_numeric(steps).fillna(-1),
    }


def _node_table(timeline: Timeline, nodes: Spans, parent: Ints, run: np.ndarray) -> pd.DataFrame:
    nested = np.flatnonzero(parent >= 0)
    dur = (nodes.end - nodes.start).astype(float)  # Whole nanoseconds, so the sums are exact.
    own = dur.copy()
    np.subtract.at(own, parent[nested], dur[nested])
    columns = {
        "run": run,
        "node": timeline.text("name", nodes),
        **{field: timeline.text(field, nodes) for field in ("op", "provider", "thread")},
        "input_type_shape": timeline.signature("inputs", nodes),
        "output_type_shape": timeline.signature("outputs", nodes),
        "arguments": timeline.signature("arguments", nodes),
        **nesting.modules_around(timeline, nodes),
        "parent": parent.astype(np.int32),
        "depth": depths(parent),
        "clock_us": timeline.clock_us(nodes.start),
        "dur_us": np.divide(dur, MICROSECOND, out=dur),
        "self_us": np.divide(own.clip(0, out=own), MICROSECOND, out=own),
    }
    return pd.DataFrame(columns, copy=False)


def _memory_table(timeline: Timeline, nodes: Spans, table: pd.DataFrame, runs: Spans) -> pd.DataFrame:
    """An allocator is read either in events of its own, which give no peak, or as each node ends."""
    if "in_use" not in timeline.columns:
        return pd.DataFrame()
    if len(readings := timeline.spans(Role.MEMORY).by_start()):
        names = {"node": timeline.text("name", readings), "provider": timeline.text("provider", readings)}
        table = pd.DataFrame({"run": run_of(timeline, readings, runs), **names})
    else:
        readings, table = nodes, table[["run", "node", "provider"]]
    table["clock_us"] = timeline.clock_us(readings.end)
    timeline.columns.setdefault("peak", timeline.columns["in_use"])
    for name in ("in_use", "peak", "held"):
        table[f"{name}_mib"] = timeline.columns.pop(name)[readings.row] / _MIB
    usable = (table["run"] >= 0) & table["in_use_mib"].notna()
    return table if usable.all() else table[usable]
