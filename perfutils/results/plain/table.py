"""A table with named columns, wherever it came from. Each distinct cell is kept, and so parsed, only once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perfutils.errors import InputError
from perfutils.results.plain.cells import text_of


@dataclass(frozen=True)
class Options:
    """How the user settled what a plain table leaves open."""

    day_first: bool | None = None
    decimal_comma: bool | None = None
    tag_columns: tuple[str, ...] = ()
    metric_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, day_first: bool, month_first: bool, decimal_comma: bool | None, *columns: Iterable[str]) -> "Options":
        """From the flags of these names. `columns` are the tag columns, then the metric columns."""
        if day_first and month_first:
            raise InputError("--day-first and --month-first contradict each other. Pass one.")
        return cls(day_first if day_first or month_first else None, decimal_comma, *map(tuple, columns))


@dataclass(eq=False)
class Column:
    name: str
    distinct: pa.Array  # Each cell's text, once.
    codes: np.ndarray  # For each row, its cell's position in `distinct`.
    typed: np.ndarray | None = None  # The rows whose file holds a number, not text: there 1.234 is never a thousand.
    listed: bool = False  # Its cells came from lists of samples.

    @classmethod
    def of(cls, name: str, cells: Sequence[Any] | pa.Array, typed: np.ndarray | None = None) -> "Column":
        texts, typed = (cells, typed) if isinstance(cells, pa.Array) else as_texts(cells)
        coded = texts.dictionary_encode()
        return cls(name, coded.dictionary, coded.indices.to_numpy(), typed)

    @classmethod
    def constant(cls, text: str, rows: int) -> "Column":
        return cls("", as_texts([text])[0], np.zeros(rows, np.int8))

    @cached_property
    def texts(self) -> list[str]:
        """The distinct cells, tidied. Measurements and times have too many for this: see `text` and `matching`."""
        return list(map(text_of, self.distinct.to_pylist()))

    def text(self, position: int) -> str:
        return text_of(self.distinct[position].as_py())

    def matching(self, pattern: str) -> np.ndarray:
        """For each distinct cell, whether all of it matches `pattern`."""
        return pc.match_substring_regex(self.distinct, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)

    def among(self, chosen: np.ndarray) -> dict[int, str]:
        """The positions and tidy texts of the distinct cells for which `chosen` is true."""
        texts = self.distinct.filter(chosen).to_pylist()
        return dict(zip(np.flatnonzero(chosen).tolist(), map(text_of, texts), strict=True))

    def mapped(self, convert: Callable[[str], Any], dtype: Any = object) -> np.ndarray:
        """`convert` of each row's text."""
        return np.array(list(map(convert, self.texts)), dtype)[self.codes]

    def rewritten(self, convert: Callable[[str], str]) -> "Column":
        """This column with `convert` of each text. Texts that become equal get one code."""
        texts = Column.of(self.name, list(map(convert, self.texts)))
        return Column(self.name, texts.distinct, texts.codes[self.codes])


def as_texts(cells: Sequence[Any]) -> tuple[pa.Array, np.ndarray]:
    """Cells of any type as text, and which of them were not text."""
    typed = np.fromiter((not isinstance(cell, str) for cell in cells), bool, len(cells))
    texts = [cell.encode(errors="replace") if isinstance(cell, str) else text_of(cell) for cell in cells]
    return pa.array(texts, pa.large_string()), typed


@dataclass
class Table:
    place: str
    columns: list[Column]
    lines: Sequence[int] | np.ndarray  # Where each row stands in the file.
    line_word: str = "record"
    above: Sequence[Sequence[str]] = ()  # The rows above the header.
    sheet: str = ""
    separator: str = ""
    labels: dict[str, str] = field(default_factory=dict)  # True of every row, unless a column says otherwise.
    records: np.ndarray | None = None  # Where lists of samples were spread over rows, each row's record.
    files: Column | None = None  # Where like files are read as one table, each row's source.

    def cell(self, column: Column, position: int) -> str:
        """Where the distinct cell at `position` first stands, for a message."""
        row = int(np.argmax(column.codes == position))
        return f'{self.place}, {self.line_word} {self.lines[row]}, column "{short(column.name)}"'


def combine(*codes: np.ndarray) -> np.ndarray:
    """A number per row that is equal where all of `codes` are, counting from 0 in order of first appearance."""
    ids = np.zeros(len(codes[0]), np.int64)
    for one in codes:
        if (one != one[:1]).any():
            numbered, distinct = pd.factorize(one)
            ids = pd.factorize(ids * len(distinct) + numbered)[0] if ids.any() else numbered
    return ids


def short(text: str, width: int = 60) -> str:
    """Users' text on one bounded line, for a message."""
    line = "".join(letter if letter.isprintable() else " " for letter in text[: width + 1])
    return line if len(line) <= width else line[: width - 1] + "…"
