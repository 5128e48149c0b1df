"""ExecuTorch's results as JSON: a saved reply of the PyTorch HUD, or the benchmark_results.json that `fetch` writes.

Its workbooks and CSV files are plain tables under a line of JSON, and `tables` reads those.
"""

from typing import Any

import pandas as pd

from perfutils.errors import InputError
from perfutils.formats.base import File, Options
from perfutils.formats.tables.records import record_table
from perfutils.formats.tables.titles import group_labels
from perfutils.results import results_table
from perfutils.results.plain.convert import results_of
from perfutils.results.plain.roles import Roles

Group = dict[str, Any]
"""One table of a reply: `groupInfo` (model, backend, device, arch) and its `rows`."""

POOLS = {"private": "private", "public": "public", "": "other"}
"""What each pool is called in the files that `fetch` writes."""


def read(file: File) -> pd.DataFrame | None:
    groups = groups_in(file)
    if not groups:
        return None
    results = group_results(groups, str(file), file.options)
    if results.empty:
        raise InputError(f"{file}: its tables have no rows. Fetch another range of time.")
    return results


def groups_in(file: File) -> list[Group] | None:
    """The tables in a saved reply or in benchmark_results.json, or None if the file is neither."""
    groups = []
    for record in file.json.records():
        pools = [record[pool] for pool in POOLS.values() if isinstance(record.get(pool), list)]
        if not pools and "groupInfo" not in record:
            return None
        groups += [group for pool in pools for group in pool] if pools else [record]
    if groups:
        file.warn_of_damage("tables")
    if file.json and (not groups or any(isinstance(group, dict) and "groupInfo" in group for group in groups)):
        return checked(groups, str(file))
    return None


def checked(groups: list[Any], place: str) -> list[Group]:
    """`groups`, once each is seen to have a table's shape."""
    for number, group in enumerate(groups, 1):
        shaped = isinstance(group, dict) and isinstance(group.get("groupInfo"), dict)
        if not (shaped and isinstance(group.get("rows"), list) and all(isinstance(row, dict) for row in group["rows"])):
            raise InputError(
                f'{place}, table {number}: lacks a "groupInfo" object or a list of "rows". Fetch it again.'
            )
    return groups


def pool_of(group: Group) -> str:
    """A phone is "private" or "public". The CUDA jobs run on CI's own GPUs, which are in no pool."""
    info = group["groupInfo"]
    if "private" in str(info.get("device")) or info.get("aws_type") == "private":
        return "private"
    return "" if str(info.get("backend")).startswith("cuda") else "public"


def group_results(groups: list[Group], place: str, options: Options | None = None) -> pd.DataFrame:
    """The tables' rows, failed jobs included, with the columns of the results table."""
    options = options or Options()
    tables = []
    for number, group in enumerate(groups, 1):
        if group["rows"]:
            table = record_table(group["rows"], f"{place}, table {number}")
            table.labels = group_labels(group["groupInfo"]) | {"pool": pool_of(group)}
            tables.append(Roles(table, options))
    return results_of(tables, place, options) if tables else results_table()
