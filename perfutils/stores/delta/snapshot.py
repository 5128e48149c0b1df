"""One version of the table, with its log checked for damage, and the changes that can follow it."""

import json
import re
from collections import Counter
from contextlib import suppress

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, TableNotFoundError

from perfutils.errors import InputError
from perfutils.stores.delta.rows import SCHEMA, Selection, scan
from perfutils.stores.delta.storage import Storage

FORMAT_VERSION, FORMAT_PROPERTY = 1, "perfutils.formatVersion"
LOOSE_FILES = 10  # The newest part is compacted when it has more files than this, and any other part into one file.
ACKNOWLEDGED = "_delta_log/_perfutils_acknowledged"  # A version that an import made. The log must reach that far.

# deltalake writes no page checksums, but gzip has its own. Small row groups let a filter skip most of a file.
_WRITING = WriterProperties(compression="GZIP", compression_level=1, max_row_group_size=16_384)
# With no retries a commit becomes the next version or fails, so what a writer checked still holds when it lands.
_NEXT_VERSION_ONLY = CommitProperties(max_commit_retries=0)
_HARMLESS = re.compile(r"\..*|_delta_log|readme.*|lost\+found", re.IGNORECASE)


class Snapshot:
    def __init__(self, storage: Storage) -> None:
        acknowledged = int(storage.read(ACKNOWLEDGED) or 0)
        self.storage, self.table = storage, DeltaTable(storage.uri, storage_options=storage.options)
        self.version = self.table.version()
        written = self.table.metadata().configuration.get(FORMAT_PROPERTY, "")
        if not written.isdecimal():
            raise InputError(f"{storage.name}: is a Delta Lake table, but not a perfutils store. Name another folder.")
        if int(written) > FORMAT_VERSION:
            raise InputError(f"{storage.name}: the store has the newer format version {written}. Upgrade perfutils.")
        if self.version < acknowledged:
            raise storage.damaged(f"{_entry(acknowledged)} is missing, though {ACKNOWLEDGED} names it")
        checkpoint = json.loads(storage.read("_delta_log/_last_checkpoint") or "{}").get("version", -1)
        self._newest_entry = storage.read(_entry(self.version))
        for version in range(self.version, checkpoint, -1):  # deltalake takes an entry that lacks lines as it is.
            if (entry := self._newest_entry if version == self.version else storage.read(_entry(version))) is None:
                break  # It expired, behind a checkpoint. deltalake refuses any other gap.
            if not _is_whole(entry):
                raise storage.damaged(f"{_entry(version)} is {'incomplete' if entry else 'empty'}")
        if storage.options is None:  # In a bucket the listing would grow with the imports, so it waits for compaction.
            self._check_old_entries()

    def _check_old_entries(self) -> None:
        """A checkpoint that another program made over an emptied entry lacks that entry's files."""
        for name, size in self.storage.sizes("_delta_log").items():
            if size == 0 and name.endswith(".json"):
                raise self.storage.damaged(f"_delta_log/{name} is empty")

    @classmethod
    def load(cls, storage: Storage, attempts: int = 3) -> "Snapshot | None":
        """The newest version, or None where no table has been made."""
        try:
            with storage.explained():
                if not storage.prepare():
                    return None
                with suppress(TableNotFoundError):
                    return cls(storage)
                if any(name.startswith("part=") for name in storage.sizes("")):
                    raise storage.damaged("it has data files, but no log")
                return None
        except InputError:  # A listing of the log can have gaps while others commit. Real damage lasts.
            if attempts == 1:
                raise
        return cls.load(storage, attempts - 1)

    @classmethod
    def create(cls, storage: Storage) -> "Snapshot":
        """Make an empty table. This fails if another writer gets there first."""
        if storage.prepare() and (others := [name for name in storage.sizes("") if not _HARMLESS.fullmatch(name)]):
            raise InputError(f"{storage.name}: is not a store, and holds {min(others)}. Name a new or empty folder.")
        storage.prepare("_delta_log")
        statistics = {"delta.dataSkippingStatsColumns": "benchmark,run,commit,time,arrival"}
        DeltaTable.create(
            storage.uri,
            SCHEMA,
            partition_by=["part"],
            name="perfutils",
            configuration={FORMAT_PROPERTY: str(FORMAT_VERSION), **statistics},
            storage_options=storage.options,
            commit_properties=_NEXT_VERSION_ONLY,
            raise_if_key_not_exists=False,
        )
        storage.flush(_entry(0))
        return cls(storage)

    def is_newest(self) -> bool:
        """Whether the log still ends with the same entry. This is far quicker than loading it again."""
        with self.storage.explained():
            newest, following = (self.storage.read(_entry(self.version + step)) for step in (0, 1))
        return newest is not None and newest == self._newest_entry and following is None

    def files_by_part(self) -> Counter[int]:
        return Counter(int(re.findall(r"part=(\d+)/", uri)[-1]) for uri in self.table.file_uris())

    def fragmented_parts(self) -> list[str]:
        files = self.files_by_part()
        return [str(part) for part in sorted(files) if files[part] > (LOOSE_FILES if part == max(files) else 1)]

    def next_arrival(self) -> int:
        files = pa.table(self.table.get_add_actions(flatten=True))
        if "max.arrival" in files.column_names and not files["max.arrival"].null_count:
            return max(files["max.arrival"].to_pylist(), default=-1) + 1
        newest = Selection({}, part=max(self.files_by_part(), default=0))  # Another tool kept no statistics.
        return int(scan(self.table, newest, ["arrival"])["arrival"].to_numpy().max(initial=-1)) + 1

    def append(self, rows: pa.Table) -> None:
        """Commit these rows as the next version. Columns that a user added to the table are left null."""
        for column in pa.schema(self.table.schema().to_arrow()):
            if column.name not in rows.column_names:
                rows = rows.append_column(column.name, pa.nulls(len(rows), column.type))
        self.storage.prepare(*(f"part={part}" for part in rows["part"].unique()))
        write_deltalake(
            self.table,
            rows,
            mode="append",
            writer_properties=_WRITING,
            commit_properties=_NEXT_VERSION_ONLY,
            post_commithook_properties=PostCommitHookProperties(cleanup_expired_logs=False),  # Left to compaction.
        )
        self.storage.flush(_entry(self.version + 1))
        self.storage.write(ACKNOWLEDGED, b"%d" % (self.version + 1))

    def compact(self) -> None:
        """Rewrite up to two parts in order of benchmark, checkpoint, and delete the files whose retention is over."""
        if not (parts := self.fragmented_parts()[:2]):
            return
        self._check_old_entries()
        with suppress(CommitFailedError):  # Another writer has just compacted them.
            self.table.optimize.z_order(["benchmark"], [("part", "in", parts)], writer_properties=_WRITING)
            self.storage.flush(_entry(self.table.version()))
            self._vacuum()
            self.table.create_checkpoint()

    def _vacuum(self) -> None:
        """deltalake says what has expired. It would also take a README, or a store in a subfolder, so we delete."""
        if expired := set(self.table.vacuum(dry_run=True, full=True)):
            # However short the retention, a file that another writer is about to commit must stay.
            expired &= {*self.table.vacuum(), *self.table.vacuum(24, enforce_retention_duration=False, full=True)}
        expired = {path for path in expired if re.fullmatch(r"(part=\d+|_change_data/.*)/[^/]+\.parquet", path)}
        if expired and (missing := self.table.repair(dry_run=True)["files_removed"]):
            raise self.storage.damaged(f"{missing[0]} is missing")
        for path in expired:
            with suppress(FileNotFoundError):
                self.storage.files.delete_file(path)


def _entry(version: int) -> str:
    return f"_delta_log/{version:020}.json"


def _is_whole(entry: bytes) -> bool:
    """Whether a log entry describes its commit, and adds and removes as many files as that description says."""
    actions = [json.loads(line) for line in entry.splitlines() if line.strip()]
    found = Counter(kind for action in actions for kind in action)
    if not (info := next((action["commitInfo"] for action in actions if "commitInfo" in action), None)):
        return False
    counts = info.get("operationMetrics") or {}
    uncounted_write = info.get("operation") == "WRITE" and not counts  # As the first release of perfutils wrote them.
    replaces = uncounted_write and info.get("operationParameters", {}).get("mode") == "Overwrite"
    added = counts.get("num_added_files", counts.get("numFilesAdded", uncounted_write))
    removed = counts.get("num_removed_files", counts.get("numFilesRemoved", replaces))
    return found["add"] >= int(added) and found["remove"] >= int(removed)
