"""A column of numbers. The column, and then the whole table, decides whether 1,234 is about one or a thousand."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from perfutils.errors import InputError
from perfutils.formats.tables.cells import Number, is_nothing, number_of
from perfutils.formats.tables.table import Column, Table, short
from perfutils.notes import warn
from perfutils.results.units import is_unit

FAILURE = re.compile(
    r"(fail|err|time.?d?.?out|crash|oom|out.of.memory|abort|kill|segfault|exception|dnf|unsupported|not.supported).*"
    r"|[-+]?(nan|inf|infinity|∞)|#[A-Z/0]+[!?]",
    re.IGNORECASE | re.DOTALL,
)
_NOT_PLAIN = re.compile(r"[^0-9.eE+\n-]")
_PROVES_POINT = re.compile(r"\.(?!\d{3}$)|^[-+]?(0|\d{4,})?\.", re.MULTILINE)


@dataclass
class Numbers:
    """What each distinct cell of a column holds. The values are NaN where it holds no number."""

    with_point: np.ndarray
    with_comma: np.ndarray
    marks: set[str] = field(default_factory=set)  # The decimal marks that the cells prove.
    units: list[str] = field(default_factory=list)  # Empty when no cell has one.
    words: list[int] = field(default_factory=list)  # Cells with text in place of a number.

    @property
    def count(self) -> int:
        return int(np.isfinite(self.with_point).sum())

    @property
    def whole(self) -> bool:
        return not (self.with_point[np.isfinite(self.with_point)] % 1).any()


def numbers_in(column: Column) -> Numbers:
    numbers = _plain(column)
    if numbers is not None and not np.isinf(numbers.with_point).any():
        return numbers
    cells = _with_known_units([number_of(cell) for cell in column.distinct])
    found = [cell or Number(np.nan, np.nan) for cell in cells]
    units = [one.unit for one in found]
    return Numbers(
        np.array([one.with_point for one in found]),
        np.array([one.with_comma for one in found]),
        {one.mark for one in found} - {""},
        units if any(units) else [],
        [n for n, cell in enumerate(cells) if cell is None and not is_nothing(column.texts[n])],
    )


def _plain(column: Column) -> Numbers | None:
    """The quick way, for a column in which every cell is empty or a number as programs write them."""
    kinds = {type(cell) for cell in column.distinct if cell != ""}
    with suppress(ValueError, OverflowError):
        marks = set()
        if kinds == {str}:
            text = "\n".join(column.distinct)
            marks = {"."} if _PROVES_POINT.search(text) else set()
            if _NOT_PLAIN.search(text) or ("." in text and not marks):
                return None
        elif not kinds <= {float, int, type(None)}:
            return None
        values = np.array([None if cell == "" else cell for cell in column.distinct], np.float64)
        return Numbers(values, values, marks)
    return None


def _with_known_units(cells: list[Number | None]) -> list[Number | None]:
    """Leave out the likes of 7B, 4bit and 1080p, which are names. 1.5x and "2.5 laps" are numbers in any unit."""
    units = {cell.unit for cell in cells if cell and cell.unit}
    spelled = {unit: "mins" if unit == "min" else unit for unit in units if is_unit(unit) or unit == "min"} | {"": ""}
    if units <= set("KMBTkmb"):
        spelled = {"": ""}
    elif (
        len(units) == 1 and all(cell.unit for cell in cells if cell) and any(one.with_point % 1 for one in cells if one)
    ):
        spelled = {unit: unit for unit in units} | spelled
    return [
        cell._replace(unit=spelled[cell.unit]) if cell and cell.unit in spelled and abs(cell[0]) < np.inf else None
        for cell in cells
    ]


def settle(table: Table, columns: dict[Column, Numbers], decimal_comma: bool | None) -> dict[Column, np.ndarray]:
    """The value of each distinct cell. The decimal mark is the column's own, else the user's, else the table's."""
    doubts = {column: np.flatnonzero(abs(one.with_point - one.with_comma) > 0) for column, one in columns.items()}
    proven = {mark for one in columns.values() for mark in one.marks}
    written = {mark for column, cells in doubts.items() for n in cells for mark in ".," if mark in column.texts[n]}
    asked = set() if decimal_comma is None else {",."[not decimal_comma]}
    values = {}
    for column, numbers in columns.items():
        evidence = next((marks for marks in (numbers.marks, asked) if len(marks) == 1), proven) or {"."}
        is_open = len(evidence) > 1 or not (numbers.marks or asked or proven)
        if len(doubts[column]) and is_open:
            evidence = {_guess(table, column, numbers, int(doubts[column][0]), written | proven, bool(proven))}
        values[column] = numbers.with_comma if evidence == {","} else numbers.with_point
    return values


def _guess(table: Table, column: Column, numbers: Numbers, cell: int, marks: set[str], conflict: bool) -> str:
    """The decimal mark where no number proves one. Spreadsheets write semicolons where decimals have commas."""
    if marks == {"."} and table.separator != ";":
        return "."
    place, text = table.cell(column, cell), short(column.texts[cell])
    point, comma = numbers.with_point[cell], numbers.with_comma[cell]
    if conflict or table.separator not in (",", ";"):
        raise InputError(
            f"{place}: {text} could be {comma:g} or {point:g}. Pass --decimal-comma or --no-decimal-comma."
        )
    if table.separator == ";" and "," in marks:
        warn(f"{place}: read {text} as {comma:g}. If it means {point:g}, pass --no-decimal-comma.")
        return ","
    warn(f"{place}: read {text} as {point:g}. If it means {comma:g}, pass --decimal-comma.")
    return "."
