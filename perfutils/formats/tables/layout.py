"""Finding the tables in a grid: past titles and comments, under one or two header rows, without the totals."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from perfutils.errors import InputError
from perfutils.formats.tables.grid import Grid, check_cells
from perfutils.notes import Loss, note, warn
from perfutils.results.plain.cells import is_nothing, number_of, text_of
from perfutils.results.plain.dates import is_date
from perfutils.results.plain.numbers import BARE, FAILURE
from perfutils.results.plain.table import Column, Table, short
from perfutils.results.plain.vocabulary import is_measured, metric_of, takes_unit
from perfutils.results.units import is_unit, split_unit

_TOTALS = {"total", "totals", "grand total", "subtotal", "average", "overall", "geomean", "summe", "gesamt", "合计"}
_SUMMARIES = _TOTALS | {"sum", "mean", "avg", "median", "min", "max", "std", "stdev", "stddev", "std dev", "count"}
_SUMMARY_SPELLINGS = {
    spell(word) + end
    for word in _SUMMARIES
    for spell in (str, str.title, str.upper, str.capitalize)
    for end in ("", ":")
}
_DECORATION = re.compile(r"```.*|[-=:+| ]{3,}")
_COMMENT = re.compile(r"#(?!\d|N/A|$)")
_WINDOW = 20_000  # Rows that are looked at in one go, since another table may start anywhere.
_SEARCHED = 200  # The header and the first number stand among this many filled rows.


def tables_in(grid: Grid) -> Iterator[Table]:
    """Each table in `grid`. Nothing where no row of words stands above a row with a number."""
    start = _find_header(grid)
    above = list(islice(grid.rows, start or 0))
    if start and (lost := sum(_has_value(row) and len(_texts(row)) >= len(_texts(grid.rows[start])) for row in above)):
        header = f"{_line_word(grid)} {grid.lines[start]}"
        warn(f"{grid.place}: took {header} for the header, and skipped the rows of numbers above it ({lost:,}).")
    tables, titles = [], []
    while start is not None:
        names, body = _names(grid, start)
        title = _title(grid, start)
        kept, start = _data_rows(grid, len(names), start, body)
        if len(kept):
            check_cells(len(kept), len(names), grid.place)
            columns = [grid.rows.column(name, n, kept) for n, name in enumerate(names)]
            tables.append(
                Table(grid.place, columns, grid.lines[kept], _line_word(grid), above, grid.sheet, grid.separator)
            )
            titles.append(title)
    for table, title in zip(tables, titles, strict=True):
        if len(set(titles)) > 1:  # Tables under different titles measure different things.
            table.columns.append(Column.constant(title, len(table.lines)))
            table.columns[-1].name = "table"
        yield table


def _title(grid: Grid, header: int) -> str:
    """The lone text just above a header, or with one empty row between."""
    above = [texts for row in range(max(header - 2, 0), header) if (texts := _texts(grid.rows[row]))][-1:]
    is_title = above and len(above[0]) == 1 < len(_texts(grid.rows[header])) and not _has_value(above[0])
    return above[0][0] if is_title and not _COMMENT.match(above[0][0]) else ""


def _texts(row: Sequence[str]) -> list[str]:
    texts = [text_of(cell) for cell in row]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _has_value(row: Sequence[str]) -> bool:
    """Whether the row holds a number or a date, as a header does not. "95%" and "99th percentile" are names."""
    for cell in row:
        number = number_of(text_of(cell))
        if number and (not number.unit or (number.unit != "%" and is_unit(number.unit))):
            return True
    return any(is_date(text_of(cell)) for cell in row if cell != "")


def _filled_rows(grid: Grid, start: int) -> Iterator[tuple[int, list[str]]]:
    for row in filter(grid.rows.filled.__getitem__, range(start, len(grid.rows))):
        texts = _texts(grid.rows[row])
        if texts and not _DECORATION.fullmatch("".join(texts)):
            yield row, texts


def _is_preamble(texts: list[str]) -> bool:
    """Whether a row is JSON, or a detail such as "Runs:, 10"."""
    return texts[0].startswith('{"') or (len(texts) == 2 and texts[0].endswith(":") and not texts[1].endswith(":"))


def _find_header(grid: Grid) -> int | None:
    """The first row of words that is as wide as the rows of numbers under it."""
    words: list[tuple[int, list[str]]] = []
    numbers: list[tuple[int, list[str]]] = []
    for row, texts in islice(_filled_rows(grid, 0), _SEARCHED):
        if _is_preamble(texts):
            continue
        if not _has_value(grid.rows[row]):
            words.append((row, texts))
        elif words:
            numbers.append((row, texts))
            if len(numbers) > 10 and row - words[-1][0] > 10:
                break
    if not numbers:
        # Every run may have failed. Whether the columns' names bear that out is for the caller to say.
        return max(words[:-1], key=lambda one: len(set(one[1])))[0] if words[1:] else None
    usual = max(Counter(sum(map(bool, texts)) for _, texts in numbers).items(), key=lambda item: item[::-1])[0]
    length = Counter(len(grid.rows[row]) for row, _ in numbers).most_common(1)[0][0]

    first_measured = next((row for row, texts in words if any(map(is_measured, texts))), -1)
    after_gap = first_measured if first_measured > 0 and not _texts(grid.rows[first_measured - 1]) else None

    def score(row: int, texts: list[str]) -> tuple[int, ...]:
        named, fits = len(set(texts) - {""}), len(grid.rows[row]) == length
        is_title = not _texts(grid.rows[row + 1]) or (usual == 1 and row + 1 != numbers[0][0])
        return min(named, max(usual - 1, 2)), fits, min(named, usual), row == after_gap, not is_title

    # Numbers above a header are details such as "Runs, 10": narrower than it, or set off by an empty row.
    candidates = [
        (row, texts)
        for row, texts in words
        if row < numbers[-1][0] and (row == after_gap or all(len(one) < len(texts) for at, one in numbers if at < row))
    ]
    return max(candidates, key=lambda one: score(*one))[0]


def _names(grid: Grid, header: int) -> tuple[list[str], int]:
    """The columns' names, helped by group names above and by a row of units below, and where the data starts."""
    names = [text_of(cell) for cell in grid.rows[header]]
    upper = _texts(grid.rows[header - 1]) if header and not _has_value(grid.rows[header - 1]) else []
    body = header + 1
    for row, texts in islice(_filled_rows(grid, body), 2):
        if _has_value(grid.rows[row]) or len(texts) > len(names):
            break
        units = [text.strip("()[] ") for text in texts]
        others = units[1:] if units[0].lower() in ("unit", "units") else units
        if all(is_unit(unit) or unit in ("", "-") for unit in others):
            for n, unit in enumerate(units):
                if is_unit(unit) and not split_unit(names[n], suffix=True)[1]:
                    names[n] += f" ({unit})"
        elif row == header + 1 and _subdivides(texts, names):
            upper, names = names, texts + [""] * (len(names) - len(texts))
            names = [name or group for name, group in zip(names, upper, strict=True)]
        else:
            break
        body = row + 1
    if len(upper) > 1 and not _is_preamble(upper):
        names = _under_groups(names, upper)
    return names, body


