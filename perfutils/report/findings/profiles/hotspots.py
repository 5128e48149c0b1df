"""What to tell a reader about one profile."""

from perfutils.profiles import Profile
from perfutils.profiles.dialects import UNKNOWN
from perfutils.report.finding import Finding
from perfutils.report.findings.profiles import nodes, runs
from perfutils.report.findings.profiles.phrases import mean_run, name, share_of_run, us
from perfutils.words import listing, number, percent, quantity


def hotspots_answer(profile: Profile) -> str:
    """Where the time goes, in a few sentences."""
    run, selected = mean_run(profile), profile.selected
    if len(selected) > 1:
        text = f"A run takes {us(run['wall_us'])} on average, over runs {selected[0]:,} to {selected[-1]:,}."
    else:
        text = f"{'The only run' if profile.run_count == 1 else f'Run {selected[0]:,}'} takes {us(run['wall_us'])}."
    busy = run["wall_us"] - run["gaps_us"] - run["outside_us"]
    text += f" The host spends {percent(share_of_run(profile, busy))} of that in nodes."
    among = f" among the names that match {listing(profile.patterns)}" if profile.patterns else ""
    for table, what in ((profile.hotspots("op", 3), "self time"), (profile.device_hotspots("op", 3), "device time")):
        table = table[table["pct"] > 0].replace({"op": {UNKNOWN: "Work with no node"}})
        if table.empty:
            continue
        top, rest = table.iloc[0], [f"{name(row.op)} ({percent(row.pct)})" for row in table.iloc[1:].itertuples()]
        text += f" {name(top['op'])} takes {percent(top['pct'])} of the {what}{among}, or {us(top['per_run_us'])} a run"
        text += f", followed by {listing(rest)}." if rest else "."
    if nodes.launch_times_only(profile):
        text += " The GPU's own time was not recorded, so its nodes show only the time to launch them."
    return text


def hotspots_figures(profile: Profile) -> dict[str, str]:
    """The headline numbers."""
    chosen, run = profile.runs[profile.runs["selected"]], mean_run(profile)
    figures = {
        "Median run": us(chosen["wall_us"].median()),
        "Runs counted": f"{len(chosen):,} of {profile.run_count:,}",
        "Node calls per run": number(run["calls"]),
    }
    if run["device_us"]:
        figures["Device time per run"] = us(run["device_us"])
    if len(profile.setup):
        figures["Load and initialise"] = us(profile.setup["dur_us"].sum() / profile.setup["source"].nunique())
    if len(memory := profile.memory()) and memory["peak_mib"].max() > 0:
        figures["Peak memory"] = quantity(float(memory["peak_mib"].max()), "MiB")
    return figures


def hotspots_findings(profile: Profile) -> list[Finding]:
    """Faults in the files, time that nodes do not explain, fallbacks, waste, the warm-up, and the most to be won."""
    checks = (
        runs.time_outside_nodes,
        runs.overlapping_work,
        nodes.profile_faults,
        nodes.launch_times_only,
        nodes.fused_nodes,
        nodes.cpu_fallbacks,
        nodes.costly_conversions,
        nodes.tiny_nodes,
        nodes.best_gain,
        runs.slow_first_run,
        runs.uneven_runs,
    )
    return [finding for check in checks for finding in check(profile)]
