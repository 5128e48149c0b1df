"""A table with named columns, wherever it came from. Each distinct cell is kept, and so parsed, only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.files import MAX_BYTES
from perfutils.formats.tables.cells import text_of


@dataclass(eq=False)
class Column:
    name: str
    distinct: list[Any]
    codes: np.ndarray  # For each row, its cell's position in `distinct`.
    listed: bool = False  # Its cells came from lists of samples.

    @classmethod
    def of(cls, name: str, cells: Sequence[Any]) -> "Column":
        positions = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
        return cls(name, list(positions), np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells)))

    @classmethod
    def constant(cls, text: str, rows: int) -> "Column":
        return cls("", [text], np.zeros(rows, np.intp))

    @cached_property
    def texts(self) -> list[str]:
        """The distinct cells, as text."""
        return [text_of(cell) for cell in self.distinct]

    def spread(self, values: Sequence[Any] | np.ndarray, dtype: Any = object) -> np.ndarray:
        """From a value for each distinct cell to a value for each row."""
        return np.asarray(values, dtype)[self.codes]

    def mapped(self, convert: Callable[[str], Any], dtype: Any = object) -> np.ndarray:
        """`convert` of each row's text."""
        return self.spread([convert(text) for text in self.texts], dtype)


@dataclass
class Table:
    place: str
    columns: list[Column]
    lines: Sequence[int]  # Where each row stands in the file.
    line_word: str = "record"
    above: Sequence[Sequence[Any]] = ()  # The rows above the header.
    sheet: str = ""
    separator: str = ""
    labels: dict[str, str] = field(default_factory=dict)  # True of every row, unless a column says otherwise.
    records: np.ndarray | None = None  # Where lists of samples were spread over rows, each row's record.

    def cell(self, column: Column, position: int) -> str:
        """Where the distinct cell at `position` first stands, for a message."""
        row = int(np.argmax(column.codes == position))
        return f'{self.place}, {self.line_word} {self.lines[row]}, column "{short(column.name)}"'


def check_cells(rows: int, columns: int, place: str) -> None:
    """Refuse a table that is small only because most of its cells are left out."""
    if rows * columns > MAX_BYTES // 8:
        raise InputError(
            f"{place}: {rows:,} rows by {columns:,} columns is over the limit of 1 GiB in memory. Split it."
        )


def combine(*codes: np.ndarray) -> np.ndarray:
    """A number per row that is equal where all of `codes` are, counting from 0 in order of first appearance."""
    ids = np.zeros(len(codes[0]), np.int64)
    for one in codes:
        if (one != one[:1]).any():
            numbered, distinct = pd.factorize(one)
            ids = pd.factorize(ids * len(distinct) + numbered)[0]
    return ids


def short(text: str, width: int = 60) -> str:
    """Users' text on one bounded line, for a message."""
    line = "".join(letter if letter.isprintable() else " " for letter in text[: width + 1])
    return line if len(line) <= width else line[: width - 1] + "…"
