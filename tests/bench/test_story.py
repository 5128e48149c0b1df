"""From real measurements to the commit and the operator that made a model slower."""

import numpy as np
from onnx import helper

from tests.bench.zoo import bench, save, tensor

COMMITS = [f"c0ffee{number}" for number in range(9)]
CULPRIT = 6


def network(path, window):
    """A pooling and a product. The pooling costs next to nothing until its window grows."""
    nodes = [
        helper.make_node("LpPool", ["x"], ["pooled"], kernel_shape=[window, window], pads=[window // 2] * 4),
        helper.make_node("MatMul", ["pooled", "w"], ["y"]),
    ]
    weights = np.random.default_rng(0).random((16, 16), np.float32)
    return save(path, nodes, [tensor("x", [1, 1, 16, 16])], [tensor("y", [1, 1, 16, 16])], w=weights)


def record(folder):
    """Even a slow call is far shorter than a time slice, so load moves a median far less than the step."""
    for number, commit in enumerate(COMMITS):
        model = network(folder / "net.onnx", window=1 if number < CULPRIT else 15)
        flags = ("--rounds", 3, "-t", 31, "--warmup", 0, "--threads", 1, "--store", folder / "history")
        assert bench(folder / commit, "-m", model, "--commit", commit, *flags).status == 0


def test_regressions_fails_its_gate_and_names_the_commit_and_the_operator(tmp_path, run_report):
    for batches in range(1, 5):  # Where a busy machine leaves the gate unsure, measure again, as a user would.
        record(tmp_path)
        report = run_report("regressions", tmp_path / "history", "--fail-on-regression", "--recent", 20 * batches)
        changes = report.sheet("Changes").query("metric == 'latency' and gate == 'fail'")
        if len(changes):
            break

    assert report.returncode == 1
    change = changes.nlargest(1, "change_pct").iloc[0]
    assert (change["commit_before"], change["commit_after"]) == (COMMITS[CULPRIT - 1], COMMITS[CULPRIT])
    assert change["verdict"] == "regressed"
    cause = report.sheet("Causes").nlargest(1, "change_ms").iloc[0]
    assert cause["op"] == "LpPool" and cause["share_pct"] > 70
    findings = [f"{finding['headline']} {finding['detail']}" for finding in report.summary["findings"]]
    assert any(COMMITS[CULPRIT] in text and "LpPool" in text for text in findings)
