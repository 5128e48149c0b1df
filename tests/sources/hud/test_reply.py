import json
from datetime import UTC, datetime, timedelta

import pytest

from perfutils.datasets import fetch_reply
from perfutils.errors import InputError, ServiceError
from tests.services.hud_server import serving, table


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "reply.json").write_text(json.dumps([table(days=range(1, 10))]))
    return str(tmp_path / "reply.json")


def test_windows_merge_into_what_one_request_would_give(saved):
    with serving([table(days=range(1, 10))]) as server:
        fetched = fetch_reply("2025-06-02T00:00:00", "2025-06-09T00:00:00", base_url=server.url)
    assert fetched.tables == [table(days=range(2, 9))]
    assert fetch_reply("2025-06-02T02:00+02:00", "2025-06-09", saved=saved).tables == fetched.tables


def test_a_row_that_two_windows_share_is_kept_once():
    first, second = table(days=[4]), table(days=[4])
    second["rows"][0]["ram(mb)"] = 48
    with serving(faults=[(200, {}, [first]), (200, {}, [second])]) as server:
        assert fetch_reply("2025-06-01", "2025-06-07", base_url=server.url).tables == [second]


def test_last(saved):
    assert fetch_reply(None, "2025-06-09", "2d", saved=saved).tables == [table(days=[7, 8])]
    with serving() as server:
        fetched = fetch_reply(last="36h", base_url=server.url)
    assert fetched.end - fetched.start == timedelta(hours=36)
    assert abs(fetched.end - datetime.now(UTC)) < timedelta(minutes=5)


def test_with_no_range_it_reads_the_sample_and_asks_nobody():
    with serving() as server:
        fetched = fetch_reply(base_url=server.url)
    assert (fetched.source, server.requests) == ("sample:hud_reply", [])
    assert fetched.tables


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("2025-06-02", "2025-06-02"), "is not before"),
        (("June", None), "--start-time: 'June' is not a time"),
        (("", None), "--start-time: '' is not a time"),
        (("0025-06-01", None), "the year is 25"),
        ((None, "2025-06-02"), "needs a start"),
        (("2025-06-02", None, "2d"), "Pass one"),
        ((None, None, "14"), "not a length of time"),
    ],
)
def test_a_bad_range(times, message):
    with serving() as server, pytest.raises(InputError, match=message):
        fetch_reply(*times, base_url=server.url)
    assert server.requests == []


@pytest.mark.parametrize("text", ["<html>", '{"error": "no"}', '[{"a": 1}]', '[{"groupInfo": {"mo', "a,b\n1,2\n"])
def test_a_saved_file_that_is_no_reply(tmp_path, text):
    (tmp_path / "reply").write_text(text)
    with pytest.raises(InputError, match="is not a reply of the HUD"):
        fetch_reply(saved=str(tmp_path / "reply"))


def test_an_empty_saved_reply_means_no_data(tmp_path):
    (tmp_path / "reply").write_text("[]\n")
    assert fetch_reply(saved=str(tmp_path / "reply")).tables == []


def test_a_misshapen_answer_is_the_services_fault():
    with serving(faults=[(200, {}, [{"rows": []}])]) as server, pytest.raises(ServiceError, match="table 1: lacks"):
        fetch_reply(last="1d", base_url=server.url)
