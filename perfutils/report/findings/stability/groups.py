"""Which pools, models, devices and systems give the steadier measurements."""

from collections.abc import Iterator

import pandas as pd
from scipy.special import bdtr

from perfutils.report.finding import Finding
from perfutils.stats.intervals import LEVEL
from perfutils.stats.stability import rank_stability
from perfutils.words import count, listing, number, percent

NOTABLE_POINTS = 5  # Groups whose mean scores are closer than this are not set against each other.


def pool_findings(pairs: pd.DataFrame, stability: pd.DataFrame) -> list[Finding]:
    """How the primary series compare with their references. `pairs` comes from `compare_pools`."""
    if not (stability["role"] == "reference").any():
        return []
    found = list(steadier_side(pairs))
    if len(mixed := pairs[pairs["os_differs"]]):
        systems = dict.fromkeys(
            f"{r.os or 'unknown'} against {r.reference_os or 'unknown'}" for r in mixed.itertuples()
        )
        detail = f"{listing(systems)}. The system, and not the machine, may explain a difference there."
        headline = f"The OS differs in {count(len(mixed), 'pair')}."
        found.append(Finding("info", headline, detail, "Judge the machines by pairs that share an OS."))
    primary = stability.loc[stability["role"] == "primary", "series"]
    if len(alone := primary[~primary.isin(pairs["series"])]):
        detail = f"The reference has no series with the benchmark, backend, device and tags of {listing(alone)}."
        headline = f"{count(len(alone), 'series')} could not be paired."
        found.append(Finding("info" if len(pairs) else "warning", headline, detail, "Check that the names agree."))
    return found


def ranking_findings(series: pd.DataFrame) -> list[Finding]:
    """The most and least stable model, device and OS, leaving out the scores that a coarse timer flatters."""
    fair = series[~series["resolution_limited"]]
    sentences = []
    for kind, by in {"model": ["benchmark", "backend"], "device": ["device"], "OS": ["os"]}.items():
        ranking = rank_stability(fair[fair[by[0]] != ""], by)
        if ranking["mean_score"].max() - ranking["mean_score"].min() >= NOTABLE_POINTS:
            best, worst = (
                f"{' on '.join(filter(None, row[by]))} ({number(row['mean_score'], 2)})"
                for row in (ranking.iloc[0], ranking.iloc[-1])
            )
            sentences.append(f"The most stable {kind} is {best}, and the least {worst}.")
    if not sentences:
        return []
    caveat = ", without the series that their timer limits" if len(fair) < len(series) else ""
    detail = " ".join([*sentences[1:], f"The figures are mean scores{caveat}."])
    return [Finding("info", sentences[0], detail, "Prefer the stable ones for gates.")]


def steadier_side(pairs: pd.DataFrame | None) -> Iterator[Finding]:
    """The verdict on the two sides as a whole, if any pair has both scores."""
    if pairs is None or (pairs := pairs.dropna(subset="score_diff")).empty:
        return
    pools = [pairs[column].unique() for column in ("pool", "reference_pool")]
    named = all(len(pool) == 1 and pool[0] for pool in pools) and pools[0][0] != pools[1][0]
    ours, theirs = (f"the {pool[0]} pool" for pool in pools) if named else ("the primary", "the reference")
    wins, losses = int((pairs["score_diff"] > 0).sum()), int((pairs["score_diff"] < 0).sum())
    quieter, louder = (pairs.loc[pairs["steadier"] == side, "series"] for side in ("primary", "reference"))
    lopsided = wins != losses and 2 * bdtr(min(wins, losses), wins + losses, 0.5) < LEVEL  # The sign test.

    detail = (
        f"Of {count(len(pairs), 'pair')}, {ours} scores higher in {wins:,} and {theirs} in {losses:,}. The median CV "
        f"is {percent(pairs['primary_cv_pct'].median())} against {percent(pairs['reference_cv_pct'].median())}."
    )
    for side, names in ((ours, quieter), (theirs, louder)):
        if len(names):
            detail += f" The spread is smaller on {side} by more than chance for {listing(names, 1)}."
    if not len(quieter) + len(louder):
        detail += " In no single pair does the spread differ by more than chance."
    # A lopsided tally of scores speaks for its side, and outweighs a minority of pairs that go the other way.
    ahead, behind = lopsided and wins > losses, lopsided and losses > wins
    for_ours = ahead or len(quieter) > behind * len(louder)
    for_theirs = behind or len(louder) > ahead * len(quieter)
    if for_ours and not for_theirs:
        yield Finding("good", f"{_capital(ours)} is steadier than {theirs}.", detail, f"Gate on {ours}.")
    elif for_theirs and not for_ours:
        advice = f"Find what disturbs {ours}, and gate on {theirs} meanwhile."
        yield Finding("warning", f"{_capital(ours)} is noisier than {theirs}.", detail, advice)
    elif for_ours:
        yield Finding("info", "Which side is steadier depends on the benchmark.", detail, "Choose by sheet Comparison.")
    else:
        advice = "Record more runs before paying for one over the other."
        yield Finding("info", f"Neither {ours} nor {theirs} is clearly steadier.", detail, advice)


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
