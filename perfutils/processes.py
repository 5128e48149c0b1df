"""What `bench` and `measure` need to know of other processes: how one ended, and which one holds a folder."""

import json
import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from perfutils.errors import InputError
from perfutils.files import decode
from perfutils.words import COLOR_CODES


def describe_exit(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"ended with status {status}"


def log_tail(path: Path) -> str:
    """The end of a log, preferring its errors, without colours and time stamps."""
    with path.open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - 16384))
        text = re.sub(r"\d{4}-\d\d-\d\d [\d:.]+ |\[[\d/]+-[\d:]+\] ", "", COLOR_CODES.sub("", decode(log.read())))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return " ".join(([line for line in lines if re.match(r"\[[EF][\]:]", line)] or lines)[-3:])[-600:]


@contextmanager
def locked(lock: Path, folder: Path, flag: str) -> Iterator[None]:
    """Hold `folder`, which `flag` named, against other processes."""
    if pid := holder(lock):
        raise InputError(f"{folder}: process {pid} is benchmarking into it. Wait, or name another with {flag}.")
    lock.write_text(identify(), "utf-8")
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def identify(pid: int | None = None) -> str:
    process = psutil.Process(pid)
    return json.dumps([process.pid, process.create_time()])


def holder(lock: Path) -> int | None:
    """The process that wrote the lock, if it still runs."""
    with suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(json.loads(text := lock.read_text("utf-8"))[0])
        if process.status() != psutil.STATUS_ZOMBIE and identify(process.pid) == text:
            return process.pid
    return None
