"""How large a change between two groups of runs is, and how many runs it takes to see one.

Everything works on many comparisons at once, one per row.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

Floats = NDArray[np.float64]

LEVEL = 0.05  # The chance of a false alarm that every test accepts.
POWER = 0.8  # The chance with which a "detectable" change is found.
MIN_RUNS = 3  # A side needs this many runs for a test on runs.
ROUNDING = 1e-9  # Relative differences below this are floating-point error.


class _Side(NamedTuple):
    """One side of each comparison: its runs, their typical value, and their variance on the test's scale."""

    n: Floats
    center: Floats
    variance: Floats


def welch(baselines: Iterable[ArrayLike], candidates: Iterable[ArrayLike]) -> pd.DataFrame:
    """Welch's interval on logs: a row for each pair of a baseline and a candidate group of runs.

    Each argument is a list of groups, or a matrix with a row per group; NaN and infinity are passed over.
    The columns:

    - `baseline`, `candidate`: geometric means. A pair that holds a zero or a negative value has no logs, so it is
      tested on the values themselves, and these are plain means.
    - `change_pct`, `ci_low_pct`, `ci_high_pct`: the change and its 95% interval; positive when the value rose,
      infinite from a baseline of zero. A side with one run has no interval.
    - `step`: the timer's step, as the values show it.
    """
    (old, old_row, size), (new, new_row, other_size) = _flatten(baselines), _flatten(candidates)
    if size != other_size:
        raise ValueError(f"{size} baselines cannot be paired with {other_size} candidates")
    values, rows = np.concatenate([old, new]), np.concatenate([old_row, new_row])
    on_logs = np.bincount(rows, values <= 0, size) == 0
    steps = timer_steps(values, rows, size)

    with np.errstate(all="ignore"):
        a, b = _summarize(old, old_row, on_logs), _summarize(new, new_row, on_logs)
        shift = np.where(on_logs, np.log(b.center / a.center), b.center - a.center)
        shift[np.abs(b.center - a.center) <= 1e-3 * ROUNDING * np.abs(a.center)] = 0
        error_a, error_b, pooled_df = a.variance / a.n, b.variance / b.n, a.n + b.n - 2
        error = np.sqrt(error_a + error_b)
        df = np.where(error > 0, error**4 / (error_a**2 / (a.n - 1) + error_b**2 / (b.n - 1)), pooled_df)
        margin = stdtrit(df, 1 - LEVEL / 2) * error

        def as_pct(change: Floats) -> Floats:
            plain = np.where(change == 0, 0, change / np.abs(a.center))
            return 100 * np.where(on_logs, np.expm1(change), plain)

        return pd.DataFrame(
            {
                "baseline": a.center,
                "candidate": b.center,
                "change_pct": as_pct(shift),
                "ci_low_pct": as_pct(shift - margin),
                "ci_high_pct": as_pct(shift + margin),
                "step": steps,
            }
        )


def exceeds(change: ArrayLike, limit: ArrayLike) -> NDArray[np.bool_]:
    """Whether a change, up or down, is larger than `limit` by more than floating-point error. NaN is no limit."""
    return np.abs(np.asarray(change, float)) > np.nan_to_num(np.asarray(limit, float)) * (1 + ROUNDING)


def holm(p_values: ArrayLike) -> Floats:
    """Holm's adjustment: the chance of even one false alarm among all the tests. NaN is not a test, and stays NaN."""
    p = np.asarray(p_values, float)
    tests = np.count_nonzero(~np.isnan(p))
    order = np.argsort(p, kind="stable")[:tests]
    adjusted = np.full(p.shape, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return adjusted


def two_sided(shift: Floats, error: Floats, df: Floats) -> Floats:
    """The p-value of a shift with this standard error. With no error at all, any shift is certain."""
    with np.errstate(all="ignore"):
        t = np.where((shift == 0) & (error == 0), 0, np.abs(shift) / error)
    return 2 * stdtr(df, -t)


def timer_step(values: ArrayLike) -> float:
    """The finest decimal step that the values use: 1 for whole numbers, 0.01 for 1.25. NaN with no values."""
    flat = np.ravel(np.asarray(values, float))
    return float(timer_steps(flat, np.zeros(len(flat), int), 1)[0])


def timer_steps(values: ArrayLike, groups: ArrayLike, size: int) -> Floats:
    """`timer_step` for each of `size` groups at once; `groups` numbers each value's group from 0."""
    left, group = np.asarray(values, float), np.asarray(groups, int)
    finite = np.isfinite(left)
    left, group = left[finite], group[finite]
    steps = np.full(size, np.nan)
    for decimals in range(30):
        if not len(left):
            break
        steps[group] = float(f"1e-{decimals}")
        scaled = left * 10.0**decimals
        finer = np.abs(scaled - np.rint(scaled)) > 1e-3 * ROUNDING * np.abs(scaled)
        left, group = left[finer], group[finer]
    return steps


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


def split(values: ArrayLike, groups: NDArray[np.intp], size: int) -> list[Floats]:
    """The finite values of each of `size` groups, in their order; `groups` numbers each value's group from 0."""
    flat = np.asarray(values, float)
    finite = np.isfinite(flat)
    flat, groups = flat[finite], groups[finite]
    return np.split(flat[np.argsort(groups, kind="stable")], np.cumsum(np.bincount(groups, minlength=size)))[:size]


def _detectable(sd: Floats, runs: Floats, autocorrelation: ArrayLike) -> Floats:
    """The detectable change in logs. Runs that resemble their neighbours count as fewer, but never as under one."""
    rho, df = np.clip(np.asarray(autocorrelation, float), 0, 0.99), 2 * runs - 2
    independent = np.maximum(runs * (1 - rho) / (1 + rho), 1)
    return (stdtrit(df, 1 - LEVEL / 2) + stdtrit(df, POWER)) * sd * np.sqrt(2 / independent)


def _flatten(groups: Iterable[ArrayLike]) -> tuple[Floats, NDArray[np.intp], int]:
    """All finite values, the number of the group that each is in, and the number of groups."""
    arrays = [np.ravel(np.asarray(group, float)) for group in groups]
    values = np.concatenate([np.empty(0), *arrays])
    rows = np.repeat(np.arange(len(arrays)), [len(array) for array in arrays])
    finite = np.isfinite(values)
    return values[finite], rows[finite], len(arrays)


def _summarize(values: Floats, rows: NDArray[np.intp], on_logs: NDArray[np.bool_]) -> _Side:
    size = len(on_logs)
    # Measured from one of its own values, a constant group has exactly that value and exactly no variance.
    origin = np.full(size, np.nan)
    origin[rows] = values
    offsets = np.where(on_logs[rows], np.log(values / origin[rows]), values - origin[rows])
    n = np.bincount(rows, minlength=size).astype(float)
    mean = np.bincount(rows, offsets, size) / n
    variance = np.bincount(rows, (offsets - mean[rows]) ** 2, size) / np.where(n > 1, n - 1, np.nan)
    return _Side(n, np.where(on_logs, origin * np.exp(mean), origin + mean), variance)
