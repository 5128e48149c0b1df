"""Where a table lies, a folder or a bucket: its address and options for deltalake, and what its errors mean."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileSelector

from perfutils.errors import InputError, ServiceError
from perfutils.files import locate
from perfutils.services.buckets import bucket_options, diagnose
from perfutils.services.redaction import redact
from perfutils.words import COLOR_CODES


class Storage:
    """A bucket. `name` is for messages, and `uri` and `options` are for deltalake."""

    def __init__(self, location: str) -> None:
        self.options: dict[str, str] | None = bucket_options(location)
        self.name = self.uri = location

    @cached_property
    def files(self) -> DeltaStorageHandler:
        return DeltaStorageHandler(self.uri, self.options)

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError), self.files.open_input_file(path) as file:
            return file.read()
        return None

    def write(self, path: str, data: bytes) -> None:
        stream: Any = self.files._handler.open_output_stream(path)  # Its public wrapper fails under pyarrow 27.
        stream.write(data)
        stream.close()

    def sizes(self, folder: str) -> dict[str, int | None]:
        """What is in a folder of the table. A folder's own size is None."""
        return {file.base_name: file.size for file in self.files.get_file_info_selector(FileSelector(folder, True))}

    def prepare(self, *folders: str) -> bool:
        """Make these folders of the table, where storage has folders. False if it is plain that there is no table."""
        return True

    def flush(self, entry: str) -> None:
        """See that a log entry and the files that it adds outlast a power cut."""

    def damaged(self, cause: str) -> InputError:
        return InputError(f"{self.name}: the store is damaged ({cause}). Restore it, or copy all of it again.")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn deltalake's errors, which have no common class, into ours. None is chained: it may hold a secret."""
        try:
            yield
        except (InputError, ServiceError, MemoryError, TypeError, LookupError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise self._diagnose(" ".join(COLOR_CODES.sub(" ", str(error)).replace("↳", " ").split())) from None

    def _diagnose(self, text: str) -> Exception:
        if self.options is not None and (refusal := diagnose(self.name, text)):
            return refusal
        if (code := re.search(r"(?:os error|Os \{ code:) (\d+)", text)) and code[1] != "2" and os.name == "posix":
            return OSError(int(code[1]), os.strerror(int(code[1])), self.name)  # 2, a missing file, is damage.
        if "Failed to commit" in text:
            return ServiceError(f"{self.name}: the commit was refused ({redact(text)}). Try again.")
        if re.search(r"(?i)failed validation|invariant|constraint|feature", text):
            return InputError(f"{self.name}: a setting of the table forbids this ({redact(text)}). Change it.")
        return self.damaged(redact(text))


class Folder(Storage):
    """deltalake takes `a%20b` for `a b` and fails on `[a]`, so such a folder is reached through another, of links."""

    def __init__(self, location: str) -> None:
        self._folder = locate(location).resolve()
        if self._folder.is_file():
            raise InputError(f"{location}: is a file, and a store is a folder. Name a folder.")
        misread = re.search(r"%[0-9A-Fa-f]{2}|[][|^\\\x00-\x1f\x7f\ud800-\udfff]", self._folder.as_posix())
        self._links = tempfile.TemporaryDirectory() if misread else None
        self.name, self.options = location, None
        self.uri = (Path(self._links.name) if self._links else self._folder).as_uri()

    def prepare(self, *folders: str) -> bool:
        for name in folders:
            (self._folder / name).mkdir(parents=True, exist_ok=True)
        if self._links and self._folder.is_dir():
            for path in self._folder.iterdir():
                with suppress(FileExistsError):
                    Path(self._links.name, path.name).symlink_to(path, path.is_dir())
        return self._folder.is_dir()

    def flush(self, entry: str) -> None:
        actions = map(json.loads, (self._folder / entry).read_bytes().splitlines())
        for path in [*(self._folder / one["add"]["path"] for one in actions if "add" in one), self._folder / entry]:
            for each in (path, path.parent, self._folder):
                with suppress(OSError):  # Not every system can.
                    handle = os.open(each, os.O_RDONLY)
                    try:
                        os.fsync(handle)
                    finally:
                        os.close(handle)
