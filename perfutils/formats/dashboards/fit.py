"""Rows of text in the columns and types of a Kusto table. A cell that does not fit is refused, never left null."""

import json
import re
import uuid
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from perfutils.errors import InputError
from perfutils.formats.base import Options
from perfutils.formats.dashboards.rows import Rows
from perfutils.results.plain.cells import is_nothing
from perfutils.results.plain.dates import read_times
from perfutils.results.plain.numbers import numbers_in, settle
from perfutils.results.plain.table import Column, Table, short
from perfutils.results.times import parse_datetime

_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
_TRUTH = {"true": True, "1": True, "1.0": True, "yes": True, "false": False, "0": False, "0.0": False, "no": False}


def fit(rows: Rows, table: str, schema: Mapping[str, str], options: Options, by_position: bool = False) -> pa.Table:
    """`rows` as the table takes them. `schema` gives each column's Kusto type, in the table's order."""
    columns = [Column.of(name, rows.columns[name]) for name in _match(rows, table, schema, by_position)]
    cells = Table(rows.place, columns, rows.lines, rows.line_word, separator=rows.separator)
    kinds = dict(zip(columns, schema.values(), strict=True))
    numbers = {column: numbers_in(column) for column, kind in kinds.items() if kind in ("real", "long", "int")}
    values = settle(cells, numbers, options.decimal_comma)
    for column, found in numbers.items():
        if found.units:  # The table's unit is unknown, so "2.5 ms" is no number.
            values[column] = np.where(np.array(found.units) == "", values[column], np.nan)
    arrays = [_convert(cells, column, kind, values.get(column, np.empty(0)), options) for column, kind in kinds.items()]
    return pa.table(arrays, names=list(schema))


def _match(rows: Rows, table: str, schema: Mapping[str, str], by_position: bool) -> list[str]:
    """For each of the table's columns, which of ours fills it."""
    ours, theirs = list(rows.columns), list(schema)
    if set(ours) == set(theirs):
        return theirs
    if by_position and len(ours) == len(theirs):
        return ours
    advice = "Rename the columns, or pass --by-position" if len(ours) == len(theirs) else "Make the two lists agree"
    raise InputError(
        f"{rows.place}: the columns do not match the table {table}. {advice}.\n"
        f"  to upload ({len(ours)}): {', '.join(map(short, ours))}\n  the table ({len(theirs)}): {', '.join(theirs)}"
    )


def _convert(table: Table, column: Column, kind: str, numbers: np.ndarray, options: Options) -> pa.Array:
    """One column. If it is numeric, `numbers` has each distinct cell's number, or NaN."""

    def each(convert: Callable[[int, str], Any], arrow_type: pa.DataType) -> pa.Array:
        values = []
        for position, text in enumerate(column.texts):
            try:
                values.append(None if is_nothing(text) else convert(position, text))
            except (ValueError, LookupError, ArithmeticError, RecursionError):
                raise InputError(
                    f'{table.cell(column, position)}: "{short(text)}" does not fit a column of type {kind}. '
                    "Correct the cell, or leave it empty."
                ) from None
        return pa.array(values, arrow_type).take(column.codes)

    if kind == "string":
        return pa.array(column.distinct, pa.string()).take(column.codes)
    if kind == "bool":
        return each(lambda _, text: _TRUTH[text.lower()], pa.bool_())
    if kind == "datetime":
        each(
            lambda _, text: _demand(parse_datetime(text) or parse_datetime(text, day_first=False)),
            pa.timestamp("us", "UTC"),
        )
        return pa.array(read_times(table, column, options.day_first), pa.timestamp("us", "UTC"), from_pandas=True)
    if kind in _CHECKED_TEXT:
        return each(lambda _, text: _CHECKED_TEXT[kind](text), pa.string())

    def real(position: int, text: str) -> float:
        if _NOT_FINITE.fullmatch(text):
            return float(text)
        _demand(np.isfinite(numbers[position]))
        return float(numbers[position])

    def whole(position: int, text: str) -> int | None:
        if text.lower() == "nan":
            return None
        number = int(text) if re.fullmatch(r"[-+]?\d+", text) else real(position, text)
        _demand(number == int(number) and abs(number) < (2**63 if kind == "long" else 2**31))
        return int(number)

    return each(real, pa.float64()) if kind == "real" else each(whole, pa.int64() if kind == "long" else pa.int32())


def _demand(value: Any) -> Any:
    if not value:
        raise ValueError
    return value


def _dynamic(text: str) -> str:
    """As in a CSV file that Kusto reads: JSON stays JSON, and anything else is a string."""
    try:
        return json.dumps(json.loads(text), allow_nan=False)
    except ValueError:
        return json.dumps(text)


# These travel as text, which the service would turn into null if it could not read it.
_CHECKED_TEXT: dict[str, Callable[[str], str]] = {
    "dynamic": _dynamic,
    "guid": lambda text: str(uuid.UUID(text)),
    "decimal": lambda text: _demand(Decimal(text).is_finite()) and str(Decimal(text)),
    "timespan": lambda text: _demand(re.fullmatch(r"-?(\d+\.)?([01]?\d|2[0-3])(:[0-5]\d){2}(\.\d{1,7})?", text))[0],
}
