"""JSON as tools really write it: among log lines, a document per line, with NaN, or cut short by a crash."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from perfutils.errors import InputError
from perfutils.files import check_depth

MAX_FAULTS = 100

_START = re.compile(r'^[ \t]*(\{\s*"|\[\s*\{)', re.MULTILINE)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]')
# C and C++ print nan, -nan(ind) and inf; old Google Benchmark prints 12%, and 1,000 in some locales.
_ODD_NUMBER = re.compile(
    r'(": ?)(?:(-?nan(?:\(\w*\))?)|(-?)(inf)|(-?[\d.]+)%|(-?\d{1,3}(?:,\d{3})+(?:\.\d+)?))(?=,?[ \t]*\r?$|, ?"| ?\})',
    re.MULTILINE,
)
_SURROGATE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_decode_prefix = json.JSONDecoder(strict=False).raw_decode


class Documents(list[Any]):
    """A file's top-level JSON values, in order. `damage` says where something was lost."""

    damage: tuple[str, ...] = ()

    def records(self) -> list[dict[str, Any]]:
        """The objects at the top level, and those in top-level arrays."""
        items = (item for document in self for item in (document if isinstance(document, list) else [document]))
        return [item for item in items if isinstance(item, dict)]


def find_documents(data: bytes, text: Callable[[], str], path: Path) -> Documents:
    """Every object or array of objects that starts a line. Of a damaged one, the records that are whole."""
    if data[:1] in (b"{", b"["):
        check_depth(data, path)
        try:
            return Documents([msgspec.json.decode(data)])
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
    content = text()
    first = _START.search(content) if "{" in content else None
    if not first:
        return Documents()
    check_depth(content[first.start() :], path)
    return _scan(_SURROGATE.sub(lambda escape: "\\ufffd" if escape[1] else escape[0], content), path)


def _scan(text: str, path: Path) -> Documents:
    documents, position, mended = Documents(), 0, False
    while (found := _START.search(text, position)) and len(documents.damage) <= MAX_FAULTS:
        start = found.start(1)
        try:
            document, position = _decode_prefix(text, start)
            documents.append(document)
        except RecursionError:
            raise InputError(f"{path}: its JSON is nested too deep.") from None
        except json.JSONDecodeError as error:
            if not mended:
                text, mended = text[:start] + _ODD_NUMBER.sub(_as_json, text[start:]), True
                continue
            line_end = text.find("\n", start) + 1 or len(text)
            one_line = text[start] == "{" and "\n" not in found[1] and not text.startswith((" ", "\t"), line_end)
            position = max(start + 1, min(error.pos, line_end) if one_line else text.rfind("\n", 0, error.pos))
            documents += _whole_part(text[start : min(error.pos, line_end) if one_line else error.pos])
            cut = "\n" not in text[error.pos : error.pos + 10_000].rstrip()
            line = error.lineno - (one_line and error.pos >= line_end and error.lineno > 1)
            documents.damage += (f"line {line}: the JSON {'stops short' if cut else 'is damaged'}",)
        except ValueError:  # An integer of thousands of digits.
            raise InputError(f"{path}: its JSON holds a number that is too long.") from None
    if len(documents.damage) > MAX_FAULTS:
        documents.clear()
    return documents


def _as_json(found: re.Match[str]) -> str:
    key, nan, sign, infinity, percent, grouped = found.groups()
    return key + ("NaN" if nan else f"{sign}Infinity" if infinity else percent or grouped.replace(",", ""))


def _whole_part(text: str) -> list[Any]:
    """The document that `text` begins, closed after the last whole object of its outermost array."""
    closers: list[str] = []
    end, closing = 0, ""
    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in ("[", "{"):
            closers.append("]" if mark == "[" else "}")
        elif mark in ("]", "}") and closers:
            closers.pop()
        if mark in ("[", "}") and closers[-1:] == ["]"] and closers.count("]") == 1:
            end, closing = token.end(), "".join(reversed(closers))
    if not end or (text[0] == "{" and "\n" not in text.rstrip() and not text[:end].endswith("}")):
        return []
    return [_decode_prefix(text[:end] + closing)[0]]
