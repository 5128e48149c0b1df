"""What the stability figures mean for someone who has to rely on the benchmarks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd

from perfutils.report.finding import Finding, Severity
from perfutils.report.findings.stability.groups import pool_findings, ranking_findings, steadier_side
from perfutils.stats.intervals import MIN_RUNS
from perfutils.stats.stability import RATINGS
from perfutils.words import count, listing, number, percent, quantity

NAMED = 2  # Series that get a finding of their own for one cause. The rest share one.
AFFORDABLE_RUNS = 30  # Beyond this many a side, a quieter machine is the better cure.
JITTER_PCT, WIDE_RANGE, LONG_TAIL = 5.0, 1.2, 1.1

_PATTERNS = {
    "drifting": (
        "The value creeps in one direction.",
        "Look for heat, a filling disk or a leak on the machine. To check the code, run perfutils regressions.",
    ),
    "two modes": (
        "Runs fall into two separate groups.",
        "Find what the groups have in common, such as the core type, the host or the power state, and pin it.",
    ),
    "spiky": (
        "Most runs agree, and a few land far out.",
        "Look for background work on the machine, and repeat any single run that surprises you.",
    ),
}
_QUIETER = (
    "Fix the clock speed, pin the cores, stop background work, let the device cool between runs, and warm up longer."
)


def stability_answer(series: pd.DataFrame, pairs: pd.DataFrame | None = None, target_pct: float = 5.0) -> str:
    """Whether the series in a table from `assess_stability` can be trusted. `pairs` comes from `compare_pools`."""
    scored, goal = series.dropna(subset="score"), percent(target_pct)
    if scored.empty:
        return f"Stability cannot be judged yet: no series has the {MIN_RUNS} successful runs that a score needs."
    sharp, coarse = (scored["detectable_pct"] <= target_pct).sum(), scored["resolution_limited"].sum()
    if len(series) == 1:
        sentences = [
            f"{scored['series'].iloc[0]} {'can' if sharp else 'cannot'} show a {goal} change with 5 runs a side.",
            stability_interpretation(scored, target_pct).iloc[0],
        ]
    else:
        ratings = [f"{n:,} {rating}" for rating in RATINGS if (n := (scored["rating"] == rating).sum())]
        if unscored := len(series) - len(scored):
            ratings.append(f"{unscored:,} unrated")
        sentences = [
            f"{_share(sharp, len(series))} can show a {goal} change in {listing(scored['metric'].unique(), 2)} with 5 "
            f"runs a side. In the median series, it takes a change of {percent(scored['detectable_pct'].median())}.",
            (
                f"The ratings are {listing(ratings, 5)}"
                if len(ratings) > 1
                else f"All are rated {scored['rating'].iloc[0]}"
            )
            + (f", but for {coarse:,} the timer is too coarse to tell." if coarse else "."),
        ]
    if scored["from_samples"].all():
        sentences.append("That goes by the samples of a single run, and separate runs usually vary more.")
    return " ".join([*sentences, *(found.headline for found in steadier_side(pairs))])


def stability_figures(series: pd.DataFrame) -> dict[str, str]:
    """The headline numbers of a table from `assess_stability`."""
    return {
        "Series": f"{len(series):,}",
        "Runs": f"{series['n'].sum():,}",
        "Median score": number(series["score"].median(), 2),
        "Median noise": percent(series["noise_pct"].median()),
        "Median detectable": percent(series["detectable_pct"].median()),
        "Failed runs": f"{series['failures'].sum():,}",
    }


def stability_findings(
    stability: pd.DataFrame, pairs: pd.DataFrame | None = None, target_pct: float = 5.0
) -> list[Finding]:
    """What is wrong with the primary series in a table from `assess_stability`, and which groups of them are steadiest.

    With `pairs`, from `compare_pools`, also how they compare with their references.
    """
    series = stability[stability["role"] == "primary"].sort_values("score")
    scored = series.dropna(subset="score")
    coarse, blunt = scored["resolution_limited"], scored["detectable_pct"] > target_pct
    moved = (
        (scored["level_shifts"] > 0)
        & (scored["pattern"] != "drifting")
        & (scored["cv_pct"] > 1.2 * scored["noise_pct"])
    )
    return [
        *_failures(series),
        *_each(
            scored[blunt & ~coarse].sort_values("detectable_pct", ascending=False),
            partial(_noisy, target_pct=target_pct),
            "too noisy",
        ),
        *_each(scored[coarse], _coarse, "limited by the timer"),
        *_each(scored[moved], _shifted, "shifted in level"),
        *_shapes(scored),
        *_thin(series),
        *_sound(scored[~blunt], target_pct),
        *(() if pairs is None else pool_findings(pairs, stability)),
        *ranking_findings(series),
    ]


def stability_interpretation(series: pd.DataFrame, target_pct: float = 5.0) -> pd.Series:
    """A few sentences on each row of a table from `assess_stability`."""
    texts = [" ".join(_interpret(row, target_pct)) for row in series.itertuples()]
    return pd.Series(texts, index=series.index, name="interpretation", dtype="str")


def stability_gate(series: pd.DataFrame, min_score: float) -> tuple[bool, str]:
    """Whether every series reaches `min_score`, and why. One that only ever failed does not, nor does no evidence."""
    low, dead = series[series["score"] < min_score].sort_values("score"), series[series["n"] == 0]
    scored, limit = series["score"].count(), number(min_score, 6)
    reasons = []
    if len(low):
        names = (f"{row.series} ({number(row.score)})" for row in low.itertuples())
        reasons.append(f"{_share(len(low), len(series))} scored under {limit}: {listing(names)}.")
    if len(dead):
        reasons.append(f"No run succeeded for {listing(dead['series'])}.")
    if not scored:
        reasons.append(f"No series has the {MIN_RUNS} runs that a score needs.")
    if reasons:
        return False, " ".join(reasons)
    unscored = f" {count(len(series) - scored, 'series')} had too few runs to score." if scored < len(series) else ""
    return True, f"The lowest score is {number(series['score'].min())}, which reaches {limit}.{unscored}"


def _interpret(row: Any, target_pct: float) -> Iterator[str]:
    if row.failures:
        yield f"{count(row.failures, 'run')} failed."
    if not row.rating:
        yield f"With {count(row.n, 'value')} there is no score."
        return
    yield f"{row.rating}, with a score of {number(row.score, 2)}: {_spread(row)}"
    if row.resolution_limited:
        yield f"The timer counts in steps of {quantity(row.timer_step, row.unit)}, so the score says little."
    if row.pattern in _PATTERNS:
        yield _PATTERNS[row.pattern][0]
    elif row.level_shifts:
        yield f"It changed level {_times(row)}; within a level the noise is {percent(row.noise_pct)}."
    if WIDE_RANGE < row.max_min_ratio < float("inf"):
        yield f"The highest run is {number(row.max_min_ratio)} times the lowest."
    if LONG_TAIL < row.p99_p50_ratio < float("inf"):
        yield f"The 99th percentile is {percent(100 * (row.p99_p50_ratio - 1))} above the median."
    if row.trim_effect_mean_pct > JITTER_PCT:
        yield f"Outliers within a run make up {percent(row.trim_effect_mean_pct)} of its mean."
    yield _power(row, target_pct)


def _spread(row: Any) -> str:
    runs = count(row.n, "sample" if row.from_samples else "run")
    if row.std == 0:
        return f"all {runs} read exactly {quantity(row.median, row.unit)}."
    return f"{runs} vary by {percent(row.cv_pct)} around a mean of {quantity(row.mean, row.unit)}."


def _power(row: Any, target_pct: float) -> str:
    if row.detectable_pct == float("inf"):
        return "A change cannot be given as a percentage of values at zero."
    found, goal = f"Five runs a side find a change of {percent(row.detectable_pct)}", percent(target_pct)
    if row.detectable_pct <= target_pct:
        return f"{found}."
    if pd.isna(row.runs_needed):
        return f"{found}, and no number of runs finds {goal}."
    return f"{found}; finding {goal} takes {count(int(row.runs_needed), 'run')}."


def _each(rows: pd.DataFrame, describe: Callable[[Any], Finding], fault: str) -> Iterator[Finding]:
    """A finding for each of the first rows, and one for all the others."""
    named = len(rows) if len(rows) <= NAMED + 1 else NAMED
    yield from map(describe, rows.head(named).itertuples())
    if len(rest := rows.iloc[named:]):
        severity = describe(next(rest.itertuples())).severity
        headline = f"{len(rest):,} more series are {fault}."
        yield Finding(severity, headline, _names(rest).strip(), "See the table Series for each one's figures.")


def _noisy(row: Any, target_pct: float) -> Finding:
    severity: Severity = "problem" if row.detectable_pct > 4 * target_pct else "warning"
    headline = f"{row.series} is too noisy to show a change under {percent(row.detectable_pct)}."
    detail = f"It scores {number(row.score, 2)}: {_spread(row)}"
    if pd.isna(row.runs_needed):
        return Finding(
            severity, headline, detail, f"Report more digits: no number of runs finds {percent(target_pct)}."
        )
    runs = f"{count(int(row.runs_needed), 'run')} a side"
    if row.runs_needed <= AFFORDABLE_RUNS:
        return Finding(severity, headline, detail, f"Compare {runs} to find a {percent(target_pct)} change.")
    detail += f" Finding a {percent(target_pct)} change would take {runs}."
    return Finding(severity, headline, detail, _PATTERNS[row.pattern][1] if row.pattern in _PATTERNS else _QUIETER)


def _coarse(row: Any) -> Finding:
    step = quantity(row.timer_step, row.unit)
    if row.score >= RATINGS["Good"]:
        headline = f"{row.series} scores {number(row.score, 2)}, but only because its timer is too coarse."
    else:
        headline = f"{row.series} has a timer too coarse for it."
    spread = _spread(row)
    detail = f"{spread[0].upper()}{spread[1:]} Values come in steps of {step}, so a smaller change cannot show."
    advice = "Time a batch of inferences, or report microseconds." if row.unit == "ms" else "Report more digits."
    return Finding("warning", headline, detail, advice)


def _shifted(row: Any) -> Finding:
    return Finding(
        "info",
        f"{row.series} changed level {_times(row)}, which its score counts as instability.",
        f"It scores {number(row.score, 2)} with a CV of {percent(row.cv_pct)}, but within a level its noise is "
        f"{percent(row.noise_pct)}.",
        "Run perfutils regressions to see when and why, or assess the newest level alone with --since.",
    )


def _shapes(scored: pd.DataFrame) -> Iterator[Finding]:
    for pattern, (meaning, advice) in _PATTERNS.items():
        if len(rows := scored[scored["pattern"] == pattern]):
            verb = ("has", "have") if pattern == "two modes" else ("is", "are")
            yield Finding("warning", f"{_subject(rows, *verb)} {pattern}.", f"{meaning}{_names(rows)}", advice)
    rows = scored[scored["trim_effect_mean_pct"] > JITTER_PCT].sort_values("trim_effect_mean_pct", ascending=False)
    if len(rows):
        yield Finding(
            "warning",
            f"{_subject(rows, 'has', 'have')} slow outliers within a run.",
            f"Trimming them takes up to {percent(rows['trim_effect_mean_pct'].iloc[0])} off the mean.{_names(rows)}",
            "Warm up longer, or track trimmean_inference_latency instead.",
        )


def _failures(series: pd.DataFrame) -> Iterator[Finding]:
    if len(dead := series[series["n"] == 0]):
        detail = f"{count(dead['failures'].sum(), 'run')} failed.{_names(dead)}"
        yield Finding("problem", f"{_subject(dead, 'has', 'have')} no successful run.", detail, "See sheet Failures.")
    if len(flaky := series[(series["n"] > 0) & (series["failures"] > 0)].sort_values("failures", ascending=False)):
        names = listing(f"{row.series} ({row.failures:,})" for row in flaky.itertuples())
        headline = f"{count(flaky['failures'].sum(), 'run')} failed, which no score reflects."
        yield Finding("warning", headline, f"They belong to {names}.", "See sheet Failures.")


def _thin(series: pd.DataFrame) -> Iterator[Finding]:
    if len(short := series[series["score"].isna() & (series["n"] > 0)]):
        headline = f"{_subject(short, 'has', 'have')} too few runs for a score."
        yield Finding("info", headline, f"A score needs {MIN_RUNS}.{_names(short)}", "Record 10 runs or more.")
    if len(lone := series[series["from_samples"]]):
        yield Finding(
            "warning",
            f"{_subject(lone, 'has', 'have')} only one run, so the figures describe its samples.",
            f"Separate runs usually differ far more than the samples of one.{_names(lone)}",
            "Run the benchmark several times, each in a new process, and pass all the files.",
        )


def _sound(sharp: pd.DataFrame, target_pct: float) -> Iterator[Finding]:
    if len(sharp := sharp[~sharp["from_samples"] & ~sharp["resolution_limited"]].sort_values("detectable_pct")):
        names = listing(f"{row.series} ({percent(row.detectable_pct)})" for row in sharp.itertuples())
        yield Finding(
            "good",
            f"{_subject(sharp, 'is', 'are')} steady enough to gate on a {percent(target_pct)} change.",
            f"The smallest change that 5 runs a side find: {names}.",
            "Guard pull requests with perfutils compare --fail-on-regression.",
        )


def _times(row: Any) -> str:
    return {1: "once", 2: "twice"}.get(row.level_shifts, f"{row.level_shifts:,} times")


def _subject(rows: pd.DataFrame, one: str, several: str) -> str:
    return f"{rows['series'].iloc[0]} {one}" if len(rows) == 1 else f"{len(rows):,} series {several}"


def _names(rows: pd.DataFrame) -> str:
    """The rows by name, unless there is only one, which the headline names."""
    if len(rows) < 2:
        return ""
    return f" {'They are' if len(rows) == 2 else 'Among them are'} {listing(rows['series'].head(2))}."


def _share(part: int, whole: int) -> str:
    return f"{f'{part:,}' if part else 'None'} of {count(whole, 'series')}"
