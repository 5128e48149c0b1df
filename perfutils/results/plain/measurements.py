"""The measurements in a table, long or wide: one for each cell that holds a value or a failure."""

import re
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from perfutils.errors import InputError
from perfutils.notes import note, warn
from perfutils.results.columns import first_rows
from perfutils.results.names import plain_name
from perfutils.results.plain.cells import is_nothing
from perfutils.results.plain.numbers import FAILURE, settle
from perfutils.results.plain.roles import Roles
from perfutils.results.plain.table import Column, combine, short
from perfutils.results.plain.vocabulary import NOT_RUN, failure_in, key_of, metric_of, says_failed, takes_unit
from perfutils.results.units import conversion

_VALUE = re.compile(r"(metric_)?(value|val|result|actual|score|measurement|reading)")
_SHARES_UNIT = re.compile(
    r"(^|_)(value|val|result|score|latency|time|duration|mean|avg|average|median|min|max|std|stdev|stddev|p\d+)(_|$)"
)


class Kind(NamedTuple):
    metric: str
    unit: str
    error: str = ""


class Measurements(NamedTuple):
    """In the order of the table's rows. A failure's value is NaN."""

    rows: np.ndarray
    values: np.ndarray
    codes: np.ndarray  # Positions in `kinds`.
    kinds: list[Kind]


def measurements_in(roles: Roles, decimal_comma: bool | None) -> Measurements:
    table, columns = roles.table, roles.columns["metric"]
    values = settle(table, {column: roles.numbers(column) for column in columns}, decimal_comma)
    reported = _reported_failures(roles)
    skipped = _not_run(roles)
    passed = (reported == "") & ~skipped
    parts = [_of_column(roles, one, *name, values[one], passed) for one, name in _names(values).items()]

    # What is left: runs that say that they failed, and rows with no value at all.
    left = ~skipped
    for part in parts:
        left[part.rows] = False
    rows = np.flatnonzero(left)
    errors = reported[rows]
    if report := roles.one("failure report"):
        errors[(errors == "") & report.mapped(bool, bool)[rows]] = "FAILURE_REPORT"
    if len(silent := rows[errors == ""]):
        more = f" Likewise {len(silent) - 1:,} more." if len(silent) > 1 else ""
        warn(f"{table.place}, {table.line_word} {table.lines[silent[0]]}: has no value, so it counts as failed.{more}")
    names = roles.one("metric name") or Column.constant("", len(passed))
    units = roles.one("unit") or Column.constant("", len(passed))
    codes = combine(names.codes[rows], units.codes[rows], errors)
    kinds = [
        Kind(*_named_in_row(names.text(names.codes[row]), "", units.text(units.codes[row])), error or "no value")
        for row, error in zip(rows[first_rows(codes)], errors[first_rows(codes)], strict=True)
    ]
    return _joined([*parts, Measurements(rows, np.full(len(rows), np.nan), codes, kinds)])


def _names(values: dict[Column, np.ndarray]) -> dict[Column, tuple[str, str]]:
    """Each column's metric and unit. Where two would share a name, it keeps the unit, or else gets a number.

    Columns of one measure that never both have a value, as when a script changed its unit, are one metric.
    """
    names = {column: metric_of(column.name) for column in values}
    counts, seen = Counter(name for name, _ in names.values()), Counter[str]()
    measures = {column: (name, conversion(unit).unit) for column, (name, unit) in names.items()}
    for column, (name, unit) in names.items():
        alike = [one for one in values if measures[one] == measures[column]] if counts[name] > 1 else []
        if len(alike) == counts[name] and np.max(sum(np.isfinite(values[one])[one.codes] for one in alike)) < 2:
            continue
        name = plain_name(f"{name} {unit}") if counts[name] > 1 else name
        seen[name] += 1
        names[column] = (name if seen[name] == 1 else f"{name}_{seen[name]}", unit)
    return names


def _reported_failures(roles: Roles) -> np.ndarray:
    errors = np.full(len(roles.table.lines), "", object)
    for column in (*roles.columns["status"], *roles.columns["error"]):
        said = column.mapped(partial(failure_in, column.name))
        errors = np.where(said != "", said, errors)
    for column in roles.columns["status code"]:  # Its numbers are the tool's own, so only its words count.
        errors = np.where(column.mapped(says_failed, bool), column.mapped(str), errors)
    return errors


def _not_run(roles: Roles) -> np.ndarray:
    """The rows whose status says that they never ran. They are no failures, and any number in them is a filler."""
    table, skipped = roles.table, np.zeros(len(roles.table.lines), bool)
    for column in roles.columns["status"]:
        skipped |= column.mapped(lambda text: bool(NOT_RUN.fullmatch(text)), bool)
    if skipped.any():
        first = f"{table.line_word} {table.lines[int(skipped.argmax())]}"
        warn(f"{table.place}: left out the rows that were skipped or cancelled ({skipped.sum():,}, from {first}).")
    return skipped


