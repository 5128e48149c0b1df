"""Propose abrupt changes, however short: jumps to values that the runs nearby hardly ever take.

Ranks cannot tell 20σ from 3σ, and many levels in one series hide one another from a search of the whole.
A jump is judged by its size and by its own surroundings, so it has neither weakness.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from perfutils.stats.robust import MAX_WINDOW, MIN_LEVEL, Floats, interquartile_mean, robust_sd

Counts = NDArray[np.int64]

JUMP_SIGMAS = 5.0  # Noise alone, even correlated noise, does not move this far and stay.
STAIR_SIGMAS = 4.0  # Enough to propose a step that others crowd. It is tested again with the rest.
LOG_ODDS = 2.0  # How surprising the points' order must be, beyond what searching the series explains.

_EXTENTS = np.array([3, 4, 5, 6, 8, 12, 16, 24, 32, 64, 128, MAX_WINDOW])  # The window sizes tried on each side.
_LOG_FACTORIAL = np.array([math.lgamma(n + 1) for n in range(2 * MAX_WINDOW + 1)])
_FEW, _NEAR = 12, 8
_BATCH = 256  # Candidates scored at once, which bounds the memory.


class _Crossing(NamedTuple):
    sure: bool  # It is a jump beside all the points from `start` up to `stop`.
    odds: float
    start: int
    at: int
    stop: int


def find_jumps(x: Floats) -> list[int]:
    """Positions where `x` crosses a wide gap, and stays across for longer than chance would have it."""
    places, midpoints, signs = _crossings(x)
    # A short series cannot offer long odds. There it is enough to split perfectly in two.
    needed = min(LOG_ODDS, math.log(math.comb(len(x), MIN_LEVEL)) - 1e-6)
    found: list[_Crossing] = []
    for first in range(0, len(places), _BATCH):
        batch = slice(first, first + _BATCH)
        odds, back, ahead = _persistence(x, places[batch], midpoints[batch], signs[batch])
        for i in np.flatnonzero(odds >= needed):
            at = int(places[first + i])
            start, stop = max(0, at - back[i]), at + ahead[i]
            crossing = _Crossing(is_jump(x[start:at], x[at:stop]), odds[i], start, at, stop)
            if found and at - found[-1].at < MIN_LEVEL:
                crossing = max(found.pop(), crossing, key=lambda one: (one.sure, one.odds))
            found.append(crossing)
    # In a staircase the other steps pass for noise, so each gets a second look, only as far as its neighbours.
    edges = [0, *(one.at for one in found), len(x)]
    return [
        one.at
        for one, previous, following in zip(found, edges, edges[2:], strict=False)
        if one.sure or _is_stair(x[max(previous, one.start) : one.at], x[one.at : min(following, one.stop)])
    ]


def is_jump(before: Floats, after: Floats) -> bool:
    """Whether two stretches lie far apart, as wholes or where they meet: either may drift, or hide another level."""
    if _are_apart(before, after):
        return True
    gap = abs(interquartile_mean(after[:_NEAR]) - interquartile_mean(before[-_NEAR:]))
    # From one point to the next, noise is √2 times as large, and drift and other levels hardly show.
    noise = max(robust_sd(np.diff(before)), robust_sd(np.diff(after)))
    return max(len(before), len(after)) > _FEW and gap > JUMP_SIGMAS * noise


def _is_stair(before: Floats, after: Floats) -> bool:
    old, new = interquartile_mean(before), interquartile_mean(after)
    return abs(new - old) > STAIR_SIGMAS * robust_sd(np.concatenate([before - old, after - new]))


def _are_apart(before: Floats, after: Floats) -> bool:
    """Judged by the noise of the longer stretch, since the shorter may be an unsteady burst."""
    old, new = interquartile_mean(before), interquartile_mean(after)
    if max(len(before), len(after)) >= _FEW:
        return abs(new - old) > JUMP_SIGMAS * robust_sd(before - old if len(before) >= len(after) else after - new)
    # A few points often agree by luck. Both sides are needed, and a margin like that of Student's t.
    both = np.concatenate([before - old, after - new])
    return abs(new - old) > JUMP_SIGMAS * robust_sd(both) * len(both) / (len(both) - MIN_LEVEL)


def _crossings(x: Floats) -> tuple[Counts, Floats, Floats]:
    """Where the median of three points moves by three times the usual step: the place, halfway value and direction."""
    a, b, c = x[:-2], x[1:-1], x[2:]
    medians = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    old, new = medians[:-3], medians[3:]
    midpoints, signs = old + (new - old) / 2, np.sign(new - old)
    crosses = ((x[2:-3] - midpoints) * signs < 0) & ((x[3:-2] - midpoints) * signs > 0)
    usual = np.sort(np.abs(np.diff(x)))[(len(x) - 1) // 2]
    at = np.flatnonzero(crosses & (np.abs(new - old) > 3 * usual))
    return at + 3, midpoints[at], signs[at]


def _persistence(x: Floats, places: Counts, midpoints: Floats, signs: Floats) -> tuple[Floats, Counts, Counts]:
    """The log odds against shuffled points being as well sorted about each crossing, and the extents that give them.

    Each point is only "across the midpoint" or not, so this is Fisher's exact test, for every pair of extents.
    """
    first, last = places[0] - MAX_WINDOW, places[-1] + MAX_WINDOW
    padded = np.full(last - first, np.nan)
    padded[max(0, -first) : len(x) - first] = x[max(0, first) : last]
    windows = sliding_window_view(padded, 2 * MAX_WINDOW)[places - places[0]]
    across = (windows - midpoints[:, None]) * signs[:, None] > 0
    n_old = np.minimum(_EXTENTS, places[:, None])[:, :, None]
    n_new = np.minimum(_EXTENTS, len(x) - places[:, None])[:, None, :]
    k_old = across[:, MAX_WINDOW - 1 :: -1].cumsum(axis=1)[:, _EXTENTS - 1, None]
    k_new = across[:, MAX_WINDOW:].cumsum(axis=1)[:, None, _EXTENTS - 1]
    odds = _log_ways(n_old + n_new, k_old + k_new) - _log_ways(n_old, k_old) - _log_ways(n_new, k_new)
    odds -= np.log(len(x) - n_old - n_new + 1)  # The places at which such a pattern could have turned up.
    odds[(4 * k_old > n_old) | (4 * k_new < 3 * n_new)] = -np.inf
    odds = odds.reshape(len(places), -1)
    back, ahead = np.divmod(odds.argmax(axis=1), len(_EXTENTS))
    return odds.max(axis=1), _EXTENTS[back], _EXTENTS[ahead]


def _log_ways(n: Counts, k: Counts) -> Floats:
    return _LOG_FACTORIAL[n] - _LOG_FACTORIAL[k] - _LOG_FACTORIAL[n - k]
