"""The commands that trtexec is given and what is made of its output. A script stands in for the program."""

import json
import os
from types import SimpleNamespace

import pytest

from perfutils.bench import machine
from tests.bench import zoo
from tests.bench.zoo import QUICK, bench

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-in is a script")

WORKING = """import json, sys
import numpy as np
flags = dict(word[2:].partition("=")[::2] for word in sys.argv[1:])
print(json.dumps(flags), file=open(__file__ + ".calls", "a"))
if "saveEngine" in flags:
    open(flags["saveEngine"], "w").close()
    x = np.fromfile(flags["loadInputs"].removeprefix("x:"), np.float32).reshape(2, 3, 8)
    y = 1 / (1 + np.exp(-x @ np.array(WEIGHTS))) if "fp16" not in flags else x * np.nan
    values = ", ".join(f"{value:g}" for value in y.flat)
    open(flags["exportOutput"], "w").write('[{"name": "y", "dimensions": "2x3x8", "values": [ %s ]}]' % values)
else:
    open(flags["loadEngine"])
    times = [{"startEnqMs": n, "computeMs": 0.4, "latencyMs": 0.5 + n} for n in range(int(flags["iterations"]))]
    json.dump(times, open(flags["exportTimes"], "w"))
"""


def test_it_builds_and_validates_once_then_loads_and_times(tmp_path):
    program = zoo.script(tmp_path / "trtexec", WORKING.replace("WEIGHTS", str(zoo.WEIGHTS.tolist())))
    model = zoo.dense_with_data(tmp_path / "net")
    done = bench(tmp_path / "out", "-m", model, "-e", "TRTFp32", "TRTFp16", "--trtexec", program, *QUICK)
    build, half, timing = map(json.loads, (tmp_path / "trtexec.calls").read_bytes().splitlines())
    assert (build["onnx"], build["shapes"], "fp16" in build, "fp16" in half) == (str(model), "x:2x3x8", False, True)
    assert (timing["loadEngine"], "onnx" in timing) == (build["saveEngine"], False)
    assert done.values("latency") == [0.5, 1.5, 2.5]
    assert done.values("max_output_error")[0] < 1e-5
    assert done.csv("latency").loc[0, "TRTFp32 \nmean (ms)"] == 1.5
    assert "the worst is nan" in done.errors["model", "TRTFp16"]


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
