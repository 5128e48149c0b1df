"""The smallest change that some runs can show, and the runs that it takes to show one."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from perfutils.stats.robust import Floats
from perfutils.stats.significance import MIN_RUNS, critical_t

POWER = 0.8  # The chance with which a "detectable" change is found.


def detectable_pct(sd: ArrayLike, runs: ArrayLike = 5, autocorrelation: ArrayLike = 0.0) -> Floats:
    """The smallest change that `runs` runs a side find 4 times in 5, where the logs have standard deviation `sd`."""
    with np.errstate(over="ignore"):
        return 100 * np.expm1(_detectable(np.asarray(sd, float), np.asarray(runs, float), autocorrelation))


def runs_needed(sd: ArrayLike, change_pct: ArrayLike, autocorrelation: ArrayLike = 0.0) -> Floats:
    """The fewest runs a side, at least 3, at which a change of `change_pct` is detectable. NaN where none is."""
    with np.errstate(all="ignore"):
        target = np.abs(np.log1p(np.maximum(np.asarray(change_pct, float) / 100, -1)))
        spread = np.asarray(sd, float) / target
        # Endless runs would need no allowance for the estimated spread, so this starts a few runs short at most.
        many = 1e12
        runs = np.maximum(np.floor(many * _detectable(spread, np.asarray(many), autocorrelation) ** 2), MIN_RUNS)
        for _ in range(8):
            runs = runs + (_detectable(spread, runs, autocorrelation) > 1)
    return np.where(np.isfinite(runs), runs, np.nan)


def _detectable(sd: Floats, runs: Floats, autocorrelation: ArrayLike) -> Floats:
    """The detectable change in logs. Runs that resemble their neighbours count as fewer, but never as under one."""
    rho, df = np.clip(np.asarray(autocorrelation, float), 0, 0.99), 2 * runs - 2
    independent = np.maximum(runs * (1 - rho) / (1 + rho), 1)
    return (critical_t(df) + stdtrit(df, POWER)) * sd * np.sqrt(2 / independent)
