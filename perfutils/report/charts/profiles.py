"""Charts of where a profile's time goes, and of what changed. Each returns None when there is nothing to draw."""

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from perfutils.report.charts.canvas import COLORS, PALETTE, WIDTH, as_rows, figure, ink_on, label, tooltips
from perfutils.words import percent, quantity

_PARTS = {
    "nodes_us": ("Nodes", COLORS["main"]),
    "copies_us": ("Copies", COLORS["bad"]),
    "gaps_us": ("Gaps in the executor", COLORS["second"]),
    "outside_us": ("Outside the executor", COLORS["neutral"]),
}
_OTHER, _TOTAL = "#C5CCD6", "#44505F"
_MOST_BARS, _MOST_SPANS, _MOST_LANES, _MOST_DEPTH = 120, 20_000, 12, 5
_CHARACTERS = 15.5 * WIDTH  # How many fit across a chart, in small type.


def run_budget(runs: pd.DataFrame) -> Figure | None:
    """The mean selected run as one bar, divided into its parts. Takes `Profile.runs`."""
    mean = runs[runs["selected"]].mean(numeric_only=True)
    if not mean["wall_us"] > 0 or (runs["start_us"].isna().all() and not mean["gaps_us"]):
        return None
    scale, unit = _time_unit(mean["wall_us"])
    chart, axes = figure(2.0 if mean["device_us"] else 1.6)
    left = 0.0
    for column, (name, color) in _PARTS.items():
        if width := mean[column]:
            share = percent(100 * width / mean["wall_us"])
            axes.barh("Host", width / scale, 0.7, left / scale, color=color, label=f"{name}: {quantity(width, 'us')}")
            if width > 0.05 * mean["wall_us"]:
                axes.text((left + width / 2) / scale, 0, share, ha="center", va="center", color=ink_on(color))
            left += width
    if mean["overlap_us"] > 0.005 * mean["wall_us"]:
        overlap = f"Wall time ({quantity(mean['overlap_us'], 'us')} overlaps)"
        axes.axvline(mean["wall_us"] / scale, color=COLORS["ink"], linestyle="--", label=overlap)
    if device := mean["device_us"]:
        axes.barh("Device", device / scale, 0.7, color=COLORS["good"], label=f"Kernels: {quantity(device, 'us')}")
    axes.set(xlabel=f"Time in the mean run ({unit})", xlim=(0, 1.002 * max(left, device) / scale))
    axes.invert_yaxis()
    as_rows(axes)
    chart.legend(loc="outside upper left", ncols=5, columnspacing=1.4, handlelength=1.1)
    return chart


def pareto(hotspots: pd.DataFrame, count: int = 15) -> Figure | None:
    """A bar for each of the first `count` rows of `Profile.hotspots` or `device_hotspots`, with its share."""
    if hotspots.empty or count <= 0 or not hotspots["per_run_us"].max() > 0:
        return None
    shown, rest = hotspots.head(count), hotspots.iloc[count:]
    keys = shown.iloc[:, : shown.columns.get_loc("pct") - 1].astype(str)
    names = [label("  ".join(row), 64) for row in keys.itertuples(index=False)]
    times, shares, colors = (
        list(shown["per_run_us"]),
        list(shown["pct"]),
        [COLORS["good" if "device_us" in shown else "main"]] * len(shown),
    )
    if len(rest):
        names, colors = [*names, f"{len(rest):,} others"], [*colors, _OTHER]
        times, shares = [*times, rest["per_run_us"].sum()], [*shares, rest["pct"].sum()]
    scale, unit = _time_unit(max(times))
    chart, axes = figure(0.8 + 0.27 * len(names))
    bars = axes.barh(range(len(names)), np.array(times) / scale, 0.68, color=colors)
    tooltips(bars[: len(shown)], shown.drop(columns="cumulative_pct"))
    if "wait_us" in shown and shown["wait_us"].any():
        waits = (shown["per_run_us"] * shown["wait_us"] / shown["self_us"]).fillna(0) / scale
        waiting = {"color": "white", "alpha": 0.6, "hatch": "////", "edgecolor": COLORS["neutral"], "lw": 0}
        axes.barh(
            range(len(shown)),
            waits,
            0.68,
            shown["per_run_us"] / scale - waits,
            label="Waiting for the device",
            **waiting,
        )
        chart.legend(loc="outside upper right")
    texts = [f"{quantity(time, 'us')} · {percent(share)}" for time, share in zip(times, shares, strict=True)]
    axes.bar_label(bars, texts, padding=4, fontsize=8.5)
    axes.set_yticks(range(len(names)), names)
    what = "Device time" if "device_us" in hotspots else "Self time"
    axes.set(xlabel=f"{what} per run ({unit})", xlim=(0, 1.24 * max(times) / scale), ylim=(len(names) - 0.4, -0.6))
    as_rows(axes)
    return chart


