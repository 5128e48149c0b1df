import base64
import json
import math
import os
import secrets
import traceback
from urllib.parse import parse_qs

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError, open_store
from perfutils.errors import ServiceError
from perfutils.results import results_table, runs_table
from perfutils.services.kusto.address import parse_location
from perfutils.services.kusto.database import Database
from perfutils.stores import kusto
from perfutils.stores.kusto import DEFAULT_TABLE, SCHEMA
from tests.services import kusto_rig
from tests.services.kusto_rig import Refusal
from tests.stores.contract import ODD_TEXT, StoreContract, assert_same, mixed_history, one_run, some_runs

cluster = kusto_rig.cluster
REAL_DATABASE = os.environ.get("PERFUTILS_TEST_KUSTO")


@pytest.fixture
def store(cluster):
    return open_store(cluster.location)


class TestOnLoopback(StoreContract):
    pass


if REAL_DATABASE:

    class TestOnARealCluster(StoreContract):
        @pytest.fixture
        def store(self):
            table = f"perfutils_test_{secrets.token_hex(6)}"
            yield open_store(f"{REAL_DATABASE}/{table}")
            Database(parse_location(REAL_DATABASE)).command(f".drop table {table} ifexists", "drop the table", "users")


def test_a_thousand_runs_travel_as_a_thousand_rows(cluster, store):
    values = np.random.default_rng(0).lognormal(2, 1, (1000, 30))
    runs = np.repeat([f"r{number}" for number in range(1000)], 30)
    store.add(pd.DataFrame({"benchmark": "mv3", "metric": "latency", "run": runs, "value": values.ravel()}))
    cluster.rows_sent = 0
    table = store.runs()
    assert 1000 <= cluster.rows_sent <= 1002
    assert table["value"].tolist() == np.median(values, axis=1).tolist()
    assert table["max"].tolist() == values.max(axis=1).tolist()


def test_filters_run_in_the_cluster_and_their_values_are_never_in_the_query(cluster, store):
    store.add(results_table(row for text in ODD_TEXT for row in one_run(0, benchmark=text, branch=text)))
    cluster.rows_sent = 0
    wanted = [ODD_TEXT[0], ODD_TEXT[1], "'; .drop table results //", "<0>"]
    assert store.runs(benchmark=wanted, branch=wanted)["benchmark"].tolist() == wanted[:3]
    assert cluster.rows_sent == 3 + 1
    assert not any(word in text for text in cluster.requests for word in ("quoted", "tabbed", "drop"))


def test_medians_at_the_ends_of_the_number_line(store):
    inf, nan = math.inf, math.nan
    samples = [[9, 10, 100], [-inf, 1, inf], [inf, inf, 1, nan], [nan], [-2, -10, 1e-11, 3e-11], [-inf, inf]]
    store.add(results_table(row for number, values in enumerate(samples) for row in one_run(number, values)))
    runs = store.runs()
    np.testing.assert_array_equal(runs["value"], [10, 1, inf, nan, (-2 + 1e-11) / 2, nan])
    np.testing.assert_array_equal(runs["min"], [9, -inf, 1, nan, -10, -inf])
    assert runs["samples"].tolist() == [3, 3, 3, 0, 4, 2]


@given(st.lists(st.floats(), min_size=1))
def test_value_codes_keep_every_bit_and_sort_as_the_values_do(values):
    codes = kusto._encode(pd.Series(values))
    assert [value.hex() for value in kusto._decode(codes)] == [value.hex() for value in values]
    np.testing.assert_array_equal(kusto._decode(pd.Series(sorted(codes))), np.sort(values))


def test_the_stored_hash_of_a_run_never_changes():
    assert kusto._run_hashes(some_runs([0], values=[1.0])).tolist() == [265556998651473]


def test_a_run_too_long_for_a_list_is_reduced_from_its_samples(cluster, store):
    def overflow(text, frames):
        if "make_list" in text:
            names = [column["ColumnName"] for column in frames[1]["Columns"]]
            for name, value in {"all_listed": False, "max": "", "above": ""}.items():
                frames[1]["Rows"][0][names.index(name)] = value

    results = some_runs([0, 1], values=[4.0, 1.0, 2.0, 9.0])
    store.add(results)
    cluster.tamper = overflow
    assert_same(store.runs(), runs_table(results))


