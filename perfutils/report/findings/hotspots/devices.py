"""What limits a device, and what to do about it."""

import pandas as pd

from perfutils.profiles import Profile
from perfutils.profiles.analysis.devices import LATE, LIMITS, QUEUED, SYNC, UNEXPLAINED
from perfutils.report.finding import Finding
from perfutils.report.findings.hotspots.phrases import lacks_kernels, name, us
from perfutils.words import count, listing, number, percent

CAUSES = [LATE, SYNC, QUEUED, UNEXPLAINED]
_FOR_IDLENESS = {
    LATE: "Launch less, or sooner: replay a CUDA graph, fuse with torch.compile, or use larger batches.",
    SYNC: "Avoid reading results back in the middle of a step, as .item() and .cpu() do.",
    QUEUED: "Fuse neighbouring kernels, or replay them as a CUDA graph.",
    UNEXPLAINED: "Look at the longest gaps in a trace viewer: a stream may wait for another, or for work not recorded.",
}


def limit_sentence(profile: Profile) -> str:
    """What limits the work, or "" without timed device events."""
    if (whole := profile.limit) is None:
        return ""
    shares = {kind: percent(_share(whole, column)) for column, kind in LIMITS.items()}
    several = len(profile.devices()) > 1
    device, its = ("the devices are", "their") if several else ("the device is", "its")
    text = {
        "compute": (
            f"Its kernels limit it: {device} running them for {shares['compute']} of {its} time, and idle for "
            f"{shares['host']}."
        ),
        "communication": f"Communication limits it: for {shares['communication']} of the time {device} in "
        f"collectives with no compute beside them, and idle for only {shares['host']}.",
        "copies": f"Copies limit it: for {shares['copies']} of the time {device} copying with no compute beside it.",
        "host": f"The host limits it: {device} idle for {shares['host']} of {its} time.",
    }[whole["limit"]]
    if whole["limit"] == "host" and (stall := _blocked_stall(profile)) is not None:
        return (
            f"The trace cannot say what limits it: {device} idle for {shares['host']} of {its} time, but for "
            f"{us(stall['dur_us'])} of that the host is waiting in {name(stall['host_code'])} for device work that was "
            "not recorded."
        )
    if lacks_kernels(profile) and whole["span_us"] < profile.runs["wall_us"].sum() / 2:
        return "The trace cannot say what limits it: the device's events are missing for most of the recording."
    if whole["limit"] == "host" and lacks_kernels(profile):
        return (
            f"The trace cannot say what limits it: {device} idle for {shares['host']} of {its} time, but kernels "
            "are missing."
        )
    return text


def idle_device(profile: Profile, *, min_pct: float = 20) -> list[Finding]:
    """A device that idles for `min_pct` of its time: the causes, and the host's code in the longest gaps."""
    if (whole := profile.limit) is None or _share(whole, "idle_us") < min_pct or profile.idle_gaps.empty:
        return []
    gaps = profile.idle_gaps
    if (stall := _blocked_stall(profile)) is not None:
        return [
            Finding(
                "warning",
                f"The host waits {us(stall['dur_us'])} in one {name(stall['host_code'])}, while no device work "
                "is recorded.",
                "The device was busy with work from before the recording or from another process, or it was held up. "
                "That wait is no cost of the operator that made the call.",
                "Synchronise before the profiler starts, record several steps, and look at the later ones.",
            )
        ]
    if lacks_kernels(profile):
        return []
    causes = gaps[CAUSES].sum().sort_values(ascending=False)
    parts = [
        f"{cause} ({percent(100 * time / causes.sum())})"
        for cause, time in causes.items()
        if time >= 0.05 * causes.sum()
    ]
    longest = gaps.head(10).query("host_code != ''").groupby("host_code")["dur_us"].sum().nlargest(3)
    detail = f"Its gaps come from {listing(parts, 4)}."
    if len(longest):
        detail += (
            " In the longest, the host was in "
            f"{listing(f'{name(code)} ({us(time)})' for code, time in longest.items())}."
        )
    step = _FOR_IDLENESS[causes.index[0]]
    if gaps["dur_us"].head(3).sum() > gaps["dur_us"].sum() / 2 and len(gaps) > 20:
        step = (
            "A few long gaps are most of it, so start with the host's code in them. If it is set-up, profile "
            "after a warm-up."
        )
    elif not profile.format.eager and causes.index[0] in (LATE, SYNC):
        step = "Keep every node on the device, bind inputs and outputs with IOBinding, and set enable_cuda_graph."
    most = f", mostly through {causes.index[0]}" if causes.iloc[0] > causes.sum() / 2 else ""
    headline = f"The device idles for {percent(_share(whole, 'idle_us'))} of its time{most}."
    return [Finding("problem" if whole["limit"] == "host" else "warning", headline, detail, step)]


