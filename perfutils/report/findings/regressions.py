"""What to tell a reader about a history. The frames come from `judge_alerts` and the `list_` functions of `stats`."""

import shlex
from typing import Any

import pandas as pd

from perfutils.report.finding import Finding
from perfutils.report.findings import changes as say
from perfutils.report.findings.changes import cause_sentence, first_operator
from perfutils.report.findings.gate import EXCUSES, SEVERITY, guessed_directions
from perfutils.report.findings.phrases import each_then_rest, interval
from perfutils.results import IDENTITY
from perfutils.stats.regressions.series import MIN_HISTORY_RUNS
from perfutils.words import count, listing, percent, short_commit, shorten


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
    failed = outages[outages["status"] == "began to fail"]
    suspicious = unconfirmed[unconfirmed["verdict"] == "regressed"]
    kinds = {
        "regressed": lasting,
        "began to fail": failed,
        "drifted for the worse": _lasting(drifts),
        "had a bad newest run": suspicious,
        "regressed but recovered": changes[changes["recovered"]],
        "improved": pd.concat([_improvements(changes), drifts[drifts["verdict"] == "improved"]]),
        "moved in no known direction": changes[(changes["verdict"] == "changed") & ~changes["is_recovery"]],
        "never worked": outages[outages["status"] == "never worked"],
        "stopped reporting": outages[outages["status"] == "stopped"],
        "had too few runs to check": series[~series["checked"] & (series["runs"] > 0) & checked],
    }
    counts = [f"{rows['series'].nunique():,} {predicate}" for predicate, rows in kinds.items() if len(rows)]
    if len(lasting):
        worst, place = lasting.iloc[0], say.place(_first_event(lasting))
        opening = f"{worst['series']} regressed {say.size(worst)} {place}, {say.move(worst)}."
        opening += say.blame(_causes_of(worst, causes))
    elif bad := [*new_failures(failed), *drift(_lasting(drifts)), *unconfirmed_runs(suspicious)]:
        opening = bad[0].headline
    elif not checked and (dead := other_outages(kinds["never worked"])):
        opening = dead[0].headline
    elif not checked:
        opening = f"Too little history to tell: a change needs {MIN_HISTORY_RUNS} runs of a series."
    elif good := [*recoveries(changes, causes), *improvements(changes, causes), *drift(drifts)]:
        opening = f"No regression has lasted. {good[0].headline}"
    else:
        longest = count(series["runs"].max(), "run")
        opening = f"Nothing regressed in {count(series['checked'].sum(), 'series')} of up to {longest}."
    if not counts or len(series) == len(counts) == 1:
        return opening
    return f"{opening} Of {count(len(series), 'series')}, {listing(counts, len(counts))}."


def regressions_figures(series: pd.DataFrame, changes: pd.DataFrame, causes: pd.DataFrame) -> dict[str, str]:
    """The headline numbers."""
    lasting = _lasting(changes)
    checked = series["checked"].sum()
    figures = {"Series regressed": f"{lasting['series'].nunique():,} of {checked:,}" if checked else "not checked"}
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


def regressions(changes: pd.DataFrame, causes: pd.DataFrame) -> list[Finding]:
    """Each event after which series stayed worse."""
    return _events(_lasting(changes), causes, "regression")


def recoveries(changes: pd.DataFrame, causes: pd.DataFrame) -> list[Finding]:
    """Each event after which series were worse, and came back."""
    return _events(changes[changes["recovered"]], causes, "recovered regression")


def improvements(changes: pd.DataFrame, causes: pd.DataFrame) -> list[Finding]:
    """Each event after which series were better than before."""
    return _events(_improvements(changes), causes, "improvement")


def unknown_directions(series: pd.DataFrame, changes: pd.DataFrame, drifts: pd.DataFrame) -> list[Finding]:
    """Metrics that moved, where it is only a guess that lower is better."""
    return guessed_directions(pd.concat([changes, drifts]).merge(series[["series", "direction_known"]]))


