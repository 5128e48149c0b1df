"""Which of a reply's tables to keep. Each step returns the list of tables, with a `reason` for those to leave out."""

import re
from collections.abc import Sequence

import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.formats.executorch import Group, pool_of
from perfutils.formats.tables.titles import group_labels
from perfutils.notes import warn
from perfutils.results.filters import Choice, as_list
from perfutils.results.plain.vocabulary import without_pool
from perfutils.sources.hud.reply import JOB_KEYS, PHONES_ENDED, Reply
from perfutils.words import listing

DEVICE_POOLS = {"apple_iphone_15_private": "iphone", "samsung_s22_private": "samsung"}
LABELS = ["benchmark", "backend", "device", "os", "pool"]


def list_tables(reply: Reply) -> pd.DataFrame:
    """A row for each table, under its position in `reply.tables`.

    Columns: benchmark, backend, device, os, pool; rows, and how many of them `measured` anything; job_failed, for jobs
    that failed as a whole, which report their OS as just iOS or Android; table_name; and reason, which is "" so far.
    """
    listed = []
    for table in reply.tables:
        labels = group_labels(table["groupInfo"]) | {"pool": pool_of(table)}
        labels["device"] = without_pool(labels["device"])
        name = "-".join(filter(None, (_spelled(labels[label]) for label in LABELS[:4])))
        job_failed = labels["os"].lower() in ("ios", "android")
        measured = 0 if job_failed else len(measured_rows(table))
        listed.append([*map(labels.get, LABELS), len(table["rows"]), measured, job_failed, name, ""])
    types = dict.fromkeys(LABELS, "str") | {"rows": "int", "measured": "int", "job_failed": "bool"}
    types |= {"table_name": "str", "reason": "str"}
    return pd.DataFrame(listed, columns=list(types)).astype(types).sort_values("table_name", kind="stable")


def filter_tables(
    tables: pd.DataFrame, models: Choice = None, backends: Choice = None, device_pools: Choice = None
) -> pd.DataFrame:
    """The columns of `list_tables`, with the reason "filtered" for each table that fails a filter.

    A name must be found among the tables that need no match: those not public, or all if none is private.
    """
    leading = tables[(tables["measured"] > 0) & ((tables["pool"] != "public") | _private(tables).empty)]
    kind = "private table" if set(leading["pool"]) == {"private"} else "table"
    for name in set(as_list(device_pools)) - set(DEVICE_POOLS):
        raise InputError(f"there is no device pool {name!r}. Choose from {', '.join(DEVICE_POOLS)}.")
    filters = {
        ("model", "benchmark"): {name: tables["benchmark"] == name for name in as_list(models)},
        ("backend", "backend"): {name: tables["backend"] == name for name in as_list(backends)},
        ("device pool", "device"): {
            name: tables["device"].str.contains(DEVICE_POOLS[name], case=False) for name in as_list(device_pools)
        },
    }
    passes, problems = pd.Series(True, tables.index), []
    for field, found in filters.items():
        passes &= sum(found.values()) > 0 if found else True
        problems += [(*field, name) for name, has in found.items() if not has[leading.index].any()]
    for what, column, name in problems if len(leading) else []:
        present = sorted(set(leading[column]))
        problem = f"{kind} has the {what} {name!r}.{suggest(name, present)} There: {listing(present, 12)}."
        if column == "device" and set(leading["pool"]) == {""}:
            problem += f" ExecuTorch's phone jobs ended on {PHONES_ENDED:%Y-%m-%d}: choose an earlier range."
        if not passes[leading.index].any():
            raise InputError(f"no {problem}")
        warn(f"No {problem}")
    if len(leading) and not passes[leading.index].any():
        raise InputError("no table passes --models, --backends and --device-pools together. Leave one of them out.")
    return tables.assign(reason=tables["reason"].where(passes, "filtered"))


def match_pools(tables: pd.DataFrame, on: Sequence[str] = tuple(LABELS[:4])) -> pd.DataFrame:
    """The columns of `list_tables`, with a reason for each public table that matches no kept private one `on` these.

    The reason is "another OS" if only that differs, and else "no match". With no private table at all, all stay.
    """
    private = _private(tables)
    public = (tables["pool"] == "public") & (tables["reason"] == "")
    if private.empty:
        if tables.loc[public, "measured"].any():
            warn("There are no results from private devices, so the public tables were kept without a match.")
        return tables

    def unmatched(labels: Sequence[str]) -> pd.Series:
        keys = tables[list(labels)].map(_spelled).agg(tuple, axis="columns")
        return public & ~keys.isin(keys[private.index[private["reason"] == ""]])

    reason = tables["reason"].mask(unmatched(on) & ~tables["job_failed"], "another OS")
    return tables.assign(reason=reason.mask(unmatched([label for label in on if label != "os"]), "no match"))


def measured_rows(table: Group) -> list[dict]:
    return [row for row in table["rows"] if row.keys() - {*JOB_KEYS, "FAILURE_REPORT"}]


def _private(tables: pd.DataFrame) -> pd.DataFrame:
    return tables[(tables["pool"] == "private") & (tables["measured"] > 0)]


def _spelled(label: str) -> str:
    """A label as ExecuTorch spells it in a table's name."""
    words = re.sub(r"(?:[^\w.()]|_)+", "_", label.strip().lower().replace("+", "plus"))
    return re.sub(r"_?([()])_?", r"\1", words)
