"""TensorRT without ONNX Runtime: trtexec builds an engine once, and each round loads and times it."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from perfutils import formats
from perfutils.bench.config import Settings
from perfutils.bench.inputs import Signature, conform, read_signature
from perfutils.bench.process import LOG, checked, run_job
from perfutils.bench.providers import Provider
from perfutils.bench.worker import Failure, Tensors, load_tensors, save_tensors
from perfutils.bench.workload import Workload
from perfutils.errors import InputError
from perfutils.files import read_bytes
from perfutils.formats.base import File
from perfutils.formats.collection import collect
from perfutils.processes import describe_exit, log_tail

ENGINE, TIMES, OUTPUTS = "model.engine", "times.json", "outputs.json"
# The flags that make TensorRT 11 time what earlier versions and ONNX Runtime's providers do, each with its opposite.
_LIKE_FOR_LIKE = {"includeDataTransfers": "noDataTransfers", "noCudaGraph": "useCudaGraph", "noSpinWait": "useSpinWait"}

Version = tuple[int, ...]


def measure(workload: Workload, provider: Provider, settings: Settings, calls: int, folder: Path) -> dict[str, Any]:
    """Like a worker's result: build the engine if `calls` is 0, else time it on the first set of inputs."""
    program = shutil.which(os.path.expanduser(settings.trtexec or "trtexec"))  # noqa: PTH111 (a Path drops "./")
    if program is None:
        raise Failure("provider missing", f"{settings.trtexec or 'trtexec'} is not a program. Name it with --trtexec.")
    if calls and not (folder / ENGINE).exists():  # The run was resumed.
        measure(workload, provider, settings, 0, folder)
    for name in (TIMES, OUTPUTS):
        (folder / name).unlink(missing_ok=True)
    program = str(Path(program).absolute())
    stated = _version(program, folder / "help", settings.timeout)
    version = stated or (10,)
    model, signature = workload.model.path, workload.signature
    if provider.fp16 and version >= (11,):  # It takes the precision from the model, and has no --fp16.
        model = workload.model.path_fp16 or workload.converted(model, "fp16")
        signature = read_signature(model)

    feed = conform(load_tensors(workload.timed_inputs if calls else workload.inputs)[0], signature)
    flags: dict[str, Any] = _input_flags(feed, signature, version, folder) | {"iterations": calls or 1, "duration": 0}
    if calls:
        flags |= {"loadEngine": ENGINE, "warmUp": round(settings.warmup * 1e3), "exportTimes": TIMES}
    else:
        flags |= {"onnx": model, "saveEngine": ENGINE, "warmUp": 0, "exportOutput": OUTPUTS}
        flags |= {"memPoolSize": "workspace:4096"} if version >= (8, 4) else {"workspace": 4096}
        flags["fp16"] = provider.fp16 and version < (11,)
    if version >= (11,):
        flags |= {flag: not _is(provider.options.get(opposite), "true") for flag, opposite in _LIKE_FOR_LIKE.items()}
    # trtexec takes a switch as on whatever its value, so one that is off is left out.
    flags = {name: value for name, value in (flags | provider.options).items() if not _is(value, "false")}
    command = [program, *(f"--{name}" if _is(value, "true") else f"--{name}={value}" for name, value in flags.items())]

    job = {"task": "execute", "command": command}
    result = checked(run_job(job, folder, settings.timeout, gpu=bool(calls) and settings.track_memory))
    if result["status"]:
        raise Failure("runtime error", f"trtexec {describe_exit(result['status'])}. {log_tail(folder / LOG)}")
    result["versions"] = {"tensorrt": ".".join(map(str, stated))} if stated else {}
    if calls:
        result["latency"] = _latencies(folder / TIMES if (folder / TIMES).exists() else folder / LOG)
    elif (folder / OUTPUTS).exists() and (outputs := _outputs(folder / OUTPUTS)):
        save_tensors(folder / "outputs.npz", [outputs])
    return result


