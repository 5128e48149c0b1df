"""Finding, opening and replacing files, the same way for every reader and writer."""

import errno
import glob
import gzip
import io
import os
import re
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from perfutils import samples
from perfutils.errors import InputError
from perfutils.notes import note, warn
from perfutils.words import natural_order

MAX_BYTES = 1 << 30
_SPLIT = "Split it into smaller files."
MAX_DEPTH = 200
REPORT_MARK = "perfutils-report"
"""Stands near the start of every report file, and in a workbook's properties."""

Source = str | os.PathLike[str]

_GZIP = b"\x1f\x8b"
_REPORT_SUFFIXES = {".html", ".ipynb", ".json", ".md"}


class Found(NamedTuple):
    path: Path
    named: bool  # False for a file that was found in a folder or by a glob.


def locate(source: Source) -> Path:
    """The path for `source`, which may be `sample:NAME` or start with `~`."""
    text = os.fspath(source)
    if not text:
        raise InputError("an input's path is empty. If it comes from a variable, check that the variable is set.")
    if text.startswith(samples.PREFIX):
        return samples.find(text)
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises on a name such as ~$book.xlsx)


def as_source(path: Path) -> str:
    """The path as text that any table, report or store can hold."""
    return samples.by_name(str(path)).encode("utf-8", "replace").decode()


def expand(*sources: Source | Iterable[Source]) -> list[Found]:
    """Each file of `sources` (files, folders, globs, or lists of them) once, by name, and run2 before run10.

    In folders and globs, hidden files, Excel's lock files and perfutils' own reports are passed over.
    """
    found: dict[str, Found] = {}
    for source in flatten(sources):
        path = locate(source)
        if os.path.isdir(path):  # noqa: PTH112 (false, not an error, for a name that is too long)
            files = _without_reports(_walk(path), source)
        elif os.path.exists(path):  # noqa: PTH110
            found[os.path.abspath(path)] = Found(path, named=True)  # noqa: PTH100
            continue
        elif matches := sorted(glob.glob(str(path), recursive=True), key=natural_order):  # noqa: PTH207 (patterns may be absolute)
            files = _without_reports((file for match in matches for file in _walk(Path(match))), source)
        else:
            cause = "no file matches this pattern" if re.search(r"[*?]", str(path)) else "no such file or folder"
            where = "" if path.is_absolute() else f", which starts from {Path.cwd()}"
            raise InputError(f"{source}: {cause}. Check the path{where}.")
        for file in files:
            found.setdefault(os.path.abspath(file), Found(file, named=False))  # noqa: PTH100
    return list(found.values())


def flatten(sources: Iterable[Source | Iterable[Source]]) -> list[Source]:
    """One list from a mix of paths and lists of paths."""
    return [one for item in sources for one in ([item] if isinstance(item, str | os.PathLike) else item)]


