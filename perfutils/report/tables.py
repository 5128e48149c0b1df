"""A frame as an HTML or Markdown table, with sensible digits and every name as plain text."""

import json
import math
import re
from datetime import datetime
from html import escape
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from perfutils.words import number, short_commit, shorten, visible

_MOST_COLUMNS, _LONGEST_CELL, _WRAP_FROM = 40, 400, 44
_TONES = {
    "problem": {"regressed", "slower", "poor", "fail", "failed", "over budget", "began to fail"},
    "warning": {"moderate", "flaky", "changed", "stopped"},
    "good": {"improved", "faster", "excellent", "good", "pass", "passed", "ok"},
    "info": {"equivalent"},
    "neutral": {"inconclusive", "not run", "not checked"},
}
TONES = {word: tone for tone, words in _TONES.items() for word in sorted(words)}
_TAGGED = ("verdict", "rating", "status", "accuracy")
_IN_THE_ROWS_UNIT = {"baseline", "candidate", "before", "after", "value", "latest", "ci_low", "ci_high"}
_UNITS = {"pct": "%", "us": "(µs)", "ms": "(ms)", "mib": "(MiB)", "cv": "CV", "ci": "CI", "os": "OS", "iqr": "IQR"}


def flat(frame: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """The frame with one row of column names, and with its index as columns unless it only numbers the rows."""
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    if isinstance(frame.columns, pd.MultiIndex):
        names = [" ".join(filter(None, map(str, parts))) for parts in frame.columns]
        frame = frame.set_axis(pd.Index(names, name="names"), axis=1)
    numbered = frame.index.names == [None] and (frame.empty or frame.index.dtype.kind in "iu")
    return frame.reset_index(drop=numbered, allow_duplicates=True)


def for_page(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that are empty throughout, and with tiny times in a fitting unit."""
    amounts = [
        name for name, column in frame.items() if column.dtype.kind == "f" and not re.search("pct$|^runs", str(name))
    ]
    if "unit" in frame and amounts and set(amounts) <= _IN_THE_ROWS_UNIT and frame.columns.is_unique:
        size = frame[amounts].abs().max(axis=1).where(frame["unit"] == "ms")
        factor = pd.Series(np.select([size.between(1e-12, 1e-3), size.between(1e-3, 0.1)], [1e6, 1e3], 1), frame.index)
        unit = factor.map({1e6: "ns", 1e3: "µs"}).fillna(frame["unit"])
        frame = frame.assign(**frame[amounts].mul(factor, axis=0), unit=unit)
    filled = [(column.notna() & ~column.astype(str).isin(["", "{}"])).any() for _, column in frame.items()]
    return frame.loc[:, filled] if any(filled) else frame


def as_html(frame: pd.DataFrame, first: int) -> tuple[str, dict[str, Any]]:
    """The `first` rows as a table, and what the page's script needs to draw the others."""
    more = frame.shape[1] - _MOST_COLUMNS
    frame = frame.iloc[:, :_MOST_COLUMNS]
    heads, columns, later = [], [], []
    for name, column in frame.items():
        align = ' class="n"' if column.dtype.kind in "iuf" else ""
        heads.append(f'<th scope="col" title="{text(name)}"{align}>{text(heading(name, frame))}</th>')
        shown = texts(column)
        columns.append([_cell(str(name), *cell) for cell in zip(column.iloc[:first], shown, strict=False)])
        later.append([shorten(visible(cell), _LONGEST_CELL) for cell in shown[first:]])
    rows = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))
    table = f'<table class="data"><thead><tr>{"".join(heads)}</tr></thead><tbody>{rows}</tbody></table>'
    rest = f'<p class="caption">{more:,} more columns are in the workbook.</p>' if more > 0 else ""
    data = {"rows": list(zip(*later, strict=True)), "tones": dict.fromkeys(_TAGGED, TONES)}
    return f'<div class="scroll">{table}</div>{rest}', data


def as_markdown(frame: pd.DataFrame) -> str:
    columns = [
        [markdown(heading(name, frame)), "--:" if column.dtype.kind in "iuf" else "---"]
        + [markdown(shorten(shown, 120)) for shown in texts(column)]
        for name, column in frame.items()
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))


def as_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows for strict JSON, with every digit kept. What is missing or infinite is null."""
    names = [str(name) for name in frame.columns]
    columns = [[_plain(value) for value in column.tolist()] for _, column in frame.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if is_missing(value) or (isinstance(value, float) and math.isinf(value)):
        return None
    return value if isinstance(value, int | float) else value.isoformat() if isinstance(value, datetime) else str(value)


def text(value: object) -> str:
    """Any text, safe inside an HTML element or attribute."""
    return escape(visible(value))


def markdown(value: object) -> str:
    """Any text as one line of Markdown that shows it as typed. An underscore inside a word needs no escape."""
    line = " ".join(visible(value).splitlines())
    line = re.sub(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])|^\s*[#+=-]", lambda m: f"{m[0][:-1]}\\{m[0][-1]}", line)
    line = re.sub(
        r"(?<![\w/])@(?=\w)|#(?=\d)", r"\g<0>&#8203;", line
    )  # Or they would notify a person, or link an issue.
    return re.sub(r"^(\s*\d+)([.)]\s)", r"\1\\\2", line)


def is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def heading(name: object, frame: pd.DataFrame) -> str:
    """Our own column names read as words. A pivot's columns have a name: they are users' text, and stay as typed."""
    if frame.columns.name or not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", str(name)):
        return str(name)
    return " ".join(_UNITS.get(word, word) for word in str(name).split("_"))


def texts(column: pd.Series) -> list[str]:
    """A column's cells as text. Numbers of a like size share their decimals, so that the digits line up."""
    if "commit" in str(column.name):
        column = column.map(lambda value: short_commit(value) if isinstance(value, str) else value)
    decimals = None
    if column.dtype.kind == "f":
        sizes = np.abs(column.to_numpy(float, na_value=np.nan))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        if str(column.name).endswith("pct"):
            decimals = 1 if not len(sizes) or np.median(sizes) >= 1 else 2
            if "error" in str(column.name):  # An error of 0.0001% is not none.
                decimals = None
        elif len(sizes) and sizes.max() < 1e15 and (sizes % 1 == 0).all():
            decimals = 0
        elif len(sizes) and sizes.min() >= 1e-3 and sizes.max() <= min(1e15, 100 * sizes.min()):
            decimals = max(0, 2 - math.floor(math.log10(sizes.min())))
    identifier = re.search(r"(^|_)(id|run|commit|year)$", str(column.name))
    return [str(value) if identifier and isinstance(value, Integral) else _text(value, decimals) for value in column]


def _text(value: Any, decimals: int | None) -> str:
    if is_missing(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        amount = float(value)
        return number(amount) if decimals is None or not math.isfinite(amount) else f"{amount:z,.{decimals}f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return str(value)


def _cell(column: str, value: Any, shown: str) -> str:
    if shown and isinstance(value, Real) and not isinstance(value, bool):
        bar = column in ("pct", "share_pct") and 0 <= float(value) <= 100
        style = f'class="n bar" style="--share:{value:.0f}%"' if bar else 'class="n"'
        return f'<td {style} data-v="{json.dumps(float(value))}">{shown}</td>'
    if column in _TAGGED and shown.lower() in TONES:
        return f'<td><span class="tag {TONES[shown.lower()]}">{text(shown)}</span></td>'
    return f"<td{' class=wrap' if len(shown) > _WRAP_FROM else ''}>{text(shorten(shown, _LONGEST_CELL))}</td>"