def short_kernels(profile: Profile, *, under_us: float = 10, min_pct: float = 10) -> list[Finding]:
    """What a CUDA graph or fusion could gain, where launching leaves the device idle for `min_pct` of its time."""
    kernels, whole = profile.kernels[profile.kernels["kind"] == "compute"], profile.limit
    if whole is None or len(kernels) < 20 or lacks_kernels(profile):
        return []
    gaps = profile.idle_gaps
    brief = gaps.loc[gaps["dur_us"] < 100 * under_us, [LATE, QUEUED]].sum(axis=None)  # Longer ones are other work.
    if brief < min_pct / 100 * whole["span_us"] or kernels["graph"].mean() > 0.5:
        return []
    short, delay = kernels["dur_us"] < under_us, (kernels["clock_us"] - kernels["launch_us"]).median()
    detail = f"Of {count(len(kernels), 'kernel')}, {percent(100 * short.mean())} last under {us(under_us)}."
    detail += f" The usual one starts {us(delay)} after its launch." if delay >= 0 else ""
    detail += f" The brief gaps between them add up to {us(brief)}. The profiler's own work widens those."
    speed_up = number(whole["span_us"] / (whole["span_us"] - brief), 2)
    return [Finding("info", f"A CUDA graph or fusion could make it up to {speed_up}× as fast.", detail)]


def exposed_transfers(profile: Profile, *, min_pct: float = 10) -> list[Finding]:
    """Communication or copies that no compute hides, for `min_pct` of a device's time."""
    found, whole = [], profile.limit
    for kind, column, what, step in (
        (
            "communication",
            "communication",
            "Communication",
            "Overlap it with compute, send less, or use a faster link.",
        ),
        ("copy", "copies", "Copying", "Keep tensors on the device, or copy from pinned memory on a stream of its own."),
    ):
        if whole is not None and (share := _share(whole, f"exposed_{column}_us")) >= min_pct:
            kernels = profile.device_hotspots(["kind", "kernel"]).query(f"kind == '{kind}'")
            hidden = percent(100 * (1 - whole[f"exposed_{column}_us"] / whole[f"{column}_us"]))
            detail = f"Other work hides {'none' if hidden == '0%' else hidden} of it."
            detail += "".join(
                f" The most is in {name(row.kernel)}: {us(row.device_us)}." for row in kernels.head(1).itertuples()
            )
            headline = f"{what} holds compute up for {percent(share)} of the time."
            found.append(Finding("problem" if whole["limit"] == column else "warning", headline, detail, step))
    return found


def straggler(profile: Profile, *, min_pct: float = 5) -> list[Finding]:
    """The rank that the others wait for, where waiting in collectives takes `min_pct` of the devices' time."""
    table, whole = profile.collectives(), profile.limit
    if whole is None or table["waiting_us"].sum() < min_pct / 100 * whole["span_us"]:
        return []
    waits = table.groupby("rank")["waiting_us"].sum().sort_values()
    alone = waits.iloc[0] < waits.iloc[1:].median() / 2
    size, detail = (
        profile.trace.files["world_size"].max(),
        f"That is {percent(100 * waits.sum() / table['time_us'].sum())} of the collectives' time. ",
    )
    detail += (
        f"Rank {waits.index[0]} waits least ({us(waits.iloc[0])}), and rank {waits.index[-1]} most "
        f"({us(waits.iloc[-1])})."
    )
    if size > len(profile.ranks):
        detail += f" These are {len(profile.ranks):,} of {size:,} ranks, so the rest may hide waiting for others."
    if alone:
        return [
            Finding(
                "warning",
                f"Rank {waits.index[0]} is the straggler: the others wait for it.",
                detail,
                "Look at what it does before each collective.",
            )
        ]
    return [Finding("info", "The ranks take turns to wait for each other: there is no one straggler.", detail)]


def _blocked_stall(profile: Profile) -> pd.Series | None:
    """The gap that is most of the idle time, if the host spent it blocked on the device."""
    gaps = profile.idle_gaps
    if gaps.empty or gaps[SYNC][0] < gaps["dur_us"].sum() / 2 or len(gaps) < 2:
        return None
    syncs = profile.trace.calls.query("kind == 'sync'")
    return gaps.iloc[0] if (syncs["name"].astype(str).eq(gaps["host_code"][0])).any() else None


def _share(times: pd.Series, column: str) -> float:
    return 100 * times[column] / times["span_us"] if times["span_us"] else 0.0
