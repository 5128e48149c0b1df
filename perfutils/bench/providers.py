"""From a provider's name to the way its sessions are made."""

from dataclasses import dataclass, field

from perfutils.errors import InputError, suggest
from perfutils.formats.ep_perf import ALL_PROVIDERS, CPU

SUFFIX = "ExecutionProvider"
TRTEXEC = "trtexec"
COMPARISONS = {"cuda_trt": ALL_PROVIDERS, "acl": (CPU, "ORT-ACLFp32")}
TRT_DEFAULTS = {"trt_engine_cache_enable": "True", "trt_max_workspace_size": str(4 << 30)}

_HARNESS = {"ORT-CPU": "CPU", "ORT-CUDA": "CUDA", "ORT-TRT": "Tensorrt", "ORT-ACL": "ACL", "TRT": TRTEXEC}
_IN_OTHER_BUILDS = ("ACL", "ArmNN", "NvTensorRTRTX", "ROCM")
_USE_FP16, _USE_TF32 = ("CoreML", "Nnapi", "QNN"), ("CUDA", "NvTensorRTRTX", "Tensorrt", TRTEXEC)


@dataclass(frozen=True)
class Provider:
    name: str  # As results show it.
    engine: str  # The runtime's name for it without "ExecutionProvider", or "trtexec".
    options: dict[str, str] = field(default_factory=dict)
    threads: int | None = None
    optimization: str | None = None
    fp16: bool = False
    library: str | None = None
    python: str | None = None
    custom: bool = False  # Defined in a configuration file.

    @property
    def runtime_name(self) -> str:
        return self.engine + SUFFIX

    @property
    def needs_fp16_model(self) -> bool:
        """TensorRT lowers the precision by itself. The others are given a model in fp16."""
        return self.fp16 and self.engine not in ("Tensorrt", TRTEXEC)

    @property
    def precision(self) -> str:
        """The lowest precision in which it may compute an fp32 model."""
        accelerated = self.engine == "OpenVINO" and not self.options.get("device_type", "CPU").startswith("CPU")
        if self.fp16 or accelerated or "16" in self.options.get("precision", "") or self.engine in _USE_FP16:
            return "fp16"
        return "tf32" if self.engine in _USE_TF32 else "fp32"

    @property
    def harness_name(self) -> str:
        """The column of the EP perf harness's CSVs that this provider belongs in."""
        stem = next((stem for stem, engine in _HARNESS.items() if engine == self.engine), None)
        own_name = self.custom and self.name.lower() != self.engine.lower()
        return self.name if own_name or stem is None else stem + ("Fp16" if self.fp16 else "Fp32")

    def chain(self, trt: dict[str, str], cuda: dict[str, str], threads: int | None) -> list[tuple[str, dict[str, str]]]:
        """The session's providers with their options, in order of preference."""
        if self.engine == "Tensorrt":
            options = {"trt_engine_cache_path": "engine_cache", **trt, "trt_fp16_enable": str(self.fp16)}
            return [(self.runtime_name, options | self.options), ("CUDA" + SUFFIX, cuda)]
        if self.engine == "OpenVINO" and threads:  # It has a thread pool of its own.
            return [(self.runtime_name, {"num_of_threads": str(threads)} | self.options)]
        return [(self.runtime_name, (cuda if self.engine == "CUDA" else {}) | self.options)]


def provider_named(name: str, custom: dict[str, Provider]) -> Provider:
    """A provider from the configuration, one of the harness's, or any that ONNX Runtime knows."""
    import onnxruntime

    engines = [*(known.removesuffix(SUFFIX) for known in onnxruntime.get_all_providers()), *_IN_OTHER_BUILDS]
    stock = [Provider(engine, engine) for engine in engines]
    stock += [Provider(one, _HARNESS[one[:-4]], fp16=one.endswith("16")) for one in (*ALL_PROVIDERS, "ORT-ACLFp32")]
    choices = [*custom.values(), *stock]
    short = name.removesuffix(SUFFIX)
    for fold in (str, str.lower):
        for choice in choices:
            if fold(choice.name) in (fold(name), fold(short)):
                return choice
    if short != name:  # Spelled in full, so perhaps from a build that this one has not heard of.
        return Provider(short, short)
    names = [choice.name for choice in choices]
    raise InputError(f"{name} is not a provider.{suggest(name, names)} The choices are {', '.join(names)}.")


def choose_providers(
    names: list[str], comparison: str | None, custom: dict[str, Provider], fp16: bool, trtexec: bool
) -> list[Provider]:
    """The named providers; else a comparison's; else the configuration's; else every one that can take nodes."""
    import onnxruntime

    names = [name for text in names for name in ([text] if text in custom else text.replace(",", " ").split())]
    if not names and custom and not comparison:
        return list(custom.values())
    if not names:
        available = [name.removesuffix(SUFFIX) for name in reversed(onnxruntime.get_available_providers())]
        if comparison:
            names = list(COMPARISONS[comparison])
        else:
            names = [name for name in available if name not in ("Azure", "CUDA", "Tensorrt")]
            names += [name for name in ALL_PROVIDERS[1:] if _HARNESS[name[:-4]] in (*available, TRTEXEC)]
        names = [name for name in names if (fp16 or "Fp16" not in name) and (trtexec or not name.startswith("TRT"))]
    return list({provider.name: provider for provider in (provider_named(name, custom) for name in names)}.values())


def parse_options(text: str, flag: str) -> dict[str, str]:
    """Options from `k=v,k=v`. A comma with no `=` after it belongs to the value, as in TensorRT's shape ranges."""
    options: dict[str, str] = {}
    for part in filter(None, text.split(",")):
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if not equals and options:
            options[next(reversed(options))] += f",{key}"
        elif not equals or not key or key in options:
            cause = f"{key} is given twice" if key in options else f'"{part}" is not key=value'
            raise InputError(f"{flag}: {cause}. Write it as key=value,key=value.")
        else:
            options[key] = value
    return options
