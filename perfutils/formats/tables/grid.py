"""Delimited text and workbooks as rows of cells, before anything is known of what the cells mean."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from perfutils.errors import InputError
from perfutils.files import MAX_BYTES, check_size
from perfutils.notes import note, warn
from perfutils.results.plain.table import Column, as_texts

_SEPARATORS = "\t;,|"
_END = '"\0"'  # A last line, which is a row of its own unless a quote was left open.
_CELL_NAME = re.compile(rb"""[\s:]r\s*=\s*["']([A-Za-z]+)(\d+)["']""")
_FAR_CELL = re.compile(rb"""r\s*=\s*["'](?:[A-Za-z]{2,}\d|[A-Za-z]\d{7})""")
_VALUELESS_CELL = re.compile(rb"""t=["']e["']|</f>(?:<v ?/>|<v></v>|</c>)""")
_MAX_CELLS = MAX_BYTES // 32  # The workbook library takes 32 bytes for each cell of a sheet's outline, even if empty.


@dataclass
class Rows:
    """Rows of text of any lengths, kept as one array of cells. A row becomes a tuple only when it is asked for."""

    cells: pa.Array
    widths: np.ndarray
    typed: np.ndarray | None = None  # The cells that a workbook holds as numbers or dates.

    def __post_init__(self) -> None:
        self.starts = np.cumsum(self.widths) - self.widths

    def __len__(self) -> int:
        return len(self.widths)

    def __getitem__(self, row: int) -> tuple[str, ...]:
        return tuple(self.cells.slice(self.starts[row], self.widths[row]).to_pylist())

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return map(self.__getitem__, range(len(self)))

    @cached_property
    def filled(self) -> np.ndarray:
        """For each row, whether any of its cells holds something."""
        ends = np.frombuffer(self.cells.buffers()[1], np.int64)
        return ends[self.starts + self.widths] > ends[self.starts]

    def at(self, position: int, rows: np.ndarray) -> pa.Array:
        """The cell at `position` of each of `rows`, or "" where a row is too short."""
        places = pa.array(self.starts[rows] + position, mask=self.widths[rows] <= position)
        return self.cells.take(places).fill_null("")

    def column(self, name: str, position: int, rows: np.ndarray) -> Column:
        typed = None if self.typed is None else self.typed[self.starts[rows] + position]
        return Column.of(name, self.at(position, rows), typed)


@dataclass
class Grid:
    place: str
    rows: Rows
    lines: np.ndarray  # The line, or the sheet's row, on which each row starts.
    separator: str = ""
    sheet: str = ""
    cut: bool = False  # The text stops with no line end.

    @cached_property
    def repeated(self) -> set[str]:
        """The cells that start more than one row."""
        first = self.rows.column("", 0, np.arange(len(self.rows)))
        return set(first.distinct.filter(np.bincount(first.codes) > 1).to_pylist())


def check_cells(rows: int, columns: int, place: str) -> None:
    """Refuse a table that is small only because most of its cells are left out."""
    if rows * columns > MAX_BYTES // 8:
        raise InputError(
            f"{place}: a table of {rows * columns:,} cells or more is over the limit of 1 GiB in memory. Split it."
        )


def csv_grid(text: str, place: str) -> Grid:
    """The rows of delimited text, whatever its separator and line ends. An empty line is an empty row."""
    text = text.lstrip("\ufeff").replace("\0", "")
    data = text.encode(errors="replace")
    stream = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    batch: list[list[str]] = []
    separator = ""
    start = 0
    while True:  # Opening lines that are not delimited.
        line = stream.readline()
        if hint := re.fullmatch(r'"?sep=([^"\r\n])"?[,; \t]*[\r\n]*', line, re.IGNORECASE):
            separator = hint[1]
            batch.append([])
        elif line.startswith(("```", '{"', "# ")) and not re.match(r"# [^,;\t]{0,24}[,;\t]", line):
            batch.append([line.strip()])
        else:
            break
        start += len(line)
    separator = separator or _find_separator(text[start : start + 100_000])
    if not batch and (rows := _plain_rows(data, separator)):
        return Grid(place, rows, np.arange(1, len(rows) + 1), separator, cut=not text.endswith("\n"))
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(chain([line], stream, [_END]), delimiter=separator, skipinitialspace=True)
    batches, opening = [], len(batch)
    while batch := batch + list(islice(reader, 500)):  # So few that the garbage collector leaves them alone.
        batches.append(pa.array(batch, pa.large_list(pa.large_string())))
        batch = []
    listed = pa.concat_arrays(batches)
    del batches, stream
    rows = Rows(listed.values, listed.value_lengths().to_numpy())
    lines = np.arange(1, len(rows) + 1)
    if opening + reader.line_num > len(rows):
        breaks = np.append(0, pc.count_substring_regex(rows.cells, "\r\n?|\n")).cumsum()
        lines += breaks[rows.starts]
    if rows[-1] != ("\0",):
        raise InputError(f"{place}, line {lines[-1]}: a quote opens here and never closes. Close it, or remove it.")
    return Grid(place, Rows(rows.cells, rows.widths[:-1]), lines[:-1], separator, cut=not text.endswith(("\n", "\r")))


def _plain_rows(data: bytes, separator: str) -> Rows | None:
    """The rows of text that needs only splitting, which Arrow does many times as fast as the csv module."""
    if any(mark in data for mark in (b'"', b"\r", b"\n\n", b"\n ", separator.encode() + b" ")) or data[:1] in b" \n":
        return None
    lines = pc.split_pattern(pa.array([data.removesuffix(b"\n")], pa.large_binary()), "\n").values
    cells = pc.split_pattern(lines.cast(pa.large_string()), separator)
    return Rows(cells.values, cells.value_lengths().to_numpy())


def _find_separator(text: str) -> str:
    """The separator that gives the most lines the width of a line of words, which would be their header."""

    def score(separator: str) -> tuple[int, int]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        rows = [row for row in islice(reader, 200) if len(row) > 1]
        widths = Counter(map(len, rows))
        headed = {len(row) for row in rows[:50] if not any(re.fullmatch(r"[-+\d.,\s]*\d\s*", cell) for cell in row)}
        # With a wrong separator, numbers stay glued to their neighbours by the right one.
        glued = sum(bool(re.search(r"[\t;|]\s*\d|\d\s*[\t;|]", cell)) for row in rows for cell in row) > len(rows) / 2
        return max(((widths[width] * (1 if glued else 2), width) for width in headed), default=(0, 0))

    csv.field_size_limit(MAX_BYTES)
    scores = {separator: score(separator) for separator in _SEPARATORS if separator in text}
    best = max(scores, key=scores.__getitem__, default=",")
    if scores and scores[best][0] == 0:  # One column, whose commas are decimal marks; or no header at all.
        return ";" if best == "," and "," not in text.strip().splitlines()[0] else best
    return best


def sheet_grids(data: bytes, place: str) -> Iterator[Grid]:
    """The visible sheets of a workbook (xlsx, xlsb, xls or ods). A merged cell's value fills its first column."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        percents = _percent_cells(data) if data.startswith(b"PK") and _inspect(data, place) else {}
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for index, about in enumerate(book.sheets_metadata):
            if about.visible != SheetVisibleEnum.Visible:
                note(f'{place}: passed over the hidden sheet "{about.name}".')
            elif about.typ == SheetTypeEnum.WorkSheet:
                sheet = book.get_sheet_by_index(index)
                rows: list[list[Any]] = sheet.to_python()
                top, left = sheet.start or (0, 0)
                for row, column in percents.get(about.name, ()):
                    rows[row - top][column - left] = f"{100 * rows[row - top][column - left]:.12g}%"
                for (first, column), (last, _) in sheet.merged_cell_ranges or ():
                    if top <= first < top + len(rows) and left <= column < left + len(rows[0]):
                        _fill_down(rows[first - top : last - top + 1], column - left)
                rows = [row if row.count("") < len(row) else [] for row in rows]
                cells, typed = as_texts(list(chain.from_iterable(rows)))
                texts = Rows(cells, np.array(list(map(len, rows)), np.int64), typed)
                yield Grid(f'{place}, sheet "{about.name}"', texts, np.arange(len(rows)) + top + 1, sheet=about.name)
    except (InputError, MemoryError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # A panic in the workbook library is no Exception.
        raise InputError(
            f"{place}: cannot be read as a workbook ({error}). If it opens in Excel, save it again with no password."
        ) from error


def _fill_down(rows: list[list[Any]], column: int) -> None:
    """Repeat a merged label. A merged number stays single, since it may be one measurement."""
    if rows and not (isinstance(rows[0][column], float) and rows[0][column] % 1):
        for row in rows[1:]:
            row[column] = rows[0][column]


def _percent_cells(data: bytes) -> dict[str, list[tuple[int, int]]]:
    """For each sheet, the row and column of every number that shows as a percentage. Only openpyxl tells."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    return {
        sheet.title: [
            (cell.row - 1, cell.column - 1)
            for cell in chain.from_iterable(sheet.iter_rows())
            if type(cell.value) in (int, float) and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format)
        ]
        for sheet in book.worksheets
    }


