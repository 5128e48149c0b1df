"""`read_profile`: from files to a `Profile`."""

import csv
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from perfutils.errors import InputError
from perfutils.files import Source, expand, open_binary
from perfutils.notes import collect, warn
from perfutils.profiles.reading import chrome
from perfutils.profiles.reading.events import Input, TooManyEvents

if TYPE_CHECKING:
    import pandas as pd

    from perfutils.profiles.analysis.profile import Profile
    from perfutils.profiles.trace import Trace

MAX_EVENTS = 20_000_000

READERS = ["chrome", "nsight", "executorch", "tensorrt", "tflite", "openvino"]
"""Modules of this package, tried in order. Each has `read(file: Input)`, which returns None for a file that is not its
own, and else a `Trace`; or, for a file that only describes another's nodes, a frame for `Trace.described`."""


def read_profile(
    *paths: Source | Iterable[Source], max_events: int = MAX_EVENTS, demangler: str = "c++filt"
) -> "Profile":
    """Read profiles of ONNX Runtime, PyTorch, Nsight Systems, TensorRT, ExecuTorch, TFLite or OpenVINO.

    `paths` are files (gzipped or not), folders or globs. Files with different ranks are one job, and a rank's files are
    its runs, in the order given. The first run of an ONNX Runtime or ExecuTorch session is its warm-up, and does not
    count until `Profile.select(start=0)`. `demangler` is the program that makes kernels' C++ names readable.
    """
    if max_events < 1:
        raise InputError(f"--max-events is {max_events}, and must be at least 1.")
    found = expand(*paths)
    if not found:
        raise InputError("no profile was named. Pass a file written by ONNX Runtime's or PyTorch's profiler.")
    traces, details, total = [], [], 0
    for path, named in found:
        try:
            content = _read(file := Input(path, _head(path), max_events, total))
            if hasattr(content, "columns"):
                details.append(content)
                continue
            file.check_events(events := int(content.files["events"].sum()))
            traces.append(content)
            total += events
        except InputError as error:
            if named or len(found) == 1 or isinstance(error, TooManyEvents):
                raise
            warn(f"Skipped {error}")
    if not traces and details:
        raise InputError(f"{found[0].path}: describes a model's nodes, but has no times. Pass its profile as well.")
    if not traces:
        raise InputError(f"none of the {len(found)} files found is a usable profile. Name one, to see why.")
    from perfutils.profiles.analysis.profile import Profile
    from perfutils.profiles.trace import join

    trace = join(traces)
    for frame in details:
        trace = trace.described(frame)
    return Profile(trace, demangler=demangler)


def _read(file: Input) -> "Trace | pd.DataFrame":
    for name in READERS if file.head else ():
        try:
            if (content := import_module(f"{__package__}.{name}").read(file)) is not None:
                return content
        except InputError:
            raise
        except (ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError, csv.Error) as error:
            if name == "chrome":  # It checks its own input, so this is a fault of ours.
                raise
            raise InputError(
                f"{file.path}: is damaged ({str(error)[:100]}). Check that it is as its tool wrote it."
            ) from error
    return chrome.read_trace(file)


def _head(path: Path) -> bytes:
    if not path.is_file():  # A pipe can be read only once.
        return b""
    with collect(), open_binary(path) as file:  # The reader will hear of any fault itself.
        return file.read(1 << 16)
