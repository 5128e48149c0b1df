"""The chart of a sweep."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perfutils.report.charts.canvas import COLORS, PALETTE, figure, label, labels, tooltips
from perfutils.stats.scaling import setting_column
from perfutils.words import number


def scaling_chart(curves: pd.DataFrame, setting: str, budget_ms: float | None = None, count: int = 8) -> Figure | None:
    """Latency and throughput against the setting, with intervals, for the first `count` curves. A ring marks a knee."""
    at, names = setting_column(setting), curves["curve"].unique()[:count]
    shown = curves[curves["curve"].isin(names)]
    columns = [name for name in ("latency_ms", "throughput") if shown[name].notna().any()]
    if not columns:
        return None
    chart, grid = figure(3.9, 1, len(columns), squeeze=False)
    settings = np.unique(shown[at])
    finite = settings[np.isfinite(settings)]
    doubling = len(finite) > 2 and finite[0] > 0 and finite[-1] > 6 * finite[0]
    beyond = 2 * finite[-1] if doubling else finite[-1] + max(np.ptp(finite) / 4, 1)  # Where an endless rate is drawn.
    for axes, column in zip(grid.flat, columns, strict=True):
        stem = column.removesuffix("_ms")
        for place, (name, text) in enumerate(zip(names, labels(names, 48), strict=True)):
            rows, color = shown[shown["curve"] == name].dropna(subset=column), PALETTE[place % len(PALETTE)]
            x = rows[at].clip(upper=beyond)
            line = axes.plot(x, rows[column], "o-", color=color, label=text if column == columns[0] else None)
            tooltips(line, rows[["curve", at, *columns, "efficiency_pct"]])
            axes.fill_between(x, rows[f"{stem}_low"], rows[f"{stem}_high"], color=color, alpha=0.15, linewidth=0)
            if column == "throughput":
                knee = rows["knee"] & (rows[at] < rows[at].max())
                axes.plot(x[knee], rows[column][knee], "o", markersize=11, color=color, fillstyle="none")
        if doubling:
            axes.set_xscale("log")
            axes.minorticks_off()
        ticks = settings[:: -(-len(settings) // 9)]
        axes.set_xticks(np.minimum(ticks, beyond), list(map(number, ticks)))
        axes.set(xlabel=label(setting), ylim=(0, 1.2 * shown[column].max() or 1))
        axes.set_title(label(shown[f"{stem}_metric"].max() + " (ms)" * (stem == "latency"), 56))
    if budget_ms is not None and columns[0] == "latency_ms":
        grid[0, 0].axhline(budget_ms, color=COLORS["bad"], linewidth=1, linestyle="--", label="budget")
    chart.legend(loc="outside lower center", ncols=2)
    return chart
