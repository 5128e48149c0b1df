"""A column of dates, in any usual spelling. The whole column decides between day first and month first."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa

from perfutils.errors import InputError
from perfutils.notes import note, warn
from perfutils.results.plain.cells import is_nothing
from perfutils.results.plain.table import Column, Table, short
from perfutils.results.times import YEAR_LAST, parse_datetime

CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)? ?(z|utc|[-+]\d\d:?\d\d)?", re.IGNORECASE)
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"


def is_date(text: str) -> bool:
    """Whether `text` is plainly a date, as a bare number or a version such as 1.2.10 is not."""
    if re.fullmatch(r"[\d,]*\.?\d*|\d+\.\d+\.\d{1,3}", text) or not 6 <= len(text) <= 60:
        return False
    return (parse_datetime(text) or parse_datetime(text, day_first=False)) is not None


def read_times(table: Table, column: Column, day_first: bool | None) -> np.ndarray:
    """Each row's time in UTC, NaT where there is none. `day_first` counts only where the column leaves it open."""
    times = np.full(len(column.distinct), "NaT", "M8[us]")
    for ending, zone in (("", None), (r"(Z|[-+]\d\d:?\d\d)", "UTC")):
        if np.isnat(times).any():
            with suppress(pa.ArrowInvalid):  # Such as 30 February, which is pointed out below.
                found = column.matching(_ISO + ending)
                times[found] = column.distinct.filter(found).cast(pa.timestamp("us", zone)).to_numpy()
    others, bad = column.among(np.isnat(times)), []
    day_first = _is_day_first(table, column, others, day_first)
    for position, text in others.items():
        if moment := parse_datetime(text, day_first):
            times[position] = moment.replace(tzinfo=None)
        elif not is_nothing(text):
            bad.append(position)
    if bad:
        problem = f'{table.cell(column, bad[0])}: "{short(others[bad[0]])}" is not a date that perfutils knows'
        if np.isnat(times).all():
            raise InputError(f"{problem}. Write it like 2025-06-01 14:30:00+02:00, or rename the column.")
        warn(f"{problem}. Rows left with no time: {np.isin(column.codes, bad).sum()}.")
    return times[column.codes]


def _is_day_first(table: Table, column: Column, texts: dict[int, str], day_first: bool | None) -> bool:
    proof: dict[bool, int] = {}
    ambiguous: tuple[int, re.Match[str]] | None = None
    for position, text in texts.items():
        if match := YEAR_LAST.fullmatch(unicodedata.normalize("NFKC", text)):
            first, second = int(match[1]), int(match[3])
            if min(first, second) <= 12 < max(first, second) <= 31:
                proof.setdefault(first > 12, position)
            elif first != second and 1 <= min(first, second) <= max(first, second) <= 12:
                ambiguous = ambiguous or (position, match)
    if len(proof) == 2:
        raise InputError(
            f"{table.cell(column, proof[False])}: {short(texts[proof[False]])} has the month first, but "
            f"{short(texts[proof[True]])} has the day first. Write all the dates one way."
        )
    if proof or ambiguous is None:
        return next(iter(proof), True)
    if day_first is not None:
        return day_first
    position, match = ambiguous
    if match[2] == ".":
        note(f"{table.cell(column, position)}: read dates such as {short(match[0])} with the day first.")
        return True
    one, other = (datetime(2000, int(match[month]), int(match[day])) for day, month in ((1, 3), (3, 1)))
    raise InputError(
        f"{table.cell(column, position)}: {short(match[0])} could be {one.day} {one:%B} or {other.day} {other:%B}. "
        "Pass --day-first or --month-first."
    )
