"""The operator table in the log of TensorFlow Lite's or LiteRT's `benchmark_model --enable_op_profiling`."""

import re

from perfutils.errors import InputError
from perfutils.formats import logs
from perfutils.formats.operator_tables import tflite_operators
from perfutils.profiles.format import Format
from perfutils.profiles.reading.events import Input
from perfutils.profiles.reading.totals import of_means, whole_file
from perfutils.profiles.trace import Trace

FORMAT = Format("TFLite", totals=True)


def read(file: Input) -> Trace | None:
    if not re.search(rb"= Run Order =|Graph: \[|nference timings in us", file.head):
        return None
    text = logs.log_text(whole_file(file), "")
    layers = tflite_operators(text)
    if not layers or not re.search("Top by|nodes executed", text.rpartition("= Run Order =")[2]):
        raise InputError(
            f"{file.path}: has no whole table of operators. Pass benchmark_model --enable_op_profiling=true."
        )
    runs = re.findall(r"Timings \(microseconds\): count=(\d{1,9})", text)
    return of_means(FORMAT, file, layers, int(runs[-1]) if runs else 1)
