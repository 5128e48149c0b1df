"""A DataFrame as the table that its CSV file would be."""

import pandas as pd
import pyarrow as pa

from perfutils.results.plain.table import Column, Table, as_texts


def frame_table(frame: pd.DataFrame, place: str) -> Table:
    """The columns of a frame whose index means nothing."""
    columns = [_column(str(name), cells) for name, cells in frame.items()]
    return Table(place, columns, range(1, len(frame) + 1), "row")


def flat(frame: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """`frame` with one level of column names, and its index among the columns unless that only numbers the rows."""
    frame = frame.to_frame("value" if frame.name is None else frame.name) if isinstance(frame, pd.Series) else frame
    if frame.columns.nlevels > 1:
        # A named level holds labels, as after pivot_table. The others hold parts of a name, as after agg.
        if named := [name for name in frame.columns.names if name is not None][: frame.columns.nlevels - 1]:
            frame = frame.stack(named).dropna(how="all")
        if frame.columns.nlevels > 1:
            frame = frame.set_axis([" ".join(map(str, parts)).strip() for parts in frame.columns], axis="columns")
    levels = [frame.index.get_level_values(number) for number in range(frame.index.nlevels)]
    frame = frame.reset_index(drop=True)
    for level in reversed(levels):
        if level.name not in frame.columns and (level.name is not None or level.dtype.kind not in "iu") and len(level):
            frame.insert(0, "" if level.name is None else level.name, level, allow_duplicates=True)
    return frame


def _column(name: str, cells: pd.Series) -> Column:
    if cells.dtype.kind == "f" and cells.dtype.itemsize < 8:  # So that 12.3 is not 12.300000190734863.
        cells = pd.Series(pa.array(cells).cast(pa.string()).cast(pa.float64()))
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:  # Dicts, lists or arrays.
        return Column.of(name, cells.tolist())
    texts, typed = as_texts([*distinct.tolist(), ""])  # An empty cell's code is -1.
    return Column.of(name, texts.take(codes % len(texts)), typed[codes])
