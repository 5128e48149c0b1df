"""What to tell a reader about a history. The frames come from `judge_alerts` and the `list_` functions of `stats`."""

import shlex
from collections.abc import Iterator
from itertools import chain

import pandas as pd

from perfutils.report.finding import Finding, Severity
from perfutils.report.findings import changes as say
from perfutils.report.findings.changes import GATE_NOTES, MOST, cause_sentence, first_operator
from perfutils.results import IDENTITY
from perfutils.stats.regressions.series import MIN_RUNS
from perfutils.words import count, listing, percent, short_commit, shorten

_NOISY_PCT = 10
_SURE_SIGMAS = 4  # A change this large shows within five runs.


def regressions_answer(
    series: pd.DataFrame,
    changes: pd.DataFrame,
    causes: pd.DataFrame,
    drifts: pd.DataFrame,
    outages: pd.DataFrame,
    unconfirmed: pd.DataFrame,
) -> str:
    """A few sentences: the worst regression with its commit and operator, then counts of everything else."""
    lasting, checked = _lasting(changes), series["checked"].any()
    failing = outages[outages["status"] == "began to fail"]
    suspicious = unconfirmed[unconfirmed["verdict"] == "regressed"]
    kinds = {
        "regressed": lasting,
        "began to fail": failing,
        "drifted for the worse": _lasting(drifts),
        "had a bad newest run": suspicious,
        "regressed but recovered": changes[changes["recovered"]],
        "improved": pd.concat([_improvements(changes), drifts[drifts["verdict"] == "improved"]]),
        "never worked": outages[outages["status"] == "never worked"],
        "stopped reporting": outages[outages["status"] == "stopped"],
        "had too few runs to check": series[~series["checked"] & (series["runs"] > 0) & checked],
    }
    counts = [f"{rows['series'].nunique():,} {predicate}" for predicate, rows in kinds.items() if len(rows)]
    if len(lasting):
        worst, place = lasting.iloc[0], say.place(_first_event(lasting))
        opening = f"{worst['series']} regressed {say.size(worst)} {place}, {say.move(worst)}."
        opening += say.blame(_causes_of(worst, causes))
    elif bad := next(chain(_outages(failing), _drifts(_lasting(drifts)), _unconfirmed(suspicious)), None):
        opening = bad.headline
    elif not checked and (dead := next(_outages(kinds["never worked"]), None)):
        opening = dead.headline
    elif not checked:
        opening = f"Too little history to tell: a change needs {MIN_RUNS} runs of a series."
    elif good := next(chain(_changes(changes, causes), _drifts(drifts)), None):
        opening = f"No regression has lasted. {good.headline}"
    else:
        opening = f"Nothing regressed in {count(len(series), 'series')} of up to {count(series['runs'].max(), 'run')}."
    if not counts or len(series) == len(counts) == 1:
        return opening
    return f"{opening} Of {count(len(series), 'series')}, {listing(counts, len(counts))}."


def regressions_figures(series: pd.DataFrame, changes: pd.DataFrame, causes: pd.DataFrame) -> dict[str, str]:
    """The headline numbers."""
    lasting = _lasting(changes)
    figures = {"Series regressed": f"{lasting['series'].nunique():,} of {len(series):,}"}
    if lasting.empty:
        return figures | {"Longest history": count(series["runs"].max(), "run")}
    worst = lasting.iloc[0]
    about = {
        "Change": percent(worst["change_pct"], signed=True),
        "Likeliest commit" if len(say.suspects(_first_event(lasting))) > 1 else "Commit": shorten(
            short_commit(_first_event(lasting)["event_commit"].iloc[0]), 20
        ),
        "Operator": shorten(first_operator(_causes_of(worst, causes)).get("op", ""), 24),
    }
    return {name: text for name, text in about.items() if text} | figures


def regressions_gate(
    series: pd.DataFrame, changes: pd.DataFrame, drifts: pd.DataFrame, outages: pd.DataFrame
) -> tuple[bool, str]:
    """Whether the gate passes, and why."""
    steps, slopes, failures = (rows[rows["gate"] == "fail"] for rows in (changes, drifts, outages))
    events = steps.groupby("event", sort=False)
    reasons = [f"{say.subject(failures)} began to fail"] if len(failures) else []
    reasons += [f"{say.subject(slopes)} drifted for the worse"] if len(slopes) else []
    reasons += [f"{say.subject(rows)} regressed {say.place(rows)}" for _, rows in events]
    if reasons:
        return False, "; ".join(reasons[:4]) + (f"; and {len(reasons) - 4:,} more." if len(reasons) > 4 else ".")
    states = pd.concat([changes["gate"], drifts["gate"], outages["gate"]]).value_counts()
    words = {"accepted": "accepted", "old": "too old", "start-up": "in start-up times", "weak": "possibly chance"}
    excused = listing(f"{states[state]:,} {word}" for state, word in words.items() if state in states)
    checked = count(series["checked"].sum(), "series")
    reason = f"No new failure, and no recent regression in the {checked} with enough runs to check."
    return True, f"{reason} Not counted: {excused}." if excused else reason


