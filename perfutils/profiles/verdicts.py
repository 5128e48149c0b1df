"""Which differences between two profiles are real.

The test is that of `compare`. But a profile's runs share one process, with its memory layout, clock speed and
neighbours, so they agree with each other better than with another session's runs, and that test alone calls most
pairs of recordings of one model different. A change must therefore also exceed the noise between the two sessions,
which shows in the operators whose work did not change.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from perfutils.stats.intervals import LEVEL, MIN_RUNS, Floats, direction, exceeds, judge, welch

# Changes are compared as logs. docs/profiles.md states these rules in words.
FLOOR, FEW_RUNS_FLOOR = np.log(1.1), np.log(1.25)
SMALL_SHARE, FEW_RUNS_SMALL_SHARE, SMALL_FLOOR = 0.01, 0.05, np.log(2.5)
CALM_ERRORS, CALM_SCATTER, CALM_DRIFT = 3.0, 0.03, np.log(1.16)
NOISY_SPREADS, DRIFTS, LARGEST_DRIFT = 1.5, 4.0, np.log(1.9)
MOST_SCATTERS = 20.0
_FEWEST_WITNESSES, _FEWEST_TICKS = 3, 10


class Side(NamedTuple):
    times: Floats  # A row for each operator or node, and a column for each run.
    calls: Floats  # Per run, for each row.
    shapes: np.ndarray  # A hash of each row's input shapes.
    workload: np.ndarray  # For each run.
    tick: float  # The timer's step.


class Noise(NamedTuple):
    """How the rows whose work is the same moved between two sessions, in logs. The default stands for unknown."""

    common: float = 0.0  # Their median shift.
    drift: float = 0.0  # How far most of them moved.
    scatter: float = np.inf  # How far most of them moved apart from the common shift.
    calm: bool = False  # Whether the spread of their runs explains that scatter.

    @property
    def margin(self) -> float:
        """The shift that any row could show by drifting with the rest. Half speed all round is no longer drift."""
        if self.calm:
            return min(DRIFTS * abs(self.common), CALM_DRIFT)
        if abs(self.common) > LARGEST_DRIFT:
            return LARGEST_DRIFT
        return min(DRIFTS * self.drift, max(abs(self.common) + DRIFTS * self.scatter, LARGEST_DRIFT))


def session_noise(old: Side, new: Side) -> Noise:
    before, after = _as_one_workload(old), _as_one_workload(new)
    shortest = np.minimum(_fast_half(before), _fast_half(after))
    witness = same_work(old, new) & (shortest >= _FEWEST_TICKS * _step(old, new))
    if witness.sum() < _FEWEST_WITNESSES:
        return Noise()
    before, after = before[witness], after[witness]
    shifts = np.log(_fast_half(after) / _fast_half(before))
    errors = np.sqrt(sum(_spread(times) ** 2 / times.shape[1] for times in (before, after)))
    common = float(np.median(shifts))
    # The largest is set aside, as it may be the very change in question.
    drift, scatter = (float(np.quantile(np.sort(np.abs(moves))[:-1], 0.75)) for moves in (shifts, shifts - common))
    # A few rows can agree better than their own error by luck, and would make the sessions look flawless.
    error = float(np.median(errors))
    return Noise(common, drift, max(scatter, error), scatter <= min(CALM_ERRORS * error, CALM_SCATTER))


def verdicts(old: Side, new: Side, tolerance_pct: float, noise: Noise) -> pd.DataFrame:
    """For each row: the mean times, the change with its 95% interval, and the verdict."""
    before, after = old.times.mean(axis=1), new.times.mean(axis=1)
    old_runs, new_runs = _as_one_workload(old), _as_one_workload(new)
    few = min(old.times.shape[1], new.times.shape[1]) < MIN_RUNS
    with np.errstate(all="ignore"):
        margin, ratio = _margin(old_runs, new_runs), np.where(before > 0, after / before, np.nan)
        # In a ratio, the baseline's error grows and shrinks with the ratio itself (the delta method).
        change_pct, margin_pct = 100 * (ratio - 1), 100 * _margin(old_runs * ratio[:, None], new_runs) / before
        low, high = np.maximum(change_pct - margin_pct, -100), change_pct + margin_pct
        # A busy machine only ever adds time, so a real change shows in the fastest runs as well as the median.
        shifts = [np.log(typical(new_runs) / typical(old_runs)) for typical in (_median, _fast_half)]
        shift = np.fmin(*(np.sign(after - before) * shifts))
        needed = _needed(old_runs, new_runs, same_work(old, new), noise, few)

    tested = judge(welch(old_runs, new_runs, step=0), tolerance_pct=tolerance_pct)["verdict"]
    real = few | tested.isin(["regressed", "improved"]).to_numpy()
    real &= (shift > np.maximum(needed, np.log1p(tolerance_pct / 100))) & exceeds(after - before, _step(old, new))
    real |= ((old.calls == 0) != (new.calls == 0)) & (after != before)  # What came or went is no matter of chance.
    within = (np.abs([low, high]) <= tolerance_pct).all(axis=0) | ((before == 0) & (after == 0))
    return pd.DataFrame(
        {
            "baseline_us": before,
            "candidate_us": after,
            "change_us": after - before,
            "verdict": np.select([real, within], [direction(after - before), "equivalent"], "inconclusive"),
            "change_pct": change_pct,
            "ci_low_pct": low,
            "ci_high_pct": high,
            "ci_low_us": after - before - margin,
            "ci_high_us": after - before + margin,
            "baseline_count": old.calls,
            "candidate_count": new.calls,
        }
    )


def same_work(old: Side, new: Side) -> np.ndarray:
    """Which rows have as many calls as before, on the same input shapes."""
    return np.isclose(old.calls, new.calls, rtol=0.02) & (old.shapes == new.shapes)


def _needed(old: Floats, new: Floats, same: np.ndarray, noise: Noise, few: bool) -> Floats:
    """For each row, the largest shift that could be mere noise between the sessions."""
    before, after = _median(old), _median(new)
    small = np.abs(after - before) < (FEW_RUNS_SMALL_SHARE if few else SMALL_SHARE) * before.sum()
    small &= not (noise.calm and abs(noise.common) > noise.margin)  # When everything moved, small rows did too.
    # Where the other operators show that the runs' noise averages out, more runs resolve a smaller change.
    averaged = min(1, CALM_ERRORS / np.sqrt(min(old.shape[1], new.shape[1])))
    spread = (_spread(old) + _spread(new)) * (averaged if noise.calm else NOISY_SPREADS)
    # Work that is the same can still drift alone, as when memory is contended.
    alone = np.where(same, np.maximum(spread, small * SMALL_FLOOR), 0)
    needed = np.maximum(alone, max(noise.margin, FEW_RUNS_FLOOR if few else FLOOR))
    return np.minimum(needed, MOST_SCATTERS * noise.scatter) if noise.calm else needed


def _step(old: Side, new: Side) -> Floats:
    """The timer's error in a run's total. Each call's time is rounded on its own, so their errors partly cancel."""
    return np.maximum(np.sqrt(old.calls) * old.tick, np.sqrt(new.calls) * new.tick)


