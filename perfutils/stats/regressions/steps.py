"""The steps of a fitted history: the runs on each side of one, where it may lie, and whether it was undone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from perfutils.results.columns import group_ids
from perfutils.stats.changepoints import normalize
from perfutils.stats.changepoints.commits import PLAUSIBLE, Commits, early_runs, robust_cut_losses
from perfutils.stats.noise import relative
from perfutils.stats.regressions.history import each_series
from perfutils.stats.regressions.sizes import (
    SPIKE_SIGMAS,
    step_p_value,
)
from perfutils.stats.robust import (
    MAX_WINDOW,
    MIN_LEVEL,
    MIN_RAMP,
    Floats,
    interquartile_mean,
    robust_sd,
    successive_sd,
)
from perfutils.stats.rules import Rules
from perfutils.stats.tails import tail_p
from perfutils.stats.timer import SD_PER_STEP, timer_step


class Step(NamedTuple):
    """A change, as positions in a history."""

    before: np.ndarray  # The runs at the old level.
    after: np.ndarray  # The runs at the new level.
    onward: np.ndarray  # Every run of the series from the change on.
    p_value: float = 0.0  # The p-value by commits, where they scatter more than their runs do, or by the suite.

    def sides(self, history: pd.DataFrame) -> tuple[Floats, Floats]:
        """The values before and after. Drift is neither noise nor part of a step, so each is carried along it."""
        values, levels = history["adjusted"].to_numpy(), history["level"].to_numpy()
        ends = ((self.before, self.before[-1]), (self.after, self.after[0]))
        old, new = (values[rows] + (levels[end] - levels[rows]) for rows, end in ends)
        return old, new


def each_step(history: pd.DataFrame) -> Iterator[Step]:
    """Every change in the result of `fit_levels`."""
    step, segment = history["step"].to_numpy(), history["segment"].to_numpy()
    values, commits = history["adjusted"].to_numpy(), group_ids(history, ["commit"])
    for _, rows in each_series(history):
        if not step[rows].any():
            continue
        by_commit = Commits(values[rows], commits[rows])
        for at in map(int, np.flatnonzero(step[rows])):
            start = max(at - MAX_WINDOW, int(segment[rows].searchsorted(segment[rows[at - 1]])))
            stop = min(at + MAX_WINDOW, int(segment[rows].searchsorted(segment[rows[at]], "right")))
            yield Step(
                rows[start:at],
                rows[at:stop],
                rows[at:],
                max(by_commit.p_value(start, at, stop), suite_p_value(history, rows[start:at], rows[at:stop])),
            )


def tail_p_values(history: pd.DataFrame, steps: list[Step], rules: Rules) -> Floats:
    """For a step that lies far beyond all the series' past spikes, the chance of a spike that far out. Else 1.

    A short or unsteady level before a step leaves Student's test in doubt, however large the step is.
    """
    values, levels = history["adjusted"].to_numpy(), history["level"].to_numpy()
    series, found = group_ids(history, ["series"]), {}
    for number, step in enumerate(steps):
        rows = np.arange(max(series.searchsorted(series[step.after[0]]), step.after[0] - MAX_WINDOW), step.after[0])
        rows = rows[np.isfinite(values[rows])]
        old, new = levels[step.before[-1]], levels[step.after[0]]
        if len(rows) >= rules.min_history and min(values[rows].min(), levels[rows].min(), values[step.after].min()) > 0:
            way = np.sign(new - old)
            past = (values[rows] / levels[rows]) ** way - 1
            excess = ((values[step.after[:MIN_LEVEL]] / old) ** way - 1).min()
            if excess > max(rules.threshold_pct / 100, rules.spike_ratio * past.max()):
                found[number] = excess, past, max(robust_sd(past), SD_PER_STEP * timer_step(values[rows]) / old)
    p = np.ones(len(steps))
    if found:
        excesses, pasts, sigmas = zip(*found.values(), strict=True)
        p[list(found)] = tail_p(np.array(excesses), pasts, np.array(sigmas), rules)
    return p


def suite_p_value(history: pd.DataFrame, before: np.ndarray, after: np.ndarray) -> float:
    """The p-value where the suite's noise was taken out. A step of the whole suite would then look certain, so it
    must show as measured, or relative to the suite.
    """
    rows = np.r_[before, after]
    raw, adjusted, relative = (history[name].to_numpy()[rows] for name in ("value", "adjusted", "relative"))
    if np.array_equal(adjusted, relative) or np.allclose(adjusted * relative[0], relative * adjusted[0]):
        return 0.0
    return min(step_p_value(x[: len(before)], x[len(before) :], 1, 0) for x in (raw, relative))


def shows_as_measured(step: Step, history: pd.DataFrame, way: float, recent: int) -> bool:
    """Whether the values themselves moved that way from those just before, and not only from their suite."""
    values = history["value"].to_numpy()
    old, new = interquartile_mean(values[step.before[-recent:]]), interquartile_mean(values[step.after])
    return (new - old) * way > 0


def find_return(step: Step, values: Floats, levels: Floats, min_change_pct: float) -> int | None:
    """The first later run whose level is back: within the smallest change, or most of the way and within the noise."""
    old, new = levels[step.before[-1]], levels[step.after[0]]
    noise = robust_sd(values[step.before] - levels[step.before])
    margin = min(abs(new - old) * 3 / 4, max(abs(old) * min_change_pct / 100, min(abs(new - old) / 2, noise)))
    back = step.onward[(levels[step.onward] - old) * np.sign(new - old) < margin]
    return int(back[0]) if len(back) else None


def find_arrival(
    step: Step, values: Floats, levels: Floats, commits: np.ndarray, tolerance_pct: float
) -> tuple[str, str]:
    """`short_at` and `reached_at`. The noise is read from run to run, where a further step does not widen it."""
    rows, new = np.r_[step.before[-MIN_RAMP:], step.after[:MIN_RAMP]], levels[step.after[0]]
    scaled = relative(np.r_[new, values[rows]])
    noise = max(successive_sd(relative(values[side])) for side in (step.before, step.after))
    short = np.sign(new - levels[step.before[-1]]) * (scaled[0] - scaled[1:])
    there = short <= max(SPIKE_SIGMAS * noise, tolerance_pct / 100)
    reached = commits[rows[there & (rows >= step.after[0])]]
    return " ".join(sorted(set(commits[rows]) - set(commits[rows[there]]))), next(iter(reached), "")


def steps_within(values: Floats, commits: np.ndarray, tolerance_pct: float) -> str:
    """The commits of a drift at which it steps. To accept one of those is to accept that step, and not the drift."""
    x = relative(values) * np.sign(values[-1] - values[0])
    least = max(tolerance_pct / 100, 2 * successive_sd(x))
    places = [at for at in range(1, len(x)) if x[at : at + MIN_LEVEL].min() - x[:at][-MIN_LEVEL:].max() > least]
    return " ".join(dict.fromkeys(commits[places]))


def plausible_span(step: Step, values: Floats, commits: np.ndarray) -> tuple[int, int, int]:
    """The last run that is surely at the old level, the first at the new, and the first that surely is."""
    rows, cut = np.concatenate([step.before, step.after]), len(step.before)
    x = normalize(values[rows])
    plausible = robust_cut_losses(x[:cut], x[cut:])[1:-1] <= PLAUSIBLE
    plausible[cut - 1 - early_runs(x[:cut], x[cut:])] = True
    if commits[rows[cut - 1]] != commits[rows[cut]]:
        plausible &= commits[rows[1:]] != commits[rows[:-1]]
    places = np.flatnonzero(plausible)
    return rows[places[0]], rows[cut], rows[places[-1] + 1]
