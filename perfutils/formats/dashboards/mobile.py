"""A phone's onnxruntime-genai log as the rows of ONNX Runtime's mobile dashboard."""

import numpy as np

from perfutils.errors import InputError
from perfutils.files import Source, locate, read_bytes
from perfutils.formats.base import File
from perfutils.formats.dashboards.rows import Rows
from perfutils.formats.tools import genai
from perfutils.notes import warn
from perfutils.results.units import conversion

# Each column's metric, and how many of the metric's usual unit (ms, MiB) make one of the column's.
MEASURES = {
    "TTFTAvgTimeSec": ("time_to_first_token", 1000),
    "TTFTAvgTokenPerSec": ("prompt_token_per_sec", 1),
    "TokenGenerationAvgTimeSec": ("token_generation_time", 1000),
    "TokenGenerationAvgTokenPerSec": ("token_per_sec", 1),
    "TokenSamplingAvgTimeSec": ("token_sampling_time", 1000),
    "TokenSamplingAvgTokenPerSec": ("sampling_token_per_sec", 1),
    "E2EGenerationAvgTimeSec": ("e2e_generation_time", 1000),
    "PeakMemoryMB": ("peak_memory", 1),
}


def read_log(path: Source, model: str, device: str, ep: str, commit: str) -> Rows:
    """A row for each run in the log. A figure that the log lacks stays empty, with a warning."""
    rows: list[list[str]] = []
    for number, run in enumerate(genai.read(File(locate(path), read_bytes(path))) or [], 1):
        values = {}
        for _, metric, unit, value, error in run.rows:
            _, times, over = conversion(unit)
            if not error:
                values[metric] = value * times / over
        cells = {name: _text(values[metric] / per) for name, (metric, per) in MEASURES.items() if metric in values}
        if not cells:
            warn(f"{path}: run {number} measured nothing, and has no row.")
            continue
        if lacking := [name for name in MEASURES if name not in cells]:
            warn(f"{path}: run {number} has no figure for {', '.join(lacking)}. Left empty.")
        rows.append([model, device, ep, commit, *(cells.get(name, "") for name in MEASURES)])
    if not rows:
        raise InputError(
            f"{path}: holds no result of onnxruntime-genai's model_benchmark. Check that it ran to its end."
        )
    return Rows.of(str(path), ["Model", "DeviceId", "Ep", "CommitId", *MEASURES], rows)


def _text(value: float) -> str:
    """Fifteen digits are more than the log has, and hide the last bit that a change of unit may flip."""
    return np.format_float_positional(value, precision=15, fractional=False, trim="-")
