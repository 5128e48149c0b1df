"""One reader per format, chosen by a file's content. `base` says how to add one."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from perfutils.errors import InputError
from perfutils.formats.base import Claim as Claim
from perfutils.formats.base import File, Reading, Run
from perfutils.formats.base import Options as Options
from perfutils.formats.foreign import AS_A_TABLE, refuse_foreign
from perfutils.notes import warn

# Module and title. One log may hold the output of several tools, so each of these is asked.
TOOLS = {
    "github_action": "github-action-benchmark",
    "nvbench": "nvbench",
    "serving": "vLLM or SGLang serving benchmark",
    "optimum": "optimum-benchmark",
    "google_benchmark": "Google Benchmark",
    "pytest_benchmark": "pytest-benchmark",
    "hyperfine": "hyperfine",
    "llama_bench": "llama-bench",
    "pytorch_v3": "PyTorch benchmark v3",
    "trtexec": "trtexec",
    "genai": "onnxruntime-genai model_benchmark",
    "tflite": "TFLite benchmark_model",
    "perf_test": "onnxruntime_perf_test",
    "mlperf": "MLPerf LoadGen summary",
    "openvino": "OpenVINO benchmark_app",
    "triton": "Triton perf_analyzer",
}
# Any other file goes to the first of these that knows it. Plain tables accept the most.
TABLES = {"executorch": "ExecuTorch dataset", "ep_perf": "EP perf result folder", "tables": "plain table"}


def read_file(file: File) -> tuple[str, Reading]:
    """The title of the format that `file` is in, and what its reader makes of it."""
    if found := _tools_output(file):
        return " and ".join(found), [run for runs in found.values() for run in runs]
    refuse_foreign(file)
    for name, title in TABLES.items():
        reading = _read(file, name, title)
        if reading is not None:
            return title, reading
    if file.json.damage:
        raise InputError(f"{file}, {file.json.damage[0]}. Check that the program that writes it ran to its end.")
    raise InputError(f"{file}: is in no format that perfutils reads. {AS_A_TABLE}")


def _tools_output(file: File) -> dict[str, list[Run]]:
    found, errors, is_json = {}, [], file.json.alone
    for name, title in TOOLS.items():
        try:
            if runs := _read(file, name, title):
                found[title] = runs
        except InputError as error:
            errors.append(error)
        if (found or errors) and is_json:
            break
    if errors and not found:
        raise errors[0]
    for problem in errors:
        warn(f"{problem} The file's {' and '.join(found)} output was read.")
    return found


def _read(file: File, name: str, title: str) -> Any:
    try:
        reading = _module(name).read(file)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, OSError, StopIteration) as error:
        # A field of the wrong type, or a missing one: checking each in each reader would bury the readers.
        raise InputError(
            f"{file}: cannot be read as {title} ({type(error).__name__}: {str(error)[:100]}). "
            "Check that the file is as its tool wrote it."
        ) from error
    if isinstance(reading, list) and not any(run.rows for run in reading):
        raise InputError(f"{file}: this {title} output holds no measurement. Check that the tool timed something.")
    return reading


@cache
def _module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
