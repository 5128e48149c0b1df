"""Just enough of FlatBuffers to read a table's fields by their places. An offset outside the data raises ValueError."""

import struct
from collections.abc import Iterator
from typing import NamedTuple


class FlatTable(NamedTuple):
    data: bytes
    at: int

    @classmethod
    def root(cls, data: bytes) -> "FlatTable":
        return cls(data, cls(data, 0)._read(0, "I"))

    def number(self, field: int, code: str, default: int = 0) -> int:
        return self._read(at, code) if (at := self._field(field)) else default

    def table(self, field: int) -> "FlatTable | None":
        return FlatTable(self.data, self._follow(at)) if (at := self._field(field)) else None

    def tables(self, field: int) -> Iterator["FlatTable"]:
        start, size = self._vector(field, 4)
        return (FlatTable(self.data, self._follow(at)) for at in range(start, start + 4 * size, 4))

    def text(self, field: int) -> str:
        start, size = self._vector(field, 1)
        return self.data[start : start + min(size, 1000)].decode(errors="replace")

    def _vector(self, field: int, width: int) -> tuple[int, int]:
        if not (at := self._field(field)):
            return 0, 0
        size = self._read(start := self._follow(at), "I")
        if start + 4 + size * width > len(self.data):
            raise ValueError("a length reaches beyond its end")
        return start + 4, size

    def _field(self, field: int) -> int:
        layout, slot = self.at - self._read(self.at, "i"), 4 + 2 * field
        offset = self._read(layout + slot, "H") if slot < self._read(layout, "H") else 0
        return offset and self.at + offset

    def _follow(self, at: int) -> int:
        return at + self._read(at, "I")

    def _read(self, at: int, code: str) -> int:
        if not 0 <= at <= len(self.data) - struct.calcsize(code):
            raise ValueError("an offset lies beyond its end")
        return struct.unpack_from(f"<{code}", self.data, at)[0]
