"""The tables worth analysing: private devices that pass the filters, and the public devices that match them."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from perfutils import files
from perfutils.datasets import layouts
from perfutils.datasets.reply import JOB_KEYS, Reply
from perfutils.errors import InputError, suggest
from perfutils.formats.executorch import Group, group_results, pool_of
from perfutils.formats.tables.titles import group_labels, without_pool
from perfutils.notes import warn
from perfutils.results import results_table, series_labels
from perfutils.results.filters import Choice, as_list
from perfutils.services.hud import GROUP_FIELDS
from perfutils.words import listing

DEVICE_POOLS = {"apple_iphone_15_private": "iphone", "samsung_s22_private": "samsung"}
LABELS = ["benchmark", "backend", "device", "os", "pool"]
JOB_FAILED, RUN_FAILED, FILTERED, NO_MATCH, OTHER_OS = "job failed", "run failed", "filtered", "no match", "another OS"


@dataclass(frozen=True)
class Dataset:
    """`private` and `public` are the cleaned tables, sorted by name. The frames describe them."""

    private: list[Group]
    public: list[Group]
    dropped: pd.DataFrame
    """A row for each table of which `rows` were left out of the files, with the `reason`."""
    results: pd.DataFrame
    """The results table of the selection, failures included."""
    reply: Reply

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each table and job, since the HUD may split a job over rows. A job can fail after it measured."""
        marked = self.results.assign(measured=self.results["value"].notna(), failed=self.results["error"] != "")
        jobs = marked.groupby([*LABELS, "run"], as_index=False)
        runs = jobs.agg(time=("time", "min"), measured=("measured", "any"), failed=("failed", "any"))
        runs.insert(0, "series", series_labels(runs))
        return runs.sort_values("time", kind="stable", ignore_index=True)

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """A row for each series and UTC day of the range, with how many `runs` measured and how many `failed`."""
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
        """A row for each table that is kept: its `sheet`, `rows`, `runs`, `failed` runs, `first` and `last` time."""
        listed = [
            {"sheet": f"table{number}", **_labels(table), "rows": len(table["rows"]), "table_name": table["table_name"]}
            for tables in (self.private, self.public)
            for number, table in enumerate(tables, 1)
        ]
        frame = pd.DataFrame(listed, columns=["sheet", *LABELS, "rows", "table_name"]).astype(
            dict.fromkeys(LABELS, "str")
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
        return layouts.write({"private": self.private, "public": self.public}, files.locate(folder), output_type)

    def as_text(self, output_type: str) -> str:
        """The tables for a terminal: as JSON for "print", as frames for "df", and otherwise nothing."""
        return layouts.as_text({"private": self.private, "public": self.public}, output_type)


def select_tables(
    reply: Reply, models: Choice = None, backends: Choice = None, device_pools: Choice = None, any_os: bool = False
) -> Dataset:
    """Take out the failures, keep the private tables that pass the filters, and the public tables that match those.

    A match has the same model, backend and device and, unless `any_os`, the same OS.
    Where there is no private table at all, the filters select among the public ones.
    """
    tables = sorted(map(_named, reply.tables), key=lambda table: table["table_name"])
    usable = [table for table in tables if _measured(table) and not _is_job_failure(table)]
    leading = "private" if any(pool_of(table) == "private" for table in usable) else "public"
    filters = {"model": as_list(models), "backend": as_list(backends), "device": as_list(device_pools)}
    chosen = _chosen([table for table in usable if pool_of(table) == leading], filters)
    if usable and leading == "public":
        warn(f"{reply.source} has no results from private devices, so the public tables were kept without a match.")
    exact, loose = ({_match_key(table, with_os) for table in chosen} for with_os in (True, False))

    def why_not(table: Group) -> str:
        if not _passes(table, filters):
            return FILTERED
        if pool_of(table) in (leading, "private") or _match_key(table, with_os=True) in exact:
            return ""
        return (
            NO_MATCH if _match_key(table, False) not in loose else "" if any_os or _is_job_failure(table) else OTHER_OS
        )

    selected, dropped = [], []
    kept: dict[str, list[Group]] = {"private": [], "public": []}
    for table in tables:
        reason = why_not(table)
        rows = [] if reason or _is_job_failure(table) else _measured(table)
        if not reason:
            selected.append(table)
        if rows:
            kept[pool_of(table)].append(table | {"rows": rows})
        if lost := len(table["rows"]) - len(rows):
            reason = reason or (JOB_FAILED if _is_job_failure(table) else RUN_FAILED)
            dropped.append({"reason": reason, **_labels(table), "rows": lost})
    results = results_table(group_results(selected, reply.source).assign(source=reply.source))
    left_out = pd.DataFrame(dropped, columns=["reason", *LABELS, "rows"]).sort_values("reason", kind="stable")
    return Dataset(kept["private"], kept["public"], left_out.reset_index(drop=True), results, reply)


def _chosen(tables: list[Group], filters: dict[str, list[str]]) -> list[Group]:
    for pool in set(filters["device"]) - set(DEVICE_POOLS):
        raise InputError(f"there is no device pool {pool!r}. Choose from {', '.join(DEVICE_POOLS)}.")
    chosen = [table for table in tables if _passes(table, filters)]
    for field, wanted in filters.items():
        present = sorted({str(table["groupInfo"].get(field)) for table in tables})
        for name in wanted:
            if tables and not any(_passes(table, {field: [name]}) for table in tables):
                problem = f"no {pool_of(tables[0])} table has the {field}{' pool' * (field == 'device')} {name!r}."
                problem += f"{suggest(name, present)} The {field}s there: {listing(present, 12)}."
                if not chosen:
                    raise InputError(problem)
                warn(problem[0].upper() + problem[1:])
    if tables and not chosen:
        raise InputError("no table passes --models, --backends and --device-pools together. Leave one of them out.")
    return chosen


def _passes(table: Group, filters: dict[str, list[str]]) -> bool:
    def has(field: str, name: str) -> bool:
        text = str(table["groupInfo"].get(field))
        return DEVICE_POOLS[name] in text.lower() if field == "device" else name == text

    return all(any(has(field, name) for name in wanted) for field, wanted in filters.items() if wanted)


def _named(table: Group) -> Group:
    name = "-".join(filter(None, _match_key(table, with_os=True)))
    return table | {"groupInfo": table["groupInfo"] | {"aws_type": pool_of(table)}, "table_name": name}


def _match_key(table: Group, with_os: bool) -> tuple[str, ...]:
    """The table's labels as ExecuTorch spells them in a table's name, the same for both pools."""

    def spelled(text: str) -> str:
        words = re.sub(r"(?:[^\w.()]|_)+", "_", text.strip().lower().replace("+", "plus"))
        return re.sub(r"_?([()])_?", r"\1", words).replace("(private)", "")

    return tuple(spelled(str(table["groupInfo"].get(field) or "")) for field in GROUP_FIELDS[: 4 if with_os else 3])


def _labels(table: Group) -> dict[str, str]:
    labels = group_labels(table["groupInfo"])
    return labels | {"device": without_pool(labels["device"])}


def _is_job_failure(table: Group) -> bool:
    """A job that fails as a whole reports only the kind of OS, with no version."""
    return str(table["groupInfo"].get("arch")).lower() in ("ios", "android")


def _measured(table: Group) -> list[dict]:
    return [row for row in table["rows"] if row.keys() - {*JOB_KEYS, "FAILURE_REPORT"}]
