"""A candidate against its baseline: `pair_runs` lines their runs up, and the rest read its table."""

from perfutils.stats.compare.pairs import compare_context, compare_failures, pair_runs, unpaired_series
from perfutils.stats.compare.verdicts import compare_causes, compare_runs, geometric_means

__all__ = [
    "compare_causes",
    "compare_context",
    "compare_failures",
    "compare_runs",
    "geometric_means",
    "pair_runs",
    "unpaired_series",
]
