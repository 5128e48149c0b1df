import pytest

from perfutils.profiles import ProfileDiff
from perfutils.report import charts
from perfutils.report.charts.canvas import as_image
from tests.profiles.traces import read, session

ODD = "a$_$b"
MEMORY = {"mem_bytes_in_use": str(2 << 20), "mem_arena_held": str(4 << 20)}


@pytest.fixture(scope="module")
def profile():
    nodes = [(f"/{ODD}/x/n", ODD, 600, MEMORY), ("/b/n", "_Add", 300, MEMORY), ("c", "MemcpyToHost", 50)]
    return read(session(*[nodes] * 3, gap=10, outside=20))


def boxes(chart):
    return [(box.get_x(), box.get_width()) for box in chart.axes[0].patches]


def test_the_parts_of_a_run_lie_end_to_end(profile):
    assert boxes(charts.run_budget(profile.runs)) == [(0, 900), (900, 50), (950, 30), (980, 20)]


def test_pareto_gathers_the_rest(profile):
    chart = charts.pareto(profile.hotspots(), count=1)
    assert boxes(chart) == [(0, 600), (0, 350)]
    assert ODD in as_image(chart)[1]


def test_names_appear_as_typed(profile):
    assert ODD in as_image(charts.icicle(profile.layers()))[1]
    timeline = as_image(charts.run_timeline(profile.timeline()))[1]
    assert ODD in timeline and "_Add" in timeline


def test_latencies_mark_the_warm_up(profile):
    legend = [text.get_text() for text in charts.run_latencies(profile.runs).legends[0].get_texts()]
    assert sorted(legend) == ["Counted", "Median, 1 ms", "Warm-up, not counted"]


def test_memory(profile):
    lines = charts.memory_in_run(profile.memory(), 1).axes[0].lines
    assert [list(line.get_ydata()) for line in lines] == [[2, 2], [4, 4]]


def test_nothing_to_draw():
    bare = read(session([("a", "Add", 0)]))
    drawn = charts.pareto(bare.hotspots()), charts.icicle(bare.layers()), charts.run_latencies(bare.runs)
    assert (*drawn, charts.memory_in_run(bare.memory(), 0), charts.pareto(bare.device_hotspots())) == (None,) * 5


def test_a_huge_run_makes_a_small_picture():
    huge = read(session([(f"n{number % 50}", f"Op{number % 9}", 1) for number in range(3000)]))
    assert len(as_image(charts.run_timeline(huge.timeline()))[1]) < 150_000


def test_the_waterfall_runs_from_one_total_to_the_other():
    old, new = (read(session(*[[("a", "Conv", conv), ("b", "Add", add)]] * 4)) for conv, add in ((100, 96), (300, 46)))
    assert boxes(charts.waterfall(ProfileDiff(old, new).waterfall())) == [(0, 200), (200, 200), (350, 50), (0, 350)]
    assert [list(line.get_xdata()) for line in charts.both_sides_runs(old.runs, new.runs).axes[0].lines] == [
        [200] * 3,
        [350] * 3,
    ]
