"""The columns of the two tables, and a quick way to group rows by them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

IDENTITY = ["benchmark", "backend", "device", "os", "pool", "tags"]
SERIES = [*IDENTITY, "metric"]
ROW_KEY = [*SERIES, "run", "commit", "time", "sample"]
COLUMNS = [
    *IDENTITY,
    *("context", "metric", "unit", "value", "run", "sample"),
    *("time", "commit", "commit_time", "branch", "error", "source"),
]
TIME_COLUMNS = ["time", "commit_time"]
TEXT_COLUMNS = [name for name in COLUMNS if name not in ("value", "sample", *TIME_COLUMNS)]
TIME_DTYPE = "datetime64[us, UTC]"
BRANCH_PREFIX = "refs/heads/"  # CI systems give a branch with or without it, so it is dropped.

RUN_KEY = [*SERIES, "unit", "run", "commit"]
RUN_COLUMNS = [
    *SERIES,
    *("unit", "run", "time", "commit", "commit_time", "branch", "context", "source"),
    *("value", "samples", "min", "max", "error"),
]


def group_ids(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """A number per row, equal where `columns` are, counting from 0 in order of first appearance. Nulls are equal."""
    ids, span = np.zeros(len(frame), dtype=np.int64), 1
    for name in columns:
        if _is_constant(frame[name].array):
            continue
        codes, distinct = pd.factorize(frame[name])
        size = len(distinct) + 1  # Nulls have code -1.
        if span * size >= 2**62:
            ids, seen = pd.factorize(ids)
            span = len(seen)
        ids *= size
        ids += codes
        span *= size
        if span >= len(ids) and np.diff(np.sort(ids)).all():  # Every row differs, whatever the other columns hold.
            return np.arange(len(ids))
    return pd.factorize(ids)[0]


def _is_constant(cells: Any) -> bool:
    """Most labels of a large table are, and comparing is several times quicker than hashing."""
    return len(cells) > 1000 and cells.dtype == "str" and all((one == cells[0]).all() for one in (cells[-99:], cells))


def first_rows(ids: np.ndarray) -> np.ndarray:
    """The position of each group's first row, given the result of `group_ids`."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(ids), prepend=-1))


def copy_numbers(ids: np.ndarray) -> np.ndarray:
    """Each row's number, from 0, among the rows of its group, given the result of `group_ids`."""
    if ids.max(initial=-1) + 1 == len(ids):
        return np.zeros(len(ids), dtype=np.int64)
    return pd.Series(ids).groupby(ids, sort=False).cumcount().to_numpy()


def map_text(column: pd.Series, function: Callable[[str], str]) -> pd.Series:
    """`column` with `function` applied, once to each distinct text."""
    codes, distinct = pd.factorize(column)
    before = distinct.tolist()
    after = [function(text) for text in before]
    if after == before:
        return column
    return pd.Series(pd.array(after, dtype="str").take(codes), index=column.index, name=column.name)
