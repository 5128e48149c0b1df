"""ExecuTorch's layouts for a dataset, which its own analysis scripts read too."""

import json
import re
from pathlib import Path

import pandas as pd

from perfutils.errors import InputError
from perfutils.files import replacing
from perfutils.formats.executorch import Group

OUTPUT_TYPES = ("excel", "csv", "json", "print", "df")


def write(pools: dict[str, list[Group]], folder: Path, output_type: str) -> list[Path]:
    """Write each pool that has tables, in place of any earlier files of it. Returns what `stability` would be given."""
    if output_type not in OUTPUT_TYPES:
        raise InputError(f"there is no output type {output_type!r}. Choose from {', '.join(OUTPUT_TYPES)}.")
    if output_type == "json":
        _write_text(folder / "benchmark_results.json", as_text(pools, "print") + "\n")
        return [folder / "benchmark_results.json"]
    written = []
    for pool, tables in pools.items():
        named = {f"table{number}": table for number, table in enumerate(tables, 1)}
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
    from perfutils.report.workbook import write_workbook

    if not tables:
        path.unlink(missing_ok=True)
        return []
    titles = {name: _title(table) for name, table in tables.items()}
    write_workbook(path, {name: _frame(table) for name, table in tables.items()}, titles=titles, mark=False)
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
