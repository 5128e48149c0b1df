"""The errors that perfutils raises, and the exit status and message that each failure becomes."""

import difflib
import errno
import importlib
import os
import re
from collections.abc import Iterable
from traceback import walk_tb
from types import ModuleType

GATE_FAILED, BAD_INPUT, FAILED, INTERRUPTED = 1, 2, 3, 130

_BAD_PATH = {errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG, errno.ELOOP}
_NOT_ALLOWED = {errno.EACCES, errno.EPERM, errno.EROFS}
# A flag, or else a whole command line, which stays as it is.
_FLAG = re.compile(r"(?<!\S)--(?P<no>no-)?(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w=-])|\bperfutils [a-z-]+(?: \S+)? --[^.]*")


class _Explained(Exception):
    def _render_traceback_(self) -> list[str]:
        """What a notebook shows in place of the traceback: the message, with each flag as its parameter."""
        frames = [frame.f_locals for frame, _ in walk_tb(self.__traceback__)]

        def parameter(flag: re.Match[str]) -> str:
            name = (flag["name"] or "").replace("-", "_")
            switch = f"--no-{flag['name']}" in str(self) or any(isinstance(own.get(name), bool) for own in frames)
            return f"{name}={not flag['no']}" if name and switch else name or flag[0]

        return [f"{type(self).__name__}: {_FLAG.sub(parameter, str(self))}"]


class InputError(_Explained, ValueError):
    """A file, flag or value cannot be used. The message names the place, the cause and the next step."""


class ServiceError(_Explained, RuntimeError):
    """Something that perfutils relies on is missing, down or refusing. The input may be fine."""


class NotebookError(RuntimeError):
    """A cell failed in the kernel. This carries the exit status that its error had there."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


DEBUG_HINT = "(--debug shows the traceback)"
"""Ends the message of an error that perfutils did not foresee."""


def explain(error: BaseException) -> tuple[int, str]:
    """The exit status for `error`, and a short message in place of its traceback."""
    if isinstance(error, NotebookError):
        return error.status, str(error)
    if isinstance(error, InputError):
        return BAD_INPUT, str(error)
    if isinstance(error, ServiceError):
        return FAILED, str(error)
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED, "interrupted."
    if isinstance(error, MemoryError):
        return FAILED, "out of memory. Narrow the input with the filter flags, or use a larger machine."
    if isinstance(error, OSError) and error.errno:
        path = error.filename2 or error.filename
        cause = (f"{path}: " if path else "") + os.strerror(error.errno).lower()
        if error.errno in _BAD_PATH:
            return BAD_INPUT, f"{cause}. Check the path."
        if error.errno in _NOT_ALLOWED:
            return BAD_INPUT, f"{cause}. Check its permissions, or name another place."
        if error.errno in (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", None)):
            return FAILED, f"{cause}. Free some space, or write somewhere else."
        return FAILED, f"{cause}."
    first_line = next(iter(str(error).strip().splitlines()), "")[:300]
    return FAILED, f"{type(error).__name__}: {first_line} {DEBUG_HINT}"


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an optional extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # A compiled module wraps Ctrl-C so.
            raise KeyboardInterrupt from None
        raise ServiceError(
            f"this needs {module}, which cannot be imported ({error}). "
            f'In a clone of perfutils, run: pip install ".[{extra}]"'
        ) from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence " Did you mean X?" for the choice nearest to `word`, or "" when none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
