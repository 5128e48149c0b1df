"""The thresholds of every verdict."""

import math
from dataclasses import dataclass

from perfutils.errors import InputError


@dataclass(frozen=True)
class Rules:
    """What counts as a change, in `compare`, `regressions`, `providers` and `profile-diff` alike.

    - `tolerance_pct`: a change of up to this size does not matter.
    - `alpha`: the significance level. Of the changes called real, about this share may be chance.
    - `adjust`: allow for the number of series, by Benjamini and Hochberg's method.
    - `min_runs`: the runs a side that a test on runs needs. It is also the number of batches that they are put in.
    - `min_history`: the earlier runs that tell a series' noise, where a side has too few of its own.
    - `threshold_pct`: with no measure of the noise, only a larger change counts.
    - `spike_sigmas`: a spike is slower than its side's other runs by this many standard deviations and `threshold_pct`.
    - `start_up_pct`: a start-up time swings with the machine's caches, so only a change this large fails a gate.
    - `suite_size`: from this many series on, what they have in common is used to judge each.
    - `recent`: the newest commits of a history, in which a change fails the gate. A machine's episode is no longer.
    - `spike_ratio`: one or two newest runs are a change only when this many times as far out as any past spike.
    """

    tolerance_pct: float = 2.0
    alpha: float = 0.05
    adjust: bool = True
    min_runs: int = 3
    min_history: int = 5
    threshold_pct: float = 10.0
    spike_sigmas: float = 6.0
    start_up_pct: float = 100.0
    suite_size: int = 8
    recent: int = 20
    spike_ratio: float = 2.0

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance_pct < math.inf:
            raise InputError(f"--tolerance-pct must be 0 or more, not {self.tolerance_pct:g}.")
        if not 0 < self.alpha < 1:
            raise InputError(f"alpha must lie between 0 and 1, not {self.alpha:g}.")
        if self.recent < 1:
            raise InputError(f"--recent must be at least 1, not {self.recent}.")
        if min(self.min_runs, self.min_history) < 3:
            raise InputError("min_runs and min_history must be 3 or more: fewer runs cannot tell a spike from noise.")


RULES = Rules()
