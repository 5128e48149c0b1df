"""The local store's Parquet files: written in order of series, so that reading one series skips nearly all of them."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from perfutils.errors import InputError
from perfutils.results import COLUMNS, SERIES

_TIME = pa.timestamp("us", "UTC")
_STR = pd.StringDtype("pyarrow", na_value=np.nan)

# Format version 1. Stores outlive releases: any change here needs a new FORMAT_VERSION, and code that reads this one.
SCHEMA = pa.schema(
    pa.field(name, kind, nullable=name in ("time", "commit_time"))
    for name, kind in {
        **dict.fromkeys(("benchmark", "backend", "device", "os", "pool", "tags", "context"), pa.string()),
        **{"metric": pa.string(), "unit": pa.string(), "value": pa.float64(), "run": pa.string(), "sample": pa.int64()},
        **{"time": _TIME, "commit": pa.string(), "commit_time": _TIME},
        **dict.fromkeys(("branch", "error", "source"), pa.string()),
        "imported": _TIME,
        "arrival": pa.int64(),  # Numbers the rows in the order that they came, whatever the machines' clocks say.
    }.items()
)
TEXT = [column.name for column in SCHEMA if column.type == pa.string()]
GROUP_ROWS = 16_384

_WRITING = {
    "compression": "zstd",
    "use_dictionary": [*TEXT, "sample", "time", "commit_time", "imported"],
    "write_statistics": [*SERIES, "run", "commit", "branch", "time", "imported", "arrival"],
    "write_page_checksum": True,
    "store_schema": False,
}

# In memory, text is kept as codes: 10 million rows would otherwise take gigabytes.
_CODED = pa.schema(f.with_type(pa.dictionary(pa.int32(), f.type)) if f.name in TEXT else f for f in SCHEMA)


@dataclass(frozen=True)
class Wanted:
    """The rows to read: the values that some text columns may have, and a period that includes `since` only."""

    allowed: Mapping[str, Iterable[str]] = field(default_factory=dict)
    since: pd.Timestamp | None = None
    until: pd.Timestamp | None = None


def from_frame(results: pd.DataFrame, first_arrival: int) -> pa.Table:
    """A results table as the store's rows, imported now."""
    columns = {name: pa.array(results[name], from_pandas=name != "value") for name in COLUMNS}  # NaN is not null.
    columns |= {name: pc.dictionary_encode(columns[name]) for name in TEXT}
    columns["imported"] = pa.repeat(pa.scalar(pd.Timestamp.now("UTC"), _TIME), len(results))
    columns["arrival"] = pa.array(np.arange(first_arrival, first_arrival + len(results)))
    return pa.table(columns).select(_CODED.names).cast(_CODED)


def to_results(rows: pa.Table) -> pd.DataFrame:
    """The store's rows as a results table."""
    return to_frame((name, rows[name]) for name in COLUMNS)


def to_frame(columns: Iterable[tuple[str, pa.ChunkedArray]]) -> pd.DataFrame:
    """Named columns of the store's types, as a frame."""

    def convert(name: str, column: pa.ChunkedArray) -> np.ndarray | pd.api.extensions.ExtensionArray:
        if name in TEXT:
            return as_text(column)
        return pd.DatetimeIndex(np.array(column), tz="UTC").array if column.type == _TIME else np.array(column)

    return pd.DataFrame({name: convert(name, column) for name, column in columns}, copy=False)


def as_text(column: pa.ChunkedArray) -> pd.api.extensions.ExtensionArray:
    """A coded column as pandas' text."""
    pieces = [chunk.dictionary.cast(pa.large_string()).take(chunk.indices) for chunk in column.chunks]
    return _STR.__from_arrow__(pa.chunked_array(pieces, pa.large_string()))


