"""A report's summary as HTML and as Markdown: the answer, the findings, the notes and the provenance."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from perfutils.files import REPORT_MARK
from perfutils.report.tables import markdown, text
from perfutils.words import count, shorten

_SAMPLE = "This report shows sample data that comes with perfutils, not your own."
_OPEN_FINDINGS, _MOST_FINDINGS, _MOST_NOTES, _LONGEST = 8, 60, 50, 1500
_LONGEST_BANNER = 400
_LONGEST_MARKDOWN = 60_000  # A pull request comment holds 65,536 characters.
_ICONS = {"problem": "🔴", "warning": "🟠", "info": "🔵", "good": "🟢"}

Summary = Mapping[str, Any]


def opening_html(summary: Summary) -> str:
    """What a reader sees first."""
    parts = [f'<p class="banner neutral">{_SAMPLE}</p>'] if summary["sample_data"] else []
    if gate := summary["gate"]:
        tone, word = ("good", "passed") if gate["passed"] else ("problem", "failed")
        parts.append(f'<p class="banner {tone}"><strong>Gate {word}.</strong> {_text(gate["reason"])}</p>')
    elif verdict := summary["verdict"]:
        parts.append(f'<p class="banner {verdict["severity"]}"><strong>{_text(verdict["text"])}</strong></p>')
    if summary["answer"]:
        parts.append(f'<p class="answer">{_text(summary["answer"])}</p>')
    if summary["figures"]:
        tiles = (
            f"<div><dt>{_text(name)}</dt><dd{' class=long' if len(value) > 14 else ''}>{_text(value)}</dd></div>"
            for name, value in summary["figures"].items()
        )
        parts.append(f'<dl class="figures">{"".join(tiles)}</dl>')
    if warnings := summary["warnings"]:
        more = f' <a href="#notes">{count(len(warnings) - 1, "more warning")}</a> about the input.' * (
            len(warnings) > 1
        )
        parts.append(f'<p class="banner warning">{text(shorten(warnings[0], _LONGEST_BANNER))}{more}</p>')
    if findings := summary["findings"]:
        parts += ['<h2 id="findings">Findings</h2>', findings_html(findings[:_OPEN_FINDINGS])]
        if rest := findings[_OPEN_FINDINGS:]:
            folded = findings_html(findings[_OPEN_FINDINGS:_MOST_FINDINGS]) + _more(len(findings) - _MOST_FINDINGS)
            parts.append(f"<details><summary>{count(len(rest), 'more finding')}</summary>{folded}</details>")
    return "\n".join(parts)


def findings_html(findings: Iterable[Mapping[str, str]]) -> str:
    """Advice that repeats the last given is not spelled out again."""
    items, last = [], ""
    for item in findings:
        items.append({**item, "next_step": "The same."} if last and item["next_step"] == last else item)
        last = item["next_step"] or last
    return "\n".join(
        f'<div class="finding {item["severity"]}"><p><span class="tag">{item["severity"]}</span> '
        f"<strong>{_text(item['headline'])}</strong> {_text(item['detail'])}"
        + (f' <a href="{text(item["url"])}" rel="noreferrer">See the code</a>.</p>' if item.get("url") else "</p>")
        + (f'<p class="next"><b>Next:</b> {_text(item["next_step"])}</p>' if item["next_step"] else "")
        + "</div>"
        for item in items
    )


def appendix_html(summary: Summary) -> str:
    """Everything skipped, repaired or assumed, and then where the report came from."""
    parts = ['<h2 id="notes">Notes</h2>'] if summary["warnings"] or summary["notes"] else []
    for title, notes in (("Skipped or repaired", summary["warnings"]), ("Read or assumed", summary["notes"])):
        if notes:
            items = "".join(f"<li>{_text(note)}</li>" for note in notes[:_MOST_NOTES])
            parts.append(f'<h3>{title}</h3><ul class="notes">{items}</ul>{_more(len(notes) - _MOST_NOTES)}')
    rows = "".join(f"<dt>{text(name)}</dt><dd>{_text(value)}</dd>" for name, value in provenance(summary))
    return "\n".join([*parts, f'<h2 id="provenance">Provenance</h2><dl class="about">{rows}</dl>'])


def provenance(summary: Summary) -> list[tuple[str, str]]:
    """The parameters that have a value, then the version and the time."""
    rows = [
        (name, ", ".join(map(str, value)) if isinstance(value, list) else str(value))
        for name, value in summary["parameters"].items()
        if value not in (None, "", [], {})
    ]
    return [*rows, ("made by", f"perfutils {summary['version']}"), ("made at", summary["time"])]


def as_markdown(summary: Summary, tables: list[str]) -> str:
    """The summary for a pull request or a CI job's page."""
    parts = [f"<!-- {REPORT_MARK} -->", f"## perfutils {markdown(summary['name'])}"]
    if summary["sample_data"]:
        parts.append(f"> {_SAMPLE}")
    if gate := summary["gate"]:
        parts.append(
            f"{'✅ **Gate passed.**' if gate['passed'] else '❌ **Gate failed.**'} {_markdown(gate['reason'])}"
        )
    findings = [
        f"- {_ICONS[item['severity']]} **{_markdown(item['headline']).strip()}** {_markdown(item['detail'])}"
        + (f" [See the code]({quote(item['url'], safe='/:%')})." if item.get("url") else "")
        + (f" *Next:* {_markdown(item['next_step'])}" if item["next_step"] else "")
        for item in summary["findings"]
    ]
    warnings = [f"- ⚠️ {_markdown(warning)}" for warning in summary["warnings"]]
    parts += [_markdown(summary["answer"]), _first(findings, 15), *tables, _first(warnings, 5)]
    whole = "\n\n".join(filter(None, parts))
    if len(whole) > _LONGEST_MARKDOWN:
        whole = whole[:_LONGEST_MARKDOWN].rpartition("\n")[0] + "\n\nThe rest is in the full report."
    return whole + "\n"


def _first(lines: list[str], most: int) -> str:
    more = [f"- and {len(lines) - most:,} more in the full report"] if len(lines) > most else []
    return "\n".join(lines[:most] + more)


def _more(how_many: int) -> str:
    return f'<p class="caption">{how_many:,} more are in the workbook.</p>' if how_many > 0 else ""


def _text(value: str) -> str:
    return text(shorten(value, _LONGEST))


def _markdown(value: str) -> str:
    return markdown(shorten(value, _LONGEST))
