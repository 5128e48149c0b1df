"""What `onnxruntime_perf_test` prints, and the result file that it appends to."""

import re

from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.notes import warn

_MEAN = r"Average (?:inference )?time cost(?: total)?:"
_RULES = {
    "latency": (_MEAN + " *# *ms", "ms"),
    **{
        f"latency_{name.lower()}": (rf"\b{name} Latency(?: is|:) *# *s", "s")
        for name in ("Min", "Max", "P50", "P90", "P95", "P99", "P999")
    },
    "session_creation": (r"Session creation time cost: *# *s", "s"),
    "first_inference": (r"First inference time cost: *# *ms", "ms"),
    "throughput": (r"Number of inferences per second: *#", "inferences/s"),
    "cpu_usage": (r"Avg CPU usage: *#", "%"),
    "peak_memory": (r"Peak working set size: *#", "bytes"),
}
# Model, seconds, peak bytes, CPU %, index.
_SAMPLE = re.compile(r"^(.*),(\d++(?:\.\d++)?(?:e[-+]?\d++)?),(\d{1,20}),(-?\d{1,6}),(\d{1,12})[ \t]*$", re.MULTILINE)


def read(file: File) -> list[Run] | None:
    text = logs.log_text(file, "time cost", "Setting intra_op_num_threads to")
    landmarks = ("Setting intra_op_num_threads to", "Session creation time cost:", "Total (?:inference )?time cost:")
    runs = [_run(section) for section in logs.sections(text, *landmarks, _MEAN, "Run failed:")]
    logged = logs.finished(file, runs, text, "Setting intra_op_num_threads to")
    return _result_file(file) if logged is None else logged


def _run(text: str) -> Run:
    threads = {name: logs.find(rf"Setting {name}_num_threads to (\d+)", text) for name in ("intra_op", "inter_op")}
    run = Run(tags={"threads": threads["intra_op"], "inter_op_threads": threads["inter_op"]})
    logs.measure(run, text, _RULES)
    if failure := re.search(r"Run failed:(.*)", text):
        run.fail(failure[1])
    return run


def _result_file(file: File) -> list[Run] | None:
    """Its first row is a sample with index 0, where a plain table would have its header."""
    row = next((line for line in re.split("[\r\n]", file.text[:20_000]) if line.count(",") >= 4), "")
    first = _SAMPLE.match(row)
    if not first or first[5] != "0":
        return None
    runs: list[Run] = []
    expected = lost = 0
    for name, seconds, peak, cpu, index in _SAMPLE.findall(file.text.replace("\r", "\n")):
        model = name if name.strip(". ") else ""
        if index == "0":
            runs.append(Run())
            runs[-1].add("peak_memory", float(peak), "bytes", model)
            runs[-1].add("cpu_usage", float(cpu), "%", model)
        else:
            lost += int(index) != expected
        runs[-1].add("latency", float(seconds), "s", model)
        expected = int(index) + 1
    if lost:
        warn(f"{file}: the samples' numbering breaks in {lost:,} places, so lines are missing, damaged or mixed.")
    return runs
