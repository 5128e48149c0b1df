"""The store in a folder: a Delta Lake table, partitioned by order of arrival and compacted as it grows."""

import random
import time
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import TypeVar

import pandas as pd
import pyarrow as pa

from perfutils.errors import InputError, ServiceError, explain
from perfutils.files import locate
from perfutils.notes import warn
from perfutils.results import Filters, results_table
from perfutils.stores.base import Store, new_rows, period_of
from perfutils.stores.local.log import Snapshot
from perfutils.stores.local.parquet import Wanted, from_frame, scan, to_results
from perfutils.stores.local.runs import scan_runs

PART_ROWS = 500_000  # Bounds the work of one compaction, and the samples that `runs` holds at a time.
LOOSE_FILES = 24  # The newest part is compacted when it has more files than this, and any other part into one file.
PATIENCE_S = 600

T = TypeVar("T")
Parts = list[list[Path]]


class LocalStore(Store):
    """Holds nothing open and takes no lock, so any number of processes may read and write at once."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._folder = locate(location).absolute()
        if self._folder.is_file():
            raise InputError(f"{location}: is a file, and a store is a folder. Name a folder.")
        Snapshot.load(self._folder)  # Refuses a newer format before any work is done.

    def _add(self, results: pd.DataFrame, wait: bool) -> int:
        deadline = time.monotonic() + PATIENCE_S
        for attempt in count():
            if time.monotonic() > deadline:
                raise ServiceError(f"{self.location}: other writers kept the store busy. Nothing was added: try again.")
            if (snapshot := Snapshot.load(self._folder)) is None:
                Snapshot.create(self._folder)
                continue
            try:
                stored = scan(_files(list(snapshot.parts.values())), _like(results, "run", "commit", "benchmark"))
            except FileNotFoundError as error:
                self._check_replaced(snapshot, error)
                continue
            if len(stored):
                results = new_rows(results, to_results(stored))
            if results.empty:
                return 0
            rows = _by_part(from_frame(results, snapshot.next_arrival), snapshot.next_arrival)
            if snapshot.commit(rows):
                files = Counter({part: len(paths) for part, paths in snapshot.parts.items()}) + Counter(list(rows))
                break
            time.sleep(random.uniform(0, min(0.02 * (attempt + 1), 0.5)))
        try:
            if _untidy(files):
                self._compact()
        except (OSError, InputError, MemoryError) as error:
            warn(f"The rows are stored, but the store could not be compacted: {explain(error)[1]}")
        return len(results)

    def _read(self, filters: Filters) -> pd.DataFrame:
        wanted = Wanted(filters.allowed(), *filters.period())
        return self._on_one_version(lambda parts: to_results(scan(_files(parts), wanted)))

    def _runs(self, filters: Filters) -> pd.DataFrame:
        wanted = Wanted(filters.allowed(), *filters.period())
        return self._on_one_version(lambda parts: scan_runs(parts, wanted))

    def _with_run_ids(self, results: pd.DataFrame) -> pd.DataFrame:
        if Snapshot.load(self._folder) is None:
            return results_table()
        return self._on_one_version(lambda parts: to_results(scan(_files(parts), _like(results, "run", "benchmark"))))

    def _on_one_version(self, read: Callable[[Parts], T]) -> T:
        while snapshot := Snapshot.load(self._folder):
            try:
                return read(list(snapshot.parts.values()))
            except FileNotFoundError as error:
                self._check_replaced(snapshot, error)
        warn(f"There is no store at {self.location} yet, so it has no results.")
        return read([])

    def _check_replaced(self, snapshot: Snapshot, error: FileNotFoundError) -> None:
        """A file may vanish because compaction replaced it since `snapshot`. Otherwise it is lost."""
        newest = Snapshot.load(self._folder)
        if newest and newest.version == snapshot.version:
            raise InputError(
                f"{error.filename}: this file of the store is missing. If the store was copied, copy all of it again."
            ) from error

    def _compact(self) -> None:
        """Rewrite up to two parts that have too many files. If another writer gets in first, it does this in turn."""
        snapshot = Snapshot.load(self._folder)
        if snapshot and (due := _untidy({part: len(paths) for part, paths in snapshot.parts.items()})):
            snapshot.sweep()  # First, so that the files replaced now stay for their readers until the next compaction.
            try:
                snapshot.commit({part: scan(snapshot.parts[part]) for part in due[:2]}, replace=True)
            except FileNotFoundError as error:
                self._check_replaced(snapshot, error)


def _files(parts: Parts) -> list[Path]:
    return [path for paths in parts for path in paths]


def _untidy(files_in_part: Mapping[int, int]) -> list[int]:
    newest = max(files_in_part, default=0)
    return [part for part, files in files_in_part.items() if files > (LOOSE_FILES if part == newest else 1)]


def _like(results: pd.DataFrame, *columns: str) -> Wanted:
    """A search that finds every stored copy of these rows, and little else."""
    return Wanted({name: results[name].unique().tolist() for name in columns}, *period_of(results))


def _by_part(rows: pa.Table, first_arrival: int) -> dict[int, pa.Table]:
    parts = {}
    while len(rows):
        part, used = divmod(first_arrival, PART_ROWS)
        parts[part], rows = rows.slice(0, PART_ROWS - used), rows.slice(PART_ROWS - used)
        first_arrival += len(parts[part])
    return parts
