"""The table's columns, and its rows on their way in from a results table and out through SQL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, QueryBuilder

from perfutils.results import COLUMNS

PART_ROWS = 500_000  # Bounds the work of one compaction, and the samples that `runs` holds at a time.
LONGEST_SQL_LIST = 1_000  # Planning a longer one is slower than filtering afterwards.

_TIME, _CODED = pa.timestamp("us", "UTC"), pa.dictionary(pa.int32(), pa.large_string())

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
        "part": pa.int64(),
    }.items()
)
TEXT = [column.name for column in SCHEMA if column.type == pa.string()]


@dataclass(frozen=True)
class Selection:
    """The rows to read: the values that some text columns may have, a period that includes `since` only, a part."""

    allowed: Mapping[str, Sequence[str]]
    since: pd.Timestamp | None = None
    until: pd.Timestamp | None = None
    part: int | None = None

    def sql(self) -> str:
        """A condition that these rows pass. A long list of values is only bounded by it."""
        terms = ["true" if self.part is None else f"part = {self.part}"]
        for name, values in self.allowed.items():
            if len(values) > 1:  # File statistics are not consulted for a list of more than a few values.
                terms.append(f'"{name}" between {_literal(min(values))} and {_literal(max(values))}')
            if len(values) <= LONGEST_SQL_LIST:
                terms.append(f'"{name}" in ({", ".join(map(_literal, values))})')
        for comparison, moment in ((">=", self.since), ("<", self.until)):
            if moment is not None:
                micros = pa.scalar(moment, _TIME).value
                terms.append(f'"time" {comparison} arrow_cast({micros}, \'Timestamp(Microsecond, Some("UTC"))\')')
        return " and ".join(terms)


def _literal(text: str) -> str:
    return "'" + text.encode(errors="backslashreplace").decode().replace("'", "''") + "'"


def scan(table: DeltaTable, selection: Selection, columns: Sequence[str], coded: bool = False) -> pa.Table:
    """These columns of the selected rows, in no order. They include those filtered. `coded` text is a dictionary."""
    names = ", ".join(f'"{name}"' for name in columns)
    answer = QueryBuilder().register("results", table).execute(f"select {names} from results where {selection.sql()}")
    schema = [SCHEMA.field(name) for name in columns]
    plain = pa.schema(field.with_type(pa.large_string()) if field.name in TEXT else field for field in schema)
    final = pa.schema(field.with_type(_CODED) if field.name in TEXT else field for field in schema) if coded else plain
    batches = (batch.cast(plain).cast(final) for batch in pa.RecordBatchReader.from_stream(answer))
    rows = pa.Table.from_batches(batches, final)
    for name, values in selection.allowed.items():
        if len(values) > LONGEST_SQL_LIST:
            rows = rows.filter(pc.is_in(rows[name], pa.array(values, pa.large_string())))
    return rows


def read(table: DeltaTable, selection: Selection, columns: Sequence[str] = COLUMNS) -> pd.DataFrame:
    """The selected rows as a results table, in order of arrival."""
    rows = scan(table, selection, [*columns, "arrival"])
    order, unsorted = np.argsort(rows["arrival"], kind="stable"), {name: rows[name] for name in columns}
    del rows  # Each column is freed once it is sorted.
    return pa.table({name: unsorted.pop(name).take(order) for name in columns}).to_pandas(use_threads=False)


def from_frame(results: pd.DataFrame, first_arrival: int, imported: pd.Timestamp) -> pa.Table:
    """A results table as the store's rows."""
    columns = {name: pa.array(results[name], from_pandas=name != "value") for name in COLUMNS}  # NaN is not null.
    arrival = np.arange(first_arrival, first_arrival + len(results))
    columns["imported"] = pa.repeat(pa.scalar(imported, _TIME), len(results))
    return pa.table({**columns, "arrival": arrival, "part": arrival // PART_ROWS})
