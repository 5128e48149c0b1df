"""How large a change in a history is, and how easily chance could have made it."""

import math

import numpy as np
import pandas as pd

from perfutils.stats.regressions.history import each_series
from perfutils.stats.robust import (
    MAX_WINDOW,
    Floats,
    autocorrelation,
    interquartile_mean,
    robust_sd,
    variance_inflation,
    winsorized,
)
from perfutils.stats.significance import two_sided, welch_margin
from perfutils.stats.timer import ROUNDING, SD_PER_STEP, timer_step

SPIKE_SIGMAS = 4.0  # A run this far from its level is not noise.

_FEW = 8  # The mean of so few runs of skewed noise is far from normal, and Student's test alone would be too sure.
_ENOUGH_SERIES = 200  # To learn how a history's runs resemble their neighbours.


def measure_steps(pairs: list[tuple[Floats, Floats]], least_inflation: float = 1.0) -> pd.DataFrame:
    """`before`, `after`, `change_pct`, its interval and `p_value` for each pair of an old and a new level's values.

    The interval is Welch's on logs, without spikes, and wider where runs resemble their neighbours.
    """
    rows = []
    for before, after in pairs:
        old, new = _without_spikes(before, after)
        on_logs = min(old.min(), new.min()) > 0
        (start, old_variance), (end, new_variance) = _moments(old, on_logs), _moments(new, on_logs)
        inflated = variance_inflation(np.r_[old - old.mean(), new - new.mean()] / _scale(old, new))
        margin = welch_margin(old_variance, len(old), new_variance, len(new)) * math.sqrt(inflated)
        with np.errstate(all="ignore"):
            shift = np.log(end / start) if on_logs else end - start
            ends = (0 if math.isclose(start, end, rel_tol=1e-3 * ROUNDING) else shift) + np.array([0, -margin, margin])
            changes = 100 * (np.expm1(ends) if on_logs else np.where(ends == 0, 0, ends / abs(start)))
        rows.append((start, end, *changes, step_p_value(before, after, least_inflation, timer_step(np.r_[old, new]))))
    return pd.DataFrame(
        rows, columns=["before", "after", "change_pct", "ci_low_pct", "ci_high_pct", "p_value"], dtype=float
    )


def step_levels(before: Floats, after: Floats) -> tuple[float, float]:
    """Only the `before` and `after` of `measure_steps`."""
    old, new = _without_spikes(before, after)
    on_logs = min(old.min(), new.min()) > 0
    return _moments(old, on_logs)[0], _moments(new, on_logs)[0]


def fit_p_value(values: Floats, fitted: Floats, least_inflation: float = 1.0, tick: float = 0.0) -> float:
    """Student's p-value for `fitted` against a constant. With no change there is one variance, so it is pooled.

    A spike counts as no larger than the change, so it cannot hide one. Yet it does count: noise that reaches the new
    level now and then may well do so three times in a row. The variance is at least that of rounding to `tick`.
    """
    scale, freedom = _scale(values, fitted), max(len(values) - 2, 1)
    fitted, residuals = fitted / scale, values / scale - fitted / scale
    limit = max(SPIKE_SIGMAS * robust_sd(residuals), np.ptp(fitted))
    residuals = np.clip(residuals, -limit, limit)
    variance = float(residuals @ residuals) / freedom * max(variance_inflation(residuals), least_inflation)
    error = np.sqrt(max(variance, (SD_PER_STEP * tick / scale) ** 2) / len(values))
    return float(two_sided(fitted.std(), error, np.asarray(freedom)))


def typical_variance_inflation(history: pd.DataFrame) -> float:
    """The median `inflation` of a fitted history's series.

    Where most series of a suite are autocorrelated, one that does not seem so is taken to be too.
    """
    residuals = (history["adjusted"] - history["level"]).to_numpy()
    usable = [rows[-MAX_WINDOW:] for _, rows in each_series(history) if len(rows) >= 8]
    rhos = []
    for rows in usable[:: 1 + len(usable) // _ENOUGH_SERIES]:
        if (noise := winsorized(residuals[rows])).any():
            rho = autocorrelation(noise / np.abs(noise).max())
            rhos.append(rho + (1 + 4 * rho) / len(noise))  # Short series understate it by this much.
    rho = float(np.clip(np.median(rhos), 0, 0.9)) if len(rhos) >= 5 else 0.0
    return (1 + rho) / (1 - rho)


def step_p_value(before: Floats, after: Floats, least_inflation: float, tick: float, searched: bool = True) -> float:
    """The p-value of a step between two levels: Student's.

    A place that was `searched` for lies far out in the noise's tail, so a test that holds for any noise must agree.
    """
    start, end = interquartile_mean(before), interquartile_mean(after)
    way = np.sign(end - start)
    by_order = (
        0.0
        if len(after) > _FEW or not searched
        else _permutation_p_value(way * (before - start), way * (after - start))
    )
    if min(before.min(), after.min()) > 0:  # Noise grows with the level, and would swamp a manifold step.
        before, after, tick = np.log(before), np.log(after), tick / math.sqrt(start) / math.sqrt(end)
    old, new = interquartile_mean(before), interquartile_mean(after)
    limit = max(SPIKE_SIGMAS * robust_sd(np.r_[before - old, after - new]), abs(new - old))
    means = [old + np.clip(before - old, -limit, limit).mean(), new + np.clip(after - new, -limit, limit).mean()]
    fitted = np.repeat(means, [len(before), len(after)])
    return max(fit_p_value(np.r_[before, after], fitted, least_inflation, tick), by_order)


def _permutation_p_value(before: Floats, after: Floats) -> float:
    """The chance that shuffled runs put the new ones this high, whatever the noise. Both are from the old level.

    Order alone cannot tell just above the old runs from far above, so beyond them the tail falls as 1 / distance.
    """
    p_values = []
    for above in range(len(after) // 2 + 1, len(after) + 1):
        bar = np.sort(after)[-above]
        top = above + int((before >= bar).sum())
        ways = sum(
            math.comb(len(after), new) * math.comb(len(before), top - new)
            for new in range(above, min(top, len(after)) + 1)
        )
        tail = (max(before.max(), 0) / bar) ** above if bar > max(before.max(), 0) else 1.0
        p_values.append(ways / math.comb(len(before) + len(after), top) * tail)
    return min(p_values)


def _without_spikes(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    old, new = before - interquartile_mean(before), after - interquartile_mean(after)
    # Where most runs read the same, a coarse timer's ticks are noise, and only what exceeds the change is a spike.
    usual = SPIKE_SIGMAS * robust_sd(np.r_[old, new]) or abs(interquartile_mean(after) - interquartile_mean(before))
    return (
        before[np.abs(old) <= max(usual, SPIKE_SIGMAS * robust_sd(old))],
        after[np.abs(new) <= max(usual, SPIKE_SIGMAS * robust_sd(new))],
    )


def _moments(values: Floats, on_logs: bool) -> tuple[np.float64, float]:
    """The mean, geometric `on_logs`, and the variance on that scale. Both are exact for a constant."""
    with np.errstate(all="ignore"):
        offsets = np.log(values / values[-1]) if on_logs else values - values[-1]
        mean = values[-1] * np.exp(offsets.mean()) if on_logs else values[-1] + offsets.mean()
        return mean, offsets.var(ddof=1) if len(values) > 1 else np.nan


def _scale(*arrays: Floats) -> float:
    """What to divide by so that squares neither overflow nor vanish."""
    return max(float(np.abs(array).max()) for array in arrays) or 1.0
