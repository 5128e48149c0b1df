"""Makes a report in a staging folder, and moves it into place only when it is whole."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfutils import files
from perfutils.errors import InputError
from perfutils.report import places
from perfutils.runner.execute import execute
from perfutils.runner.notebook import Notebook


@dataclass(frozen=True)
class Published:
    page: Path
    summary: dict[str, Any]


def run_report(notebook: Notebook, values: dict[str, Any], output_dir: str | None, listed: bool = False) -> Published:
    """Run `notebook` with `values` for its parameters. With no `output_dir`, the report gets a new folder.

    That one is in the index of the folder above, and links back to it. So does one that is `listed`.
    """
    folder = files.locate(output_dir) if output_dir else None
    if folder:
        places.check_free(folder, notebook.name)
        if (folder / notebook.path.name).resolve() == notebook.path.resolve():
            raise InputError(f"{notebook.path}: the report would replace it. Name another --output-dir.")
    with _staging(folder or places.reports_folder()) as staging:
        declared = any(parameter.name == "output_dir" for parameter in notebook.parameters)
        executed = execute(notebook, {**values, "output_dir": str(staging)} if declared else values)
        summary = _summary(notebook, executed, staging)
        _write_notebook_and_page(notebook, executed, values, staging, listed or not output_dir)
        folder = folder or places.new_folder(notebook.name)
        _move_into(folder, staging, notebook.name)
    if not output_dir:
        from perfutils.runner.index import write_index

        write_index(folder.parent)
    return Published(folder / f"{notebook.name}.html", summary)


@contextmanager
def _staging(parent: Path) -> Iterator[Path]:
    """A hidden folder on the destination's disk. After a failure, the folders made for it are gone again."""
    made = [folder for folder in (parent, *parent.parents) if not folder.exists()]
    staging = parent.absolute() / f".staging-{secrets.token_hex(4)}"
    try:
        staging.mkdir(parents=True)
        yield staging
    except OSError as error:
        if error.errno and (
            error.filename is None or staging.is_relative_to(error.filename) or staging.name in str(error.filename)
        ):
            error.filename = str(parent)
        raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def _summary(notebook: Notebook, executed: Any, staging: Path) -> dict[str, Any]:
    """The summary that the notebook saved, with its title and extra files added. Any notebook gets one."""
    path = staging / f"{notebook.name}.json"
    outputs = [output for cell in executed.cells for output in cell.get("outputs", ())]
    if path.exists() and files.is_report(path):
        summary = json.loads(path.read_text(encoding="utf-8"))
    elif any("perfutils" in output.get("metadata", {}) for output in outputs):
        raise InputError(
            f"{notebook.path}: saved no report in output_dir, so its findings and any gate would be lost. "
            "Keep output_dir in the parameters cell, pass it to Report, and end with report.save()."
        )
    elif path.exists():
        return {}
    else:
        summary = places.empty_summary(notebook.name)
    own = {f"{notebook.name}{suffix}" for suffix in places.SAVED + places.RENDERED}
    summary.update(title=notebook.title, files=[name for name in _listing(staging) if name not in own])
    path.write_text(json.dumps(summary, indent=1), encoding="utf-8")
    return summary


def _write_notebook_and_page(
    notebook: Notebook, executed: Any, values: dict[str, Any], staging: Path, listed: bool
) -> None:
    from papermill.translators import PythonTranslator

    from perfutils.runner.page import render_page

    executed.metadata.papermill.parameters = values
    for cell in executed.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()) and str(staging.name) in cell.source:
            cell.source = PythonTranslator.codify(values)  # Run again, it must not write to the staging folder.
    downloads = [*(name for name in _listing(staging) if "/" not in name), f"{notebook.name}.ipynb"]
    page = render_page(executed, notebook.title, downloads, listed)
    (staging / f"{notebook.name}.html").write_text(page, encoding="utf-8", errors="backslashreplace")
    for ours in (
        output.get("metadata", {}).get("perfutils", {}) for cell in executed.cells for output in cell.get("outputs", ())
    ):
        for name in ("marks", "more"):  # Only the page has a use for them.
            ours.pop(name, None)
    executed.metadata = {files.REPORT_MARK: True, **executed.metadata}
    content = {"metadata": executed.metadata, **executed}
    (staging / f"{notebook.name}.ipynb").write_text(json.dumps(content, indent=1), encoding="utf-8")


def _listing(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _move_into(folder: Path, staging: Path, name: str) -> None:
    """Replace an earlier report of this name, its extra files included, so that two runs' data never mix."""
    fresh, earlier = _listing(staging), places.earlier_files(folder, name)
    for file in fresh:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        if (folder / file).is_dir():
            raise InputError(f"{folder / file}: is a folder where the report needs a file. Name another --output-dir.")
    for file in fresh:
        (staging / file).replace(folder / file)
    for path in set(earlier) - {folder / file for file in fresh}:
        path.unlink(missing_ok=True)
