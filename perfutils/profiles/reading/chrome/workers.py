"""Decodes a large file on several cores.

Each worker is a fresh interpreter that reads the file itself, decodes every nth block and writes the arrays to a
pipe. Nothing is forked and the caller's main module is never imported, so this works alike in a script with no
`__main__` guard, in a notebook and on Windows. Whatever a worker does not deliver, the caller decodes.
"""

import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

from perfutils.files import open_binary
from perfutils.profiles.reading.chrome.blocks import split
from perfutils.profiles.reading.chrome.decoder import Decoder
from perfutils.profiles.reading.chrome.onnx_runtime import MARKS, OnnxRuntime
from perfutils.profiles.reading.chrome.pytorch import PyTorch
from perfutils.profiles.reading.chrome.repair import decode_or_repair
from perfutils.profiles.reading.events import Batch

MAX_WORKERS = 4
WORTH_WORKERS_BYTES = 24 << 20
TYPICAL_COMPRESSION = 16


class Workers:
    """Starts on creation, so that the caller can do other things while they work."""

    def __init__(self, path: Path, block_bytes: int, count: int) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        search_path = os.pathsep.join([*filter(None, map(str, sys.path)), str(Path(__file__).parents[4])])
        try:
            for index in range(count):
                arguments = map(str, (path.resolve(), block_bytes, index, count))
                self._processes.append(
                    subprocess.Popen(
                        [sys.executable, "-P", "-S", "-m", __name__, *arguments],
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.PIPE,
                        stderr=subprocess.DEVNULL,
                        env=os.environ | {"PYTHONPATH": search_path},
                    )
                )
        except (OSError, ValueError):
            self.stop()

    def take(self, number: int, offset: int) -> tuple[int, Batch] | None:
        """The worker that decoded block `number`, and its batch. After a None, there are no workers."""
        if self._processes:
            index = number % len(self._processes)
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                its_offset, batch = pickle.load(self._processes[index].stdout)  # type: ignore[arg-type]
                if its_offset == offset:
                    return index, batch
            self.stop()
        return None

    def stop(self) -> None:
        while self._processes:
            with self._processes.pop() as process:
                process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def decoder_for(first_block: bytes) -> Decoder:
    return OnnxRuntime() if MARKS.search(first_block) else PyTorch()


def worker_count(path: Path, compressed: bool) -> int:
    """How many workers pay for their start: none for a small file, a pipe, or a single core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores < 2 or not path.is_file() or not sys.executable or getattr(sys, "frozen", False):
        return 0
    size = path.stat().st_size * (TYPICAL_COMPRESSION if compressed else 1)
    return min(cores, MAX_WORKERS) if size >= WORTH_WORKERS_BYTES else 0


def _work(path: Path, block_bytes: int, index: int, count: int) -> None:
    gc.disable()
    decoder: Decoder | None = None
    # A thread does the writing, so that decoding goes on while the caller is busy and the pipe is full.
    with open_binary(path) as file, ThreadPoolExecutor(1) as writer:
        for number, block in enumerate(split(file, path, block_bytes)):
            decoder = decoder or decoder_for(block.text())
            if number % count == index:
                if block.last or not (batch := decode_or_repair(decoder, block.as_array())):
                    return
                writer.submit(_send, pickle.dumps((block.offset, batch), pickle.HIGHEST_PROTOCOL))


def _send(message: bytes) -> None:
    try:
        sys.stdout.buffer.write(message)
        sys.stdout.buffer.flush()
    except OSError:  # The caller is gone.
        os._exit(1)


if __name__ == "__main__":
    _work(Path(sys.argv[1]), *map(int, sys.argv[2:]))
