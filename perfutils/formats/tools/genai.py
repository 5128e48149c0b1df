"""The log of onnxruntime-genai's `model_benchmark`."""

import re

from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.notes import warn

TITLE = "onnxruntime-genai model_benchmark"

_SETTINGS = r"Batch size: *(\d+), *prompt tokens: *(\d+), *tokens to generate: *(\d+)"
# A section's title, and the metrics for its time and its rate. A vendor's own "E2E ..." section is none of these.
_SECTIONS = {
    "Prompt processing (time to first token)": ("time_to_first_token", "prompt_token_per_sec"),
    "Token generation": ("token_generation_time", "token_per_sec"),
    "Token sampling": ("token_sampling_time", "sampling_token_per_sec"),
    "E2E generation (entire generation loop)": ("e2e_generation_time", ""),
}
_LINE = re.compile(
    rf"(?P<title>{'|'.join(map(re.escape, _SECTIONS))}):[ \t]*$"
    rf"|\b(?P<statistic>avg|p50) \((?P<unit>[mun]?s|tokens/s)\):[ \t]*(?P<value>{logs.NUMBER})"
    r"|\bn:[ \t]++\d|\bE2E ",
    re.MULTILINE,
)
_MEMORY = {
    "peak_memory": (r"Peak working set size(?: \(bytes\):|:(?=[ \t]*\S{1,30} bytes))[ \t]*#", "bytes"),
    "gpu_memory": (r"Total GPU memory usage: *# bytes", "bytes"),
}


def read(file: File) -> list[Run] | None:
    text = logs.log_text(file, "tokens to generate:", "Prompt processing (time to first token)")
    sections = logs.sections(text, _SETTINGS, r"Prompt processing \(time to first token\):[ \t]*\n")
    if error := logs.find(r"\bException: (.+)", text):
        warn(f"{file}: a run may have failed, but the log does not say with which settings: {error[:200]}")
    return logs.finished(file, [_run(section) for section in sections], text, _SETTINGS)


def _run(text: str) -> Run:
    settings = re.search(_SETTINGS, text)
    names = ("batch_size", "prompt_tokens", "tokens_to_generate")
    run = Run(tags=dict(zip(names, settings.groups(), strict=True)) if settings else {})
    values: dict[str, tuple[float, str]] = {}
    title = None
    for line in _LINE.finditer(text):
        if not line["statistic"]:
            title = line["title"]
        elif title:
            metric = _SECTIONS[title][line["unit"] == "tokens/s"]
            suffix = "_p50" if line["statistic"] == "p50" else ""
            if metric:
                values.setdefault(metric + suffix, (float(line["value"]), line["unit"]))
    for metric, (value, unit) in values.items():
        run.add(metric, value, unit)
    if values:  # Else it is another program's: onnxruntime_perf_test prints the same words.
        logs.measure(run, text, _MEMORY)
    return run
