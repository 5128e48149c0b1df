import datetime
import json
import re
import socket
import traceback
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from perfutils import InputError
from perfutils.errors import ServiceError
from perfutils.services.kusto import query_kusto
from perfutils.services.kusto.address import connection_settings, parse_location, parse_url
from perfutils.services.kusto.kql import bind, quote, to_frame
from perfutils.stores.kusto import SCHEMA
from tests.services import kusto_rig
from tests.services.kusto_rig import Refusal, one_api_error

cluster = kusto_rig.cluster
THREE_ROWS = "range n from 1 to 3 step 1"


def test_an_analysts_query_reads_an_existing_table(cluster):
    cluster.create("Phones", {"Model": "string", "Runs": "long", "Ms": "real", "At": "datetime"})
    cluster.engine.execute(
        "INSERT INTO Phones VALUES ('a''b', 9007199254740993, 4.2e-11, '2025-06-01 12:00:00.000001'),"
        "('a''b', NULL, '-inf', '2025-06-02'), ('a''b', 1, 1, '2024-01-01'), ('c', 1, 1, '2025-06-02')"
    )
    query = "Phones | where Model == model and At >= since | order by At asc"
    frame = query_kusto(cluster.location, query, model="a'b", since=datetime.date(2025, 1, 1))
    assert frame["Runs"].tolist() == [2**53 + 1, pd.NA]
    assert frame["Ms"].tolist() == [4.2e-11, -np.inf]
    assert frame["At"][0] == pd.Timestamp("2025-06-01T12:00:00.000001Z")
    empty = query_kusto(cluster.location, "Phones | take 0")
    assert empty.dtypes.astype(str).tolist() == ["str", "int64", "float64", "datetime64[us, UTC]"]


def test_the_manuals_query(cluster):
    cluster.create("Phones", {"Model": "string", "UploadTime": "datetime"})
    cluster.engine.execute(
        "INSERT INTO Phones VALUES ('phi-3', '2025-06-02'), ('phi-3', '2025-05-31'), ('gemma', '2025-06-02')"
    )
    (code,) = re.findall(
        r"```py\n(.*?)```", (Path(__file__).parents[2] / "docs/kusto.md").read_text("utf-8"), re.DOTALL
    )
    code, addresses = re.subn(r'kusto://[^"]+', cluster.location, code)
    assert addresses == 1
    exec(code, names := {})
    assert names["phones"].to_numpy().tolist() == [["phi-3", pd.Timestamp("2025-06-02", tz="UTC")]]


def test_each_kind_of_parameter_arrives_as_itself(cluster):
    given = {"text": '"quoted"\n[x]', "whole": -7, "ratio": 1e-11, "flag": True, "texts": ["", "<0>", "2025-06-01"]}
    given |= {"nothing": [], "query": "", "moment": pd.Timestamp("2025-06-01T02:00:00.000001+02:00")}
    query = "print " + ", ".join(f"{name}_ = ['{name}']" for name in given)
    assert query_kusto(cluster.location, query, **given).iloc[0].tolist() == list(given.values())


@pytest.mark.parametrize("parameters", [{"x": None}, {"x": [1]}, {"x": {"a": "b"}}, {"x": np.nan}, {"x); y": "1"}])
def test_a_parameter_that_cannot_travel_is_refused(parameters):
    with pytest.raises(InputError, match="query parameter"):
        bind("T", parameters)


@given(st.lists(st.text(alphabet="<>01'a"), min_size=1))
@example(["<0", ">", "<0><1>"])
def test_a_list_splits_back_into_its_texts(texts):
    query, values = bind("T", {"texts": texts})
    assert values["_texts"][1:].split(query.split("'")[-2]) == texts


@pytest.mark.parametrize("name", ["a']; .drop table b", "a\nb", "a\\", "", "a\n"])
def test_a_name_that_could_end_its_quoting_is_refused(name):
    with pytest.raises(InputError, match="cannot be a name"):
        quote(name)


