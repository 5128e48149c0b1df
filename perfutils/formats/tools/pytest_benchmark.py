"""The JSON that pytest-benchmark saves. One session is a run, and its rounds are samples."""

from typing import Any

from perfutils.formats import logs
from perfutils.formats.base import File, Run

TITLE = "pytest-benchmark"

_UNKNOWN = ("unversioned", "unknown", "(unknown)", "(detached head)")


def read(file: File) -> list[Run] | None:
    return [_run(file, record) for record in file.records(_is_session)] or None


def _is_session(record: dict[str, Any]) -> bool:
    tests = record.get("benchmarks")
    if not isinstance(tests, list):
        return False
    return "machine_info" in record or any(
        isinstance(test, dict) and {"fullname", "stats"} <= set(test) for test in tests
    )


def _run(file: File, session: dict[str, Any]) -> Run:
    machine = session.get("machine_info") or {}
    commit = {key: value for key, value in (session.get("commit_info") or {}).items() if value not in _UNKNOWN}
    cpu = machine.get("cpu") or {}
    run = Run(
        os=machine.get("system", ""),
        time=logs.moment(file, session.get("datetime")),
        commit=commit.get("id", ""),
        commit_time=logs.moment(file, commit.get("time")),
        branch=commit.get("branch", ""),
        context={
            "host_name": machine.get("node"),
            "cpu": cpu.get("brand_raw") or cpu.get("brand"),
            "os_release": machine.get("release"),
            "python": machine.get("python_version"),
            "uncommitted_changes": commit.get("dirty") or None,
        },
    )
    for test in session["benchmarks"]:
        stats = test["stats"]
        run.add("real_time", stats.get("data") or stats["mean"], "s", test.get("fullname") or test["name"])
    return run
