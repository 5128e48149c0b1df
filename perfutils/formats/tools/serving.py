"""The serving benchmarks of vLLM and SGLang: JSON, or JSON Lines with a record for each load."""

import math
import re
from typing import Any

from perfutils.formats.base import File, Run
from perfutils.results.names import plain_name
from perfutils.results.plain.vocabulary import CONTEXT, NAMES, is_setting, key_of
from perfutils.results.tags import as_text
from perfutils.results.times import parse_datetime

TITLE = "vLLM or SGLang serving benchmark"

_TIME = re.compile(r"(mean|median|std|p[\d.]+)_(ttft|tpot|itl|e2el|e2e_latency)_ms")
_RATE = re.compile(r"(request|input|output|total|total_token)_(throughput|goodput)")
_LOAD = re.compile(
    r"request_rate|max_concurrency|burstiness|.*_len(gth)?|[io]sl|random_range_ratio|dataset_name|.*_size|[tpde]p"
)
_INCIDENTAL = re.compile(r"label|tag|tokenizer_id|endpoint.*|.*(port|seed|time|timestamp|date|_id|uuid|path|file|dir)")
_LABELS = {key: role for role in ("commit", "branch", "device") for key in NAMES[role].split()} | {"gpu": "device"}
del _LABELS["deviceid"]  # Here it numbers the cards of one machine.


def read(file: File) -> list[Run] | None:
    records = file.records(lambda record: "completed" in record and any(map(_TIME.fullmatch, record)))
    return [_run(record) for record in records] or None


def _run(record: dict[str, Any]) -> Run:
    server = record.get("server_info") or {}
    model = record.get("model_id") or record.get("model") or server.get("model_path") or ""
    run = Run(backend=as_text(record.get("backend") or record.get("endpoint_type")))
    stamp = re.sub(r"^(\d{8})-(\d{6})$", r"\1T\2", as_text(record.get("date")))
    run.time = parse_datetime(stamp) or parse_datetime(as_text(record.get("timestamp")))
    done, lost = int(record["completed"]), _lost(record)
    for key, value in record.items():
        if value is None or isinstance(value, list | dict) or key in ("model_id", "model", "backend", "date"):
            continue
        if _TIME.fullmatch(key) or _RATE.fullmatch(key):
            unit = "ms" if key.endswith("_ms") else "requests/s" if key.startswith("request") else "tokens/s"
            if done > lost:  # Where most requests failed, the rest met a lighter load.
                run.add(plain_name(key.removesuffix("_ms")), value, unit, model)
        elif key_of(key) in _LABELS:
            setattr(run, _LABELS[key_of(key)], as_text(value))
        elif _LOAD.fullmatch(key) or is_setting(key):
            run.tags[key] = _setting(value)
        elif _INCIDENTAL.fullmatch(key) or CONTEXT.search(key) or key == "num_prompts":
            run.context[key] = value
        elif isinstance(value, str):
            run.tags[key] = value
    # vLLM does not save the lengths that it was asked for. The usual ones, to a power of two, keep loads apart.
    for side in ("input", "output"):
        total = record.get(f"total_{side}_tokens")
        if done and total and not any(f"{side}_len" in key or key == f"{side[0]}sl" for key in run.tags):
            run.tags[f"{side}_len"] = 2 ** round(math.log2(max(total / done, 1)))
    if lost or not done:
        run.fail(f"{lost:,} of {done + lost:,} requests did not complete." if lost else "No request completed.", model)
    return run


def _lost(record: dict[str, Any]) -> int:
    errors = sum(map(bool, record.get("errors") or ()))
    return max(int(record.get("num_prompts") or 0) - int(record["completed"]), int(record.get("failed") or 0), errors)


def _setting(value: Any) -> str:
    """A rate of 4.0 is 4, and an infinite one is "inf", whether it was saved as text or as a number."""
    try:
        return f"{float(value):.10g}"
    except ValueError:
        return as_text(value)
