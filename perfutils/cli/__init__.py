"""The `perfutils` command: every notebook in `notebooks` and every module in `cli/commands` is a subcommand."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

from perfutils import notes
from perfutils.cli import terminal
from perfutils.cli.dispatch import dispatch
from perfutils.errors import explain


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status: 0 done, 1 a gate failed, 2 bad input, 3 anything else."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    debug = any(word.lower() == "--debug" for word in words)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    terminal.tolerate_any_text()
    if arguments is None:
        _spare_address_space()
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled CI job cleans up as Ctrl-C does.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # Not under nohup.
            signal.signal(signal.SIGHUP, signal.default_int_handler)
    previous = notes.listen(terminal.Warnings())
    try:
        status = dispatch([word for word in words if word.lower() != "--debug"])
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # The reader, such as head, has all that it wants.
        with suppress(OSError, ValueError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except SystemExit:
        raise
    except BaseException as error:  # Compiled libraries' panics are not Exceptions.
        if debug:
            traceback.print_exception(error)
        status, message = explain(error)
        terminal.complain(message)
        return status
    finally:
        notes.listen(previous)
        if arguments is None:
            gc.freeze()  # The process is ending, and sweeping its modules would take a tenth of a second.


def _spare_address_space() -> None:
    """Arrow's own allocator reserves a gigabyte that it may never use, which counts against `ulimit -v`."""
    with suppress(ImportError):
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