def test_types_as_the_service_writes_them():
    cells = {
        "timespan": (["-1.02:00:00.5000000", 10], [-pd.Timedelta(hours=26, seconds=0.5), pd.Timedelta(1, "us")]),
        "datetime": (["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.9999999Z"], None),
        "decimal": (["0.1", None], [Decimal("0.1"), None]),
        "bool": ([1, None], [True, pd.NA]),
        "real": (["Infinity", 1], [np.inf, 1.0]),
        "dynamic": ([{"a": [1]}, [2]], [{"a": [1]}, [2]]),
    }
    frame = to_frame([(kind, kind) for kind in cells], list(zip(*(sent for sent, _ in cells.values()), strict=True)))
    assert frame.pop("datetime").dt.year.tolist() == [1, 9999]
    assert {kind: frame[kind].tolist() for kind in frame} == {kind: cells[kind][1] for kind in frame}


def test_a_command_is_never_run_as_one(cluster):
    with pytest.raises(InputError, match="Syntax error"):
        query_kusto(cluster.location, ".create-merge table ['T'] (['a']:string)")
    assert cluster.rejected.pop() and not cluster.schemas


def test_the_parser_refuses_what_the_engine_alone_would_run(cluster):
    cluster.create("T", {"Name": "string"})
    with pytest.raises(InputError, match="KS106"):
        query_kusto(cluster.location, "T | where Name > 3")
    assert cluster.rejected.pop()


def test_an_answer_over_the_limit_is_an_error(cluster):
    cluster.row_limit = 2
    with pytest.raises(ServiceError, match=r"TOO_LARGE.*Filter"):
        query_kusto(cluster.location, THREE_ROWS)


def refuse(status):
    def tamper(text, frames):
        raise Refusal(status, "No.")

    return tamper


