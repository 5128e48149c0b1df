"""Labels that stand outside a table: ExecuTorch's line of JSON above it, or the name of its sheet."""

import json
import re
from typing import Any

from perfutils.errors import InputError
from perfutils.results.plain.cells import text_of
from perfutils.results.plain.table import Table
from perfutils.results.plain.vocabulary import key_of
from perfutils.results.tags import encode_tags

_FIELDS = {"model": "benchmark", "backend": "backend", "device": "device", "arch": "os", "aws_type": "pool"}
_OLDER_NAMES = {"inferencetime": "avg_inference_latency(ms)", "tps": "token_per_sec"}
_OLDER_SHEET = re.compile(r"([^+]+)\+([^+\s]+?)(?:_((?i:android|ios).*|[^_]+))?")
_DEFAULT_SHEET = re.compile(
    r"(sheet|tabelle|feuil(le)?|hoja|foglio|blad|planilha|лист|工作表|data|results?) ?\d*", re.IGNORECASE
)


def group_labels(group: dict[str, Any]) -> dict[str, str]:
    """The labels in one of ExecuTorch's `groupInfo` objects."""
    tags = encode_tags({field: group.get(field) for field in ("dtype", "mode")})
    return {label: text_of(group.get(field)) for field, label in _FIELDS.items()} | {"tags": tags}


def label(table: Table) -> None:
    """Give a table the labels that stand outside it."""
    if group := _group_above(table):
        table.labels = group_labels(group)
    elif table.sheet:
        _label_sheet(table)


def drop_default_name(tables: list[Table]) -> None:
    """Where only one sheet has results, a name such as Sheet1 says less than the file's."""
    if len({table.sheet for table in tables}) == 1 and _DEFAULT_SHEET.fullmatch(tables[0].sheet):
        for table in tables:
            if table.labels == {"benchmark": table.sheet}:
                table.labels = {}


def _group_above(table: Table) -> dict[str, Any] | None:
    for row in table.above:
        cells = [text for text in map(text_of, row) if text]
        if not cells or not re.match(r'\{\s*"', cells[0]):
            continue
        text = ",".join(cells).rstrip(",;\t ")
        # Excel splits an unquoted line at its commas, and takes the quotes off each key but the first.
        mended = ",".join(re.sub(r'^(\w+):(?=["\d])', r'"\1":', cell) for cell in cells)
        for spelling in (text, mended):
            try:
                return json.loads(spelling)
            except (ValueError, RecursionError):
                continue
        raise InputError(f"{table.place}: the JSON above the header is damaged. Mend it, or fetch the data again.")
    return None


def _label_sheet(table: Table) -> None:
    keys = {key_of(column.name) for column in table.columns}
    parts = _OLDER_SHEET.fullmatch(table.sheet)
    if parts and (parts[3] or keys & _OLDER_NAMES.keys()):
        table.labels = {"benchmark": parts[1].strip(), "device": parts[2], "os": parts[3] or ""}
    else:
        table.labels = {"benchmark": table.sheet}
    # Elsewhere TPS may as well be transactions.
    if parts or "inferencetime" in keys or "workflowid" in keys or keys == {"date", "tps"}:
        for column in table.columns:
            column.name = _OLDER_NAMES.get(key_of(column.name), column.name)
