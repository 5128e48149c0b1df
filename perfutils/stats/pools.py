"""Whether the same benchmark is steadier on one pool of machines than on another."""

import numpy as np
import pandas as pd

from perfutils.results.columns import first_rows, group_ids
from perfutils.stats.changepoints import find_change_points
from perfutils.stats.intervals import LEVEL, MIN_RUNS, Floats, holm, split, two_sided
from perfutils.stats.noise import relative, residuals
from perfutils.stats.stability import KEY, match_key

_COMPARED = ["score", "cv_pct", "noise_pct", "detectable_pct", "max_min_ratio", "p99_p50_ratio"]
_COMPARED_IN_PCT = ["mean", "median", "std", "iqr", "p99"]


def compare_pools(stability: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """A row per primary series that has a reference: both sides' figures, and primary minus reference.

    The tables come from `assess_stability` and `stability_runs`. The reference has the same benchmark, backend,
    device and tags, and the same OS if there is one. `spread_differs` is true where the difference in noise is more
    than chance, allowing for the number of pairs, and `steadier` then names the side.
    """
    primary, reference = _pair(stability)
    pairs = primary[["benchmark", "backend", "device", "os", "pool", "tags", "metric", "unit"]].assign(
        reference_os=reference["os"], reference_pool=reference["pool"], os_differs=primary["os"] != reference["os"]
    )
    columns = {}
    for name in ["n", "rating", *_COMPARED, *_COMPARED_IN_PCT]:
        columns[f"primary_{name}"], columns[f"reference_{name}"] = primary[name], reference[name]
        if name not in ("n", "rating"):
            difference = (primary[name] - reference[name]).mask(primary[name] == reference[name], 0.0)
            columns[f"{name}_diff"] = difference
        if name in _COMPARED_IN_PCT:
            columns[f"{name}_diff_pct"] = (100 * difference / reference[name].abs()).mask(difference == 0, 0.0)

    excess, p_value = _brown_forsythe(_deviations(primary, runs), _deviations(reference, runs))
    differs = holm(p_value) < LEVEL
    return pairs.assign(
        **columns,
        spread_p_value=p_value,
        spread_differs=differs,
        steadier=np.where(differs, np.where(excess < 0, "primary", "reference"), ""),
        series=primary["series"],
        reference_series=reference["series"],
    )


def _pair(stability: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Primary series and their references, row by row. The same OS wins, and then the most runs."""
    stability = stability.reset_index(drop=True)
    key = match_key(stability)
    rows = key.assign(row=stability.index, os=stability["os"], n=stability["n"])
    is_primary = stability["role"] == "primary"
    options = rows[is_primary].merge(rows[~is_primary], on=list(key), suffixes=("", "_reference"))
    options["same_os"] = options["os"] == options["os_reference"]
    best = options.sort_values(["row", "same_os", "n_reference"], ascending=[True, False, False]).drop_duplicates("row")
    return stability.take(best["row"]).reset_index(drop=True), stability.take(best["row_reference"]).reset_index(
        drop=True
    )


def _deviations(side: pd.DataFrame, runs: pd.DataFrame) -> Floats:
    """For each series: how many runs it has, and the mean and variance of their distances from their level."""
    summary = np.full((len(side), 3), np.nan)
    if side.empty:
        return summary
    ids = group_ids(runs, KEY)
    names = list(runs[KEY].take(first_rows(ids)).itertuples(index=False, name=None))
    groups = dict(zip(names, split(runs["value"], ids, len(names)), strict=True))
    for row, (role, series, shifts) in enumerate(side[[*KEY, "level_shifts"]].itertuples(index=False)):
        values = groups[role, series]
        if len(values) >= MIN_RUNS:
            distances = np.abs(residuals(relative(values), find_change_points(values) if shifts else []))
            summary[row] = len(values), distances.mean(), distances.var(ddof=1)
    return summary


def _brown_forsythe(primary: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """How much further the primary's runs lie from their median, and the p-value. It assumes no bell curve."""
    (n1, mean1, variance1), (n2, mean2, variance2) = primary.T, reference.T
    df = n1 + n2 - 2
    error = np.sqrt(((n1 - 1) * variance1 + (n2 - 1) * variance2) / df * (1 / n1 + 1 / n2))
    return mean1 - mean2, two_sided(mean1 - mean2, error, df)
