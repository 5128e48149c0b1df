"""One model on one provider: a check, and then rounds of timing, each in a fresh process."""

import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from perfutils.bench import trtexec
from perfutils.bench.config import Settings
from perfutils.bench.journal import UNITS, Step, file_name, setting
from perfutils.bench.process import checked, run_job
from perfutils.bench.providers import TRTEXEC, Provider
from perfutils.bench.validation import PRECISIONS, Tolerance, is_zero_or_nan, validate, without_padding
from perfutils.bench.worker import Failure, Tensors, load_tensors
from perfutils.bench.workload import Workload
from perfutils.errors import InputError
from perfutils.files import replacing
from perfutils.formats.ep_perf import PROFILES
from perfutils.notes import warn
from perfutils.words import listing

ProfileReader = Callable[[Path], tuple[dict[str, float], dict[str, float]]]
"""From a profile to the milliseconds of one inference: by operator, and by provider."""

CPU = Provider("CPU", "CPU")


class Pair:
    def __init__(self, workload: Workload, provider: Provider, settings: Settings, labels: dict[str, Any]) -> None:
        self.workload, self.provider, self._settings = workload, provider, settings
        self._labels = {name: str(value) for name, value in labels.items()}
        self.key = (workload.model.name, provider.name, setting(self.recipe(timed=False)))
        self.swept = False  # Whether the model runs at other settings too.
        self._folder = workload.folder / "providers" / file_name(f"{provider.name} {settings.threads}")
        self._infer_shapes = False

    def recipe(self, timed: bool) -> dict[str, Any]:
        """What a step depends on, by the name under which the user sets it."""
        names = ["graph_enablement", "threads", "trt_ep_options", "cuda_ep_options"]
        names += (
            ["rtol", "atol", "percent_mismatch", "max_error_pct"] if self._settings.running_mode != "benchmark" else []
        )
        names += ["test_times", "input_data", "io_binding"] if timed else []
        return {f"--{name.replace('_', '-')}": getattr(self._settings, name) for name in names} | {
            "model file": self.workload.context.get("model_sha256"),
            "--reference": self.workload.context.get("reference_sha256"),
            "provider settings": asdict(self.provider),
            "--dim": self.workload.tags,
            "labels": self._labels,
        }

    def run(self, number: int, output: Path, read_profile: ProfileReader) -> Step:
        """Round `number`, or the check if it is 0. Whatever goes wrong with the pair becomes the step's failure."""
        tags, now = self._settings.tags() | self.workload.tags, datetime.now(UTC).isoformat()
        if self.provider.engine == TRTEXEC and not trtexec.times_transfers(self.provider):
            tags["transfers"] = "off"  # It is then another benchmark, and is ranked against no provider that copies.
        step = Step(*self.key[:2], number, now, tags, {}, self.recipe(number > 0), self.provider.harness_name)
        result: dict[str, Any] = {}
        try:
            if self.workload.failure:
                raise self.workload.failure
            result = self._measure(self._settings.test_times if number else 0)
            late_failure = result.pop("failure", None) if "latency" in result else None
            checked(result)
            if self._settings.running_mode != "benchmark" and not (number and self.provider.engine == TRTEXEC):
                result |= self._validate()
            if late_failure:
                part = "profiled pass" if "session_creation" in result and self._settings.profile else "later session"
                warn(f"{self}: was timed, but its {part} failed ({': '.join(late_failure)})")
            self._record(step, result, output, read_profile)
        except Failure as failure:
            step.failure = [failure.kind, " ".join(failure.message.split())[:2000].encode(errors="replace").decode()]
        step.context = self.workload.context | self._context() | result.get("versions", {})
        return step

    def __str__(self) -> str:
        return " on ".join(self.key[:2]) + (f" ({self.key[2]})" if self.swept else "")

    @property
    def _profile(self) -> str:
        model, provider, own = self.key
        name = f"{provider}_{own.replace('=', '-').replace(', ', '_')}" if self.swept else provider
        return f"{PROFILES}/{file_name(model)}/{file_name(name)}.json"

    @property
    def _tolerance(self) -> Tolerance:
        precision = max(self.workload.signature.precision, self.provider.precision, key=list(PRECISIONS).index)
        return Tolerance(precision, self._settings.rtol, self._settings.atol, self._settings.percent_mismatch)

    def _context(self) -> dict[str, str]:
        provider, settings = self.provider, self._settings
        options = dict(provider.chain(settings.trt_ep_options, settings.cuda_ep_options, provider.threads))
        own: dict[str, Any] = {
            "threads": provider.threads,
            "optimization": provider.optimization,
            "fp16": provider.fp16,
        }
        own = {name: value for name, value in own.items() if value} | options[provider.runtime_name]
        context = {"provider": provider.engine, "provider_settings": json.dumps(own, sort_keys=True) if own else ""}
        if not self.workload.failure:
            budget = self._tolerance.budget_pct if settings.max_error_pct is None else settings.max_error_pct
            context["error_budget_pct"] = f"{budget:g}"
        if provider.engine == TRTEXEC:
            return context | {"transfers": "on" if trtexec.times_transfers(provider) else "off"}
        return context | ({"profile": self._profile} if settings.profile else {})

    def _measure(self, calls: int) -> dict[str, Any]:
        workload, model = self.workload, self.workload.model.path
        (self._folder / "outputs.npz").unlink(missing_ok=True)
        if self.provider.engine == TRTEXEC:
            return trtexec.measure(workload, self.provider, self._settings, calls, self._folder)
        if self.provider.needs_fp16_model:
            model = workload.model.path_fp16 or workload.converted(model, "fp16")
        if self._infer_shapes:
            model = workload.converted(model, "shapes")
        result = self._run_session(workload, self.provider, model, calls, self._folder)
        kind, message = result.get("failure", ("", ""))
        if "shape inference" in message.lower() and "nodes" not in result and not self._infer_shapes:
            self._infer_shapes = True
            return self._measure(calls)
        if kind == "runtime error" and "nodes" in result and "latency" not in result and not workload.test_sets:
            remedy = (
                "set --dim or give it test data" if (workload.reference or workload).dynamic else "give it test data"
            )
            origin = "are the reference's" if workload.reference else "were made up"
            result["failure"][1] += (
                f" Its inputs {origin}: {listing(workload.context['inputs'].split('; '), 4)}. If unfit, {remedy}."
            )
        return result

    def _run_session(
        self, workload: Workload, provider: Provider, model: Path, calls: int, folder: Path
    ) -> dict[str, Any]:
        settings = self._settings
        threads = provider.threads or settings.threads
        job = {
            "task": "measure",
            "model": str(model),
            "providers": provider.chain(settings.trt_ep_options, settings.cuda_ep_options, threads),
            "library": provider.library,
            "optimization": provider.optimization or settings.graph_enablement,
            "threads": threads,
            "inputs": str(workload.inputs),
            "timed_inputs": str(workload.timed_inputs),
            "calls": calls,
            "warmup": settings.warmup,
            "io_binding": settings.io_binding,
            "profile": bool(calls) and settings.profile,
        }
        return run_job(job, folder, settings.timeout, provider.python, gpu=bool(calls) and settings.track_memory)

    def _validate(self) -> dict[str, float]:
        """The provider must give the model's own outputs. A variant's error is then measured against its reference."""
        if not (path := self._folder / "outputs.npz").exists():
            warn(f"{self}: was not validated, because trtexec exported no usable outputs.")
            return {}
        outputs = load_tensors(path)
        errors = validate(outputs, self._expected(self.workload), self._tolerance)
        if reference := self.workload.reference:
            feeds = load_tensors(reference.inputs)
            ours, theirs = (without_padding(side, feeds) for side in (outputs, self._expected(reference)))
            errors = validate(ours, theirs, replace(self._tolerance, enforced=False))
        return errors

    def _expected(self, workload: Workload) -> list[Tensors]:
        """With no expected outputs in the test data, those of the stock CPU provider stand in."""
        if not workload.expected.exists():
            folder, name = self._folder, workload.model.name
            if workload is not self.workload or replace(self.provider, name=CPU.name, custom=False) != CPU:
                folder = workload.folder / "reference"
                try:
                    checked(self._run_session(workload, CPU, workload.model.path, 0, folder))
                except Failure as failure:
                    cause = f"the CPU provider gave no outputs ({failure})"
                    advice = f"Give {name} test data with outputs, or skip validation with -r benchmark."
                    raise Failure("no reference", f"{cause}. {advice}") from failure
            shutil.copyfile(folder / "outputs.npz", partial := workload.expected.with_suffix(".partial"))
            partial.replace(workload.expected)
            if is_zero_or_nan(load_tensors(workload.expected)):
                warn(f"{name}: its outputs are all zero or NaN, so validation proves little. Give it test data.")
        return load_tensors(workload.expected)

    def _record(self, step: Step, result: dict[str, Any], output: Path, read_profile: ProfileReader) -> None:
        name, step.nodes = self.provider.runtime_name, result.get("nodes", {})
        if not step.round and "first_session_creation" in result:
            result["cold_session_creation"] = result.pop("first_session_creation")
            result["cold_first_inference"] = result.pop("first_inference")  # TensorRT builds here if shapes vary.
        if total := sum(step.nodes.values()):
            result["provider_node_share"] = 100 * step.nodes.get(name, 0) / total
        if result.get("profile"):
            profile = self._folder / result["profile"]
            try:
                step.operators, by_provider = read_profile(profile)
            except InputError as error:
                warn(f"{self}: was timed, but has no operator times ({str(error).removeprefix(f'{profile}: ')})")
            else:
                if spent := sum(by_provider.values()):
                    result["provider_time_share"] = 100 * by_provider.get(name, 0) / spent
                with replacing(output / self._profile) as kept:
                    shutil.move(profile, kept)
        values = {metric: result[metric] for metric in UNITS if metric in result}
        step.metrics = {metric: value if isinstance(value, list) else [value] for metric, value in values.items()}
