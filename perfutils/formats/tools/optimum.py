"""optimum-benchmark's `benchmark_report.json`, and its `benchmark.json`, which adds the configuration."""

from typing import Any

from perfutils.formats.base import File, Run

TITLE = "optimum-benchmark"

_MEASURES = ("latency", "throughput", "memory", "energy", "efficiency")


def read(file: File) -> list[Run] | None:
    return [_run(record) for record in file.records(lambda record: _is_report(record.get("report", record)))] or None


def _is_report(report: Any) -> bool:
    stages = report.values() if isinstance(report, dict) else ()
    return any(isinstance(stage, dict) and set(_MEASURES) <= stage.keys() for stage in stages)


def _run(record: dict[str, Any]) -> Run:
    config = record.get("config") or {}
    backend, scenario = config.get("backend") or {}, config.get("scenario") or {}
    model = backend.get("model") or config.get("name")
    tags = {name: backend.get(name) for name in ("torch_dtype", "quantization_scheme")}
    run = Run(backend.get("name") or "", backend.get("device") or "", tags=tags | (scenario.get("input_shapes") or {}))
    run.context = {"version": backend.get("version")}
    for stage, measures in record.get("report", record).items():
        latency, throughput, memory, energy, efficiency = ((measures or {}).get(name) or {} for name in _MEASURES)
        if latency:
            run.add(f"{stage}_latency", latency.get("values") or latency["mean"], latency["unit"], model)
        for name, measure, key in (
            ("throughput", throughput, "value"),
            ("efficiency", efficiency, "value"),
            ("energy", energy, "total"),
            *((f"{key}_memory", memory, key) for key in memory if key.startswith("max_")),
        ):
            if measure.get(key) is not None:  # Its megabyte is a million bytes.
                scale, unit = (1e6, "bytes") if measure["unit"] == "MB" else (1, measure["unit"])
                run.add(f"{stage}_{name}", scale * float(measure[key]), unit, model)
    return run
