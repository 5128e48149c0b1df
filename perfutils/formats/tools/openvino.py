"""OpenVINO's `benchmark_app`: its `benchmark_report.csv` and its log."""

import re

from perfutils.formats import logs
from perfutils.formats.base import File, Run

TITLE = "OpenVINO benchmark_app"

_CELL = r'"?[;,\t] *"?'
_REPORT = {
    "latency": (rf"(?i)\n\"?(?:median )?latency \(ms\){_CELL}#", "ms"),
    "latency_mean": (rf"(?i)\n\"?(?:avg|average) latency(?: \(ms\))?{_CELL}#", "ms"),
    **{f"latency_{end}": (rf"(?i)\n\"?{end} latency(?: \(ms\))?{_CELL}#", "ms") for end in ("min", "max")},
    "throughput": (rf"(?i)\n\"?throughput{_CELL}#", "fps"),
    "session_creation": (rf"(?i)(?:compile model|load network) time \(ms\){_CELL}#", "ms"),
    "first_inference": (rf"(?i)first inference time \(ms\){_CELL}#", "ms"),
}
_LOG = {
    "latency": (r"\] +Median: +# ms", "ms"),
    **{
        f"latency_{name}": (rf"\] +{word}: +# ms", "ms")
        for name, word in (("mean", "Average"), ("min", "Min"), ("max", "Max"))
    },
    "throughput": (r"Throughput: +# FPS", "fps"),
    "session_creation": (r"Compile model took # ms", "ms"),
    "first_inference": (r"First inference took # ms", "ms"),
}
_TAGS = {
    "api": "API",
    "batch_size": "batch size",
    "hint": "-{0,2}hint",
    "requests": "number of parallel infer requests",
}
_PARTS = ("Command line parameters", "Configuration setup", "Execution results")
_STEP = "] Parsing and validating input arguments"


def read(file: File) -> list[Run] | None:
    text = logs.log_text(file, "Configuration setup", _STEP)
    if _STEP in text:
        return logs.finished(file, [_logged(section) for section in logs.sections(text, _STEP)], text, _STEP)
    if not re.search(r'(?m)^[";,\t]*Execution results', text):
        return None
    text = re.sub(r"(?<=\d),(?=\d)", ".", text) if "Configuration setup;" in text or "target device;" in text else text
    return logs.finished(file, [_reported(section) for section in logs.sections(text, *_PARTS)], text, _PARTS[-1])


def _reported(text: str) -> Run:
    def stated(name: str) -> str:
        return logs.find(rf'(?m)^"? *{name} *{_CELL}([^;\t\n"]*)', text).rstrip(",")

    run = Run(device=stated("target device"), tags={tag: stated(name) for tag, name in _TAGS.items()})
    model = logs.model_name(stated("-{0,2}(?:m|path_to_model)")) or stated("topology")
    logs.measure(run, text, _REPORT, model)
    if error := stated("error"):
        run.fail(error, model)
    return run


def _logged(text: str) -> Run:
    run = Run(
        device=logs.find(r"Execution Devices: *\[[ ']*([^]']*)", text),
        tags={"requests": logs.find(r"(\d+) inference requests", text)},
    )
    model = logs.model_name(logs.find(r"NETWORK_NAME: (.*)", text))
    logs.measure(run, text, _LOG, model)
    if error := logs.find(r"\[ ERROR \] (.*)", text):
        run.fail(error, model)
    return run
