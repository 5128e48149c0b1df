"""What to tell a reader about a history: the answer, each event, and the gate's reason."""

import re
import shlex

import pandas as pd

from perfutils.report.finding import Finding
from perfutils.report.words import count, listing, percent, quantity, shorten
from perfutils.results import IDENTITY
from perfutils.stats.causes import EXPLAINED_PCT
from perfutils.stats.regressions_series import MIN_RUNS

__all__ = [
    "causes_caption",
    "change_findings",
    "drift_findings",
    "outage_findings",
    "regression_answer",
    "regression_figures",
    "regression_gate",
    "unconfirmed_findings",
]

_MOST = 8  # Findings of one kind. The tables hold the rest.
_GATE_NOTES = {
    "accepted": "It has been accepted.",
    "old": "It is too old to fail the gate.",
    "weak": "Among this many series it could still be chance, so it does not fail the gate yet.",
}


def regression_answer(
    series: pd.DataFrame,
    changes: pd.DataFrame,
    causes: pd.DataFrame,
    drifts: pd.DataFrame,
    outages: pd.DataFrame,
    unconfirmed: pd.DataFrame,
) -> str:
    """A few sentences: the worst regression with its commit and operator, then counts of everything else."""
    lasting, checked = _lasting(changes), int(series["checked"].sum())
    if len(lasting):
        worst = _by_event(lasting)[0].iloc[0]
        operator = _first_operator(_causes_of(worst, causes))
        because = f" {operator['op']} accounts for {percent(operator['share_pct'])} of that." if operator else ""
        sentences = [f"{worst['series']} regressed {_size(worst)} {_place(worst)}, {_move(worst)}.{because}"]
        if len(lasting) > 1:
            events = count(lasting["event"].nunique(), "event")
            sentences.append(f"In all, {lasting['series'].nunique():,} of {checked:,} series regressed, in {events}.")
    elif checked:
        sentences = [f"No lasting step for the worse in {count(checked, 'series')}."]
    else:
        sentences = [f"Too little history to tell: a change needs {MIN_RUNS} runs, and no series has that many."]
    for rows, predicate in (
        (outages[outages["status"] == "began to fail"], "began to fail"),
        (_lasting(drifts), "drifted for the worse"),
        (unconfirmed[unconfirmed["verdict"] == "regressed"], "looked worse in the newest run, which is unconfirmed"),
        (outages[outages["status"] == "never worked"], "never worked"),
        (outages[outages["status"] == "stopped"], "stopped reporting"),
        (changes[changes["recovered"]], "regressed and recovered"),
        (changes[changes["verdict"] == "improved"], "improved"),
        (series[~series["checked"]] if checked else series[:0], "had too few runs to check"),
    ):
        if len(rows):
            sentences.append(f"{count(rows['series'].nunique(), 'series')} {predicate}.")
    return " ".join(sentences)


def regression_figures(series: pd.DataFrame, changes: pd.DataFrame, causes: pd.DataFrame) -> dict[str, str]:
    """The headline numbers."""
    lasting = _lasting(changes)
    figures = {"Series regressed": f"{lasting['series'].nunique():,} of {int(series['checked'].sum()):,}"}
    if lasting.empty:
        return figures | {"Longest history": count(int(series["runs"].max()), "run")}
    worst = _by_event(lasting)[0].iloc[0]
    figures["Change"] = percent(worst["change_pct"], signed=True)
    if worst["event_commit"]:
        figures["Commit"] = short_commit(worst["event_commit"])
    if operator := _first_operator(_causes_of(worst, causes)):
        figures["Operator"] = shorten(operator["op"], 24)
    return figures


def change_findings(changes: pd.DataFrame, causes: pd.DataFrame) -> list[Finding]:
    """A finding per event: lasting regressions, then recovered ones, then improvements. `changes` has been judged."""
    found = []
    for rows, kind in (
        (_lasting(changes), "regressions"),
        (changes[changes["recovered"]], "recovered regressions"),
        (changes[changes["verdict"] == "improved"], "improvements"),
    ):
        events = _by_event(rows)
        found += [_event(event, causes) for event in events[:_MOST]]
        if len(events) > _MOST:
            found.append(Finding("info", f"{count(len(events) - _MOST, 'more event')} of {kind}: see sheet Changes."))
    return found


