"""`Profile`: the runs, nodes and kernels of a session, and the questions that they answer."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note
from perfutils.profiles import names
from perfutils.profiles.analysis import breakdowns, devices, explorer, patterns, phases
from perfutils.profiles.analysis.totals import ranked, rows_where, totals
from perfutils.profiles.reading.timeline.spans import with_text
from perfutils.profiles.trace import OUTSIDE, Trace
from perfutils.words import listing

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
        self.trace, self._demangler, self.phase = trace, demangler, ""
        self.format, self.dialect, self.setup, self.faults = trace.format, trace.format.name, trace.setup, trace.faults
        self.ranks: list[int] = sorted(set(trace.files["rank"].tolist()))
        self.patterns = list(patterns)
        self.run_count = trace.runs["run"].nunique()
        self.selected: Sequence[int] = _choose_runs(self.run_count, start, end, trace.format.warms_up)
        self._whole_trace = trace.format.open_ended and not start and end is None
        self._narrowed = start is not None or end is not None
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

    def select(
        self, start: int | None = None, end: int | None = None, filter: Columns | None = None, phase: str | None = None
    ) -> "Profile":
        """The runs from `start` up to but not including `end`, and only the names that match `filter`.

        Runs are numbered from 0 over the whole session, and negative numbers count from its end. By default an
        ONNX Runtime session's first run is left out as warm-up, unless it is the only one. `filter` holds exact
        names or globs of operators, nodes or kernels. `phase` keeps only the runs of one of `phases`.
        """
        patterns = [filter] if isinstance(filter, str) else list(filter or ())
        chosen = Profile(self.trace, start, end, [str(pattern) for pattern in patterns], self._demangler)
        chosen = chosen._in_phase(phase) if phase else chosen
        if patterns and chosen.nodes.empty and chosen.kernels.empty:
            hint = suggest(chosen.patterns[0], self.trace.nodes["op"].cat.categories)
            raise InputError(
                f"--filter {' '.join(chosen.patterns)} matches no operator, node or kernel in these runs."
                f"{hint or ' Names are case-sensitive, and * stands for any text.'}"
            )
        return chosen

    def _in_phase(self, name: str) -> "Profile":
        """Only the runs of one of `phases`. Where those are spans of `record_function`, each span is a run."""
        trace, labels = self._phase_runs
        known = list(dict.fromkeys(labels["phase"]))
        if not (found := [phase for phase in known if phase.casefold() == str(name).casefold()]):
            raise InputError(
                f"there is no phase {name!r} in these runs.{suggest(name, known)} There are {listing(known, 12)}."
            )
        chosen = Profile(trace, patterns=self.patterns, demangler=self._demangler)
        chosen.phase = name if name in found else found[0]
        chosen.selected, chosen._whole_trace, chosen._narrowed = (
            list(labels.index[labels["phase"] == chosen.phase]),
            False,
            True,
        )
        if chosen.selected == [0] and (trace.format.warms_up or trace.format.eager):
            note(f"The only run of phase {chosen.phase} is the session's first, so its time includes the warm-up.")
        return chosen

    @cached_property
    def phases(self) -> pd.DataFrame:
        """A row for each `phase`, the costliest first: its `runs`, `per_run_us`, `total_us`, `pct` and `warm_up`.

        Runs are told apart by their input shapes, and a decoder's as prefill and decode. PyTorch's phases are its
        spans of `record_function`. The warm-up run counts, and `warm_up` says so, only where its phase has no other.
        """
        runs = self.phase_runs
        table = runs.groupby("phase", as_index=False, sort=False).agg(
            runs=("run", "size"), per_run_us=("step_us", "mean"), total_us=("step_us", "sum"), warm_up=("run", "max")
        )
        table.insert(4, "pct", 100 * table["total_us"] / table["total_us"].sum())
        table["warm_up"] = (table["warm_up"] == 0) & self.format.warms_up
        return table.sort_values("total_us", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def phase_runs(self) -> pd.DataFrame:
        """A row for each `run` that counts in `phases`: `phase`, `step_us`, and a decoder's `tokens` and `context`."""
        trace, labels = self._phase_runs
        steps = devices.step_times(trace.runs, trace.kernels).groupby(trace.runs["run"]).max()
        return labels.assign(step_us=steps).reset_index(names="run")

    @cached_property
    def main_phases(self) -> "list[Profile]":
        """The two costliest phases where the runs do different work, and else only this profile."""
        marked = self.format.eager and self.run_count > 1  # Then its spans are the parts of a step, and no runs.
        covered = self.phases["total_us"].sum() >= self.trace.runs["wall_us"].sum() / 2 or not self.format.eager
        if self._phase_runs[0] is not self.trace and len(self.kernels):
            covered = False  # A device's work outlasts the host's spans, and is judged over whole steps.
        elif marked and self._phase_runs[0] is not self.trace:
            covered = self.runs["workload"][self.runs["selected"]].nunique() > 1 and self.phases["runs"].nunique() > 1
        return (
            [self._in_phase(name) for name in self.phases["phase"][:2]] if len(self.phases) > 1 and covered else [self]
        )

    @cached_property
    def nodes(self) -> pd.DataFrame:
        nodes = self._timed(self._in_runs(self.trace.nodes))
        return nodes[self._matches(nodes)] if self.patterns else nodes

    @cached_property
    def kernels(self) -> pd.DataFrame:
        kernels = self._timed(self._in_runs(self.trace.kernels))
        kernels["layer"] = self.trace.nodes["layer"].array.take(kernels["node_row"], allow_fill=True)
        kernels["layer"] = with_text(kernels["layer"].array, kernels["layer"].isna().to_numpy(), "")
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
        `wait_us` is the nodes' time blocked on a device. `step_us` is the wall time or, where the host runs ahead, the
        time that the device needed.
        """
        runs = breakdowns.account(self.trace)
        runs.insert(1, "selected", runs["run"].isin(self.selected))
        return runs

    @cached_property
    def rank_runs(self) -> int:
        """The selected runs of all ranks together, by which a sum is divided to give the mean per run."""
        return int(self.trace.runs["run"].isin(self.selected).sum())

    @cached_property
    def median_run(self) -> int:
        """The number of the selected run with the median wall time."""
        wall = self.runs["wall_us"].to_numpy()[self.selected]
        return self.selected[np.argsort(wall, kind="stable")[(len(wall) - 1) // 2]]

    def hotspots(self, by: Columns = "op", count: int | None = None) -> pd.DataFrame:
        """Host self time by any of the text columns of `nodes`, such as `op`, `node` and `layer`, largest first.

        `self_us` and `count` are sums over the selected runs, and `pct` is a share of all that the filter lets
        through. `cumulative_pct`, `per_run_us` and `per_call_us` follow. Where the host was blocked on a device, that
        part of the self time is `wait_us`.
        """
        table = ranked(self.nodes, by, "self_us", "self_us", self.rank_runs, count)
        if self.nodes["wait_us"].any():
            table = table.merge(totals(self.nodes, by, "wait_us", "wait_us").drop(columns="count"), how="left")
        return table

    def device_hotspots(self, by: Columns = "kernel", count: int | None = None) -> pd.DataFrame:
        """As `hotspots`, for `device_us`: by `kernel`, `dimensions`, or what describes the node that launched it."""
        table = ranked(self._working, by, "dur_us", "device_us", self.rank_runs, count)
        if "kernel" in table and len(table):
            readable = self._readable_kernels
            table["kernel"] = [readable.get(name, name) for name in table["kernel"]]
        return table

    def per_run(self, by: Columns = "op") -> pd.DataFrame:
        """A row for each selected run and group: `run`, the `by` columns, `self_us` and `count`."""
        return totals(self.nodes, ["run", *([by] if isinstance(by, str) else by)], "self_us", "self_us")

    def node_details(self) -> pd.DataFrame:
        """`hotspots` by node, with the `input_type_shape`, `output_type_shape` and `layer` of its costliest calls."""
        keys, more = ["node", "op", "provider"], ["input_type_shape", "output_type_shape", "layer"]
        more += [name for name in ("precision", "implementation") if name in self.nodes]
        details = self.hotspots([*keys, *more]).drop_duplicates(keys)[[*keys, *more]]
        details["layer"] = [
            layer or "/".join(names.layer_path(node))
            for layer, node in zip(details["layer"], details["node"], strict=True)
        ]
        return self.hotspots(keys).merge(details, how="left")

    def layers(self, depth: int = 4, repeated: bool = False, device: bool = False) -> pd.DataFrame:
        """Self time, or `device` time, by model layer: PyTorch's modules, or the prefixes of node names.

        It goes down `depth` levels. With `repeated`, blocks that differ only in their numbers count as one: `h.*/attn`.
        Columns: `layer`, `name`, `depth`, `self_us` (with the layers within it), `pct`, `per_run_us`, `nodes`, and
        `start_pct`, which places it in an icicle.
        """
        by = ["layer", "node"]
        table = self.device_hotspots(by).rename(columns={"device_us": "self_us"}) if device else self.hotspots(by)
        table = breakdowns.layers(table, depth, repeated)
        return table.rename(columns={"self_us": "device_us"}) if device else table

    def devices(self, per_run: bool = False) -> pd.DataFrame:
        """A row for each `rank` and `device`, or for each run of them, with the device's `name`.

        Its `span_us`, from its first event to its last, holds `idle_us`, `compute_us`, `communication_us` and
        `copies_us`, which may overlap. `exposed_communication_us` has no compute beside it, and `exposed_copies_us`
        neither. `limit` is compute, communication, copies or host: the largest of compute, the exposed times and idle.
        It covers the whole trace, unless runs were chosen. The filter does not apply.
        """
        kernels = self._in_runs(self.trace.kernels) if per_run or self._narrowed else self.trace.kernels
        if per_run or self.phase:  # What lies between a phase's runs belongs to others.
            table = devices.device_time(kernels[kernels["run"] >= 0], ["rank", "device", "run"])
            if not per_run:
                table = devices.with_limit(table.groupby(["rank", "device"], as_index=False)[devices.TIMES].sum())
        else:
            table = devices.device_time(kernels, ["rank", "device"])
        named = self.trace.devices.drop_duplicates(["rank", "device"])
        table = table.astype({"rank": int, "device": str}).merge(named, how="left")
        # ROCm numbers its devices otherwise than its properties do. Where all have one name, it holds anyway.
        return table.fillna({"name": named["name"].iloc[0] if named["name"].nunique() == 1 else ""})

    @cached_property
    def limit(self) -> pd.Series | None:
        """The times of `devices` summed over all of them, and their `limit`. None without timed device events.

        Where each run is one call of a session, this covers the runs that count, from their start to their end.
        """
        table = self.devices(per_run=self.format.warms_up)
        if table.empty:
            return None
        if self.format.warms_up:
            waiting = (self.runs["step_us"].to_numpy()[table["run"]] - table["span_us"]).clip(lower=0)
            table = table.assign(span_us=table["span_us"] + waiting, idle_us=table["idle_us"] + waiting)
        return devices.with_limit(table[devices.TIMES].sum().to_frame().T).iloc[0]

    @cached_property
    def idle_gaps(self) -> pd.DataFrame:
        """A row for each gap in a device's work, the longest first: `rank`, `device`, `clock_us`, `dur_us`, and its
        part under each cause. The ten longest name the `host_code` that ran meanwhile.
        """
        by = ["rank", "device", *["run"] * (self.format.warms_up or bool(self.phase))]
        gaps = devices.idle_gaps(self._in_runs(self.trace.kernels), self.trace.calls, by)
        gaps = gaps.sort_values("dur_us", ascending=False, ignore_index=True)
        return gaps.assign(host_code=pd.Series(devices.host_code(self.trace, gaps.head(10)), dtype=str)).fillna(
            {"host_code": ""}
        )

    def collectives(self) -> pd.DataFrame:
        """For each `collective` and `rank` of a job: its `calls` and `time_us`, as `transfer_us` and `waiting_us`."""
        return devices.collectives(self._in_runs(self.trace.kernels))

    def unfused(self) -> pd.DataFrame:
        """Attention, LayerNorm and GELU that run as several operators in the median run: `pattern`, how many `times`,
        their `nodes`, and their `time_us` and `pct`, which are of device time where there is some.
        """
        nodes = self.trace.nodes
        top = np.maximum.accumulate(np.where(nodes["depth"] == 0, np.arange(len(nodes)), 0))
        own = nodes[(nodes["run"] == self.median_run) & (nodes["depth"] == 0) & (nodes["rank"] == self.ranks[0])]
        launched = self._working[self._working["node_row"] >= 0]
        on_device = pd.Series(np.bincount(top[launched["node_row"]], launched["dur_us"], len(nodes)))
        own = own.assign(time_us=on_device[own.index] if len(launched) else own["dur_us"])
        table = patterns.unfused(own)
        return table.assign(pct=100 * table["time_us"] / own["time_us"].sum())

    def spread(self) -> pd.DataFrame:
        """Each `op`'s `share_pct` of the variance in self time, with `per_run_us`, `sd_us`, `min_us` and `max_us`."""
        return breakdowns.spread(self.per_run("op"), self.selected)

    def timeline(self, run: int | None = None) -> pd.DataFrame:
        """The first rank's nodes and kernels in one run, by default the median one: `lane`, `node`, `op`,
        `input_type_shape`, `depth`, `start_us` and `dur_us`.
        """
        run = self.median_run if run is None else run
        nodes, kernels = (
            table[(table["run"] == run) & (table["rank"] == self.ranks[0])] for table in (self.nodes, self.kernels)
        )
        return breakdowns.timeline(nodes, kernels)

    def memory(self) -> pd.DataFrame:
        """The allocators' readings in the selected runs, where the file has them.

        `in_use_mib` at time `end_us` of its run, the allocator's `peak_mib` so far, and `held_mib`, what it took
        from the system. `provider` says whose allocator it is.
        """
        return self._timed(self._in_runs(self.trace.memory), "end_us")

    def mapping(self) -> pd.DataFrame:
        """The kernels that each operator launches, per run, in the columns of ONNX Runtime's profile_explorer.py."""
        return explorer.mapping(self._in_runs(self.trace.nodes), self.kernels, self.rank_runs)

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

    @cached_property
    def _working(self) -> pd.DataFrame:
        return rows_where(self.kernels, (self.kernels["kind"] != "wait").to_numpy())

    @cached_property
    def _phase_runs(self) -> tuple[Trace, pd.DataFrame]:
        """The trace whose runs the phases are made of, and the labels of those that count."""
        if self.format.open_ended and not self.phase and (spans := phases.spans_as_runs(self.trace)):
            trace, labels = spans[0], pd.DataFrame({"phase": spans[1], "tokens": np.nan, "context": np.nan})
            if not self._whole_trace:
                labels = labels.loc[
                    np.setdiff1d(trace.nodes["run"][self.trace.nodes["run"].isin(self.selected)], OUTSIDE)
                ]
            if len(labels):
                return trace, labels
        labels = phases.label_runs(self.trace)
        if self.phase:
            return self.trace, labels.loc[self.selected].assign(phase=self.phase)
        lone = not self._narrowed and labels["phase"][0] not in labels["phase"][self.selected].to_numpy()
        return self.trace, labels.loc[[0] * lone + list(self.selected)]

    def _in_runs(self, table: pd.DataFrame) -> pd.DataFrame:
        run = table["run"].to_numpy()
        counts = np.zeros(self.run_count + 1, bool)
        counts[self.selected], counts[OUTSIDE] = True, self._whole_trace
        return rows_where(table, counts[run])

    def _timed(self, table: pd.DataFrame, name: str = "start_us") -> pd.DataFrame:
        origin = np.append(self.trace.runs["clock_us"], 0)[self.trace.run_rows(table)]
        return table.assign(**{name: np.subtract(table["clock_us"].to_numpy(), origin, out=origin).round(3, origin)})

    def _matches(self, table: pd.DataFrame) -> pd.Series:
        ops = names.matching(table["op"].cat.categories, self.patterns)
        return table["op"].isin(ops) | table["node"].isin(
            names.matching_nodes(table["node"].cat.categories, self.patterns)
        )

    @cached_property
    def _readable_kernels(self) -> dict[str, str]:
        return names.demangle(self.trace.kernels["kernel"].cat.categories, self._demangler)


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