def regressions_findings(
    series: pd.DataFrame,
    changes: pd.DataFrame,
    causes: pd.DataFrame,
    drifts: pd.DataFrame,
    outages: pd.DataFrame,
    unconfirmed: pd.DataFrame,
) -> list[Finding]:
    """A finding for each event, outage and drift, and for what is unconfirmed or cannot be checked."""
    return [
        *_changes(changes, causes),
        *_outages(outages),
        *_drifts(drifts),
        *_unconfirmed(unconfirmed),
        *_blind_spots(series),
    ]


def _changes(changes: pd.DataFrame, causes: pd.DataFrame) -> Iterator[Finding]:
    """A finding per event: lasting regressions, then recovered ones, then improvements."""
    for rows, kind in (
        (_lasting(changes), "regressed"),
        (changes[changes["recovered"]], "regressed and recovered"),
        (_improvements(changes), "improved"),
    ):
        events = rows["event"].unique()
        yield from (_event(rows[rows["event"] == event], causes) for event in events[:MOST])
        if len(events) > MOST:
            more = count(len(events) - MOST, "more event")
            yield Finding("info", f"Series {kind} in {more}.", "Sheet Changes has them all.")


def _drifts(drifts: pd.DataFrame) -> Iterator[Finding]:
    """A finding for each drift, as far as there is room."""
    for _, row in drifts.head(MOST).iterrows():
        first, last = short_commit(row["commit_before"]), short_commit(row["commit_after"])
        between = f", between commits {first} and {last}" if first and last and first != last else ""
        way = "worse" if row["verdict"] == "regressed" else "better"
        headline = f"{row['series']} drifted {say.size(row)} for the {way} over {count(row['runs'], 'run')}."
        detail = f"It went {say.move(row)}{between}, with no one step to blame."
        if way == "better" or row["recovered"]:
            yield Finding("info", headline, detail + " It has since come back." * row["recovered"])
            continue
        step = "Run the old code again. If it is now as bad, the machine has changed; if not, many small costs add up."
        step += f" If that is meant, pass --accept {shlex.quote(first)}." if first and row["gate"] == "fail" else ""
        detail = f"{detail} {GATE_NOTES.get(row['gate'], '')}".strip()
        yield Finding("problem" if row["gate"] == "fail" else "warning", headline, detail, step)
    if len(drifts) > MOST:
        yield Finding("info", f"{count(len(drifts) - MOST, 'more drift')}.", "Sheet Drift has them all.")


def _unconfirmed(unconfirmed: pd.DataFrame) -> Iterator[Finding]:
    """One finding for the series whose newest runs look worse, and one for those that look better."""
    for verdict, rows in unconfirmed.groupby("verdict", sort=False):
        row, way = rows.iloc[0], "worse" if verdict == "regressed" else "better"
        commit = f" at commit {short_commit(row['commit'])}" if row["commit"] else ""
        yield Finding(
            "warning" if way == "worse" else "info",
            f"Unconfirmed: the newest run of {say.subject(rows)} is far {way} than usual.",
            f"{_it(rows)} went {say.move(row)}{commit}. That may be a spike: a new level takes three runs.",
            f"Run it {'once' if row['runs'] > 1 else 'twice'} more.",
        )


def _outages(outages: pd.DataFrame) -> Iterator[Finding]:
    failing = outages[outages["status"] == "began to fail"]
    for _, rows in list(failing.groupby(["commit_after", "gate"], sort=False))[:MOST]:
        row = rows.iloc[0]
        detail = (
            f"{_it(rows)} has {count(row['runs_since'], 'failure')} in a row, "
            f"the first with {say.quoted_error(row)}.{_others(rows)} {GATE_NOTES.get(row['gate'], '')}"
        )
        headline = f"{say.subject(rows)} began to fail {say.place(rows)}."
        severity: Severity = "problem" if row["gate"] == "fail" else "warning"
        yield Finding(severity, headline, detail.strip(), say.next_step(rows))
    for status, headline, step in (
        ("stopped", "stopped reporting while others went on", "Check its job, or whether it was renamed."),
        ("flaky", "failed in the newest run, as happens often", "Fix the cause: it can hide a real failure."),
        ("never worked", "failed in every run", "Fix it, or stop running it."),
    ):
        if len(rows := outages[outages["status"] == status]):
            row = rows.iloc[0]
            last = say.place(rows.assign(commit_before="", commit_after=rows["commit_before"]))
            story = f"last ran {last}" if status == "stopped" else f"failed with {say.quoted_error(row)}"
            detail = f"{_it(rows)} {story}.{_others(rows)}"
            yield Finding("warning", f"{say.subject(rows)} {headline}.", detail, step)


