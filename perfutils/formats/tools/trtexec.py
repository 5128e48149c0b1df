"""The log of TensorRT's `trtexec`, and the JSON of its `--exportTimes`."""

import re

from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.formats.operator_tables import by_operator, trtexec_layers

TITLE = "trtexec"

# "Latency:" also ends "End-to-End Host Latency:", "H2D Latency:" and others, and verbose logs explain each in prose.
_SUMMARIES = {
    "latency": r"(?<!Host )(?<!H2D )(?<!D2H )\bLatency",
    "gpu_compute_time": "GPU Compute Time",
    "enqueue_time": "Enqueue Time",
    "h2d_time": "H2D Latency",
    "d2h_time": "D2H Latency",
    "end_to_end_time": "End-to-End Host Latency",
}
_STATISTICS = {"min": "min", "max": "max", "p50": "median", **{f"p{n}": rf"percentile\({n}%\)" for n in (90, 95, 99)}}
_LATENCY = _SUMMARIES["latency"] + r": (?=min =).{0,400}?"
_RULES = {
    **{metric: (label + r": min =.{0,100}?mean = # ms", "ms") for metric, label in _SUMMARIES.items()},
    **{f"latency_{name}": (rf"{_LATENCY}{word} = # ms", "ms") for name, word in _STATISTICS.items()},
    "throughput": (r"[Tt]hroughput: # qps", "qps"),
}
# TensorRT 7 prints a title, then a line for each statistic.
_OLD_RULES = {
    "latency": (r"Host [Ll]atency *\n(?:.*\n){0,2}.*?\bmean: # ms", "ms"),
    "gpu_compute_time": (r"GPU Compute *\n(?:.*\n){0,2}.*?\bmean: # ms", "ms"),
}
_SAMPLE_KEYS = {"latencyMs": "latency", "computeMs": "gpu_compute_time", "h2dMs": "h2d_time", "d2hMs": "d2h_time"}
_PRECISIONS = ("fp16", "bf16", "fp8", "int8", "int4", "best", "noTF32")
_SETTINGS = {
    "shapes": "shapes|optShapes",
    "batch_size": "batch",
    "streams": "streams|infStreams",
    "dla_core": "useDLACore",
    "sparsity": "sparsity",
}


def read(file: File) -> list[Run] | None:
    if samples := file.records(lambda record: "latencyMs" in record and "computeMs" in record):
        run = Run()
        for key, metric in _SAMPLE_KEYS.items():
            run.add(metric, [sample[key] for sample in samples if key in sample], "ms")
        return [run]
    text = logs.log_text(file, "TensorRT.trtexec", "Latency: min = ", "] Host Latency", "] Host latency")
    summary = _SUMMARIES["latency"] + r": min =|\] Host [Ll]atency *\n"
    landmarks = ("=== Model Options ===", "=== Performance summary ===", r"Throughput: \S+ qps", summary)
    sections = logs.sections(text, r"&&&& RUNNING TensorRT\.trtexec", *landmarks, r"&&&& \w+ED TensorRT\.trtexec")
    runs = [_run(file, section) for section in sections]
    return logs.finished(file, runs, text, r"&&&& RUNNING TensorRT\.trtexec|^&&&& FAILED")


def _run(file: File, text: str) -> Run:
    command = logs.find(r"TensorRT\.trtexec.{0,100}? # (.*)", text) + " "

    def flag(names: str) -> str:
        return logs.find(rf"""--(?:{names})=("[^"]*"|'[^']*'|\S*)""", command).strip("\"'")

    path = flag("onnx|uff|deploy") or flag("loadEngine")
    model = logs.model_name(path)
    run = Run(
        device=logs.find(r"Selected Device: (.*)", text),
        tags={
            "precision": "+".join(name for name in _PRECISIONS if f"--{name} " in command),
            "transfers": _transfers(text, command),
            **{tag: flag(names) for tag, names in _SETTINGS.items()},
        },
        context={
            "tensorrt": logs.find(r"TensorRT version: (\S+)", text) or logs.find(r"\[TensorRT v(\d+)\]", text),
            "cuda_graph": logs.find(r"CUDA Graph: (\w+)", text).lower(),
            "spin_wait": logs.find(r"Spin-wait: (\w+)", text).lower(),
            "model_path": path,
        },
        time=logs.moment(file, logs.find(r"\[(\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d)\]", text)),
    )
    logs.measure(run, text, _RULES, model)
    logs.measure(run, text, _OLD_RULES, model)
    run.operators = by_operator(trtexec_layers(text)[0])
    # TensorRT 7 prints a throughput of 0 for an explicit batch.
    run.rows = [row for row in run.rows if row[1] != "throughput" or row[3]]
    if re.search(r"&&&& FAILED TensorRT\.trtexec", text):
        run.fail(logs.find(r"\[E\] (.*\S.*)", text) or "trtexec FAILED", model)
    return run


def _transfers(text: str, command: str) -> str:
    """Whether latency includes the copies to and from the GPU, which from TensorRT 11 it does only on request."""
    if stated := logs.find(r"Data transfers: (Enabled|Disabled)", text):
        return "on" if stated == "Enabled" else "off"
    if not command.strip():
        return ""
    by_default = int(logs.find(r"\[TensorRT v(\d{1,9})\]", text) or 0) < 110_000
    return "on" if "--includeDataTransfers" in command or (by_default and "--noDataTransfers" not in command) else "off"
