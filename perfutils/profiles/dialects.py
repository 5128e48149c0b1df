"""What ONNX Runtime's and PyTorch's events mean: turns a block of either into the same few arrays.

This is the hot loop. Only the fields named here are decoded, what describes an event is interned to an integer, and
nothing imports numpy, so that a worker process starts quickly and stays small.
"""

import re
import struct
from array import array
from decimal import Context, Decimal
from enum import IntEnum
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct, field

ONNX_RUNTIME, PYTORCH = "ONNX Runtime", "PyTorch"
UNKNOWN = "unknown"
NODE_SUFFIX = "_kernel_time"

_NAN, _NOTHING = float("nan"), Raw(b"null")
_ONLY_IN_ONNX_RUNTIME = re.compile(rb'"cat"\s*:\s*"(?:Session|Node|Api)"|"(?:block_x|parent_name|ort_\w+)"\s*:')


class Role(IntEnum):
    OTHER = 0
    NODE = 1  # An operator on the host.
    RUN = 2
    EXECUTOR = 3
    SETUP = 4  # Loading the model, or initialising the session.
    KERNEL = 5  # Work on a device.
    QUEUED = 6  # The same, on a clock of its own.
    LAUNCH = 7
    MEMORY = 8
    CAP = 9  # Marks that recording stopped early. Its name is the number of events dropped.


class Kind(NamedTuple):
    """Everything about an event that repeats from run to run."""

    role: int
    name: str = ""
    thread: str = ""
    op: str = ""
    provider: str = ""
    parent: str = ""  # A kernel's node.
    dimensions: str = ""


class Batch(NamedTuple):
    """One block's events. The columns `kind` and `shape` index all that this decoder has listed so far."""

    events: int
    columns: dict[str, array]
    new_kinds: list[Kind]
    new_shapes: list[str]
    repaired: bool = False


class _Interner(dict[Any, int]):
    """Numbers keys in order of first use."""

    def __init__(self) -> None:
        self._new: list[Any] = []

    def __missing__(self, key: Any) -> int:
        self._new.append(key)
        number = self[key] = len(self)
        return number

    def numbers(self, keys: Any) -> array:
        return _column("i", list(map(self.__getitem__, keys)))

    def take_new(self) -> list[Any]:
        new, self._new = self._new, []
        return new


class Decoder:
    """Decodes the blocks of one file, in one dialect."""

    dialect: str

    def __init__(self) -> None:
        self._kinds, self._shapes = _Interner(), _Interner()

    def decode(self, array_of_events: bytes) -> Batch:
        raise NotImplementedError


def decoder_for(first_block: bytes) -> Decoder:
    return OnnxRuntime() if _ONLY_IN_ONNX_RUNTIME.search(first_block) else PyTorch()


def _column(code: str, values: list[Any]) -> array:
    """As `array(code, values)`, three times as fast."""
    return array(code, struct.pack(f"{len(values)}{code}", *values))


class _OrtArgs(Struct, gc=False, frozen=True):
    op_name: str = ""
    provider: str = ""
    input_type_shape: Raw = _NOTHING
    mem_bytes_in_use: float = _NAN
    mem_in_use_peak: float = _NAN
    mem_arena_held: float = _NAN
    parent_name: str = ""  # CUDA and ROCm
    ort_event_name: str = ""  # The CUDA plugin
    ort_op_name: str = ""
    parent_ort_event_name: str = ""  # The OpenVINO plugin
    block_x: int | str = -1
    block_y: int | str = -1
    block_z: int | str = -1
    grid_x: int | str = -1
    grid_y: int | str = -1
    grid_z: int | str = -1
    dropped_event_count: int | str = ""


class _OrtEvent(Struct, gc=False):
    cat: str = ""
    tid: int | str = 0
    dur: float = _NAN
    ts: float = _NAN
    name: str = ""
    args: _OrtArgs = _OrtArgs()


