"""The arithmetic and the memory traffic of one call of an operator, from its shapes."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

from perfutils.profiles.trace import Tensor, tensors

Tensors = tuple[Tensor, ...]

_BACKWARD = 2.5  # Attention's backward pass has five products where the forward pass has two.


class Work(NamedTuple):
    kind: str
    flop: float  # A multiplication and an addition count as two. A product's bias is left out.
    bytes: float  # The least that must be read and written.
    precision: str


class Call(NamedTuple):
    op: str
    inputs: Tensors
    outputs: Tensors
    arguments: list[Any]  # PyTorch's, with a place for each.


def work_of(op: str, inputs: str, outputs: str, arguments: str) -> Work | None:
    """None for an operator that has no model, or whose shapes were not recorded."""
    call = Call(op, tensors(inputs), tensors(outputs), json.loads(arguments or "[]"))
    for pattern, model in _MODELS.items():
        if call.inputs and "TensorList()" not in inputs and re.fullmatch(pattern, op):
            with suppress(LookupError, StopIteration, ValueError, ZeroDivisionError):  # Not the shapes that it expects.
                return model(call)
    return None


def precision_of(dtype: str) -> str:
    names = {"fp8": "float8|fp8", "fp16": "float16|half", "fp64": "double", "int8": "int8|char|byte"}
    return next((name for name, words in names.items() if re.search(words, dtype, re.IGNORECASE)), "fp32")


def _bytes(*given: Tensor) -> float:
    def width(dtype: str) -> float:
        named = re.search("(?i)(double|long)|(half|short)|(bool|char|byte)", dtype)
        bits = re.search(r"(?i)(?:float|int)(\d+)", dtype)
        return int(bits[1]) / 8 if bits else (8, 2, 1)[(named.lastindex or 1) - 1] if named else 4

    return sum(one.size * width(one.dtype) for one in given)


def _onnx_matmul(call: Call) -> Work:
    """The output gives the rows and columns, and the first input the depth, whether or not it is transposed."""
    a, out = call.inputs[0], call.outputs[0]
    transposed = len(a.shape) > 1 and len(out.shape) > 1 and a.shape[-2] != out.shape[-2] == a.shape[-1]
    depth, quantised = a.shape[-1 - transposed], bool(re.search("Integer|Quantize|QLinear|QGemm", call.op))
    moved = _bytes(*call.inputs, out)
    if not any(len(one.shape) > 1 and one.size * 8 >= depth * out.shape[-1] for one in call.inputs[1:]):
        # Weights that were prepacked are not listed. MatMulNBits mostly has four bits.
        width = 0.5 if "NBits" in call.op else 1 if quantised else _bytes(Tensor(a.dtype, ()))
        moved += depth * out.shape[-1] * width
    return Work("matmul", 2 * out.size * depth, moved, "int8" if quantised else precision_of(a.dtype))


def _torch_matmul(call: Call) -> Work:
    a, b = call.inputs[1:3] if "add" in call.op else call.inputs[:2]
    columns = b.shape[0] if "pack" in call.op else b.shape[-1] if len(b.shape) > 1 else 1
    out = Tensor(a.dtype, (*a.shape[:-1], columns))
    return Work("matmul", 2 * a.size * columns, _bytes(a, b, out), precision_of(a.dtype))


def _onnx_convolution(call: Call) -> Work:
    x, out = call.inputs[0], call.outputs[0]
    weights = next(one for one in call.inputs[1:] if len(one.shape) > 2)
    flop = 2 * (x if "Transpose" in call.op else out).size * prod(weights.shape[1:])
    return Work("convolution", flop, _bytes(*call.inputs, out), precision_of(x.dtype))


def _torch_convolution(call: Call) -> Work:
    if call.op.endswith("backward"):
        gradient, x, weights = call.inputs[:3]
        passes = call.arguments[-1].split(",")[:2] if call.arguments else ["True"] * 2
        flop = 2 * gradient.size * prod(weights.shape[1:]) * sum("True" in one for one in passes)
        return Work("convolution", flop, _bytes(gradient, x, x, weights, weights), precision_of(x.dtype))
    x, weights = call.inputs[:2]
    if call.arguments[6] == "True":  # Transposed.
        return Work("convolution", 2 * x.size * prod(weights.shape[1:]), _bytes(x, x, weights), precision_of(x.dtype))
    stride, padding, dilation = (json.loads(text) * 3 for text in call.arguments[3:6])
    axes = zip(x.shape[2:], weights.shape[2:], stride, padding, dilation, strict=False)
    out = Tensor(
        x.dtype, (x.shape[0], weights.shape[0], *((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes))
    )
    return Work("convolution", 2 * out.size * prod(weights.shape[1:]), _bytes(x, weights, out), precision_of(x.dtype))


def _onnx_attention(call: Call) -> Work:
    query, out = call.inputs[0], call.outputs[0]
    cached = [one.shape[-2] for one in call.outputs[1:] if len(one.shape) > 3]
    keys = [one.shape[-2] for one in call.inputs[1:2] if len(one.shape) > 2]
    flop, moved = 4.0 * out.size * [*cached, *keys, query.shape[-2]][0], _bytes(*call.inputs, out)
    if call.op == "GroupQueryAttention":  # It is causal, so new tokens do not see the later ones.
        flop -= 2 * out.size * (query.shape[-2] - 1)
        tables = [one for one in call.inputs[-2:] if len(one.shape) == 2 and one.shape[0] > query.shape[-2]]
        moved -= sum(_bytes(one) * (1 - query.shape[-2] / one.shape[0]) for one in tables)  # A rotary row per token.
    elif call.op != "MultiHeadAttention" and not keys:  # It projects the query, key and value itself.
        flop += 2 * query.size * 3 * out.shape[-1]
        moved += _bytes(Tensor(query.dtype, (query.shape[-1], 3 * out.shape[-1]))) * all(
            len(one.shape) != 2 or one.shape[0] != query.shape[-1] for one in call.inputs
        )
    return Work("attention", flop, moved, precision_of(query.dtype))


def _torch_attention(call: Call) -> Work:
    backward = call.op.endswith("backward")
    query, key, value = call.inputs[backward : backward + 3]
    length = key.shape[2 if "scaled_dot" in call.op else 1]
    flop = 2 * query.size / query.shape[-1] * length * (query.shape[-1] + value.shape[-1])
    dropout = next((at for at, text in enumerate(call.arguments) if re.fullmatch(r"0\.\d*", text)), None)
    causal = dropout is not None and "True" in call.arguments[dropout + 1 : dropout + 2]
    moved = _bytes(query, key, value, query) * (1 + backward)
    return Work(
        "attention", flop * (0.5 if causal else 1) * (_BACKWARD if backward else 1), moved, precision_of(query.dtype)
    )


def _streaming(kind: str) -> Callable[[Call], Work]:
    """A few operations on each element. PyTorch records no outputs, so the largest input stands in."""

    def model(call: Call) -> Work:
        largest = max(call.inputs, key=lambda one: one.size)
        listed = call.op.startswith("triton_") or call.op == "aten::copy_"  # Their outputs are among their inputs.
        outputs = call.outputs or (() if listed else call.inputs if call.op == "aten::cat" else (largest,))
        read = outputs if call.op in ("Gather", "Slice") else call.inputs
        return Work(
            kind, largest.size * (kind != "data movement"), _bytes(*read, *outputs), precision_of(largest.dtype)
        )

    return model


_MODELS: dict[str, Callable[[Call], Work]] = {
    r"(Fused|Transpose|DynamicQuantize|QLinear)?MatMul(Integer(ToFloat)?|NBits)?|(Fused|Q)?Gemm": _onnx_matmul,
    r"aten::(mm|addmm|bmm|baddbmm|mv|addmv|_addmm_activation|_scaled_mm|_int_mm|_weight_int8pack_mm)": _torch_matmul,
    r"(Nhwc)?(Fused|QLinear)?Conv(Integer|Transpose)?": _onnx_convolution,
    r"aten::_?convolution(_backward)?": _torch_convolution,
    r"(Q|MultiHead|GroupQuery)?Attention": _onnx_attention,
    r"aten::_(scaled_dot_product_(flash|efficient|cudnn)_attention(_for_cpu)?(_backward)?"
    r"|(flash|efficient)_attention_forward)": _torch_attention,
    r"(Skip)?(Simplified)?LayerNormalization|(Batch|Instance|RMS)Normalization|Softmax"
    r"|aten::(native_(layer|batch|group)_norm|(cudnn|miopen)_batch_norm|_(log_)?softmax)": _streaming("normalization"),
    r"Add|Sub|Mul|Div|Pow|Sqrt|Erf|Tanh|Sigmoid|Relu|Clip|Where|(Bias|Fast|Quick)?Gelu|(Dynamic|De)?[qQ]uantizeLinear"
    r"|aten::(add|sub|mul|div|pow|r?sqrt|erf|tanh|sigmoid|relu|gelu|silu|clamp_min|where)_?"
    r"|triton_(poi|red|per)_.*": _streaming("elementwise"),
    r"Transpose|Concat|Split|Cast|Gather|Slice|aten::(copy_|cat)": _streaming("data movement"),
}
