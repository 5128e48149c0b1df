"""The results table (a row per sample) and the runs table (a row per series and run), with what both need."""

from perfutils.results.columns import COLUMNS, IDENTITY, ROW_KEY, SERIES
from perfutils.results.directions import higher_is_better
from perfutils.results.filters import Filters
from perfutils.results.metrics import select_metric
from perfutils.results.names import series_labels
from perfutils.results.runs import runs_table, spread_failures
from perfutils.results.table import drop_duplicates, results_table
from perfutils.results.times import parse_time

__all__ = [
    "COLUMNS",
    "IDENTITY",
    "ROW_KEY",
    "SERIES",
    "Filters",
    "drop_duplicates",
    "higher_is_better",
    "parse_time",
    "results_table",
    "runs_table",
    "select_metric",
    "series_labels",
    "spread_failures",
]
