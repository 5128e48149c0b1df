"""Read ONNX Runtime profiles and PyTorch traces, and say where their time goes.

A file becomes blocks (`blocks`), the blocks become arrays of events (`dialects`, `repair`, `workers`, `events`), and
the events become runs, nodes and kernels (`trace`). `Profile` answers questions about those.

Names are imported on first use, so that a worker process starts without numpy or pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfutils.profiles.diff import ProfileDiff
    from perfutils.profiles.profile import Profile
    from perfutils.profiles.read import read_profile

__all__ = ["Profile", "ProfileDiff", "read_profile"]

_HOMES = {"Profile": "profile", "ProfileDiff": "diff", "read_profile": "read"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
