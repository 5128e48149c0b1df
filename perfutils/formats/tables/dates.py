"""A column of dates, in any usual spelling. The whole column decides between day first and month first."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from perfutils.errors import InputError
from perfutils.formats.tables.cells import is_nothing
from perfutils.formats.tables.table import Column, Table, short
from perfutils.notes import note, warn

CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)? ?(z|utc|[-+]\d\d:?\d\d)?", re.IGNORECASE)
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?!\d)[.,]?(.*)")
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/._年년] ?(\d{1,2}) ?[-/._月월] ?(\d{1,2})(?!\d)[.日일,]?(.*)")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[-_T ]?(\d\d)(\d\d)(\d\d)?Z?)?")
_MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?![a-z])", re.IGNORECASE)
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "BST": 1, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
_EPOCH, _SERIAL_ZERO = datetime(1970, 1, 1, tzinfo=UTC), datetime(1899, 12, 30, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def moment_of(text: str, day_first: bool = True) -> datetime | None:
    """The time that `text` spells, or None. With no zone it is UTC."""
    try:
        moment = _parse(text if text.isascii() else unicodedata.normalize("NFKC", text), day_first)
        if moment is None:
            return None
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, ArithmeticError):
        return None


def is_date(text: str) -> bool:
    """Whether `text` is plainly a date, as a bare number or a version such as 1.2.10 is not."""
    if re.fullmatch(r"[\d,]*\.?\d*|\d+\.\d+\.\d{1,3}", text) or not 6 <= len(text) <= 60:
        return False
    return (moment_of(text) or moment_of(text, day_first=False)) is not None


def _parse(text: str, day_first: bool) -> datetime | None:
    if len(text) > 80:
        return None
    if text[4:5] == "-" and text[10:11] in "T " and text[13:14] in ":":
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if match := _COMPACT.fullmatch(text.removesuffix(".0")):
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups())
        return datetime(year, month, day, hour, minute, second)
    if re.fullmatch(r"\d+([.,]\d+)?([eE]\+?\d+)?", text):
        return _from_number(float(text.replace(",", ".")))
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day, rest = int(match[1]), int(match[2]), int(match[3]), match[4]
    elif match := _YEAR_LAST.fullmatch(text):
        day, month = (int(match[1]), int(match[3])) if day_first else (int(match[3]), int(match[1]))
        year, rest = int(match[4]) + (2000 if len(match[4]) == 2 else 0), match[5]
    else:
        return _in_words(text) if _MONTH.search(text) else None
    start = datetime(year, month, day)
    rest = re.sub(r"^(\d\d)[-._](\d\d)[-._](\d\d)", r"\1:\2:\3", rest.lstrip("T_- "))
    return _in_words(f"{start.date()} {rest}") if rest else start


def _from_number(number: float) -> datetime | None:
    """A spreadsheet's serial day, or Unix time in s, ms, µs or ns. Only the years 1990 to 2100 are believed."""
    if 32874 <= number < 73051:
        return _SERIAL_ZERO + timedelta(seconds=round(number * 86400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if 6.3e8 <= number / per_second < 4.1e9:
            return _EPOCH + timedelta(microseconds=round(number * (1e6 / per_second)))
    return None


def _in_words(text: str) -> datetime | None:
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        if offset is None and name is not None and name not in _ZONES:
            raise ValueError(name)
        return offset if offset is not None or name is None else _ZONES[name] * 3600

    # In "GMT+0200" people mean ahead of UTC, and the library takes it the POSIX way, as behind.
    text = re.sub(r"(?:GMT|UTC)?([-+]\d\d:?\d\d)(?: [A-Z]{3,4}| \([\w ]+\))$", r"\1", text)
    text = re.sub(r"(?:GMT|UTC)([-+]\d)", r"\1", text)
    first, second = (parser.parse(text, default=datetime(year, 1, year - 1999), tzinfos=zone) for year in (2000, 2004))
    return first if first == second else None  # They differ where the year or the day was left out.


def read_times(table: Table, column: Column, day_first: bool | None) -> np.ndarray:
    """Each row's time in UTC, NaT where there is none. `day_first` counts only where the column leaves it open."""
    times = np.full(len(column.distinct), "NaT", "M8[us]")
    for ending, zone in (("", None), (r"(Z|[-+]\d\d:?\d\d)", "UTC")):
        if np.isnat(times).any():
            with suppress(pa.ArrowInvalid):  # Such as 30 February, which is pointed out below.
                found = column.matching(_ISO + ending)
                times[found] = column.distinct.filter(found).cast(pa.timestamp("us", zone)).to_numpy()
    others, bad = column.among(np.isnat(times)), []
    day_first = _order(table, column, others, day_first)
    for position, text in others.items():
        if moment := moment_of(text, day_first):
            times.view(np.int64)[position] = (moment - _EPOCH) // _TICK
        elif not is_nothing(text):
            bad.append(position)
    if bad:
        problem = f'{table.cell(column, bad[0])}: "{short(others[bad[0]])}" is not a date that perfutils knows'
        if np.isnat(times).all():
            raise InputError(f"{problem}. Write it like 2025-06-01 14:30:00+02:00, or rename the column.")
        warn(f"{problem}. Rows left with no time: {np.isin(column.codes, bad).sum()}.")
    return times[column.codes]


def _order(table: Table, column: Column, texts: dict[int, str], day_first: bool | None) -> bool:
    proof: dict[bool, int] = {}
    doubt: tuple[int, re.Match[str]] | None = None
    for position, text in texts.items():
        if match := _YEAR_LAST.fullmatch(text if text.isascii() else unicodedata.normalize("NFKC", text)):
            first, second = int(match[1]), int(match[3])
            if min(first, second) <= 12 < max(first, second) <= 31:
                proof.setdefault(first > 12, position)
            elif first != second and 1 <= min(first, second) <= max(first, second) <= 12:
                doubt = doubt or (position, match)
    if len(proof) == 2:
        raise InputError(
            f"{table.cell(column, proof[False])}: {short(texts[proof[False]])} has the month first, but "
            f"{short(texts[proof[True]])} has the day first. Write all the dates one way."
        )
    if proof or doubt is None:
        return next(iter(proof), True)
    if day_first is not None:
        return day_first
    position, match = doubt
    if match[2] == ".":
        note(f"{table.cell(column, position)}: read dates such as {short(match[0])} with the day first.")
        return True
    one, other = (datetime(2000, int(match[month]), int(match[day])) for day, month in ((1, 3), (3, 1)))
    raise InputError(
        f"{table.cell(column, position)}: {short(match[0])} could be {one.day} {one:%B} or {other.day} {other:%B}. "
        "Pass --day-first or --month-first."
    )