def icicle(layers: pd.DataFrame) -> Figure | None:
    """Each layer as a box as wide as its time, under the layer that holds it. Takes `Profile.layers`."""
    shown = layers[layers["pct"] >= 0.1]
    if len(shown) < 2:
        return None
    depth = shown["depth"].max()
    chart, axes = figure(0.7 + 0.5 * depth)
    # Layers of one name share a colour, so that a block that repeats is seen to repeat.
    stems = shown["name"].str.replace(r"[._]?\d+$", "", regex=True)
    ranks = shown["pct"].groupby([shown["depth"], stems]).sum().sort_values(ascending=False, kind="stable")
    hues = {key: PALETTE[rank % 6] for rank, key in enumerate(ranks.index)}
    colors = [_tint(hues[key], 0.55) for key in zip(shown["depth"], stems, strict=True)]
    boxes = axes.barh(shown["depth"], shown["pct"], 0.94, shown["start_pct"], color=colors, edgecolor="white", lw=0.8)
    tooltips(boxes, shown[["layer", "pct", "per_run_us", "nodes"]], zoom=True)
    for row in shown.itertuples():
        if (room := int(row.pct / 100 * _CHARACTERS)) >= 4:
            # A layer's name is told by its start, unless it ends in a number.
            whole = len(row.name) <= room or row.name[-1].isdigit()
            text = f"{label(row.name if whole else row.name[: room - 1] + '…', room)}\n{percent(row.pct)}"
            axes.text(row.start_pct + row.pct / 2, row.depth, text, ha="center", va="center", fontsize=8)
    axes.set(
        xlim=(0, 100),
        ylim=(depth + 0.55, 0.45),
        yticks=[],
        xlabel=f"Share of {'device' if 'device_us' in layers else 'self'} time (%)",
    )
    axes.grid(False)
    axes.spines["left"].set_visible(False)
    return chart


def run_latencies(runs: pd.DataFrame) -> Figure | None:
    """Each run's wall time, with the runs that do not count marked. Takes `Profile.runs`."""
    if len(runs) < 2:
        return None
    counted = runs[runs["selected"]]
    scale, unit = _time_unit(counted["wall_us"].max())
    chart, axes = figure(2.9)
    warm_up = (runs["run"] == 0) & ~runs["selected"]
    kinds = {
        "Warm-up, not counted": (runs[warm_up], COLORS["second"]),
        "Counted": (counted, COLORS["main"]),
        "Not counted": (runs[~runs["selected"] & ~warm_up], _OTHER),
    }
    for name, (rows, color) in kinds.items():
        if len(rows) and (len(runs) <= _MOST_BARS or len(rows) == 1):
            axes.bar(rows["run"], rows["wall_us"] / scale, max(0.75, len(runs) / 200), color=color, label=name)
        elif len(rows):
            axes.plot(rows["run"], rows["wall_us"] / scale, ".", color=color, label=name, rasterized=len(rows) > 1000)
    median = counted["wall_us"].median()
    axes.axhline(median / scale, color=COLORS["ink"], lw=1, linestyle="--", label=f"Median, {quantity(median, 'us')}")
    top = runs["wall_us"].iloc[1:].max()
    if (first := runs["wall_us"].iloc[0]) > 3 * top > 0:  # It would flatten all the others.
        axes.set_ylim(0, 1.5 * top / scale)
        note = f"↑ {quantity(first, 'us')}"
        axes.annotate(note, (0, 1.5 * top / scale), (0, 2), textcoords="offset points", ha="center", va="bottom")
    axes.set_ylim(bottom=0)
    axes.set(xlabel="Run", ylabel=f"Wall time ({unit})")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.margins(x=0.01)
    axes.grid(False, axis="x")
    chart.legend(loc="outside upper right", ncols=4)
    return chart


