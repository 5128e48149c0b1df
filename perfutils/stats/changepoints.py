"""Find where a series moves to a new level."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["find_change_points"]

Floats = NDArray[np.float64]


def find_change_points(values: ArrayLike, min_change_pct: float = 2.0) -> list[int]:
    """The position of the first point of each new level. NaN is skipped, and small changes are ignored."""
    series = np.asarray(values, dtype=float)
    kept = np.flatnonzero(np.isfinite(series))
    x = series[kept]
    cuts: list[int] = []
    pending = [(0, len(x))]
    while pending:
        start, stop = pending.pop()
        cut = _best_cut(x[start:stop])
        if cut:
            cuts.append(start + cut)
            pending += [(start, start + cut), (start + cut, stop)]
    cuts.sort()
    levels = [float(np.median(part)) for part in np.split(x, cuts)] if cuts else []
    return [
        int(kept[cut])
        for cut, before, after in zip(cuts, levels, levels[1:], strict=False)
        if 100 * abs(after - before) >= min_change_pct * abs(before)
    ]


def _best_cut(x: Floats) -> int:
    from scipy.special import ndtri

    n = len(x)
    if n < 6 or x.min() == x.max():
        return 0
    ordered = np.sort(x)
    z = ndtri((np.searchsorted(ordered, x) + np.searchsorted(ordered, x, "right")) / (2 * n))
    z -= z.mean()
    k = np.arange(3, n - 2)
    gain = np.cumsum(z)[k - 1] ** 2 * n / (k * (n - k))
    cut = int(k[gain.argmax()])
    rest = np.concatenate([z[:cut] - z[:cut].mean(), z[cut:] - z[cut:].mean()])
    spread = rest @ rest + 1e-12
    rho = max(0.0, rest[1:] @ rest[:-1] / spread)
    return cut if gain.max() / spread * (n - 2) * (1 - rho) / (1 + rho) >= 2 * np.log(n) + 6 else 0
