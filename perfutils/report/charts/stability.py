"""Charts of how benchmarks vary. Each takes the series to draw, worst first, and returns None if there is nothing."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from perfutils.report.charts.canvas import COLORS, label, labels, panel_figure, row_figure, tooltips
from perfutils.report.charts.general import heatmap
from perfutils.stats.stability import RATINGS, WINDOW, round_score
from perfutils.words import number

_RATING_COLORS = dict(zip(RATINGS, [COLORS["good"], "#56B4E9", COLORS["warning"], COLORS["bad"]], strict=True))
_MOST_DOTS = 40  # Of one series. With more runs, only the furthest get a dot.
_LONGEST_LINE = 400


def score_bars(series: pd.DataFrame, pairs: pd.DataFrame | None = None, count: int = 20) -> Figure | None:
    """A bar per row of a table from `assess_stability`, with its reference's score from `pairs` as a mark."""
    series = series.dropna(subset="score")
    shown = series.head(count)
    if shown.empty:
        return None
    chart, axes = row_figure(shown["series"], len(series), row_height=0.31)
    rows = np.arange(len(shown))
    bars = axes.barh(rows, shown["score"], height=0.66, color=shown["rating"].map(_RATING_COLORS), edgecolor="white")
    tooltips(bars, shown[["series", "score", "rating", "n", "noise_pct", "detectable_pct"]])
    legend = [Patch(color=color, label=rating) for rating, color in _RATING_COLORS.items()]
    for row in np.flatnonzero(shown["resolution_limited"]):
        bars[row].set(hatch="////", facecolor=COLORS["neutral"])
    if shown["resolution_limited"].any():
        legend.append(Patch(facecolor=COLORS["neutral"], edgecolor="white", hatch="////", label="Coarse timer"))
    if pairs is not None and len(pairs):
        scores = shown["series"].map(pairs.set_index("series")["reference_score"])
        legend += axes.plot(scores, rows, "D", color=COLORS["ink"], markeredgecolor="white", ms=6, label="Reference")
    for place, score in enumerate(shown["score"]):
        axes.text(107, place, number(round_score(score)), ha="right", va="center", in_layout=False)
    axes.set_xticks([*RATINGS.values(), 100])
    axes.set(xlim=(0, 107.5), xlabel="Stability score")
    chart.legend(handles=legend, loc="outside upper right", ncols=6, columnspacing=1.2, handlelength=1.2)
    return chart


def score_grid(series: pd.DataFrame, count: int = 20) -> Figure | None:
    """The mean score of each model on each device, the least stable first. It takes two devices to make a grid."""
    series = series.dropna(subset="score")
    if series["device"].nunique() < 2:
        return None
    models = series["benchmark"] + (" (" + series["backend"] + ")").where(series["backend"] != "", "")
    models += series["resolution_limited"].groupby(models).transform("all").map({True: ", coarse timer", False: ""})
    grid = series["score"].groupby([models, series["device"].replace("", "unknown")]).mean().unstack()
    grid = grid.loc[grid.mean(axis=1).sort_values().index, grid.mean().sort_values().index]
    return heatmap(np.floor(round_score(grid)), unit="Stability score", count=count, cmap="RdBu", vmin=0, vmax=100)


