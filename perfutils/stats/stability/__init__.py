"""How much each benchmark varies from run to run, and how small a change it can still show."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.results import SERIES, select_metric
from perfutils.results.columns import first_rows, group_ids
from perfutils.stats.changepoints import find_change_points as find_change_points
from perfutils.stats.drift import read_levels
from perfutils.stats.noise import measure_noise
from perfutils.stats.power import detectable_pct, runs_needed
from perfutils.stats.significance import MIN_RUNS
from perfutils.stats.stability.patterns import name_pattern
from perfutils.stats.stability.runs import KEY, each_series, stability_runs
from perfutils.stats.timer import ROUNDING, timer_step, timer_steps

RATINGS = {"Excellent": 90, "Good": 80, "Moderate": 60, "Poor": 0}  # The lowest score of each.
WINDOW = 5  # Runs in a rolling mean or standard deviation.
COARSE_PCT = 5.0

_FIGURES = (
    "n mean median std cv_pct iqr p90 p95 p99 max_min_ratio p99_p50_ratio rolling_std_mean rolling_std_max "
    "trimmed_mean trimmed_median trimmed_std trimmed_cv_pct trim_effect_mean_pct trim_effect_max_pct failures "
    "level_shifts noise_pct detectable_pct runs_needed timer_step resolution_limited pattern throughput_mean "
    "throughput_cv_pct first_run last_run from_samples"
)


@dataclass(frozen=True)
class StabilityRules:
    """What `measure_stability` and `rate_stability` ask of a series."""

    target_pct: float = 5.0  # The change that a benchmark should be able to show.
    coarse_pct: float = COARSE_PCT  # A timer is too coarse if its step is this much of the median.
    excellent: float = RATINGS["Excellent"]  # The lowest score of each rating. Under `moderate` is Poor.
    good: float = RATINGS["Good"]
    moderate: float = RATINGS["Moderate"]

    def __post_init__(self) -> None:
        if not self.target_pct > 0:
            raise InputError(f"--target-pct must be above 0, not {self.target_pct:g}.")


def assess_stability(results: pd.DataFrame, metric: str | None = None, target_pct: float = 5.0) -> pd.DataFrame:
    """A row per series of a table of results or runs, with the columns of `measure_stability`, `score` and `rating`.

    `metric` is by default each benchmark's main one. The score, from 0 to 100, is ExecuTorch's.
    """
    rules = StabilityRules(target_pct)
    runs = select_metric(results, metric) if {*KEY, "trimmed"} <= {*results} else stability_runs(results, None, metric)
    figures = measure_stability(runs, rules)
    score = (
        0.5 * (100 - 10 * figures["cv_pct"]).clip(lower=0)
        + 0.25 * (100 - 50 * (figures["max_min_ratio"] - 1)).clip(lower=0)
        + 0.25 * (100 - 100 * (figures["p99_p50_ratio"] - 1)).clip(lower=0)
    )
    return rate_stability(figures, score, rules)


def measure_stability(runs: pd.DataFrame, rules: StabilityRules) -> pd.DataFrame:
    """A row per series of a table from `stability_runs`: the columns that name it there, and these.

    - Spread: `n`, `mean`, `median`, `std`, `cv_pct`, `iqr`, `p90`, `p95`, `p99`, `max_min_ratio`, `p99_p50_ratio`,
      and `rolling_std_mean` and `rolling_std_max`, over each 5 runs that are consecutive in time.
    - Noise: `noise_pct`, without spikes and real changes; `level_shifts`, those changes; `pattern`, its shape.
    - Power: `detectable_pct`, the least change that 5 runs a side find; `runs_needed` a side to find the target.
    - Timer: `timer_step`, and `resolution_limited` where that is coarse.
    - From the same runs: `trimmed_mean`, `trimmed_median`, `trimmed_std`, `trimmed_cv_pct`, `trim_effect_mean_pct`,
      `trim_effect_max_pct` (the share that trimming removes), `throughput_mean` and `throughput_cv_pct`.
    - `failures`, `first_run`, `last_run`, and `from_samples` where the samples of a lone run stand in for runs.
    """
    ids = group_ids(runs, KEY)
    names = runs[[*SERIES, "unit", *KEY]].take(first_rows(ids)).astype("str").reset_index(drop=True)
    table = pd.DataFrame(map(_figures, each_series(runs, ids)), columns=[*_FIGURES.split(), "sd", "rho"])
    table = table.astype({"n": int, "level_shifts": int, "pattern": "str", "from_samples": bool})
    table = table.assign(**{end: pd.to_datetime(table[end], utc=True) for end in ("first_run", "last_run")})
    if (whole := table["timer_step"] == 1).any():
        # The benchmarks of one metric share a timer, and together show a coarse step that a steady one alone cannot.
        metrics, rows = group_ids(names, ["metric", "unit"]), (table["timer_step"] >= 1).to_numpy()[ids]
        shared = timer_steps(runs["min"][rows], metrics[ids[rows]], metrics.max() + 1)[metrics]
        table["timer_step"] = table["timer_step"].mask(whole, shared)
    sd, rho, step_pct = table.pop("sd"), table.pop("rho"), 100 * table["timer_step"] / table["median"].abs()
    table["detectable_pct"] = np.maximum(detectable_pct(sd, 5, rho), step_pct)
    in_reach = step_pct <= rules.target_pct * (1 + ROUNDING)
    table["runs_needed"] = np.where(in_reach | step_pct.isna(), runs_needed(sd, rules.target_pct, rho), np.nan)
    table["resolution_limited"] = step_pct >= rules.coarse_pct * (1 - ROUNDING)
    table = pd.concat([names.drop(columns=KEY), table, names[KEY]], axis=1)
    return table.sort_values(["role", *SERIES], ignore_index=True)


def rate_stability(figures: pd.DataFrame, score: pd.Series, rules: StabilityRules) -> pd.DataFrame:
    """A table from `measure_stability` with `score` and `rating`, which a series of under 3 runs does not get."""
    table, score = figures.copy(), score.where(figures["n"] >= MIN_RUNS)
    reached = [score >= low - ROUNDING for low in (rules.excellent, rules.good, rules.moderate, -np.inf)]
    table.insert(place := list(table).index("failures"), "score", score)
    table.insert(place + 1, "rating", np.select(reached, list(RATINGS), ""))
    return table


def rank_stability(stability: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    """The scored series grouped by one or more columns, such as "device", the most stable group first.

    Groups go by `fair_score`, the mean score of the series that no coarse timer flatters. The other columns are
    `by`, `series` (how many), the mean, min and max of `score` and `cv_pct` (`mean_score` and so on),
    `median_detectable_pct`, and `resolution_limited` (how many).
    """
    scored = stability.dropna(subset="score")
    groups = scored.assign(fair=scored["score"].mask(scored["resolution_limited"])).groupby(by, as_index=False)
    return groups.agg(
        series=("score", "size"),
        fair_score=("fair", "mean"),
        **{f"{how}_{name}": (name, how) for name in ("score", "cv_pct") for how in ("mean", "min", "max")},
        median_detectable_pct=("detectable_pct", "median"),
        resolution_limited=("resolution_limited", "sum"),
    ).sort_values("fair_score", ascending=False, kind="stable", ignore_index=True)


def count_ratings(stability: pd.DataFrame) -> pd.DataFrame:
    """How many series have each `rating`, best first, with a column for each role."""
    ratings = stability["rating"].replace("", "No score")
    counts = ratings.groupby([ratings, stability["role"]]).size().unstack(fill_value=0)
    return counts.reindex([*RATINGS, *counts.index.difference(list(RATINGS))], fill_value=0).reset_index()


def round_score(score: float) -> float:
    """A score to one decimal, rounded down, so that it never reads as reaching a rating that it missed."""
    return np.floor(10 * (score + ROUNDING)) / 10


@np.errstate(all="ignore")
def _figures(runs: dict[str, np.ndarray]) -> dict[str, object]:
    good = np.isfinite(runs["value"])
    values, times = runs["value"][good], np.sort(runs["time"][~np.isnat(runs["time"])])
    step, levels = timer_step([runs["min"], runs["max"]]), read_levels(values)
    noise, effects = measure_noise(values, levels.cuts), 100 * (1 - runs["trimmed"] / runs["value"])
    figures = {
        **_spread(values),
        **{f"trimmed_{name}": figure for name, figure in _spread(runs["trimmed"]).items()},
        **{f"trim_effect_{name}_pct": figure for name, figure in _spread(effects).items()},
        **{f"throughput_{name}": figure for name, figure in _spread(runs["throughput"]).items()},
        **dict(zip(("first_run", "last_run"), (*times[:1], *times[-1:]), strict=False)),
        "failures": runs["failed"].sum(),
        "level_shifts": noise.level_shifts,
        "noise_pct": 100 * noise.typical,
        "sd": noise.sd,
        "rho": noise.autocorrelation,
        "timer_step": step,
        "pattern": name_pattern(values, levels, step),
        "from_samples": runs["from_samples"].any(),
    }
    if len(values) >= WINDOW:
        in_time = values[np.argsort(runs["time"][good], kind="stable")]
        stds = np.lib.stride_tricks.sliding_window_view(in_time - in_time[0], WINDOW).std(axis=1, ddof=1)
        figures |= {"rolling_std_mean": stds.mean(), "rolling_std_max": stds.max()}
    return figures


def _spread(values: np.ndarray) -> dict[str, object]:
    """Zeros and negative values can only make the ratios worse."""
    if not len(values := values[np.isfinite(values)]):
        return {"n": 0}
    low, q25, median, q75, p90, p95, p99, high = np.percentile(values, [0, 25, 50, 75, 90, 95, 99, 100])
    mean, std = values.mean(), (values - low).std(ddof=1) if len(values) > 1 else np.nan
    return {
        **{"n": len(values), "mean": mean, "median": median, "std": std, "max": high},
        **{"cv_pct": std and 100 * std / abs(mean), "iqr": q75 - q25, "p90": p90, "p95": p95, "p99": p99},
        "max_min_ratio": 1.0 if low == high else high / low if low > 0 else np.inf,
        "p99_p50_ratio": 1 + ((p99 - median) and (p99 - median) / abs(median)),
    }
