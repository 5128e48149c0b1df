"""What `regressions` and `compare` agree on: which runs they check, and the names of their series."""

import pandas as pd

from perfutils import results
from perfutils.notes import note
from perfutils.results.columns import group_ids
from perfutils.results.metrics import metric_roles
from perfutils.stats.noise import SPIKE_STEPS
from perfutils.stats.timer import timer_steps
from perfutils.words import listing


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


def zeros_as_failures(runs: pd.DataFrame, usual: pd.Series) -> pd.DataFrame:
    """A time of 0 is a run that did no work, where the series' `usual` time is well above one step of its timer."""
    zero = (runs["value"] <= 0) & (runs["unit"] == "ms") & (usual > 0)
    if not zero.any():
        return runs
    ids = group_ids(runs, results.SERIES)
    zero &= usual > SPIKE_STEPS * timer_steps(runs["value"], ids, ids.max() + 1)[ids]
    errors = runs["error"].astype(str).mask(zero & (runs["error"] == ""), "The time is 0 or less, so no work was done.")
    return runs.assign(value=runs["value"].mask(zero), error=errors)


def name_series(frame: pd.DataFrame) -> pd.Series:
    """A name for each row's series: "mv3 peak_memory (cpu)". A lone metric or device goes without saying."""
    devices = frame["device"].unique()
    if len(devices) == 1 and devices[0]:
        note(f"Series whose names give no device ran on {devices[0]}.")
    several = len(set(frame["metric"].unique()) - {""}) > 1
    return results.series_labels(frame[results.SERIES].drop(columns=["device"] if len(devices) == 1 else []), several)
