"""What a fetched dataset holds, and where it is thin."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import pandas as pd

from perfutils.report.finding import Finding
from perfutils.sources.hud.reply import EXECUTORCH, PHONES_ENDED, Reply
from perfutils.words import count, listing, percent

_MATCH = ["benchmark", "backend", "device"]


def fetch_answer(
    tables: pd.DataFrame, runs: pd.DataFrame, written: Sequence[Path] = (), added: int | None = None
) -> str:
    """What was measured and where it went. `added` is the number of rows that a store took, if there was one."""
    failed = int(runs["failed"].sum())
    stored = "" if added is None else f" The store took {count(added, 'new row')}."
    if tables.empty:
        found = f"{count(failed, 'run')} failed, and none measured anything" if failed else "nothing was measured"
        return f"In this range of time {found}.{stored}"
    sizes = [
        f"{count(len(own), f'{pool} table'.strip())} with {count(int(own['rows'].sum()), 'row')}"
        for pool, own in tables.groupby("pool")
    ]
    first, last = tables["first"].min(), tables["last"].max()
    period = (
        ""
        if pd.isna(first)
        else f" from {_day(first)} to {_day(last)}"
        if _day(first) != _day(last)
        else f" on {_day(first)}"
    )
    kinds = count(tables["device"].nunique(), "kind of device", "kinds of device")
    what = f"{count(tables['benchmark'].nunique(), 'model')} on {kinds}"
    failures = f"{failed:,} of {count(len(runs), 'run')} failed." if failed else "No run failed."
    files = f" The tables are in {listing(path.name + '/' * path.is_dir() for path in written)}." if written else ""
    return f"The lab measured {what}{period}: {listing(sizes)}. {failures}{files}{stored}"


def fetch_figures(tables: pd.DataFrame, runs: pd.DataFrame) -> dict[str, str]:
    """The headline numbers."""
    pools = {f"{pool} tables".strip().capitalize(): f"{size:,}" for pool, size in tables.groupby("pool").size().items()}
    return pools | {"Runs": f"{len(runs):,}", "Failed": f"{int(runs['failed'].sum()):,}"}


def fetch_log(tables: pd.DataFrame, dropped: pd.DataFrame) -> str:
    """A line for each table that was kept, and for each reason for which rows were dropped."""
    kept = [
        f"{one.pool or 'other'} {one.sheet}: {one.table_name}, {count(one.rows, 'row')}" for one in tables.itertuples()
    ]
    lost = dropped.groupby("reason")["rows"].sum()
    return "\n".join([*kept, *(f"dropped {count(rows, 'row')}: {reason}" for reason, rows in lost.items())])


def missing_results(runs: pd.DataFrame, reply: Reply | None = None) -> list[Finding]:
    """Why the range of time that `reply` was asked for has no results, or none from phones."""
    reply = reply or Reply([], "")
    ours = (reply.repo, reply.benchmark_name) == EXECUTORCH
    ended = f"ExecuTorch's phone jobs ended on {_day(PHONES_ENDED)}, and it has uploaded only CUDA runs since."
    earlier = f"For phones, pass --end-time {PHONES_ENDED:%Y-%m-%d} or earlier."
    if len(runs):
        cuda = runs["pool"] == ""
        detail = "Those are in no private or public pool, so they need no match."
        late = cuda.any() or (reply.end is not None and reply.end > PHONES_ENDED and not reply.saved)
        return [Finding("info", ended, detail, earlier if cuda.all() else "")] if ours and late else []
    if reply.saved:
        why, step = f"{reply.source} has no rows in it.", "Leave the range out to read the whole file."
    elif reply.start and reply.start > pd.Timestamp.now("UTC"):
        why, step = f"It starts in the future, on {_day(reply.start)}.", "Check --start-time, which is in UTC."
    elif not ours:
        why = f"The HUD has no benchmark {reply.benchmark_name} of {reply.repo} in it."
        step = "Check --repo and --benchmark-name, letter case too, or widen the range."
    elif reply.start and reply.start < PHONES_ENDED:
        why, step = "None of ExecuTorch's phone jobs uploaded a result then.", "Widen the range."
    else:
        why, step = ended, f"{earlier} For CUDA runs, widen the range."
    return [Finding("warning", "There are no results in this range of time.", why, step)]


def failed_runs(runs: pd.DataFrame) -> list[Finding]:
    """Series that never measured anything, series that sometimes failed, and jobs that failed as a whole."""
    if not runs["failed"].any():
        return [Finding("good", f"None of the {count(len(runs), 'run')} failed.")] if len(runs) else []
    early = runs["os"].str.lower().isin(["ios", "android"])
    tally = runs[~early].groupby("series").agg(runs=("run", "size"), failed=("failed", "sum"), ok=("measured", "any"))
    tally = tally[tally["failed"] > 0]
    tally = tally.assign(share=100 * tally["failed"] / tally["runs"]).sort_values(
        "share", ascending=False, kind="stable"
    )
    look = "Sheet Failures has each job's id (column run), by which to find its log."
    found = []
    if len(never := tally[~tally["ok"]]):
        headline = f"{count(len(never), 'series')} failed in every run."
        found.append(Finding("problem", headline, f"{_names(never.index)}.", look))
    if len(some := tally[tally["ok"]]):
        worst = next(some.itertuples())
        share = f"{worst.failed} of {worst.runs} ({percent(worst.share)}) in {worst.Index}"
        headline = f"{count(int(some['failed'].sum()), 'run')} failed, in {count(len(some), 'series')}."
        detail = (
            f"{'The most: ' * (len(some) > 1)}{share}. The dataset's files leave failed runs out; a --store keeps them."
        )
        found.append(Finding("warning", headline, detail, look))
    if len(jobs := runs[early & runs["failed"]]):
        headline = f"{count(len(jobs), 'job')} failed as a whole."
        found.append(Finding("warning", headline, f"In {_names(jobs['series'].unique())}.", look))
    return found


def idle_days(coverage: pd.DataFrame) -> list[Finding]:
    """Days on which a whole pool measured nothing."""
    found = []
    for pool, own in coverage.groupby("pool"):
        by_day = own.groupby("day")["runs"].sum()
        if by_day.any() and len(idle := by_day.index[by_day == 0]):
            spells = [days for _, days in pd.Series(idle).groupby(idle - pd.to_timedelta(range(len(idle)), "D"))]
            spans = (" to ".join(dict.fromkeys([_day(days.iloc[0]), _day(days.iloc[-1])])) for days in spells)
            headline = (
                f"The {f'{pool} devices'.strip()} measured nothing on {len(idle):,} of {count(len(by_day), 'day')}."
            )
            step = (
                "If the lab runs daily, check its schedule. A comparison of pools is fairest over days that both cover."
            )
            found.append(Finding("info", headline, f"With no run that worked: {listing(spans)}.", step))
    return found


def stopped_series(tables: pd.DataFrame, *, waits: float = 3, days: float = 1) -> list[Finding]:
    """Series silent for over `days`, and for over `waits` times their usual wait, while their pool went on."""
    usual = (tables["last"] - tables["first"]) / (tables["runs"] - 1).clip(lower=1)
    silence = tables.groupby("pool")["last"].transform("max") - tables["last"]
    stopped = tables[(tables["runs"] > 2) & (silence > waits * usual) & (silence > pd.Timedelta(days=days))]
    lasts = (f"{one.series} on {_day(one.last)}" for one in stopped.sort_values("last").itertuples())
    headline = f"{count(len(stopped), 'series')} stopped while the rest of the pool went on."
    step = "Check whether they were retired, or their device moved to another OS version, which starts a new table."
    return [Finding("warning", headline, f"Last measured: {_names(lasts)}.", step)] if len(stopped) else []


def few_runs(tables: pd.DataFrame, *, min_runs: int = 5) -> list[Finding]:
    """Series too short for their stability to be judged."""
    short = tables[tables["runs"] < min_runs]
    sizes = (f"{one.runs:.0f} in {one.series}" for one in short.sort_values("runs").itertuples())
    headline = f"{count(len(short), 'series')} had fewer than {min_runs} runs."
    step = "Fetch a longer range before judging their stability."
    return [Finding("info", headline, f"{_names(sizes)}.", step)] if len(short) else []


def unmatched_tables(tables: pd.DataFrame, dropped: pd.DataFrame) -> list[Finding]:
    """Private tables that have no public one to be compared with, and whether --any-os would give them one."""
    private, public = (tables[tables["pool"] == pool] for pool in ("private", "public"))
    if private.empty and len(public):
        detail = f"So {count(len(public), 'public table')} stayed, with nothing to match."
        return [Finding("warning", "No private device has results.", detail, "If you expected some, widen the range.")]

    def among(frame: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
        return pd.MultiIndex.from_frame(frame[_MATCH]).isin(list(others[_MATCH].itertuples(index=False)))

    alone = private[~among(private, public)]
    if alone.empty:
        return []
    near = int(among(alone, dropped[dropped["reason"] == "another OS"]).sum())
    headline = f"No public table matches {len(alone):,} of the {count(len(private), 'private table')}."
    step = f"Pass --any-os to match {near:,} of them with the same device on another OS version." if near else ""
    devices = (f"{size:,} on {device} ({os})" for (device, os), size in alone.groupby(["device", "os"]).size().items())
    return [Finding("info", headline, f"{listing(devices)}.", step or "Judge them alone, or widen the range.")]


def _names(names: Iterable[str], most: int = 2) -> str:
    """A short list of series, whose names hold commas."""
    listed = list(names)
    return "; ".join(listed[:most]) + (f"; and {len(listed) - most:,} more" if listed[most:] else "")


def _day(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"
