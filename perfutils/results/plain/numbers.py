"""A column of numbers. The column, and then the whole table, decides whether 1,234 is about one or a thousand."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from perfutils.errors import InputError
from perfutils.notes import warn
from perfutils.results.plain.cells import Number, is_nothing, number_of
from perfutils.results.plain.table import Column, Table, short
from perfutils.results.units import is_unit

FAILURE = re.compile(
    r"(fail|err|time.?d?.?out|crash|oom|out.of.memory|abort|kill|segfault|exception|dnf|unsupported|not.supported).*"
    r"|[-+]?(nan|inf|infinity|∞)|#[A-Z/0]+[!?]",
    re.IGNORECASE | re.DOTALL,
)
BARE = r"-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_AMBIGUOUS = r"-?[1-9]\d{0,2}[.,]\d{3}"


@dataclass
class Numbers:
    """What each distinct cell of a column holds. The values are NaN where it holds no number."""

    with_point: np.ndarray
    with_comma: np.ndarray
    marks: set[str]  # The decimal marks that the cells prove.
    units: list[str]  # Empty when no cell has one.
    words: dict[int, str]  # Cells with text in place of a number.

    @property
    def count(self) -> int:
        return int(np.isfinite(self.with_point).sum())

    @property
    def whole(self) -> bool:
        return not (self.with_point[np.isfinite(self.with_point)] % 1).any()


def numbers_in(column: Column) -> Numbers:
    """Bare numbers are read all at once, and any other spelling by `number_of`."""
    bare, typed = column.matching(BARE), np.zeros(len(column.distinct), bool)
    if column.typed is not None:
        typed[column.codes[column.typed]] = True
    digits = pc.replace_substring(pc.if_else(bare, column.distinct, "nan"), ",", ".")
    values = digits.cast("float64").to_numpy()
    bare = np.isfinite(values)
    values = np.where(bare, values, np.nan)
    ambiguous = column.matching(_AMBIGUOUS) & ~typed
    has = {mark: pc.match_substring(column.distinct, mark).to_numpy(zero_copy_only=False) for mark in ".,"}
    thousands = np.round(np.where(ambiguous, values, 0) * 1000)
    with_point, with_comma = (np.where(ambiguous & has[mark], thousands, values) for mark in ",.")
    marks = {mark for mark in ".," if (has[mark] & bare & ~ambiguous & ~typed).any()}

    others, words, units = column.among(~bare), {}, {}
    cells = _with_known_units(list(map(number_of, others.values())), bool(bare.any()))
    for (position, text), cell in zip(others.items(), cells, strict=True):
        if cell:
            with_point[position], with_comma[position], units[position], mark = cell
            marks |= set(mark)
        elif not is_nothing(text):
            words[position] = text
    spelled = [units.get(position, "") for position in range(len(bare))] if any(units.values()) else []
    return Numbers(with_point, with_comma, marks, spelled, words)


def _with_known_units(cells: list[Number | None], has_bare: bool) -> list[Number | None]:
    """Leave out the likes of 7B, 4bit and 1080p, which are names. 1.5x and "2.5 laps" are numbers in any unit."""
    units = {cell.unit for cell in cells if cell and cell.unit}
    spelled = {unit: "mins" if unit == "min" else unit for unit in units if is_unit(unit) or unit == "min"} | {"": ""}
    found = list(filter(None, cells))
    if units <= set("KMBTkmb"):
        spelled = {"": ""}
    elif len(units) == 1 and not has_bare and all(one.unit for one in found) and any(one[0] % 1 for one in found):
        spelled = {unit: unit for unit in units} | spelled
    return [
        cell._replace(unit=spelled[cell.unit]) if cell and cell.unit in spelled and abs(cell[0]) < np.inf else None
        for cell in cells
    ]


def settle(table: Table, columns: dict[Column, Numbers], decimal_comma: bool | None) -> dict[Column, np.ndarray]:
    """The value of each distinct cell. The decimal mark is the column's own, else the user's, else the table's."""
    ambiguous = {column: np.flatnonzero(abs(one.with_point - one.with_comma) > 0) for column, one in columns.items()}
    proven = {mark for one in columns.values() for mark in one.marks}
    written = {mark for column, cells in ambiguous.items() for mark in ".," if _holds(column, cells, mark)}
    asked = set() if decimal_comma is None else {"," if decimal_comma else "."}
    values = {}
    for column, numbers in columns.items():
        evidence = next((marks for marks in (numbers.marks, asked) if len(marks) == 1), proven) or {"."}
        is_open = len(evidence) > 1 or not (numbers.marks or asked or proven)
        if len(ambiguous[column]) and is_open:
            evidence = {_guess(table, column, numbers, int(ambiguous[column][0]), written | proven, bool(proven))}
        values[column] = numbers.with_comma if evidence == {","} else numbers.with_point
    return values


def _holds(column: Column, cells: np.ndarray, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(column.distinct.take(cells), mark)).as_py())


def _guess(table: Table, column: Column, numbers: Numbers, cell: int, marks: set[str], conflict: bool) -> str:
    """The decimal mark where no number proves one. Spreadsheets write semicolons where decimals have commas."""
    if marks == {"."} and table.separator != ";":
        return "."
    place, text = table.cell(column, cell), short(column.text(cell))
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
