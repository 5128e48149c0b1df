"""What one cell says: its text, or its number, however people and spreadsheets spell them."""

import re
import unicodedata
from datetime import date, timedelta
from datetime import time as clock
from typing import Any, NamedTuple

from perfutils.results.tags import as_text
from perfutils.words import COLOR_CODES

_NOTHING = {"", "-", "--", "---", "–", "—", "n/a", "n.a.", "na", "#n/a", "<na>", "null", "none", "nat", "?", "\\n"}
_INVISIBLE = {0xA0: " ", 0x202F: " ", 0x2009: " ", 0x200B: None, 0xFEFF: None, 0: None}
_NUMBER = re.compile(
    r"""(?P<sign>[-+]?)
    (?P<digits> \d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)? | \d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d*)? | \d{1,3}(?:\.\d{3})+(?:,\d*)?
        | \d+(?:[.,]\d*)? | [.,]\d+ )
    (?P<exponent>[eE][-+]?\d+)?
    (?:\s*(?:±|\+/?-)\s*[\d.,]+)?
    \s*(?P<unit>(?:[^\W\d_]|[%°])[^\d±+]{0,24}?)?
    (?:\s*(?:±|\+/?-)\s*[\d.,]+\s*\S{0,12})?""",
    re.VERBOSE,
)
_DURATION = re.compile(
    r"(?:(\d{1,9}):)?(\d{1,9}):(\d\d(?:\.\d+)?)|(?:(\d{1,9})h ?)?(\d{1,9})m(?:in)? ?(\d+(?:\.\d+)?)s"
)


class Number(NamedTuple):
    """A cell's number if a point is the decimal mark, and if a comma is. They differ only for the likes of 1,234."""

    with_point: float
    with_comma: float
    unit: str = ""
    mark: str = ""  # The decimal mark that this cell proves, if any.


def text_of(cell: Any) -> str:
    """A cell as tidy text. A whole number has no ".0", as a spreadsheet would show it."""
    if isinstance(cell, str):
        if cell.isascii() and cell.isprintable():
            return cell.strip()
        whole = cell.encode("utf-8", "replace").decode()
        return unicodedata.normalize("NFC", COLOR_CODES.sub("", whole)).translate(_INVISIBLE).strip()
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell)) if cell.is_integer() and abs(cell) < 1e21 else repr(float(cell))
    if isinstance(cell, date | clock):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return f"{cell.total_seconds()} s"
    if isinstance(cell, bytes):
        return text_of(cell.decode(errors="replace"))
    return as_text(cell.tolist() if hasattr(cell, "tolist") else cell)


def is_nothing(text: str) -> bool:
    """Whether this is one of the ways to write that there is no value."""
    return text.lower() in _NOTHING


def number_of(text: str) -> Number | None:
    """The number in a cell such as `12.5`, `1 234,5`, `(1.5)`, `2.5 ms`, `3.1 ± 0.2 s` or `1m23.4s`, or None."""
    if len(text) > 100:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    match = _NUMBER.fullmatch(re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text) if text[-1:] in ")-" else text)
    if match is None:
        if days := re.fullmatch(r"(\d{1,6}) days?,? (\d\d?):(\d\d):(\d\d(?:\.\d+)?)", text):  # A timedelta.
            total = ((int(days[1]) * 24 + int(days[2])) * 60 + int(days[3])) * 60 + float(days[4])
            return Number(total, total, "s")
        if span := _DURATION.fullmatch(text):
            hours, minutes, seconds = span.groups()[:3] if span[3] else span.groups()[3:]
            total = int(hours or 0) * 3600 + int(minutes) * 60 + float(seconds)
            return Number(total, total, "s")
        return None
    digits = match["digits"].replace(" ", "").replace("'", "")

    def value(mark: str) -> float:
        plain = digits.replace("," if mark == "." else ".", "").replace(",", ".")
        return float(match["sign"] + plain + (match["exponent"] or ""))

    unit = match["unit"] or ""
    last = max(".,", key=digits.rfind)
    if last not in digits:
        return Number(value("."), value("."), unit)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", match["digits"]) and not match["exponent"]:
        return Number(value("."), value(","), unit)
    mark = last if digits.count(last) == 1 else "," if last == "." else "."
    return Number(value(mark), value(mark), unit, mark)
