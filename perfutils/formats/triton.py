"""The CSV of Triton's `perf_analyzer -f`. A row is a load, and its times are in microseconds."""

import re

from perfutils.errors import InputError
from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.results.names import plain_name

_HEADER = re.compile(r'(?im)^"?(?:concurrency|request rate)"?([,;\t]) *"?inferences/second')
_RATES = {"inferences/second": "throughput", "response throughput": "response_throughput"}
_TIME = re.compile(r"(client|server|network|p\d+ latency|avg latency|request/response|response wait).*")


def read(file: File) -> list[Run] | None:
    if not (header := _HEADER.search(file.text, 0, 2000)):
        return None
    separator, runs = header[1], []
    first, *lines = file.text[header.start() :].splitlines()
    names = [name.lower() for name in logs.cells(first.rstrip(separator), separator)]
    for number, line in enumerate(lines, file.text.count("\n", 0, header.start()) + 2):
        cells = logs.cells(line, separator)
        if not any(cells) or _HEADER.match(line):
            continue
        if len(cells) < len(names):
            raise InputError(f"{file}, line {number}: is cut short. Check that perf_analyzer ran to its end.")
        run = Run(tags={plain_name(names[0]): f"{float(cells[0].replace(',', '.')):g}"})
        for name, cell in zip(names[1:], cells[1:], strict=False):
            if name in _RATES:
                run.add(_RATES[name], float(cell.replace(",", ".")), "inferences/s")
            elif _TIME.fullmatch(name):
                metric = re.sub(r"(p\d+)_latency", r"latency_\1", plain_name(name)).removeprefix("avg_")
                run.add(metric, float(cell.replace(",", ".")), "us")
        runs.append(run)
    return runs or [Run()]
