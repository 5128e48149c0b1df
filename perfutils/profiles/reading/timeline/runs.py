"""Decides which runs of a file are whole, and which run each event belongs to."""

import numpy as np

from perfutils.errors import InputError
from perfutils.profiles.intervals import containing, groups
from perfutils.profiles.reading.events import Role
from perfutils.profiles.reading.timeline.spans import Spans, Timeline


def run_of(timeline: Timeline, spans: Spans, runs: Spans) -> np.ndarray:
    """The run that contains each span on its own thread, else on any thread, else -1. `runs` are sorted by start."""
    # A PyTorch operator on another thread may outlast the step in which it started.
    end = spans.start if timeline.format.open_ended else np.maximum(spans.end - timeline.tick, spans.start)
    run, runs_on = containing(spans.start, end, runs.start, runs.end), dict(groups(runs.thread))
    if len(runs_on) > 1:
        for thread, own in groups(spans.thread):
            if (there := runs_on.get(thread)) is not None:
                found = containing(spans.start[own], end[own], runs.start[there], runs.end[there])
                run[own[found >= 0]] = there[found[found >= 0]]
    return run.astype(np.int32)


def whole_runs(timeline: Timeline, runs: Spans, nodes: Spans) -> Spans:
    """Of a file that was cut short, the runs that have all their nodes.

    Most versions write a run after its nodes. Some sort by start, and then only a later event shows a run whole.
    """
    run = run_of(timeline, nodes, runs)
    inside = (run >= 0) & (nodes.thread == np.append(runs.thread, -1)[run]) if len(runs) else run >= 0
    inside = inside if inside.any() else run >= 0
    if inside.any() and not (nodes.row[inside] > runs.row[run[inside]]).any():
        return runs
    if timeline.format.open_ended:
        if len(timeline.spans(Role.CALL, Role.KERNEL)):  # These follow all of the host's operators.
            return runs
        reached = np.concatenate([nodes.start[np.isin(nodes.thread, runs.thread)], runs.start])
    else:
        reached = timeline.spans(Role.NODE, Role.RUN).start
        if (np.diff(reached) < 0).any() and len(runs):
            raise InputError(
                f"{timeline.path}: is cut short, and its events were reordered, so no run is known to be complete. "
                "Use the original file."
            )
    return runs[runs.end <= reached.max()] if len(runs) else runs


def orphaned(timeline: Timeline, nodes: Spans, runs: Spans, run: np.ndarray) -> np.ndarray:
    """Nodes that lie within another thread's run only because the end of their own run was never written.

    They are recognised because that run has the same node on its own thread.
    """
    own = (run >= 0) & (nodes.thread == runs.thread[run])
    foreign = (run >= 0) & ~own
    if foreign.any():
        pair = run.astype(np.int64) * len(timeline.kinds) + timeline.codes("name")[nodes.kind]
        foreign[foreign] = np.isin(pair[foreign], pair[own])
    return foreign
