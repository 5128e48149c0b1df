"""The columns of the two tables, and a quick way to group rows by them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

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

_BLOCK = 1 << 16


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


def reordered(frame: pd.DataFrame, order: np.ndarray) -> pd.DataFrame:
    """All of a frame's rows in another order, numbered from 0. A constant column is not copied."""
    if (np.diff(order) > 0).all():
        return frame.reset_index(drop=True)
    cells = {
        name: column.array if _is_constant(column.array) else column.array.take(order) for name, column in frame.items()
    }
    return pd.DataFrame(cells, copy=False)


def first_rows(ids: np.ndarray) -> np.ndarray:
    """The position of each group's first row, given the result of `group_ids`."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(ids), prepend=-1))


def copy_numbers(ids: np.ndarray) -> np.ndarray:
    """Each row's number, from 0, among the rows of its group, given the result of `group_ids`."""
    if ids.max(initial=-1) + 1 == len(ids):
        return np.zeros(len(ids), dtype=np.int64)
    return pd.Series(ids).groupby(ids, sort=False).cumcount().to_numpy()


def as_strings(column: pd.Series) -> pd.Series:
    """A column as strings, made with no Python object for each row. A constant categorical takes no room."""
    if not isinstance(column.dtype, pd.CategoricalDtype) or column.hasnans:
        return column.astype("str")
    names = column.cat.categories.astype("str").array
    if len(names) == 1 and len(column) > _BLOCK:
        block = pa.repeat(pa.scalar(names[0], pa.large_string()), _BLOCK)
        cells = pd.array(pa.chunked_array([block] * -(-len(column) // _BLOCK))[: len(column)], "str")
    else:
        cells = names.take(column.cat.codes)
    return pd.Series(cells, column.index, name=column.name, copy=False)


def as_objects(column: pd.Series) -> np.ndarray:
    """A text column as an array in which equal texts are one object."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return distinct.to_numpy(object)[codes]


def map_text(column: pd.Series, function: Callable[[str], str]) -> pd.Series:
    """`column` with `function` applied, once to each distinct text."""
    codes, distinct = pd.factorize(column)
    before = distinct.tolist()
    after = [function(text) for text in before]
    if after == before:
        return column
    return pd.Series(pd.array(after, dtype="str").take(codes), index=column.index, name=column.name)
