"""What a fitted history shows: changes, drifts, and newest runs that may be the start of a change."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from perfutils.results import IDENTITY, SERIES
from perfutils.results.columns import as_objects
from perfutils.results.metrics import OPERATOR_METRIC
from perfutils.stats.causes import context_change_at, no_causes, operator_causes, operator_times
from perfutils.stats.changepoints import MIN_CHANGE_PCT
from perfutils.stats.regressions.events import number_events
from perfutils.stats.regressions.history import count_since, describe_rows, each_series
from perfutils.stats.regressions.sizes import (
    SPIKE_SIGMAS,
    fit_p_value,
    measure_steps,
    typical_variance_inflation,
)
from perfutils.stats.regressions.steps import (
    Step,
    each_step,
    find_arrival,
    find_return,
    plausible_span,
    shows_as_measured,
    steps_within,
    tail_p_values,
)
from perfutils.stats.robust import MAX_WINDOW, MIN_LEVEL, Floats, interquartile_mean, is_large, robust_sd
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.significance import two_sided
from perfutils.stats.timer import SD_PER_STEP, timer_step
from perfutils.stats.verdicts import name_change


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
        find_return(step, values, levels, tolerance[step.after[0]]) if verdict == "regressed" else None
        for step, verdict in zip(steps, changes["verdict"], strict=True)
    ]
    changes["recovered"] = np.array([row is not None for row in returns], bool)
    changes["recovered_at"] = pd.array(["" if row is None else commits[row] for row in returns], "str")
    changes["is_recovery"] = np.isin(firsts, [row for row in returns if row is not None])
    changes = changes.assign(**count_since(history, firsts))
    differences = [context_change_at(contexts[np.r_[s.before, s.after]], len(s.before)) for s in steps]
    changes["context_change"] = pd.array(differences, "str")
    by_runs = np.minimum(sizes["p_value"], tail_p_values(history, steps, rules or RULES))
    by_level = np.maximum(by_runs, np.array([step.p_value for step in steps]))
    shown = [
        shows_as_measured(step, history, way, (rules or RULES).recent)
        for step, way in zip(steps, sizes["change_pct"], strict=True)
    ]
    by_level = by_level.where(np.array(shown, bool), 1.0)
    changes["p_value"] = history["spike_p"].take(firsts).reset_index(drop=True).fillna(by_level)
    changes["beyond_spikes"] = history["spike_p"].notna().to_numpy()[firsts]
    changes["runs_after"] = np.array([len(step.after) for step in steps], int)
    spans = [
        (step.before[-1], step.after[0], step.after[0])
        if settled or len(step.after) < MIN_LEVEL
        else plausible_span(step, values, commits)
        for step, settled in zip(steps, differences, strict=True)
    ]
    arrivals = [find_arrival(step, values, levels, commits, tolerance[step.after[0]]) for step in steps]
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
            recovered = find_return(whole, levels, levels, tolerance[rows[0]]) is not None
            chance = fit_p_value(values[around], levels[around], least)
            spans.append((rows[first], rows[last], rows[first + 1]))
            suspects = " ".join(filter(None, dict.fromkeys(commits[rows[first : last + 1][:MAX_WINDOW]])))
            steps = steps_within(values[around], commits[around], tolerance[rows[0]])
            facts.append((last - first + 1, recovered, chance, suspects, steps))
    firsts, lasts, seconds = np.array(spans, int).reshape(-1, 3).T
    drifts = describe_rows(history, firsts, "main")
    drifts["commit_before"], drifts["commit_after"] = (history["commit"].array.take(rows) for rows in (firsts, lasts))
    drifts = drifts.join(_compare(history, firsts, levels[firsts], levels[lasts])).assign(
        **count_since(history, seconds)
    )
    types = {"runs": int, "recovered": bool, "p_value": float, "suspects": "str", "short_at": "str"}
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
