"""What the Delta store's tests run in other processes. Each worker reports through a pipe."""

import multiprocessing
import os
import signal
from itertools import count

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from deltalake.table import TableOptimizer

from perfutils import notes, open_store
from perfutils.errors import explain
from perfutils.services.buckets import bucket_options
from perfutils.stores.delta import rows, snapshot, storage
from tests.stores.contract import assert_same, some_runs

CONTEXT = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
if os.name == "posix":
    CONTEXT.set_forkserver_preload(["perfutils.stores.delta", "pytest"])


class Worker:
    """A process that runs `job(send, store, *arguments)`, on a store that compacts after every few imports."""

    def __init__(self, job, folder, *arguments):
        self.pipe, theirs = CONTEXT.Pipe(duplex=False)
        self.process = CONTEXT.Process(
            target=_run, args=(job, theirs, dict(os.environ), folder, *arguments), daemon=True
        )
        self.process.start()
        theirs.close()

    def finish(self, status=0):
        """Wait for the end, and return all that was sent."""
        sent = []
        try:
            while self.pipe.poll(120):
                sent.append(self.pipe.recv())
        except (EOFError, BrokenPipeError):
            self.process.join()
        self.process.kill()
        assert self.process.exitcode == status
        return sent


def read_with_deltalake(location):
    """The table as another program sees it."""
    table = DeltaTable(location, storage_options=bucket_options(location) if "://" in str(location) else None)
    return pa.table(QueryBuilder().register("results", table).execute("select * from results").read_all())


def stored_runs(location):
    """The numbers of the stored runs, once each is seen to be whole and single, by deltalake's own reader too."""
    stored = open_store(location).read()
    numbers = [int(run[1:]) for run in stored["run"].unique()]
    assert_same(stored, some_runs(numbers))
    assert sorted(read_with_deltalake(location)["arrival"].to_pylist()) == list(stored.index)
    return numbers


def _run(job, pipe, environment, location, *arguments):
    os.environ.clear()  # The fork server has that of an earlier test.
    os.environ.update(environment)
    rows.PART_ROWS, snapshot.LOOSE_FILES = 30, 3
    job(pipe.send, open_store(location), *arguments)


def add_runs(send, store, numbers, barrier=None):
    """Import each run by itself, and send its number with the count of new rows once `add` has returned."""
    if barrier:
        barrier.wait(120)
    for number in numbers:
        send((number, store.add(some_runs([number]))))


def add_for_ever(send, store, first):
    add_runs(send, store, count(first))


def read_until(send, store, barrier, stop):
    """Send the number of samples in each run, again and again."""
    notes.listen(lambda note: None)
    barrier.wait(120)
    while not stop.wait(0.05):
        send(store.read().groupby("run").size().to_dict())
        send(store.runs().set_index("run")["samples"].to_dict())


def die_after(send, store, step, first):
    """Import runs until `step` of an import or a compaction is done, and be killed there."""
    owner, name = {
        "the commit": (snapshot, "write_deltalake"),
        "the compaction": (TableOptimizer, "z_order"),
        "deleting one file": (storage.DeltaStorageHandler, "delete_file"),
    }[step]
    original = getattr(owner, name)
    setattr(owner, name, lambda *given, **options: (original(*given, **options), os.kill(os.getpid(), signal.SIGKILL)))
    add_runs(send, store, range(first, first + 30))


def add_with_files_limited(send, store, limit, results):
    """The nearest thing to a full disk that needs no privileges: writing past `limit` bytes fails."""
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    send(_outcome(lambda: store.add(results)))


def use_without_privileges(send, store, results):
    """Read, repeat an import and make a new one, as a user to whom permissions apply."""
    stored = store.read()
    store.add(stored)  # This loads every module that is needed, while they can still be read.
    if os.geteuid() == 0:
        os.setuid(65534)
    send(
        [
            _outcome(action)
            for action in (lambda: len(store.read()), lambda: store.add(stored), lambda: store.add(results))
        ]
    )


def _outcome(action):
    try:
        return action()
    except Exception as error:
        return explain(error)
