"""A Kusto cluster on loopback, for the real SDK to talk to.

A small REST front takes the requests. Microsoft's parser must accept each one, bound to the tables' schemas;
duckdb-kql runs the queries; Azurite holds the blobs and the queue. A test module takes the `cluster` fixture.
"""

import atexit
import base64
import datetime
import decimal
import gzip
import io
import json
import math
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests

MODULES = Path(__file__).resolve().parents[2] / ".tools" / "kusto" / "node_modules"
IDENTITY_TOKEN = "identity-token-of-the-test-cluster"
SQL_TYPES = {
    "string": "VARCHAR", "real": "DOUBLE", "long": "BIGINT", "int": "INTEGER", "bool": "BOOLEAN", "guid": "UUID",
    "datetime": "TIMESTAMP", "timespan": "INTERVAL", "dynamic": "JSON", "decimal": "DECIMAL(38, 18)",
}  # fmt: skip
TOO_LARGE = "Query result set has exceeded the internal record count limit (E_QUERY_RESULT_SET_TOO_LARGE)."


def _node(*args, **options):
    process = subprocess.Popen(["node", *map(str, args)], stdout=subprocess.PIPE, encoding="utf-8", **options)
    atexit.register(lambda: (process.kill(), process.communicate()))
    return process


class Parser:
    """Microsoft's parser, in one process for the whole test run."""

    def __init__(self):
        script = Path(__file__).with_name("kusto_parser.js")
        self.process = _node(script, MODULES / "@kusto" / "language-service-next", stdin=subprocess.PIPE)
        self.lock = threading.Lock()
        self.answers = {}

    def check(self, text, tables):
        question = json.dumps({"text": text, "tables": tables})
        with self.lock:
            if question not in self.answers:
                print(question, file=self.process.stdin, flush=True)
                self.answers[question] = json.loads(self.process.stdout.readline())
            return self.answers[question]


class Azurite:
    def __init__(self):
        from azure.storage.blob import BlobServiceClient, generate_account_sas
        from azure.storage.queue import QueueServiceClient

        self.key = key = base64.b64encode(secrets.token_bytes(32)).decode()
        folder = tempfile.mkdtemp(prefix="azurite")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        addresses = [f"--{kind}{part}" for kind in ("blob", "queue", "table") for part in ("Host=127.0.0.1", "Port=0")]
        process = _node(
            MODULES / "azurite" / "dist" / "src" / "azurite.js",
            *("--disableTelemetry", "--inMemoryPersistence", "--silent", "--skipApiVersionCheck", *addresses),
            cwd=folder,
            env={**os.environ, "AZURITE_ACCOUNTS": f"lab:{key}"},
        )
        self.urls = {}
        for line in process.stdout:
            if match := re.search(r"(Blob|Queue) service is successfully listening at (http://127.0.0.1:\d+)", line):
                self.urls[match[1]] = f"{match[2]}/lab"
            if len(self.urls) == 2:
                break
        tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
        self.sas = generate_account_sas("lab", key, "sco", "rwdlacup", tomorrow, services="bq")
        credential = {"account_name": "lab", "account_key": key}
        self.blobs = BlobServiceClient(self.urls["Blob"], credential)
        self.queues = QueueServiceClient(self.urls["Queue"], credential)
        self.blobs.create_container("uploads")


azurite = cache(Azurite)


@cache
def _programs():
    lower = import_module("duckdb_kql.lower")
    lower.parse = cache(lower.parse)  # Parsing is most of a query's time, and the same few texts recur.
    return Parser(), azurite()


class Refusal(Exception):
    def __init__(self, status, text):
        self.status, self.body = status, one_api_error(text, permanent=status < 429)


def one_api_error(text, permanent=True):
    return {"error": {"code": "Error", "message": "Request failed.", "@message": text, "@permanent": permanent}}


