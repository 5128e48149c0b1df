"""ExecuTorch's layouts for a dataset, which its own analysis scripts read too."""

import json
import re
from itertools import chain
from pathlib import Path

import pandas as pd

from perfutils.errors import InputError
from perfutils.files import replacing
from perfutils.formats.executorch import POOLS, Group
from perfutils.words import visible

OUTPUT_TYPES = ("excel", "csv", "json", "print", "df")


def write(pools: dict[str, list[Group]], folder: Path, output_type: str) -> list[Path]:
    """Write each pool that has tables, in place of any earlier files of it. Returns what `stability` would be given."""
    if output_type not in OUTPUT_TYPES:
        raise InputError(f"there is no output type {output_type!r}. Choose from {', '.join(OUTPUT_TYPES)}.")
    if output_type == "json":
        _write_text(folder / "benchmark_results.json", as_text(pools, "print") + "\n")
        return [folder / "benchmark_results.json"]
    written = []
    for pool in POOLS.values():
        named = {f"table{number}": table for number, table in enumerate(pools.get(pool, ()), 1)}
        if output_type == "excel":
            written += _write_workbook(folder / f"{pool}.xlsx", named)
        elif output_type == "csv":
            written += _write_folder(folder / pool, named)
    return written


def as_text(pools: dict[str, list[Group]], output_type: str) -> str:
    if output_type == "df":
        tables = (table for tables in pools.values() for table in tables)
        return "\n\n".join(f"{_title(table)}\n{_frame(table).to_string(na_rep='')}" for table in tables)
    return json.dumps(pools, indent=2) if output_type == "print" else ""


def _write_workbook(path: Path, tables: dict[str, Group]) -> list[Path]:
    if not tables:
        path.unlink(missing_ok=True)
        return []
    with replacing(path) as temporary, temporary.open("wb") as file, pd.ExcelWriter(file, "openpyxl") as book:
        for name, table in tables.items():
            frame = _frame(table).map(lambda cell: visible(cell) if isinstance(cell, str) else cell)
            frame.rename(columns=visible).to_excel(book, sheet_name=name, startrow=1, index=False, freeze_panes=(2, 0))
            book.sheets[name]["A1"] = _title(table)
            for cell in chain.from_iterable(book.sheets[name].rows):
                cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type  # Never a formula.
    return [path]


def _write_folder(folder: Path, tables: dict[str, Group]) -> list[Path]:
    for name, table in tables.items():
        rows = _frame(table).to_csv(index=False, lineterminator="\n")
        _write_text(folder / f"{name}.csv", f"{_title(table)}\n{rows}")
    for path in folder.glob("table*.csv"):
        if re.fullmatch(r"table\d+", path.stem) and path.stem not in tables:
            path.unlink()
    return [folder] if tables else []


def _title(table: Group) -> str:
    return json.dumps(table["groupInfo"], separators=(",", ":"))


def _frame(table: Group) -> pd.DataFrame:
    """As objects, so that a gap does not turn a column of ids into floats."""
    return pd.DataFrame(table["rows"], dtype=object)


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="")
