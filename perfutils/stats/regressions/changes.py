"""What a fitted history shows: changes, drifts, and newest runs that may be the start of a change."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from perfutils.results import IDENTITY, SERIES
from perfutils.results.columns import as_objects, group_ids
from perfutils.results.metrics import OPERATOR_METRIC
from perfutils.stats.causes import context_change_at, no_causes, operator_causes, operator_times
from perfutils.stats.changepoints import MIN_CHANGE_PCT, normalize
from perfutils.stats.changepoints.commits import PLAUSIBLE, Commits, early_runs, robust_cut_losses
from perfutils.stats.noise import MAD_TO_SD, relative
from perfutils.stats.regressions.events import number_events
from perfutils.stats.regressions.history import count_since, describe_rows, each_series
from perfutils.stats.regressions.sizes import (
    SPIKE_SIGMAS,
    fit_p_value,
    measure_steps,
    step_p_value,
    typical_variance_inflation,
)
from perfutils.stats.robust import MAX_WINDOW, MIN_LEVEL, MIN_RAMP, Floats, interquartile_mean, is_large, robust_sd
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.significance import two_sided
from perfutils.stats.tails import tail_p
from perfutils.stats.timer import SD_PER_STEP, timer_step
from perfutils.stats.verdicts import name_change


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
                max(by_commit.p_value(start, at, stop), _suite_p_value(history, rows[start:at], rows[at:stop])),
            )


def list_changes(
    history: pd.DataFrame, min_change_pct: float = MIN_CHANGE_PCT, *, rules: Rules | None = None
) -> pd.DataFrame:
    """A row for each change in the result of `fit_levels`. With `rules`, the history's tolerances hold.

    - `before`, `after`, `change_pct`, `ci_low_pct`, `ci_high_pct`: the levels, the change and its 95% interval.
    - `verdict`: regressed or improved; or changed, for a fall in a metric whose direction is a guess. `recovered`: a
      regression after which the series came back, at `recovered_at`. `is_recovery` marks the return.
    - `time`, `run`, `commit_after`: the first run at the new level. `runs_since` and `commits_since` count from that
      run to the newest. `commit_before` is the last at the old level.
    - `suspects`: the commits at which the change may have begun. Unmeasured commits widen the list, and so does
      noise, unless the context changed too. They follow `last_good` and end at `first_bad`.
    - `short_at`: the commits around the change whose own runs clearly fall short of the new level, so that accepting
      one does not accept all of it. `reached_at` is the first that does not.
    - `event`, `event_commit`: changes that one commit can explain share a number, and this is that commit.
    - `context_change`: what else differs across the change, such as a runtime's version.
    - `p_value`: the chance of such a difference at this one place, with no change. The gate corrects it, unless
      the runs are `beyond_spikes`, which is tested for the whole suite at once.
    """
    steps = list(each_step(history))
    values, levels = history["adjusted"].to_numpy(), history["level"].to_numpy()
    commits, contexts = as_objects(history["commit"]), as_objects(history["context"])
    lasts, firsts = np.array([(step.before[-1], step.after[0]) for step in steps], int).reshape(-1, 2).T
    changes = describe_rows(history, firsts, "run", "main")
    changes["commit_before"], changes["commit_after"] = (history["commit"].array.take(rows) for rows in (lasts, firsts))

    sizes = measure_steps([step.sides(history) for step in steps], typical_variance_inflation(history))
    changes = changes.join(sizes.drop(columns="p_value"))
    changes["verdict"] = _verdicts(history, firsts, sizes["after"] - sizes["before"])
    tolerance = _tolerances(history, min_change_pct, rules)
    returns = [
        _return(step, values, levels, tolerance[step.after[0]]) if verdict == "regressed" else None
        for step, verdict in zip(steps, changes["verdict"], strict=True)
    ]
    changes["recovered"] = np.array([row is not None for row in returns], bool)
    changes["recovered_at"] = pd.array(["" if row is None else commits[row] for row in returns], "str")
    changes["is_recovery"] = np.isin(firsts, [row for row in returns if row is not None])
    changes = changes.assign(**count_since(history, firsts))
    differences = [context_change_at(contexts[np.r_[s.before, s.after]], len(s.before)) for s in steps]
    changes["context_change"] = pd.array(differences, "str")
    by_runs = np.minimum(sizes["p_value"], _tail_p_values(history, steps, rules or RULES))
    by_level = np.maximum(by_runs, np.array([step.p_value for step in steps]))
    shown = [
        _shows_as_measured(step, history, way, (rules or RULES).recent)
        for step, way in zip(steps, sizes["change_pct"], strict=True)
    ]
    by_level = by_level.where(np.array(shown, bool), 1.0)
    changes["p_value"] = history["spike_p"].take(firsts).reset_index(drop=True).fillna(by_level)
    changes["beyond_spikes"] = history["spike_p"].notna().to_numpy()[firsts]
    changes["runs_after"] = np.array([len(step.after) for step in steps], int)
    spans = [
        (step.before[-1], step.after[0], step.after[0])
        if settled or len(step.after) < MIN_LEVEL
        else _plausible_span(step, values, commits)
        for step, settled in zip(steps, differences, strict=True)
    ]
    arrivals = [_arrival(step, values, levels, commits, tolerance[step.after[0]]) for step in steps]
    return changes.join(number_events(history, spans)).join(
        pd.DataFrame(arrivals, columns=["short_at", "reached_at"], dtype="str")
    )


def list_causes(changes: pd.DataFrame, history: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """For each of `changes` that is in a latency, a row per operator: its `change_ms` and `share_pct`, largest first.

    `runs` is the runs table with its `op_time` rows. `operator_causes` defines the other columns.
    """
    keys, times = ["series", "runs_since"], operator_times(runs)
    # Operators add up to a benchmark's main time, not to its start-up or its memory.
    latencies = changes[(changes["unit"] == "ms") & changes["main"] & (changes["metric"] != OPERATOR_METRIC)]
    about = latencies[["series", *SERIES, "event", "time", "commit_after", "verdict", "runs_since"]]
    if times.empty or latencies.empty:
        return about[:0].reset_index(drop=True).join(no_causes())
    steps = list(each_step(history))
    ages = count_since(history, np.array([step.after[0] for step in steps], int))["runs_since"]

    def timed(side: list[np.ndarray]) -> pd.DataFrame:
        members = history[["series", *IDENTITY, "commit", "run"]].take(np.concatenate(side))
        since = np.repeat(ages, list(map(len, side)))
        return members.assign(runs_since=since).merge(latencies[keys]).merge(times)

    before, after = timed([step.before for step in steps]), timed([step.after for step in steps])
    measured = latencies.assign(change_ms=latencies["after"] - latencies["before"])
    return about.merge(operator_causes(before, after, measured, by=keys), on=keys)


def list_drifts(
    history: pd.DataFrame, min_change_pct: float = MIN_CHANGE_PCT, *, rules: Rules | None = None
) -> pd.DataFrame:
    """A row for each slow drift, or run of small steps, in the result of `fit_levels`, the largest first.

    It goes from `before` at `commit_before` to `after` at `commit_after`, over `runs` runs that begin at `time`.
    The other columns are as in `list_changes`.
    """
    values, levels = history["adjusted"].to_numpy(), history["level"].to_numpy()
    drift, step = history["drift"].to_numpy(), history["step"].to_numpy()
    commits, tolerance = as_objects(history["commit"]), _tolerances(history, min_change_pct, rules)
    least = typical_variance_inflation(history) if drift.any() else 1.0
    spans, facts = [], []
    for _, rows in each_series(history):
        for number in range(1, drift[rows].max(initial=0) + 1):
            first, last = np.flatnonzero(drift[rows] == number)[[0, -1]]
            bounds = [0, *np.flatnonzero(step[rows]), len(rows)]
            start, stop = next((a, b) for a, b in pairwise(bounds) if a <= first < b)
            around = rows[max(start, first - MAX_WINDOW) : min(stop, last + MAX_WINDOW)]
            whole = Step(rows[[first]], rows[[last]], rows[last:])
            recovered = _return(whole, levels, levels, tolerance[rows[0]]) is not None
            chance = fit_p_value(values[around], levels[around], least)
            spans.append((rows[first], rows[last], rows[first + 1]))
            suspects = " ".join(filter(None, dict.fromkeys(commits[rows[first : last + 1][:MAX_WINDOW]])))
            facts.append((last - first + 1, recovered, chance, suspects))
    firsts, lasts, seconds = np.array(spans, int).reshape(-1, 3).T
    drifts = describe_rows(history, firsts, "main")
    drifts["commit_before"], drifts["commit_after"] = (history["commit"].array.take(rows) for rows in (firsts, lasts))
    drifts = drifts.join(_compare(history, firsts, levels[firsts], levels[lasts])).assign(
        **count_since(history, seconds)
    )
    types = {"runs": int, "recovered": bool, "p_value": float, "suspects": "str"}
    drifts = drifts.join(pd.DataFrame(facts, columns=list(types)).astype(types))
    drifts["recovered"] &= drifts["verdict"] == "regressed"
    return _largest_first(drifts)


def list_unconfirmed(
    history: pd.DataFrame, min_change_pct: float = MIN_CHANGE_PCT, *, rules: Rules | None = None
) -> pd.DataFrame:
    """The series whose newest one or two `runs` lie far outside their noise: too few, so far, to make a level.

    Far means beyond every other run of that level, and beyond what chance gives among this many series.
    """
    values, levels = history["value"].to_numpy(float), history["level"].to_numpy(float)
    tolerance = _tolerances(history, min_change_pct, rules)
    segment, tested = history["segment"].to_numpy(), history["series"].nunique()
    found: list[tuple[Any, ...]] = []
    for _, rows in each_series(history):
        rows = rows[segment[rows] == segment[rows[-1]]][-MAX_WINDOW:] if len(rows) else rows
        for newest in range(MIN_LEVEL - 1, 0, -1):
            if len(rows) - newest < MIN_LEVEL:
                continue
            usual, odd = rows[:-newest], rows[-newest:]
            residuals = values[usual] - levels[usual]
            offset = interquartile_mean(residuals)
            expected, latest = levels[usual[-1]] + offset, interquartile_mean(values[odd])
            gaps = (values[odd] - expected) * np.sign(latest - expected)
            if gaps.min() <= ((residuals - offset) * np.sign(latest - expected)).max():
                continue
            rounding = SD_PER_STEP * timer_step(values[rows])
            noise = max(robust_sd(residuals - offset), interquartile_mean(np.abs(np.diff(residuals))), rounding)
            chance = two_sided(gaps.min(), np.asarray(noise), np.asarray(len(usual) - 1))
            far = gaps.min() > SPIKE_SIGMAS * noise and chance * tested < (rules or RULES).alpha
            if far and is_large(expected, latest, tolerance[odd[0]]):
                found.append((odd[0], expected, latest, newest))
                break
    firsts, before, after, runs = np.array(found, float).reshape(-1, 4).T
    firsts = firsts.astype(int)
    unconfirmed = describe_rows(history, firsts, "commit", "main").join(_compare(history, firsts, before, after))
    return _largest_first(unconfirmed.assign(runs=runs.astype(int)))


def _tolerances(history: pd.DataFrame, min_change_pct: float, rules: Rules | None) -> Floats:
    return history["tolerance_pct"].to_numpy(float) if rules else np.full(len(history), min_change_pct)


def _tail_p_values(history: pd.DataFrame, steps: list[Step], rules: Rules) -> Floats:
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


def _suite_p_value(history: pd.DataFrame, before: np.ndarray, after: np.ndarray) -> float:
    """The p-value where the suite's noise was taken out. A step of the whole suite would then look certain, so it
    must show as measured, or relative to the suite.
    """
    rows = np.r_[before, after]
    raw, adjusted, relative = (history[name].to_numpy()[rows] for name in ("value", "adjusted", "relative"))
    if np.array_equal(adjusted, relative) or np.allclose(adjusted * relative[0], relative * adjusted[0]):
        return 0.0
    return min(step_p_value(x[: len(before)], x[len(before) :], 1, 0) for x in (raw, relative))


def _shows_as_measured(step: Step, history: pd.DataFrame, way: float, recent: int) -> bool:
    """Whether the values themselves moved that way from those just before, and not only from their suite."""
    values = history["value"].to_numpy()
    old, new = interquartile_mean(values[step.before[-recent:]]), interquartile_mean(values[step.after])
    return (new - old) * way > 0


def _return(step: Step, values: Floats, levels: Floats, min_change_pct: float) -> int | None:
    """The first later run whose level is back: most of the way, and within the noise or the smallest change."""
    old, new = levels[step.before[-1]], levels[step.after[0]]
    noise = robust_sd(values[step.before] - levels[step.before])
    margin = min(abs(new - old) / 2, max(abs(old) * min_change_pct / 100, noise))
    back = step.onward[(levels[step.onward] - old) * np.sign(new - old) < margin]
    return int(back[0]) if len(back) else None


def _arrival(step: Step, values: Floats, levels: Floats, commits: np.ndarray, tolerance_pct: float) -> tuple[str, str]:
    """`short_at` and `reached_at`. The noise is read from run to run, where a further step does not widen it."""
    rows, new = np.r_[step.before[-MIN_RAMP:], step.after[:MIN_RAMP]], levels[step.after[0]]
    scaled = relative(np.r_[new, values[rows], values[step.after]])
    moves = np.abs(np.diff(scaled[1 + len(rows) :]))
    noise = MAD_TO_SD * np.median(moves) / np.sqrt(2) if len(moves) else 0
    short = np.sign(new - levels[step.before[-1]]) * (scaled[0] - scaled[1 : 1 + len(rows)])
    there = short <= max(SPIKE_SIGMAS * noise, tolerance_pct / 100)
    reached = commits[rows[there & (rows >= step.after[0])]]
    return " ".join(sorted(set(commits[rows]) - set(commits[rows[there]]))), next(iter(reached), "")


def _plausible_span(step: Step, values: Floats, commits: np.ndarray) -> tuple[int, int, int]:
    """The last run that is surely at the old level, the first at the new, and the first that surely is."""
    rows, cut = np.concatenate([step.before, step.after]), len(step.before)
    x = normalize(values[rows])
    plausible = robust_cut_losses(x[:cut], x[cut:])[1:-1] <= PLAUSIBLE
    plausible[cut - 1 - early_runs(x[:cut], x[cut:])] = True
    if commits[rows[cut - 1]] != commits[rows[cut]]:
        plausible &= commits[rows[1:]] != commits[rows[:-1]]
    places = np.flatnonzero(plausible)
    return rows[places[0]], rows[cut], rows[places[-1] + 1]


def _compare(history: pd.DataFrame, rows: np.ndarray, before: Floats, after: Floats) -> pd.DataFrame:
    with np.errstate(all="ignore"):
        change = 100 * (after - before) / np.abs(before)
    verdict = _verdicts(history, rows, after - before)
    return pd.DataFrame({"before": before, "after": after, "change_pct": change, "verdict": verdict})


def _verdicts(history: pd.DataFrame, rows: np.ndarray, change: ArrayLike) -> Any:
    rising, known = (history[name].to_numpy(bool)[rows] for name in ("higher_is_better", "direction_known"))
    return pd.array(name_change((np.asarray(change) > 0) != rising, known), "str")


def _largest_first(frame: pd.DataFrame) -> pd.DataFrame:
    order = np.lexsort((-frame["change_pct"].abs(), ~frame["main"], frame["verdict"] != "regressed"))
    return frame.take(order).reset_index(drop=True)
