"""The user's shell commands: running one within a time-out, and reading what it measured."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from perfutils import notes
from perfutils.errors import InputError
from perfutils.processes import describe_exit, log_tail
from perfutils.profiles import read_profile
from perfutils.results import IDENTITY, results_table
from perfutils.results.operators import OPERATOR_METRIC, OPERATOR_TAG, is_operator_time
from perfutils.results.tags import decode_tags
from perfutils.sources import read_results
from perfutils.sources.operators import median_times
from perfutils.words import shorten

SCRATCH_VARIABLE = "PERFUTILS_SCRATCH"
"""Every process that a session's commands start inherits this, by which it is found and ended."""

_PLACEHOLDER = re.compile(r"(?<!\$)\{(output|profile)\}(/?)")
_FILE_NAME = "benchmark"  # A table that names no benchmark is named after its file.


class Failed(Exception):
    """A command that failed, or left nothing that can be read."""


def run_shell(command: str, folder: Path, variables: Mapping[str, str], log: Path, timeout: float) -> float:
    """The seconds that the command took. Its output goes to `log`."""
    if not folder.is_dir():
        raise Failed(f"cannot start, since this revision has no folder {folder.name}.")
    with log.open("wb") as file:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        start = time.perf_counter()
        child = subprocess.Popen(command, shell=True, cwd=folder, env=variables, start_new_session=True, **streams)
    alarm = threading.Timer(timeout, _kill, [child])  # Waiting with a time-out polls, which would blur the time.
    try:
        alarm.start()
        status = child.wait()
        seconds = time.perf_counter() - start
    finally:
        alarm.cancel()
        if child.poll() is None:
            _kill(child)
    if status and seconds >= timeout:
        raise Failed(f"timed out after {timeout:g} s.")
    if status:
        raise Failed(f"{describe_exit(status)}. {log_tail(log)}".strip())
    return seconds


def end_processes(scratch: Path) -> None:
    """End what the commands of the session with this scratch folder left running, daemons too."""
    ended = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(SCRATCH_VARIABLE) == str(scratch):
                process.kill()
                ended.append(process)
    psutil.wait_procs(ended, timeout=1)


def _kill(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)


@dataclass(frozen=True)
class Benchmark:
    """A command that may hold {output} and {profile}."""

    command: str
    read_options: Mapping[str, Any] = field(default_factory=dict)

    def run(self, shell: Callable[[str], float], folder: Path) -> pd.DataFrame:
        """The results table of one execution by `shell`. Its fresh paths lie in `folder`, which is emptied first."""

        def path_for(match: re.Match[str]) -> str:
            path = folder / match[1] / _FILE_NAME
            (path if match[2] else path.parent).mkdir(parents=True, exist_ok=True)
            return shlex.quote(str(path)) + match[2]

        shutil.rmtree(folder, ignore_errors=True)
        seconds = shell(_PLACEHOLDER.sub(path_for, self.command))
        written = {
            kind.name: sorted(path for path in kind.rglob("*") if path.is_file()) for kind in sorted(folder.glob("*"))
        }
        for kind in [kind for kind, paths in written.items() if not paths]:
            raise Failed(f"wrote nothing to {{{kind}}}.")
        try:
            with notes.collect() as heard:
                results = self._results(folder / "output" if "output" in written else None, seconds)
                operators = [self._operators(path, results, "output" in written) for path in written.get("profile", ())]
        except InputError as error:
            raise Failed(f"wrote what cannot be read: {str(error).replace(f'{folder}/', '')}") from None
        for note in heard:
            if note.warning:
                notes.warn(note.text.replace(f"{folder}/", ""))
        return pd.concat([results, *operators], ignore_index=True)

    def _results(self, output: Path | None, seconds: float) -> pd.DataFrame:
        if output is None:
            name = shorten(" ".join(self.command.split()), 80)
            return results_table([{"benchmark": name, "metric": "wall_time", "unit": "s", "value": seconds}])
        return read_results(sorted(output.iterdir()), **self.read_options)

    def _operators(self, profile: Path, results: pd.DataFrame, has_output: bool) -> pd.DataFrame:
        """A profile's times, under the only benchmark there is or the one that the file is named after.

        Where that leaves no time of one inference for the operators to explain, their sum is added as one.
        """
        owners = results.loc[~is_operator_time(results), IDENTITY].drop_duplicates()
        if len(owners) > 1:
            owners = owners[owners["benchmark"] == profile.name.partition(".")[0]]
        owner = owners.iloc[0].to_dict() if len(owners) == 1 else {"benchmark": "profile", "tags": ""}
        times = median_times(read_profile(profile))
        rows = [
            {"metric": OPERATOR_METRIC, "value": value, "tags": {**decode_tags(owner["tags"]), OPERATOR_TAG: op}}
            for op, value in times.items()
        ]
        if len(owners) != 1 or not has_output:
            rows.append({"metric": "profiled_time", "value": sum(times.values())})
        return results_table([owner | row | {"unit": "ms"} for row in rows])
