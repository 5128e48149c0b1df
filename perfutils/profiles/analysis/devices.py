"""What a device does with its time: how much is compute, communication, copies and idleness, and why it idles."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from perfutils.profiles.trace import Trace

LIMITS = {
    "compute_us": "compute",
    "exposed_communication_us": "communication",
    "exposed_copies_us": "copies",
    "idle_us": "host",
}
TIMES = [
    "span_us",
    "idle_us",
    "compute_us",
    "communication_us",
    "exposed_communication_us",
    "copies_us",
    "exposed_copies_us",
]
LATE, SYNC, QUEUED, UNEXPLAINED = (
    "late launches",
    "synchronisation",
    "gaps between queued kernels",
    "stalls and unknown causes",
)
STALL_US = 1000  # No gap between queued kernels is this long: the device is held up, or its work was not recorded.


def device_time(kernels: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """For each group of kernels, the `TIMES` as unions of intervals, and the `limit`: the largest of `LIMITS`.

    Communication is exposed while no compute runs beside it, and a copy while neither does.
    """
    rows = []
    for key, own in kernels.dropna(subset="clock_us").groupby([*by, "file"], observed=True):
        start, kind = own["clock_us"].to_numpy(), own["kind"]
        end = start + own["dur_us"].to_numpy()
        compute, communication, copies = ((kind == name).to_numpy() for name in ("compute", "communication", "copy"))
        sets = compute, communication, copies, compute | communication, compute | communication | copies
        compute, communication, copies, working, busy = (_length(start[chosen], end[chosen]) for chosen in sets)
        span = end.max() - start.min()
        rows.append((*key[:-1], span, span - busy, compute, communication, working - compute, copies, busy - working))
    table = pd.DataFrame(rows, columns=[*by, *TIMES]).astype(dict.fromkeys(TIMES, float))
    return with_limit(table.groupby(by, as_index=False).sum())


def with_limit(table: pd.DataFrame) -> pd.DataFrame:
    limits = np.array(list(LIMITS.values()))[table[list(LIMITS)].to_numpy().argmax(axis=1)]
    return table.round(3).assign(limit=pd.array(limits, "str"))


def idle_gaps(kernels: pd.DataFrame, calls: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """A row for each stretch in which a device did nothing: `clock_us`, `dur_us`, and its part under each cause.

    Before the next kernel was launched the device waited for the host: for synchronisation, if the host was blocked
    when the device ran dry, and else for a late launch. A stall with the host blocked is synchronisation too.
    """
    parts = []
    working = kernels[kernels["kind"] != "wait"].dropna(subset="clock_us").sort_values("clock_us", kind="stable")
    for key, own in working.groupby([*by, "file"], observed=True):
        start = own["clock_us"].to_numpy()
        idle_from = np.maximum.accumulate(start + own["dur_us"].to_numpy())[:-1]
        after = np.flatnonzero(start[1:] > idle_from)
        begin, end, launched = idle_from[after], start[1:][after], own["launch_end_us"].to_numpy()[1:][after]
        syncs = calls[(calls["kind"] == "sync") & (calls["file"] == key[-1])]
        blocked = _Union(syncs["clock_us"], syncs["clock_us"] + syncs["dur_us"])
        ready = np.clip(np.nan_to_num(launched, nan=-np.inf), begin, end)
        late = np.where(blocked.within(begin, ready) > 0, 0, ready - begin)
        sync = ready - begin - late + blocked.within(ready, end) * (end - ready > STALL_US)
        rest, known = end - begin - sync - late, ~np.isnan(launched) & (end - ready <= STALL_US)
        causes = {LATE: late, SYNC: sync, QUEUED: rest * known, UNEXPLAINED: rest * ~known}
        place = dict(zip([*by, "file"], key, strict=True))
        parts.append(
            pd.DataFrame(place | {"clock_us": begin, "dur_us": end - begin, **causes}, index=range(len(after)))
        )
    columns = [*by, "file", "clock_us", "dur_us", LATE, SYNC, QUEUED, UNEXPLAINED]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns, dtype=float)


def host_code(trace: Trace, gaps: pd.DataFrame) -> list[str]:
    """For each gap, the innermost host code that lasted most of it, or else the operator or call that had the most."""
    names = []
    tables = (trace.calls, "name"), (trace.nodes, "op"), (trace.annotations, "name")
    for gap in gaps.itertuples():
        found = []
        for table, column in tables:
            start, dur = table["clock_us"].to_numpy(), table["dur_us"].to_numpy()
            overlap = np.minimum(start + dur, gap.clock_us + gap.dur_us) - np.maximum(start, gap.clock_us)
            rows = np.flatnonzero((overlap > 0) & (table["file"].to_numpy() == gap.file))
            if len(rows):
                most = np.minimum(overlap[rows], gap.dur_us / 2)
                row = rows[np.lexsort((dur[rows], -most))[0]]
                found.append((-most.max(), dur[row], table[column].iloc[row]))
        names.append(min(found)[2] if found else "")
    return names


def step_times(runs: pd.DataFrame, kernels: pd.DataFrame) -> pd.Series:
    """For each row of a trace's runs, its wall time or, where the host runs ahead, the time that the device needed."""
    ends = (kernels["clock_us"] + kernels["dur_us"]).groupby([kernels["file"], kernels["run"]]).max()
    end = pd.Series(ends.reindex(pd.MultiIndex.from_frame(runs[["file", "run"]])).to_numpy(), runs.index)
    free = np.fmax(end.groupby(runs["file"]).shift(), runs["clock_us"])
    return np.fmax(runs["wall_us"], end - free)


