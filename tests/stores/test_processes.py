"""Nothing acknowledged is lost and nothing is doubled, whatever other processes do or suffer."""

import os
import random
import signal
import tempfile
import time
from pathlib import Path

import pytest
from deltalake import DeltaTable

from perfutils import open_store
from tests.stores import workers as jobs
from tests.stores.contract import some_runs
from tests.stores.workers import CONTEXT, Worker, stored_runs

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits and permissions")


def test_racing_writers_of_the_same_and_of_different_runs_with_a_reader_open(tmp_path):
    folder, barrier, stop = tmp_path / "store", CONTEXT.Barrier(6), CONTEXT.Event()
    plans = [[run for turn in range(5) for run in (turn, 100 + 10 * writer + turn)] for writer in range(5)]
    writers = [Worker(jobs.add_runs, folder, plan, barrier) for plan in plans]
    reader = Worker(jobs.read_until, folder, barrier, stop)
    acknowledged = [reply for writer in writers for reply in writer.finish()]
    stop.set()
    views = reader.finish()

    everything = sorted({run for plan in plans for run in plan})
    assert sorted(stored_runs(folder)) == everything
    assert sorted((run, new) for run, new in acknowledged if new) == [(run, 3) for run in everything]
    assert {samples for view in views for samples in view.values()} == {3}
    assert all(earlier.keys() <= later.keys() for earlier, later in zip(views, views[1:], strict=False))  # noqa: RUF007
    assert any(entry["operation"] == "OPTIMIZE" for entry in DeltaTable(folder).history())


@posix_only
@pytest.mark.parametrize("step", ["the commit", "the compaction", "deleting one file"])
def test_a_writer_killed_after_each_step(tmp_path, step):
    """test_buckets.py kills one before its commit, which a proxy can see coming."""
    open_store(tmp_path).add(some_runs([0]))
    DeltaTable(tmp_path).alter.set_table_properties({"delta.deletedFileRetentionDuration": "interval 0 seconds"})
    cut = 1 + len(Worker(jobs.die_after, tmp_path, step, 1).finish(-signal.SIGKILL))
    assert stored_runs(tmp_path) == list(range(cut + 1))
    assert Worker(jobs.add_runs, tmp_path, [cut, cut + 1]).finish() == [(cut, 0), (cut + 1, 3)]
    assert stored_runs(tmp_path) == list(range(cut + 2))


@posix_only
def test_racing_writers_killed_at_random_moments(tmp_path):
    chance, acknowledged, in_flight = random.Random(0), set(), set()
    for turn in range(5):
        writers = [Worker(jobs.add_for_ever, tmp_path, 1000 * turn + first) for first in (0, 500)]
        assert all(writer.pipe.poll(120) for writer in writers)
        for writer in writers:
            time.sleep(chance.uniform(0, 0.3))
            writer.process.kill()
            runs = [run for run, _ in writer.finish(-signal.SIGKILL)]
            acknowledged.update(runs)
            in_flight.add(runs[-1] + 1)
        assert acknowledged <= set(stored_runs(tmp_path)) <= acknowledged | in_flight


@posix_only
def test_a_full_disk_adds_nothing_and_leaves_nothing_behind(tmp_path):
    open_store(tmp_path).add(some_runs([0]))
    before = sorted(tmp_path.rglob("*.parquet"))
    [(status, message)] = Worker(jobs.add_with_files_limited, tmp_path, 1000, some_runs([1])).finish()
    assert status == 3 and str(tmp_path) in message and "Free some space" in message
    assert sorted(tmp_path.rglob("*.parquet")) == before
    assert stored_runs(tmp_path) == [0]


@posix_only
def test_a_full_disk_while_the_store_is_made(tmp_path):
    [(status, message)] = Worker(jobs.add_with_files_limited, tmp_path, 100, some_runs([1])).finish()
    assert status == 3 and "Free some space" in message
    assert open_store(tmp_path).add(some_runs([1])) == 3


@posix_only
def test_a_read_only_store_can_be_read():
    with tempfile.TemporaryDirectory() as name:  # Other users may not enter pytest's own folders.
        open_store(name).add(some_runs([0]))
        for path in [Path(name), *Path(name).rglob("*")]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        [(read, repeated, (status, message))] = Worker(jobs.use_without_privileges, name, some_runs([1])).finish()
    assert (read, repeated, status) == (3, 0, 2)
    assert name in message and "permission" in message
