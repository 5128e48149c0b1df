"""The level that each run of a history is at."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.results.columns import as_objects, group_ids
from perfutils.stats.changepoints import find_change_points
from perfutils.stats.drift import read_levels
from perfutils.stats.noise import typical_noise
from perfutils.stats.regressions.history import each_series
from perfutils.stats.regressions.recent import level_p_value, likeliest_count, newest_spikes
from perfutils.stats.regressions.sizes import step_levels, typical_variance_inflation
from perfutils.stats.regressions.steps import each_step
from perfutils.stats.regressions.suite import remove_shared_noise
from perfutils.stats.robust import MAX_WINDOW, MIN_LEVEL, interquartile_mean, is_large
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.significance import benjamini_hochberg
from perfutils.stats.timer import timer_step


def fit_levels(history: pd.DataFrame, min_change_pct: float = 2.0, *, rules: Rules | None = None) -> pd.DataFrame:
    """Add to the result of `order_history` how each series moves, after `remove_shared_noise` unless that has run.

    Changes under a series' `tolerance_pct` are not marked. Where the policy sets none, it is that of `rules`, or else
    `min_change_pct`.

    - `level`: the value that the run would have without noise; NaN for a run with no value.
    - `segment`: counts the series' levels from 0, however small the changes between them.
    - `step`: true for the first run after a change. `spike_p` is its p-value, if the newest runs show it only by
      lying far beyond the past spikes.
    - `drift`: counts the series' drifts from 1, and is 0 outside them.
    - `noise_pct`: how far the series' runs typically lie from their level.
    """
    if not min_change_pct >= 0 or math.isinf(min_change_pct):
        raise InputError(f"--min-change-pct must be a number from 0 up, not {min_change_pct}.")
    rules = rules or replace(RULES, tolerance_pct=min_change_pct)
    history = history if "adjusted" in history and "level" not in history else remove_shared_noise(history, rules)
    history = history.assign(tolerance_pct=history["tolerance_pct"].fillna(rules.tolerance_pct))
    return _without_small_steps(_with_newest_spikes(_with_newest_steps(_detect(history), rules), rules))


def _detect(history: pd.DataFrame) -> pd.DataFrame:
    raw, values, tolerance = (history[name].to_numpy(float) for name in ("value", "adjusted", "tolerance_pct"))
    commits, contexts = group_ids(history, ["commit"]), as_objects(history["context"])
    fitted, noise = np.full(len(history), np.nan), np.full(len(history), np.nan)
    step, segment, drift = np.zeros(len(history), bool), np.zeros(len(history), int), np.zeros(len(history), int)
    for every, rows in each_series(history):
        found = read_levels(values[rows], tolerance[every[0]], commits[rows], contexts[rows])
        fitted[rows], step[rows[found.steps]] = found.fitted, True
        segment[rows] = np.repeat(np.arange(len(found.edges) - 1), np.diff(found.edges))
        for number, (first, last) in enumerate(found.drifts, 1):
            drift[rows[first : last + 1]] = number
        cuts = found.cuts if np.array_equal(raw[rows], values[rows]) else find_change_points(raw[rows])
        noise[every] = 100 * typical_noise(raw[rows], cuts)
    return history.assign(level=fitted, segment=segment, step=step, drift=drift, noise_pct=noise, spike_p=np.nan)


def _with_newest_steps(history: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    """First each series' likeliest recent step is tested. Where one is shown, all others are tested at that commit."""
    names = ("relative", "tolerance_pct", "segment", "drift", "revision", "step")
    values, tolerance, segment, drift, revision, step = (history[name].to_numpy() for name in names)
    # Runs of one commit share their luck, which the detector has weighed.
    rerun = ((history["revision"].diff() == 0) & (history["commit"] != "")).to_numpy()
    varying = [rows for _, rows in each_series(history) if len(rows) and np.ptp(values[rows])]
    newest = [rows[segment[rows] == segment[rows[-1]]] for rows in varying]
    newest = [rows for rows in newest if not drift[rows].any() and not rerun[rows[-rules.recent :]].any()]
    inflation = typical_variance_inflation(history)

    def chance(rows: np.ndarray, count: int, searched: bool) -> float:
        return level_p_value(values[rows], count, tolerance[rows[0]], inflation, rules, searched)

    counts = [likeliest_count(values[rows], rules) for rows in newest]
    p = np.array([chance(rows, count, True) for rows, count in zip(newest, counts, strict=True)])
    places = sum(min(len(rows), rules.recent) for rows in varying)
    found = {int(i): counts[i] for i in np.flatnonzero(benjamini_hochberg(p, places) < rules.alpha)}
    starts = [newest[i][-count] for i, count in found.items()]
    starts += [row for rows in varying for row in rows[-rules.recent :][step[rows[-rules.recent :]]]]
    shown = pd.Series(revision[starts]).value_counts()
    for at in shown.index[shown > 1]:
        for i, rows in enumerate(newest):
            count = int((revision[rows] >= at).sum())
            if i not in found and chance(rows, count, False) * len(varying) < rules.alpha:
                found[i] = count
    return _cut(history, [(newest[i][:-count], newest[i][-count:], np.nan) for i, count in found.items()])


