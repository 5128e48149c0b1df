"""One Kusto database: its queries, schemas and queued uploads, with failures retried or explained."""

import io
import json
import math
import os
import random
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from perfutils.errors import InputError, ServiceError, require
from perfutils.progress import progress
from perfutils.services.kusto.address import Address, connection_settings
from perfutils.services.kusto.kql import bind, quote, to_frame
from perfutils.services.redaction import redact

T = TypeVar("T")

PAUSES = (1.0, 2.0, 4.0, 8.0)
"""Seconds before each new attempt, unless the service names a time."""

BLOB_BYTES = 1 << 30  # The most that Microsoft advises for one upload. It refuses 6 GB.

_NOT_FROM_PARQUET = {"timespan", "guid", "decimal", "dynamic"}  # Parquet's text fills these badly, or not at all.


class TooLarge(ServiceError):
    """The answer, or the work behind it, is over one of the service's limits."""


class BadQuery(InputError):
    """The service could not make sense of a request, or of a name in it."""


class Database:
    """Connects on first use."""

    def __init__(self, address: Address) -> None:
        self.address = address

    def query(self, query: str, parameters: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The whole answer to a query. The text never runs as a command, even if it starts with a dot."""
        table = self._answer(query, parameters or {})
        return to_frame([(column.column_name, column.column_type) for column in table.columns], table.raw_rows)

    def schema(self, table: str) -> dict[str, str] | None:
        """Each column's Kusto type, in the table's order, or None if there is no such table."""
        try:
            columns = self._answer(f"{quote(table)} | take 0", {}).columns
        except BadQuery:
            if table not in self.tables():
                return None
            columns = self._answer(f"{quote(table)} | take 0", {}).columns  # Another machine has just made it.
        return {column.column_name: column.column_type for column in columns}

    def tables(self) -> list[str]:
        return [row["TableName"] for row in self.command(".show tables", "list the tables", "viewers")]

    def command(self, command: str, action: str, role: str) -> Any:
        """Run a management command. An error names the `action`, and the database `role` that it takes."""
        client, properties = self._client, _properties({})
        answer = self._attempt(lambda: client.execute_mgmt(self.address.database, command, properties), action, role)
        return answer.primary_results[0]

    def queue(self, table: str, rows: pa.Table, schema: Mapping[str, str], *, hurry: bool) -> None:
        """Hand over `rows` in blobs of `BLOB_BYTES`, each of which lands whole or not at all, some time later.

        Columns map by name. `hurry` asks the service not to wait for a batch, which by default takes five minutes.
        """
        check_sizes(table, rows)
        wait_seconds()  # A bad setting must not come to light with the rows already on their way.
        self._attempt(self._ingest_client.prepare, f"upload to {table}", "ingestors")
        size = math.ceil(len(rows) / max(math.ceil(rows.nbytes / BLOB_BYTES), 1)) or 1
        for start in range(0, len(rows), size):
            self._send(table, rows.slice(start, size), schema, hurry)

    def _send(self, table: str, rows: pa.Table, schema: Mapping[str, str], hurry: bool) -> None:
        client = self._ingest_client
        from azure.kusto.data import DataFormat
        from azure.kusto.ingest import IngestionProperties, ReportLevel, StreamDescriptor

        if _NOT_FROM_PARQUET.isdisjoint(schema.values()):
            pq.write_table(rows, sink := io.BytesIO(), compression="snappy")
            data, kind, name = sink.getvalue(), DataFormat.PARQUET, "rows.parquet"
        else:
            data, kind, name = _json_lines(rows, schema), DataFormat.MULTIJSON, "rows.multijson"
        how = IngestionProperties(
            self.address.database, table, kind, flush_immediately=hurry, report_level=ReportLevel.FailuresOnly
        )

        def send() -> None:
            client.ingest_from_stream(StreamDescriptor(io.BytesIO(data), stream_name=name, size=rows.nbytes), how)

        # The SDK has its own retries, and one more of ours could deliver the rows twice.
        self._attempt(send, f"upload to {table}", "ingestors", pauses=())

    def wait_for(self, landed: Mapping[str, Callable[[], bool]]) -> None:
        """Return once each table's check says that its queued rows are there."""
        waiting, patience, pause = dict(landed), wait_seconds(), 0.2
        deadline = time.monotonic() + patience
        with progress(len(waiting), "Waiting for Kusto", "table") as bar:
            while True:
                try:
                    waiting = {table: check for table, check in waiting.items() if not check()}
                except (ServiceError, BadQuery) as error:
                    raise ServiceError(f"rows for {', '.join(waiting)} are queued, not confirmed: {error}") from None
                bar.update(len(landed) - len(waiting) - bar.n)
                if not waiting:
                    return
                if (left := deadline - time.monotonic()) <= 0:
                    others = " The other tables have theirs." if len(waiting) < len(landed) else ""
                    raise ServiceError(
                        f"{self.address}: the rows queued for {', '.join(waiting)} have not arrived after "
                        f"{patience:g} s, though they still may.{others} Run `.show ingestion failures` on the "
                        "cluster, or raise PERFUTILS_KUSTO_WAIT."
                    )
                time.sleep(min(pause, left))
                pause = min(pause * 1.5, 10)

    @cached_property
    def _client(self) -> Any:
        require("azure.kusto.ingest", "kusto")
        from perfutils.services.kusto.sdk import QueryClient

        return QueryClient(connection_settings(self.address.query_url))

    @cached_property
    def _ingest_client(self) -> Any:
        require("azure.kusto.ingest", "kusto")
        from perfutils.services.kusto.sdk import IngestClient

        return IngestClient(connection_settings(self.address.ingest_url), auto_correct_endpoint=False)

    def _answer(self, query: str, parameters: Mapping[str, Any]) -> Any:
        text, values = bind(query, parameters)
        client, properties = self._client, _properties(values)
        answer = self._attempt(
            lambda: client.execute_query(self.address.database, text, properties), "query", "viewers"
        )
        if len(tables := answer.primary_results) != 1:
            raise InputError(f"the query gave {len(tables)} tables. Write it to give one.")
        return tables[0]

    def _attempt(self, call: Callable[[], T], action: str, role: str, pauses: tuple[float, ...] | None = None) -> T:
        """The result of a call to the SDK, tried again while its failure may pass."""
        remaining = iter(PAUSES if pauses is None else pauses)
        while True:
            try:
                return call()
            except MemoryError:
                raise
            except Exception as error:
                failure, passing = _diagnose(error, f"{self.address}: cannot {action}", role)
                asked = getattr(_response(error), "headers", {}).get("Retry-After", "")
            if not passing or (pause := next(remaining, None)) is None:
                raise failure  # Outside the handler, so that no traceback shows the SDK's own text.
            time.sleep(min(int(asked), 60) if asked.isdecimal() else pause * random.uniform(0.75, 1.25))


def check_sizes(table: str, rows: pa.Table) -> None:
    """Refuse a text that the service would cut short without a word."""
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if (
            column.type in (pa.string(), pa.large_string())
            and (pc.max(pc.binary_length(column)).as_py() or 0) > 1 << 20
        ):
            raise InputError(f"{table}, column {name}: a text is over Kusto's limit of 1 MiB. Shorten it.")


def wait_seconds() -> float:
    """How long to wait for queued rows: PERFUTILS_KUSTO_WAIT, else ten minutes."""
    text = os.environ.get("PERFUTILS_KUSTO_WAIT", "").strip() or "600"
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"PERFUTILS_KUSTO_WAIT is {text!r}. Set it to a number of seconds.")
    return float(text)


