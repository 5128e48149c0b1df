"""An executed notebook as one HTML page that needs no network: the answer first, and no code."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from nbconvert.exporters.templateexporter import TemplateExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

_TEMPLATES = Path(__file__).parent / "templates"
_SHOWN = ["text/html", "image/svg+xml", "image/png", "image/jpeg", "text/markdown", "text/plain"]


def render_page(executed: Any, title: str, downloads: list[str]) -> str:
    """The page for a notebook. `downloads` names the files beside it."""
    cells = [cell for cell in executed.cells if "analyst" not in cell.metadata.get("tags", ())]
    cells = [_keeping(cell, "body") for cell in cells]
    opening = 1 if cells and cells[0].cell_type == "markdown" and cells[0].source.startswith("# ") else 0
    shown = nbformat.v4.new_notebook()
    shown.cells = [
        *cells[:opening],
        _last(executed, "top"),
        *_without_empty_sections(cells[opening:]),
        _last(executed, "end"),
    ]
    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    exporter = TemplateExporter(
        template_name="base",
        template_file="page.html.j2",
        extra_template_paths=[str(_TEMPLATES)],
        filters={"prose": _prose, "quote": quote, "bare_svg": _bare_svg, "pick": _pick},
        default_preprocessors=[],
    )
    resources = {
        "title": title,
        "untitled": not opening,
        "downloads": downloads,
        "style": (_TEMPLATES / "page.css").read_text(encoding="utf-8"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return exporter.from_notebook_node(shown, resources)[0]


def _last(executed: Any, place: str) -> Any:
    """A cell with the newest output for that place, since a report may have been saved more than once."""
    outputs = [output for cell in executed.cells for output in _keeping(cell, place).get("outputs", ())]
    return nbformat.v4.new_code_cell(outputs=outputs[-1:])


def _keeping(cell: Any, place: str) -> Any:
    """The cell with only the outputs that belong in that place. Warnings on stderr belong nowhere in the page."""
    if cell.cell_type != "code":
        return cell
    outputs = [
        output
        for output in cell.outputs
        if output.get("name") != "stderr"
        and output.get("metadata", {}).get("perfutils", {}).get("place", "body") == place
    ]
    return nbformat.NotebookNode({**cell, "outputs": outputs})


def _without_empty_sections(cells: list[Any]) -> list[Any]:
    """Leave out each section tagged `optional` whose cells show nothing."""
    levels = {
        index: len(heading[1])
        for index, cell in enumerate(cells)
        if cell.cell_type == "markdown" and (heading := re.match(r"(#+) ", cell.source))
    }
    dropped: set[int] = set()
    for start, cell in enumerate(cells):
        if cell.cell_type == "markdown" and "optional" in cell.metadata.get("tags", ()):
            later = [i for i in range(start + 1, len(cells)) if _closes(cells[i], i, start, levels)]
            end = min(later, default=len(cells))
            if not any(inner.get("outputs") for inner in cells[start:end]):
                dropped.update(range(start, end))
    return [cell for index, cell in enumerate(cells) if index not in dropped]


def _closes(cell: Any, index: int, start: int, levels: dict[int, int]) -> bool:
    """A heading's section ends at the next heading as high. Prose with no heading ends at the next prose."""
    return levels.get(index, 9) <= levels[start] if start in levels else cell.cell_type == "markdown"


def _prose(text: str, attachments: Any = None) -> str:
    renderer = IPythonRenderer(escape=False, exclude_anchor_links=True, attachments=attachments or {})
    return str(MarkdownWithMath(renderer=renderer).render(text))


def _pick(data: dict[str, Any]) -> str | None:
    return next((kind for kind in _SHOWN if kind in data), None)


def _bare_svg(svg: str) -> str:
    return svg[svg.find("<svg") :]
