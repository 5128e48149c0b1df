"""The store in a folder or a bucket: a Delta Lake table, partitioned by order of arrival and compacted as it grows."""

import random
import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import pandas as pd

from perfutils.errors import InputError, ServiceError, explain
from perfutils.notes import warn
from perfutils.results import COLUMNS, Filters, results_table, runs_table
from perfutils.stores.base import Store, new_rows, period_of
from perfutils.stores.delta.rows import Selection, from_frame, read
from perfutils.stores.delta.runs import read_runs
from perfutils.stores.delta.snapshot import Snapshot
from perfutils.stores.delta.storage import Storage

TIMEOUT_S = 600  # How long to compete with other writers.

T = TypeVar("T")


class DeltaStore(Store):
    """Takes no lock, so any number of processes and machines may read and write at once."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage.name)
        self._storage = storage
        self._unused = [Snapshot.load(storage)]  # Refuses damage or bad credentials before any work is done.

    def _add(self, results: pd.DataFrame, wait: bool) -> int:
        imported = pd.Timestamp.now("UTC")

        def add(snapshot: Snapshot | None) -> int:
            snapshot = snapshot or Snapshot.create(self._storage)
            stored = read(snapshot.table, _like(results, "commit"), [*COLUMNS, "imported"])
            if landed := int((stored.pop("imported") == imported).sum()):
                return landed  # An earlier attempt committed, and then lost its answer or failed to checkpoint.
            if len(new := new_rows(results, stored)):
                snapshot.append(from_frame(new, snapshot.next_arrival(), imported))
                if snapshot.fragmented_parts():
                    self._compact()
            return len(new)

        return self._on_newest(add)

    def _read(self, filters: Filters) -> pd.DataFrame:
        selection = Selection(filters.allowed(), *filters.period())
        return self._on_newest(lambda found: read(found.table, selection) if found else self._absent())

    def _runs(self, filters: Filters) -> pd.DataFrame:
        selection = Selection(filters.allowed(), *filters.period())
        return self._on_newest(lambda found: read_runs(found, selection) if found else runs_table(self._absent()))

    def _with_run_ids(self, results: pd.DataFrame) -> pd.DataFrame:
        return self._on_newest(lambda found: read(found.table, _like(results)) if found else results_table())

    def _absent(self) -> pd.DataFrame:
        warn(f"There is no store at {self.location} yet, so it has no results.")
        return results_table()

    def _on_newest(self, action: Callable[[Snapshot | None], T]) -> T:
        """Do `action` on the newest version. A failure may be another writer's doing, until it recurs there."""
        deadline, failures = time.monotonic() + TIMEOUT_S, Counter[int]()
        while True:
            opened = self._unused.pop() if self._unused else None
            snapshot = opened if opened and opened.is_newest() else Snapshot.load(self._storage)
            try:
                with self._storage.explained():
                    return action(snapshot)
            except (ServiceError, InputError, OSError):
                failures[version := snapshot.version if snapshot else -1] += 1
                if failures[version] == 3 or time.monotonic() > deadline:
                    raise
            time.sleep(random.uniform(0, min(0.05 * failures.total(), 2)))

    def _compact(self) -> None:
        try:
            with self._storage.explained():
                if snapshot := Snapshot.load(self._storage):  # Checked for damage once more, since files will go.
                    snapshot.compact()
        except (ServiceError, InputError, OSError, MemoryError) as error:
            warn(f"The rows are stored, but the store could not be compacted: {explain(error)[1]}")


def _like(results: pd.DataFrame, *columns: str) -> Selection:
    """Every stored row that has the run, benchmark, time and `columns` of one of these, and little else."""
    allowed = {name: results[name].unique().tolist() for name in ("run", "benchmark", *columns)}
    return Selection(allowed, *period_of(results))
