"""The state of each series in a history: its level, its noise, and whether it still reports."""

import numpy as np
import pandas as pd

from perfutils.results.columns import as_objects
from perfutils.stats.policy import SETTINGS
from perfutils.stats.regressions.history import count_since, describe_rows, each_series
from perfutils.stats.robust import MIN_LEVEL
from perfutils.stats.rules import RULES, Rules

MIN_HISTORY_RUNS = 2 * MIN_LEVEL  # A change needs a level on each side.
STOPPED_AFTER = 3  # A series has stopped once it has missed this many of its longer gaps between runs.


def list_series(history: pd.DataFrame) -> pd.DataFrame:
    """A row per series in the result of `fit_levels`, with the `time` and `commit` of its newest run.

    `runs` counts those with a value, `failures` the rest, and `checked` says that they are enough to show a change.
    `change_pct` is from the `first` level to the `latest` level, through this many `changes`. `newest` is the median
    of the newest commit's runs. `noise_pct` is how far a run typically lies from its level. `overdue` says that others
    have reported since it was last due. The other columns are those of `apply_policy`.
    """
    values, levels, revision = (history[name].to_numpy(float) for name in ("value", "level", "revision"))
    failed, steps = (history["error"] != "").to_numpy(), history["step"].to_numpy()
    series, facts = [every for every, _ in each_series(history)], []
    with np.errstate(all="ignore"):
        for every, rows in each_series(history):
            first, latest = levels[rows[[0, -1]]] if len(rows) else (np.nan, np.nan)
            newest = np.median(values[rows[revision[rows] == revision[rows[-1]]]]) if len(rows) else np.nan
            change = 0 if latest == first else 100 * (latest - first) / abs(first)
            facts.append((len(rows), failed[every].sum(), first, latest, newest, change, steps[every].sum()))
    names = ["runs", "failures", "first", "latest", "newest", "change_pct", "changes"]
    table = describe_rows(history, (every[-1] for every in series), "commit", "main", "noise_pct", *SETTINGS)
    table = table.join(pd.DataFrame(facts, columns=names))
    return table.assign(
        checked=table["runs"] >= MIN_HISTORY_RUNS, overdue=np.array(_runs_missed(series, revision, 1)) > 0
    )


def list_outages(history: pd.DataFrame, *, rules: Rules = RULES) -> pd.DataFrame:
    """The series of a history whose newest run failed, or that no longer report. `status` is one of:

    - began to fail: it worked before. `time`, `commit_after` and `error` are those of the first failure in a row.
    - flaky: it has failed and recovered so often that this many failures in a row may be chance.
    - never worked: every run failed.
    - stopped: others went on reporting without it. `time` and `commit_before` are those of its last run.

    `runs_since` counts the failures in a row, `commits_since` their commits, and
    `runs_missed` estimates the runs that a stopped series has missed.
    """
    failed, commits = (history["error"] != "").to_numpy(), as_objects(history["commit"])
    series = list(each_series(history))
    missed = _runs_missed([rows for rows, _ in series], history["revision"].to_numpy(), STOPPED_AFTER)
    firsts, facts = [], []
    unreliable = sum(bool((failed[rows[:-1]] & ~failed[rows[1:]]).any()) for rows, _ in series)
    for (rows, measured), absent in zip(series, missed, strict=True):
        good = measured[~failed[measured]]
        streak = rows[failed[rows] & (rows > good.max(initial=-1))]
        if len(streak) and not len(good):
            status = "never worked"
        elif len(streak):
            earlier = failed[rows[0] : good[-1] + 1]
            # An old outage is one incident however long it lasted, and one incident is no habit.
            incidents = np.count_nonzero(np.diff(earlier.astype(int)) < 0)
            chance = (incidents > 1) * incidents / len(good) * earlier.mean() ** (len(streak) - 1)
            status = "flaky" if chance * unreliable >= rules.alpha else "began to fail"
        elif absent:
            status = "stopped"
        else:
            continue
        firsts.append(streak[0] if len(streak) else rows[-1])
        before, after = commits[good[-1]] if len(good) else "", commits[streak[0]] if len(streak) else ""
        facts.append((status, before, after, len(streak), absent))
    types = {"status": "str", "commit_before": "str", "commit_after": "str", "runs_since": int, "runs_missed": int}
    outages = describe_rows(history, firsts, "main", "error").join(
        pd.DataFrame(facts, columns=list(types)).astype(types)
    )
    outages["commits_since"] = count_since(history, np.array(firsts, int))["commits_since"]
    rank = outages["status"].map({"began to fail": 0, "stopped": 1, "flaky": 2, "never worked": 3}).to_numpy(int)
    return outages.take(np.lexsort((~outages["main"], outages["runs_since"], rank))).reset_index(drop=True)


def _runs_missed(series: list[np.ndarray], revision: np.ndarray, patience: int) -> list[int]:
    """For each series, the runs that it would have had, if it has been silent for `patience` of its longer gaps.

    Only series that ran beside it can show that it stopped: one that began later may be another project's.
    """
    firsts, lasts = (np.array([revision[rows[end]] for rows in series], int) for end in (0, -1))
    order = np.argsort(firsts)
    horizons = np.maximum.accumulate(lasts[order])[firsts[order].searchsorted(lasts, "right") - 1]
    missed = []
    for rows, silence in zip(series, horizons - lasts, strict=True):
        gaps = np.diff(np.unique(revision[rows])) if silence >= patience else np.empty(0)
        stopped = len(gaps) and silence >= patience * np.quantile(gaps, 0.9, method="higher")
        missed.append(max(1, round(silence * len(rows) / (gaps.sum() + gaps.mean()))) if stopped else 0)
    return missed
