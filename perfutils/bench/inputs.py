"""A model's inputs and expected outputs: from its test data, or made from its signature."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from perfutils.bench.worker import Failure, Tensors
from perfutils.words import natural_order

BAD_MODEL, BAD_DATA = "bad model", "bad test data"
RANDOM_SETS = 4
_USUAL_SIZES = {
    "batch": 1,
    "past": 0,
    "seq|len|token": 32,
    "height|width": 224,
    "channel": 3,
    "head_(size|dim)|cache_dim": 64,
}
_KEEP_VALUES = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}


@dataclass(frozen=True)
class Signature:
    """What the harness needs to know of a model, without its weights."""

    inputs: dict[str, onnx.TypeProto]
    outputs: dict[str, onnx.TypeProto]
    optional: dict[str, onnx.TypeProto]  # Inputs that have a default.
    table_rows: dict[str, int]  # For inputs that index a table, such as token ids.
    precision: str  # The lowest that the model computes in: fp32, fp16 or int8.
    digest: str
    size_mib: float  # Of its file and of the external files that hold its weights.

    def axes(self, name: str) -> list[int | str]:
        """An input's fixed sizes, and the names of its dynamic ones. An unnamed one is called `input:axis`."""
        return [
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or f"{name}:{axis}"
            for axis, dim in enumerate(_tensor_type(self.inputs[name]).shape.dim)
        ]

    def dynamic(self) -> list[str]:
        """The names that `--dim` can set."""
        axes = [axis for name in self.inputs for axis in self.axes(name) if isinstance(axis, str)]
        return list(dict.fromkeys(term for axis in axes for term in _terms(axis) if not term.isdecimal()))


def read_signature(path: Path) -> Signature:
    try:
        if path.stat().st_size >= 1 << 31:
            raise Failure(BAD_MODEL, f"{path}: an ONNX file holds under 2 GiB. Export it with external data.")
        data = path.read_bytes()
        graph = onnx.ModelProto.FromString(data).graph
    except OSError as error:
        raise Failure(BAD_MODEL, f"{path}: {(error.strerror or str(error)).lower()}. Check the path.") from error
    except DecodeError:
        graph = onnx.GraphProto()
    if not graph.output:
        cause = "a Git LFS pointer" if data.startswith(b"version https://git-lfs") else "corrupt, or not an ONNX model"
        raise Failure(BAD_MODEL, f"{path}: the file is {cause if data else 'empty'}. Fetch or export the model again.")
    weights = {tensor.name: tensor for tensor in graph.initializer}
    origin: dict[str, str] = {}
    rows: dict[str, int] = {}
    for node in graph.node:
        if node.op_type in _KEEP_VALUES and node.input and node.output:
            origin[node.output[0]] = origin.get(node.input[0], node.input[0])
        elif node.op_type == "Gather" and len(node.input) == 2 and node.input[0] in weights:
            name, size = origin.get(node.input[1], node.input[1]), [*weights[node.input[0]].dims, 1][0]
            if not any(attribute.i for attribute in node.attribute):
                rows[name] = min(rows.get(name, size), size)
    types = {one.data_type for one in graph.initializer} | {one.type.tensor_type.elem_type for one in graph.input}
    quantized = any(
        re.search("[Qq]uantize|QLinear|Integer|QGemm|QAttention|NBits", node.op_type) for node in graph.node
    )
    external = {entry.value for one in graph.initializer for entry in one.external_data if entry.key == "location"}
    files = [path, *(file for name in external if (file := path.parent / name).is_file())]
    return Signature(
        inputs={one.name: _copy(one.type) for one in graph.input if one.name not in weights},
        outputs={one.name: _copy(one.type) for one in graph.output},
        optional={one.name: _copy(one.type) for one in graph.input if one.name in weights},
        table_rows=rows,
        precision="int8" if quantized else "fp16" if onnx.TensorProto.FLOAT16 in types else "fp32",
        digest=hashlib.sha256(data).hexdigest()[:12],
        size_mib=sum(file.stat().st_size for file in files) / 2**20,
    )


def find_test_sets(folder: Path | None) -> list[Path]:
    """The test_data_set_N folders at or under `folder`, by number."""
    if folder is None:
        return []
    if not folder.is_dir():
        raise Failure(BAD_DATA, f"{folder}: no such folder. Check test_data_path.")
    for pattern in (".", "test_data*/", "*/test_data*/", "**/test_data*/"):
        candidates = [folder] if pattern == "." else folder.glob(pattern)
        if found := [one for one in candidates if any(one.glob("input*.pb")) or any(one.glob("output*.pb"))]:
            return sorted(found, key=natural_order)
    return []


def read_test_set(folder: Path, kind: str, declared: dict[str, Any], optional: dict[str, Any]) -> Tensors:
    """The `input` or `output` files of a set: bound by name where they have a known one, the rest by position."""
    files, types = sorted(folder.glob(f"{kind}*.pb"), key=natural_order), declared | optional
    named: Tensors = {}
    unnamed = []
    for position, path in enumerate(files):
        expected = list(declared.values())[position : position + 1]
        name, value = _read_value(path, any(one.HasField("sequence_type") for one in expected))
        if name in types and name not in named:
            named[name] = value
        else:
            unnamed.append(value)
    free = [name for name in declared if name not in named]
    if len(unnamed) > len(free) or (kind == "input" and len(unnamed) < len(free)):
        raise Failure(BAD_DATA, f"{folder}: has {len(files)} {kind} files, and the model has {len(declared)} {kind}s.")
    return named | dict(zip(free, unnamed, strict=False))


