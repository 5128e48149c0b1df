import math
import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, Field, write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st

from perfutils import InputError, open_store
from perfutils.results import COLUMNS, results_table, runs_table
from perfutils.stores import delta, is_store
from perfutils.stores.delta import rows, runs, snapshot
from tests.stores.contract import StoreContract, assert_same, day, mixed_history, one_run, some_runs
from tests.stores.workers import read_with_deltalake


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "history")


@pytest.fixture
def tiny_parts(monkeypatch):
    """Sizes at which a few rows span files and parts, and set off compaction."""
    monkeypatch.setattr(rows, "PART_ROWS", 50)
    monkeypatch.setattr(snapshot, "LOOSE_FILES", 2)
    monkeypatch.setattr(rows, "LONGEST_SQL_LIST", 2)


class TestContract(StoreContract):
    pass


@pytest.mark.usefixtures("tiny_parts")
class TestContractWithTinyParts(StoreContract):
    pass


@given(
    seed=st.integers(0, 10**6),
    windows=st.lists(st.tuples(st.integers(0, 119), st.integers(1, 70)), min_size=1, max_size=7),
)
@settings(max_examples=8, phases=["generate"])
def test_any_sequence_of_imports_equals_the_same_rows_in_memory(tmp_path_factory, tiny_parts, seed, windows):
    store, history, arrived = open_store(tmp_path_factory.mktemp("store")), mixed_history(seed, 120), {}
    for start, size in windows:
        batch = history.iloc[start : start + size]
        assert store.add(batch) == len(batch.index.difference(list(arrived)))
        arrived |= dict.fromkeys(batch.index)
    assert_same(store.read(), history.loc[list(arrived)])
    assert_same(store.runs(), runs_table(history.loc[list(arrived)]))


def add_each(store, numbers):
    assert [store.add(some_runs([number])) for number in numbers] == [3] * len(numbers)


def set_properties(folder, **properties):
    DeltaTable(folder).alter.set_table_properties({f"delta.{name}": value for name, value in properties.items()})


def test_compaction_keeps_earlier_versions_for_the_tables_retention_whatever_the_file_times(tmp_path, tiny_parts):
    add_each(open_store(tmp_path), range(2))
    for path in tmp_path.glob("part=*/*"):
        os.utime(path, (0, 0))
    add_each(open_store(tmp_path), range(2, 9))
    assert len(DeltaTable(tmp_path).file_uris()) == 1
    DeltaTable(tmp_path).restore(2)
    assert_same(open_store(tmp_path).read(), some_runs(range(2)))


def test_compaction_deletes_what_has_expired_and_nothing_else(tmp_path, tiny_parts):
    store, month_ago = open_store(tmp_path), time.time() - 30 * 86400
    store.add(some_runs([0]))
    set_properties(tmp_path, deletedFileRetentionDuration="interval 0 seconds")
    open_store(tmp_path / "nested").add(some_runs([99]))
    orphan, in_flight, readme = (tmp_path / name for name in ("part=0/a.parquet", "part=0/b.parquet", "README.md"))
    for path in (orphan, in_flight, readme):
        path.write_bytes(b"half")
    for path in (orphan, readme, *tmp_path.glob("nested/part=0/*")):
        os.utime(path, (month_ago, month_ago))
    add_each(store, range(1, 12))
    assert len(list(tmp_path.glob("part=*/*"))) <= 2 + 3 + 1  # Live, replaced by the last compaction, and in flight.
    assert (orphan.exists(), in_flight.exists(), readme.exists()) == (False, True, True)
    assert_same(store.read(), some_runs(range(12)))
    assert_same(open_store(tmp_path / "nested").read(), some_runs([99]))


