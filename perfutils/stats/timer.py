"""The resolution of the timer, as the values show it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perfutils.stats.robust import Floats

ROUNDING = 1e-9  # Relative differences below this are floating-point error.
_FEW = 8
_ROUND_VALUES = 4  # All are multiples of ten by chance once in 10,000 times.
SD_PER_STEP = 12**-0.5  # The standard deviation that rounding to a step of 1 adds.


def exceeds(change: ArrayLike, limit: ArrayLike) -> NDArray[np.bool_]:
    """Whether a change, up or down, is larger than `limit` by more than floating-point error. NaN is no limit."""
    return np.abs(np.asarray(change, float)) > np.nan_to_num(np.asarray(limit, float)) * (1 + ROUNDING)


def timer_step(values: ArrayLike) -> float:
    """The finest decimal step that the values use: 1 for whole numbers, 0.01 for 1.25. NaN with no values.

    A step of 10 or more needs `_ROUND_VALUES` different values, since one or two may be round by chance.
    """
    flat = np.ravel(np.asarray(values, float))
    # A few values show how many decimals there are at least, which spares most of the passes over the rest.
    decimals = -np.log10(np.fmin(timer_step(flat[:_FEW]), 1)) if len(flat) > 100 * _FEW else 0
    return float(timer_steps(flat, np.zeros(len(flat), int), 1, round(decimals))[0])


def timer_steps(values: ArrayLike, groups: ArrayLike, size: int, least_decimals: int = 0) -> Floats:
    """`timer_step` for each of `size` groups at once; `groups` numbers each value's group from 0."""
    left, group = np.asarray(values, float), np.asarray(groups, int)
    finite = np.isfinite(left)
    left, group = left[finite], group[finite]
    steps, values_of, group_of = np.full(size, np.nan), left, group
    for decimals in range(least_decimals, 30):
        if not len(left):
            break
        steps[group] = float(f"1e-{decimals}")
        scaled = left * 10.0**decimals
        finer = np.abs(scaled - np.rint(scaled)) > 1e-3 * ROUNDING * np.abs(scaled)
        left, group = left[finer], group[finer]
    if (steps == 1).any():
        for number in np.flatnonzero((steps == 1) & (np.bincount(group_of, np.rint(values_of) % 10 != 0, size) == 0)):
            distinct = np.unique(np.rint(values_of[(group_of == number) & (values_of != 0)]))
            while len(distinct) >= _ROUND_VALUES and not (distinct % (10 * steps[number])).any():
                steps[number] *= 10
    return steps
