"""Rounds of one benchmark, each saved as it ends, so that an interruption loses only the round under way."""

import json
import secrets
import shutil
import signal
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from perfutils.bench import machine
from perfutils.errors import InputError
from perfutils.files import replacing, require_space
from perfutils.measure.checkouts import Checkouts, Revision
from perfutils.measure.command import SCRATCH_VARIABLE, Benchmark, Failed, end_processes, run_shell
from perfutils.notes import warn
from perfutils.processes import locked
from perfutils.progress import long_progress, say
from perfutils.results import COLUMNS, results_table
from perfutils.results.labels import apply_labels, check_labels
from perfutils.sources.git import environment
from perfutils.words import quantity

FAILURES_IN_A_ROW = 2  # After this many, a revision counts as broken.


@dataclass(frozen=True)
class Plan:
    """What to run and for how long. Times are in seconds, and `labels` are from `check_labels`."""

    repo: Path
    benchmark: Benchmark
    setup: str | None
    warmup_runs: int
    timeout: float
    setup_timeout: float
    max_time: float
    labels: dict[str, Any] = field(default_factory=dict)


class Session:
    """Made by `open_session`."""

    def __init__(self, plan: Plan, folder: Path, name: str, checkouts: Checkouts, bar: Any) -> None:
        self.folder, self._plan, self._name, self._checkouts, self._bar = folder, plan, name, checkouts, bar
        self._ready: dict[Revision, Path] = {}
        self._failures: Counter[Revision] = Counter()
        self._context = machine.describe()
        self._seconds = 0.0

    @property
    def out_of_time(self) -> bool:
        return self._seconds >= self._plan.max_time

    def say(self, text: str) -> None:
        say(text)

    def run_round(self, stage: str, number: int, revisions: Sequence[Revision]) -> pd.DataFrame:
        """One run of each revision, or the saved ones. They start in rotation, so that none is always first.

        Columns: those of the results table, `side` (the revision's place in `revisions`) and `broken`.
        """
        saved = self.folder / ".rounds" / f"{stage}-{number}.parquet"
        if saved.exists():
            return pd.read_parquet(saved)
        unbuilt = {revision: self._prepare(revision) for revision in dict.fromkeys(revisions)}
        start, runs = time.monotonic(), []
        for turn in range(len(revisions)):
            revision = revisions[side := (number - 1 + turn) % len(revisions)]
            self._bar.set_postfix_str(f"round {number} of {revision}")
            results = _failure(unbuilt[revision]) if unbuilt[revision] else self._run(revision)
            broken = bool(unbuilt[revision]) or self._failures[revision] >= FAILURES_IN_A_ROW
            labelled = self._labelled(results, revision, f"{self._name}-{stage}-{number}")
            runs.append(labelled.assign(side=side, broken=broken))
            self._bar.update()
        self._seconds += time.monotonic() - start
        finished = pd.concat(runs, ignore_index=True)
        if not finished["broken"].any():  # The cause may be mended before --resume.
            save(finished, saved)
        return finished

    def results(self) -> pd.DataFrame:
        """Every round that was saved."""
        return pd.concat(map(pd.read_parquet, sorted(self.folder.glob(".rounds/*.parquet"))))[COLUMNS]

    def keep(self, revisions: Iterable[Revision]) -> None:
        """Free the disk space of every other revision."""
        for revision in self._ready.keys() - set(revisions):
            self._checkouts.release(revision)
            del self._ready[revision]

    def _prepare(self, revision: Revision) -> str:
        """Check the revision out, set it up and warm it up, once. Returns why that failed, or ""."""
        if revision not in self._ready:
            self._bar.set_postfix_str(f"setting up {revision}")
            self._ready[revision] = self._checkouts.folder(revision)
            if self._plan.setup:
                try:
                    seconds = self._shell(self._plan.setup, revision, "setup", self._plan.setup_timeout)
                except Failed as error:
                    self._checkouts.release(revision)
                    del self._ready[revision]
                    return f"--setup {error}"
                say(f"Set up {revision} in {quantity(seconds, 's', 2)}.")
            for _ in range(self._plan.warmup_runs):
                self._bar.set_postfix_str(f"warming up {revision}")
                self._run(revision)
        return ""

    def _run(self, revision: Revision) -> pd.DataFrame:
        def shell(command: str) -> float:
            return self._shell(command, revision, "run", self._plan.timeout)

        try:
            results = self._plan.benchmark.run(shell, self._checkouts.scratch / "run")
        except Failed as error:
            results = _failure(f"--run {error}")
        self._failures[revision] = 0 if results["value"].notna().any() else self._failures[revision] + 1
        return results

    def _shell(self, command: str, revision: Revision, kind: str, timeout: float) -> float:
        variables = environment() | {
            SCRATCH_VARIABLE: str(self._checkouts.scratch),
            "PERFUTILS_REPO": str(self._plan.repo.absolute()),
            "PERFUTILS_COMMIT": revision.commit,
        }
        log = self.folder / "logs" / f"{revision.key}-{kind}.log"
        try:
            return run_shell(command, self._ready[revision], variables, log, timeout)
        except Failed as error:
            require_space(self._checkouts.scratch, self.folder)  # That is no fault of the revision's.
            kept = shutil.copyfile(log, log.with_suffix(".failed.log")) if log.exists() else None
            raise Failed(f"{error} (The log is {kept}.)" if kept else str(error)) from None

    def _labelled(self, results: pd.DataFrame, revision: Revision, run: str) -> pd.DataFrame:
        """One execution is one run, however many the command reports: only executions take turns."""
        blank = {"commit_time": None, "branch": "", "source": "measure"}
        results = results.drop(columns="sample").assign(
            run=run, commit=revision.commit, time=pd.Timestamp.now("UTC"), **blank
        )
        own = check_labels({"commit_time": revision.time, "branch": revision.branch, "context": self._context})
        return apply_labels(results_table(results), own | self._plan.labels)[COLUMNS]


