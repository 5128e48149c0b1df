"""Plain tables, long or wide: CSV, TSV, workbooks, Parquet and JSON records. ExecuTorch's datasets are among them.

A file becomes rows of cells (`grid`), then tables with named columns (`layout`, `records`). `results.plain` says what
those mean.
"""

import io
import re
from collections import Counter

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.files import as_source
from perfutils.formats.base import File
from perfutils.formats.tables.grid import csv_grid, sheet_grids
from perfutils.formats.tables.layout import tables_in
from perfutils.formats.tables.records import json_records, parquet_table, record_table
from perfutils.formats.tables.titles import drop_default_name, label
from perfutils.notes import Loss as Loss
from perfutils.notes import collect, pass_on, warn
from perfutils.results.columns import COLUMNS
from perfutils.results.plain.convert import results_of, with_results
from perfutils.results.plain.roles import Roles
from perfutils.results.plain.table import Column, Table, as_texts, short
from perfutils.results.plain.vocabulary import is_measured, key_of

_SAVED_HEADER = re.compile(rf",?{','.join(COLUMNS)}\r?\n")
_JSON = re.compile(r'\s*+(?:(?:```|//|# ).*+\s*+)*+(\[\s*\{|\{\s*")')
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19\ufffd]")


def read(file: File) -> pd.DataFrame | None:
    """The results in the file's tables, or None if it has no table."""
    with collect() as heard:  # What is said about a file that turns out to be no table would only mislead.
        try:
            frame = _read(file)
        except InputError:
            if _is_meant_as_table(file):
                raise
            frame = None
    if frame is not None:
        pass_on(heard)
    return frame


def read_alike(files: list[File]) -> pd.DataFrame:
    """The results, with their `source`, in CSV files that have one plain header. Alone, each takes far longer."""
    header, bodies = files[0].text.partition("\n")[0], [file.text.partition("\n")[2] for file in files]
    place, sizes = f"{files[0]} and {len(files) - 1:,} files like it", [body.count("\n") for body in bodies]
    tables = list(tables_in(csv_grid("".join([header, "\n", *bodies]), place)))
    if [len(table.lines) for table in tables] != [sum(sizes)]:
        raise InputError(f"{place}: are not one table.")
    sources = as_texts([as_source(file.path) for file in files])[0]
    tables[0].files = Column("", sources, np.repeat(np.arange(len(files)), sizes))
    frame = results_of(with_results(tables, place, files[0].options), place, files[0].options)
    frame.attrs["together"] = True
    return frame


def _is_meant_as_table(file: File) -> bool:
    """Advice about headers and quotes would mislead where a script or a log only happens to hold commas."""
    suffixes = {suffix.lower() for suffix in file.path.suffixes[-2:]}
    rows = [re.split(r"[,;|\t]", line) for line in file.text[:2000].splitlines() if "=" not in line]
    is_named = any(len(row) > 1 and max(map(len, row)) < 40 and any(map(is_measured, row)) for row in rows)
    return not file.text or bool(suffixes & {".csv", ".tsv"} or _JSON.match(file.text)) or is_named


def _read(file: File) -> pd.DataFrame | None:
    place = str(file)
    if file.data.startswith(b"PAR1"):
        found = parquet_table(file.data, place, file.options)
        if isinstance(found, pd.DataFrame):
            return found
        tables = [found]
    elif not file.text:
        tables = _sheets(file)
    elif _SAVED_HEADER.match(file.text):
        return _saved_results(file)
    elif _JSON.match(file.text) and not _is_titled(file):
        tables = _json(file)
    elif len(_CONTROL.findall(file.text, 0, 2000)) > 0.02 * min(len(file.text), 2000) + 20:
        return None
    else:
        tables = _text(file)
    if not tables:
        return None

    for table in tables:
        label(table)
    is_tiny = len(tables[0].columns) < 2 or (tables[0].line_word == "record" and len(tables[0].lines) < 2)
    if is_tiny and not any(Roles(table, file.options).has_results() for table in tables):
        return None
    usable = with_results(tables, place, file.options)
    drop_default_name([roles.table for roles in usable])
    _warn_of_shared_series(usable, place)
    return results_of(usable, place, file.options)


def _is_titled(file: File) -> bool:
    """Whether the file's JSON is only one line, with lines of something else under it."""
    lines = [line.strip() for line in file.text[:20_000].splitlines()]
    lines = [line for line in lines if line and not line.startswith(("```", "//", "# "))]
    return len(lines) > 1 and lines[0].rstrip(",;\t").endswith("}") and not any(line[0] in "{[]" for line in lines[1:])


def _saved_results(file: File) -> pd.DataFrame:
    """A results table that pandas saved, exactly: here "NA" is a name and " x" keeps its space."""
    try:
        frame = pd.read_csv(io.BytesIO(file.text.encode()), dtype="str", keep_default_na=False)
        for name in ("value", "sample"):
            frame[name] = [float(text or "nan") for text in frame[name].tolist()]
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
                table.columns.append(Column.of("sheet", [grid.sheet] * len(table.lines)))
        tables += found
    if not tables:
        raise InputError(f"{file}: no sheet has a header with numbers under it. Check that it is the right file.")
    return tables


def _json(file: File) -> list[Table]:
    if not (records := json_records(file.json, str(file))):
        return []
    file.warn_of_damage()
    return [record_table(records, str(file), file.options)]


def _text(file: File) -> list[Table]:
    grid = csv_grid(file.text, str(file))
    tables = list(tables_in(grid))
    filled = grid.rows.widths[grid.rows.filled]
    if not tables and len(set(filled[:50])) == 1 and filled[0] > 1:
        raise InputError(
            f"{file}: has no header of words with rows under it. Name the columns in its first line. "
            "If dates or settings run across the top, put them in a column, as pandas' melt does."
        )
    # In a log or a README, a few lines may happen to look like a table.
    rows = sum(len(table.lines) for table in tables)
    strays = len(filled) - rows - len(tables)
    if grid.separator == "|":
        return tables if strays <= 3 else []
    is_named = any(is_measured(column.name) for table in tables for column in table.columns)
    if strays < max(rows, 2) or (is_named and strays < 30 + rows):
        return tables
    if tables and len(set(filled)) == 1:
        raise InputError(f"{file}: has a header of several rows. Save it with one, as after pandas' reset_index.")
    return []


def _warn_of_shared_series(tables: list[Roles], place: str) -> None:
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
