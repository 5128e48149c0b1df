"""What to tell a reader about one profile."""

from perfutils.profiles import Profile
from perfutils.profiles.analysis.phases import DECODE, PREFILL
from perfutils.profiles.format import UNKNOWN
from perfutils.report.findings.hotspots import nodes
from perfutils.report.findings.hotspots.devices import limit_sentence
from perfutils.report.findings.hotspots.model import dominant_node
from perfutils.report.findings.hotspots.phrases import lacks_kernels, mean_run, name, share_of_run, us
from perfutils.words import count, listing, number, percent, quantity, shorten


def hotspots_answer(profile: Profile) -> str:
    """What limits the work and where its time goes, in a few sentences. Different phases are never averaged."""
    subjects = profile.main_phases
    sentences = [limit_sentence(profile), _phases(profile) if len(subjects) > 1 else _run(profile)]
    for subject in subjects:
        lead = f"In {_phase_name(subject.phase)}, " if len(subjects) > 1 else ""
        sentences += [lead + _operators(subject, brief=subject is not subjects[0]), dominant_node(subject)]
    if nodes.launch_times_only(profile):
        sentences.append("The GPU's own time was not recorded, so its nodes show only the time to launch them.")
    return " ".join(filter(None, sentences))


def _run(profile: Profile) -> str:
    run, selected = mean_run(profile), profile.selected
    job = f" of {count(len(profile.ranks), 'rank')}" if len(profile.ranks) > 1 else ""
    if profile.phase:
        text = f"In {_phase_name(profile.phase)}, a run takes {us(run['step_us'])}, over {count(len(selected), 'run')}."
    elif len(selected) > 1:
        text = f"A run{job} takes {us(run['step_us'])} on average, over runs {selected[0]:,} to {selected[-1]:,}."
    elif (iterations := profile.trace.runs["iterations"].iloc[0]) > 1:
        text = f"A run's nodes take {us(run['wall_us'])}, on average over {count(iterations, 'run')}."
    elif profile.limit is not None and profile.format.open_ended and profile.run_count == 1:
        return (
            f"The recording lasts {us(run['step_us'])}, and the device's events span "
            f"{us(profile.devices()['span_us'].max())}."
        )
    else:
        text = f"{'The only run' if profile.run_count == 1 else f'Run {selected[0]:,}'} takes {us(run['step_us'])}."
    if run["step_us"] > 1.1 * run["wall_us"]:
        return f"{text} The host runs ahead, and needs only {us(run['wall_us'])}."
    if profile.limit is not None or profile.format.totals:
        return text
    busy = run["wall_us"] - run["gaps_us"] - run["outside_us"]
    return f"{text} The host spends {percent(share_of_run(profile, busy))} of that in nodes."


def _phases(profile: Profile) -> str:
    phases = profile.phases.set_index("phase")
    times = {
        phase: us(row["per_run_us"]) + ", with the warm-up" * bool(row["warm_up"]) for phase, row in phases.iterrows()
    }
    if {PREFILL, DECODE} <= times.keys():
        return (
            f"The time to first token (prefill) is {times[PREFILL]}, and each further token (decode) takes "
            f"{times[DECODE]}."
        )
    parts = [
        f"{times[phase]} for {_phase_name(str(phase))} ({count(runs, 'run')})" for phase, runs in phases["runs"].items()
    ]
    return f"The runs do different work. One takes {listing(parts)}."


def _phase_name(phase: str) -> str:
    return f"shape {phase}" if phase[0].isdigit() else name(phase)


def _operators(profile: Profile, brief: bool) -> str:
    among = f" among the names that match {listing(profile.patterns)}" if profile.patterns else ""
    host, device = nodes.host_work(profile), profile.device_hotspots("op")
    if device.loc[device["op"] == UNKNOWN, "pct"].sum() > 100 / 3:  # As in a CUDA graph, where only kernels have names.
        device = profile.device_hotspots("kernel").rename(columns={"kernel": "op"})
    tables = {"time" if profile.format.totals else "self time": host, "device time": device}
    if profile.limit is not None and (brief or profile.limit["limit"] != "host" or host["pct"].empty):
        del tables["self time"]
    sentences = []
    for what, table in tables.items():
        table = table[(table["pct"] > 0) & (table["op"] != UNKNOWN)].head(1 if brief else 3)
        for top in table.head(1).itertuples():
            rest = [f"{name(row.op)} ({percent(row.pct)})" for row in table.iloc[1:].itertuples()]
            each = "" if what == "device time" and lacks_kernels(profile) else f", or {us(top.per_run_us)} a run"
            waits = " that is not spent waiting" * ("wait_us" in table)
            text = f"{name(top.op)} takes {percent(top.pct)} of the {what}{waits}{among}{each}"
            sentences.append(text + (f", followed by {listing(rest)}." if rest else "."))
    return " ".join(sentences)


def hotspots_figures(profile: Profile) -> dict[str, str]:
    """The headline numbers."""
    chosen, run, figures = profile.runs[profile.runs["selected"]], mean_run(profile), {}
    if (whole := profile.limit) is not None and whole["span_us"]:
        figures["Device idle"] = percent(100 * whole["idle_us"] / whole["span_us"])
    if len(profile.main_phases) > 1:
        figures |= {
            f"Per run, {shorten(row.phase, 24)}": us(row.per_run_us) for row in profile.phases.head(3).itertuples()
        }
    else:
        figures["Median run"] = us(chosen["step_us"].median())
        figures["Node calls per run"] = number(run["calls"])
        if run["device_us"] and not lacks_kernels(profile):
            figures["Device time per run"] = us(run["device_us"])
    if profile.run_count > 1:
        figures["Runs counted"] = f"{len(chosen):,} of {profile.run_count:,}"
    if len(profile.setup):
        figures["Load and initialise"] = us(profile.setup["dur_us"].sum() / profile.setup["source"].nunique())
    if len(memory := profile.memory()) and memory["peak_mib"].max() > 0:
        figures["Peak memory"] = quantity(float(memory["peak_mib"].max()), "MiB")
    return figures
