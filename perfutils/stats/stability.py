"""How much each benchmark varies from run to run, and how small a change it can still show."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from perfutils.errors import InputError
from perfutils.notes import note
from perfutils.results import IDENTITY, SERIES, higher_is_better, runs_table, select_metric, spread_failures
from perfutils.results.columns import first_rows, group_ids
from perfutils.results.runs import in_time_order
from perfutils.stats.checks import name_series
from perfutils.stats.intervals import MIN_RUNS, ROUNDING, Floats, detectable_pct, runs_needed, split, timer_steps
from perfutils.stats.noise import Noise, measure_noise

RATINGS = {"Excellent": 90, "Good": 80, "Moderate": 60, "Poor": 0}  # The lowest score of each.
WINDOW = 5  # Runs in a rolling mean or standard deviation.
COARSE_PCT = 5.0  # A timer whose step is this much of the median limits what a benchmark can show.
RAW, TRIMMED, THROUGHPUT = "avg_inference_latency", "trimmean_inference_latency", "token_per_sec"
KEY = ["role", "series"]

_RUN = [*IDENTITY, "run", "commit"]
_KEPT = [*SERIES, "unit", "run", "time", "commit", "value", "min", "max", "error", "from_samples"]


def stability_runs(
    primary: pd.DataFrame, reference: pd.DataFrame | None = None, metric: str | None = None
) -> pd.DataFrame:
    """The runs of one metric in time order, from tables of results or runs, ready for `assess_stability`.

    `role` is primary or reference. With no `reference`, a public pool is the reference for a private one that ran
    the same benchmarks. `series` is a readable name, unique within a role. `trimmed` and `throughput` hold what the
    same run reported beside the metric, where it did.
    """
    sides = {"primary": primary} if reference is None else {"primary": primary, "reference": reference}
    tables = [_all_runs(results).assign(role=role) for role, results in sides.items()]
    everything = pd.concat(tables, ignore_index=True)
    runs = select_metric(everything, metric)
    if not (runs["role"] == "primary").any() and len(runs):
        raise InputError(f"only the reference has the metric {metric!r}. Choose one that both sides have.")
    runs = runs.assign(trimmed=_beside(runs, everything, TRIMMED), throughput=_throughput(runs, everything))
    runs["trimmed"] = runs["trimmed"].where(runs["metric"] == RAW)
    if reference is None and _has_both_pools(runs):
        runs["role"] = runs["role"].mask(runs["pool"] == "public", "reference")
        note("The source has a private and a public pool, so the public one is taken as the reference.")
    if lone := len(runs.loc[runs["from_samples"], [*SERIES, "role"]].drop_duplicates()):
        note(f"{lone:,} series had only one run, so its samples stand in for runs. Separate runs usually vary more.")
    runs["series"] = pd.concat([name_series(runs[runs["role"] == role]) for role in ("primary", "reference")])
    return runs


def assess_stability(results: pd.DataFrame, metric: str | None = None, target_pct: float = 5.0) -> pd.DataFrame:
    """A row per series: its spread, its score from 0 to 100, its noise, and the smallest change that it can show.

    `results` is a table of results or runs, or what `stability_runs` returns. `metric` is by default each
    benchmark's main one. `runs_needed` is the runs a side that find a change of `target_pct` percent.
    docs/stability.md defines each column.
    """
    if not target_pct > 0:
        raise InputError(f"--target-pct must be above 0, not {target_pct:g}.")
    runs = select_metric(results, metric) if {*KEY, "trimmed"} <= {*results} else stability_runs(results, None, metric)
    ids = group_ids(runs, KEY)
    table = runs[[*SERIES, "unit", *KEY]].take(first_rows(ids)).reset_index(drop=True)
    measured = runs[["value", "trimmed", "throughput"]].replace([np.inf, -np.inf], np.nan)
    measured["effect"] = 100 * (measured["value"] - measured["trimmed"]) / measured["value"].replace(0, np.nan)
    by_series = measured.groupby(ids)

    table = table.join(_spread(measured["value"], ids))
    values = split(measured["value"], ids, len(table))
    table[["rolling_std_mean", "rolling_std_max"]] = np.reshape([_rolling_std(v) for v in values], (-1, 2))
    for name in ("mean", "median", "std"):
        table[f"trimmed_{name}"] = by_series["trimmed"].agg(name)
    table["trimmed_cv_pct"] = _cv_pct(table["trimmed_std"], table["trimmed_mean"])
    table["trim_effect_mean_pct"], table["trim_effect_max_pct"] = by_series["effect"].mean(), by_series["effect"].max()
    table["score"] = _score(table)
    table["rating"] = np.select([table["score"] >= low - ROUNDING for low in RATINGS.values()], list(RATINGS), "")
    table["failures"] = (runs["error"] != "").groupby(ids).sum()

    steps = np.fmin(*(timer_steps(runs[end], ids, len(table)) for end in ("min", "max")))
    table = table.join(_sensitivity(values, steps, table["median"], target_pct))
    table["throughput_mean"] = by_series["throughput"].mean()
    table["throughput_cv_pct"] = _cv_pct(by_series["throughput"].std(), table["throughput_mean"])
    table["first_run"], table["last_run"] = runs["time"].groupby(ids).min(), runs["time"].groupby(ids).max()
    table["from_samples"] = runs["from_samples"].groupby(ids).any()
    table = table[[*table.columns.drop(KEY), *KEY]]
    return table.sort_values(["role", *SERIES], ignore_index=True)


def rank_stability(stability: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    """The scored series grouped by one or more columns, such as "device", the most stable group first."""
    ranking = stability.dropna(subset="score").groupby(by, as_index=False)
    return ranking.agg(
        series=("score", "size"),
        **{f"{how}_{name}": (name, how) for name in ("score", "cv_pct") for how in ("mean", "min", "max")},
        median_detectable_pct=("detectable_pct", "median"),
        resolution_limited=("resolution_limited", "sum"),
    ).sort_values("mean_score", ascending=False, ignore_index=True)


def count_ratings(stability: pd.DataFrame) -> pd.DataFrame:
    """How many series have each rating, best first, with a column for each role."""
    ratings = stability["rating"].replace("", "No score")
    counts = ratings.groupby([ratings, stability["role"]]).size().unstack(fill_value=0)
    return counts.reindex([*RATINGS, *counts.index.difference(list(RATINGS))], fill_value=0).reset_index()


def match_key(frame: pd.DataFrame) -> pd.DataFrame:
    """What a primary series and its reference share. Letter case and spaces in names do not count."""
    names = {name: frame[name].str.lower().str.replace(" ", "") for name in ("benchmark", "backend", "device")}
    return frame[["tags", "metric", "unit"]].assign(**names)


def _all_runs(results: pd.DataFrame) -> pd.DataFrame:
    runs = spread_failures(_with_full_os(in_time_order(runs_table(results, split_lone=True))))
    return (runs if "from_samples" in runs else runs.assign(from_samples=False))[_KEPT]


def _with_full_os(runs: pd.DataFrame) -> pd.DataFrame:
    """A job that fails early may name only "iOS". It counts against the benchmark's newest iOS, not as a series."""
    failed = runs["metric"] == ""
    if not failed.any():
        return runs
    key = [name for name in IDENTITY if name != "os"]
    known = runs.loc[~failed, IDENTITY].drop_duplicates(keep="last").groupby(key)["os"].agg(list).to_dict()
    names = []
    for *benchmark, named in runs.loc[failed, [*key, "os"]].itertuples(index=False):
        fitting = [name for name in known.get(tuple(benchmark), []) if name == named or name.startswith(f"{named} ")]
        names.append(fitting[-1] if fitting and named not in fitting else named)
    return runs.assign(os=runs["os"].mask(failed, pd.Series(names, runs.index[failed])))