def collectives(kernels: pd.DataFrame) -> pd.DataFrame:
    """For each `collective` and `rank`: its `calls` and `time_us`, split into `transfer_us` and `waiting_us`.

    The nth call of a collective is the same one on every rank. The last rank to join it waits for nobody, so the
    shortest time is the transfer. Collectives that the ranks did not call equally often are left out.
    """
    calls = kernels[kernels["kind"] == "communication"].sort_values(["file", "clock_us"])
    name = (
        calls["collective"]
        .astype(str)
        .where(calls["collective"] != "", calls["kernel"].astype(str).str.partition("(", expand=False).str[0])
    )
    calls = calls[["rank", "group", "dur_us"]].assign(collective=name.astype(str))
    each = calls.groupby(["collective", "group", "rank"], observed=True)
    calls = calls.assign(nth=each.cumcount(), count=each["dur_us"].transform("size"))
    same = calls.groupby(["collective", "group", "count", "nth"], observed=True)["dur_us"]
    calls = calls.assign(transfer_us=same.transform("min"))[same.transform("size") > 1]
    table = calls.groupby(["collective", "rank"], as_index=False).agg(
        calls=("nth", "size"), time_us=("dur_us", "sum"), transfer_us=("transfer_us", "sum")
    )
    return table.assign(waiting_us=table["time_us"] - table["transfer_us"]).sort_values(
        "time_us", ascending=False, ignore_index=True
    )


class _Union:
    """Intervals merged into ones that do not overlap."""

    def __init__(self, start: ArrayLike, end: ArrayLike) -> None:
        order = np.argsort(np.asarray(start), kind="stable")
        self.end = np.maximum.accumulate(np.asarray(end, float)[order])
        self.start = np.maximum(np.asarray(start, float)[order], np.r_[-np.inf, self.end[:-1]][: len(order)])

    def within(self, begin: np.ndarray, end: np.ndarray) -> np.ndarray:
        """How much of each stretch they cover."""
        lengths = self.end - self.start
        times, sums = (
            np.ravel([self.start, self.end], "F"),
            np.ravel([lengths.cumsum() - lengths, lengths.cumsum()], "F"),
        )
        return np.interp(end, times, sums) - np.interp(begin, times, sums) if len(times) else np.zeros(len(begin))


def _length(start: np.ndarray, end: np.ndarray) -> float:
    union = _Union(start, end)
    return float((union.end - union.start).sum())
