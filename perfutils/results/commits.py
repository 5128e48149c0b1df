"""Choosing runs by commit and by branch, each of which has several spellings."""

import re
from functools import partial
from itertools import takewhile

import pandas as pd

from perfutils.errors import InputError
from perfutils.notes import note, warn
from perfutils.results.columns import BRANCH_PREFIX, SERIES, group_ids, map_text
from perfutils.results.filters import choices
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
            raise InputError(f"there are no runs of commit {commit!r}. {choices(commit, present[::-1], 'commit')}")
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


def same_commit(one: str, other: str) -> bool:
    """Whether these are equal, or one is the first 6 characters or more of the other, a hash."""
    short, long = sorted((one.lower(), other.lower()), key=len)
    return one == other or (len(short) >= 6 and long.startswith(short) and not long.strip("0123456789abcdef"))
