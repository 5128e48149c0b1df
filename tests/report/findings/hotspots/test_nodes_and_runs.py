"""Each finding about a profile, where it must fire and where it must not."""

import pytest

from perfutils.report import findings
from perfutils.report.findings.hotspots import nodes, runs
from tests.profiles.traces import CUDA, as_onnx_runtime, event, kernel, node, noisy, read, run, session

ON_GPU = {"provider": CUDA}


def repeated(*nodes, **options):
    return read(session(*[nodes] * 4, **options))


def with_kernels(*nodes, dur):
    events = session(*[nodes] * 4)
    launches = [e for e in events if e["args"].get("provider") == CUDA]
    kernels = [
        kernel("k", e["ts"], dur, e["name"].removesuffix("_kernel_time"), e["args"]["op_name"]) for e in launches
    ]
    return read(events + kernels)


def only(found):
    assert len(found) == 1, found
    assert found[0].next_step
    return found[0].severity, f"{found[0].headline} {found[0].detail}"


def test_a_healthy_profile_has_only_its_best_gain():
    healthy = noisy(0)
    assert findings.hotspots_findings(healthy) == nodes.best_gain(healthy) != []


def test_faults(warnings_heard):
    events = session(*[[('a"', "Add", 5)]] * 3)
    assert only(nodes.profile_faults(read(as_onnx_runtime(events)[:-30])))[0] == "problem"
    assert "repaired" in only(nodes.profile_faults(read(as_onnx_runtime(events, escape=False))))[1]
    capped = read([*events, event("Session", "profile_truncated", 900, 0, dropped_event_count="7")])
    assert "7 later events" in only(nodes.profile_faults(capped))[1]


def test_cpu_fallbacks_and_their_copies():
    gpu = ("fc", "MatMul", 45, ON_GPU)
    costly = repeated(gpu, ("copy", "MemcpyToHost", 30, ON_GPU), ("pick", "NonZero", 20))
    severity, text = only(nodes.cpu_fallbacks(costly))
    assert severity == "warning"
    assert all(part in text for part in ("1 node fell back from CUDA", "50% of a run", "NonZero", "1 copy", "30 µs"))
    assert only(nodes.cpu_fallbacks(repeated(gpu, ("shape", "Shape", 1))))[0] == "info"
    assert nodes.cpu_fallbacks(repeated(gpu, ("copy", "MemcpyToHost", 30, ON_GPU))) == []


def test_launch_times_only():
    launches = repeated(("fc", "MatMul", 4, ON_GPU), gap=0, outside=96)
    assert "4% of a run" in only(nodes.launch_times_only(launches))[1]
    assert nodes.best_gain(launches) == []
    assert "was not recorded" in findings.hotspots_answer(launches)
    assert nodes.launch_times_only(with_kernels(("fc", "MatMul", 4, ON_GPU), dur=3)) == []


def test_fused_nodes():
    op, qnn = "QNNExecutionProvider_3058003072210644008_1", {"provider": "QNNExecutionProvider"}
    fused = repeated(("fused", op, 90, qnn), ("a", "Add", 10))
    assert "One fused node hides the detail of 90%" in only(nodes.fused_nodes(fused))[1]
    assert "profiling_level" in nodes.fused_nodes(fused)[0].next_step
    assert nodes.fused_nodes(repeated(("fused", op, 10, qnn), ("a", "Add", 90))) == []
    assert nodes.fused_nodes(repeated(("f", "FusedMatMul", 90, ON_GPU))) == []


@pytest.mark.parametrize(
    "ops", [("Cast", "Cast"), ("Transpose", "ReorderInput"), ("QuantizeLinear", "DequantizeLinear")]
)
def test_costly_conversions(ops):
    converting = ("a", ops[0], 10), ("b", ops[1], 10)
    assert (
        "take 20% of the self time. 2 calls"
        in only(nodes.costly_conversions(repeated(*converting, ("c", "Conv", 80))))[1]
    )
    assert nodes.costly_conversions(repeated(*converting, ("c", "Conv", 800))) == []


def test_tiny_nodes():
    tiny = [(f"n{number}", "Gather", 2) for number in range(150)]
    assert "150 calls a run" in only(nodes.tiny_nodes(repeated(*tiny, ("big", "Conv", 500))))[1]
    assert nodes.tiny_nodes(repeated(*tiny, ("big", "Conv", 50_000))) == []
    assert nodes.tiny_nodes(repeated(*tiny[:5])) == []


def test_the_best_gain_follows_amdahls_law():
    text = only(nodes.best_gain(repeated(("a", "Conv", 750), ("b", "Add", 246))))[1]
    assert "Conv can make a run at most 4× as fast" in text
    assert "625 µs" in text
    on_device = with_kernels(("fc", "MatMul", 5, ON_GPU), ("wait", "NonZero", 91), dur=80)
    assert "MatMul can make a run at most 5× as fast. Its device time" in only(nodes.best_gain(on_device))[1]


def test_a_slow_first_run():
    usual = [[("a", "Conv", 97)]] * 5
    cold = read(session([("a", "Conv", 497)], *usual))
    severity, text = only(runs.slow_first_run(cold))
    assert (severity, "5× as slow" in text, "Conv accounts for 400 µs" in text) == ("info", True, True)
    assert only(runs.slow_first_run(cold.select(start=0)))[0] == "warning"
    assert runs.slow_first_run(read(session(*usual[:1]))) == []


def test_a_first_run_on_a_longer_input_is_not_slow():
    long, short = [("a", "Conv", 500, {"shape": (50,)})], [("a", "Conv", 100)]
    assert runs.slow_first_run(read(session(long, short, short, long, short))) == []


def test_time_outside_nodes():
    assert "60% of a run passes" in only(runs.time_outside_nodes(repeated(("a", "Add", 39), outside=60)))[1]


def test_overlapping_nodes_and_runs():
    parallel = read([node("a", "Add", 0, 60, tid=2), node("b", "Add", 20, 60, tid=3), run(0, 100)])
    assert "overlap by 40 µs" in only(runs.overlapping_work(parallel))[1]
    callers = read([node("a", "Add", 0, 60), run(0, 100), node("a", "Add", 20, 60, tid=2), run(10, 100, tid=2)])
    assert "1 run started while another" in only(runs.overlapping_work(callers))[1]


def test_uneven_runs():
    severity, text = only(runs.uneven_runs(noisy(0, noise=0.6)))
    assert (severity, "MatMul causes" in text) == ("warning", True)
    severity, text = only(runs.uneven_runs(noisy(0, lengths=(1, 4))))
    assert (severity, "2 different sets of input shapes" in text) == ("info", True)


def test_the_answer_and_the_figures():
    profile = repeated(
        ("a", "Conv", 600, {"mem_bytes_in_use": "1", "mem_in_use_peak": str(5 << 20)}), ("b", "Add", 200), gap=99
    )
    assert findings.hotspots_answer(profile) == (
        "A run takes 1 ms on average, over runs 1 to 3. The host spends 80% of that in nodes. "
        "Conv takes 75% of the self time, or 600 µs a run, followed by Add (25%)."
    )
    assert "Add takes 100% of the self time among the names that match A*" in findings.hotspots_answer(
        profile.select(filter="A*")
    )
    assert findings.hotspots_figures(profile) == {
        "Median run": "1 ms",
        "Runs counted": "3 of 4",
        "Node calls per run": "2",
        "Load and initialise": "90 µs",
        "Peak memory": "5 MiB",
    }
