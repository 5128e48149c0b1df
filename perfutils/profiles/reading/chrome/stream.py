"""Reads one file into arrays with an entry per event, whatever state the file is in."""

import json
import os
import re
from typing import BinaryIO, NamedTuple

import msgspec

from perfutils.errors import InputError
from perfutils.files import check_depth, open_binary
from perfutils.profiles.reading.chrome import blocks
from perfutils.profiles.reading.chrome.blocks import BETWEEN_EVENTS, MAX_EVENT_BYTES, WHAT_TO_GIVE, Block
from perfutils.profiles.reading.chrome.decoder import Decoder
from perfutils.profiles.reading.chrome.pytorch import read_properties
from perfutils.profiles.reading.chrome.repair import decode_or_repair, repair
from perfutils.profiles.reading.chrome.workers import Workers, decoder_for, worker_count
from perfutils.profiles.reading.events import Batch, Events, Input
from perfutils.progress import progress

_EVENT_KEY = re.compile(rb'"(?:ph|cat|ts)"\s*:')
_SEPARATOR = re.compile(r"\s*(,?)\s*", re.ASCII)
_LAST_LINE = re.compile(rb"\}\r?\n\]\s*$")
_HERE = -1  # Stands for this process among the workers.


class _Scan(NamedTuple):
    spans: list[tuple[int, int]]  # Of the whole events.
    rest: int  # Where the next thing starts.
    fault: json.JSONDecodeError | None = None

    @property
    def whole(self) -> int:
        return self.spans[-1][1] if self.spans else 0


def read_events(source: Input) -> Events:
    events = Events(path := source.path)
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
            source.check_events(events.count)
            bar.update(_bytes_read(file, block) - bar.n)
    assert reader
    read_properties(events, bytes(reader.around))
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
        events.format = self._decoder.format
        self.around = bytearray(first.header)  # The JSON before and after the list of events.

    def read(self, block: Block) -> None:
        if self._ended:
            if len(self.around) < MAX_EVENT_BYTES:
                self.around += b"," + block.text()
            return
        if self._pending:
            block = Block([*self._pending.parts, b",", *block.parts], self._pending.offset, block.last)
            self._pending = None
            if sum(map(len, block.parts)) < self._retry_at and not block.last:
                self._pending = block
                return
        if not block.last and (batch := decode_or_repair(self._decoder, block.as_array())):
            self._events.add(_HERE, batch)
        else:
            self._read_event_by_event(block)

    def _read_event_by_event(self, block: Block) -> None:
        """The slow path, which tells the end of the list from a cut file, a wrong guess or damage."""
        path, data = self._events.path, block.text()
        data = data.rstrip(bytes(range(128, 256))) if block.last else data  # A cut may fall inside a character.
        check_depth(data, path)
        scan = _scan(data)
        if scan.fault and (fixed := repair(data)) != data:
            again = _scan(fixed)
            repaired = fixed[: again.whole] != data[: scan.whole]
            data, scan, self._events.repaired = fixed, again, self._events.repaired or repaired
        self._events.add(_HERE, self._decode(data[: scan.whole], block))

        rest = data[scan.rest :]
        if rest.startswith(b"]"):
            self._ended = True
            self.around += rest
            if _EVENT_KEY.search(rest) and re.match(rb"\]\s*\}?\s*[\[{]", rest):
                place = self._place(block, data, scan.rest)
                raise InputError(f"{place}: a second profile follows the first. Pass each as a file of its own.")
        elif block.last and not (scan.fault and _continues_after(data, scan.fault.pos)):
            self._events.cut = True
        elif scan.fault and scan.fault.pos < len(data):
            raise self._damaged(block, data, scan.fault)
        elif len(rest) > MAX_EVENT_BYTES:
            raise blocks.too_large(path, block.offset + scan.rest)
        elif rest:
            self._pending, self._retry_at = Block([rest], block.offset + scan.rest), min(2 * len(rest), MAX_EVENT_BYTES)

    def _decode(self, whole_events: bytes, block: Block) -> Batch:
        if batch := decode_or_repair(self._decoder, b"[" + whole_events + b"]"):
            return batch
        position, cause = _first_invalid_event(whole_events, self._decoder)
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


def _scan(data: bytes) -> _Scan:
    """Find the whole events at the start of `data`."""
    text = data.decode("latin-1")  # Positions then count bytes.
    parse = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
    spans: list[tuple[int, int]] = []
    start = len(text) - len(text.lstrip())
    while start < len(text) and text[start] != "]":
        try:
            end = parse(text, start)[1]
        except json.JSONDecodeError as fault:
            return _Scan(spans, start, fault)
        spans.append((start, end))
        gap = _SEPARATOR.match(text, end)
        assert gap
        start = gap.end()
        if not gap[1] and text[start : start + 1] not in ("", "]"):
            return _Scan(spans, start, json.JSONDecodeError("Expecting a comma", text, start))
    return _Scan(spans, start)


def _continues_after(data: bytes, position: int) -> bool:
    """Whether another event, or the line that closes the list, follows a fault. If not, the file was cut there."""
    return bool(BETWEEN_EVENTS.search(data, position) or _LAST_LINE.search(data, position))


def _first_invalid_event(whole_events: bytes, decoder: Decoder) -> tuple[int, str]:
    """Where the first event that is valid JSON but cannot be used starts, and why it cannot."""
    for start, end in _scan(whole_events).spans:
        try:
            decoder.decode(b"[" + whole_events[start:end] + b"]")
        except (msgspec.DecodeError, UnicodeError) as error:
            return start, re.sub(r"\$\[\d+\]\.?|\$\.", "", str(error)).removesuffix(" - at ``")
    return 0, "it cannot be decoded"
