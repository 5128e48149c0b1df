"""Executes a notebook with papermill."""

import copy
import json
import logging
import re
import sys
from pathlib import Path
from typing import Any

from perfutils.errors import FAILED, INTERRUPTED, InputError, NotebookError, ServiceError
from perfutils.notes import warn
from perfutils.report.places import NAME_VARIABLE
from perfutils.runner.notebook import Notebook, names_file
from perfutils.runner.parameters import Parameter

_PRELOAD = "import perfutils.report.core, perfutils.report.charts.canvas"
_NEW_PATHS, _NEVER_PATHS = {"store", "csv"}, {"models", "backends", "devices", "branch", "metric"}


def execute(notebook: Notebook, values: dict[str, Any]) -> Any:
    """The executed notebook. Any failure in a cell is raised here, with the exit status that it had there."""
    # jsonschema builds this grammar when imported, which takes over a second, and notebooks never use it.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    from perfutils.runner.kernel import start_kernel

    uses_report = any("perfutils.report" in cell["source"] for cell in notebook.content["cells"])
    folder, environment = notebook.path.resolve().parent, {NAME_VARIABLE: notebook.name}
    start = notebook.working_folder
    if start != Path():
        values = {p.name: _from_here(p, values[p.name]) for p in notebook.parameters if p.name in values}
    with start_kernel(folder, environment, _PRELOAD if uses_report else "", start) as kernel:
        import papermill
        from nbclient.exceptions import DeadKernelError

        import perfutils.runner.page  # noqa: F401 (imported while the kernel starts)

        logging.getLogger("papermill").disabled = True
        try:
            executed = papermill.execute_notebook(
                _runnable(notebook),
                None,
                values,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                km=kernel,
            )
        except papermill.PapermillExecutionError as error:
            raise _failure(notebook, error.source, kernel.failure_file, f"{error.ename}: {error.evalue}") from None
        except DeadKernelError as error:
            raise ServiceError(
                f"{notebook.path.name}: the kernel died, as it does when memory runs out. Try a smaller input."
            ) from error
        except RuntimeError as error:
            log = kernel.log_file.read_text(encoding="utf-8", errors="replace").strip()
            raise ServiceError(f"the kernel did not start: {log.rpartition(chr(10))[2] or error}") from error
        for cell in executed.cells:
            if cell.metadata.papermill.get("exception"):  # papermill calls sys.exit(0) a success.
                raise _failure(notebook, cell.source, kernel.failure_file, "it stopped the notebook")
    executed.metadata.papermill.input_path = notebook.path.name
    return executed


def _from_here(parameter: Parameter, value: Any) -> Any:
    """A value from the command line, made absolute if it is a path, for a kernel that starts in another folder."""
    if isinstance(value, list):
        return [_from_here(parameter, item) for item in value]
    if not isinstance(value, str) or ":" in value or value.startswith("~") or parameter.name in _NEVER_PATHS:
        return value
    return str(Path(value).absolute()) if names_file(value, Path()) or parameter.name in _NEW_PATHS else value


def _runnable(notebook: Notebook) -> Any:
    """The notebook with no outputs, so that nothing from an earlier run can pass for this run's."""
    import nbformat

    content = copy.deepcopy(notebook.content)
    content["metadata"].pop("papermill", None)
    for cell in content["cells"]:
        cell["metadata"].pop("papermill", None)
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    node = nbformat.from_dict(content)
    try:
        nbformat.validate(nbformat.validator.normalize(node)[1])
    except (nbformat.ValidationError, AssertionError, KeyError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{notebook.path}: is not a valid notebook ({cause}). Save it again in Jupyter.") from error
    return node


def _failure(notebook: Notebook, source: str, failure_file: Path, fallback: str) -> NotebookError:
    try:
        failure = json.loads(failure_file.read_text(encoding="ascii"))
    except (OSError, ValueError):
        failure = {"status": FAILED, "message": fallback, "expected": False, "traceback": "", "warnings": []}
    for text in failure["warnings"]:
        warn(text)
    message = re.sub(r"\.staging-[0-9a-f]{8}[/\\]", "", failure["message"])
    if not failure["expected"] and failure["status"] != INTERRUPTED:
        sources = [cell["source"] for cell in notebook.content["cells"]]
        cell = f", cell {sources.index(source) + 1}" if source in sources else ""
        message = f"{notebook.path.name}{cell}: {message}"
    error = NotebookError(message, failure["status"])
    error.add_note(failure["traceback"])
    return error
