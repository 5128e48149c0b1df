"""Any figure that an analyst draws gets marks that the page can take."""

import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from matplotlib.figure import Figure

from perfutils.report.charts.canvas import as_image
from perfutils.report.charts.marks import MOST_MARKS, marks_of
from perfutils.report.places import as_data

FRAME = pd.DataFrame({"x": [1.0, 2, 3], "y": [4.0, np.nan, 6], "name": list("abc")})
DAYS = pd.date_range("2025-03-01", periods=3)
DRAW = {
    "line": lambda axes: FRAME.plot("x", "y", ax=axes),
    "names": lambda axes: axes.plot(FRAME["name"], FRAME["y"]),
    "dates": lambda axes: axes.plot(DAYS, FRAME["y"]),
    "periods": lambda axes: FRAME.set_index(DAYS)["y"].plot(ax=axes),
    "stacked": lambda axes: FRAME.set_index("name").plot.barh(stacked=True, ax=axes),
    "log": lambda axes: (axes.bar([1, 2], [0, 10]), axes.set_yscale("log")),
    "pie": lambda axes: axes.pie([1, 2]),
    "box": lambda axes: axes.boxplot([[1, 2, 3], [2, 3, 40]]),
    "histogram": lambda axes: axes.hist([1, 2, 2, 3]),
    "image": lambda axes: axes.figure.colorbar(axes.imshow(np.eye(3))),
    "heatmap": lambda axes: sns.heatmap(FRAME[["x", "y"]], ax=axes),
    "gouraud": lambda axes: axes.pcolormesh(np.eye(3), shading="gouraud"),
    "coloured": lambda axes: axes.scatter(FRAME["x"], FRAME["y"], c=FRAME["x"]),
    "hollow": lambda axes: axes.scatter([1, 2], [1, 2], facecolors="none", edgecolors="red"),
    "errors": lambda axes: axes.errorbar([1, 2], [1, 2], yerr=[1, 1], capsize=3),
    "twin": lambda axes: (axes.plot([1, 2]), axes.twinx().step([1, 2], [3, 1])),
    "empty": lambda axes: (axes.plot([], []), axes.scatter([], []), axes.bar([], [])),
    "all missing": lambda axes: axes.plot([np.nan], [np.nan]),
    "strip": lambda axes: sns.stripplot(FRAME, x="name", y="y", ax=axes),
    "polar": lambda axes: axes.figure.add_subplot(projection="polar").plot([1, 2]),
    "3d": lambda axes: axes.figure.add_subplot(projection="3d").scatter([1], [1], [1]),
    "many": lambda axes: axes.plot(np.arange(50_000)),
}


def marks(name):
    chart = Figure()
    DRAW[name](chart.subplots())
    as_image(chart)
    return [group for panel in marks_of(chart) for group in panel["groups"]]


@pytest.mark.parametrize("name", DRAW)
def test_every_mark_lies_on_the_image_and_has_its_facts(name):
    groups = marks(name)
    assert as_data(groups) and sum(len(group["boxes"]) for group in groups) <= MOST_MARKS
    for group in groups:
        assert all(0 <= share <= 1 for box in group["boxes"] for share in box)
        assert {len(column) for column in group["columns"]} <= {len(group["boxes"])}


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("names", ["a", "4"]),
        ("dates", ["2025-03-01 00:00", "4"]),
        ("periods", ["2025-03-01 00:00", "4", "y"]),
        ("stacked", ["a", "1", "x"]),
        ("heatmap", ["0", "x", "1"]),
    ],
)
def test_facts_are_read_off_the_axes(name, first):
    assert [column[0] for column in marks(name)[0]["columns"]] == first
