"""What `onnxruntime_perf_test` prints, and the result file that it appends to."""

import re

from perfutils.errors import InputError
from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.notes import Loss, warn

TITLE = "onnxruntime_perf_test"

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
    "peak_memory": (_MEAN + r"(?s:.*?)Peak working set size: *#", "bytes"),
}
# A row ends in seconds, peak bytes, CPU % and index. A spreadsheet may have changed its separator and its numbers.
_FIRST_ROW = re.compile(r'([,;\t]) ?"?0(?:\.0)?"?[,;\t ]*$')
_NUMBER = r"\d++(?:[.,]\d++)?(?:[eE][-+]?\d++)?"
_GROUPED, _WHOLE = r"\d{1,3}(?:[,.\s]\d{3}){2,}", r"(-?\d++)(?:\.0)?"
_SAMPLE = re.compile(rf"({_NUMBER})\n(?:({_GROUPED})|({_NUMBER}))\n{_WHOLE}\n{_WHOLE}")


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
    lines = (line for line in re.split("[\r\n]", file.text[:20_000]) if len(re.findall(r"[,;\t][^,;\t]", line)) >= 4)
    first = _FIRST_ROW.search(row := next(lines, ""))
    if not first or not _sample(row, first[1]):
        return None
    if re.fullmatch(_NUMBER, "".join(logs.cells(row.rstrip(first[1] + " "), first[1])[1:][-5:-4])):
        raise InputError(f"{file}: has more numbers in a row than onnxruntime_perf_test writes. Give it a header.")
    runs: list[Run] = []
    expected, lost = ("", 0.0), 0
    for model, seconds, peak, cpu, index in filter(None, (_sample(line, first[1]) for line in file.text.splitlines())):
        if index == 0 or not runs:
            runs.append(Run())
            runs[-1].add("peak_memory", peak, "bytes", model)
            runs[-1].add("cpu_usage", cpu, "%", model)
        else:
            lost += (model, index) != expected
            if model != expected[0]:
                continue
        runs[-1].add("latency", seconds, "s", model)
        expected = (model, index + 1)
    if lost:
        warn(Loss(f"{file}: the samples' numbering breaks in {lost:,} places, so lines are missing, damaged or mixed."))
    return runs


def _sample(line: str, separator: str) -> tuple[str, float, float, float, float] | None:
    cells = logs.cells(line.rstrip(separator + " "), separator)
    found = _SAMPLE.fullmatch("\n".join(cells[-4:]))
    if len(cells) < 5 or not found:
        return None
    model, peak = ",".join(cells[:-4]), found[3] or re.sub(r"\D", "", found[2])
    seconds, size, cpu, index = (float(text.replace(",", ".")) for text in (found[1], peak, found[4], found[5]))
    return model if model.strip(". ") else "", seconds, size, cpu, index
