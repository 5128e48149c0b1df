"""How large a change in a history is, and how easily chance could have made it."""

import math

import numpy as np
import pandas as pd

from perfutils.stats import intervals
from perfutils.stats.changepoints.robust import REACH, Floats, autocorrelation, inflation, level, spread, winsorized
from perfutils.stats.regressions.history import each_series

SPIKE_SIGMAS = 4.0  # A run this far from its level is not noise.

_FEW = 8  # The mean of so few runs of skewed noise is far from normal, and Student's test alone would be too sure.
_ENOUGH_SERIES = 200  # To learn how a history's runs resemble their neighbours.


def measure_steps(pairs: list[tuple[Floats, Floats]], least_inflation: float = 1.0) -> pd.DataFrame:
    """`before`, `after`, `change_pct`, its interval and `p_value` for each pair of an old and a new level's values.

    The interval is Welch's on logs, without spikes, and wider where runs resemble their neighbours.
    """
    calm = [_without_spikes(before, after) for before, after in pairs]
    welch = intervals.welch([before for before, _ in calm], [after for _, after in calm])
    sizes = welch.rename(columns={"baseline": "before", "candidate": "after"})[["before", "after", "change_pct"]]
    widening = np.sqrt([inflation(np.r_[old - old.mean(), new - new.mean()] / _scale(old, new)) for old, new in calm])
    on_logs = np.array([min(old.min(), new.min()) > 0 for old, new in calm], bool)
    change = welch["change_pct"]
    with np.errstate(all="ignore"):
        for end in ("ci_low_pct", "ci_high_pct"):
            by_ratio = (100 + change) * ((100 + welch[end]) / (100 + change)) ** widening - 100
            sizes[end] = np.where(on_logs & (change > -100), by_ratio, change + (welch[end] - change) * widening)
    chances = [chance_of_step(*pair, least_inflation, tick) for pair, tick in zip(pairs, welch["step"], strict=True)]
    return sizes.assign(p_value=np.array(chances, float))


def chance_of_fit(values: Floats, fitted: Floats, least_inflation: float = 1.0, tick: float = 0.0) -> float:
    """Student's p-value for `fitted` against a constant. With no change there is one variance, so it is pooled.

    A spike counts as no larger than the change, so it cannot hide one. Yet it does count: noise that reaches the new
    level now and then may well do so three times in a row. The variance is at least that of rounding to `tick`.
    """
    scale, freedom = _scale(values, fitted), max(len(values) - 2, 1)
    fitted, residuals = fitted / scale, values / scale - fitted / scale
    limit = max(SPIKE_SIGMAS * spread(residuals), np.ptp(fitted))
    residuals = np.clip(residuals, -limit, limit)
    variance = float(residuals @ residuals) / freedom * max(inflation(residuals), least_inflation)
    error = np.sqrt(max(variance, (tick / scale) ** 2 / 12) / len(values))
    return float(intervals.two_sided(fitted.std(), error, np.asarray(freedom)))


def usual_inflation(history: pd.DataFrame) -> float:
    """The median `inflation` of a fitted history's series.

    Where most series of a suite are autocorrelated, one that does not seem so is taken to be too.
    """
    residuals = (history["adjusted"] - history["level"]).to_numpy()
    usable = [rows[-REACH:] for _, rows in each_series(history) if len(rows) >= 8]
    rhos = []
    for rows in usable[:: 1 + len(usable) // _ENOUGH_SERIES]:
        if (noise := winsorized(residuals[rows])).any():
            rho = autocorrelation(noise / np.abs(noise).max())
            rhos.append(rho + (1 + 4 * rho) / len(noise))  # Short series understate it by this much.
    rho = float(np.clip(np.median(rhos), 0, 0.9)) if len(rhos) >= 5 else 0.0
    return (1 + rho) / (1 - rho)


def chance_of_step(before: Floats, after: Floats, least_inflation: float, tick: float, searched: bool = True) -> float:
    """The p-value of a step between two levels: Student's.

    A place that was `searched` for lies far out in the noise's tail, so a test that holds for any noise must agree.
    """
    start, end = level(before), level(after)
    way = np.sign(end - start)
    by_order = (
        0.0 if len(after) > _FEW or not searched else _chance_of_order(way * (before - start), way * (after - start))
    )
    if min(before.min(), after.min()) > 0:  # Noise grows with the level, and would swamp a manifold step.
        before, after, tick = np.log(before), np.log(after), tick / math.sqrt(start) / math.sqrt(end)
    old, new = level(before), level(after)
    limit = max(SPIKE_SIGMAS * spread(np.r_[before - old, after - new]), abs(new - old))
    means = [old + np.clip(before - old, -limit, limit).mean(), new + np.clip(after - new, -limit, limit).mean()]
    fitted = np.repeat(means, [len(before), len(after)])
    return max(chance_of_fit(np.r_[before, after], fitted, least_inflation, tick), by_order)


def _chance_of_order(before: Floats, after: Floats) -> float:
    """The chance that shuffled runs put the new ones this high, whatever the noise. Both are from the old level.

    Order alone cannot tell just above the old runs from far above, so beyond them the tail falls as 1 / distance.
    """
    chances = []
    for above in range(len(after) // 2 + 1, len(after) + 1):
        bar = np.sort(after)[-above]
        top = above + int((before >= bar).sum())
        ways = sum(
            math.comb(len(after), new) * math.comb(len(before), top - new)
            for new in range(above, min(top, len(after)) + 1)
        )
        tail = (max(before.max(), 0) / bar) ** above if bar > max(before.max(), 0) else 1.0
        chances.append(ways / math.comb(len(before) + len(after), top) * tail)
    return min(chances)


def _without_spikes(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    old, new = before - level(before), after - level(after)
    # Where most runs read the same, a coarse timer's ticks are noise, and only what exceeds the change is a spike.
    usual = SPIKE_SIGMAS * spread(np.r_[old, new]) or abs(level(after) - level(before))
    return (
        before[np.abs(old) <= max(usual, SPIKE_SIGMAS * spread(old))],
        after[np.abs(new) <= max(usual, SPIKE_SIGMAS * spread(new))],
    )


def _scale(*arrays: Floats) -> float:
    """What to divide by so that squares neither overflow nor vanish."""
    return max(float(np.abs(array).max()) for array in arrays) or 1.0
