"""What a comparison means for the change under review."""

import math
from typing import Any

import pandas as pd

from perfutils.report.finding import Finding, Severity
from perfutils.report.findings.changes import blame, cause_sentence, first_operator
from perfutils.report.findings.gate import EXCUSES, guessed_directions
from perfutils.report.findings.phrases import MOST, each_then_rest, interval, subject
from perfutils.stats.compare.verdicts import fails_more, geometric_means
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.verdicts import VERDICTS
from perfutils.words import count, listing, percent, quantity, short_commit, shorten

MOVED = VERDICTS[:3]


def compare_answer(
    comparison: pd.DataFrame, causes: pd.DataFrame, failures: pd.DataFrame, tolerance_pct: float, rules: Rules = RULES
) -> str:
    """Whether the candidate is slower, from the tables of `compare_runs`, `compare_causes` and `compare_failures`."""
    sentences, counts = [], comparison["verdict"].value_counts()
    if len(new := failures[failures["status"] == "new"]):
        sentences.append(f"The candidate newly fails on {listing(new['series'], 2)}.")
    if comparison.empty:
        return " ".join([*sentences, "No series has a value on both sides, so no speed can be compared."])
    if "regressed" not in counts:
        sentences.append(
            "No regression was found." if {"inconclusive", "changed"} & set(counts.index) else "Nothing regressed."
        )
    for row in comparison[comparison["verdict"].isin(MOVED)].drop_duplicates("verdict").itertuples():
        changed = row.candidate_commit not in ("", row.baseline_commit)
        place = f" at commit {short_commit(row.candidate_commit)}" if changed else ""
        because = blame(causes[causes["series"] == row.series])
        sentences.append(f"{row.series} {row.verdict} {_size(row)}{place}, {_values(row)}.{because}")
    tolerances = comparison.loc[comparison["verdict"] == "equivalent", "tolerance_pct"]
    within = percent(tolerances.max()) if tolerances.nunique() == 1 else "their tolerances"
    open_ = {"inconclusive": "inconclusive", "equivalent": f"unchanged to within {within}"}
    if len(comparison) > 1:
        parts = [
            f"{n:,} {'is' if n == 1 else 'are'} {open_[verdict]}" if verdict in open_ else f"{n:,} {verdict}"
            for verdict in VERDICTS
            if (n := counts.get(verdict))
        ]
        whole = f"All {parts[0].replace(' ', ' series ', 1)}."
        sentences.append(f"Of {len(comparison):,} series, {listing(parts, 5)}." if len(parts) > 1 else whole)
    elif (row := next(comparison.itertuples())).verdict in open_:
        change = percent(row.change_pct, signed=True)
        sentences.append(f"{row.series} measured {change} ({_values(row)}) and is {open_[row.verdict]}.")
    for mean in geometric_means(comparison).head(1).query("series > 1").itertuples():
        verdicts = set(comparison.loc[comparison["metric"] == mean.metric, "verdict"])
        doubt = "" if verdicts & set(MOVED) or abs(mean.change_pct) <= tolerance_pct else ", which may be noise"
        sentences.append(
            f"The geometric mean of {mean.metric} moved by {percent(mean.change_pct, signed=True)}{doubt}."
        )
    if (comparison["basis"] == "threshold").all():
        sentences.append(
            f"With fewer than {rules.min_runs} runs a side, only changes over {percent(rules.threshold_pct)} count."
        )
    return " ".join(sentences)


def banner(comparison: pd.DataFrame, checks: pd.DataFrame) -> tuple[Severity, str]:
    """The severity and the words of the page's banner."""
    found = (
        comparison["verdict"].value_counts().reindex(["regressed", "inconclusive", "changed", "improved"], fill_value=0)
    )
    parts = [f"{count(number, 'series')} {verdict}" for verdict, number in found.items() if number]
    counted = checks["outcome"][checks["excuse"] == ""].value_counts()
    if broken := counted.get("failure"):
        return "problem", f"Failing: {listing([count(broken, 'new failure'), *parts], 5)}."
    if over := counted.get("over budget"):
        return "problem", f"Over budget: {listing([count(over, 'series'), *parts], 5)}."
    if counted.get("regression"):
        return "problem", f"Worse: {listing(parts)}."
    if found["regressed"] or (checks["outcome"] == "failure").any():
        return "warning", f"Worse, but only where it is accepted or not gated: {listing(parts) or 'a new failure'}."
    if found["inconclusive"] or found["changed"] or comparison.empty:
        return "info", f"No regression is shown, but not all is decided: {listing(parts) or 'nothing was compared'}."
    return "good", f"Better: {listing(parts)}." if parts else "No change beyond the tolerance."


def compare_figures(comparison: pd.DataFrame, failures: pd.DataFrame) -> dict[str, str]:
    """The headline numbers: the count of each verdict, new failures, and the main metric's geometric mean."""
    figures = {verdict.capitalize(): f"{(comparison['verdict'] == verdict).sum():,}" for verdict in VERDICTS}
    figures = {name: figure for name, figure in figures.items() if (name, figure) != ("Changed", "0")}
    figures["New failures"] = f"{(failures['status'] == 'new').sum():,}"
    for mean in geometric_means(comparison).head(1).itertuples():
        figures["Geometric mean"] = percent(mean.change_pct, signed=True)
    return figures


