"""The look that every chart shares, and how one becomes an image."""

import base64
import io
import re
import sys
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from os.path import commonprefix
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from perfutils.words import shorten, visible

# Okabe and Ito's colour-blind-safe palette.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#7A8594"]
COLORS = {
    "main": "#0072B2",
    "second": "#E69F00",
    "bad": "#D55E00",
    "good": "#009E73",
    "warning": "#E69F00",
    "neutral": "#8B95A3",
    "faint": "#DFE3E9",
    "ink": "#1C2430",
    "regressed": "#D55E00",
    "improved": "#009E73",
    "equivalent": "#0072B2",
    "inconclusive": "#8B95A3",
    "slower": "#D55E00",
    "faster": "#009E73",
    "moved": "#CC79A7",
    "changed": "#E69F00",
}
WIDTH = 10.0
_LARGEST_SVG, _OURS = 250_000, "perfutils"

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "perfutils",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9.5,
    "text.color": COLORS["ink"],
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.edgecolor": "#B8C0CB",
    "axes.labelcolor": "#566170",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#EBEEF2",
    "xtick.color": "#B8C0CB",
    "ytick.color": "#B8C0CB",
    "xtick.labelcolor": "#364150",
    "ytick.labelcolor": "#364150",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "date.converter": "concise",
}
matplotlib.rcParams.update(_STYLE)


def figure(height: float = 3.2, rows: int = 1, columns: int = 1, **options: Any) -> tuple[Figure, Any]:
    """A figure as wide as the page, and its axes. `height` is in inches; `options` go to `Figure.subplots`."""
    made = Figure(figsize=(WIDTH, height), layout="constrained", label=_OURS)
    return made, made.subplots(rows, columns, **options)


def panel_figure(panels: int, columns: int, row_height: float) -> tuple[Figure, list[Any]]:
    """A figure with this many panels, `columns` to a row, and their axes."""
    rows = -(-panels // columns)
    chart, grid = figure(0.35 + rows * row_height, rows, columns, squeeze=False)
    for axes in grid.flat[panels:]:
        axes.remove()
    return chart, chart.axes


def row_figure(names: Any, total: int = 0, row_height: float = 0.27, extra: float = 0) -> tuple[Figure, Any]:
    """A figure whose axes have a row for each name, the first at the top, out of `total` rows."""
    chart, axes = figure(1.0 + extra + row_height * len(names))
    name_rows(axes, names)
    if total > len(names):
        axes.set_title(f"The first {len(names)} of {total:,}", color=COLORS["neutral"], fontsize=9)
    return chart, axes


def name_rows(axes: Any, names: Any, width: int = 56) -> None:
    texts = labels(names, width, lines=2)
    axes.set_yticks(range(len(names)), texts, fontsize=8.5 if "\n" in "".join(texts) else 9.5, linespacing=1)
    axes.set_ylim(len(names) - 0.4, -0.6)
    as_rows(axes)


def ink_on(color: Any) -> str:
    """The colour of text that can be read on this one."""
    return "white" if np.dot(to_rgb(color), [0.3, 0.59, 0.11]) < 0.55 else COLORS["ink"]


def as_rows(axes: Any) -> None:
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")


def label(text: object, width: int = 48) -> str:
    """Any name as matplotlib needs it to draw it as typed, shortened to `width` characters.

    Bare, `a$_$b` is read as mathematics and raises, and a name that starts with `_` vanishes from a legend.
    """
    plain = shorten(re.sub(r"[\t\n]", " ", visible(text)), width).replace("$", r"\$")
    return "\u200b" + plain if plain.startswith("_") else plain


def labels(names: Iterable[object], width: int = 48, lines: int = 1) -> list[str]:
    """A `label` for each name, on up to `lines` lines of `width` characters. Names that differ stay different."""
    whole = [re.sub(r"[\t\n]", " ", visible(name)) for name in names]
    short = _shorten_apart(whole, width * lines)
    wrap = partial(textwrap.wrap, break_on_hyphens=False)
    wrapped = (
        wrap(text, max(width, len(text) // lines + 8)) if len(text) > width and lines > 1 else [text]
        for text in map(short.__getitem__, whole)
    )
    return ["\n".join(label(line, len(line)) for line in text) for text in wrapped]


def _shorten_apart(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name cut in the middle. Where that makes several alike, the words in which they differ are put back."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[shorten(name, width)].append(name)
    short = {}
    for text, group in alike.items():
        short[group[0]] = text
        if len(group) > 1:
            start = len(re.sub(r"[^\W_]{1,8}$", "", commonprefix(group)))  # noqa: RUF071 (text, not paths)
            end = len(re.sub(r"[^\W_]{1,8}$", "", commonprefix([name[start:][::-1] for name in group])))  # noqa: RUF071
            middles = {name: name[start : len(name) - end] for name in group}
            cut = _shorten_apart(middles.values(), 24) if start + end else {middle: middle for middle in group}
            head, tail = text[: width // 2], text[width // 2 + 1 :]
            short |= {name: min(name, f"{head}…{cut[middles[name]]}…{tail}", key=len) for name in group}
    return short


def tooltips(drawn: Any, rows: pd.DataFrame, zoom: bool = False) -> Any:
    """Give each point, bar or box that one matplotlib call drew its row of `rows` as a tooltip. Returns `drawn`.

    `drawn` is what `plot`, `step`, `scatter`, `bar`, `barh`, `broken_barh`, `pcolormesh` or `add_patch` returned.
    The first column is the tooltip's heading, and a column `NAME_url` makes a link of column `NAME`.
    In axes where this is never called, each mark's tooltip is read off the axes. With `zoom`, the reader can zoom
    in across the chart.
    """
    first = drawn[0] if isinstance(drawn, list | tuple) and len(drawn) else drawn
    if len(rows):
        first.perfutils_tooltips = (drawn, rows, zoom)
    return drawn


def extent(chart: Figure) -> Bbox:
    """What the chart's image shows, in inches. The labels of an analyst's own chart may lie outside the figure."""
    if chart.get_label() == _OURS:
        return chart.bbox_inches
    if "perfutils_extent" not in vars(chart):
        chart.draw_without_rendering()
        chart.set_layout_engine("none")  # Nothing may move once it has been measured.
        vars(chart)["perfutils_extent"] = chart.get_tightbbox().padded(0.1)
    return vars(chart)["perfutils_extent"]


def as_image(chart: Figure) -> tuple[str, str]:
    """The chart's media type and content: SVG, whose text can be searched, or PNG when that would be too large."""
    vars(chart).pop("perfutils_extent", None)
    if chart.canvas.manager:  # pyplot would show it again when the cell ends.
        sys.modules["matplotlib.pyplot"].close(chart)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, with its own fonts.
        text, crop = io.StringIO(), None if chart.get_label() == _OURS else extent(chart)
        chart.savefig(
            text, format="svg", dpi=130, bbox_inches=crop, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
        svg = re.sub(r'<g id="[\w.]+_\d+"', "<g", text.getvalue())  # These ids would repeat from chart to chart.
        svg = re.sub(r">\s*\n\s*<", "><", svg)
        if len(svg) <= _LARGEST_SVG:
            return "image/svg+xml", svg
        data = io.BytesIO()
        chart.savefig(data, format="png", dpi=120, bbox_inches=crop)
    return "image/png", base64.b64encode(data.getvalue()).decode()
