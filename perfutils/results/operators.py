"""Operator times. A table keeps them as the metric `op_time` with the tag `op`, beside their benchmark's results."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from perfutils.results.columns import map_text
from perfutils.results.tags import decode_tags, encode_tags

OPERATOR_METRIC, OPERATOR_TAG = "op_time", "op"


def is_operator_time(table: pd.DataFrame) -> pd.Series:
    return table["metric"] == OPERATOR_METRIC


def without_operators(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a results or runs table that are about a benchmark as a whole."""
    operators = is_operator_time(table)
    return table[~operators].reset_index(drop=True) if operators.any() else table


def operator_times(runs: pd.DataFrame) -> pd.DataFrame:
    """The `op_time` rows of a results or runs table, with the operator moved from `tags` to a new column `op`.

    They then have the identity of the benchmark that they belong to. The other columns are those of `runs`.
    """
    rows = runs[is_operator_time(runs) & np.isfinite(runs["value"])]
    if "op" in rows:
        return rows
    ops = map_text(rows["tags"], lambda text: decode_tags(text).get(OPERATOR_TAG, ""))
    return rows.assign(tags=benchmark_tags(rows), op=ops)[ops != ""]


def operator_rows(run: pd.DataFrame, milliseconds: Mapping[str, float]) -> pd.DataFrame:
    """The rows that keep each operator's time with a run, given one row of that run's results."""
    tags = [encode_tags(decode_tags(run["tags"].iloc[0]) | {OPERATOR_TAG: op}) for op in milliseconds]
    rows = run.iloc[[0] * len(tags)].reset_index(drop=True)
    times = np.array(list(milliseconds.values()), float)
    return rows.assign(tags=pd.array(tags, "str"), metric=OPERATOR_METRIC, unit="ms", value=times, sample=0, error="")


def benchmark_tags(table: pd.DataFrame) -> pd.Series:
    """Each row's tags without the operator, which are those of its benchmark."""
    bare = map_text(table["tags"], lambda text: encode_tags(decode_tags(text) | {OPERATOR_TAG: None}))
    return bare.where(is_operator_time(table), table["tags"])
