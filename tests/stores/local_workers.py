"""What the local store's tests run in other processes. Each worker reports through a pipe."""

import multiprocessing
import os
import signal
from itertools import count

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from perfutils import notes, open_store
from perfutils.errors import explain
from perfutils.stores import local
from perfutils.stores.local import log, parquet
from tests.stores.contract import some_runs

CONTEXT = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
if os.name == "posix":
    CONTEXT.set_forkserver_preload(["perfutils.stores.local", "pytest"])


class Worker:
    """A process that runs `job(send, store, *arguments)`, on a store that compacts after every few imports."""

    def __init__(self, job, folder, *arguments):
        self.pipe, theirs = CONTEXT.Pipe(duplex=False)
        self.process = CONTEXT.Process(target=_run, args=(job, theirs, folder, *arguments), daemon=True)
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


def read_with_deltalake(folder):
    """The table as another program sees it."""
    return pa.table(QueryBuilder().register("results", DeltaTable(folder)).execute("select * from results").read_all())


def _run(job, pipe, folder, *arguments):
    local.PART_ROWS, local.LOOSE_FILES = 30, 3
    job(pipe.send, open_store(folder), *arguments)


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


def die_at(send, store, moment, compacting, first):
    """Import runs until `moment` comes in an import or a compaction, and be killed there."""
    compact, write, commit = local.LocalStore._compact, parquet.write, log.DeltaTable.create_write_transaction
    remove, in_compaction = log._remove, []

    def reached(now):
        if now == moment and bool(in_compaction) == compacting:
            os.kill(os.getpid(), signal.SIGKILL)

    def watched_compact(self):
        in_compaction.append(True)
        compact(self)
        in_compaction.clear()

    def watched_write(rows, path):
        write(rows, path)
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        reached("half written")
        path.write_bytes(whole)

    def watched_commit(*arguments, **options):
        reached("before the commit")
        commit(*arguments, **options)
        reached("after the commit")

    def watched_remove(*paths):
        remove(*paths)
        reached("sweeping")

    local.LocalStore._compact, parquet.write, log._remove = watched_compact, watched_write, watched_remove
    log.DeltaTable.create_write_transaction = watched_commit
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
