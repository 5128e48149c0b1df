import math
import os
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st

from perfutils import InputError, open_store
from perfutils.results import results_table, runs_table
from perfutils.stores import is_store, local
from perfutils.stores.local import log, parquet
from tests.stores.contract import StoreContract, assert_same, day, mixed_history, one_run, some_runs
from tests.stores.local_workers import read_with_deltalake


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "history")


@pytest.fixture
def tiny_parts(monkeypatch):
    """Sizes at which a few rows span row groups, files and parts, and set off compaction."""
    monkeypatch.setattr(local, "PART_ROWS", 50)
    monkeypatch.setattr(local, "LOOSE_FILES", 2)
    monkeypatch.setattr(parquet, "GROUP_ROWS", 8)


class TestContract(StoreContract):
    pass


@pytest.mark.usefixtures("tiny_parts")
class TestContractWithTinyParts(StoreContract):
    pass


@given(
    seed=st.integers(0, 10**6),
    windows=st.lists(st.tuples(st.integers(0, 119), st.integers(1, 70)), min_size=1, max_size=7),
)
@settings(max_examples=8)
def test_any_sequence_of_imports_equals_the_same_rows_in_memory(tmp_path_factory, tiny_parts, seed, windows):
    store, history, arrived = open_store(tmp_path_factory.mktemp("store")), mixed_history(seed, 120), {}
    for start, size in windows:
        batch = history.iloc[start : start + size]
        assert store.add(batch) == len(batch.index.difference(list(arrived)))
        arrived |= dict.fromkeys(batch.index)
    assert_same(store.read(), history.loc[list(arrived)])
    assert_same(store.runs(), runs_table(history.loc[list(arrived)]))


def test_it_compacts_by_itself_and_deletes_what_it_replaced(tmp_path, tiny_parts):
    store = open_store(tmp_path)
    store.add(some_runs([0]))
    orphan, in_flight = (tmp_path / "part=0" / f"after-{version}-{'0' * 16}.parquet" for version in (1, 999))
    for path in (orphan, in_flight):
        path.write_bytes(b"half")
    for number in range(1, 30):
        store.add(some_runs([number]))
    assert len(DeltaTable(tmp_path).file_uris()) <= 3
    assert len(list(tmp_path.glob("part=*/*"))) <= 3 + 3 + 1  # Live, replaced by the last compaction, and in flight.
    assert (orphan.exists(), in_flight.exists()) == (False, True)
    assert_same(store.read(), some_runs(range(30)))


def test_a_commit_against_an_old_version_fails(tmp_path):
    open_store(tmp_path).add(some_runs([0]))
    stale = log.Snapshot.load(tmp_path)
    open_store(tmp_path).add(some_runs([1]))
    for replace in (False, True):
        assert not stale.commit({0: parquet.from_frame(some_runs([1]), 3)}, replace)
    assert len(list(tmp_path.glob("part=0/*"))) == 2
    assert_same(open_store(tmp_path).read(), some_runs([0, 1]))


@pytest.mark.parametrize("action", ["read", "runs", "add"])
def test_files_that_vanish_under_a_reader_make_it_start_again(tmp_path, tiny_parts, monkeypatch, action):
    store = open_store(tmp_path)
    store.add(some_runs([0]))
    reader = local.runs if action == "runs" else local

    def slow_scan(*arguments):
        monkeypatch.setattr(reader, "scan", parquet.scan)
        for number in range(1, 6):
            store.add(some_runs([number]))
        return parquet.scan(*arguments)

    monkeypatch.setattr(reader, "scan", slow_scan)
    if action == "add":
        assert store.add(some_runs([0, 5, 6])) == 3
    else:
        assert getattr(store, action)()["run"].nunique() == 6


def test_a_log_listed_in_the_middle_of_a_commit_is_not_taken_for_damage(tmp_path, monkeypatch):
    store = open_store(tmp_path)
    for number in range(2):
        store.add(some_runs([number]))
    entry = tmp_path / "_delta_log" / f"{1:020}.json"
    unseen = entry.rename(tmp_path / "unseen")

    def open_with_a_gap(address):
        monkeypatch.setattr(log, "DeltaTable", DeltaTable)
        try:
            return DeltaTable(address)
        finally:
            unseen.rename(entry)

    monkeypatch.setattr(log, "DeltaTable", open_with_a_gap)
    assert_same(store.read(), some_runs([0, 1]))


def test_an_import_is_acknowledged_when_only_the_upkeep_after_it_fails(store, monkeypatch, tiny_parts, warnings_heard):
    commit = DeltaTable.create_write_transaction

    def failing(table, actions, mode, *arguments, **options):
        if mode == "append":
            commit(table, actions, mode, *arguments, **options)
        raise OSError("Generic LocalFileSystem error: No space left on device (os error 28)")

    monkeypatch.setattr(DeltaTable, "create_write_transaction", failing)
    assert [store.add(some_runs([number])) for number in range(3)] == [3, 3, 3]
    assert_same(store.read(), some_runs(range(3)))
    assert ["could not be compacted" in warning for warning in warnings_heard] == [True]


