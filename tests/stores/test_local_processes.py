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
from tests.stores import local_workers as jobs
from tests.stores.contract import assert_same, some_runs
from tests.stores.local_workers import CONTEXT, Worker

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits and permissions")


def stored_runs(folder):
    """The numbers of the stored runs, once each is seen to be whole and single, by deltalake's own reader too."""
    rows = open_store(folder).read()
    numbers = [int(run[1:]) for run in rows["run"].unique()]
    assert_same(rows, some_runs(numbers))
    assert sorted(jobs.read_with_deltalake(folder)["arrival"].to_pylist()) == list(rows.index)
    return numbers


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
    assert any(entry["operationParameters"].get("mode") == "Overwrite" for entry in DeltaTable(folder).history())


@posix_only
@pytest.mark.parametrize(
    ("moment", "compacting", "lands"),
    [
        ("half written", False, False),
        ("before the commit", False, False),
        ("after the commit", False, True),
        ("half written", True, True),
        ("before the commit", True, True),
        ("after the commit", True, True),
        ("sweeping", True, True),
    ],
)
def test_a_writer_killed_at_each_step(tmp_path, moment, compacting, lands):
    open_store(tmp_path).add(some_runs([0]))
    acknowledged = [
        0,
        *(run for run, _ in Worker(jobs.die_at, tmp_path, moment, compacting, 1).finish(-signal.SIGKILL)),
    ]
    cut = acknowledged[-1] + 1
    assert stored_runs(tmp_path) == acknowledged + [cut] * lands

    assert Worker(jobs.add_runs, tmp_path, [cut]).finish() == [(cut, 0 if lands else 3)]
    assert stored_runs(tmp_path) == [*acknowledged, cut]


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
