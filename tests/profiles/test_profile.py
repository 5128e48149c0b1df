import shutil

import numpy as np
import pytest

from perfutils import InputError
from perfutils.profiles.analysis import totals
from perfutils.profiles.names import demangle, layer_path, stable_names, without_hashes
from tests.profiles.traces import kernel, read, self_times, session

MANGLED = "_Z4reluPKfPfi"


@pytest.fixture(scope="module")
def profile():
    runs = [[("fc[0]", "MatMul", 10**n, {"shape": (n % 2,)}), ("act", "Relu", 2)] for n in range(4)]
    events = session(*runs)
    starts = [e["ts"] for e in events if e["name"] == "act_kernel_time"]
    return read([*events, *(kernel(MANGLED, ts, 3, "act", "Relu") for ts in starts), kernel("copy", starts[2], 1)])


@pytest.mark.parametrize(
    ("start", "end", "matmul"),
    [(None, None, 1110), (0, None, 1111), (1, 3, 110), (-1, None, 1000), (None, -1, 110), (-4, -3, 1), (3, 4, 1000)],
)
def test_choosing_runs(profile, start, end, matmul):
    assert self_times(profile.select(2).select(start, end))["MatMul"] == matmul


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        (4, None, "--start is 4.*4 runs"),
        (-5, None, "--start"),
        (0, 5, "--end"),
        (2, 2, "no run"),
        (None, 1, "--start 0"),
    ],
)
def test_runs_that_do_not_exist(profile, start, end, message):
    with pytest.raises(InputError, match=message):
        profile.select(start, end)


@pytest.mark.parametrize(
    ("pattern", "ops", "kernels"),
    [
        ("MatMul", ["MatMul"], 0),
        (["Mat*", "Relu"], ["MatMul", "Relu"], 3),
        ("fc[0]", ["MatMul"], 0),
        ("act_kernel_time", ["Relu"], 3),
        ("a*_kernel_time", ["Relu"], 3),
        (MANGLED, [], 3),
        ("co?y", [], 1),
    ],
)
def test_filters(profile, pattern, ops, kernels):
    chosen = profile.select(filter=pattern)
    assert (chosen.hotspots()["op"].tolist(), len(chosen.kernels)) == (ops, kernels)
    assert chosen.hotspots()["pct"].sum() == pytest.approx(100 if ops else 0)


def test_a_filter_that_matches_nothing_says_so(profile):
    with pytest.raises(InputError, match="Did you mean MatMul"):
        profile.select(filter="Matmul")


def test_kernels_are_demangled_and_found_by_either_name(profile, need):
    need(shutil.which("c++filt"), "c++filt is not installed")
    assert profile.select(filter="relu(*").device_hotspots()["kernel"].tolist() == ["relu(float const*, float*, int)"]
    assert profile.select(filter="relu(*").mapping()["op_count"].tolist() == [1]


def test_a_missing_demangler_leaves_names_alone():
    assert demangle([MANGLED], "no-such-demangler") == {}


@pytest.mark.parametrize("dense", [1, 1 << 22])
def test_hotspots_by_several_columns(profile, dense, monkeypatch):
    monkeypatch.setattr(totals, "_DENSE", dense)
    table = profile.hotspots(["op", "input_type_shape"], count=2)
    assert table.iloc[:, :3].to_numpy().tolist() == [["MatMul", "float(1)", 1010], ["MatMul", "float(0)", 100]]
    assert table.iloc[0, 3:].tolist() == pytest.approx([101000 / 1116, 2, 101000 / 1116, 1010 / 3, 505])
    with pytest.raises(InputError, match="Did you mean provider"):
        profile.hotspots("providers")


def test_workloads_and_the_median_run(profile):
    assert (profile.runs["workload"].tolist(), profile.median_run) == ([0, 1, 0, 1], 2)


def test_spread_is_each_operators_covariance_with_the_total():
    times = np.random.default_rng(0).integers(1, [50, 500], (12, 2))
    spread = read(session(*[[("a", "Add", int(a)), ("b", "Mul", int(b))] for a, b in times]), 0).spread()
    covariance = np.cov(times.T)
    assert spread["op"].tolist() == ["Mul", "Add"]
    assert spread["share_pct"].tolist() == pytest.approx(100 * covariance.sum(axis=1)[::-1] / covariance.sum())
    assert spread["sd_us"].tolist() == pytest.approx(times.std(axis=0, ddof=1)[::-1])


def test_layers_nest_and_sort_by_number():
    names = {"/m/enc/layer.10/attn/MatMul": 40, "/m/enc/layer.2/attn/MatMul": 20, "/m/enc/layer.2/Add": 10, "Gelu": 30}
    layers = read(session([(name, "Op", dur) for name, dur in names.items()])).layers(depth=2)
    assert layers[["layer", "pct", "start_pct", "nodes"]].to_numpy().tolist() == [
        ["(none)", 30, 0, 1],
        ["m/enc", 70, 30, 3],
        ["m/enc/layer.2", 30, 30, 2],
        ["m/enc/layer.10", 40, 60, 1],
    ]
    assert read(session([("Conv_1", "Conv", 5)])).layers().empty


def test_names():
    assert layer_path("model.layers.3.mlp.up") == ("model", "layers.3", "mlp")
    assert without_hashes("TRTKernel_graph_main_3058003072210644008_1") == "TRTKernel_graph_main_#_1"
    assert without_hashes("/layer.12/Conv_20240101") == "/layer.12/Conv_20240101"
    assert list(stable_names(["Gelu_token_12", "Gelu_token_9"]).items()) == [
        ("Gelu_token_9", "Gelu_token_#"),
        ("Gelu_token_12", "Gelu_token_# (2)"),
    ]
