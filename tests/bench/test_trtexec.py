"""The commands that trtexec is given and what is made of its output. A script stands in for the program."""

import json
import os
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from onnx import TensorProto, helper

from perfutils.bench import machine
from tests.bench import zoo
from tests.bench.zoo import QUICK, bench

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-in is a script")

# It refuses the flags that its version lacks, and computes from the raw input files as an engine would read them.
STAND_IN = """import json, sys
import numpy as np
print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{version}] # trtexec")
flags = dict(word[2:].partition("=")[::2] for word in sys.argv[1:])
if "help" in flags:
    sys.exit()
print(json.dumps(flags), file=open(__file__ + ".calls", "a"))
unknown = {{"fp16", "workspace"}} if {version} >= 110000 else {{"includeDataTransfers", "noCudaGraph", "noSpinWait"}}
unknown |= {{"memPoolSize"}} if {version} < 8400 else set()
if unknown & set(flags) or len(flags) < len(sys.argv) - 1:
    sys.exit("[E] Unknown option")
if "saveEngine" in flags:
    open(flags["saveEngine"], "w").close()
    file = flags["loadInputs"].removeprefix("x:")
    y = {compute}
    values = ", ".join(f"{{value:g}}" for value in y.flat)
    open(flags["exportOutput"], "w").write({layout!r} % values)
else:
    open(flags["loadEngine"])
    times = [{{"startEnqMs": n, "computeMs": 0.4, "latencyMs": 0.5 + n}} for n in range(int(flags["iterations"]))]
    json.dump(times, open(flags["exportTimes"], "w"))
"""
DENSE = f"1 / (1 + np.exp(-np.fromfile(file, TYPE).reshape(2, 3, 8) @ np.array({zoo.WEIGHTS.tolist()})))"


def trtexec(folder, version, compute, dimensions="2x3x8", sentence=""):
    layout = f'[\n  {{ "name" : "y"\n  , "dimensions" : "{dimensions}"\n  , "values" : [ {sentence}%s ]\n  }}\n]'
    return zoo.script(folder / "trtexec", STAND_IN.format(version=version, compute=compute, layout=layout))


def calls(folder):
    return [json.loads(line) for line in (folder / "trtexec.calls").read_bytes().splitlines()]


def test_it_builds_and_validates_once_then_loads_and_times(tmp_path, monkeypatch):
    trtexec(tmp_path, 101601, DENSE.replace("TYPE", "'f4'") + " * (np.nan if 'fp16' in flags else 1)")
    model = zoo.dense_with_data(tmp_path / "net")
    monkeypatch.chdir(tmp_path)
    done = bench(tmp_path / "out", "-m", model, "-e", "TRTFp32", "TRTFp16", "--trtexec", "./trtexec", *QUICK)
    build, half, timing = calls(tmp_path)
    assert (build["onnx"], build["shapes"], "fp16" in build, "fp16" in half) == (str(model), "x:2x3x8", False, True)
    assert (timing["loadEngine"], "onnx" in timing) == (build["saveEngine"], False)
    assert done.values("latency") == [0.5, 1.5, 2.5]
    assert done.values("max_output_error")[0] < 1e-5
    assert done.csv("latency").loc[0, "TRTFp32 \nmean (ms)"] == 1.5
    assert "the worst is nan" in done.errors["model", "TRTFp16"]


def test_tensorrt_11_gets_an_fp16_model_and_times_the_transfers(tmp_path):
    half = "__import__('onnx').load(flags['onnx']).graph.input[0].type.tensor_type.elem_type == 10"
    program = trtexec(tmp_path, 110000, DENSE.replace("TYPE", f"'f2' if {half} else 1 / 0"))
    model = zoo.dense_with_data(tmp_path / "net")
    done = bench(tmp_path / "out", "-m", model, "-e", "TRTFp16", "--trtexec", program, *QUICK)
    assert done.errors == {} and 0 < done.values("max_output_error")[0] < 0.01
    assert {"includeDataTransfers", "noCudaGraph", "noSpinWait"} <= set(calls(tmp_path)[1])
    context = json.loads(done.results["context"][0])
    assert (context["tensorrt"], context["transfers"]) == ("11.0.0", "on")


