"""Ways to divide a profile's time: within a run, among model layers, and between runs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from os.path import commonprefix

import numpy as np
import pandas as pd

from perfutils.profiles.analysis.devices import step_times
from perfutils.profiles.analysis.totals import rows_where
from perfutils.profiles.format import UNKNOWN
from perfutils.profiles.intervals import Ints, covered
from perfutils.profiles.names import COPY_OPS, layer_path
from perfutils.profiles.reading.timeline.spans import MICROSECOND
from perfutils.profiles.trace import Trace
from perfutils.words import natural_order

NO_LAYER = "(none)"


def account(trace: Trace) -> pd.DataFrame:
    """Divide each run's wall time into parts that add up to it. With several ranks, these are their means."""
    nodes, kernels = (rows_where(table, table["run"].to_numpy() >= 0) for table in (trace.nodes, trace.kernels))
    runs, size, run = trace.runs, len(trace.runs), trace.run_rows(nodes)
    self_us = np.bincount(run, nodes["self_us"], size)
    copying = nodes["op"].isin(COPY_OPS).to_numpy()
    copies = np.bincount(run[copying], nodes["self_us"].to_numpy()[copying], size)
    wall = _ns(runs["wall_us"])
    if runs["clock_us"].isna().any():  # With no start times, whatever the nodes leave of a run lies between them.
        busy, executing = np.minimum(_ns(self_us), wall), wall
    else:
        outermost = (nodes["depth"] == 0).to_numpy() | (np.diff(run, prepend=-1) != 0)
        their_run = run[outermost]
        start = _ns(nodes["clock_us"][outermost]) - _ns(runs["clock_us"])[their_run]
        end = start + _ns(nodes["dur_us"][outermost])
        busy = covered(their_run, start, end, wall)
        first, last = _ns(runs["executor_start_us"].fillna(runs["wall_us"])), _ns(runs["executor_end_us"].fillna(0))
        np.minimum.at(first, their_run, start)
        np.maximum.at(last, their_run, end)
        executing = np.maximum(np.minimum(last, wall) - np.maximum(first, 0), 0)

    working = kernels[kernels["kind"] != "wait"]
    parts = {
        "wall_us": runs["wall_us"],
        "nodes_us": self_us - copies,
        "copies_us": copies,
        "gaps_us": (executing - busy) / MICROSECOND,
        "outside_us": (wall - executing) / MICROSECOND,
        "overlap_us": self_us - busy / MICROSECOND,
        "device_us": np.bincount(trace.run_rows(working), working["dur_us"].to_numpy(), size).astype(float),
        "calls": np.bincount(run, minlength=size),
    }
    means = pd.DataFrame(parts).groupby(runs["run"]).mean().round(3) + 0.0
    firsts = runs.groupby("run").first()
    means = means.assign(calls=means["calls"].round().astype(int), workload=_workloads(nodes, len(means)))
    means = means.assign(start_us=firsts["clock_us"], thread=firsts["thread"], source=firsts["source"])
    waits = pd.Series(np.bincount(run, nodes["wait_us"], size)).groupby(runs["run"]).mean()
    return means.assign(wait_us=waits, step_us=step_times(runs, working).groupby(runs["run"]).max()).reset_index()


def _workloads(nodes: pd.DataFrame, size: int) -> Ints:
    """Numbers the runs so that those with the same input shapes, equally often, share a number."""
    shapes = nodes["input_type_shape"].array
    hashes = np.random.default_rng(0).integers(1 << 63, size=len(shapes.categories), dtype=np.uint64)
    sums = np.zeros(size, np.uint64)
    np.add.at(sums, nodes["run"].to_numpy(), hashes[shapes.codes])
    return pd.factorize(sums)[0]


