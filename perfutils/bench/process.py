"""Running the worker with a time-out, so that a crash or a hang costs one pair."""

import errno
import json
import os
import re
import shutil
import signal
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
from perfutils.files import decode
from perfutils.notes import warn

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
    if (status or "failure" in result) and shutil.disk_usage(folder).free < 1 << 16:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))  # Not the pair's failure: --resume retries.
    if gpu_memory:
        result["peak_gpu_memory"] = gpu_memory
    if status is None:
        result["failure"] = ["timeout", f"timed out after {timeout:g} s. If it is only slow, raise --timeout."]
    elif status or not answer.exists():
        result["failure"] = ["crash", f"the process {describe_exit(status)}. {last_words(folder)}"]
    elif result.get("failure", [""])[0] == "provider did not start":
        result["failure"][1] += f" {last_words(folder)}"  # The runtime only logs the reason.
    return result


def checked(result: dict[str, Any]) -> dict[str, Any]:
    """The result of a job that must have succeeded."""
    if "failure" in result:
        raise Failure(*result["failure"])
    return result


def describe_exit(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"ended with status {status}"


def last_words(folder: Path, name: str = LOG) -> str:
    """The end of the log, preferring its errors, without colours and time stamps."""
    with (folder / name).open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - 16384))
        text = re.sub(r"\x1b\[[\d;]*m|\d{4}-\d\d-\d\d [\d:.]+ |\[[\d/]+-[\d:]+\] ", "", decode(log.read()))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return " ".join(([line for line in lines if re.match(r"\[[EF][\]:]", line)] or lines)[-3:])[-600:]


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
