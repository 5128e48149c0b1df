"""Small real models, and bench run in the test's own process."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from onnx import TensorProto, helper, numpy_helper

from perfutils.cli import main

OPENVINO = Path(__file__).resolve().parents[2] / ".tools" / "openvino" / "bin" / "python"
WEIGHTS = np.random.default_rng(1).normal(size=(8, 8)).astype(np.float32)
QUICK = ("--rounds", 1, "-t", 3, "--warmup", 0, "--threads", 1)


def tensor(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def save(path, nodes, inputs, outputs, **weights):
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, tensors)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


def dense(path):
    """y = sigmoid(x @ WEIGHTS), for any batch and length."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["z"]), helper.make_node("Sigmoid", ["z"], ["y"])]
    return save(path, nodes, [tensor("x", ["batch", "length", 8])], [tensor("y", ["batch", "length", 8])], w=WEIGHTS)


def dense_with_data(folder, spoil=lambda right: right):
    x = np.random.default_rng(2).normal(size=(2, 3, 8)).astype(np.float32)
    write_set(folder / "test_data_set_0", [x], [spoil(1 / (1 + np.exp(-x @ WEIGHTS)))])
    return dense(folder / "model.onnx")


def write_set(folder, inputs, outputs=()):
    """Lists of arrays, or of (name, array)."""
    folder.mkdir(parents=True)
    for kind, values in (("input", inputs), ("output", outputs)):
        for number, value in enumerate(values):
            name, array = value if isinstance(value, tuple) else (None, value)
            (folder / f"{kind}_{number}.pb").write_bytes(numpy_helper.from_array(array, name).SerializeToString())


def endless(path):
    """A loop that would take centuries."""
    steps = [helper.make_node("Identity", ["go"], ["again"]), helper.make_node("Sin", ["a"], ["b"])]
    flags = [tensor(name, [], TensorProto.BOOL) for name in ("go", "again")]
    inputs = [tensor("i", [], TensorProto.INT64), flags[0], tensor("a", [1])]
    body = helper.make_graph(steps, "body", inputs, [flags[1], tensor("b", [1])])
    loop = helper.make_node("Loop", ["n", "yes", "x"], ["y"], body=body)
    return save(path, [loop], [tensor("x", [1])], [tensor("y", [1])], n=np.int64(2**62), yes=True)


def script(path, code):
    """A program written in Python."""
    path.write_text(f"#!{sys.executable}\n{code}", encoding="utf-8")
    path.chmod(0o755)
    return path


def interpreter(path, before_session):
    """A stand-in interpreter that runs a statement whenever the real runtime is about to make a session."""
    return script(
        path,
        f"""import json, os, runpy, signal, sys
import onnxruntime as ort
job, real = json.load(open("job.json")), ort.InferenceSession
ort.get_available_providers = lambda: [job["providers"][0][0], "CPUExecutionProvider"]
preloaded = []
ort.preload_dlls = lambda: preloaded.append(1)
def session(model, options, providers, **rest):
    {before_session}
    return real(model, options, providers=["CPUExecutionProvider"], **rest)
ort.InferenceSession = session
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
""",
    )


@dataclass
class Benched:
    status: int
    folder: Path

    @property
    def results(self):
        return pd.read_parquet(self.folder / "results.parquet")

    @property
    def errors(self):
        return {(row.benchmark, row.backend): row.error for row in self.results.itertuples() if row.error}

    def values(self, metric, **where):
        rows = self.results
        return rows.loc[(rows[["metric", *where]] == [metric, *where.values()]).all(axis=1), "value"].tolist()

    def csv(self, name, group="*"):
        (path,) = self.folder.glob(f"{group}/{name}.csv")
        return pd.read_csv(path)


def bench(folder, *arguments):
    return Benched(main(["bench", *map(str, arguments), "-o", str(folder)]), folder)