def write(rows: pa.Table, path: Path) -> None:
    """Write a new file, and see it onto the disk."""
    rows = rows.combine_chunks()
    series = [rows[name].chunk(0) for name in reversed(SERIES)]
    order = np.lexsort([pc.rank(column.dictionary).take(column.indices).to_numpy() for column in series])
    with path.open("xb") as file:
        with pq.ParquetWriter(file, SCHEMA, **_WRITING) as writer:
            for start in range(0, len(rows), GROUP_ROWS):
                writer.write_table(rows.take(order[start : start + GROUP_ROWS]).cast(SCHEMA))
        file.flush()
        os.fsync(file.fileno())


def scan(paths: Iterable[Path], wanted: Wanted | None = None) -> pa.Table:
    """The wanted rows of these files, in order of arrival."""
    search = _Search(wanted or Wanted())
    found = []
    for path in paths:
        try:
            with pa.OSFile(os.fsencode(path)) as file:
                found += search.read(
                    pq.ParquetFile(file, read_dictionary=TEXT, pre_buffer=False, page_checksum_verification=True)
                )
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, MemoryError):
                raise
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
            cause = str(error).partition("\n")[0][:200]
            raise InputError(f"{path}: this file of the store is damaged ({cause}). Restore it from a copy.") from error
    # Files that another tool rewrote may differ in their columns' exact types.
    found = [rows if rows.schema.equals(_CODED) else rows.cast(_CODED) for rows in found]
    rows = pa.concat_tables(found or [_CODED.empty_table()]).combine_chunks()
    return rows.take(np.argsort(rows["arrival"].to_numpy(), kind="stable"))


class _Search:
    """Rules out row groups by their statistics, then by one filtered column after another, and reads the rest."""

    def __init__(self, wanted: Wanted) -> None:
        self._sorted = {
            name: sorted(text.encode("utf-8", "surrogatepass") for text in values)
            for name, values in wanted.allowed.items()
        }
        self._sets = {name: pa.array(values, pa.binary()) for name, values in self._sorted.items()}
        self._columns = list(self._sorted)
        self._since = -(2**63) + 1 if wanted.since is None else pa.scalar(wanted.since, _TIME).value
        self._until = 2**63 - 1 if wanted.until is None else pa.scalar(wanted.until, _TIME).value
        if wanted.since is not None or wanted.until is not None:
            self._columns.insert(0, "time")

    def read(self, file: pq.ParquetFile) -> list[pa.Table]:
        groups = {number: file.metadata.row_group(number) for number in range(file.num_row_groups)}
        for name in self._columns:
            place = file.schema.names.index(name)
            groups = {n: group for n, group in groups.items() if self._may_hold(name, group.column(place).statistics)}
        masks = {number: np.ones(group.num_rows, dtype=bool) for number, group in groups.items() if group.num_rows}
        for name in self._columns:
            if masks:
                passes = self._passes(name, file.read_row_groups(list(masks), [name], use_threads=False)[name])
                ends = np.cumsum([len(mask) for mask in masks.values()])
                for mask, piece in zip(masks.values(), np.split(passes, ends[:-1]), strict=True):
                    mask &= piece
                masks = {number: mask for number, mask in masks.items() if mask.any()}
        if not masks:
            return []
        rows = file.read_row_groups(list(masks), _CODED.names)
        return [rows.take(np.flatnonzero(np.concatenate(list(masks.values())))) if self._columns else rows]

    def _may_hold(self, name: str, statistics: pq.Statistics | None) -> bool:
        if statistics is None or not statistics.has_min_max:
            return True
        if name == "time":
            return statistics.max_raw >= self._since and statistics.min_raw < self._until
        values = self._sorted[name]
        place = bisect_left(values, statistics.min_raw)
        return place < len(values) and values[place] <= statistics.max_raw

    def _passes(self, name: str, column: pa.ChunkedArray) -> np.ndarray:
        if name == "time":
            times = column.cast(_TIME).to_numpy().view("int64")  # Null is the lowest number: before any period.
            return (times >= self._since) & (times < self._until)
        column = column.combine_chunks()
        passes = pc.is_in(column.dictionary.cast(pa.binary()), self._sets[name]).to_numpy(zero_copy_only=False)
        return passes[column.indices.to_numpy()] if passes.any() else np.zeros(len(column), dtype=bool)
