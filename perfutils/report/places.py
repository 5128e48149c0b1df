"""Where reports go, and the outline of their JSON summary. The runner and the notebook's `Report` share both."""

import itertools
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import perfutils
from perfutils.files import REPORT_MARK

NAME_VARIABLE = "PERFUTILS_REPORT_NAME"
"""The runner sets this to the notebook's file name, so that an edited copy's files are named after the copy."""


def reports_folder() -> Path:
    """`reports` here. JupyterLab runs a notebook inside `notebooks`, and then it is the one beside that folder."""
    return Path("..", "reports") if Path.cwd().name == "notebooks" else Path("reports")


def new_folder(name: str) -> Path:
    """Make `reports/<UTC time>-NAME`, numbered if another run took that name in the same second."""
    stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    for attempt in itertools.count(1):
        folder = reports_folder() / f"{stamp}{f'.{attempt}' if attempt > 1 else ''}-{name}"
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            if not folder.exists():
                raise
        else:
            break
    return folder


def empty_summary(name: str) -> dict[str, Any]:
    return {
        REPORT_MARK: 1,
        "name": name,
        "answer": "",
        "figures": {},
        "gate": None,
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
