"""`ProfileDiff`: what changed between two profiles."""

from functools import cached_property

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.profiles.analysis.phases import DECODE, PREFILL
from perfutils.profiles.analysis.profile import Profile
from perfutils.profiles.analysis.totals import totals
from perfutils.profiles.analysis.verdicts import Drift, Side, same_work, session_noise, verdicts
from perfutils.profiles.format import UNKNOWN
from perfutils.profiles.names import same_origin, stable_names, without_hashes

_PARTS = {
    "wall_us": "Whole run",
    "nodes_us": "Nodes",
    "copies_us": "Copies",
    "gaps_us": "Gaps in the executor",
    "outside_us": "Outside the executor",
    "overlap_us": "Overlap of nodes",
    "device_us": "Device",
}
_MOST_CELLS = 50_000_000
_DIFFERENT_MIX = 0.2  # The share of a node's calls that must have other shapes.


class ProfileDiff:
    """The mean time per run of two profiles' selected runs, side by side. Times are microseconds.

    The tables have `baseline_us`, `candidate_us`, `change_us`, `verdict`, `change_pct` with its 95% interval, and the
    calls per run, with the largest change first. The verdict is *regressed* or *improved* for a change that is
    beyond chance, `tolerance_pct` and the noise between the two sessions; *equivalent* when the interval
    lies within the tolerance; and otherwise *inconclusive*. A hash in a name is shown as #.
    """

    def __init__(self, baseline: Profile, candidate: Profile, tolerance_pct: float = 5.0) -> None:
        if baseline.dialect != candidate.dialect:
            raise InputError(
                f"the baseline is from {baseline.dialect} and the candidate from {candidate.dialect}, so they have no "
                "operators in common. Look at each with hotspots."
            )
        if not 0 <= tolerance_pct < np.inf:
            raise InputError(f"--tolerance-pct is {tolerance_pct}, and must be a percentage of 0 or more.")
        self.baseline, self.candidate, self.tolerance_pct = baseline, candidate, tolerance_pct
        self._profiles = baseline, candidate

    @cached_property
    def by_phase(self) -> "list[ProfileDiff]":
        """A decoder's prefill and decode, each compared apart, the costlier first. Otherwise only this one."""
        old, new = ({one.phase: one for one in profile.main_phases} for profile in self._profiles)
        if not old.keys() == new.keys() == {PREFILL, DECODE}:
            return [self]
        return [ProfileDiff(old[phase], new[phase], self.tolerance_pct) for phase in old]

    @cached_property
    def operators(self) -> pd.DataFrame:
        """Host self time by `op`. `status` is added or removed where only one side has the operator.

        `moved` is True where most of an operator's change is work that went to or came from another.
        """
        table, moves = self._compare("nodes", ["op"]), self.moved_work
        given, taken = (
            moves.explode(f"{side}_ops").groupby(f"{side}_ops")[f"{side}_us"].sum()
            for side in ("baseline", "candidate")
        )
        moved = table["op"].map(given).fillna(0) + table["op"].map(taken).fillna(0) > table["change_us"].abs() / 2
        return table.assign(moved=moved & ~np.isclose(table["baseline_count"], table["candidate_count"]))

    @cached_property
    def moved_work(self) -> pd.DataFrame:
        """Work that the sides do in different nodes, as after quantising or fusing, by the operators on each side.

        Nodes are matched by the original nodes that their names hold. Columns: `baseline_ops` and `candidate_ops`
        (tuples), how many `places`, `baseline_us`, `candidate_us` and `change_us`.
        """
        nodes = self.nodes[self.nodes["status"].isin(["added", "removed"])]
        nodes = nodes.assign(place=same_origin(nodes["node"]))
        ops = {
            f"{side}_ops": nodes[nodes["status"] == status]
            .groupby("place")["op"]
            .agg(lambda ops: tuple(sorted(set(ops))))
            for side, status in (("baseline", "removed"), ("candidate", "added"))
        }
        times = ["baseline_us", "candidate_us", "change_us"]
        places = pd.DataFrame(ops).dropna().join(nodes.groupby("place")[times].sum()).assign(places=1)
        table = places.groupby(list(ops), as_index=False)[["places", *times]].sum()
        return table.sort_values("change_us", key=np.abs, ascending=False, ignore_index=True)

    @cached_property
    def device_operators(self) -> pd.DataFrame:
        """Device time by the `op` that launched it. Empty unless both sides have device events."""
        table = self._compare("kernels", ["op"])
        return table.iloc[:0] if self.baseline.kernels.empty or self.candidate.kernels.empty else table

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """Host self time by `node` and `op`. `status` is added, removed, or moved from one provider to another."""
        table = self._compare("nodes", ["node", "op"])
        for side, profile in (("baseline", self.baseline), ("candidate", self.candidate)):
            placed = _plain_names(totals(profile.nodes, ["node", "op", "provider"], "self_us", "self_us"))
            providers = placed.groupby(["node", "op"])["provider"].agg(lambda names: ", ".join(sorted(set(names))))
            table = table.join(providers.rename(f"{side}_provider"), on=["node", "op"]).fillna({f"{side}_provider": ""})
        moved = (table["status"] == "") & (table["baseline_provider"] != table["candidate_provider"])
        return table.assign(status=table["status"].mask(moved, "moved"))

    @cached_property
    def totals(self) -> pd.DataFrame:
        """The whole run in its first row, and then each `part` of it that `Profile.runs` accounts for."""
        old, new = self._operator_sides
        changed = ~same_work(old, new)
        other_work = any(side.times[changed].sum() > 0.1 * side.times.sum() for side in (old, new))
        runs = [profile.runs[profile.runs["selected"]] for profile in self._profiles]
        rows = [
            verdicts(
                old._replace(times=runs[0][[part]].to_numpy().T, calls=np.ones(1), shapes=np.zeros(1)),
                new._replace(times=runs[1][[part]].to_numpy().T, calls=np.ones(1), shapes=np.full(1, other_work)),
                self.tolerance_pct,
                self._noise,
            )
            for part in _PARTS
        ]
        table = pd.concat(rows, ignore_index=True).loc[:, "baseline_us":"ci_high_pct"]
        table.insert(0, "part", list(_PARTS.values()))
        # A part that hardly moves the whole gets no verdict of its own.
        slight = table["change_us"].abs() < 0.05 * table["baseline_us"][0]
        slight &= table["verdict"].isin(["regressed", "improved"]) & (table.index > 0)
        table["verdict"] = table["verdict"].mask(slight, "inconclusive")
        return table[(table[["baseline_us", "candidate_us"]] > 0).any(axis=1) | (table.index == 0)]

    @cached_property
    def drift_pct(self) -> float:
        """The median change among operators with the same calls and shapes as before. 0 with under three of those."""
        return float(100 * np.expm1(self._noise.common))

    @cached_property
    def shapes(self) -> pd.DataFrame:
        """Each node with known input shapes on both sides: the commonest on each, and whether the mix `differs`."""
        node, key = ["node", "op"], ["node", "op", "input_type_shape"]
        shares = []
        for profile in self._profiles:
            seen = _plain_names(totals(profile.nodes, key, "self_us", "self_us"))
            calls = seen[seen["input_type_shape"] != UNKNOWN].groupby(key)["count"].sum()
            shares.append(calls / calls.groupby(node).transform("sum"))
        both = pd.concat(shares, axis=1, keys=["baseline", "candidate"]).fillna(0)
        both = both[(both.groupby(node).transform("sum") > 0).all(axis=1)]
        more = both["candidate"] - both["baseline"]
        table = (more.abs().groupby(node).sum() / 2 > _DIFFERENT_MIX).to_frame("differs")
        for side, sign in (("baseline", -1), ("candidate", 1)):
            # Of several shapes, show the one that this side has more of.
            distinctive = both.assign(more=sign * more)[both[side] > 0].sort_values(["more", side]).reset_index()
            table[f"{side}_shape"] = distinctive.groupby(node)["input_type_shape"].last()
        return table.reset_index().sort_values("differs", ascending=False, kind="stable", ignore_index=True)

    def waterfall(self, count: int = 12) -> pd.DataFrame:
        """The `step`s from the baseline's run time to the candidate's, each with its `change_us` and `verdict`."""
        operators, whole = self.operators, self.totals.iloc[0]
        steps = operators.assign(step=operators["op"], verdict=operators["verdict"].mask(operators["moved"], "moved"))
        steps = steps[["step", "change_us", "verdict"]].head(count)
        rest = {
            f"{len(operators) - len(steps):,} other operators": operators["change_us"].iloc[count:].sum(),
            "Time outside nodes": whole["change_us"] - operators["change_us"].sum(),
        }
        others = [(step, change, "") for step, change in rest.items() if abs(change) > 1e-6]
        steps = pd.DataFrame([*steps.itertuples(index=False), *others], columns=steps.columns)
        return steps.assign(end_us=whole["baseline_us"] + steps["change_us"].cumsum())

    @cached_property
    def _operator_sides(self) -> list[Side]:
        return self._sides("nodes", ["op"])[1]

    @cached_property
    def _noise(self) -> Drift:
        return session_noise(*self._operator_sides)

    def _compare(self, events: str, by: list[str]) -> pd.DataFrame:
        keys, (old, new) = self._sides(events, by)
        # Most nodes are too short for the timer to show the noise, so it is judged from the operators.
        noise = self._noise if events == "nodes" else session_noise(old, new)
        table = pd.concat([keys, verdicts(old, new, self.tolerance_pct, noise)], axis=1)
        table["status"] = np.select([old.calls == 0, new.calls == 0], ["added", "removed"], "")
        return table.sort_values("change_us", key=np.abs, ascending=False, kind="stable", ignore_index=True)

    def _sides(self, events: str, by: list[str]) -> tuple[pd.DataFrame, list[Side]]:
        """The groups that either side has, and each side's time in each group and run."""
        tables = [getattr(profile, events) for profile in self._profiles]
        tables = [table[table["run"] >= 0] for table in tables]
        grouped = [table.groupby(by, observed=True) for table in tables]
        named = [_plain_names(groups.size().reset_index()[by].astype("str")) for groups in grouped]
        keys = pd.concat(named).drop_duplicates().sort_values(by, ignore_index=True)
        sides = []
        for profile, table, groups, names in zip(self._profiles, tables, grouped, named, strict=True):
            runs = len(profile.selected)
            if len(keys) * runs > _MOST_CELLS:
                raise InputError(
                    f"{len(keys):,} nodes in {runs:,} runs are too many. Choose runs with --start and --end."
                )
            row = pd.MultiIndex.from_frame(keys).get_indexer(pd.MultiIndex.from_frame(names))[
                groups.ngroup().to_numpy()
            ]
            cell = row * runs + np.searchsorted(profile.selected, table["run"])
            time = table["self_us" if events == "nodes" else "dur_us"].to_numpy()
            times = np.bincount(cell, time, len(keys) * runs).astype(float).reshape(len(keys), runs) / len(
                profile.ranks
            )
            chosen = profile.runs[profile.runs["selected"]]
            tick = 0.001 if (chosen["wall_us"] % 1).any() or (chosen["nodes_us"] % 1).any() else 1.0
            calls, shapes = (
                np.bincount(row, minlength=len(keys)) / profile.rank_runs,
                _shape_hashes(table, row, len(keys)),
            )
            sides.append(Side(times, calls, shapes, chosen["workload"].to_numpy(), tick))
        return keys, sides


def _shape_hashes(table: pd.DataFrame, row: np.ndarray, rows: int) -> np.ndarray:
    """For each row, a number that stands for the set of input shapes of its events."""
    shapes = table["input_type_shape"].array
    rows_seen, codes = np.divmod(pd.unique(row * len(shapes.categories) + shapes.codes), len(shapes.categories) or 1)
    hashes = np.zeros(rows, np.uint64)
    np.add.at(hashes, rows_seen, pd.util.hash_array(shapes.categories.to_numpy(object))[codes])
    return hashes


def _plain_names(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with the names by which the two sides are paired."""
    plain = {"op": {op: without_hashes(op) for op in table["op"].unique()}}
    if "node" in table:
        plain["node"] = stable_names(table["node"].unique())
    return table.assign(**{column: table[column].map(names).astype("str") for column, names in plain.items()})
