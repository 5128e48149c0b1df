"""Group changes into events: forty series that move together have one cause."""

import numpy as np
import pandas as pd

_MOST_SUSPECTS = 30


def number_events(history: pd.DataFrame, spans: list[tuple[int, int, int]]) -> pd.DataFrame:
    """`event`, `event_commit`, `suspects`, `last_good` and `first_bad` for each change.

    Events count from 1, the oldest first.

    A span is three positions in `history`: the last run that is surely at the old level, the first run taken to be at
    the new one, and the first that surely is. Changes whose spans share a moment are one event, even where noise or
    a slower schedule places them at different commits.
    """
    old, new, sure = np.array(spans, int).reshape(-1, 3).T
    revision = history["revision"].to_numpy()
    commits = history["commit"].groupby(revision).first().reindex(range(revision.max(initial=0) + 1), fill_value="")
    names = commits.to_numpy()
    # A change among the runs of one commit is not the code's doing, so only its time can match it to others.
    within = (revision[old] == revision[sure]) | ((revision[new - 1] == revision[new]) & (names[revision[new]] != ""))
    moment = revision.copy()
    if within.any():
        nth = history.groupby("series", sort=False).cumcount()
        moment = history["time"].rank(method="dense").fillna(nth).to_numpy(int)

    keys = np.zeros((len(new), 3), int)
    for chosen, axis, by_time in ((~within, revision, 0), (within, moment, 1)):
        best = axis[new[chosen]]
        points = _shared_points(np.minimum(axis[old[chosen]] + 1, best), best, np.maximum(axis[sure[chosen]], best))
        places = pd.Series(revision[new[chosen]]).groupby(points).transform("min") if by_time else points
        keys[chosen] = np.column_stack([places, np.full(len(points), by_time), points])
    suspects = [
        "" if inside else " ".join(_nearest(names, revision[a] + 1, revision[b], revision[c]))
        for a, b, c, inside in zip(old, new, sure, within, strict=True)
    ]
    return pd.DataFrame(
        {
            "event": 1 + np.unique(keys, axis=0, return_inverse=True)[1].ravel(),
            "event_commit": pd.array(np.where(within, "", names[keys[:, 0]]), "str"),
            "suspects": pd.array(suspects, "str"),
            "last_good": pd.array(np.where(within, "", names[revision[old]]), "str"),
            "first_bad": pd.array(np.where(within, "", names[revision[sure]]), "str"),
        }
    )


def _shared_points(low: np.ndarray, best: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A point in each range from `low` to `high`, chosen so that many share one, and most have their `best`."""
    points, left = best.copy(), np.arange(len(best))
    while len(left):
        candidates, votes = np.unique(best[left], return_counts=True)
        covers = np.sort(low[left]).searchsorted(candidates, "right") - np.sort(high[left]).searchsorted(candidates)
        if covers.max() == 1:
            break
        point = candidates[np.argmax(covers + votes)]
        covered = (low[left] <= point) & (point <= high[left])
        points[left[covered]], left = point, left[~covered]
    return points


def _nearest(names: np.ndarray, first: int, best: int, last: int) -> list[str]:
    """The commits from `first` to `last`, or as many of them around `best` as can be listed."""
    start = max(min(first, best), best - _MOST_SUSPECTS // 2)
    return [name for name in names[start : min(last + 1, start + _MOST_SUSPECTS)] if name]
