"""What every store promises, whatever its engine."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from perfutils.notes import warn
from perfutils.results import SERIES, Filters, drop_duplicates, results_table
from perfutils.results.columns import TEXT_COLUMNS, as_strings


class Store(ABC):
    """A history of results that only grows.

    An import is all or nothing. A row that is already there is not added again, even when two machines import it
    at once, and its first value stands. Values come back bit for bit, in the order of their arrival: by import,
    and within an import as they were given.
    """

    queues = False  # Whether `add(wait=False)` returns with the rows only queued.

    def __init__(self, location: str) -> None:
        self.location = location

    def __repr__(self) -> str:
        return f"open_store({self.location!r})"

    def add(self, results: pd.DataFrame, *, wait: bool = True, default_commit: str | None = None) -> int:
        """Add the rows of a results table, or of any DataFrame of results, that the store lacks. Returns how many.

        With `wait=False`, a store that queues its imports returns before it has confirmed them.
        `default_commit` goes to the rows that name no commit, except those stored before under any commit.
        """
        results = results_table(results)
        if default_commit is not None and (unnamed := results["commit"] == "").any():
            results = results.drop(self._measured_before(results[unnamed], default_commit))
            results["commit"] = results["commit"].mask(results["commit"] == "", default_commit)
        results = drop_duplicates(results)
        return self._add(results.reset_index(drop=True), wait) if len(results) else 0

    def read(self, **filters: Any) -> pd.DataFrame:
        """The results table: a row per sample.

        Filter by `benchmark`, `backend`, `device`, `os`, `pool`, `tags`, `metric`, `branch` or `commit`, each a
        text or a list, and by time with `since` and `until`.
        """
        return self._read(Filters.of(**filters))

    def runs(self, **filters: Any) -> pd.DataFrame:
        """The runs table of what `read` returns: a row per series and run, without every sample held in memory."""
        runs = self._runs(Filters.of(**filters))
        return runs.assign(**{name: as_strings(runs[name]) for name in TEXT_COLUMNS})

    def connect(self) -> None:  # noqa: B027
        """Sign in now, before long work whose results could not be stored. A CI job's sign-in may soon expire, too."""

    def _measured_before(self, unnamed: pd.DataFrame, commit: str) -> pd.Index:
        """The rows whose run is stored under some commit, with the same times and values.

        A run with no time may be a new one that gave the same values, as a model's size does at every commit.
        So where there is a `commit` to tell the two apart, it is kept.
        """
        key = [*SERIES, "run", "time", "sample"]
        stored = self._with_run_ids(unnamed)[[*key, "commit", "value"]].rename(columns={"value": "stored"})
        if stored.empty:
            return unnamed.index[:0]
        pairs = unnamed[[*key, "value", "source"]].reset_index(names="row").merge(stored, on=key)
        equal = (pairs["value"] == pairs["stored"]) | (pairs["value"].isna() & pairs["stored"].isna())
        pairs = pairs[equal.groupby([pairs["run"], pairs["commit"]]).transform("all")]
        certain = pairs["row"][pairs["time"].notna() | (pairs["commit"] == commit) | (not commit)]
        if len(doubtful := pairs[~pairs["row"].isin(certain)]):
            warn(
                f"{doubtful['source'].iloc[0] or 'results'}: has no time, and repeats the values of a run stored for "
                f"another commit. It is added as a new run of {commit}. Import only what this job measured, and "
                "pass --commit to confirm that it did."
            )
        return pd.Index(certain.unique())

    @abstractmethod
    def _add(self, results: pd.DataFrame, wait: bool) -> int:
        """Store what is new in `results`, which is valid, not empty and free of duplicates. See `new_rows`."""

    @abstractmethod
    def _read(self, filters: Filters) -> pd.DataFrame:
        """What `filters.apply` would keep of all the rows, in arrival order, numbered from 0."""

    @abstractmethod
    def _runs(self, filters: Filters) -> pd.DataFrame:
        """Exactly `runs_table(self._read(filters))`, in less memory. Text may be categorical."""

    @abstractmethod
    def _with_run_ids(self, results: pd.DataFrame) -> pd.DataFrame:
        """At least the stored rows that have the series, `run` and time of one of these. Quiet if there is no store."""


def period_of(results: pd.DataFrame) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    """A `since` and an `until` that all these rows pass."""
    times = results["time"]
    return (None, None) if times.hasnans else (times.min(), times.max() + np.timedelta64(1, "us"))


def new_rows(results: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """The rows of `results` that `stored` lacks, with a warning where the stored copy has another value.

    Both are results tables, each free of duplicates. `stored` may be any part of the store that holds every match.
    """
    if stored.empty:
        return results
    return drop_duplicates(pd.concat([stored, results], ignore_index=True)).iloc[len(stored) :].reset_index(drop=True)
