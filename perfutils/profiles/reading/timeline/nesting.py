"""What lies inside what on a host thread: operators, annotations and modules."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from perfutils.profiles.intervals import Ints, containing, depths, groups, parents
from perfutils.profiles.reading.events import Role
from perfutils.profiles.reading.timeline.runs import run_of
from perfutils.profiles.reading.timeline.spans import Spans, Timeline, categorical

# Which of two nodes with equal spans is the parent: the one that is earlier here.
_CONTROL_FLOW = ("BeamSearch", "WhisperBeamSearch", "GreedySearch", "Sampling", "SequenceMap", "Loop", "Scan", "If")
_ANNOTATIONS = {Role.ANNOTATION: "annotation", Role.MODULE: "module", Role.PYTHON: "python"}
_DEEPEST_MODULE = 32


def nest(timeline: Timeline, spans: Spans) -> Ints:
    """Sorts the spans by thread and start, outermost first. Returns the position of each one's parent."""
    rank = [_CONTROL_FLOW.index(kind.op) if kind.op in _CONTROL_FLOW else len(_CONTROL_FLOW) for kind in timeline.kinds]
    ties = [(np.array(rank, np.int32) * len(rank) + timeline.codes("name"))[spans.kind]]
    if "external" in timeline.columns:  # Operators are numbered as they start.
        ties.append(timeline.columns["external"][spans.row])
    spans.reorder(np.lexsort((*ties, -spans.end, spans.start, spans.thread)))
    parent = np.full(len(spans), -1)
    for first, last in pairwise([0, *np.flatnonzero(np.diff(spans.thread)) + 1, len(spans)]):
        found = parents(spans.start[first:last], spans.end[first:last], timeline.tick)
        np.add(found, first, out=parent[first:last], where=found >= 0)
    return parent


def innermost(moments: Spans, outer: Spans, parent: np.ndarray) -> Ints:
    """The position of the innermost of the nested `outer` spans in which each of `moments` starts, or -1."""
    result = np.full(len(moments), -1)
    outer_on = dict(groups(outer.thread)) if len(moments) else {}
    for thread, own in groups(moments.thread):
        if (there := outer_on.get(thread)) is None:
            continue
        time = moments.start[own]
        inside = containing(time, time + 1, outer.start[there], outer.end[there]) >= 0
        own, time = own[inside], time[inside]
        found = there[np.searchsorted(outer.start[there], time, "right") - 1]
        while len(ended := np.flatnonzero((found >= 0) & (outer.end[found] <= time))):
            found[ended] = parent[found[ended]]
        result[own] = found
    return result


def adopt_annotations(timeline: Timeline) -> None:
    """Make a node of each annotation inside an operator, such as the graph that a torch.compile region calls.

    Its time is then no part of that operator's self time, as in PyTorch's `key_averages()`.
    """
    marks, nodes = timeline.spans(Role.ANNOTATION), timeline.spans(Role.NODE)
    if not len(marks):
        return
    inside, nodes_on = np.zeros(len(marks), bool), dict(groups(nodes.thread))
    for thread, own in groups(marks.thread):
        if (there := nodes_on.get(thread)) is not None:
            ops = nodes[there[np.argsort(nodes.start[there], kind="stable")]]
            around = containing(marks.start[own], marks.end[own], ops.start, ops.end)
            longer = (ops.end - ops.start)[around] > (marks.end - marks.start)[own]
            inside[own] = (around >= 0) & longer
    if inside.any():
        timeline.by_role |= {Role.NODE: Spans.concat([nodes, marks[inside]]), Role.ANNOTATION: marks[~inside]}


def modules_around(timeline: Timeline, nodes: Spans) -> dict[str, pd.Categorical]:
    """The column `layer`, if the file has modules: the path of those around each node, as `Model_0/Block_3`."""
    if not len(modules := timeline.spans(Role.MODULE)):
        return {}
    parent, paths = nest(timeline, modules), {"": 0}
    texts, path_of = [""], np.zeros(len(modules) + 1, np.int32)
    for position, (above, kind) in enumerate(zip(parent.tolist(), modules.kind.tolist(), strict=True)):
        path = texts[path_of[above]]
        if path.count("/") < _DEEPEST_MODULE:
            path = f"{path}/{timeline.kinds[kind].name}".lstrip("/")
        if path not in paths:
            paths[path] = len(texts)
            texts.append(path)
        path_of[position] = paths[path]
    return {"layer": categorical(texts, path_of[innermost(nodes, modules, parent)])}


def annotation_table(timeline: Timeline, runs: Spans) -> dict[str, Any]:
    """Annotations, modules and Python functions. `depth` counts the annotations around an annotation."""
    depth = depths(nest(timeline, timeline.spans(Role.ANNOTATION)))
    parts = [timeline.spans(role) for role in _ANNOTATIONS]
    spans = Spans.concat(parts)
    return {
        "run": run_of(timeline, spans, runs),
        "name": timeline.text("name", spans),
        "kind": categorical(list(_ANNOTATIONS.values()), np.repeat(range(len(parts)), list(map(len, parts)))),
        "thread": timeline.text("thread", spans),
        "depth": np.pad(depth, (0, len(spans) - len(depth))),
        "clock_us": timeline.clock_us(spans.start),
        "dur_us": spans.dur_us,
    }