@pytest.mark.parametrize("planned", [True, False])
def test_large_answers_come_in_parts(cluster, store, monkeypatch, planned):
    history = pd.concat([mixed_history(seed=2, size=100), results_table(one_run(9, range(100), time=None))])
    store.add(history)
    cluster.row_limit = 60
    if planned:
        monkeypatch.setattr(kusto, "ROWS_PER_ANSWER", 35)
        monkeypatch.setattr(kusto, "RUNS_PER_LOOKUP", 40)
    cluster.rows_sent = 0
    assert_same(store.read(), history)
    assert (cluster.rows_sent == len(history) + 1) == planned  # With a plan, no answer is too large and thrown away.
    assert_same(store.runs(), runs_table(history))
    assert store.add(history) == 0


def test_an_import_that_lands_between_two_parts_is_never_read_in_half(cluster, store, monkeypatch):
    cluster.paused = True
    store.add(some_runs(range(10)), wait=False)
    early = cluster.queue.receive_message()
    cluster.queue.delete_message(early)
    cluster.paused = False
    store.add(some_runs(range(10, 20)))

    def land(text, frames):
        if "% 2 == 0" in text:
            cluster.queue.send_message(early.content)
            cluster.tamper = lambda text, frames: None

    monkeypatch.setattr(kusto, "ROWS_PER_ANSWER", 15)
    cluster.tamper = land
    assert_same(store.read(), some_runs(range(20)))


def test_an_answer_that_lacks_rows_and_does_not_say_so_is_an_error(cluster, store):
    store.add(some_runs([0, 1]))
    cluster.tamper = lambda text, frames: frames[1]["Rows"].pop() and None if "copies" in text else None
    for read in (store.read, store.runs):
        with pytest.raises(ServiceError, match="but 6 are stored"):
            read()


def test_throttling_is_waited_out(cluster, store):
    def every_other(text, frames):
        if len(cluster.requests) % 2 and not text.startswith(".get"):
            raise kusto_rig.Refusal(429, "Too many requests")

    cluster.tamper = every_other
    assert store.add(some_runs([0])) == 3
    assert_same(store.read(), some_runs([0]))


def test_the_next_container_gets_the_whole_blob_when_the_first_refuses(cluster, store):
    cluster.containers = ["refuses", "uploads"]
    assert store.add(some_runs([0]), wait=False) == 3
    assert [row["value"] for row in cluster.rows(DEFAULT_TABLE)] == [1, 2, 4]


def test_when_every_container_refuses_nothing_is_queued_and_no_signature_shows(cluster, store):
    cluster.containers = ["refuses", "also-refuses"]
    with pytest.raises(ServiceError, match=r"cannot upload.*does not exist") as caught:
        store.add(some_runs([0]))
    assert cluster.rows(DEFAULT_TABLE) == cluster.messages == []
    shown = "".join(traceback.format_exception(caught.value))
    assert parse_qs(cluster.azurite.sas)["sig"][0][:8] not in shown and "sig=" not in shown


def test_a_message_delivered_twice_counts_once(cluster, store):
    cluster.deliveries = 2
    results = some_runs([0, 1], values=[7.0, 7.0, 9.0])
    assert store.add(results) == 6
    assert len(cluster.rows(DEFAULT_TABLE)) == 12
    assert_same(store.read(), results)
    assert_same(store.runs(), runs_table(results))


def test_of_two_imports_that_are_queued_together_the_first_stands(cluster, store):
    cluster.paused = True
    store.add(some_runs([0], values=[1.0]), wait=False)
    store.add(some_runs([0], values=[50.0, 3.0]), wait=False)
    assert not json.loads(base64.b64decode(cluster.queue.peek_messages()[0].content))["FlushImmediately"]
    cluster.paused = False
    assert store.read()["value"].tolist() == [1.0, 3.0]