def _has_both_pools(runs: pd.DataFrame) -> bool:
    series = runs.take(first_rows(group_ids(runs, SERIES)))
    private, public = (match_key(series[series["pool"] == pool]) for pool in ("private", "public"))
    return not private.merge(public).empty


def _beside(runs: pd.DataFrame, everything: pd.DataFrame, metric: str) -> Floats:
    """For each of `runs`, the value of another metric in the same run."""
    other = everything.loc[everything["metric"] == metric, [*_RUN, "role", "value"]]
    if other.empty:
        return np.full(len(runs), np.nan)
    key = [*_RUN, "role"]
    if runs["from_samples"].any():  # These share a run, and pair up in their order.
        runs = runs.assign(nth=runs.groupby([*key, "metric"]).cumcount())
        other = other.assign(nth=other.groupby(key).cumcount())
        key.append("nth")
    return runs[key].merge(other.drop_duplicates(key), how="left")["value"].to_numpy()


def _throughput(runs: pd.DataFrame, everything: pd.DataFrame) -> Floats:
    """For each run, tokens per second or else the first rate that the results have."""
    metrics = everything[["metric", "unit"]].drop_duplicates().itertuples(index=False)
    rates = sorted((name != THROUGHPUT, name) for name, unit in metrics if higher_is_better(name, unit))
    if not rates:
        return np.full(len(runs), np.nan)
    name = rates[0][1]
    values = np.where(runs["metric"] == name, np.nan, _beside(runs, everything, name))
    if np.isfinite(values).any():
        note(f"Throughput is the metric {name}.")
    return values


