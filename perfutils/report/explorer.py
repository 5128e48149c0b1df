"""The dashboard's list of series, and the files from which the page loads each one's runs."""

import json
import secrets
import shutil
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.report.places import as_data
from perfutils.report.tables import TONES
from perfutils.stats.causes import EXPLAINED_PCT
from perfutils.stats.regressions.history import each_series
from perfutils.words import fitting_unit, listing, percent, quantity, short_commit, shorten, visible

_PER_FILE, _SPARK_POINTS = 16, 40


def write_explorer(
    folder: Path, history: pd.DataFrame, series: pd.DataFrame, changes: pd.DataFrame, causes: pd.DataFrame
) -> str:
    """Write the series' files into `folder`, and return the HTML of their list, in the order of `series`.

    `series` is from `list_series`, and may have a `state` to show. The others are from `fit_levels`, `judge_alerts`
    and `list_causes`.
    """
    if folder.exists() and not (folder / "commits.js").exists():
        raise InputError(f"{folder}: is yours, and the dashboard's data would go there. Name another --output-dir.")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    revisions, at = np.unique(history["revision"], return_inverse=True)
    _write(folder, "commits", _commits(history.drop_duplicates("revision").set_index("revision").loc[revisions]))

    values, levels = (history[name].to_numpy(float) for name in ("value", "level"))
    failed = history["error"][history["error"] != ""]
    errors = dict(zip(history.index.get_indexer(failed.index), failed, strict=True))
    places = {history["series"].iat[rows[0]]: (rows, measured) for rows, measured in each_series(history)}
    notes, sparks = _changes(changes, causes), []

    def describe(row: Any) -> dict[str, Any]:
        rows, measured = places[row.series]
        typical = float(np.median(np.abs(values[measured]))) if len(measured) else 0.0
        decimals = 4 - int(np.log10(typical or 1) // 1)
        own = levels[measured].round(decimals)
        starts = np.flatnonzero(np.diff(own, prepend=np.nan) != 0)
        sparks.append(_spark(values[measured]))
        scale, unit = fitting_unit(typical, row.unit)
        return {
            "at": at[rows].tolist(),
            "values": values[rows].round(decimals).tolist(),  # msgspec writes what is not finite as null.
            "levels": list(zip((measured[starts] - rows[0]).tolist(), own[starts].tolist(), strict=True)),
            "errors": {int(n - rows[0]): shorten(visible(errors[n]), 200) for n in rows if n in errors}
            if row.failures
            else {},
            "changes": [one | {"at": int(at[measured[-age]])} for age, one in sorted(notes[row.series].items())],
            "scale": scale,
            "unit": visible(unit),
        }

    described = map(describe, series.itertuples())
    for number in range(-(-len(series) // _PER_FILE)):
        _write(folder, number, list(islice(described, _PER_FILE)))

    state = series.get("state", pd.Series("", series.index))
    names = ["series", "benchmark", "backend", "device", "metric", "unit"]
    columns = {name: series[name].map(visible).tolist() for name in names} | {
        "state": state.tolist(),
        "tone": state.map(lambda word: TONES.get(word, "neutral") if word else "").tolist(),
        "latest": [quantity(row.latest, row.unit) for row in series.itertuples()],
        "change": [percent(change, True) if abs(change) > 0 else "" for change in series["change_pct"]],
        "spark": sparks,
    }
    data = {"folder": folder.name, "perFile": _PER_FILE, "stamp": secrets.token_hex(4), "columns": columns}
    return f'<div id="explorer">{as_data(data)}</div>'


def _write(folder: Path, name: str | int, data: Any) -> None:
    content = msgspec.json.encode(data).replace(b"<", rb"\u003c")
    (folder / f"{name}.js").write_bytes(b"perfutilsData(%s,%s)" % (json.dumps(name).encode(), content))


def _commits(firsts: pd.DataFrame) -> dict[str, list[str]]:
    known = firsts.reindex(columns=["commit_subject", "commit_url"], fill_value="")
    return {
        "commit": [short_commit(visible(name)) for name in firsts["commit"]],
        "time": firsts["commit_time"].fillna(firsts["time"]).dt.strftime("%Y-%m-%d %H:%M").fillna("").tolist(),
        "subject": known["commit_subject"].map(visible).tolist(),
        "url": known["commit_url"].tolist(),
    }


def _changes(changes: pd.DataFrame, causes: pd.DataFrame) -> dict[str, dict[int, dict[str, str]]]:
    """Each series' changes, by how many runs ago they came."""
    operators = defaultdict(list)
    for row in causes[(causes["explained_pct"] >= EXPLAINED_PCT) & (causes["share_pct"] >= 10)].itertuples():
        operators[row.series, row.runs_since].append(f"{row.op} ({percent(row.share_pct)})")
    found: dict[str, dict[int, dict[str, str]]] = defaultdict(dict)
    for row in changes.itertuples():
        notes = [f"From {quantity(row.before, row.unit)} to {quantity(row.after, row.unit)}"]
        notes += [getattr(row, "commit_subject", ""), "It has recovered" * bool(row.recovered)]
        notes += [f"Operators: {listing(ops)}" if (ops := operators.get((row.series, row.runs_since))) else ""]
        notes += [row.reason and f"Accepted: {row.reason}"]
        found[row.series][row.runs_since] = {
            "verdict": row.verdict,
            "tone": TONES[row.verdict],
            "size": percent(row.change_pct, signed=True),
            "commit": short_commit(visible(row.commit_after)) or f"{row.runs_since:,} runs from the end",
            "url": getattr(row, "commit_url", ""),
            "note": visible(" ".join(f"{note.removesuffix('.')}." for note in notes if note)),
        }
    return found


def _spark(values: np.ndarray) -> str:
    """A letter for the height of each stretch of runs, from a to z. A range under a tenth does not fill the height."""
    if not len(values):
        return ""
    edges = np.linspace(0, len(values), min(len(values), _SPARK_POINTS) + 1, dtype=int)
    means = np.add.reduceat(values, edges[:-1]) / np.diff(edges)
    span = max(np.ptp(means), 0.1 * np.abs(means).max()) or 1
    return bytes(
        np.rint(109.5 + 25 * (means - (means.max() + means.min()) / 2) / span).clip(97, 122).astype(np.uint8)
    ).decode()