def _with_newest_spikes(history: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    """The values are taken as measured: a suite that is far slower than ever, all at once, is not excused."""
    raw, fitted, segment, tolerance = (
        history[name].to_numpy() for name in ("value", "level", "segment", "tolerance_pct")
    )
    rising = history["higher_is_better"].to_numpy(bool)
    series = [
        rows[-MAX_WINDOW:]
        for _, rows in each_series(history)
        if len(rows) > rules.min_history and min(raw[rows].min(), fitted[rows].min()) > 0
    ]
    if not series:
        return history
    residuals = [(raw[rows] / fitted[rows]) ** (-1 if rising[rows[0]] else 1) - 1 for rows in series]
    steps = np.array([timer_step(raw[rows]) / fitted[rows[-1]] for rows in series])
    counts, p = newest_spikes(residuals, steps, rules)
    sure = benjamini_hochberg(p, len(series)) < rules.alpha
    cuts = []
    for number in np.flatnonzero(sure & (counts > 0)):
        rows, count = series[number], counts[number]
        before = rows[:-count][segment[rows[:-count]] == segment[rows[-1]]]
        if len(before) >= MIN_LEVEL - 1 and 100 * residuals[number][-count:].min() > tolerance[rows[0]]:
            cuts.append((before, rows[-count:], p[number]))
    adjusted = history["adjusted"].to_numpy().copy()
    for _, after, _ in cuts:
        adjusted[after] = raw[after]
    return _cut(history.assign(adjusted=adjusted), cuts)


def _without_small_steps(history: pd.DataFrame) -> pd.DataFrame:
    """The size that is reported, which leaves spikes out, must pass the tolerance too."""
    step, tolerance = history["step"].to_numpy().copy(), history["tolerance_pct"].to_numpy()
    for one in each_step(history):
        step[one.after[0]] = is_large(*step_levels(*one.sides(history)), tolerance[one.after[0]])
    return history.assign(step=step)


def _cut(history: pd.DataFrame, cuts: list[tuple[np.ndarray, np.ndarray, float]]) -> pd.DataFrame:
    """`history` with a step between each pair of stretches of one level."""
    columns = {name: history[name].to_numpy().copy() for name in ("level", "segment", "step", "spike_p", "drift")}
    values = history["adjusted"].to_numpy()
    for before, after, p in cuts:
        if not columns["drift"][before].any():
            columns["level"][before] = interquartile_mean(values[before])
        columns["level"][after], columns["drift"][after] = interquartile_mean(values[after]), 0
        columns["segment"][after] += 1
        columns["step"][after[0]], columns["spike_p"][after[0]] = True, p
    return history.assign(**columns)
