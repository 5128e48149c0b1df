"""What a profile's runs say: the warm-up, the spread, and time that no node accounts for."""

import numpy as np

from perfutils.profiles import Profile
from perfutils.profiles.analysis.phases import DECODE
from perfutils.report.finding import Finding
from perfutils.report.findings.hotspots.nodes import launch_times_only
from perfutils.report.findings.hotspots.phrases import device_decides, mean_run, name, share_of_run, us
from perfutils.words import count, number, percent


def slow_first_run(profile: Profile, *, min_ratio: float = 1.5) -> list[Finding]:
    """A first run that is much slower than the later ones, judged against those with its input shapes if any."""
    first, later = profile.runs.iloc[0], profile.runs.iloc[1:]
    if device_decides(profile) and not profile.format.warms_up:
        return []
    later = later[later["calls"] > 0]
    peers = later[later["workload"] == first["workload"]]
    if peers.empty and later["workload"].nunique() > 1:
        return []  # It did other work than any later run, as an LLM's prompt does.
    peers = later if peers.empty else peers
    typical = peers["wall_us"].median()
    if not typical > 0 or first["wall_us"] < max(min_ratio * typical, peers["wall_us"].quantile(0.9)):
        return []
    per_run = profile.select(start=0).per_run("op")
    usual = per_run[per_run["run"].isin(peers["run"])].groupby("op")["self_us"].median()
    extra = per_run[per_run["run"] == 0].set_index("op")["self_us"].sub(usual, fill_value=0)
    detail = f"It took {us(first['wall_us'])}, against a median of {us(typical)} for "
    detail += "later runs with its input shapes." if len(peers) < len(later) else "the later runs."
    if len(extra) and extra.max() > 0.2 * (first["wall_us"] - typical):
        detail += f" {name(extra.idxmax())} accounts for {us(extra.max())} of the difference."
    counted = bool(first["selected"])
    return [
        Finding(
            "warning" if counted else "info",
            f"The first run is {number(first['wall_us'] / typical, 2)}× as slow as the rest, "
            f"and {'is counted here' if counted else 'is left out as warm-up'}.",
            detail,
            "Pass --start 1 to leave it out." if counted else "Make one throwaway run before serving or timing.",
        )
    ]


def time_outside_nodes(profile: Profile, *, min_pct: float = 25) -> list[Finding]:
    """A large part of each run that passes before the first node or after the last."""
    run = mean_run(profile)
    share = share_of_run(profile, run["outside_us"])
    if share < min_pct or profile.limit is not None:
        return []
    if run["device_us"] > run["outside_us"] / 2 or launch_times_only(profile):
        cause, next_step = "The host is probably waiting for the device to finish.", "Look at the device's time first."
    elif profile.format.eager:
        cause = "That is Python code, data loading or waiting."
        next_step = "Profile with with_stack=True, or wrap those parts in record_function."
    else:
        cause = "That is where inputs are checked and copied, and outputs are fetched."
        next_step = "Bind inputs and outputs once with IOBinding, or give each run more work."
    headline = f"{percent(share)} of a run passes before the first node or after the last."
    return [Finding("info", headline, f"It comes to {us(run['outside_us'])} a run. {cause}", next_step)]


def overlapping_work(profile: Profile, *, min_pct: float = 1) -> list[Finding]:
    """Nodes that ran side by side, and runs that did."""
    run, found = mean_run(profile), []
    if (share := share_of_run(profile, run["overlap_us"])) >= min_pct and not device_decides(profile):
        found.append(
            Finding(
                "info",
                "Nodes overlap, so their times add up to more than the time that passed.",
                f"Nodes on different threads overlap by {us(run['overlap_us'])} a run ({percent(share)} of it).",
                "Use the timeline to see which thread ends last: only its nodes can shorten the run.",
            )
        )
    runs = profile.runs
    busy_until = (runs["start_us"] + runs["wall_us"]).groupby(runs["source"]).cummax().groupby(runs["source"]).shift()
    together = int((runs["selected"] & (runs["start_us"] + 1 < busy_until)).sum())
    if together and runs["thread"].nunique() > 1 and len(profile.ranks) < 2:
        found.append(
            Finding(
                "info",
                f"{count(together, 'run')} started while another was still going.",
                f"{count(runs['thread'].nunique(), 'thread')} called the session. Each node is counted in its own "
                "thread's run, and its time includes any wait for a core.",
                "For the cost of each node alone, profile with one caller.",
            )
        )
    return found


def uneven_runs(profile: Profile, *, min_ratio: float = 1.5) -> list[Finding]:
    """Runs that differ widely in time, and whether their input shapes explain it."""
    runs = profile.runs[profile.runs["selected"] & (profile.runs["calls"] > 0)]
    contexts = profile.phase_runs["context"]  # Where a decoder's grows, `growth_with_context` tells the cause.
    if len(runs) < 5 or device_decides(profile) or (profile.phase == DECODE and contexts.max() > 2 * contexts.min()):
        return []
    low, high = np.quantile(runs["wall_us"], [0.1, 0.9])
    if not low or high < min_ratio * low:
        return []
    spread, workloads = profile.spread(), runs["workload"].nunique()
    detail = (
        f"{name(spread['op'][0])} causes {percent(spread['share_pct'][0])} of the variance in self time."
        if len(spread)
        else ""
    )
    headline = f"Runs vary widely: the middle 80% take from {us(low)} to {us(high)}."
    if workloads > 1 and not profile.phase:
        detail = f"They have {workloads:,} different sets of input shapes, and every mean here mixes them. {detail}"
        return [
            Finding("info", headline, detail.strip(), "Pass --shape-sensitive, or choose runs with --start and --end.")
        ]
    next_step = "Profile on a quiet machine, with no more threads than free cores."
    return [Finding("warning", headline, f"They do much the same work. {detail}".strip(), next_step)]