def _inspect(data: bytes, place: str) -> bool:
    """Refuse a workbook that would not fit in memory, point out cells that the library reads as empty, and say
    whether any format is a percentage.
    """
    valueless = 0
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(sum(part.file_size for part in archive.infolist()), place)
        styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
        for part in archive.infolist():
            if not part.filename.endswith(".xml") or "sheets/" not in part.filename:
                continue
            try:
                xml = archive.read(part)
            except zlib.error as error:
                raise zipfile.BadZipFile(error) from error
            valueless += len(_VALUELESS_CELL.findall(xml))
            if _FAR_CELL.search(xml):
                columns = rows = 0
                for match in _CELL_NAME.finditer(xml):
                    rows = max(rows, int(match[2]))
                    columns = max(columns, sum((code & 31) * 26**n for n, code in enumerate(reversed(match[1][:9]))))
                if rows * columns > _MAX_CELLS:
                    raise InputError(
                        f"{place}: a sheet spans {rows:,} rows by {columns:,} columns, which is over the limit of "
                        "1 GiB in memory. Delete any stray cells far from the table, or save it as CSV."
                    )
    if valueless:
        warn(
            f"{place}: {valueless} of its cells read as empty, since they hold an error such as #DIV/0!, "
            "or a formula that was never calculated."
        )
    return bool(re.search(rb'numFmtId="(9|10)"|formatCode="[^"]*%', styles))