def machine_episodes(episodes: pd.DataFrame) -> list[Finding]:
    """Stretches in which most of a suite moved together and came back."""

    def describe(row: Any) -> Finding:
        way = "slower" if row.change_pct > 0 else "faster"
        machine = f" on {row.device}" if row.device else ""
        since = "" if pd.isna(row.time) else f" from {row.time:%Y-%m-%d}"
        ends = f", measuring {short_commit(row.first_commit)} to {short_commit(row.last_commit)}" * bool(
            row.first_commit
        )
        return Finding(
            "info",
            f"Most of the suite{machine} ran {way} together for a while, and came back. No commit is blamed.",
            f"The typical one of {count(row.series, 'series')} was {percent(abs(row.change_pct))} {way} for "
            f"{count(row.commits, 'commit' if row.first_commit else 'run')}{since}{ends}. That points to the machine.",
            "Look at what else the machine was doing then.",
        )

    return each_then_rest(list(episodes.itertuples()), describe, "episode", "Episodes", most=2)


def drift(drifts: pd.DataFrame) -> list[Finding]:
    """Slow slopes, and small steps that add up."""

    def describe(row: pd.Series) -> Finding:
        first, last = short_commit(row["commit_before"]), short_commit(row["commit_after"])
        between = f", between commits {first} and {last}" if first and last and first != last else ""
        way = {"regressed": " for the worse", "improved": " for the better"}.get(row["verdict"], "")
        headline = f"{row['series']} drifted {say.size(row)}{way} over {count(row['runs'], 'run')}."
        detail = f"It went {say.move(row)}{between}, with no one step to blame."
        if row["verdict"] != "regressed" or row["recovered"]:
            return Finding("info", headline, detail + " It has since come back." * row["recovered"])
        step = "Run the old code again. If it is now as bad, the machine has changed; if not, many small costs add up."
        step += f" If that is meant, pass --accept {shlex.quote(first)}." if first and row["gate"] == "fail" else ""
        detail = f"{detail} {EXCUSES.get(row['gate'], '')}".strip()
        return Finding(SEVERITY.get(row["gate"], "warning"), headline, detail, step)

    return each_then_rest([row for _, row in drifts.iterrows()], describe, "drift", "Drift")


def unconfirmed_runs(unconfirmed: pd.DataFrame) -> list[Finding]:
    """One finding for the series whose newest runs look worse, and one for those that look better."""
    found = []
    for verdict, rows in unconfirmed.groupby("verdict", sort=False):
        row, way = rows.iloc[0], {"regressed": "worse", "improved": "better"}.get(str(verdict), "lower")
        commit = f" at commit {short_commit(row['commit'])}" if row["commit"] else ""
        found.append(
            Finding(
                "warning" if way == "worse" else "info",
                f"Unconfirmed: the newest run of {say.subject(rows)} is far {way} than usual.",
                f"{_it(rows)} went {say.move(row)}{commit}. That may be a spike: a new level takes three runs.",
                f"Rerun it {'once' if row['runs'] > 1 else 'twice'}.",
            )
        )
    return found


def new_failures(outages: pd.DataFrame) -> list[Finding]:
    """Series that worked and now fail, by the commit at which they began to."""

    def describe(rows: pd.DataFrame) -> Finding:
        row = rows.iloc[0]
        detail = (
            f"{_it(rows)} has {count(row['runs_since'], 'failure')} in a row, "
            f"the first with {say.quoted_error(row)}.{_others(rows)} {EXCUSES.get(row['gate'], '')}"
        )
        headline = f"{say.subject(rows)} began to fail {say.place(rows)}."
        severity = SEVERITY.get(row["gate"], "warning")
        return Finding(severity, headline, detail.strip(), say.next_step(rows), row.get("commit_url", ""))

    groups = outages[outages["status"] == "began to fail"].groupby(["commit_after", "gate"], sort=False)
    return each_then_rest([rows for _, rows in groups], describe, "failure", "Outages")


def other_outages(outages: pd.DataFrame) -> list[Finding]:
    """Series that stopped reporting, fail often, or never worked."""
    found = []
    for status, headline, step in (
        ("stopped", "stopped reporting while others went on", "Check its job, or whether it was renamed."),
        ("flaky", "failed in the newest run, as happens often", "Fix the cause: it can hide a real failure."),
        ("never worked", "failed in every run", "Fix it, or stop running it."),
    ):
        if len(rows := outages[outages["status"] == status]):
            row = rows.iloc[0]
            last = say.place(rows.assign(commit_before="", commit_after=rows["commit_before"], suspects=""))
            story = f"last ran {last}" if status == "stopped" else f"failed with {say.quoted_error(row)}"
            detail = f"{_it(rows)} {story}.{_others(rows)}"
            found.append(Finding("warning", f"{say.subject(rows)} {headline}.", detail, step))
    return found