class Cluster:
    """One database, named perf. Set the attributes under "Faults" to make it misbehave."""

    def __init__(self):
        import duckdb_kql

        self.parser, self.azurite = _programs()
        self.engine = duckdb_kql.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        self.queue = self.azurite.queues.create_queue(f"ready-{secrets.token_hex(8)}")
        self.lock = threading.RLock()
        self.schemas = {}
        self.requests = []  # The text of each.
        self.headers = []
        self.messages = []  # Each message taken from the queue.
        self.rejected = []  # What the parser refused.
        self.rows_sent = self.bytes_sent = 0

        # Faults
        self.tamper = lambda text, frames: None  # May edit the frames, raise a Refusal, or return another body.
        self.row_limit = 500_000
        self.containers = ["uploads"]  # Any other name does not exist, and so refuses.
        self.deliveries = 1  # How many times each message is acted on.
        self.paused = False  # Messages stay in the queue.
        self.may_create = True

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Front)
        self.server.cluster = self
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.location = f"kusto+{self.url}/perf"
        self.ports = {int(re.search(r":(\d+)", url)[1]) for url in (self.url, *self.azurite.urls.values())}

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        self.engine.close()

    def create(self, table, schema):
        with self.lock:
            columns = ", ".join(f'"{name}" {SQL_TYPES[kind]}' for name, kind in schema.items())
            self.engine.execute(f'CREATE OR REPLACE TABLE "{table}" ({columns})')
            self.schemas[table] = dict(schema)

    def rows(self, table):
        """What a table holds, read with SQL."""
        with self.lock:
            self.ingest()
            return self.engine.sql(f'SELECT * FROM "{table}"').to_arrow_table().to_pylist()

    def ingest(self):
        """Act on the queued messages. As in the service, fields map to columns by name and an empty blob is lost."""
        while not self.paused and (message := self.queue.receive_message()):
            self.queue.delete_message(message)
            order = json.loads(base64.b64decode(message.content))
            self.messages.append(order)
            assert order["AdditionalProperties"]["authorizationContext"] == IDENTITY_TOKEN
            data = requests.get(order["BlobPath"], timeout=30).content
            for _ in range(self.deliveries if data and order["TableName"] in self.schemas else 0):
                self._insert(order["TableName"], order["AdditionalProperties"]["format"], data)

    def _insert(self, table, data_format, data):
        schema = self.schemas[table]
        if data_format == "parquet":
            blob = pq.read_table(io.BytesIO(data))
            for field in blob.schema:  # Microsoft's table of Parquet conversions has none from text to these.
                if pa.types.is_string(field.type) or pa.types.is_large_string(field.type):
                    assert schema.get(field.name) not in ("datetime", "timespan", "guid", "bool")
        else:
            records = [json.loads(line) for line in gzip.decompress(data).splitlines()]
            as_text = lambda name, v: v if v is None else json.dumps(v) if schema[name] == "dynamic" else str(v)  # noqa: E731
            blob = pa.Table.from_pylist([{name: as_text(name, v) for name, v in row.items()} for row in records])
        fields = [f'"{name}"' if name in blob.column_names else "NULL" for name in schema]
        cells = [
            f"coalesce({field}::VARCHAR, '')" if kind == "string" else f"TRY_CAST({field} AS {SQL_TYPES[kind]})"
            for field, kind in zip(fields, schema.values(), strict=True)
        ]
        self.engine.register("_blob", blob)
        self.engine.execute(f'INSERT INTO "{table}" SELECT {", ".join(cells)} FROM _blob')
        self.engine.unregister("_blob")

    def _parse(self, text, *kinds):
        parsed = self.parser.check(text, self.schemas)
        if parsed["errors"] and all(error.startswith("KS204") for error in parsed["errors"]):
            raise Refusal(400, f"Semantic error: {parsed['errors'][0]}")  # No such table: a fair question to ask.
        if parsed["errors"] or parsed["kind"] not in kinds:
            self.rejected.append((text, parsed))
            raise Refusal(400, f"Syntax error: {parsed['kind']} {parsed['errors']}")
        return parsed

    def command(self, text):
        # These two are the SDK's own, for the ingestion service, whose commands the parser does not know.
        if text == ".get kusto identity token":
            return _v1(["AuthorizationContext"], [[IDENTITY_TOKEN]])
        if text == ".get ingestion resources":
            blob, queue, sas = self.azurite.urls["Blob"], self.azurite.urls["Queue"], self.azurite.sas
            rows = [["TempStorage", f"{blob}/{name}?{sas}"] for name in self.containers]
            rows += [["SecuredReadyForAggregationQueue", f"{queue}/{self.queue.queue_name}?{sas}"]]
            unused = ("FailedIngestionsQueue", "SuccessfulIngestionsQueue", "IngestionsStatusTable")
            return _v1(["ResourceTypeName", "StorageRoot"], rows + [[kind, f"{queue}/none?{sas}"] for kind in unused])
        if self._parse(text, "ShowTables", "CreateMergeTable")["kind"] == "CreateMergeTable":
            if not self.may_create:
                raise Refusal(403, "Principal 'ci' is not authorized to perform operation on database 'perf'.")
            if (table := re.search(r"\['(.*?)'\]", text)[1]) not in self.schemas:
                self.create(table, dict(re.findall(r"\['([^']*)'\]:(\w+)", text)))
        return _v1(["TableName"], [[name] for name in self.schemas])

    def query(self, text, parameters):
        import duckdb_kql

        self.ingest()
        columns = self._parse(text, "Query")["columns"]
        assert all(isinstance(value, str) for value in parameters.values())
        result = duckdb_kql.execute(self.engine, text, parameters, allow_write=False)
        # The names and types are those that Microsoft's binder gives, so the engine has to agree with it.
        assert [column[0] for column in result.description] == [name for name, _ in columns]
        kinds = [kind for _, kind in columns]
        rows = [list(map(_to_json, kinds, row)) for row in result.fetchmany(self.row_limit + 1)]
        last = {"FrameType": "DataSetCompletion", "HasErrors": False, "Cancelled": False}
        if len(rows) > self.row_limit:
            rows[-1] = {"OneApiErrors": [one_api_error(TOO_LARGE)]}
            last |= {"HasErrors": True, **rows[-1]}
        self.rows_sent += len(rows)
        status = [("Level", "int"), ("ClientRequestId", "string"), ("Payload", "string")]
        return [
            {"FrameType": "DataSetHeader", "IsProgressive": False, "Version": "v2.0"},
            _v2("PrimaryResult", columns, rows),
            _v2("QueryCompletionInformation", status, [[4, "id", "Query completed successfully"]]),
            last,
        ]


