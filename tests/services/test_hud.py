import socket
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest

from perfutils.errors import InputError, ServiceError
from perfutils.services import hud
from tests.services.hud_server import serving, table

TABLES = [table()]


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=waited.append, time=time.time))
    return waited


def ask(url, days=3, **options):
    start = datetime(2025, 6, 1, tzinfo=UTC)
    client = hud.Hud(url, **{"repo": "pytorch/executorch", "benchmark_name": "ExecuTorch", **options})
    return list(client.replies(start, start + timedelta(days=days)))


def test_a_range_is_asked_for_in_windows_that_meet():
    with serving(TABLES) as server:
        assert ask(server.url + "/", days=7) == [[], [], TABLES]
    assert [query["start_time"] + query["end_time"] for query, _ in server.requests] == [
        ["2025-06-07T00:00:00", "2025-06-08T00:00:00"],
        ["2025-06-04T00:00:00", "2025-06-07T00:00:00"],
        ["2025-06-01T00:00:00", "2025-06-04T00:00:00"],
    ]
    query, headers = server.requests[0]
    assert query["group_table_by_fields"] == ["model", "backend", "device", "arch"]
    assert hud.TOKEN_HEADER not in headers


def test_passing_faults_are_waited_out(waits):
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    faults = [
        (429, {"Retry-After": 7}, ""),
        (503, {"Retry-After": "soon"}, "<html>"),
        (200, {"Content-Length": 999}, "[{"),
        (502, {"Retry-After": soon}, ""),
    ]
    with serving(TABLES, faults) as server:
        assert ask(server.url) == [TABLES]
    assert waits == [7, 1, pytest.approx(100, abs=20)]


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([(503, {}, "busy")] * 6, r"answered 503 \(busy\). Gave up after 6 attempts"),
        ([(429, {"Retry-After": 3600}, "")], "asks for a wait of 3,600 s"),
        ([(200, {}, "\n<!DOCTYPE html><title>Checkpoint</title>")], "HTML page .* bot protection .* HUD_API_TOKEN"),
        ([(403, {}, "<html>")], "answered 403. If you were issued a token"),
        ([(200, {}, {"error": "no"})], r"other than a JSON list of tables \(no\)"),
        ([(200, {}, "[{")], "other than a JSON list"),
        ([(200, {"Content-Length": 999}, "[{")] * 2, "broke off its answer"),
        (["hang"] * 2, r"gave no answer in 0.5 s \(--timeout\)"),
    ],
)
def test_lasting_faults(faults, message):
    with serving(TABLES, faults) as server, pytest.raises(ServiceError, match=message):
        ask(server.url, timeout=0.5 if "hang" in faults else 30)
    assert len(server.requests) == len(faults)


def test_a_400_shows_the_services_own_words():
    with serving() as server, pytest.raises(ServiceError, match=r'Invalid query parameters: \{"repo": "Required"\}'):
        ask(server.url, repo="")


def test_a_port_that_refuses():
    with socket.socket() as held, pytest.raises(ServiceError, match="cannot be reached"):
        held.bind(("127.0.0.1", 0))
        ask(f"http://127.0.0.1:{held.getsockname()[1]}")


def test_the_token_follows_a_redirect_only_within_its_host(monkeypatch):
    monkeypatch.setenv("HUD_API_TOKEN", "s3cret\n")
    with serving(TABLES, [(307, {"Location": "{path}"}, "")]) as other:
        away = [(302, {"Location": "{path}"}, ""), (302, {"Location": other.url + "{path}"}, "")]
        with serving(faults=away) as server:
            assert ask(server.url) == [TABLES]
    assert [headers.get(hud.TOKEN_HEADER) for _, headers in server.requests] == ["s3cret", "s3cret"]
    assert [headers.get(hud.TOKEN_HEADER) for _, headers in other.requests] == [None, None]


@pytest.mark.parametrize(("token", "kind"), [("s3cret", ServiceError), ("s3cret\nx", InputError)])
def test_no_message_holds_the_token(monkeypatch, token, kind):
    monkeypatch.setenv("HUD_API_TOKEN", token)
    with serving(faults=[(401, {}, {"error": "bad token s3cret"})]) as server, pytest.raises(kind) as raised:
        ask(server.url)
    assert "s3cret" not in str(raised.value)


def test_a_reply_has_limits(monkeypatch):
    with serving(TABLES, [(200, {}, "[" * 300 + "]" * 300)]) as server:
        with pytest.raises(InputError, match="nested deeper"):
            ask(server.url)
        monkeypatch.setattr("perfutils.files.MAX_BYTES", 100)
        with pytest.raises(InputError, match="over the limit"):
            ask(server.url)


@pytest.mark.parametrize(
    "url", ["", "127.0.0.1", "ftp://127.0.0.1", "http://127.0.0.1:x", "http://me:s3cret@127.0.0.1"]
)
def test_a_bad_address_is_refused_before_any_request(url):
    with pytest.raises(InputError, match="--base-url") as raised:
        hud.Hud(url, "repo", "name")
    assert "s3cret" not in str(raised.value)
