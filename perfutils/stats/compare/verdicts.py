"""Whether a candidate is slower than its baseline: the comparison, its causes and its gate."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from perfutils import results
from perfutils.results.operators import is_operator_time
from perfutils.stats.causes import operator_causes
from perfutils.stats.compare.pairs import NAMED
from perfutils.stats.effects import SIDES, estimate_effects
from perfutils.stats.gate import acceptance, budget_checks, checks_of, join_checks
from perfutils.stats.policy import POLICY, Policy, apply_policy
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.verdicts import VERDICTS, judge

_COLUMNS = [
    *("baseline", "candidate", "change_pct", "ci_low_pct", "ci_high_pct", "basis", "verdict", "worth_rerun"),
    *("runs_needed", "baseline_runs", "candidate_runs", "p_value", "p_adjusted", "timer_step", "higher_is_better"),
    *("baseline_commit", "candidate_commit", "series", "spikes", "direction_known", "tolerance_pct", "budget"),
    *("gated", "family", "stands_in"),
]


def compare_runs(
    runs: pd.DataFrame,
    tolerance_pct: float = 2.0,
    higher_is_better: str | Iterable[str] | None = None,
    *,
    rules: Rules | None = None,
    policy: Policy = POLICY,
) -> pd.DataFrame:
    """The notebook's steps in one call, from a table of `pair_runs` to that of `rank_verdicts`, which has the columns.

    `rules`, if given, has the tolerance.
    """
    rules = rules or replace(RULES, tolerance_pct=tolerance_pct)
    runs = apply_policy(runs, policy.with_higher_is_better(higher_is_better))
    return rank_verdicts(judge(estimate_effects(runs, rules), rules), runs)


def rank_verdicts(verdicts: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """The table of `judge` as sheet Comparison has it: regressions and main metrics first.

    Columns: `series`, its identity, `metric` and `unit`; `baseline`, `candidate`, `change_pct`, `ci_low_pct`,
    `ci_high_pct`, `basis`, `baseline_runs`, `candidate_runs`, `spikes`, `p_value` and `timer_step` from
    `estimate_effects`; `verdict`, `p_adjusted`, `worth_rerun` and `runs_needed` from `judge`; `higher_is_better`,
    `direction_known`, `tolerance_pct`, `budget`, `gated` and `family` from `apply_policy`; and `baseline_commit` and
    `candidate_commit`, where a side's runs share one; and `stands_in` from `pair_runs`.
    """
    table = verdicts.copy()
    for side in SIDES:
        commits = runs[(runs["role"] == side) & runs["value"].notna()].groupby("series")["commit"]
        table[f"{side}_commit"] = table["series"].map(commits.first().where(commits.nunique() == 1, "")).astype(str)
    table["stands_in"] = "stands_in" in runs and runs["stands_in"].eq(True).any()
    main = table["series"].isin(results.select_metric(table)["series"])
    rank = table["verdict"].map(VERDICTS.index).astype(int)
    order = np.lexsort([table["series"].rank(), -table["change_pct"].abs(), ~main, rank])
    return table.iloc[order].reset_index(drop=True)[[*NAMED[:-1], *_COLUMNS]]


def compare_checks(
    comparison: pd.DataFrame,
    failures: pd.DataFrame,
    unpaired: pd.DataFrame | None = None,
    policy: Policy = POLICY,
    rules: Rules = RULES,
    commits: Iterable[str] = (),
) -> pd.DataFrame:
    """A row for each thing that the gate looks at: `series`, `outcome`, `excuse`, `detail` and the series' identity.

    `outcome` is regression, failure, over budget, missing, unchecked, inconclusive or passed. A row with an `excuse`
    never fails: accepted, start-up, or not gated. `commits` are those that the candidate adds to the baseline.
    """
    added = " ".join(commits)
    outcomes = {"regressed": "regression", "changed": "unchecked", "inconclusive": "inconclusive"}
    outcome = comparison["verdict"].map(outcomes).fillna("passed")
    reason = acceptance(comparison, (comparison["candidate_commit"] + " " + added).str.strip(), policy.accept)
    reason = reason.where(outcome == "regression", "")
    swings = (comparison["family"] == "start-up") & ~(
        (outcome == "regression") & (comparison["change_pct"] >= rules.start_up_pct)
    )
    excuse = np.select([reason != "", swings], ["accepted", "start-up"], "")
    detail = reason.mask(outcome == "unchecked", "it is not known which way is better")
    parts = [checks_of(comparison, outcome, excuse, detail), budget_checks(comparison, comparison["candidate"])]

    new = failures[failures["status"] == "new"].assign(metric="")
    reason = acceptance(new, (new["candidate_commit"] + " " + added).str.strip(), policy.accept)
    parts.append(
        checks_of(
            new, "failure", np.where(reason != "", "accepted", ""), reason.mask(reason == "", new["candidate_error"])
        )
    )
    if "missing" in policy.fail_on:
        parts.append(
            checks_of(comparison[comparison["stands_in"]], "missing", detail="another benchmark ran in its place")
        )
    parts.append(checks_of(fails_more(failures), "inconclusive", detail="it fails more often, which may be chance"))
    identity = results.IDENTITY
    lost = failures[failures["status"] != "new"].merge(
        comparison[identity].drop_duplicates(), how="left", indicator=True
    )
    lost = lost[lost["_merge"] == "left_only"]
    parts.append(
        checks_of(
            lost,
            "unchecked",
            detail=np.where(lost["status"] == "fixed", "it failed in the baseline", "it fails on both sides"),
        )
    )
    if unpaired is not None:
        gone, fresh = (unpaired[unpaired["only_in"] == side] for side in SIDES)
        parts += [
            checks_of(gone, "missing", detail="the candidate did not run it"),
            checks_of(fresh, "unchecked", detail="it has no baseline"),
        ]
        parts += [budget_checks(fresh, fresh["value"])] if "budget" in fresh else []
    return join_checks(*parts)


def fails_more(failures: pd.DataFrame) -> pd.DataFrame:
    """The rows of `compare_failures` that fail on both sides, and more often in the candidate."""
    old, new = (failures[f"{side}_failures"] / failures[f"{side}_runs"] for side in SIDES)
    return failures[(failures["status"] == "still failing") & (new > old)]


def compare_causes(runs: pd.DataFrame, comparison: pd.DataFrame) -> pd.DataFrame:
    """Each regression or improvement of a benchmark's main time, split among its operators, largest first.

    Columns: `series` and its identity, `op`, `before_ms`, `after_ms`, `change_ms`, `share_pct` and `explained_pct`.
    """
    main = results.select_metric(comparison)
    changed = main[main["verdict"].isin(VERDICTS[:2]) & (main["unit"] == "ms") & ~is_operator_time(main)]
    changed = changed.assign(change_ms=changed["candidate"] - changed["baseline"])
    old, new = (runs[(runs["role"] == side) & (runs["series"] == "")] for side in SIDES)
    causes = operator_causes(old, new, changed)
    return causes.merge(changed[[*results.IDENTITY, "series"]])


def geometric_means(comparison: pd.DataFrame) -> pd.DataFrame:
    """The overall `change_pct` of each `metric`, in which a doubling and a halving cancel out. Main metrics come first.

    `unit` and `higher_is_better` are the metric's. `series` counts those that take part: one whose baseline or
    candidate is zero or less has no ratio.
    """
    positive = comparison[(comparison["baseline"] > 0) & (comparison["candidate"] > 0)]
    logs = positive.assign(log=np.log(positive["candidate"] / positive["baseline"]))
    table = logs.groupby(["metric", "unit", "higher_is_better"], as_index=False).agg(
        series=("log", "size"), change_pct=("log", "mean")
    )
    table["change_pct"] = 100 * np.expm1(table["change_pct"])
    main = table["metric"].isin(results.select_metric(positive)["metric"])
    return table.iloc[np.lexsort([-table["series"], ~main])].reset_index(drop=True)