class OnnxRuntime(Decoder):
    dialect = ONNX_RUNTIME

    _json = msgspec.json.Decoder(list[_OrtEvent], strict=False)
    _links = attrgetter(*_OrtArgs.__struct_fields__[_OrtArgs.__struct_fields__.index("parent_name") :])

    def decode(self, array_of_events: bytes) -> Batch:
        events = self._json.decode(array_of_events)
        args, links = [event.args for event in events], self._links
        keys = [
            (e.cat, e.name, e.tid, a.op_name, a.provider)
            if e.cat == "Node"
            else (e.cat, e.name, e.tid, a.op_name, a.provider, *links(a))
            for e, a in zip(events, args, strict=True)
        ]
        columns = {
            "kind": self._kinds.numbers(keys),
            "shape": self._shapes.numbers(map(bytes, [a.input_type_shape for a in args])),
            "start": _column("d", [e.ts for e in events]),
            "dur": _column("d", [e.dur for e in events]),
            "in_use": _column("f", [a.mem_bytes_in_use for a in args]),
            "peak": _column("f", [a.mem_in_use_peak for a in args]),
            "held": _column("f", [a.mem_arena_held for a in args]),
        }
        kinds = [self._kind(*key) for key in self._kinds.take_new()]
        return Batch(len(events), columns, kinds, [self._shape(raw) for raw in self._shapes.take_new()])

    @staticmethod
    def _kind(cat: str, name: str, tid: int | str, op: str, provider: str, *rest: Any) -> Kind:
        if cat == "Node":
            if not name.endswith(NODE_SUFFIX):  # A fence.
                return Kind(Role.OTHER)
            return Kind(Role.NODE, name.removesuffix(NODE_SUFFIX), str(tid), op or UNKNOWN, provider or UNKNOWN)
        parent, plugin_parent, plugin_op, openvino_parent, *sizes, dropped = rest
        if cat == "Kernel":
            parent = (parent or plugin_parent or openvino_parent).removesuffix(NODE_SUFFIX)
            return Kind(Role.KERNEL, name, "", op or plugin_op, "", parent, _dimensions(sizes[:3], sizes[3:]))
        if cat == "Api" and name.count("&") >= 2:
            parent, op, kernel = name.rsplit("&", 2)
            return Kind(Role.QUEUED, kernel, "", op, "", parent, _dimensions(None, None))
        if name == "profile_truncated":
            return Kind(Role.CAP, str(dropped))
        if name.startswith("model_loading") or name == "session_initialization":
            return Kind(Role.SETUP, name)
        role = Role.RUN if name == "model_run" else Role.EXECUTOR if name.endswith("Executor::Execute") else Role.OTHER
        return Kind(role, name, str(tid))

    @staticmethod
    def _shape(raw: bytes) -> str:
        """`[{"float":[8,8]},{"int64":[2]}]` as `float(8x8),int64(2)`."""
        inputs = _loose(raw)
        if isinstance(inputs, str):
            inputs = _loose(inputs.encode())
        if not isinstance(inputs, list) or not all(isinstance(tensor, dict) for tensor in inputs):
            return UNKNOWN
        return ",".join(f"{dtype}({_sizes(sizes)})" for tensor in inputs for dtype, sizes in tensor.items())


class _TorchArgs(Struct, gc=False, frozen=True):
    external: float = field(default=_NAN, name="External id")
    old_external: float = field(default=_NAN, name="external id")
    correlation: float = _NAN
    dims: Raw = field(default=_NOTHING, name="Input Dims")
    old_dims: Raw = field(default=_NOTHING, name="Input dims")
    types: Raw = field(default=_NOTHING, name="Input type")
    grid: tuple[int | str, ...] | int | str | None = None
    block: tuple[int | str, ...] | int | str | None = None
    in_use: float = field(default=_NAN, name="Total Allocated")
    held: float = field(default=_NAN, name="Total Reserved")
    device_type: int = field(default=0, name="Device Type")
    device: int = field(default=-1, name="Device Id")


class _TorchEvent(Struct, gc=False):
    ph: str = ""
    cat: str | None = ""
    name: str = ""
    pid: int | str | None = 0
    tid: int | str | None = 0
    ts: Raw = _NOTHING  # Read as a Decimal, since it carries nanoseconds that a float loses.
    dur: Raw = _NOTHING
    args: Raw = _NOTHING  # Decoded only for the events that are used: users add events with any arguments.


_TORCH_ROLES: dict[str | None, Role] = {
    **dict.fromkeys(["cpu_op", "Operator"], Role.NODE),
    **dict.fromkeys(["kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"], Role.KERNEL),
    **dict.fromkeys(["cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime", "xpu_driver"], Role.LAUNCH),
    **dict.fromkeys(["mtia_runtime", "privateuse1_runtime", "privateuse1_driver"], Role.LAUNCH),
}
_NO_TORCH_ARGS = _TorchArgs()
_BEFORE_KINETO = "CPU functions"  # The "pid" of operators, which had no category.
_THREE_DECIMALS = re.compile(rb"\[(?:[1-9]\d*\.\d{3}[,\]])++")
_EXACT = Context(prec=40)


