import json

import pytest

from perfutils import InputError
from tests.profiles.traces import as_kineto, event, read, self_times

TODAY = {"op": "cpu_op", "step": "user_annotation", "launch": "cuda_runtime", "kernel": "kernel", "id": "External id"}
IN_2021 = {"op": "Operator", "step": "Operator", "launch": "Runtime", "kernel": "Kernel", "id": "external id"}


def training(names):
    """Two steps. The first one's kernel runs during the second, and one operator precedes them both."""
    old = names is IN_2021
    shapes = {"Input Dims": [[8, 4], [], [4]], "Input type": ["float", "Scalar", "long int"]}
    return [
        event(names["op"], "aten::empty", 0, 3, "main", **{"External id": 1}),
        event(names["step"], "ProfilerStep#7", 100, 100, "main"),
        event(names["step"], "ProfilerStep#8", 200, 100, "main"),
        event(names["op"], "aten::linear", 110, 50, "main", **{"External id": 2}),
        event(names["op"], "aten::addmm", 110, 50, "main", **{"External id": 3}, **shapes),
        event(names["op"], "aten::t", 111, 4, "main", **{"External id": 4}),
        event(names["op"], "MulBackward0", 290, 20, "autograd", **{"External id": 5}),
        event(names["launch"], "cudaLaunchKernel", 130, 5, "pthread" if old else "main", correlation=77),
        # Some versions give a kernel an External id that is not its operator's.
        event(names["kernel"], "gemm", 250, 40, "stream 7", correlation=77, grid=[4, 1, 1], block=[128, 1, 1])
        | {"args": {"correlation": 77, "grid": [4, 1, 1], "block": [128, 1, 1], names["id"]: 3 if old else 1}},
        event("gpu_user_annotation", "ProfilerStep#7", 250, 40, 7),
        event("python_function", "train.py(3): main", 0, 400, "main", correlation="anything"),
        {"ph": "M", "name": "process_name", "pid": "Spans", "args": {"name": "python"}},
    ]


@pytest.mark.parametrize("names", [TODAY, IN_2021], ids=["today", "2021"])
def test_steps_operators_and_kernels(names, warnings_heard):
    profile = read(as_kineto(training(names)))
    assert self_times(profile) == {
        "aten::addmm": 46,
        "MulBackward0": 20,
        "aten::t": 4,
        "aten::empty": 3,
        "aten::linear": 0,
    }
    columns = ["run", "kernel", "dimensions", "op", "input_type_shape", "dur_us"]
    assert profile.kernels[columns].to_numpy().tolist() == [
        [0, "gemm", "b128x1x1,g4x1x1", "aten::addmm", "float(8x4),long int(4)", 40]
    ]
    assert profile.runs["nodes_us"].tolist() == [50, 20]
    assert warnings_heard == []


def test_events_outside_steps_count_only_in_the_whole_trace():
    profile = read(as_kineto(training(TODAY)))
    assert "aten::empty" in self_times(profile.select(start=0))
    assert "aten::empty" not in self_times(profile.select(start=0, end=2))
    assert self_times(profile.select(start=1)) == {"MulBackward0": 20}
    assert profile.select(start=1).kernels.empty
    assert profile.hotspots().set_index("op")["per_run_us"][["aten::empty", "aten::addmm"]].tolist() == [0, 23]


def test_an_empty_last_step_does_not_dilute_the_means():
    profile = read(as_kineto([*training(TODAY), event("user_annotation", "ProfilerStep#9", 300, 2, "main")]))
    assert (profile.run_count, list(profile.selected), profile.hotspots()["per_run_us"][0]) == (3, [0, 1], 23)


def test_a_name_with_quotes_is_repaired_and_a_cut_reformatted_file_is_not(warnings_heard):
    line = '\n  {\n    "ph": "X", "cat": "cpu_op", "name": "%s", "pid": 1, "tid": 1,\n    "ts": %d, "dur": 2\n  }'
    text = '{"traceEvents": [' + ",".join(line % pair for pair in [('f("x")', 0), ("mm", 5), ("mm", 9)]) + "]}"
    assert self_times(read(text.encode())) == {'f("x")': 2, "mm": 4}
    one_line = json.dumps(json.loads(text.replace('"x"', "x")))
    assert self_times(read(one_line[:-9].encode())) == {"f(x)": 2, "mm": 2}
    assert ["repaired" in text for text in warnings_heard] == [True, False]


def test_nanoseconds_survive_a_timestamp_that_a_float_would_round():
    spans = [("outer", "100", "0.300"), ("inner", "200", "0.100"), ("next", "400", "0.050")]
    events = [
        f'{{"ph":"X","cat":"cpu_op","name":"{n}","ts":1735632360000000.{ns},"dur":{dur}}}' for n, ns, dur in spans
    ]
    profile = read(f'{{"traceEvents":[{",".join(events)}]}}'.encode())
    assert self_times(profile) == {"outer": 0.2, "inner": 0.1, "next": 0.05}
    assert profile.nodes["start_us"].tolist() == [0, 0.1, 0.3]


@pytest.mark.parametrize("steps", [[], [event("user_annotation", "ProfilerStep#1", 0, 50)]])
def test_a_trace_of_the_device_alone(steps):
    profile = read(as_kineto([*steps, event("kernel", "gemm", 5, 7), event("gpu_memset", "Memset", 20, 2)]))
    assert profile.hotspots().empty
    assert profile.runs["device_us"].tolist() == [9]


def test_the_profiler_before_kineto():
    events = [{"name": "mm", "ph": "X", "ts": 1.5, "dur": 2.25, "tid": 1, "pid": "CPU functions", "args": {}}]
    assert self_times(read(json.dumps(events).encode())) == {"mm": 2.25}


def test_memory_readings():
    sizes = {"Device Type": 1, "Device Id": 0, "Total Allocated": 3 << 20, "Total Reserved": 8 << 20}
    reading = {"ph": "i", "name": "[memory]", "pid": 1, "tid": "main", "ts": 120, "args": sizes}
    memory = read(as_kineto([*training(TODAY), reading])).memory()
    columns = ["run", "end_us", "provider", "in_use_mib", "held_mib"]
    assert memory[columns].to_numpy().tolist() == [[0, 20, "device 0", 3, 8]]


def test_a_cut_trace_loses_the_step_that_it_was_cut_in(warnings_heard):
    events = [
        made
        for n in range(3)
        for made in (event("user_annotation", f"ProfilerStep#{n}", 100 * n, 90), event("cpu_op", "mm", 100 * n + 5, 7))
    ]
    data = as_kineto(events)
    profile = read(data[: data.rindex(b'"mm"')])
    assert (profile.run_count, self_times(profile)) == (2, {"mm": 14})
    assert "may be too low" in warnings_heard[0]
    with pytest.raises(InputError, match="before the end of its first run"):
        read(data[: data.index(b"ProfilerStep#1")])


def test_the_graph_that_a_compiled_region_calls_is_not_its_self_time():
    events = [
        event("cpu_op", "Torch-Compiled Region: 0/0", 0, 1000, "main"),
        event("user_annotation", "## Call CompiledFxGraph ##", 50, 900, "main"),
        event("cpu_op", "aten::mm", 100, 300, "main"),
    ]
    assert self_times(read(as_kineto(events))) == {
        "## Call CompiledFxGraph ##": 600,
        "aten::mm": 300,
        "Torch-Compiled Region: 0/0": 100,
    }
