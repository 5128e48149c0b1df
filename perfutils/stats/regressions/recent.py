"""Changes among a series' newest runs, which are too young for the detector of change points to be sure of.

The detector judges each series alone. Here all are tested at once, so series that moved together vouch for each other.
"""

from collections.abc import Sequence

import numpy as np

from perfutils.stats.regressions.sizes import step_p_value
from perfutils.stats.robust import MAX_WINDOW, MIN_LEVEL, Floats, interquartile_mean, is_large, robust_sd
from perfutils.stats.rules import Rules
from perfutils.stats.tails import tail_p
from perfutils.stats.timer import SD_PER_STEP, timer_step


def likeliest_count(values: Floats, rules: Rules) -> int:
    """How many of the newest `values` best form a level of their own, by ranks, which no spike moves. 0 if too few."""
    values = values[-MAX_WINDOW:]
    n, ordered = len(values), np.sort(values)
    counts = np.arange(MIN_LEVEL, min(rules.recent, n - rules.min_history) + 1)
    if not len(counts):
        return 0
    ranks = ordered.searchsorted(values) + ordered.searchsorted(values, "right") - n
    return int(counts[np.argmax(np.abs(np.cumsum(ranks[::-1])[counts - 1]) / np.sqrt(counts * (n - counts)))])


def level_p_value(
    values: Floats, count: int, tolerance_pct: float, inflation: float, rules: Rules, searched: bool
) -> float:
    """The p-value that the newest `count` values are at a new level, beyond the tolerance."""
    before, after = values[-MAX_WINDOW - count : len(values) - count], values[len(values) - count :]
    if count < MIN_LEVEL or len(before) < rules.min_history:
        return 1.0
    old, new = interquartile_mean(before), interquartile_mean(after)
    holds = ((after - (old + new) / 2) * np.sign(new - old) > 0).sum() >= MIN_LEVEL
    if not (holds and is_large(old, new, tolerance_pct)):
        return 1.0
    return step_p_value(before, after, inflation, timer_step(values[-MAX_WINDOW:]), searched)


def newest_spikes(residuals: Sequence[Floats], steps: Floats, rules: Rules) -> tuple[np.ndarray, Floats]:
    """For each series, how many of its newest runs lie far beyond its past spikes, and their p-value.

    `residuals` are shares of the level, larger for worse, and `steps` the timer's steps on that scale.
    """
    counts, excess, past = np.zeros(len(residuals), int), np.zeros(len(residuals)), []
    for number, left in enumerate(residuals):
        lowest, highest = np.minimum.accumulate(left[::-1]), np.maximum.accumulate(left)[::-1]
        tried = np.arange(1, min(rules.recent, len(left) - rules.min_history) + 1)
        least = np.maximum(rules.threshold_pct / 100, rules.spike_ratio * np.maximum(highest[tried], steps[number]))
        if len(far := tried[lowest[tried - 1] > least]):
            counts[number], excess[number] = far[-1], lowest[far[-1] - 1]
        past.append(left[: len(left) - counts[number]])
    # What struck another quiet series of the suite just once may strike this one.
    second, first = np.array([np.sort(left)[-2:] for left in past]).T
    unprecedented = excess > rules.spike_ratio * first[first > rules.spike_ratio * second].max(initial=0)
    sigma = np.fmax([robust_sd(left) for left in past], SD_PER_STEP * steps)
    return counts * unprecedented, tail_p(excess, past, sigma, rules)
