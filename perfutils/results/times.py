"""Moments in time, always in UTC."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pandas as pd
from dateutil import parser

from perfutils.errors import InputError

YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?!\d)[.,]?(.*)")
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/._年년] ?(\d{1,2}) ?[-/._月월] ?(\d{1,2})(?!\d)[.日일,]?(.*)")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:\.0|[-_T ]?(\d{4}(?:\d\d)?Z?))?")
_MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?![a-z])", re.IGNORECASE)
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "BST": 1, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
_AGO = re.compile(r"(\d{1,5})\s*([hdw])", re.IGNORECASE)


def parse_datetime(text: str, day_first: bool = True) -> datetime | None:
    """The time that `text` spells in full, or None. With no zone it is UTC."""
    with suppress(ValueError, ArithmeticError):
        if len(text) <= 80 and (moment := _parse(unicodedata.normalize("NFKC", text), day_first)):
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def parse_time(text: str | date) -> pd.Timestamp:
    """A date or time that the user gave, in UTC unless it names an offset; or an age such as 36h, 14d or 2w."""
    spelled = str(text).strip()
    if ago := _AGO.fullmatch(spelled):
        return pd.Timestamp(
            datetime.now(UTC) - timedelta(hours=int(ago[1]) * {"h": 1, "d": 24, "w": 168}[ago[2].lower()])
        )
    if YEAR_LAST.fullmatch(spelled) or not (moment := parse_datetime(spelled)):
        raise InputError(
            f"{text!r} is not a time. Write it as 2025-06-01, 2025-06-01T14:30:00 (UTC), or an age such as 14d."
        )
    return pd.Timestamp(moment)


def _parse(text: str, day_first: bool) -> datetime | None:
    if text[4:5] == "-" and text[13:14] in ":":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if match := _COMPACT.fullmatch(text) or _YEAR_FIRST.fullmatch(text):
        year, month, day, clock = match.groups("")
    elif match := YEAR_LAST.fullmatch(text):
        day, month = match.group(1, 3) if day_first else match.group(3, 1)
        year, clock = f"20{match[4]}"[-4:], match[5]
    elif re.fullmatch(r"\d+([.,]\d+)?([eE]\+?\d+)?", text):
        return _from_number(float(text.replace(",", ".")))
    elif _MONTH.search(text):  # The two differ where the year or the day was left out.
        first, second = (_with_defaults(text, datetime(year, 1, year - 1999)) for year in (2000, 2004))
        return first if first == second else None
    else:
        return None
    start = datetime(int(year), int(month), int(day))
    clock = re.sub(r"^(\d\d)[-._](\d\d)[-._](\d\d)", r"\1:\2:\3", clock.lstrip("T_- "))
    return _with_defaults(f"{start.date()} {clock}", start) if clock else start


def _from_number(number: float) -> datetime | None:
    """A spreadsheet's serial day, or Unix time in s, ms, µs or ns. Only the years 1990 to 2100 are believed."""
    if 32874 <= number < 73051:
        return datetime(1899, 12, 30) + timedelta(seconds=round(number * 86400))
    scales = (scale for scale in (1e6, 1e3, 1, 1e-3) if 6.3e14 <= number * scale < 4.1e15)
    return next((datetime(1970, 1, 1) + timedelta(microseconds=round(number * scale)) for scale in scales), None)


def _with_defaults(text: str, default: datetime) -> datetime:
    def zone(name: str | None, offset: int | None) -> int | None:
        if offset is None and name is not None and name not in _ZONES:
            raise ValueError(name)
        return offset if offset is not None or name is None else _ZONES[name] * 3600

    # In "GMT+0200" people mean ahead of UTC, and the library takes it the POSIX way, as behind.
    text = re.sub(r"([-+]\d\d:?\d\d) (?:[A-Z]{3,4}|\([\w ]+\))$|(?:GMT|UTC)(?=[-+]\d)", r"\1", text)
    return parser.parse(text, default=default, tzinfos=zone)
