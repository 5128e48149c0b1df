"""Takes every pair through its check and its rounds, saving as it goes."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from perfutils.bench import machine
from perfutils.bench.config import Settings
from perfutils.bench.csvs import write_csvs
from perfutils.bench.journal import Journal, Key, swept_models
from perfutils.bench.models import Model, swept
from perfutils.bench.pair import Pair, ProfileReader
from perfutils.bench.providers import Provider
from perfutils.bench.workload import Workload
from perfutils.errors import InputError, suggest
from perfutils.files import replacing
from perfutils.formats.ep_perf import RESULTS
from perfutils.notes import warn
from perfutils.progress import long_progress

_ROWS_PER_SECOND = 10_000  # Small results are rewritten after every step, and large ones less often.


class Harness:
    """A plan that has been checked for bad input, with nothing yet written. `labels` are from `check_labels`.

    `threads` is a number, or a list of them to sweep. With `variants`, the first model is the others' reference.
    """

    def __init__(
        self,
        models: list[Model],
        providers: list[Provider],
        settings: Settings,
        folder: Path,
        labels: dict[str, Any],
        threads: int | list[int] | None = None,
        variants: bool = False,
    ) -> None:
        self.journal, self._settings, self._labels = Journal(folder), settings, labels
        self.workloads: list[Workload] = []
        pairs: dict[Key, Pair] = {}
        counts = swept(threads)
        for workload, provider in self._plan_variants(models, providers) if variants else self._plan(models, providers):
            # A provider with threads of its own has one place in a sweep of them.
            for count in [provider.threads] if provider.threads and len(counts) > 1 else counts:
                pair = Pair(workload, provider, replace(settings, threads=count), labels)
                pairs.setdefault(pair.key, pair)  # A size that a model does not have makes no new pair.
        self.pairs, several = list(pairs.values()), swept_models(pairs)
        for pair in self.pairs:
            pair.swept = pair.key[0] in several
        self._check_dims()

    def run(self, read_profile: ProfileReader, resume: bool = False) -> pd.DataFrame:
        """Measure what is not yet done, and return the results table that the folder then holds."""
        journal, facts = self.journal, machine.describe()
        with journal.opened():
            self._begin(resume)
            schedule, next_save = self._schedule(), 0.0
            try:
                with long_progress(len(schedule), "Benchmarking", "step") as bar:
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

    def _plan(self, models: list[Model], providers: list[Provider]) -> Iterator[tuple[Workload, Provider]]:
        for model in (sized for one in models for sized in one.at_each_size()):
            fp16_data = [provider.needs_fp16_model and model.test_data_fp16 is not None for provider in providers]
            workloads = {fp16: self._workload(model, fp16) for fp16 in set(fp16_data)}
            yield from zip(map(workloads.__getitem__, fp16_data), providers, strict=True)

    def _plan_variants(self, models: list[Model], providers: list[Provider]) -> Iterator[tuple[Workload, Provider]]:
        for sized in models[0].at_each_size():
            if (reference := self._workload(sized)).failure:
                raise InputError(f"--reference: {reference.failure.message}")
            variants = [self._workload(replace(model, dims=sized.dims), reference=reference) for model in models[1:]]
            for workload in (reference, *variants):
                workload.context |= {"reference": sized.name, "reference_sha256": reference.signature.digest}
            yield from product([reference, *variants], providers)

    def _workload(self, model: Model, fp16_data: bool = False, reference: Workload | None = None) -> Workload:
        self.workloads.append(Workload(model, fp16_data, self._settings, self.journal.scratch, reference))
        return self.workloads[-1]

    def _schedule(self) -> list[tuple[int, Pair]]:
        """Every pair once in each round, so that drift hits all alike. Round 0 is the check."""
        rounds = 0 if self._settings.running_mode == "validate" else self._settings.rounds
        return [(number, pair) for number in range(rounds + 1) for pair in self.pairs]

    def _begin(self, resume: bool) -> None:
        journal = self.journal
        journal.load()
        conflict, broken = self._conflict(), [workload.failure for workload in self.workloads]
        if all(broken) and (journal.folder / RESULTS).exists():  # A wrong path must not displace good results.
            raise InputError(str(broken[0]))
        if resume and conflict:
            raise InputError(f"{journal.folder}: cannot resume, since {conflict}. Drop --resume to start again.")
        # The harness's two commands, `-r validate` and then `-r benchmark`, are one run.
        validated = all(len(steps) == 1 and "--rtol" in steps[0].recipe for steps in journal.pairs.values())
        follows = validated and not conflict and all(pair.key in journal.pairs for pair in self.pairs)
        if not journal.pairs or not (resume or (follows and self._settings.running_mode == "benchmark")):
            journal.start_afresh(workload.context["group"] for workload in self.workloads)

    def _conflict(self) -> str | None:
        """A sweep may gain settings, but a setting that has gone was changed."""
        planned = {key: pair for pair in self.pairs for key in (pair.key, pair.key[:2])}
        for key, steps in self.journal.pairs.items():
            pair = planned.get(key) or planned.get(key[:2])
            now = json.loads(json.dumps(pair.recipe(timed=True))) if pair else {}
            for step in steps:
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
        workloads = self.workloads
        known = list(dict.fromkeys(name for workload in workloads for name in workload.dynamic))
        for name, size in dict.fromkeys(item for one in workloads for item in one.model.dims.items()):
            if size < 0:
                raise InputError(f"--dim {name}={size}: a size cannot be negative.")
            if name not in known and not any(workload.failure for workload in workloads):
                choices = f"Choose from {', '.join(known)}." if known else "Test data or the model fixes every size."
                raise InputError(
                    f"--dim {name}={size}: no input has that dynamic size.{suggest(name, known)} {choices}"
                )
