"""The tables that were kept, and what they cover."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from perfutils import files
from perfutils.formats.executorch import POOLS, Group, group_results
from perfutils.results import results_table, series_labels
from perfutils.results.filters import Choice
from perfutils.sources.hud import layouts
from perfutils.sources.hud.reply import Reply
from perfutils.sources.hud.selection import LABELS, filter_tables, list_tables, match_pools, measured_rows


@dataclass(frozen=True)
class Dataset:
    """The cleaned tables of each pool, sorted by name, and frames that describe them."""

    pools: dict[str, list[Group]]
    _kept: pd.DataFrame
    dropped: pd.DataFrame
    """A row for each table of which rows were left out: reason, benchmark, backend, device, os, pool, rows."""
    results: pd.DataFrame
    """The results table of the selection, failures included."""
    reply: Reply

    @property
    def private(self) -> list[Group]:
        return self.pools["private"]

    @property
    def public(self) -> list[Group]:
        return self.pools["public"]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each table and job, since the HUD may split a job over rows. A job can fail after it measured.

        Columns: series, benchmark, backend, device, os, pool, run, time, measured, failed.
        """
        marked = self.results.assign(measured=self.results["value"].notna(), failed=self.results["error"] != "")
        jobs = marked.groupby([*LABELS, "run"], as_index=False)
        runs = jobs.agg(time=("time", "min"), measured=("measured", "any"), failed=("failed", "any"))
        runs.insert(0, "series", series_labels(runs))
        return runs.sort_values("time", kind="stable", ignore_index=True)

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """A row for each series and UTC day: series, benchmark, backend, device, os, pool, day, runs, failed."""
        runs = self.runs.dropna(subset="time").assign(day=lambda frame: frame["time"].dt.floor("D"))
        counts = runs.groupby(["series", "day"]).agg(runs=("measured", "sum"), failed=("failed", "sum"))
        days = pd.DatetimeIndex(runs["day"])
        if len(runs):
            start, end = self.reply.start or days.min(), min(self.reply.end or days.max(), pd.Timestamp.now("UTC"))
            ends = days.append(pd.DatetimeIndex([start, max(start, end - pd.Timedelta(seconds=1))], dtype=days.dtype))
            days = pd.date_range(ends.min().floor("D"), ends.max(), unit="us")
        series = (
            runs[["series", *LABELS]].drop_duplicates().sort_values(["device", "os", "pool", "benchmark", "backend"])
        )
        grid = series.merge(pd.DataFrame({"day": days}), how="cross").join(counts, on=["series", "day"])
        return grid.fillna({"runs": 0, "failed": 0}).astype({"runs": int, "failed": int})

    @cached_property
    def tables(self) -> pd.DataFrame:
        """A row for each table that is kept.

        Columns: series, benchmark, backend, device, os, pool, sheet, rows, runs, failed, first, last, table_name.
        """
        frame = self._kept.sort_values("pool", kind="stable", ignore_index=True)
        frame = frame.assign(
            rows=frame["measured"], sheet="table" + (frame.groupby("pool").cumcount() + 1).astype("str")
        )
        runs = self.runs.assign(time=self.runs["time"].where(self.runs["measured"])).groupby(LABELS)
        about = runs.agg(
            series=("series", "first"),
            runs=("measured", "sum"),
            failed=("failed", "sum"),
            first=("time", "min"),
            last=("time", "max"),
        )
        columns = ["series", *LABELS, "sheet", "rows", "runs", "failed", "first", "last", "table_name"]
        return frame.join(about, on=LABELS)[columns]

    def write(self, folder: files.Source, output_type: str = "excel") -> list[Path]:
        """Write "excel", "csv" or "json" files in `folder`, and return their paths. "print" and "df" write none."""
        return layouts.write(self.pools, files.locate(folder), output_type)

    def as_text(self, output_type: str) -> str:
        """The tables for a terminal: as JSON for "print", as frames for "df", and otherwise nothing."""
        return layouts.as_text(self.pools, output_type)


def select_tables(
    reply: Reply, models: Choice = None, backends: Choice = None, device_pools: Choice = None, any_os: bool = False
) -> Dataset:
    """Keep the private tables that pass the filters, and the public tables that match those, without their failures.

    A match has the same model, backend and device and, unless `any_os`, the same OS. Tables in no pool need none.
    """
    tables = filter_tables(list_tables(reply), models, backends, device_pools)
    return take_tables(reply, match_pools(tables, on=LABELS[: 3 if any_os else 4]))


def take_tables(reply: Reply, tables: pd.DataFrame) -> Dataset:
    """The dataset of the tables in a `list_tables` frame that have no `reason` to be left out."""
    selected = tables[tables["reason"] == ""]
    kept = selected[selected["measured"] > 0]
    pools: dict[str, list[Group]] = {"private": [], "public": []}
    for row in kept.itertuples():
        table = reply.tables[row.Index]
        info = table["groupInfo"] | {"aws_type": row.pool}
        pools.setdefault(POOLS[row.pool], []).append(
            {"groupInfo": info, "rows": measured_rows(table), "table_name": row.table_name}
        )
    failure = tables["job_failed"].map({True: "job failed", False: "run failed"})
    dropped = tables.assign(
        reason=tables["reason"].mask(tables["reason"] == "", failure),
        rows=tables["rows"].sub(kept["measured"], fill_value=0).astype(int),
    )
    dropped = dropped.loc[dropped["rows"] > 0, ["reason", *LABELS, "rows"]]
    results = group_results([reply.tables[position] for position in selected.index], reply.source)
    return Dataset(
        pools,
        kept,
        dropped.sort_values("reason", kind="stable", ignore_index=True),
        results_table(results.assign(source=reply.source)),
        reply,
    )