def _walk(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if not path.is_dir():
        if not path.name.startswith("~$"):
            yield path
        return
    if (real := path.resolve()) in above:
        return
    try:
        entries = sorted(os.scandir(path), key=lambda entry: natural_order(entry.name))
    except OSError as error:
        warn(f"Skipped the folder {path}: {_cause(error)}.")
        return
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name == "__MACOSX":
            continue
        if entry.is_file():
            yield path / entry.name
        elif entry.is_dir():
            yield from _walk(path / entry.name, above | {real})
        else:
            warn(f"Skipped {path / entry.name}: it is a broken link, or not an ordinary file.")


def _without_reports(paths: Iterable[Path], source: Source) -> list[Path]:
    listed = list(paths)
    kept = [path for path in listed if not is_report(path)]
    if not kept:
        holds = "only perfutils' own reports" if listed else "no files"
        raise InputError(f"{source}: holds {holds}. Name the files that the benchmark or profiler wrote.")
    if len(kept) < len(listed):
        note(f"In {source}, passed over {len(listed) - len(kept)} of perfutils' own report files.")
    return kept


def is_report(path: Path) -> bool:
    """Whether perfutils wrote this file as part of a report."""
    with suppress(OSError, KeyError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError):
        suffix = path.suffix
        if suffix == ".xlsx":
            with zipfile.ZipFile(path) as book, book.open("docProps/core.xml") as properties:
                return REPORT_MARK.encode() in properties.read(4096)
        if suffix in _REPORT_SUFFIXES:
            with path.open("rb", buffering=0) as file:
                return re.search(rb'(?:"|<!-- )perfutils-report(?:":| -->)', file.read(64)) is not None
    return False


class _Gunzip(io.RawIOBase):
    """Decompresses a stream. A cut stream ends early with a warning, so that its whole part can be used."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._gzip, self._ended = file, path, gzip.GzipFile(fileobj=file), False

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self._ended else self._gzip.readinto1(buffer)
        except EOFError:
            self._ended = True
            warn(f"{self._path}: the gzip stream is cut short, so the end of the file is missing.")
            return 0
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self._path}: the gzip data is damaged ({error}). Copy the file again.") from error

    def close(self) -> None:
        self._file.close()
        super().close()


def open_binary(path: Source) -> BinaryIO:
    """Open a file to read bytes, decompressing it if it holds gzip data (and then it is not seekable)."""
    path = locate(path)
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {_cause(error)}. Check the path and its permissions.") from error
    return io.BufferedReader(_Gunzip(file, path), 1 << 20) if file.peek(2)[:2] == _GZIP else file


def read_bytes(path: Source) -> bytes:
    """The whole content of a result file, decompressed. Empty and oversized files are refused."""
    with open_binary(path) as file:
        if file.seekable():
            check_size(os.fstat(file.fileno()).st_size, path)
            data = file.read()
        else:
            data = read_limited(iter(lambda: file.read(1 << 22), b""), path)
    if not data or data.isspace():
        raise InputError(f"{path}: the file is empty. Check that the program that writes it ran to its end.")
    return data


def read_limited(chunks: Iterable[bytes], place: Source, advice: str = _SPLIT) -> bytes:
    """Join `chunks`, stopping as soon as they pass the size limit."""
    whole = io.BytesIO()
    for chunk in chunks:
        check_size(whole.tell() + len(chunk), place, advice)
        whole.write(chunk)
    return whole.getvalue()


def check_size(size: int, place: Source, advice: str = _SPLIT) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{place}: is over the limit of 1 GiB once decompressed. {advice}")


def decode(data: bytes) -> str:
    """Text from bytes: as a byte order mark says, else UTF-8, else Windows-1252."""
    from bs4.dammit import UnicodeDammit

    # Latin-1 takes the five bytes that Windows-1252 lacks, so the library never goes on to guess.
    return (data and UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup) or ""


_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def check_depth(data: bytes | str, place: Source) -> None:
    """Refuse JSON that is nested too deep for a parser's stack, without parsing it."""
    raw = data.encode("utf-8", "replace") if isinstance(data, str) else bytes(data)
    if raw.count(b"[") + raw.count(b"{") <= MAX_DEPTH:
        return
    marks = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    depths = accumulate(1 if mark in b"[{" else -1 for mark in b"".join(marks.split(b'"')[::2]))
    if any(depth > MAX_DEPTH for depth in depths):
        raise InputError(f"{place}: its JSON is nested deeper than the limit of {MAX_DEPTH} levels.")


@contextmanager
def replacing(path: Source) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block ends well. A failure leaves `path` as it was."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target}: is a folder, and a file is to be written there. Name a file.")
    if target.exists() and not target.is_file():  # A device or a pipe, such as /dev/stdout.
        yield target
        return
    if target.is_symlink():
        target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        yield temporary
        temporary.replace(target)
    except OSError as error:
        if error.errno and (error.filename is None or str(temporary) in (error.filename, error.filename2)):
            error.filename, error.filename2 = str(target), None
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def require_space(*folders: Source) -> None:
    """Raise the error of a full disk. A child process that met one reports it in words of its own, or not at all."""
    for folder in folders:
        if shutil.disk_usage(folder).free < 1 << 16:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