def _blind_spots(series: pd.DataFrame) -> Iterator[Finding]:
    if len(short := series[~series["checked"] & (series["runs"] > 0)]):
        yield Finding(
            "info" if series["checked"].any() else "warning",
            f"{count(len(short), 'series')} had too few runs to check.",
            f"A change needs {MIN_RUNS} runs to show, and there are fewer of {listing(short['series'])}.",
            "Record more runs, or set two sets of results side by side with perfutils compare.",
        )
    if len(noisy := series[series["checked"] & series["main"] & (series["noise_pct"] >= _NOISY_PCT)]):
        row = noisy.loc[noisy["noise_pct"].idxmax()]
        yield Finding(
            "warning",
            f"Noise can hide a large regression in {say.subject(noisy)}.",
            f"In {row['series']} the noise is {percent(row['noise_pct'])}, so a new change under about "
            f"{percent(_SURE_SIGMAS * row['noise_pct'])} may take many runs to show.",
            "Measure on a quieter machine, or more often. perfutils stability says how often.",
        )


def _event(rows: pd.DataFrame, causes: pd.DataFrame) -> Finding:
    rows = _on_their_own(rows)
    row, operators = rows.iloc[0], _causes_of(rows.iloc[0], causes)
    operator = first_operator(operators)
    size = say.size(row) if say.is_one_benchmark(rows) else "together"
    ending = ", and recovered" if row["recovered"] else f", led by {operator['op']}" if operator else ""
    headline = f"{say.subject(rows)} {row['verdict']} {size} {say.place(rows)}{ending}."

    change, low, high = (percent(row[name], signed=True) for name in ("change_pct", "ci_low_pct", "ci_high_pct"))
    interval = f" ({change}, 95% interval {low} to {high})" if row["before"] else ""
    names = rows["metric" if say.is_one_benchmark(rows) else "series"]
    others = [f"{name} {percent(pct, signed=True)}" for name, pct in zip(names, rows["change_pct"], strict=True)][1:]
    suspects = [short_commit(commit) for commit in say.suspects(rows)]
    sentences = [
        f"{_it(rows)} went {say.move(row)}{interval}, {count(row['runs_since'], 'run')} ago.",
        cause_sentence(operators),
        f"With it: {listing(others)}." if others else "",
        f"It may have begun at any of {listing(suspects, 5)}." if len(suspects) > 1 else "",
        f"Also changed here: {shorten(say.short_hashes(row['context_change']), 300)}." if row["context_change"] else "",
        f"It came back at {short_commit(row['recovered_at'])}." if row["recovered_at"] else "",
        GATE_NOTES.get(row["gate"], ""),
    ]
    detail = " ".join(filter(None, sentences))
    if row["gate"] in ("", "recovered", "accepted"):
        return Finding("info" if row["gate"] else "good", headline, detail)
    return Finding(
        "warning" if row["gate"] in ("weak", "start-up") else "problem", headline, detail, say.next_step(rows)
    )


def _lasting(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["verdict"] == "regressed") & ~rows["recovered"]]


def _first_event(changes: pd.DataFrame) -> pd.DataFrame:
    return _on_their_own(changes[changes["event"] == changes["event"].iloc[0]])


def _on_their_own(rows: pd.DataFrame) -> pd.DataFrame:
    """Some of an event's changes. If they agree on a commit, it is theirs, whatever the event's others say."""
    agree = rows["commit_after"].nunique() == 1 and rows["event_commit"].iloc[0]
    return rows.assign(event_commit=rows["commit_after"]) if agree else rows


def _improvements(changes: pd.DataFrame) -> pd.DataFrame:
    return changes[(changes["verdict"] == "improved") & ~changes["is_recovery"]]


def _causes_of(change: pd.Series, causes: pd.DataFrame) -> pd.DataFrame:
    return causes[(causes["series"] == change["series"]) & (causes["runs_since"] == change["runs_since"])]


def _it(rows: pd.DataFrame) -> str:
    """The first row's series, after a headline that may have named it already."""
    return "It" if say.is_one_benchmark(rows) else rows["series"].iloc[0]


def _others(rows: pd.DataFrame) -> str:
    others = rows.drop_duplicates(IDENTITY)["series"][1:]
    return f" Likewise {listing(others, 2)}." if len(others) else ""
