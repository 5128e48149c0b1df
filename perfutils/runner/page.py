"""An executed notebook as one HTML page that needs no network: the answer first, and no code."""

import base64
import hashlib
import re
from html import escape
from pathlib import Path
from typing import Any

import jinja2
from nbconvert.filters import strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from perfutils.report.places import as_data

_TEMPLATES = Path(__file__).parent / "templates"
_LARGEST_PAGE = 4_800_000  # Bytes, without the style and the script.


def render_page(executed: Any, title: str, downloads: list[str], listed: bool = False) -> str:
    """The page for a notebook. `downloads` names the files beside it, and `listed` links it to an index."""
    cells = _without_empty_sections([cell for cell in executed.cells if "analyst" not in _tags(cell)])
    body = [
        _prose(cell.source, cell.get("attachments"))
        if cell.cell_type == "markdown"
        else "\n".join(map(_output, _outputs([cell], "body")))
        for cell in cells
    ]
    titled = cells and cells[0].cell_type == "markdown" and cells[0].source.startswith("# ")
    heading = body.pop(0) if titled else f"<h1>{escape(title)}</h1>"
    # The newest of each, since a report may have been saved more than once.
    top, end = ("".join(map(_output, _outputs(executed.cells, place)[-1:])) for place in ("top", "end"))
    page = "\n".join([heading, top, *body, end])
    return fill_page(title, _with_rows(page, [_ours(output) for output in _outputs(cells, "body")]), downloads, listed)


def _with_rows(page: str, outputs: list[dict[str, Any]]) -> str:
    """Put each table's further rows in its slot. The small tables are served first, and the rest share what is left."""
    tables = {ours["slot"]: ours["more"] for ours in outputs if "more" in ours}
    room, sizes = _LARGEST_PAGE - len(page.encode(errors="replace")), {key: len(as_data(tables[key])) for key in tables}
    for left, slot in zip(range(len(tables), 0, -1), sorted(tables, key=sizes.__getitem__), strict=True):
        more = tables[slot]
        while len(data := as_data(more)) > room / left and more["rows"]:
            more = {**more, "rows": more["rows"][: int(0.95 * len(more["rows"]) * max(room, 0) / left / len(data))]}
        page, room = page.replace(f"<!--{slot}-->", f'<div class="rows">{data}</div>'), room - len(data)
    return page


def fill_page(title: str, body: str, downloads: list[str], listed: bool = False) -> str:
    """The HTML `body` in the frame that all pages share. Only the dashboard may load files, and only its own."""

    def read(*names: str) -> str:
        return "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in names)

    loads = '<div id="explorer">' in body
    script = read("page.js", "tables.js", "charts.js", *["explorer.js"] * loads)
    kinds = {".xlsx": "Excel workbook", ".ipynb": "Notebook", ".md": "Markdown", ".json": "JSON"}
    own = {
        f"{Path(name).stem}{end}": text for name in downloads if name.endswith(".ipynb") for end, text in kinds.items()
    }
    return jinja2.Template(read("page.html.j2")).render(
        title=title,
        body=body,
        downloads=[(name, own.get(name, name)) for name in dict.fromkeys([*own, *downloads]) if name in downloads],
        listed=listed,
        loads=loads,
        style=read("page.css", *["explorer.css"] * loads),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _outputs(cells: list[Any], place: str) -> list[Any]:
    """The outputs that belong in that place. Warnings on stderr belong nowhere in the page."""
    outputs = [output for cell in cells for output in cell.get("outputs", ()) if output.get("name") != "stderr"]
    return [output for output in outputs if _ours(output).get("place", "body") == place]


def _output(output: Any) -> str:
    data = output.get("data", {})
    plain = data.get("text/plain") or output.get("text") or output.get("evalue", "")
    alt = escape(_ours(output).get("alt") or plain or "Chart")
    if html := data.get("text/html"):
        slot = f"<!--{_ours(output)['slot']}-->" if "more" in _ours(output) else ""
        return html + slot if _ours(output) else f'<div class="scroll">{html}</div>'
    marks = as_data(_ours(output)["marks"]) if _ours(output).get("marks") else ""
    if svg := data.get("image/svg+xml"):
        return f'<div class="chart" role="img" aria-label="{alt}">{svg[svg.find("<svg") :]}{marks}</div>'
    if kind := next((kind for kind in ("image/png", "image/jpeg") if kind in data), None):
        return (
            f'<div class="chart"><img alt="{alt}" src="data:{kind};base64,{escape(data[kind].strip())}">{marks}</div>'
        )
    if "text/markdown" in data:
        return _prose(data["text/markdown"])
    return plain and f"<pre>{escape(strip_ansi(plain))}</pre>"


def _without_empty_sections(cells: list[Any]) -> list[Any]:
    """Leave out each section tagged `optional` whose cells show nothing.

    A heading's section ends at the next heading as high. Prose with no heading ends at the next prose.
    """
    depths = {
        at: len(heading[1]) if (heading := re.match(r"(#+) ", cell.source)) else 9
        for at, cell in enumerate(cells)
        if cell.cell_type == "markdown"
    }
    dropped: set[int] = set()
    for start, depth in depths.items():
        end = min((at for at in depths if at > start and depths[at] <= depth), default=len(cells))
        if "optional" in _tags(cells[start]) and not _outputs(cells[start:end], "body"):
            dropped.update(range(start, end))
    return [cell for at, cell in enumerate(cells) if at not in dropped]


def _prose(text: str, attachments: Any = None) -> str:
    renderer = IPythonRenderer(escape=False, exclude_anchor_links=True, attachments=attachments or {})
    return f'<div class="prose">{MarkdownWithMath(renderer=renderer).render(text)}</div>'


def _tags(cell: Any) -> list[str]:
    return cell.metadata.get("tags", [])


def _ours(output: Any) -> dict[str, Any]:
    return output.get("metadata", {}).get("perfutils", {})