def test_a_store_written_by_format_version_1_still_works(tmp_path):
    """Never write tests/stores/format_1 again: it stands for the stores that users already have."""
    folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "store")
    full = {
        **{"benchmark": "é 日本", "backend": "cpu", "device": "phone", "os": "17", "pool": "private"},
        **{"tags": '{"batch": "4"}', "context": '{"host": "a"}', "metric": "memory", "unit": "MiB", "run": "007"},
        **{"time": "2025-06-01T12:00:00.000001Z", "commit": "1234e56", "commit_time": "2025-05-01T00:00:00Z"},
        **{"branch": "main", "source": "results.json"},
    }
    compacted = [row for number in range(25) for row in one_run(number, [number])]
    loose = [*({**full, "value": value} for value in (1e-11, math.inf, math.nan)), {"run": "x", "error": "crashed"}]
    expected = results_table(compacted + loose)
    store = open_store(folder)
    assert_same(store.read(), expected)
    assert store.runs(benchmark="mv3")["value"].tolist() == list(range(25))
    assert store.add(expected) == 0
    assert store.add(some_runs([50])) == 3
    assert_same(store.read().iloc[len(expected) :].reset_index(drop=True), some_runs([50]))


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    store = open_store(tmp_path)
    store.add(some_runs([0]))
    DeltaTable(tmp_path).alter.set_table_properties({"perfutils.formatVersion": "2"}, raise_if_not_exists=False)
    before = sorted(tmp_path.rglob("*"))
    for action in (lambda: open_store(tmp_path), store.read, store.runs, lambda: store.add(some_runs([1]))):
        with pytest.raises(InputError, match=r"format version 2.*Upgrade perfutils"):
            action()
    assert sorted(tmp_path.rglob("*")) == before


def test_other_tools_can_read_it_and_delete_from_it(tmp_path):
    store = open_store(tmp_path)
    store.add(some_runs([0, 1, 2], source="long/" * 50))
    store.add(some_runs([3]))
    rows = read_with_deltalake(tmp_path).to_pandas().sort_values("arrival")
    assert rows["value"].tolist() == [1.0, 2.0, 4.0] * 4
    assert (pd.Timestamp.now("UTC") - rows["imported"]).between(pd.Timedelta(0), pd.Timedelta(hours=1)).all()

    DeltaTable(tmp_path).delete("run = 'r1'")
    DeltaTable(tmp_path).optimize.compact()
    assert store.add(some_runs([0, 1])) == 3
    assert store.read()["run"].unique().tolist() == ["r0", "r2", "r3", "r1"]
    assert store.runs(benchmark="mv3", since=day(2))["run"].tolist() == ["r2", "r3"]


def test_it_survives_a_ci_cache_that_moves_it_and_resets_file_times(tmp_path, tiny_parts):
    folder = tmp_path / "0"
    for job in range(1, 4):
        for number in range(10 * job, 10 * job + 10):
            open_store(folder).add(some_runs([number]))
        folder = folder.rename(tmp_path / f"job {job}")
        for path in folder.rglob("*"):
            os.utime(path, (0, 0))
    assert_same(open_store(folder).read(), some_runs(range(10, 40)))
    assert not (folder / "_delta_log" / f"{0:020}.json").exists()  # The log was cut back to a checkpoint on the way.


@pytest.mark.parametrize("name", ["a b {x} [y] #1 100%", "feature%2Ffast", "é 日本 & 'q'", "tab\there\\"])
def test_odd_paths(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    store = open_store(name)
    monkeypatch.chdir(tmp_path.parent)
    assert [store.add(some_runs([0])), store.add(some_runs([0, 1]))] == [3, 3]
    assert is_store(tmp_path / name) and [path.name for path in tmp_path.iterdir()] == [name]
    assert_same(store.read(), some_runs([0, 1]))


def test_a_path_with_an_escape_in_it_is_not_taken_for_its_neighbour(tmp_path):
    for number, name in enumerate(["My Project", "My%20Project", "My Project", "My%20Project"]):
        open_store(tmp_path / name).add(some_runs([number]))
    assert_same(open_store(tmp_path / "My Project").read(), some_runs([0, 2]))
    assert_same(open_store((tmp_path / "My%20Project").rename(tmp_path / "plain")).read(), some_runs([1, 3]))


def test_places_that_are_not_stores(tmp_path, warnings_heard):
    (tmp_path / "results.csv").write_text("a,b\n", encoding="utf-8")
    write_deltalake(tmp_path / "other", pa.table({"a": [1]}))
    for location, cause in {
        tmp_path: "not a store, and holds",
        tmp_path / "results.csv": "is a file",
        tmp_path / "other": "not a perfutils store",
        "": "is empty",
        "kusto:/one-slash/db": "kusto://HOST",
        "made-up://user:secret@nowhere": r"^a store cannot be at a made-up:// address[^@]*$",
    }.items():
        with pytest.raises(InputError, match=cause):
            open_store(location).add(some_runs([0]))
    assert open_store(tmp_path / "typo").read().empty
    assert not is_store(tmp_path / "typo") and not (tmp_path / "typo").exists()
    assert "no store at" in warnings_heard[0]


def flip_a_bit_of_a_value(path):
    column = pq.read_metadata(path).row_group(0).column(parquet.SCHEMA.names.index("value"))
    data = bytearray(path.read_bytes())
    data[column.data_page_offset + column.total_compressed_size - 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("pattern", "damage", "cause"),
    [
        ("part=0/after-0-*", Path.unlink, "is missing"),
        ("part=0/after-0-*", lambda path: path.write_bytes(path.read_bytes()[:500]), "is damaged"),
        ("part=0/after-0-*", flip_a_bit_of_a_value, "is damaged"),
        ("_delta_log/*01.json", Path.unlink, "log cannot be used"),
        ("_delta_log/*02.json", lambda path: path.write_bytes(path.read_bytes()[:300]), "log cannot be used"),
        ("_delta_log/*02.json", lambda path: path.write_bytes(b""), "is empty"),
        ("_delta_log/*", Path.unlink, "log cannot be used"),
    ],
)
def test_damage_is_reported_and_never_read_as_less_data(tmp_path, pattern, damage, cause):
    for number in range(2):
        open_store(tmp_path).add(some_runs([number]))
    for path in list(tmp_path.glob(pattern)):
        damage(path)
    with pytest.raises(InputError, match=cause):
        open_store(tmp_path).read()