class PyTorch(Decoder):
    dialect = PYTORCH

    _json = msgspec.json.Decoder(list[_TorchEvent])
    _args = msgspec.json.Decoder(list[_TorchArgs | None], strict=False)
    _times = msgspec.json.Decoder(list[Decimal], strict=False)
    _durations = msgspec.json.Decoder(list[float | None], strict=False)

    def decode(self, array_of_events: bytes) -> Batch:
        everything = self._json.decode(array_of_events)
        events = [
            e
            for e in everything
            if e.cat in _TORCH_ROLES or e.name.startswith(("ProfilerStep#", "[memory]")) or e.pid == _BEFORE_KINETO
        ]
        args = [a or _NO_TORCH_ARGS for a in self._args.decode(_joined([e.args for e in events]))]
        starts = self._nanoseconds(_joined([e.ts for e in events]))
        durations = self._durations.decode(_joined([e.dur for e in events]))
        keys = [
            (e.ph, e.cat, e.name, e.pid, e.tid, a.device if a.device_type else None, a.block, a.grid)
            for e, a in zip(events, args, strict=True)
        ]
        inputs = [() if a.dims is a.old_dims else (bytes(a.dims), bytes(a.old_dims), bytes(a.types)) for a in args]
        columns = {
            "kind": self._kinds.numbers(keys),
            "shape": self._shapes.numbers(inputs),
            "start": starts,
            "dur": _column("d", [_NAN if dur is None else dur for dur in durations]),
            "external": _column("d", [a.external if a.external > 0 else a.old_external for a in args]),
            "correlation": _column("d", [a.correlation for a in args]),
            "in_use": _column("f", [a.in_use for a in args]),
            "held": _column("f", [a.held for a in args]),
        }
        kinds = [self._kind(*key) for key in self._kinds.take_new()]
        shapes = [self._shape(*raw) if raw else UNKNOWN for raw in self._shapes.take_new()]
        return Batch(len(everything), columns, kinds, shapes)

    def _nanoseconds(self, times: bytes) -> array:
        try:
            if _THREE_DECIMALS.fullmatch(times):  # As Kineto writes them, and three times as fast.
                return _column("q", msgspec.json.decode(times.replace(b".", b"")))
            return _column("q", [int(ts.scaleb(3, _EXACT)) for ts in self._times.decode(times)])
        except (ArithmeticError, ValueError, struct.error) as error:
            raise msgspec.ValidationError("Expected a time in microseconds - at `$.ts`") from error

    @staticmethod
    def _kind(ph: str, cat: str, name: str, pid: Any, tid: Any, device: int | None, block: Any, grid: Any) -> Kind:
        if name == "[memory]":
            return Kind(Role.MEMORY, provider="CPU" if device is None else f"device {device}")
        role = _TORCH_ROLES.get(cat, Role.NODE if pid == _BEFORE_KINETO else Role.OTHER)
        if name.startswith("ProfilerStep#") and cat != "gpu_user_annotation":
            role = Role.RUN
        if role is Role.KERNEL and ph == "X":
            return Kind(role, name, dimensions=_dimensions(block, grid))
        return Kind(role if ph == "X" else Role.OTHER, name, f"{pid}/{tid}", name, PYTORCH)

    @staticmethod
    def _shape(dims: bytes, old_dims: bytes, types: bytes) -> str:
        """The tensors among an operator's arguments, as `float(8x8),long int(2)`."""
        inputs, dtypes = _loose(old_dims if dims == b"null" else dims), _loose(types)
        if not isinstance(inputs, list):
            return UNKNOWN
        if not isinstance(dtypes, list) or len(dtypes) != len(inputs):
            return ",".join(f"({_sizes(sizes)})" for sizes in inputs if sizes)
        tensors = [pair for pair in zip(dtypes, inputs, strict=True) if pair[0] not in ("", "Scalar", "ScalarList")]
        return ",".join(f"{dtype}({_sizes(sizes)})" for dtype, sizes in tensors)


def _joined(values: list[Any]) -> bytes:
    return b"[%b]" % b",".join(values)


def _loose(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (msgspec.DecodeError, UnicodeError):
        return None


def _sizes(sizes: Any) -> str:
    if not isinstance(sizes, list | tuple):
        return str(sizes)
    if sizes and isinstance(sizes[0], list):  # A list of tensors.
        return ",".join(map(_sizes, sizes))
    return "x".join(map(str, sizes))


def _dimensions(block: Any, grid: Any) -> str:
    return f"b{_sizes(block or [-1, -1, -1])},g{_sizes(grid or [-1, -1, -1])}"
