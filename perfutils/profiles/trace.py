"""Turns one file's events into tables of runs, nodes and kernels, and says what was repaired or lost."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.files import as_source
from perfutils.notes import note, warn
from perfutils.profiles import launches
from perfutils.profiles.blocks import WHAT_TO_GIVE
from perfutils.profiles.dialects import ONNX_RUNTIME, PYTORCH, UNKNOWN, Role
from perfutils.profiles.events import Events
from perfutils.profiles.intervals import Ints, depths, parents
from perfutils.profiles.runs import run_of, strays, whole_runs
from perfutils.profiles.spans import MICROSECOND, Spans, Timeline, with_text
from perfutils.profiles.totals import rows_where
from perfutils.words import count

RECORDING_CAP = 1_000_000
OUTSIDE = -1
"""The run of a PyTorch event that lies outside every step."""

# Which of two nodes with equal spans is the parent: the one that is earlier here.
_HOLDS_GRAPHS = ("BeamSearch", "WhisperBeamSearch", "GreedySearch", "Sampling", "SequenceMap", "Loop", "Scan", "If")
_MIB = np.float32(1 << 20)


@dataclass
class Trace:
    """What `Profile` is made of; its docstring lists the columns."""

    dialect: str
    runs: pd.DataFrame
    nodes: pd.DataFrame
    kernels: pd.DataFrame
    memory: pd.DataFrame
    setup: pd.DataFrame
    faults: pd.DataFrame


def assemble(events: Events) -> Trace:
    timeline = Timeline(events)
    nodes, kernels = timeline.spans(Role.NODE), timeline.spans(Role.KERNEL, Role.QUEUED).by_start()
    if not len(nodes) and not (len(kernels) and events.dialect == PYTORCH):
        raise InputError(f"{events.path}: {_why_no_nodes(timeline, events)}")
    parent = _nest(timeline, nodes)
    dropped = _dropped_at_cap(timeline, events, len(kernels))
    runs = _runs(timeline, events, nodes, kernels)
    run = run_of(timeline, nodes, runs)
    if events.dialect == ONNX_RUNTIME and (events.cut or dropped):
        run[strays(timeline, nodes, runs, run)] = OUTSIDE
    keeps_outside = events.dialect == PYTORCH and not events.cut
    kept = np.full(len(nodes), True) if keeps_outside else run >= 0
    if len(nodes) and not kept.any():
        raise InputError(f"{events.path}: none of its nodes lies within a run. Record the profile again.")

    faults = _faults(events, dropped, len(runs), int((~kept).sum()))
    # Index -1 of `origin` serves the events outside every run.
    origin = np.append(runs.start, nodes.start.min(initial=runs.start[0]))
    node_table = _node_table(timeline, nodes, parent, run, origin)
    kernel_table = _kernel_table(timeline, kernels, nodes, parent, node_table, runs, origin)
    if not keeps_outside and (outside := kernel_table["run"] < 0).any():
        warn(
            f"{events.path}: left out {count(outside.sum(), 'device event')} outside every run "
            f"({kernel_table['dur_us'][outside].sum():,.0f} µs), such as copies made while the session started."
        )
        kernel_table = kernel_table[~outside]
    memory = _memory_table(timeline, nodes, node_table, runs, origin)
    setup = timeline.spans(Role.SETUP).by_start()
    return Trace(
        events.dialect,
        _run_table(timeline, runs),
        rows_where(node_table, kept),
        kernel_table,
        rows_where(memory, ((memory["run"] >= 0) & memory["in_use_mib"].notna()).to_numpy()),
        pd.DataFrame(
            {
                "step": [timeline.kinds[kind].name for kind in setup.kind],
                "dur_us": _us(setup.end - setup.start),
                "source": as_source(events.path),
            }
        ),
        faults,
    )


def join(traces: list[Trace]) -> Trace:
    """Several files as one session, with its runs numbered through."""
    if len(traces) == 1:
        return traces[0]
    if len({trace.dialect for trace in traces}) > 1:
        raise InputError("these files mix ONNX Runtime profiles and PyTorch traces. Read each kind on its own.")
    if sum(len(trace.setup) > 0 for trace in traces) > 1:
        note("Several files hold a session's start. They count as one session, so only the first run is a warm-up.")
    firsts = np.cumsum([0, *(len(trace.runs) for trace in traces)], dtype=np.int32)

    def joined(name: str) -> pd.DataFrame:
        tables = [getattr(trace, name) for trace in traces]
        if "run" in tables[0]:
            tables = [
                t.assign(run=t["run"].mask(t["run"] >= 0, t["run"] + n)) for t, n in zip(tables, firsts, strict=False)
            ]
        for column in tables[0].select_dtypes("category"):
            categories = sorted({text for table in tables for text in table[column].cat.categories})
            tables = [table.assign(**{column: table[column].cat.set_categories(categories)}) for table in tables]
        return pd.concat(tables, ignore_index=True)

    return Trace(traces[0].dialect, *map(joined, ("runs", "nodes", "kernels", "memory", "setup", "faults")))


def _why_no_nodes(timeline: Timeline, events: Events) -> str:
    if events.cut:
        return "is cut short before its first node. Copy the file again, or record it again."
    if len(timeline.spans(Role.RUN)):
        return "has runs but no node events. The graph may have been folded to constants, or replayed as a CUDA graph."
    if len(timeline.spans(Role.SETUP)):
        return "has no node events: the session was created but never ran. Call run() before end_profiling()."
    return f"has no node events, operators or kernels. {WHAT_TO_GIVE}"


def _nest(timeline: Timeline, nodes: Spans) -> Ints:
    """Sorts the nodes by thread and start, outermost first. Returns the position of each one's parent."""
    rank = [_HOLDS_GRAPHS.index(kind.op) if kind.op in _HOLDS_GRAPHS else len(_HOLDS_GRAPHS) for kind in timeline.kinds]
    names, distinct = timeline.codes("name")
    ties = [(np.array(rank, np.int32) * len(distinct) + names)[nodes.kind]]
    if timeline.dialect == PYTORCH:  # Operators are numbered as they start.
        ties.append(timeline.columns["external"][nodes.row])
    nodes.reorder(np.lexsort((*ties, -nodes.end, nodes.start, nodes.thread)))
    parent = np.full(len(nodes), -1)
    for first, last in pairwise([0, *np.flatnonzero(np.diff(nodes.thread)) + 1, len(nodes)]):
        found = parents(nodes.start[first:last], nodes.end[first:last], timeline.tick)
        np.add(found, first, out=parent[first:last], where=found >= 0)
    return parent


