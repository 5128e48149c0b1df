"""The JSON of hyperfine's `--export-json`. Each command is a run."""

from typing import Any

from perfutils.formats.base import File, Run


def read(file: File) -> list[Run] | None:
    lists = [record["results"] for record in file.json.records() if isinstance(record.get("results"), list)]
    return [_run(result) for results in lists for result in results if _is_result(result)] or None


def _is_result(result: Any) -> bool:
    return isinstance(result, dict) and "command" in result and ("times" in result or "mean" in result)


def _run(result: dict[str, Any]) -> Run:
    run, command = Run(tags=result.get("parameters") or {}), result["command"]
    times = result.get("times") or [result["mean"]]
    codes = result.get("exit_codes") if result.get("times") else None
    codes = codes or [0] * len(times)
    metric, unit = ("real_time", "s") if 0 in codes else ("", "")
    for time, code in zip(times, codes, strict=True):
        if code == 0:
            run.add(metric, time, unit, command)
        else:
            run.fail("killed by a signal" if code is None else f"exit code {code}", command, metric, unit)
    if all(code == 0 for code in codes):  # These cover the failed samples too.
        for key, metric, unit in (("user", "user_time", "s"), ("system", "system_time", "s")):
            run.add(metric, result.get(key, ()), unit, command)
        run.add("peak_memory", result.get("memory_usage_byte") or (), "bytes", command)
    return run
