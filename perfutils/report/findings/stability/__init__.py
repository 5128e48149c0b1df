"""The finding rules of `stability`. Those about single series take the primary rows of `assess_stability`."""

from typing import Any

import pandas as pd

from perfutils.report.finding import Finding, Severity
from perfutils.report.findings.phrases import each_then_rest, subject
from perfutils.report.findings.stability.groups import pairing_gaps as pairing_gaps
from perfutils.report.findings.stability.groups import score_text
from perfutils.report.findings.stability.groups import steadier_pool as steadier_pool
from perfutils.report.findings.stability.groups import steadiest_groups as steadiest_groups
from perfutils.report.findings.stability.summary import JITTER_PCT, PATTERNS, spread_text
from perfutils.report.findings.stability.summary import as_shown as as_shown
from perfutils.stats.significance import MIN_RUNS
from perfutils.words import count, listing, percent, quantity

_QUIETER = "Fix the clock speed, pin the cores, stop background work, let the device cool, and warm up longer."


def failed_runs(series: pd.DataFrame) -> list[Finding]:
    """Series that never succeeded, and failed runs, which no score reflects."""
    dead, flaky = (
        series.query("n == 0"),
        series.query("n > 0 and failures > 0").sort_values("failures", ascending=False),
    )
    detail = f"{count(dead['failures'].sum(), 'run')} failed."
    found = _about(dead, "problem", "has no successful run", detail, "See sheet Failures.")
    if len(flaky):
        names = listing(f"{row.series} ({row.failures:,})" for row in flaky.itertuples())
        headline = f"{count(flaky['failures'].sum(), 'run')} failed, which no score reflects."
        found.append(Finding("warning", headline, f"They belong to {names}.", "See sheet Failures."))
    return found


def too_noisy(
    series: pd.DataFrame, *, target_pct: float = 5.0, problem_ratio: float = 4, affordable_runs: int = 30
) -> list[Finding]:
    """Series that cannot show the target change: a problem if they miss it by `problem_ratio` times.

    The advice is more runs, up to `affordable_runs` a side, and beyond that a quieter machine.
    """

    def describe(row: Any) -> Finding:
        detail, goal = f"It scores {score_text(row.score)}: {spread_text(row)}", percent(target_pct)
        if pd.isna(row.runs_needed):
            advice = f"Report more digits: no number of runs finds {goal}."
        elif row.runs_needed <= affordable_runs:
            advice = f"Compare {row.runs_needed:,.0f} runs a side to find a {goal} change."
        else:
            detail += f" Finding a {goal} change would take {row.runs_needed:,.0f} runs a side."
            advice = PATTERNS[row.pattern][1] if row.pattern in PATTERNS else _QUIETER
        headline = f"{row.series} is too noisy to show a change under {percent(row.detectable_pct)}."
        severity: Severity = "problem" if row.detectable_pct > problem_ratio * target_pct else "warning"
        return Finding(severity, headline, detail, advice)

    rows = series.query("detectable_pct > @target_pct and not resolution_limited")
    worst_first = list(rows.sort_values("detectable_pct", ascending=False).itertuples())
    return each_then_rest(worst_first, describe, "noisy series", "Stability", most=2)


def coarse_timers(series: pd.DataFrame) -> list[Finding]:
    """Series whose timer has steps too large to show a change."""

    def describe(row: Any) -> Finding:
        flattered = f"scores {score_text(row.score)}, but only because its timer is too coarse"
        fault = flattered if row.rating in ("Excellent", "Good") else "has a timer too coarse for it"
        detail = f"Values come in steps of {quantity(row.timer_step, row.unit)}, so a smaller change cannot show: "
        advice = "Time a batch of inferences, or report microseconds." if row.unit == "ms" else "Report more digits."
        return Finding("warning", f"{row.series} {fault}.", detail + spread_text(row), advice)

    rows = list(series.query("resolution_limited and rating != ''").itertuples())
    return each_then_rest(rows, describe, "coarsely timed series", "Stability", most=2)


def level_changes(series: pd.DataFrame, *, cv_over_noise: float = 1.2) -> list[Finding]:
    """Series whose score suffers from real changes of level, which make their CV this many times their noise."""

    def describe(row: Any) -> Finding:
        times = {1: "once", 2: "twice"}.get(row.level_shifts, f"{row.level_shifts:,} times")
        return Finding(
            "info",
            f"{row.series} changed level {times}, which its score counts as instability.",
            f"It scores {score_text(row.score)} with a CV of {percent(row.cv_pct)}, but within a level its noise is "
            f"{percent(row.noise_pct)}.",
            "Run perfutils regressions to see when and why, or assess the newest level alone with --since.",
        )

    rows = series.query("level_shifts > 0 and pattern != 'drifting' and cv_pct > @cv_over_noise * noise_pct")
    return each_then_rest(list(rows.itertuples()), describe, "shifted series", "Stability", most=2)


def patterns(series: pd.DataFrame) -> list[Finding]:
    """Series that drift, have two modes or are spiky."""
    claims = {name: f"{'has' if name == 'two modes' else 'is'} {name}" for name in PATTERNS}
    found = (_about(series[series["pattern"] == name], "warning", claims[name], *PATTERNS[name]) for name in PATTERNS)
    return [one for some in found for one in some]


def slow_outliers(series: pd.DataFrame, *, trim_effect_pct: float = JITTER_PCT) -> list[Finding]:
    """Series in which trimming a run's outliers takes more than `trim_effect_pct` off its mean."""
    rows = series.query("trim_effect_mean_pct > @trim_effect_pct").sort_values("trim_effect_mean_pct", ascending=False)
    detail = f"Trimming them takes up to {percent(rows['trim_effect_mean_pct'].max())} off the mean."
    advice = "Warm up longer, or track trimmean_inference_latency instead."
    return _about(rows, "warning", "has slow outliers within a run", detail, advice)


def too_few_runs(series: pd.DataFrame) -> list[Finding]:
    """Series with no score, and those judged by the samples of their only run."""
    short, needs = series.query("rating == '' and n > 0"), f"A score needs {MIN_RUNS}."
    return _about(short, "info", "has too few runs for a score", needs, "Record 10 runs or more.") + _about(
        series[series["from_samples"]],
        "warning",
        "has only one run, so the figures describe its samples",
        "Separate runs usually differ far more than the samples of one.",
        "Run the benchmark several times, each in a new process, and pass all the files.",
    )


def steady_enough(series: pd.DataFrame, *, target_pct: float = 5.0) -> list[Finding]:
    """Series that can show the target change, on the evidence of separate runs and a fine timer."""
    rows = series.query("detectable_pct <= @target_pct and not (from_samples or resolution_limited or failures > 0)")
    detail = f"Five runs a side find a change of {percent(rows['detectable_pct'].max())} or less."
    claim = f"is steady enough to gate on a {percent(target_pct)} change"
    advice = "Guard pull requests with perfutils compare --fail-on-regression."
    return _about(rows.sort_values("detectable_pct"), "good", claim, detail, advice)


def _about(rows: pd.DataFrame, severity: Severity, claim: str, detail: str, advice: str) -> list[Finding]:
    """One finding about all the rows, if there are any. `claim` starts with "is" or "has"."""
    verb, rest = claim.split(" ", 1)
    headline = f"{subject(rows, verb, {'is': 'are', 'has': 'have'}[verb])} {rest}."
    names = f" They are {listing(rows['series'], 2)}." if len(rows) > 1 else ""
    return [Finding(severity, headline, detail + names, advice)] if len(rows) else []
