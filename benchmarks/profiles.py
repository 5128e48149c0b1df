"""How fast `perfutils top` reads a large profile, and in how much memory, against json.load and ONNX Runtime's tool.

The ONNX Runtime profiles are real recordings of a small transformer; the tenfold one repeats the first at later
times. The PyTorch trace is made up, in Kineto's layout. They are cached, and take 4.5 GB.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

CACHE = Path(tempfile.gettempdir(), "perfutils-benchmarks")
SIZE = 340_000_000
TOP = [sys.executable, "-m", "perfutils", "top", "--shape-sensitive"]
# What `python -m onnxruntime.transformers.profiler --input FILE` runs, less a logger whose module imports torch.
ORT_PROFILER = """
import sys
from onnxruntime.transformers.profile_result_processor import parse_arguments, process_results
print(*process_results(sys.argv[1], parse_arguments(["--input", sys.argv[1]])), sep="\\n")
"""


def transformer(layers: int = 8, width: int = 16) -> bytes:
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    nodes, weights = [], []

    def add(name: str, op: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def weight(name: str, *shape: int) -> str:
        weights.append(numpy_helper.from_array(np.random.default_rng(len(weights)).random(shape, np.float32), name))
        return name

    def dense(name: str, x: str, inputs: int = width, outputs: int = width) -> str:
        product = add(f"{name}/MatMul", "MatMul", x, weight(f"{name}.w", inputs, outputs))
        return add(f"{name}/Add", "Add", product, weight(f"{name}.b", outputs))

    def norm(name: str, x: str, skipped: str) -> str:
        total = add(f"{name}/Add", "Add", x, skipped)
        return add(f"{name}/LayerNorm", "LayerNormalization", total, weight(f"{name}.scale", width))

    x = "x"
    for layer in (f"/encoder/layer.{number}" for number in range(layers)):
        query, key, value = (dense(f"{layer}/attention/{part}", x) for part in ("query", "key", "value"))
        key = add(f"{layer}/attention/Transpose", "Transpose", key, perm=[0, 2, 1])
        scores = add(f"{layer}/attention/Softmax", "Softmax", add(f"{layer}/attention/MatMul", "MatMul", query, key))
        mixed = add(f"{layer}/attention/MatMul_1", "MatMul", scores, value)
        x = norm(f"{layer}/attention/output", dense(f"{layer}/attention/output/dense", mixed), x)
        wide = add(f"{layer}/intermediate/Relu", "Relu", dense(f"{layer}/intermediate/dense", x, outputs=4 * width))
        x = norm(f"{layer}/output", dense(f"{layer}/output/dense", wide, inputs=4 * width), x)
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "length", width])] for name in ("x", x)]
    graph = helper.make_graph(nodes, "transformer", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9).SerializeToString()


def record(path: Path, shape_of_run: Callable[[int], tuple[int, int]]) -> None:
    import numpy as np
    import onnxruntime

    def session_of(runs: int) -> Path:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix, options.intra_op_num_threads = True, str(path), 2
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(transformer(), options, providers=["CPUExecutionProvider"])
        for run in range(runs):
            session.run(None, {"x": np.ones((*shape_of_run(run), 16), np.float32)})
        return Path(session.end_profiling()).replace(path)

    session_of(SIZE * 10 // session_of(10).stat().st_size)


def tenfold(path: Path, original: Path) -> None:
    pieces = re.split(rb'(?<="ts" :)(\d+)', original.read_bytes().strip()[1:-1].strip())
    times = [int(text) for text in pieces[1::2]]
    span = max(times) + 1_000_000
    with path.open("wb") as file:
        for copy in range(10):
            pieces[1::2] = [b"%d" % (start + copy * span) for start in times]
            file.write((b",\n" if copy else b"[\n") + b"".join(pieces))
        file.write(b"\n]\n")


def torch_trace(path: Path, ops: int = 500) -> None:
    def event(cat: str, name: str, place: tuple[int, int], start: int, dur: int, args: str) -> str:
        return (
            f'  {{\n    "ph": "X", "cat": "{cat}", "name": "{name}", "pid": {place[0]}, "tid": {place[1]},\n'
            f'    "ts": {start // 1000}.{start % 1000:03}, "dur": {dur / 1000},\n'
            f'    "args": {{\n      {args}\n    }}\n  }},\n'
        )

    host, stream, now, number, step = (7, 7), (0, 3), 4_203_669_603_000_000, 0, 0
    with path.open("w", encoding="utf-8") as file:
        file.write('{\n  "schemaVersion": 1,\n  "traceEvents": [\n')
        while file.tell() < SIZE:
            file.write(event("user_annotation", f"ProfilerStep#{step}", host, now, ops * 40_000, '"External id": 0'))
            for op in range(ops):
                number += 2
                shapes = f'"Input type": ["float", "float"], "Input Dims": [[8, {64 + op % 9}], [{64 + op % 9}, 512]]'
                link = f'"External id": {number}, "correlation": {number}'
                sizes = f'"stream": 3, "registers per thread": 32, "grid": [{op % 7 + 1}, 1, 1], "block": [128, 1, 1]'
                file.write(
                    event("cpu_op", f"aten::outer{op % 20}", host, now + 101, 30_007, f'"External id": {number - 1}')
                    + event("cpu_op", f"aten::op{op % 40}", host, now + 2003, 20_011, f"{link}, {shapes}")
                    + event("cuda_runtime", "cudaLaunchKernel", host, now + 5009, 7001, f'{link}, "cbid": 211')
                    + event(
                        "kernel", f"void kernel_{op % 60}<float>(int)", stream, now + 90_000, 9013, f"{link}, {sizes}"
                    )
                    + f'  {{\n    "ph": "f", "id": {number}, "pid": 0, "tid": 3, "ts": {now // 1000},\n'
                    + '    "cat": "ac2g", "name": "ac2g", "bp": "e"\n  },\n'
                )
                now += 40_000
            step += 1
        file.write(
            '  {\n    "name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 0\n  }\n  ]\n}\n'
        )


def cached(name: str, make: Callable[[Path], None]) -> Path:
    path = CACHE / f"profile-{name}.json"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        make(partial := path.with_suffix(".partial"))
        partial.replace(path)
    with path.open("rb") as file:  # So that every contender finds it in the page cache.
        while file.read(1 << 24):
            pass
    return path


def measure(command: list[object], interval: float = 0.05) -> tuple[float, float]:
    """Wall seconds, and MiB: the largest sum of the resident memory of the command's processes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    family, turn = [process], 0
    while process.poll() is None:
        with suppress(psutil.Error):
            if turn % 5 == 0:  # Finding children is the costly part.
                family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        turn += 1
        with suppress(psutil.TimeoutExpired):
            process.wait(interval)
    if process.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} exited with status {process.returncode}")
    return time.perf_counter() - start, peak / (1 << 20)


