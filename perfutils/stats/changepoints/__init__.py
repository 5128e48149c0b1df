"""Find where a series moves to a new level.

Two searches propose cuts: one for abrupt jumps, then one for subtle shifts between the jumps. Each cut is then
moved to where it fits best and judged against its own neighbours, and the weakest are removed until all hold.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from perfutils.errors import InputError
from perfutils.stats.changepoints.jumps import JUMP_SIGMAS, find_jumps, is_jump
from perfutils.stats.changepoints.shifts import find_shifts, shift_strength, threshold
from perfutils.stats.robust import (
    MAX_WINDOW,
    MIN_LEVEL,
    Floats,
    interquartile_mean,
    is_large,
    robust_sd,
    variance_inflation,
    winsorized,
)
from perfutils.stats.rules import RULES

__all__ = ["find_change_points"]

MIN_CHANGE_PCT = RULES.tolerance_pct
MIN_SIGMAS = 0.6  # Enough runs make any shift significant, even one that is lost in the noise.
BRIEF = 4  # This many points between two levels may be a burst of spikes, or the way from one to the other.
RETEST = 0.85  # A cut was found among more points than its two levels hold, so it is kept on a little less.
SHORT = 40  # Ranks of fewer points than this fall into order by chance too often to be trusted alone.


def find_change_points(values: ArrayLike, min_change_pct: float = MIN_CHANGE_PCT) -> list[int]:
    """The position of the first point of each new level in `values`, which are in time order.

    NaN and infinity are skipped, and positions refer to the input. Changes under `min_change_pct` are ignored.
    A level needs three points, so a spike is never a change. The answer is deterministic.

    >>> find_change_points([10.1, 9.9, 10.0, 10.2, float("nan"), 12.0, 12.1, 11.9])
    [5]
    """
    try:
        series = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"change points need a sequence of numbers: {error}") from error
    if series.ndim != 1:
        raise InputError(f"change points need one sequence of numbers, not an array of shape {series.shape}.")
    kept = np.flatnonzero(np.isfinite(series))
    x = normalize(series[kept])
    edges = find_edges(x)
    return [int(kept[edges[i]]) for i in large_edges(x, edges, min_change_pct)]


def normalize(x: Floats) -> Floats:
    """Finite values scaled to at most 1 so that squares cannot overflow, less any floating-point dust."""
    mantissas, exponents = np.frexp(x)
    return np.ldexp(np.rint(mantissas * 2.0**40), exponents - 40 - np.frexp(np.abs(x).max(initial=0))[1])


def find_edges(x: Floats) -> list[int]:
    """0, the start of every new level however small its change, and the length. `x` comes from `normalize`."""
    if len(x) < 2 * MIN_LEVEL:
        return [0, len(x)]
    x = np.log(x) if x.min() > 0 else x.copy()  # Noise grows with the level.
    jumps, needed = find_jumps(x), threshold(len(x))
    # A fix that is three runs old stands out only from the level that it ends, even if it has been undone since.
    for start, stop in pairwise([*jumps[-2:], len(x)]):
        if stop - start >= 2 * MIN_LEVEL:
            jumps = sorted([*jumps, *(start + cut for cut in find_jumps(x[start:stop]))])
    shifts = [a + cut for a, b in pairwise([0, *jumps, len(x)]) for cut in find_shifts(x[a:b], needed)]
    if not jumps and not shifts:
        return [0, len(x)]
    edges = sorted([0, *jumps, *shifts, len(x)])
    abrupt = np.isin(edges, jumps).tolist()

    def settle(i: int) -> None:
        if 0 < i < len(edges) - 1:
            edges[i] += _best_move(*sides(x, edges, i))

    def support(i: int) -> float:
        return _support(x, edges, i, abrupt[i], needed) if 0 < i < len(edges) - 1 else np.inf

    for i in range(len(edges)):
        if not abrupt[i]:
            settle(i)
    supports = np.array([support(i) for i in range(len(edges))])
    while supports[i := int(supports.argmin())] < 1:
        if i >= len(edges) - 3 and (burst := _transient(x, edges, i)):
            x[burst[0]] = burst[1]  # Left in, a burst that is just over could pass for the newest level.
        del edges[i], abrupt[i]
        supports = np.delete(supports, i)
        settle(i - 1)
        settle(i)
        for near in range(max(0, i - 3), min(len(edges), i + 3)):
            supports[near] = support(near)
    return edges


def large_edges(x: Floats, edges: list[int], min_change_pct: float) -> list[int]:
    """The numbers of the edges at which the level moves by at least `min_change_pct`."""
    pairs = {i: sides(x, edges, i) for i in range(1, len(edges) - 1)}
    return [
        i
        for i, (before, after) in pairs.items()
        if is_large(interquartile_mean(before), interquartile_mean(after), min_change_pct)
    ]


def sides(x: Floats, edges: list[int], i: int) -> tuple[Floats, Floats]:
    """The points of the levels just before and just after edge `i`."""
    at = edges[i]
    return x[max(edges[i - 1], at - MAX_WINDOW) : at], x[at : min(edges[i + 1], at + MAX_WINDOW)]


def cut_losses(before: Floats, after: Floats) -> Floats:
    """For each place that a cut could have, from 0 to the end, how much less likely the points are, in logs.

    No spike pulls harder than an ordinary point on the wrong side.
    """
    old, new = interquartile_mean(before), interquartile_mean(after)
    gap, noise = abs(new - old), robust_sd(np.concatenate([before - old, after - new]))
    towards_new = (np.concatenate([before, after]) - (old + new) / 2) * np.sign(new - old)
    losses = np.concatenate([[0], np.cumsum(np.clip(towards_new, -gap / 2 - noise, gap / 2 + noise))])
    return (losses - losses[len(before)]) * gap / max(noise**2, 1e-6 * gap**2, 1e-300)


def _best_move(before: Floats, after: Floats) -> int:
    """How far to move a cut so that the points best fit their side."""
    both, cut = np.concatenate([before, after]), len(before)
    for _ in range(2):
        losses = cut_losses(both[:cut], both[cut:])
        best = MIN_LEVEL + int(losses[MIN_LEVEL:-MIN_LEVEL].argmin())
        if losses[best] >= 0:
            break
        cut = best
    return cut - len(before)


def _support(x: Floats, edges: list[int], i: int, abrupt: bool, needed: float) -> float:
    """The evidence for edge `i` as a share of what it needs: under 1, it should go."""
    before, after = sides(x, edges, i)
    old, new = interquartile_mean(before), interquartile_mean(after)
    if _transient(x, edges, i):
        return 0.0
    middle, way = old / 2 + new / 2, np.sign(new - old)
    if min(np.sum((before - middle) * way < 0), np.sum((after - middle) * way > 0)) < MIN_LEVEL:
        return 0.0
    if abrupt and is_jump(before, after):
        return np.inf
    residuals = np.concatenate([before - old, after - new])
    if abs(new - old) <= MIN_SIGMAS * robust_sd(residuals):
        return 0.0
    support = shift_strength(np.concatenate([before, after]), len(before)) / (RETEST * needed)
    if (n := len(residuals)) < SHORT and (residuals := winsorized(residuals)).any():
        variance = float(residuals @ residuals) / (n - 2) * variance_inflation(residuals)
        t_squared = (new - old) ** 2 * len(before) * len(after) / n / max(variance, 1e-300)
        support = min(support, t_squared / (needed * (1 + 8 / (n - 2))))  # Student's tails are that much longer.
    return support


def _transient(x: Floats, edges: list[int], i: int) -> tuple[slice, float] | None:
    """The points on one side of edge `i` that are no level of their own, and the level that they belong with."""
    before, after = sides(x, edges, i)
    if (
        i > 1
        and len(before) <= BRIEF
        and not _is_revert(x, edges, i - 1)
        and _belongs(before, interquartile_mean(after), far=interquartile_mean(sides(x, edges, i - 1)[0]))
    ):
        return slice(edges[i - 1], edges[i]), interquartile_mean(after)
    if (
        i < len(edges) - 2
        and len(after) <= BRIEF
        and not _is_revert(x, edges, i)
        and _belongs(after, interquartile_mean(before), interquartile_mean(sides(x, edges, i + 1)[1]))
    ):
        return slice(edges[i], edges[i + 1]), interquartile_mean(before)
    return None


def _is_revert(x: Floats, edges: list[int], i: int) -> bool:
    """Whether the level from edge `i` on is, run for run, back within the range of the one before last."""
    if i < 2:
        return False
    (earlier, last), own = sides(x, edges, i - 1), x[edges[i] : edges[i + 1]]
    reach = np.ptp(earlier)
    is_apart = len(last) > BRIEF and np.abs(last - interquartile_mean(earlier)).min() > JUMP_SIGMAS * reach
    return bool(is_apart and np.abs(own - interquartile_mean(earlier)).max() <= reach)


def _belongs(points: Floats, near: float, far: float) -> bool:
    """Whether a few points between two levels are a burst or a way through, and nearer the `near` one."""
    own = interquartile_mean(points)
    if abs(own - near) > abs(own - far):
        return False
    turns_back = (own - near) * (own - far) > 0
    return turns_back or abs(own - near) < JUMP_SIGMAS * float(points.std())
