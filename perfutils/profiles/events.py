"""Reads one file into arrays with an entry per event, whatever state the file is in."""

import json
import os
import re
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from perfutils.errors import InputError
from perfutils.files import check_depth, open_binary
from perfutils.profiles import blocks
from perfutils.profiles.blocks import BETWEEN_EVENTS, MAX_EVENT_BYTES, WHAT_TO_GIVE, Block
from perfutils.profiles.dialects import Batch, Decoder, Kind, decoder_for
from perfutils.profiles.repair import decode_or_mend, mend
from perfutils.profiles.workers import Workers, worker_count
from perfutils.progress import progress

_EVENT_KEY = re.compile(rb'"(?:ph|cat|ts)"\s*:')
_SEPARATOR = re.compile(r"\s*(,?)\s*", re.ASCII)
_LAST_LINE = re.compile(rb"\}\r?\n\]\s*$")
_HERE = -1  # Stands for this process among the workers.


class TooManyEvents(InputError):
    """Unlike other faults, this is no reason to skip a file of a folder and go on."""


@dataclass
class Events:
    """A file's events, in its own order. Each decoder numbers kinds and shapes in its own way; see `batches`."""

    path: Path
    dialect: str = ""
    count: int = 0
    repaired: bool = False
    cut: bool = False
    columns: dict[str, array] = field(default_factory=dict)
    kinds: dict[int, list[Kind]] = field(default_factory=dict)
    shapes: dict[int, list[str]] = field(default_factory=dict)
    batches: list[tuple[int, int]] = field(default_factory=list)  # The decoder, and how many entries it added.

    def add(self, source: int, batch: Batch) -> None:
        self.count += batch.events
        self.repaired |= batch.repaired
        self.kinds.setdefault(source, []).extend(batch.new_kinds)
        self.shapes.setdefault(source, []).extend(batch.new_shapes)
        self.batches.append((source, len(batch.columns["kind"])))
        for name, column in batch.columns.items():
            self.columns.setdefault(name, array(column.typecode)).extend(column)


class _Walk(NamedTuple):
    spans: list[tuple[int, int]]  # Of the whole events.
    rest: int  # Where the next thing starts.
    fault: json.JSONDecodeError | None = None

    @property
    def whole(self) -> int:
        return self.spans[-1][1] if self.spans else 0


def read_events(path: Path, max_events: int, already: int = 0) -> Events:
    """Decode the file at `path`. `already` events of other files count toward the limit."""
    events = Events(path)
    with (
        open_binary(path) as file,
        Workers(path, blocks.BLOCK_BYTES, worker_count(path, not file.seekable())) as workers,
        progress(path.stat().st_size if path.is_file() else None, f"Reading {path.name}", "B") as bar,
    ):
        import pandas

        pandas.DataFrame({"loads": ["lazily"]})  # Needed next, and slow to start: let that overlap with the workers.

        reader: _Reader | None = None
        for number, block in enumerate(blocks.split(file, path, blocks.BLOCK_BYTES)):
            reader = reader or _Reader(events, block)
            if done := workers.take(number, block.offset):
                events.add(*done)
            else:
                reader.read(block)
            if already + events.count > max_events:
                raise TooManyEvents(
                    f"{path}: is over the limit of {max_events:,} events. Raise it with --max-events, "
                    "or profile fewer runs."
                )
            bar.update(_bytes_read(file, block) - bar.n)
    return events


def _bytes_read(file: BinaryIO, block: Block) -> int:
    try:
        return os.lseek(file.fileno(), 0, os.SEEK_CUR)
    except OSError:  # A pipe.
        return block.offset


