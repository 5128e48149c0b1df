"""Charts of what changed between two profiles."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from perfutils.report.charts.canvas import COLORS, figure, label
from perfutils.report.charts.profile_time import time_unit
from perfutils.report.words import quantity

__all__ = ["both_sides_runs", "waterfall"]

_TOTAL, _UNJUDGED = "#44505F", "#C5CCD6"


def waterfall(steps: pd.DataFrame) -> Figure | None:
    """The baseline's run time, each step up or down, and the candidate's. Takes `ProfileDiff.waterfall`."""
    if steps.empty:
        return None
    ends, changes = steps["end_us"].to_numpy(float), steps["change_us"].to_numpy(float)
    levels = np.r_[ends[0] - changes[0], ends]
    scale, unit = time_unit(levels.max())
    names = ["Baseline", *(label(step, 48) for step in steps["step"]), "Candidate"]
    lefts = np.r_[0, np.minimum(levels[:-1], ends), 0] / scale
    widths = np.r_[levels[0], np.abs(changes), levels[-1]] / scale
    colors = [_TOTAL, *(COLORS.get(verdict, _UNJUDGED) for verdict in steps["verdict"]), _TOTAL]
    texts = [("+" if change > 0 else "") + quantity(change, "us") for change in changes]

    chart, axes = figure(1.1 + 0.29 * len(names))
    bars = axes.barh(range(len(names)), widths, 0.68, lefts, color=colors, edgecolor=colors, linewidth=0.5)
    axes.bar_label(bars, [quantity(levels[0], "us"), *texts, quantity(levels[-1], "us")], padding=4, fontsize=8.5)
    rows = np.arange(len(levels))
    axes.vlines(levels / scale, rows + 0.34, rows + 0.66, color=COLORS["neutral"], linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    for tick in axes.get_yticklabels()[:: len(names) - 1]:
        tick.set_fontweight("bold")
    axes.set_xlim(min(0, levels.min()) / scale, 1.13 * levels.max() / scale or 1)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"Time per run ({unit})")
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    handles = [Patch(color=COLORS[verdict], label=verdict) for verdict in steps["verdict"].unique() if verdict]
    if handles:
        chart.legend(handles=handles, loc="outside upper right", ncols=4, handlelength=1.1)
    return chart


def both_sides_runs(baseline: pd.DataFrame, candidate: pd.DataFrame) -> Figure:
    """A dot for the wall time of each selected run, and a line at each side's mean. Takes two `Profile.runs`."""
    sides = [runs.loc[runs["selected"], "wall_us"].to_numpy() for runs in (baseline, candidate)]
    scale, unit = time_unit(max(times.max() for times in sides))
    chart, axes = figure(1.8)
    for row, (times, color) in enumerate(zip(sides, (COLORS["main"], COLORS["second"]), strict=True)):
        offsets = (np.arange(len(times)) * 0.618 + 0.5) % 1 * 0.44 - 0.22  # Spreads the dots evenly.
        axes.plot(times / scale, row + offsets, "o", color=color, alpha=0.65, ms=5, mew=0, rasterized=len(times) > 500)
        axes.vlines(times.mean() / scale, row - 0.36, row + 0.36, color=COLORS["ink"], zorder=3)
    axes.set_yticks([0, 1], ["Baseline", "Candidate"])
    axes.set(ylim=(1.55, -0.55), xlabel=f"Wall time of each run ({unit}), with a line at the mean")
    axes.set_xlim(left=0)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    return chart