def drift_findings(drifts: pd.DataFrame) -> list[Finding]:
    """A finding for each series that drifted, as far as there is room."""
    found = []
    for _, row in drifts.head(_MOST).iterrows():
        lasting = row["verdict"] == "regressed" and not row["recovered"]
        first, last = short_commit(row["commit_before"]), short_commit(row["commit_after"])
        between = f", between commits {first} and {last}" if first and last and first != last else ""
        way = "worse" if row["verdict"] == "regressed" else "better"
        found.append(
            Finding(
                "problem" if row["gate"] == "fail" else "warning" if lasting else "info",
                f"{row['series']} drifted {_size(row)} for the {way} over {count(row['runs'], 'run')}.",
                f"It went {_move(row)}{between}, with no one step to blame."
                + (" It has since come back." if row["recovered"] else ""),
                "Run the first of those commits again: if it is now as slow, the machine has changed, not the code."
                if lasting and between
                else "Look for something that builds up, such as heat, a cache or a dependency's updates." * lasting,
            )
        )
    if len(drifts) > _MOST:
        found.append(Finding("info", f"{count(len(drifts) - _MOST, 'more drift')}: see sheet Drift."))
    return found


def unconfirmed_findings(unconfirmed: pd.DataFrame) -> list[Finding]:
    """One finding for the series whose newest runs look worse, and one for those that look better."""
    found = []
    for verdict, rows in unconfirmed.groupby("verdict", sort=False):
        row, worse = rows.iloc[0], verdict == "regressed"
        found.append(
            Finding(
                "warning" if worse else "info",
                f"Unconfirmed: the newest run of {_subject(rows)} is far {'worse' if worse else 'better'} than usual.",
                f"{row['series']} went {_move(row)} ({percent(row['change_pct'], signed=True)})"
                + (f" at commit {short_commit(row['commit'])}" if row["commit"] else "")
                + ". That may be a spike: it takes three runs to make a new level.",
                f"Run it {'once' if row['runs'] > 1 else 'twice'} more.",
            )
        )
    return found


def outage_findings(outages: pd.DataFrame, series: pd.DataFrame) -> list[Finding]:
    """Findings for series that fail, have stopped, or are too short to check. `outages` has been judged."""
    found = []
    failing = outages[outages["status"] == "began to fail"].sort_values(
        "gate", key=lambda gate: gate != "fail", kind="stable"
    )
    for _, rows in list(failing.groupby(["commit_after", "gate"], sort=False))[:_MOST]:
        row = rows.iloc[0]
        detail = f"{_names(rows)}{count(row['runs_since'], 'failure')} in a row, the first with: {shorten(row['error'], 300)}"
        headline = f"{_subject(rows)} began to fail {_place(row)}."
        severity = "problem" if row["gate"] == "fail" else "warning"
        found.append(Finding(severity, headline, f"{detail} {_GATE_NOTES.get(row['gate'], '')}".strip(), _next(row)))  # type: ignore[arg-type]
    for status, headline, step in (
        ("stopped", "stopped reporting while others went on", "Check its job, or whether it was renamed."),
        ("flaky", "failed in the newest run, as it often does", "Fix the cause: it can hide a real failure."),
        ("never worked", "failed in every run", "Fix it, or stop running it."),
    ):
        if len(rows := outages[outages["status"] == status]):
            row = rows.iloc[0]
            last = short_commit(row["commit_before"]) or _day(row)
            detail = f"Last seen at {last}." * bool(last) if status == "stopped" else shorten(row["error"], 300)
            found.append(Finding("warning", f"{_subject(rows)} {headline}.", f"{_names(rows)}{detail}".strip(), step))
    if len(short := series[~series["checked"] & (series["runs"] > 0)]):
        found.append(
            Finding(
                "info" if series["checked"].any() else "warning",
                f"{count(len(short), 'series')} had too few runs to check.",
                f"A change needs {MIN_RUNS} runs to show: {listing(short['series'])}.",
                "Record more runs, or set two sets of results side by side with perfutils compare.",
            )
        )
    return found


