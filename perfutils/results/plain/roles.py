"""What each column is for, from its name and its cells."""

import re
import shlex
from collections import defaultdict
from itertools import pairwise

import numpy as np

from perfutils.errors import InputError
from perfutils.notes import warn
from perfutils.results.names import plain_name
from perfutils.results.plain import vocabulary as words
from perfutils.results.plain.cells import is_nothing, text_of
from perfutils.results.plain.dates import CLOCK, is_date
from perfutils.results.plain.numbers import FAILURE, Numbers, numbers_in
from perfutils.results.plain.table import Column, Options, Table, short
from perfutils.results.plain.vocabulary import failure_in, is_measured, is_setting, key_of, metric_of
from perfutils.results.times import parse_datetime


class Roles:
    """The columns of a table by role. Those of `vocabulary.NAMES` have one column at most, the others any number."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table = table
        self.columns: dict[str, list[Column]] = defaultdict(list)
        self._numbers: dict[Column, Numbers] = {}
        asked, measured = set(map(key_of, options.tag_columns)), set(map(key_of, options.metric_columns))
        left = []
        for column in table.columns:
            if column.name and key_of(column.name) in asked:
                self.columns["tag"].append(column)
            elif column.name and key_of(column.name) in measured:
                self.columns["metric"].append(column)
            elif any(column.distinct[:2].to_pylist()) or metric_of(column.name)[1]:
                left.append(column)
        keys = [key_of(column.name) for column in left]
        for role, names in words.NAMES.items():
            named = (left[keys.index(name)] for name in names.split() if name in keys)
            if found := next((one for one in named if self._suits(role, one)), None):
                self.columns[role].append(found)
                del keys[left.index(found)]
                left.remove(found)
        for column in left:
            role = self._role(column)
            self.columns["context" if measured and role == "metric" else role].append(column)
        self._find_metric_names(asked)
        self._refuse_side_by_side()

    def one(self, role: str) -> Column | None:
        return next(iter(self.columns[role]), None)

    def has_results(self) -> bool:
        """Whether there is a column of measurements, or else a report that the runs failed."""
        if self.columns["metric"] or self.columns["failure report"]:
            return True
        outcomes = [*self.columns["error"], *self.columns["status"]]
        named = self.columns["benchmark"] or self.table.labels
        return bool(named) and any(all(failure_in(one.name, text) for text in one.texts) for one in outcomes)

    def numbers(self, column: Column) -> Numbers:
        if column not in self._numbers:
            self._numbers[column] = numbers_in(column)
        return self._numbers[column]

    def _find_metric_names(self, asked: set[str]) -> None:
        """Beside a lone column of values, cells in different units, such as wall_ms and rss_mb, name the metrics."""
        values = self.columns["metric"]
        if self.columns["metric name"] or len(values) != 1 or key_of(values[0].name) not in words.VALUES:
            return
        for column in self.columns["tag"]:
            some = _some(column)
            are_names = all(text[0].isalpha() and is_measured(text) for text in some)
            if key_of(column.name) not in asked and are_names and len({metric_of(text)[1] for text in some}) > 1:
                self.columns["tag"].remove(column)
                self.columns["metric name"].append(column)
                return

    def _refuse_side_by_side(self) -> None:
        """A second column of names, with a gap or the same header, starts another table whose rows are not these."""
        columns, names = self.table.columns, self.one("benchmark")
        for before, column in pairwise(columns):
            again = names and column is not names and key_of(column.name) == key_of(names.name) != ""
            apart = (
                not before.name and not any(before.texts) and key_of(column.name) in words.NAMES["benchmark"].split()
            )
            if (again or apart) and any(one in self.columns["metric"] for one in columns[: columns.index(column)]):
                raise InputError(
                    f'{self.table.place}: has two tables side by side, the second from column "{short(column.name)}". '
                    "Put each on a sheet or in a file of its own."
                )

    def _is_numeric(self, column: Column) -> bool:
        """Whether at least half of the rows that say something, other than that they failed, hold a number."""
        numbers = self.numbers(column)
        texts = [n for n, text in numbers.words.items() if not FAILURE.fullmatch(text)]
        if not texts or not numbers.count:
            return numbers.count > 0
        rows = np.bincount(column.codes, minlength=len(column.distinct))
        return rows[texts].sum() <= rows[~np.isnan(numbers.with_point)].sum()

    def _is_whole(self, column: Column) -> bool:
        return self._is_numeric(column) and self.numbers(column).whole and not self.numbers(column).units

    def _suits(self, role: str, column: Column) -> bool:
        key = key_of(column.name)
        if role == "time":
            some = _some(column)
            if key == "time" and not any(map(is_date, some)):
                return self._counts_days(column)
            return any(map(parse_datetime, some)) or not (self._is_numeric(column) or all(map(CLOCK.fullmatch, some)))
        if role == "sample":
            return self._is_whole(column) and not self.numbers(column).words
        if role in ("metric name", "error"):
            if any(text.startswith(("±", "+/-")) for text in _some(column)):
                return False
            return not self._is_numeric(column) or (role == "error" and set(column.texts) <= {"", "0", "1"})
        return key != "run" or not self._is_numeric(column) or self._is_whole(column)

    def _counts_days(self, column: Column) -> bool:
        """Whether bare numbers under "time" are dates: all since 2010, and beside something else that is measured."""
        if not self._is_numeric(column) or self.numbers(column).units:
            return False
        if not all((moment := parse_datetime(text)) and 2010 <= moment.year < 2040 for text in column.texts if text):
            return False
        others = [one for one in self.table.columns if one is not column and self._is_numeric(one)]
        if not any(self._by_name(one) is None and key_of(one.name) not in ("run", "sample") for one in others):
            return False
        first = _some(column)[0]
        warn(
            f'{self.table.place}, column "{column.name}": read numbers such as {first} as dates '
            f'({parse_datetime(first):%Y-%m-%d}). If they are durations, put their unit in the name: "time (ms)".'
        )
        return True

    def _by_name(self, column: Column) -> str | None:
        key = key_of(column.name)
        if words.INDEX.fullmatch(key) and self._is_whole(column):
            return "index"
        if words.IDENTIFIER.fullmatch(key) or (key in words.NAMES["sample"].split() and self._is_whole(column)):
            return "identifier"
        if words.CONTEXT.search(plain_name(column.name)) or (words.COUNT.fullmatch(key) and self._is_whole(column)):
            return "context"
        if is_setting(column.name) and self.numbers(column).whole:
            return "tag"
        if key == "precision" and set(_some(column)) <= {"4", "8", "16", "32", "64"}:
            return "tag"
        if words.EXIT_CODE.fullmatch(key):
            return "status"
        if words.OUTCOME.fullmatch(key):
            return self._outcome_role(column, key)
        return "unit" if re.search("^unitof|units?$", key) and not self._is_numeric(column) else None

    def _outcome_role(self, column: Column, key: str) -> str | None:
        """A "status" may say passed or failed, hold a code that is the tool's own, or be a setting such as "warm"."""
        flags = all(words.PASSED.fullmatch(text) or words.NO.fullmatch(text) for text in _some(column))
        if not self._is_numeric(column):
            known = (words.PASSED.fullmatch, words.NOT_RUN.fullmatch, words.says_failed)
            return "status" if flags or any(test(text) for test in known for text in column.texts) else None
        if re.search("status|state|outcome", key):
            return "status code" if any(map(words.says_failed, column.texts)) else "context"
        return "status" if flags and "result" not in key else None

    def _role(self, column: Column) -> str:
        if role := "metric" if column.listed else self._by_name(column):
            return role
        key, some = key_of(column.name), _some(column)
        day = self.one("time")
        if day and key in ("time", "timeofday", "clock") and some and all(map(CLOCK.fullmatch, some)):
            if all(text.startswith(("0:", "00:")) for text in some):
                warn(
                    f'{self.table.place}, column "{column.name}": read {some[0]} as a time of day. '
                    f"If it is a duration, pass --metric-columns {shlex.quote(column.name)}."
                )
            return "time of day" if all(len(text) <= 12 or "T00:00:00" in text for text in _some(day)) else "unused"
        if some and all(map(is_date, some)):
            return "identifier" if day else "time"
        if key != "time" and key in words.NAMES["time"].split():
            if not day:
                warn(f'{self.table.place}: column "{column.name}" holds no dates, so the runs have no time.')
            return "identifier"
        if key == "time" and some and all(re.fullmatch(r"\d\d:\d\d(:\d\d)?", text) for text in some):
            warn(f'{self.table.place}, column "{column.name}": with no date, {some[0]} was read as a duration.')
        return self._by_content(column, key, some)

    def _by_content(self, column: Column, key: str, some: list[str]) -> str:
        unnamed = not key or key.startswith("unnamed")
        if self._is_numeric(column):
            if unnamed:
                warn(f"{self.table.place}: skipped a column of numbers that has no name ({short(some[0])}).")
            return "unused" if unnamed else "tag" if plain_name(column.name).endswith("_id") else "metric"
        if is_measured(column.name) and (self.numbers(column).count or all(map(FAILURE.fullmatch, some))):
            return "metric"
        if metric_of(column.name)[1] and some and all(text[0].isdigit() for text in some):
            raise InputError(
                f'{self.table.cell(column, column.texts.index(some[0]))}: "{short(some[0])}" is not one number. '
                "Put one in each cell, or name the column in --tag-columns if it is a setting."
            )
        if all(text.lower() == "nan" for text in some):
            return "unused"
        if unnamed:
            return "benchmark" if column is self.table.columns[0] and not self.one("benchmark") else "context"
        return "context" if all(map(words.CONTEXT_CELL.fullmatch, some)) else "tag"


def _some(column: Column) -> list[str]:
    """The first few cells that say something."""
    return [text for text in map(text_of, column.distinct[:30].to_pylist()) if not is_nothing(text)]