def test_a_column_that_a_user_added_survives_compaction(tmp_path, tiny_parts, warnings_heard):
    add_each(open_store(tmp_path), range(2))
    DeltaTable(tmp_path).alter.add_columns(Field("note", "string"))
    DeltaTable(tmp_path).update(new_values={"note": "checked"})
    add_each(open_store(tmp_path), range(2, 7))
    notes = {row["arrival"]: row["note"] for row in read_with_deltalake(tmp_path).to_pylist()}
    assert notes == {arrival: "checked" if arrival < 6 else None for arrival in range(21)}
    assert_same(open_store(tmp_path).read(), some_runs(range(7)))
    assert len(DeltaTable(tmp_path).file_uris()) <= 2 and warnings_heard == []


def test_the_tables_properties_and_constraints_hold(tmp_path, tiny_parts, warnings_heard):
    store = open_store(tmp_path)
    store.add(some_runs([0]))
    set_properties(tmp_path, appendOnly="true", enableChangeDataFeed="true")
    DeltaTable(tmp_path).alter.add_constraint({"positive": "value > 0"})
    add_each(store, range(1, 7))
    with pytest.raises(InputError, match="a setting of the table forbids this"):
        store.add(some_runs([7], values=[1.0, -1.0]))
    changes = pa.table(DeltaTable(tmp_path).load_cdf(starting_version=3).read_all())
    assert changes["_change_type"].to_pylist() == ["insert"] * 18
    assert len(DeltaTable(tmp_path).file_uris()) <= 2 and warnings_heard == []
    assert_same(store.read(), some_runs(range(7)))


@pytest.mark.parametrize("action", ["read", "runs", "add"])
def test_files_that_vanish_under_a_reader_make_it_start_again(tmp_path, tiny_parts, monkeypatch, action):
    store = open_store(tmp_path)
    store.add(some_runs([0]))
    set_properties(tmp_path, deletedFileRetentionDuration="interval 0 seconds")
    reader, scan = runs if action == "runs" else rows, rows.scan

    def slow_scan(*arguments, **options):
        monkeypatch.setattr(reader, "scan", scan)
        add_each(store, range(1, 6))
        return scan(*arguments, **options)

    monkeypatch.setattr(reader, "scan", slow_scan)
    if action == "add":
        assert store.add(some_runs([0, 5, 6])) == 3
    else:
        assert getattr(store, action)()["run"].nunique() == 6


def test_a_writer_whose_check_is_out_of_date_checks_again(store, monkeypatch):
    store.add(some_runs([0]))

    def overtaken(*arguments):
        monkeypatch.undo()
        store.add(some_runs([1]))
        return rows.from_frame(*arguments)

    monkeypatch.setattr(delta, "from_frame", overtaken)
    assert store.add(some_runs([1, 2])) == 3
    assert_same(store.read(), some_runs([0, 1, 2]))


def test_a_log_listed_in_the_middle_of_a_commit_is_not_taken_for_damage(tmp_path, monkeypatch):
    store = open_store(tmp_path)
    for number in range(2):
        store.add(some_runs([number]))
    entry = tmp_path / "_delta_log" / f"{1:020}.json"
    unseen = entry.rename(tmp_path / "unseen")

    def open_with_a_gap(address, storage_options):
        monkeypatch.setattr(snapshot, "DeltaTable", DeltaTable)
        try:
            return DeltaTable(address)
        finally:
            unseen.rename(entry)

    monkeypatch.setattr(snapshot, "DeltaTable", open_with_a_gap)
    assert_same(store.read(), some_runs([0, 1]))


