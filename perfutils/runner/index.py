"""The page that lists the reports in a folder."""

import json
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from perfutils import files
from perfutils.notes import warn
from perfutils.runner.page import fill_page


def write_index(folder: Path, order: list[str] | None = None, intro: str = "Newest first.") -> Path:
    """Write `folder/index.html` for the reports one level down: newest first, or in the `order` of their names."""
    index = folder / "index.html"
    if index.exists() and not files.is_report(index):
        warn(f"{index} is a file of yours, so the list of reports was not written there.")
        return index
    listed = None
    while listed != (pages := sorted(folder.glob("[!.]*/*.html"))):  # Again, if another run ended meanwhile.
        listed = pages
        reports = sorted(filter(None, map(_read, pages)), key=lambda report: report["time"], reverse=True)
        if order:
            reports.sort(key=lambda report: order.index(report["name"]) if report["name"] in order else len(order))
        body = f"<h1>Reports</h1><p>{escape(intro)}</p>{''.join(map(_card, reports))}"
        with files.replacing(index) as temporary:
            temporary.write_text(fill_page("Reports", body, []), encoding="utf-8", errors="backslashreplace")
    return index


def _read(page: Path) -> dict[str, Any] | None:
    path = page.with_suffix(".json")
    with suppress(OSError, ValueError):
        if files.is_report(path):
            return {**json.loads(path.read_text(encoding="utf-8")), "link": f"{page.parent.name}/{page.name}"}
    return None


def _card(report: dict[str, Any]) -> str:
    tags = ['<span class="tag neutral">sample data</span>'] if report["sample_data"] else []
    if gate := report["gate"]:
        tone, word = ("good", "passed") if gate["passed"] else ("problem", "failed")
        tags.append(f'<span class="tag {tone}">gate {word}</span>')
    when = report["time"][:16].replace("T", " ")
    return (
        f'<a class="card" href="{quote(report["link"], errors="surrogateescape")}">'
        f"<h2>{escape(report.get('title', report['name']))}</h2><p>{escape(report['answer'])}</p>"
        f'<p class="caption">{escape(report["name"])} · {escape(when)} UTC {" ".join(tags)}</p></a>'
    )