def run_timeline(spans: pd.DataFrame, wall_us: float | None = None) -> Figure | None:
    """One run from left to right, coloured by operator, with nested nodes beneath their parents.

    Takes `Profile.timeline`. `wall_us` extends the axis to the run's end.
    """
    if spans.empty:
        return None
    end = max((spans["start_us"] + spans["dur_us"]).max(), wall_us or 0, 1)
    lanes = spans.groupby("lane", sort=False)["dur_us"].sum().nlargest(_MOST_LANES).index
    shown = spans[spans["lane"].isin(lanes) & (spans["depth"] < _MOST_DEPTH)].nlargest(_MOST_SPANS, "dur_us")
    colors = dict(zip(shown.groupby("op")["dur_us"].sum().nlargest(7).index, PALETTE, strict=False))
    rows = (shown.groupby("lane")["depth"].max() + 1).sort_index(
        key=lambda names: names.str.startswith("Device"), kind="stable"
    )
    tops = (rows + 0.4).cumsum() - rows - 0.4
    scale, unit = _time_unit(end)
    chart, axes = figure(1.35 + 0.36 * (rows.sum() + 0.4 * len(rows)))
    for (lane, depth), row in shown.groupby(["lane", "depth"]):
        boxes = np.column_stack([row["start_us"], np.maximum(row["dur_us"], end / 5000)]) / scale
        faces = [colors.get(op, _OTHER) for op in row["op"]]
        drawn = axes.broken_barh(
            boxes, (tops[lane] + depth, 0.92), facecolors=faces, lw=0, rasterized=len(shown) > 1000
        )
        tooltips(drawn, row.drop(columns=["lane", "depth"]), zoom=True)
    axes.set_yticks(tops + rows / 2, [label(lane, 32) for lane in rows.index])
    axes.set(
        xlim=(0, end / scale), ylim=((tops + rows).max() + 0.15, -0.2), xlabel=f"Time since the run began ({unit})"
    )
    if len(shown) < len(spans):
        axes.set_title(f"The longest and outermost {len(shown):,} of {len(spans):,}", color=COLORS["neutral"])
    as_rows(axes)
    legend = {**colors, **({"Others": _OTHER} if shown["op"].nunique() > len(colors) else {})}
    handles = [Patch(color=color, label=label(op, 30)) for op, color in legend.items()]
    chart.legend(handles=handles, loc="outside upper left", ncols=4 + 4 * (len("".join(legend)) < 80), handlelength=1.1)
    return chart


def memory_in_run(readings: pd.DataFrame, run: int) -> Figure | None:
    """What each allocator had in use, and held, in the course of one run. Takes `Profile.memory`."""
    readings = readings[readings["run"] == run].sort_values("end_us")
    if len(readings) < 2 or not readings["in_use_mib"].max() > 0:
        return None
    scale, unit = _time_unit(readings["end_us"].max())
    chart, axes = figure(2.4)
    for color, (provider, rows) in zip(PALETTE, readings.groupby("provider", observed=True), strict=False):
        name, time = label(provider.removesuffix("ExecutionProvider"), 24), rows["end_us"] / scale
        style = {"where": "post", "color": color, "rasterized": len(rows) > 3000}
        axes.step(time, rows["in_use_mib"], label=f"{name}, in use", **style)
        axes.fill_between(
            time, rows["in_use_mib"], step="post", color=color, alpha=0.12, lw=0, rasterized=len(rows) > 3000
        )
        if rows["held_mib"].max() > 0:
            axes.step(time, rows["held_mib"], label=f"{name}, held from the system", linestyle=":", **style)
    axes.set(xlabel=f"Time since the run began ({unit})", ylabel="MiB")
    axes.margins(x=0)
    axes.set_ylim(0, 1.1 * readings[["in_use_mib", "held_mib"]].max(axis=None))
    chart.legend(loc="outside upper right", ncols=4)
    return chart


