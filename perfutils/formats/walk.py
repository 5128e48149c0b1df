"""Reads the files that were named or found: a named one must be readable, a found one may be skipped."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pandas as pd

from perfutils import files, formats
from perfutils.errors import InputError
from perfutils.formats import ep_perf
from perfutils.formats.base import File, Options, Reading
from perfutils.formats.collection import collect
from perfutils.formats.tables import read_alike
from perfutils.notes import Loss, Note, note, pass_on, warn
from perfutils.notes import collect as collect_notes
from perfutils.progress import progress
from perfutils.results.columns import map_text
from perfutils.results.tags import CUT_SHORT, decode_tags, encode_tags
from perfutils.words import count

MAX_LISTED = 20
_FEW_FILES, _SMALL = 20, 1 << 16  # Many small files are read as one table.


def read_files(found: list[files.Found], options: Options, strict: bool) -> tuple[pd.DataFrame, list[str]]:
    """The results in `found`, and for each file that was skipped, why."""
    readings: list[tuple[Path, str, Reading]] = []
    skipped: list[str] = []
    titles: Counter[str] = Counter()
    claimed: set[Path] = set()
    cut: set[str] = set()
    emptied: set[Path] = set()  # A folder and a suffix, where a file of that kind is empty.

    def skip(error: InputError, named: bool = False) -> None:
        if named or strict:
            raise error
        skipped.append(str(error))

    for folder, inside in _folders([path for path, named in found if not named]):
        try:
            if claim := ep_perf.read_folder(folder, [path for path in inside if path not in claimed]):
                readings.append((folder, files.as_source(folder), claim.results))
                claimed.update(claim.files)
                titles[formats.TABLES["ep_perf"]] += 1
        except InputError as error:
            skip(error)
            claimed.update(path for path in inside if path.parent == folder)

    unread = [file for file in found if file.path not in claimed]
    with progress(len(unread), "Reading", "file") as bar:
        done = tried = 0  # Files that failed as a batch are not tried so again.
        while done < len(unread):
            (path, named), taken = unread[done], 1
            try:
                with collect_notes() as heard:
                    title, reading = formats.read_file(file := File(path, files.read_bytes(path), options))
            except InputError as error:
                skip(error, named)
                if path.is_file() and not path.stat().st_size:
                    emptied.add(path.parent / path.suffix)
            else:
                if title == formats.TABLES["tables"] and done >= tried:
                    tried = done + len(alike := _alike(file, unread[done:]))
                    taken, reading, heard = _read_together(alike) or (1, reading, heard)
                pass_on(heard)
                readings.append((path, files.as_source(path), reading))
                titles[title] += taken
                if any(isinstance(text, Loss) for text, _ in heard):
                    cut.add(files.as_source(path))
            bar.update(taken)
            done += taken
    if titles:
        note("Read " + "; ".join(f"{count(number, 'file')} as {title}" for title, number in titles.items()) + ".")
    cut |= {source for path, source, _ in readings if path.parent / path.suffix in emptied}
    return _marked(collect(readings), cut), skipped


def _alike(first: File, found: list[files.Found]) -> list[File]:
    """The files from the `first` on that are small, plain CSV under its header."""
    header, alike = first.data.partition(b"\n")[0] + b"\n", []
    with suppress(InputError, OSError):
        for path, _ in found if len(found) > _FEW_FILES else ():
            data = path.read_bytes() if path.suffix == ".csv" and path.stat().st_size < _SMALL else b""
            is_plain = data.endswith(b"\n") and data.isascii() and b'"' not in data and data.count(b"\n") > 1
            if not (is_plain and data.startswith(header)):
                break
            alike.append(File(path, data, first.options))
    return alike


def _read_together(alike: list[File]) -> tuple[int, Reading, list[Note]] | None:
    """Their number, results and notes. None where anything is amiss: read alone, a fault gets its file and line."""
    with suppress(InputError), collect_notes() as heard:
        if len(alike) > _FEW_FILES:
            frame = read_alike(alike)
            return None if any(one.warning for one in heard) else (len(alike), frame, heard)
    return None


def _marked(results: pd.DataFrame, sources: set[str]) -> pd.DataFrame:
    """`results` with a word in the context of these sources, that part of their file or folder is gone."""
    if not sources:
        return results
    marked = map_text(results["context"], lambda text: encode_tags(decode_tags(text) | {CUT_SHORT: "true"}))
    return results.assign(context=marked.where(results["source"].isin(sources), results["context"]))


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
