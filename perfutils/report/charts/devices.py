"""Charts of what the hardware does: a device's time, and the roofline."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perfutils.report.charts.canvas import COLORS, PALETTE, figure, ink_on, label, row_figure, tooltips
from perfutils.words import percent

_PARTS = {
    "compute_us": ("Compute", COLORS["good"]),
    "exposed_communication_us": ("Exposed communication", COLORS["main"]),
    "exposed_copies_us": ("Exposed copies", COLORS["second"]),
    "idle_us": ("Idle", "#C5CCD6"),
}


def device_time(devices: pd.DataFrame, count: int = 32) -> Figure | None:
    """A bar for each of the first `count` rows of `Profile.devices`, divided into its parts."""
    if (shown := devices[devices["span_us"] > 0].head(count)).empty:
        return None
    names = [f"Rank {row.rank}, device {row.device}" for row in shown.itertuples()]
    chart, axes = row_figure(names, len(devices), row_height=0.4)
    left = np.zeros(len(shown))
    for column, (name, color) in _PARTS.items():
        if (shares := (100 * shown[column] / shown["span_us"]).to_numpy()).any():
            bars = axes.barh(range(len(shown)), shares, 0.7, left, color=color, label=name)
            tooltips(
                bars, pd.DataFrame({"part": name, "device": names, "time_us": shown[column].to_numpy(), "pct": shares})
            )
            ink = ink_on(color)
            axes.bar_label(bars, [percent(share) * bool(share > 4) for share in shares], label_type="center", color=ink)
            left += shares
    axes.set(xlim=(0, 100), xlabel="Share of the time from the device's first event to its last (%)")
    chart.legend(loc="outside upper left", ncols=4, handlelength=1.1)
    return chart


def roofline(table: pd.DataFrame, roof: Any, count: int = 200) -> Figure | None:
    """A dot for each of the `count` slowest rows of `profiles.roofline`, as large as its time, under the roof."""
    shown = table[(table["gflop"] > 0) & (table["gb"] > 0)].nlargest(count, "time_us")
    if shown.empty:
        return None
    chart, axes = figure(4.6)
    peaks = {name: rate for name, rate in roof.gflops.items() if name in set(shown["precision"])}
    ridge = max(peaks.values(), default=0) / roof.gbps
    across = np.geomspace(shown["flop_per_byte"].min() / 2, 3 * max(shown["flop_per_byte"].max(), ridge), 200)
    for name, rate in (peaks or {"": np.inf}).items():
        line = np.minimum(across * roof.gbps, rate)
        axes.plot(across, line, color=COLORS["ink"], linewidth=1.2)
        axes.annotate(f"{name} roof", (across[-1], line[-1]), (-4, 4), textcoords="offset points", ha="right")
    facts = ["op", "input_type_shape", "time_us", "gflops", "gbps", "roof_pct", "bound"]
    for color, (kind, rows) in zip(PALETTE, shown.groupby("kind", sort=False), strict=False):
        sizes = 16 + 420 * rows["time_us"] / shown["time_us"].max()
        dots = axes.scatter(rows["flop_per_byte"], rows["gflops"], sizes, color, alpha=0.7, lw=0, label=label(kind))
        tooltips(dots, rows[facts])
    axes.set(xscale="log", yscale="log", xlabel="Arithmetic intensity (FLOP per byte)", ylabel="Rate (GFLOP/s)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        axis.set_minor_formatter(lambda value, _: "")
    axes.margins(x=0, y=0.1)
    for handle in chart.legend(loc="outside upper left", ncols=6).legend_handles:
        handle.set(sizes=[40])  # type: ignore[union-attr]
    return chart
