"""Levels that other changes hide. Reverts and short steps close together pass for noise in a search of the whole."""

from itertools import pairwise

import numpy as np

from perfutils.stats.changepoints import BRIEF
from perfutils.stats.changepoints.jumps import JUMP_SIGMAS
from perfutils.stats.robust import MIN_LEVEL, Floats, successive_sd


def with_plateaus(x: Floats, edges: list[int]) -> list[int]:
    """`edges`, and the start of each plateau that is far from its level: runs that agree, and outlast any burst.

    The newest plateau needs only three runs if it is back at the level before. Noise that flips between two modes makes
    plateaus by chance, so a series that leaps more often than once in a burst's length gets none.
    """
    x = np.log(x) if x.min() > 0 else x
    far = JUMP_SIGMAS * np.sqrt(2) * successive_sd(x)
    leaps = (1 + np.flatnonzero(np.abs(np.diff(x)) > far)).tolist()
    if not far or not leaps or len(leaps) * BRIEF > len(x):
        return edges
    edges = list(edges)
    for start, stop in pairwise([*leaps, len(x)]):
        at = int(np.searchsorted(edges, start))
        stop = min(stop, edges[at])
        if min(start - edges[at - 1], stop - start) < MIN_LEVEL:
            continue
        own, level = np.median(x[start:stop]), np.median(x[edges[at - 1] : start])
        is_fix = stop == len(x) and at > 1 and abs(own - np.median(x[edges[at - 2] : edges[at - 1]])) < far
        if abs(own - level) > far and (stop - start > BRIEF or is_fix):
            edges.insert(at, start)
    return edges
