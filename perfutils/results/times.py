"""Moments in time, always in UTC."""

import re
from datetime import UTC, date, datetime, timedelta

import pandas as pd

from perfutils.errors import InputError

_AGO = re.compile(r"(\d{1,5})\s*([hdw])")


def parse_time(text: str | date) -> pd.Timestamp:
    """An ISO 8601 date or time, in UTC unless it names an offset; or an age such as 36h, 14d or 2w."""
    try:
        if isinstance(text, date):
            moment = pd.Timestamp(text)
        elif ago := _AGO.fullmatch(str(text).strip()):
            moment = pd.Timestamp(
                datetime.now(UTC) - timedelta(hours=int(ago[1]) * {"h": 1, "d": 24, "w": 168}[ago[2]])
            )
        else:
            moment = pd.Timestamp(datetime.fromisoformat(re.sub(r" ?(UTC|z)$", "Z", str(text).strip())))
        return (moment.tz_localize("UTC") if moment.tzinfo is None else moment.tz_convert("UTC")).as_unit("us")
    except (ValueError, OverflowError):
        raise InputError(
            f"{text!r} is not a time. Write it as 2025-06-01, 2025-06-01T14:30:00 (UTC), or an age such as 14d."
        ) from None
