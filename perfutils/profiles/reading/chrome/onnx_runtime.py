"""What ONNX Runtime's events mean. Only the fields named here are decoded."""

import re
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw, Struct

from perfutils.profiles.format import UNKNOWN, Format
from perfutils.profiles.names import NODE_SUFFIX
from perfutils.profiles.reading.chrome.decoder import (
    NAN,
    NOTHING,
    Decoder,
    column,
    dimensions,
    json_or_none,
    sizes_text,
)
from perfutils.profiles.reading.events import Batch, Kind, Role, Signature

MARKS = re.compile(rb'"cat"\s*:\s*"(?:Session|Node|Api)"|"(?:block_x|parent_name|ort_\w+)"\s*:')


class _Args(Struct, gc=False, frozen=True):
    op_name: str = ""
    provider: str = ""
    input_type_shape: Raw = NOTHING
    output_type_shape: Raw = NOTHING
    mem_bytes_in_use: float = NAN
    mem_in_use_peak: float = NAN
    mem_arena_held: float = NAN
    parent_name: str = ""  # CUDA and ROCm
    ort_event_name: str = ""  # The CUDA plugin
    ort_op_name: str = ""
    parent_ort_event_name: str = ""  # The OpenVINO plugin
    stream: int | str = ""
    block_x: int | str = -1
    block_y: int | str = -1
    block_z: int | str = -1
    grid_x: int | str = -1
    grid_y: int | str = -1
    grid_z: int | str = -1
    dropped_event_count: int | str = ""


class _Event(Struct, gc=False):
    cat: str = ""
    tid: int | str = 0
    dur: float = NAN
    ts: float = NAN
    name: str = ""
    args: _Args = _Args()


class OnnxRuntime(Decoder):
    format = Format("ONNX Runtime", warms_up=True, run_marker="model_run event", event_limit=1_000_000)

    _json = msgspec.json.Decoder(list[_Event], strict=False)
    _links = attrgetter(*_Args.__struct_fields__[_Args.__struct_fields__.index("parent_name") :])

    def decode(self, array_of_events: bytes) -> Batch:
        events = self._json.decode(array_of_events)
        args, links, join = [event.args for event in events], self._links, b"\0".join
        keys = [
            (e.cat, e.name, e.tid, a.op_name, a.provider)
            if e.cat == "Node"
            else (e.cat, e.name, e.tid, a.op_name, a.provider, *links(a))
            for e, a in zip(events, args, strict=True)
        ]
        columns = {
            "kind": self._kinds.numbers(keys),
            "shape": self._shapes.numbers([join((a.input_type_shape, a.output_type_shape)) for a in args]),
            "start": column("d", [e.ts for e in events]),
            "dur": column("d", [e.dur for e in events]),
            "in_use": column("f", [a.mem_bytes_in_use for a in args]),
            "peak": column("f", [a.mem_in_use_peak for a in args]),
            "held": column("f", [a.mem_arena_held for a in args]),
        }
        kinds = [_kind(*key) for key in self._kinds.take_new()]
        shapes = [Signature(*map(_shape, raw.split(b"\0"))) for raw in self._shapes.take_new()]
        return Batch(len(events), columns, kinds, shapes)


def _kind(cat: str, name: str, tid: int | str, op: str, provider: str, *rest: Any) -> Kind:
    if cat == "Node":
        if not name.endswith(NODE_SUFFIX):  # A fence.
            return Kind(Role.OTHER)
        return Kind(Role.NODE, name.removesuffix(NODE_SUFFIX), str(tid), op or UNKNOWN, provider or UNKNOWN)
    parent, plugin_parent, plugin_op, openvino_parent, stream, *sizes, dropped = rest
    if cat == "Kernel":
        parent = (parent or plugin_parent or openvino_parent).removesuffix(NODE_SUFFIX)
        launch = dimensions(sizes[:3], sizes[3:])
        return Kind(Role.KERNEL, name, "", op or plugin_op, "", parent, launch, "0", str(stream))
    if cat == "Api" and name.count("&") >= 2:
        parent, op, kernel = name.rsplit("&", 2)
        return Kind(Role.QUEUED, kernel, "", op, "", parent, dimensions(None, None), "0")
    if name == "profile_truncated":
        return Kind(Role.CAP, str(dropped))
    if name.startswith("model_loading") or name == "session_initialization":
        return Kind(Role.SETUP, name)
    if cat not in ("Session", "Api", ""):
        return Kind(Role.UNREAD, cat, device=str(tid))
    role = Role.RUN if name == "model_run" else Role.EXECUTOR if name.endswith("Executor::Execute") else Role.OTHER
    return Kind(role, name, str(tid))


@lru_cache(1 << 12)
def _shape(raw: bytes) -> str:
    """`[{"float":[8,8]},{"int64":[2]}]` as `float(8x8),int64(2)`."""
    tensors = json_or_none(raw)
    if isinstance(tensors, str):
        tensors = json_or_none(tensors.encode())
    if not isinstance(tensors, list) or not all(isinstance(tensor, dict) for tensor in tensors):
        return UNKNOWN
    return ",".join(f"{dtype}({sizes_text(sizes)})" for tensor in tensors for dtype, sizes in tensor.items())
