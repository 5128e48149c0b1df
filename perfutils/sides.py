"""The two sides of a comparison: each a source, or a commit or branch in a store."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note
from perfutils.results import IDENTITY
from perfutils.results.columns import group_ids
from perfutils.results.narrowing import of_commits
from perfutils.sources import read_runs
from perfutils.stores import is_store

__all__ = ["read_sides"]


class Sides(NamedTuple):
    baseline: pd.DataFrame
    candidate: pd.DataFrame
    history: pd.DataFrame | None


def read_sides(baseline: str, candidate: str, store: str | None = None, **options: Any) -> Sides:
    """The runs of each side and, given a store, the history of the baseline's branch. `options` are `read_runs`'s.

    A side is anything that `read_runs` takes. With a store it may also be a commit there, whole or shortened,
    or a branch, which stands for its newest commit.
    """
    if not store:
        return Sides(read_runs(baseline, **options), read_runs(candidate, **options), None)
    stored = read_runs(store, **options)
    new = _side(str(candidate), stored, store, options)
    old = _side(str(baseline), stored, store, options, wanted=new)
    branches = old["branch"][old["branch"].isin(stored["branch"].unique()) & (old["branch"] != "")]
    branch = (branches if len(branches) else stored["branch"]).mode().iloc[0]
    return Sides(old, new, stored[stored["branch"] == branch])


def _side(
    name: str, stored: pd.DataFrame, store: str, options: dict[str, Any], wanted: pd.DataFrame | None = None
) -> pd.DataFrame:
    branches, commits = (set(stored[column].unique()) - {""} for column in ("branch", "commit"))
    if name in commits:
        return stored[stored["commit"] == name]
    if name not in branches and _is_source(name):
        return read_runs(name, **options)
    for branch in (name, name.removeprefix("refs/heads/"), name.removeprefix("origin/")):
        if branch in branches:
            return _newest(stored[stored["branch"] == branch], wanted)
    if not re.fullmatch(r"[0-9a-fA-F]+", name) or not commits:
        raise InputError(
            f"{name}: there is no such file, and no such commit or branch in {store}."
            f"{suggest(name, branches | commits)} Its branches: {', '.join(sorted(branches)[:10]) or 'none'}."
        )
    return of_commits(stored, [name])


def _is_source(name: str) -> bool:
    return name.startswith("sample:") or is_store(name) or Path(name).expanduser().exists() or bool({*"*?["} & {*name})


def _newest(runs: pd.DataFrame, wanted: pd.DataFrame | None) -> pd.DataFrame:
    """A branch's newest commit. A series in `wanted` which that commit lacks comes from the newest that has it."""
    # A commit keeps its place when it is measured again.
    when = runs["commit_time"].groupby(runs["commit"]).transform("min")
    when = when.fillna(runs["time"].groupby(runs["commit"]).transform("min"))
    runs = runs.loc[when.sort_values(kind="stable", na_position="first").index]
    branch, tip = runs["branch"].iloc[-1], runs["commit"].iloc[-1]
    note(f"Branch {branch} stands for " + (f"its newest commit, {tip}." if tip else "its runs that name no commit."))
    keep = runs["commit"] == tip
    if wanted is not None:
        ids = group_ids(pd.concat([runs[IDENTITY], wanted[IDENTITY]]), IDENTITY)
        own = pd.Series(ids[: len(runs)], runs.index)
        older = ~keep & own.isin(ids[len(runs) :]) & (runs["commit"] == runs["commit"].groupby(own).transform("last"))
        if older.any():
            note(
                f"{own[older].nunique():,} benchmarks did not run at {tip}, so their newest runs on {branch} are used."
            )
        keep |= older
    return runs[keep]