def _v1(names, rows):
    columns = [{"ColumnName": name, "DataType": "String", "ColumnType": "string"} for name in names]
    return {"Tables": [{"TableName": "Table_0", "Columns": columns, "Rows": rows}]}


def _v2(kind, columns, rows):
    columns = [{"ColumnName": name, "ColumnType": kusto_type} for name, kusto_type in columns]
    return {"FrameType": "DataTable", "TableKind": kind, "TableName": kind, "Columns": columns, "Rows": rows}


def _to_json(kind, value):
    if value is None or kind in ("string", "long", "int", "bool"):
        return value
    if kind == "real":
        return float(value) if math.isfinite(value) else json.dumps(value)
    if kind == "datetime":
        return value.isoformat(timespec="microseconds") + "0Z"
    if kind == "timespan":
        sign, span = "-" * (value.days < 0), abs(value)
        clock = (datetime.datetime.min + span % datetime.timedelta(days=1)).strftime("%H:%M:%S.%f0")
        return f"{sign}{span.days}.{clock}" if span.days else sign + clock
    if kind == "dynamic":
        return json.loads(value) if isinstance(value, str) else value
    return str(value.normalize() if isinstance(value, decimal.Decimal) else value)


class _Front(BaseHTTPRequestHandler):
    def do_POST(self):
        cluster = self.server.cluster
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text, status = request["csl"], 200
        with cluster.lock:
            cluster.requests.append(text)
            cluster.headers.append(dict(self.headers))
            try:
                if request["db"] not in ("perf", "NetDefaultDB"):
                    raise Refusal(400, f"Entity ID '{request['db']}' of kind 'Database' was not found.")
                if self.path == "/v1/rest/mgmt":
                    body = cluster.command(text)
                else:
                    body = cluster.query(text, json.loads(request["properties"])["Parameters"])
                body = cluster.tamper(text, body) or body
            except Refusal as refusal:
                status, body = refusal.status, refusal.body
            except Exception as error:  # The rig's own fault, or KQL that duckdb-kql cannot run.
                status, body = 500, one_api_error(repr(error))
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        cluster.bytes_sent += len(data)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@pytest.fixture
def cluster(need, monkeypatch):
    """An empty cluster. The test fails if the parser refused anything, or if this process called any other address."""
    need(find_spec("duckdb") and find_spec("duckdb_kql"), "duckdb-kql is not installed")
    need(shutil.which("node") and MODULES.is_dir(), "Azurite is not installed: run .ci/tools.d/kusto.sh")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("PERFUTILS_KUSTO_WAIT", "20")
    monkeypatch.setattr("perfutils.services.kusto.database.PAUSES", (0.01, 0.01, 0.01))
    cluster, strangers, resolve = Cluster(), [], socket.getaddrinfo

    def only_the_rig(host, port, *args, **options):
        if host != "127.0.0.1" or port not in cluster.ports:
            strangers.append((host, port))
            raise OSError("not an address of the test cluster")
        return resolve(host, port, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_rig)
    yield cluster
    cluster.close()
    assert not strangers
    assert not cluster.rejected
    assert not any("authorization" in map(str.lower, headers) for headers in cluster.headers)
