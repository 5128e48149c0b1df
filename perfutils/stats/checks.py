"""What `regressions` and `compare` agree on: which series they check, their names, and which way is better."""

from collections.abc import Iterable

import pandas as pd

from perfutils import results
from perfutils.notes import note, warn
from perfutils.results.metrics import START_UP_METRICS, metric_roles
from perfutils.words import listing

START_UP_PCT = 100


def checked_rows(runs: pd.DataFrame, metric: str | None) -> pd.DataFrame:
    """The rows of `metric`. With none, all but operator times and incidental metrics, unless there are no others."""
    if metric:
        return results.select_metric(runs, metric)
    metrics = runs.drop_duplicates("metric")
    roles = metric_roles(metrics)
    if names := sorted(metrics["metric"][roles == "incidental"]):
        note(f"Not checked unless --metric asks: {listing(names, 20)}.")
    aside = runs["metric"].isin(metrics["metric"][roles.isin(["incidental", "operator"])])
    return runs[~aside].reset_index(drop=True) if aside.any() else runs


def is_start_up(changes: pd.DataFrame, metrics: pd.Series) -> pd.Series:
    """Which changes are a start-up time's that has not doubled. They pass a gate, unless `metrics` holds no others."""
    others = not metrics.isin([*START_UP_METRICS, ""]).all()
    return changes["metric"].isin(START_UP_METRICS) & (changes["change_pct"] < START_UP_PCT) & others


def name_series(frame: pd.DataFrame) -> pd.Series:
    """A name for each row's series: "mv3 peak_memory (cpu)". A lone metric or device goes without saying."""
    devices = frame["device"].unique()
    if len(devices) == 1 and devices[0]:
        note(f"Series whose names give no device ran on {devices[0]}.")
    several = len(set(frame["metric"].unique()) - {""}) > 1
    return results.series_labels(frame[results.SERIES].drop(columns=["device"] if len(devices) == 1 else []), several)


def directions(series: pd.DataFrame, patterns: str | Iterable[str] | None) -> list[bool]:
    """Whether higher is better for each row. Says what was assumed, and which patterns matched nothing."""
    patterns = [patterns] if isinstance(patterns, str) else list(patterns or ())
    metrics = list(zip(series["metric"], series["unit"], strict=True))
    rising = {metric: results.higher_is_better(*metric, patterns) for metric in set(metrics)}
    for pattern in patterns:
        # A time is never better when higher by itself, so only the pattern can make this true.
        if not any(results.higher_is_better(name, "ms", pattern) for name, _ in rising):
            warn(f"--higher-is-better {pattern} matches no metric.")
    for word, direction in (("Higher", True), ("Lower", False)):
        if names := sorted({name for (name, _), rises in rising.items() if name and rises == direction}):
            note(f"{word} is taken to be better for {listing(names, 20)}.")
    return [rising[metric] for metric in metrics]
