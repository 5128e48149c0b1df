"""Narrowing a runs table in ways that need a look at all of it, and saying why a filter left nothing."""

import re
from fnmatch import fnmatchcase
from functools import partial
from itertools import takewhile

import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note, warn
from perfutils.results.columns import BRANCH_PREFIX, SERIES, first_rows, group_ids, map_text
from perfutils.results.filters import Choice, Filters, as_list
from perfutils.results.metrics import select_metric
from perfutils.results.operators import OPERATOR_TAG, is_operator_time, without_operators
from perfutils.results.tags import decode_tags, encode_tags
from perfutils.words import count, listing

_HASH = re.compile(r"[0-9a-fA-F]{6,}")
_TRUNKS = ("main", "master")
REMOTES = ("origin/", "remotes/origin/", "refs/remotes/origin/", "upstream/")


def of_commits(runs: pd.DataFrame, commits: list[str]) -> pd.DataFrame:
    """The runs of these commits. Of a hash, the first 6 characters or more will do, on either side."""
    present = [commit for commit in runs["commit"].unique() if commit]
    chosen = []
    for commit in commits:
        matches = [known for known in present if same_commit(known, commit)]
        if not matches:
            raise InputError(f"there are no runs of commit {commit!r}. {_choices(commit, present[::-1], 'commit')}")
        if commit not in matches and not all(same_commit(known, max(matches, key=len)) for known in matches):
            raise InputError(f"commit {commit!r} could be {' or '.join(matches[:3])}. Give more of it.")
        chosen += matches
    return runs[runs["commit"].isin(chosen)].reset_index(drop=True)


def with_whole_commits(runs: pd.DataFrame) -> pd.DataFrame:
    """`runs` with one spelling for each commit: a shortened hash becomes the longest there that it can only be."""
    hashes = sorted((text for text in runs["commit"].unique().tolist() if _HASH.fullmatch(text)), key=str.lower)
    whole = {}
    for place, short in enumerate(hashes):
        longer = list(takewhile(partial(same_commit, short), map(hashes.__getitem__, range(place + 1, len(hashes)))))
        if longer and not longer[-1].isdigit() and all(same_commit(one, longer[-1]) for one in longer):
            whole[short] = longer[-1]
    return runs.assign(commit=map_text(runs["commit"], lambda text: whole.get(text, text))) if whole else runs


def plain_branch(name: str) -> str:
    """main, for origin/main or refs/heads/main."""
    return name.removeprefix(next((prefix for prefix in (BRANCH_PREFIX, *REMOTES) if name.startswith(prefix)), ""))


def with_plain_labels(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with one spelling for each branch and each set of tags. A store keeps them as they were given."""
    tags = map_text(table["tags"], lambda text: encode_tags(decode_tags(text)))
    return table.assign(branch=map_text(table["branch"], plain_branch), tags=tags)


def of_commonest_branch(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs of the branch that has the most; main or master where there is a tie.

    Main and master are one line of history, which also goes on from a branch that ended before it began. Where most
    runs name no branch, they are taken to be its, from before branches were recorded.
    """
    counts = runs["branch"].value_counts()
    ranked = sorted(counts.index, key=lambda name: (-counts[name], name not in _TRUNKS, name))
    if len(ranked) < 2:
        if ranked and ranked[0]:
            note(f"Every run is of branch {ranked[0]}.")
        return runs
    trunks, when = [name for name in ranked if name in _TRUNKS], runs["commit_time"].fillna(runs["time"])
    renamed = when[runs["branch"] == ranked[0]].max() < when[runs["branch"].isin(trunks)].min()
    followed = list(dict.fromkeys([*trunks, ranked[0]])) if renamed or ranked[0] in ("", *_TRUNKS) else ranked[:1]
    names = [f"branch {name}" if name else "the runs that name no branch" for name in followed]
    keep = runs["branch"].isin(followed).to_numpy()
    others = [name for name in ranked if name not in followed]
    if not others:
        note(f"Following {listing(names)}.")
        return runs
    series = group_ids(runs, SERIES)
    lost = int(series.max()) + 1 - len(pd.unique(series[keep]))
    is_plain = ranked[0] and not lost and not {"", *_TRUNKS}.intersection(others)
    (note if is_plain else warn)(
        f"Following {listing(names)}, the commonest. "
        f"Left out: {count(int((~keep).sum()), 'run')} of {listing((name or '(none)' for name in others), 5)}"
        + (f", and with them {lost:,} whole series" if lost else "")
        + ". Pass --branch to follow another."
    )
    return runs[keep].reset_index(drop=True)


def tags_named(runs: pd.DataFrame, patterns: Choice | bool) -> set[str]:
    """The names of the tags in `runs` that match `patterns`; all of them for True or an empty list."""
    present = sorted({key for text in runs["tags"].unique() for key in decode_tags(text)})
    if patterns is True or not as_list(patterns):
        return set(present)
    names = set()
    for pattern in as_list(patterns):
        matches = {key for key in present if key == pattern or fnmatchcase(key, pattern)}
        if not matches:
            warn(f"There is no tag {pattern!r} to ignore. {_choices(pattern, present, 'tag')}")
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
            return f"no run has {column} {' or '.join(map(repr, values))}. {_choices(values[0], present, column)}"
    if runs["time"].isna().all():
        return "these runs have no times, so none passes --since or --until. Leave those out."
    first, last = runs["time"].min(), runs["time"].max()
    return f"no run passes --since and --until. The runs span {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC."


def same_commit(one: str, other: str) -> bool:
    """Whether these are equal, or one is the first 6 characters or more of the other, a hash."""
    short, long = sorted((one.lower(), other.lower()), key=len)
    return one == other or (len(short) >= 6 and long.startswith(short) and not long.strip("0123456789abcdef"))


def _choices(word: str, present: list[str], kind: str) -> str:
    if not present:
        return f"The runs name no {kind}."
    return f"{suggest(word, present[:2000])} Choose from {listing(present, 12)}.".strip()
