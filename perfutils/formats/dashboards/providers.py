"""An EP perf result folder as the `ep_model_*` tables of ONNX Runtime's dashboard."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from perfutils.errors import InputError
from perfutils.files import Source, expand
from perfutils.formats import ep_perf
from perfutils.formats.dashboards.rows import Rows, read_csv
from perfutils.formats.ep_perf import ALL_PROVIDERS, CPU, ORT_PROVIDERS
from perfutils.notes import warn

_ON_GPU = [name for name in ALL_PROVIDERS if name != CPU]
COLUMNS = {
    "fail": ["Model", "Ep", "ErrorType", "ErrorMessage", "Group"],
    "latency": ["Model", *ALL_PROVIDERS, "Group"],
    "latency_over_time": ["Model", "Group", "Ep", "Latency", "ReportUrl"],
    "memory": ["Model", *_ON_GPU, "Group"],
    "memory_over_time": ["Model", "Group", "Ep", "MemUsage"],
    "status": ["Model", *ALL_PROVIDERS, "Group"],
    "status_over_time": ["Model", "Group", "Ep", "Pass"],
    "session": ["Model", *ORT_PROVIDERS, *(f"{name}_second" for name in ORT_PROVIDERS), "Group"],
    "session_over_time": ["Model", "Group", "Ep", "SessionCreationTime", "SessionCreationTime_second"],
    "specs": [".", "Spec", "Version"],
    "op_metrics": ["Model", "Ep", "op percentage in each ep", "Group"],
}
_FILES = (
    *(ep_perf.FAIL_CSV, ep_perf.LATENCY_CSV, ep_perf.STATUS_CSV),
    *(ep_perf.SESSION_CSV, ep_perf.SPECS_CSV, ep_perf.OP_METRICS_CSV),
)


@dataclass(frozen=True)
class Build:
    """What was measured, as the pipeline tells it."""

    commit: str
    commit_time: datetime
    branch: str
    trt_version: str
    report_url: str
    oss_parser: str | None = None

    @property
    def identifier(self) -> str:
        parser = f"oss_{self.oss_parser[:6]}" if self.oss_parser else "builtin"
        return "_".join([str(self.commit_time.date()), self.commit, self.trt_version, parser, self.branch])


def read_report_folder(folder: Source, build: Build, upload_time: datetime) -> dict[str, Rows]:
    """The rows for each table that gets any. Each folder that holds the harness's CSV files is a Group."""
    paths = [found.path for found in expand(folder)]
    tables: dict[str, list[Sequence[str]]] = defaultdict(list)
    for path in paths:
        if path.name in _FILES:
            for table, row in _rows_in(path, build):
                tables[table].append(row)
        elif path.name == "concurrency_test.log":
            warn(f"{path} is not posted: only the ep_model_ tables are.")
    if not tables:
        raise InputError(f"{folder}: holds no rows in {', '.join(_FILES)}. Name the folder that the benchmark wrote.")
    stamp = {
        "UploadTime": str(upload_time),
        "Identifier": build.identifier,
        "Branch": build.branch,
        "CommitId": build.commit,
        "CommitDate": str(build.commit_time),
    }
    return {
        f"ep_model_{table}": Rows.of(f"{folder}, for ep_model_{table}", names, tables[table]).with_cells(stamp)
        for table, names in COLUMNS.items()
        if table in tables
    }


def _rows_in(path: Path, build: Build) -> Iterator[tuple[str, list[str]]]:
    """Each row that one file gives, with its table."""
    file, group = read_csv(path), path.absolute().parent.resolve().name
    if path.name == ep_perf.FAIL_CSV:
        for row in _pick(file, ["model", "ep", "error type", "error message"]):
            yield "fail", [*row, group]
    elif path.name == ep_perf.OP_METRICS_CSV:
        for row in _pick(file, COLUMNS["op_metrics"][:-1]):
            yield "op_metrics", [*row, group]
    elif path.name == ep_perf.SPECS_CSV:
        specs = _pick(file, COLUMNS["specs"])
        start = max((int(number) for number, *_ in specs if number.isdecimal()), default=0) + 1
        added = {"Branch": build.branch, "CommitId": build.commit, "CommitTime": str(build.commit_time)}
        for row in [*specs, *([str(number), *spec] for number, spec in enumerate(added.items(), start))]:
            yield "specs", row
    elif path.name == ep_perf.LATENCY_CSV:
        _warn_of_other_providers(file)
        for model, *cells in _pick(file, ["Model"], [ep + ep_perf.MEAN for ep in ALL_PROVIDERS]):
            yield "latency", [model, *cells, group]
            for ep, cell in zip(ALL_PROVIDERS, cells, strict=True):
                yield "latency_over_time", [model, group, ep, cell, build.report_url]
        for model, *cells in _pick(file, ["Model"], [ep + ep_perf.MEMORY for ep in _ON_GPU]):
            yield "memory", [model, *cells, group]
            for ep, cell in zip(_ON_GPU, cells, strict=True):
                yield "memory_over_time", [model, group, ep, cell]
    elif path.name == ep_perf.STATUS_CSV:
        for model, *cells in _pick(file, ["Model"], ALL_PROVIDERS):
            yield "status", [model, *cells, group]
            for ep, cell in zip(ALL_PROVIDERS, cells, strict=True):
                if cell not in ("Pass", "Fail", ""):
                    raise InputError(f"{path}: the status of {model} on {ep} is {cell!r}. It must be Pass or Fail.")
                if cell:
                    yield "status_over_time", [model, group, ep, "1" if cell == "Pass" else "0"]
    else:
        headers = [ep + ending for ending in (ep_perf.SESSION, ep_perf.SECOND_SESSION) for ep in ORT_PROVIDERS]
        for model, *cells in _pick(file, ["Model"], headers):
            yield "session", [model, *cells, group]
            for ep, first, second in zip(ORT_PROVIDERS, cells, cells[len(ORT_PROVIDERS) :], strict=False):
                yield "session_over_time", [model, group, ep, first, second]


def _plain(header: str) -> str:
    """A header apart from its letter case and white space, since line breaks differ from system to system."""
    return " ".join(header.lower().split())


def _pick(file: Rows, required: Sequence[str], optional: Sequence[str] = ()) -> list[list[str]]:
    """The rows' cells under these headers. Some of the optional ones may be absent, and count as empty."""
    columns = {_plain(name): cells for name, cells in file.columns.items()}
    lacking = [name for name in required if _plain(name) not in columns]
    if optional and columns.keys().isdisjoint(map(_plain, optional)):
        lacking.append(optional[0])
    if lacking:
        raise InputError(f"{file.place}: has no column {lacking[0]!r}. Check that the benchmark wrote this file.")
    picked = [columns.get(_plain(name), [""] * len(file)) for name in (*required, *optional)]
    return [[cell.strip() for cell in row] for row in zip(*picked, strict=True)]


def _warn_of_other_providers(latency: Rows) -> None:
    ending = _plain(ep_perf.MEAN)
    timed = [
        " ".join(name.split()[: -len(ending.split())]) for name in latency.columns if _plain(name).endswith(ending)
    ]
    if others := [name for name in timed if name not in ALL_PROVIDERS]:
        warn(f"{latency.place}: the dashboard has no columns for {', '.join(others)}, so those times are not posted.")
