"""Result folders of `perfutils bench` and of ONNX Runtime's EP perf harness.

A folder's files repeat one another, so it is read as a whole, whichever of them is named. Where `bench` left every
sample in results.parquet, the CSVs add nothing and are not read.
"""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from perfutils.errors import InputError
from perfutils.files import decode, read_bytes
from perfutils.formats.base import Claim, File, Reading, Run
from perfutils.formats.logs import moment
from perfutils.formats.tables.grid import csv_grid
from perfutils.notes import note
from perfutils.results import COLUMNS
from perfutils.results.tags import decode_tags

CPU = "ORT-CPUFp32"
ALL_PROVIDERS = (CPU, "ORT-CUDAFp32", "ORT-TRTFp32", "TRTFp32", "ORT-CUDAFp16", "ORT-TRTFp16", "TRTFp16")
ORT_PROVIDERS = tuple(name for name in ALL_PROVIDERS if name.startswith("ORT-"))

RESULTS, PROFILES = "results.parquet", "profiles"
FAIL_CSV, LATENCY_CSV, SESSION_CSV, STATUS_CSV = "fail.csv", "latency.csv", "session.csv", "status.csv"
METRICS_CSV, OP_METRICS_CSV, SPECS_CSV, SUCCESS_CSV = "metrics.csv", "op_metrics.csv", "specs.csv", "success.csv"

# In latency.csv and session.csv, a header is a provider's name and one of these endings.
MEAN, P90, MEMORY = " \nmean (ms)", " \n90th percentile (ms)", " \npeak memory usage (MiB)"
SESSION, SECOND_SESSION = " \n session creation time (s)", " \n second session creation time (s)"

HEADERS = {
    FAIL_CSV: r"model,ep,error type,error message",
    LATENCY_CSV: r'Model,"[^"]+ ?\r?\n ?mean \(ms\)"',
    METRICS_CSV: r"Model,% CUDA operators",
    OP_METRICS_CSV: r"Model,(Ep,op percentage|Input EP,)",
    SESSION_CSV: r'Model,"[^"]+ session creation time \(s\)"',
    SPECS_CSV: r"\.,Spec,Version",
    STATUS_CSV: r"Model,ORT-CPUFp32,ORT-CUDAFp32,.*\n.*,(Pass|Fail)\b|Model,ORT-CPUFp32,ORT-CUDAFp32,.*\s*\Z",
    SUCCESS_CSV: r"engine,version,device,fp16,io_binding,.*average_latency_ms",
}
"""How each table starts."""

_NAME = re.compile(rf"(benchmark_)?({'|'.join(name[:-4] for name in HEADERS)})(_[\d-]+)?\.csv(\.gz)?")
_PERCENTILES = {f"latency_{level}_percentile": f"latency_p{level}" for level in (90, 95, 99)}

Row = tuple[str, dict[str, str]]  # Its place, and its cells by header.


def read(file: File) -> Reading | None:
    if _kind(file.text) is None:
        return None
    if claim := _read_group(file.path.parent, [file.path]):
        return claim.results
    return _Group(file.path.parent, {file.path: file.text}).runs()


def read_folder(folder: Path, files: list[Path]) -> Claim | None:
    if any(path.name == RESULTS and path.parent == folder for path in files) and (own := _samples(folder)) is not None:
        contexts = [decode_tags(text) for text in own["context"].unique()]
        written = {folder / one["group"] / name for one in contexts if "group" in one for name in HEADERS}
        profiles = {folder / (one["profile"] + end) for one in contexts if "profile" in one for end in ("", ".gz")}
        return Claim(own, {folder / RESULTS, *written, *profiles})
    return _read_group(folder, [path for path in files if path.parts[:-1] == folder.parts])


def _samples(folder: Path) -> pd.DataFrame | None:
    """The results table that `bench` left in a folder."""
    path = folder / RESULTS
    try:
        frame = pd.read_parquet(io.BytesIO(read_bytes(path))) if path.is_file() else None
    except (OSError, ValueError):
        return None  # The reader of plain tables says what is wrong with it.
    return frame if frame is not None and list(frame.columns) == COLUMNS else None


def _kind(text: str) -> str | None:
    return next((name for name, header in HEADERS.items() if re.match(header, text[:2000])), None)


def _read_group(folder: Path, wanted: list[Path]) -> Claim | None:
    """The tables in `wanted`, and the others of their set. Where names have a time stamp, each stamp is a set."""
    stamps = {match[3] for path in wanted if (match := _NAME.fullmatch(path.name))}
    paths = sorted(folder.iterdir()) if stamps else []
    paths = [path for path in paths if (match := _NAME.fullmatch(path.name)) and match[3] in stamps and path.is_file()]
    tables = {path: text for path in paths if path.stat().st_size and _kind(text := decode(read_bytes(path)))}
    if not tables:
        return None
    place = folder.resolve()
    if (own := _samples(place.parent)) is not None:
        contexts = [text for text in own["context"].unique() if decode_tags(text).get("group") == place.name]
        if contexts:
            return Claim(own[own["context"].isin(contexts)].assign(source=str(place.parent)), tables)
    runs = _Group(folder, tables).runs()
    if not runs:
        raise InputError(f"{folder}: this EP perf result folder holds no measurement. Check that the harness ran.")
    return Claim(runs, tables)