def generate(signature: Signature, dims: dict[str, int], seed: int = 0) -> Tensors:
    """Inputs that suit the signature, the same for a seed on any machine."""
    random, feed, sizes = np.random.default_rng(seed), {}, dynamic_sizes(signature, dims)
    for name, declared in signature.inputs.items():
        element = _tensor_type(declared).elem_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(element) if element else np.dtype("V")
        if dtype.kind not in "fiubO" or dtype.isbuiltin != 1:
            raise Failure(BAD_DATA, f"cannot make values of the type of input {name}. Give the model test data.")
        shape = [
            axis if isinstance(axis, int) else sum(int(sizes.get(term, term)) for term in _terms(axis))
            for axis in signature.axes(name)
        ]
        try:
            value = np.asarray(_values(name, dtype, shape, signature.table_rows.get(name), random), dtype)
        except (MemoryError, ValueError) as error:
            raise Failure(BAD_DATA, f"input {name} of shape {shape} does not fit in memory. Lower --dim.") from error
        feed[name] = [value] if declared.HasField("sequence_type") else value
    return feed


def conform(feed: Tensors, signature: Signature) -> Tensors:
    """The inputs of one form of a model for another: only those that it takes, each in its own width."""
    taken = {name: value for name, value in feed.items() if name in signature.inputs | signature.optional}
    for name, declared in signature.inputs.items():
        if name not in taken:
            raise Failure(BAD_MODEL, f"it has an input {name}, and the model it stands for has only {', '.join(feed)}.")
        if element := declared.tensor_type.elem_type:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
            if dtype.kind == np.asarray(taken[name]).dtype.kind:
                taken[name] = np.asarray(taken[name], dtype)
    return taken


def dynamic_sizes(signature: Signature, dims: dict[str, int]) -> dict[str, int]:
    """A size for every dynamic axis: the one given, or else a usual one for its name and place."""
    sizes: dict[str, int] = {}
    for name in signature.inputs:
        axes = signature.axes(name)
        for place, axis in enumerate(axes):
            for term in _terms(axis) if isinstance(axis, str) else ():
                if not term.isdecimal():
                    sizes.setdefault(term, dims.get(term, _usual_size(term.rpartition(":")[2], place, axes)))
    # A decoder's mask covers the cached tokens and the new ones.
    totals = [name for name in sizes if _is_length(name, "total") and name not in dims]
    past = [size for name, size in sizes.items() if _is_length(name, "past")]
    new = [size for name, size in sizes.items() if _is_length(name) and not re.search("(?i)past|total", name)]
    return sizes | dict.fromkeys(totals if past and new else (), sum(past[:1] + new[:1]))


def randomize(feed: Tensors, seed: int) -> Tensors:
    """Other values of the same shapes and ranges. Short lists of integers stay, as they tend to be shapes."""
    random = np.random.default_rng(seed)

    def like(value: Any) -> Any:
        if isinstance(value, list):
            return [like(item) for item in value]
        if value.dtype.kind == "f" and value.size and np.isfinite(value).all():
            return random.uniform(value.min(), value.max(), value.shape).astype(value.dtype)
        if value.dtype.kind in "iu" and value.size > 8:
            return random.integers(value.min(), value.max(), value.shape, value.dtype, endpoint=True)
        return value

    return {name: like(value) for name, value in feed.items()}


def _is_length(name: str, word: str = "") -> bool:
    return bool(re.search("(?i)seq|len|token", name)) and word in name.lower()


def _usual_size(name: str, place: int, axes: list[int | str]) -> int:
    for pattern, size in _USUAL_SIZES.items():
        if re.search(pattern, name, re.IGNORECASE):
            return size
    if len(axes) == 4 and place:  # An image, with its channels first unless the last size says otherwise.
        return 3 if place == 1 and axes[3] not in (1, 3) else 224
    return 32 if place else 1


def _values(name: str, dtype: np.dtype, shape: list[int], rows: int | None, random: np.random.Generator) -> Any:
    if dtype.kind == "O":
        return np.full(shape, "text")
    if "mask" in name.lower():
        return np.ones(shape)
    if dtype.kind == "f":
        return random.random(shape, np.float32)
    if dtype.kind == "b" or re.search("type_id|segment", name):
        return np.zeros(shape)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]) % (rows or 1 << 30), shape).copy()
    if rows or dtype.itemsize == 1:
        return random.integers(0, min(rows or 256, np.iinfo(dtype).max), shape)
    return np.ones(shape)  # Valid as an index, a length, a size or a divisor.


def _read_value(path: Path, sequence: bool) -> tuple[str, Any]:
    try:
        if sequence:
            items = onnx.SequenceProto.FromString(path.read_bytes())
            return items.name, numpy_helper.to_list(items)
        tensor = onnx.TensorProto.FromString(path.read_bytes())
        return tensor.name, numpy_helper.to_array(tensor, str(path.parent))
    except (DecodeError, KeyError, OSError, TypeError, ValueError) as error:
        raise Failure(BAD_DATA, f"{path}: cannot be read as a tensor ({error}). Fetch the test data again.") from error


def _terms(axis: str) -> list[str]:
    """Exporters write some sizes as sums, such as `past_length + 1`."""
    return [term.strip() for term in axis.split("+")]


def _tensor_type(declared: onnx.TypeProto) -> Any:
    wrapper = declared.WhichOneof("value")
    return (
        getattr(declared, wrapper).elem_type if wrapper in ("sequence_type", "optional_type") else declared
    ).tensor_type


def _copy(declared: onnx.TypeProto) -> onnx.TypeProto:
    """A part of a message keeps the whole in memory, weights included. A copy does not."""
    return onnx.TypeProto.FromString(declared.SerializeToString())
