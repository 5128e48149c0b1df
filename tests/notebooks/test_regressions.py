import numpy as np
import pytest

from perfutils import open_store
from tests.stats.histories import levels, operator, rows, table

NAME = "<b>net</b>"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    conv, add = levels((30, 6), (10, 9)), levels((40, 4), seed=1)
    folder = tmp_path_factory.mktemp("history") / "store"
    open_store(folder).add(
        table(
            rows(conv + add, NAME),
            operator("Conv", conv, benchmark=NAME),
            operator("Add", add, benchmark=NAME),
            rows(levels((40, 100)) + np.arange(40) / 2, "drifting"),
            rows(levels((39, 5), (1, 5.4)), "spiked"),
            rows(levels((20, 5)), "stopped"),
        )
    )
    return folder


def test_the_gate_fails_and_names_the_commit_and_the_operator(run_report, store):
    report = run_report("regressions", store, "--fail-on-regression", "--metric", "latency")
    assert report.returncode == 1, report.stderr
    shown = ["benchmark", "commit_before", "commit_after", "verdict", "recovered"]
    assert report.sheet("Changes")[shown].to_numpy().tolist() == [[NAME, "c29", "c30", "regressed", False]]
    cause = report.sheet("Causes").iloc[0]
    assert cause["op"] == "Conv"
    assert [cause["change_ms"], cause["share_pct"]] == pytest.approx([3, 100], rel=0.03)
    assert "at commit c30, led by Conv" in report.stdout
    assert NAME not in report.html
    for sheet, benchmark in {"Drift": "drifting", "Unconfirmed": "spiked", "Outages": "stopped"}.items():
        assert report.sheet(sheet)["benchmark"].tolist() == [benchmark]


def test_an_accepted_commit_passes(run_report, store):
    report = run_report("regressions", store, "--fail-on-regression", "--accept", "c30", "--count", "0")
    assert report.returncode == 0, report.stderr
    assert "1 accepted" in report.summary["gate"]["reason"]


def test_a_quiet_file_has_empty_sheets(run_report, tmp_path):
    rows(levels((30, 10)))[["benchmark", "time", "metric", "unit", "value"]].to_csv(tmp_path / "a.csv", index=False)
    report = run_report("regressions", tmp_path / "a.csv")
    assert report.summary["answer"].startswith("Nothing regressed in 1 series")
    assert report.summary["gate"] is None
    assert report.sheet("Changes").empty and "share_pct" in report.sheet("Causes")


def test_the_sample_is_a_regression_with_a_cause(run_report):
    report = run_report("regressions", "sample:commits", "--fail-on-regression")
    change, cause = report.sheet("Changes").iloc[0], report.sheet("Causes").iloc[0]
    assert report.returncode == 1
    assert (change["metric"], change["gate"]) == ("latency", "fail")
    assert "model_sha256" in change["context_change"]
    assert cause["share_pct"] > 50
    assert cause["op"] in report.summary["answer"]
