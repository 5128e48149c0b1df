"""From files, folders, globs or a store to a table of results."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from perfutils import files
from perfutils.errors import InputError
from perfutils.formats.base import Options
from perfutils.formats.collection import join
from perfutils.formats.walk import read_files, report_skipped
from perfutils.notes import note, warn
from perfutils.results import Filters, commits, drop_duplicates, narrowing, results_table, runs_table, select_metric
from perfutils.results.filters import Choice, as_list
from perfutils.results.labels import apply_labels, check_labels
from perfutils.results.plain.frames import flat
from perfutils.results.runs import Statistic, is_runs_table, lone_runs, split_runs
from perfutils.sources.git import Folder, with_ancestry
from perfutils.stores import Store, is_store, open_store
from perfutils.words import listing

Source: TypeAlias = str | os.PathLike[str] | Store | pd.DataFrame

_FILTERS = ("models", "backends", "devices", "branch", "since", "until", "ignore_tags", "repo")
_FILE_OPTIONS = ("strict", "day_first", "month_first", "decimal_comma", "tag_columns", "metric_columns")


def read_options(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a notebook's parameters that say what to read and how: `read_runs(source, **read_options(globals()))`.

    They are the filters other than `metric`, `repo`, and the options that settle what a plain table leaves open.
    """
    return {name: parameters[name] for name in (*_FILTERS, *_FILE_OPTIONS) if name in parameters}


def read_results(
    *sources: Source | Iterable[Source],
    strict: bool = False,
    day_first: bool = False,
    month_first: bool = False,
    decimal_comma: bool | None = None,
    tag_columns: Choice = None,
    metric_columns: Choice = None,
    **labels: Any,
) -> pd.DataFrame:
    """The results table, a row per sample, of files, folders, globs, stores or DataFrames.

    Content tells a file's format, and a DataFrame is read as its CSV file would be, index included.
    A named file that cannot be read is an InputError. One in a folder is skipped with a warning, unless `strict`.
    `day_first`, `month_first`, `decimal_comma`, `tag_columns` and `metric_columns` settle what a table leaves open.
    Labels override the files: `model`, `backend`, `device`, `os`, `pool`, `commit`, `commit_time`, `branch` and
    `time`. `tags` and `context` are dicts, added to the files' own.
    """
    options = Options.of(day_first, month_first, decimal_comma, as_list(tag_columns), as_list(metric_columns))
    labels = check_labels(labels)
    listed = _listed(sources)
    paths = [source for source in listed if not isinstance(source, Store | pd.DataFrame)]
    found = _outside_stores(files.expand(*paths))
    tables = [store.read() for store in listed if isinstance(store, Store)]
    tables += [results_table(frame, options) for frame in listed if isinstance(frame, pd.DataFrame)]
    if found:
        table, skipped = read_files(found, options, strict)
        if skipped and table.empty and not tables:
            raise InputError(f"{_names(listed)}: no file there can be read as results. The first: {skipped[0]}")
        report_skipped(skipped)
        tables.append(table)
    return drop_duplicates(apply_labels(join(tables), labels))


