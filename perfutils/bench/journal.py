"""The result folder. Each finished step is one small file, so an interruption loses only the step under way."""

import json
import re
import shutil
from bisect import insort
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

import pandas as pd

from perfutils.files import replacing
from perfutils.formats.ep_perf import HEADERS, RESULTS
from perfutils.notes import warn
from perfutils.processes import locked
from perfutils.results import results_table
from perfutils.results.ids import run_ids
from perfutils.results.labels import apply_labels
from perfutils.results.operators import OPERATOR_METRIC, OPERATOR_TAG
from perfutils.results.tags import encode_tags

UNITS = {
    **dict.fromkeys(("latency", "first_inference", "cold_first_inference"), "ms"),
    **dict.fromkeys(("cold_session_creation", "first_session_creation", "session_creation"), "ms"),
    **dict.fromkeys(("peak_memory", "peak_gpu_memory"), "MiB"),
    **dict.fromkeys(("provider_node_share", "provider_time_share", "relative_output_error"), "%"),
    "max_output_error": "",
}
_LABELS = ["benchmark", "backend", "time", "run", "context", "tags"]

Key = tuple[str, str, str]  # A pair's model, provider and setting.


@dataclass
class Step:
    """What one process found out about a pair. Round 0 is the check that comes before any timing."""

    model: str
    provider: str
    round: int
    time: str
    tags: dict[str, Any]
    context: dict[str, str]
    recipe: dict[str, Any]  # Whatever must be the same for a later step to belong with this one.
    column: str  # The provider's name in the harness's CSVs.
    metrics: dict[str, list[float]] = field(default_factory=dict)
    operators: dict[str, float] = field(default_factory=dict)
    nodes: dict[str, int] = field(default_factory=dict)
    failure: list[str] | None = None  # Its kind and its message.

    @property
    def key(self) -> Key:
        return self.model, self.provider, setting(self.recipe)

    @property
    def over_budget(self) -> bool:
        return self.metrics.get("relative_output_error", [0])[0] > float(self.context.get("error_budget_pct", "inf"))


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder, self._state = folder, folder.absolute() / ".bench"
        self.scratch = self._state / "scratch"
        self.pairs: dict[Key, list[Step]] = {}
        self._count = 0

    @property
    def has_times(self) -> bool:
        return any(step.round and not step.failure for steps in self.pairs.values() for step in steps)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the folder against other runs of bench, and clear away the scratch files afterwards."""
        self._state.mkdir(parents=True, exist_ok=True)
        with locked(self._state / "lock", self.folder, "-o"):
            shutil.rmtree(self.scratch, ignore_errors=True)  # A killed run leaves them behind.
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def load(self) -> None:
        for path in sorted(self._state.glob("step-*.json")):
            self._count = int(path.stem.removeprefix("step-"))
            try:
                self._remember(Step(**json.loads(path.read_bytes())))
            except (KeyError, TypeError, ValueError):
                warn(f"{path} is damaged, so that step counts as not done.")

    def add(self, step: Step) -> None:
        self._count += 1
        with replacing(self._state / f"step-{self._count:07}.json") as path:
            path.write_text(json.dumps(asdict(step)), "utf-8")
        self._remember(step)

    def start_afresh(self, groups: Iterable[str]) -> None:
        """Move an earlier run's files to .previous, in place of those there, unless that run timed nothing."""
        contexts = [step.context for steps in self.pairs.values() for step in steps]
        names = {RESULTS, *(context["profile"] for context in contexts if "profile" in context)}
        names |= {f"{group}/{name}" for group in {*groups, *(one["group"] for one in contexts)} for name in HEADERS}
        names |= {f".bench/{path.name}" for path in self._state.glob("step-*.json")}
        if earlier := [name for name in names if (self.folder / name).is_file()]:
            previous = self.folder / ".previous"
            if previous.exists() and self.pairs and not self.has_times:
                previous = self.scratch / "previous"
            else:
                warn(f"The earlier results in {self.folder} were moved to {previous}. --resume goes on with a run.")
            shutil.rmtree(previous, ignore_errors=True)
            for name in earlier:
                (previous / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).replace(previous / name)
                with suppress(OSError):
                    (self.folder / name).parent.rmdir()
        self.pairs, self._count = {}, 0

    def table(self, labels: dict[str, Any], checks: bool) -> pd.DataFrame:
        """The results table. A passed check is a run of its own only with `checks`; else it joins the first round."""
        rows = []
        for steps in self.pairs.values():
            for step in steps:
                if step.round or step.failure or (checks and len(steps) == 1):
                    rows += _rows(step, (steps[0].metrics if step.round == 1 else {}) | step.metrics)
        frame = pd.DataFrame(rows, columns=[*_LABELS, "metric", "unit", "value", "error"]).explode("value")
        return apply_labels(results_table(frame), labels)

    def _remember(self, step: Step) -> None:
        insort(self.pairs.setdefault(step.key, []), step, key=lambda one: one.round)


def setting(recipe: dict[str, Any]) -> str:
    """What a sweep can vary, as in "batch=2, threads=4"."""
    values = [*sorted(recipe["--dim"].items()), ("threads", recipe["--threads"])]
    return ", ".join(f"{name}={value}" for name, value in values if value is not None)


def swept_models(keys: Iterable[Key]) -> set[str]:
    """The models that run at several settings."""
    settings = Counter(model for model, _ in {(model, own) for model, _, own in keys})
    return {model for model, count in settings.items() if count > 1}


def file_name(name: str) -> str:
    """A name that any file system takes, and that no other name shares."""
    safe = re.sub(r"[^\w .+-]+|^[. ]|[. ]$", "_", name, flags=re.ASCII)[:80]
    return safe if safe == name else f"{safe}-{sha256(name.encode('utf-8', 'replace')).hexdigest()[:6]}"


def _rows(step: Step, metrics: dict[str, list[float]]) -> list[tuple[Any, ...]]:
    (run,) = run_ids([(step.model, step.provider, step.round, step.time, step.metrics, step.failure)])
    labels = (step.model, step.provider, step.time, run)
    tags, context = encode_tags(step.tags), encode_tags(step.context)
    if step.failure:
        return [(*labels, context, tags, "", "", None, ": ".join(step.failure))]
    rows = [(*labels, context, tags, name, unit, metrics[name], "") for name, unit in UNITS.items() if name in metrics]
    for op, value in step.operators.items():
        rows.append((*labels, context, encode_tags(step.tags | {OPERATOR_TAG: op}), OPERATOR_METRIC, "ms", [value], ""))
    return rows
