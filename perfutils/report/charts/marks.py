"""Where a drawn chart's points, bars and boxes lie, and what the page says of each when it is pointed at."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection, QuadMesh
from matplotlib.colors import to_hex
from matplotlib.container import BarContainer
from matplotlib.dates import AutoDateFormatter, ConciseDateFormatter, num2date
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Affine2D, BboxTransformFrom, Transform

from perfutils.report import tables
from perfutils.report.charts.canvas import extent
from perfutils.words import number, shorten, visible

MOST_MARKS = 6000  # Of one chart. Beyond it, the largest boxes and evenly spread points are kept.


def marks_of(chart: Figure) -> list[dict[str, Any]]:
    """For each axes of a chart that has been drawn: its `box`, and `groups` of marks with their boxes and facts.

    A box is left, top, right and bottom, as shares of the image. Without `tooltips`, facts are read off the axes.
    """
    to_image = (
        chart.dpi_scale_trans.inverted() + BboxTransformFrom(extent(chart)) + Affine2D().scale(1, -1).translate(0, 1)
    )
    plain = [axes for axes in chart.axes if axes.name == "rectilinear" and axes.get_label() != "<colorbar>"]
    found = [(axes, list(_given(axes)) or list(_read_off(axes))) for axes in plain]
    share = MOST_MARKS / max(sum(len(rows) for _, groups in found for _, rows, _ in groups), MOST_MARKS)
    panels = []
    for axes, groups in found:
        (left, bottom), (right, top) = to_image.transform(axes.bbox.get_points())
        panel: dict[str, Any] = {"box": [left, top, right, bottom], "zoom": any(zoom for *_, zoom in groups)}
        panel["groups"] = [_group(drawn, rows, to_image, panel["box"], share) for drawn, rows, _ in groups]
        if panel["zoom"]:
            lines = max((text.get_text().count("\n") + 1 for text in axes.get_xticklabels()), default=1)
            panel["ticks"] = (0.08 + 0.15 * lines) / extent(chart).height
            panel["limits"] = None if isinstance(axes.xaxis.get_major_locator(), FixedLocator) else axes.get_xlim()
            panel["lines"] = [_line(line, to_image) for line in axes.lines if line.get_linestyle() != "None"]
        panels += [panel] if groups else []
    return panels


def _given(axes: Axes) -> Iterator[tuple[Any, pd.DataFrame, bool]]:
    return (artist.perfutils_tooltips for artist in axes.get_children() if hasattr(artist, "perfutils_tooltips"))


def _read_off(axes: Axes) -> Iterator[tuple[Any, pd.DataFrame, bool]]:
    dots = [one for one in axes.collections if isinstance(one, PathCollection | QuadMesh)]
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]
    for drawn in [*(bars for bars in axes.containers if isinstance(bars, BarContainer) and bars), *lines, *dots]:
        boxes = _boxes(drawn)[0]
        across, up = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
        more: dict[str, Any] = {}
        lying = isinstance(axes.yaxis.get_major_locator(), FixedLocator) or axes.yaxis.have_units()
        if isinstance(drawn, BarContainer):
            lying = drawn.orientation == "horizontal"
            across, up = (boxes[:, 2] - boxes[:, 0], up) if lying else (across, boxes[:, 3] - boxes[:, 1])
        elif isinstance(drawn, QuadMesh):
            more["value"] = np.ma.filled(np.ma.asarray(drawn.get_array(), float), np.nan).ravel()[: len(boxes)]
        sides = [
            (axes.get_xlabel() or "x", _values(axes.xaxis, across)),
            (axes.get_ylabel() or "y", _values(axes.yaxis, up)),
        ]
        (_, first), (name, second) = sides[::-1] if lying else sides
        if not (label := str(drawn.get_label())).startswith("_"):
            more["series"] = _as_typed(label)
        rows = pd.DataFrame({" ": first, _as_typed(name): second, **more}).rename_axis(columns="names")
        if len(rows) and rows[" "].dtype.kind == "f":
            rows[" "] = [f"{_as_typed(sides[lying][0])} {number(value, 4)}" for value in rows[" "]]
        yield drawn, rows, False


def _values(axis: Any, values: np.ndarray) -> Any:
    """What an axis shows at these places: times, its ticks' names, or numbers."""
    if isinstance(axis.get_major_formatter(), AutoDateFormatter | ConciseDateFormatter):
        return pd.to_datetime([num2date(value) if np.isfinite(value) else None for value in values])
    if (frequency := getattr(axis, "freq", None)) and np.isfinite(values).all():  # pandas plots times as periods.
        return pd.PeriodIndex.from_ordinals(values.astype(int), freq=frequency).to_timestamp()
    ticks = np.asarray(axis.get_majorticklocs(), float)
    if len(ticks) and (isinstance(axis.get_major_locator(), FixedLocator) or axis.have_units()):
        gaps = np.abs(values[:, None] - ticks)
        if not (gaps.min(axis=1) > 0.5).any() and (np.diff(ticks) <= 1).all():
            names = [_as_typed(text.get_text()) for text in axis.get_majorticklabels()]
            return [names[at] for at in gaps.argmin(axis=1)] if len(names) == len(ticks) else values
    return values


