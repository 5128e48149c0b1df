"""TensorRT without ONNX Runtime: trtexec builds an engine once, and each round loads and times it."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from perfutils import formats
from perfutils.bench.config import Settings
from perfutils.bench.process import LOG, checked, describe_exit, last_words, run_job
from perfutils.bench.providers import Provider
from perfutils.bench.worker import Failure, load_tensors, save_tensors
from perfutils.bench.workload import Workload
from perfutils.errors import InputError
from perfutils.files import locate, read_bytes
from perfutils.formats.base import File
from perfutils.formats.collection import collect

ENGINE, TIMES, OUTPUTS = "model.engine", "times.json", "outputs.json"


def measure(workload: Workload, provider: Provider, settings: Settings, calls: int, folder: Path) -> dict[str, Any]:
    """Like a worker's result: build the engine if `calls` is 0, else time it on the first set of inputs."""
    program = shutil.which(locate(settings.trtexec or "trtexec"))
    if program is None:
        raise Failure("provider missing", f"{settings.trtexec or 'trtexec'} is not a program. Name it with --trtexec.")
    if calls and not (folder / ENGINE).exists():  # The run was resumed.
        measure(workload, provider, settings, 0, folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name in (TIMES, OUTPUTS):
        (folder / name).unlink(missing_ok=True)
    inputs = workload.timed_inputs if calls else workload.inputs
    command = [str(Path(program).absolute()), *_input_flags(workload, inputs, folder)]
    if calls:
        command += [f"--loadEngine={ENGINE}", f"--warmUp={settings.warmup * 1e3:.0f}", f"--exportTimes={TIMES}"]
    else:
        command += [f"--onnx={workload.model.path}", f"--saveEngine={ENGINE}", "--memPoolSize=workspace:4096"]
        command += ["--warmUp=0", f"--exportOutput={OUTPUTS}", *["--fp16"] * provider.fp16]
    command += [f"--iterations={calls or 1}", "--duration=0"]
    command += [f"--{key}" if value == "True" else f"--{key}={value}" for key, value in provider.options.items()]

    job = {"task": "execute", "command": command}
    result = checked(run_job(job, folder, settings.timeout, gpu=bool(calls) and settings.track_memory))
    if result["status"]:
        raise Failure("runtime error", f"trtexec {describe_exit(result['status'])}. {last_words(folder)}")
    if calls:
        result["latency"] = _latencies(folder / TIMES if (folder / TIMES).exists() else folder / LOG)
    elif (folder / OUTPUTS).exists():
        save_tensors(folder / "outputs.npz", [_outputs(folder / OUTPUTS)])
    return result


def _input_flags(workload: Workload, inputs: Path, folder: Path) -> list[str]:
    files, shapes = [], []
    for number, (name, value) in enumerate(load_tensors(inputs)[0].items()):
        if isinstance(value, list) or value.dtype == object:
            raise Failure("runtime error", f"trtexec takes only tensors of numbers, and input {name} is not one.")
        value.tofile(folder / f"{number}.bin")
        quoted = f"'{name}'" if ":" in name else name
        files.append(f"{quoted}:{number}.bin")
        if name in workload.signature.inputs and any(isinstance(axis, str) for axis in workload.signature.axes(name)):
            shapes.append(f"{quoted}:{'x'.join(map(str, value.shape))}")
    return [f"--{flag}={','.join(parts)}" for flag, parts in (("loadInputs", files), ("shapes", shapes)) if parts]


def _latencies(path: Path) -> list[float]:
    try:
        results = collect([(path, "", formats.read_file(File(path, read_bytes(path)))[1])])
    except InputError as error:
        raise Failure("runtime error", f"trtexec reported no latency. {last_words(path.parent)}") from error
    if values := results.loc[results["metric"] == "latency", "value"].dropna().tolist():
        return values
    raise Failure("runtime error", f"trtexec reported no latency. {last_words(path.parent)}")


def _outputs(path: Path) -> dict[str, np.ndarray]:
    """trtexec prints each tensor's values flat, with C's spellings of NaN and infinity."""
    text = path.read_text("utf-8", "replace")
    try:
        tensors = json.loads(re.sub(r"(?<=[\s,\[])(?:-?(nan)|(-?)inf)\b", _as_json, text))
        shapes = [[int(size) for size in re.findall(r"\d+", tensor["dimensions"])] for tensor in tensors]
        return {one["name"]: np.reshape(one["values"], shape) for one, shape in zip(tensors, shapes, strict=True)}
    except (KeyError, TypeError, ValueError) as error:
        raise Failure("runtime error", f"the outputs that trtexec exported cannot be read ({error}).") from error


def _as_json(match: re.Match[str]) -> str:
    return "NaN" if match[1] else f"{match[2]}Infinity"
