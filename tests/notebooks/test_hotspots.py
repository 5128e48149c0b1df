from html import escape

import pandas as pd
import pytest

from tests.profiles.traces import CUDA, as_onnx_runtime, kernel, session, write

BOLD, FORMULA = "<b>x</b>", "=1+1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hotspots")


@pytest.fixture(scope="module")
def report(run_report, folder):
    """A GPU profile with a fallback and odd names, cut short in its fifth run."""
    nodes = [
        ("/a/fc", BOLD, 10, {"provider": CUDA}),
        ("/b/pick", FORMULA, 70),
        ("c", "MemcpyToHost", 20, {"provider": CUDA}),
    ]
    events = session(*[nodes] * 5)
    kernels = [kernel("gemm", e["ts"], 50, "/a/fc", BOLD) for e in events if e["name"] == "/a/fc_kernel_time"]
    path = write(folder / "cut.json", as_onnx_runtime(kernels + events)[:-50])
    return run_report("hotspots", path, "--mapping", "--count", "2", "--csv", folder / "top")


def test_the_sheets_hold_every_row(report):
    assert report.sheet("Operators")[["op", "self_us", "pct", "count"]].to_numpy().tolist() == [
        [FORMULA, 210, 70, 3],
        ["MemcpyToHost", 60, 20, 3],
        [BOLD, 30, 10, 3],
    ]
    assert report.sheet("Kernels")[["kernel", "device_us"]].to_numpy().tolist() == [["gemm", 150]]
    assert report.sheet("Mapping")["op_name"].tolist() == [BOLD]
    assert report.sheet("Runs")["selected"].tolist() == [False, True, True, True]


def test_the_page_says_what_was_lost_and_found(report):
    headlines = [finding["headline"] for finding in report.summary["findings"]]
    assert headlines[0] == "cut.json is cut short."
    assert any("fell back from CUDA" in headline for headline in headlines)
    assert "4 complete run" in report.stderr
    assert escape(BOLD) in report.html and BOLD not in report.html
    for title in (">Layers<", "Device time by operator", "Timeline of run"):
        assert title in report.html


def test_it_writes_the_csv_files_too(report, folder):
    assert pd.read_csv(folder / "top_cpu_kernel_times.csv")["duration"].tolist() == [210, 60]
