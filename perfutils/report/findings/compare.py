"""What a comparison means for the change under review."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from perfutils.report.finding import Finding, Severity
from perfutils.report.findings.changes import GATE_NOTES, blame, cause_sentence, first_operator
from perfutils.stats.checks import is_start_up
from perfutils.stats.compare.verdicts import MIN_HISTORY, THRESHOLD_PCT, VERDICTS, geometric_means
from perfutils.stats.intervals import MIN_RUNS
from perfutils.stats.stability import COARSE_PCT
from perfutils.words import count, listing, percent, quantity, short_commit, shorten

NAMED = 5  # Regressions, improvements or failures that get a finding of their own. The rest share one.


def compare_answer(comparison: pd.DataFrame, causes: pd.DataFrame, failures: pd.DataFrame, tolerance_pct: float) -> str:
    """Whether the candidate is slower, from the tables of `compare_runs`, `compare_causes` and `compare_failures`."""
    sentences, counts = [], comparison["verdict"].value_counts()
    if len(new := failures[failures["status"] == "new"]):
        sentences.append(f"The candidate newly fails on {listing(new['series'], 2)}.")
    if comparison.empty:
        return " ".join([*sentences, "No series has a value on both sides, so no speed can be compared."])
    if "regressed" not in counts:
        sentences.append("No regression was found." if "inconclusive" in counts else "Nothing regressed.")
    for row in comparison[comparison["verdict"].isin(VERDICTS[:2])].drop_duplicates("verdict").itertuples():
        changed = row.candidate_commit not in ("", row.baseline_commit)
        place = f" at commit {short_commit(row.candidate_commit)}" if changed else ""
        because = blame(causes[causes["series"] == row.series])
        sentences.append(f"{row.series} {row.verdict} {_size(row)}{place}, {_values(row)}.{because}")
    open_ = {"inconclusive": "inconclusive", "equivalent": f"unchanged to within {percent(tolerance_pct)}"}
    if len(comparison) > 1:
        parts = [
            f"{n:,} {'is' if n == 1 else 'are'} {open_[verdict]}" if verdict in open_ else f"{n:,} {verdict}"
            for verdict in VERDICTS
            if (n := counts.get(verdict))
        ]
        whole = f"All {parts[0].replace(' ', ' series ', 1)}."
        sentences.append(f"Of {len(comparison):,} series, {listing(parts)}." if len(parts) > 1 else whole)
    elif (row := next(comparison.itertuples())).verdict in open_:
        change = percent(row.change_pct, signed=True)
        sentences.append(f"{row.series} measured {change} ({_values(row)}) and is {open_[row.verdict]}.")
    for mean in geometric_means(comparison).head(1).query("series > 1").itertuples():
        verdicts = set(comparison.loc[comparison["metric"] == mean.metric, "verdict"])
        doubt = "" if verdicts & set(VERDICTS[:2]) or abs(mean.change_pct) <= tolerance_pct else ", which may be noise"
        sentences.append(
            f"The geometric mean of {mean.metric} moved by {percent(mean.change_pct, signed=True)}{doubt}."
        )
    if (comparison["basis"] == "threshold").all():
        sentences.append(f"With fewer than {MIN_RUNS} runs a side, only changes over {percent(THRESHOLD_PCT)} count.")
    return " ".join(sentences)


def compare_figures(comparison: pd.DataFrame, failures: pd.DataFrame) -> dict[str, str]:
    """The headline numbers: the count of each verdict, new failures, and the main metric's geometric mean."""
    figures = {verdict.capitalize(): f"{(comparison['verdict'] == verdict).sum():,}" for verdict in VERDICTS}
    figures["New failures"] = f"{(failures['status'] == 'new').sum():,}"
    for mean in geometric_means(comparison).head(1).itertuples():
        figures["Geometric mean"] = percent(mean.change_pct, signed=True)
    return figures


def compare_findings(
    comparison: pd.DataFrame,
    causes: pd.DataFrame,
    failures: pd.DataFrame,
    unpaired: pd.DataFrame,
    context: pd.DataFrame,
) -> list[Finding]:
    """Failures, other differences between the sides, changes with the operator behind each, and what is still open."""
    return [
        *_failures(failures),
        *_differences(unpaired, context),
        *_changes(comparison, "regressed", causes),
        *_changes(comparison, "improved", causes),
        *_doubts(comparison),
    ]


