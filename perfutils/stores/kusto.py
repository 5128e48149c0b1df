"""The store in Azure Data Explorer. The cluster filters, drops second copies and reduces samples to runs."""

import hashlib
import json
import math
import time
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from perfutils.errors import InputError, ServiceError, suggest
from perfutils.notes import warn
from perfutils.progress import progress
from perfutils.results import COLUMNS, ROW_KEY, SERIES, Filters, results_table, runs_table
from perfutils.results.columns import RUN_COLUMNS, RUN_KEY, TIME_COLUMNS, first_rows, group_ids
from perfutils.results.runs import in_time_order
from perfutils.services.kusto.address import parse_location
from perfutils.services.kusto.database import Database, TooLarge
from perfutils.services.kusto.kql import quote
from perfutils.stores.base import Store, new_rows, period_of

DEFAULT_TABLE = "perfutils_results"
# Format version 1. A later one will add a column `perfutils_format_N`, by which this code knows to keep away.
SCHEMA = {
    **dict.fromkeys(COLUMNS, "string"),
    **dict.fromkeys(TIME_COLUMNS, "datetime"),
    "value": "real",
    "sample": "long",
    "value_code": "string",  # The value's bits, as text that sorts as the values do. See `_encode`.
    "arrival": "long",  # The time of the import in nanoseconds, plus the row's place in it.
    "import_id": "string",
    "run_hash": "long",  # Finds a run's rows, and splits large answers. Two runs may share one.
}
ROWS_PER_ANSWER = 100_000  # The service stops at 500,000 rows or 64 MB.
ROWS_PER_REDUCTION = 2_000_000
RUNS_PER_LOOKUP = 20_000
MAX_PARTS = 1 << 16


class Shape(NamedTuple):
    """KQL that turns stored rows into an answer, whose column `copies` says how many of them each row stands for."""

    kql: str
    part_of: str  # A number that is equal for the stored rows that must be in the same part of a split answer.


def _names(columns: list[str]) -> str:
    return ", ".join(map(quote, columns))


_SIGN = np.uint64(1 << 63)
_NAN_CODE = "fff8000000000000"
_CARRIED = [name for name in COLUMNS if name not in (*ROW_KEY, "value")]
_FIRST_COPIES = (
    f"| summarize copies = count(), arg_min(arrival, {_names(_CARRIED)}, value_code, run_hash) by {_names(ROW_KEY)}"
)
SAMPLES = Shape(_FIRST_COPIES, "(run_hash + ['sample'] % 1000003)")
# percentile() only estimates, so the median is picked from a sorted list, in which NaN comes last.
RUNS = Shape(
    f"""{_FIRST_COPIES}
| extend error_order = iff(isempty(['error']), {2**63 - 1}, arrival)
| summarize copies = sum(copies), ['time'] = min(['time']),
    arg_min(arrival, commit_time, branch, context, source, run_hash), arg_min(error_order, ['error']),
    total = count(), samples = countif(value_code != '{_NAN_CODE}'), codes = make_list(value_code)
    by {_names(RUN_KEY)}
| extend codes = array_sort_asc(codes), top_index = max_of(samples - 1, 0)
| extend ['min'] = tostring(codes[0]), ['max'] = tostring(codes[top_index]), all_listed = array_length(codes) == total,
    below = tostring(codes[(top_index / 2)]), above = tostring(codes[(samples / 2)])
| project-away codes, total, top_index, error_order""",
    "run_hash",
)


