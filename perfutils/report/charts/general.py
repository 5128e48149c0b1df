"""Charts that suit any table. Each returns None when there is nothing to draw."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perfutils.report.charts.canvas import COLORS, ink_on, label, row_figure, tooltips
from perfutils.words import number


def bars(
    frame: pd.DataFrame, names: str, values: str, *, unit: str = "", colors: Any = None, count: int = 25
) -> Figure | None:
    """A horizontal bar for each of the first `count` rows. `unit` labels the axis; `colors` is one, or one per row."""
    shown = frame.head(count)
    if shown.empty:
        return None
    chart, axes = row_figure(shown[names], len(frame))
    amounts = shown[values].to_numpy(float)
    color = COLORS["main"] if colors is None else colors if isinstance(colors, str) else list(colors)[:count]
    drawn = axes.barh(range(len(shown)), np.where(np.isfinite(amounts), amounts, 0), height=0.68, color=color)
    tooltips(drawn, shown[[names, values]])
    axes.bar_label(drawn, [number(amount) for amount in amounts], padding=3, fontsize=8.5)
    axes.margins(x=0.08)
    axes.set_xlabel(label(unit or values, 100))
    return chart


def heatmap(grid: pd.DataFrame, *, unit: str = "", count: int = 25, **color_options: Any) -> Figure | None:
    """A coloured cell for each value in the first `count` rows and 12 columns. Options go to `pcolormesh`."""
    shown = grid.iloc[:count, :12]
    values = np.ma.masked_invalid(shown.to_numpy(float))
    if not values.count():
        return None
    slanted = max(len(label(name, 28)) for name in shown.columns) * shown.shape[1] > 75
    chart, axes = row_figure(shown.index, len(grid), row_height=0.36, extra=1.0 if slanted else 0.2)
    across, down = np.arange(shown.shape[1] + 1) - 0.5, np.arange(len(shown) + 1) - 0.5
    mesh = axes.pcolormesh(across, down, values, **{"cmap": "Blues", "edgecolors": "white", **color_options})
    slant = {"rotation": 25, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axes.set_xticks(range(shown.shape[1]), [label(name, 28) for name in shown.columns], **slant)
    for row, column in np.argwhere(~np.ma.getmaskarray(values)):
        color = ink_on(mesh.to_rgba(values[row, column]))
        axes.text(column, row, number(values[row, column]), ha="center", va="center", color=color)
    if grid.shape[1] > shown.shape[1]:
        axes.set_xlabel(f"The first {shown.shape[1]} of {grid.shape[1]:,} columns")
    axes.grid(False)
    axes.spines[:].set_visible(False)
    chart.colorbar(mesh, ax=axes, label=label(unit), fraction=0.03, pad=0.02).outline.set_visible(False)
    return chart
