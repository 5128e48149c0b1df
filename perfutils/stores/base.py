"""What every store promises, whatever its engine."""

from abc import ABC, abstractmethod
from typing import Any

import pandas as pd

from perfutils.results import Filters, drop_duplicates, results_table, runs_table


class Store(ABC):
    """A history of results that only grows.

    An import is all or nothing. A row that is already there is not added again, even when two machines import it
    at once, and its first value stands. Values come back bit for bit, in the order of their arrival: by import,
    and within an import as they were given.
    """

    def __init__(self, location: str) -> None:
        self.location = location

    def __repr__(self) -> str:
        return f"open_store({self.location!r})"

    def add(self, results: pd.DataFrame, *, wait: bool = True) -> int:
        """Add the rows of a results table that the store lacks, and return how many those were.

        With `wait=False`, a store that queues its imports returns before it has confirmed them.
        """
        results = drop_duplicates(results_table(results))
        return self._add(results.reset_index(drop=True), wait) if len(results) else 0

    def read(self, **filters: Any) -> pd.DataFrame:
        """The results table: a row per sample.

        Filter by `benchmark`, `backend`, `device`, `os`, `pool`, `tags`, `metric`, `branch` or `commit`, each a
        text or a list, and by time with `since` and `until`.
        """
        return self._read(Filters.of(**filters))

    def runs(self, **filters: Any) -> pd.DataFrame:
        """The runs table of what `read` returns: a row per series and run, without every sample held in memory."""
        return self._runs(Filters.of(**filters))

    @property
    def queues(self) -> bool:
        """Whether `add(wait=False)` returns with the rows only queued."""
        return False

    @abstractmethod
    def _add(self, results: pd.DataFrame, wait: bool) -> int:
        """Store what is new in `results`, which is valid, not empty and free of duplicates. See `new_rows`."""

    @abstractmethod
    def _read(self, filters: Filters) -> pd.DataFrame:
        """What `filters.apply` would keep of all the rows, in arrival order, numbered from 0."""

    def _runs(self, filters: Filters) -> pd.DataFrame:
        """An engine does this in less memory, and gives exactly the same frame."""
        return runs_table(self._read(filters))


def new_rows(results: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """The rows of `results` that `stored` lacks, with a warning where the stored copy has another value.

    Both are results tables, each free of duplicates. `stored` may be any part of the store that holds every match.
    """
    if stored.empty:
        return results
    return drop_duplicates(pd.concat([stored, results], ignore_index=True)).iloc[len(stored) :].reset_index(drop=True)
