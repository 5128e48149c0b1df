"""How far the latency that `perfutils bench` reports is from a bare timing loop's.

The two take turns, each in a fresh process on one thread, so that drift hits both alike.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from perfutils import read_results
from perfutils.cli import main as perfutils

TURNS = 12
BARE = """
import statistics, sys, time
import numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
feed = {"x": np.random.default_rng(0).random(session.get_inputs()[0].shape, np.float32)}
warm, times = time.perf_counter() + 0.2, []
while time.perf_counter() < warm:
    session.run(["y"], feed)
for _ in range(int(sys.argv[2])):
    start = time.perf_counter()
    session.run(["y"], feed)
    times.append(time.perf_counter() - start)
print(statistics.median(times) * 1e3)
"""


def save_layers(path: Path, rows: int, width: int, depth: int) -> Path:
    """`depth` dense layers on an input of `rows` × `width`."""
    names, nodes = ["x", *(f"h{layer}" for layer in range(1, depth)), "y"], []
    for layer in range(depth):
        nodes.append(helper.make_node("MatMul", [names[layer], "w"], [f"z{layer}"]))
        nodes.append(helper.make_node("Tanh", [f"z{layer}"], [names[layer + 1]]))
    weights = np.random.default_rng(0).normal(0, width**-0.5, (width, width)).astype(np.float32)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows, width]) for name in "xy")
    graph = helper.make_graph(nodes, "layers", [x], [y], [numpy_helper.from_array(weights, "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


def bare(model: Path, calls: int) -> float:
    return float(subprocess.check_output([sys.executable, "-c", BARE, model, str(calls)]))


def bench(model: Path, calls: int) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        status = perfutils(["bench", "-m", str(model), "-o", folder, "-t", str(calls), "--rounds=1", "--threads=1"])
        if status:
            sys.exit(status)
        return read_results(folder).query("metric == 'latency'")["value"].median()


def compare(title: str, model: Path, calls: int) -> None:
    turns = [{way: way(model, calls) for way in (bare, bench)[:: -1 if turn % 2 else 1]} for turn in range(TURNS)]
    ours, theirs = (median(turn[way] for turn in turns) for way in (bench, bare))
    low, high = np.percentile([turn[bench] / turn[bare] for turn in turns], (25, 75))
    print(
        f"{title}: bench {ours:.4g} ms, bare loop {theirs:.4g} ms, ratio {ours / theirs:.3f} "
        f"(half of the turns: {low:.3f} to {high:.3f}), overhead {(ours - theirs) * 1e3:+.2f} us a call"
    )


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        probe = save_layers(folder / "probe.onnx", 256, 256, 8)
        depth = max(1, round(10 * 8 / min(bare(probe, 50) for _ in range(3))))
        compare("Model of about 10 ms", save_layers(folder / "large.onnx", 256, 256, depth), 60)
        compare("Model of microseconds", save_layers(folder / "tiny.onnx", 1, 8, 1), 20_000)


if __name__ == "__main__":
    main()
