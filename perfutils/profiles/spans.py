"""A file's events as numpy arrays, sorted by what they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perfutils.errors import InputError
from perfutils.notes import warn
from perfutils.profiles.dialects import UNKNOWN, Kind, Role
from perfutils.profiles.events import Events
from perfutils.profiles.intervals import Ints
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

    def reorder(self, order: Ints) -> None:
        """In place, a column at a time: a copy of millions of nodes would set the peak of memory."""
        for column in vars(self).values():
            column[:] = column[order]

    def by_start(self) -> "Spans":
        return self[np.lexsort((self.thread, self.end, self.start))]


class Timeline:
    """Gives the spans of each role, and their descriptions as categorical columns."""

    def __init__(self, events: Events) -> None:
        self.path, self.dialect = events.path, events.dialect
        self.columns = {name: np.asarray(column) for name, column in events.columns.items()}
        events.columns.clear()
        self.kinds: list[Kind] = _renumber(self.columns["kind"], events.kinds, events.batches)
        self._shapes: list[str] = _renumber(self.columns["shape"], events.shapes, events.batches)
        kind, threads = self.columns.pop("kind"), self.codes("thread")[0]
        roles = np.array([one.role for one in self.kinds], np.int8)[kind]
        start, end = self._times(roles)
        whole = all((time // MICROSECOND * MICROSECOND == time).all() for time in (start, end))
        self.tick = MICROSECOND if whole else 1  # The timer's step.
        self._spans = {}
        for role in set(Role) - {Role.OTHER}:
            row = np.flatnonzero(roles == role).astype(np.int32)
            self._spans[role] = Spans(row, kind[row], threads[kind[row]], start[row], end[row])

    def spans(self, *roles: Role) -> Spans:
        """The events that have any of these roles. Those of several roles come in the file's order."""
        if len(roles) == 1:
            return self._spans[roles[0]]
        spans = Spans(*map(np.concatenate, zip(*(vars(self._spans[role]).values() for role in roles), strict=True)))
        spans.reorder(np.argsort(spans.row))
        return spans

    def codes(self, field: str) -> tuple[NDArray[np.int32], list[str]]:
        """For each kind, a number for the text in `field`; and those texts, sorted."""
        return _factorize([getattr(kind, field) for kind in self.kinds])

    def text(self, field: str, spans: Spans) -> pd.Categorical:
        codes, texts = self.codes(field)
        return _categorical(codes, texts, spans.kind)

    def shapes(self, spans: Spans) -> pd.Categorical:
        return _categorical(*_factorize(self._shapes), self.columns["shape"][spans.row])

    def _times(self, roles: NDArray[np.int8]) -> tuple[Ints, Ints]:
        start, dur = self.columns.pop("start"), self.columns.pop("dur")
        dur[np.isin(roles, (Role.OTHER, Role.MEMORY, Role.CAP))] = 0
        in_ns = start.dtype.kind == "i"
        unusable = ~((dur >= 0) & (dur < _LATEST_US / 1000) & (np.abs(start) < _LATEST_US * (1000 if in_ns else 1)))
        if lost := np.count_nonzero(unusable & ~np.isin(roles, (Role.OTHER, Role.CAP))):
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


def _factorize(texts: list[str]) -> tuple[NDArray[np.int32], list[str]]:
    distinct = sorted(set(texts))
    number = {text: code for code, text in enumerate(distinct)}
    return np.array([number[text] for text in texts], np.int32), distinct


def _categorical(codes: NDArray[np.int32], texts: list[str], entries: NDArray[np.int32]) -> pd.Categorical:
    """A column of `texts[codes[entries]]`, whose categories are only those in use."""
    used = np.zeros(len(texts), bool)
    used[codes := codes[entries]] = True
    categories = pd.Index([text for text, keep in zip(texts, used, strict=True) if keep], dtype="str")
    return pd.Categorical.from_codes((np.cumsum(used, dtype=np.int32) - 1)[codes], categories, validate=False)
