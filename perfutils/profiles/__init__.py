"""Read profiles and traces, and say where their time goes.

`reading` turns files into a `Trace`, and `analysis` answers questions about it.
Names are imported on first use, so that a worker process starts without numpy or pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfutils.profiles.analysis.diff import ProfileDiff
    from perfutils.profiles.analysis.profile import Profile
    from perfutils.profiles.analysis.roofline import find_roof, operator_work, roofline
    from perfutils.profiles.reading.read import read_profile

__all__ = ["Profile", "ProfileDiff", "find_roof", "operator_work", "read_profile", "roofline"]

_HOMES = {"Profile": "analysis.profile", "ProfileDiff": "analysis.diff", "read_profile": "reading.read"}
_HOMES |= dict.fromkeys(["find_roof", "operator_work", "roofline"], "analysis.roofline")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
