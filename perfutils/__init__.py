"""Read benchmark results and profiles, and say what they mean.

Names are imported on first use, so that `perfutils --help` loads no pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from perfutils.errors import InputError

if TYPE_CHECKING:
    from perfutils import stats
    from perfutils.profiles import read_profile
    from perfutils.services.kusto import query_kusto
    from perfutils.sources import read_options, read_results, read_runs
    from perfutils.sources.git import commits_between, with_commits
    from perfutils.sources.policy import read_policy
    from perfutils.sources.sides import read_sides
    from perfutils.stats.changepoints import find_change_points
    from perfutils.stats.stability import assess_stability
    from perfutils.stores import open_store

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "assess_stability",
    "commits_between",
    "find_change_points",
    "open_store",
    "query_kusto",
    "read_options",
    "read_policy",
    "read_profile",
    "read_results",
    "read_runs",
    "read_sides",
    "stats",
    "with_commits",
]

_HOMES = {
    "assess_stability": "stats.stability",
    "commits_between": "sources.git",
    "find_change_points": "stats.changepoints",
    "open_store": "stores",
    "query_kusto": "services.kusto",
    "read_options": "sources",
    "read_policy": "sources.policy",
    "read_profile": "profiles",
    "read_results": "sources",
    "read_runs": "sources",
    "read_sides": "sources.sides",
    "with_commits": "sources.git",
}


def __getattr__(name: str) -> Any:
    if name == "stats":
        return import_module("perfutils.stats")
    if name not in _HOMES:
        raise AttributeError(f"module 'perfutils' has no attribute {name!r}")
    return getattr(import_module(f"perfutils.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
