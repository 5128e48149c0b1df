"""Numbers, names and lists as a person reads them."""

import math
import re
from collections.abc import Iterable
from typing import SupportsIndex

_TIMES = {"ns": 1e-6, "us": 1e-3, "µs": 1e-3, "ms": 1.0, "s": 1e3}
COLOR_CODES = re.compile(r"\x1b\[[0-9;?]*+[ -/]*+[@-~]")
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def number(value: float, digits: int = 3) -> str:
    """`digits` significant digits, though never fewer than the whole part has: 0.0123, 12.3, 12,346."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    text = f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def fitting_unit(value: float, unit: str) -> tuple[float, str]:
    """The factor and the unit with which a time (ns, us, ms or s) or a size (MiB) reads best. Others stay."""
    if math.isfinite(value) and value:
        if unit in _TIMES:
            best = next(
                (name for name in ("s", "ms", "µs") if abs(value) * _TIMES[unit] >= _TIMES[name] * 0.9995), "ns"
            )
            return _TIMES[unit] / _TIMES[best], best
        if unit == "MiB" and not 1 <= abs(value) < 1024:
            return (1024, "KiB") if abs(value) < 1 else (1 / 1024, "GiB")
    return 1, "µs" if unit == "us" else unit


def quantity(value: float, unit: str = "", digits: int = 3) -> str:
    """A number with its `fitting_unit`."""
    factor, unit = fitting_unit(value, unit)
    return "n/a" if math.isnan(value) else f"{number(value * factor, digits)} {unit}".rstrip()


def percent(value: float, signed: bool = False) -> str:
    """A value that is in percent already: 0.42%, 4.2%, 42%. A share just short of the whole never reads 100%."""
    if math.isnan(value):
        return "n/a"
    text = number(value, 2) if abs(value) >= 0.005 else "0"
    if text.lstrip("-") == "100" and abs(value) < 100 - 1e-6:
        text = number(math.trunc(value * 10) / 10)
    return f"{'+' if signed and value > 0 and text != '0' else ''}{text}%"


def count(how_many: SupportsIndex, noun: str, plural: str | None = None) -> str:
    """Gives "1 run", "1,200 runs" and "3 series"."""
    return f"{how_many:,} {noun if how_many == 1 else plural or (noun if noun.endswith('series') else noun + 's')}"


def listing(items: Iterable[object], most: int = 3) -> str:
    """Gives "a", "a and b", or "a, b, c and 4 more"."""
    names = [str(item) for item in items]
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def natural_order(name: object) -> tuple[str, str]:
    """A key that puts run2 before run10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(name)), str(name)


def short_commit(commit: str) -> str:
    """The first 8 characters of a full hash. Any other label stays whole."""
    return commit[:8] if re.fullmatch(r"[0-9a-fA-F]{32,}", commit) else commit


def visible(text: object) -> str:
    """The text with each character that XML, a terminal or UTF-8 cannot carry written as its escape, such as \\x1b."""
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def shorten(text: str, width: int) -> str:
    """At most `width` characters, cut in the middle: names tend to differ at their ends."""
    return text if len(text) <= width else f"{text[: width // 2]}…{text[len(text) - (width - 1) // 2 :]}"
