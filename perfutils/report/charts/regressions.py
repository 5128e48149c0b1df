"""Charts of a history: runs and levels by commit, and the operators behind a change."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perfutils.report.charts.canvas import COLORS, PALETTE, figure, label, labels, panel_figure, tooltips
from perfutils.results import IDENTITY
from perfutils.words import fitting_unit, percent, quantity, short_commit

_MOST_MARKS = 6  # Changes annotated in one panel.
_MOST_SHAPES = 400  # Beyond this many runs, the dots are drawn as an image.


def level_history(history: pd.DataFrame, changes: pd.DataFrame, names: Iterable[str]) -> Figure | None:
    """A panel for each series in `names`: its runs, its level, its failures, and each change with its commit."""
    if not (shown := list(dict.fromkeys(names))):
        return None
    columns = 1 if len(shown) <= 2 else 2
    chart, grid = panel_figure(len(shown), columns, 3.0 if len(shown) == 1 else 2.2)
    chosen = history[history["series"].isin(shown)]
    for axes, name, title in zip(grid, shown, labels(shown, 100 // columns, lines=2), strict=True):
        axes.set_title(title, fontsize=10 if columns == 1 else 9)
        _panel(axes, chosen[chosen["series"] == name], changes[changes["series"] == name], ticks=9 // columns)
    keys = {text: handle for axes in chart.axes for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)}
    chart.legend(keys.values(), keys, loc="outside upper right", ncols=len(keys) or 1)
    return chart


def operator_history(history: pd.DataFrame, times: pd.DataFrame, causes: pd.DataFrame, count: int = 5) -> Figure | None:
    """Run by run, the time of the `count` operators that moved most in one change. `times` is from `operator_times`."""
    if causes.empty:
        return None
    runs = history[history["series"] == causes["series"].iloc[0]]
    timed = runs[[*IDENTITY, "run", "commit"]].assign(place=np.arange(len(runs))).merge(times)
    chart, axes = figure(3.2)
    ops = causes["op"][causes["change_ms"].abs().sort_values(ascending=False, kind="stable").index[:count]]
    leading = COLORS["bad" if causes["verdict"].iloc[0] == "regressed" else "good"]
    others = [color for color in PALETTE if color not in (COLORS["bad"], COLORS["good"])]
    for rank, op in enumerate(ops):
        own = timed[timed["op"] == op].groupby("place")["value"].median().reindex(timed["place"].unique(), fill_value=0)
        color, width = (others[(rank - 1) % len(others)], 1.1) if rank else (leading, 2.2)
        axes.plot(own.index, own, color=color, linewidth=width, label=label(op, 32), zorder=9 - min(rank, 6))
    measured = np.flatnonzero(np.isfinite(runs["value"]))
    axes.axvline(measured[-causes["runs_since"].iloc[0]] - 0.5, color=COLORS["ink"], linewidth=0.8, linestyle="--")
    axes.set_ylim(bottom=0)
    axes.set_ylabel("Time when profiled (ms)")
    _label_runs(axes, runs, ticks=9)
    chart.legend(loc="outside upper right", ncols=min(len(ops), 5))
    return chart


def _panel(axes: Any, runs: pd.DataFrame, changes: pd.DataFrame, ticks: int) -> None:
    values, levels = runs["value"].to_numpy(float), runs["level"].to_numpy()
    measured, many = np.flatnonzero(np.isfinite(values)), len(runs) > _MOST_SHAPES
    scale, unit = fitting_unit(np.median(values[measured]) if len(measured) else 0, runs["unit"].iloc[0])
    values, levels = values * scale, levels * scale
    axes.set_ylabel(label(unit or runs["metric"].iloc[0], 24))
    facts = _facts(runs)
    _label_runs(axes, runs, ticks)
    if len(failed := np.flatnonzero(runs["error"] != "")):
        edge = {"transform": axes.get_xaxis_transform(), "rasterized": many}
        edge |= {"color": COLORS["bad"], "markersize": 5, "label": "failed"}
        tooltips(axes.plot(failed, np.full(len(failed), 0.04), "x", **edge), facts.iloc[failed])
    if not len(measured):
        axes.set_yticks([])
        return

    low, high = _limits(values[measured], levels[measured], headroom=0.3 if len(changes) else 0.1)
    axes.set_ylim(low, high)
    dots = {"color": COLORS["main"], "alpha": 0.6, "markeredgewidth": 0, "rasterized": many}
    drawn = axes.plot(measured, values[measured], "o", markersize=2.5 if many else 4.5, label="run", **dots)
    tooltips(drawn, facts.iloc[measured], zoom=True)
    for marker, beyond, edge_value in (("^", values > high, high), ("v", values < low, low)):
        if len(off := np.flatnonzero(beyond & np.isfinite(values))):
            axes.plot(off, np.full(len(off), edge_value), marker, label="off the scale", clip_on=False, **dots)
    for part in np.split(measured, np.flatnonzero(runs["step"].to_numpy()[measured])):
        across = np.r_[part[0] - 0.5, part[1:-1], part[-1] + 0.5] if len(part) > 1 else part
        axes.plot(across, levels[part], color=COLORS["ink"], linewidth=1.4, label="level")

    marked = changes["change_pct"].abs().nlargest(max(1, _MOST_MARKS * ticks // 9)).index.union(changes.index[:1])
    taken: list[float] = []
    for index, change in changes.iterrows():
        at, color = measured[-change["runs_since"]] - 0.5, COLORS.get(change["verdict"], COLORS["ink"])
        axes.axvline(at, color=color, linewidth=1.1, linestyle="--")
        if change["verdict"] == "regressed" and not change["recovered"]:
            axes.axvspan(at, len(runs) - 0.5, color=color, alpha=0.05, linewidth=0, zorder=0)
        if index in marked and all(abs(at - other) > len(runs) * 1.5 / ticks for other in taken):
            taken.append(at)
            commit = f" at {short_commit(change['commit_after'])}" if change["commit_after"] else ""
            side = -1 if at > len(runs) / 2 else 1
            axes.annotate(
                label(percent(change["change_pct"], signed=True) + commit, 28),
                (at, 0.96),
                (5 * side, 0),
                xycoords=axes.get_xaxis_transform(),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                va="top",
                color=color,
                weight="bold",
                bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1},
            )


def _facts(runs: pd.DataFrame) -> pd.DataFrame:
    """What a run's tooltip says."""
    unit, known = runs["unit"].iloc[0], runs.reindex(columns=["commit_subject", "commit_url"], fill_value="")
    amounts = {name: runs[name].map(lambda x: quantity(x, unit, 4), na_action="ignore") for name in ("value", "level")}
    facts = pd.DataFrame(
        {"commit": runs["commit"], "subject": known["commit_subject"], "commit_url": known["commit_url"]}
    )
    return facts.assign(time=runs["commit_time"].fillna(runs["time"]), **amounts, error=runs["error"])