def compare_digest(comparison: pd.DataFrame) -> pd.DataFrame:
    """The comparison as a short table of text for a pull request: values with their units, changes with intervals."""
    rows = [
        {
            "series": row.series,
            "baseline": quantity(row.baseline, row.unit),
            "candidate": quantity(row.candidate, row.unit),
            "change": percent(row.change_pct, signed=True),
            "95% interval": _interval(row),
            "verdict": row.verdict + (", worth a rerun" if row.worth_rerun else ""),
            "basis": row.basis,
        }
        for row in comparison.itertuples()
    ]
    return pd.DataFrame(rows)


def compare_gate(comparison: pd.DataFrame, failures: pd.DataFrame) -> tuple[bool, str]:
    """Whether the candidate is free of regressions and new failures, and why."""
    worse, new = comparison[comparison["verdict"] == "regressed"], failures[failures["status"] == "new"]
    excused = is_start_up(worse, comparison["metric"])
    reasons = [
        f"{count(len(rows), noun)}: {listing(rows['series'])}."
        for rows, noun in ((worse[~excused], "regression"), (new, "new failure"))
        if len(rows)
    ]
    if reasons:
        return False, " ".join(reasons)
    open_ = (comparison["verdict"] == "inconclusive").sum()
    doubt = f", though {open_:,} could not be decided" if open_ else ""
    reason = f"No regression and no new failure in {count(len(comparison), 'series')}{doubt}."
    return True, f"{reason} Not counted: {excused.sum():,} in start-up times." if excused.any() else reason


def _changes(comparison: pd.DataFrame, verdict: str, causes: pd.DataFrame) -> Iterator[Finding]:
    rows, worse = comparison[comparison["verdict"] == verdict], verdict == "regressed"
    rows = rows.assign(excused=is_start_up(rows, comparison["metric"]) & worse).sort_values("excused", kind="stable")
    named = len(rows) if len(rows) <= NAMED + 1 else NAMED
    for row in rows.head(named).itertuples():
        own = causes[causes["series"] == row.series]
        op = first_operator(own).get("op")
        headline = f"{row.series} {row.verdict} {_size(row)}" + (f", led by {op}." if op else ".")
        sentences = [
            f"It went {_values(row)}.",
            _evidence(row),
            cause_sentence(own),
            GATE_NOTES["start-up"] * row.excused,
        ]
        advice = "Profile both sides, and find the operator with perfutils profile-diff."
        if len(own):
            advice = (
                f"Look at what the candidate does to {op}." if op else "Check the machine and the runtime's settings."
            )
        yield Finding(_severity(row), headline, " ".join(filter(None, sentences)), advice if worse else "")
    if len(rest := rows.iloc[named:]):
        yield Finding(_severity(rest.iloc[0]), f"{len(rest):,} more series {verdict}.", f"{_changed(rest)}.")


def _severity(row: Any) -> Severity:
    return "good" if row.verdict == "improved" else "warning" if row.excused else "problem"


def _doubts(comparison: pd.DataFrame) -> Iterator[Finding]:
    open_ = comparison[comparison["verdict"] == "inconclusive"]
    if len(rerun := open_[open_["worth_rerun"]]):
        yield Finding(
            "warning",
            f"{_subject(rerun)} worth a rerun.",
            f"As measured: {_changed(rerun)}. That would count alone, but among {len(comparison):,} series, "
            "chance alone makes about one in twenty look changed.",
            "Run both sides again, and compare just those with --models.",
        )
    if len(noisy := open_[~open_["worth_rerun"] & (open_["basis"] != "threshold") & open_["runs_needed"].notna()]):
        needed = int(noisy["runs_needed"].quantile(0.5, interpolation="higher"))
        yield Finding(
            "info",
            f"{_subject(noisy)} too noisy to call with these runs.",
            f"As measured: {_changed(noisy)}.",
            f"Record about {needed:,} runs a side{' to settle half of them' if len(noisy) > 1 else ''}, "
            "use a quieter machine, or raise --tolerance-pct.",
        )
    if len(thin := comparison[comparison["basis"] == "threshold"]):
        yield Finding(
            "warning",
            f"{_subject(thin)} judged by a rule of thumb, with fewer than {MIN_RUNS} runs on a side.",
            "The samples of one run say little about the next run, so only a change of more than "
            f"{percent(THRESHOLD_PCT)} that is clear of both sides' samples gets a verdict.",
            f"Record {MIN_RUNS} or more runs a side, or pass a --store that has {MIN_HISTORY} or more earlier runs.",
        )
    undecided = comparison[comparison["verdict"].isin(["inconclusive", "equivalent"]) & (comparison["baseline"] != 0)]
    if len(coarse := undecided[undecided["timer_step"] >= COARSE_PCT / 100 * undecided["baseline"].abs()]):
        yield Finding(
            "info",
            f"{_subject(coarse)} measured too coarsely to show a small change.",
            f"The values of {listing(coarse['series'])} come in steps of {COARSE_PCT:g}% or more, "
            "and a change of one step never counts.",
            "Time a batch of inferences, or report more digits.",
        )