class _Group:
    """The harness's CSVs for one group of models. Each holds a summary of a run, and no samples."""

    def __init__(self, folder: Path, tables: dict[Path, str]) -> None:
        self._rows: dict[str | None, list[Row]] = defaultdict(list)
        for path, text in tables.items():
            self._rows[_kind(text)] += _rows(path, text)
        self._pairs: dict[tuple[str, str], list[Run]] = defaultdict(list)
        self._context = {"group": folder.resolve().name}
        for _, row in self._rows[SPECS_CSV]:
            self._context[row["Spec"].lower()] = row["Version"].partition(" , *")[0].replace("Unknown", "")

    def runs(self) -> list[Run]:
        self._add_latencies()
        for place, model, ep, header, text in self._own_cells(SESSION_CSV, r"\s+(second )?session creation time.*"):
            metric = "session_creation" if "second session" in header else "cold_session_creation"
            self._last(model, ep).add(metric, _number(text, place, header), "s", model)
        self._add_placement()
        failed = {(row["model"], row["ep"]): row for _, row in self._rows[FAIL_CSV]}
        for (model, ep), row in failed.items():
            self._new(model, ep).fail(": ".join(filter(None, (row["error type"], row["error message"]))), model)
        for _, model, ep, _, text in self._own_cells(STATUS_CSV, ""):
            if text == "Fail" and (model, ep) not in failed:
                self._new(model, ep).fail("failed, and fail.csv does not say why", model)
        return [run for runs in self._pairs.values() for run in runs]

    def _new(self, model: str, ep: str) -> Run:
        self._pairs[model, ep].append(Run(backend=ep, context=dict(self._context)))
        return self._pairs[model, ep][-1]

    def _last(self, model: str, ep: str) -> Run:
        return self._pairs[model, ep][-1] if self._pairs[model, ep] else self._new(model, ep)

    def _add_latencies(self) -> None:
        """success.csv has a row for each run. latency.csv repeats the newest, and adds memory and trtexec."""
        seen: dict[tuple[str, str, float], Run] = {}
        for place, row in self._rows[SUCCESS_CSV]:
            model, ep = row["model_name"], row["device"]
            mean = _number(row["average_latency_ms"], place, "average_latency_ms")
            run = seen[model, ep, mean] = self._new(model, ep)
            run.context["onnxruntime"], run.time = row["version"], moment(place, row.get("datetime"))
            run.add("latency", mean, "ms", model)
            for header, metric in _PERCENTILES.items():
                if row.get(header):
                    run.add(metric, _number(row[header], place, header), "ms", model)
        for place, row in self._rows[LATENCY_CSV]:
            model, cells = row["Model"], {name: text for name, text in row.items() if text}
            for ep in (name.removesuffix(" mean (ms)") for name in cells if name.endswith(" mean (ms)")):
                key = (model, ep, _number(cells[_flat(ep + MEAN)], place, _flat(ep + MEAN)))
                run = seen[key] = seen.get(key) or self._new(model, ep)
                columns = (("latency", MEAN, "ms"), ("latency_p90", P90, "ms"), ("peak_gpu_memory", MEMORY, "MiB"))
                for metric, ending, unit in columns:
                    if (header := _flat(ep + ending)) in cells and all(one[1] != metric for one in run.rows):
                        run.add(metric, _number(cells[header], place, header), unit, model)

    def _add_placement(self) -> None:
        shares = {
            (row["Model"], row["Ep"], "provider_node_share"): (row[header], place, header)
            for place, row in self._rows[OP_METRICS_CSV]
            if row.get(header := "op percentage in each ep")
        }
        for place, row in self._rows[METRICS_CSV]:
            if row.get(header := "% TRT execution time"):
                model = row["Model"].removesuffix(" (FP16)")
                ep = "ORT-TRTFp32" if model == row["Model"] else "ORT-TRTFp16"
                shares[model, ep, "provider_time_share"] = (row[header], place, header)
        for (model, ep, metric), cell in shares.items():
            self._last(model, ep).add(metric, 100 * _number(*cell), "%", model)

    def _own_cells(self, table: str, ending: str) -> Iterator[tuple[str, str, str, str, str]]:
        """Where a pair was not run, the harness repeats the cell above. Those cells are left out."""
        above: dict[str, str] = {}
        cells, repeats = {}, 0
        for place, row in self._rows[table]:
            for header, text in list(row.items())[1:]:
                ep = re.sub(ending, "", header)
                if text and text != above.get(header):
                    cells[row["Model"], header] = (place, row["Model"], ep, header, text)
                repeats += bool(text) and text == above.get(header) and not self._pairs.get((row["Model"], ep))
            above = row
        if repeats:
            note(
                f"For a pair that it did not run, the EP perf harness repeats the cell above. Left out {repeats} of "
                f"those in {self._context['group']}/{table}."
            )
        return iter(cells.values())


def _flat(header: str) -> str:
    return " ".join(header.split())


def _rows(path: Path, text: str) -> Iterator[Row]:
    grid = csv_grid(text, str(path))
    headers = [_flat(name) for name in grid.rows[0]]
    for line, cells in zip(grid.lines, grid.rows, strict=True):
        if any(cells) and [_flat(cell) for cell in cells] != headers:
            place = f"{path}, line {line}"
            if len(cells) != len(headers):
                raise InputError(f"{place}: has {len(cells)} cells under {len(headers)} headers. Copy the file again.")
            yield place, {name: cell.strip() for name, cell in zip(headers, cells, strict=True)}


def _number(text: str, place: str, header: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f'{place}, column "{header}": "{text[:40]}" is not a number. Mend or empty it.') from None
