"""Reads the files that were named or found: a named one must be readable, a found one may be skipped."""

from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd

from perfutils import files, formats
from perfutils.errors import InputError
from perfutils.formats.base import File, Options, Reading
from perfutils.formats.collection import collect
from perfutils.notes import note, warn
from perfutils.progress import progress

MAX_LISTED = 20


def read_files(found: list[files.Found], options: Options, strict: bool) -> tuple[pd.DataFrame, list[str]]:
    """The results in `found`, and for each file that was skipped, why."""
    readings: list[tuple[Path, str, Reading]] = []
    skipped: list[str] = []
    titles: Counter[str] = Counter()
    claimed: set[Path] = set()

    def skip(error: InputError, named: bool = False) -> None:
        if named or strict:
            raise error
        skipped.append(str(error))

    for folder, inside in _folders([path for path, named in found if not named]):
        try:
            if read := formats.read_folder(folder, [path for path in inside if path not in claimed], options):
                title, claim = read
                readings.append((folder, files.as_source(folder), claim.results))
                claimed.update(claim.files)
                titles[title] += 1
        except InputError as error:
            skip(error)
            claimed.update(path for path in inside if path.parent == folder)

    with progress(len(found), "Reading", "file") as bar:
        for path, named in found:
            bar.update()
            if claimed and path in claimed:
                continue
            try:
                title, reading = formats.read_file(File(path, files.read_bytes(path), options))
            except InputError as error:
                skip(error, named)
            else:
                readings.append((path, files.as_source(path), reading))
                titles[title] += 1
    if titles:
        note("Read " + "; ".join(f"{count:,} × {title}" for title, count in titles.items()) + ".")
    return collect(readings), skipped


def report_skipped(skipped: list[str]) -> None:
    """List each skipped file. Beyond the first few, only the report does."""
    for place, cause in enumerate(skipped):
        (warn if place < MAX_LISTED else note)(f"Skipped {cause}")
    if len(skipped) > MAX_LISTED:
        warn(f"Skipped {len(skipped) - MAX_LISTED:,} more files that cannot be read. --strict stops at the first.")


def _folders(paths: list[Path]) -> list[tuple[Path, list[Path]]]:
    """Each folder that directly holds one of `paths`, parents first, with all the paths at or below it."""
    direct = defaultdict(list)
    for path in paths:
        direct[path.parts[:-1]].append(path)
    below: dict[tuple[str, ...], list[Path]] = {parts: [] for parts in sorted(direct)}
    for parts, held in direct.items():
        for depth in range(len(parts) + 1):
            if parts[:depth] in below:
                below[parts[:depth]] += held
    return [(Path(*parts), held) for parts, held in below.items()]