@contextmanager
def open_session(plan: Plan, output: Path, subject: Sequence[str], resume: bool) -> Iterator[Session]:
    """A session that saves under `output`. `subject` says what is measured, which must stay the same to `resume`."""
    folder = output / "measured"
    record = folder / ".rounds" / "plan.json"
    if folder.exists() and not record.parent.is_dir():
        raise InputError(f"{folder}: is yours, and the measurements would go there. Name another --output-dir.")
    recipe = {"revisions": list(subject), "--run": plan.benchmark.command, "--setup": plan.setup}
    recipe |= {"labels": repr(sorted(plan.labels.items())), "machine": machine.describe()["cpu"]}
    for path in (record.parent, folder / "logs"):
        path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(locked(folder / ".lock", output, "--output-dir"))
        earlier = json.loads(record.read_bytes()) if record.exists() else {}
        if not (resume and any(record.parent.glob("*.parquet"))):
            earlier = _start_afresh(record, recipe)
        for name in [name for name in recipe if recipe[name] != earlier.get(name)]:
            was = f"it ran with {name} {earlier.get(name)}, which is now {recipe[name]}"
            raise InputError(f"{output}: cannot resume, since {was}. Drop --resume to start again.")
        checkouts = Checkouts(plan.repo)
        stack.callback(_clean_up, checkouts)
        try:
            with long_progress(None, "Measuring", "run") as bar:
                yield Session(plan, folder, earlier["name"], checkouts, bar)
        except KeyboardInterrupt:
            warn(f"The finished rounds are saved. To go on from there, add --resume --output-dir {output}")
            raise


def save(table: pd.DataFrame, path: Path) -> Path:
    with replacing(path) as temporary, temporary.open("wb") as file:
        table.to_parquet(file, index=False, compression="zstd")
    return path


def _start_afresh(record: Path, recipe: dict[str, Any]) -> dict[str, Any]:
    folder = record.parents[1]
    if earlier := list(folder.glob("*.parquet")):
        shutil.rmtree(folder / ".previous", ignore_errors=True)
        (folder / ".previous").mkdir()
        for path in earlier:
            path.replace(folder / ".previous" / path.name)
        warn(f"The earlier results in {folder} were moved to {folder / '.previous'}. --resume adds to a run.")
    for path in [*record.parent.iterdir(), *folder.glob("logs/*")]:
        path.unlink()
    named = recipe | {"name": secrets.token_hex(4)}
    with replacing(record) as temporary:
        temporary.write_text(json.dumps(named), "utf-8")
    return named


def _clean_up(checkouts: Checkouts) -> None:
    """An impatient second Ctrl-C, or the SIGTERM that CI sends after it, must not cut this short."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        end_processes(checkouts.scratch)
        checkouts.close()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _failure(error: str) -> pd.DataFrame:
    return results_table([{"error": error}])
