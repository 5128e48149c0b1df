"""Validate and time models on execution providers.

Each pair of a model and a provider is checked, and then timed in several fresh processes. A pair that fails is
recorded with its reason, and the others go on. `perfutils providers` makes a report of the result folder, and
`perfutils scaling` of a sweep.
"""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from perfutils.cli.labels import ci_labels, connected_store, flag_labels
from perfutils.cli.shared import LabelFlags
from perfutils.errors import GATE_FAILED, InputError, ServiceError, require
from perfutils.files import locate
from perfutils.notes import warn

if TYPE_CHECKING:
    from perfutils.bench.harness import Harness

QUESTION = "providers"


class Flags(LabelFlags):
    # .onnx files, model_list.json files, or folders of models. By default model_list.json. [-m]
    model_source: list[str] | None = None
    workspace: str = "."  # The folder that model sources are relative to. [-w]
    config: str | None = None  # A TOML file that names groups of models, and providers.
    groups: list[str] | None = None  # Run only these groups of the configuration.
    # Providers, such as CPU, OpenVINO or ORT-TRTFp16. By default the configuration's, else every usable one. [-e, --ep]
    ep_list: list[str] | None = None
    comparison: Literal["cuda_trt", "acl"] | None = None  # Run one of the EP perf harness's sets of providers. [-c]
    fp16: bool = True  # Whether the default providers, and those of -c, include CUDA and TensorRT in fp16.
    running_mode: Literal["validate", "benchmark", "both"] = "both"  # A pair that fails validation is not timed. [-r]
    perf_result_path: str = "result"  # The result folder. [-o]
    resume: bool = False  # Go on with the run in the result folder, repeating nothing that it finished.
    store: str | None = None  # Also add the results to this store: a folder or kusto://HOST/DATABASE.
    fail_on_error: bool = False  # Exit 1 if any pair fails, or a variant is over its error budget.

    rounds: int = 5  # Fresh processes for each pair. Each is one run.
    test_times: int = 100  # Timed calls in each round. [-t]
    warmup: float = 0.2  # Seconds of untimed calls before them.
    timeout: float = 600  # Seconds that one process may take.
    input_data: Literal["fix", "random"] = "fix"  # Time the test data, or seeded random values like it. [-i]
    # A dynamic size, as name=N, for models with no test data. Repeatable. name=16,64,128 sweeps it. [sweep]
    dim: dict[str, int] | None = None
    graph_enablement: Literal["disable", "basic", "extended", "layout", "all"] = "all"  # Graph optimisations. [-g]
    threads: int | None = None  # Threads within an operator. By default the runtime chooses. 1,2,4 sweeps. [sweep]
    io_binding: bool = False  # Bind inputs and outputs once, outside the timed calls. [-b]
    track_memory: bool = False  # Record the peak of NVIDIA GPU memory. The process's own peak always is. [-z]
    profile: bool = True  # Whether each round ends with a profiled pass, which gives each operator's time.
    trt_ep_options: str | None = None  # TensorRT's options, as k=v,k=v. By default an engine cache and 4 GiB.
    cuda_ep_options: str | None = None  # CUDA's options, as k=v,k=v.
    trtexec: str | None = None  # The path of trtexec, for TRTFp32 and TRTFp16.

    rtol: float | None = None  # Relative tolerance. By default from the precision: 0.001 for fp32.
    atol: float | None = None  # Absolute tolerance. By default in proportion to the output's scale.
    percent_mismatch: float | None = None  # Percentage of an output's values that may be off. By default 0 for fp32.

    # A model, by its path or name, of which all the others are variants. They get its inputs, and their error is
    # measured against its outputs.
    reference: str | None = None
    max_error_pct: float | None = None  # The error that a pair may have and be recommended. By default 100 x rtol.

    # Ignored, as by the EP perf harness's wrapper: the CSVs are always written, under their usual names.
    # [--benchmark-fail-csv, --benchmark-success-csv, --benchmark-latency-csv, --benchmark-metrics-csv,
    # --system-info-csv]
    write_test_result: list[str] | None = None


