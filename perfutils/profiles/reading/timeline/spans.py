"""A file's events as numpy arrays, sorted by what they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perfutils.errors import InputError
from perfutils.notes import warn
from perfutils.profiles.format import UNKNOWN
from perfutils.profiles.intervals import Ints
from perfutils.profiles.reading.events import Events, Kind, Role, Signature
from perfutils.words import count

MICROSECOND = 1000
_LATEST_US = 4e15  # Sums of two times must fit 64 bits of nanoseconds.


@dataclass
class Spans:
    """Some events of one role. `row` is each one's position in the file, and times are nanoseconds."""

    row: NDArray[np.int32]
    kind: NDArray[np.int32]
    thread: NDArray[np.int32]
    start: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Any) -> "Spans":
        return Spans(self.row[which], self.kind[which], self.thread[which], self.start[which], self.end[which])

    @staticmethod
    def concat(parts: list["Spans"]) -> "Spans":
        return Spans(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def dur_us(self) -> NDArray[np.float64]:
        return (self.end - self.start) / MICROSECOND

    def reorder(self, order: Ints) -> None:
        """In place, a column at a time: a copy of millions of nodes would set the peak of memory."""
        for column in vars(self).values():
            column[:] = column[order]

    def by_start(self) -> "Spans":
        return self[np.lexsort((self.thread, self.end, self.start))]


class Timeline:
    """Gives the spans of each role, and their descriptions as categorical columns."""

    def __init__(self, events: Events) -> None:
        self.path, self.format = events.path, events.format
        self.zero = 0  # Of the trace's clock.
        self.columns = {name: np.asarray(column) for name, column in events.columns.items()}
        events.columns.clear()
        self.kinds: list[Kind] = _renumber(self.columns["kind"], events.kinds, events.batches)
        self._shapes: list[Signature] = _renumber(self.columns["shape"], events.shapes, events.batches)
        kind, threads = self.columns.pop("kind"), self.codes("thread")
        roles = np.array([one.role for one in self.kinds], np.int8)[kind]
        start, end = self._times(roles)
        whole = all((time // MICROSECOND * MICROSECOND == time).all() for time in (start, end))
        self.tick = MICROSECOND if whole else 1  # The timer's step.
        self.by_role = {}
        for role in set(Role) - {Role.OTHER}:
            row = np.flatnonzero(roles == role).astype(np.int32)
            self.by_role[role] = Spans(row, kind[row], threads[kind[row]], start[row], end[row])
        self.device_rows = self.spans(Role.KERNEL).row  # With those that are later left out.

    def spans(self, *roles: Role) -> Spans:
        """The events that have any of these roles. Those of several roles come in the file's order."""
        if len(roles) == 1:
            return self.by_role[roles[0]]
        spans = Spans.concat([self.by_role[role] for role in roles])
        spans.reorder(np.argsort(spans.row))
        return spans

    def codes(self, field: str) -> NDArray[np.int32]:
        """For each kind, the rank of its text in `field`."""
        return pd.Categorical([getattr(kind, field) for kind in self.kinds]).codes.astype(np.int32)

    def text(self, field: str, spans: Spans) -> pd.Categorical:
        return categorical([getattr(kind, field) for kind in self.kinds], spans.kind)

    def signature(self, field: str, spans: Spans) -> pd.Categorical:
        return categorical([getattr(shape, field) for shape in self._shapes], self.columns["shape"][spans.row])

    def clock_us(self, nanoseconds: Ints) -> NDArray[np.float64]:
        return (nanoseconds - self.zero) / MICROSECOND

    def _times(self, roles: NDArray[np.int8]) -> tuple[Ints, Ints]:
        start, dur = self.columns.pop("start"), self.columns.pop("dur")
        dur[np.isin(roles, (Role.OTHER, Role.MEMORY, Role.CAP))] = 0
        in_ns = start.dtype.kind == "i"
        unusable = ~((dur >= 0) & (dur < _LATEST_US / 1000) & (np.abs(start) < _LATEST_US * (1000 if in_ns else 1)))
        if lost := np.count_nonzero(unusable & ~np.isin(roles, (Role.OTHER, Role.CAP, Role.PYTHON, Role.UNREAD))):
            if unusable[roles == Role.NODE].all() and (roles == Role.NODE).any():
                raise InputError(f'{self.path}: no node has a usable "ts" and "dur". Record the profile again.')
            warn(f"{self.path}: left out {count(lost, 'event')} whose time is missing, negative or impossibly large.")
        roles[unusable & (roles != Role.CAP)] = Role.OTHER
        start[unusable], dur[unusable] = 0, 0
        start = start if in_ns else _nanoseconds(start)
        return start, start + _nanoseconds(dur)


def with_text(column: pd.Categorical, where: NDArray[np.bool_], text: str = UNKNOWN) -> pd.Categorical:
    """`column` with `text` in some places."""
    column = column.copy() if text in column.categories else column.add_categories([text])
    column[where] = text
    return column


def _nanoseconds(microseconds: NDArray[np.float64]) -> Ints:
    whole = microseconds.astype(np.int64)
    return whole * MICROSECOND + np.rint((microseconds - whole) * MICROSECOND).astype(np.int64)


def _renumber(column: NDArray[np.int32], tables: dict[int, list[Any]], batches: list[tuple[int, int]]) -> list[Any]:
    """Make `column` index one table, which is returned, instead of each decoder's own."""
    merged: dict[Any, int] = {}
    numbers = {
        source: np.array([merged.setdefault(entry, len(merged)) for entry in table], np.int32)
        for source, table in tables.items()
    }
    first = 0
    for source, size in batches:
        column[first : first + size] = numbers[source][column[first : first + size]]
        first += size
    return list(merged)


def categorical(texts: list[str], entries: NDArray[np.integer]) -> pd.Categorical:
    """A column of `texts[entries]`, whose categories are only those in use."""
    used = np.bincount(entries, minlength=len(texts)) > 0
    return pd.Categorical(pd.array(texts, dtype="str")[used])[(np.cumsum(used, dtype=np.int32) - 1)[entries]]
