"""From a file's tables to rows of the results table."""

import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from perfutils.errors import InputError, suggest
from perfutils.notes import note, warn
from perfutils.results.columns import copy_numbers, first_rows
from perfutils.results.ids import run_ids
from perfutils.results.names import plain_name
from perfutils.results.plain.cells import is_nothing
from perfutils.results.plain.dates import read_times
from perfutils.results.plain.frames import frame_table
from perfutils.results.plain.measurements import Kind, measurements_in
from perfutils.results.plain.roles import Roles
from perfutils.results.plain.table import Column, Options, Table, as_texts, combine, short
from perfutils.results.plain.vocabulary import is_measured, is_setting, key_of, metric_of, without_pool
from perfutils.results.tags import BLANK, decode_tags, encode_tags
from perfutils.results.units import conversion
from perfutils.words import listing, number

_BATCH = 20_000
_FEW_VALUES = 6  # A column with fewer may be a setting that each run happened to change.
COLUMNS_READ = ": read columns "
_COUNTER = r"(?i:run[ _#-]?)?\d{1,3}"
_LONGEST_PAUSE, _LONGEST_RUN = np.timedelta64(30, "m"), np.timedelta64(6, "h")
_TEXTS = ("benchmark", "backend", "device", "os", "pool", "commit", "branch")
_WORDS = {"metric name": "the metric's name", "index": "row number (not used)", "unused": "not used"}
_WORDS |= {"tag": "setting (tag)", "identifier": "identifier (not a metric)"}


def read_frame(frame: pd.DataFrame, options: Options) -> pd.DataFrame:
    """The results in a flat DataFrame, with any of the results table's columns."""
    place = "the DataFrame"
    return results_of(with_results([frame_table(frame, place)], place, options), place, options)


def with_results(tables: list[Table], place: str, options: Options) -> list[Roles]:
    """The roles in each table that holds results. It is an InputError if none does."""
    names = {key_of(column.name): column.name for table in tables for column in table.columns}
    for flag, asked in (("--tag-columns", options.tag_columns), ("--metric-columns", options.metric_columns)):
        for name in (name for name in asked if key_of(name) not in names):
            warn(f'{place}: has no column "{name}" for {flag}.{suggest(name, names.values())}')
    found = [Roles(table, options) for table in tables]
    if not (usable := [roles for roles in found if roles.has_results()]):
        listed = ", ".join(f'"{short(column.name, 30)}"' for column in tables[0].columns[:8])
        raise InputError(
            f"{tables[0].place}: none of its columns ({listed}) holds measurements. "
            'A table of results needs a column of numbers, such as "latency (ms)". Name one with --metric-columns.'
        )
    for roles in found:
        if roles not in usable:
            warn(f"{roles.table.place}: skipped a table in which no column holds measurements.")
    return usable


def results_of(tables: list[Roles], place: str, options: Options) -> pd.DataFrame:
    """One frame for all the tables of a file, with any of the results table's columns."""
    parts = [_Part(roles, options) for roles in tables]
    contents = chain.from_iterable(batch for part in parts for batch in part.contents())
    ids = pa.array(run_ids(contents, parts[0].files_of_runs()))
    starts = np.cumsum([0, *(part.runs.max(initial=-1) + 1 for part in parts)])
    pieces = [part.table(ids[start:end]) for part, start, end in zip(parts, starts, starts[1:], strict=False)]
    if not any(pieces):
        raise InputError(f"{place}: by its status column, none of its benchmarks ran. Check why they were skipped.")
    _describe(tables, place)
    return pa.concat_tables(pieces, promote_options="default").to_pandas(split_blocks=True)


