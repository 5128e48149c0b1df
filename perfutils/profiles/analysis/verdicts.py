"""Which differences between two profiles are real.

The test is that of `compare`. But a profile's runs share one process, with its memory layout, clock speed and
neighbours, so they agree with each other better than with another session's runs, and that test alone calls most
pairs of recordings of one model different. A change must therefore also exceed the noise between the two sessions,
which shows in the operators whose work did not change.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from perfutils.stats.effects import SIDES, estimate_effects
from perfutils.stats.robust import Floats
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.significance import MIN_RUNS, welch_margin
from perfutils.stats.timer import exceeds
from perfutils.stats.verdicts import judge, name_change

_MOST_RUNS = 200  # Of a side, evenly spread, that are tested. The noise between sessions outweighs what more would add.


@dataclass(frozen=True)
class SessionNoise:
    """How far two sessions of one model can differ, as found on repeated recordings. Shifts are logs.

    - `small_share`, `few_runs_share`: an operator whose change is under this share of a run needs `small_shift`.
    - `calm_errors`, `calm_scatter`: sessions are calm if unchanged operators agree to this many errors, and this shift.
    - `drifts`: a change must be this many times their drift, up to `calm_drift`, or else `largest_drift`.
    - `noisy_spreads`: between sessions that are not calm, a change must be this many times its own runs' spread.
    - `most_scatters`: between calm ones, it need never be more than this many times the unchanged operators' scatter.
    - `controls`, `ticks`: it takes this many unchanged operators, each of this many steps of the timer, to tell.
    """

    small_share: float = 0.01
    few_runs_share: float = 0.05
    small_shift: float = math.log(2.5)
    calm_errors: float = 3.0
    calm_scatter: float = 0.03
    drifts: float = 4.0
    calm_drift: float = math.log(1.16)
    largest_drift: float = math.log(1.9)
    noisy_spreads: float = 1.5
    most_scatters: float = 20.0
    controls: int = 3
    ticks: int = 10


NOISE = SessionNoise()


class Side(NamedTuple):
    times: Floats  # A row for each operator or node, and a column for each run.
    calls: Floats  # Per run, for each row.
    shapes: np.ndarray  # A hash of each row's input shapes.
    workload: np.ndarray  # For each run.
    tick: float  # The timer's step.


class Drift(NamedTuple):
    """How the rows whose work is the same moved between two sessions, in logs. The default stands for unknown."""

    common: float = 0.0  # Their median shift.
    drift: float = 0.0  # How far most of them moved.
    scatter: float = np.inf  # How far most of them moved apart from the common shift.
    calm: bool = False  # Whether the spread of their runs explains that scatter.

    @property
    def margin(self) -> float:
        """The shift that any row could show by drifting with the rest. A factor of two is no drift."""
        if self.calm:
            return min(NOISE.drifts * abs(self.common), NOISE.calm_drift)
        if abs(self.common) > NOISE.largest_drift:
            return NOISE.largest_drift
        return min(NOISE.drifts * self.drift, max(abs(self.common) + NOISE.drifts * self.scatter, NOISE.largest_drift))


def session_noise(old: Side, new: Side) -> Drift:
    before, after = _as_one_workload(old), _as_one_workload(new)
    shortest = np.minimum(_fast_half(before), _fast_half(after))
    control = same_work(old, new) & (shortest >= NOISE.ticks * _step(old, new))
    if control.sum() < NOISE.controls:
        return Drift()
    before, after = before[control], after[control]
    shifts = np.log(_fast_half(after) / _fast_half(before))
    errors = np.sqrt(sum(_spread(times) ** 2 / times.shape[1] for times in (before, after)))
    common = float(np.median(shifts))
    # The largest is set aside, as it may be the very change in question.
    drift, scatter = (float(np.quantile(np.sort(np.abs(moves))[:-1], 0.75)) for moves in (shifts, shifts - common))
    # A few rows can agree better than their own error by luck, and would make the sessions look flawless.
    error = float(np.median(errors))
    return Drift(common, drift, max(scatter, error), scatter <= min(NOISE.calm_errors * error, NOISE.calm_scatter))


def verdicts(old: Side, new: Side, tolerance_pct: float, noise: Drift) -> pd.DataFrame:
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

    real = (shift > needed) & exceeds(after - before, _step(old, new))
    real[real] = _by_the_rule(old_runs[real], new_runs[real], Rules(tolerance_pct))
    real |= ((old.calls == 0) != (new.calls == 0)) & (after != before)  # What came or went is no matter of chance.
    within = (np.abs([low, high]) <= tolerance_pct).all(axis=0) | ((before == 0) & (after == 0))
    return pd.DataFrame(
        {
            "baseline_us": before,
            "candidate_us": after,
            "change_us": after - before,
            "verdict": np.select([real, within], [name_change(after > before, True), "equivalent"], "inconclusive"),
            "change_pct": change_pct,
            "ci_low_pct": low,
            "ci_high_pct": high,
            "ci_low_us": after - before - margin,
            "ci_high_us": after - before + margin,
            "baseline_count": old.calls,
            "candidate_count": new.calls,
        }
    )


def _by_the_rule(old: Floats, new: Floats, rules: Rules) -> np.ndarray:
    """Which rows `judge` calls changed."""
    if not len(old):
        return np.zeros(0, bool)
    sides = [
        pd.DataFrame(times[:, :: 1 + times.shape[1] // _MOST_RUNS]).stack().rename("value") for times in (old, new)
    ]
    runs = pd.concat(sides, keys=SIDES, names=["role", "series", "time"]).reset_index().assign(timer_step=0.0)
    verdict = judge(estimate_effects(runs.astype({"series": str}), rules), rules).set_index("series")["verdict"]
    return verdict.reindex(list(map(str, range(len(old))))).isin(["regressed", "improved"]).to_numpy()


def same_work(old: Side, new: Side) -> np.ndarray:
    """Which rows have as many calls as before, on the same input shapes."""
    return np.isclose(old.calls, new.calls, rtol=0.02) & (old.shapes == new.shapes)


def _needed(old: Floats, new: Floats, same: np.ndarray, noise: Drift, few: bool) -> Floats:
    """For each row, the largest shift that could be mere noise between the sessions."""
    before, after = _median(old), _median(new)
    small = np.abs(after - before) < (NOISE.few_runs_share if few else NOISE.small_share) * before.sum()
    small &= not (noise.calm and abs(noise.common) > noise.margin)  # When everything moved, small rows did too.
    # Where the other operators show that the runs' noise averages out, more runs resolve a smaller change.
    averaged = min(1, NOISE.calm_errors / np.sqrt(min(old.shape[1], new.shape[1])))
    spread = (_spread(old) + _spread(new)) * (averaged if noise.calm else NOISE.noisy_spreads)
    # Work that is the same can still drift alone, as when memory is contended.
    alone = np.where(same, np.maximum(spread, small * NOISE.small_shift), 0)
    needed = np.maximum(alone, max(noise.margin, np.log1p(RULES.threshold_pct / 100)))
    return np.minimum(needed, NOISE.most_scatters * noise.scatter) if noise.calm else needed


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
    if min(old.shape[1], new.shape[1]) < MIN_RUNS:
        return np.full(len(old), np.nan)
    return np.nan_to_num(welch_margin(old.var(axis=1, ddof=1), old.shape[1], new.var(axis=1, ddof=1), new.shape[1]))


def _median(times: Floats) -> Floats:
    return np.median(times, axis=1)


def _fast_half(times: Floats) -> Floats:
    return np.sort(times, axis=1)[:, : (times.shape[1] + 1) // 2].mean(axis=1)


def _spread(times: Floats) -> Floats:
    """How far each row's median lies above its fastest tenth, in logs. A slow tail moves neither, so it is no doubt."""
    low, middle = np.quantile(times, [0.1, 0.5], axis=1)
    return np.log(np.divide(middle, low, out=np.ones_like(low), where=low > 0))
