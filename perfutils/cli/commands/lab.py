"""Open the notebooks in JupyterLab.

In a clone it opens the clone's own notebooks. Installed as a package, it first copies them into ./notebooks, where
one that you have edited is never overwritten.
"""

import os
import shutil
import sys
from pathlib import Path

from perfutils import files
from perfutils.errors import require
from perfutils.notes import warn
from perfutils.runner import notebook


class Flags:
    folder: str | None = None  # Work on copies in FOLDER/notebooks, even in a clone. [positional]
    port: int | None = None  # The port to serve on, on this machine only.
    browser: bool = True  # Open a browser, as well as printing the address.
    copy_only: bool = False  # Copy the notebooks and stop.


def main(flags: Flags) -> None:
    lab = None if flags.copy_only else require("jupyterlab.labapp", "lab")
    if notebook.IN_CLONE and flags.folder is None:
        root = notebook.FOLDER.parent
    else:
        root = files.locate(flags.folder or ".").absolute()
        _copy_notebooks(root / "notebooks")
    print(f"The notebooks are in {root / 'notebooks'}", flush=True)
    if lab is None:
        return
    arguments = [f"--ServerApp.root_dir={root}", "--LabApp.default_url=/lab/tree/notebooks"]
    arguments += [f"--port={flags.port}"] if flags.port is not None else []
    arguments += [] if flags.browser else ["--no-browser"]
    arguments += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    # The kernel's command is "python", which must be this interpreter.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")
    lab.main(arguments)


def _copy_notebooks(folder: Path) -> None:
    for original in notebook.bundled().values():
        copy = folder / original.name
        if not copy.exists():
            with files.replacing(copy) as temporary:
                shutil.copyfile(original, temporary)
        elif copy.read_bytes() != original.read_bytes():
            warn(f"Kept your {copy}. For a fresh one, rename it and run this again.")
