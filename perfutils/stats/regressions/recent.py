"""Changes among a series' newest runs, which are too young for the detector of change points to be sure of.

The detector judges each series alone. Here all are tested at once, so series that moved together vouch for each other.
"""

from collections.abc import Sequence

import numpy as np

from perfutils.stats.changepoints.robust import MIN_LEVEL, REACH, Floats, is_large, level, spread
from perfutils.stats.intervals import timer_step
from perfutils.stats.regressions.sizes import chance_of_step
from perfutils.stats.rules import Rules
from perfutils.stats.tails import tail_p


def likeliest_count(values: Floats, rules: Rules) -> int:
    """How many of the newest `values` best form a level of their own, by ranks, which no spike moves. 0 if too few."""
    values = values[-REACH:]
    n, ordered = len(values), np.sort(values)
    counts = np.arange(MIN_LEVEL, min(rules.recent, n - rules.min_history) + 1)
    if not len(counts):
        return 0
    ranks = ordered.searchsorted(values) + ordered.searchsorted(values, "right") - n
    return int(counts[np.argmax(np.abs(np.cumsum(ranks[::-1])[counts - 1]) / np.sqrt(counts * (n - counts)))])


def chance_of_level(
    values: Floats, count: int, tolerance_pct: float, inflation: float, rules: Rules, searched: bool
) -> float:
    """The p-value that the newest `count` values are at a new level, beyond the tolerance."""
    before, after = values[-REACH - count : len(values) - count], values[len(values) - count :]
    if count < MIN_LEVEL or len(before) < rules.min_history:
        return 1.0
    old, new = level(before), level(after)
    holds = ((after - (old + new) / 2) * np.sign(new - old) > 0).sum() >= MIN_LEVEL
    if not (holds and is_large(old, new, tolerance_pct)):
        return 1.0
    return chance_of_step(before, after, inflation, timer_step(values[-REACH:]), searched)


def newest_spikes(residuals: Sequence[Floats], steps: Floats, rules: Rules) -> tuple[np.ndarray, Floats]:
    """For each series, how many of its newest runs, under three, lie far beyond its past spikes, and their p-value.

    `residuals` are shares of the level, larger for worse, and `steps` the timer's steps on that scale.
    """
    counts, excess, past = np.zeros(len(residuals), int), np.zeros(len(residuals)), []
    for number, left in enumerate(residuals):
        for count in range(1, MIN_LEVEL):
            least = max(rules.threshold_pct / 100, rules.spike_ratio * max(left[:-count].max(), steps[number]))
            if len(left) - count >= rules.min_history and left[-count:].min() > least:
                counts[number], excess[number] = count, left[-count:].min()
        past.append(left[: len(left) - counts[number]])
    # What struck another quiet series of the suite just once may strike this one.
    second, first = np.array([np.sort(left)[-2:] for left in past]).T
    unheard_of = excess > rules.spike_ratio * first[first > rules.spike_ratio * second].max(initial=0)
    sigma = np.fmax([spread(left) for left in past], steps / np.sqrt(12))
    return counts * unheard_of, tail_p(excess, past, sigma, rules)