def run_distributions(
    series: pd.DataFrame, runs: pd.DataFrame, pairs: pd.DataFrame | None = None, count: int = 12
) -> Figure | None:
    """How far the runs of each series lie from their median, beside those of its reference."""
    import seaborn as sns

    names = series.loc[(series["n"] > 1) & (series["median"] != 0), "series"]
    shown = names.head(count)
    if shown.empty:
        return None
    data = _runs_of(shown, runs, pairs)
    median = data.groupby(["row", "role"])["value"].transform("median")
    data = data.assign(offset=100 * (data["value"] - median) / median.abs())
    data = data[np.isfinite(data["offset"])].sort_values("offset")
    groups = data.groupby(["row", "role"])["offset"]
    size, rank = groups.transform("size"), groups.cumcount()
    roles = [role for role in ("primary", "reference") if (data["role"] == role).any()]
    palette = {"primary": COLORS["main"], "reference": COLORS["second"]}

    chart, axes = row_figure(shown, len(names), row_height=0.46)
    if data["offset"].abs().max() > 300:  # One wild run must not flatten the rest.
        axes.set_xscale("symlog", linthresh=10)
        axes.xaxis.set_major_formatter("{x:,.0f}")
    both = {"x": "offset", "y": "row", "hue": "role", "palette": palette, "linewidth": 0, "legend": False, "ax": axes}
    # Evenly spaced runs in sorted order have the same shape as all of them.
    thinned = data[(rank % (1 + size // _LONGEST_LINE) == 0) | (rank == size - 1)]
    shape = {"inner": None, "cut": 0, "bw_adjust": 0.5, "gridsize": 60, "density_norm": "width", "alpha": 0.4}
    halves = {"hue_order": roles, "split": len(roles) > 1}
    sns.violinplot(thinned, **both, **shape, **halves, saturation=1, orient="y", native_scale=True)
    dots = data[(size <= _MOST_DOTS) | (rank < 3) | (rank >= size - 3)]
    nudge = np.where(dots["role"] == "reference", 0.1, -0.1) if len(roles) > 1 else 0
    sns.scatterplot(dots.assign(row=dots["row"] + nudge), **both, s=13, alpha=0.8)
    axes.set(xlabel="Distance from the median (%)", ylabel="")
    if len(roles) > 1:
        handles = [Patch(color=palette[role], label=role.capitalize()) for role in roles]
        chart.legend(handles=handles, loc="outside upper right", ncols=2)
    return chart


def runs_over_time(series: pd.DataFrame, runs: pd.DataFrame, count: int = 6) -> Figure | None:
    """A panel per series: each run, the rolling mean, the trimmed mean where there is one, and failed runs."""
    shown = series[series["n"] > 1].head(count)
    if shown.empty:
        return None
    columns = min(len(shown), 2)
    chart, grid = panel_figure(len(shown), columns, 2.2)
    height = chart.get_figheight()
    chart.set_layout_engine(None)  # Measuring every panel's labels would double the time that this chart takes.
    chart.subplots_adjust(0.09, 0.5 / height, 0.98, 1 - 0.75 / height, wspace=0.24, hspace=0.72)
    runs = runs[runs["series"].isin(shown["series"])]
    titles = labels(shown["series"], 120 // columns, lines=2)
    for axes, row, title in zip(grid, shown.itertuples(), titles, strict=True):
        _draw_series(axes, runs[(runs["series"] == row.series) & (runs["role"] == row.role)])
        axes.set_title(title, fontsize=8.5, y=1)
        axes.set_ylabel(label(row.unit or row.metric, 24))
    lines = {line.get_label(): line for axes in chart.axes for line in axes.lines}
    chart.legend(handles=list(lines.values()), loc="upper right", ncols=4)
    return chart


def _draw_series(axes: Axes, runs: pd.DataFrame) -> None:
    dated = runs["time"].is_monotonic_increasing and runs["time"].nunique() > len(runs) / 2
    x = runs["time"].dt.tz_localize(None).to_numpy() if dated else np.arange(1, len(runs) + 1)
    good = np.isfinite(runs["value"]).to_numpy()
    values, plot = runs["value"][good], partial(axes.plot, rasterized=len(runs) > _LONGEST_LINE)
    plot(x[good], values, ".-" if len(runs) <= 60 else "-", color=COLORS["main"], lw=0.8, label="Run")
    if runs["trimmed"].notna().any():
        plot(x[good], runs["trimmed"][good], "--", color=COLORS["good"], lw=1, label="Trimmed mean")
    if len(values) > WINDOW:
        mean = values.rolling(WINDOW).mean()
        plot(x[good], mean, color=COLORS["second"], lw=1.8, label=f"Mean of the last {WINDOW}")
    if len(failed := x[runs["error"] != ""]):
        floor = np.full(len(failed), 0.04)
        plot(failed, floor, "x", color=COLORS["bad"], label="Failed", transform=axes.get_xaxis_transform())
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_formatter(lambda value, _: number(value, 6) if abs(value) < 1e7 else f"{value:.4g}")
    axes.tick_params(labelsize=8)
    if dated:
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        axes.xaxis.get_offset_text().set_fontsize(8)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.set_xlabel("Sample" if runs["from_samples"].any() else "Run", fontsize=8)


def _runs_of(names: pd.Series, runs: pd.DataFrame, pairs: pd.DataFrame | None) -> pd.DataFrame:
    """The values of these primary series and of their references, with the `row` of the chart that each is on."""
    wanted = pd.DataFrame({"series": names.to_numpy(), "row": range(len(names)), "role": "primary"})
    if pairs is not None and len(pairs):
        references = wanted["series"].map(pairs.set_index("series")["reference_series"])
        wanted = pd.concat([wanted, wanted.assign(series=references, role="reference").dropna()])
    return runs.loc[runs["series"].isin(wanted["series"]), ["role", "series", "value"]].merge(wanted).dropna()
