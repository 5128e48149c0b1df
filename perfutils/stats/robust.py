"""Summaries of a short array that a few spikes cannot move. They sort, which is quicker than `np.median` here."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MIN_LEVEL = 3  # The fewest points that make a level.
MIN_RAMP = 8  # A change that is over in fewer runs is a step.
MAX_WINDOW = 256  # The most points on each side of a change that are used to judge it.

MAD_TO_SD = 1.4826  # For Gaussian noise, the standard deviation is this many median absolute deviations.

_HIGH_RHO = 0.6


def interquartile_mean(x: Floats) -> float:
    """The mean of the middle half. Unlike a median, it sees a coarse timer tick over more often than it did."""
    ordered, outer = np.sort(x), (len(x) + 1) // 4
    middle = ordered[outer : len(x) - outer]
    return float(middle[0] + (middle - middle[0]).sum() / len(middle))


def robust_sd(residuals: Floats) -> float:
    """The standard deviation of the normal noise whose 85th percentile these residuals share.

    A median deviation would overlook a second mode or a burst, and take either for a change.
    """
    return float(np.sort(np.abs(residuals))[int(0.85 * (len(residuals) - 1))]) / 1.44


def successive_sd(x: Floats) -> float:
    """The noise as read from one point to the next, which changes of level hardly touch, however many they are."""
    return MAD_TO_SD * float(np.sort(np.abs(np.diff(x)))[(len(x) - 1) // 2]) / 2**0.5 if len(x) > 1 else 0.0


def winsorized(residuals: Floats) -> Floats:
    """The residuals with each spike cut down to the size that ordinary noise can reach."""
    limit = 3.5 * robust_sd(residuals)
    return np.clip(residuals, -limit, limit)


def autocorrelation(residuals: Floats) -> float:
    """How much each residual resembles the one before: the lag-1 autocorrelation, ρ."""
    total = float(residuals @ residuals)
    return float(residuals[1:] @ residuals[:-1]) / total if total else 0.0


def variance_inflation(residuals: Floats) -> float:
    """How many of these points it takes to say as much as one independent point, given their autocorrelation ρ.

    That is 1 + 2ρ / (1 - ρ), with a third more for the part of ρ that well-placed levels have soaked up.
    """
    rho = min(max(autocorrelation(residuals), 0.0), 0.99)
    if rho > _HIGH_RHO and (one := np.diff(residuals)).any():
        # Changes not yet found also raise ρ, and would hide one another. They hardly touch the steps between points.
        two = residuals[2:] - residuals[:-2]
        rho = min(rho, max(_HIGH_RHO, float(two @ two / (one @ one)) - 1 + 3 / len(residuals) ** 0.5))
    return 1 + 2.7 * rho / (1 - rho)


def is_large(before: float, after: float, min_change_pct: float) -> bool:
    """Whether two levels differ by this much of the smaller, so that a change and its undoing count alike."""
    return before != after and 100 * abs(after - before) >= min_change_pct * min(abs(before), abs(after)) * (1 - 1e-9)
