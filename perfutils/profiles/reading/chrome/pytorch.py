"""What the events of PyTorch's profiler, Kineto, mean. Only the fields named here are decoded."""

import json
import re
import struct
from array import array
from contextlib import suppress
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from perfutils.profiles.format import UNKNOWN, Format
from perfutils.profiles.reading.chrome.decoder import (
    NAN,
    NOTHING,
    Decoder,
    column,
    dimensions,
    json_or_none,
    sizes_text,
)
from perfutils.profiles.reading.events import Batch, Events, Kind, Role, Signature


class _Args(Struct, gc=False, frozen=True):
    external: float = field(default=NAN, name="External id")
    old_external: float = field(default=NAN, name="external id")
    correlation: float = NAN
    dims: Raw = field(default=NOTHING, name="Input Dims")
    old_dims: Raw = field(default=NOTHING, name="Input dims")
    types: Raw = field(default=NOTHING, name="Input type")
    values: Raw = field(default=NOTHING, name="Concrete Inputs")
    grid: tuple[int | str, ...] | int | str | None = None
    block: tuple[int | str, ...] | int | str | None = None
    device: int | str | None = None
    stream: int | str | None = None
    collective: str = field(default="", name="Collective name")
    group: int | str = field(default="", name="Process Group Name")
    in_use: float = field(default=NAN, name="Total Allocated")
    held: float = field(default=NAN, name="Total Reserved")
    device_type: int = field(default=0, name="Device Type")
    device_id: int = field(default=-1, name="Device Id")


class _Event(Struct, gc=False):
    ph: str = ""
    cat: str | None = ""
    name: str = ""
    pid: int | str | None = 0
    tid: int | str | None = 0
    ts: Raw = NOTHING  # Read as a Decimal, since it carries nanoseconds that a float loses.
    dur: Raw = NOTHING
    args: Raw = NOTHING  # Decoded only for the categories that we know: users add events with any arguments.


_COPIES = ("gpu_memcpy", "gpu_memset", "Memcpy", "Memset")
_ROLES: dict[str | None, Role] = {
    **dict.fromkeys(["cpu_op", "Operator"], Role.NODE),
    **dict.fromkeys(["kernel", "Kernel", "mtia_ccp_events", *_COPIES], Role.KERNEL),
    **dict.fromkeys(["cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime", "xpu_driver"], Role.CALL),
    **dict.fromkeys(["mtia_runtime", "privateuse1_runtime", "privateuse1_driver"], Role.CALL),
    "user_annotation": Role.ANNOTATION,
}
# These repeat, on the device's row, what the host's events say; or they time the profiler itself.
_REDUNDANT = {"gpu_user_annotation", "cuda_sync", "cuda_event", "Trace", "overhead", "ac2g", "async_gpu", "fwdbwd"}
_MTIA = {"event_wait": "wait", "event_record": "wait", "dma_request": "copy"}
_MODULE, _STEP, _MEMORY = "nn.Module: ", "ProfilerStep#", "[memory]"
_NO_ARGS = _Args()
_BEFORE_KINETO = "CPU functions"  # The "pid" of operators, which had no category.
_THREE_DECIMALS = re.compile(rb"\[(?:[1-9]\d*\.\d{3}[,\]])++")
_WHOLE = re.compile(rb"\[(?:[1-9]\d*[,\]])++")
_EXACT = Context(prec=40)