def waterfall(steps: pd.DataFrame) -> Figure | None:
    """The baseline's run time, each step up or down, and the candidate's. Takes `ProfileDiff.waterfall`."""
    if steps.empty:
        return None
    ends, changes = steps["end_us"].to_numpy(float), steps["change_us"].to_numpy(float)
    levels = np.r_[ends[0] - changes[0], ends]
    scale, unit = _time_unit(levels.max())
    names = ["Baseline", *(label(step, 48) for step in steps["step"]), "Candidate"]
    lefts = np.r_[0, np.minimum(levels[:-1], ends), 0] / scale
    widths = np.r_[levels[0], np.abs(changes), levels[-1]] / scale
    colors = [_TOTAL, *(COLORS.get(verdict, _OTHER) for verdict in steps["verdict"]), _TOTAL]
    texts = [("+" if change > 0 else "") + quantity(change, "us") for change in changes]

    chart, axes = figure(1.1 + 0.29 * len(names))
    bars = axes.barh(range(len(names)), widths, 0.68, lefts, color=colors, edgecolor=colors, linewidth=0.5)
    verdicts, amounts = ["", *steps["verdict"], ""], [quantity(levels[0], "us"), *texts, quantity(levels[-1], "us")]
    tooltips(
        bars, pd.DataFrame({"step": ["Baseline", *steps["step"], "Candidate"], "time": amounts, "verdict": verdicts})
    )
    axes.bar_label(bars, amounts, padding=4, fontsize=8.5)
    rows = np.arange(len(levels))
    axes.vlines(levels / scale, rows + 0.34, rows + 0.66, color=COLORS["neutral"], linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    for tick in axes.get_yticklabels()[:: len(names) - 1]:
        tick.set_fontweight("bold")
    axes.set_xlim(min(0, levels.min()) / scale, 1.13 * levels.max() / scale or 1)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"Time per run ({unit})")
    as_rows(axes)
    handles = [Patch(color=COLORS[verdict], label=verdict) for verdict in steps["verdict"].unique() if verdict]
    if handles:
        chart.legend(handles=handles, loc="outside upper right", ncols=4, handlelength=1.1)
    return chart


def both_sides_runs(baseline: pd.DataFrame, candidate: pd.DataFrame) -> Figure:
    """A dot for the wall time of each selected run, and a line at each side's mean. Takes two `Profile.runs`."""
    sides = [runs.loc[runs["selected"], "wall_us"].to_numpy() for runs in (baseline, candidate)]
    scale, unit = _time_unit(max(times.max() for times in sides))
    chart, axes = figure(1.8)
    for row, (times, color) in enumerate(zip(sides, (COLORS["main"], COLORS["second"]), strict=True)):
        offsets = (np.arange(len(times)) * 0.618 + 0.5) % 1 * 0.44 - 0.22  # Spreads the dots evenly.
        axes.plot(times / scale, row + offsets, "o", color=color, alpha=0.65, ms=5, mew=0, rasterized=len(times) > 500)
        axes.vlines(times.mean() / scale, row - 0.36, row + 0.36, color=COLORS["ink"], zorder=3)
    axes.set_yticks([0, 1], ["Baseline", "Candidate"])
    axes.set(ylim=(1.55, -0.55), xlabel=f"Wall time of each run ({unit}), with a line at the mean")
    axes.set_xlim(left=0)
    as_rows(axes)
    return chart


def _time_unit(microseconds: float) -> tuple[float, str]:
    """The divisor and the name of the unit that suits an axis of this length."""
    return (1e6, "s") if microseconds >= 2e6 else (1e3, "ms") if microseconds >= 2e3 else (1.0, "µs")


def _tint(color: str, amount: float) -> tuple[float, ...]:
    return tuple(channel + (1 - channel) * amount for channel in to_rgb(color))
