"""JSON as tools really write it: among log lines, a document per line, with NaN, or cut short by a crash."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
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
    r'(": ?)(?:(-?nan(?:\(\w*\))?)|(-?)(inf)|(-?[\d.]+)%|(-?\d{1,3}(?:,\d{3})+(?:\.\d+)?))(?=,?[ \t]*$|, ?"| ?\})',
    re.MULTILINE,
)
# Google Benchmark before 1.5 escapes neither the backslashes of a Windows path nor the quotes in a name.
_RAW_TEXT = re.compile(r'^( +"(?:executable|name|run_name|label|error_message)": )"(.*)"(?=,?$)', re.MULTILINE)
_LAST_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|,(?=\s*+[]}])')
_SURROGATE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_decode_prefix = json.JSONDecoder(strict=False).raw_decode


class Documents(list[Any]):
    """A file's top-level JSON values, in order. `damage` says where something was lost."""

    damage: tuple[str, ...] = ()
    alone = False  # The file is one document and nothing else.

    def records(self) -> list[dict[str, Any]]:
        """The objects at the top level, and those in top-level arrays."""
        items = (item for document in self for item in (document if isinstance(document, list) else [document]))
        return [item for item in items if isinstance(item, dict)]


def find_documents(data: bytes, text: Callable[[], str], path: Path) -> Documents:
    """Every object or array of objects that starts a line. Of a damaged one, the records that are whole."""
    if data[:1] in (b"{", b"["):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            try:
                document = msgspec.json.decode(data)
            except RecursionError:
                document = None
            check_depth(data, path)
            documents = Documents([document])
            documents.alone = True
            return documents
    content = text()
    if "{" not in content:
        return Documents()
    content = content.replace("\r\n", "\n").replace("\r", "\n")
    return _scan(_SURROGATE.sub(lambda escape: "\\ufffd" if escape[1] else escape[0], content), path)


def _scan(text: str, path: Path) -> Documents:
    documents, position, mended = Documents(), 0, False
    while found := _START.search(text, position):
        start = found.start(1)
        try:
            document, position = _decode_prefix(text, start)
        except json.JSONDecodeError as error:
            if mended:
                position = _salvage(text, start, error.pos, documents, path)
            else:
                text, mended = text[:start] + _mend(text[start:]), True
        except (RecursionError, ValueError):
            check_depth(text[start:], path)
            raise InputError(f"{path}: its JSON holds a number that is too long.") from None
        else:
            check_depth(text[start:position], path)
            documents.append(document)
        if len(documents.damage) > MAX_FAULTS:  # Each fault takes a pass over the text.
            documents.clear()
            break
    return documents


def _salvage(text: str, start: int, fault: int, documents: Documents, path: Path) -> int:
    """Record the damage, keep the whole records before it, and return where to go on."""
    line_end = text.find("\n", start) + 1 or len(text)
    if text[start] == "{" and '"' in text[start:line_end] and not text.startswith((" ", "\t"), line_end):
        fault, resume = min(fault, line_end - 1), line_end  # A line of JSON Lines.
    else:
        resume = max(start + 1, text.rfind("\n", 0, fault))
    check_depth(text[start:fault], path)
    documents += _whole_part(text[start:fault])
    line = text.count("\n", 0, fault) + 1
    cut = "\n" not in text[fault : fault + 10_000].rstrip()
    documents.damage += (f"line {line}: the JSON {'stops short' if cut else 'is damaged'}",)
    return resume


def _mend(text: str) -> str:
    text = _RAW_TEXT.sub(_escaped, _ODD_NUMBER.sub(_as_json, text))
    return _LAST_COMMA.sub(lambda found: found[1] or "", text)


def _escaped(found: re.Match[str]) -> str:
    try:
        json.loads(f"{{{found[0]}}}")
    except (ValueError, RecursionError):
        return found[1] + json.dumps(found[2])
    return found[0]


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
        if mark == "}" and closers[-1:] == ["]"] and closers.count("]") == 1:
            end, closing = token.end(), "".join(reversed(closers))
    return [_decode_prefix(text[:end] + closing)[0]] if end else []
