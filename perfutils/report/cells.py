"""What each cell of a notebook gave its report, so that a cell which runs again replaces its own part."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd
from IPython.core.getipython import get_ipython

from perfutils.notes import Note
from perfutils.report.finding import Finding


@dataclass
class Part:
    answers: list[str] = field(default_factory=list)
    figures: list[tuple[str, str]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    gates: list[tuple[bool, str]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    sheets: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    main_sheets: list[str] = field(default_factory=list)
    markdown: list[str] = field(default_factory=list)
    terminal: list[str] = field(default_factory=list)


class Cells:
    """A `Part` for each cell. Only an editor says which cell is running; elsewhere all share one part."""

    _following: ClassVar["Cells | None"] = None

    def __init__(self, on_rerun: Callable[[], None]) -> None:
        self.current = Part()
        self._parts: dict[str | None, Part] = {None: self.current}
        self._on_rerun = on_rerun
        if shell := get_ipython():
            if Cells._following:
                shell.events.unregister("pre_run_cell", Cells._following._enter)
            shell.events.register("pre_run_cell", self._enter)
            Cells._following = self

    def all(self, kind: str) -> list[Any]:
        """One field of every part, joined in the order in which the cells first ran."""
        return [item for part in self._parts.values() for item in getattr(part, kind)]

    def last(self, kind: str) -> str:
        """The last text in one field of the parts, or ""."""
        return next(reversed(self.all(kind)), "")

    def _enter(self, cell: Any) -> None:
        if cell.cell_id:
            if cell.cell_id in self._parts:
                self._on_rerun()
            self.current = self._parts[cell.cell_id] = Part()