def _subdivides(lower: list[str], upper: list[str]) -> bool:
    """Whether `lower` has names where `upper` has a gap or a repeat, as under a group that spans columns."""
    return any(
        upper[n - 1] and upper[n] in ("", upper[n - 1]) and lower[n - 1] and lower[n] for n in range(1, len(lower))
    )


def _under_groups(names: list[str], groups: list[str]) -> list[str]:
    """Join each name to the group above it, where the name is not enough or the group has the unit."""
    counts, joined, group = Counter(names), [], ""
    spanning = {name for name, count in counts.items() if count > 1 and name}
    for name, above in zip_longest(names, groups[: len(names)], fillvalue=""):
        group = above or group
        stem, unit = split_unit(group)
        if not name or name == above:
            name, group = above, ""
        elif unit and takes_unit(name) and not split_unit(name, suffix=True)[1]:
            name = f"{stem} {name} ({unit})"
        elif name in spanning:
            name = f"{group} {name}".strip()
        joined.append(name)
    return joined


def _stretches(grid: Grid, width: int, header: Sequence[str], body: int) -> Iterator[tuple[np.ndarray, int | None]]:
    """The filled rows in order: each stretch that is plainly data, with the row after it if that needs a look."""

    def among(cells: list[pa.Array], words: Iterable[str]) -> np.ndarray:
        return np.any([pc.is_in(one, pa.array(list(words), pa.large_string())) for one in cells], axis=0)

    for start in range(body, len(grid.rows), _WINDOW):
        rows = start + np.flatnonzero(grid.rows.filled[start : start + _WINDOW])
        cells = [grid.rows.at(position, rows) for position in range(min(width, 3))]
        odd = among(cells, (_SUMMARY_SPELLINGS | {*header, *map(text_of, header)}) - {""})
        odd |= (grid.rows.widths[rows] != width) | among([pc.utf8_slice_codeunits(cells[0], 0, 1)], "#`-=: ")
        # After a gap or with one, a row is still data if it has a number and no word such as "Total".
        if (gaps := among(cells[:2], [""]) | ~grid.rows.filled[rows - 1]).any():
            cells = [grid.rows.at(position, rows[gaps]) for position in range(width)]
            numbers = np.any([pc.match_substring_regex(one, f"^{BARE}$") for one in cells], axis=0)
            odd[gaps] |= ~numbers | among(cells, _SUMMARY_SPELLINGS)
        places = np.flatnonzero(odd).tolist()
        for last, place in zip([-1, *places], [*places, None], strict=True):
            yield rows[last + 1 : place], None if place is None else int(rows[place])


