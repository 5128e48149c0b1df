"""Upload a CSV file, a phone's benchmark log or an EP perf result folder to a Kusto dashboard's tables.

The tables must exist. Their schemas are read first, and nothing is sent unless every column and cell fits.
The command ends when the rows can be queried. PERFUTILS_KUSTO_AUTH says how to sign in.
"""

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from perfutils.errors import InputError, suggest
from perfutils.notes import warn
from perfutils.words import count

if TYPE_CHECKING:
    from perfutils.formats.base import Options
    from perfutils.formats.dashboards.rows import Rows

PREVIEW_ROWS = 20

QUESTION = "providers"


class Flags:
    kusto_conn: str | None = None  # The cluster's URL, for queries or for ingestion. With http:// there is no sign-in.
    kusto_db: str | None = None  # The database. [--database]
    kusto_table: str | None = None  # The table, for a CSV file or a log.
    upload_csv: str | None = None  # Upload this file's rows, with UploadTime added.
    parse_mobile_perf: bool = False  # Upload a row for each run in --log-file.
    log_file: str | None = None  # Output of onnxruntime-genai's model_benchmark.
    output_csv: str = "data.csv"  # Where the log's rows are also written.
    model: str | None = None  # The Model column.
    device_id: str | None = None  # The DeviceId column. [--device]
    ep: str | None = None  # The Ep column: the execution provider. [--backend]
    commit_id: str | None = None  # The CommitId column. [-c, --commit-hash, --commit]
    branch: str | None = None  # The Branch column. [-b]
    tag: dict[str, str] | None = None  # Add or replace any column, as NAME=VALUE.
    report_folder: str | None = None  # Upload this EP perf result folder to the ep_model_ tables. [-r]
    report_url: str | None = None  # A link to the pipeline run that made the folder. [-u]
    trt_version: str | None = None  # The version of TensorRT. [-t]
    commit_datetime: str | None = None  # When the commit was made, in ISO 8601. [-d]
    use_tensorrt_oss_parser: str | None = None  # The commit of the open-source TensorRT parser, if that was used.
    by_position: bool = False  # Where names differ, fill the table's columns in order.
    day_first: bool = False  # Read 03/04/2025 as 3 April.
    month_first: bool = False  # Read 03/04/2025 as 4 March.
    decimal_comma: bool | None = None  # Whether 1,234 has a decimal comma or a thousands comma, where it is open.
    wait: bool = True  # Wait until Kusto confirms the rows. With --no-wait they are only queued.
    dry_run: bool = False  # Show the rows, and contact nothing.


def main(flags: Flags) -> None:
    from perfutils.formats.base import Options

    options = Options.of(flags.day_first, flags.month_first, flags.decimal_comma)
    if sum(map(bool, (flags.upload_csv, flags.parse_mobile_perf, flags.report_folder))) != 1:
        raise InputError("say what to post, with one of --upload-csv, --parse-mobile-perf and --report-folder.")
    if not flags.dry_run:
        _need(flags, "an upload", "kusto_conn", "kusto_db", *([] if flags.report_folder else ["kusto_table"]))
    read = _folder_tables if flags.report_folder else _log_table if flags.parse_mobile_perf else _csv_table
    tables = read(flags, datetime.now(UTC).replace(microsecond=0))
    tables = {name: rows.with_cells(flags.tag or {}) for name, rows in tables.items()}
    if flags.dry_run:
        _show(tables)
    else:
        _upload(tables, flags, options)


def _need(flags: Flags, purpose: str, *names: str) -> list[str]:
    if missing := [f"--{name.replace('_', '-')}" for name in names if not getattr(flags, name)]:
        raise InputError(f"{purpose} also needs {', '.join(missing)}.")
    return [getattr(flags, name) for name in names]


