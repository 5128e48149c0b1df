"""Tell steps from drift in one series.

The detector describes everything as levels, so a slope comes out as a staircase, or as nothing. Here a staircase that
a ramp fits better, and a run of steps each too small to report, become one drift.
"""

import math
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from perfutils.stats.changepoints import MIN_CHANGE_PCT, find_edges, large_edges, normalize, sides
from perfutils.stats.changepoints.commits import Commits, align_edges, move_to_blame
from perfutils.stats.changepoints.jumps import JUMP_SIGMAS
from perfutils.stats.changepoints.plateaus import with_plateaus
from perfutils.stats.changepoints.shifts import threshold
from perfutils.stats.robust import (
    MIN_LEVEL,
    MIN_RAMP,
    Floats,
    interquartile_mean,
    is_large,
    robust_sd,
    successive_sd,
    variance_inflation,
    winsorized,
)

MIN_DEVIANCE = 4.0  # A ramp must fit better than steps by this much, in twice the log-likelihood.

_GRID = 100  # The most places tried for each end of a ramp.


class Levels(NamedTuple):
    """How a series moves."""

    edges: list[int]  # 0, the start of each level however small its change, and the length.
    steps: list[int]  # The edges that are changes to report.
    drifts: list[tuple[int, int]]  # The first and last position of each drift.
    fitted: Floats  # The level at each position.
    cuts: list[int]  # What `find_change_points` gives.


class _Ramp(NamedTuple):
    first: int
    last: int
    fitted: Floats


