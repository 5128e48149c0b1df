"""The runs table of a local store, made one part at a time. Text stays coded until the last step."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perfutils.progress import progress
from perfutils.results import runs_table
from perfutils.results.columns import RUN_COLUMNS, RUN_KEY, group_ids
from perfutils.stores.local.parquet import TEXT, Wanted, as_text, scan, to_frame


def scan_runs(parts: list[list[Path]], wanted: Wanted) -> pd.DataFrame:
    """What `runs_table` would make of the wanted rows in these parts' files."""
    runs = _reduce(scan([])) if not parts else pa.concat_tables(_each_part(parts, wanted)).unify_dictionaries()
    keep = np.ones(len(runs), dtype=bool)
    if len(parts) > 1:
        ids = group_ids(_codes(runs, RUN_KEY), RUN_KEY)
        keep = np.bincount(ids)[ids] == 1
    if not keep.all():  # The few runs that lie in several parts are read again, whole.
        split = runs.filter(~keep)
        allowed = {name: as_text(split[name]).unique().tolist() for name in RUN_KEY}
        paths = [path for paths in parts for path in paths]
        whole = _reduce(scan(paths, replace(wanted, allowed={**wanted.allowed, **allowed})))
        runs = pa.concat_tables([runs, whole])
        keep = np.concatenate([keep, np.isin(whole["arrival"], split["arrival"])])
    order = pc.sort_indices(runs, [("time", "ascending"), ("arrival", "ascending")]).to_numpy()
    order = order[keep[order]]
    columns = {name: runs[name] for name in RUN_COLUMNS}
    del runs  # Each column is freed once it is decoded.
    return to_frame((name, columns.pop(name).take(order)) for name in RUN_COLUMNS)


def _each_part(parts: list[list[Path]], wanted: Wanted) -> list[pa.Table]:
    pieces = []
    with progress(len(parts), "Reading the store", "part") as bar:
        for paths in parts:
            pieces.append(_reduce(scan(paths, wanted)))
            bar.update()
    return pieces


def _reduce(rows: pa.Table) -> pa.Table:
    """A row per run of the store's rows, with the `arrival` of its first."""
    results = _codes(rows, TEXT).assign(**to_frame((name, rows[name]) for name in ("value", "time", "commit_time")))
    # A run takes its source from its first row, so a row number put in its place says which row that is.
    runs = runs_table(results.assign(error=as_text(rows["error"]), source=np.arange(len(rows))))
    first = rows.take(runs["source"].to_numpy())
    columns = {name: first[name] for name in (*TEXT, "commit_time", "arrival")}
    columns |= {name: pa.array(runs[name], from_pandas=False) for name in ("value", "samples", "min", "max")}
    columns |= {"time": pa.array(runs["time"]), "error": pc.dictionary_encode(pa.array(runs["error"], pa.string()))}
    return pa.table(columns)


def _codes(rows: pa.Table, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: rows[name].combine_chunks().indices.to_numpy() for name in names}, copy=False)
