"""The child process that loads and times one model: `python worker.py JOB.json`.

A provider may bring its own interpreter, so this file needs only numpy and onnxruntime, and nothing of perfutils.
It writes what it finds to result.json, beside the job.
"""

from __future__ import annotations

import ctypes
import gc
import itertools
import json
import os
import platform
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

CPU = "CPUExecutionProvider"
LEVELS = {
    "disable": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "layout": "ORT_ENABLE_LAYOUT",
    "all": "ORT_ENABLE_ALL",
}
PROFILED_CALLS, PROFILED_SECONDS = 20, 1.0

Job = dict[str, Any]
Tensors = dict[str, Any]  # By name: an array, or a list of them for a sequence.
_programs: list[subprocess.Popen[bytes]] = []


class Failure(Exception):
    """Why a pair has no time: a kind, such as "crash", and a message."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(f"{kind}: {message}")
        self.kind, self.message = kind, message


def save_tensors(path: Path, sets: list[Tensors]) -> None:
    """Write sets of tensors in a form that any version of numpy reads. A map becomes its keys and its values."""
    import numpy as np

    arrays: list[Any] = []

    def place(value: Any) -> Any:
        if isinstance(value, dict):
            value = [np.array(sorted(value)), np.array([value[key] for key in sorted(value)])]
        if value is None or isinstance(value, list):
            return [place(item) for item in value or []]
        arrays.append(value.astype(str) if value.dtype == object else value)
        return len(arrays) - 1

    layout = json.dumps([{name: place(value) for name, value in tensors.items()} for tensors in sets])
    partial = path.with_suffix(".partial.npz")
    np.savez(partial, *arrays, layout=layout)
    partial.replace(path)


def load_tensors(path: Path | str) -> list[Tensors]:
    import numpy as np

    def fetch(place: Any) -> Any:
        if isinstance(place, list):
            return [fetch(item) for item in place]
        array = file[f"arr_{place}"]
        return array.astype(object) if array.dtype.kind == "U" else array

    with np.load(path) as file:
        return [{name: fetch(place) for name, place in one.items()} for one in json.loads(str(file["layout"]))]


def open_session(job: Job, profile: bool = False) -> tuple[Any, float]:
    """A session on the job's provider and the milliseconds that it took, once that provider has really started."""
    import onnxruntime as ort

    name, settings = job["providers"][0]
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[job["optimization"]])
    options.intra_op_num_threads = job["threads"] or 0
    options.enable_profiling = profile
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    providers = [tuple(provider) for provider in job["providers"]]
    if job["library"]:
        devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
        if not devices:
            offered = ", ".join(sorted({device.ep_name for device in ort.get_ep_devices()}))
            raise Failure("provider missing", f"with {job['library']}, there is no device for {name}, only {offered}.")
        options.add_provider_for_devices(devices[:1], settings)
        providers = []
    elif name not in ort.get_available_providers():
        offered = ", ".join(ort.get_available_providers())
        raise Failure("provider missing", f"{name} is not available: ONNX Runtime {ort.__version__} has {offered}.")
    start = time.perf_counter()
    session = ort.InferenceSession(job["model"], options, providers=providers or None, enable_fallback=False)
    elapsed = time.perf_counter() - start
    session.disable_fallback()
    if name not in session.get_providers():
        raise Failure("provider did not start", f"the session has only {', '.join(session.get_providers())}.")
    return session, elapsed * 1e3