class _Part:
    """One table's measurements, the labels of its rows, and which rows make up each run."""

    def __init__(self, roles: Roles, options: Options) -> None:
        self.roles, self.size = roles, len(roles.table.lines)
        self.found = measurements_in(roles, options.decimal_comma)
        self.labels = {name: self._label(name) for name in _TEXTS}
        self._move_pool()
        self.times = {name: self._times(name, options.day_first) for name in ("time", "commit_time")}
        self._demote_changing_tags(options)
        self.labels |= {
            "tags": self._mapping("tag", "tags"),
            "context": self._mapping("context", "context", self._blanks()),
        }
        self._warn_of_swept_metrics(options)
        self.given = self._given_runs()
        sample = roles.one("sample")
        self.samples = roles.numbers(sample).with_point[sample.codes] if sample else None
        self.nameless = ~self.given.mapped(bool, bool)[self.found.rows]
        self.identifiers = self._mapping("identifier", "") if self.nameless.any() else Column.constant("", self.size)
        self.runs = combine(self._run_of_row()[self.found.rows[self.nameless]])

    def _label(self, name: str) -> Column:
        default = self.roles.table.labels.get(name, "")
        if (column := self.roles.one(name)) is None:
            return Column.constant(default, self.size)
        if name not in ("commit", "branch"):
            self._warn_of_twins(column)
        if name == "benchmark" and "" in column.texts:
            column = self._without_gaps(column)
        return column.rewritten(lambda text: text or default)

    def _without_gaps(self, column: Column) -> Column:
        """A name that is written once for each group of rows, as in a pivot table, holds until the next."""
        named = column.mapped(bool, bool)
        where, names = self.roles.table.cell(column, column.texts.index("")), column.codes[named]
        if not named[0] or (names[1:] == names[:-1]).any():
            warn(f"{where}: is empty, so the row goes under the name of its sheet or file.")
            return column
        warn(f"{where}: is empty, so the row goes under the name above it, as does any other such row.")
        return Column(column.name, column.distinct, names[np.cumsum(named) - 1])

    def _warn_of_twins(self, column: Column) -> None:
        seen: dict[str, str] = {}
        for position, text in enumerate(column.texts):
            twin = seen.setdefault(" ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".").split()), text)
            if twin != text:
                where = self.roles.table.cell(column, position)
                warn(f'{where}: "{short(text)}" and "{short(twin)}" count as two. If they are one, spell them alike.')
                return

    def _move_pool(self) -> None:
        device = self.labels["device"]
        private = device.mapped(lambda text: without_pool(text) != text, bool)
        if private.any():
            self.labels["pool"] = Column.of("", np.where(private, "private", self.labels["pool"].mapped(str)).tolist())
            self.labels["device"] = device.rewritten(without_pool)

    def _demote_changing_tags(self, options: Options) -> None:
        """Text that is new at each commit, or each time over many hours, describes the run. As a tag it would leave
        every series with one run.
        """
        tags, times = self.roles.columns["tag"], self.times["time"]
        texts = [one for one in tags if len(one.distinct) >= _FEW_VALUES and not is_setting(one.name)]
        if not texts:
            return
        moments = self.labels["commit"].codes
        if moments.max() == 0:
            dated = times[~np.isnat(times)]
            if not len(dated) or np.ptp(dated) < _LONGEST_RUN or not self.roles.one("benchmark"):
                return
            moments = times.view(np.int64)
        named = [one.codes for name, one in self.labels.items() if name != "commit"]
        series = combine(*named, *(one.codes for one in tags if one not in texts))
        runs = combine(series, moments).max() + 1
        for column in texts:
            once_a_run = combine(series, moments, column.codes).max() + 1 == runs
            mostly_new = combine(series, column.codes).max() + 1 > runs / 2 >= _FEW_VALUES / 2 * (series.max() + 1)
            if once_a_run and mostly_new and key_of(column.name) not in map(key_of, options.tag_columns):
                tags.remove(column)
                self.roles.columns["context"].append(column)
                warn(
                    f'{self.roles.table.place}: column "{short(column.name)}" differs from run to run, so it was read '
                    "as context. If each value is a benchmark of its own, name it in --tag-columns."
                )

    def _warn_of_swept_metrics(self, options: Options) -> None:
        """A benchmark that takes each of some whole numbers equally often was set to them. Measurements never do.

        Numbers that count up from 0 or 1 may as well number the repeats.
        """
        columns = (
            [] if options.metric_columns or len(self.roles.columns["metric"]) < 2 else self.roles.columns["metric"]
        )
        for column in [one for one in columns if self.roles.numbers(one).whole and not is_measured(one.name)]:
            series = combine(*(one.codes for name, one in self.labels.items() if name not in ("commit", "context")))
            counts = np.bincount(combine(series, column.codes))
            values = np.sort(self.roles.numbers(column).with_point)
            is_counter = values[0] in (0, 1) and (np.diff(values) == 1).all() and len(values) > 2
            is_crossed = len(counts) == len(values) * (series.max() + 1) and (counts == counts[0]).all()
            if len(values) > 1 and np.isfinite(values).all() and is_crossed and counts[0] > 1 and not is_counter:
                warn(
                    f'{self.roles.table.place}: column "{short(column.name)}" looks like a setting, as it takes '
                    f"{listing(map(number, values), 5)} equally often. It was read as a metric, so the runs "
                    "of all those "
                    f"are pooled. To keep them apart, pass --tag-columns {shlex.quote(column.name)}."
                )

    def _blanks(self) -> list[Column]:
        """A column that lists each row's measurements that are left empty, if any are."""
        columns = [] if self.roles.one("metric name") else self.roles.columns["metric"]
        empty = {
            metric_of(one.name)[0]: one.matching(r"\s*(|-|(?i:n/a|null|none))\s*")[one.codes]
            for one in columns
            if not one.listed
        }
        if not (empty := {name: rows for name, rows in empty.items() if rows.any()}):
            return []
        codes = combine(*empty.values())
        texts = [" ".join(name for name, rows in empty.items() if rows[row]) for row in first_rows(codes)]
        return [Column(BLANK, as_texts(texts)[0], codes)]

    def _mapping(self, role: str, own_name: str, more: Sequence[Column] = ()) -> Column:
        """The columns of a role as one of JSON. A column named `own_name` may hold such JSON already."""
        columns = [*self.roles.columns[role], *more]
        given = self.roles.table.labels.get(own_name, "")
        if not columns:
            return Column.constant(given, self.size)
        codes = combine(*(column.codes for column in columns))
        firsts = first_rows(codes)
        mappings: list[dict[str, str]] = [decode_tags(given) if given else {} for _ in firsts]
        names: set[str] = set()
        for column in columns:
            name = plain_name(column.name) or "note"
            while name in names:
                name += "_"
            names.add(name)
            texts = column.texts if role == "context" else list(map(_setting, column.texts))
            if role == "tag":
                self._warn_of_twins(column)
            is_own = key_of(column.name) == own_name
            for mapping, code in zip(mappings, column.codes[firsts].tolist(), strict=True):
                text = texts[code]
                mapping.update(decode_tags(text) if is_own and text.startswith("{") else {name: text})
        return Column("", as_texts(list(map(encode_tags, mappings)))[0], codes).rewritten(str)

    def _times(self, name: str, day_first: bool | None) -> np.ndarray:
        column = self.roles.one(name)
        if column is None:
            return np.full(self.size, "NaT", "M8[us]")
        if name == "time" and (clock := self.roles.one("time of day")):
            days = column.mapped(lambda text: text.removesuffix("T00:00:00"))
            texts = [day if is_nothing(day) else f"{day} {at}" for day, at in zip(days, clock.mapped(str), strict=True)]
            column = Column.of(column.name, texts)
        return read_times(self.roles.table, column, day_first)

    def _given_runs(self) -> Column:
        """The table's own run ids. A small number under "run" may start again each day, so it gets its day."""
        if (column := self.roles.one("run")) is None:
            return Column.constant("", self.size)
        ids = column.rewritten(_whole)
        counted = ids.matching(_COUNTER)[ids.codes] & ~np.isnat(self.times["time"])
        if key_of(column.name) != "run" or not counted.any():
            return ids
        days = _starting_days(ids.codes, self.times["time"])
        codes = combine(ids.codes, np.where(counted, days.view(np.int64), 0))
        texts = [ids.text(ids.codes[row]) + (f" of {days[row]}" if counted[row] else "") for row in first_rows(codes)]
        return Column(column.name, as_texts(texts)[0], codes).rewritten(str)

    def _keys(self) -> list[Column]:
        return [*(column for name, column in self.labels.items() if name != "context"), self.identifiers]

    def _run_of_row(self) -> np.ndarray:
        """Each row is a run, except that rows with the same labels and another metric or sample belong together."""
        if self.roles.table.records is not None:
            return self.roles.table.records
        parts = [one.rewritten(lambda text: metric_of(text)[0]).codes for one in self.roles.columns["metric name"]]
        parts += [column.rewritten(_whole).codes for column in self.roles.columns["sample"]]
        if not parts:
            return np.arange(self.size)
        labels = combine(*(column.codes for column in self._keys()), self.times["time"].view(np.int64))
        labels = combine(labels, self.roles.table.files.codes) if self.roles.table.files else labels
        return combine(labels, copy_numbers(combine(labels, *parts)))

    def files_of_runs(self) -> Any:
        files = self.roles.table.files
        return files.codes[self.found.rows[self.nameless][first_rows(self.runs)]] if files else 0

    def contents(self) -> Iterator[Iterator[tuple[Any, ...]]]:
        """For each run with no id, its labels and values, the same whatever the order of columns and the units."""
        if not len(self.runs):
            return
        rows, values, codes = (array[self.nameless] for array in self.found[:3])
        marks, times, over = map(np.array, zip(*map(_fingerprint, self.found.kinds), strict=True))
        packed = np.empty(len(rows), [("kind", "<i8"), ("value", "<f8")])
        with np.errstate(over="ignore"):
            values = np.where(np.isnan(values), 0, values * times[codes] / over[codes])
        order = np.argsort(self.runs * len(marks) + np.unique(marks, return_inverse=True)[1][codes], kind="stable")
        packed["kind"], packed["value"] = marks[codes[order]], values[order]
        ends = np.append(0, np.bincount(self.runs)).cumsum() * packed.itemsize
        measured = pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, [None, *map(pa.py_buffer, (ends, packed))])
        rows = rows[first_rows(self.runs)]
        keys = [(np.array(column.distinct.to_pylist(), object), column.codes) for column in self._keys()]
        for start in range(0, len(rows), _BATCH):
            some = rows[start : start + _BATCH]
            labels = [texts[codes[some]].tolist() for texts, codes in keys]
            moments = self.times["time"][some].view(np.int64).tolist()
            yield zip(*labels, moments, measured[start : start + _BATCH].to_numpy(False).tolist(), strict=True)

    def table(self, ids: pa.Array) -> pa.Table:
        """The rows of the results table, given the ids of `contents`. A column with nothing in it takes no memory."""
        rows, values, codes, kinds = self.found
        runs = self.given.codes[rows].astype(np.int64)
        runs[self.nameless] = len(self.given.distinct) + self.runs
        columns = {"value": values, "run": pa.concat_arrays([self.given.distinct, ids]).take(runs)}
        for name, column in (self.labels | ({"source": files} if (files := self.roles.table.files) else {})).items():
            if any(column.distinct[:2].to_pylist()):
                columns[name] = column.distinct.take(column.codes[rows])
        for position, name in enumerate(Kind._fields):
            if any(texts := [kind[position] for kind in kinds]):
                columns[name] = as_texts(texts)[0].take(codes)
        for name, times in self.times.items():
            if not np.isnat(times).all():
                columns[name] = pa.array(times[rows], pa.timestamp("us", "UTC"))
        return pa.table(columns | ({} if self.samples is None else {"sample": self.samples[rows]}))


