"""Decide which regressions and failures should stop a build."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.notes import warn
from perfutils.results.narrowing import same_commit
from perfutils.stats.checks import is_start_up
from perfutils.stats.intervals import LEVEL

RECENT = 20


def judge_alerts(
    series: pd.DataFrame,
    changes: pd.DataFrame,
    drifts: pd.DataFrame,
    outages: pd.DataFrame,
    recent: int = RECENT,
    accept: str | Iterable[str] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """`changes`, `drifts` and `outages`, each with a column `gate` that says how the gate takes a row.

    The changes come back grouped by event, the most urgent first.

    It is "" for an improvement and for an outage that is not a new failure. Otherwise it is the first that holds of:

    - recovered;
    - accepted: one of the commits in `accept` can explain it;
    - old: it began before the last `recent` runs;
    - start-up: it is in a start-up time that has not doubled;
    - weak: chance could give it, among this many `series` and recent runs;
    - fail: the gate fails.
    """
    if recent < 1:
        raise InputError(f"--recent must be at least 1, not {recent}.")
    accepted = _accepted([accept] if isinstance(accept, str) else accept or (), changes, drifts, outages)
    places = np.minimum(series["runs"][series["checked"]], recent)
    # The more series, the further into the noise's tail the test must reach, and the less normal that tail is.
    tests = places.sum() * len(places) ** 0.25
    missed = outages.set_index("series")["runs_missed"]

    def judged(rows: pd.DataFrame, bad: pd.Series, accepted: set[str]) -> pd.DataFrame:
        states = {
            "": ~bad,
            "recovered": rows.get("recovered", np.zeros(len(rows), bool)),
            "accepted": np.array([bool(commits & accepted) for commits in _suspects(rows)], bool),
            "old": rows["runs_since"] + missed.reindex(rows["series"], fill_value=0).to_numpy() > recent,
            "start-up": is_start_up(rows, series["metric"]) if "change_pct" in rows else np.zeros(len(rows), bool),
        }
        suspected = ~np.any(list(states.values()), axis=0)
        states["weak"] = ~_are_discoveries(np.where(suspected, rows.get("p_value", 0.0), np.inf) * max(tests, 1))
        return rows.assign(gate=pd.array(np.select(list(states.values()), list(states), "fail"), "str"))

    # A drift spans many commits. One that is accepted for a step of its own says nothing about the drift.
    spare = accepted.difference(*_suspects(changes[changes["verdict"] == "regressed"]), *_suspects(outages))
    return (
        _most_urgent_first(judged(changes, changes["verdict"] == "regressed", accepted)),
        judged(drifts, drifts["verdict"] == "regressed", spare),
        judged(outages, outages["status"] == "began to fail", accepted),
    )


def _are_discoveries(expected: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's rule, given how many results as strong as each one chance would be expected to give.

    With nothing changed it is as strict as Bonferroni's, but series that regress together vouch for one another.
    """
    ordered = np.sort(expected)
    return expected <= ordered[ordered < LEVEL * np.arange(1, len(ordered) + 1)].max(initial=-1)


def _suspects(rows: pd.DataFrame) -> list[set[str]]:
    """The commits that can explain each row. A change's place may move a little as runs arrive, so all count."""
    named = rows.reindex(columns=["commit_after", "event_commit", "suspects"], fill_value="").to_numpy()
    return [{after, event, suspects, *suspects.split()} - {""} for after, event, suspects in named]


def _accepted(commits: Iterable[str], *alerts: pd.DataFrame) -> set[str]:
    """The full names of `commits`. One that explains nothing is only a warning: it may have aged out of the history."""
    known = {name for rows in alerts for names in _suspects(rows) for name in names}
    accepted: set[str] = set()
    for commit in filter(None, commits):
        if not (matches := {name for name in known if same_commit(name, commit)}):
            warn(f"--accept {commit} clears nothing: no change or failure began at that commit.")
        accepted |= matches
    return accepted


def _most_urgent_first(changes: pd.DataFrame) -> pd.DataFrame:
    """By what the gate says, then main metrics, then size; and each event's changes together."""
    urgency = changes["gate"].map(["fail", "old", "weak", "start-up", "accepted", "recovered", ""].index).to_numpy(int)
    ranked = changes.take(np.lexsort((-changes["change_pct"].abs(), ~changes["main"], urgency)))
    return ranked.take(np.argsort(pd.factorize(ranked["event"])[0], kind="stable")).reset_index(drop=True)