def test_an_import_is_acknowledged_when_only_the_upkeep_after_it_fails(store, monkeypatch, tiny_parts, warnings_heard):
    def failing(*arguments, **options):
        raise OSError("Generic LocalFileSystem error: No space left on device (os error 28)")

    def commit_then_fail(*arguments, **options):
        failing(write_deltalake(*arguments, **options))

    monkeypatch.setattr(snapshot, "write_deltalake", commit_then_fail)
    assert store.add(some_runs([0])) == 3
    monkeypatch.setattr(snapshot, "write_deltalake", write_deltalake)
    monkeypatch.setattr("deltalake.table.TableOptimizer.z_order", failing)
    add_each(store, [1, 2])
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
    add_each(store, range(51, 60))
    assert "OPTIMIZE" in [entry["operation"] for entry in DeltaTable(folder).history(3)]
    assert_same(store.read(), pd.concat([expected, some_runs(range(50, 60))]))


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
    seen = read_with_deltalake(tmp_path).to_pandas().sort_values("arrival")
    assert seen["value"].tolist() == [1.0, 2.0, 4.0] * 4
    assert (pd.Timestamp.now("UTC") - seen["imported"]).between(pd.Timedelta(0), pd.Timedelta(hours=1)).all()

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
def test_odd_paths(tmp_path, tiny_parts, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    store = open_store(name)
    monkeypatch.chdir(tmp_path.parent)
    assert [store.add(some_runs([0])), store.add(some_runs(range(20)))] == [3, 57]
    add_each(store, range(20, 23))
    assert is_store(tmp_path / name) and [path.name for path in tmp_path.iterdir()] == [name]
    assert_same(open_store((tmp_path / name).rename(tmp_path / "plain")).read(), some_runs(range(23)))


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


def rewrite(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


DAMAGE = {
    "deleted": Path.unlink,
    "emptied": rewrite(lambda data: b""),
    "blank": rewrite(lambda data: b"\n"),
    "zeroed": rewrite(lambda data: bytes(len(data))),
    "cut in half": rewrite(lambda data: data[: len(data) // 2]),
    "first line only": rewrite(lambda data: data.splitlines()[0]),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def four_imports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    add_each(open_store(folder), range(4))
    return folder


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*00.json", "*02.json", "*04.json", "*"])
def test_any_damage_to_the_log_is_refused_and_changes_nothing(four_imports, tmp_path, pattern, damage):
    folder = shutil.copytree(four_imports, tmp_path / "store")
    for path in list(folder.glob(f"_delta_log/{pattern}")):
        DAMAGE[damage](path)
    before = contents(folder)
    for use in (lambda store: store.read(), lambda store: store.add(some_runs([9]))):
        with pytest.raises(InputError, match="the store is damaged"):
            use(open_store(folder))
    assert contents(folder) == before


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "pattern", ["_delta_log/*25.json", "_delta_log/*26.json", "_delta_log/*.parquet", "*/after-25*"]
)
def test_damage_to_a_store_of_the_first_release_is_refused(tmp_path, pattern, damage):
    folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "store")
    DAMAGE[damage](next(folder.glob(pattern)))
    with pytest.raises(InputError, match="the store is damaged"):
        open_store(folder).read()


def test_nothing_is_deleted_when_the_damage_lies_behind_a_checkpoint(
    four_imports, tmp_path, tiny_parts, warnings_heard
):
    folder = shutil.copytree(four_imports, tmp_path / "store")
    DAMAGE["emptied"](folder / "_delta_log" / f"{2:020}.json")
    DeltaTable(folder).create_checkpoint()  # Another tool does not notice, and its checkpoint lacks that import.
    for path in (before := contents(folder)):
        os.utime(path, (0, 0))
    with pytest.raises(InputError, match="the store is damaged"):
        open_store(folder).add(some_runs([9]))
    assert contents(folder) == before


def test_a_flipped_bit_is_never_read_as_another_value(tmp_path):
    results = some_runs([0], values=[math.pi * number for number in range(1, 40)])
    open_store(tmp_path).add(results)
    [path] = tmp_path.glob("part=0/*")
    column, whole = pq.read_metadata(path).row_group(0).column(COLUMNS.index("value")), path.read_bytes()
    for offset in range(60, 200, 30):
        data = bytearray(whole)
        data[column.dictionary_page_offset + offset] ^= 1
        path.write_bytes(data)
        with pytest.raises(InputError, match="the store is damaged"):
            open_store(tmp_path).read()