def _spread(values: pd.Series, ids: np.ndarray) -> pd.DataFrame:
    groups = values.groupby(ids)
    table = groups.agg(["count", "mean", "median", "std"]).rename(columns={"count": "n"})
    low, high = groups.min(), groups.max()
    table["std"] = table["std"].mask((low == high) & (table["n"] > 1), 0.0)
    table["cv_pct"] = _cv_pct(table["std"], table["mean"])
    table["iqr"] = groups.quantile(0.75) - groups.quantile(0.25)
    for percentile in (90, 95, 99):
        table[f"p{percentile}"] = groups.quantile(percentile / 100)
    # Written so that zeros and negative values can only lower the score.
    table["max_min_ratio"] = (high / low).mask(low <= 0, np.inf).mask(low == high, 1.0)
    tail = table["p99"] - table["median"]
    table["p99_p50_ratio"] = 1 + (tail / table["median"].abs()).mask(tail == 0, 0.0)
    return table


def _cv_pct(std: pd.Series, mean: pd.Series) -> pd.Series:
    return (100 * std / mean.abs()).mask(std == 0, 0.0)


def _rolling_std(values: Floats) -> tuple[float, float]:
    if len(values) < WINDOW:
        return np.nan, np.nan
    stds = sliding_window_view(values - values[0], WINDOW).std(axis=1, ddof=1)
    return stds.mean(), stds.max()


def _score(table: pd.DataFrame) -> pd.Series:
    score = (
        0.5 * (100 - 10 * table["cv_pct"]).clip(lower=0)
        + 0.25 * (100 - 50 * (table["max_min_ratio"] - 1)).clip(lower=0)
        + 0.25 * (100 - 100 * (table["p99_p50_ratio"] - 1)).clip(lower=0)
    )
    return score.where(table["n"] >= MIN_RUNS)


def _sensitivity(values: list[Floats], steps: Floats, median: pd.Series, target_pct: float) -> pd.DataFrame:
    """The columns that say how small a change each series can show."""
    noise = pd.DataFrame(list(map(measure_noise, values, steps)), columns=Noise._fields)
    sd, rho = noise["sd"].to_numpy(float), noise["autocorrelation"].to_numpy(float)
    step_pct = 100 * steps / median.abs()
    return pd.DataFrame(
        {
            "level_shifts": noise["level_shifts"].astype(int),
            "noise_pct": 100 * noise["typical"].astype(float),
            "detectable_pct": np.maximum(detectable_pct(sd, 5, rho), step_pct),
            "runs_needed": np.where(step_pct > target_pct * (1 + ROUNDING), np.nan, runs_needed(sd, target_pct, rho)),
            "timer_step": steps,
            "resolution_limited": step_pct >= COARSE_PCT * (1 - ROUNDING),
            "pattern": noise["pattern"].astype("str"),
        }
    )
