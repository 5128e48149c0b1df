"""Summaries of a short array that a few spikes cannot move. They sort, which is quicker than `np.median` here."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MIN_LEVEL = 3  # The fewest points that make a level.
REACH = 256  # The most points on each side of a change that are used to judge it.


def level(x: Floats) -> float:
    """The mean of the middle half. Unlike a median, it sees a coarse timer tick over more often than it did."""
    ordered, outer = np.sort(x), (len(x) + 1) // 4
    middle = ordered[outer : len(x) - outer]
    return float(middle[0] + (middle - middle[0]).sum() / len(middle))


def spread(residuals: Floats) -> float:
    """The standard deviation of the normal noise whose 85th percentile these residuals share.

    A median deviation would overlook a second mode or a burst, and take either for a change.
    """
    return float(np.sort(np.abs(residuals))[int(0.85 * (len(residuals) - 1))]) / 1.44


def tamed(residuals: Floats) -> Floats:
    """The residuals with each spike cut down to the size that ordinary noise can reach."""
    limit = 3.5 * spread(residuals)
    return np.clip(residuals, -limit, limit)


def inflation(residuals: Floats) -> float:
    """How many of these points it takes to say as much as one independent point: (1 + ρ) / (1 - ρ), at least 1.

    Levels fitted where they suit the points best soak up some of the autocorrelation ρ, so it is raised by 15%.
    """
    total = float(residuals @ residuals)
    rho = min(max(1.15 * float(residuals[1:] @ residuals[:-1]) / total, 0.0), 0.99) if total else 0.0
    return (1 + rho) / (1 - rho)


def is_large(before: float, after: float, min_change_pct: float) -> bool:
    """Whether two levels differ by this much of the smaller, so that a change and its undoing count alike."""
    return before != after and 100 * abs(after - before) >= min_change_pct * min(abs(before), abs(after)) * (1 - 1e-9)
