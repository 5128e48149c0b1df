from html import escape

import numpy as np
import pytest

from perfutils import assess_stability, stats
from perfutils.report import charts
from perfutils.report.charts.canvas import as_image
from tests.stats.made_up import series, together

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
ODD = {
    "a$_$b": [1.5, 1.7, "crash", 1.6, 90, 1.5, 1.6],
    "<b>x</b>": [-1.5, -2, 0, -1],
    "=1+1": [[3, 3, 3, 3]],
}


def draw(results, reference=None):
    runs = stats.stability_runs(results, reference)
    table = assess_stability(runs)
    primary, pairs = table[table["role"] == "primary"], stats.compare_pools(table, runs)
    return {
        "bars": charts.score_bars(primary, pairs),
        "grid": charts.score_grid(primary),
        "boxes": charts.run_distributions(primary, runs, pairs),
        "lines": charts.runs_over_time(primary, runs),
    }


def test_awkward_names_and_values_are_drawn_as_typed():
    results = together(*(series(values, benchmark=name, device=name[0]) for name, values in ODD.items()))
    for chart in draw(results, results).values():
        svg = as_image(chart)[1]
        assert all(escape(name) in svg for name in ODD)


def test_the_rolling_mean_is_of_the_last_five_runs():
    (axes,) = draw(series(np.arange(1.0, 8)))["lines"].axes
    assert list(axes.lines[1].get_ydata()[4:]) == [3, 4, 5]


def test_long_names_stay_distinct():
    names = [f"organisation/a-long-model-name-{kind}-with-a-long-tail on a phone with a long name" for kind in "AB"]
    (axes,) = draw(together(*(series([1.5, 1.6, 1.7], benchmark=name) for name in names)))["bars"].axes
    assert [text.get_text().replace("\n", " ") for text in axes.get_yticklabels()] == names


def test_nothing_to_draw_gives_no_chart():
    assert not any(draw(series(["crash"])).values())