def test_options_turn_switches_off_and_replace_our_own(tmp_path):
    program = trtexec(tmp_path, 110000, DENSE.replace("TYPE", "'f4'"))
    options = 'noTF32 = false, useCudaGraph = true, noDataTransfers = true, memPoolSize = "workspace:64"'
    (tmp_path / "bench.toml").write_text(f"providers.TRTFp32.options = {{ {options} }}", "utf-8")
    flags = ("--config", tmp_path / "bench.toml", "--trtexec", program, *QUICK, "--no-profile")
    done = bench(tmp_path / "out", "-m", zoo.dense_with_data(tmp_path / "net"), *flags)
    build = calls(tmp_path)[0]
    assert not {"noTF32", "noCudaGraph", "includeDataTransfers"} & set(build)
    assert (build["useCudaGraph"], build["memPoolSize"], done.errors) == ("", "workspace:64", {})
    assert json.loads(done.results["tags"][0])["transfers"] == "off"


def nonzero(folder):
    """The places of the values that are not zero: int64 in, and a size that depends on the data out."""
    zoo.write_set(folder / "test_data_set_0", [np.array([0, 5, 0, 7])], [np.array([[1, 3]])])
    ends = [zoo.tensor("x", [4], TensorProto.INT64)], [zoo.tensor("y", [1, None], TensorProto.INT64)]
    return zoo.save(folder / "model.onnx", [helper.make_node("NonZero", ["x"], ["y"])], *ends)


@pytest.mark.parametrize(
    ("version", "kind", "dimensions", "sentence", "errors"),
    [
        (8205, "i4", "1x2", "", [0]),
        (100400, "i8", "1x-1", "Final shape is 1x2 reported by the output allocator.\n", [0]),
        (100300, "i8", "1x-1", "", []),
    ],
)
def test_integer_inputs_and_data_dependent_shapes(tmp_path, capsys, version, kind, dimensions, sentence, errors):
    program = trtexec(tmp_path, version, f"np.flatnonzero(np.fromfile(file, '{kind}', 4))", dimensions, sentence)
    done = bench(tmp_path / "out", "-m", nonzero(tmp_path / "net"), "-e", "TRTFp32", "--trtexec", program, *QUICK)
    assert (done.errors, done.values("max_output_error"), len(done.values("latency"))) == ({}, errors, 3)
    assert ("was not validated" in capsys.readouterr().err) == (not errors)


@pytest.mark.parametrize(("log", "latency"), [("summary.log", [0.0606122]), ("no_timings.log", [])])
def test_real_logs_serve_where_no_times_are_exported(tmp_path, shared, log, latency):
    path = shared / "results" / "trtexec" / log
    program = zoo.script(tmp_path / "trtexec", f"import sys; sys.stdout.buffer.write(open({str(path)!r}, 'rb').read())")
    done = bench(
        tmp_path / "out", "-m", zoo.dense(tmp_path / "net.onnx"), "-e", "TRTFp32", "--trtexec", program, *QUICK
    )
    assert done.values("latency") == latency
    assert bool(latency) != ("reported no latency" in done.errors.get(("net", "TRTFp32"), ""))


def test_its_own_error_is_the_reason(tmp_path):
    program = zoo.script(
        tmp_path / "trtexec", "print('[06/01/2025-10:00:00] [E] Failed to parse'); print('bye'); exit(1)"
    )
    done = bench(tmp_path / "out", "-m", zoo.dense(tmp_path / "net.onnx"), "-e", "TRTFp32", "--trtexec", program)
    assert done.errors == {("net", "TRTFp32"): "runtime error: trtexec ended with status 1. [E] Failed to parse"}


def test_gpu_memory_counts_only_our_processes(monkeypatch):
    users = [SimpleNamespace(pid=pid, usedGpuMemory=used) for pid, used in ((1, 3 << 20), (2, 9 << 20), (3, None))]
    library = SimpleNamespace(NVMLError=OSError, nvmlDeviceGetCount=lambda: 2, nvmlDeviceGetHandleByIndex=int)
    library.nvmlDeviceGetComputeRunningProcesses = lambda gpu: users
    monkeypatch.setattr(machine, "nvml", lambda: library)
    assert machine.gpu_memory({1, 3}) == 6


def test_a_driver_that_reports_no_memory_for_processes_is_a_warning(tmp_path, monkeypatch, capsys):
    library = SimpleNamespace(NVMLError=OSError, nvmlDeviceGetCount=lambda: 1, nvmlDeviceGetHandleByIndex=int)
    library.nvmlDeviceGetComputeRunningProcesses = lambda gpu: [
        SimpleNamespace(pid=child.pid, usedGpuMemory=None) for child in psutil.Process().children()
    ]
    monkeypatch.setattr(machine, "nvml", lambda: library)
    monkeypatch.setattr(machine, "describe", dict)
    done = bench(tmp_path / "out", "-m", zoo.dense(tmp_path / "net.onnx"), "-z", *QUICK, "--no-profile")
    assert done.values("peak_gpu_memory") == [] and "saw no GPU memory" in capsys.readouterr().err
