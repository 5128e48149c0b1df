"""The noise in one series of runs: what is left once its real changes of level are taken out."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from perfutils.stats.robust import MAD_TO_SD, Floats, autocorrelation
from perfutils.stats.significance import ALPHA, MIN_RUNS
from perfutils.stats.timer import timer_step

SPIKE_STEPS = 3.5  # Among runs that mostly read the same, one this many steps of the timer away is a spike.


class Noise(NamedTuple):
    """Spreads are relative: 0.01 is 1%."""

    level_shifts: int = 0
    typical: float = np.nan  # `typical_noise`, which every report gives as `noise_pct`.
    sd: float = np.nan  # The residuals' standard deviation, spikes and all.
    autocorrelation: float = 0.0  # 0 where chance alone could show as much.


def measure_noise(values: Floats, cuts: list[int]) -> Noise:
    """The noise of finite `values` in history order, whose change points are `cuts`."""
    if len(values) < MIN_RUNS:
        return Noise()
    left = residuals(relative(values), cuts)
    rho = autocorrelation(left - left.mean())
    rho = rho if rho > ndtri(1 - ALPHA) / np.sqrt(len(left)) else 0.0
    return Noise(len(cuts), typical_noise(values, cuts), float(left.std(ddof=1)), rho)


def typical_noise(values: Floats, cuts: list[int]) -> float:
    """How far a run typically lies from its level: the median absolute residual, scaled to a standard deviation.

    Spikes do not move it. Where most runs read the same that median is 0, so it is then the standard deviation of
    the runs that lie within a few steps of the timer.
    """
    if len(values) < MIN_RUNS:
        return np.nan
    left = residuals(relative(values), cuts)
    if noise := _scaled_mad(left):
        return noise
    near = np.abs(residuals(values, cuts)) <= SPIKE_STEPS * timer_step(values)
    return float(left[near].std(ddof=1))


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


def _scaled_mad(left: Floats) -> float:
    return MAD_TO_SD * float(np.median(np.abs(left)))
