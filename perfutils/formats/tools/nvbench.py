"""nvbench's `--json`. A state is one benchmark, with its axes' values as tags."""

from typing import Any

from perfutils.formats.base import File, Run
from perfutils.notes import note

TITLE = "nvbench"

_METRICS = {
    "nv/cold/time/gpu/mean": ("gpu_time", "s"),
    "nv/cold/time/cpu/mean": ("cpu_time", "s"),
    "nv/batch/time/gpu/mean": ("batch_gpu_time", "s"),
    "nv/cpu_only/time/cpu/mean": ("cpu_time", "s"),
    "nv/cold/bw/item_rate": ("throughput", "items/s"),
    "nv/cold/bw/global/bytes_per_second": ("bandwidth", "bytes/s"),
}


def read(file: File) -> list[Run] | None:
    runs, skipped = [], 0
    for record in file.records(_is_output):
        names = [device["name"] for device in record["devices"]]
        devices = {
            one["id"]: one["name"] + f" #{one['id']}" * (names.count(one["name"]) > 1) for one in record["devices"]
        }
        for benchmark in record["benchmarks"]:
            for state in benchmark["states"] or ():
                if state.get("is_skipped") and "error" not in state.get("skip_reason", "").lower():
                    skipped += 1
                else:
                    runs.append(_run(benchmark["name"], state, devices.get(state.get("device"), "")))
        runs = runs or [Run()]
    if skipped:
        note(f"{file}: {skipped:,} of the states skipped themselves.")
    return runs or None


def _is_output(record: dict[str, Any]) -> bool:
    first = record["benchmarks"][:1] if isinstance(record.get("benchmarks"), list) else []
    return "devices" in record and any(isinstance(one, dict) and "states" in one and "axes" in one for one in first)


def _run(name: str, state: dict[str, Any], device: str) -> Run:
    run = Run(device=device, tags={axis["name"]: axis["value"] for axis in state.get("axis_values") or ()})
    if state.get("is_skipped"):  # It catches an exception, and gives that as the reason.
        run.fail(state["skip_reason"], name)
    for summary in state.get("summaries") or ():
        if summary["tag"] in _METRICS:
            metric, unit = _METRICS[summary["tag"]]
            run.add(metric, next(item["value"] for item in summary["data"] if item["name"] == "value"), unit, name)
    return run
