"""What the series of one machine have in common: its noise, and its episodes of running slower or faster."""

import numpy as np
import pandas as pd

from perfutils.results.columns import copy_numbers, group_ids
from perfutils.results.units import is_rate
from perfutils.stats.drift import read_levels
from perfutils.stats.robust import MAD_TO_SD, MIN_LEVEL, Floats, interquartile_mean
from perfutils.stats.rules import RULES, Rules

MACHINE = ["device", "os", "pool"]
BIWEIGHT = 3.0  # A series this many standard deviations from the others has no say in what they share.
EPISODE_SIGMAS = 3.0  # The suite has left its level when it is this far from it.
MIN_CORRELATION = 0.5  # A series that follows its suite less closely than this is left as it is.


def remove_shared_noise(history: pd.DataFrame, rules: Rules = RULES) -> pd.DataFrame:
    """Add to the result of `order_history` what its times and rates share with the others of their machine.

    - `suite_pct`: how much slower than usual the machine's typical series was in this run.
    - `episode`: counts from 1 the stretches in which that moved by over the tolerance and came back. 0 outside them.
    - `adjusted`: `value` without the suite's passing ups and downs. What stays is left in.
    - `relative`: the same without what stays, too.
    """
    value = history["value"].to_numpy(float)
    adjusted, relative = value.copy(), value.copy()
    suite, episode = np.full(len(value), np.nan), np.zeros(len(value), int)
    units = [unit for unit in history["unit"].unique() if unit.partition("/")[0] == "ms" or is_rate(unit)]
    timed = np.flatnonzero(history["unit"].isin(units).to_numpy() & np.isfinite(value) & (value > 0))
    series, revision = group_ids(history, ["series"])[timed], history["revision"].to_numpy()[timed]
    nth = copy_numbers(pd.factorize(series * (revision.max(initial=0) + 1) + revision)[0])
    moment = revision * (nth.max(initial=0) + 1) + nth
    slower = np.where(history["higher_is_better"].to_numpy(bool)[timed], -1.0, 1.0)
    benchmark = group_ids(history, ["benchmark", "backend", "tags"])[timed]

    for part in pd.Series(timed).groupby(group_ids(history, MACHINE)[timed]).indices.values():
        if len(np.unique(benchmark[part])) < rules.suite_size:
            continue
        rows, row, column = timed[part], pd.factorize(moment[part], sort=True)[0], pd.factorize(series[part])[0]
        logs = pd.Series(slower[part] * np.log(value[rows]))
        index = _typical(logs - logs.groupby(column).transform("median"), row, column, rules)
        known = np.flatnonzero(np.isfinite(index))
        if not len(known):
            continue
        stretch, lasting = np.zeros(len(index), int), np.zeros(len(index))
        for number, (start, stop) in enumerate(_episodes(index[known], rules), episode.max() + 1):
            stretch[known[start] : known[stop]] = number
        known = known[stretch[known] == 0]
        lasting[known] = np.log(read_levels(np.exp(index[known]), 0).fitted)
        lasting = np.interp(np.arange(len(index)), known, lasting[known])
        passing = np.where(stretch, 0, np.nan_to_num(index - lasting))[row]
        loading = slower[part] * _loadings(logs, passing, column)[column]
        adjusted[rows] /= np.exp(loading * passing)
        relative[rows] = adjusted[rows] / np.exp(loading * lasting[row])
        suite[rows], episode[rows] = 100 * np.expm1(index[row]), stretch[row]
    if episode.any():
        adjusted, relative = (
            _bridged(x, episode > 0, group_ids(history, ["series"]), rules) for x in (adjusted, relative)
        )
    return history.assign(suite_pct=suite, episode=episode, adjusted=adjusted, relative=relative)