def main(flags: Flags) -> int | None:
    for module in ("onnx", "onnxruntime", "psutil"):
        require(module, "bench")
    from perfutils.bench import summary
    from perfutils.bench.inputs import BAD_DATA, BAD_MODEL

    harness = plan(flags)
    if flags.write_test_result:
        usual = Path(flags.perf_result_path, "GROUP", "latency.csv")
        warn(f"--write-test-result and the flags that name CSVs are ignored. The tables are {usual} and so on.")
    store = connected_store(flags.store)
    results = harness.run(operator_times, flags.resume)
    print(summary.describe(harness))
    if store is not None:
        print(f"Added {store.add(results)} new rows to {store.location}.")

    pairs = harness.journal.pairs
    failures = {pair: steps[-1].failure for pair, steps in pairs.items() if steps[-1].failure}
    if len(failures) == len(pairs) and not harness.journal.has_times:
        (model, provider, _), (kind, message) = next(iter(failures.items()))
        cause = f"nothing could be measured. {model} on {provider}: {kind}: {message}"
        if all(kind in (BAD_MODEL, BAD_DATA) for kind, _ in failures.values()):
            raise InputError(cause)
        if not flags.fail_on_error:
            raise ServiceError(cause)
    too_far = any(step.over_budget for steps in pairs.values() for step in steps if "reference" in step.context)
    return GATE_FAILED if (failures or too_far) and flags.fail_on_error else None


def plan(flags: Flags) -> "Harness":
    from perfutils.bench.config import Config, Settings
    from perfutils.bench.harness import Harness
    from perfutils.bench.models import distinct, find_models, reference_first
    from perfutils.bench.providers import TRT_DEFAULTS, choose_providers, parse_options
    from perfutils.results.labels import check_labels

    values = {field.name: getattr(flags, field.name) for field in fields(Settings) if field.name != "threads"}
    values["cuda_ep_options"] = parse_options(flags.cuda_ep_options or "", "--cuda-ep-options")
    values["trt_ep_options"] = parse_options(flags.trt_ep_options or "", "--trt-ep-options") or TRT_DEFAULTS
    config = None if flags.config is None else Config(flags.config)
    if flags.groups and not config:
        raise InputError("--groups picks among the groups of a configuration. Name one with --config.")

    workspace, sources = locate(flags.workspace), flags.model_source or []
    models = config.models(flags.groups or []) if config and (flags.groups or not sources) else []
    if not models and not sources:
        if not (workspace / "model_list.json").exists():
            raise InputError("bench needs models. Name an .onnx file, a model_list.json or a folder with -m.")
        sources = ["model_list.json"]
    models += [model for source in sources for model in find_models(source, workspace)]
    if flags.reference is not None:
        models = reference_first(flags.reference, models, workspace)
    models = distinct([replace(model, dims=model.dims | (flags.dim or {})) for model in models])
    custom = config.providers() if config else {}
    providers = choose_providers(flags.ep_list or [], flags.comparison, custom, flags.fp16, bool(flags.trtexec))

    labels = check_labels(ci_labels() | flag_labels(flags))
    if len(models) == 1 and "benchmark" in labels:  # Renamed here, it has that name in the CSVs too.
        models = [replace(models[0], name=labels.pop("benchmark"))]
    if len(providers) == 1 and "backend" in labels:
        providers = [replace(providers[0], name=labels.pop("backend"))]
    folder = locate(flags.perf_result_path)
    return Harness(models, providers, Settings(**values), folder, labels, flags.threads, flags.reference is not None)


def operator_times(path: Path) -> tuple[dict[str, float], dict[str, float]]:
    """The median self time of one inference in milliseconds: by operator, and by provider."""
    from perfutils.profiles import read_profile
    from perfutils.sources.operators import median_times

    profile = read_profile(path)
    return median_times(profile, "op"), median_times(profile, "provider")