def compare_digest(comparison: pd.DataFrame) -> pd.DataFrame:
    """The comparison as a short table of text for a pull request: values with their units, changes with intervals."""
    rows = [
        {
            "series": row.series,
            "baseline": quantity(row.baseline, row.unit),
            "candidate": quantity(row.candidate, row.unit),
            "change": percent(row.change_pct, signed=True),
            "95% interval": interval(row.ci_low_pct, row.ci_high_pct, None),
            "verdict": row.verdict + (", worth a rerun" if row.worth_rerun else ""),
            "basis": row.basis,
        }
        for row in comparison.itertuples()
    ]
    return pd.DataFrame(rows)


def failed_runs(failures: pd.DataFrame) -> list[Finding]:
    """Benchmarks that newly fail, still fail, or are fixed."""

    def describe(row: Any) -> Finding:
        before = "The baseline did not run it"
        if row.baseline_runs:
            before = f"The baseline failed in {row.baseline_failures or 'none'} of {row.baseline_runs:,}"
        return Finding(
            "problem",
            f"{row.series} now fails in {row.candidate_failures:,} of {count(row.candidate_runs, 'run')}.",
            f"{before}. The error: {shorten(row.candidate_error, 300)}",
            "Fix the failure, or rerun if the machine was at fault.",
        )

    new, old, fixed = (failures[failures["status"] == status] for status in ("new", "still failing", "fixed"))
    found = each_then_rest(list(new.itertuples()), describe, "new failure", "Failures")
    found += [
        Finding(
            "warning",
            f"{row.series} fails in {row.candidate_failures:,} of {count(row.candidate_runs, 'run')}, against "
            f"{row.baseline_failures:,} of {row.baseline_runs:,} in the baseline.",
            f"With so few runs that may be chance. The error: {shorten(row.candidate_error, 300)}",
            "Record more runs, or make this fail the gate with --fail-on inconclusive.",
        )
        for row in fails_more(failures).head(MOST).itertuples()
    ]
    if len(old):
        found.append(
            Finding("info", f"{count(len(old), 'benchmark')} failed on both sides.", f"{listing(old['series'])}.")
        )
    if len(fixed):
        found.append(
            Finding("good", f"The candidate fixes {count(len(fixed), 'failure')}.", f"{listing(fixed['series'])}.")
        )
    return found


def missing_series(unpaired: pd.DataFrame) -> list[Finding]:
    """Series that only one side ran."""
    found = []
    if len(gone := unpaired[unpaired["only_in"] == "baseline"]):
        headline = f"The candidate did not run {count(len(gone), 'series')} that the baseline has."
        advice = "A regression there would go unseen. To make this fail the gate, pass --fail-on missing."
        found.append(Finding("warning", headline, f"Missing: {listing(gone['series'])}.", advice))
    if len(added := unpaired[unpaired["only_in"] == "candidate"]):
        headline = f"The candidate has {count(len(added), 'series')} with no baseline."
        found.append(Finding("info", headline, f"New: {listing(added['series'])}."))
    return found


def changed_context(context: pd.DataFrame) -> list[Finding]:
    """Differences between the sides other than the code, such as the host."""
    detail = f"What differs: {listing((shorten(text, 300) for text in context['difference']), 2)}."
    advice = "Unless that is the change under test, run both sides on one machine with the same software."
    return [Finding("warning", "The two sides differ in their context.", detail, advice)] if len(context) else []


def regressions(comparison: pd.DataFrame, causes: pd.DataFrame, checks: pd.DataFrame) -> list[Finding]:
    """Each regression with the operator behind it, those that fail the gate first."""
    excuses = checks.loc[checks["outcome"] == "regression", ["series", "excuse"]]
    rows = comparison.merge(excuses).sort_values("excuse", key=lambda excuse: excuse != "", kind="stable")
    return each_then_rest(
        list(rows.itertuples()), lambda row: _change(row, causes, row.excuse), "regression", "Comparison"
    )


def improvements(comparison: pd.DataFrame, causes: pd.DataFrame) -> list[Finding]:
    """Each improvement with the operator behind it."""
    rows = list(comparison[comparison["verdict"] == "improved"].itertuples())
    return each_then_rest(rows, lambda row: _change(row, causes), "improvement", "Comparison")


def unknown_directions(comparison: pd.DataFrame) -> list[Finding]:
    """Metrics that moved, where it is only a guess that lower is better."""
    return guessed_directions(comparison[comparison["verdict"].isin(MOVED)])


