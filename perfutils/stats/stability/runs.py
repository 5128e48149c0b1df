"""The runs that `stability` studies: one metric, in history order, on the primary machines and the reference."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.notes import note, warn
from perfutils.results import IDENTITY, SERIES, higher_is_better, runs_table, select_metric, spread_failures
from perfutils.results.columns import as_strings, first_rows, group_ids
from perfutils.results.metrics import OPERATOR_METRIC, preference
from perfutils.results.order import in_history_order
from perfutils.stats.selection import name_series
from perfutils.words import listing

RAW, TRIMMED, THROUGHPUT = "avg_inference_latency", "trimmean_inference_latency", "token_per_sec"
KEY = ["role", "series"]

_KEPT = [*SERIES, "unit", "run", "time", "commit", "value", "min", "max", "error", "from_samples"]


def stability_runs(
    primary: pd.DataFrame, reference: pd.DataFrame | None = None, metric: str | None = None
) -> pd.DataFrame:
    """The runs of one metric, from tables of results or runs, in the order of the commits that they measured.

    Columns: `benchmark`, `backend`, `device`, `os`, `pool`, `tags`, `metric`, `unit`, `run`, `time`, `commit`,
    `value`, `min`, `max`, `error` and `from_samples`, as from `read_runs`; `position`, which keeps that order;
    `trimmed` and `throughput`, if the same run reported them; `role`; and `series`, a name unique within a role.
    With no `reference`, a public pool has that role for a private one that ran the same benchmarks.
    """
    sides = [primary] if reference is None else [primary, reference]
    everything = pd.concat([_in_order(side).assign(role=n > 0) for n, side in enumerate(sides)], ignore_index=True)
    runs = select_metric(everything, metric)
    if len(runs) and runs["role"].all():
        raise InputError(f"only the reference has the metric {metric!r}. Choose one that both sides have.")
    metrics = everything[["metric", "unit"]].take(first_rows(group_ids(everything, ["metric"]))).to_numpy()
    if others := sorted({name for name, _ in metrics} - {*runs["metric"].unique(), "", OPERATOR_METRIC}):
        chosen = sorted(set(runs["metric"].unique()) - {""})
        ranks = {name: preference(name, unit)[:2] for name, unit in metrics}
        is_guess = not metric and any(ranks[name] == ranks[other] for name in chosen for other in others)
        (warn if is_guess else note)(f"Assessed {listing(chosen)}. For {listing(others, 10)}, pass --metric.")
    rates = [name for name, unit in metrics if higher_is_better(name, unit)]
    rate = min(rates, key=lambda name: (name != THROUGHPUT, name), default=None)
    runs = runs.assign(
        trimmed=_beside(runs, everything, TRIMMED).where(runs["metric"] == RAW),
        throughput=_beside(runs, everything, rate).where(runs["metric"] != rate),
    )
    if runs["throughput"].notna().any():
        note(f"Throughput is the metric {rate}.")

    ids = group_ids(runs, [*SERIES, "role"])
    series = runs[[*SERIES, "unit", "role"]].take(first_rows(ids)).astype(dict.fromkeys(SERIES, "str"))
    private, public = (match_key(series[series["pool"] == pool]) for pool in ("private", "public"))
    if reference is None and len(private.merge(public)):
        series["role"] = series["pool"] == "public"
        note("The source has a private and a public pool, so the public one is taken as the reference.")
    if lone := len(np.unique(ids[runs["from_samples"]])):
        note(f"{lone:,} series had only one run, so its samples stand in for runs. Separate runs usually vary more.")
    series["series"] = pd.concat([name_series(series[series["role"] == role]) for role in (False, True)])
    series["role"] = np.where(series["role"], "reference", "primary")
    labels = {name: pd.Series(series[name].astype("category").array.take(ids), runs.index) for name in KEY}
    if runs["benchmark"].dtype != "category":  # Categorical text stays so, and takes little memory.
        labels = {name: as_strings(column) for name, column in labels.items()}
    return runs.assign(**labels, position=np.arange(len(runs), dtype="i4"))


def each_series(runs: pd.DataFrame, ids: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
    """For each series that `ids` numbers in a table from `stability_runs`, its columns in history order."""
    columns = {name: runs[name].to_numpy() for name in ("value", "min", "max", "trimmed", "throughput", "from_samples")}
    columns |= {"time": runs["time"].to_numpy("datetime64[us]"), "failed": (runs["error"] != "").to_numpy()}
    for rows in np.split(np.lexsort((runs["position"], ids)), np.cumsum(np.bincount(ids)))[:-1]:
        yield {name: column[rows] for name, column in columns.items()}


def match_key(frame: pd.DataFrame) -> pd.DataFrame:
    """What a primary series and its reference share. Letter case and spaces in names do not count."""
    names = {name: frame[name].str.lower().str.replace(" ", "") for name in ("benchmark", "backend", "device")}
    return frame[["tags", "metric", "unit"]].assign(**names)


def _in_order(results: pd.DataFrame) -> pd.DataFrame:
    runs = runs_table(results, split_lone=True)
    runs = runs.assign(from_samples=runs.get("from_samples", False)).filter([*_KEPT, "commit_time", "ancestry"])
    return spread_failures(_with_full_os(in_history_order(runs)[_KEPT]))


def _with_full_os(runs: pd.DataFrame) -> pd.DataFrame:
    """A job that fails early may name only "iOS". It counts against the benchmark's newest iOS, not as a series."""
    failed = runs["metric"] == ""
    if not failed.any():
        return runs
    key = [name for name in IDENTITY if name != "os"]
    known = runs.loc[~failed, IDENTITY].drop_duplicates(keep="last").astype("str").groupby(key)["os"].agg(list)
    names = []
    for *benchmark, named in runs.loc[failed, [*key, "os"]].itertuples(index=False):
        fitting = [name for name in known.get(tuple(benchmark), []) if name == named or name.startswith(f"{named} ")]
        names.append(fitting[-1] if fitting and named not in fitting else named)
    runs.loc[failed, "os"] = names
    return runs


def _beside(runs: pd.DataFrame, everything: pd.DataFrame, metric: str | None) -> pd.Series:
    """For each of `runs`, the value of another metric in the same run. A lone run's samples pair up in order."""
    key, other = [*IDENTITY, "run", "commit", "role"], everything[everything["metric"] == metric]
    if other.empty:
        return pd.Series(np.nan, runs.index)
    own = runs[key].assign(nth=runs.groupby([*key, "metric"]).cumcount())
    return own.merge(other[[*key, "value"]].assign(nth=other.groupby(key).cumcount()), how="left")["value"]
