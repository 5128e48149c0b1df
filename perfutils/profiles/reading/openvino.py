"""The counters of OpenVINO's `benchmark_app`: a `-report_type` CSV, or the lines of `-pc` in its log."""

import re

import pandas as pd

from perfutils.errors import InputError
from perfutils.formats import logs
from perfutils.profiles.format import Format
from perfutils.profiles.reading.events import Input
from perfutils.profiles.reading.totals import checked, whole_file
from perfutils.profiles.trace import Trace
from perfutils.results.plain.cells import number_of

FORMAT = Format("OpenVINO", totals=True)

_LOGGED = re.compile(r"(\S+?) *(?:Status\.)?EXECUTED +layerType: (\S+?) *execType: (\S*) *realTime \(ms\): (\S+)")


def read(file: Input) -> Trace | None:
    if not re.search(rb"(?i:execStatus)|\] Parsing and validating input arguments|realTime \(ms\):", file.head):
        return None
    rows, run, names, separator = [], -1, [], ";"
    for number, line in enumerate(logs.log_text(whole_file(file), "").split("\n"), 1):
        if "execstatus" in line.lower():  # Detailed counters have a table for each request.
            run, separator = run + 1, logs.separator_of(line)
            names = logs.cells(line.lower(), separator)
        elif "Performance counts for" in line:
            run += 1
        elif not names and "layerType:" in line and (found := _LOGGED.search(line[:1000])):
            rows.append((max(run, 0), *found.groups()[:3], 1000 * float(found[4])))
        elif names and "EXECUTED" in (row := dict(zip(names, logs.cells(line, separator), strict=False))).get(
            "execstatus", ""
        ):
            if not (time := number_of(row.get("realtime (ms)", "").replace(",", "."))):
                raise InputError(f"{file.path}, line {number}: has no time under realTime (ms). Export it again.")
            if not row["layername"]:
                raise InputError(f"{file.path}, line {number}: names no layer. Export it again.")
            us = time.with_point * (1e6 if time.unit == "s" else 1000)  # Some versions print a timedelta.
            rows.append((run, row["layername"], row["layertype"], row["exectype"], us))
    nodes = checked(file, pd.DataFrame(rows, columns=["run", "node", "op", "implementation", "dur_us"]))
    return Trace.of(FORMAT, file.path, nodes=nodes.assign(run=pd.factorize(nodes["run"])[0]))
