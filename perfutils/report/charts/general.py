"""Charts that suit any table. Each returns None when there is nothing to draw."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perfutils.report.charts.canvas import COLORS, figure, label
from perfutils.words import number


def bars(
    frame: pd.DataFrame, names: str, values: str, *, unit: str = "", colors: Any = None, count: int = 25
) -> Figure | None:
    """A horizontal bar for each of the first `count` rows. `unit` labels the axis; `colors` is one, or one per row."""
    shown = frame.head(count)
    if shown.empty:
        return None
    chart, axes = _rows(shown[names], len(frame))
    amounts = shown[values].to_numpy(float)
    color = COLORS["main"] if colors is None else colors if isinstance(colors, str) else list(colors)[:count]
    drawn = axes.barh(range(len(shown)), np.where(np.isfinite(amounts), amounts, 0), height=0.68, color=color)
    axes.bar_label(drawn, [number(amount) for amount in amounts], padding=3, fontsize=8.5)
    axes.margins(x=0.08)
    axes.set_xlabel(label(unit or values, 100))
    return chart


def forest(
    frame: pd.DataFrame,
    names: str,
    values: str = "change_pct",
    low: str = "ci_low_pct",
    high: str = "ci_high_pct",
    *,
    verdicts: str = "verdict",
    tolerance: float = 0,
    unit: str = "Change (%), with its 95% interval",
    count: int = 30,
) -> Figure | None:
    """A dot and an interval for each of the first `count` rows, coloured by verdict, over a band of ± `tolerance`."""
    frame = frame[np.isfinite(frame[values].to_numpy(float))]
    shown = frame.head(count)
    if shown.empty:
        return None
    chart, axes = _rows(shown[names], len(frame))
    axes.axvline(0, color=COLORS["neutral"], linewidth=1)
    if tolerance:
        axes.axvspan(-tolerance, tolerance, color=COLORS["faint"], alpha=0.6, linewidth=0, zorder=0)
    middle, lows, highs = (shown[column].to_numpy(float) for column in (values, low, high))
    kinds = shown[verdicts].to_numpy() if verdicts in shown else np.full(len(shown), "")
    # One very wide interval must not flatten the rest: it runs off the edge instead.
    reach = 3 * max(np.abs(middle).max(), 2 * tolerance) or np.inf
    ends = np.clip(np.r_[0, tolerance, -tolerance, middle, lows, highs], -reach, reach)
    left, right = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()
    margin = 0.05 * (right - left) or 1
    axes.set_xlim(left - margin, right + margin)
    for kind in dict.fromkeys(kinds):
        rows, color = np.flatnonzero(kinds == kind), COLORS.get(kind, COLORS["main"])
        axes.hlines(rows, *np.clip([lows[rows], highs[rows]], *axes.get_xlim()), color=color, linewidth=2)
        marker = {"regressed": "s", "improved": "D"}.get(kind, "o")
        axes.plot(middle[rows], rows, marker, color=color, markersize=6, label=label(kind))
    if any(kinds):
        chart.legend(loc="outside upper right", ncols=4)
    axes.set_xlabel(label(unit, 100))
    return chart


def heatmap(grid: pd.DataFrame, *, unit: str = "", count: int = 25, **color_options: Any) -> Figure | None:
    """A coloured cell for each value in the first `count` rows and 12 columns. Options go to `pcolormesh`."""
    shown = grid.iloc[:count, :12]
    values = np.ma.masked_invalid(shown.to_numpy(float))
    if not values.count():
        return None
    slanted = max(len(label(name, 28)) for name in shown.columns) * shown.shape[1] > 75
    chart, axes = _rows(shown.index, len(grid), row_height=0.36, extra=1.0 if slanted else 0.2)
    across, down = np.arange(shown.shape[1] + 1) - 0.5, np.arange(len(shown) + 1) - 0.5
    mesh = axes.pcolormesh(across, down, values, **{"cmap": "Blues", "edgecolors": "white", **color_options})
    slant = {"rotation": 25, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axes.set_xticks(range(shown.shape[1]), [label(name, 28) for name in shown.columns], **slant)
    for row, column in np.argwhere(~np.ma.getmaskarray(values)):
        dark = np.dot(mesh.to_rgba(values[row, column])[:3], [0.3, 0.59, 0.11]) < 0.5
        color = "white" if dark else COLORS["ink"]
        axes.text(column, row, number(values[row, column]), ha="center", va="center", color=color)
    if grid.shape[1] > shown.shape[1]:
        axes.set_xlabel(f"The first {shown.shape[1]} of {grid.shape[1]:,} columns")
    axes.grid(False)
    axes.spines[:].set_visible(False)
    chart.colorbar(mesh, ax=axes, label=label(unit), fraction=0.03, pad=0.02).outline.set_visible(False)
    return chart


def _rows(names: Any, total: int, row_height: float = 0.27, extra: float = 0) -> tuple[Figure, Any]:
    """Axes with a row for each name, the first at the top."""
    chart, axes = figure(1.0 + extra + row_height * len(names))
    axes.set_yticks(range(len(names)), [label(name, 60) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    if total > len(names):
        axes.set_title(f"The first {len(names)} of {total:,}", color=COLORS["neutral"], fontsize=9)
    return chart, axes
