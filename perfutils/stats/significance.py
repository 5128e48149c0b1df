"""Student's and Welch's intervals, and p-values adjusted for the number of tests. All work on whole arrays."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from perfutils.stats.robust import Floats

ALPHA = 0.05  # Of every interval, which is so one of 95%, and of the tests that take no `Rules`.
MIN_RUNS = 3  # The fewest runs that show a spread.


def critical_t(df: ArrayLike, alpha: float = ALPHA) -> Floats:
    """How many standard errors an interval reaches to each side."""
    return stdtrit(df, 1 - alpha / 2)


def welch_margin(variance_a: ArrayLike, n_a: ArrayLike, variance_b: ArrayLike, n_b: ArrayLike) -> Floats:
    """Half the width of Welch's interval for the difference of two means, given each side's variance and size."""
    with np.errstate(all="ignore"):
        a, b = np.divide(variance_a, n_a), np.divide(variance_b, n_b)
        df = 1 / ((a / (a + b)) ** 2 / np.subtract(n_a, 1) + (b / (a + b)) ** 2 / np.subtract(n_b, 1))
        return np.where(a + b == 0, 0.0, critical_t(df) * np.sqrt(a + b))


def two_sided(shift: Floats, error: Floats, df: Floats) -> Floats:
    """The p-value of a shift with this standard error. With no error at all, any shift is certain."""
    with np.errstate(all="ignore"):
        t = np.where((shift == 0) & (error == 0), 0, np.abs(shift) / error)
    return 2 * stdtr(df, -t)


def holm(p_values: ArrayLike) -> Floats:
    """Holm's adjustment: the chance of even one false alarm among all the tests. NaN is not a test, and stays NaN."""
    p = np.asarray(p_values, float)
    tests = np.count_nonzero(~np.isnan(p))
    order = np.argsort(p, kind="stable")[:tests]
    adjusted = np.full(p.shape, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return adjusted


def benjamini_hochberg(p: Floats, tests: float) -> Floats:
    """The adjusted values of `p`, which are the smallest among this many `tests`.

    With nothing changed this is as strict as Bonferroni's rule, but series that change together vouch for one another.
    """
    order, adjusted = np.argsort(p)[::-1], np.empty(len(p))
    adjusted[order] = np.minimum.accumulate(p[order] * max(tests, 1) / np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)
