"""A private kernel in this interpreter, which shares no port, profile or start-up file with anything else."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from perfutils.errors import ServiceError
from perfutils.progress import TERMINAL_VARIABLE

_LONGEST_SOCKET_FOLDER = 70  # A socket's whole path must fit in about 100 bytes.
_LEAST_SPACE = 2**20


class Kernel(AsyncKernelManager):
    failure_file: Path
    log_file: Path
    _client: Any = None

    def client(self, **options: Any) -> Any:
        self._client = super().client(**options)
        return self._client

    def kill(self) -> None:
        """A graceful shutdown is slow, and the notebook has saved all that it needs."""
        logging.getLogger("asyncio").disabled = True  # After Ctrl-C, the cell's abandoned task would log this death.
        if self._client:
            self._client.stop_channels()
        if self.has_kernel:
            provisioner: Any = self.provisioner
            run_sync(provisioner.kill)()
            provisioner.process.wait()  # The manager would poll for this, a tenth of a second at a time.
            run_sync(self.shutdown_kernel)(now=True)


@contextmanager
def start_kernel(
    notebook_folder: Path, environment: dict[str, str], preload: str, cwd: Path = Path()
) -> Iterator[Kernel]:
    """Start a kernel without waiting for it. It runs the code in `preload` while the caller does its own imports."""
    if shutil.disk_usage(tempfile.gettempdir()).free < _LEAST_SPACE:
        raise ServiceError(f"{tempfile.gettempdir()}: the temporary folder is full. Free some space, or set TMPDIR.")
    long_path = len(os.fsencode(tempfile.gettempdir())) > _LONGEST_SOCKET_FOLDER
    parent = "/tmp" if long_path and os.access("/tmp", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="pu-", dir=parent, ignore_cleanup_errors=True) as name:
        private = Path(name)
        sockets = sys.platform != "win32" and (parent or not long_path)
        kernel = Kernel(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            connection_file=str(private / "kernel.json"),
            **({"transport": "ipc", "ip": str(private / "s")} if sockets else {}),
        )
        kernel.failure_file, kernel.log_file = private / "failure.json", private / "kernel.log"
        start_up = private / "start.py"
        start_up.write_text(
            "import perfutils.runner.hooks\n"
            f"perfutils.runner.hooks.install(get_ipython(), {str(kernel.failure_file)!a}, {str(notebook_folder)!a})\n"
            f"{preload}\ndel perfutils\n",
            encoding="ascii",
        )
        arguments = [
            f"--ipython-dir={private}",
            "--HistoryManager.enabled=False",
            f"--IPKernelApp.exec_files={start_up}",
        ]
        environment = {"TMPDIR": name, **environment}  # The kernel is killed, and cannot remove its temporary files.
        try:
            with kernel.log_file.open("wb") as log:
                run_sync(kernel.start_kernel)(
                    extra_arguments=arguments, cwd=cwd, env=_environment(environment), stdout=log, stderr=log
                )
            yield kernel
        finally:
            kernel.kill()


def _environment(extra: dict[str, str]) -> dict[str, str]:
    variables = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", **extra}
    variables.pop("PYTHONSTARTUP", None)
    with suppress(AttributeError, OSError, ValueError):  # No terminal, or Windows.
        variables[TERMINAL_VARIABLE] = os.ttyname(sys.stderr.fileno())
    return variables
