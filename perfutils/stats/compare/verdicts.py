"""Whether a candidate is slower than its baseline, on the best evidence that each series has."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from perfutils import results
from perfutils.errors import InputError
from perfutils.results.columns import first_rows, group_ids
from perfutils.results.metrics import OPERATOR_METRIC
from perfutils.stats.causes import operator_causes
from perfutils.stats.checks import directions
from perfutils.stats.compare.pairs import NAMED, SIDES
from perfutils.stats.intervals import (
    LEVEL,
    MIN_RUNS,
    TOLERANCE_PCT,
    Floats,
    direction,
    exceeds,
    judge,
    split,
    timer_steps,
    two_sided,
    welch,
)
from perfutils.stats.noise import measure_noise

VERDICTS = ["regressed", "improved", "inconclusive", "equivalent"]
THRESHOLD_PCT = 10.0  # With no measure of the noise, only a larger change gets a verdict.
MIN_HISTORY = 5  # Fewer earlier runs do not tell a series' noise.
MANY_SAMPLES = 20  # From this many, a run is expected to hold a few slow outliers.

_TESTED = ["ci_low_pct", "ci_high_pct", "p_value"]
_SHOWN = ["baseline", "candidate", "change_pct", "ci_low_pct", "ci_high_pct", "basis", "verdict", "worth_rerun"]
_DETAILS = ["runs_needed", "baseline_runs", "candidate_runs", "p_value", "p_adjusted", "timer_step", "higher_is_better"]


def compare_runs(
    runs: pd.DataFrame, tolerance_pct: float = TOLERANCE_PCT, higher_is_better: str | Iterable[str] | None = None
) -> pd.DataFrame:
    """A row per series with values on both sides of a table from `pair_runs`, regressions and main metrics first.

    `basis` says what the `verdict` rests on: runs (3 or more a side), history (the series' usual noise), or
    threshold (neither, so only a large and clean change counts). Rates are better when higher, and so are the
    metrics that match a pattern in `higher_is_better`. docs/compare.md defines each column.
    """
    if not 0 <= tolerance_pct < np.inf:
        raise InputError(f"--tolerance-pct must be 0 or more, not {tolerance_pct:g}.")
    runs = runs[(runs["series"] != "") & np.isfinite(runs["value"])]
    runs = runs[runs["series"].isin(set.intersection(*(set(runs["series"][runs["role"] == s]) for s in SIDES)))]
    runs = runs.iloc[np.argsort(runs["commit_time"].fillna(runs["time"]).rank(na_option="bottom"), kind="stable")]
    ids = group_ids(runs, ["series"])
    table = runs[NAMED].take(first_rows(ids)).reset_index(drop=True)
    table["higher_is_better"] = np.array(directions(table, higher_is_better), bool)
    for side in SIDES:
        commits = runs["commit"].where(runs["role"] == side).groupby(ids)
        table[f"{side}_commit"] = commits.first().where(commits.nunique() == 1, "")

    old, new, past = (split(runs["value"].where(runs["role"] == r), ids, len(table)) for r in (*SIDES, "history"))
    ends = (runs[end].where(runs["role"] != "history") for end in ("min", "max"))
    table = table.join(welch(old, new, np.fmin(*(timer_steps(end, ids, len(table)) for end in ends))))
    few = np.minimum(table["baseline_runs"], table["candidate_runs"]) < MIN_RUNS
    known = few & np.array([len(values) >= MIN_HISTORY for values in past], bool)
    table["basis"] = np.select([~few, known], ["runs", "history"], "threshold")
    table.loc[few, _TESTED] = np.nan
    if known.any():
        table.loc[known, [*_TESTED, "sd"]] = _test_on_history(table[known], [past[row] for row in table.index[known]])

    table = judge(table, table["higher_is_better"], tolerance_pct)
    untested = table["basis"] == "threshold"
    clear = (
        untested
        & exceeds(table["change_pct"], max(THRESHOLD_PCT, tolerance_pct))
        & exceeds(table["candidate"] - table["baseline"], table["step"])
        & _samples_apart(runs, ids, table["higher_is_better"].to_numpy())
    )
    table["verdict"] = table["verdict"].mask(clear, direction(table["change_pct"], table["higher_is_better"]))
    table["runs_needed"] = table["runs_needed"].mask(untested, MIN_RUNS).mask(clear)
    main = table["series"].isin(results.select_metric(table)["series"])
    order = np.lexsort([-table["change_pct"].abs(), ~main, table["verdict"].map(VERDICTS.index).astype(int)])
    table = table.rename(columns={"step": "timer_step"}).iloc[order].reset_index(drop=True)
    return table[[*NAMED[:-1], *_SHOWN, *_DETAILS, "baseline_commit", "candidate_commit", "series"]]


def compare_causes(runs: pd.DataFrame, comparison: pd.DataFrame) -> pd.DataFrame:
    """Each regression or improvement of a benchmark's main time, split among its operators, largest first."""
    main = results.select_metric(comparison)
    changed = main[main["verdict"].isin(VERDICTS[:2]) & (main["unit"] == "ms") & (main["metric"] != OPERATOR_METRIC)]
    changed = changed.assign(change_ms=changed["candidate"] - changed["baseline"])
    old, new = (runs[(runs["role"] == side) & (runs["series"] == "")] for side in SIDES)
    causes = operator_causes(old, new, changed)
    return causes.merge(changed[[*results.IDENTITY, "series"]])


def geometric_means(comparison: pd.DataFrame) -> pd.DataFrame:
    """The overall change of each metric, in which a doubling and a halving cancel out. Main metrics come first.

    `series` counts those that take part: one whose baseline or candidate is zero or less has no ratio.
    """
    positive = comparison[(comparison["baseline"] > 0) & (comparison["candidate"] > 0)]
    logs = positive.assign(log=np.log(positive["candidate"] / positive["baseline"]))
    table = logs.groupby(["metric", "unit", "higher_is_better"], as_index=False).agg(
        series=("log", "size"), change_pct=("log", "mean")
    )
    table["change_pct"] = 100 * np.expm1(table["change_pct"])
    main = table["metric"].isin(results.select_metric(positive)["metric"])
    return table.iloc[np.lexsort([-table["series"], ~main])].reset_index(drop=True)


def _test_on_history(table: pd.DataFrame, histories: list[Floats]) -> Floats:
    """The interval, p-value and noise of each change, where the noise comes from the series' past."""
    noises = [measure_noise(values) for values in histories]
    sd = np.array([noise.sd for noise in noises])
    df = np.maximum([len(v) - 1 - 2 * noise.level_shifts for v, noise in zip(histories, noises, strict=True)], 1)
    old, new, change = (table[name].to_numpy() for name in ("baseline", "candidate", "change_pct"))
    scale = np.sqrt(1 / table["baseline_runs"] + 1 / table["candidate_runs"]).to_numpy()
    margin = stdtrit(df, 1 - LEVEL / 2) * sd * scale
    with np.errstate(all="ignore"):
        on_logs = (old > 0) & (new > 0)
        shift = np.where(on_logs, np.log1p(change / 100), change / 100)
        rounding = table["step"].to_numpy() / np.maximum(np.abs(old), np.abs(new)) / np.sqrt(12)
        low, high = (100 * np.where(on_logs, np.expm1(end), end) for end in (shift - margin, shift + margin))
    return np.column_stack([low, high, two_sided(shift, np.fmax(sd, rounding) * scale, df), sd])


def _samples_apart(runs: pd.DataFrame, ids: np.ndarray, higher_is_better: np.ndarray) -> np.ndarray:
    """Whether all of one side's samples lie beyond all of the other's.

    Among many samples a few are always slow, so there the slow tail counts only up to three times the fast one.
    """
    below, above = runs["value"] - runs["min"], runs["max"] - runs["value"]
    many, rate = runs["samples"] >= MANY_SAMPLES, higher_is_better[ids]
    low = runs["value"] - below.mask(many & rate, np.minimum(below, 3 * above))
    high = runs["value"] + above.mask(many & ~rate, np.minimum(above, 3 * below))
    old, new = (runs["role"] == side for side in SIDES)
    rose = low.where(new).groupby(ids).min() > high.where(old).groupby(ids).max()
    fell = high.where(new).groupby(ids).max() < low.where(old).groupby(ids).min()
    return (rose | fell).to_numpy()
