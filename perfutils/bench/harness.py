"""Takes every pair through its check and its rounds, saving as it goes."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from perfutils.bench import machine
from perfutils.bench.config import Settings
from perfutils.bench.csvs import write_csvs
from perfutils.bench.journal import Journal
from perfutils.bench.models import Model
from perfutils.bench.pair import Pair, ProfileReader
from perfutils.bench.providers import Provider
from perfutils.bench.workload import Workload
from perfutils.errors import InputError, suggest
from perfutils.files import replacing
from perfutils.formats.ep_perf import RESULTS
from perfutils.notes import warn
from perfutils.progress import progress

_ROWS_PER_SECOND = 10_000  # Small results are rewritten after every step, and large ones less often.


class Harness:
    """A plan that has been checked for bad input, with nothing yet written. `labels` are from `check_labels`."""

    def __init__(
        self, models: list[Model], providers: list[Provider], settings: Settings, folder: Path, labels: dict[str, Any]
    ) -> None:
        self.journal, self._settings, self._labels = Journal(folder), settings, labels
        self.workloads: dict[tuple[str, bool], Workload] = {}
        self.pairs = []
        for model in models:
            for provider in providers:
                key = (model.name, provider.needs_fp16_model and model.test_data_fp16 is not None)
                if key not in self.workloads:
                    self.workloads[key] = Workload(model, key[1], settings, self.journal.scratch)
                self.pairs.append(Pair(self.workloads[key], provider, settings, labels))
        self._check_dims()

    def run(self, read_profile: ProfileReader, resume: bool = False) -> pd.DataFrame:
        """Measure what is not yet done, and return the results table that the folder then holds."""
        journal, facts = self.journal, machine.describe()
        with journal.opened():
            self._begin(resume)
            schedule, next_save = self._schedule(), 0.0
            try:
                with progress(len(schedule), "Benchmarking", "step") as bar:
                    for number, pair in schedule:
                        done = journal.pairs.get(pair.key, [])
                        if not any(step.failure or step.round == number for step in done):
                            bar.set_postfix_str(f"{pair}, round {number}" if number else f"checking {pair}", False)
                            step = pair.run(number, journal.folder, read_profile)
                            journal.add(replace(step, context=facts | step.context))
                            if time.monotonic() > next_save:
                                next_save = len(self._save()) / _ROWS_PER_SECOND + time.monotonic()
                        bar.update()
            except KeyboardInterrupt:
                self._save()
                warn(f"What was measured is in {journal.folder}. Add --resume to go on from there.")
                raise
            watched = any("peak_gpu_memory" in step.metrics for steps in journal.pairs.values() for step in steps)
            if self._settings.track_memory and journal.has_times and machine.nvml() and not watched:
                warn(
                    "--track-memory saw no GPU memory. Either no provider used the GPU, or the driver does not "
                    "report it for each process, as under Windows' WDDM and in some containers."
                )
            return self._save()

    def _schedule(self) -> list[tuple[int, Pair]]:
        """Every pair once in each round, so that drift hits all alike. Round 0 is the check."""
        rounds = 0 if self._settings.running_mode == "validate" else self._settings.rounds
        return [(number, pair) for number in range(rounds + 1) for pair in self.pairs]

    def _begin(self, resume: bool) -> None:
        journal = self.journal
        journal.load()
        conflict, broken = self._conflict(), [workload.failure for workload in self.workloads.values()]
        if all(broken) and (journal.folder / RESULTS).exists():  # A wrong path must not displace good results.
            raise InputError(str(broken[0]))
        if resume and conflict:
            raise InputError(f"{journal.folder}: cannot resume, since {conflict}. Drop --resume to start again.")
        # The harness's two commands, `-r validate` and then `-r benchmark`, are one run.
        validated = all(len(steps) == 1 and "--rtol" in steps[0].recipe for steps in journal.pairs.values())
        follows = validated and not conflict and all(pair.key in journal.pairs for pair in self.pairs)
        if not journal.pairs or not (resume or (follows and self._settings.running_mode == "benchmark")):
            journal.start_afresh(workload.context["group"] for workload in self.workloads.values())

    def _conflict(self) -> str | None:
        for pair in self.pairs:
            now = json.loads(json.dumps(pair.recipe(timed=True)))
            for step in self.journal.pairs.get(pair.key, []):
                for name in now.keys() & step.recipe.keys():
                    if now[name] != step.recipe[name]:
                        return f"{pair} ran with {name} {step.recipe[name]}, which is now {now[name]}"
        return None

    def _save(self) -> pd.DataFrame:
        results = self.journal.table(self._labels, checks=self._settings.running_mode == "validate")
        if len(results):
            with replacing(self.journal.folder / RESULTS) as path, path.open("wb") as file:
                results.to_parquet(file, index=False, compression="zstd")
            write_csvs(self.journal.folder, self.journal.pairs.values(), self._settings)
        return results

    def _check_dims(self) -> None:
        workloads = self.workloads.values()
        known = list(dict.fromkeys(name for workload in workloads for name in workload.dynamic))
        for name, size in {name: size for one in workloads for name, size in one.model.dims.items()}.items():
            if size < 0:
                raise InputError(f"--dim {name}={size}: a size cannot be negative.")
            if name not in known and not any(workload.failure for workload in workloads):
                choices = f"Choose from {', '.join(known)}." if known else "Test data or the model fixes every size."
                raise InputError(
                    f"--dim {name}={size}: no input has that dynamic size.{suggest(name, known)} {choices}"
                )
