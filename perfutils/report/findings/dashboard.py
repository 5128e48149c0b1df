"""The state of a whole suite, in a few words."""

import pandas as pd

from perfutils.words import count, percent, short_commit


def answer(series: pd.DataFrame, opened: pd.DataFrame, outages: pd.DataFrame, index: pd.DataFrame) -> str:
    """`opened` has the open regressions, the most urgent first, and `index` is from `suite_index`."""
    checked = int(series["checked"].sum())
    if not checked:
        return (
            f"Nothing was checked: no series has enough runs yet. Failing or stopped: {count(len(outages), 'series')}."
        )
    affected = opened["series"].nunique()
    sentences = [
        f"Of {count(checked, 'series')}, {affected or 'none':} {'have' if affected > 1 else 'has'} an open regression."
    ]
    for row in opened.head(1).itertuples():
        at = f" at commit {short_commit(row.commit_after)}" * bool(row.commit_after)
        sentences.append(f"The most urgent is {row.series}, by {percent(abs(row.change_pct))}{at}.")
    if len(outages):
        sentences.append(f"Failing or stopped: {count(len(outages), 'series')}.")
    if checked < len(series):
        sentences.append(f"Not checked, for want of runs: {count(len(series) - checked, 'series')}.")
    for change in index["change_pct"].tail(1):
        way = (
            f"{percent(abs(change))} {'worse' if change > 0 else 'better'} than"
            if abs(change) >= 0.05
            else "the same as"
        )
        sentences.append(f"The suite's geometric mean is {way} at the start.")
    return " ".join(sentences)