def read_runs(
    *sources: Source | Iterable[Source],
    metric: Choice = None,
    models: Choice = None,
    backends: Choice = None,
    devices: Choice = None,
    branch: Choice = None,
    commit: Choice = None,
    since: str | None = None,
    until: str | None = None,
    ignore_tags: Choice | bool = None,
    one_branch: bool = False,
    split_lone: bool = False,
    samples: bool = False,
    statistic: Statistic = "median",
    repo: Folder | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The runs table, a row per series and run in time order, of anything that `read_results` takes.

    The filters keep exact matches, `since` inclusive and `until` exclusive; the start of a commit's hash will do.
    With no `metric`, all are read. It is an InputError, which lists the choices, if nothing is left.
    `ignore_tags` merges series that differ only in those tags, or in any tag if it is True or an empty list.
    `one_branch` keeps only the commonest branch, unless `branch` names one.
    `split_lone` lets the samples of a series' only run stand as runs, marked in the column `from_samples`.
    `samples` gives the results table of those runs instead, a row per sample.
    `statistic` makes a run's `value` of its samples: "median", "mean", "min", "max", or a function of a Series.
    `repo`, a git repository, orders the commits by ancestry, and adds `ancestry`, `commit_subject` and `commit_url`.
    Other keywords go to `read_results`.

    Columns: `benchmark`, `backend`, `device`, `os`, `pool`, `tags`, `metric`, `unit`, `run`, `time`, `commit`,
    `commit_time`, `branch`, `context`, `source`, `value`, `samples` (how many), their `min` and `max`, and `error`.
    """
    filters = Filters(
        benchmark=models or None,
        backend=backends or None,
        device=devices or None,
        metric=metric or None,
        branch=branch or None,
        since=since,
        until=until,
    )
    branches = [commits.plain_branch(name) for name in as_list(filters.branch)]
    asked, filters = (
        filters,
        replace(filters, branch=[at + name for at in ("", *commits.REMOTES) for name in branches]),
    )
    listed = _listed(sources)
    labels = {name: value for name, value in options.items() if name not in _FILE_OPTIONS}
    if len(listed) == 1 and isinstance(listed[0], Store) and not labels:
        origin: Store | _Table = listed[0]
    elif len(listed) == 1 and isinstance(listed[0], pd.DataFrame) and is_runs_table(listed[0]):
        if samples or statistic != "median":
            raise InputError("the DataFrame is a table of runs, and has no samples left. Pass the results table.")
        origin, split_lone = _Table(_relabelled(listed[0], labels)), False
    else:
        results = read_results(*listed, **{name: options[name] for name in options.keys() - labels.keys()})
        origin = _Table(drop_duplicates(_relabelled(results, labels)) if labels else results)

    # A store works out medians in its own engine. Any other statistic needs the samples.
    runs = (origin.read if samples or statistic != "median" else origin.runs)(**asdict(filters))
    runs = runs if samples else runs_table(runs, statistic=statistic)
    if runs.empty or (metric and (runs["metric"] == "").all()):
        everything = origin.runs()
        cause = narrowing.why_nothing(everything, asked) if len(everything) else "holds no results."
        if runs.empty:
            raise InputError(f"{_names(listed)}: {cause}")
    runs = narrowing.with_plain_labels(runs)
    narrowing.warn_of_unmatched(runs, replace(asked, branch=branches))
    if metric:
        runs = select_metric(runs, filters.metric)
    if commit:
        runs = commits.of_commits(runs, as_list(commit))
    if one_branch and not branch:
        runs = commits.of_commonest_branch(runs)

    # Ignored tags stay in `runs` until the samples of the lone runs have been found by them.
    ignored = set() if ignore_tags in (None, False, "") else narrowing.tags_named(runs, ignore_tags)
    if ignored and (ignore_tags is True or not as_list(ignore_tags)):
        narrowing.warn_of_pooling(runs, ignored)
    if statistic != "median" and not samples:
        idle = " Every run has one sample, so that changes nothing." * bool((runs["samples"] <= 1).all())
        note(f"Each run counts as the {getattr(statistic, '__name__', statistic)} of its samples.{idle}")
    if split_lone and not samples:
        lone = lone_runs(narrowing.without_tags(runs, ignored))
        wanted = {name: runs[name][lone].unique().tolist() for name in ("benchmark", "metric")}
        results = origin.read(**asdict(replace(filters, **wanted))) if lone.any() else results_table()
        runs = split_runs(runs, lone, narrowing.with_plain_labels(results))
    runs = commits.with_whole_commits(narrowing.with_units_apart(narrowing.without_tags(runs, ignored)))
    return with_ancestry(runs, repo) if repo else runs


def _relabelled(table: pd.DataFrame, labels: dict[str, Any]) -> pd.DataFrame:
    """`table` under the labels, with a warning where one is more likely a filter that lacks its "s"."""
    for label, column in (("model", "benchmark"), ("backend", "backend"), ("device", "device")):
        if labels.get(label) and len(names := sorted(set(table[column].unique()) - {""})) > 1:
            warn(
                f"{label}={labels[label]!r} is a label, and renames {listing(names)} alike. "
                f"To read only that one, pass {label}s={labels[label]!r}."
            )
    return apply_labels(table, check_labels(labels))


class _Table:
    """A table in memory that answers as a store does."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    def read(self, **filters: Any) -> pd.DataFrame:
        return Filters(**filters).apply(self.table)

    def runs(self, **filters: Any) -> pd.DataFrame:
        return runs_table(self.read(**filters))


def _listed(sources: Iterable[Any]) -> list[Source]:
    """One flat list, with stores opened."""
    listed: list[Source] = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            listed.append(open_store(source) if is_store(source) or _is_address(source) else source)
        elif isinstance(source, pd.DataFrame) or (isinstance(source, pd.Series) and source.dtype.kind in "fium"):
            listed.append(flat(source))
        elif isinstance(source, Store):
            listed.append(source)
        elif isinstance(source, Iterable) and not isinstance(source, bytes | dict):
            listed += _listed(source)
        else:
            raise InputError(f"{source!r:.60} is not a source of results. Name a file, a folder, a glob or a store.")
    if not listed:
        raise InputError("there is nothing to read. Name a file, a folder, a glob or a store.")
    return listed


def _is_address(source: str | os.PathLike[str]) -> bool:
    return isinstance(source, str) and "://" in source[2:30] and not Path(source).exists()


def _outside_stores(found: list[files.Found]) -> list[files.Found]:
    """`found` without the files of any store that lies in a folder: `ingest .` must not import its own history."""
    roots = sorted({path.parts[:-2] for path, named in found if not named and path.parts[-2:-1] == ("_delta_log",)})
    if not roots:
        return found
    others = [file for file in found if file.named or all(file.path.parts[: len(root)] != root for root in roots)]
    if not others:
        raise InputError(f"{Path(*roots[0])}: is a store, and no other results were found. Name it to read it.")
    for root in roots:
        warn(f"Passed over the store {Path(*root)}. Name it to read it.")
    return others


def _names(listed: list[Source]) -> str:
    first = listed[0]
    name = "the DataFrame" if isinstance(first, pd.DataFrame) else first.location if isinstance(first, Store) else first
    return f"{name}" + (f" and {len(listed) - 1:,} more" if len(listed) > 1 else "")
