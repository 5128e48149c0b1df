"""A table of text, and reading one from a CSV file."""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TextIO

from perfutils.errors import InputError
from perfutils.files import Source, locate, read_bytes
from perfutils.formats.base import File
from perfutils.formats.tables.grid import csv_grid


@dataclass(frozen=True)
class Rows:
    """A table of text, by column, and where it came from."""

    place: str
    columns: dict[str, Sequence[str]]
    lines: Sequence[int]  # For messages: each row's line in the file, or its number.
    line_word: str = "row"
    separator: str = ","

    @classmethod
    def of(cls, place: str, names: Sequence[str], rows: Iterable[Sequence[str]]) -> Self:
        listed = list(rows)
        cells = zip(*listed, strict=True) if listed else [()] * len(names)
        return cls(place, dict(zip(names, cells, strict=True)), range(1, len(listed) + 1))

    def __len__(self) -> int:
        return len(self.lines)

    def with_cells(self, cells: Mapping[str, str]) -> Self:
        """These rows with the same text all down each named column. A new column goes last."""
        return replace(self, columns=self.columns | {name: [text] * len(self) for name, text in cells.items()})

    def write(self, file: TextIO, limit: int | None = None) -> None:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(self.columns)
        writer.writerows(zip(*(cells[:limit] for cells in self.columns.values()), strict=True))


def read_csv(path: Source) -> Rows:
    """Every row under the first, which is the header. Nothing is taken for a title, a comment or a total."""
    text = File(locate(path), read_bytes(path)).text
    if not text or "\0" in text[:4096]:
        raise InputError(f"{path}: is not a CSV file. Save it as CSV.")
    grid = csv_grid(text, str(path))
    filled = [(line, row) for line, row in zip(grid.lines, grid.rows, strict=True) if any(map(str.strip, row))]
    if not filled:
        raise InputError(f"{path}: has no header. Name the columns in its first line.")
    (_, header), *body = filled
    names = [name.strip() or f"Unnamed: {number}" for number, name in enumerate(header)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{path}: the header names {name!r} {count} times. Give each column its own name.")
    for line, row in body:
        if len(row) < len(names) or any(map(str.strip, row[len(names) :])):
            raise InputError(
                f"{path}, line {line}: has {len(row)} cells under a header of {len(names)}. Check that the file is "
                f'whole, and that any cell that holds "{grid.separator}" is in quotes.'
            )
    rows = Rows.of(str(path), names, (row[: len(names)] for _, row in body))
    return replace(rows, lines=[line for line, _ in body], line_word="line", separator=grid.separator)
