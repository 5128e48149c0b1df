import numpy as np
import pandas as pd
import pytest

from perfutils import open_store
from tests.stats.made_up import START, noisy, series, together


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Twelve commits on main and one on a branch, each run once. On the branch Softmax is slower and `big` fails."""
    rng, tables = np.random.default_rng(0), []
    for day in range(13):
        last = day == 12
        run = {"job": f"job{day}", "commit": f"c{day}", "branch": "feature" if last else "main"}
        run |= {"time": START + pd.Timedelta(days=day), "context": {"driver": "560" if last else "550"}}
        times = {"MatMul": noisy(rng, 1, 0.002, 8), "Softmax": noisy(rng, 1, 0.002, 2.6 if last else 2)}
        tables += [series(value, metric="op_time", tags={"op": op}, **run) for op, value in times.items()]
        tables += [series(sum(times.values()), **run), series(noisy(rng, 1, 0.002), benchmark="a|b", **run)]
        tables.append(series(["out of memory"] if last else noisy(rng, 1), benchmark="big", **run))
    location = tmp_path_factory.mktemp("compare") / "store"
    open_store(location).add(together(*tables))
    return location


@pytest.fixture(scope="module")
def pull_request(run_report, store):
    return run_report("compare", "main", "feature", "--store", store, "--fail-on-regression")


def test_a_branch_is_judged_by_the_noise_in_the_store(pull_request):
    table = pull_request.sheet("Comparison")
    assert table[["benchmark", "verdict", "basis"]].to_numpy().tolist() == [
        ["net", "regressed", "history"],
        ["a|b", "equivalent", "history"],
    ]
    assert table["ci_low_pct"][0] < 6 < table["ci_high_pct"][0]


def test_the_gate_fails_on_the_regression_and_the_new_failure(pull_request):
    assert pull_request.returncode == 1
    assert pull_request.summary["gate"]["reason"] == "1 regression: net. 1 new failure: big."


def test_the_operator_is_named(pull_request):
    first = pull_request.sheet("Causes").iloc[0]
    assert (first["benchmark"], first["op"]) == ("net", "Softmax")
    assert (first["change_ms"], first["share_pct"]) == pytest.approx((0.6, 100), rel=0.1)
    assert any("led by Softmax" in found["headline"] for found in pull_request.summary["findings"])


def test_the_markdown_is_fit_for_a_pull_request(pull_request):
    text = pull_request.text("md")
    assert all(words in text for words in ("Gate failed", "out of memory", "driver 550 → 560"))
    assert "| a\\|b | 100 ms | 100 ms |" in text


def test_an_improvement_passes_the_gate(run_report, tmp_path):
    for name, values in {"before": [115, 114, 115, 115, 115], "after": [78.8] * 5}.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(map(str, ["latency (ms)", *values])), encoding="utf-8")
    report = run_report("compare", tmp_path / "before.csv", tmp_path / "after.csv", "--fail-on-regression")
    assert (report.returncode, report.summary["gate"]["passed"]) == (0, True)
    assert report.sheet("Comparison")[["verdict", "basis"]].to_numpy().tolist() == [["improved", "runs"]]
