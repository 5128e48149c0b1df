"""The one channel for what was skipped, repaired or assumed. A report or a command listens to it."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class DataWarning(UserWarning):
    """Some of the input was skipped, repaired or lost."""


class Note(NamedTuple):
    text: str
    warning: bool


class Loss(str):
    """The text of a warning that part of a file is gone, so that whatever it lacks may have been there."""


Listener = Callable[[Note], None]
_listener: Listener | None = None


def warn(text: str) -> None:
    """Say that something was skipped, repaired or lost. With nobody listening, this is a `DataWarning`."""
    if _listener is None:
        warnings.warn(text, DataWarning, stacklevel=_levels_to_caller())
    else:
        _listener(Note(text, warning=True))


def note(text: str) -> None:
    """Say what was assumed, or how something was read. Reports list these; nothing else shows them."""
    if _listener is not None:
        _listener(Note(text, warning=False))


def pass_on(heard: Iterable[Note]) -> None:
    """Make again the notes that `collect` gathered."""
    for text, is_warning in heard:
        (warn if is_warning else note)(text)


def listen(listener: Listener | None) -> Listener | None:
    """Send every note to `listener` from now on. Returns the listener that it replaces."""
    global _listener
    previous, _listener = _listener, listener
    return previous


@contextmanager
def collect() -> Iterator[list[Note]]:
    """Gather the notes made inside the block, instead of passing them on."""
    heard: list[Note] = []
    previous = listen(heard.append)
    try:
        yield heard
    finally:
        listen(previous)


def _levels_to_caller() -> int:
    """The stack level of the first frame outside this package, so that a warning points at the user's line."""
    package, level, frame = str(Path(__file__).parent), 1, sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    return level