def _boxes(drawn: Any) -> tuple[np.ndarray, Transform, Any]:
    """A box for each mark, the transform of those coordinates, and the marks' colours."""
    first = drawn[0] if isinstance(drawn, list | tuple) else drawn
    if isinstance(first, Line2D):
        return np.tile(np.asarray(first.get_xydata(), float), 2), first.get_transform(), [first.get_color()]
    if isinstance(first, Rectangle):
        bars = drawn if isinstance(drawn, list | tuple) else [drawn]
        boxes = np.array([bar.get_bbox().extents for bar in bars], float)
        return boxes, first.get_data_transform(), [bar.get_facecolor() for bar in bars]
    if isinstance(first, QuadMesh):
        grid = np.asarray(first.get_coordinates())
        return np.dstack([grid[:-1, :-1], grid[1:, 1:]]).reshape(-1, 4), first.get_transform(), []
    if isinstance(first, PolyCollection):
        corners = (np.asarray(path.vertices) for path in first.get_paths())
        boxes = np.array([[*points.min(axis=0), *points.max(axis=0)] for points in corners])
        return boxes, first.get_transform(), first.get_facecolor()
    return np.tile(np.ma.filled(first.get_offsets(), np.nan), 2), first.get_offset_transform(), first.get_facecolor()


def _group(drawn: Any, rows: pd.DataFrame, to_image: Transform, panel: list[float], share: float) -> dict[str, Any]:
    boxes, transform, colors = _boxes(drawn)
    with np.errstate(all="ignore"):
        corners = np.sort((transform + to_image).transform(boxes.reshape(-1, 2)).reshape(-1, 2, 2), axis=1)
    boxes = np.clip(corners, panel[:2], panel[2:]).reshape(-1, 4)[: len(rows)]
    kept = np.flatnonzero(np.isfinite(boxes).all(axis=1))
    if share < 1 and len(kept):
        widths, most = boxes[kept, 2] - boxes[kept, 0], max(1, int(share * len(kept)))
        kept = kept[
            np.sort(np.argsort(-widths)[:most]) if widths.any() else np.linspace(0, len(kept) - 1, most, dtype=int)
        ]
    rows = tables.for_page(rows.iloc[kept])
    names = [name for name in rows if not str(name).endswith("_url")]
    return {
        "boxes": boxes[kept].round(5).tolist(),
        "colors": [to_hex(colors[at]) for at in (kept if len(colors) > 1 else range(len(colors)))],
        "names": [tables.heading(name, rows) for name in names],
        "columns": [[shorten(visible(text), 200) for text in tables.texts(rows[name])] for name in names],
        "urls": [rows[f"{name}_url"].fillna("").tolist() if f"{name}_url" in rows else None for name in names],
    }


def _line(line: Line2D, to_image: Transform) -> dict[str, Any]:
    points = (line.get_transform() + to_image).transform(np.asarray(line.get_xydata(), float))
    points = points[np.isfinite(points).all(axis=1)].round(5)
    bends = (
        np.r_[True, np.diff(points[:, 1]) != 0][: len(points)] | np.r_[np.diff(points[:, 1]) != 0, True][: len(points)]
    )
    return {"points": points[bends].tolist(), "color": to_hex(line.get_color())}


def _as_typed(label: str) -> str:
    return label.replace(r"\$", "$").replace("\u200b", "").replace("\n", " ")