def _data_rows(grid: Grid, width: int, top: int, body: int) -> tuple[np.ndarray, int | None]:
    """The rows that hold data, and the row of the next table's header if there is one."""
    header = grid.rows[top]
    known = {text.casefold() for text in _texts(header) if text}
    stems = {metric_of(text)[0] for text in _texts(header)}
    kept = array("q")
    skipped: dict[str, list[int]] = {"comment": [], "summary": [], "note": [], "cut": [], "short": []}
    following, early = None, cache(lambda row: _texts(grid.rows[row]) + [""] * width)
    for plain, index in _stretches(grid, width, header, body):
        kept.frombytes(plain.astype(np.int64).tobytes())
        if index is None:
            continue
        row = grid.rows[index]
        texts = _texts(row)
        filled = [text for text in texts if text]
        if not filled or (_DECORATION.fullmatch("".join(filled)) and (len(filled) == 1 or len(filled[0]) > 1)):
            continue
        if _COMMENT.match(texts[0]) and texts[0].casefold() not in known:
            skipped["comment"].append(index)
        elif row == header and body == top + 1 and not _title(grid, index):
            continue  # A script wrote the header again each time that it added rows.
        elif _is_header(grid, index, texts, known) or (
            len(filled) > 1 and {metric_of(text)[0] for text in texts} == stems
        ):
            following = index
            for rows in (kept, skipped["note"]) if _title(grid, index) else ():
                if len(rows) and rows[-1] >= index - 2 and len(_texts(grid.rows[rows[-1]])) == 1:
                    rows.pop()
            break
        elif len(texts) > width and len(filled) > 1:
            raise InputError(
                f"{grid.place}, {_line_word(grid)} {grid.lines[index]}: has {len(texts)} cells under a header of "
                f'{width}. Put quotes around any text or number that holds "{grid.separator}", or name every column.'
            )
        elif len(texts) <= width and _is_summary(grid, index, texts, list(map(early, kept[:20]))):
            skipped["summary"].append(index)
        elif len(filled) == 1 and width > 1 and not _has_value(row):
            is_run = len(row) == width and texts[0] and (row[0] in grid.repeated or (width == 2 and not grid.sheet))
            (kept if is_run else skipped["note"]).append(index)
        elif (
            len(row) < width and grid.cut and index == len(grid.rows) - 1 and kept and len(grid.rows[kept[-1]]) >= width
        ):
            skipped["cut"].append(index)
        else:
            kept.append(index)
            if len(row) < len(_texts(header)):
                skipped["short"].append(index)
    _report_skipped(grid, skipped)
    return np.asarray(kept), following


def _is_header(grid: Grid, index: int, texts: list[str], known: set[str]) -> bool:
    """Whether a row repeats the header, or starts another table after a gap. A failed run has no number either."""
    shared = sum(text.casefold() in known for text in texts)
    if shared < min(2, len(known)):
        is_apart = len(_texts(grid.rows[index - 1])) < 2 <= len(texts)
        is_run = any(is_nothing(text) or FAILURE.fullmatch(text) for text in texts) or len(texts) < len(known)
        if not is_apart or (is_run and not shared) or not (shared or any(metric_of(text)[1] for text in texts)):
            return False
    return not _has_value(grid.rows[index])


def _is_summary(grid: Grid, index: int, texts: list[str], earlier: list[list[str]]) -> bool:
    """Whether a row sums up others. A benchmark may be called "sum" or "mean", so the word alone is not enough."""
    words = [(n, text.casefold().rstrip(":")) for n, text in enumerate(texts) if text and not number_of(text)]
    position, word = next((one for one in words if one[1] in _SUMMARIES), (0, ""))
    if not word or not earlier:
        return False
    if all(_has_value([row[position]]) for row in earlier):
        return True
    if len(words) > 1 or any(row[position].casefold() == word for row in earlier):
        return False
    blanks = [n for n, text in enumerate(texts) if not text]
    if any(all(row[n] and not number_of(row[n]) for row in earlier) for n in blanks):
        return True
    rest = [_texts(grid.rows[row]) for row in range(index + 1, min(index + 10, len(grid.rows)))]
    at_end = all(len(row) < 2 or row[position : position + 1] in ([one] for one in _SUMMARY_SPELLINGS) for row in rest)
    return at_end and word in _TOTALS


def _line_word(grid: Grid) -> str:
    return "row" if grid.sheet else "line"


def _report_skipped(grid: Grid, skipped: dict[str, list[int]]) -> None:
    for kind, say, what in (
        ("comment", note, "passed over a comment"),
        ("summary", warn, "skipped a row that sums up the others"),
        ("note", warn, "skipped a row that holds only text"),
        ("cut", warn, "skipped the last row, which is cut short"),
        ("short", warn, "a row has fewer cells than the header, so its last ones count as empty"),
    ):
        if rows := skipped[kind]:
            shown = short(" ".join(text for text in _texts(grid.rows[rows[0]]) if text))
            more = f" Likewise {len(rows) - 1:,} more." if rows[1:] else ""
            text = f'{grid.place}, {_line_word(grid)} {grid.lines[rows[0]]}: {what} ("{shown}").{more}'
            say(Loss(text) if kind == "cut" else text)