def read_levels(
    values: Floats,
    min_change_pct: float = MIN_CHANGE_PCT,
    commits: np.ndarray | None = None,
    contexts: np.ndarray | None = None,
) -> Levels:
    """The steps and drifts of at least `min_change_pct` in finite `values`.

    Given each value's commit, changes go between commits, and must stand out from how commits scatter.
    Where noise leaves the commit in doubt, a change in the values' `contexts` settles it.
    """
    x = normalize(values)
    edges = find_edges(x)
    if not len(x):
        return Levels(edges, [], [], values, [])
    plain = [edges[i] for i in large_edges(x, edges, MIN_CHANGE_PCT)]
    by_commit = Commits(x, np.arange(len(x)) if commits is None else commits)
    edges = align_edges(x, with_plateaus(x, edges), by_commit, contexts)
    heights = [interquartile_mean(x[a:b]) for a, b in pairwise(edges)]
    fitted = np.repeat([interquartile_mean(values[a:b]) for a, b in pairwise(edges)], np.diff(edges))
    large = set(large_edges(x, edges, min_change_pct))
    needed, noise = threshold(len(x)), successive_sd(np.log(x) if x.min() > 0 else x)
    steps = {i for i in large if _is_abrupt(*sides(x, edges, i), needed, min_change_pct, noise)}

    drifts: list[tuple[int, int]] = []
    pending = [
        leg for ends in pairwise([0, *sorted(steps), len(heights)]) for leg in _legs(heights, *ends, min_change_pct)
    ]
    while pending:
        first, stop = pending.pop(0)
        start, cuts = edges[first], range(first + 1, stop)
        stairs = np.repeat(heights[first:stop], np.diff(edges[first : stop + 1]))
        y = _despiked(x[start : edges[stop]], stairs)
        ramp = _fit_ramp(y) if cuts or _slopes(y, needed / 2) else None
        if ramp is None:
            gradual = False
        elif not cuts:
            halves = by_commit.p_value(start, start + (ramp.first + ramp.last) // 2, edges[stop])
            gradual = _t_squared(y, ramp.fitted) >= needed + MIN_DEVIANCE and not by_commit.explains(halves)
        else:
            sloping = sum(_is_sloping(*sides(x, edges, i)) for i in cuts)
            spared = 2 * math.log(len(y)) * (len(cuts) - 1)
            # The ramp is a least-squares fit, so its rival must be too, or skewed noise would favour it.
            rival = np.concatenate(
                [np.full(len(part), part.mean()) for part in np.split(y, np.array(edges)[cuts] - start)]
            )
            gradual = _gain(y, ramp.fitted, rival) + spared > MIN_DEVIANCE or sloping > max(1, len(cuts) / 2)
        if not gradual and (inner := sorted(large.intersection(cuts))):
            steps.update(inner)
            pending[:0] = pairwise([first, *inner, stop])
        elif ramp and gradual and is_large(ramp.fitted[0], ramp.fitted[-1], min_change_pct):
            begin = max(start + ramp.first, drifts[-1][1] + 1 if drifts else 0)
            if begin < start + ramp.last:
                drifts.append((begin, start + ramp.last))
                # The plateau before may be the end of another drift, and is then fitted already.
                keep = begin - start if len(drifts) > 1 and drifts[-2][1] >= start else 0
                fitted[start + keep : edges[stop]] = ramp.fitted[keep:] * (np.abs(values).max() / np.abs(x).max())
        elif len(cuts) > 1 and is_large(heights[first], heights[stop - 1], min_change_pct):
            begin = max(edges[first + 1] - 1, drifts[-1][1] + 1 if drifts else 0)
            drifts.append((begin, edges[stop - 1]))
    for i in sorted(steps):
        at, to = edges[i], edges[i] + move_to_blame(*sides(x, edges, i))
        drifting = any(first <= max(at, to) and min(at, to) <= last + 1 for first, last in drifts)
        if to != at and not drifting and by_commit.of_run[to - 1] != by_commit.of_run[to]:
            fitted[min(at, to) : max(at, to)], edges[i] = fitted[at if to < at else at - 1], to
            if to > at and not any(to <= last and first < edges[i + 1] for first, last in drifts):
                fitted[to : edges[i + 1]] = interquartile_mean(values[to : edges[i + 1]])
    return Levels(edges, [edges[i] for i in sorted(steps)], drifts, fitted, plain)


def _legs(heights: list[float], first: int, stop: int, min_change_pct: float) -> list[tuple[int, int]]:
    """Split the levels from `first` up to `stop` where they turn. Neighbouring legs share the level between them."""
    signs, sign = [], 0.0
    for old, new in pairwise(heights[first:stop]):
        sign = np.sign(new - old) if is_large(old, new, min_change_pct / 4) or not sign else sign
        signs.append(sign)
    legs = []
    for _, same in groupby(signs):
        last = first + len(list(same))
        legs.append((first, last + 1))
        first = last
    return legs or [(first, stop)]


def _despiked(y: Floats, stairs: Floats) -> Floats:
    return stairs + winsorized(y - stairs) if robust_sd(y - stairs) else stairs


def _is_abrupt(before: Floats, after: Floats, needed: float, min_change_pct: float, noise: float) -> bool:
    """Whether there is a large step here even when a slope may explain all that it can."""
    on_logs = min(before.min(), after.min()) > 0  # Noise grows with the level, and would hide a manifold step.
    before, after = (np.log(before), np.log(after)) if on_logs else (before, after)
    if _leaps(before, after, noise):
        return True
    y, step = _joined(before, after)
    design = np.column_stack([np.ones(len(y)), np.linspace(-1, 1, len(y)), step])
    inverse = np.linalg.inv(design.T @ design)
    middle, _, size = coefficients = inverse @ design.T @ y
    residuals = y - design @ coefficients
    variance = residuals @ residuals / (len(y) - 3) * inverse[2, 2] * variance_inflation(residuals)
    old, new = (1.0, math.exp(min(abs(size), 100))) if on_logs else (middle, middle + size)
    return bool(size**2 >= needed * variance) and is_large(old, new, min_change_pct)


def _leaps(before: Floats, after: Floats, noise: float) -> bool:
    """Whether the level is left at once, by far more than it ever moved from run to run, however noisy the next is."""
    way = np.sign(interquartile_mean(after) - interquartile_mean(before))
    gap = (way * after[:MIN_LEVEL]).min() - (way * before[-MIN_LEVEL:]).max()
    return bool(gap > JUMP_SIGMAS * max(np.abs(np.diff(before)).max(), 2 * noise) > 0)


def _is_sloping(before: Floats, after: Floats) -> bool:
    """Whether a straight line fits two neighbouring levels clearly better than a step does."""
    y, step = _joined(before, after)
    return _gain(y, _fit(y, np.arange(len(y), dtype=float)), _fit(y, step)) > MIN_DEVIANCE


def _joined(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """Two levels' points without their spikes, and 0 or 1 for the level that each is in.

    A long level is cut to the length of the short one, or its flatness would hide the slope where they meet.
    """
    reach = max(min(len(before), len(after)), MIN_RAMP)
    before, after = before[-reach:], after[:reach]
    step = np.repeat([0.0, 1.0], [len(before), len(after)])
    return _despiked(
        np.concatenate([before, after]), np.where(step, interquartile_mean(after), interquartile_mean(before))
    ), step


def _slopes(y: Floats, needed: float) -> bool:
    return len(y) > MIN_RAMP and _t_squared(y, _fit(y, np.arange(len(y), dtype=float))) >= needed


def _fit_ramp(y: Floats) -> _Ramp | None:
    """The best fit that is flat, then straight, then flat. A flat part must earn its place. None if it is a step."""
    n = len(y)
    places = np.unique(np.linspace(0, n - 1, min(n, _GRID)).round().astype(int))
    first, last = (places[i] for i in np.nonzero(places[None, :] - places[:, None] > 0))
    if not len(first):
        return None
    # The shape is t - first, held between 0 and its width. Its sums follow from running totals, for all at once.
    width, tail = (last - first).astype(float), n - 1 - last
    totals = np.cumsum((y - y.mean())[::-1])[::-1]
    products = np.cumsum(totals)[last] - np.cumsum(totals)[first]
    sums = width * (width + 1) / 2 + tail * width
    squares = width * (width + 1) * (2 * width + 1) / 6 + tail * width**2
    gains = products**2 / (squares - sums**2 / n)
    variance = max(float(y.var()) - gains.max() / n, 0)
    best = int(np.argmax(gains - MIN_DEVIANCE * variance * np.add(first > 0, tail > 0, dtype=int)))
    if width[best] <= MIN_RAMP:
        return None
    shape = np.clip(np.arange(n, dtype=float), first[best], last[best])
    return _Ramp(int(first[best]), int(last[best]), _fit(y, shape))


def _fit(y: Floats, shape: Floats) -> Floats:
    centred = shape - shape.mean()
    return y.mean() + centred * float(centred @ y) / float(centred @ centred)


def _gain(y: Floats, fitted: Floats, rival: Floats) -> float:
    """How much better `fitted` fits than `rival`, in twice the log-likelihood, allowing for autocorrelation."""
    ours, theirs = (float(np.sum((y - model) ** 2)) + 1e-24 for model in (fitted, rival))
    return len(y) * math.log(theirs / ours) / variance_inflation(y - (fitted if ours < theirs else rival))


def _t_squared(y: Floats, fitted: Floats) -> float:
    """The evidence that `fitted` is better than a constant, on the scale of the detector's threshold."""
    residuals, freedom = y - fitted, len(y) - 2
    variance = (float(residuals @ residuals) + 1e-24) / freedom * variance_inflation(residuals)
    return len(y) * float(fitted.var()) / variance / (1 + 8 / freedom)
