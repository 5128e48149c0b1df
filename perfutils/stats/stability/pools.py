"""Whether the same benchmark is steadier on one pool of machines than on another."""

import numpy as np
import pandas as pd

from perfutils.results import SERIES
from perfutils.stats.changepoints import find_change_points
from perfutils.stats.noise import relative, residuals
from perfutils.stats.significance import ALPHA, MIN_RUNS, holm
from perfutils.stats.stability.runs import KEY, match_key

_COMPARED = ["score", "cv_pct", "noise_pct", "detectable_pct", "max_min_ratio", "p99_p50_ratio"]
_COMPARED_IN_PCT = ["mean", "median", "std", "iqr", "p99"]


def compare_pools(stability: pd.DataFrame, runs: pd.DataFrame, alpha: float = ALPHA) -> pd.DataFrame:
    """A row per primary series that has a reference. The tables come from `assess_stability` and `stability_runs`.

    The reference has the same benchmark, backend, device and tags; of several, the same OS wins, then the most runs.
    Beside the primary's names are `reference_series`, `reference_os`, `reference_pool` and `os_differs`. A figure X
    comes as `primary_X`, `reference_X` and `X_diff`, primary minus reference. `spread_p_value` is the Brown-Forsythe
    test on the residuals, `spread_differs` its outcome allowing for the number of pairs, and `steadier` the side.
    """
    stability = stability.sort_values(["role", *SERIES], ignore_index=True)
    key = match_key(stability)
    rows, is_primary = key.join(stability[["os", "n"]]).reset_index(), stability["role"] == "primary"
    options = rows[is_primary].merge(rows[~is_primary], on=list(key)).eval("same_os = os_x == os_y")
    best = options.sort_values(["index_x", "same_os", "n_y"], ascending=[True, False, False]).drop_duplicates("index_x")
    primary, reference = (stability.take(best[side]).reset_index(drop=True) for side in ("index_x", "index_y"))

    columns = {"reference_os": reference["os"], "reference_pool": reference["pool"]}
    columns["os_differs"] = primary["os"] != reference["os"]
    for name in ["n", "rating", *_COMPARED, *_COMPARED_IN_PCT]:
        ours, theirs = columns[f"primary_{name}"], columns[f"reference_{name}"] = primary[name], reference[name]
        if name not in ("n", "rating"):
            columns[f"{name}_diff"] = (ours - theirs).mask(ours == theirs, 0.0)
        if name in _COMPARED_IN_PCT:
            columns[f"{name}_diff_pct"] = (100 * (ours - theirs) / theirs.abs()).mask(ours == theirs, 0.0)

    measured = runs[runs["series"].isin([*primary["series"], *reference["series"]]) & np.isfinite(runs["value"])]
    values = {name: own.to_numpy() for name, own in measured.sort_values("position").groupby(KEY)["value"]}
    sides = ([values.get((row.role, row.series), []) for row in side.itertuples()] for side in (primary, reference))
    p_value, excess = np.reshape(list(map(_brown_forsythe, *sides)), (-1, 2)).T
    differs = holm(p_value) < alpha
    return primary[[*SERIES, "unit"]].assign(
        **columns,
        spread_p_value=p_value,
        spread_differs=differs,
        steadier=np.where(differs, np.where(excess < 0, "primary", "reference"), ""),
        series=primary["series"],
        reference_series=reference["series"],
    )


@np.errstate(all="ignore")
def _brown_forsythe(*sides: np.ndarray) -> tuple[float, float]:
    """The p-value, which is 1 for two constant series, and how much further out the first side's runs lie."""
    from scipy.stats import levene

    if min(map(len, sides)) < MIN_RUNS:
        return np.nan, np.nan
    ours, theirs = (residuals(relative(values), find_change_points(values)) for values in sides)
    return np.nan_to_num(levene(ours, theirs, center="median").pvalue, nan=1), np.abs(ours).mean() - np.abs(
        theirs
    ).mean()