def test_rows_that_never_arrive_are_an_error_and_can_be_sent_again(cluster, store, monkeypatch):
    store.add(some_runs([0]))
    monkeypatch.setenv("PERFUTILS_KUSTO_WAIT", "0.3")
    cluster.deliveries = 0
    with pytest.raises(ServiceError, match=r"have not arrived after 0\.3 s"):
        store.add(some_runs([1]))
    cluster.deliveries = 1
    assert store.add(some_runs([0, 1])) == 3


def test_a_table_made_by_an_admin_may_have_another_order_and_more_columns(cluster, store):
    cluster.create(
        DEFAULT_TABLE, {"Owner": "string", "batch": "string", "ours": "string", **dict(reversed(SCHEMA.items()))}
    )
    cluster.may_create = False
    assert store.add(some_runs([0, 1])) == 6
    assert_same(store.read(), some_runs([0, 1]))


def test_a_table_with_missing_or_mistyped_columns_is_refused(cluster, store):
    cluster.create(DEFAULT_TABLE, {name: kind for name, kind in SCHEMA.items() if name != "pool"} | {"value": "long"})
    for use in (lambda: store.add(some_runs([0])), store.read, store.runs):
        with pytest.raises(InputError, match="lacks the columns pool:string, value:real"):
            use()
    assert cluster.rows(DEFAULT_TABLE) == []


def test_a_newer_format_is_refused(cluster, store):
    cluster.create(DEFAULT_TABLE, SCHEMA | {"perfutils_format_2": "bool"})
    for use in (lambda: store.add(some_runs([0])), store.read, store.runs):
        with pytest.raises(InputError, match="Upgrade perfutils"):
            use()


def test_with_no_right_to_create_the_table_the_error_has_the_command_for_an_admin(cluster, store):
    cluster.may_create = False
    with pytest.raises(ServiceError, match="access denied") as caught:
        store.add(some_runs([0]))
    cluster.may_create = True
    cluster.command(str(caught.value).partition("have an admin run: ")[2])
    cluster.may_create = False
    assert store.add(some_runs([0])) == 3


def test_losing_the_race_to_create_the_table_is_no_failure(cluster, store):
    cluster.may_create = False
    cluster.tamper = lambda text, frames: cluster.create(DEFAULT_TABLE, SCHEMA) if text == ".show tables" else None
    assert store.add(some_runs([0])) == 3


def test_a_misspelt_table_is_pointed_out(cluster, warnings_heard):
    open_store(f"{cluster.location}/Lab%20results").add(some_runs([0]))
    assert open_store(f"{cluster.location}/lab results").read().empty
    assert "Did you mean Lab results?" in warnings_heard[0]


def test_a_text_that_kusto_would_cut_is_refused(store):
    with pytest.raises(InputError, match=r"column error.*1 MiB"):
        store.add(some_runs([0], error="é" * 600_000))


def test_a_fault_before_anything_is_sent_is_retried(cluster, store):
    def refuse_once(text, body):
        if text == ".get ingestion resources" and cluster.requests.count(text) == 1:
            raise Refusal(503, "Try later")

    cluster.tamper = refuse_once
    assert store.add(some_runs([0])) == 3
    assert len(cluster.messages) == 1


def test_a_large_import_goes_in_several_blobs(cluster, store, monkeypatch):
    monkeypatch.setattr("perfutils.services.kusto.database.BLOB_BYTES", 1000)
    assert store.add(some_runs(range(5))) == 15
    assert len(cluster.messages) > 2
    assert_same(store.read(), some_runs(range(5)))


def test_a_read_that_times_out_is_split(cluster, store):
    def time_out(text, frames):
        if "value_code" in text and len(frames[1]["Rows"]) > 9:
            raise Refusal(504, "Query timed out")

    store.add(some_runs(range(5)))
    cluster.tamper = time_out
    assert_same(store.read(), some_runs(range(5)))


def test_connecting_signs_in(cluster, store):
    def deny(text, body):
        raise Refusal(403, "No.")

    cluster.tamper = deny
    with pytest.raises(ServiceError, match="access denied"):
        store.connect()
