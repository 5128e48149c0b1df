"""The two sides of a comparison: each a source, or a commit or branch in a store."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note, warn
from perfutils.results import IDENTITY, SERIES, select_metric, series_labels
from perfutils.results.columns import group_ids
from perfutils.results.commits import of_commits, plain_branch
from perfutils.results.operators import benchmark_tags, is_operator_time, without_operators
from perfutils.results.order import in_history_order, of_newest_commit
from perfutils.sources.read import Source, read_runs
from perfutils.stats.changepoints import find_change_points
from perfutils.stores import is_store
from perfutils.words import listing, short_commit


class Sides(NamedTuple):
    baseline: pd.DataFrame
    candidate: pd.DataFrame
    history: pd.DataFrame | None


def read_sides(baseline: Source, candidate: Source, store: str | None = None, **options: Any) -> Sides:
    """The runs of each side and, given a store, the history of the baseline's branch. `options` are `read_runs`'s.

    A side is anything that `read_runs` takes. With a store it may also be a commit there, whole or shortened,
    or a branch, which stands for its newest commit. `branch`, `since` and `until` then narrow only the store.
    """
    if not store:
        return Sides(read_runs(baseline, **options), read_runs(candidate, **options), None)
    stored = read_runs(store, **options)
    options = options | dict.fromkeys(["branch", "since", "until"])
    new = _side(candidate, stored, store, options)
    old = _side(baseline, stored, store, options, wanted=new)
    branches = old["branch"][old["branch"].isin(stored["branch"].unique()) & (old["branch"] != "")]
    branch = (branches if len(branches) else stored["branch"]).mode().iloc[0]
    return Sides(old, new, stored[stored["branch"] == branch])


def _side(
    side: Source, stored: pd.DataFrame, store: str, options: dict[str, Any], wanted: pd.DataFrame | None = None
) -> pd.DataFrame:
    if not isinstance(side, str | int):
        return read_runs(side, **options)
    name = str(side)
    branches, commits = (set(stored[column].unique()) - {""} for column in ("branch", "commit"))
    if name in commits:
        return stored[stored["commit"] == name]
    if name not in branches and _is_source(name):
        return read_runs(name, **options)
    if plain_branch(name) in branches:
        return _newest(stored[stored["branch"] == plain_branch(name)], wanted)
    if not re.fullmatch(r"[0-9a-fA-F]+", name) or not commits:
        raise InputError(
            f"{name}: there is no such file, and no such commit or branch in {store}."
            f"{suggest(name, branches | commits)} Its branches: {listing(sorted(branches), 10) or 'none'}."
        )
    return of_commits(stored, [name])


def _is_source(name: str) -> bool:
    return name.startswith("sample:") or is_store(name) or Path(name).expanduser().exists() or bool({*"*?["} & {*name})


def _newest(runs: pd.DataFrame, wanted: pd.DataFrame | None) -> pd.DataFrame:
    """A branch's newest commit. What `wanted` has and that commit lacks comes from the newest commit that has it."""
    runs = in_history_order(runs)
    keep = of_newest_commit(runs, [])
    branch, tip = runs[keep].iloc[-1][["branch", "commit"]]
    if not tip:
        note(f"The runs of branch {branch} name no commit, so it stands for those since each benchmark last changed.")
        return _since_last_change(runs[keep])
    note(f"Branch {branch} stands for its newest commit, {tip}.")
    if wanted is not None:
        wanted = without_operators(wanted)
        benchmarks = _newest_of(runs, wanted, IDENTITY)
        series = _newest_of(runs.dropna(subset="value"), wanted.dropna(subset="value"), SERIES)
        older = ~keep & (runs.index.isin(benchmarks) | runs.index.isin(series))
        if older.any():
            names = listing(series_labels(runs.loc[older, IDENTITY]).unique())
            warn(f"Results are missing at {short_commit(tip)}, so {branch}'s newest earlier ones are used for {names}.")
        keep |= older | _operators_of(runs, older)
    return runs[keep]


def _newest_of(runs: pd.DataFrame, wanted: pd.DataFrame, by: list[str]) -> pd.Index:
    """For each group that is in `wanted` too, the runs of its newest commit."""
    ids = group_ids(pd.concat([runs[by], wanted[by]]), by)
    return runs.index[np.isin(ids[: len(runs)], ids[len(runs) :]) & of_newest_commit(runs, by)]


def _operators_of(runs: pd.DataFrame, chosen: pd.Series) -> pd.Series:
    """The operator times that belong to the `chosen` runs' main metrics. An operator that is gone has no stand-in."""
    main = pd.MultiIndex.from_frame(select_metric(runs)[SERIES])
    timed = chosen & pd.MultiIndex.from_frame(runs[SERIES]).isin(main) & runs["value"].notna()
    ids = _benchmark_ids(runs, "run", "commit")
    return is_operator_time(runs) & ids.isin(ids[timed])


def _since_last_change(runs: pd.DataFrame) -> pd.DataFrame:
    """Each benchmark's runs from the newest change in any of its metrics on."""
    place, start = _benchmark_ids(runs, "run"), pd.Series(0, runs.index)
    judged = runs[~is_operator_time(runs)]
    for _, values in judged["value"].groupby(group_ids(judged, SERIES)):
        if cuts := find_change_points(values):
            start[values.index] = place[values.index[cuts[-1]]]
    return runs[place >= start.groupby(_benchmark_ids(runs)).transform("max")]


def _benchmark_ids(runs: pd.DataFrame, *within: str) -> pd.Series:
    """`group_ids` by benchmark and the columns `within`, with operator times counted as their benchmark's."""
    return pd.Series(group_ids(runs.assign(tags=benchmark_tags(runs)), [*IDENTITY, *within]), runs.index)
