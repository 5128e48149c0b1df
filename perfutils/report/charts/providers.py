"""Charts of execution providers. Each takes the table of `compare_providers`, and returns None if it has nothing."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perfutils.report.charts.canvas import COLORS, PALETTE, figure, label, name_rows, panel_figure, tooltips
from perfutils.report.charts.compare import forest
from perfutils.stats.providers import as_options
from perfutils.words import quantity

_MOST_PROVIDERS = 12
_EXACT_PCT = 1e-4  # Below this, an error is fp32's rounding.


def provider_latencies(table: pd.DataFrame, count: int = 8) -> Figure | None:
    """A panel for each of the first `count` models, with a bar per provider and a line from its p50 to its p99."""
    table = as_options(table)
    models = table.dropna(subset="latency_ms")["model"].unique()
    panels = [table[table["model"] == model].head(_MOST_PROVIDERS) for model in models[:count]]
    if not panels:
        return None
    tallest = max(map(len, panels))
    chart, grid = panel_figure(len(panels), min(2, len(panels)), 0.75 + 0.3 * tallest)
    chart.set_layout_engine("constrained", wspace=0.08)
    colors = _colors(table)
    for axes, panel in zip(grid, panels, strict=True):
        places, longest = np.arange(len(panel)), panel["latency_ms"].max()
        reach = min(panel[["latency_ms", "p99_ms"]].max(axis=None), 2 * longest)  # A wild p99 runs off the edge.
        axes.barh(places, panel["latency_ms"].fillna(0), height=0.62, color=panel["backend"].map(colors))
        axes.hlines(places, panel["p50_ms"], panel["p99_ms"], color=COLORS["ink"], linewidth=1.2)
        for place, row in enumerate(panel.itertuples()):
            text = row.status if math.isnan(row.latency_ms) else quantity(row.latency_ms, "ms")
            style = {"color": COLORS["ink" if row.status == "Pass" else "bad"], "weight": 700 if row.best else 400}
            axes.text(1.01, place, text, transform=axes.get_yaxis_transform(), va="center", **style)
        name_rows(axes, panel["backend"], 26)
        axes.set(xlim=(0, 1.03 * reach or 1), ylim=(tallest - 0.4, -0.6), title=label(panel["model"].iloc[0], 56))
    lines = " The line runs from p50 to p99." if table["p99_ms"].notna().any() and table["p50_ms"].notna().any() else ""
    more = f" The first {len(panels)} of {len(models):,} models." if len(models) > len(panels) else ""
    caption = f"Latency (ms): the bar is the {table['statistic'].iloc[0]}.{lines}{more}"
    chart.supxlabel(caption, fontsize=9.5, color=COLORS["neutral"])
    return chart


def provider_gains(table: pd.DataFrame, tolerance_pct: float = 0, count: int = 30) -> Figure | None:
    """Each pair's gain over the baseline with its interval, the largest first."""
    gains = table[table["verdict"] != "baseline"].sort_values("gain_pct", ascending=False)
    gains = gains.assign(pair=gains["model"] + " on " + gains["backend"])
    unit = f"Gain over {table['baseline'].iloc[0]} (%), with its 95% interval. Right is faster."
    return forest(
        gains, "pair", "gain_pct", "gain_low_pct", "gain_high_pct", tolerance=tolerance_pct, unit=unit, count=count
    )


def provider_accuracy(table: pd.DataFrame, count: int = 8) -> Figure | None:
    """Output error against latency: a colour per provider and a shape per model. A line follows the frontier."""
    table = as_options(table)
    known = table[table["output_error_pct"].notna() & (table["latency_ms"] > 0)]
    models = known.groupby("model")["output_error_pct"].max().nlargest(min(count, 8)).index
    known = known[known["model"].isin(models) & known["backend"].isin(known["backend"].unique()[:_MOST_PROVIDERS])]
    if len(known) < 2 or not known["output_error_pct"].any():
        return None
    chart, axes = figure(3.8)
    colors = _colors(table)
    for model, marker in zip(models, "osD^vPX*", strict=False):
        rows = known[known["model"] == model]
        style = {"marker": marker, "s": 70, "edgecolors": "white", "clip_on": False, "zorder": 3}
        dots = axes.scatter(rows["latency_ms"], rows["output_error_pct"], c=rows["backend"].map(colors), **style)
        tooltips(dots, rows[["backend", "model", "latency_ms", "output_error_pct", "size_mib", "peak_memory_mib"]])
        best = rows[rows["frontier"]]
        axes.step(best["latency_ms"], best["output_error_pct"], where="post", color=COLORS["neutral"], linewidth=1)
        axes.plot([], [], marker, color=COLORS["neutral"], markersize=7, label=label(model, 30))
    for backend in known["backend"].unique():
        axes.plot([], [], "_", color=colors[backend], markersize=11, markeredgewidth=6, label=label(backend, 30))
    for budget in known.loc[known["output_error_pct"] > _EXACT_PCT, "error_budget_pct"].dropna().unique()[:3]:
        axes.axhline(budget, color=COLORS["bad"], linewidth=1, linestyle="--", label=f"budget, {budget:g}%")
    axes.set_yscale("symlog", linthresh=_EXACT_PCT)
    axes.set_ylim(0, max(1, 3 * known[["output_error_pct", "error_budget_pct"]].max(axis=None)))
    axes.yaxis.set_major_formatter("{x:g}")
    if known["latency_ms"].max() > 20 * known["latency_ms"].min():
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        axes.set_xlim(0, 1.08 * known["latency_ms"].max())
    axes.set(xlabel=f"Latency, {table['statistic'].iloc[0]} (ms)", ylabel="Output error (%)")
    chart.legend(loc="outside right upper")
    return chart


def _colors(table: pd.DataFrame) -> dict[str, str]:
    """A provider has the same colour in every chart, and the baseline has the first."""
    names = sorted(table["backend"].unique(), key=lambda name: (name != table["baseline"].iloc[0], name))
    return {name: PALETTE[place % len(PALETTE)] for place, name in enumerate(names)}
