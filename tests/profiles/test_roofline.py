import numpy as np
import onnxruntime
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper

from perfutils import InputError, read_profile
from perfutils.profiles import find_roof, operator_work, roofline
from perfutils.profiles.analysis.roofline import Roof
from perfutils.profiles.analysis.work import work_of
from perfutils.report import findings
from tests.profiles.traces import as_kineto, event, read


def test_the_work_of_a_real_session_although_its_weights_are_prepacked(tmp_path):
    weights = {"w": (8, 3, 3, 3), "m": (14, 20)}
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["c"], "conv"), helper.make_node("MatMul", ["c", "m"], ["y"], "fc")],
        "g",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [2, 3, 16, 16])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.ones(shape, np.float32), name) for name, shape in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    for _ in range(4):
        session.run(None, {"x": np.ones((2, 3, 16, 16), np.float32)})
    work = operator_work(read_profile(session.end_profiling())).set_index("kind")
    assert 1e9 * work.loc["convolution", "gflop"] == pytest.approx(3 * 2 * (2 * 8 * 14 * 14) * 27)
    assert 1e9 * work.loc["matmul", "gflop"] == pytest.approx(3 * 2 * (2 * 8 * 14 * 20) * 14)
    assert 1e9 * work.loc["matmul", "gb"] == pytest.approx(3 * 4 * (2 * 8 * 14 * (14 + 20) + 14 * 20))


@pytest.fixture(scope="module")
def work():
    def op(name, start, dur, *shapes):
        return event(
            "cpu_op", name, start, dur, "main", **{"Input Dims": shapes, "Input type": ["float"] * len(shapes)}
        )

    square, row = [1000, 1000], [1, 1000]
    events = [
        op("aten::matmul", 0, 40_000, square, square),
        op("aten::mm", 0, 40_000, square, square),
        op("aten::copy_", 10, 100, square, square),
        op("aten::mm", 50_000, 800, row, square),
        op("aten::add", 60_000, 9, [4], [4]),
        op("my::op", 70_000, 70, [4]),
    ]
    return operator_work(read(as_kineto(events)))


def test_what_bounds_each_operator_and_what_the_roof_would_save(work):
    table = roofline(work, find_roof(work, peak_gflops=100, peak_gbps=10))
    assert table[["op", "kind", "bound"]].to_numpy().tolist() == [
        ["aten::mm", "matmul", "compute"],
        ["aten::mm", "matmul", "memory"],
        ["aten::add", "elementwise", "overhead"],
        ["my::op", "no model", ""],
    ]
    assert table["time_us"].tolist() == [40_000, 800, 9, 70]
    assert table["saving_us"][:2].tolist() == pytest.approx([20_000, 800 - 400.8])


def test_where_the_roof_comes_from(work):
    assert find_roof(work).gflops == {"fp32": pytest.approx(50)}
    assert "best rate" in find_roof(work).gflops_source
    assert find_roof(work, "NVIDIA A100-SXM4-80GB").gbps == 2039
    assert "best rate" in find_roof(work, "NVIDIA A1000").gbps_source
    with pytest.raises(InputError, match="more than 0"):
        find_roof(work, peak_gbps=0)


def test_real_traces(shared):
    for name, rows in pd.read_csv(shared / "gpu" / "expected_roofline.csv").groupby("file"):
        found = operator_work(read_profile(shared / "gpu" / name)).groupby("kind")[["gflop", "time_us"]].sum()
        assert found.loc[rows["kind"]].to_numpy() == pytest.approx(rows[["gflop", "time_us"]].to_numpy(), 0.01), name


def test_only_the_rows_of_the_rotary_tables_that_are_read_count():
    cache, tables = "float(1x3x131x64),float(1x3x131x64)", "float(8192x32),float(8192x32)"
    inputs = f"float(1x1x960),{cache},int32(1),int32(),{tables}"
    work = work_of("GroupQueryAttention", inputs, "float(1x1x576),float(1x3x132x64),float(1x3x132x64)", "")
    assert work.bytes == 4 * (960 + 2 * 3 * 131 * 64 + 2 + 2 * 32 + 576)


def test_a_list_with_no_shapes_has_no_model():
    assert work_of("aten::cat", "TensorList()", "", "") is None


@pytest.mark.parametrize(
    "device", ["NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "NVIDIA A10-4Q"]
)
def test_part_of_a_card_does_not_get_the_whole_cards_roof(work, device):
    assert find_roof(work, device).gbps_source == Roof.SEEN


def test_a_device_that_is_numbered_otherwise_than_its_properties_keeps_its_name(shared):
    assert read_profile(shared / "gpu" / "compiled.json.gz").devices()["name"].tolist() == ["AMD Instinct MI300X"]


def test_a_gain_that_is_spread_over_many_shapes_is_one_finding():
    lengths = [f"float(1x{length}x64)" for length in range(50)]
    work = pd.DataFrame(
        {"op": "Softmax", "kind": "normalization", "input_type_shape": lengths, "output_type_shape": ""}
    )
    work = work.assign(precision="fp32", calls=1, gflop=1e-4, gb=1e-3, time_us=1000.0)
    (finding,) = findings.roofline.largest_gains(roofline(work, find_roof(work, "", 100, 10)))
    assert finding.headline.startswith("Softmax could save 90%") and "50 shapes" in finding.detail
    assert "weights" not in finding.next_step


def test_products_that_only_stream_their_weights_tell_nothing_of_the_compute_roof():
    work = operator_work(read_profile("sample:decoder").select(phase="decode"))
    assert "compute" not in set(roofline(work, find_roof(work))["bound"])