class KustoStore(Store):
    """A table at `kusto://HOST/DATABASE[/TABLE]`, which the first `add` creates.

    Delivery is at least once and two machines may race, so the table can hold a row twice. Reading keeps the first.
    """

    queues = True

    def __init__(self, location: str) -> None:
        address = parse_location(location)
        super().__init__(location)
        self._database = Database(address)
        self._table = address.table or DEFAULT_TABLE
        self._from = quote(self._table)

    def connect(self) -> None:
        self._exists()

    def _add(self, results: pd.DataFrame, wait: bool) -> int:
        if self._exists():
            results = new_rows(results, self._rows_of("run_hash", _run_hashes(results), Filters()))
        else:
            self._create()
        if results.empty:
            return 0
        import_id = uuid.uuid4().hex
        rows = results.assign(import_id=import_id, run_hash=_run_hashes(results), value_code=_encode(results["value"]))
        rows["arrival"] = time.time_ns() + np.arange(len(rows))
        self._database.queue(self._table, pa.Table.from_pandas(rows, preserve_index=False), SCHEMA, hurry=wait)

        def landed() -> bool:
            answer = self._database.query(
                f"{self._from} | where import_id == wanted_id | count", {"wanted_id": import_id}
            )
            return bool(answer["Count"][0] >= len(rows))

        if wait:
            self._database.wait_for({self._table: landed})
        return len(rows)

    def _read(self, filters: Filters) -> pd.DataFrame:
        if self._warn_if_absent():
            return results_table()
        return self._samples(*_conditions(filters))

    def _runs(self, filters: Filters) -> pd.DataFrame:
        if self._warn_if_absent():
            return runs_table(results_table())
        runs = self._select(RUNS, *_conditions(filters))
        unlisted = ~runs["all_listed"]  # A list holds at most 1,048,576 samples.
        for name in ("min", "max", "below", "above"):
            runs[name] = _decode(runs[name].mask(unlisted, _NAN_CODE))
        runs["value"] = runs["below"].where(runs["samples"] % 2 == 1, (runs["below"] + runs["above"]) / 2)
        if unlisted.any():
            whole = runs_table(self._rows_of("run_hash", runs.loc[unlisted, "run_hash"], filters))
            found = runs.loc[unlisted, RUN_KEY].merge(whole, on=RUN_KEY, how="left")
            for name in ("value", "samples", "min", "max"):
                runs.loc[unlisted, name] = found[name].to_numpy()
        return in_time_order(runs[RUN_COLUMNS])

    def _with_run_ids(self, results: pd.DataFrame) -> pd.DataFrame:
        since, until = period_of(results)
        if not self._exists():
            return results_table()
        return self._rows_of("run", results["run"], Filters(since=since, until=until))

    def _exists(self) -> bool:
        """Whether the table is there. One that is not ours is refused; order and extra columns do not matter."""
        if (schema := self._database.schema(self._table)) is None:
            return False
        if any(name.startswith("perfutils_format_") for name in schema):
            raise InputError(f"{self.location}: the store's format is newer than this perfutils. Upgrade perfutils.")
        if lacking := [f"{name}:{kind}" for name, kind in SCHEMA.items() if schema.get(name) != kind]:
            raise InputError(
                f"{self.location}: the table {self._table} is not a perfutils store, as it lacks the columns "
                f"{', '.join(lacking)}. Name another table, or read this one with perfutils.query_kusto."
            )
        return True

    def _warn_if_absent(self) -> bool:
        if absent := not self._exists():
            hint = suggest(self._table, self._database.tables()) or " `perfutils ingest` makes it."
            warn(f"{self.location}: there is no table {self._table} yet, so nothing was read.{hint}")
        return absent

    def _create(self) -> None:
        columns = ", ".join(f"{quote(name)}:{kind}" for name, kind in SCHEMA.items())
        command = f".create-merge table {self._from} ({columns})"
        try:
            self._database.command(command, f"create the table {self._table}", "users")
        except ServiceError as error:
            if self._exists():  # Another identity got there first, and so is the only one that may alter it.
                return
            raise ServiceError(f"{error} Or have an admin run: {command}") from None

    def _rows_of(self, column: str, values: np.ndarray | pd.Series, filters: Filters) -> pd.DataFrame:
        """The stored rows that have one of any number of `values` in `column`."""
        where, parameters = _conditions(filters)
        where += f"\n| where {_among(column, 'wanted_batch')}"
        texts = list(map(str, pd.unique(values)))
        answers = [
            self._samples(where, parameters | {"wanted_batch": texts[start : start + RUNS_PER_LOOKUP]})
            for start in range(0, len(texts), RUNS_PER_LOOKUP)
        ]
        return pd.concat(answers, ignore_index=True)

    def _samples(self, where: str, parameters: dict[str, Any]) -> pd.DataFrame:
        rows = self._select(SAMPLES, where, parameters)
        return rows.assign(value=_decode(rows["value_code"]))[COLUMNS]

    def _select(self, shape: Shape, where: str, parameters: dict[str, Any]) -> pd.DataFrame:
        """The answer for the rows that pass `where`, in order of arrival, fetched in as many parts as it takes.

        The parts must account for exactly the rows counted beforehand. That exposes a part that came short, and an
        import that landed between two parts.
        """
        census = f"{self._from}{where}\n| summarize stored = count(), runs = dcount(run_hash), latest = max(arrival)"
        for _ in range(4):
            counted = self._database.query(census, parameters).fillna(0)
            stored, runs, latest = (int(counted[name][0]) for name in ("stored", "runs", "latest"))
            answer_rows = runs if shape is RUNS else stored
            parts = math.ceil(max(answer_rows / ROWS_PER_ANSWER, stored / ROWS_PER_REDUCTION, 1))
            rows = f"{self._from}{where}\n| where arrival <= wanted_arrival"
            answers: list[pd.DataFrame] = []
            with progress(parts, "Reading from Kusto", "part") as bar:
                for part in range(parts):
                    answers += self._part(rows, shape, parameters | {"wanted_arrival": latest}, part, parts)
                    bar.update()
            answer = pd.concat(answers, ignore_index=True)
            if answer["copies"].sum() == stored:
                return answer.sort_values("arrival", kind="stable", ignore_index=True)
        raise ServiceError(
            f"{self.location}: the answer covers {answer['copies'].sum():,} rows, but {stored:,} are stored. "
            "Try again; if it persists, look for rows that were not written by perfutils."
        )

    def _part(self, rows: str, shape: Shape, values: dict[str, Any], part: int, parts: int) -> Iterator[pd.DataFrame]:
        """One of `parts` slices of an answer, halved again while it is over a limit."""
        only = f"\n| where {shape.part_of} % {parts} == {part}" if parts > 1 else ""
        try:
            yield self._database.query(f"{rows}{only}\n{shape.kql}", values)
        except TooLarge:
            if parts >= MAX_PARTS:
                raise
            for half in (part, part + parts):
                yield from self._part(rows, shape, values, half, 2 * parts)


