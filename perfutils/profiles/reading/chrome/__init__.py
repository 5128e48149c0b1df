"""Chrome's trace format, which ONNX Runtime and PyTorch write.

A file is cut into `blocks`, which `workers` decode by its dialect, and `stream` deals with whatever is not valid.
Workers import this package, so it loads the rest only when it is called.
"""

import re
from typing import TYPE_CHECKING

from perfutils.profiles.reading.events import Input

if TYPE_CHECKING:
    from perfutils.profiles.trace import Trace

_EVENTS = re.compile(rb'\s*(?:\{.*?"traceEvents"\s*:|\[\s*\{[^\]]*?"(?:ph|cat)"\s*:)', re.DOTALL)


def read(file: Input) -> "Trace | None":
    return read_trace(file) if _EVENTS.match(file.head) else None


def read_trace(file: Input) -> "Trace":
    """Read any file as a Chrome trace, or say why it is none."""
    from perfutils.profiles.reading.chrome.stream import read_events

    events = read_events(file)
    from perfutils.profiles.reading.timeline.assemble import assemble  # Only now: workers start before pandas loads.

    return assemble(events)
