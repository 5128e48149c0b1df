"""Finds the node that launched each device kernel. Kernels run later than their nodes, often during another run."""

import re

import numpy as np
import pandas as pd

from perfutils.notes import warn
from perfutils.profiles.intervals import Ints, groups
from perfutils.profiles.reading.events import Kind, Role
from perfutils.profiles.reading.timeline.spans import Spans, Timeline


def by_name(timeline: Timeline, kernels: Spans, nodes: Spans) -> Ints:
    """ONNX Runtime: the position in `nodes` of each kernel's node, or -1. `kernels` are sorted by start.

    A kernel names its node, or in early versions only its operator, but not which of that node's calls launched it.
    """
    kinds = timeline.kinds
    wanted: dict[tuple[str, str], int] = {}
    key_of_kernel = np.full(len(kinds), -1)
    for number, kind in enumerate(kinds):
        if kind.role in (Role.KERNEL, Role.QUEUED) and (kind.parent or kind.op):
            key_of_kernel[number] = wanted.setdefault((kind.parent, kind.op), len(wanted))
    own_clock = any(kind.role == Role.QUEUED for kind in kinds)
    key_of_node = np.array([_key_of_node(kind, wanted, own_clock) for kind in kinds])

    keys, names = key_of_kernel[kernels.kind], timeline.codes("name")[kernels.kind]
    linked = np.flatnonzero(keys >= 0)
    burst = np.zeros(len(kernels), np.int64)  # Numbers each stretch of kernels that have one node.
    burst[linked] = np.cumsum(np.diff(keys[linked], prepend=-1) != 0)
    order = np.argsort(nodes.start, kind="stable")
    calls_of = {key: order[calls] for key, calls in groups(key_of_node[nodes.kind[order]])}

    parent, guessed = np.full(len(kernels), -1), 0
    for key, own in groups(keys):
        if key < 0 or (calls := calls_of.get(key)) is None:
            continue
        start, call_start = kernels.start[own], nodes.start[calls]
        # The two clocks can disagree a little, so a kernel may seem to start somewhat before its node.
        earliest = np.append(np.iinfo(np.int64).min, (nodes.end[calls][:-1] + call_start[1:]) // 2)
        bursts = np.unique(burst[own], return_inverse=True)[1]
        for call in _candidate_pairings(bursts, names[own], len(calls)):
            if own_clock or (start >= earliest[call]).all():
                break
        else:
            if own_clock:
                call = np.minimum(bursts, len(calls) - 1) if len(wanted) > 1 else _evenly(len(own), len(calls))
                guessed += len(own)
            else:
                call = np.maximum(np.searchsorted(call_start, start, "right") - 1, 0)
        parent[own] = calls[call]
    if guessed:
        warn(
            f"{timeline.path}: {guessed:,} device events do not pair evenly with their nodes' calls, so they were "
            "given to runs in order. Their split between runs may be off."
        )
    return parent


def _key_of_node(kind: Kind, wanted: dict[tuple[str, str], int], own_clock: bool) -> int:
    if kind.role != Role.NODE:
        return -1
    # The host makes up a name such as Relu_4 for a node that has none, and WebGPU leaves it empty.
    may_be_nameless = not own_clock or re.fullmatch(rf"({re.escape(kind.op)}_\d+)?", kind.name)
    keys = [(kind.name, kind.op), (kind.name, ""), *([("", kind.op)] if may_be_nameless else [])]
    return next((wanted[key] for key in keys if key in wanted), -1)


def _candidate_pairings(bursts: Ints, names: np.ndarray, calls: int) -> list[Ints]:
    """Ways to share kernels among a node's calls: an unbroken stretch each, or the same sequence each."""
    pairings = [bursts] if bursts[-1] + 1 == calls else []
    if len(names) % calls == 0 and (names.reshape(calls, -1) == names[: len(names) // calls]).all():
        pairings.append(_evenly(len(names), calls))
    return pairings


def _evenly(kernels: int, calls: int) -> Ints:
    return np.arange(kernels) * calls // kernels


def by_correlation(
    timeline: Timeline, kernels: Spans, calls: Spans, nodes: Spans, node_of_call: Ints
) -> tuple[Ints, Ints, Spans]:
    """For each kernel: its position in `nodes` and in `calls`, or -1; and the moment of its launch, as far as known.

    The operator around the call comes first, because some versions of PyTorch fill a kernel's "External id" with
    numbers that belong to other operators.
    """
    columns = timeline.columns
    call = _look_up(columns["correlation"][kernels.row], columns["correlation"][calls.row])
    known, parent = call >= 0, np.append(node_of_call, -1)[call]
    moment = kernels[np.arange(len(kernels))]
    moment.start[known], moment.thread[known] = calls.start[call[known]], calls.thread[call[known]]
    moment.thread[~known] = -1
    if "external" in columns:
        named = _look_up(columns["external"][kernels.row], columns["external"][nodes.row])
        rest = np.flatnonzero((parent < 0) & (named >= 0))
        time, op = moment.start[rest], nodes[named[rest]]
        plausible = (op.start <= time) & (~known[rest] | (time <= op.end))
        parent[rest[plausible]] = named[rest[plausible]]
        moment.start[rest[plausible & ~known[rest]]] = op.start[plausible & ~known[rest]]
    moment.end = moment.start
    return parent, call, moment


def _look_up(wanted: np.ndarray, ids: np.ndarray) -> Ints:
    """The position in `ids` of each of `wanted`, or -1. An id of NaN or 0 stands for none."""
    first = np.flatnonzero((ids > 0) & ~pd.Index(ids).duplicated())
    return np.append(first, -1)[pd.Index(ids[first]).get_indexer(wanted)]
