"""Progress bars, shown only where somebody is watching."""

import os
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TextIO

TERMINAL_VARIABLE = "PERFUTILS_TERMINAL"
"""The runner names its terminal here, since a kernel's own stderr goes into the notebook."""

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


@cache
def _runner_terminal() -> TextIO | None:
    with suppress(KeyError, OSError):
        return Path(os.environ[TERMINAL_VARIABLE]).open("w", encoding="locale", errors="replace")
    return None
