"""The local store's Delta Lake log: which Parquet files make up the table, and how that changes in one step.

A commit is made against one version and becomes the next, or fails. So writers take turns without a lock, and
whatever a writer checked in its version still holds when its commit lands.
"""

import atexit
import json
import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction

from perfutils.errors import InputError
from perfutils.stores.local import parquet

FORMAT_VERSION = 1
FORMAT_PROPERTY = "perfutils.formatVersion"

_OWN_FILE = re.compile(r"after-(\d+)-[0-9a-f]{16}\.parquet")
_HARMLESS = re.compile(r"\..*|readme.*|lost\+found", re.IGNORECASE)
_MISREAD = re.compile(r"%[0-9A-Fa-f]{2}|[\\\x00-\x1f\x7f\ufffd]")

_stand_ins: dict[Path, Path] = {}


class Snapshot:
    """One version of the table. `parts` maps each partition's number to its files."""

    def __init__(self, folder: Path, table: DeltaTable) -> None:
        _check_format(folder, table)
        self.folder, self.version, self._table = folder, table.version(), table
        with suppress(FileNotFoundError):
            if (entry := _entry(folder, self.version)).stat().st_size == 0:
                raise InputError(
                    f"{entry}: is empty, as after a power cut or half a copy. Restore it, or else delete it."
                )
        self.parts: dict[int, list[Path]] = {}
        self.next_arrival = 0
        files = pa.table(table.get_add_actions(flatten=True)).to_pylist()
        for file in sorted(files, key=lambda file: file["partition.part"]):
            path = folder / unquote(file["path"])
            self.parts.setdefault(file["partition.part"], []).append(path)
            if (last := file.get("max.arrival")) is None:  # Another tool rewrote the file, and kept no statistics.
                last = parquet.scan([path])["arrival"][-1].as_py() if file["num_records"] != 0 else -1
            self.next_arrival = max(self.next_arrival, last + 1)

    @classmethod
    def load(cls, folder: Path) -> "Snapshot | None":
        """The newest version, or None where no table has been made."""
        if not (folder / "_delta_log").is_dir():
            return None
        for _ in range(3):  # A listing of the log can have gaps while others commit. Real damage lasts.
            with suppress(DeltaError, OSError):
                return cls(folder, DeltaTable(_address(folder)))
        has_rows = any(folder.glob("part=*/*.parquet"))
        with _explained(folder), nullcontext() if has_rows else suppress(TableNotFoundError):
            return cls(folder, DeltaTable(_address(folder)))
        return None

    @classmethod
    def create(cls, folder: Path) -> None:
        """Make an empty table, unless another writer gets there first."""
        folder.mkdir(parents=True, exist_ok=True)
        others = sorted(path.name for path in folder.iterdir() if not _HARMLESS.fullmatch(path.name))
        if others and not (folder / "_delta_log").is_dir():
            raise InputError(f"{folder}: is not a store, and holds {others[0]}. Name a new or empty folder.")
        (folder / "_delta_log").mkdir(exist_ok=True)
        with _explained(folder):
            try:
                DeltaTable.create(
                    _address(folder),
                    parquet.SCHEMA.append(pa.field("part", pa.int64(), nullable=False)),
                    partition_by=["part"],
                    name="perfutils",
                    description="Benchmark results, a row per sample.",
                    configuration={FORMAT_PROPERTY: str(FORMAT_VERSION), "delta.checkpointInterval": "25"},
                    raise_if_key_not_exists=False,
                    commit_properties=CommitProperties(max_commit_retries=0),
                )
            except (DeltaError, OSError):
                if not _entry(folder, 0).exists():
                    raise
            _flush(_entry(folder, 0), folder / "_delta_log", folder)

    def commit(self, rows: dict[int, pa.Table], replace: bool = False) -> bool:
        """Add rows to some parts, or replace those parts, as the next version. False if another writer made it."""
        paths = {part: Path(f"part={part}", f"after-{self.version}-{secrets.token_hex(8)}.parquet") for part in rows}
        entry = _entry(self.folder, self.version + 1)
        with _explained(self.folder):
            try:
                self._table.create_write_transaction(
                    [self._write(paths[part], part, table) for part, table in rows.items()],
                    "overwrite" if replace else "append",
                    self._table.schema(),
                    partition_by=["part"],
                    partition_filters=[("part", "in", [str(part) for part in rows])] if replace else None,
                    commit_properties=CommitProperties(max_commit_retries=0),
                )
            except BaseException as error:
                # Only the log can say whether the commit landed, since the checkpoint after it may be what failed.
                taken = entry.exists()
                landed = taken and next(iter(paths.values())).name.encode() in entry.read_bytes()
                if not landed:
                    _remove(*(self.folder / path for path in paths.values()))
                if not taken or not isinstance(error, DeltaError | OSError):
                    raise
                if not landed:
                    return False
        _flush(entry, entry.parent)
        return True

    def sweep(self) -> None:
        """Delete the files that compaction replaced, and those of writers that died.

        A file's name holds the version that it was written against. Once a later version exists without it,
        it can never join the table. So no clock is needed, and a copied store's file times do not matter.
        """
        live = {path for paths in self.parts.values() for path in paths}
        for path in set(self.folder.glob("part=*/after-*.parquet")) - live:
            if (own := _OWN_FILE.fullmatch(path.name)) and int(own[1]) < self.version:
                _remove(path)

    def _write(self, relative: Path, part: int, rows: pa.Table) -> AddAction:
        path = self.folder / relative
        path.parent.mkdir(exist_ok=True)
        parquet.write(rows, path)
        _flush(path.parent, self.folder)
        statistics = {
            "numRecords": len(rows),
            "minValues": {"arrival": rows["arrival"][0].as_py()},
            "maxValues": {"arrival": rows["arrival"][-1].as_py()},
            "nullCount": {"arrival": 0},
        }
        size, now = path.stat().st_size, time.time_ns() // 10**6
        return AddAction(relative.as_posix(), size, {"part": str(part)}, now, True, json.dumps(statistics))


