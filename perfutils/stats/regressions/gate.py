"""Decide which regressions and failures of a history should stop a build."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from perfutils.notes import warn
from perfutils.stats.gate import acceptance, budget_checks, checks_of, join_checks
from perfutils.stats.policy import POLICY, Acceptance, Policy, is_commit
from perfutils.stats.regressions.series import MIN_HISTORY_RUNS
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.significance import benjamini_hochberg
from perfutils.words import short_commit

STATES = ["fail", "old", "weak", "start-up", "not gated", "accepted", "recovered", ""]  # The most urgent first.


def judge_alerts(
    series: pd.DataFrame,
    changes: pd.DataFrame,
    drifts: pd.DataFrame,
    outages: pd.DataFrame,
    recent: int = 20,
    accept: str | Iterable[str] | None = None,
    *,
    policy: Policy = POLICY,
    rules: Rules | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """`changes`, `drifts` and `outages`, each with a column `gate` that says how the gate takes a row.

    The changes come back grouped by event, the most urgent first. `rules`, if given, has `recent`.

    `gate` is "" for an improvement and for an outage that is not a new failure. Otherwise it is the first to hold of:

    - recovered;
    - accepted: a commit that `accept` or the policy names can explain it, or its event. `reason` says why;
    - not gated: the policy says so;
    - old: it began before the last `recent` commits, or runs where they name none;
    - start-up: it is in a start-up time that has not doubled;
    - weak: chance could give it, among this many `series` and recent runs;
    - fail: the gate fails.
    """
    rules = rules or replace(RULES, recent=recent)
    accepted = policy.accepting(accept).accept
    _warn_of_idle(accepted, changes, drifts, outages)
    about = series.set_index("series")
    # A constant series cannot raise a false alarm, so it spends none of the error budget.
    varies = about["checked"] & ((about["noise_pct"] > 0) | (about["changes"] > 0))
    tests = np.minimum(about["runs"], rules.recent).where(varies).groupby(about["family"]).agg(["sum", "count"])
    missed = outages.set_index("series")["runs_missed"]

    def judged(rows: pd.DataFrame, bad: pd.Series, entries: Iterable[Acceptance]) -> pd.DataFrame:
        family = about["family"].reindex(rows["series"]).to_numpy()
        reason = acceptance(rows, _suspects(rows, whole=True), entries).where(bad, "")
        if "reached_at" in rows:  # A change that took several commits needs its first accepted, as well as its last.
            staged = [
                first in short.split() for first, short in zip(rows["commit_after"], rows["short_at"], strict=True)
            ]
            reason = reason.mask(np.array(staged, bool) & (acceptance(rows, rows["commit_after"], entries) == ""), "")
        age = rows["commits_since"] + missed.reindex(rows["series"], fill_value=0).to_numpy()
        states = {
            "": ~bad,
            "recovered": rows.get("recovered", np.zeros(len(rows), bool)),
            "accepted": reason != "",
            "not gated": family == "ungated",
            "old": age > rules.recent,
            "start-up": (family == "start-up") & (rows.get("change_pct", np.inf) < rules.start_up_pct),
            "weak": np.zeros(len(rows), bool),
        }
        # An accepted change is as real as before, and vouches for the others. Spikes have had their own test.
        tested = bad & ~states["recovered"] & ~states["old"] & ~rows.get("beyond_spikes", np.zeros(len(rows), bool))
        for name, number in tests.iterrows() if "p_value" in rows else ():
            part = np.flatnonzero(tested & (family == name))
            states["weak"][part] = ~_discoveries(rows.take(part), number["sum"], number["count"], rules)
        gate = pd.array(np.select(list(states.values()), list(states), "fail"), "str")
        return rows.assign(gate=gate, reason=reason.where(gate == "accepted", ""))

    # A drift spans many commits. One that is accepted for a step of its own says nothing about the drift.
    blamed = " ".join([*_suspects(changes[changes["verdict"] == "regressed"]), *_suspects(outages)]).split()
    spare = [entry for entry in accepted if not is_commit(entry.commit, blamed)]
    return (
        _most_urgent_first(judged(changes, changes["verdict"] == "regressed", accepted)),
        judged(drifts, drifts["verdict"] == "regressed", spare),
        judged(outages, outages["status"] == "began to fail", accepted),
    )


def history_checks(
    series: pd.DataFrame,
    changes: pd.DataFrame,
    drifts: pd.DataFrame,
    outages: pd.DataFrame,
    unconfirmed: pd.DataFrame | None = None,
    rules: Rules = RULES,
) -> pd.DataFrame:
    """A row for each thing that the gate looks at, as from `compare_checks`, given the frames of `judge_alerts`.

    A weak regression and a bad newest run are inconclusive. A series that is overdue is missing, and one with too few
    runs, or whose newest run failed as it often does, is unchecked.
    """
    parts = []
    for rows, outcome in ((changes, "regression"), (drifts, "regression"), (outages, "failure")):
        rows = rows[~rows["gate"].isin(["", "recovered"])]
        weak, excuse = rows["gate"] == "weak", rows["gate"].replace(["fail", "weak"], "")
        detail = rows["reason"].mask(rows["reason"] == "", rows.get("error", ""))
        at = rows["commit_after"].map(short_commit)
        detail = detail.mask((detail == "") & (at != ""), "by commit " + at.astype(str))
        parts.append(checks_of(rows, np.where(weak, "inconclusive", outcome), excuse, detail))

    def among(rows: pd.DataFrame | None, condition: str) -> pd.Series:
        return series["series"].isin([] if rows is None else rows.query(condition)["series"])

    outcomes = {
        ("missing", "it has no run where one was due"): series["overdue"],
        ("unchecked", "it never worked"): among(outages, "status == 'never worked'"),
        ("unchecked", "its newest run failed, which is usual"): among(outages, "status == 'flaky'"),
        ("unchecked", f"it has fewer than {MIN_HISTORY_RUNS} runs"): ~series["checked"],
        ("unchecked", "it is not known which way is better"): among(
            changes, f"verdict == 'changed' and not is_recovery and commits_since <= {rules.recent}"
        ),
        ("inconclusive", "its newest run may be a spike"): among(unconfirmed, "verdict == 'regressed'"),
    }
    kinds, details = (
        np.select(list(outcomes.values()), [key[part] for key in outcomes], default)
        for part, default in enumerate(["passed", ""])
    )
    excuse = np.where(among(outages, f"runs_missed > {rules.recent}"), "old", "")
    alerted = series["series"].isin(pd.concat(parts)["series"]) & (kinds == "passed")
    rest = checks_of(series, kinds, excuse, details)[~alerted]
    live = series[excuse == ""]
    return join_checks(*parts, rest, budget_checks(live, live["newest"]))


def _discoveries(rows: pd.DataFrame, places: float, series: float, rules: Rules) -> np.ndarray:
    """Which rows chance cannot explain, among all the `places` searched.

    Once an event is shown, its other changes were looked for at one place and one way in each of the `series`.
    """
    p = rows["p_value"].to_numpy()
    real = (benjamini_hochberg(p, places) if rules.adjust else p) < rules.alpha
    for event in rows["event"][real].unique() if "event" in rows else ():
        members = (rows["event"] == event).to_numpy()
        real[members] |= benjamini_hochberg(p[members] / 2, series) < rules.alpha
    return real


def _suspects(rows: pd.DataFrame, whole: bool = False) -> list[str]:
    """The commits that can explain each row. A change's place may move a little as runs arrive, so all count.

    With `whole`, only those that can explain all of it.
    """
    named = rows.reindex(columns=["commit_after", "event_commit", "suspects", "reached_at"], fill_value="")
    if "event" in rows:
        named["others"] = rows.groupby("event")["commit_after"].transform(lambda commits: " ".join(commits.unique()))
    short = rows["short_at"] if whole and "short_at" in rows else [""] * len(rows)
    return [_without(names, too_early) for names, too_early in zip(named.to_numpy(), short, strict=True)]


def _without(names: Iterable[str], others: str) -> str:
    """Both have spaces between their commits."""
    left_out = set(others.split())
    return " ".join(word for name in dict.fromkeys(names) for word in name.split() if word not in left_out)


def _warn_of_idle(accepted: Iterable[Acceptance], *alerts: pd.DataFrame) -> None:
    """A commit that explains nothing is only a warning: it may have aged out of the history."""
    for entry in accepted:
        if not any((acceptance(rows, _suspects(rows), [entry]) != "").any() for rows in alerts):
            warn(f"Accepting {entry.commit} clears nothing: no change or failure began at that commit.")


def _most_urgent_first(changes: pd.DataFrame) -> pd.DataFrame:
    """By what the gate says, then main metrics, then size; and each event's changes together."""
    urgency = changes["gate"].map(STATES.index).to_numpy(int)
    ranked = changes.take(np.lexsort((-changes["change_pct"].abs(), ~changes["main"], urgency)))
    return ranked.take(np.argsort(pd.factorize(ranked["event"])[0], kind="stable")).reset_index(drop=True)
