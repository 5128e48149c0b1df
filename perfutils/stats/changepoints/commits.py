"""What knowing each run's commit adds to a series' edges.

A commit's runs are often made together, on one machine under one load. They then agree with one another more than with
the next commit's, and each commit would look like a new level.
"""

import numpy as np

from perfutils.stats.causes import context_change_at
from perfutils.stats.changepoints import cut_losses, sides
from perfutils.stats.changepoints.jumps import JUMP_SIGMAS
from perfutils.stats.robust import MAX_WINDOW, MIN_LEVEL, MIN_RAMP, Floats, interquartile_mean, robust_sd
from perfutils.stats.significance import ALPHA, two_sided

PLAUSIBLE = 4.0  # A change may be anywhere that fits at most this much worse, in log-likelihood.
CONTEXT_LOG_ODDS = 8.0  # A change of context, such as the model's hash, counts this much for its place.
MIN_COMMITS = 6  # Fewer cannot show how commits scatter.


class Commits:
    """The commits of one series, to judge its changes by."""

    def __init__(self, values: Floats, commits: np.ndarray) -> None:
        same = commits[1:] == commits[:-1]
        starts = np.flatnonzero(np.r_[True, ~same])
        self.of_run = np.cumsum(np.r_[0, ~same])
        self.usable = len(starts) >= MIN_COMMITS and same.sum() >= len(starts) / 2
        if self.usable:
            x, sizes = np.log(values) if values.min() > 0 else values, np.diff(np.r_[starts, len(values)])
            ordered = x[np.lexsort((x, self.of_run))]
            self.medians = (ordered[starts + sizes // 2] + ordered[starts + (sizes - 1) // 2]) / 2
            self.run_scatter = 1.25 * robust_sd(np.diff(x)[same]) / np.sqrt(2 * sizes.mean())  # Of a median.

    def p_value(self, start: int, cut: int, stop: int) -> float:
        """The p-value of a change at `cut`, between the runs from `start` and those up to `stop`, counting commits.

        It is 0 unless the other commits scatter clearly more than their runs explain.
        """
        if not self.usable:
            return 0.0
        first, last_old, first_new, last = self.of_run[[start, cut - 1, cut, stop - 1]]
        before, after = (
            self.medians[max(0, last_old - MAX_WINDOW) : last_old + 1],
            self.medians[first_new:][:MAX_WINDOW],
        )
        steps = np.sort(np.abs(np.r_[np.diff(before), np.diff(after)]))
        steps = steps[steps <= 6 * steps[len(steps) // 2]]  # The rest are real changes.
        scatter = np.sqrt(np.mean(steps**2) / 2)
        if scatter <= 2 * self.run_scatter:
            return 0.0
        old, new = self.medians[first : last_old + 1], self.medians[first_new : last + 1]
        error = scatter * np.sqrt(1 / len(old) + 1 / len(new))
        return float(two_sided(new.mean() - old.mean(), error, np.asarray(len(steps))))

    def explains(self, chance: float) -> bool:
        """Whether some commit would be expected to give this p-value."""
        return bool(chance * (self.of_run[-1] + 1) >= ALPHA / 2)


def robust_cut_losses(before: Floats, after: Floats) -> Floats:
    """`cut_losses`, allowing for spikes: where noise reaches the other level now and then, it may have done so here."""
    pulls, cut = np.diff(cut_losses(before, after)), len(before)
    back, ahead = pulls[cut:] < 0, pulls[:cut] > 0
    with np.errstate(divide="ignore"):
        # One run back at the old level is more likely an old build's than a sign that earlier commits were bad too.
        losses = np.r_[0, np.clip(pulls, np.log(back.mean() * (back.sum() > 1)), -np.log(ahead.mean())).cumsum()]
    return losses - losses[cut]


def early_runs(before: Floats, after: Floats) -> int:
    """How many of the last runs `before` a change have clearly set out for the new level, as on a quick ramp."""
    old, new = interquartile_mean(before), interquartile_mean(after)
    gone = (before - old) * np.sign(new - old)
    far = max(JUMP_SIGMAS * robust_sd(before - old), abs(new - old) / 20)
    for runs in range(min(len(before) - MIN_LEVEL, MIN_RAMP), 0, -1):
        if gone[-runs:].min() > max(far, 2 * gone[:-runs].max()):
            return runs
    return 0


def move_to_blame(before: Floats, after: Floats) -> int:
    """How far to move a step that took several runs: back to the start of a ramp, or on past a small first step."""
    old, new = interquartile_mean(before), interquartile_mean(after)
    if abs(new - old) <= 2 * JUMP_SIGMAS * robust_sd(before - old):
        return 0
    gone = (np.r_[before[-1], after] - old) / (new - old)
    for late in range(1, min(MIN_LEVEL, len(after) - MIN_LEVEL + 1)):
        if gone[: late + 1].max() < 1 / 4 and gone[late + 1] > 3 / 4:
            return late
    early = early_runs(before, after)
    return -early if early > 1 and gone[0] >= 1 / 4 else 0  # One run may be a spike.


def align_edges(x: Floats, edges: list[int], commits: Commits, contexts: np.ndarray | None) -> list[int]:
    """`edges`, moved to between two commits wherever that fits about as well, less those that scatter explains."""
    edges = list(edges)
    for i in range(1, len(edges) - 1):
        before, after = sides(x, edges, i)
        start, cut = edges[i] - len(before), len(before)
        near = commits.of_run[start : edges[i] + len(after)]
        places = 1 + np.flatnonzero(near[1:] != near[:-1])
        places = places[(places >= MIN_LEVEL) & (places <= len(near) - MIN_LEVEL)]
        losses = robust_cut_losses(before, after)
        clues = [
            p
            for p in places[losses[places] <= CONTEXT_LOG_ODDS]
            if contexts is not None and context_change_at(contexts, start + p)
        ]
        plausible = places[(losses[places] <= PLAUSIBLE) | (np.abs(places - cut) <= 1)]  # One run may be a spike.
        if choices := clues or ([] if cut in places else list(plausible)):
            edges[i] = start + int(min(choices, key=lambda place: losses[place]))

    p_values = [0.0, *(commits.p_value(*edges[i - 1 : i + 2]) for i in range(1, len(edges) - 1)), 0.0]
    while commits.explains(p_values[i := int(np.argmax(p_values))]):
        del edges[i], p_values[i]
        for near_by in range(max(1, i - 1), min(i + 1, len(edges) - 1)):
            p_values[near_by] = commits.p_value(*edges[near_by - 1 : near_by + 2])
    return edges
