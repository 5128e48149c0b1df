"""Tooltips, zoom, long tables and the dashboard, in a browser."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

from perfutils import read_profile, stats
from perfutils.report.tables import markdown
from tests.notebook_files import write_notebook
from tests.stats.histories import levels, operator, rows, table

ODD = "</script><b>x</b> & #1"
CELLS = [
    "md:# Can it be explored?",
    "import numpy as np, pandas as pd\nfrom perfutils import stats\nfrom perfutils.report import Report, charts\n"
    'report = Report("mine", output_dir)\n'
    f'frame = pd.DataFrame({{"model": {ODD!r}, "commit": [f"c{{n}}" for n in range(50)], "latency_ms": 10.0}})\n'
    'frame["time"] = pd.date_range("2025-01-01", periods=50)\nframe.loc[20, "latency_ms"] = 10.25\n'
    "history = stats.fit_levels(stats.order_history(__import__('perfutils').read_runs(frame)))\n"
    'report.chart(charts.level_history(history, stats.list_changes(history), history["series"]), "History")\n'
    f'report.chart(pd.Series([3.0, 7.5], [{ODD!r}, "b"]).plot.bar(ylabel="Cost"), "Mine")\n'
    'long = pd.DataFrame({"name": [f"node {n}" for n in range(40_000)], "ms": np.arange(40_000) % 25_000})\n'
    f'long.loc[29_000, "name"] = {ODD!r}\nreport.table(long, "Long", rows=5, sheet=False)\nreport.save()',
]


@pytest.fixture(scope="module")
def made(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explore")
    notebook = write_notebook(folder / "mine.ipynb", *CELLS, parameters="output_dir: str | None = None")
    done = cli("run", notebook, "--output-dir", folder / "out")
    assert done.returncode == 0, done.stderr
    return folder / "out" / "mine.html"


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_points_tooltip_has_its_commit_and_value_also_when_zoomed(made, open_page):
    page = open_page(made)
    chart = page.locator(".chart").first
    page.mouse.move(*middle(chart.locator("g[clip-path] > use").nth(20)))
    assert page.inner_text(".tip b") == "c20" and "value 10.25 ms" in page.inner_text(".tip")
    page.get_by_text("Zoom in").click()
    dots = chart.locator(".overlay circle")
    assert dots.count() in (20, 21)
    page.mouse.move(*middle(dots.nth(dots.count() // 2 + 1)))
    assert page.inner_text(".tip b") == "c21"
    chart.locator(".frame").press("ArrowLeft")
    assert page.inner_text(".tip b") == "c20"


def test_an_analysts_own_figure_has_tooltips_where_its_bars_are(made, open_page):
    page = open_page(made)
    page.mouse.move(*middle(page.locator(".chart").nth(1).locator("path[style*='fill: #0072b2']").first))
    assert page.inner_text(".tip").split("\n") == [ODD, "Cost 3.00"]


def test_a_long_table_is_searched_and_sorted_and_says_what_it_left_out(made, open_page):
    block = open_page(made).locator(".table")
    assert block.locator("tbody tr").count() == 5
    block.locator("input").fill("<b>x")
    assert block.locator("tbody td").all_inner_texts() == [ODD, "4,000"]
    block.locator("input").fill("node 39999")
    assert block.locator(".count").inner_text().startswith("No row matches. 10,000 more rows do not fit")
    block.locator("input").fill("")
    block.locator("th").nth(1).dblclick()
    assert block.locator("tbody td").first.inner_text() == "node 24999"
    assert made.stat().st_size < 5_000_000


def test_filtering_a_models_nodes_finds_them_all(run_report, open_page):
    page = open_page(run_report("hotspots", "sample:profile").folder / "hotspots.html")
    block = page.locator(".table:has(#at-Nodes)")
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    block.locator("input").fill("Add")
    nodes = read_profile("sample:profile").nodes
    assert set(nodes.loc[nodes["op"] == "Add", "node"]) <= set(block.locator("td:first-child").all_inner_texts())


def test_a_mention_or_an_issues_number_stays_text_in_markdown():
    assert markdown("@name a#12") == "@&#8203;name a#&#8203;12"


@pytest.fixture(scope="module")
def site(run_report, tmp_path_factory):
    conv, folder = levels((30, 6), (10, 9)), tmp_path_factory.mktemp("history")
    other = rows(levels((40, 4)), ODD).assign(backend="GPU")
    quiet = [rows(levels((40, 5), seed=n), f"quiet {n}") for n in range(40)]
    parts = rows(conv, ODD), operator("Conv", conv, benchmark=ODD), other, rows(levels((20, 2), (20, 3)), "meant")
    table(*parts, *quiet).to_parquet(folder / "history.parquet")
    (folder / "policy.toml").write_text('[[accept]]\ncommit = "c20"\nreason = "More layers"\n', encoding="utf-8")
    report = run_report("dashboard", folder / "history.parquet", "--policy", folder / "policy.toml")
    assert report.returncode == 0, report.stderr
    return report


def test_the_dashboard_opens_with_what_is_open_and_what_was_accepted(site):
    assert site.sheet("Open regressions")[["benchmark", "commit_after"]].to_numpy().tolist() == [[ODD, "c30"]]
    assert site.sheet("Accepted")["reason"].tolist() == ["More layers"]
    assert site.sheet("Geometric mean")["change_pct"].iloc[-1] == pytest.approx(100 * (2.25 ** (1 / 43) - 1), abs=0.1)
    assert not any(b"</script" in path.read_bytes() for path in (site.folder / "dashboard-data").iterdir())


def test_an_address_opens_the_same_view_from_a_file_and_over_http(site, browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.goto((site.folder / "dashboard.html").as_uri())
    page.get_by_label("Find a series").fill("<b> regressed")
    page.locator(".series a").click()
    page.get_by_text("(GPU)").click()
    page.locator(".view").get_by_text("+50%").click()
    address, seen = page.url.partition("#")[2], []
    handler = partial(SimpleHTTPRequestHandler, directory=site.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for home in (site.folder.as_uri(), f"http://127.0.0.1:{server.server_port}"):
            page.goto("about:blank")
            page.goto(f"{home}/dashboard.html#{address}")
            page.locator(".view > svg").press("Home")
            seen.append((page.inner_text(".tip"), page.inner_text(".view"), page.locator(".view .level").count()))
        server.shutdown()
    assert seen[0] == seen[1] and faults == []
    tip, view, lines = seen[0]
    assert tip.startswith(f"c10\nseries {ODD}\nvalue {levels((30, 6), (10, 9))[10]:.4g} ms")
    assert "Operators: Conv (100%)" in view and lines == 2


def test_a_series_that_begins_or_stops_does_not_move_the_geometric_mean():
    steady, late = rows(np.full(20, 1.0), "a"), rows(np.r_[np.full(15, 100.0), np.full(5, 400.0)], "b")[5:]
    history = stats.fit_levels(stats.order_history(table(steady, late, rows(np.full(8, 7.0), "c"))))
    expected = pd.DataFrame({"change_pct": [0.0] * 15 + [100.0] * 5, "series": [2] * 5 + [3] * 3 + [2] * 12})
    pd.testing.assert_frame_equal(stats.suite_index(history)[list(expected)], expected)