def regression_gate(
    series: pd.DataFrame, changes: pd.DataFrame, drifts: pd.DataFrame, outages: pd.DataFrame
) -> tuple[bool, str]:
    """Whether the gate passes, and why, from the frames that `judge_alerts` returns."""
    steps, slopes, failures = (rows[rows["gate"] == "fail"] for rows in (changes, drifts, outages))
    reasons = [f"{_subject(event)} regressed {_place(event.iloc[0])}" for event in _by_event(steps)]
    reasons += [f"{_subject(slopes)} drifted for the worse"] if len(slopes) else []
    reasons += [f"{_subject(failures)} began to fail"] if len(failures) else []
    if reasons:
        return False, f"{listing(reasons)}."
    excused = pd.concat([changes["gate"], drifts["gate"], outages["gate"]]).value_counts()
    words = {"accepted": "accepted", "old": "too old", "weak": "possibly chance"}
    aside = listing(f"{excused[state]:,} {word}" for state, word in words.items() if state in excused)
    checked = count(int(series["checked"].sum()), "series")
    return True, f"No new failure, and no recent regression in {checked} with enough runs{f' ({aside})' * bool(aside)}."


def causes_caption(causes: pd.DataFrame) -> str:
    """Which change these rows of `list_causes` are about, and what they say. "" when there are none."""
    if causes.empty:
        return ""
    row = causes.iloc[0]
    commit = f" at commit {short_commit(row['commit_after'])}" if row["commit_after"] else ""
    return f"{row['series']} {row['verdict']}{commit}. {cause_sentence(causes)}"


def cause_sentence(causes: pd.DataFrame) -> str:
    """What one change's rows from `operator_causes` say, or "" when there are none."""
    if causes.empty:
        return ""
    if not (first := _first_operator(causes)):
        return "The operators' times do not explain it, so look outside them: copies, threads or the machine."
    if not first["before_ms"]:
        sentence = f"{first['op']} is new and takes {quantity(first['after_ms'], 'ms')}"
    else:
        sentence = (
            f"{first['op']} went from {quantity(first['before_ms'], 'ms')} to {quantity(first['after_ms'], 'ms')}"
        )
    others = causes.iloc[1:][lambda rows: rows["share_pct"].abs() >= 10].head(2)
    shares = [f"{op} {percent(share)}" for op, share in zip(others["op"], others["share_pct"], strict=True)]
    return f"{sentence} when profiled, {percent(first['share_pct'])} of the change{''.join(f'; {s}' for s in shares)}."


def short_commit(commit: str) -> str:
    """A hash cut to the length that people read. Any other name stays as it is, within reason."""
    return commit[:8] if re.fullmatch(r"[0-9a-f]{16,}", commit) else shorten(commit, 40)


