"""The finding rules about which pools, models, devices and systems give the steadier measurements."""

import pandas as pd
from scipy.special import bdtr

from perfutils.report.finding import Finding
from perfutils.stats.significance import ALPHA
from perfutils.stats.stability import rank_stability, round_score
from perfutils.words import count, listing, number, percent


def steadier_pool(pairs: pd.DataFrame, *, alpha: float = ALPHA) -> list[Finding]:
    """Which side of a table from `compare_pools` is steadier: by a sign test on the scores, and by single pairs."""
    if (pairs := pairs.dropna(subset="score_diff")).empty:
        return []
    pools = [pairs[column].unique() for column in ("pool", "reference_pool")]
    named = all(len(pool) == 1 and pool[0] for pool in pools) and pools[0][0] != pools[1][0]
    ours, theirs = (f"the {pool[0]} pool" for pool in pools) if named else ("the primary", "the reference")
    wins, losses = int((pairs["score_diff"] > 0).sum()), int((pairs["score_diff"] < 0).sum())
    quieter, louder = (sorted(pairs.loc[pairs["steadier"] == side, "series"]) for side in ("primary", "reference"))
    lopsided = wins != losses and 2 * bdtr(min(wins, losses), wins + losses, 0.5) < alpha

    detail = (
        f"Of {count(len(pairs), 'pair')}, {ours} scores higher in {wins:,} and {theirs} in {losses:,}. The median CV "
        f"is {percent(pairs['primary_cv_pct'].median())} against {percent(pairs['reference_cv_pct'].median())}."
    )
    for side, names in ((ours, quieter), (theirs, louder)):
        detail += f" The spread is smaller on {side} by more than chance for {listing(names, 1)}." if names else ""
    detail += "" if quieter or louder else " In no single pair does the spread differ by more than chance."
    # A lopsided tally of scores speaks for its side, and outweighs a minority of pairs that go the other way.
    ahead, behind = lopsided and wins > losses, lopsided and losses > wins
    for_ours, for_theirs = ahead or len(quieter) > behind * len(louder), behind or len(louder) > ahead * len(quieter)
    if for_ours and for_theirs:
        return [Finding("info", "Which side is steadier depends on the benchmark.", detail, "See sheet Comparison.")]
    if for_ours:
        return [Finding("good", f"T{ours[1:]} is steadier than {theirs}.", detail, f"Measure on {ours}.")]
    if for_theirs:
        advice = f"Find what disturbs {ours}, and measure on {theirs} meanwhile."
        return [Finding("warning", f"T{ours[1:]} is noisier than {theirs}.", detail, advice)]
    advice = "Record more runs before paying for one over the other."
    return [Finding("info", f"Neither {ours} nor {theirs} is clearly steadier.", detail, advice)]


def pairing_gaps(pairs: pd.DataFrame, stability: pd.DataFrame) -> list[Finding]:
    """Pairs from `compare_pools` whose OS differs, and the primary series of `stability` that found no reference."""
    found, primary = [], stability.loc[stability["role"] == "primary", "series"]
    if len(mixed := pairs[pairs["os_differs"]]):
        systems = {f"{row.os or 'unknown'} against {row.reference_os or 'unknown'}" for row in mixed.itertuples()}
        detail = f"{listing(sorted(systems))}. The system, and not the machine, may explain a difference there."
        headline = f"The OS differs in {count(len(mixed), 'pair')}."
        found.append(Finding("info", headline, detail, "Judge the machines by pairs that share an OS."))
    if len(primary) < len(stability) and (alone := sorted({*primary} - {*pairs["series"]})):
        detail = f"The reference has no series with the benchmark, backend, device and tags of {listing(alone)}."
        headline = f"{count(len(alone), 'series')} could not be paired."
        found.append(Finding("info" if len(pairs) else "warning", headline, detail, "Check that the names agree."))
    return found


def steadiest_groups(series: pd.DataFrame, *, min_points: float = 5) -> list[Finding]:
    """The first and last model, device and OS of `rank_stability`, where their scores lie `min_points` apart."""
    sentences = []
    for kind, by in {"model": ["benchmark", "backend"], "device": ["device"], "OS": ["os"]}.items():
        ranking = rank_stability(series, by).dropna(subset="fair_score")
        if ranking["fair_score"].max() - ranking["fair_score"].min() >= min_points:
            best, worst = (
                f"{' on '.join(filter(None, row[by])) or 'an unnamed one'} ({score_text(row['fair_score'])})"
                for row in (ranking.iloc[0], ranking.iloc[-1])
            )
            sentences.append(f"The most stable {kind} is {best}, and the least {worst}.")
    caveat = ", without the series that their timer limits" if series["resolution_limited"].any() else ""
    detail = " ".join([*sentences[1:], f"The figures are mean scores{caveat}."])
    return [Finding("info", sentences[0], detail, "Prefer the stable ones for gates.")] if sentences else []


def score_text(score: float) -> str:
    return number(round_score(score))