def _dropped_at_cap(timeline: Timeline, events: Events, kernels: int) -> str:
    """What was lost when ONNX Runtime stopped recording, in words; "" if it did not stop."""
    for kind in timeline.kinds:
        if kind.role == Role.CAP:
            return f"{int(kind.name):,} later events" if kind.name.isdecimal() else "all later events"
    return "all later events" if events.dialect == ONNX_RUNTIME and events.count - kernels == RECORDING_CAP else ""


def _runs(timeline: Timeline, events: Events, nodes: Spans, kernels: Spans) -> Spans:
    runs = timeline.spans(Role.RUN).by_start()
    if events.cut and (len(runs) or events.dialect == ONNX_RUNTIME):
        if not len(runs := whole_runs(timeline, runs, nodes)):
            raise InputError(
                f"{events.path}: is cut short before the end of its first run. Copy the file again, or record it again."
            )
    elif not len(runs):
        marker = "model_run event" if events.dialect == ONNX_RUNTIME else "ProfilerStep"
        note(f"{events.path} has no {marker}, so all of it counts as one run.")
        inner = timeline.spans(Role.NODE, Role.EXECUTOR, Role.KERNEL, Role.LAUNCH)
        runs = (nodes if len(nodes) else kernels)[[0]]
        runs.start[0], runs.end[0] = inner.start.min(), inner.end.max()
    return runs


def _faults(events: Events, dropped: str, runs: int, left_out: int) -> pd.DataFrame:
    kept = f"Used its {count(runs, 'complete run')}"
    kept += f" and left out {count(left_out, 'node event')} of an unfinished one." if left_out else "."
    found = {}
    if events.repaired:
        found["repaired"] = "is not valid JSON, as when quotes in names are not escaped. It was repaired."
    if events.cut and events.dialect == PYTORCH:
        found["cut"] = (
            "is cut short. PyTorch writes one thread after another and device events last, "
            f"so every total from its {count(runs, 'run')} may be too low."
        )
    elif events.cut:
        found["cut"] = f"is cut short. {kept} Whatever followed is lost, including any device events written last."
    if dropped:
        found["capped"] = f"was truncated at ONNX Runtime's limit on events, and {dropped} were dropped. {kept}"
    for text in found.values():
        warn(f"{events.path}: {text}")
    if left_out and not (events.cut or dropped):
        warn(f"{events.path}: left out {count(left_out, 'node event')} outside every run.")
    return pd.DataFrame({"source": as_source(events.path), "fault": list(found), "detail": list(found.values())})


