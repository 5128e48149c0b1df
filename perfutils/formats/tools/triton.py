"""The CSV of Triton's `perf_analyzer -f`. A row is a load, and its times are in microseconds."""

import re

from perfutils.errors import InputError
from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.results.names import plain_name

TITLE = "Triton perf_analyzer"

_HEADER = re.compile(r"(?im)^(?=.*(?:concurrency|request rate))(?=.*inferences/second)[^,;\t\n]*([,;\t])")
_LOADS = ("concurrency", "request rate")
_RATES = {"inferences/second": "throughput", "response throughput": "response_throughput"}
_TIME = re.compile(r"(client|server|network|p\d+ latency|avg latency|request/response|response wait).*")


def read(file: File) -> list[Run] | None:
    if not (header := _HEADER.search(file.text, 0, 2000)):
        return None
    separator, runs = header[1], []
    first, *lines = file.text[header.start() :].splitlines()
    names = [name.lower() for name in logs.cells(first.rstrip(separator), separator)]
    if not {*_LOADS} & {*names} or "inferences/second" not in names or len({*names} & {"model", "benchmark"}):
        return None  # A table of someone's own, or Model Analyzer's.
    for number, line in enumerate(lines, file.text.count("\n", 0, header.start()) + 2):
        cells = logs.cells(line, separator)
        if not any(cells) or _HEADER.match(line):
            continue
        if len(cells) < len(names):
            raise InputError(f"{file}, line {number}: is cut short. Check that perf_analyzer ran to its end.")
        run = Run()
        for name, cell in zip(names, cells, strict=False):
            if name not in (*_LOADS, *_RATES) and not _TIME.fullmatch(name):
                continue
            if not re.fullmatch(
                r"\d+(\.\d*)?(e[+-]?\d+)?", text := cell if separator == "," else cell.replace(",", "."), re.I
            ):
                raise InputError(f"{file}, line {number}: {name} is {cell[:40]!r}, which is not a plain number.")
            if name in _LOADS:
                run.tags = {plain_name(name): f"{float(text):g}"}
            elif name in _RATES:
                run.add(_RATES[name], float(text), "inferences/s")
            else:
                run.add(
                    re.sub(r"(p\d+)_latency", r"latency_\1", plain_name(name)).removeprefix("avg_"), float(text), "us"
                )
        runs.append(run)
    return runs or [Run()]
