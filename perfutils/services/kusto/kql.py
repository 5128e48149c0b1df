"""Names and values on their way into KQL, and typed columns on their way out."""

import datetime
import numbers
import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from perfutils.errors import InputError

_TIMESPAN = re.compile(r"(-?)(?:(\d+)\.)?(\d+:\d\d:\d\d(?:\.\d+)?)")


def quote(name: str) -> str:
    """A table's or column's name as KQL. Kusto allows no character in a name that could end the quoting."""
    if not re.fullmatch(r"[\w .$-]{1,1024}", name):
        raise InputError(f"{name!r} cannot be a name in Kusto. Use letters, digits, spaces, dots, - and _.")
    return f"['{name}']"


def bind(query: str, parameters: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
    """The query with a `let` for each parameter, and the texts to send beside it.

    The service may read a parameter as a literal, and so strip a value's own quotes. A leading `=` prevents that.
    """
    if not parameters:
        return query, {}
    if re.search(r"^\s*declare\s+query_parameters\b", query, re.MULTILINE):
        raise InputError("leave `declare query_parameters` out of the query: each keyword is declared for you.")
    lets, texts = [], {}
    for name, value in parameters.items():
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise InputError(f"{name!r} cannot name a query parameter. Use letters, digits and _.")
        conversion, text = _encode(name, value)
        lets.append(f"let {quote(name)} = {conversion.format(f'substring(_{name}, 1)')};\n")
        texts[f"_{name}"] = "=" + text
    return f"declare query_parameters({', '.join(f'{name}:string' for name in texts)});\n{''.join(lets)}{query}", texts


def _encode(name: str, value: Any) -> tuple[str, str]:
    """The KQL that turns a text back into `value`, and that text."""
    if isinstance(value, str):
        return "{}", value
    if isinstance(value, bool | np.bool_):
        return "tobool({})", str(value).lower()
    if isinstance(value, numbers.Integral):
        return "tolong({})", str(value)
    if isinstance(value, numbers.Real) and np.isfinite(float(value)):
        return "todouble({})", repr(float(value))
    if isinstance(value, datetime.date) and value is not pd.NaT:
        return "todatetime({})", pd.to_datetime(value, utc=True).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if isinstance(value, Collection) and not isinstance(value, Mapping) and all(isinstance(v, str) for v in value):
        if len(value) == 0:
            return "dynamic([])", ""
        # Not JSON, in which the service turns any text that looks like a time into a datetime.
        together = "".join(value)
        separator = next(mark for n in count() if (mark := f"<{n}>") not in together)
        return f"split({{}}, '{separator}')", separator.join(value)
    raise InputError(f"query parameter {name} must be a text, finite number, bool, datetime, or list of texts.")


def to_frame(columns: Sequence[tuple[str, str]], rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """An answer's rows, as JSON gave them, in the types of its `columns` (name and Kusto type)."""
    cells = zip(*rows, strict=True) if rows else [()] * len(columns)
    return pd.DataFrame(
        {name: _column(kind, list(values)) for (name, kind), values in zip(columns, cells, strict=True)}
    )


def _column(kind: str, values: list[Any]) -> pd.Series:
    if kind == "string":
        return pd.Series(values, dtype="str").fillna("")
    if kind == "real":  # JSON has no NaN or infinity, so these come as words.
        return pd.Series([np.nan if value is None else float(value) for value in values], dtype="float64")
    if kind in ("long", "int"):
        return pd.Series(values, dtype="Int64" if None in values else "int64")
    if kind == "bool":
        return pd.Series([v if v is None else bool(v) for v in values], dtype="boolean" if None in values else "bool")
    if kind == "datetime":  # Microseconds reach from the year 1 to 9999, as Kusto does; its seventh digit is dropped.
        texts = pd.Series(values, dtype="str").str.replace(r"(\.\d{6})\d+", r"\1", regex=True)
        return pd.to_datetime(texts, utc=True, format="ISO8601").dt.as_unit("us")
    if kind == "timespan":
        return pd.Series([v if v is None else parse_timespan(v) for v in values], dtype="timedelta64[ns]")
    if kind == "decimal":
        return pd.Series([value if value is None else Decimal(str(value)) for value in values], dtype=object)
    return pd.Series(values, dtype=object)


def parse_timespan(value: str | int) -> pd.Timedelta:
    """A timespan written as `[-][d.]hh:mm:ss[.fffffff]`, or in ticks of 100 ns."""
    if isinstance(value, int):
        return pd.Timedelta(value * 100, "ns")
    if not (match := _TIMESPAN.fullmatch(value)):
        raise ValueError(f"not a timespan: {value!r}")
    return (pd.Timedelta(days=int(match[2] or 0)) + pd.Timedelta(match[3])) * (-1 if match[1] else 1)
