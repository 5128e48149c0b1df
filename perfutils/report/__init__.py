"""What a notebook calls to present its analysis: the `Report`, and the `charts` and `findings` that go in it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from perfutils.report.finding import Finding

if TYPE_CHECKING:
    from perfutils.report import charts, findings
    from perfutils.report.core import Report

__all__ = ["Finding", "Report", "charts", "findings"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the runner can use this package's small modules without pandas."""
    if name == "Report":
        return import_module("perfutils.report.core").Report
    if name in __all__:
        return import_module(f"perfutils.report.{name}")
    raise AttributeError(f"module 'perfutils.report' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
