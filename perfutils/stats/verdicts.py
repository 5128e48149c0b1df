"""The one rule that turns evidence into a verdict."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from perfutils.stats.power import runs_needed
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.significance import benjamini_hochberg
from perfutils.stats.timer import ROUNDING, exceeds

VERDICTS = ["regressed", "improved", "changed", "inconclusive", "equivalent"]


def judge(effects: pd.DataFrame, rules: Rules = RULES) -> pd.DataFrame:
    """Add a verdict to each row of a table from `estimate_effects`.

    Optional columns: `tolerance_pct` overrides the rules' for a row; `family` parts the rows that share an error
    budget; `direction_known` is False where `higher_is_better` is only a guess.

    - `verdict`: regressed or improved when the change exceeds the tolerance and the timer's step, and either
      `p_adjusted` is under `rules.alpha` or, with no test, the sides are `apart` by over `rules.threshold_pct`. With a
      guessed direction, changed stands for improved.
      Otherwise equivalent when the interval lies within the tolerance, else inconclusive.
    - `p_adjusted`: `p_value`, allowing for the other rows of the family. Constants take no part.
    - `worth_rerun`: inconclusive, though it would count if it were the only series and no spike.
    - `runs_needed`: for an inconclusive row, the runs a side that would confirm its change, or find one the size
      of the tolerance. NaN where more runs cannot help, because the change is within the timer's step.
    """
    defaults = {"tolerance_pct": rules.tolerance_pct, "family": "", "direction_known": True}
    rows = effects.assign(**{name: default for name, default in defaults.items() if name not in effects})
    tolerance, change = rows["tolerance_pct"].fillna(rules.tolerance_pct), rows["change_pct"]
    worse = (change > 0) != rows["higher_is_better"].astype(bool)
    constant = (change == 0) & ~(rows["sd"] > 0)
    adjusted = adjust(rows["p_value"].mask(constant), worse, rows["family"], rules)

    visible = exceeds(rows["candidate"] - rows["baseline"], rows["timer_step"])
    large = exceeds(rows["winsorized_pct"], tolerance) & visible
    apart = (rows["basis"] == "threshold") & rows["apart"] & exceeds(change, rules.threshold_pct)
    real = large & ((adjusted < rules.alpha) | apart)
    within = rows[["ci_low_pct", "ci_high_pct"]].abs().le(tolerance * (1 + ROUNDING), axis=0).all(axis=1)
    verdict = np.select([real, within], [name_change(worse, rows["direction_known"]), "equivalent"], "inconclusive")

    undecided, beyond = verdict == "inconclusive", exceeds(change, tolerance)
    spike = (rows["basis"] == "history") & (rows["ci_low_pct"] * rows["ci_high_pct"] > 0)
    so_far = np.minimum(rows["baseline_runs"], rows["candidate_runs"])
    needed = np.fmax(runs_needed(rows["sd"], change.where(beyond, tolerance)), np.maximum(so_far + 1, rules.min_runs))
    return effects.assign(
        tolerance_pct=tolerance,
        p_adjusted=adjusted,
        verdict=verdict,
        worth_rerun=undecided & large & ((rows["p_value"] < rules.alpha / 2) | spike),
        runs_needed=needed.where(undecided & (visible | ~beyond | (rows["basis"] == "threshold"))),
    )


def name_change(worse: ArrayLike, direction_known: ArrayLike) -> np.ndarray:
    """The word for each real change. One that is for the better only by a guess is never called improved."""
    return np.select([np.asarray(worse, bool), np.asarray(direction_known, bool)], VERDICTS[:2], "changed")


def adjust(p: pd.Series, worse: pd.Series, family: pd.Series, rules: Rules) -> pd.Series:
    """Benjamini and Hochberg's adjustment of one-sided p-values, within each family. NaN is not a test.

    Changes for the worse and for the better are ranked apart, so that many improvements lend a regression no support.
    """
    if not rules.adjust:
        return p
    rows = pd.DataFrame({"p": p, "worse": worse, "family": family}).reset_index(drop=True).dropna(subset="p")
    adjusted = np.full(len(p), np.nan)
    tests = rows.groupby("family")["p"].transform("size")
    for _, part in rows.groupby(["family", "worse"]):
        adjusted[part.index] = benjamini_hochberg(part["p"].to_numpy(), tests[part.index[0]])
    return pd.Series(adjusted, p.index)
