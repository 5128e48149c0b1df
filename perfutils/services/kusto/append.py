"""Adding rows to tables that are not ours, and making sure that they arrived."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from perfutils.errors import ServiceError
from perfutils.services.kusto.database import Database, check_sizes
from perfutils.services.kusto.kql import quote

Schema = Mapping[str, str]


def queue_all(
    database: Database, tables: Mapping[str, pa.Table], schemas: Mapping[str, Schema], *, confirm: bool
) -> dict[str, Callable[[], bool]]:
    """Queue each table's rows. With `confirm`, returns the checks for `Database.wait_for`."""
    for name, rows in tables.items():
        check_sizes(name, rows)
    checks = {name: _arrival_check(database, name, rows, schemas[name]) for name, rows in tables.items() if confirm}
    queued: list[str] = []
    for name, rows in tables.items():
        try:
            database.queue(name, rows, schemas[name], hurry=confirm)
        except ServiceError as error:
            again = f" Rows for {', '.join(queued)} are already queued, and a new post repeats them." if queued else ""
            raise ServiceError(f"{error}{again}") from None
        queued.append(name)
    return checks


def _arrival_check(database: Database, table: str, rows: pa.Table, schema: Schema) -> Callable[[], bool]:
    """Count the rows that look like ours now, and return a check that there are that many more.

    Other machines post in the same second, so UploadTime alone would count their rows too. Ours are those that agree
    in every column that is the same throughout, and one of them must equal our last row in the other columns too.
    """
    parameters: dict[str, Any] = {}
    shared, last = ["true"], ["true"]
    for number, name in enumerate(rows.column_names):
        column, kind, value = quote(name), schema[name], rows[name][-1].as_py()
        if value is None:
            continue
        if kind in ("string", "datetime"):
            parameters[f"perfutils_cell_{number}"] = value
            test = f"{column} == perfutils_cell_{number}"
        elif kind in ("long", "int"):
            test = f"{column} == long({value})"
        elif kind == "real" and math.isfinite(value):
            test = f"abs({column} - real({value!r})) <= real({abs(value) * 1e-12!r})"
        else:
            continue
        (shared if pc.count_distinct(rows[name], mode="all").as_py() == 1 else last).append(test)
    alike, same = " and ".join(shared), " and ".join(last)
    query = f"{quote(table)} | where {alike} | summarize alike = count(), same = countif({same})"
    before = database.query(query, parameters).iloc[0]

    def landed() -> bool:
        gained = database.query(query, parameters).iloc[0] - before
        return bool(gained["alike"] >= len(rows) and gained["same"] > 0)

    return landed