def short_histories(series: pd.DataFrame) -> list[Finding]:
    """Series with too few runs to show a change."""
    short = series[~series["checked"] & (series["runs"] > 0)]
    found = Finding(
        "info" if series["checked"].any() else "warning",
        f"{count(len(short), 'series')} had too few runs to check.",
        f"A change needs {MIN_HISTORY_RUNS} runs to show, and there are fewer of {listing(short['series'])}.",
        "Record more runs, or set two sets of results side by side with perfutils compare.",
    )
    return [found] if len(short) else []


def noisy_series(series: pd.DataFrame, noise_pct: float = 10) -> list[Finding]:
    """Main metrics whose noise is `noise_pct` or more. A change of four times the noise shows within five runs."""
    if (noisy := series[series["checked"] & series["main"] & (series["noise_pct"] >= noise_pct)]).empty:
        return []
    row = noisy.loc[noisy["noise_pct"].idxmax()]
    return [
        Finding(
            "warning",
            f"Noise can hide a large regression in {say.subject(noisy)}.",
            f"In {row['series']} the noise is {percent(row['noise_pct'])}, so a new change under about "
            f"{percent(4 * row['noise_pct'])} may take many runs to show.",
            "Measure on a quieter machine, or more often. perfutils stability says how often.",
        )
    ]


def _events(changes: pd.DataFrame, causes: pd.DataFrame, noun: str) -> list[Finding]:
    def describe(event: int) -> Finding:
        return _event(changes[changes["event"] == event], causes)

    return each_then_rest(list(changes["event"].unique()), describe, noun, "Changes")


def _event(rows: pd.DataFrame, causes: pd.DataFrame) -> Finding:
    rows = _on_their_own(rows)
    row, operators = rows.iloc[0], _causes_of(rows.iloc[0], causes)
    operator = first_operator(operators)
    size = say.size(row) if say.is_one_benchmark(rows) else "together"
    ending = ", and recovered" if row["recovered"] else f", led by {operator['op']}" if operator else ""
    headline = f"{say.subject(rows)} {row['verdict']} {size} {say.place(rows)}{ending}."

    sizes = filter(None, [percent(row["change_pct"], signed=True), interval(row["ci_low_pct"], row["ci_high_pct"])])
    by = f" ({', '.join(sizes)})" if row["before"] else ""
    names = rows["metric" if say.is_one_benchmark(rows) else "series"]
    others = [f"{name} {percent(pct, signed=True)}" for name, pct in zip(names, rows["change_pct"], strict=True)][1:]
    suspects = [short_commit(commit) for commit in say.suspects(rows)]
    sentences = [
        f"{_it(rows)} went {say.move(row)}{by}, {count(row['runs_since'], 'run')} ago.",
        "That is too far beyond its past spikes to wait for more runs." if row["runs_after"] < 3 else "",
        f"It took several commits, up to {short_commit(row['reached_at'])}."
        if row["commit_after"] in row["short_at"].split()
        else "",
        f'The commit is "{shorten(row["commit_subject"], 120)}".' if row.get("commit_subject") else "",
        cause_sentence(operators),
        f"With it: {listing(others)}." if others else "",
        f"It may have begun at any of {listing(suspects, 5)}." if len(suspects) > 1 else "",
        f"Also changed here: {shorten(say.short_hashes(row['context_change']), 300)}." if row["context_change"] else "",
        f"It came back at {short_commit(row['recovered_at'])}." if row["recovered_at"] else "",
        EXCUSES.get(row["gate"], ""),
    ]
    detail = " ".join(filter(None, sentences))
    severity = SEVERITY.get(row["gate"], "warning")
    step = say.next_step(rows) if severity in ("problem", "warning") else ""
    return Finding(severity, headline, detail, step, row.get("commit_url", ""))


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
