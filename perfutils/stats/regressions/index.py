"""A whole suite's speed over its history, as one number."""

import numpy as np
import pandas as pd

from perfutils.results.columns import first_rows, group_ids


def suite_index(history: pd.DataFrame) -> pd.DataFrame:
    """A row for each revision of the result of `fit_levels`: how much worse the main metrics' levels are than at first.

    `change_pct` chains each revision's geometric mean change over the `series` that then exist, so one that begins
    or stops moves nothing. A series with a level of zero or less takes no part.
    """
    columns = [name for name in ("commit", "commit_time", "time", "commit_subject", "commit_url") if name in history]
    revisions = history.drop_duplicates("revision").set_index("revision")[columns].sort_index()
    rows = history.loc[history["main"] & history["level"].notna(), ["series", "revision", "level", "higher_is_better"]]
    rows = rows[rows.groupby("series")["level"].transform("min") > 0]
    if rows.empty:
        return revisions[:0].assign(change_pct=0.0, series=0).reset_index(drop=True)
    ids, at = group_ids(rows, ["series"]), revisions.index.get_indexer(rows["revision"])
    steps = (np.log(rows["level"]) * (1 - 2 * rows["higher_is_better"].astype(int))).groupby(ids).diff().fillna(0)
    begun, ended = (
        np.bincount(at[places], minlength=len(revisions)).cumsum()
        for places in (first_rows(ids), np.r_[first_rows(ids)[1:], len(ids)] - 1)
    )
    gone = np.r_[0, ended[:-1]]
    mean = np.bincount(at, steps, len(revisions)) / np.maximum(np.r_[0, begun[:-1]] - gone, 1)
    return revisions.assign(change_pct=100 * np.expm1(mean.cumsum()), series=begun - gone).reset_index(drop=True)