def _check_format(folder: Path, table: DeltaTable) -> None:
    version = table.metadata().configuration.get(FORMAT_PROPERTY, "")
    if not version.isdecimal():
        raise InputError(f"{folder}: is a Delta Lake table, but not a perfutils store. Name another folder.")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{folder}: the store has format version {version}, which is newer than this perfutils "
            f"knows ({FORMAT_VERSION}). Upgrade perfutils."
        )
    if table.protocol().min_reader_version > 1:
        raise InputError(
            f"{folder}: another tool turned on a Delta Lake feature that perfutils cannot read, such as deletion "
            "vectors or column mapping. Drop the feature with that tool, or restore a copy."
        )


def _address(folder: Path) -> str:
    """The folder as deltalake wants it.

    It takes `a%20b` for `a b`, and would read the log of another store. It touches nothing but the log, so a
    folder with such a path gets a stand-in that links to its log.
    """
    real = folder.resolve()
    if not _MISREAD.search(os.fsencode(real.as_posix()).decode("utf-8", "replace")):
        return real.as_uri()
    if real not in _stand_ins or not _stand_ins[real].exists():
        stand_in = Path(tempfile.mkdtemp(prefix="perfutils-")).resolve()
        atexit.register(shutil.rmtree, stand_in, ignore_errors=True)
        with suppress(OSError):
            (stand_in / "_delta_log").symlink_to(real / "_delta_log", target_is_directory=True)
        if _MISREAD.search(stand_in.as_posix()) or not (stand_in / "_delta_log").is_symlink():
            raise InputError(f"{folder}: Delta Lake misreads a path with % or \\ in it. Keep the store elsewhere.")
        _stand_ins[real] = stand_in
    return _stand_ins[real].as_uri()


def _entry(folder: Path, version: int) -> Path:
    return folder / "_delta_log" / f"{version:020}.json"


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    """Turn deltalake's errors into the system error behind them, or else into a report of damage."""
    try:
        yield
    except (DeltaError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            error.filename = error.filename or str(folder)
            raise
        text = " ".join(re.sub(r"\x1b\[[0-9;]*m|↳", " ", str(error)).split())
        if (code := re.search(r"\(os error (\d+)\)", text)) and os.name == "posix":
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(folder)) from error
        raise InputError(
            f"{folder}: the store's log cannot be used ({text[:200]}). If the store was copied, copy all of it again."
        ) from error


def _flush(*paths: Path) -> None:
    """Put files and folders on the disk, so that a power cut does not undo them. Not every system can."""
    for path in paths:
        with suppress(OSError):
            handle = os.open(path, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)


def _remove(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):  # Windows keeps a file that a reader has open. A later sweep gets it.
            path.unlink()