FAULTS = {
    "throttled": refuse(429),
    "error among the rows": lambda _, frames: frames[1]["Rows"].append({"OneApiErrors": [one_api_error("x", False)]}),
    "error in the status table": lambda _, frames: frames[2]["Rows"].append([2, "id", "A shard failed"]),
    "error in the last frame only": lambda _, frames: frames[3].update(HasErrors=True),
    "cancelled": lambda _, frames: frames[3].update(Cancelled=True),
    "no last frame": lambda _, frames: frames[:2],
    "cut short": lambda _, frames: json.dumps(frames).encode()[:250],
    "a proxy's page": lambda _, frames: b"<html>Please sign in</html>",
    "unavailable": refuse(503),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried_and_a_lasting_one_is_an_error(cluster, fault):
    def first_time(text, frames):
        if len(cluster.requests) == 1:
            frames[1]["Rows"].pop()
            return FAULTS[fault](text, frames)

    cluster.tamper = first_time
    assert query_kusto(cluster.location, THREE_ROWS)["n"].tolist() == [1, 2, 3]
    cluster.tamper = FAULTS[fault]
    with pytest.raises(ServiceError, match="cannot query"):
        query_kusto(cluster.location, THREE_ROWS)
    assert len(cluster.requests) == 2 + 4


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_names_the_role_and_is_not_retried(cluster, status):
    cluster.tamper = refuse(status)
    with pytest.raises(ServiceError, match=r"access denied.*viewers"):
        query_kusto(cluster.location, THREE_ROWS)
    assert len(cluster.requests) == 1


def test_a_server_that_is_down(cluster):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        cluster.ports.add(port := deaf.getsockname()[1])
        with pytest.raises(ServiceError, match="the connection failed"):
            query_kusto(f"kusto+http://127.0.0.1:{port}/perf", THREE_ROWS)


def test_no_credential_goes_over_plain_http_or_into_an_error(cluster, monkeypatch):
    secrets = ["the-token", "the-app-key", "c2lnbmF0dXJl", "eyJhbGc.eyJzdWI.c2ln"]
    monkeypatch.setenv("PERFUTILS_KUSTO_AUTH", "token")
    monkeypatch.setenv("PERFUTILS_KUSTO_TOKEN", secrets[0])
    monkeypatch.setenv("AZURE_CLIENT_SECRET", secrets[1])

    def echo(text, frames):
        raise Refusal(403, "Saw {} and {} at /blob?sv=1&sig={} with {}".format(*secrets))

    cluster.tamper = echo
    with pytest.raises(ServiceError, match=r"Saw \*\*\* and") as caught:
        query_kusto(cluster.location, THREE_ROWS)
    shown = "".join(traceback.format_exception(caught.value)) + json.dumps(cluster.headers)
    assert [secret for secret in secrets if secret in shown] == []


@pytest.mark.parametrize(
    ("given", "query_host", "ingest_host"),
    [
        ("lab.example", "lab.example", "ingest-lab.example"),
        ("Ingest-lab.example:443/", "lab.example:443", "ingest-lab.example:443"),
        ("private-ingest-lab.example", "private-lab.example", "private-ingest-lab.example"),
        ("my-ingest-lab.example", "my-ingest-lab.example", "ingest-my-ingest-lab.example"),
        ("[::1]:8080", "[::1]:8080", "[::1]:8080"),
    ],
)
def test_either_of_a_clusters_urls_gives_both(given, query_host, ingest_host):
    address = parse_url(f"https://{given}", "perf")
    assert (address.query_url, address.ingest_url) == (f"https://{query_host}", f"https://{ingest_host}")
    assert parse_location(f"kusto://{given.rstrip('/')}/perf") == address


@pytest.mark.parametrize("rest", ["me:hunter2@h/db", "h/db?key=hunter2", "h;AppKey=hunter2", "h/db/t/hunter2"])
def test_a_bad_address_is_refused_and_not_repeated(rest):
    for parse in (lambda: parse_location(f"kusto://{rest}"), lambda: parse_url(f"https://{rest}", "db")):
        with pytest.raises(InputError, match="environment") as caught:
            parse()
        assert "hunter2" not in str(caught.value)


def test_the_sign_in_settings(monkeypatch):
    """Only settings are made here: no client, and so no credential."""

    def settings(method, **variables):
        for name, value in {"PERFUTILS_KUSTO_AUTH": method, **variables}.items():
            monkeypatch.setenv(name, value)
        return connection_settings("https://127.0.0.1")

    assert settings("").az_cli_login
    assert settings("token", PERFUTILS_KUSTO_TOKEN="t\n").application_token == "t"
    with pytest.raises(InputError, match="set AZURE_CLIENT_SECRET too"):
        settings("app-key", AZURE_CLIENT_ID="id", AZURE_TENANT_ID="tenant", AZURE_CLIENT_SECRET="")
    app = settings("app-key", AZURE_CLIENT_SECRET="key")
    assert (app.application_client_id, app.application_key, app.authority_id) == ("id", "key", "tenant")
    with pytest.raises(InputError, match="must be az-cli"):
        settings("default")


def test_microsofts_parser_accepts_the_kql_in_the_manual(cluster):
    manual = (Path(__file__).parents[2] / "docs" / "kusto.md").read_text(encoding="utf-8")
    commands = re.split(r"\n(?=\.)", "".join(re.findall(r"```kusto\n(.*?)```", manual, re.DOTALL)))
    first_copies = "T | " + re.search(r"`(summarize .*?)`", manual)[1]
    own = bind(re.search(r'"(Phones \|.*)"', manual)[1], {"models": ["a"], "since": datetime.date.today()})[0]
    tables = {"T": SCHEMA, "Phones": {"Model": "string", "UploadTime": "datetime"}}
    parsed = [cluster.parser.check(text, tables) for text in (*commands, first_copies, own)]
    assert [one["kind"] for one in parsed] == [*["AddDatabaseRole"] * 3, "CreateTable", "Query", "Query"]
    assert [error for one in parsed for error in one["errors"]] == []


def test_a_warning_comes_with_the_rows(cluster, warnings_heard):
    cluster.tamper = lambda text, frames: frames[2]["Rows"].append([3, "id", "Table Gone was not found"])
    assert len(query_kusto(cluster.location, THREE_ROWS)) == 3
    assert len(cluster.requests) == 1 and "Table Gone" in warnings_heard[0]


def test_a_query_that_timed_out_is_not_repeated(cluster):
    def time_out(text, frames):
        raise Refusal(504, "Query timed out")

    cluster.tamper = time_out
    with pytest.raises(ServiceError, match=r"timed out.*Filter"):
        query_kusto(cluster.location, THREE_ROWS)
    assert len(cluster.requests) == 1