def _properties(values: Mapping[str, str]) -> Any:
    from azure.kusto.data import ClientRequestProperties

    properties = ClientRequestProperties()
    properties.set_option(properties.request_timeout_option_name, timedelta(minutes=4))
    for name, value in values.items():
        properties.set_parameter(name, value)
    return properties


def _json_lines(rows: pa.Table, schema: Mapping[str, str]) -> bytes:
    def cell(name: str, value: Any) -> Any:
        if isinstance(value, float) and not abs(value) < float("inf"):
            return json.dumps(value)  # The words NaN and Infinity, as text.
        return json.loads(value) if schema[name] == "dynamic" and value is not None else value

    records = ({name: cell(name, value) for name, value in row.items()} for row in rows.to_pylist())
    return "\n".join(json.dumps(record, default=lambda time: time.isoformat()) for record in records).encode()


def _response(error: Exception) -> Any:
    """The HTTP response behind an error, which the SDK keeps in one of two places."""
    places = (getattr(error, "http_response", None), *error.args)
    return next((place for place in places if hasattr(place, "status_code")), None)


def _diagnose(error: Exception, what: str, role: str) -> tuple[Exception, bool]:
    """Our error for one of the SDK's, and whether trying again may help."""
    from azure.kusto.data import exceptions as sdk

    status = getattr(_response(error), "status_code", 0)
    details = [error.error] if isinstance(error, sdk.KustoApiError) else getattr(error, "errors", [])
    text = " ".join(detail.description or detail.message or "" for detail in details) or str(error)
    said = redact(text or str(error.__cause__ or type(error).__name__))

    if isinstance(error, sdk.KustoAuthenticationError):
        cause = redact(str(error.exception))
        return ServiceError(f"{what}: sign-in failed ({cause}). Run `az login`, or set PERFUTILS_KUSTO_AUTH."), False
    if isinstance(error, sdk.KustoNetworkError):
        cause = type(error.__cause__).__name__
        return ServiceError(f"{what}: the connection failed ({cause}). Check the address and the network."), True
    if status == 429:
        return ServiceError(f"{what}: the cluster is throttling requests. Try again later."), True
    if status in (401, 403):
        return ServiceError(f"{what}: access denied ({said}). This takes a place among the database's {role}."), False
    limits = ("E_QUERY_RESULT_SET_TOO_LARGE", "E_RUNAWAY_QUERY", "E_LOW_MEMORY_CONDITION", "RequestExecutionTimeout")
    if status == 504 or any(code in text for code in limits):  # A query that timed out would do so again.
        return TooLarge(f"{what}: {said}. Filter or summarize more in the query."), False
    if status == 400:
        return BadQuery(f"{what}: {said}."), False
    if status == 200:
        return ServiceError(
            f"{what}: the reply is cut short, or is not Kusto's. Check the address, or try again."
        ), True
    passing = isinstance(error, sdk.KustoServiceError) and not 300 <= status < 500
    return ServiceError(f"{what}: {said}."), passing and not any(detail.permanent for detail in details)
