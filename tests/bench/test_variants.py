"""Variants of a model against a reference, and sweeps."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

from perfutils import read_results, read_runs, stats
from perfutils.report import findings

QUICK = ["-e", "CPU", "--rounds", 1, "-t", 3, "--warmup", 0, "--no-profile"]
WEIGHTS = np.random.default_rng(0).integers(-127, 128, (64, 64)).astype(np.int8)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    for name, scale in {"fp32": None, "int8": 0.0102, "wrong": 0.5}.items():
        nodes, given = [helper.make_node("MatMul", ["x", "w"], ["y"])], {"w": WEIGHTS * np.float32(0.01)}
        if scale:
            nodes.insert(0, helper.make_node("DequantizeLinear", ["q", "scale"], ["w"]))
            given = {"q": WEIGHTS, "scale": np.array(scale, np.float32)}
        x, y = (helper.make_tensor_value_info(one, TensorProto.FLOAT, ["batch", 64]) for one in "xy")
        graph = helper.make_graph(nodes, name, [x], [y], [numpy_helper.from_array(v, k) for k, v in given.items()])
        save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), folder / f"{name}.onnx"
        )
    return folder


@pytest.fixture(scope="module")
def results(cli, models):
    """As measured, but with latencies that make the wrong model the fastest, and the reference the slowest."""
    done = cli(
        "bench", "-m", "int8.onnx", "wrong.onnx", "--reference", "fp32.onnx", *QUICK, "--fail-on-error", cwd=models
    )
    assert done.returncode == 1 and "Inaccurate" in done.stdout, done.stderr
    table = read_results(models / "result")
    times = table["benchmark"].map({"fp32": 9.0, "int8": 3.0, "wrong": 1.0})
    return table.assign(value=table["value"].mask(table["metric"] == "latency", times))


def test_a_variant_over_its_budget_is_never_recommended(results):
    table = stats.compare_providers(results)
    rows = table.set_index("benchmark")
    assert rows["output_error_pct"].to_dict() == pytest.approx({"fp32": 0, "int8": 2, "wrong": 4900}, rel=0.1)
    assert rows["best"].to_dict() == {"wrong": "", "int8": "best", "fp32": ""}
    answer = findings.providers_answer(table)
    assert answer.startswith("For fp32, ship int8 on CPU: 3 ms against 9 ms on fp32 on CPU, 67% less, with outputs 2")
    assert "Over the error budget: wrong (up to" in answer


def test_a_tighter_budget_leaves_the_reference(results):
    table = stats.compare_providers(results, max_error_pct=1)
    assert table.loc[table["best"] != "", "benchmark"].tolist() == ["fp32"]


def test_a_model_compared_only_with_itself_is_not_checked_and_sizes_are_swept(cli, models, tmp_path):
    sweep = ["--dim", "batch=1,2", "--dim", "batch=8", "--threads", "1"]
    done = cli("bench", "-m", "wrong.onnx", *sweep, *QUICK, "-o", tmp_path, cwd=models)
    assert done.returncode == 0, done.stderr
    table = stats.compare_providers(read_results(tmp_path))
    assert set(table["accuracy"]) == {"not checked"} and table["output_error_pct"].isna().all()
    assert any("was not checked" in finding.headline for finding in findings.providers_findings(table))
    runs = read_runs(tmp_path, metric="latency")
    assert stats.scaling_points(runs, stats.find_setting(runs))["batch"].tolist() == [1, 2, 8]