def suite_history(index: pd.DataFrame) -> Figure | None:
    """The suite's geometric mean by commit. Takes the table of `suite_index`."""
    if len(index) < 2:
        return None
    chart, axes = figure(2.8)
    axes.axhline(0, color=COLORS["neutral"], linewidth=0.8)
    line = axes.plot(np.arange(len(index)), index["change_pct"], color=COLORS["main"], linewidth=2)
    facts = _facts(index.assign(unit="", value=np.nan, level=np.nan, error=""))
    tooltips(
        line, facts.assign(change=index["change_pct"].map(lambda x: percent(x, True)), series=index["series"]), True
    )
    axes.set_ylabel("Worse than at first (%)")
    axes.set_ylim(min(-2, *axes.get_ylim()), max(2, *axes.get_ylim()))
    _label_runs(axes, index, ticks=9)
    return chart


def _limits(values: np.ndarray, levels: np.ndarray, headroom: float) -> tuple[float, float]:
    """A range that holds the levels, the newest run and all but the wildest spikes, and is not so tight as to alarm."""
    reach = max(6 * np.quantile(np.abs(values - levels), 0.85), np.ptp(levels), 0.05 * np.abs(levels).max())
    shown = np.r_[levels, values[-2:], values[np.abs(values - levels) <= reach]]
    span = max(np.ptp(shown), 0.08 * np.abs(shown).max()) or 1.0
    middle = shown.min() / 2 + shown.max() / 2
    return middle - 0.62 * span, middle + (0.5 + headroom) * span


def _label_runs(axes: Any, runs: pd.DataFrame, ticks: int) -> None:
    """Runs are evenly spaced in history order. The ticks name their commits, else their times, else their numbers."""
    axes.set_xlim(-1, len(runs))
    axes.grid(False, axis="x")
    commits, times = runs["commit"].to_numpy(), runs["commit_time"].fillna(runs["time"])
    starts = np.flatnonzero(np.r_[True, commits[1:] != commits[:-1]])
    by_commit = len(starts) > 1
    places = starts if by_commit else np.arange(len(runs))
    places = places[:: -(-len(places) // ticks)]
    places = places[np.diff(places, prepend=-len(runs)) >= len(runs) / ticks / 2]
    style = "%Y-%m-%d" if times.max() - times.min() > pd.Timedelta(days=2 * ticks) else "%b %d %H:%M"
    dates = times.iloc[places].dt.strftime(style).fillna("")
    dates = dates if dates.nunique() > 1 or not by_commit else [""] * len(places)
    texts = [[label(short_commit(commits[at]), 14) * by_commit, date] for at, date in zip(places, dates, strict=True)]
    names = ["\n".join(filter(None, parts)) or f"run {at + 1:,}" for at, parts in zip(places, texts, strict=True)]
    axes.set_xticks(places, names, fontsize=8)