def times_transfers(provider: Provider) -> bool:
    """Whether the latency includes the copies to and from the GPU, as it does unless an option says otherwise."""
    options = provider.options
    return not (_is(options.get("noDataTransfers"), "true") or _is(options.get("includeDataTransfers"), "false"))


def _is(value: object, word: str) -> bool:
    return str(value).lower() == word


def _version(program: str, folder: Path, timeout: float) -> Version:
    """From the banner, where 8.6.1 is v8601 and 10.16.1 is v101601. Empty if it gives none."""
    if not folder.exists():
        checked(run_job({"task": "execute", "command": [program, "--help"]}, folder, timeout))
    banner = re.search(rb"TensorRT v(\d\d)(\d\d)(\d\d)|TensorRT v(\d)(\d)(\d\d)", (folder / LOG).read_bytes())
    return tuple(int(part) for part in banner.groups() if part) if banner else ()


def _input_flags(feed: Tensors, signature: Signature, version: Version, folder: Path) -> dict[str, str]:
    """trtexec reads each file as raw values of the engine's type: never float64, and int64 only from TensorRT 9."""
    narrower = {"float64": "float32"} | ({"int64": "int32"} if version < (9,) else {})
    files, shapes = [], []
    for number, (name, value) in enumerate(feed.items()):
        if isinstance(value, list) or value.dtype == object:
            raise Failure("runtime error", f"trtexec takes only tensors of numbers, and input {name} is not one.")
        raw = value.astype(narrower.get(value.dtype.name, value.dtype))
        if raw.dtype.kind == "i" and (raw != value).any():
            raise Failure("runtime error", f"input {name} does not fit in 32 bits. Use TensorRT 10 or newer.")
        raw.tofile(folder / f"{number}.bin")
        quoted = f"'{name}'" if ":" in name else name
        files.append(f"{quoted}:{number}.bin")
        if name in signature.inputs and any(isinstance(axis, str) for axis in signature.axes(name)):
            shapes.append(f"{quoted}:{'x'.join(map(str, value.shape))}")
    return {flag: ",".join(parts) for flag, parts in (("loadInputs", files), ("shapes", shapes)) if parts}


def _latencies(path: Path) -> list[float]:
    try:
        results = collect([(path, "", formats.read_file(File(path, read_bytes(path)))[1])])
    except InputError as error:
        raise Failure("runtime error", f"trtexec reported no latency. {log_tail(path.parent / LOG)}") from error
    if values := results.loc[results["metric"] == "latency", "value"].dropna().tolist():
        return values
    raise Failure("runtime error", f"trtexec reported no latency. {log_tail(path.parent / LOG)}")


def _outputs(path: Path) -> dict[str, np.ndarray]:
    """trtexec prints each tensor's values flat, with C's spellings of NaN and infinity.

    A size that depends on the data is -1. From 10.4 a sentence before the values gives it; before, nothing is usable.
    """
    text = re.sub(r"(?<=[\s,\[])(?:-?(nan)|(-?)inf)\b", _as_json, path.read_text("utf-8", "replace"))
    text = re.sub(
        r'"values"\s*:\s*\[\s*Final shape is (.*?) reported by.*?\.', r'"dimensions": "\1", "values": [', text
    )
    try:
        tensors = json.loads(text)
        shapes = [[int(size) for size in re.findall(r"-?\d+", tensor["dimensions"])] for tensor in tensors]
        if any(-1 in shape for shape in shapes):
            return {}
        return {one["name"]: np.reshape(one["values"], shape) for one, shape in zip(tensors, shapes, strict=True)}
    except (KeyError, TypeError, ValueError) as error:
        raise Failure("runtime error", f"the outputs that trtexec exported cannot be read ({error}).") from error


def _as_json(match: re.Match[str]) -> str:
    return "NaN" if match[1] else f"{match[2]}Infinity"
