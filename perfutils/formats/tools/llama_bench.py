"""The JSON, JSON Lines, CSV and Markdown of `llama-bench`. Each test is a run, told apart by its settings."""

import re
from typing import Any

from perfutils.formats import logs
from perfutils.formats.base import File, Run

TITLE = "llama-bench"

_SIZES = {"n_prompt": "pp", "n_gen": "tg", "n_depth": "d"}  # With their marks in the Markdown's "pp512 @ d4096".
_CONTEXT = ("build_number", "cpu_info", "model_filename", "model_size", "model_n_params")
_NOT_SETTINGS = ("model", "build_commit", "gpu_info", "backends", "test_time", *_CONTEXT)
_OLD_BACKENDS = ("cuda", "opencl", "vulkan", "kompute", "metal", "sycl", "rpc", "gpu_blas", "blas")
# New versions keep adding settings. Leaving out those that are off keeps a history in one piece.
_OFF = (0, "0", "none", "auto", "0x0", "0.00", "0,00")
_HEADINGS = {"params": "model_n_params", "backend": "backends"}
_HEADINGS |= {"ngl": "n_gpu_layers", "threads": "n_threads", "fa": "flash_attn"}
_COLUMNS = {"build_commit", "model_filename", "n_prompt", "avg_ns", "avg_ts"}


def read(file: File) -> list[Run] | None:
    tests = file.records(lambda test: "n_prompt" in test and ("samples_ts" in test or "avg_ts" in test))
    return [_run(file, test) for test in tests + _from_csv(file) + _from_markdown(file)] or None


def _from_csv(file: File) -> list[dict[str, Any]]:
    """The rows under each header. Log lines may stand between them, and a spreadsheet may have saved them."""
    tests, separator = [], ","
    keys: list[str] = []
    for line in logs.log_text(file, "avg_ts", "AVG_TS", "Avg_Ts").split("\n"):
        if _COLUMNS.issubset(re.findall(r"\w+", line.lower())) and "{" not in line:
            separator = logs.separator_of(line)
            keys = logs.cells(line.lower(), separator)
        elif keys and len(cells := logs.cells(line, separator)) > len(keys) // 2:
            test = {key: re.sub(r"^(\d+)\.0$", r"\1", cell) for key, cell in zip(keys, cells, strict=False) if key}
            rate = test.get("avg_ts", "").replace(",", ".")
            if len(cells) == len(keys) and test.get("model_filename") and re.fullmatch(logs.NUMBER, rate):
                tests.append(test | {"avg_ts": float(rate)})
            else:
                file.skip_row(line)
    return tests


def _from_markdown(file: File) -> list[dict[str, Any]]:
    """The rows of the table that the tool prints by default. The line after it gives their commit."""
    tests: list[dict[str, Any]] = []
    keys: list[str] = []
    table: list[dict[str, Any]] = []
    for line in logs.log_text(file, " t/s |").split("\n"):
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if cells[:1] == ["model"] and cells[-2:] == ["test", "t/s"]:
            keys, table = [_HEADINGS.get(cell, cell) for cell in cells], []
        elif commit := logs.find(r"\bbuild: (\w+) \(\d+\)", line):
            for test in table:
                test["build_commit"] = commit
        elif keys and cells and cells[0].strip("-:"):
            test = dict(zip(keys, cells, strict=False))
            if len(cells) != len(keys) or not (rate := re.match(logs.NUMBER, test.pop("t/s"))):
                file.skip_row(line)
                continue
            name = test.pop("test")
            sizes = {key: logs.find(rf"\b{mark} ?(\d+)", name) or 0 for key, mark in _SIZES.items()}
            table.append(test | sizes | {"avg_ts": float(rate[1])})
            tests.append(table[-1])
    return tests


def _run(file: File, test: dict[str, Any]) -> Run:
    settings = {
        key: int(value) if isinstance(value, bool) else value  # flash_attn was a bool, and became a number.
        for key, value in test.items()
        if key not in (*_NOT_SETTINGS, *_OLD_BACKENDS) and not key.endswith(("_ns", "_ts")) and value not in _OFF
    }
    run = Run(
        backend=test.get("backends") or ",".join(name for name in _OLD_BACKENDS if test.get(name) not in (None, *_OFF)),
        device=str(test.get("gpu_info") or test.get("cpu_info") or "").strip(),
        tags=settings | {key: test.get(key, 0) for key in _SIZES},
        context={key: test.get(key) for key in _CONTEXT},
        time=logs.moment(file, test.get("test_time")),
        commit="" if test.get("build_commit") == "unknown" else test.get("build_commit", ""),
    )
    model = logs.model_name(test.get("model_filename")) or test.get("model_type") or test.get("model")
    run.add("token_per_sec", test.get("samples_ts") or test["avg_ts"], "tokens/s", model)
    return run
