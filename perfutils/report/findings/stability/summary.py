"""The answer, the gate and each series in words, from a table of `assess_stability`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from perfutils.report.findings.stability.groups import score_text, steadier_pool
from perfutils.stats.significance import ALPHA, MIN_RUNS
from perfutils.stats.stability import RATINGS, round_score
from perfutils.words import count, listing, number, percent, quantity

WIDE_RANGE, LONG_TAIL, JITTER_PCT = 1.2, 1.1, 5.0  # From these, a series' range, tail and trim effect are mentioned.
PATTERNS = {  # What each means, and what to do about it.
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


def stability_answer(
    series: pd.DataFrame, pairs: pd.DataFrame | None = None, target_pct: float = 5.0, alpha: float = ALPHA
) -> str:
    """Whether the series in a table from `assess_stability` can be trusted. `pairs` comes from `compare_pools`."""
    scored, goal = series.dropna(subset="score"), percent(target_pct)
    if scored.empty:
        return f"Stability cannot be judged yet: no series has the {MIN_RUNS} successful runs that a score needs."
    able = ((scored["detectable_pct"] <= target_pct) & ~scored["resolution_limited"]).sum()
    coarse = scored["resolution_limited"].sum()
    if len(series) == 1:
        text = f"{scored['series'].iloc[0]} {'can' if able else 'cannot'} show a {goal} change with 5 runs a side. "
        text += stability_interpretation(scored, target_pct).iloc[0]
    else:
        counts = series["rating"].value_counts()
        ratings = [f"{counts[name]:,} {name or 'unrated'}" for name in (*RATINGS, "") if name in counts]
        text = (
            f"{_share(able, series)} can show a {goal} change in {listing(sorted(set(scored['metric'])), 2)} with 5 "
            f"runs a side. In the median series, it takes a change of {percent(scored['detectable_pct'].median())}. "
        )
        text += f"The ratings are {listing(ratings, 5)}" if ratings[1:] else f"All are rated {counts.index[0]}"
        text += f", but for {coarse:,} the timer is too coarse to tell." if coarse else "."
    if scored["from_samples"].all():
        text += " That goes by the samples of a single run, and separate runs usually vary more."
    return " ".join([text, *(found.headline for found in ([] if pairs is None else steadier_pool(pairs, alpha=alpha)))])


def stability_figures(series: pd.DataFrame) -> dict[str, str]:
    """The headline numbers of a table from `assess_stability`."""
    return {
        "Series": f"{len(series):,}",
        "Runs": f"{series['n'].sum():,}",
        "Median score": score_text(series["score"].median()),
        "Median noise": percent(series["noise_pct"].median()),
        "Median detectable": percent(series["detectable_pct"].median()),
        "Failed runs": f"{series['failures'].sum():,}",
    }


def stability_interpretation(series: pd.DataFrame, target_pct: float = 5.0) -> pd.Series:
    """A few sentences on each row of a table from `assess_stability`."""
    texts = [" ".join(_interpret(row, target_pct)) for row in as_shown(series).itertuples()]
    return pd.Series(texts, index=series.index, name="interpretation", dtype="str")


def as_shown(series: pd.DataFrame) -> pd.DataFrame:
    """The table for a reader: `score` is rounded down, and `rating` is "Coarse timer" where that decides it."""
    coarse = series["resolution_limited"] & series["score"].notna()
    return series.assign(score=round_score(series["score"]), rating=series["rating"].mask(coarse, "Coarse timer"))


def stability_gate(series: pd.DataFrame, min_score: float, failing: pd.DataFrame | None = None) -> tuple[bool, str]:
    """Whether some series has a score and none is `failing`, by default under `min_score` or never run; and why."""
    failing = series.query("score < @min_score or n == 0") if failing is None else failing
    scored, limit = series.dropna(subset="score"), number(min_score, 6)
    low, dead = failing.query("score < @min_score").sort_values(["score", "series"]), failing.query("n == 0")
    names = listing(f"{row.series} ({score_text(row.score)})" for row in low.itertuples())
    passed, others = failing.empty and not scored.empty, failing.drop([*low.index, *dead.index])
    coarse, unscored = scored["resolution_limited"].sum(), len(series) - len(scored)
    reasons = {
        f"{_share(len(low), series)} scored under {limit}: {names}.": len(low),
        f"No run succeeded for {listing(sorted(dead['series']))}.": len(dead),
        f"The notebook's own filter fails {listing(sorted(others['series']))}.": len(others),
        f"No series has the {MIN_RUNS} runs that a score needs.": scored.empty,
        f"The lowest score of {count(len(scored), 'series')} is {score_text(scored['score'].min())}.": passed,
        f"For {coarse:,} of them, the timer is too coarse for the score to show much.": passed and coarse,
        f"{count(unscored, 'series')} had too few runs to check.": passed and unscored,
    }
    return passed, " ".join(text for text, applies in reasons.items() if applies)


def spread_text(row: Any) -> str:
    runs = count(row.n, "sample" if row.from_samples else "run")
    if row.std == 0:
        return f"all {runs} read exactly {quantity(row.median, row.unit)}."
    return f"{runs} vary by {percent(row.cv_pct)} around a mean of {quantity(row.mean, row.unit)}."


def _interpret(row: Any, target_pct: float) -> Iterator[str]:
    if row.failures:
        yield f"{count(row.failures, 'run')} failed."
    if not row.rating:
        yield f"With {count(row.n, 'value')} there is no score."
        return
    yield f"{row.rating}, with a score of {score_text(row.score)}: {spread_text(row)}"
    if row.resolution_limited:
        yield f"The timer counts in steps of {quantity(row.timer_step, row.unit)}, so the score says little."
    if row.pattern in PATTERNS:
        yield PATTERNS[row.pattern][0]
    elif row.level_shifts:
        yield f"It has {count(row.level_shifts + 1, 'level')}; within one the noise is {percent(row.noise_pct)}."
    if WIDE_RANGE < row.max_min_ratio < float("inf"):
        yield f"The highest run is {number(row.max_min_ratio)} times the lowest."
    if LONG_TAIL < row.p99_p50_ratio < float("inf"):
        yield f"The 99th percentile is {percent(100 * (row.p99_p50_ratio - 1))} above the median."
    if row.trim_effect_mean_pct > JITTER_PCT:
        yield f"Outliers within a run make up {percent(row.trim_effect_mean_pct)} of its mean."
    found, goal = f"Five runs a side find a change of {percent(row.detectable_pct)}", percent(target_pct)
    if row.detectable_pct == float("inf"):
        yield "A change cannot be given as a percentage of values at zero."
    elif row.detectable_pct <= target_pct:
        yield f"{found}."
    elif pd.isna(row.runs_needed):
        yield f"{found}, and no number of runs finds {goal}."
    else:
        yield f"{found}; finding {goal} takes {count(int(row.runs_needed), 'run')}."


def _share(part: int, series: pd.DataFrame) -> str:
    return f"{f'{part:,}' if part else 'None'} of {count(len(series), 'series')}"
