"""The results table: one row is one sample. Every reader returns it, every store keeps it."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note, warn
from perfutils.results.columns import (
    BRANCH_PREFIX,
    COLUMNS,
    ROW_KEY,
    SERIES,
    TEXT_COLUMNS,
    TIME_COLUMNS,
    TIME_DTYPE,
    copy_numbers,
    first_rows,
    group_ids,
    map_text,
)
from perfutils.results.ids import MADE_ID, run_ids
from perfutils.results.plain.convert import read_frame
from perfutils.results.plain.frames import flat
from perfutils.results.plain.table import Options
from perfutils.results.tags import as_text, encode_tags, tidy_tags
from perfutils.results.units import conversion, rescale, split_unit
from perfutils.words import listing

_MOST_BY_CHANCE = 4  # A file that shares more values than this with another is surely its copy.


def results_table(
    rows: pd.DataFrame | Iterable[Mapping[str, Any]] = (), options: Options | None = None
) -> pd.DataFrame:
    """A valid results table from any DataFrame, or from dicts with some of its columns. A valid one comes back equal.

    A frame is read as its CSV file would be, index included, unless it has `metric` or `error` and only this table's
    columns. Those are taken as they are: missing text is "", and `tags` and `context` may be dicts. A unit in brackets
    moves from `metric` to `unit`; times become ms and sizes MiB. A row with an `error` has no value. A row with no
    `run` is a run of its own, and rows with no `sample` are numbered from 0 within their series, run, commit and time.
    """
    if not isinstance(rows, pd.DataFrame | pd.Series):
        given = pd.DataFrame(list(rows), dtype=object)
    elif set(COLUMNS) < set((given := flat(rows)).columns):
        note(f"Of the results table's columns, did not use {listing(given.columns.difference(COLUMNS), 10)}.")
        given = given[COLUMNS]
    elif not len(given):
        given = pd.DataFrame()
    elif not (
        set(given.columns) <= set(COLUMNS) and ("metric" in given or ("error" in given and "value" not in given))
    ):
        given = read_frame(given, options or Options())
    _check_columns(given)
    blank = pd.Series(pd.array([""], dtype="str").repeat(len(given)))  # Its copies share their memory.
    columns = {name: _text(given[name]) if name in given else blank.copy() for name in TEXT_COLUMNS}
    columns |= {name: _times(given, name) for name in TIME_COLUMNS}
    columns |= {name: _numbers(given, name) for name in ("value", "sample")}
    table = pd.DataFrame({name: columns[name] for name in COLUMNS}, copy=False)
    for name in ("tags", "context"):
        table[name] = map_text(table[name], tidy_tags)
    if "branch" in given:
        table["branch"] = map_text(table["branch"], lambda name: name.removeprefix(BRANCH_PREFIX))
    _convert_units(table)
    failed = table["error"] != ""
    if (nameless := (table["metric"] == "") & ~failed).any():
        raise InputError(f"results, row {nameless.idxmax()}: it has neither a metric nor an error. Give it one.")
    table["value"] = table["value"].mask(failed)
    _name_runs(table)
    _number_samples(table)
    return table


def drop_duplicates(results: pd.DataFrame) -> pd.DataFrame:
    """`results` with only the first copy of each row, as told by ROW_KEY. Warns if a dropped copy's value differs."""
    ids = group_ids(results, ROW_KEY)
    first = first_rows(ids)
    if len(first) == len(results):
        return results
    values = results["value"].to_numpy()
    kept = values[first[ids]]
    differs = np.flatnonzero((values != kept) & ~(np.isnan(values) & np.isnan(kept)))
    if len(differs):
        row = results.iloc[differs[0]]
        warn(
            f"{len(differs):,} of the rows repeat a sample with a different value, and the first copy was kept. "
            f"For example {row['benchmark']}, {row['metric'] or 'failure'}, run {row['run']}: kept "
            f"{float(kept[differs[0]])!r}, dropped {float(row['value'])!r} from {row['source'] or 'a later row'}. "
            "Give separate runs separate ids."
        )
    if copies := len(results) - len(first) - len(differs):
        note(f"{copies:,} of the rows were second copies of a sample, and count once.")
        _warn_of_lookalikes(results, first[ids])
    return results.take(first).reset_index(drop=True)


def sample_numbers(table: pd.DataFrame, *within: str) -> np.ndarray:
    """Each row's number, from 0, among those that share its series, run, commit, time and the columns `within`."""
    return copy_numbers(group_ids(table, [*ROW_KEY[:-1], *within]))


