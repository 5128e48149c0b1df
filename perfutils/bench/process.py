"""Running the worker with a time-out, so that a crash or a hang costs one pair."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from perfutils.bench import machine, worker
from perfutils.bench.worker import Failure, Job
from perfutils.files import require_space
from perfutils.notes import warn
from perfutils.processes import describe_exit, log_tail

LOG = "worker.log"


def run_job(job: Job, folder: Path, timeout: float, python: str | None = None, gpu: bool = False) -> dict[str, Any]:
    """What the worker found. Its "failure", if any, is a kind and a message. With `gpu`, watch its GPU memory."""
    folder.mkdir(parents=True, exist_ok=True)
    answer = folder / "result.json"
    answer.unlink(missing_ok=True)
    (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
    command = [python or sys.executable, worker.__file__, "job.json"]
    with (folder / LOG).open("wb") as log:
        try:
            child = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log)
        except OSError as error:
            return {"failure": ["provider missing", f"cannot run its interpreter {command[0]}: {error.strerror}."]}
        with child:
            try:
                status, gpu_memory = _wait(child, timeout, gpu)
            finally:
                _kill(child)
    result = json.loads(answer.read_bytes()) if answer.exists() else {}
    if status or "failure" in result:
        require_space(folder)  # Not the pair's failure: --resume retries.
    if gpu_memory:
        result["peak_gpu_memory"] = gpu_memory
    if status is None:
        result["failure"] = ["timeout", f"timed out after {timeout:g} s. If it is only slow, raise --timeout."]
    elif status or not answer.exists():
        result["failure"] = ["crash", f"the process {describe_exit(status)}. {log_tail(folder / LOG)}"]
    elif result.get("failure", [""])[0] == "provider did not start":
        result["failure"][1] += f" {log_tail(folder / LOG)}"  # The runtime only logs the reason.
    return result


def checked(result: dict[str, Any]) -> dict[str, Any]:
    """The result of a job that must have succeeded."""
    if "failure" in result:
        raise Failure(*result["failure"])
    return result


def _wait(child: subprocess.Popen[bytes], timeout: float, gpu: bool) -> tuple[int | None, float]:
    deadline, peak = time.monotonic() + timeout, 0.0
    while (left := deadline - time.monotonic()) > 0:
        if gpu and _can_watch_gpu():
            peak = max(peak, machine.gpu_memory({process.pid for process in _family(child)}))
        with suppress(subprocess.TimeoutExpired):
            return child.wait(min(left, 0.05) if gpu else left), peak
    return None, peak


@cache
def _can_watch_gpu() -> bool:
    if machine.nvml() is None:
        warn("--track-memory needs an NVIDIA driver, and none answered. Only each process's own peak is recorded.")
    return machine.nvml() is not None


def _family(child: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with suppress(psutil.Error):
        process = psutil.Process(child.pid)
        return [process, *process.children(recursive=True)]
    return []


def _kill(child: subprocess.Popen[bytes]) -> None:
    for process in _family(child) if child.poll() is None else []:
        with suppress(psutil.Error):
            process.kill()
