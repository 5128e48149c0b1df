"""Other people's profiles, and ones recorded here, against answers worked out another way."""

import gzip
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from perfutils import InputError, read_profile
from tests.profiles.traces import self_times


def test_every_row_of_the_expected_table(shared, warnings_heard):
    expected = pd.read_csv(shared / "profiles" / "expected.csv")
    assert len(expected) >= 14
    for row in expected.itertuples():
        default = read_profile(shared / "profiles" / row.file)
        whole = default.select(start=0)
        assert whole.device_hotspots()["device_us"].sum() == pytest.approx(row.device_us, abs=1e-6), row.file
        if pd.notna(row.runs):
            ops = whole.hotspots()
            found = whole.run_count, ops["self_us"].sum(), ops["op"][0], ops["self_us"][0]
            assert found == (row.runs, row.host_us, row.top_op, row.top_op_us), row.file
            assert default.hotspots()["self_us"].sum() == row.host_us_default_runs, row.file
        runs = whole.runs
        parts = runs[["nodes_us", "copies_us", "gaps_us", "outside_us"]]
        assert np.allclose(parts.sum(axis=1) - runs["overlap_us"], runs["wall_us"]), row.file
        assert (parts >= 0).all(axis=None), row.file
    assert warnings_heard == []


def test_unescaped_names(shared, warnings_heard):
    profile = read_profile(shared / "profiles" / "unescaped_names.json").select(start=0)
    assert (profile.run_count, self_times(profile, "node")) == (2, {'say "hi"': 181, "dir\\new": 17})
    assert "repaired" in warnings_heard[0]


def test_a_session_that_never_ran(shared):
    with pytest.raises(InputError, match="never ran"):
        read_profile(shared / "profiles" / "no_run.json")


def test_webgpu_kernels_go_to_runs_by_occurrence(shared):
    path = shared / "profiles" / "webgpu.json.gz"
    seen, expected = Counter(), Counter()
    for event in json.loads(gzip.decompress(path.read_bytes())):
        if event["cat"] == "Api":
            expected[seen[event["name"]]] += event["dur"]
            seen[event["name"]] += 1
    assert dict(enumerate(read_profile(path).runs["device_us"])) == expected


def test_every_pytorch_kernel_finds_its_operator(shared):
    for name in ("torch_cuda", "torch_rocm"):
        kernels = read_profile(shared / "profiles" / f"{name}.json.gz").kernels
        assert "unknown" not in set(kernels["op"])
        assert set(kernels.loc[kernels["kernel"].str.startswith("Memcpy HtoD"), "op"]) == {"aten::copy_"}


def test_a_loop_recorded_now_is_counted_once(tmp_path):
    onnxruntime, onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 17]>
        looped (int64 n, float[64,64] x) => (float[64,64] y) {
            y = Loop(n, , x) <body = body (int64 i, bool go, float[64,64] a) => (bool again, float[64,64] b) {
                again = Identity(go)
                b = MatMul(a, a)
            }>
        }""")
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "loop")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    for _ in range(3):
        session.run(None, {"n": np.array(7), "x": np.zeros((64, 64), np.float32)})
    path = tmp_path / session.end_profiling()
    events = json.loads(path.read_bytes())
    total = {op: sum(e["dur"] for e in events if e["args"].get("op_name") == op) for op in ("Loop", "MatMul")}

    profile = read_profile(path).select(start=0)
    assert profile.hotspots()["self_us"].sum() == total["Loop"]
    assert self_times(profile)["MatMul"] == total["MatMul"]
    assert profile.per_run().query("op == 'MatMul'")["count"].tolist() == [7, 7, 7]
