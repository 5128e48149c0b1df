"""Runs inside the kernel, to tell the runner why a cell failed: papermill reports only the exception's class name."""

import gc
import json
import sys
import traceback
from pathlib import Path
from typing import Any

from perfutils.errors import DEBUG_HINT, explain


def install(shell: Any, failure_file: str, notebook_folder: str) -> None:
    gc.set_threshold(100_000)  # Imports and charts make many lasting objects, and sweeping them costs a tenth of a run.
    sys.path.append(notebook_folder)  # As in JupyterLab, a notebook can import the modules beside it.

    def record_failure(result: Any) -> None:
        error = result.error_before_exec or result.error_in_exec
        if error is None:
            return
        status, message = explain(error)
        if isinstance(error, SystemExit):
            message = "it called exit, so the later cells did not run. Let the notebook run to its last cell."
        reports = [value for value in shell.user_ns.values() if type(value).__module__ == "perfutils.report.core"]
        failure = {
            "status": status,
            "message": message,
            "expected": not message.endswith(DEBUG_HINT) and not isinstance(error, SystemExit),
            "traceback": "".join(traceback.format_exception(error)),
            "warnings": reports[0].warnings if reports else [],  # These often explain the failure.
        }
        Path(failure_file).write_text(json.dumps(failure), encoding="ascii")

    shell.events.register("post_run_cell", record_failure)