class _Reader:
    """Decodes blocks in this process, and deals with those that are not simply a list of events."""

    def __init__(self, events: Events, first: Block) -> None:
        text = first.text()
        check_depth(text, events.path)
        if not _EVENT_KEY.search(text) and (len(text) > 100 or b"]" in text):
            what = "has no events" if text.lstrip().startswith(b"]") else "is JSON, but not a list of trace events"
            raise InputError(f"{events.path}: {what}. {WHAT_TO_GIVE}")
        self._events, self._decoder = events, decoder_for(text)
        self._pending: Block | None = None  # The start of an event that a wrong guess cut in two.
        self._retry_at = 0
        self._ended = False
        events.dialect = self._decoder.dialect

    def read(self, block: Block) -> None:
        if self._ended:
            return
        if self._pending:
            block = Block([*self._pending.parts, b",", *block.parts], self._pending.offset, block.last)
            self._pending = None
            if sum(map(len, block.parts)) < self._retry_at and not block.last:
                self._pending = block
                return
        if not block.last and (batch := decode_or_mend(self._decoder, block.as_array())):
            self._events.add(_HERE, batch)
        else:
            self._read_with_care(block)

    def _read_with_care(self, block: Block) -> None:
        """Go event by event, to tell the end of the list from a cut file, a wrong guess or damage."""
        path, data = self._events.path, block.text()
        data = data.rstrip(bytes(range(128, 256))) if block.last else data  # A cut may fall inside a character.
        check_depth(data, path)
        walk, valid = _walk(data), data.decode("utf-8", "ignore").encode() == data
        if (walk.fault or not valid) and (mended := mend(data)) != data:
            again = _walk(mended)
            repaired = mended[: again.whole] != data[: walk.whole]
            data, walk, self._events.repaired = mended, again, self._events.repaired or repaired
        self._events.add(_HERE, self._decode(data[: walk.whole], block))

        rest = data[walk.rest :]
        if rest.startswith(b"]"):
            self._ended = True
            if _EVENT_KEY.search(rest) and re.match(rb"\]\s*\}?\s*[\[{]", rest):
                place = self._place(block, data, walk.rest)
                raise InputError(f"{place}: a second profile follows the first. Pass each as a file of its own.")
        elif block.last and not (walk.fault and _goes_on(data, walk.fault.pos)):
            self._events.cut = True
        elif walk.fault and walk.fault.pos < len(data):
            raise self._damaged(block, data, walk.fault)
        elif len(rest) > MAX_EVENT_BYTES:
            raise blocks.too_large(path, block.offset + walk.rest)
        elif rest:
            self._pending, self._retry_at = Block([rest], block.offset + walk.rest), min(2 * len(rest), MAX_EVENT_BYTES)

    def _decode(self, whole_events: bytes, block: Block) -> Batch:
        if batch := decode_or_mend(self._decoder, b"[" + whole_events + b"]"):
            return batch
        position, cause = _first_refused(whole_events, self._decoder)
        place = self._place(block, whole_events, position)
        raise InputError(f"{place}: is not a trace event ({cause}). {WHAT_TO_GIVE}")

    def _damaged(self, block: Block, data: bytes, fault: json.JSONDecodeError) -> InputError:
        near = data[max(fault.pos - 20, 0) : fault.pos + 20].decode("utf-8", "replace")
        return InputError(
            f"{self._place(block, data, fault.pos)}: the JSON is damaged near {near!r}. "
            "Copy the file again, or remove that event."
        )

    def _place(self, block: Block, data: bytes, position: int) -> str:
        path = self._events.path
        if not path.is_file():
            return f"{path}, byte {block.offset + position:,}"
        with open_binary(path) as file:
            line = blocks.line_at(file, block.offset) + data.count(b"\n", 0, position)
        return f"{path}, line {line}"


def _walk(data: bytes) -> _Walk:
    """Find the whole events at the start of `data`."""
    text = data.decode("latin-1")  # Positions then count bytes.
    parse = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
    spans: list[tuple[int, int]] = []
    start = len(text) - len(text.lstrip())
    while start < len(text) and text[start] != "]":
        try:
            end = parse(text, start)[1]
        except json.JSONDecodeError as fault:
            return _Walk(spans, start, fault)
        spans.append((start, end))
        gap = _SEPARATOR.match(text, end)
        assert gap
        start = gap.end()
        if not gap[1] and text[start : start + 1] not in ("", "]"):
            return _Walk(spans, start, json.JSONDecodeError("Expecting a comma", text, start))
    return _Walk(spans, start)


def _goes_on(data: bytes, position: int) -> bool:
    """Whether another event, or the line that closes the list, follows a fault. If not, the file was cut there."""
    return bool(BETWEEN_EVENTS.search(data, position) or _LAST_LINE.search(data, position))


def _first_refused(whole_events: bytes, decoder: Decoder) -> tuple[int, str]:
    """Where the first event that is valid JSON but cannot be used starts, and why it cannot."""
    for start, end in _walk(whole_events).spans:
        try:
            decoder.decode(b"[" + whole_events[start:end] + b"]")
        except (msgspec.DecodeError, UnicodeError) as error:
            return start, re.sub(r"\$\[\d+\]\.?|\$\.", "", str(error)).removesuffix(" - at ``")
    return 0, "it cannot be decoded"