def worth_a_rerun(comparison: pd.DataFrame) -> list[Finding]:
    """Changes that would count, but for the number of series or the chance of a spike."""
    rows = comparison[comparison["worth_rerun"]]
    doubt = f"That would count alone, but among {len(comparison):,} series, chance alone makes some look changed."
    if (rows["basis"] == "history").any():
        doubt = "That is beyond the usual noise, but with so few runs a spike would look the same."
    advice = "Run both sides again, and compare just those with --models."
    found = Finding(
        "warning", f"{subject(rows, 'is', 'are')} worth a rerun.", f"As measured: {_changed(rows)}. {doubt}", advice
    )
    return [found] if len(rows) else []


def noisy_series(comparison: pd.DataFrame) -> list[Finding]:
    """Series that were tested and stay inconclusive, with the runs that would settle them."""
    rows = comparison.query("verdict == 'inconclusive' and not worth_rerun and basis != 'threshold'")
    if (rows := rows.dropna(subset="runs_needed")).empty:
        return []
    needed = int(rows["runs_needed"].quantile(0.5, interpolation="higher"))
    return [
        Finding(
            "info",
            f"{subject(rows, 'is', 'are')} too noisy to call with these runs.",
            f"As measured: {_changed(rows)}.",
            f"Record about {needed:,} runs a side{' to settle half of them' if len(rows) > 1 else ''}, "
            "use a quieter machine, or raise --tolerance-pct.",
        )
    ]


def spikes(comparison: pd.DataFrame) -> list[Finding]:
    """Series in which a run was so much slower than the others that it was counted as an ordinary slow one."""
    rows = comparison[comparison["spikes"] > 0]
    detail = (
        f"{count(int(rows['spikes'].sum()), 'run')} lay far above the rest. In the means, the next slowest "
        "run stands in."
    )
    advice = "If the code is slow now and then by itself, record more runs, or compare a percentile."
    return [Finding("info", f"{subject(rows, 'has a spike', 'have spikes')}.", detail, advice)] if len(rows) else []


def few_runs(comparison: pd.DataFrame, rules: Rules = RULES) -> list[Finding]:
    """Series that had no evidence of their noise, and so only a threshold."""
    if (rows := comparison[comparison["basis"] == "threshold"]).empty:
        return []
    return [
        Finding(
            "warning",
            f"{subject(rows, 'is', 'are')} judged by a rule of thumb, with fewer than {rules.min_runs} runs on a side.",
            "The samples of one run say little about the next run, so only a change of more than "
            f"{percent(rules.threshold_pct)} that is clear of both sides' samples gets a verdict.",
            f"Record {rules.min_runs} or more runs a side, "
            f"or pass a --store that has {rules.min_history} or more earlier runs.",
        )
    ]


def coarse_timers(comparison: pd.DataFrame, step_pct: float = 5) -> list[Finding]:
    """Series with no change, whose values come in steps of `step_pct` or more."""
    rows = comparison[~comparison["verdict"].isin(MOVED) & (comparison["baseline"] != 0)]
    if (rows := rows[rows["timer_step"] >= step_pct / 100 * rows["baseline"].abs()]).empty:
        return []
    return [
        Finding(
            "info",
            f"{subject(rows, 'is', 'are')} measured too coarsely to show a small change.",
            f"The values of {listing(rows['series'])} come in steps of {step_pct:g}% or more, "
            "and a change of one step never counts.",
            "Time a batch of inferences, or report more digits.",
        )
    ]


def _change(row: Any, causes: pd.DataFrame, excuse: str = "") -> Finding:
    own = causes[causes["series"] == row.series]
    op = first_operator(own).get("op")
    headline = f"{row.series} {row.verdict} {_size(row)}" + (f", led by {op}." if op else ".")
    sentences = [f"It went {_values(row)}.", _evidence(row), cause_sentence(own), EXCUSES.get(excuse)]
    detail = " ".join(filter(None, sentences))
    if row.verdict == "improved":
        return Finding("good", headline, detail)
    advice = "Profile both sides, and find the operator with perfutils profile-diff."
    if len(own):
        advice = f"Look at what the candidate does to {op}." if op else "Check the machine and the runtime's settings."
    return Finding("warning" if excuse else "problem", headline, detail, advice)


def _evidence(row: Any) -> str:
    runs = f"{count(row.baseline_runs, 'run')} against {row.candidate_runs:,}"
    if row.basis == "threshold":
        return f"With {runs} there is no interval, but the two sides' samples are well apart."
    if not (ends := interval(row.ci_low_pct, row.ci_high_pct, None)):
        return ""
    if row.basis == "runs":
        return f"The 95% interval, from {runs}, is {ends}."
    return f"The 95% interval, from its history, is {ends}, which is far beyond its usual spikes."


def _values(row: Any) -> str:
    return f"from {quantity(row.baseline, row.unit)} to {quantity(row.candidate, row.unit)}"


def _size(row: Any) -> str:
    """A change from zero has no percentage."""
    if math.isinf(row.change_pct):
        return f"by {quantity(abs(row.candidate), row.unit)}"
    return percent(abs(row.change_pct))


def _changed(rows: pd.DataFrame) -> str:
    if len(rows) == 1:  # The headline has its name.
        return percent(rows["change_pct"].iloc[0], signed=True)
    return listing(f"{row.series} {percent(row.change_pct, signed=True)}" for row in rows.itertuples())