def layers(by_node: pd.DataFrame, depth: int, repeated: bool) -> pd.DataFrame:
    """Add up nodes' time over the tree of their layers. Empty where few have one.

    With `repeated`, blocks that differ only in their numbers count as one.
    """
    paths = [
        tuple(filter(None, layer.split("/"))) or layer_path(node)
        for layer, node in zip(by_node["layer"], by_node["node"], strict=True)
    ]
    if repeated:
        # PyTorch numbers each instance of a class, as Block_3. In a graph, ln_1 and ln_2 are different layers.
        number = re.compile(r"(?<=_)\d+$" if (by_node["layer"] != "").any() else r"(?<![^.])\d+(?![^.])")
        paths = [tuple(number.sub("*", part) for part in path) for path in paths]
    total = by_node["self_us"].sum()
    sums: dict[tuple[str, ...], list[float]] = defaultdict(lambda: [0.0, 0.0, 0])
    if len(paths) and by_node["self_us"][[bool(path) for path in paths]].sum() > 0.05 * total:
        shared = len(commonprefix([path for path in paths if path]))  # noqa: RUF071 (tuples: the levels that all share)
        for path, self_us, per_run_us in zip(paths, by_node["self_us"], by_node["per_run_us"], strict=True):
            path = ("/".join(path[:shared]), *path[shared:]) if path and shared else path or (NO_LAYER,)
            for level in range(1, min(len(path), depth) + 1):
                layer = sums[path[:level]]
                layer[:] = layer[0] + self_us, layer[1] + per_run_us, layer[2] + 1

    rows, used = [], defaultdict[tuple[str, ...], float](float)
    starts: dict[tuple[str, ...], float] = {(): 0.0}
    for path in sorted(sums, key=lambda path: [natural_order(part) for part in path]):
        (self_us, per_run_us, nodes), above = sums[path], path[:-1]
        starts[path] = starts[above] + used[above]
        used[above] += self_us
        share, start = 100 * self_us / total, 100 * starts[path] / total
        rows.append(("/".join(path), path[-1], len(path), self_us, share, per_run_us, nodes, start))
    return pd.DataFrame(rows, columns=["layer", "name", "depth", "self_us", "pct", "per_run_us", "nodes", "start_pct"])


def spread(per_run: pd.DataFrame, selected: Sequence[int]) -> pd.DataFrame:
    """Each operator's covariance with the runs' total, as a share of that total's variance. These add up to 100."""
    times = per_run.pivot(index="run", columns="op", values="self_us").reindex(selected).fillna(0.0)
    deviation = times.sum(axis=1) - times.sum(axis=1).mean()
    share = 100 * times.mul(deviation, axis=0).sum() / (deviation**2).sum()
    table = pd.DataFrame({"share_pct": share, "per_run_us": times.mean(), "sd_us": times.std()})
    table = table.assign(min_us=times.min(), max_us=times.max())[share.notna() & times.any() & (len(times) >= 3)]
    return table.sort_values("share_pct", ascending=False).reset_index()


def timeline(nodes: pd.DataFrame, kernels: pd.DataFrame) -> pd.DataFrame:
    """One run's nodes, in a lane for each thread and provider, and its kernels where their clock is the host's."""
    nodes = nodes.dropna(subset="start_us")
    lane = nodes["provider"].astype("str").str.removesuffix("ExecutionProvider")
    if nodes["thread"].nunique() > 1:
        lane += ", thread " + nodes["thread"].astype("str").str.replace(r"^.*/", "", regex=True)
    columns = ["lane", "node", "op", "input_type_shape", "depth", "start_us", "dur_us"]
    parts = [nodes.assign(lane=lane), _on_device(kernels.dropna(subset="start_us"))]
    return pd.concat([part[columns].astype(dict.fromkeys(columns[1:4], "str")) for part in parts], ignore_index=True)


def _on_device(kernels: pd.DataFrame) -> pd.DataFrame:
    """Kernels in a lane for each stream. One with no node goes by its own name."""
    places = kernels["device"].astype(str) + ", stream " + kernels["stream"].astype(str)
    lane = "Device " + places if places.nunique() > 1 else "Device"
    named = {
        column: kernels[column].astype(str).mask(kernels[column] == UNKNOWN, kernels["kernel"].astype(str))
        for column in ("node", "op")
    }
    return kernels.assign(lane=lane, depth=0, **named)


def _ns(microseconds: pd.Series | np.ndarray) -> Ints:
    return np.rint(np.asarray(microseconds) * MICROSECOND).astype(np.int64)