def _as_one_workload(side: Side) -> Floats:
    """The times, scaled so that runs with different input shapes have one mean. Their difference is not noise."""
    workload, distinct = pd.factorize(side.workload)
    if not 1 < len(distinct) <= len(workload) / 2 or not side.times.size:
        return side.times
    means = pd.DataFrame(side.times.T).groupby(workload).transform("mean").to_numpy().T
    ratio = np.divide(side.times, means, out=np.ones_like(means), where=means > 0)
    return ratio * side.times.mean(axis=1, keepdims=True)


def _margin(old: Floats, new: Floats) -> Floats:
    """Half of Welch's 95% interval for the difference of the means, which unlike logs add up over the rows."""
    sizes = np.array([[old.shape[1]], [new.shape[1]]])
    if sizes.min() < MIN_RUNS:
        return np.full(len(old), np.nan)
    errors = np.array([old.var(axis=1, ddof=1), new.var(axis=1, ddof=1)]) / sizes
    degrees = errors.sum(axis=0) ** 2 / (errors**2 / (sizes - 1)).sum(axis=0)
    return np.nan_to_num(stdtrit(degrees, 1 - LEVEL / 2) * np.sqrt(errors.sum(axis=0)))


def _median(times: Floats) -> Floats:
    return np.median(times, axis=1)


def _fast_half(times: Floats) -> Floats:
    return np.sort(times, axis=1)[:, : (times.shape[1] + 1) // 2].mean(axis=1)


def _spread(times: Floats) -> Floats:
    """Half the range of each row's middle 80% of runs, in logs."""
    low, high = np.quantile(times, [0.1, 0.9], axis=1)
    return np.log(np.divide(high, low, out=np.ones_like(low), where=low > 0)) / 2
