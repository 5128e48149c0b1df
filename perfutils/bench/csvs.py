"""The EP perf harness's CSVs, a set for each group of models, for the dashboards and scripts that read them."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from perfutils.bench.config import Settings
from perfutils.bench.journal import Step, swept_models
from perfutils.files import replacing
from perfutils.formats import ep_perf
from perfutils.formats.ep_perf import ALL_PROVIDERS, CPU, ORT_PROVIDERS

_SUCCESS = (
    "engine,version,device,fp16,io_binding,graph_optimizations,enable_cache,model_name,inputs,batch_size,"
    "sequence_length,datetime,test_times,QPS,average_latency_ms,latency_variance,latency_90_percentile,"
    "latency_95_percentile,latency_99_percentile"
)
_METRICS = (
    "Model,% CUDA operators (not fall back to CPU),Total TRT operators,Total operators,% TRT operator,"
    "Total TRT execution time,Total execution time,% TRT execution time"
)

Rows = Iterator[Sequence[Any]]


def write_csvs(folder: Path, pairs: Iterable[list[Step]], settings: Settings) -> None:
    groups = defaultdict(list)
    for steps in pairs:
        groups[steps[0].context["group"]].append(steps)
    for name, members in groups.items():
        for file, rows in _Group(members, settings).tables().items():
            with replacing(folder / name / file) as path, path.open("w", encoding="utf-8", newline="") as out:
                csv.writer(out).writerows(rows)


class _Group:
    def __init__(self, pairs: list[list[Step]], settings: Settings) -> None:
        self._settings = settings
        taken = {steps[0].provider for steps in pairs}  # Both CPU and ORT-CPUFp32 may have run.
        swept, self._pairs = swept_models(steps[0].key for steps in pairs), {}
        for steps in pairs:
            (model, provider, setting), column = steps[0].key, steps[0].column
            name = f"{model} ({setting})" if model in swept else model
            self._pairs[name, provider if column in taken else column] = steps
        self._failed = {key: steps[-1].failure for key, steps in self._pairs.items() if steps[-1].failure}
        self._models = list(dict.fromkeys(model for model, _ in self._pairs))
        self._others = list(dict.fromkeys(ep for _, ep in self._pairs if ep not in ALL_PROVIDERS))

    def tables(self) -> dict[str, Rows]:
        return {
            ep_perf.LATENCY_CSV: self._latency(),
            ep_perf.SESSION_CSV: self._session(),
            ep_perf.STATUS_CSV: self._status(),
            ep_perf.FAIL_CSV: self._fail(),
            ep_perf.SUCCESS_CSV: self._success(),
            ep_perf.METRICS_CSV: self._metrics(),
            ep_perf.OP_METRICS_CSV: self._op_metrics(),
            ep_perf.SPECS_CSV: self._specs(),
        }

    def _steps(self, model: str, ep: str) -> list[Step]:
        """A pair that failed, in any round, has no figures."""
        return [] if (model, ep) in self._failed else self._pairs.get((model, ep), [])

    def _cell(self, model: str, ep: str, metric: str, reduce: Any, scale: float = 1) -> str:
        values = [value for step in self._steps(model, ep) for value in step.metrics.get(metric, ())]
        return f"{reduce(values) * scale:.7g}" if values else ""

    def _latency(self) -> Rows:
        kinds = [
            (ep_perf.MEAN, "latency", np.mean),
            (ep_perf.P90, "latency", lambda values: np.percentile(values, 90)),
            (ep_perf.MEMORY, "peak_gpu_memory", max),
        ]
        columns = [(ep, *kind) for ep in (*ALL_PROVIDERS, *self._others) for kind in kinds[: 2 if ep == CPU else 3]]
        yield ["Model", *(ep + ending for ep, ending, _, _ in columns)]
        for model in self._models:
            yield [model, *(self._cell(model, ep, metric, reduce) for ep, _, metric, reduce in columns)]

    def _session(self) -> Rows:
        kinds = [(ep_perf.SESSION, "cold_session_creation"), (ep_perf.SECOND_SESSION, "session_creation")]
        columns = [(ep, *kind) for eps in (ORT_PROVIDERS, self._others) for kind in kinds for ep in eps]
        yield ["Model", *(ep + ending for ep, ending, _ in columns)]
        for model in self._models:
            yield [model, *(self._cell(model, ep, metric, np.median, 1e-3) for ep, _, metric in columns)]

    def _status(self) -> Rows:
        eps, words = (
            [*ALL_PROVIDERS, *self._others],
            dict.fromkeys(self._pairs, "Pass") | dict.fromkeys(self._failed, "Fail"),
        )
        yield ["Model", *eps]
        yield from ([model, *(words.get((model, ep), "") for ep in eps)] for model in self._models)

    def _fail(self) -> Rows:
        yield ["model", "ep", "error type", "error message"]
        yield from ([*key, *failure] for key, failure in self._failed.items())

    def _success(self) -> Rows:
        yield _SUCCESS.split(",")
        for model, ep in self._pairs:
            steps = [step for step in self._steps(model, ep) if step.round]
            if not steps or "onnxruntime" not in steps[0].context:
                continue
            times, context = np.concatenate([step.metrics["latency"] for step in steps]), steps[0].context
            own, recipe = json.loads(context["provider_settings"] or "{}"), steps[0].recipe
            shapes = [json.loads(text) for text in re.findall(r" (\[[\d,]*\])(?:;|$)", context["inputs"])]
            shape = shapes[0] if shapes else []
            batch, length = shape[0] if len(shape) > 1 else 1, shape[1] if len(shape) == 2 else 1
            # As in the harness, the variance is of seconds, times 1000.
            figures = [1e3 * batch / times.mean(), times.mean(), times.var() / 1e3, *np.percentile(times, (90, 95, 99))]
            level, cache = own.get("optimization", recipe["--graph-enablement"]), own.get("trt_engine_cache_enable")
            session = [ep, own.get("fp16", False), recipe["--io-binding"], level, cache or False]
            when = datetime.fromisoformat(steps[0].time).replace(tzinfo=None)
            workload = [model, len(shapes), batch, length, when, len(times)]
            yield ["onnxruntime", context["onnxruntime"], *session, *workload, *(f"{figure:.7g}" for figure in figures)]

    def _metrics(self) -> Rows:
        yield _METRICS.split(",")
        for model in self._models:
            for precision, suffix in (("Fp32", ""), ("Fp16", " (FP16)")):
                cuda, trt = f"ORT-CUDA{precision}", f"ORT-TRT{precision}"
                row: list[Any] = [model + suffix, self._share(model, cuda, "node"), *[""] * 6]
                if steps := self._steps(model, trt):
                    nodes, spent = steps[-1].nodes, 1e3 * sum(steps[-1].operators.values())
                    row[2:5] = (
                        nodes.get("TensorrtExecutionProvider"),
                        sum(nodes.values()),
                        self._share(model, trt, "node"),
                    )
                    if share := self._share(model, trt, "time"):
                        row[5:] = round(spent * float(share)), round(spent), share
                yield row

    def _op_metrics(self) -> Rows:
        yield ["Model", "Ep", "op percentage in each ep"]
        yield from ([*key, share] for key in self._pairs if (share := self._share(*key, "node")))

    def _share(self, model: str, ep: str, of: str) -> str:
        return self._cell(model, ep, f"provider_{of}_share", np.median, 0.01)

    def _specs(self) -> Rows:
        context, settings = next(iter(self._pairs.values()))[0].context, self._settings
        options = {
            "TensorrtExecutionProvider": settings.trt_ep_options,
            "CUDAExecutionProvider": settings.cuda_ep_options,
        }
        specs = {name: context.get(name.lower(), "Unknown") for name in ("CPU", "GPU", "TensorRT", "CUDA", "CuDNN")}
        yield [".", "Spec", "Version"]
        for number, spec in enumerate((specs | {"EPOptionOverrides": json.dumps(options)}).items(), 1):
            yield [number, *spec]