def _starting_days(runs: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each row's day, or the day before where its run has gone on over midnight."""
    order = np.lexsort((times, runs))
    ordered = times[order]
    goes_on = np.r_[False, (np.diff(runs[order]) == 0) & (np.diff(ordered) <= _LONGEST_PAUSE)]
    starts = ordered[np.maximum.accumulate(np.where(goes_on, 0, np.arange(len(order))))]
    return np.where(ordered - starts < _LONGEST_RUN, starts, ordered).astype("M8[D]")[np.argsort(order)]


def _whole(text: str) -> str:
    """8.0 as 8, since pandas writes whole numbers so in a column that has a gap."""
    return text[:-2] if text.endswith((".0", ",0")) and text[:-2].isdigit() else text


def _setting(text: str) -> str:
    return text.lower() if text.lower() in ("true", "false") else _whole(text)


def _fingerprint(kind: Kind) -> tuple[int, float, float]:
    unit, times, over = conversion(kind.unit)
    digest = blake2b(f"{kind.metric}\0{unit}\0{kind.error}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True), times, over


def _describe(tables: list[Roles], place: str) -> None:
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for roles in tables:
        for role, columns in roles.columns.items():
            for column in columns:
                names[role][f'"{short(column.name, 40)}"'] = None
    said = [f"{listing(listed, 20)} as {_WORDS.get(role, role)}" for role, listed in names.items()]
    note(f"{place}{COLUMNS_READ}{'; '.join(said)}.")