def _differences(unpaired: pd.DataFrame, context: pd.DataFrame) -> Iterator[Finding]:
    if len(gone := unpaired[unpaired["only_in"] == "baseline"]):
        headline = f"The candidate did not run {count(len(gone), 'series')} that the baseline has."
        advice = "Check that none was dropped or renamed by mistake: a regression there would go unseen."
        yield Finding("warning", headline, f"Missing: {listing(gone['series'])}.", advice)
    if len(added := unpaired[unpaired["only_in"] == "candidate"]):
        headline = f"The candidate has {count(len(added), 'series')} with no baseline."
        yield Finding("info", headline, f"New: {listing(added['series'])}.")
    if len(context):
        headline = "The two sides differ in their context."
        detail = f"What differs: {listing((shorten(text, 300) for text in context['difference']), 2)}."
        advice = "Unless that is the change under test, run both sides on one machine with the same software."
        yield Finding("warning", headline, detail, advice)


def _failures(failures: pd.DataFrame) -> Iterator[Finding]:
    new, old, fixed = (failures[failures["status"] == status] for status in ("new", "still failing", "fixed"))
    for row in new.head(NAMED).itertuples():
        before = "The baseline did not run it"
        if row.baseline_runs:
            before = f"The baseline failed in {row.baseline_failures or 'none'} of {row.baseline_runs:,}"
        yield Finding(
            "problem",
            f"{row.series} now fails in {row.candidate_failures:,} of {count(row.candidate_runs, 'run')}.",
            f"{before}. The error: {shorten(row.candidate_error, 300)}",
            "Fix the failure, or rerun if the machine was at fault.",
        )
    if len(rest := new.iloc[NAMED:]):
        yield Finding("problem", f"{count(len(rest), 'more new failure')}.", f"{listing(rest['series'])}.")
    if len(old):
        yield Finding("info", f"{count(len(old), 'benchmark')} failed on both sides.", f"{listing(old['series'])}.")
    if len(fixed):
        yield Finding("good", f"The candidate fixes {count(len(fixed), 'failure')}.", f"{listing(fixed['series'])}.")


def _evidence(row: Any) -> str:
    runs = f"{count(row.baseline_runs, 'run')} against {row.candidate_runs:,}"
    if row.basis == "threshold":
        return f"With {runs} there is no interval, but the two sides' samples are well apart."
    if not _interval(row):
        return ""
    if row.basis == "runs":
        return f"The 95% interval, from {runs}, is {_interval(row)}."
    return f"The 95% interval, from its history, is {_interval(row)}; with {runs}, a spike would look the same."


def _values(row: Any) -> str:
    return f"from {quantity(row.baseline, row.unit)} to {quantity(row.candidate, row.unit or row.metric)}"


def _interval(row: Any) -> str:
    if not math.isfinite(row.ci_low_pct):
        return ""
    return f"{percent(row.ci_low_pct, signed=True)} to {percent(row.ci_high_pct, signed=True)}"


def _size(row: Any) -> str:
    """A change from zero has no percentage."""
    if math.isinf(row.change_pct):
        return f"by {quantity(abs(row.candidate), row.unit)}"
    return percent(abs(row.change_pct))


def _changed(rows: pd.DataFrame) -> str:
    if len(rows) == 1:  # The headline has its name.
        return percent(rows["change_pct"].iloc[0], signed=True)
    return listing(f"{row.series} {percent(row.change_pct, signed=True)}" for row in rows.itertuples())


def _subject(rows: pd.DataFrame) -> str:
    return f"{rows['series'].iloc[0]} is" if len(rows) == 1 else f"{len(rows):,} series are"
