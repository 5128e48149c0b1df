"""The tables of kernels and of the runtime's calls, and what in them cannot be true."""

import re

import numpy as np
import pandas as pd

from perfutils.notes import note
from perfutils.profiles.format import UNKNOWN
from perfutils.profiles.intervals import groups
from perfutils.profiles.reading.events import Kind, Role
from perfutils.profiles.reading.timeline import launches
from perfutils.profiles.reading.timeline.nesting import innermost
from perfutils.profiles.reading.timeline.runs import run_of
from perfutils.profiles.reading.timeline.spans import MICROSECOND, Spans, Timeline, categorical, with_text
from perfutils.profiles.trace import OUTSIDE
from perfutils.words import count, listing, quantity, shorten

_COMMUNICATION = re.compile(r"(?i)[nrx]ccl|nvshmem|deep_ep|cross_device_reduce|all_?reduce|all_?gather|reduce_?scatter")
_COPY = re.compile(r"(?i)\[?(cuda )?mem(cpy|set)|__amd_rocclr_(copy|fill)Buffer")
_CALLS = {
    "sync": re.compile(r"[Ss]ynchroni[sz]e|HostWait|QueueFinish|EventWait$|Memcpy(WithStream|DtoH)?(_v\d+|_ptds)*$"),
    "graph": re.compile(r"GraphLaunch"),
    "launch": re.compile(r"Launch(Cooperative)?Kernel|KernelLaunch"),
    "copy": re.compile(r"(?i)mem(cpy|set)"),
    "other": re.compile(""),
}
# A kernel may overlap its neighbours on a stream (programmatic dependent launch), but not outlast this many.
_OVERTAKEN = 3


def kernel_kind(kind: Kind) -> str:
    if kind.activity or kind.role not in (Role.KERNEL, Role.QUEUED):
        return kind.activity
    if kind.collective or _COMMUNICATION.search(kind.name):
        return "communication"
    return "copy" if _COPY.match(kind.name) else "compute"


