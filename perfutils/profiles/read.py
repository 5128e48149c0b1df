"""`read_profile`: from files to a `Profile`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from perfutils.errors import InputError
from perfutils.files import Source, expand
from perfutils.notes import warn
from perfutils.profiles.events import TooManyEvents, read_events

if TYPE_CHECKING:
    from perfutils.profiles.profile import Profile

MAX_EVENTS = 20_000_000


def read_profile(
    *paths: Source | Iterable[Source], max_events: int = MAX_EVENTS, demangler: str = "c++filt"
) -> "Profile":
    """Read ONNX Runtime profiles or PyTorch traces: files (gzipped or not), folders or globs.

    Several files are taken as the runs of one session, in the order given. The first run of an ONNX Runtime session
    is its warm-up, and does not count until `Profile.select(start=0)`. `demangler` is the program that makes
    kernels' C++ names readable.
    """
    if max_events < 1:
        raise InputError(f"--max-events is {max_events}, and must be at least 1.")
    found = expand(*paths)
    if not found:
        raise InputError("no profile was named. Pass a file written by ONNX Runtime's or PyTorch's profiler.")
    traces, total = [], 0
    for path, named in found:
        try:
            events = read_events(path, max_events, total)
            from perfutils.profiles.trace import assemble  # Only now, so that workers start before pandas loads.

            traces.append(assemble(events))
            total += events.count
        except InputError as error:
            if named or len(found) == 1 or isinstance(error, TooManyEvents):
                raise
            warn(f"Skipped {error}")
    if not traces:
        raise InputError(f"none of the {len(found)} files found is a usable profile. Name one, to see why.")
    from perfutils.profiles.profile import Profile
    from perfutils.profiles.trace import join

    return Profile(join(traces), demangler=demangler)