def count_nodes(session: Any, name: str) -> dict[str, int]:
    """The nodes that each provider took, before any were fused. The named provider must have some."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        if name == CPU:
            return {}
        raise Failure("runtime error", "this runtime cannot say which provider took the nodes. Use 1.24 or newer.")
    nodes: dict[str, int] = {}
    for part in session.get_provider_graph_assignment_info():
        nodes[part.ep_name] = nodes.get(part.ep_name, 0) + len(part.get_nodes())
    if name != CPU and not nodes.get(name):
        advice = "Check its options, and that it supports the model's operators."
        raise Failure("provider took no node", f"{name} left the whole model to {', '.join(nodes) or CPU}. {advice}")
    return nodes


def prepare_calls(session: Any, path: str, io_binding: bool = False) -> list[tuple[Any, tuple[Any, ...]]]:
    """For each set of inputs, the function and the arguments of one inference."""
    names = [output.name for output in session.get_outputs()]
    calls: list[tuple[Any, tuple[Any, ...]]] = []
    floats = {"tensor(float16)": "float16", "tensor(float)": "float32"}
    for feed in load_tensors(path):
        for wanted in session.get_inputs():  # The test data of an fp32 model also serves its fp16 form.
            if wanted.type in floats and wanted.name in feed and feed[wanted.name].dtype.kind == "f":
                feed[wanted.name] = feed[wanted.name].astype(floats[wanted.type], copy=False)
        if not io_binding:
            calls.append((session.run, (names, feed)))
            continue
        binding = session.io_binding()
        for name, value in feed.items():
            binding.bind_cpu_input(name, value)
        for name in names:
            binding.bind_output(name)
        binding.inputs = feed  # The binding points into these arrays without owning them.
        calls.append((session.run_with_iobinding, (binding,)))
    return calls


def keep_outputs(session: Any, path: str) -> float:
    """Save the outputs for each set of inputs, and return the milliseconds of the first inference.

    These are a session's first calls, so that a model that draws random numbers draws the same ones every time.
    """
    outputs, elapsed = [], []
    for run, (names, feed) in prepare_calls(session, path):
        start = time.perf_counter()
        values = run(names, feed)
        elapsed.append(time.perf_counter() - start)
        outputs.append({name: values[index] for index, name in enumerate(names)})
    save_tensors(Path("outputs.npz"), outputs)
    return elapsed[0] * 1e3


def time_calls(calls: list[Any], count: int) -> list[float]:
    """The milliseconds of `count` inferences, taking the sets of inputs in turn."""
    clock, elapsed = time.perf_counter_ns, []
    for run, arguments in itertools.islice(itertools.cycle(calls), count):
        start = clock()
        run(*arguments)
        elapsed.append(clock() - start)
    return [nanoseconds / 1e6 for nanoseconds in elapsed]


def measure(job: Job, result: dict[str, Any]) -> None:
    """Create a session and keep its outputs for validation. If asked, time it, a later session, and each operator."""
    try:
        import onnxruntime as ort
    except ImportError as error:
        raise Failure("provider missing", f"{sys.executable} cannot import onnxruntime ({error}).") from error

    ort.disable_telemetry_events()
    ort.set_seed(0)
    result["versions"] = {"onnxruntime": ort.__version__, "python": platform.python_version()}
    if job["library"]:
        ort.register_execution_provider_library(job["providers"][0][0], job["library"])
    start = time.perf_counter()
    if any(re.search("cuda|tensorrt", name, re.IGNORECASE) for name, _ in job["providers"]):
        getattr(ort, "preload_dlls", lambda: None)()  # The CUDA libraries that pip installs are on no search path.
    loading = (time.perf_counter() - start) * 1e3
    session, creation = open_session(job)
    result["first_session_creation"] = loading + creation
    result["nodes"] = count_nodes(session, job["providers"][0][0])
    result["first_inference"] = keep_outputs(session, job["inputs"])
    if not job["calls"]:
        return
    calls = prepare_calls(session, job["timed_inputs"], job["io_binding"])
    gc.disable()
    warm = time.perf_counter() + job["warmup"]
    while time_calls(calls, len(calls)) and time.perf_counter() < warm:
        pass
    result["latency"], result["peak_memory"] = time_calls(calls, job["calls"]), peak_memory()
    gc.enable()
    publish(result)  # Whatever happens from here on, the times stand.
    del session, calls
    result["session_creation"] = open_session(job)[1]
    if job["profile"]:
        publish(result)
        session, _ = open_session(job, profile=True)
        calls = prepare_calls(session, job["timed_inputs"], job["io_binding"])
        affordable = int(PROFILED_SECONDS * 1e3 / max(min(result["latency"]), 1e-3))
        time_calls(calls, 1 + max(2, min(PROFILED_CALLS, job["calls"], affordable)))
        result["profile"] = session.end_profiling()


def convert(job: Job, result: dict[str, Any]) -> None:
    """Write a copy of a model in fp16, or with its shapes inferred."""
    import onnx

    model = onnx.load(job["model"])
    if job["to"] == "fp16":
        from onnxruntime.transformers.float16 import convert_float_to_float16
        from onnxruntime.transformers.onnx_model import OnnxModel

        model = convert_float_to_float16(model)
        OnnxModel.graph_topological_sort(model.graph)
    else:
        from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

        model = SymbolicShapeInference.infer_shapes(model, auto_merge=True)
    Path("weights").unlink(missing_ok=True)
    onnx.save(model, "partial.onnx", save_as_external_data=True, location="weights")
    Path("partial.onnx").replace("model.onnx")


def execute(job: Job, result: dict[str, Any]) -> None:
    """Run another program, which then ends with perfutils as this process does."""
    _programs.append(subprocess.Popen(job["command"], stdin=subprocess.DEVNULL))
    result["status"] = _programs[0].wait()


def peak_memory() -> float:
    """The most memory that this process has held, in MiB."""
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS, whose second word is the peak working set.
        ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return counters[1] / 2**20
    status = Path("/proc/self/status")  # On Linux, getrusage starts from the parent's peak.
    for line in status.read_bytes().splitlines() if status.exists() else []:
        if line.startswith(b"VmHWM:"):
            return int(line.split()[1]) / 2**10
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def publish(result: dict[str, Any]) -> None:
    Path("result.partial").write_text(json.dumps(result), encoding="utf-8")
    Path("result.partial").replace("result.json")


def end_with_parent(job: Job) -> None:
    """The parent holds this process's standard input open, so its end shows even after `kill -9`."""

    def watch() -> None:
        os.read(0, 1)
        for program in _programs:
            program.kill()
        os._exit(1)

    if sys.platform == "linux" and job["task"] != "execute":
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG also ends a runtime that hangs holding the GIL.
    threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_bytes())
    result: dict[str, Any] = {}
    end_with_parent(job)
    try:
        {"measure": measure, "convert": convert, "execute": execute}[job["task"]](job, result)
    except Failure as failure:
        result["failure"] = [failure.kind, failure.message]
    except Exception as error:
        result["failure"] = ["runtime error", str(error).strip() or type(error).__name__]
    publish(result)


if __name__ == "__main__":
    main()
