"""The `Report`: a notebook shows things through it, and it saves them as a workbook and summaries."""

import json
import os
import re
import secrets
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import display

from perfutils import files, notes, samples
from perfutils.report import places, summary, tables
from perfutils.report.cells import Cells
from perfutils.report.finding import SEVERITIES, Finding, Severity
from perfutils.report.provenance import notebook_parameters
from perfutils.words import count

_PAGE_BUDGET = 4_000_000  # Characters of charts and tables, which keeps a page under 5 MB.
_MOST_ROWS = 30_000  # Of one table, that the page can sort and filter.


class Report:
    """Collects what a notebook finds. Make it before reading any input, so that it hears what was skipped or assumed.

    In the HTML page the answer, the figures and the findings move to the top, wherever the notebook gives them.
    In JupyterLab, running a cell again replaces all that it gave.
    """

    def __init__(self, name: str, output_dir: files.Source | None = None) -> None:
        self.name = os.environ.get(places.NAME_VARIABLE, name)
        self._has_page = places.NAME_VARIABLE in os.environ  # The runner makes a page of what is shown.
        self._output_dir = files.locate(output_dir) if output_dir else None
        if self._output_dir:
            places.check_free(self._output_dir, self.name, places.SAVED)
        self._cells = Cells(self._before_cell, self._after_cell)
        self._parameters = notebook_parameters()
        self._sizes: dict[str, int] = {}
        self._saved: set[str | None] = set()  # The cells that had run at the first `save`.
        notes.listen(self._hear)
        pd.set_option("display.max_colwidth", None)
        if not self._has_page and get_ipython():
            style = Path(__file__).with_name("lab.css").read_text(encoding="utf-8")
            _show(f"<style>{style}</style>", "", place="notebook")

    @cached_property
    def folder(self) -> Path:
        """Where the report's files go. Write any files of your own here too."""
        folder = self._output_dir or places.new_folder(self.name)
        folder.mkdir(parents=True, exist_ok=True)
        self._clear(folder)
        return folder

    @property
    def warnings(self) -> list[str]:
        """Everything skipped, repaired or lost so far."""
        return [note.text for note in self._notes if note.warning]

    def answer(self, text: str) -> None:
        """Give the answer to the notebook's question: a few plain sentences with numbers."""
        self._add(answers=[text])
        _show(f"<p><strong>{tables.text(text)}</strong></p>", text, place="notebook")

    def verdict(self, severity: Severity, text: str) -> None:
        """Give the answer in a few words, as a banner. A gate's banner takes its place."""
        self._add(verdicts=[{"severity": Finding(severity, text).severity, "text": text}])

    def figures(self, values: Mapping[str, object]) -> None:
        """Give a few headline numbers, such as `{"Median run": "12.3 ms"}`."""
        self._add(figures=[(str(name), str(value)) for name, value in values.items()])

    def findings(self, *found: Finding | Iterable[Finding]) -> None:
        """Add findings, or lists of them. They are shown worst first, and in the order given among equals."""
        new = [one for item in found for one in ([item] if isinstance(item, Finding) else item)]
        self._add(findings=new)
        if new:
            headlines = "\n".join(finding.headline for finding in new[:20])
            _show(summary.findings_html(map(asdict, new[:20])), headlines, place="notebook")

    def text(self, text: str) -> None:
        """Show a paragraph of plain text."""
        if text:
            _show(f'<p class="text">{tables.text(text)}</p>', text)

    def chart(self, figure: Any, title: str, alt: str | None = None) -> None:
        """Show a matplotlib figure, or that of a pandas plot. `alt` describes it to those who cannot see it."""
        if figure is None:
            return
        from perfutils.report.charts.canvas import as_image
        from perfutils.report.charts.marks import marks_of

        kind, image = as_image(drawn := np.ravel(figure)[0].figure)
        _show(f'<h3 id="{_anchor(title)}">{tables.text(title)}</h3>', title)
        if self._fits(f"chart {title}", image):
            marks = marks_of(drawn) if self._has_page else []
            marks = marks if self._fits(f"data of chart {title}", places.as_data(marks)) else []
            metadata = {"perfutils": {"place": "body", "alt": alt or title, "marks": marks}}
            display({kind: image, "text/plain": alt or title}, metadata=metadata, raw=True)

    def table(
        self,
        frame: pd.DataFrame,
        title: str,
        *,
        columns: Sequence[str] | None = None,
        rows: int = 50,
        caption: str = "",
        folded: bool = False,
        main: bool = False,
        sheet: bool | str = True,
    ) -> None:
        """Show the first `rows` rows of `columns`, with the rest to sort and filter, and put the frame in the workbook.

        The sheet is named `title`, or by `sheet`; `sheet=False` makes none. A `folded` table opens on a click.
        The `main` table, by default the first, also goes into the JSON summary. An empty table shows nothing.
        """
        frame = tables.flat(frame)
        name = sheet if isinstance(sheet, str) else title
        if sheet or main:
            self._add(sheets=[(name, frame)], main_sheets=[name] if main else [])
        if frame.empty or rows <= 0:
            return
        kept = (frame if columns is None else frame[list(columns)]).head(max(rows, _MOST_ROWS * self._has_page))
        shown, more = tables.as_html(tables.for_page(kept), rows)
        caption = tables.text(caption)
        if len(frame) > rows:
            rest = tables.text(f"; sheet {name} has them all.") if sheet else "."
            caption += f' <span class="first">The first {rows:,} of {count(len(frame), "row")}{rest}</span>'
        heading = f'<h3 id="{_anchor(title)}">{tables.text(title)}</h3>'
        body = shown + (f'<p class="caption">{caption.strip()}</p>' if caption else "")
        if self._fits(f"table {title}", body):
            data: dict[str, Any] = (
                {"more": more | {"total": len(frame)}, "slot": secrets.token_hex(4)} if more["rows"] else {}
            )
            inner = f"<details><summary>{heading}</summary>{body}</details>" if folded else heading + body
            _show(f'<div class="table">{inner}</div>', f"{title}: {count(len(frame), 'row')}", **data)

    def explorer(
        self, history: pd.DataFrame, series: pd.DataFrame, changes: pd.DataFrame, causes: pd.DataFrame
    ) -> None:
        """Show a list of a history's series, each of which opens a view that loads from files beside the page."""
        from perfutils.report.explorer import write_explorer

        html = write_explorer(self.folder / f"{self.name}-data", history, series, changes, causes)
        _show(html if self._has_page else "<p>The HTML page lists every series here.</p>", "Every series")

    def sheet(self, frame: pd.DataFrame, name: str) -> None:
        """Put a frame in the workbook only."""
        self._add(sheets=[(name, tables.flat(frame))])

    def links(self, titles: Iterable[str]) -> None:
        """Show links to the charts or tables that have these titles."""
        if links := {title: f'<a href="#{_anchor(title)}">{tables.text(title)}</a>' for title in titles}:
            _show(f'<p class="links">{" ".join(links.values())}</p>', ", ".join(links))

    def markdown_table(self, frame: pd.DataFrame, rows: int = 20) -> None:
        """Add the first `rows` rows of a frame to the Markdown summary."""
        if len(frame):
            more = f"\n\n{count(len(frame) - rows, 'more row')} in the full report." if len(frame) > rows else ""
            self._add(markdown=[tables.as_markdown(tables.for_page(tables.flat(frame).head(rows))) + more])

    def say(self, text: str) -> None:
        """Have the command print `text` in the terminal."""
        if text:
            self._add(terminal=[text])

    def facts(self, **values: Any) -> None:
        """Add keys of your own to the JSON summary, for a program to read."""
        self._add(facts=list(values.items()))

    def gate(self, passed: bool, reason: str) -> None:
        """Record a check that the user asked for. If any fails, the command exits 1 once the report is written."""
        self._add(gates=[(bool(passed), reason)])

    def save(self) -> None:
        """Write NAME.xlsx, NAME.md and NAME.json into the output folder, and show the summary.

        Whatever is added or changed afterwards is saved too, so a cell of your own may come last.
        """
        self._saved = self._saved or set(self._cells.parts)
        self._write()
        if not self._has_page:
            self._show_summary()
            notebook = shlex.quote(Path(os.environ.get("JPY_SESSION_NAME", f"{self.name}.ipynb")).name)
            saved = (
                f"The workbook and summaries are in {self.folder}. "
                f"For the HTML page, save this notebook and run in its folder: perfutils run {notebook}"
            )
            _show(f"<p>{tables.text(saved)}</p>", saved, place="notebook")

    def _clear(self, folder: Path) -> None:
        places.check_free(folder, self.name, places.SAVED)
        for path in places.earlier_files(folder, self.name):
            path.unlink(missing_ok=True)

    def _write(self) -> None:
        from perfutils.report.workbook import write_workbook

        if (self.folder / f"{self.name}.html").exists():  # A command has run here meanwhile.
            self._clear(self.folder)
        notes.listen(lambda note: self._cells.add("notes", [note]))
        write_workbook(self.folder / f"{self.name}.xlsx", self._all_sheets(self._summarise()))
        whole = self._summarise()  # Writing the workbook can add a warning.
        if sheets := self._sheets:
            whole["table"] = tables.as_records(sheets[self._cells.last("main_sheets") or next(iter(sheets))])
        markdown = list(dict.fromkeys(self._cells.all("markdown")))
        texts = {"md": summary.as_markdown(whole, markdown), "json": json.dumps(whole, indent=1)}
        for suffix, content in texts.items():
            with files.replacing(self.folder / f"{self.name}.{suffix}") as temporary:
                temporary.write_text(content, encoding="utf-8")
        self._cells.changed = False
        notes.listen(self._hear if self._has_page else None)  # An analyst sees a later cell's warnings under that cell.
        if self._has_page:
            self._show_summary()

    def _show_summary(self) -> None:
        whole = self._summarise()
        _show(summary.opening_html(whole), whole["answer"], place="top")
        _show(summary.appendix_html(whole), "\n".join(whole["warnings"]), place="end")

    def _add(self, **items: list[Any]) -> None:
        for kind, new in items.items():
            self._cells.add(kind, new)
        if self._saved and not self._cells.running:  # In an editor, it is saved once the cell has run.
            self._write()

    def _before_cell(self) -> None:
        self._parameters = notebook_parameters() or self._parameters
        notes.listen(self._hear if not self._saved or self._cells.running in self._saved else None)

    def _after_cell(self, result: Any) -> None:
        if self._saved and self._cells.changed and self._cells.running and result.success:
            self._write()

    def _hear(self, note: notes.Note) -> None:
        note = note._replace(text=samples.by_name(note.text))
        if not self._saved or note not in self._cells.current["notes"]:
            self._add(notes=[note])

    @property
    def _notes(self) -> list[notes.Note]:
        return list(dict.fromkeys(self._cells.all("notes")))

    @property
    def _sheets(self) -> dict[str, pd.DataFrame]:
        return dict(self._cells.all("sheets"))

    def _summarise(self) -> dict[str, Any]:
        ranked = sorted(dict.fromkeys(self._cells.all("findings")), key=lambda one: SEVERITIES.index(one.severity))
        gates = dict.fromkeys(self._cells.all("gates"))
        passed = all(own for own, _ in gates)
        reasons = " ".join(reason for own, reason in gates if own == passed)
        return {
            **places.empty_summary(self.name),
            **dict(self._cells.all("facts")),
            "answer": self._cells.last("answers"),
            "figures": dict(self._cells.all("figures")),
            "gate": {"passed": passed, "reason": reasons} if gates else None,
            "verdict": self._cells.last("verdicts") or None,
            "terminal": self._cells.all("terminal"),
            "parameters": self._parameters,
            "findings": [asdict(finding) for finding in ranked],
            "warnings": self.warnings,
            "notes": [note.text for note in self._notes if not note.warning],
            "sample_data": any(
                note.text.startswith(samples.PREFIX) and samples.NOTE in note.text for note in self._notes
            ),
        }

    def _all_sheets(self, whole: dict[str, Any]) -> dict[str, pd.DataFrame]:
        """The notebook's sheets, between the findings and the notes."""
        leading = [{"severity": "answer", "headline": whole["answer"]}] if whole["answer"] else []
        if gate := whole["gate"]:
            leading.append({"severity": f"gate {'passed' if gate['passed'] else 'failed'}", "headline": gate["reason"]})
        about = [("warning", text) for text in whole["warnings"]] + [("note", text) for text in whole["notes"]]
        # As objects, since pandas' own strings refuse a file name that is not valid UTF-8.
        first = pd.DataFrame(leading + whole["findings"], columns=[f.name for f in fields(Finding)], dtype=object)
        last = pd.DataFrame(about + summary.provenance(whole), columns=["item", "text"], dtype=object)
        return {
            "Findings": first,
            **self._sheets,
            "About" if "About" not in self._sheets else "About this report": last,
        }

    def _fits(self, what: str, content: str) -> bool:
        self._sizes[what] = len(content.encode(errors="replace"))
        if sum(self._sizes.values()) <= _PAGE_BUDGET:
            return True
        del self._sizes[what]
        notes.warn(f"The {what} is not on the page, which would pass its size limit. Narrow the input, or show fewer.")
        return False


def _anchor(title: str) -> str:
    return "at-" + re.sub(r"[^A-Za-z0-9]", lambda match: "-" if match[0] == " " else f"_{ord(match[0]):x}", title)


def _show(html: str, plain: str, place: str = "body", **data: Any) -> None:
    """`place` tells the page where this goes: its top, its body, its end, or nowhere ("notebook")."""
    html = f'<div class="perfutils mathjax_ignore">{html}</div>'  # JupyterLab would typeset a name such as a$_$b.
    shown = {"text/html": html, "text/plain": plain.encode(errors="backslashreplace").decode()}
    display(shown, metadata={"perfutils": {"place": place, **data}}, raw=True)
