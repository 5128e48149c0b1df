"""The page that lists the reports in a folder."""

import json
from collections import Counter
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from perfutils import files
from perfutils.notes import warn
from perfutils.runner.page import fill_page
from perfutils.words import count

_TONES = ["problem", "warning", "good", "info", "neutral"]


def write_index(
    folder: Path, order: list[str] | None = None, intro: str = "The worst findings first, and then the newest."
) -> Path:
    """Write `folder/index.html` for the reports one level down: the worst first, then by `order` or the newest."""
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
        reports.sort(key=lambda report: (not _failed(report), _TONES.index(_worst(report))))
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


def _failed(report: dict[str, Any]) -> bool:
    return bool(report["gate"]) and not report["gate"]["passed"]


def _worst(report: dict[str, Any]) -> str:
    tones = [finding["severity"] for finding in report["findings"]] + ["problem"] * _failed(report)
    tones += [verdict["severity"]] if (verdict := report.get("verdict")) else []
    return min(tones, key=_TONES.index, default="neutral")


def _card(report: dict[str, Any]) -> str:
    found = Counter(finding["severity"] for finding in report["findings"])
    tags = [f'<span class="tag {tone}">{count(found[tone], tone)}</span>' for tone in _TONES[:2] if found[tone]]
    tags += ['<span class="tag neutral">sample data</span>'] if report["sample_data"] else []
    if gate := report["gate"]:
        tone, word = ("good", "passed") if gate["passed"] else ("problem", "failed")
        tags.append(f'<span class="tag {tone}">gate {word}</span>')
    when = report["time"][:16].replace("T", " ")
    return (
        f'<a class="card {_worst(report)}" href="{quote(report["link"], errors="surrogateescape")}">'
        f"<h2>{escape(report.get('title', report['name']))}</h2><p>{escape(report['answer'])}</p>"
        f'<p class="caption">{escape(report["name"])} · {escape(when)} UTC {" ".join(tags)}</p></a>'
    )