def tables(
    timeline: Timeline, kernels: Spans, nodes: Spans, node_table: pd.DataFrame, runs: Spans
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The kernels, which are sorted by start, and the calls."""
    own_clock = np.array([kind.role == Role.QUEUED for kind in timeline.kinds])[kernels.kind]
    if "correlation" in timeline.columns:
        calls = timeline.spans(Role.CALL).by_start()
        node_of_call = innermost(calls, nodes, node_table["parent"].to_numpy())
        parent, call, moment = launches.by_correlation(timeline, kernels, calls, nodes, node_of_call)
        run, kinds = run_of(timeline, moment, runs), _call_kinds(timeline, calls, kernels, call)
    else:  # A node stands for the calls that it made, and one that fetches a result waits for the device.
        parent = launches.by_name(timeline, kernels, nodes) if len(kernels) else np.empty(0, np.int64)
        by_time = np.where(own_clock, OUTSIDE, np.searchsorted(runs.start, kernels.start, "right") - 1)
        run = np.where(parent >= 0, node_table["run"].to_numpy()[parent], by_time)
        fetches = (node_table["op"] == "MemcpyToHost").to_numpy()
        node_of_call = np.union1d(parent[parent >= 0], np.flatnonzero(fetches))
        calls, call = nodes[node_of_call], np.where(parent >= 0, np.searchsorted(node_of_call, parent), -1)
        kinds = categorical(["launch", "sync"], fetches[node_of_call].astype(np.int8))
    call_table = pd.DataFrame(
        {
            "run": run_of(timeline, calls, runs),
            "name": timeline.text("name", calls),
            "kind": kinds,
            "thread": timeline.text("thread", calls),
            "node_row": node_of_call,
            "lost": kinds.isin(["launch", "graph"]) & _without_kernel(timeline, calls),
            "clock_us": timeline.clock_us(calls.start),
            "dur_us": calls.dur_us,
        }
    )
    if own_clock.any():
        note("WebGPU times its kernels on a clock of its own, so they were matched to nodes by order of occurrence.")
    if orphans := np.count_nonzero((parent < 0) & (run >= 0)):
        note(f"Operator and input shapes are {UNKNOWN} for {count(orphans, 'device event')} with no node.")
    launch_us = np.append(call_table["clock_us"], np.nan)[call]
    columns = {
        "run": run,
        "kernel": timeline.text("name", kernels),
        "kind": categorical(list(map(kernel_kind, timeline.kinds)), kernels.kind),
        **{field: timeline.text(field, kernels) for field in ("dimensions", "device", "stream", "collective", "group")},
        **{
            name: with_text(node_table[name].array.take(parent, allow_fill=True), parent < 0)
            for name in ("node", "op", "provider", "input_type_shape")
        },
        "node_row": parent,
        "thread": with_text(call_table["thread"].array.take(call, allow_fill=True), call < 0, ""),
        "launch_us": launch_us,
        "launch_end_us": launch_us + np.append(call_table["dur_us"], np.nan)[call],
        "graph": np.append(kinds == "graph", False)[call],
        "clock_us": np.where(own_clock, np.nan, timeline.clock_us(kernels.start)),
        "dur_us": kernels.dur_us,
    }
    return pd.DataFrame(columns, copy=False), call_table


def _call_kinds(timeline: Timeline, calls: Spans, kernels: Spans, call: np.ndarray) -> pd.Categorical:
    names, patterns = list(_CALLS), list(_CALLS.values())
    by_name = [
        next(n for n, pattern in enumerate(patterns) if pattern.search(kind.name)) if kind.role == Role.CALL else -1
        for kind in timeline.kinds
    ]
    kinds, finished = np.array(by_name)[calls.kind], np.full(len(calls), np.iinfo(np.int64).max)
    finished[call[call >= 0]] = kernels.end[call >= 0]
    # A copy to or from pageable memory blocks although it is called asynchronous: it returns only once it is done.
    fetched = np.zeros(len(calls), bool)
    to_host = np.array([bool(re.search("DtoH|DeviceToHost", kind.name)) for kind in timeline.kinds])[kernels.kind]
    fetched[call[(call >= 0) & to_host]] = True
    kinds[fetched & (finished <= calls.end) & (kinds == names.index("copy"))] = names.index("sync")
    return categorical(names, kinds)


def _without_kernel(timeline: Timeline, calls: Spans) -> np.ndarray:
    """Which calls left no event on a device. Those made while a graph is being captured are not meant to."""
    if "correlation" not in timeline.columns:
        return np.zeros(len(calls), bool)
    ids = timeline.columns["correlation"]
    missing = (ids[calls.row] > 0) & ~pd.Index(ids[calls.row]).isin(ids[timeline.device_rows])
    step = np.array([("BeginCapture" in k.name) - ("EndCapture" in k.name) for k in timeline.kinds])[calls.kind]
    missing &= np.cumsum(step) <= 0
    for _, own in groups(calls.thread):  # The runtime's launch may hold the driver's, and only one gets the kernel.
        start, end = calls.start[own], calls.end[own]
        held = start[1:] < end[:-1]
        missing[own[1:][held]] = False
        missing[own[:-1][held]] &= ~pd.Index(ids[calls.row[own[1:][held]]]).isin(ids[timeline.device_rows])
    return missing


def lost_launches(calls: pd.DataFrame) -> dict[str, str]:
    if not (lost := int(calls["lost"].sum())):
        return {}
    launched = count(calls["kind"].isin(["launch", "graph"]).sum(), "launch", "launches")
    launches = calls[calls["kind"].isin(["launch", "graph"])]
    at_the_end = (launches["lost"].groupby(launches["thread"], observed=True).cummax() == launches["lost"]).all()
    effect = "its idle time too high" if not at_the_end else "the recording may have ended before they ran"
    return {"lost": f"has no kernel for {lost:,} of its {launched}, so the device's time is too low, and {effect}."}


def drop_impossible_kernels(timeline: Timeline) -> dict[str, str]:
    """Leave out the kernels that have no time, or that outlast later ones on their stream. Returns what to say."""
    kernels, host, found = timeline.spans(Role.KERNEL).by_start(), timeline.spans(Role.CALL), {}
    if not len(kernels):
        return {}

    def named(which: np.ndarray) -> str:
        return listing(shorten(name, 60) for name in timeline.text("name", kernels[which]).categories)

    second = 1_000_000 * MICROSECOND
    untimed = (kernels.start == 0) & ((kernels.end == 0) | (len(host) > 0 and host.start.min() > second))
    if untimed.any():
        found["untimed"] = f"has {count(untimed.sum(), 'untimed kernel')}, which were left out: {named(untimed)}."
    ordered = [bool(kind.stream) and kernel_kind(kind) == "compute" for kind in timeline.kinds]
    lane = timeline.codes("device").astype(np.int64) * len(timeline.kinds) + timeline.codes("stream")
    overflowing, ids = np.zeros(len(kernels), bool), timeline.columns.get("correlation")
    for key, own in groups(np.where(np.array(ordered)[kernels.kind] & ~untimed, lane[kernels.kind], -1)):
        if key >= 0 and len(own) > _OVERTAKEN:
            first, later = own[:-_OVERTAKEN], np.lib.stride_tricks.sliding_window_view(own[1:], _OVERTAKEN)
            overtaken = kernels.end[later] < kernels.end[first, None]
            if ids is not None:  # A graph's branches run side by side, though they may be listed on one stream.
                overtaken &= ids[kernels.row[later]] != ids[kernels.row[first], None]
            overflowing[first] = overtaken.all(axis=1)
    if overflowing.any():
        found["overflowing"] = (
            f"has {count(overflowing.sum(), 'kernel')} said to last up to "
            f"{quantity(kernels.dur_us[overflowing].max(), 'us')} while later ones ran on the same stream, which "
            f"cannot be. Left out: {named(overflowing)}."
        )
    timeline.by_role[Role.KERNEL] = kernels[~untimed & ~overflowing]
    return found


def unread_categories(timeline: Timeline) -> dict[str, str]:
    """What to say of events whose category we do not know. Those outside the host's processes may be a device's."""
    if not len(unread := timeline.spans(Role.UNREAD)):
        return {}
    hosts = {kind.device or kind.thread for kind in timeline.kinds if kind.role in (Role.NODE, Role.CALL)}
    on_host = np.array([kind.device in hosts for kind in timeline.kinds])[unread.kind]

    def described(spans: Spans) -> str:
        sums = pd.Series(spans.dur_us).groupby(timeline.text("name", spans)).agg(["size", "sum"])
        return listing(f"{name} ({count(size, 'event')}, {quantity(us, 'us')})" for name, size, us in sums.itertuples())

    if on_host.any():
        note(f"{timeline.path}: passed over host events of an unknown category: {described(unread[on_host])}.")
    if on_host.all():
        return {}
    return {"unread": f"has device events of an unknown category, which were left out: {described(unread[~on_host])}."}
