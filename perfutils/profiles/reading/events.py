"""A file's timed events as flat arrays, for `timeline.assemble`. Workers import this, so it needs no numpy."""

from array import array
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from perfutils.errors import InputError
from perfutils.profiles.format import UNKNOWN, Format


class Role(IntEnum):
    OTHER = 0
    NODE = 1  # An operator on the host.
    RUN = 2
    EXECUTOR = 3
    SETUP = 4  # Loading the model, or initialising the session.
    KERNEL = 5  # Work on a device.
    QUEUED = 6  # The same, on a clock of its own.
    CALL = 7  # The host's call of a device's runtime.
    MEMORY = 8
    CAP = 9  # Marks that recording stopped early. Its name is the number of events dropped.
    ANNOTATION = 10  # A span that the user named.
    MODULE = 11
    PYTHON = 12
    UNREAD = 13  # Of a category that we do not know. Its name is the category, and its device the process.


class Kind(NamedTuple):
    """Everything about an event that repeats from run to run."""

    role: int
    name: str = ""
    thread: str = ""
    op: str = ""
    provider: str = ""
    parent: str = ""  # A kernel's node.
    dimensions: str = ""
    device: str = ""
    stream: str = ""
    activity: str = ""  # A kernel's `kind`, where its name does not tell.
    collective: str = ""
    group: str = ""


class Signature(NamedTuple):
    """What a node was called with."""

    inputs: str = UNKNOWN
    outputs: str = UNKNOWN
    arguments: str = ""


class Batch(NamedTuple):
    """One block's events. The columns `kind` and `shape` index all that this decoder has listed so far."""

    events: int
    columns: dict[str, array]
    new_kinds: list[Kind]
    new_shapes: list[Signature]
    repaired: bool = False


@dataclass
class Events:
    """A file's events, in its own order. Each decoder numbers kinds and shapes in its own way; see `batches`.

    `columns` has `kind`, `shape`, `start` (integer nanoseconds, or float microseconds) and `dur` (microseconds), and
    may have the ids `correlation` and `external` and the bytes `in_use`, `peak` and `held`.
    """

    path: Path
    format: Format = field(default=Format(UNKNOWN))
    count: int = 0
    repaired: bool = False
    cut: bool = False
    rank: int = 0
    world_size: int = 0
    device_names: dict[str, str] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)
    kinds: dict[int, list[Kind]] = field(default_factory=dict)
    shapes: dict[int, list[Signature]] = field(default_factory=dict)
    batches: list[tuple[int, int]] = field(default_factory=list)  # The decoder, and how many entries it added.

    def add(self, decoder: int, batch: Batch) -> None:
        self.count += batch.events
        self.repaired |= batch.repaired
        self.kinds.setdefault(decoder, []).extend(batch.new_kinds)
        self.shapes.setdefault(decoder, []).extend(batch.new_shapes)
        self.batches.append((decoder, len(batch.columns["kind"])))
        for name, column in batch.columns.items():
            self.columns.setdefault(name, array(column.typecode)).extend(column)


class TooManyEvents(InputError):
    """Unlike other faults, this is no reason to skip a file of a folder and go on."""


class Input(NamedTuple):
    """What a reader is given."""

    path: Path
    head: bytes  # The first 64 KiB, decompressed, by which to recognise the format.
    max_events: int
    events_before: int = 0  # In the files that were read before this one.

    def check_events(self, count: int) -> None:
        if self.events_before + count > self.max_events:
            raise TooManyEvents(
                f"{self.path}: is over the limit of {self.max_events:,} events. Raise it with --max-events, "
                "or profile fewer runs."
            )
