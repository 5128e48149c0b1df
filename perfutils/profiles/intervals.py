"""Nesting and overlap of spans of time, on whole arrays at once. Times are integers, in nanoseconds."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def groups(keys: NDArray[np.integer]) -> Iterator[tuple[int, Ints]]:
    """Each key, with the positions that have it, in their order."""
    order = np.argsort(keys, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(positions):
            yield int(keys[positions[0]]), positions


def parents(start: Ints, end: Ints, slack: int) -> Ints:
    """For spans sorted by start, outermost first: the position of the innermost span around each, or -1.

    A child may end up to `slack` after its parent, since starts and durations are each rounded down.
    """
    reach = np.maximum(end - slack, start + 1)  # How far a span must go on to contain this one.
    parent = np.full(len(start), -1)
    open_ = np.flatnonzero(np.maximum.accumulate(end)[:-1] >= reach[1:]) + 1
    parent[open_] = open_ - 1
    while len(open_ := open_[end[parent[open_]] < reach[open_]]):
        # What lies between a span and its own parent ends too early as well, so all of that is skipped.
        parent[open_] = parent[parent[open_]]
    return parent


def depths(parent: Ints) -> NDArray[np.int32]:
    """How many spans lie around each."""
    depth, above = (parent >= 0).astype(np.int32), parent.copy()
    while len(inner := np.flatnonzero(above >= 0)):
        depth[inner] += depth[above[inner]]
        above[inner] = above[above[inner]]
    return depth


def containing(start: Ints, end: Ints, outer_start: Ints, outer_end: Ints) -> Ints:
    """The position of an outer span that holds each span, or -1: the last to start, else the last to end.

    The outer spans are sorted by start.
    """
    if not len(outer_start):
        return np.full(len(start), -1)
    latest = np.searchsorted(outer_start, start, "right") - 1
    is_longest = outer_end == np.maximum.accumulate(outer_end)
    longest = np.maximum.accumulate(np.where(is_longest, np.arange(len(outer_end)), 0))
    missed = np.flatnonzero((outer_end[latest] < end) & (latest >= 0))
    other = longest[latest[missed]]
    latest[missed] = np.where(outer_end[other] >= end[missed], other, -1)
    return latest


def covered(group: NDArray[np.integer], start: Ints, end: Ints, lengths: Ints) -> Ints:
    """For each group, how much of the time from 0 to its length lies in at least one of its spans."""
    limit, origin = lengths[group], (np.cumsum(lengths) - lengths)[group]  # Lays the groups end to end.
    start, end = np.clip(start, 0, limit) + origin, np.clip(end, 0, limit) + origin
    del limit, origin
    order = np.argsort(start, kind="stable")
    start = start[order]
    end = np.maximum.accumulate(end[order])
    start[1:] = np.maximum(start[1:], end[:-1])
    return np.bincount(group[order], end - start, len(lengths)).astype(np.int64)