def _run_table(timeline: Timeline, runs: Spans) -> pd.DataFrame:
    executors = timeline.spans(Role.EXECUTOR)
    run = run_of(timeline, executors, runs)
    executors, run = executors[run >= 0], run[run >= 0]
    first, last = runs.end.copy(), runs.start.copy()
    np.minimum.at(first, run, executors.start)
    np.maximum.at(last, run, executors.end)
    return pd.DataFrame(
        {
            "run": np.arange(len(runs)),
            "start_us": _us(runs.start - runs.start[0]),
            "wall_us": _us(runs.end - runs.start),
            "executor_start_us": _us(first - runs.start),
            "executor_end_us": _us(last - runs.start),
            "thread": np.asarray(timeline.text("thread", runs)),
            "source": as_source(timeline.path),
        }
    )


def _node_table(timeline: Timeline, nodes: Spans, parent: Ints, run: np.ndarray, origin: Ints) -> pd.DataFrame:
    depth, nested = depths(parent), np.flatnonzero(parent >= 0)
    dur = (nodes.end - nodes.start).astype(float)  # Whole nanoseconds, so the sums are exact.
    own = dur.copy()
    np.subtract.at(own, parent[nested], dur[nested])
    columns = {
        "run": run,
        "node": timeline.text("name", nodes),
        "op": timeline.text("op", nodes),
        "provider": timeline.text("provider", nodes),
        "input_type_shape": timeline.shapes(nodes),
        "thread": timeline.text("thread", nodes),
        "depth": depth,
        "start_us": _us(nodes.start - origin[run]),
        "dur_us": np.divide(dur, MICROSECOND, out=dur),
        "self_us": np.divide(own.clip(0, out=own), MICROSECOND, out=own),
    }
    return pd.DataFrame(columns, copy=False)


def _kernel_table(
    timeline: Timeline, kernels: Spans, nodes: Spans, node_parent: Ints, table: pd.DataFrame, runs: Spans, origin: Ints
) -> pd.DataFrame:
    own_clock = np.array([kind.role == Role.QUEUED for kind in timeline.kinds])[kernels.kind]
    if timeline.dialect == PYTORCH:
        parent, launched = launches.by_correlation(timeline, kernels, nodes, node_parent)
        run = run_of(timeline, launched, runs)
    else:
        parent = launches.by_name(timeline, kernels, nodes) if len(kernels) else np.empty(0, np.int64)
        by_time = np.where(own_clock, OUTSIDE, np.searchsorted(runs.start, kernels.start, "right") - 1)
        run = np.where(parent >= 0, table["run"].to_numpy()[parent], by_time)
    inherited = {
        name: with_text(table[name].array.take(parent, allow_fill=True), parent < 0)
        for name in ("node", "op", "provider", "input_type_shape")
    }
    start = _us(kernels.start - origin[run])
    start[own_clock] = np.nan
    if own_clock.any():
        note("WebGPU times its kernels on a clock of its own, so they were matched to nodes by order of occurrence.")
    if orphans := np.count_nonzero((parent < 0) & (run >= 0)):
        note(f"Operator and input shapes are {UNKNOWN} for {count(orphans, 'device event')} with no node.")
    columns = {
        "run": run.astype(np.int32),
        "kernel": timeline.text("name", kernels),
        "dimensions": timeline.text("dimensions", kernels),
        **inherited,
        "start_us": start,
        "dur_us": _us(kernels.end - kernels.start),
    }
    return pd.DataFrame(columns, copy=False)


def _memory_table(timeline: Timeline, nodes: Spans, table: pd.DataFrame, runs: Spans, origin: Ints) -> pd.DataFrame:
    """ONNX Runtime reads its allocator as each node ends. PyTorch has an event for each allocation, and no peak."""
    if timeline.dialect == PYTORCH:
        readings, timeline.columns["peak"] = timeline.spans(Role.MEMORY).by_start(), timeline.columns["in_use"]
        run = run_of(timeline, readings, runs)
        names = {"node": timeline.text("name", readings), "provider": timeline.text("provider", readings)}
        table = pd.DataFrame({"run": run, **names, "end_us": _us(readings.end - origin[run])})
    else:
        readings, table = nodes, table[["run", "node", "provider"]].assign(end_us=table["start_us"] + table["dur_us"])
    for name in ("in_use", "peak", "held"):
        table[f"{name}_mib"] = timeline.columns.pop(name)[readings.row] / _MIB
    return table


def _us(nanoseconds: Ints) -> np.ndarray:
    return nanoseconds / MICROSECOND
