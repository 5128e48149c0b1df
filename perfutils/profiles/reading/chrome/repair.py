"""Repairs the invalid JSON that the profilers are known to write."""

import json
import re

import msgspec

from perfutils.files import decode
from perfutils.profiles.reading.chrome.decoder import Decoder
from perfutils.profiles.reading.events import Batch

# Each matches its writer's exact spacing: a file that was reformatted has been through a JSON parser already.
_WITHIN_EVENT = r'(?:.|\n(?!\{"cat")){0,4096}?'
_NAMES = re.compile(
    rf'("ph" : "X","name" :")({_WITHIN_EVENT})(?=","args" : \{{)'
    rf'|("(?:parent_name|ort_event_name)" : ")({_WITHIN_EVENT}_kernel_time)(?=")'
    r'|(\n +"ph": "X", "cat": "\w+", "name": ")(.{0,65536}?)(?=", "pid": )'
)
_NOT_PLAIN = re.compile(r'["\\\x00-\x1f]')
_VALID_TEXT = re.compile(r'(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')
_NEXT_INVALID_TEXT = re.compile(rf'((?:[^"]++|"{_VALID_TEXT.pattern}")*+)(?:("(?:[^"\\]++|\\.)*+")|(.*))', re.DOTALL)
_NEEDS_ESCAPE = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|[\\\x00-\x1f]')
_TRAILING_COMMA = re.compile(r"(?<=[}\]]),(?=\s*[}\]])")
_NOT_A_NUMBER = re.compile(r'(?<=":) ?(?:-?(?:inf|nan|NaN|Infinity)|N/A)(?=\s*[,}])')


def repair(data: bytes) -> bytes:
    """`data` with its names and other text escaped, and stray commas and non-numbers removed."""
    text = data.decode("latin-1")  # A character for each byte, so that the encoding is left alone.
    names = [found[found.lastindex or 0] for found in _NAMES.finditer(text)]
    # One invalid name shows that the writer escapes nothing, so `dir\new` holds a backslash and no line break.
    if not all(_VALID_TEXT.fullmatch(name) for name in set(names)):
        text = _NAMES.sub(_escape, text)
    text = _NEXT_INVALID_TEXT.sub(_escape_other_text, text)
    return _NOT_A_NUMBER.sub("null", _TRAILING_COMMA.sub("", text)).encode("latin-1")


def decode_or_repair(decoder: Decoder, array_of_events: bytes) -> Batch | None:
    """The events of a block, repaired if need be. None where the block needs reading event by event."""
    try:
        try:
            return decoder.decode(array_of_events)
        except (msgspec.DecodeError, UnicodeError):
            return decoder.decode(decode(repair(array_of_events)).encode())._replace(repaired=True)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _escape_other_text(found: re.Match[str]) -> str:
    """Such as a call stack with line breaks, or a Windows path."""
    invalid = _NEEDS_ESCAPE.sub(lambda one: one[1] or json.dumps(one[0])[1:-1], found[2] or "")
    return found[1] + invalid + (found[3] or "")


def _escape(found: re.Match[str]) -> str:
    group = found.lastindex or 0
    if not _NOT_PLAIN.search(found[group]):
        return found[0]
    return found[group - 1] + json.dumps(found[group])[1:-1]
