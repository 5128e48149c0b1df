"""The test on runs: whether one side is slower than the other, for many series at once.

A side is a Series of runs in time order, indexed by the number of their series. Its values are on a scale where
larger is slower and 0.01 is about 1%.
"""

import numpy as np
import pandas as pd
from scipy.special import digamma, polygamma, stdtr

from perfutils.stats.robust import MAD_TO_SD
from perfutils.stats.rules import Rules
from perfutils.stats.significance import welch_margin

SPIKE_SHARE = 0.1  # Slow runs that are commoner than this are no spikes, but the way that the code behaves.


def winsorize(side: pd.Series) -> pd.Series:
    """The slowest tenth of each series' runs, and at least one, set to the slowest of the rest."""
    by_series = side.groupby(level=0)
    slowest = by_series.rank(method="first", ascending=False) <= np.ceil(SPIKE_SHARE * by_series.transform("size"))
    return side.mask(slowest, side.mask(slowest).groupby(level=0).transform("max").fillna(side))


def spike_limit(sides: list[pd.Series], rules: Rules) -> pd.Series:
    """For each series, how much slower than usual a spike is. It rests on the faster runs, which no spike moves."""
    by_series = [side.groupby(level=0) for side in sides]
    below = [
        (runs.transform("median") - runs.obj)[runs.rank(method="first") <= runs.transform("size") / 2]
        for runs in by_series
    ]
    sigma = MAD_TO_SD * pd.concat(below).groupby(level=0).median()
    return (rules.spike_sigmas * sigma).clip(lower=np.log1p(rules.threshold_pct / 100))


def margin(a: pd.Series, b: pd.Series) -> pd.Series:
    """Half the width of Welch's 95% interval for the difference of the means."""
    old, new = (side.groupby(level=0) for side in (a, b))
    return pd.Series(welch_margin(old.var(), old.size(), new.var(), new.size()), old.size().index)


def p_slower(fast: pd.Series, slow: pd.Series, limit: pd.Series, rounding: pd.Series, rules: Rules) -> pd.Series:
    """The one-sided p-value that `slow` is slower than `fast`.

    `slow` is winsorized, so no value of its slowest run can prove or hide a change, and no run counts as more than
    `limit` over its side's median. Consecutive runs resemble each other,
    so Student's test must hold on the means of a few batches of them as well. `rounding` is the variance
    that the timer's step alone would give.
    """
    fast, slow = (
        np.minimum(side, (side.groupby(level=0).median() + limit).reindex(side.index))
        for side in (fast, winsorize(slow))
    )
    on_runs = _student(fast, slow, rounding, rules, winsorized=1)
    batches = [_batch_means(side, rules.min_runs) for side in (fast, slow)]
    size = fast.groupby(level=0).size() / rules.min_runs
    return np.maximum(on_runs, _student(batches[0], batches[1], rounding / size, rules))


def _batch_means(side: pd.Series, batches: int) -> pd.Series:
    by_series = side.groupby(level=0)
    batch = by_series.cumcount() * batches // by_series.transform("size")
    return side.groupby([side.index, batch.to_numpy()]).mean().droplevel(1)


def _student(fast: pd.Series, slow: pd.Series, rounding: pd.Series, rules: Rules, winsorized: int = 0) -> pd.Series:
    a, b = (side.groupby(level=0).agg(["mean", "var", "size"]) for side in (fast, slow))
    df = a["size"] + b["size"] - 2 - winsorized
    variance = ((a["size"] - 1) * a["var"] + (b["size"] - 1) * b["var"]) / df
    prior_variance, prior_df = _variance_prior(a["var"], a["size"] - 1, rules)
    weight = np.minimum(prior_df, df) * (variance > 0)  # The suite never counts for more than the series' own runs.
    variance = np.maximum((df * variance + weight * prior_variance) / (df + weight), rounding.reindex(a.index))
    t = (b["mean"] - a["mean"]) / np.sqrt(variance * (1 / a["size"] + 1 / b["size"]))
    return stdtr(df + weight, -t.fillna(0))


def _variance_prior(variance: pd.Series, df: pd.Series, rules: Rules) -> tuple[float, float]:
    """The suite's typical variance, and the degrees of freedom that it is worth (Smyth's moderated t-test, 2004)."""
    varies = variance > 1e-20
    if varies.sum() < max(rules.suite_size, 2):
        return 0.0, 0.0
    half = df[varies] / 2
    logs = np.log(variance[varies]) - digamma(half) + np.log(half)
    excess = max(logs.var() - polygamma(1, half).mean(), 1e-3)
    prior = 0.5 + 1 / excess
    for _ in range(20):  # Newton's method for the inverse of the trigamma function, as in that paper.
        prior += (trigamma := polygamma(1, prior)) * (1 - trigamma / excess) / polygamma(2, prior)
    return float(np.exp(logs.mean() + digamma(prior) - np.log(prior))), 2 * prior
