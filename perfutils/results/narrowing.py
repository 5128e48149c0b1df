"""Narrowing a runs table in ways that need a look at all of it, and saying why a filter left nothing."""

from fnmatch import fnmatchcase

import pandas as pd

from perfutils.notes import warn
from perfutils.results.columns import SERIES, first_rows, group_ids, map_text
from perfutils.results.commits import plain_branch
from perfutils.results.filters import Choice, Filters, as_list, choices
from perfutils.results.metrics import select_metric
from perfutils.results.operators import OPERATOR_TAG, is_operator_time, without_operators
from perfutils.results.tags import decode_tags, encode_tags
from perfutils.words import listing


def with_plain_labels(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with one spelling for each branch and each set of tags. A store keeps them as they were given."""
    tags = map_text(table["tags"], lambda text: encode_tags(decode_tags(text)))
    return table.assign(branch=map_text(table["branch"], plain_branch), tags=tags)


def tags_named(runs: pd.DataFrame, patterns: Choice | bool) -> set[str]:
    """The names of the tags in `runs` that match `patterns`; all of them for True or an empty list."""
    present = sorted({key for text in runs["tags"].unique() for key in decode_tags(text)})
    if patterns is True or not as_list(patterns):
        return set(present)
    names = set()
    for pattern in as_list(patterns):
        matches = {key for key in present if key == pattern or fnmatchcase(key, pattern)}
        if not matches:
            warn(f"There is no tag {pattern!r} to ignore. {choices(pattern, present, 'tag')}")
        names |= matches
    return names


def warn_of_pooling(runs: pd.DataFrame, names: set[str]) -> None:
    """Say where ignoring these tags pools series whose values do not even overlap."""
    ranges = without_operators(runs).groupby(SERIES, as_index=False)["value"].agg(["min", "max"])
    pooled = without_tags(ranges, names).groupby(SERIES).agg(low=("max", "min"), high=("min", "max"))
    if len(apart := pooled[pooled["high"] > pooled["low"]].reset_index()):
        first = apart.iloc[0]
        warn(
            f"--ignore-tags pools series that clearly differ, as in {first['metric']} of up to "
            f"{first['low']:.3g} and of "
            f"{first['high']:.3g} or more. That can hide a change. Name only the tags to ignore, of "
            f"{listing(sorted(names), 8)}."
        )


def without_tags(runs: pd.DataFrame, names: set[str]) -> pd.DataFrame:
    """`runs` without these tags. Operator times keep their `op`, without which they mean nothing."""

    def without(dropped: set[str]) -> pd.Series:
        return map_text(runs["tags"], lambda text: encode_tags(decode_tags(text) | dict.fromkeys(dropped)))

    if not names:
        return runs
    tags = without(names)
    if OPERATOR_TAG in names:
        tags = tags.mask(is_operator_time(runs), without(names - {OPERATOR_TAG}))
    return runs.assign(tags=tags)


def with_units_apart(runs: pd.DataFrame) -> pd.DataFrame:
    """`runs` with the unit as a tag wherever values in different units would share a series."""
    if not runs["metric"].take(first_rows(group_ids(runs, ["metric", "unit"]))).duplicated().any():
        return runs
    units = pd.Series(pd.factorize(runs["unit"])[0]).where(runs["value"].notna().to_numpy())
    mixed = units.groupby(group_ids(runs, SERIES)).transform("nunique").to_numpy() > 1
    if not mixed.any():
        return runs
    rows, runs = runs[mixed], runs.copy(deep=False)
    pairs = zip(rows["tags"], rows["unit"], strict=True)
    runs.loc[mixed, "tags"] = [encode_tags(decode_tags(tags) | {"unit": unit or "none"}) for tags, unit in pairs]
    warn(
        f"{rows['benchmark'].iloc[0]}, {rows['metric'].iloc[0]}: its runs are in units that cannot be converted to "
        "one another, so each unit is a series of its own. State the unit in every file."
    )
    return runs


def warn_of_unmatched(runs: pd.DataFrame, filters: Filters) -> None:
    """Warn of each value in a filter's list that `runs`, which passed the filters, lacks."""
    for column, values in filters.allowed().items():
        if column != "metric" and len(values) > 1:
            present = set(runs[column].unique())
            if missing := [repr(value) for value in values if value not in present]:
                warn(f"No runs of {column} {listing(missing, 5)} pass the filters. Check the spelling.")


def why_nothing(runs: pd.DataFrame, filters: Filters) -> str:
    """Which filter removes the last of `runs`, and what it could be instead."""
    for column, values in filters.allowed().items():
        if column == "metric":
            runs = select_metric(runs, filters.metric)
            continue
        present = sorted(value for value in runs[column].unique() if value)
        runs = runs[runs[column].isin(values)]
        if runs.empty:
            return f"no run has {column} {' or '.join(map(repr, values))}. {choices(values[0], present, column)}"
    if runs["time"].isna().all():
        return "these runs have no times, so none passes --since or --until. Leave those out."
    first, last = runs["time"].min(), runs["time"].max()
    return f"no run passes --since and --until. The runs span {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC."
