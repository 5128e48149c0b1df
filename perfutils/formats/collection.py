"""Gathers what readers return into one results table, making no frame per file."""

import re
from collections import defaultdict
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfutils.formats.base import Reading, Row, Run
from perfutils.notes import warn
from perfutils.results.columns import TIME_DTYPE, map_text
from perfutils.results.ids import run_ids
from perfutils.results.names import file_stem
from perfutils.results.operators import operator_rows
from perfutils.results.table import results_table, sample_numbers
from perfutils.results.tags import as_text, encode_tags
from perfutils.words import listing

_LABELS = ("backend", "device", "os", "pool", "tags", "commit", "branch", "run", "context", "source")
_NUMBERED = re.compile(r"(?i)(^|[\W_]|run|rep|try|trial|results?|log|out|day|before|after|old|new)[0-9]+$")


def collect(readings: list[tuple[Path, str, Reading]]) -> pd.DataFrame:
    """One results table from each file's path, name in the `source` column, and reading, in that order."""
    tables: list[pd.DataFrame] = []
    for are_runs, group in groupby(readings, key=lambda item: isinstance(item[2], list)):
        items = list(group)
        tables += [_from_runs(items)] if are_runs else [_from_frame(*item) for item in items]
    results = join(tables)
    if len(sources := results["source"].unique().tolist()) > 1:
        stems = {file_stem(source) for source in sources}
        _warn_of_numbered(sorted(stems & set(results["benchmark"].unique().tolist())))
    return results


def join(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Results tables, one after another."""
    return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True) if tables else results_table()


def _stem(path: Path) -> str:
    name = path.name or path.resolve().name
    name = name if path.is_dir() else file_stem(name)
    return name.encode("utf-8", "replace").decode()


def _warn_of_numbered(stems: list[str]) -> None:
    """run1.log and run2.log are most likely one benchmark. mobilenet_v2.log and mobilenet_v3.log are not."""
    families = defaultdict(list)
    for stem in stems:
        if (digits := re.sub("[^0-9]", "", stem)) and _NUMBERED.search(stem):
            families[re.sub("[0-9]+", "#", stem)].append((int(digits), stem))
    for family in map(sorted, families.values()):
        numbers, names = zip(*family, strict=True)
        if len(names) > 1 and (numbers[-1] - numbers[0] < len(names) or numbers[0] > 99_999):
            warn(
                f"{listing(names)} name no benchmark, so each file is one of its own. If they are runs of one, "
                "join them in one file, or put them in a store with perfutils ingest --model NAME."
            )


def _from_frame(path: Path, source: str, frame: pd.DataFrame) -> pd.DataFrame:
    together = frame.attrs.get("together", False)  # Several files that were read as one table.
    table = results_table(frame.assign(sample=0) if together and "sample" not in frame else frame)
    if (missing := table["benchmark"] == "").any():
        stems = map_text(table["source"], lambda text: _stem(Path(text))) if together else _stem(path)
        table["benchmark"] = table["benchmark"].mask(missing, stems)
    if together and "sample" not in frame:
        table["sample"] = sample_numbers(table, "source")
    if (missing := table["source"] == "").any():
        table["source"] = table["source"].mask(missing, source)
    return table


def _from_runs(readings: list[tuple[Path, str, list[Run]]]) -> pd.DataFrame:
    rows: list[Row] = []
    labels, times, sizes, contents, files = [], [], [], [], []
    context: dict[str, Any] = {}
    context_text = ""
    for number, (path, source, runs) in enumerate(readings):
        for run in runs:
            label = _own_labels(run)
            contents.append((label, _seconds(run.time), run.rows))
            files.append(number)
            if run.context != context:  # It seldom changes, and is slow to encode.
                context, context_text = run.context, encode_tags(run.context)
            labels.append((*label, run.id, context_text, source, path))
            times.append((run.time, run.commit_time))
            sizes.append(len(run.rows))
            rows += run.rows
    if not rows:
        return results_table()
    run_of_row = np.repeat(np.arange(len(sizes)), sizes)
    *texts, paths = zip(*labels, strict=True)
    columns = {name: pd.array(text, dtype="str").take(run_of_row) for name, text in zip(_LABELS, texts, strict=True)}
    for name, moments in zip(("time", "commit_time"), zip(*times, strict=True), strict=True):
        columns[name] = pd.to_datetime(list(moments), utc=True).astype(TIME_DTYPE).array.take(run_of_row)
    for place, name in enumerate(("benchmark", "metric", "unit", "value", "error")):
        columns[name] = pd.array([row[place] for row in rows], dtype=np.float64 if name == "value" else "str")
    frame = pd.DataFrame(columns, copy=False)
    frame["run"] = frame["run"].mask(frame["run"] == "", run_ids(contents, files).array.take(run_of_row))
    if (nameless := frame["benchmark"] == "").any():
        stems = pd.array([_stem(path) for path in paths], dtype="str")
        frame["benchmark"] = frame["benchmark"].mask(nameless, stems.take(run_of_row))
    # Samples are numbered within their own file, so that a copy of the file repeats them and does not add to them.
    table = results_table(frame.assign(sample=0))
    table = table.assign(sample=sample_numbers(table, "source"))
    operators = [run.operators for _, _, runs in readings for run in runs]
    firsts = np.cumsum(sizes) - sizes
    timed = [
        operator_rows(table.iloc[[at]], ms)
        for at, size, ms in zip(firsts, sizes, operators, strict=True)
        if ms and size
    ]
    return join([table, *timed])


def _own_labels(run: Run) -> tuple[str, ...]:
    labels = (run.backend, run.device, run.os, run.pool, encode_tags(run.tags), run.commit, run.branch)
    return tuple(map(as_text, labels))


def _seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None
