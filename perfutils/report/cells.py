"""What each cell of a notebook gave its report, so that a cell which runs again replaces its own part."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar

from IPython.core.getipython import get_ipython


class Cells:
    """Lists of items by kind, for each cell. Only an editor says which cell is running; elsewhere all are one cell."""

    _hooks: ClassVar[dict[str, Callable[[Any], None]]] = {}  # Those of the newest report, which alone follows cells.

    def __init__(self, before: Callable[[], None], after: Callable[[Any], None]) -> None:
        self.running: str | None = None
        self.current: dict[str, list[Any]] = defaultdict(list)
        self.parts: dict[str | None, dict[str, list[Any]]] = {None: self.current}
        self.changed = False

        def enter(cell: Any) -> None:
            if cell.cell_id:
                self.changed |= any(self.parts.get(cell.cell_id, {}).values())
                self.running = cell.cell_id
                self.current = self.parts[cell.cell_id] = defaultdict(list)
                before()

        if shell := get_ipython():
            for event, hook in {"pre_run_cell": enter, "post_run_cell": after}.items():
                if event in self._hooks:
                    shell.events.unregister(event, self._hooks[event])
                shell.events.register(event, hook)
                self._hooks[event] = hook

    def add(self, kind: str, items: list[Any]) -> None:
        self.current[kind] += items
        self.changed = True

    def all(self, kind: str) -> list[Any]:
        """The items of one kind, in the order in which their cells first ran."""
        return [item for part in self.parts.values() for item in part[kind]]

    def last(self, kind: str) -> Any:
        return next(reversed(self.all(kind)), "")
