"""Propose changes that are small beside the noise but last: binary segmentation on the normal scores of ranks.

Ranks make the false alarm rate the same for skewed, spiky and two-mode noise as for normal noise.
"""

import math
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from perfutils.stats.robust import MAX_WINDOW, MIN_LEVEL, Floats, variance_inflation

MARGIN = 6.5  # A split needs t² of 2 ln n, which the best of n places reaches by chance, plus this.
WINDOW_MARGIN = 8.0  # A window has two ends to choose, so it needs this much more.
LOCAL_FACTOR = 1.8  # A cut judged by a few points near it sees little autocorrelation, so it needs this many times t².

_BLOCK = 8 * MAX_WINDOW  # Longer stretches are searched in overlapping blocks, so that time grows in step with length.


def threshold(points: int) -> float:
    """The t² that a split must reach in a series of this many points."""
    return 2 * math.log(points) + MARGIN


def find_shifts(x: Floats, needed: float) -> list[int]:
    """Positions that split `x` into stretches with no shift left whose t² reaches `needed`."""
    cuts: list[int] = []
    for core in range(0, len(x), _BLOCK):
        found, pending = [], [(max(0, core - MAX_WINDOW), min(len(x), core + _BLOCK + MAX_WINDOW))]
        while pending:
            start, stop = pending.pop()
            if inner := [start + cut for cut in _split(x[start:stop], needed)]:
                found += inner
                pending += pairwise([start, *inner, stop])
        # Both blocks may propose a change near their seam, since neither must miss it. The spare one is pruned later.
        for cut in sorted(found):
            if core - MAX_WINDOW // 2 <= cut < core + _BLOCK + MAX_WINDOW // 2 and all(
                abs(cut - other) >= MIN_LEVEL for other in cuts[-MAX_WINDOW:]
            ):
                cuts.append(cut)
    return sorted(cuts)


def shift_strength(x: Floats, cut: int) -> float:
    """The t² of the shift in rank at `cut`, allowing for autocorrelation."""
    return _strength(_scores(x), 0, cut)


def _split(x: Floats, needed: float) -> list[int]:
    """The first that is strong enough of: the best single cut, the ends of the best inner window, a local cut."""
    n = len(x)
    if n < 2 * MIN_LEVEL:
        return []
    scores = _scores(x)
    sums = np.concatenate([[0], np.cumsum(scores)])
    sizes = np.arange(MIN_LEVEL, n - MIN_LEVEL + 1)
    cut = int(sizes[np.argmax(sums[sizes] ** 2 / (sizes * (n - sizes)))])
    if _strength(scores, 0, cut) >= needed:
        return [cut]

    inner = sums[MIN_LEVEL : n - MIN_LEVEL + 1]
    best, start, stop, width = 0.0, 0, 0, 4
    while width < len(inner):
        totals = np.abs(inner[width:] - inner[:-width])
        at = int(totals.argmax())
        if (gain := totals[at] ** 2 / (width * (n - width))) > best:
            best, start, stop = gain, MIN_LEVEL + at, MIN_LEVEL + at + width
        width *= 2
    if best and _strength(scores, start, stop) >= needed + WINDOW_MARGIN:
        return [start, stop]

    # A series that goes up and down many times has neither. Each change still stands out from the points beside it.
    for width in (16, 32, 64):
        if n > 3 * width:
            contrasts = np.abs(sums[2 * width :] - 2 * sums[width:-width] + sums[: -2 * width])
            at = int(contrasts.argmax())
            if shift_strength(x[at : at + 2 * width], width) >= LOCAL_FACTOR * needed:
                return [at + width]
    return []


def _scores(x: Floats) -> Floats:
    """The values that a normal sample would have at these ranks, centred. Ties share a rank."""
    order = np.argsort(x)
    ordered, scores = x[order], np.empty(len(x))
    scores[order] = ndtri((ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right")) / (2 * len(x)))
    return scores - scores.sum() / len(x)


def _strength(scores: Floats, start: int, stop: int) -> float:
    """The t² of `scores[start:stop]` against the rest."""
    n, inside = len(scores), stop - start
    total = float(scores[start:stop].sum())
    residuals = scores + total / (n - inside)
    residuals[start:stop] = scores[start:stop] - total / inside
    explained = total**2 * n / (inside * (n - inside))
    return (n - 2) * explained / (float(residuals @ residuals) + 1e-9) / variance_inflation(residuals)
