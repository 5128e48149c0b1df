"""What a comparison means for the change under review."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from perfutils.report.finding import Finding
from perfutils.report.words import count, listing, percent, quantity, shorten
from perfutils.stats.compare import MIN_HISTORY, THRESHOLD_PCT, VERDICTS, geometric_means
from perfutils.stats.intervals import MIN_RUNS

__all__ = ["compare_answer", "compare_digest", "compare_figures", "compare_findings", "compare_gate", "side_findings"]

NAMED = 5  # Regressions, improvements or failures that get a finding of their own. The rest share one.


def compare_answer(comparison: pd.DataFrame, failures: pd.DataFrame, tolerance_pct: float) -> str:
    """Whether the candidate is slower, from the tables of `compare_runs` and `compare_failures`."""
    worse, better, open_, same = (comparison[comparison["verdict"] == verdict] for verdict in VERDICTS)
    total, sentences = count(len(comparison), "series"), []
    if len(new := failures[failures["status"] == "new"]):
        sentences.append(f"The candidate newly fails on {listing(new['series'], 2)}.")
    if comparison.empty:
        return " ".join([*sentences, "No series has a value on both sides, so no speed can be compared."])
    for rows, word in ((worse, "regressed"), (better, "improved")):
        if len(rows):
            top = next(rows.itertuples())
            lead = f"{len(rows):,} of {total} {word}{', most of all' if len(rows) > 1 else ':'}"
            sentences.append(f"{lead} {top.series}, by {percent(abs(top.change_pct))} ({_values(top)}).")
        elif word == "regressed":
            sentences.append("No regression was found." if len(open_) else "Nothing regressed.")
    if len(same):
        sentences.append(f"{_share(same, comparison)} unchanged to within {percent(tolerance_pct)}.")
    if len(open_):
        sentences.append(
            f"{_share(open_, comparison)} inconclusive: the runs can neither show a change nor rule it out."
        )
    for mean in geometric_means(comparison).query("series > 1").head(1).itertuples():
        change = percent(mean.change_pct, signed=True)
        sentences.append(f"Over {mean.series:,} series, the geometric mean of {mean.metric} moved by {change}.")
    return " ".join(sentences)


def compare_figures(comparison: pd.DataFrame, failures: pd.DataFrame) -> dict[str, str]:
    """The headline numbers: the count of each verdict, new failures, and the main metric's geometric mean."""
    figures = {verdict.capitalize(): f"{(comparison['verdict'] == verdict).sum():,}" for verdict in VERDICTS}
    figures["New failures"] = f"{(failures['status'] == 'new').sum():,}"
    for mean in geometric_means(comparison).head(1).itertuples():
        figures[f"Overall {mean.metric}"] = percent(mean.change_pct, signed=True)
    return figures


def compare_findings(comparison: pd.DataFrame, causes: pd.DataFrame | None = None) -> list[Finding]:
    """Regressions and improvements, with the operator behind each where `causes` has it, and what is still open."""
    return [*_changes(comparison, "regressed", causes), *_changes(comparison, "improved", causes), *_doubts(comparison)]


def side_findings(failures: pd.DataFrame, unpaired: pd.DataFrame, context: pd.DataFrame) -> list[Finding]:
    """What the values do not show, from the tables of `compare_failures`, `unpaired_series` and `compare_context`."""
    found = list(_failures(failures))
    if len(gone := unpaired[unpaired["only_in"] == "baseline"]):
        headline = f"The candidate did not run {count(len(gone), 'series')} that the baseline has."
        advice = "Check that none was dropped or renamed by mistake: a regression there would go unseen."
        found.append(Finding("warning", headline, f"Missing: {listing(gone['series'])}.", advice))
    if len(added := unpaired[unpaired["only_in"] == "candidate"]):
        headline = f"The candidate has {count(len(added), 'series')} with no baseline."
        found.append(Finding("info", headline, f"New: {listing(added['series'])}."))
    if len(context):
        found.append(
            Finding(
                "warning",
                "The two sides ran in different contexts.",
                f"{listing((shorten(text, 300) for text in context['difference']), 2)}.",
                "Unless that is the change under test, run both sides on one machine with the same software.",
            )
        )
    return found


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
    reasons = [
        f"{count(len(rows), noun)}: {listing(rows['series'])}."
        for rows, noun in ((worse, "regression"), (new, "new failure"))
        if len(rows)
    ]
    if reasons:
        return False, " ".join(reasons)
    open_ = (comparison["verdict"] == "inconclusive").sum()
    doubt = f", though {open_:,} could not be decided" if open_ else ""
    return True, f"No regression and no new failure in {count(len(comparison), 'series')}{doubt}."


