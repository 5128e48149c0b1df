"""Frames as an Excel workbook in which numbers are numbers and text stays text."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from perfutils import files
from perfutils.notes import warn
from perfutils.report.tables import is_missing
from perfutils.words import shorten, visible

MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _WIDEST = 1_048_576, 16_384, 32_767, 70
_MEASURED_ROWS = 200
_HEADER = {
    "font": Font(name="Calibri", size=11, bold=True, color="FFFFFF"),
    "fill": PatternFill("solid", fgColor="0B63A5"),
}
_WRAPPED = Alignment(wrap_text=True, vertical="top")


def write_workbook(path: files.Source, sheets: Mapping[str, pd.DataFrame]) -> None:
    """Write a sheet for each frame, with its header frozen and filtered. A very long frame takes several."""
    book = Workbook(write_only=True)
    book.properties.creator = "perfutils"
    book.properties.keywords = files.REPORT_MARK
    taken: set[str] = set()
    for name, frame in (sheets or {"Empty": pd.DataFrame()}).items():
        if frame.shape[1] > _MOST_COLUMNS:
            warn(f"Sheet {name} has {frame.shape[1]:,} columns, and Excel holds only the first {_MOST_COLUMNS:,}.")
        room = MOST_ROWS - 1
        for start in range(0, max(len(frame), 1), room):
            _fill(book.create_sheet(_sheet_name(name, taken)), frame.iloc[start : start + room, :_MOST_COLUMNS])
    with files.replacing(path) as temporary:
        book.save(temporary)


def _sheet_name(wanted: str, taken: set[str]) -> str:
    """At most 31 characters, none that Excel forbids, and unique whatever the case."""
    base = re.sub(r"[\[\]:*?/\\\n\t]", "_", visible(wanted))
    base = re.sub(r"[^\x00-\uffff]", "_", base)[:31].strip("' ") or "Sheet"
    name, copies = base, 1
    while name.lower() in taken or name.lower() == "history":  # Excel reserves History.
        copies += 1
        name = f"{base[: 31 - len(suffix := f' ({copies})')]}{suffix}"
    taken.add(name.lower())
    return name


def _fill(sheet: Any, frame: pd.DataFrame) -> None:
    wrapped = _lay_out(sheet, frame)
    sheet.append([_text(sheet, name, **_HEADER) for name in frame.columns])
    for row in zip(*(_cells(sheet, column, wrapped) for _, column in frame.items()), strict=True):
        sheet.append(row)


def _lay_out(sheet: Any, frame: pd.DataFrame) -> bool:
    """Size, freeze and filter the sheet. Returns whether its text is to wrap, as in a short table of sentences."""
    widths, lines = [], np.ones(min(len(frame), _MEASURED_ROWS))
    for name, column in frame.head(_MEASURED_ROWS).items():
        fixed = {"f": 11, "M": 19}.get(column.dtype.kind)
        lengths = np.array([fixed or len(str(value)) for value in column.tolist()])
        widths.append(min(_WIDEST, max(len(str(name)) + 4, lengths.max(initial=0) + 2)))
        lines = np.maximum(lines, np.ceil(lengths / (_WIDEST - 2)))
        sheet.column_dimensions[get_column_letter(len(widths))].width = widths[-1]
    wrapped = len(frame) <= _MEASURED_ROWS and len(widths) <= 6 and bool((lines > 1).any())
    if wrapped:  # LibreOffice does not size rows by itself.
        for row, count in enumerate(lines, 2):
            sheet.row_dimensions[row].height = min(15 * count + 4, 400)
    sheet.freeze_panes = "A2"
    if widths:
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(widths))}{1 + len(frame)}"
    sheet.print_title_rows = "1:1"
    sheet.page_setup.orientation, sheet.page_setup.fitToHeight = "landscape", 0
    sheet.page_setup.fitToWidth = max(1, math.ceil(sum(widths) / 240))
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    return wrapped


def _cells(sheet: Any, column: pd.Series, wrap: bool) -> Iterator[Any]:
    """Each value as something that openpyxl writes faithfully."""
    formats: dict[str, Any] = {}

    def formatted(value: Any, code: str) -> Any:
        """Setting a number format is slow, so cells share the style of the first that had it."""
        if code not in formats:
            formats[code] = WriteOnlyCell(sheet)
            formats[code].number_format = code
        cell = WriteOnlyCell(sheet)
        cell._style = formats[code]._style
        cell.value = value
        return cell

    code = _number_format(column)
    for value in column.tolist():
        if isinstance(value, str):
            if wrap and value:
                yield _text(sheet, value, alignment=_WRAPPED)
            elif value.isprintable() and len(value) <= _LONGEST_TEXT and not value.startswith(("=", "#")):
                yield value or None
            else:
                yield _text(sheet, value)
        elif is_missing(value):
            yield None
        elif isinstance(value, bool | np.bool_):
            yield bool(value)
        elif isinstance(value, Integral):  # Excel keeps 15 digits.
            yield formatted(int(value), "0") if abs(int(value)) < 10**15 else _text(sheet, value)
        elif isinstance(value, Real):
            amount = float(value)
            yield formatted(amount, code) if math.isfinite(amount) else None if math.isnan(amount) else str(amount)
        elif isinstance(value, datetime) and value.year >= 1900:
            naive = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
            yield formatted(naive, "yyyy-mm-dd hh:mm:ss")
        elif isinstance(value, date) and value.year >= 1900:
            yield formatted(value, "yyyy-mm-dd")
        else:
            yield _text(sheet, value)


def _number_format(column: pd.Series) -> str:
    """Enough decimals to show three digits of nearly every value."""
    if column.dtype.kind != "f":
        return "General"
    sizes = np.abs(column.to_numpy(float, na_value=np.nan))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not len(sizes) or (sizes % 1 == 0).all():
        return "#,##0"
    if str(column.name).endswith("pct"):
        return "0.00"
    decimals = max(1, 2 - math.floor(math.log10(np.quantile(sizes, 0.05, method="lower"))))
    return "0.00E+00" if decimals > 7 else "#,##0." + "0" * decimals


def _text(sheet: Any, value: object, **style: Any) -> Any:
    """A cell that is text, even if it looks like a formula or an error."""
    text = visible(value)
    if len(text) > _LONGEST_TEXT:
        warn(f"Sheet {sheet.title}: a text was shortened to the {_LONGEST_TEXT:,} characters that a cell holds.")
    cell = WriteOnlyCell(sheet, shorten(text, _LONGEST_TEXT))
    cell.data_type = "s"
    for name, setting in style.items():
        setattr(cell, name, setting)
    return cell
