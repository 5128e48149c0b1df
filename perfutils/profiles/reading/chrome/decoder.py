"""What the two dialects' decoders share. They are the hot loop: what describes an event is interned to an integer."""

import struct
from array import array
from typing import Any

import msgspec

from perfutils.profiles.format import Format
from perfutils.profiles.reading.events import Batch

NAN, NOTHING = float("nan"), msgspec.Raw(b"null")


class Interner(dict[Any, int]):
    """Numbers keys in order of first use."""

    def __init__(self) -> None:
        self._new: list[Any] = []

    def __missing__(self, key: Any) -> int:
        self._new.append(key)
        number = self[key] = len(self)
        return number

    def numbers(self, keys: Any) -> array:
        return column("i", list(map(self.__getitem__, keys)))

    def take_new(self) -> list[Any]:
        new, self._new = self._new, []
        return new


class Decoder:
    """Decodes the blocks of one file, in one dialect."""

    format: Format

    def __init__(self) -> None:
        self._kinds, self._shapes = Interner(), Interner()

    def decode(self, array_of_events: bytes) -> Batch:
        raise NotImplementedError


def column(code: str, values: list[Any]) -> array:
    """As `array(code, values)`, three times as fast."""
    return array(code, struct.pack(f"{len(values)}{code}", *values))


def json_or_none(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (msgspec.DecodeError, UnicodeError):
        return None


def sizes_text(sizes: Any) -> str:
    if not isinstance(sizes, list | tuple):
        return str(sizes)
    if sizes and isinstance(sizes[0], list):  # A list of tensors.
        return ",".join(map(sizes_text, sizes))
    return "x".join(map(str, sizes))


def dimensions(block: Any, grid: Any) -> str:
    return f"b{sizes_text(block or [-1, -1, -1])},g{sizes_text(grid or [-1, -1, -1])}"
