"""What commands print."""

import io
import shutil
import sys
import textwrap
from typing import TYPE_CHECKING, Any

from perfutils.errors import GATE_FAILED
from perfutils.notes import Note, warn
from perfutils.words import shorten, visible

if TYPE_CHECKING:
    from perfutils.runner.publish import Published

_MOST_FINDINGS = 12


def tolerate_any_text() -> None:
    """A terminal that is not UTF-8 shows an escape for a character that it lacks, instead of ending the command."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def complain(message: str) -> None:
    print(f"perfutils: {shorten(visible(message), 2000)}", file=sys.stderr)


class Warnings:
    """A listener that prints each distinct warning once."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, note: Note) -> None:
        if note.warning and note.text not in self._seen:
            self._seen.add(note.text)
            complain(f"warning: {note.text}")


def print_report(report: "Published") -> int:
    """A report's warnings, its summary and the path of its page. Returns the exit status that its gate calls for."""
    for text in report.summary.get("warnings", ()):
        warn(text)
    print_summary(report.summary)
    print(report.page)
    gate = report.summary.get("gate")
    return GATE_FAILED if gate and not gate["passed"] else 0


def print_summary(summary: dict[str, Any]) -> None:
    """A report's answer, its findings and its gate."""
    for text in summary.get("terminal", ()):
        print(visible(text), end="\n\n")
    if summary.get("answer"):
        print(wrap(summary["answer"]), end="\n\n")
    findings = summary.get("findings", [])
    for item in findings[:_MOST_FINDINGS]:
        step = item["next_step"] and f"Next: {item['next_step']}"
        text = " ".join(filter(None, [item["headline"], item["detail"], step]))
        print(wrap(f"[{item['severity']}] {text}", indent="  "))
    if findings:
        print(f"And {len(findings) - _MOST_FINDINGS:,} more in the report.\n" if len(findings) > _MOST_FINDINGS else "")
    if gate := summary.get("gate"):
        print(wrap(f"Gate {'passed' if gate['passed'] else 'FAILED'}. {gate['reason']}"), end="\n\n")


def wrap(text: str, indent: str = "") -> str:
    """Wrapped for a person; on one line for a log, where it can be searched."""
    text = " ".join(visible(text).splitlines())
    if not sys.stdout.isatty():
        return text
    width = min(shutil.get_terminal_size().columns, 120)
    return textwrap.fill(text, width, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)