class PyTorch(Decoder):
    format = Format("PyTorch", eager=True, open_ended=True, run_marker="ProfilerStep")

    _json = msgspec.json.Decoder(list[_Event])
    _args = msgspec.json.Decoder(list[_Args | None], strict=False)
    _times = msgspec.json.Decoder(list[Decimal], strict=False)
    _durations = msgspec.json.Decoder(list[float | None], strict=False)

    def decode(self, array_of_events: bytes) -> Batch:
        everything = self._json.decode(array_of_events)
        events = [e for e in everything if (e.ph == "X" and e.cat not in _REDUNDANT) or e.name == _MEMORY]
        raw = _joined([e.args if e.cat in _ROLES or e.name == _MEMORY else NOTHING for e in events])
        args = [a or _NO_ARGS for a in self._args.decode(raw)]
        starts = self._nanoseconds(_joined([e.ts for e in events]))
        durations = self._durations.decode(_joined([e.dur for e in events]))
        keys = [
            (e.cat, e.name, e.pid, e.tid, a.device_id if a.device_type else a.device, a.stream, a.block, a.grid)
            + ((a.collective, a.group) if a.collective else ())
            for e, a in zip(events, args, strict=True)
        ]
        join = b"\0".join
        inputs = [
            b"" if a.dims is a.old_dims else join((a.dims, a.old_dims, a.types, a.values if _sized(e.name) else b""))
            for e, a in zip(events, args, strict=True)
        ]
        columns = {
            "kind": self._kinds.numbers(keys),
            "shape": self._shapes.numbers(inputs),
            "start": starts,
            "dur": column("d", [NAN if dur is None else dur for dur in durations]),
            "external": column("d", [a.external if a.external > 0 else a.old_external for a in args]),
            "correlation": column("d", [a.correlation for a in args]),
            "in_use": column("f", [a.in_use for a in args]),
            "held": column("f", [a.held for a in args]),
        }
        kinds = [_kind(*key) for key in self._kinds.take_new()]
        shapes = [_signature(*raw.split(b"\0")) if raw else Signature() for raw in self._shapes.take_new()]
        return Batch(len(everything), columns, kinds, shapes)

    def _nanoseconds(self, times: bytes) -> array:
        try:
            if _THREE_DECIMALS.fullmatch(times):  # As Kineto writes them, and three times as fast.
                return column("q", msgspec.json.decode(times.replace(b".", b"")))
            if _WHOLE.fullmatch(times):  # As it did until 2024.
                return column("q", [1000 * time for time in msgspec.json.decode(times)])
            return column("q", [int(ts.scaleb(3, _EXACT)) for ts in self._times.decode(times)])
        except (ArithmeticError, ValueError, struct.error) as error:
            raise msgspec.ValidationError("Expected a time in microseconds - at `$.ts`") from error


def read_properties(events: Events, text: bytes) -> None:
    """Take the rank, the devices' names and the clock's origin from `text`, the JSON around the list of events."""

    def value(key: bytes, opening: bytes) -> Any:
        if found := re.search(rb'"%b"\s*:\s*(?=%b)' % (key, opening), text):
            with suppress(ValueError, RecursionError):
                return json.JSONDecoder(strict=False).raw_decode(text[found.end() :].decode("utf-8", "replace"))[0]
        return None

    job = value(b"distributedInfo", rb"\{") or {}
    numbers = [str(job.get(key)) for key in ("rank", "world_size")]
    events.rank, events.world_size = (int(n) if re.fullmatch("[0-9]{1,9}", n) else 0 for n in numbers)
    devices = [device for device in value(b"deviceProperties", rb"\[") or [] if isinstance(device, dict)]
    events.device_names = {str(device.get("id", n)): str(device.get("name", "")) for n, device in enumerate(devices)}


def _kind(cat: str, name: str, pid: Any, tid: Any, device: Any, stream: Any, block: Any, grid: Any, *job: Any) -> Kind:
    thread = f"{pid}/{tid}"
    if name == _MEMORY:
        return Kind(Role.MEMORY, provider="CPU" if device is None else f"device {device}")
    if name.startswith(_STEP):
        return Kind(Role.RUN, name, thread)
    if cat == "python_function":
        return Kind(Role.MODULE if name.startswith(_MODULE) else Role.PYTHON, name.removeprefix(_MODULE), thread)
    role = _ROLES.get(cat, Role.NODE if pid == _BEFORE_KINETO else Role.UNREAD)
    if role is Role.UNREAD:
        return Kind(role, cat or "(none)", device=str(pid))
    if role is not Role.KERNEL:
        return Kind(role, name, thread, name, PyTorch.format.name, device=str(pid))
    place = str(pid if device is None else device), str(tid if stream is None else stream)
    activity = "copy" if cat in _COPIES else _MTIA.get(name, "") if cat == "mtia_ccp_events" else ""
    return Kind(role, name, "", "", "", "", dimensions(block, grid), *place, activity, *map(str, job))


@lru_cache(1 << 12)
def _sized(op: str) -> bool:
    """Whether an operator's work depends on arguments that are no tensors, such as a stride or a causal mask."""
    return "convolution" in op or "attention" in op


def _signature(dims: bytes, old_dims: bytes, types: bytes, values: bytes) -> Signature:
    """The tensors among an operator's arguments, as `float(8x8),long int(2)`."""
    inputs, dtypes = json_or_none(old_dims if dims == b"null" else dims), json_or_none(types)
    if not isinstance(inputs, list):
        return Signature()
    if not isinstance(dtypes, list) or len(dtypes) != len(inputs):
        return Signature(",".join(f"({sizes_text(sizes)})" for sizes in inputs if sizes))
    tensors = [pair for pair in zip(dtypes, inputs, strict=True) if pair[0] not in ("", "Scalar", "ScalarList")]
    arguments = json_or_none(values)
    text = ",".join(f"{dtype}({sizes_text(sizes)})" for dtype, sizes in tensors)
    return Signature(text, UNKNOWN, json.dumps(arguments) if isinstance(arguments, list) else "")


def _joined(values: list[Any]) -> bytes:
    return b"[%b]" % b",".join(values)
