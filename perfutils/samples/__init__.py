"""Small real recordings, the notebooks' default input. README.md here says how each was made."""

import os
from pathlib import Path

from perfutils.errors import InputError
from perfutils.notes import note

PREFIX = "sample:"
NOTE = "is a recording that comes with perfutils."
_FOLDER = f"{Path(__file__).parent}{os.sep}"


def by_name(text: str) -> str:
    """The text with each sample's path as `sample:FILE`, so that a report does not say where perfutils is installed."""
    return text.replace(_FOLDER, PREFIX)


def find(source: str) -> Path:
    """The file or folder that `sample:NAME` stands for."""
    entries = Path(__file__).parent.iterdir()
    known = {path.name.split(".")[0]: path for path in entries if path.name[0].islower()}
    name = source.removeprefix(PREFIX)
    if name not in known:
        raise InputError(f"{source}: there is no such sample. The samples are: {', '.join(sorted(known))}.")
    note(f"{source} {NOTE}")
    return known[name]
