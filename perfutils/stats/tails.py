"""How often noise alone goes as far as a new run did, judged by the spikes of the past.

Benchmark noise has heavy tails, so a bell curve calls every spike impossible. Here each series gives the size of its
spikes, and the suite how much larger they may yet get (the estimators of Weissman and Hill for a Pareto tail).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from perfutils.stats.robust import Floats
from perfutils.stats.rules import Rules

BELL_CURVE_TAIL = 0.25  # The mean log ratio of the two largest of a few dozen normal values.


def tail_p(excess: Floats, past: Sequence[Floats], sigma: Floats, rules: Rules) -> Floats:
    """For each series, the chance that noise like its `past` residuals exceeds `excess`.

    One spike is no habit, so the second largest residual is the measure. It is never taken to be less than normal
    noise of `sigma` would give.
    """
    n = np.array([len(residuals) for residuals in past])
    top = np.array([np.sort(residuals)[-2:] for residuals in past]).reshape(-1, 2)
    second, first = np.maximum(top, (sigma * ndtri(1 - 2 / (n + 2)))[:, None]).T
    with np.errstate(all="ignore"):
        ratios = np.log(first / second)[(top[:, 1] > 0) & (second > 0)]
        tail = (ratios.sum() + rules.suite_size * BELL_CURVE_TAIL) / (len(ratios) + rules.suite_size)
        return np.where(excess > 0, np.minimum(2 / (n + 1) * (excess / second) ** (-1 / tail), 1), 1.0)
