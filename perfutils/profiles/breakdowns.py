"""Ways to divide a profile's time: within a run, among model layers, and between runs."""

from collections import defaultdict

import numpy as np
import pandas as pd

from perfutils.profiles.intervals import Ints, covered
from perfutils.profiles.names import COPY_OPS, layer_path
from perfutils.profiles.spans import MICROSECOND
from perfutils.profiles.totals import rows_where
from perfutils.profiles.trace import Trace

NO_LAYER = "(none)"


def account(trace: Trace) -> pd.DataFrame:
    """Divide each run's wall time into parts that add up to it."""
    nodes, kernels = (rows_where(table, table["run"].to_numpy() >= 0) for table in (trace.nodes, trace.kernels))
    runs, size, run = trace.runs, len(trace.runs), nodes["run"].to_numpy()
    self_us = np.bincount(run, nodes["self_us"], size)
    copying = nodes["op"].isin(COPY_OPS).to_numpy()
    copies = np.bincount(run[copying], nodes["self_us"].to_numpy()[copying], size)

    outermost = (nodes["depth"] == 0).to_numpy() | (nodes["run"].diff() != 0).to_numpy()
    wall, their_run = _ns(runs["wall_us"]), run[outermost]
    start = _ns(nodes["start_us"][outermost])
    end = start + _ns(nodes["dur_us"][outermost])
    busy = covered(their_run, start, end, wall)
    first, last = _ns(runs["executor_start_us"]), _ns(runs["executor_end_us"])
    np.minimum.at(first, their_run, start)
    np.maximum.at(last, their_run, end)
    executing = np.maximum(np.minimum(last, wall) - np.maximum(first, 0), 0)

    parts = {
        "nodes_us": self_us - copies,
        "copies_us": copies,
        "gaps_us": (executing - busy) / MICROSECOND,
        "outside_us": (wall - executing) / MICROSECOND,
        "overlap_us": self_us - busy / MICROSECOND,
        "device_us": np.bincount(kernels["run"].to_numpy(), kernels["dur_us"].to_numpy(), size).astype(float),
    }
    return runs[["run", "wall_us"]].assign(
        **{name: values.round(3) + 0.0 for name, values in parts.items()},
        calls=np.bincount(run, minlength=size),
        workload=_workloads(nodes, size),
        start_us=runs["start_us"],
        thread=runs["thread"],
        source=runs["source"],
    )


def _workloads(nodes: pd.DataFrame, size: int) -> Ints:
    """Numbers the runs so that those with the same input shapes, equally often, share a number."""
    shapes = nodes["input_type_shape"].array
    marks = np.random.default_rng(0).integers(1 << 63, size=len(shapes.categories), dtype=np.uint64)
    sums = np.zeros(size, np.uint64)
    np.add.at(sums, nodes["run"].to_numpy(), marks[shapes.codes])
    return pd.factorize(sums)[0]


def layers(by_node: pd.DataFrame, depth: int) -> pd.DataFrame:
    """Add up nodes' self time over the tree of their names. Empty where few names have a prefix."""
    paths = [layer_path(node) for node in by_node["node"]]
    total = by_node["self_us"].sum()
    sums: dict[tuple[str, ...], list[float]] = defaultdict(lambda: [0.0, 0.0, 0])
    if by_node["self_us"][[bool(path) for path in paths]].sum() > 0.05 * total:
        shared = _shared_levels([path for path in paths if path])
        for path, self_us, per_run_us in zip(paths, by_node["self_us"], by_node["per_run_us"], strict=True):
            path = ("/".join(path[:shared]), *path[shared:]) if path and shared else path or (NO_LAYER,)
            for level in range(1, min(len(path), depth) + 1):
                layer = sums[path[:level]]
                layer[:] = layer[0] + self_us, layer[1] + per_run_us, layer[2] + 1

    rows, used = [], defaultdict[tuple[str, ...], float](float)
    starts: dict[tuple[str, ...], float] = {(): 0.0}
    for path in sorted(sums, key=lambda path: [_natural(part) for part in path]):
        (self_us, per_run_us, nodes), above = sums[path], path[:-1]
        starts[path] = starts[above] + used[above]
        used[above] += self_us
        share, start = 100 * self_us / total, 100 * starts[path] / total
        rows.append(("/".join(path), path[-1], len(path), self_us, share, per_run_us, nodes, start))
    return pd.DataFrame(rows, columns=["layer", "name", "depth", "self_us", "pct", "per_run_us", "nodes", "start_pct"])


def _shared_levels(paths: list[tuple[str, ...]]) -> int:
    """How many levels every path starts with. They say nothing, so they become one."""
    first, last = min(paths), max(paths)
    return next((n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), min(len(first), len(last)))


def _natural(name: str) -> tuple[str, int, str]:
    """Sorts layer.2 before layer.10."""
    stem = name.rstrip("0123456789")
    return stem, len(name), name


def spread(per_run: pd.DataFrame, selected: range) -> pd.DataFrame:
    """Each operator's covariance with the runs' total, as a share of that total's variance. These add up to 100."""
    per_run = per_run[per_run["run"] >= 0]
    size = len(selected)
    total = np.bincount(per_run["run"] - selected.start, per_run["self_us"], size)
    deviation = total - total.mean()
    if size < 3 or not (variation := (deviation**2).sum()):
        per_run, variation = per_run.iloc[:0], 1.0
    times = per_run["self_us"]
    sums = (
        per_run.assign(square=times**2, joint=times * deviation[per_run["run"] - selected.start], present=1)
        .groupby("op")
        .agg({"self_us": ["sum", "min", "max"], "square": "sum", "joint": "sum", "present": "sum"})
        .set_axis(["sum", "min", "max", "square", "joint", "present"], axis=1)
    )
    table = pd.DataFrame(
        {
            "share_pct": 100 * sums["joint"] / variation,
            "per_run_us": sums["sum"] / size,
            "sd_us": np.sqrt((sums["square"] - sums["sum"] ** 2 / size).clip(lower=0) / max(size - 1, 1)),
            "min_us": sums["min"].where(sums["present"] == size, 0.0),
            "max_us": sums["max"],
        }
    )
    return table.sort_values("share_pct", ascending=False).reset_index()


def timeline(nodes: pd.DataFrame, kernels: pd.DataFrame) -> pd.DataFrame:
    """One run's nodes, in a lane for each thread and provider, and its kernels where their clock is the host's."""
    lane = nodes["provider"].astype("str").str.removesuffix("ExecutionProvider")
    if nodes["thread"].nunique() > 1:
        lane += ", thread " + nodes["thread"].astype("str").str.replace(r"^.*/", "", regex=True)
    columns = ["lane", "node", "op", "depth", "start_us", "dur_us"]
    parts = [nodes.assign(lane=lane), kernels.dropna(subset="start_us").assign(lane="Device", depth=0)]
    return pd.concat([part[columns].astype({"node": "str", "op": "str"}) for part in parts], ignore_index=True)


def _ns(microseconds: pd.Series) -> Ints:
    return np.rint(microseconds.to_numpy() * MICROSECOND).astype(np.int64)
