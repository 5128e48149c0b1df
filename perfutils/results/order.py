"""The one order of runs: that of the code which they measured."""

import numpy as np
import pandas as pd

from perfutils.results.columns import SERIES, group_ids, reordered

_CLOCK_UNSET = pd.Timestamp("1981-01-01", tz="UTC")  # A clock that was never set starts from 1970, or 1980 on FAT.
_CLOCK_SKEW = pd.Timedelta(days=1)  # A local time that was taken for UTC is ahead by less than this.


def revisions(runs: pd.DataFrame) -> np.ndarray:
    """Each row's place in the history, counting from 0 and shared by the rows of one commit.

    Commits go by git ancestry where the column `ancestry` gives it, else by commit time, else by when each was first
    measured, so that a rerun keeps its commit's place. Rows with no commit go by their own times. Rows that have no
    believable time come last, and whatever is still tied stays in the order given.
    """
    named, commit, when = (runs["commit"] != "").to_numpy(), group_ids(runs, ["commit"]), revision_times(runs)
    tie = np.where(named, commit, -1)
    if (unknown := when.isna().to_numpy() & ~named).any():  # The nth runs of all series are of one revision.
        tie[unknown] = len(runs) + runs[unknown].groupby(group_ids(runs[unknown], SERIES)).cumcount()
    moment = pd.factorize(when.fillna(_stated_times(runs, when)), sort=True, use_na_sentinel=False)[0]
    moment = moment + len(runs) * when.isna().to_numpy()
    places = pd.factorize(moment * (2 * len(runs) + 1) + tie, sort=True)[0]
    if "ancestry" in runs:  # The commits that git knows trade places among themselves.
        known = runs["ancestry"].groupby(places).first().dropna()
        traded = np.arange(places.max(initial=-1) + 1)
        traded[known.sort_values(kind="stable").index] = known.index
        places = traded[places]
    return places


def revision_times(runs: pd.DataFrame) -> pd.Series:
    """The time that places each row in the history. Null where there is none, or only a wrong clock's."""
    committed, measured = (_plausible_times(runs[name]) for name in ("commit_time", "time"))
    return _first_of_commit(runs, committed, measured)


def in_history_order(runs: pd.DataFrame) -> pd.DataFrame:
    """`runs` by revision, and the runs of one revision by time."""
    moment = pd.factorize(runs["time"], sort=True, use_na_sentinel=False)[0]
    return reordered(runs, np.lexsort((moment, revisions(runs))))


def of_newest_commit(runs: pd.DataFrame, by: list[str]) -> pd.Series:
    """Which rows of a results or runs table are of the newest commit in their group of the columns `by`.

    A commit that nothing places in time is the newest only where no other is placed.
    """
    places = pd.Series(revisions(runs) + len(runs) * is_placed(runs))
    newest = places.groupby(group_ids(runs, by)).transform("idxmax")
    return runs["commit"] == runs["commit"].array.take(newest)


def is_placed(runs: pd.DataFrame) -> np.ndarray:
    """Which rows have evidence for their place in the history. With no times at all, the order given counts."""
    placed = revision_times(runs).notna().to_numpy()
    if not placed.any():
        return ~placed
    return placed | runs["ancestry"].notna().to_numpy() if "ancestry" in runs else placed


def _first_of_commit(runs: pd.DataFrame, committed: pd.Series, measured: pd.Series) -> pd.Series:
    commit = group_ids(runs, ["commit"])
    first = committed.groupby(commit).transform("min").fillna(measured.groupby(commit).transform("min"))
    return first.where(runs["commit"] != "", committed.fillna(measured))


def _stated_times(runs: pd.DataFrame, when: pd.Series) -> pd.Series:
    """A wrong clock still runs forward, so it orders its own runs."""
    return _first_of_commit(runs, runs["commit_time"], runs["time"]) if when.isna().any() else when


def _plausible_times(times: pd.Series) -> pd.Series:
    """`times` without those of a clock that was never set, or that leapt into the future."""
    wrong = (times < _CLOCK_UNSET) | (times > pd.Timestamp.now("UTC") + _CLOCK_SKEW)
    if not wrong.any() or (sound := times[~wrong].dropna().drop_duplicates().sort_values()).empty:
        return times
    longest_gap = max(_CLOCK_SKEW, *sound.diff().dropna().nlargest(1), _CLOCK_SKEW)
    runs_on = times[wrong & (times > _CLOCK_UNSET)].min() - sound.iloc[-1] <= longest_gap
    return times.mask(times < _CLOCK_UNSET if runs_on else wrong)
