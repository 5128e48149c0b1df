"""One reader per format, chosen by a file's content. `base` says how to add one."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from perfutils.errors import InputError
from perfutils.formats import tools
from perfutils.formats.base import Claim as Claim
from perfutils.formats.base import File, Reading, Run
from perfutils.formats.base import Options as Options
from perfutils.formats.foreign import AS_A_TABLE, refuse_foreign
from perfutils.notes import warn

# A file that is no tool's own goes to the first of these that knows it. Plain tables accept the most.
TABLES = {"executorch": "ExecuTorch dataset", "ep_perf": "EP perf result folder", "tables": "plain table"}


def read_file(file: File) -> tuple[str, Reading]:
    """The title of the format that `file` is in, and what its reader makes of it."""
    if found := _tools_output(file):
        return " and ".join(found), [run for runs in found.values() for run in runs]
    refuse_foreign(file)
    for name, title in TABLES.items():
        reading = _read(file, import_module(f"{__name__}.{name}"), title)
        if reading is not None:
            return title, reading
    if file.json.damage:
        raise InputError(f"{file}, {file.json.damage[0]}. Check that the program that writes it ran to its end.")
    raise InputError(f"{file}: is in no format that perfutils reads. {AS_A_TABLE}")


def _tools_output(file: File) -> dict[str, list[Run]]:
    found, errors, is_json = {}, [], file.json.alone
    for tool in _tools():  # One log may hold the output of several, so each is asked.
        try:
            if runs := _read(file, tool, tool.TITLE):
                found[tool.TITLE] = runs
        except InputError as error:
            errors.append(error)
        if (found or errors) and is_json:
            break
    if errors and not found:
        raise errors[0]
    for problem in errors:
        warn(f"{problem} The file's {' and '.join(found)} output was read.")
    return found


def _read(file: File, reader: ModuleType, title: str) -> Any:
    try:
        reading = reader.read(file)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, OSError, StopIteration) as error:
        # A field of the wrong type, or a missing one: checking each in each reader would bury the readers.
        raise InputError(
            f"{file}: cannot be read as {title} ({type(error).__name__}: {str(error)[:100]}). "
            "Check that the file is as its tool wrote it."
        ) from error
    if isinstance(reading, list) and not any(run.rows for run in reading):
        raise InputError(f"{file}: this {title} output holds no measurement. Check that the tool timed something.")
    return reading


@cache
def _tools() -> list[ModuleType]:
    return [import_module(module.name) for module in iter_modules(tools.__path__, f"{tools.__name__}.")]
