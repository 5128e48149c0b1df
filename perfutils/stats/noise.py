"""The noise in one series of runs: what is left once its real changes of level are taken out."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from perfutils.stats.changepoints import find_change_points
from perfutils.stats.drift import read_levels
from perfutils.stats.intervals import MIN_RUNS, Floats

MAD_TO_SD = 1.4826  # For Gaussian noise, the standard deviation is this many median absolute deviations.
PATTERN_RUNS = 10  # Fewer runs show no pattern.
MIN_GAP, MIN_SPIKE = 0.02, 0.05  # Smaller features, as fractions of the value, are not worth a name.


class Noise(NamedTuple):
    """Spreads are relative: 0.01 is 1%."""

    level_shifts: int = 0
    typical: float = np.nan  # From the median absolute residual, so a spike does not move it.
    sd: float = np.nan  # The residuals' standard deviation, which is what a test has to overcome.
    autocorrelation: float = 0.0
    pattern: str = ""


def measure_noise(values: Floats, step: float = 0.0) -> Noise:
    """The noise of finite `values` in time order. `step` is the timer's, whose ticks make no pattern."""
    if len(values) < MIN_RUNS:
        return Noise()
    cuts = find_change_points(values)
    left = residuals(relative(values), cuts)
    sd = float(left.std(ddof=1))
    tick = step / size if (size := _size(values)) else 0.0
    return Noise(len(cuts), _robust_sd(left) or sd, sd, _autocorrelation(left), _pattern(values, left, len(cuts), tick))


def relative(values: Floats) -> Floats:
    """The values on a scale where 0.01 is about 1%: their logs or, with a zero or a negative, shares of their size."""
    size = _size(values) or 1.0
    return np.log(values / size) if values.min() > 0 else values / size


def residuals(scaled: Floats, cuts: list[int]) -> Floats:
    """Each value's distance from the median of its level; `cuts` are where new levels start."""
    levels = [scaled[start:stop] for start, stop in pairwise([0, *cuts, len(scaled)])]
    return np.concatenate([level - np.median(level) for level in levels])


def _size(values: Floats) -> float:
    return float(abs(np.median(values)) or np.abs(values).mean())


def _robust_sd(left: Floats) -> float:
    return MAD_TO_SD * float(np.median(np.abs(left)))


def _autocorrelation(left: Floats) -> float:
    """How much each run resembles the one before, or 0 where chance alone could show as much."""
    centered = left - left.mean()
    total = centered @ centered
    rho = float(centered[1:] @ centered[:-1] / total) if total else 0.0
    return rho if rho > 1.645 / np.sqrt(len(left)) else 0.0


def _pattern(values: Floats, left: Floats, shifts: int, tick: float) -> str:
    if len(values) < PATTERN_RUNS:
        return ""
    levels = read_levels(values)
    drifted = sum(abs(levels.fitted[last] - levels.fitted[first]) for first, last in levels.drifts)
    if drifted > sum(abs(levels.fitted[step] - levels.fitted[step - 1]) for step in levels.steps):
        return "drifting"
    if shifts:
        return "shifted"
    if _has_two_modes(left, tick):
        return "two modes"
    # A short series measures its own noise badly, so its spikes must stand further out.
    far = max((4 + 20 / len(left)) * _robust_sd(left), MIN_SPIKE, 1.5 * tick)
    return "spiky" if np.mean(np.abs(left) > far) >= 0.01 else "steady"


def _has_two_modes(left: Floats, tick: float) -> bool:
    """Whether the runs fall in two tight groups, each with a fair share of them, and little in between."""
    n, ordered = len(left), np.sort(left)
    below = np.arange(1, n)
    split = 1 + int(np.argmax(np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (n - below))))
    low, high = ordered[:split], ordered[split:]
    gap = high.mean() - low.mean()
    # Halving one bell curve gives a gap of 2.7 standard deviations, and halving a flat spread 3.5.
    apart = gap > (3.7 + 8 / n + 250 / n**2) * max(low.std(), high.std())
    return bool(apart and min(split, n - split) >= max(0.15 * n, 3) and gap > max(MIN_GAP, 1.5 * tick))