def _csv_table(flags: Flags, now: datetime) -> "dict[str, Rows]":
    from perfutils.formats.dashboards.rows import read_csv

    rows = read_csv(flags.upload_csv or "")
    if not rows:
        raise InputError(
            f"{rows.place}: has a header and no rows. Check that the program that writes it ran to its end."
        )
    labels = {"Model": flags.model, "DeviceId": flags.device_id, "Ep": flags.ep}
    labels |= {"CommitId": flags.commit_id, "Branch": flags.branch}
    for name, text in labels.items():
        if text and name in rows.columns:
            rows = rows.with_cells({name: text})
        elif text:
            warn(f"{rows.place} has no column {name}, so {text!r} is not used. To add one, pass --tag {name}=VALUE.")
    if "UploadTime" in rows.columns:
        warn(f"{rows.place}: its own UploadTime is replaced by the time of this upload.")
    return {flags.kusto_table or rows.place: rows.with_cells({"UploadTime": now.isoformat()})}


def _log_table(flags: Flags, now: datetime) -> "dict[str, Rows]":
    from perfutils.files import locate, replacing
    from perfutils.formats.dashboards.mobile import read_log

    log, *labels = _need(flags, "--parse-mobile-perf", "log_file", "model", "device_id", "ep", "commit_id")
    rows, output = read_log(log, *labels), locate(flags.output_csv)
    if output.exists() and output.samefile(locate(log)):
        raise InputError(f"{output}: --output-csv would overwrite the log. Name another file.")
    with replacing(output) as path, path.open("w", encoding="utf-8", newline="") as file:
        rows.write(file)
    print(f"Wrote {count(len(rows), 'row')} to {output}.")
    return {flags.kusto_table or rows.place: rows.with_cells({"UploadTime": now.isoformat()})}


def _folder_tables(flags: Flags, now: datetime) -> "dict[str, Rows]":
    from perfutils.formats.dashboards.providers import Build, read_report_folder

    names = ("report_folder", "commit_id", "commit_datetime", "branch", "trt_version", "report_url")
    folder, commit, when, branch, trt_version, url = _need(flags, "--report-folder", *names)
    try:
        commit_time = datetime.fromisoformat(when.strip())  # Its own offset stays: Identifier has the local date.
    except ValueError:
        raise InputError(f"--commit-datetime: {when!r} is not a time. Write it as 2025-06-01T14:30:00+02:00.") from None
    for name in ("kusto_table", "model", "device_id", "ep"):
        if getattr(flags, name):
            warn(f"--{name.replace('_', '-')} is not used with --report-folder.")
    build = Build(commit, commit_time, branch, trt_version, url, flags.use_tensorrt_oss_parser)
    return read_report_folder(folder, build, now)


def _show(tables: "dict[str, Rows]") -> None:
    for name, rows in tables.items():
        print(
            f"{name}: {count(len(rows), 'row')}"
            + (f", of which the first {PREVIEW_ROWS}" if len(rows) > PREVIEW_ROWS else "")
        )
        rows.write(sys.stdout, PREVIEW_ROWS)
        print()
    print("This was a dry run: nothing was uploaded.")


def _upload(tables: "dict[str, Rows]", flags: Flags, options: "Options") -> None:
    from perfutils.formats.dashboards.fit import fit
    from perfutils.services.kusto.address import parse_url
    from perfutils.services.kusto.append import queue_all
    from perfutils.services.kusto.database import Database

    database = Database(parse_url(flags.kusto_conn or "", flags.kusto_db or ""))
    schemas = {name: database.schema(name) or {} for name in tables}
    if absent := [name for name, schema in schemas.items() if not schema]:
        hint = suggest(absent[0], set(database.tables()) - set(tables)) or " `post` creates none: see docs/kusto.md."
        raise InputError(f"{database.address}: there is no table {', '.join(absent)}.{hint}")
    fitted = {name: fit(rows, name, schemas[name], options, flags.by_position) for name, rows in tables.items()}

    checks = queue_all(database, fitted, schemas, confirm=flags.wait)
    try:
        database.wait_for(checks)
    except KeyboardInterrupt:
        warn("The rows are queued, not confirmed. Posting again may add them twice.")
        raise
    for name, rows in tables.items():
        print(f"{name}: {count(len(rows), 'row')} {'stored' if flags.wait else 'queued, not confirmed'}.")