def _named_in_row(metric: str, column: str, unit: str) -> tuple[str, str]:
    """The metric and unit of a cell in a long table, from its row's metric and unit and its column's name."""
    if not metric:
        return column, unit if column else ""
    name, own = metric_of(metric)
    if column and not _VALUE.fullmatch(column):
        return f"{name}_{column}", (unit or (own if _SHARES_UNIT.search(column) else "")) * takes_unit(column)
    return name, own if is_nothing(unit) else unit


def _unit_column(roles: Roles, name: str) -> Column | None:
    """The column that gives this metric's unit: one that is named for it, or else a general one."""
    if not roles.columns["unit"]:
        return None
    bare = [metric for metric, unit in (metric_of(column.name) for column in roles.columns["metric"]) if not unit]
    general = None
    for column in roles.columns["unit"]:
        stem = re.sub("^unitof.*|units?$", "", key_of(column.name))
        if stem and stem in key_of(name):
            return column
        if not (stem and any(stem in key_of(metric) for metric in bare)):
            general = column
    return general if takes_unit(name) and (bare == [name] or _SHARES_UNIT.search(name)) else None


def _of_column(
    roles: Roles, column: Column, name: str, unit: str, values: np.ndarray, passed: np.ndarray
) -> Measurements:
    table, numbers = roles.table, roles.numbers(column)
    said = np.isfinite(values)
    said[list(numbers.words)] = True
    wanted = said[column.codes] & passed
    if table.records is not None and not column.listed:
        wanted &= np.diff(table.records, prepend=-1) != 0
    rows = np.flatnonzero(wanted)
    _warn_of_gaps(roles, column, said, passed)

    nothing = Column.constant("", len(passed))
    metrics, units = roles.one("metric name") or nothing, (not unit and _unit_column(roles, name)) or nothing
    spelled = Counter(filter(None, numbers.units))
    if spelled and not unit and metrics is units is nothing:
        unit = spelled.most_common(1)[0][0]
        bare = [n for n, own in enumerate(numbers.units) if not own and abs(values[n]) > 0]
        if bare and len(set(map(conversion, spelled))) > 1:
            raise InputError(
                f"{table.cell(column, bare[0])}: {short(column.text(bare[0]))} has no unit, and others there have "
                f"{' or '.join(list(spelled)[:3])}. Give it one."
            )
        if bare:
            warn(f"{table.cell(column, bare[0])}: has no unit, so it was read as {unit}, like the others there.")

    # A kind depends on the row's metric and unit, and on the cell only where that has a unit or is no number.
    special = np.zeros(len(values), np.intp) if not spelled else Column.of("", numbers.units).codes.copy()
    special[list(numbers.words)] = -1 - np.arange(len(numbers.words))
    cells = column.codes[rows]
    codes = combine(metrics.codes[rows], units.codes[rows], special[cells])
    kinds = []
    for row in rows[first_rows(codes)]:
        cell = column.codes[row]
        own = (numbers.units[cell] if spelled else "") or units.texts[units.codes[row]]
        metric, found = _named_in_row(metrics.texts[metrics.codes[row]], name, "" if is_nothing(own) else own)
        kinds.append(Kind(metric, found or unit, short(numbers.words.get(cell, ""), 200)))
    return Measurements(rows, values[cells], codes, kinds)


def _warn_of_gaps(roles: Roles, column: Column, said: np.ndarray, passed: np.ndarray) -> None:
    table, words = roles.table, roles.numbers(column).words
    blanks = [n for n, text in column.among(~said).items() if text]
    odd = [n for n, text in words.items() if not FAILURE.fullmatch(text)]
    for cells, say, what in (
        (odd, warn, "is not a number, so it counts as a failure"),
        (sorted(set(words) - set(odd)), note, "counts as a failure"),
        (blanks, note, "counts as not measured"),
    ):
        if cells and (count := int((np.isin(column.codes, cells) & passed).sum())):
            more = f" Likewise {count - 1:,} more there." if count > 1 else ""
            say(f'{table.cell(column, cells[0])}: "{short(column.text(cells[0]))}" {what}.{more}')


def _joined(parts: list[Measurements]) -> Measurements:
    offsets = np.cumsum([0, *(len(part.kinds) for part in parts)])
    rows = np.concatenate([part.rows for part in parts])
    order = np.argsort(rows, kind="stable")
    codes = np.concatenate([part.codes + offset for part, offset in zip(parts, offsets, strict=False)])
    values = np.concatenate([part.values for part in parts])
    return Measurements(rows[order], values[order], codes[order], [kind for part in parts for kind in part.kinds])
