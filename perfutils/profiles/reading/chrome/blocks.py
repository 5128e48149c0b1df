"""Cuts a trace into blocks of whole events, without parsing it and without relying on line breaks.

A cut is a guess: it falls where one object ends and another starts with an event's key. Parsing confirms it, since a
block that starts at an event and is valid JSON must also end at one.
"""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from perfutils.errors import InputError

BLOCK_BYTES = 1 << 20
MAX_EVENT_BYTES = 64 << 20
WHAT_TO_GIVE = "Name a file written by ONNX Runtime's enable_profiling or PyTorch's export_chrome_trace."

BETWEEN_EVENTS = re.compile(rb'\}\s*,\s*(?=\{\s*"(?:cat|ph|name|args|ts|dur|pid|tid|id|bp|s)"\s*:)')
_EVENT_LIST = re.compile(rb'"traceEvents"\s*:\s*\[')


class Block(NamedTuple):
    parts: list[bytes | memoryview]  # Joined only by the process that decodes the block.
    offset: int  # Of its first byte in the file, once decompressed.
    last: bool = False  # The last block also holds whatever follows the events.
    header: bytes = b""  # Of the first block: what precedes the events.

    def as_array(self) -> bytes:
        return b"".join([b"[", *self.parts, b"]"])

    def text(self) -> bytes:
        return b"".join(self.parts)


def split(file: BinaryIO, path: Path, size: int) -> Iterator[Block]:
    """The blocks of `file`, of about `size` bytes each. The first starts just inside the list of events."""
    chunks = _chunks(file, size)
    header, chunk = _enter_events(chunks, path)
    offset = len(header)
    parts: list[bytes | memoryview] = []
    held = 0
    while True:
        # After a long stretch with no cut, end the block as early as possible, to learn that event's true size.
        cut = BETWEEN_EVENTS.search(chunk) if held > size else _late_cut(chunk)
        if held + (cut.start() if cut else len(chunk)) > MAX_EVENT_BYTES:
            raise too_large(path, offset)
        if cut:
            yield Block([*parts, memoryview(chunk)[: cut.start() + 1]], offset, header=header)
            header = b""
            offset += held + cut.end()
            parts, held = [chunk[cut.end() :]], len(chunk) - cut.end()
        else:
            parts.append(chunk)
            held += len(chunk)
        if not (chunk := next(chunks, b"")):
            yield Block(parts, offset, last=True, header=header)
            return


def too_large(path: Path, offset: int) -> InputError:
    return InputError(
        f"{path}, byte {offset:,}: one event is over the limit of 64 MiB. Check that the file is a whole profile."
    )


def line_at(file: BinaryIO, offset: int) -> int:
    """The number of the line that holds byte `offset`."""
    line = 1
    for chunk in _chunks(file, BLOCK_BYTES):
        line += chunk.count(b"\n", 0, offset)
        if (offset := offset - len(chunk)) <= 0:
            break
    return line


def _late_cut(chunk: bytes) -> re.Match[bytes] | None:
    window = 2048
    while not (cut := BETWEEN_EVENTS.search(chunk, max(len(chunk) - window, 0))) and window < len(chunk):
        window *= 8
    return cut


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The file as UTF-8, which PowerShell's `>` would have rewritten as UTF-16."""
    chunks, encoding = iter(lambda: file.read(size), b""), json.detect_encoding(file.peek(4))  # type: ignore[attr-defined]
    return chunks if encoding == "utf-8" else map(str.encode, codecs.iterdecode(chunks, encoding, "replace"))


def _enter_events(chunks: Iterator[bytes], path: Path) -> tuple[bytes, bytes]:
    """Read up to the bracket that opens the events. Returns that much, and the rest of what was read."""
    head, opening = bytearray(), b""
    for chunk in chunks:
        searched = max(len(head) - 256, 0)
        opening = opening or chunk.lstrip()[:1]
        head += chunk
        if opening == b"[":
            start = head.index(b"[") + 1
            return bytes(head[:start]), bytes(head[start:])
        if opening == b"{" and (found := _EVENT_LIST.search(head, searched)):
            return bytes(head[: found.end()]), bytes(head[found.end() :])
        if opening not in (b"", b"{"):
            raise InputError(
                f"{path}: is not JSON, nor a profile of TensorRT, ExecuTorch, TFLite, OpenVINO or Nsight "
                f"Systems. {WHAT_TO_GIVE}"
            )
        if len(head) > MAX_EVENT_BYTES:
            raise InputError(f"{path}: no event starts within the limit of 64 MiB. {WHAT_TO_GIVE}")
    if not opening:
        raise InputError(
            f"{path}: the file is empty. A profile is written only when profiling ends, so a process that was killed "
            "leaves 0 bytes. Let it exit normally, or call end_profiling()."
        )
    raise InputError(f'{path}: is not a profile, as it has no list of "traceEvents". {WHAT_TO_GIVE}')
