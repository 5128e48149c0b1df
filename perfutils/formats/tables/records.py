"""JSON records and Parquet as tables."""

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from perfutils.errors import InputError
from perfutils.files import check_size
from perfutils.formats.tables.grid import check_cells
from perfutils.notes import note, warn
from perfutils.results.columns import COLUMNS
from perfutils.results.plain.frames import frame_table
from perfutils.results.plain.table import Column, Options, Table, short
from perfutils.results.plain.vocabulary import is_measured, is_setting, key_of

_DEFAULTS = Options()
_HOLDERS = ("results", "records", "data", "rows", "runs", "benchmarks", "measurements", "metrics", "entries", "items")
_GROUPS = {
    "metrics",
    "results",
    "result",
    "stats",
    "config",
    "params",
    "settings",
    "meta",
    "metadata",
    "info",
    "labels",
}


def json_records(documents: list[Any], place: str) -> list[dict[str, Any]]:
    """The records in an array, in JSON Lines, under a key such as "results", or as pandas writes a frame."""
    records = []
    for document in documents:
        is_whole = len(documents) == 1 and isinstance(document, dict)
        for item in document if isinstance(document, list) else [document]:
            records += _unwrap(item, place) if is_whole or (isinstance(item, dict) and _holder(item)) else [item]
    is_trace = any(isinstance(record, dict) and {"ph", "ts"} <= record.keys() for record in records[:100])
    return records if all(isinstance(record, dict) for record in records) and not is_trace else []


def _holder(document: dict[str, Any]) -> str | None:
    if list not in map(type, document.values()):
        return None
    lists = (key for key in _HOLDERS if isinstance(document.get(key), list))
    return next((key for key in lists if document[key] and all(isinstance(one, dict) for one in document[key])), None)


def _unwrap(document: dict[str, Any], place: str) -> list[Any]:
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in document["data"]]
    if key := _holder(document):
        outer = dict(_flatten({name: one for name, one in document.items() if name not in (key, "schema")}))
        shared = {name: one for name, one in outer.items() if isinstance(one, str) or is_setting(name)}
        if unused := list(outer.keys() - shared.keys()):
            if _fractions([outer[name] for name in unused]) > max(_fractions(document[key]), 10):
                raise InputError(f'{place}: most of its numbers lie outside "{key}". Save them as a table.')
            note(f'{place}: of what stands beside "{key}", did not use {", ".join(sorted(unused)[:10])}.')
        return [shared | record for record in document[key]]
    if not any(is_measured(name) for name, _ in _flatten(document)) and not any(map(is_measured, document)):
        return []  # Settings of some kind: a lone object with numbers in it is not yet a result.
    if all(isinstance(one, dict) and "0" in one for one in values):
        return [{name: cells.get(row) for name, cells in document.items()} for row in values[0]]
    if all(isinstance(one, list) and len(one) == len(values[0]) for one in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if (
        all(isinstance(one, dict) for one in values)
        and not _GROUPS & document.keys()
        and not any(map(is_measured, document))
    ):
        return [{"": name} | record for name, record in document.items()]
    return [document]


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif key in ("tags", "context") and not prefix:
            yield key, json.dumps(value, default=str)
        else:
            plain = key in _GROUPS and not prefix and not value.keys() & record.keys()
            yield from _flatten(value, "" if plain else f"{prefix}{key}.")


def record_table(records: list[dict[str, Any]], place: str, options: Options = _DEFAULTS) -> Table:
    """A table with a column for each key. Nested keys are joined by dots, and a list of measurements is samples."""
    if any(isinstance(value, dict) for record in records for value in record.values()):
        records = [dict(_flatten(record)) for record in records]
    names = dict.fromkeys(name for record in records for name in record)
    check_cells(len(records), len(names), place)
    cells: dict[str, list[Any]] = {name: [record.get(name) for record in records] for name in names}
    lists = {name for name, column in cells.items() if list in set(map(type, column))}
    measured, tags = set(map(key_of, options.metric_columns)), set(map(key_of, options.tag_columns))
    listed = {
        name
        for name in lists
        if (is_measured(name) or key_of(name) in measured) and all(map(_are_samples, cells[name]))
    }
    kept = sum(_fractions(cells[name]) for name in cells.keys() - (lists - listed)) if lists - listed else 0
    for name in sorted(lists - listed):
        nested = any(isinstance(cell, list) and dict in map(type, cell) for cell in cells[name])
        if not measured and key_of(name) not in tags and _fractions(cells[name]) > (kept if nested else 0):
            raise InputError(
                f'{place}: "{short(name)}" holds measurements in a layout that is no table. If it is a flat list of '
                "samples, name it in --metric-columns. Otherwise save a table with a row for each measurement."
            )
        if nested:
            warn(f'{place}: skipped "{short(name)}", which holds records within the records.')
            del cells[name]
            continue
        cells[name] = [json.dumps(cell, default=str) if isinstance(cell, list) else cell for cell in cells[name]]
    if not listed:
        return Table(place, [Column.of(name, column) for name, column in cells.items()], range(1, len(records) + 1))

    for name in listed:
        cells[name] = [cell if isinstance(cell, list) else [cell] for cell in cells[name]]
    sizes = [max(1, *map(len, row)) for row in zip(*(cells[name] for name in listed), strict=True)]
    check_cells(sum(sizes), len(cells), place)
    owners = np.repeat(np.arange(len(records)), sizes)
    columns = []
    for name, column in cells.items():
        if name in listed:
            padded = (cell + [None] * (size - len(cell)) for cell, size in zip(column, sizes, strict=True))
            columns.append(Column.of(name, [sample for cell in padded for sample in cell]))
            columns[-1].listed = True
        else:
            columns.append(Column.of(name, [column[owner] for owner in owners.tolist()]))
    return Table(place, columns, (owners + 1).tolist(), records=owners)


def _fractions(value: Any) -> int:
    """How many numbers that are not whole, and so most likely measured, a piece of JSON holds."""
    if isinstance(value, list | dict):
        return sum(map(_fractions, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and value % 1 > 0


def _are_samples(cell: Any) -> bool:
    return not isinstance(cell, list) or all(type(sample) in (int, float, type(None)) for sample in cell)


def parquet_table(data: bytes, place: str, options: Options) -> Table | pd.DataFrame:
    """The table in a Parquet file. A saved results table needs no interpreting, and comes back as a frame."""
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(data))
        about = file.metadata
        stored = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        check_size(stored, place)
        check_cells(about.num_rows, 1, place)
        table = file.read()
        if set(COLUMNS) <= set(table.column_names):
            return table.select(COLUMNS).to_pandas(ignore_metadata=True)
        check_cells(table.num_rows, table.num_columns, place)
        if any(pa.types.is_nested(kind) for kind in table.schema.types):
            return record_table(table.to_pylist(), place, options)
        table.validate(full=True)
        frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{place}: cannot be read as Parquet ({str(error)[:150]}). Check that it is whole.") from error
    return frame_table(frame, place)
