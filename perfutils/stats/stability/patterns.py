"""A name for the shape of a series' variation, which hints at its cause."""

import numpy as np

from perfutils.stats.drift import Levels
from perfutils.stats.noise import relative, residuals
from perfutils.stats.robust import MAD_TO_SD, Floats

MIN_RUNS = 10  # Fewer runs show no pattern.
MIN_GAP, MIN_SPIKE = 0.02, 0.05  # Modes and spikes closer than this share of the value are not worth a name.
MIN_STEPS = 1.5  # Nor are those within this many steps of the timer, which rounding explains.
MODE_SHARE, SPIKE_SHARE = 0.15, 0.01  # The least share of the runs in the smaller mode, and among the spikes.


def name_pattern(values: Floats, levels: Levels, step: float = 0.0) -> str:
    """Drifting, shifted, two modes, spiky or steady, given the values' levels and the timer's step."""
    if (n := len(values)) < MIN_RUNS:
        return ""
    drifted = sum(abs(levels.fitted[last] - levels.fitted[first]) for first, last in levels.drifts)
    if drifted > sum(abs(levels.fitted[start] - levels.fitted[start - 1]) for start in levels.steps):
        return "drifting"
    if levels.cuts:
        return "shifted"
    errors = np.sort(residuals(relative(values), []))
    rounding = MIN_STEPS * step / (abs(np.median(values)) or np.abs(values).mean() or np.inf)
    below = np.arange(1, n)  # Otsu's threshold: the split with the most variance between its two groups.
    low, high = np.split(errors, [1 + np.argmax(np.cumsum(errors - errors.mean())[:-1] ** 2 / (below * (n - below)))])
    least_gap = max(_unimodal_gap(n) * max(low.std(), high.std()), MIN_GAP, rounding)
    if high.mean() - low.mean() > least_gap and min(len(low), len(high)) >= max(MODE_SHARE * n, 3):
        return "two modes"
    sigmas = 4 + 20 / n  # A short series measures its own noise badly, so its spikes must stand further out.
    far = max(sigmas * MAD_TO_SD * np.median(np.abs(errors)), MIN_SPIKE, rounding)
    return "spiky" if np.mean(np.abs(errors) > far) >= SPIKE_SHARE else "steady"


def _unimodal_gap(n: int) -> float:
    """A gap between two groups, in their standard deviations, that splitting `n` runs of one mode rarely gives.

    Splitting a bell curve gives 2.7 and a flat spread 3.5. The terms in `n` allow for the luck of a short series.
    """
    return 3.7 + 8 / n + 250 / n**2