def list_episodes(history: pd.DataFrame) -> pd.DataFrame:
    """A row for each stretch in which most of a machine's suite moved together and came back, the newest first.

    It lasted `commits` commits, from `first_commit` at `time` to `last_commit`. Of the machine's `series`, the typical
    one was `change_pct` slower than just before and after. `device`, `os` and `pool` name the machine.
    """
    found = []
    for _, rows in history[history["episode"] > 0].groupby("episode"):
        rows = rows.sort_values("revision", kind="stable")
        first, last = rows.iloc[0], rows.iloc[-1]
        length = rows["revision"].nunique()
        near = history["revision"].between(first["revision"] - length, last["revision"] + length)
        usual = history[near & (history["episode"] == 0) & history["series"].isin(rows["series"].unique())]
        change = 100 * (100 + rows["suite_pct"].median()) / (100 + usual["suite_pct"].median()) - 100
        when = first["commit_time"] if pd.isna(first["time"]) else first["time"]
        found.append((when, first["commit"], last["commit"], length, rows["series"].nunique(), change, *first[MACHINE]))
    columns = ["time", "first_commit", "last_commit", "commits", "series", "change_pct", *MACHINE]
    return pd.DataFrame(found[::-1], columns=columns)


def _bridged(values: Floats, inside: np.ndarray, series: np.ndarray, rules: Rules) -> Floats:
    """The values `inside` an episode held between the series' levels on its two sides: only what stays shows."""
    values = values.copy()
    for start, stop in np.flatnonzero(np.diff(np.r_[False, inside, False])).reshape(-1, 2):
        sides = np.arange(max(start - rules.min_history, 0), start), np.arange(stop, min(stop + MIN_LEVEL, len(values)))
        own = [values[rows[(series[rows] == series[start]) & np.isfinite(values[rows])]] for rows in sides]
        if all(map(len, own)):
            values[start:stop] = np.clip(values[start:stop], *sorted(map(np.median, own)))
    return values


def _typical(x: pd.Series, row: np.ndarray, column: np.ndarray, rules: Rules) -> Floats:
    """For each moment, Tukey's biweight mean of its series, the quiet ones counting most. NaN where they are few."""
    centre = x.groupby(row).median().to_numpy()
    sigma = MAD_TO_SD * (x - centre[row]).abs().groupby(column).median()
    scale = np.maximum(sigma, max(sigma.median(), 1e-9)).to_numpy()[column]
    for _ in range(5):
        left = x.to_numpy() - centre[row]
        weight = np.clip(1 - (left / (BIWEIGHT * scale)) ** 2, 0, None) ** 2 / scale**2
        centre = centre + np.bincount(row, weight * left) / np.maximum(np.bincount(row, weight), 1e-300)
    return np.where(np.bincount(row) >= rules.suite_size, centre, np.nan)


def _loadings(logs: pd.Series, passing: Floats, column: np.ndarray) -> Floats:
    """How strongly each series follows the suite: the slope between their moves from one run to the next."""
    own, shared = logs.groupby(column).diff().fillna(0), pd.Series(passing).groupby(column).diff().fillna(0)
    # A step or a spike of the series' own would swamp the rest.
    limit = 3 * MAD_TO_SD * own.abs().groupby(column).transform("median") + 2 * shared.abs()
    own = own.clip(-limit, limit)
    xy, xx, yy = (np.bincount(column, a * b) for a, b in ((own, shared), (shared, shared), (own, own)))
    with np.errstate(all="ignore"):
        needed = np.maximum(MIN_CORRELATION, 3 / np.sqrt(np.bincount(column)))
        return np.where(xy / np.sqrt(xx * yy) >= needed, xy / xx, 0)


def _episodes(index: Floats, rules: Rules) -> list[tuple[int, int]]:
    """The start and stop of each stretch in which the suite leaves its level, and is then back for three runs."""
    found: list[tuple[int, int]] = []
    if len(index) <= rules.min_history:
        return found
    least = np.log1p(rules.tolerance_pct / 100)
    reach = max(EPISODE_SIGMAS * MAD_TO_SD * np.median(np.abs(np.diff(index))) / np.sqrt(2), least / 2)
    usual = pd.Series(index).rolling(rules.recent, min_periods=rules.min_history).median().shift().to_numpy()
    for start in map(int, np.flatnonzero(np.abs(index - usual) > reach)):
        gone = index[start : start + rules.recent + MIN_LEVEL] - usual[start]
        stop = "".join(np.where(np.abs(gone) > reach, "x", ".")).find("." * MIN_LEVEL)
        steady = np.abs(index[start - MIN_LEVEL : start] - usual[start]).max() <= reach
        if steady and stop >= MIN_LEVEL and abs(interquartile_mean(gone[:stop])) >= max(least, reach):
            found += [(start, start + stop)] * (not found or start > found[-1][1])
    return found