def show(what: str, seconds: float, mib: float, remark: str = "") -> None:
    print(f"  {what:36}{seconds:7.2f} s{mib:7.0f} MiB  {remark}", flush=True)


def against_json_load(title: str, path: Path, tries: int) -> float:
    print(f"{title}, {path.stat().st_size / 1e6:,.0f} MB")
    bare = measure([sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1], encoding='utf-8'))", path])
    show("json.load", *bare)
    times, sizes = zip(*(measure([*TOP, path]) for _ in range(tries)), strict=True)
    show("top --shape-sensitive", min(times), max(sizes), f"{bare[0] / min(times):.1f}x as fast as json.load")
    return min(times)


def main() -> None:
    plain = cached("plain", lambda path: record(path, lambda run: (1, 8 << run % 3)))
    ours = against_json_load("ONNX Runtime profile", plain, tries=3)
    seconds, mib = measure([sys.executable, "-c", ORT_PROFILER, plain])
    show("onnxruntime.transformers.profiler", seconds, mib, f"top is {seconds / ours:.1f}x as fast")
    with tempfile.TemporaryDirectory() as folder:
        seconds, mib = measure([sys.executable, "-m", "perfutils", "hotspots", plain, "--output-dir", folder])
        show("hotspots", seconds, mib, f"a page of {Path(folder, 'hotspots.html').stat().st_size / 1e6:.2f} MB")

    large = cached("tenfold", lambda path: tenfold(path, plain))
    print(f"Ten times that, {large.stat().st_size / 1e6:,.0f} MB")
    seconds, mib = measure([*TOP, large])
    show("top --shape-sensitive", seconds, mib, f"{seconds / ours:.1f}x the time")

    changing = cached("changing", lambda path: record(path, lambda run: (1 + run % 24, 1 + run // 24)))
    print(f"New shapes on every run, {changing.stat().st_size / 1e6:,.0f} MB")
    seconds, mib = measure([*TOP, changing])
    show("top --shape-sensitive", seconds, mib, f"{seconds / ours:.1f}x the time")

    against_json_load("PyTorch trace", cached("torch", torch_trace), tries=1)


if __name__ == "__main__":
    main()