def _changes(comparison: pd.DataFrame, verdict: str, causes: pd.DataFrame | None) -> Iterator[Finding]:
    rows, worse = comparison[comparison["verdict"] == verdict], verdict == "regressed"
    named = len(rows) if len(rows) <= NAMED + 1 else NAMED
    for place, row in enumerate(rows.head(named).itertuples()):
        detail = f"{row.metric}: {_values(row)}. {_evidence(row)}"
        advice = "Profile both sides, and find the operator with perfutils profile-diff." if place == 0 else ""
        headline = f"{row.series} {verdict} by {percent(abs(row.change_pct))}"
        if causes is not None and len(own := causes[causes["series"] == row.series]):
            first = own.iloc[0]
            headline += f", {'mostly' if first['share_pct'] > 50 else 'partly'} in {first['op']}"
            sign = "+" if first["change_ms"] > 0 else ""
            detail += (
                f" The time in {first['op']} changed by {sign}{quantity(first['change_ms'], 'ms')}, "
                f"{percent(first['share_pct'])} of the change in operator time."
            )
            advice = f"Look at what the candidate does to {first['op']}; sheet Causes has every operator."
        yield Finding("problem" if worse else "good", f"{headline}.", detail, advice if worse else "")
    if len(rest := rows.iloc[named:]):
        yield Finding("problem" if worse else "good", f"{len(rest):,} more series {verdict}.", f"{_changed(rest)}.")


def _doubts(comparison: pd.DataFrame) -> Iterator[Finding]:
    open_ = comparison[comparison["verdict"] == "inconclusive"]
    if len(rerun := open_[open_["worth_rerun"]]):
        yield Finding(
            "warning",
            f"{_subject(rerun)} worth a rerun.",
            f"Alone, each of these changes would count, but among {len(comparison):,} series some look real by chance: "
            f"{_changed(rerun)}.",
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
    undecided = comparison[~comparison["verdict"].isin(["regressed", "improved"])]
    if len(coarse := undecided[undecided["timer_step"] >= 0.05 * undecided["baseline"].abs()].query("baseline != 0")):
        yield Finding(
            "info",
            f"{_subject(coarse)} measured too coarsely to show a small change.",
            f"The values of {listing(coarse['series'])} come in steps of 5% or more, and one step never counts.",
            "Time a batch of inferences, or report more digits.",
        )
    if len(rates := comparison.loc[comparison["higher_is_better"], "metric"].unique()):
        yield Finding("info", f"Higher is taken as better for {listing(rates)}.", "For any other metric, lower is.")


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
    runs = f"{row.baseline_runs:,} and {count(row.candidate_runs, 'run')}"
    if row.basis == "threshold":
        return f"With {runs} there is no interval, but the two sides' samples are well apart."
    source = runs if row.basis == "runs" else "the noise in its history"
    return f"The 95% interval, from {source}, is {_interval(row)}."


def _values(row: Any) -> str:
    return f"{quantity(row.baseline, row.unit)} → {quantity(row.candidate, row.unit)}"


def _interval(row: Any) -> str:
    if pd.isna(row.ci_low_pct):
        return ""
    return f"{percent(row.ci_low_pct, signed=True)} to {percent(row.ci_high_pct, signed=True)}"


def _changed(rows: pd.DataFrame) -> str:
    return listing(f"{row.series} ({percent(row.change_pct, signed=True)})" for row in rows.itertuples())


def _subject(rows: pd.DataFrame) -> str:
    return f"{rows['series'].iloc[0]} is" if len(rows) == 1 else f"{len(rows):,} series are"


def _share(rows: pd.DataFrame, comparison: pd.DataFrame) -> str:
    if len(comparison) == 1:
        row = next(rows.itertuples())
        return f"{row.series}, at {percent(row.change_pct, signed=True)} ({_values(row)}), is"
    return f"{'All ' if len(rows) == len(comparison) else ''}{len(rows):,} {'is' if len(rows) == 1 else 'are'}"