def _event(rows: pd.DataFrame, causes: pd.DataFrame) -> Finding:
    row, operators = rows.iloc[0], _causes_of(rows.iloc[0], causes)
    operator, lasting = _first_operator(operators), row["verdict"] == "regressed" and not row["recovered"]
    size = f" {_size(row)}" if len(rows) == 1 else " together"
    subject = row["series"] if len(rows) == 1 else count(rows["series"].nunique(), "series")
    ending = ", and recovered" if row["recovered"] else f", led by {operator['op']}" if operator else ""
    interval = f"{percent(row['ci_low_pct'], signed=True)} to {percent(row['ci_high_pct'], signed=True)}"
    others = [f"{other['series']} {percent(other['change_pct'], signed=True)}" for _, other in rows[1:5].iterrows()]
    suspects = [short_commit(commit) for commit in row["suspects"].split()] if len(rows) == 1 else []
    detail = [
        f"{row['series'] if len(rows) > 1 else row['metric']} went {_move(row)}: {percent(row['change_pct'], signed=True)}"
        f" (95% interval {interval}), {count(row['runs_since'], 'run')} ago.",
        cause_sentence(operators),
        f"With it: {listing([*others, *[''] * (len(rows) - 5)])}." * bool(others),
        f"It may have begun at any of {listing(suspects, 5)}." * (len(suspects) > 1),
        f"Also changed: {shorten(_short_hashes(row['context_change']), 300)}." * bool(row["context_change"]),
        f"It came back at {short_commit(row['recovered_at'])}." * bool(row["recovered_at"]),
        _GATE_NOTES.get(row["gate"], ""),
    ]
    headline = f"{subject} {row['verdict']}{size} {_place(row)}{ending}."
    text = " ".join(filter(None, detail))
    if not lasting:
        return Finding("info" if row["recovered"] else "good", headline, text)
    if row["gate"] == "accepted":
        return Finding("info", headline, text)
    return Finding("warning" if row["gate"] == "weak" else "problem", headline, text, _next(row))


def _by_event(changes: pd.DataFrame) -> list[pd.DataFrame]:
    return [rows for _, rows in changes.groupby("event", sort=False)]


def _lasting(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["verdict"] == "regressed") & ~rows["recovered"]]


def _causes_of(change: pd.Series, causes: pd.DataFrame) -> pd.DataFrame:
    return causes[(causes["series"] == change["series"]) & (causes["runs_since"] == change["runs_since"])]


def _first_operator(causes: pd.DataFrame) -> dict:
    """The operator that moved most, if the operators explain the change at all."""
    return causes.iloc[0].to_dict() if len(causes) and causes["explained_pct"].iloc[0] >= EXPLAINED_PCT else {}


def _subject(rows: pd.DataFrame) -> str:
    if (many := rows["series"].nunique()) == 1:
        return rows["series"].iloc[0]
    if len(rows.drop_duplicates(IDENTITY)) == 1:
        return f"{rows['series'].iloc[0]} and {count(many - 1, 'other metric')}"
    return count(many, "series")


def _names(rows: pd.DataFrame) -> str:
    benchmarks = rows.drop_duplicates(IDENTITY)["series"]
    return f"{listing(benchmarks)}. For the first: " if len(benchmarks) > 1 else ""


def _place(row: pd.Series) -> str:
    commit = row.get("event_commit", row["commit_after"] * (row["commit_after"] != row["commit_before"]))
    if commit:
        return f"at commit {short_commit(commit)}"
    within = f" among the runs of commit {short_commit(row['commit_after'])}" * bool(row["commit_after"])
    return f"on {_day(row)}{within}" if _day(row) else within.strip() or f"{count(row['runs_since'], 'run')} ago"


def _next(row: pd.Series) -> str:
    before, after = row["commit_before"], row["commit_after"]
    if not before or not after:
        return "Look at what changed then. Record each run's commit, and this report will name it."
    if before == after or not row.get("event_commit", after):
        return "The code was the same on both sides, so look at the machine and its software."
    span = shlex.quote(f"{short_commit(before)}..{short_commit(after)}")
    return f"Read git log {span}. If the change is meant, pass --accept {shlex.quote(row.get('event_commit', after))}."


def _size(row: pd.Series) -> str:
    return percent(abs(row["change_pct"])) if row["before"] else "from zero"


def _move(row: pd.Series) -> str:
    return f"from {quantity(row['before'], row['unit'])} to {quantity(row['after'], row['unit'])}"


def _day(row: pd.Series) -> str:
    return "" if pd.isna(row["time"]) else f"{row['time']:%Y-%m-%d}"


def _short_hashes(text: str) -> str:
    return re.sub(r"\b[0-9a-f]{16,}\b", lambda match: short_commit(match[0]), text)
