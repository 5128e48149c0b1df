"""Sums over the categorical columns of a table with millions of rows, in little time and memory."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest

_DENSE = 1 << 22  # Up to this many possible groups, counting into a plain array beats hashing.


def rows_where(table: pd.DataFrame, wanted: np.ndarray) -> pd.DataFrame:
    """`table[wanted]`, but sharing the table's memory where those rows are neighbours, as they mostly are."""
    first = int(wanted.argmax()) if len(wanted) else 0
    rows = slice(first, first + np.count_nonzero(wanted))
    return table.iloc[rows] if wanted[rows].all() else table[wanted]


def totals(table: pd.DataFrame, by: str | Sequence[str], column: str, name: str) -> pd.DataFrame:
    """A row for each group, sorted by `by`: the sum of `column` as `name`, and the `count` of rows."""
    by = [by] if isinstance(by, str) else list(by)
    choices = [key for key in table if key == "run" or isinstance(table[key].dtype, pd.CategoricalDtype)]
    for key in by:
        if key not in choices:
            raise InputError(f"cannot group by {key!r}.{suggest(key, choices)} The choices: {', '.join(choices)}.")
    group, size = np.zeros(len(table), np.int64), 1
    for key in by:
        codes = table[key].to_numpy() + 1 if key == "run" else table[key].array.codes
        width = int(codes.max(initial=0)) + 1
        group *= width
        group += codes
        if (size := size * width) > _DENSE:
            group, distinct = pd.factorize(group, sort=True)
            size = len(distinct)
    counts = np.bincount(group, minlength=size)
    used = np.flatnonzero(counts)
    sums = np.bincount(group, table[column].to_numpy(), size)[used]
    example = np.empty(size, np.int64)
    example[group] = np.arange(len(table))
    keys = table[by].iloc[example[used]].reset_index(drop=True)
    keys = keys.astype({key: "str" for key in by if key != "run"})
    return keys.assign(**{name: sums.round(3), "count": counts[used]})


def ranked(
    table: pd.DataFrame, by: str | Sequence[str], column: str, name: str, runs: int, count: int | None
) -> pd.DataFrame:
    """`totals` with the largest first, each with its share of them all and its means over runs and calls."""
    if count is not None and count < 0:
        raise InputError(f"--count is {count}, and cannot be negative.")
    sums = totals(table, by, column, name)
    total, in_runs = sums[name].sum(), sums[name]
    if (outside := table["run"] < 0).any():
        in_runs = totals(table.assign(**{column: table[column].mask(outside, 0)}), by, column, name)[name]
    top = sums.sort_values(name, ascending=False, kind="stable").iloc[:count]
    top.insert(top.columns.get_loc(name) + 1, "pct", 100 * (top[name] / total) if total else 0.0)
    means = {"per_run_us": in_runs[top.index] / runs, "per_call_us": top[name] / top["count"]}
    return top.assign(cumulative_pct=top["pct"].cumsum(), **means).reset_index(drop=True)
