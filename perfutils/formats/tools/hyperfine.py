"""The JSON of hyperfine's `--export-json`, versions 1 and 2. Each command is a run."""

from typing import Any

from perfutils.formats import logs
from perfutils.formats.base import File, Run

TITLE = "hyperfine"

_METRICS = {
    "time_wall_clock": "real_time",
    "time_cpu": "cpu_time",
    "time_user": "user_time",
    "time_system": "system_time",
    "memory_peak_resident": "peak_memory",
}


def read(file: File) -> list[Run] | None:
    exports = file.records(_is_export)
    return [
        _run(file, result, export.get("metadata") or {}) for export in exports for result in export["results"]
    ] or None


def _is_export(record: dict[str, Any]) -> bool:
    results = record.get("results")
    first = results[0] if isinstance(results, list) and results else None
    return isinstance(first, dict) and "command" in first and bool(first.keys() & {"times", "mean", "measurements"})


def _run(file: File, result: dict[str, Any], metadata: dict[str, Any]) -> Run:
    run = Run(tags=dict(result.get("parameters") or {}), time=logs.moment(file, metadata.get("start_time")))
    name = result.get("name") or result["command"]
    samples = result["measurements"] if "measurements" in result else _measurements(result)
    codes = [sample.get("exit_code", 0) for sample in samples]
    for sample, code in zip(samples, codes, strict=True):
        if code != 0:
            error = "killed by a signal" if code is None else f"exit code {code}"
            run.fail(error, name, *(("real_time", "s") if 0 in codes else ()))
            continue
        for key, quantity in sample.items():
            if isinstance(quantity, dict):
                run.add(_METRICS.get(key, key), quantity["value"], quantity.get("unit", ""), name)
    if all(code == 0 for code in codes):  # Version 1 has only the means of these, failed samples included.
        for key in ("user", "system"):
            run.add(f"{key}_time", result.get(key, ()), "s", name)
    return run


def _measurements(result: dict[str, Any]) -> list[dict[str, Any]]:
    """Version 1's parallel lists, as version 2 has them."""
    samples = [{"time_wall_clock": {"value": time, "unit": "s"}} for time in result.get("times") or [result["mean"]]]
    for sample, size in zip(samples, result.get("memory_usage_byte") or (), strict=False):
        sample["memory_peak_resident"] = {"value": size, "unit": "byte"}
    for sample, code in zip(samples, result.get("exit_codes") or (), strict=False):
        sample["exit_code"] = code
    return samples
