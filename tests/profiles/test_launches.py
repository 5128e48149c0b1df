"""Each dialect of device event finds its node and its run."""

import pytest

from tests.profiles.traces import CUDA, event, kernel, node, read, run

HOST = [
    made
    for n in range(3)
    for made in (
        node("fc", "MatMul", 100 * n + 10, 5, provider=CUDA, shape=(n,)),
        node("act", "Relu", 100 * n + 20, 5, provider=CUDA, shape=(n,)),
        run(100 * n, 50),
    )
]


def launched(events):
    return read([*HOST, *events], 0).kernels[["run", "node", "input_type_shape"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "link",
    [
        {"parent_name": "fc_kernel_time", "op_name": "MatMul"},
        {"ort_event_name": "fc_kernel_time", "ort_op_name": "MatMul"},
        {"parent_ort_event_name": "fc_kernel_time"},
        {"op_name": "MatMul"},
    ],
    ids=["CUDA", "CUDA plugin", "OpenVINO plugin", "early CUDA"],
)
@pytest.mark.parametrize("lag", [-2, 60, 250], ids=["clock skew", "after its run", "two runs later"])
def test_a_kernel_takes_its_run_from_its_node(link, lag):
    kernels = [event("Kernel", "gemm", 100 * n + 10 + lag, 7, -1, **link) for n in range(3)]
    assert launched(kernels) == [[n, "fc", f"float({n})"] for n in range(3)]


def test_a_first_run_that_tries_many_kernels_keeps_them():
    tuning = [kernel("gemm", 11 + n, 1, "fc", "MatMul") for n in range(4)]
    later = [kernel("gemm", 100 * n + 11, 1, "fc", "MatMul") for n in (1, 2)]
    assert [row[0] for row in launched(tuning + later)] == [0, 0, 0, 0, 1, 2]


def test_a_late_device_and_an_uneven_first_run():
    names = ["fc", "fc", "fc", "act", "fc", "act", "fc", "act"]
    kernels = [kernel("k", 400 + n, 1, name) for n, name in enumerate(names)]
    assert [row[0] for row in launched(kernels)] == [0, 0, 0, 0, 1, 1, 2, 2]


def test_a_copy_with_no_node_goes_by_time(warnings_heard):
    copies = [kernel("MemcpyHostToDevice", start, 3) for start in (-20, 105, 170)]
    assert launched(copies) == [[1, "unknown", "unknown"]] * 2
    assert "left out 1 device event" in warnings_heard[0]


def test_webgpu_kernels_match_by_occurrence_whatever_their_clock():
    names = ["fc&MatMul&Split", "fc&MatMul&Reduce", "act&Relu&Relu"] * 3
    profile = read([*HOST, *(event("Api", name, n, 1 + n, -1) for n, name in enumerate(names))])
    assert profile.runs["device_us"].tolist() == [1 + 2 + 3, 4 + 5 + 6, 7 + 8 + 9]
    assert set(profile.device_hotspots()["kernel"]) == {"Split", "Reduce", "Relu"}
    assert "Device" not in set(profile.timeline()["lane"])


def test_webgpu_kernels_that_do_not_pair_up_are_kept_with_a_warning(warnings_heard):
    names = ["fc&MatMul&A", "act&Relu&B", "fc&MatMul&A"]
    assert [row[0] for row in launched([event("Api", name, n, 1, -1) for n, name in enumerate(names)])] == [0, 0, 1]
    assert "do not pair evenly" in warnings_heard[0]


def test_webgpu_kernels_of_nameless_nodes():
    host = [node("Relu_0", "Relu", 1, 2, shape=(1,)), node("Relu_1", "Relu", 5, 2, shape=(2,)), run(0, 10)]
    profile = read([*host, event("Api", "&Relu&Relu", 0, 3, -1), event("Api", "&Relu&Relu", 9, 4, -1)])
    assert profile.kernels["node"].tolist() == ["Relu_0", "Relu_1"]
