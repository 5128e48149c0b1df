"""Which differences between two profiles are real.

A profile's runs share one process, with its memory layout, clock speed and neighbours, so they agree with each other
better than with another session's runs. A test on them alone calls two recordings of one model different. A change
therefore also has to stand out from the drift of everything whose work did not change.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from perfutils.stats.intervals import LEVEL, MIN_RUNS, Floats, direction, exceeds, judge, welch

# Changes are compared as logs. One must exceed the drift that 99 in 100 unchanged rows stay within, as estimated from
# the median size of their changes (0.6745 standard deviations), unless it nearly doubles the time.
DRIFT_LEVEL, MEDIAN_SIZE, LARGEST_DRIFT = 0.995, 0.6745, np.log(1.9)
# One operator can drift alone, as when memory is contended, by about as much as its runs vary. So unchanged work must
# also move by more than both sides' spreads, unless the rest held so still that the sessions were clearly alike.
SPREADS, STILLNESS = 1.5, 15.0
SMALL_SHARE, SMALL_CHANGE = 0.01, np.log(2.5)  # What moves under 1% of a run must change by this factor.
FEW_RUNS_SHARE, FEW_RUNS_CHANGE = 0.05, np.log(1.25)  # With too few runs to show a spread, a change must be both.
_FEWEST_WITNESSES = 3


class Side(NamedTuple):
    times: Floats  # A row for each operator or node, and a column for each run.
    calls: Floats  # Per run, for each row.
    shapes: np.ndarray  # A hash of each row's input shapes.
    workload: np.ndarray  # For each run.
    tick: float  # The timer's step.


def verdicts(old: Side, new: Side, tolerance_pct: float, witnesses: Floats | None = None) -> pd.DataFrame:
    """For each row: the mean times, the change with its 95% interval, and the verdict.

    `witnesses` are the shifts of unchanged work, by default those of the other rows.
    """
    before, after = old.times.mean(axis=1), new.times.mean(axis=1)
    old_runs, new_runs = _as_one_workload(old), _as_one_workload(new)
    tested = judge(welch(old_runs, new_runs, step=0), tolerance_pct=tolerance_pct)
    with np.errstate(all="ignore"):
        margin, ratio = _margin(old_runs, new_runs), np.where(before > 0, after / before, np.nan)
        # In a ratio, the baseline's error grows and shrinks with the ratio itself (the delta method).
        change_pct, margin_pct = 100 * (ratio - 1), 100 * _margin(old_runs * ratio[:, None], new_runs) / before
        low, high = np.maximum(change_pct - margin_pct, -100), change_pct + margin_pct
        (old_median, old_spread), (new_median, new_spread) = _typical(old_runs), _typical(new_runs)
        shift = np.nan_to_num(np.log(new_median / old_median), nan=0, posinf=np.inf, neginf=-np.inf)
        share = np.abs(new_median - old_median) / max(old_median.sum(), new_median.sum())

    unchanged = same_work(old, new)
    is_witness = unchanged & (old_median > 0) & (new_median > 0) & (witnesses is None)
    sizes = np.abs(shift[is_witness] if witnesses is None else witnesses)
    median_drift, high_drift = (_quantile_of_others(sizes, np.abs(shift), is_witness, q) for q in (0.5, 0.75))
    drift = np.nan_to_num(median_drift / MEDIAN_SIZE * stdtrit(len(sizes) - is_witness, DRIFT_LEVEL))
    needed = np.maximum.reduce(
        [
            np.full(len(shift), np.log1p(tolerance_pct / 100)),
            np.minimum(drift, LARGEST_DRIFT),
            unchanged * np.fmin(SPREADS * (old_spread + new_spread), STILLNESS * high_drift),
            (unchanged & (share < SMALL_SHARE)) * np.fmin(SMALL_CHANGE, 10 * STILLNESS * high_drift),
        ]
    )
    few = min(old.times.shape[1], new.times.shape[1]) < MIN_RUNS
    if few:
        found = (share >= FEW_RUNS_SHARE) & (np.abs(shift) > FEW_RUNS_CHANGE)
        otherwise = np.full(len(before), "inconclusive")
    else:
        found = tested["verdict"].isin(["regressed", "improved"]).to_numpy()
        within = (np.abs([low, high]) <= tolerance_pct).all(axis=0) | ((before == 0) & (after == 0))
        otherwise = np.where(within, "equivalent", "inconclusive")
    # Each call's time is rounded on its own, so the errors of many calls partly cancel.
    step = np.maximum(np.sqrt(old.calls) * old.tick, np.sqrt(new.calls) * new.tick)
    real = found & (np.abs(shift) > needed) & exceeds(after - before, step) & ((after > before) == (shift > 0))
    real |= (old.calls == 0) != (new.calls == 0)  # That something came or went is no matter of chance.
    return pd.DataFrame(
        {
            "baseline_us": before,
            "candidate_us": after,
            "change_us": after - before,
            "verdict": np.where(real & (after != before), direction(after - before), otherwise),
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


def drifts(old: Side, new: Side) -> Floats:
    """The log of the ratio of median times, for each row whose work is the same. Empty if those are too few to say."""
    before, after = (np.median(_as_one_workload(side), axis=1) for side in (old, new))
    alike = same_work(old, new) & (before > 0) & (after > 0)
    return np.log(after[alike] / before[alike]) if alike.sum() >= _FEWEST_WITNESSES else np.empty(0)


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


def _typical(times: Floats) -> tuple[Floats, Floats]:
    """Each row's median, and its spread: half the range of its middle 80% of runs, in logs."""
    low, median, high = np.quantile(times, [0.1, 0.5, 0.9], axis=1)
    return median, np.where(low > 0, np.log(high / low) / 2, 0)


def _quantile_of_others(sizes: Floats, own: Floats, among: np.ndarray, level: float) -> Floats:
    """For each row, a quantile of `sizes` without its `own` size where it is `among` them. NaN if too few are left."""
    others = len(sizes) - among
    ordered = np.append(np.sort(sizes), [np.nan, np.nan])
    at = np.maximum(level * (others - 1), 0).astype(int)
    return np.where(others >= _FEWEST_WITNESSES, ordered[at + (among & (own <= ordered[at]))], np.nan)
