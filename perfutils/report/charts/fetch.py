"""Which series were measured on which days."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from perfutils.report.charts.canvas import COLORS, figure, label

_MOST_COLUMNS = 35


def coverage_calendar(coverage: pd.DataFrame, count: int = 40) -> Figure | None:
    """A row for each series under its device, and a cell for each day with its number of runs. A cross marks failures.

    Of more than `count` series, those with the most failures and the fewest runs are shown.
    A long range is drawn with several days in a cell.
    """
    if coverage.empty:
        return None
    totals = coverage.groupby("series")[["failed", "runs"]].sum()
    worst = totals.sort_values(["failed", "runs"], ascending=[False, True]).index[:count]
    shown = coverage[coverage["series"].isin(worst)]
    days = pd.DatetimeIndex(shown["day"].drop_duplicates().sort_values())
    step = -(-len(days) // _MOST_COLUMNS)
    starts = days[::step]

    names, is_heading, cells = [], [], []
    for (device, os, pool), group in shown.groupby(["device", "os", "pool"], sort=False):
        names.append(label(", ".join(filter(None, (device, os, pool))), 52))
        is_heading.append(True)
        cells.append(np.full((len(starts), 2), np.nan))
        for (benchmark, backend), series in group.groupby(["benchmark", "backend"], sort=False):
            names.append(label(benchmark + (f" ({backend})" if backend else ""), 70))
            is_heading.append(False)
            cells.append(series.groupby((series["day"] - days[0]).dt.days // step)[["runs", "failed"]].sum().to_numpy())
    runs, failed = np.array(cells, float).transpose(2, 0, 1)

    chart, axes = figure(1.1 + 0.25 * len(names))
    most = max(np.nanmax(runs), 1)
    edges = np.arange(len(starts) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
    shades = colormaps["Blues"].with_extremes(under="#F1F3F6")
    levels = np.ma.masked_invalid(np.where(runs == 0, -1, 0.15 + 0.4 * runs / most))
    axes.pcolormesh(*edges, levels, cmap=shades, vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    size = 8.5 if len(starts) <= 20 else 6.5
    for row, column in np.argwhere(runs > 0):
        shift = -0.18 if failed[row, column] else 0
        axes.text(column + shift, row, f"{runs[row, column]:.0f}", ha="center", va="center", fontsize=size)
    rows, columns = np.nonzero(failed > 0)
    cross: dict[str, Any] = {"marker": "X", "color": COLORS["bad"], "mec": "white", "ms": size + 1, "ls": ""}
    axes.plot(columns + np.where(runs[rows, columns] > 0, 0.22, 0), rows, **cross)

    axes.set_yticks(range(len(names)), names, fontsize=8.5)
    for text, heading in zip(axes.get_yticklabels(), is_heading, strict=True):
        text.set_fontweight("bold" if heading else "normal")
    ticks = range(0, len(starts), -(-len(starts) // 10))
    axes.set_xticks(ticks, [f"{starts[tick].day} {starts[tick]:%b}" for tick in ticks])
    years = " to ".join(dict.fromkeys([str(days[0].year), str(days[-1].year)]))
    axes.set_xlabel(f"{'Day' if step == 1 else f'{step} days from'} (UTC, {years})")
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(length=0, labeltop=len(names) > 15)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    if len(totals) > count:
        axes.set_title(f"The {count} least covered of {len(totals):,} series", color=COLORS["neutral"], fontsize=9)
    keys = {"Runs": Patch(color=shades(0.45)), "None": Patch(color="#F1F3F6")}
    handles = [*keys.values(), Line2D([], [], **cross)]
    chart.legend(handles, [*keys, "One or more failed"], loc="outside upper right", ncols=3)
    return chart
