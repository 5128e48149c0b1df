"""Records in the v3 schema of PyTorch's benchmark database: an array, one object, or JSON Lines."""

import re
from datetime import UTC, datetime
from typing import Any

from perfutils.formats import logs
from perfutils.formats.base import File, Run
from perfutils.notes import warn
from perfutils.results.names import plain_name
from perfutils.results.tags import as_text

TITLE = "PyTorch benchmark v3"

# `extra_info` is free-form. What is not named like this is taken as a setting, since pooling two benchmarks
# gives a wrong number, and a history that is split can be merged with --ignore-tags.
_CONTEXT = re.compile(
    r"(^|_)(description|version|sha|commit|branch|id|url|arn|host|hostname|port|date|timestamp|path|dir|file|filename"
    r"|json|benchmark_config|app_type|job|conclusion|failure|attempt)(_|$)"
)
_NUMBER = re.compile(logs.NUMBER)
_RUN_LABELS = ("backend", "device", "os", "tags", "id", "commit", "time")


def read(file: File) -> list[Run] | None:
    records = file.records(_is_record)
    if not records:
        return None
    runs: list[Run] = []
    newest: dict[tuple[str, ...], tuple[Run, set[str]]] = {}
    unusable = 0
    for record in records:
        metric = record.get("metric") or {}
        name, values = as_text(metric.get("name")), metric.get("benchmark_values")
        values = values if isinstance(values, list) else [values]
        numbers = [float(value) for value in values if isinstance(value, int | float) or _NUMBER.fullmatch(str(value))]
        failed = name == "FAILURE_REPORT"
        unusable += not failed and (not name or not numbers or len(numbers) < len(values))
        if not failed and (not name or not numbers or name == "load_status"):
            continue
        model, labelled = _labels(record)
        # A file has a record per metric. They belong to one run until a metric comes again.
        key = (model, *(str(getattr(labelled, label)) for label in _RUN_LABELS))
        if key not in newest or name in newest[key][1]:
            newest[key] = (labelled, set())
            runs.append(labelled)
        run, names = newest[key]
        names.add(name)
        if failed:
            run.fail("FAILURE_REPORT", model)
        else:
            run.add(name, numbers, benchmark=model)
    if unusable and runs:
        warn(f"{file}: {unusable:,} of {len(records):,} records lack a metric, or hold values that are not numbers.")
    return runs


def _is_record(record: dict[str, Any]) -> bool:
    metric, benchmark = record.get("metric"), record.get("benchmark")
    if isinstance(metric, dict) and "benchmark_values" in metric:
        return True
    return isinstance(benchmark, dict) and "name" in benchmark and isinstance(record.get("model"), dict)


def _labels(record: dict[str, Any]) -> tuple[str, Run]:
    benchmark, model = record.get("benchmark") or {}, record.get("model") or {}
    runner = (record.get("runners") or [{}])[0]
    extra: dict[str, Any] = {}
    for key, value in ((benchmark.get("extra_info") or {}) | (model.get("extra_info") or {})).items():
        extra |= {f"{key}.{inner}": item for inner, item in value.items()} if isinstance(value, dict) else {key: value}
    context = {key: value for key, value in extra.items() if _CONTEXT.search(plain_name(key))}
    tags = {key: value for key, value in extra.items() if key not in context}
    tags |= {key: benchmark[key] for key in ("mode", "dtype", "test_name") if benchmark.get(key)}
    tags |= {key: record[key] for key in ("inputs", "shape") if record.get(key)}
    seconds = float(record.get("timestamp") or 0)
    return as_text(model.get("name") or benchmark.get("name")), Run(
        backend=as_text(model.get("backend")),
        device=as_text(runner.get("name")),
        os=as_text(runner.get("type")),
        tags=tags,
        context=context | {"suite": benchmark.get("name")},
        time=datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC) if 0 < seconds < 1e14 else None,
        commit=as_text(record.get("head_sha")),
        branch=as_text(record.get("head_branch")),
        id=as_text(record.get("job_id") or None),
    )
