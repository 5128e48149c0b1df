"""Progress bars, shown where somebody is watching. Long work also writes lines to a log."""

import io
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from perfutils.words import visible

TERMINAL_VARIABLE = "PERFUTILS_TERMINAL"
"""The runner names its terminal here, since a kernel's own stderr goes into the notebook."""

LOG_INTERVAL = 30.0  # Seconds between lines.

_LOCK = threading.RLock()


def progress(total: float | None, label: str, unit: str = "it") -> Any:
    """A tqdm bar for a `with` block. It appears on a terminal once the work has taken half a second."""
    from tqdm import tqdm

    tqdm.set_lock(_LOCK)  # Its own lock starts a helper process from Python 3.14, which complains if we are killed.
    terminal = _runner_terminal() or (sys.stderr if sys.stderr and sys.stderr.isatty() else None)
    return tqdm(
        total=total,
        desc=label,
        unit=unit,
        unit_scale=unit == "B",
        file=terminal,
        disable=terminal is None,
        dynamic_ncols=True,
        delay=0.5,
        leave=False,
    )


@contextmanager
def long_progress(total: float | None, label: str, unit: str) -> Iterator[Any]:
    """`progress` for steps that take minutes: its clock keeps running, and a log gets its state as a line."""
    from tqdm import tqdm

    tqdm.set_lock(_LOCK)
    watched, done = sys.stderr.isatty(), threading.Event()
    layout = "{desc}: {n_fmt}" + (" of {total_fmt}" if total else "") + " {unit}s in {elapsed}{postfix}"
    unseen = tqdm(total=total, desc=label, unit=unit, file=io.StringIO(), bar_format=layout, delay=math.inf)
    with progress(total, label, unit) if watched else unseen as bar:

        def keep_showing() -> None:
            while not done.wait(1 if watched else LOG_INTERVAL):
                bar.refresh() if watched else say(str(bar))

        thread = threading.Thread(target=keep_showing, daemon=True)
        thread.start()
        try:
            yield bar
        finally:
            done.set()
            thread.join()


def say(text: str) -> None:
    """A line of progress on stderr, above any bar."""
    from tqdm import tqdm

    tqdm.write(visible(text), file=sys.stderr)


@cache
def _runner_terminal() -> TextIO | None:
    with suppress(KeyError, OSError):
        return Path(os.environ[TERMINAL_VARIABLE]).open("w", encoding="locale", errors="replace")
    return None
