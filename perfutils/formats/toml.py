"""Files of settings, in TOML: the policy, and the configuration of `bench`."""

import tomllib
from typing import Any, TypeVar

import msgspec

from perfutils import files
from perfutils.errors import InputError, suggest

Table = TypeVar("Table")


def read_toml(path: files.Source) -> dict[str, Any]:
    try:
        return tomllib.loads(files.decode(files.read_bytes(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML ({error}). Mend the file.") from error


def convert(table: Any, kind: type[Table], place: str, keys: list[str] | None = None) -> Table:
    """A table as a `kind`. It may have only `keys`, by default the fields of that class."""
    keys = keys or list(kind.__annotations__)
    for key in [key for key in table if key not in keys] if isinstance(table, dict) else ():
        raise InputError(f"{place}: unknown key {key}.{suggest(key, keys)} The keys are {', '.join(keys)}.")
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {str(error).replace('$.', '')}. Mend the file.") from error