def _warn_of_lookalikes(results: pd.DataFrame, originals: np.ndarray) -> None:
    """With no time and no id, a run that happens to give the same values cannot be told from a copy."""
    rows = np.flatnonzero((originals != np.arange(len(results))) & results["time"].isna().to_numpy())
    copies = (
        results[["run", "source", "value"]].take(rows).assign(original=results["source"].array.take(originals[rows]))
    )
    copies = copies[(copies["source"] != copies["original"]) & copies["run"].str.fullmatch(MADE_ID)]
    copies = copies[copies.groupby("source")["value"].transform("size") <= _MOST_BY_CHANCE]
    if len(copies):
        warn(
            f"{listing(copies['source'].unique())}: has the same values as {listing(copies['original'].unique())} "
            "and no time, so it counts as a copy. If these are separate runs, join them in one file."
        )


def _check_columns(given: pd.DataFrame) -> None:
    for name in given.columns:
        if name not in COLUMNS:
            hint = suggest(str(name), COLUMNS) or " Put settings in tags, and anything else in context."
            raise InputError(f"a results table has no column {name!r}.{hint}")
    if given.columns.has_duplicates:
        raise InputError(f"results: column {given.columns[given.columns.duplicated()][0]!r} occurs twice. Drop one.")
    if len(given) and "value" not in given and "error" not in given:
        raise InputError("results need a value column, or an error column for failures.")


def _text(column: pd.Series) -> pd.Series:
    if column.dtype != "str":
        column = column.astype(object)
        if pd.api.types.infer_dtype(column) not in ("string", "empty"):
            column = column.map(lambda v: encode_tags(v) if isinstance(v, Mapping) else as_text(v), na_action="ignore")
        column = column.astype("str")
    return column.fillna("") if column.hasnans else column


def _times(given: pd.DataFrame, name: str) -> pd.Series:
    if name not in given or given[name].isna().all():
        return pd.Series(pd.NaT, index=given.index, dtype=TIME_DTYPE)
    column = given[name]
    if column.dtype != TIME_DTYPE:
        text = column if pd.api.types.is_datetime64_any_dtype(column) else column.astype("str")
        times = pd.to_datetime(text, utc=True, format="ISO8601", errors="coerce")
        _refuse(column, column.notna() & (column != "") & times.isna(), "a time such as 2025-06-01T14:30:00Z")
        column = times.astype(TIME_DTYPE)
    return column


def _numbers(given: pd.DataFrame, name: str) -> pd.Series:
    if name not in given:
        return pd.Series(np.nan, index=given.index)
    column = given[name]
    if name == "sample" and column.dtype == "int64":
        return column
    try:
        return column.where(column.notna(), np.nan).astype("float64") if column.dtype != "float64" else column
    except (TypeError, ValueError, OverflowError):
        _refuse(column, column.notna() & pd.to_numeric(column.astype("str"), errors="coerce").isna(), "a number")
        raise InputError(f"results, column {name!r}: it must hold numbers.") from None


def _refuse(column: pd.Series, bad: pd.Series, wanted: str) -> None:
    if bad.any():
        raise InputError(
            f"results, row {bad.idxmax()}, column {column.name!r}: {column[bad.idxmax()]} is not {wanted}."
        )


def _convert_units(table: pd.DataFrame) -> None:
    ids = group_ids(table, ["metric", "unit"])
    distinct = table[["metric", "unit"]].take(first_rows(ids))
    before = list(zip(distinct["metric"].tolist(), distinct["unit"].tolist(), strict=True))
    after = []
    for metric, unit in before:
        name, named_unit = split_unit(metric)
        if unit and conversion(unit) != conversion(named_unit):
            name = metric
        after.append((name, *conversion(unit or named_unit)))
    if [row[:2] for row in after] != before:
        metrics, units, times, over = zip(*after, strict=True)
        if list(metrics) != [row[0] for row in before]:
            table["metric"] = pd.array(metrics, dtype="str").take(ids)
        table["unit"] = pd.array(units, dtype="str").take(ids)
        values, rows = table["value"].to_numpy(copy=True), np.flatnonzero(np.not_equal(times, over)[ids])
        values[rows] = rescale(values[rows], np.array(times)[ids[rows]], np.array(over)[ids[rows]])
        table["value"] = values


def _name_runs(table: pd.DataFrame) -> None:
    if (unnamed := table["run"] == "").any():
        rows = table.loc[unnamed]
        labels = [rows[name].tolist() for name in (*SERIES, "unit", "commit", "error")]
        times = rows["time"].array.asi8.tolist()
        table.loc[unnamed, "run"] = run_ids(zip(*labels, times, map(repr, rows["value"].tolist()), strict=True)).array


def _number_samples(table: pd.DataFrame) -> None:
    samples = table["sample"]
    if samples.hasnans:
        samples = samples.mask(samples.isna(), sample_numbers(table))
    if samples.dtype != "int64":
        _refuse(samples, ~(samples.abs() < 2**63) | (samples != samples.round()), "a whole number")
    table["sample"] = samples.astype("int64")
