"""The runs table of a Delta store, made one part at a time, with its text as categoricals."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from perfutils.progress import progress
from perfutils.results import COLUMNS, runs_table
from perfutils.results.columns import RUN_COLUMNS, RUN_KEY
from perfutils.stores.delta.rows import TEXT, Selection, scan
from perfutils.stores.delta.snapshot import Snapshot


def read_runs(snapshot: Snapshot, selection: Selection) -> pd.DataFrame:
    """What `runs_table` would make of the selected rows."""
    pieces, parts = [], sorted(snapshot.files_by_part()) or [0]
    with progress(len(parts), "Reading the store", "part") as bar:
        for part in parts:
            pieces.append(_reduce(snapshot, replace(selection, part=part)))
            bar.update()
    keys = np.sort(np.concatenate([piece["key"] for piece in pieces]))
    if len(keys := keys[1:][keys[1:] == keys[:-1]]):  # The few runs that lie in several parts are read again, whole.
        split = pd.concat(piece.loc[piece["key"].isin(keys), RUN_KEY] for piece in pieces)
        allowed = {**selection.allowed, **{name: split[name].unique().tolist() for name in RUN_KEY}}
        for number, piece in enumerate(pieces):
            pieces[number] = piece[~piece["key"].isin(keys)]
        whole = _reduce(snapshot, replace(selection, allowed=allowed))
        pieces.append(whole[whole["key"].isin(keys)])
    columns = {name: [piece.pop(name) for piece in pieces] for name in (*RUN_COLUMNS, "arrival")}
    del pieces

    def joined(name: str) -> pd.api.extensions.ExtensionArray:  # Frees its pieces, so that no table is held twice.
        cells = columns.pop(name)
        return union_categoricals(cells, sort_categories=True) if name in TEXT else pd.concat(cells).array

    times = pd.concat(columns["time"]).array
    order = np.lexsort([joined("arrival"), times.asi8, times.isna()])
    del times
    return pd.DataFrame({name: joined(name).take(order) for name in RUN_COLUMNS}, copy=False)


def _reduce(snapshot: Snapshot, selection: Selection) -> pd.DataFrame:
    """A row per run, with the `arrival` of its first row and a hash of its identity, `key`."""
    rows = scan(snapshot.table, selection, [*COLUMNS, "arrival"], coded=True)
    rows = rows.to_pandas(use_threads=False).sort_values("arrival", ignore_index=True)
    # Codes stand in for the text. A run takes its source from its first row, so a row number there says which that is.
    codes = {name: rows[name].cat.codes for name in TEXT if name != "error"} | {"source": rows.index}
    runs = runs_table(rows.assign(**codes))
    first = {name: rows[name].array.take(runs["source"]) for name in (*codes, "arrival")}
    runs = runs.assign(**first, error=runs["error"].astype(rows["error"].dtype))
    return runs.assign(key=pd.util.hash_pandas_object(runs[RUN_KEY], index=False))