def _conditions(filters: Filters) -> tuple[str, dict[str, Any]]:
    """The filters as `where` lines, and the parameters that those name."""
    lines = []
    parameters: dict[str, Any] = {}
    for name, values in filters.allowed().items():
        lines.append(_among(name, f"wanted_{name}"))
        parameters[f"wanted_{name}"] = values
    for name, comparison, moment in zip(("wanted_since", "wanted_until"), (">=", "<"), filters.period(), strict=True):
        if moment is not None:
            lines.append(f"['time'] {comparison} {name}")
            parameters[name] = moment
    return "".join(f"\n| where {line}" for line in lines), parameters


def _among(column: str, texts: str) -> str:
    """KQL for whether a column's value is in the list that the parameter `texts` holds."""
    return f"{quote(column)} in ((print v = {texts} | mv-expand v to typeof(string) | project to{SCHEMA[column]}(v)))"


def _run_hashes(results: pd.DataFrame) -> np.ndarray:
    """48 bits for each row's series, run and commit. They are stored, so the recipe can never change."""
    key = [*SERIES, "run", "commit"]
    ids = group_ids(results, key)
    runs = zip(*(results[name].take(first_rows(ids)).tolist() for name in key), strict=True)
    digests = (hashlib.blake2b(json.dumps(run).encode(), digest_size=6).digest() for run in runs)
    return np.array([int.from_bytes(digest, "big") for digest in digests], dtype=np.int64)[ids]


def _encode(values: pd.Series) -> pd.Series:
    """Sixteen hex digits for each value, whose order as text is the values' order, with NaN last.

    Text passes through JSON and through Kusto's lists unchanged, which infinity, -0.0 and a 17th digit may not.
    """
    bits = np.where(values.isna(), np.nan, values).view(np.uint64)
    digits = np.where(bits >= _SIGN, ~bits, bits | _SIGN).astype(">u8").tobytes().hex().encode()
    codes = pa.array(np.frombuffer(digits, "S16")).cast(pa.string())
    return pd.Series(pd.array(codes, dtype="str"), index=values.index)


def _decode(codes: pd.Series) -> np.ndarray:
    if (codes.str.len() != 16).any():
        raise ServiceError("the Kusto table holds rows with no value_code, which perfutils did not write. Remove them.")
    bits = np.frombuffer(bytes.fromhex("".join(codes.tolist())), ">u8").astype(np.uint64)
    return np.where(bits >= _SIGN, bits ^ _SIGN, ~bits).view(np.float64)
