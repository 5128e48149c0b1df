"""What a reader receives and returns.

A format is a module in `formats/tools` with a `TITLE` and `read(file: File)`. That returns None when the content is not
its own, and raises InputError when the content is its own but unusable. Otherwise it returns a list of `Run`,
or, for a table, a frame with any of the results table's columns. Either way units, defaults, sample numbers,
`source`, the user's labels and the file's stem as a missing benchmark name are filled in afterwards.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from perfutils.files import decode
from perfutils.formats.json_text import Documents, find_documents
from perfutils.notes import Loss, warn
from perfutils.results.plain.table import Options
from perfutils.results.tags import as_text

_BINARY = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")


@dataclass
class File:
    """One file's content, decompressed. Each view of it is made once, however many readers look."""

    path: Path
    data: bytes
    options: Options = field(default_factory=Options)

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def text(self) -> str:
        """The decoded content, with its own line ends; "" for a workbook or Parquet."""
        return "" if self.data.startswith(_BINARY) else decode(self.data)

    @cached_property
    def json(self) -> Documents:
        """The JSON in the file: one document, JSON Lines, or either among other output."""
        return find_documents(self.data, lambda: self.text, self.path)

    @cached_property
    def is_long_table(self) -> bool:
        """Whether a large file opens with a thousand lines of as many commas each, and so is no log."""
        commas = {line.count(",") for line in self.text[:200_000].split("\n", 1000)[:-1]}
        return len(self.text) > 1 << 20 and len(commas) == 1 and min(commas) > 1

    def records(self, is_own: Callable[[dict[str, Any]], bool]) -> list[dict[str, Any]]:
        """The top-level JSON objects that a reader knows as its own. If there are any, it warns of damage."""
        if records := list(filter(is_own, self.json.records())):
            self.warn_of_damage()
        return records

    def warn_of_damage(self, records: str = "records") -> None:
        if damage := self.json.damage:
            more = f", and in {len(damage) - 1} more places" if len(damage) > 1 else ""
            warn(Loss(f"{self}, {damage[0]}{more}. Its whole {records} were read; any other is lost."))

    def skip_row(self, line: str) -> None:
        warn(Loss(f"{self}: left out a row that is cut short or damaged: {line[:80]}"))


Row = tuple[str, str, str, float, str]
"""benchmark, metric, unit, value, error"""


@dataclass(slots=True)
class Run:
    """One execution of a tool. With no `id` it gets a hash of its labels and rows, but not of its `context`."""

    backend: str = ""
    device: str = ""
    os: str = ""
    pool: str = ""
    tags: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    time: datetime | None = None
    commit: str = ""
    commit_time: datetime | None = None
    branch: str = ""
    id: str = ""
    rows: list[Row] = field(default_factory=list)
    operators: dict[str, float] = field(default_factory=dict)  # Each one's ms in the run's only benchmark.

    def add(self, metric: str, values: float | Iterable[float], unit: str = "", benchmark: Any = "") -> None:
        """Record one sample of `metric`, or several."""
        samples = [values] if isinstance(values, int | float | str) else values
        name = as_text(benchmark)
        self.rows += [(name, metric, as_text(unit), float(value), "") for value in samples]

    def fail(self, error: Any, benchmark: Any = "", metric: str = "", unit: str = "") -> None:
        """Record that the whole benchmark failed or, given a `metric`, one sample of it."""
        self.rows.append((as_text(benchmark), metric, unit, math.nan, as_text(error).strip() or "failed"))


Reading: TypeAlias = list[Run] | pd.DataFrame


class Claim(NamedTuple):
    """What a folder holds, and the files that this accounts for: they are neither read again nor listed as skipped."""

    results: Reading
    files: Iterable[Path]
