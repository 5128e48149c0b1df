"""Charts of two sides: each change with its interval, and the operators behind one."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perfutils.report.charts.canvas import COLORS, label, row_figure, tooltips
from perfutils.words import percent, quantity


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
    chart, axes = row_figure(shown[names], len(frame))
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
        marker = {"regressed": "s", "slower": "s", "improved": "D", "faster": "D"}.get(kind, "o")
        dots = axes.plot(middle[rows], rows, marker, color=color, markersize=6, label=label(kind))
        tooltips(dots, shown.iloc[rows].filter([names, "baseline", "candidate", "unit", values, low, high, verdicts]))
    if any(kinds):
        chart.legend(loc="outside upper right", ncols=4)
    axes.set_xlabel(label(unit, 100))
    return chart


def operator_changes(causes: pd.DataFrame, count: int = 8) -> Figure | None:
    """Time before and after for the `count` operators that moved most, given one change's rows of causes."""
    if causes.empty:
        return None
    shown = causes.loc[causes["change_ms"].abs().sort_values(ascending=False, kind="stable").index[:count]]
    chart, axes = row_figure(shown["op"], row_height=0.42)
    places = np.arange(len(shown))
    axes.barh(places - 0.19, shown["before_ms"], height=0.36, color=COLORS["neutral"], label="before")
    after = axes.barh(places + 0.19, shown["after_ms"], height=0.36, color=COLORS["main"], label="after")
    for place, (_, row) in enumerate(shown.iterrows()):
        share = f" ({percent(row['share_pct'])} of the change)" if abs(row["share_pct"]) >= 5 else ""
        text = f"{'+' * (row['change_ms'] > 0)}{quantity(row['change_ms'], 'ms')}{share}"
        end = (max(row["before_ms"], row["after_ms"]), place)
        axes.annotate(text, end, (6, 0), textcoords="offset points", va="center", weight="bold" if share else None)
    chart.legend(loc="outside upper right", ncols=2)
    after[0].set_color(COLORS["bad" if shown["change_ms"].iloc[0] > 0 else "good"])
    axes.margins(x=0.45)
    axes.set_xlabel("Time per inference when profiled (ms)")
    return chart
