"""The models that the samples are recorded with."""

import tempfile
import urllib.request
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CACHE = Path(tempfile.gettempdir()) / "perfutils-benchmarks" / "models"
_MINILM = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/"


def minilm(quantized: bool = False) -> Path:
    """all-MiniLM-L6-v2, downloaded on first use."""
    path = CACHE / ("minilm-int8.onnx" if quantized else "minilm.onnx")
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(".part")
        urllib.request.urlretrieve(_MINILM + ("model_quantized.onnx" if quantized else "model.onnx"), part)
        part.replace(path)
    return path


def write_decoder(path: Path, layers: int = 2, width: int = 512, heads: int = 8, words: int = 16_000) -> None:
    """A small language model with seeded weights, whose inputs are `ids` and each layer's `key` and `value` cache."""
    rng, nodes, weights = np.random.default_rng(0), [], []

    def add(op: str, name: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [item if isinstance(item, str) else f"{name}.{index}" for index, item in enumerate(inputs)]
        weights.extend(
            numpy_helper.from_array(v, n) for n, v in zip(names, inputs, strict=True) if not isinstance(v, str)
        )
        nodes.append(helper.make_node(op, names, [name], name=name, **attributes))
        return name

    def matrix(rows: int, columns: int) -> np.ndarray:
        return (rng.standard_normal((rows, columns)) / np.sqrt(rows)).astype(np.float32)

    def tensor(name: str, *shape: int | str | None, kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, kind, shape)

    inputs, outputs, ones = [tensor("ids", 1, "tokens", kind=TensorProto.INT64)], [], np.ones(width, np.float32)
    x = add("Gather", "/embed/Gather", matrix(words, width), "ids")
    for layer in range(layers):
        at, parts = f"/h.{layer}/attn", {}
        normed = add("LayerNormalization", f"{at}/norm", x, ones)
        for part in ("query", "key", "value"):
            y = add("MatMul", f"{at}/{part}/MatMul", normed, matrix(width, width))
            y = add("Reshape", f"{at}/{part}/Reshape", y, np.array([1, -1, heads, width // heads]))
            parts[part] = add("Transpose", f"{at}/{part}/Transpose", y, perm=[0, 2, 1, 3])
            if part != "query":
                inputs.append(tensor(f"{part}{layer}", 1, heads, "past", width // heads))
                parts[part] = add("Concat", f"{at}/{part}/Concat", f"{part}{layer}", parts[part], axis=2)
                outputs.append(tensor(parts[part], 1, heads, None, width // heads))
        y = add(
            "MatMul",
            f"{at}/MatMul",
            parts["query"],
            add("Transpose", f"{at}/Transpose", parts["key"], perm=[0, 1, 3, 2]),
        )
        y = add("MatMul", f"{at}/MatMul_1", add("Softmax", f"{at}/Softmax", y), parts["value"])
        y = add(
            "Reshape",
            f"{at}/Reshape",
            add("Transpose", f"{at}/Transpose_1", y, perm=[0, 2, 1, 3]),
            np.array([1, -1, width]),
        )
        x = add("Add", f"{at}/Add", x, add("MatMul", f"{at}/out/MatMul", y, matrix(width, width)))
        at = f"/h.{layer}/mlp"
        y = add("MatMul", f"{at}/up/MatMul", add("LayerNormalization", f"{at}/norm", x, ones), matrix(width, 4 * width))
        x = add(
            "Add",
            f"{at}/Add",
            x,
            add("MatMul", f"{at}/down/MatMul", add("Relu", f"{at}/Relu", y), matrix(4 * width, width)),
        )
    outputs.insert(0, tensor(add("MatMul", "/lm_head/MatMul", x, matrix(width, words)), 1, None, words))
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path)


def write_vision_model(path: Path, upsampling: str | None) -> None:
    """A small convolutional network with seeded weights: a segmenter that upsamples in that mode, or a classifier."""
    rng, nodes, weights = np.random.default_rng(0), [], []

    def add(op: str, name: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [item if isinstance(item, str) else f"{name}.{index}" for index, item in enumerate(inputs)]
        weights.extend(
            numpy_helper.from_array(v, n) for n, v in zip(names, inputs, strict=True) if not isinstance(v, str)
        )
        nodes.append(helper.make_node(op, names, [name], name=name, **attributes))
        return name

    def kernel(*shape: int) -> np.ndarray:
        return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    value, channels = "image", 3
    for stage, width in enumerate((32, 64, 128)):
        for step in range(2):
            place = f"/encoder/stage{stage}/{step}"
            value = add("Conv", f"{place}/Conv", value, kernel(width, channels, 3, 3), pads=[1] * 4)
            value, channels = add("Relu", f"{place}/Relu", value), width
        value = add("MaxPool", f"/encoder/stage{stage}/MaxPool", value, kernel_shape=[2, 2], strides=[2, 2])
    value = add("Conv", "/head/Conv", value, kernel(6 if upsampling else 100, channels, 1, 1))
    if upsampling:
        value = add("Resize", "/head/Resize", value, "", np.array([1, 1, 8, 8], np.float32), mode=upsampling)
    else:
        value = add("GlobalAveragePool", "/head/Pool", value)
    value = add("Softmax", "/head/Softmax", value, axis=1)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 128, 128])
    scores = helper.make_tensor_value_info(value, TensorProto.FLOAT, [1, None, None, None])
    graph = helper.make_graph(nodes, path.stem, [image], [scores], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path)
