"""The one model of a profile. Every reader makes a `Trace`, and all analysis starts from one."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from math import nan, prod
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.files import as_source
from perfutils.notes import note
from perfutils.profiles.format import UNKNOWN, Format
from perfutils.profiles.intervals import depths
from perfutils.words import listing

OUTSIDE = -1
"""The run of an event that lies outside every run."""

_ZERO, _NONE = np.int32(0), np.int32(-1)
_EVENT = {"clock_us": nan, "dur_us": nan, "file": np.int16(0), "rank": _ZERO}
_NODE = {"node": UNKNOWN, "op": UNKNOWN, "provider": UNKNOWN, "input_type_shape": UNKNOWN}

# Each table's columns, with the value that stands where a reader gives none. Text is categorical.
# Times are microseconds. `clock_us` is when an event began on its file's clock, and NaN in a format of totals.
COLUMNS: dict[str, dict[str, Any]] = {
    # A row for each run of each rank. Ranks' runs with one `step` are one run. Where a file has only means, its one run
    # stands for `iterations` of them. The executor's times count from the run's start.
    "runs": {
        "run": _ZERO,
        "wall_us": nan,
        "executor_start_us": nan,
        "executor_end_us": nan,
        "thread": "",
        "step": _NONE,
    }
    | {"iterations": np.int32(1), "source": "", "clock_us": nan, "file": np.int16(0), "rank": _ZERO},
    # A row for each call of an operator. `parent` is the row of the node around it. Shapes are as `tensors` reads them,
    # `arguments` is a JSON list with a place for each argument, `layer` a path of modules (else it is read from the
    # node's name), and `wait_us` the part of `self_us` in which the host was blocked on a device.
    "nodes": {"run": _ZERO, **_NODE, "thread": "", "depth": _ZERO, "self_us": nan, "wait_us": 0.0, "parent": _NONE}
    | {"output_type_shape": UNKNOWN, "arguments": "", "layer": "", **_EVENT},
    # A row for each piece of a device's work. Its `kind` is compute, communication, copy or wait. It was launched from
    # row `node_row` of the nodes, on `thread`, by a call that lasted from `launch_us` to `launch_end_us` and may have
    # replayed a `graph`. A `collective` runs in a process `group`.
    "kernels": {"run": _ZERO, "kernel": UNKNOWN, "dimensions": "", **_NODE, "kind": "compute", "device": "0"}
    | {"stream": "", "node_row": _NONE, "thread": "", "launch_us": nan, "launch_end_us": nan, "graph": False}
    | {"collective": "", "group": "", **_EVENT},
    # The host's calls of a device's runtime. `kind` is launch, graph, copy, sync or other. A `lost` one left no kernel.
    "calls": {"run": _ZERO, "name": "", "kind": "other", "thread": "", "node_row": _NONE, "lost": False, **_EVENT},
    # Spans around operators. `kind` is annotation (record_function, NVTX), module or python.
    "annotations": {"run": _ZERO, "name": "", "kind": "annotation", "thread": "", "depth": _ZERO, **_EVENT},
    "memory": {"run": _ZERO, "node": "", "provider": "", "clock_us": nan, "file": np.int16(0), "rank": _ZERO}
    | dict.fromkeys(["in_use_mib", "peak_mib", "held_mib"], np.float32(nan)),
    "devices": {"device": "0", "name": "", "rank": _ZERO},
    "setup": {"step": "", "dur_us": nan, "source": ""},
    "faults": {"source": "", "fault": "", "detail": ""},
    # `world_size` is the number of ranks that the job had, or 0.
    "files": {"source": "", "rank": _ZERO, "world_size": _ZERO, "events": np.int64(0)},
}
_PLAIN_TEXT = ("runs", "devices", "setup", "faults", "files")  # Small tables, which gain nothing from categories.


@dataclass(frozen=True)
class Trace:
    """The tables of `COLUMNS`. A reader makes one with `Trace.of`."""

    format: Format
    runs: pd.DataFrame
    nodes: pd.DataFrame
    kernels: pd.DataFrame
    calls: pd.DataFrame
    annotations: pd.DataFrame
    memory: pd.DataFrame
    devices: pd.DataFrame
    setup: pd.DataFrame
    faults: pd.DataFrame
    files: pd.DataFrame

    @classmethod
    def of(cls, format: Format, path: Path, rank: int = 0, **tables: Any) -> Self:
        """One file's trace, from whichever tables and columns it has, as frames or dicts of columns.

        `nodes={"node": [...], "dur_us": [...]}` is enough. Depth and self time follow from `parent`. With no `runs`, a
        run lasts as long as its outermost nodes together. A reader's own columns are kept, and can be grouped by.
        """
        given = {name: pd.DataFrame(table, copy=False).reset_index(drop=True) for name, table in tables.items()}
        given["files"] = given.get("files", pd.DataFrame({"events": [sum(map(len, given.values()))]}))
        shared = {"source": as_source(path), "rank": np.int32(rank), "provider": format.name}
        made = {name: _complete(name, given.get(name, pd.DataFrame()), shared) for name in COLUMNS}
        nodes = made["nodes"]
        if len(nodes) and "self_us" not in given["nodes"]:
            parent, dur = nodes["parent"].to_numpy(), nodes["dur_us"].to_numpy()
            inside = np.bincount(parent[parent >= 0], dur[parent >= 0], len(dur))
            made["nodes"] = nodes = nodes.assign(depth=depths(parent), self_us=np.maximum(dur - inside, 0))
        if "runs" not in given:
            wall = nodes[nodes["depth"] == 0].groupby("run")["dur_us"].sum()
            made["runs"] = _complete("runs", wall.reset_index(name="wall_us"), shared)
        return cls(format, **made)

    def run_rows(self, table: pd.DataFrame) -> np.ndarray:
        """For each event of `table`, the row of its run in `runs`, or -1."""
        ranks, run = np.unique(self.runs["rank"]), table["run"].to_numpy()
        if len(ranks) == 1:
            return run
        rows = np.full((len(ranks), self.runs["run"].max() + 2), -1, np.int32)
        rows[np.searchsorted(ranks, self.runs["rank"]), self.runs["run"]] = np.arange(len(self.runs))
        return rows[np.searchsorted(ranks, table["rank"]), run]

    def described(self, details: pd.DataFrame) -> Self:
        """This trace with the columns of `details`, which has a row for each `node` that it knows about."""
        rows = details.drop_duplicates("node").set_index("node").reindex(self.nodes["node"].astype("str"))
        known = rows.reset_index(drop=True).combine_first(self.nodes[self.nodes.columns.intersection(rows.columns)])
        return replace(self, nodes=_complete("nodes", self.nodes.assign(**known), {}))


def _complete(name: str, table: pd.DataFrame, shared: dict[str, Any]) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    own = {key: nan if table[key].dtype.kind in "biuf" else "" for key in table if key not in COLUMNS[name]}
    for key, default in (COLUMNS[name] | own).items():
        if not isinstance(default, str):
            value = shared.get(key, default)
            columns[key] = table[key].astype(type(default)) if key in table else np.full(len(table), value)
        elif key not in table:
            columns[key] = pd.Categorical.from_codes(np.zeros(len(table), np.int8), [shared.get(key, default)])
        elif isinstance(table[key].dtype, pd.CategoricalDtype):
            columns[key] = table[key]
        else:
            columns[key] = table[key].astype("str").fillna(default).astype("category")
    made = pd.DataFrame(columns, copy=False)
    return made.astype(dict.fromkeys(made.select_dtypes("category"), "str")) if name in _PLAIN_TEXT else made


def join(traces: list[Trace]) -> Trace:
    """Several files as one job. A rank's files are its runs one after another, and ranks run side by side."""
    if len(traces) == 1:
        return traces[0]
    if len(formats := sorted({trace.format.name for trace in traces})) > 1:
        raise InputError(f"these files mix profiles from {listing(formats)}. Read each kind on its own.")
    if sum(len(trace.setup) > 0 for trace in traces) > 1 and traces[0].format.warms_up:
        note("Several files hold a session's start. They count as one session, so only the first run is a warm-up.")
    runs = pd.concat([trace.runs.assign(file=file) for file, trace in enumerate(traces)], ignore_index=True)
    numbered = (runs["step"] >= 0).all() and not runs.duplicated(["file", "step"]).any()
    keys = [runs.groupby("rank")["file"].rank(method="dense"), runs["step" if numbered else "run"]]
    numbers = runs.groupby(keys).ngroup().astype(np.int32).groupby(runs["file"])
    new_runs = [np.append(own, np.int32(OUTSIDE)) for _, own in numbers]
    first_rows = np.cumsum([0, *(len(trace.nodes) for trace in traces)], dtype=np.int32)

    def joined(name: str) -> pd.DataFrame:
        tables = [getattr(trace, name).copy(deep=False) for trace in traces]
        for file, table in enumerate(tables):
            if "run" in table:
                table["run"], table["file"] = new_runs[file][table["run"]], np.int16(file)
            for key in table.columns.intersection(["parent", "node_row"]):
                table[key] = table[key].mask(table[key] >= 0, table[key] + first_rows[file])
        for key in set.intersection(*(set(table.select_dtypes("category")) for table in tables)):
            categories = sorted({text for table in tables for text in table[key].cat.categories})
            for table in tables:
                table[key] = table[key].cat.set_categories(categories)
        return _complete(name, pd.concat(tables, ignore_index=True), {})

    whole = Trace(traces[0].format, **{name: joined(name) for name in COLUMNS})
    return replace(whole, runs=whole.runs.sort_values(["run", "rank"], ignore_index=True))


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.shape)


@lru_cache(1 << 16)
def tensors(type_shape: str) -> tuple[Tensor, ...]:
    """The tensors of `float(8x8),int64(2)`. Those of a list, `TensorList(2x3,4)`, come one by one."""
    return tuple(
        Tensor(dtype, tuple(map(int, filter(None, sizes.split("x")))))
        for dtype, listed in re.findall(r"([^,()]*)\(([0-9x,]*)\)", type_shape)
        for sizes in listed.split(",")
    )
