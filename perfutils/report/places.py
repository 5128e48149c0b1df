"""Where reports go, what they may replace there, and their summary's outline. The runner and `Report` share these."""

import itertools
import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import perfutils
from perfutils.errors import InputError
from perfutils.files import REPORT_MARK, is_report

SAVED, RENDERED = (".xlsx", ".md", ".json"), (".ipynb", ".html")  # By the notebook, and by the runner.
NAME_VARIABLE = "PERFUTILS_REPORT_NAME"
"""The runner sets this to the notebook's file name, so that an edited copy's files are named after the copy."""


def reports_folder() -> Path:
    """`reports` here. JupyterLab runs a notebook inside `notebooks`, and then it is the one beside that folder."""
    return Path("..", "reports") if Path.cwd().name == "notebooks" else Path("reports")


def new_folder(name: str) -> Path:
    """Make `reports/<UTC time>-NAME`, numbered if another run took that name in the same second."""
    stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    reports_folder().mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        folder = reports_folder() / f"{stamp}{f'.{attempt}' if attempt > 1 else ''}-{name}"
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def check_free(folder: Path, name: str, suffixes: tuple[str, ...] = SAVED + RENDERED) -> None:
    """Refuse a folder in which the report `name` would replace a file that perfutils did not write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and --output-dir needs a folder.")
    for path in (folder / f"{name}{suffix}" for suffix in suffixes):
        if path.exists() and not is_report(path):
            raise InputError(f"{path}: is a file of yours that the report would replace. Name another --output-dir.")


def earlier_files(folder: Path, name: str) -> list[Path]:
    """The page, notebook and extra files of an earlier report of this name. None may stay beside newer data."""
    paths = [path for suffix in RENDERED if is_report(path := folder / f"{name}{suffix}")]
    with suppress(OSError, ValueError, KeyError):
        paths += [folder / file for file in json.loads((folder / f"{name}.json").read_bytes())["files"]]
    return [path for path in paths if path.resolve().is_relative_to(folder.resolve())]


def as_data(value: Any) -> str:
    """JSON inside a page, for its script to read. No text in it can end the element."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    return f'<script type="application/json">{text}</script>'


def empty_summary(name: str) -> dict[str, Any]:
    return {
        REPORT_MARK: 1,
        "name": name,
        "answer": "",
        "figures": {},
        "gate": None,
        "verdict": None,
        "findings": [],
        "warnings": [],
        "notes": [],
        "terminal": [],
        "table": [],
        "sample_data": False,
        "parameters": {},
        "version": perfutils.__version__,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
    }
