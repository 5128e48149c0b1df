"""Plain tables, long or wide: CSV, TSV, workbooks, Parquet and JSON records. ExecuTorch's datasets are among them.

A file becomes rows of cells (`grid`), then tables with named columns (`layout`, `records`). Each column gets a role
(`roles`), each cell of a metric gives a measurement (`measurements`), and `convert` labels those and finds the runs.
"""

import io
import re
from collections import Counter

import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.formats.base import File
from perfutils.formats.tables.convert import results_of
from perfutils.formats.tables.grid import csv_grid, sheet_grids
from perfutils.formats.tables.layout import tables_in
from perfutils.formats.tables.records import json_records, parquet_table, record_table
from perfutils.formats.tables.roles import Roles, key_of
from perfutils.formats.tables.table import Column, Table, short
from perfutils.formats.tables.titles import label_tables
from perfutils.notes import collect, note, warn
from perfutils.results.columns import COLUMNS

_SAVED_HEADER = re.compile(rf",?{','.join(COLUMNS)}\r?\n")
_JSON = re.compile(r'\s*(```\w*\s+)?(\[\s*\{|\{\s*")')
_JSON_THEN_HEADER = re.compile(r'\s*\{"[^\r\n]*\}[,;\t ]*[\r\n]\s*[^\s{\[][^\r\n]*[,;\t][^\r\n]*[\r\n]\s*[^\s{\[]')
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19\ufffd]")


def read(file: File) -> pd.DataFrame | None:
    """The results in the file's tables, or None if it has no table."""
    with collect() as heard:  # What is said about a file that turns out to be no table would only mislead.
        frame = _read(file)
    if frame is not None:
        for text, is_warning in heard:
            (warn if is_warning else note)(text)
    return frame


def _read(file: File) -> pd.DataFrame | None:
    place = str(file)
    if file.data.startswith(b"PAR1"):
        found = parquet_table(file.data, place)
        if isinstance(found, pd.DataFrame):
            return found
        tables = [found]
    elif not file.text:
        tables = _sheets(file)
    elif _SAVED_HEADER.match(file.text):
        return _saved_results(file)
    elif _JSON.match(file.text) and not _JSON_THEN_HEADER.match(file.text):
        tables = _json(file)
    elif len(_CONTROL.findall(file.text, 0, 2000)) > 0.02 * min(len(file.text), 2000) + 20:
        return None
    else:
        tables = _text(file)
    if not tables:
        return None

    label_tables(tables)
    _check_tag_columns(file, tables)
    usable = []
    for table in tables:
        roles = Roles(table, file.options.tag_columns)
        if roles.has_results():
            usable.append(roles)
        elif len(tables) > 1:
            warn(f"{table.place}: skipped a table in which no column holds measurements.")
    if not usable:
        if len(tables[0].columns) < 2 or (tables[0].line_word == "record" and len(tables[0].lines) < 2):
            return None
        names = ", ".join(f'"{short(column.name, 30)}"' for column in tables[0].columns[:8])
        raise InputError(
            f"{tables[0].place}: none of its columns ({names}) holds measurements. "
            'A table of results needs a column of numbers, such as "latency (ms)".'
        )
    _point_out_shared_series(usable, place)
    return results_of(usable, place, file.options)


def _saved_results(file: File) -> pd.DataFrame:
    """A results table that pandas saved, exactly: here "NA" is a name and " x" keeps its space."""
    numbers = {"value": "float64", "sample": "float64"}
    try:
        frame = pd.read_csv(
            io.StringIO(file.text, newline=""),
            dtype=dict.fromkeys(COLUMNS, "str") | numbers,
            keep_default_na=False,
            na_values={name: [""] for name in (*numbers, "time", "commit_time")},
            float_precision="round_trip",
        )
    except ValueError as error:
        raise InputError(f"{file}: this saved results table is damaged ({short(str(error), 150)}).") from error
    return frame[COLUMNS]


def _sheets(file: File) -> list[Table]:
    tables: list[Table] = []
    for grid in sheet_grids(file.data, str(file)):
        found = list(tables_in(grid))
        if grid.rows and not found:
            warn(f"{grid.place}: skipped, as it has no header with rows of numbers under it.")
        if "sheet" in map(key_of, file.options.tag_columns):
            for table in found:
                table.columns.append(Column("sheet", [grid.sheet], Column.constant("", len(table.lines)).codes))
        tables += found
    if not tables:
        raise InputError(
            f"{file}: no sheet has a header with rows of numbers under it. Check that it is the right file."
        )
    return tables


def _json(file: File) -> list[Table]:
    records = json_records(file.json, str(file))
    if records and file.json.damage:
        warn(f"{file}, {file.json.damage[0]}. Its whole records were read; any other is lost.")
    return [record_table(records, str(file))] if records else []


def _text(file: File) -> list[Table]:
    grid = csv_grid(file.text, str(file))
    tables = list(tables_in(grid))
    filled = [row for row in grid.rows if any(row)]
    if not tables and 0 < len(filled) <= 2 and len(filled[-1]) > 1 and not any(" " * 2 in cell for cell in filled[-1]):
        raise InputError(f"{file}: has no rows under a header. A table needs a line of column names, then its rows.")
    # In a log or a README, a few lines may happen to look like a table.
    strays = len(filled) - sum(len(table.lines) + 1 for table in tables)
    if strays > (3 if grid.separator == "|" else 30 + len(filled) // 2):
        return []
    return tables


def _check_tag_columns(file: File, tables: list[Table]) -> None:
    names = {key_of(column.name): column.name for table in tables for column in table.columns}
    for name in file.options.tag_columns:
        if key_of(name) not in names:
            warn(f'{file}: has no column "{name}" for --tag-columns.{suggest(name, names.values())}')


def _point_out_shared_series(tables: list[Roles], place: str) -> None:
    """Sheets may be months, which belong together, or machines, which do not. Only the user knows."""
    sheets: Counter[str] = Counter()
    for roles in tables:
        if roles.table.sheet and (column := roles.one("benchmark")) and not roles.one("device"):
            sheets.update(set(column.texts) if all(one.name != "sheet" for one in roles.columns["tag"]) else ())
    name, count = next(iter(sheets.most_common(1)), ("", 0))
    if count > 1 and len({roles.table.sheet for roles in tables}) > 1:
        warn(
            f'{place}: "{short(name)}" is on {count} sheets, whose rows were put together. '
            "If the sheets differ in what they measure, pass --tag-columns sheet."
        )
