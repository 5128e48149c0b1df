"""The log of `benchmark_model`, from TensorFlow Lite or LiteRT."""

import re

from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.formats.operator_tables import by_operator, tflite_operators
from perfutils.notes import warn

TITLE = "TFLite benchmark_model"

_SIGNS = ("nference timings in us", "Inference (avg):", "Benchmarking failed", "Graph: [")
_LANDMARKS = (
    *("STARTING!", "Log parameter values verbosely:", r"Min num runs: \[", r"Num threads: \[", r"Graph: \["),
    *("Initialized session in", "Inference timings in us:", "Average inference timings in us:"),
    *("Model initialization:", r"Inference \(avg\): *+\S++ ms", "Benchmarking failed"),
)
_TIMINGS = r"nference timings in us:.{0,200}?"
_MICROSECONDS = {
    "latency": (_TIMINGS + r"(?:Inference \(avg\)|Inference|no stats): *#", "us"),
    "session_creation": (_TIMINGS + "Init: *#", "us"),
    "first_inference": (_TIMINGS + "First inference: *#", "us"),
    "memory_footprint": (r"[Mm]emory footprint.{0,60}\(MB\): init=\S+ overall=#", "MiB"),
    "peak_memory": (r"Overall peak memory footprint \(MB\).{0,40}?: *#", "MiB"),
}
_LITERT = {
    "latency": (r"Inference \(avg\): *# ms", "ms"),
    "session_creation": (r"Model initialization: *# ms", "ms"),
    "first_inference": (r"(?:First inference|Warmup \(first\)): *# ms", "ms"),
    "latency_min": (r"Inference \(min\): *# ms", "ms"),
    "latency_max": (r"Inference \(max\): *# ms", "ms"),
    "latency_p50": (r"Inference \(median\): *# ms", "ms"),
    "latency_p95": (r"Inference \(p95\): *# ms", "ms"),
    "memory_footprint": (r"Overall footprint: *# MB", "MiB"),
    "peak_memory": (r"Peak memory: *# MB", "MiB"),
}
_SPREAD = {
    f"latency_{metric}": (rf"\b{word}=#", "us")
    for metric, word in (("min", "min"), ("max", "max"), ("p50", "median"), ("p95", "p95"))
}


def read(file: File) -> list[Run] | None:
    text = logs.log_text(file, *_SIGNS)
    sections = logs.sections(text, *_LANDMARKS)
    runs = [_run(file, section, last=place == len(sections)) for place, section in enumerate(sections, 1)]
    if len(runs) == 1:  # Old versions print the table before the first line that is known.
        runs[0].operators = by_operator(tflite_operators(text))
    return logs.finished(file, runs, text, r"STARTING!|Graph: \[|^ERROR: Benchmarking failed")


def _run(file: File, text: str, last: bool) -> Run:
    graph = logs.find(r"Graph: \[(.{0,1000})\]", text)
    model = logs.model_name(graph)
    delegates = re.findall(r"(?i)\bUse (gpu|npu|nnapi|xnnpack|hexagon|coreml) ?: \[1\]", text)
    delegates.append(logs.model_name(logs.find(r"External delegate path ?: \[(.{0,1000})\]", text)))
    for name in re.findall(r"Though (\w+) delegate is explicitly applied, the model graph will not be executed", text):
        warn(f"{file}: the {name} delegate was asked for but ran none of the graph, so it is not the backend.")
        delegates = [one for one in delegates if one.lower() != name.lower()]
    # Some versions print "Use xnnpack: [0]" and then apply it anyway, by default.
    turned_off = "Use xnnpack: [0]" in text and "XNNPACK delegate" not in text
    run = Run(
        backend="+".join(sorted({name.lower() for name in delegates if name})),
        tags={
            "threads": logs.find(r"Num threads: \[(\d+)\]", text),
            "shapes": logs.find(r"Input shapes: \[(.{0,1000})\]", text),
            "accelerator": logs.find(r"NNAPI accelerator name: \[(.{0,100}?)\]", text),
            "xnnpack": "off" if turned_off and not any(delegates) else "",
            "signature": logs.find(r"Signature to run: \[(.{0,1000})\]", text),
        },
        context={"model_path": graph},
    )
    logs.measure(run, text, _MICROSECONDS, model)
    # The last count before the summary: the first is the warm-up's, and one after it is the profiler's.
    if summary := re.search(r"nference timings in us|Inference \(avg\)", text):
        counts = re.findall(r"\bcount=\d.*", text[: summary.start()])
        logs.measure(run, counts[-1] if len(counts) > 1 else "", _SPREAD, model)
    logs.measure(run, text, _LITERT, model)
    run.operators = by_operator(tflite_operators(text))
    if "Benchmarking failed" in text or (graph and not last and not run.rows):
        causes = [cause for cause in re.findall(r"ERROR: (.+)", text) if "Benchmarking failed" not in cause]
        run.rows.clear()  # The timings of a failed run are those of its failing calls.
        run.fail(causes[0] if causes else "Benchmarking failed.", model)
    return run
