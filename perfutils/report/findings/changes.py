"""Phrases about changes, their commits and their operators, for `regressions` and `compare`."""

import re
import shlex
from typing import Any

import pandas as pd

from perfutils.report.findings import phrases
from perfutils.results import IDENTITY
from perfutils.stats.causes import EXPLAINED_PCT
from perfutils.words import count, percent, quantity, short_commit, shorten


def short_hashes(text: str) -> str:
    return re.sub(r"\w+", lambda word: short_commit(word[0]), text)


def first_operator(causes: pd.DataFrame) -> dict[str, Any]:
    """The row of the operator that moved most in one change; empty unless the operators explain the change."""
    return causes.iloc[0].to_dict() if len(causes) and causes["explained_pct"].iloc[0] >= EXPLAINED_PCT else {}


def blame(causes: pd.DataFrame) -> str:
    """A sentence for an answer, with a space before it, that names the first operator; or ""."""
    first = first_operator(causes)
    if not first:
        return ""
    share = "all" if first["share_pct"] > 100.5 else percent(first["share_pct"])  # Others may have got faster.
    return f" {first['op']} accounts for {share} of that."


def cause_sentence(causes: pd.DataFrame) -> str:
    """What one change's rows from `operator_causes` say, or "" when there are none."""
    if causes.empty:
        return ""
    if not (first := first_operator(causes)) or not first["change_ms"]:
        return "The operators' times do not explain it, so look outside them: copies, threads or the machine."
    before, after = quantity(first["before_ms"], "ms"), quantity(first["after_ms"], "ms")
    story = f"went from {before} to {after}" if first["before_ms"] else f"is new and takes {after}"
    others = causes[1:][lambda rows: rows["share_pct"].abs() >= 10].head(2)
    shares = ", ".join(f"{op} {percent(share)}" for op, share in zip(others["op"], others["share_pct"], strict=True))
    rest = f" ({shares})" if shares else ""
    sentence = f"In the profile, {first['op']} {story}: {percent(first['share_pct'])} of the change{rest}."
    time, change = causes["before_ms"][1:].sum(), causes["change_ms"][1:].sum()
    if time > first["before_ms"] / 10 and change / time * first["before_ms"] / first["change_ms"] > 2 / 3:
        sentence += " The other operators moved in proportion, which points to the machine, the runtime or the input."
    return sentence


def subject(rows: pd.DataFrame) -> str:
    """The first row's series where all are one benchmark's, else how many series there are."""
    return phrases.subject(rows.head(1) if is_one_benchmark(rows) else rows)


def is_one_benchmark(rows: pd.DataFrame) -> bool:
    return len(rows.drop_duplicates(IDENTITY)) == 1


def suspects(rows: pd.DataFrame) -> list[str]:
    """The commits that can explain every change of one event, oldest first."""
    lists = [text.split() for text in rows.get("suspects", [""])]
    if _blamed(rows.iloc[0]) not in lists[0]:  # A label with a space in it cannot be told from two.
        return []
    return [commit for commit in lists[0] if all(commit in others for others in lists)]


def place(rows: pd.DataFrame) -> str:
    """Where an event or a failure began: at a commit, else on a day, else some runs ago."""
    row = rows.iloc[0]
    if commit := _blamed(row):
        if len(among := suspects(rows)) > 1 and row.get("unmeasured"):
            return f"in these {len(among):,} commits, up to {short_commit(among[-1])}"
        return f"{'near' if len(among) > 1 else 'at'} commit {short_commit(commit)}"
    when = f"{count(row['runs_since'], 'run')} ago" if pd.isna(row["time"]) else f"on {row['time']:%Y-%m-%d}"
    return f"{when}, among the runs of commit {short_commit(row['commit_after'])}" if row["commit_after"] else when


def next_step(rows: pd.DataFrame) -> str:
    """What to do about a regression or a new failure."""
    row = rows.iloc[0]
    before, after = row["commit_before"], row["commit_after"]
    if not before or not after:
        return (
            "Look at what changed then. Give each run its commit, as in a column of that name, and this report "
            "will name it."
        )
    short, meant = row.get("short_at", "").split(), [_blamed(row) or after]
    meant = [after, row["reached_at"]] if after in short else [after] if meant[0] in short else meant
    accept = f"If the change is meant, pass --accept {shlex.join(map(short_commit, meant))}."
    if not _blamed(row):
        return f"The code was the same on both sides, so look at the machine and its software. {accept}"
    if len(suspects(rows)) > 1 and row.get("unmeasured"):
        good, bad = (shlex.quote(short_commit(commit)) for commit in (row.get("last_good", before), suspects(rows)[-1]))
        return f"Find which with: perfutils bisect --good {good} --bad {bad} --run COMMAND. {accept}"
    if len(suspects(rows)) > 1:
        return f"Measure those commits a few more times, to tell which it was. {accept}"
    return f"Read git log {shlex.quote(short_hashes(f'{before}..{after}'))}. {accept}"


def size(row: pd.Series) -> str:
    return percent(abs(row["change_pct"])) if row["before"] else "from zero"


def move(row: pd.Series) -> str:
    return f"from {quantity(row['before'], row['unit'])} to {quantity(row['after'], row['unit'])}"


def quoted_error(row: pd.Series) -> str:
    return f'"{shorten(row["error"], 300)}"'


def _blamed(row: pd.Series) -> str:
    return row.get("event_commit", "" if row["commit_after"] == row["commit_before"] else row["commit_after"])
