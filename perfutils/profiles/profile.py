"""`Profile`: the runs, nodes and kernels of a session, and the questions that they answer."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note
from perfutils.profiles import breakdowns, explorer, names
from perfutils.profiles.dialects import ONNX_RUNTIME, PYTORCH
from perfutils.profiles.totals import ranked, rows_where, totals
from perfutils.profiles.trace import OUTSIDE, Trace

Columns = str | Sequence[str]


class Profile:
    """A profiled session, narrowed to the runs and names that `select` chose. Times are microseconds.

    A node's *self time* is its duration less that of the nodes inside it, such as a Loop's body.

    - `nodes` has a row for each call of a node: `run`, `node`, `op`, `provider`, `input_type_shape`, `thread`,
      `depth`, `start_us` (within its run), `dur_us` and `self_us`.
    - `kernels` has a row for each piece of work on a device: `run`, `kernel`, `dimensions`, the `node`, `op`,
      `provider` and `input_type_shape` that launched it, `start_us` and `dur_us`.
    - `runs` accounts for the wall time of all `run_count` runs, and `selected` lists those that count.
    - `setup` times the model's loading and the session's initialisation, and `faults` lists what was wrong with a file.

    In a PyTorch trace a run is a `ProfilerStep`, a node is an operator, and what lies outside every step has run -1.
    """

    def __init__(
        self,
        trace: Trace,
        start: int | None = None,
        end: int | None = None,
        patterns: Sequence[str] = (),
        demangler: str = "c++filt",
    ) -> None:
        self._trace, self._demangler = trace, demangler
        self.dialect, self.setup, self.faults = trace.dialect, trace.setup, trace.faults
        self.patterns = list(patterns)
        self.run_count = len(trace.runs)
        self.selected = _choose_runs(self.run_count, start, end, warms_up=trace.dialect == ONNX_RUNTIME)
        self._whole_trace = trace.dialect == PYTORCH and not start and end is None
        last = self.selected[-1]
        empty_end = (
            self._whole_trace and last and not any((t["run"] == last).any() for t in (trace.nodes, trace.kernels))
        )
        if empty_end:  # The last call of step() opens a step that ends with the trace.
            note("The last ProfilerStep is empty, so it does not count toward the time per run.")
            self.selected = self.selected[:-1]

    def __repr__(self) -> str:
        runs = f"{len(self.selected):,} of {self.run_count:,} runs"
        return f"<Profile from {self.dialect}: {runs}, {len(self.nodes):,} node calls, {len(self.kernels):,} kernels>"

    def select(self, start: int | None = None, end: int | None = None, filter: Columns | None = None) -> "Profile":
        """The runs from `start` up to but not including `end`, and only the names that match `filter`.

        Runs are numbered from 0 over the whole session, and negative numbers count from its end. By default an
        ONNX Runtime session's first run is left out as warm-up, unless it is the only one. `filter` holds exact
        names or globs of operators, nodes or kernels.
        """
        patterns = [filter] if isinstance(filter, str) else list(filter or ())
        chosen = Profile(self._trace, start, end, [str(pattern) for pattern in patterns], self._demangler)
        if patterns and chosen.nodes.empty and chosen.kernels.empty:
            hint = suggest(chosen.patterns[0], self._trace.nodes["op"].cat.categories)
            raise InputError(
                f"--filter {' '.join(chosen.patterns)} matches no operator, node or kernel in these runs."
                f"{hint or ' Names are case-sensitive, and * stands for any text.'}"
            )
        return chosen

    @cached_property
    def nodes(self) -> pd.DataFrame:
        nodes = self._in_runs(self._trace.nodes)
        return nodes[self._matches(nodes)] if self.patterns else nodes

    @cached_property
    def kernels(self) -> pd.DataFrame:
        kernels = self._in_runs(self._trace.kernels)
        if not self.patterns:
            return kernels
        readable = self._readable_kernels
        wanted = set(names.matching([*kernels["kernel"].cat.categories, *readable.values()], self.patterns))
        wanted |= {mangled for mangled, name in readable.items() if name in wanted}
        return kernels[self._matches(kernels) | kernels["kernel"].isin(wanted)]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for every run, selected or not, whatever the filter.

        `wall_us` = `nodes_us` + `copies_us` (nodes that copy between host and device) + `gaps_us` (in the executor,
        between nodes) + `outside_us` (before and after the executor) - `overlap_us` (nodes that ran side by side).
        `device_us` stands apart. Runs in which every node had the same input shapes share a `workload` number.
        """
        runs = breakdowns.account(self._trace)
        runs.insert(1, "selected", runs["run"].isin(self.selected))
        return runs

    @cached_property
    def median_run(self) -> int:
        """The number of the selected run with the median wall time."""
        wall = self._trace.runs["wall_us"].to_numpy()[self.selected]
        return self.selected[np.argsort(wall, kind="stable")[(len(wall) - 1) // 2]]

    def hotspots(self, by: Columns = "op", count: int | None = None) -> pd.DataFrame:
        """Host self time by any of `op`, `node`, `provider`, `input_type_shape`, `thread` and `run`, largest first.

        `self_us` and `count` are sums over the selected runs, and `pct` is a share of all that the filter lets
        through. `cumulative_pct`, `per_run_us` and `per_call_us` follow.
        """
        return ranked(self.nodes, by, "self_us", "self_us", len(self.selected), count)

    def device_hotspots(self, by: Columns = "kernel", count: int | None = None) -> pd.DataFrame:
        """As `hotspots`, for `device_us`: by `kernel`, `dimensions`, or what describes the node that launched it."""
        table = ranked(self.kernels, by, "dur_us", "device_us", len(self.selected), count)
        if "kernel" in table and len(table):
            readable = self._readable_kernels
            table["kernel"] = [readable.get(name, name) for name in table["kernel"]]
        return table

    def per_run(self, by: Columns = "op") -> pd.DataFrame:
        """A row for each selected run and group: `run`, the `by` columns, `self_us` and `count`."""
        return totals(self.nodes, ["run", *([by] if isinstance(by, str) else by)], "self_us", "self_us")

    def layers(self, depth: int = 4) -> pd.DataFrame:
        """Self time by model layer, read from the prefixes of node names, down to `depth` levels.

        A layer's row includes the layers within it, and follows its parent's row. `start_pct` places it in an icicle.
        """
        return breakdowns.layers(self.hotspots("node"), depth)

    def spread(self) -> pd.DataFrame:
        """Which operators make runs differ: each one's `share_pct` of the variance of the runs' self time."""
        return breakdowns.spread(self.per_run("op"), self.selected)

    def timeline(self, run: int | None = None) -> pd.DataFrame:
        """The nodes and kernels of one run, by default the median one: `lane`, `node`, `op`, `start_us`, `dur_us`."""
        run = self.median_run if run is None else run
        return breakdowns.timeline(self.nodes[self.nodes["run"] == run], self.kernels[self.kernels["run"] == run])

    def memory(self) -> pd.DataFrame:
        """The allocators' readings in the selected runs, where the file has them.

        `in_use_mib` at time `end_us` of its run, the allocator's `peak_mib` so far, and `held_mib`, what it took
        from the system. `provider` says whose allocator it is.
        """
        return self._in_runs(self._trace.memory)

    def mapping(self) -> pd.DataFrame:
        """The kernels that each operator launches, per run, in the columns of ONNX Runtime's profile_explorer.py."""
        return explorer.mapping(self._in_runs(self._trace.nodes), self.kernels, len(self.selected))

    def explorer_tables(
        self,
        count: int = 40,
        shape_sensitive: bool = False,
        dimension_sensitive: bool = False,
        mapping: bool = False,
        csv: str | None = None,
    ) -> dict[str, pd.DataFrame]:
        """The tables that profile_explorer.py makes with these flags. With `csv`, writes each to `{csv}_{key}.csv`."""
        tables = explorer.tables(self, count, shape_sensitive, dimension_sensitive, mapping)
        if csv:
            explorer.write(tables, str(csv))
        return tables

    def _in_runs(self, table: pd.DataFrame) -> pd.DataFrame:
        run = table["run"].to_numpy()
        first = OUTSIDE if self._whole_trace else self.selected.start
        return rows_where(table, (run >= first) & (run < self.selected.stop))

    def _matches(self, table: pd.DataFrame) -> pd.Series:
        ops = names.matching(table["op"].cat.categories, self.patterns)
        return table["op"].isin(ops) | table["node"].isin(
            names.matching_nodes(table["node"].cat.categories, self.patterns)
        )

    @cached_property
    def _readable_kernels(self) -> dict[str, str]:
        return names.demangle(self._trace.kernels["kernel"].cat.categories, self._demangler)


def _choose_runs(total: int, start: int | None, end: int | None, warms_up: bool) -> range:
    runs = f"the profile has {total:,} runs, numbered 0 to {total - 1:,}" if total > 1 else "the profile has only run 0"
    if start is not None and not -total <= start < total:
        raise InputError(f"--start is {start}, but {runs}.")
    if end is not None and not -total <= end <= total:
        raise InputError(f"--end is {end}, but {runs}.")
    chosen = range(total)[int(warms_up and total > 1) if start is None else start : end]
    if not chosen:
        hint = " Pass --start 0 to include the warm-up." if start is None and chosen.start else ""
        raise InputError(f"no run lies from {chosen.start} up to, and not including, {chosen.stop}: {runs}.{hint}")
    return chosen
