"""The settings of a benchmark, and the TOML file that names model groups and providers."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from perfutils.bench.models import Model, find_models
from perfutils.bench.providers import SUFFIX, TRT_DEFAULTS, Provider, provider_named
from perfutils.errors import InputError
from perfutils.files import locate
from perfutils.formats.toml import convert, read_toml

_Size = Annotated[int, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class Settings:
    """What is the same for every pair. The flags of `perfutils bench` describe each field."""

    running_mode: str = "both"
    rounds: int = 5
    test_times: int = 100
    warmup: float = 0.2
    timeout: float = 600
    input_data: str = "fix"
    graph_enablement: str = "all"
    threads: int | None = None
    io_binding: bool = False
    track_memory: bool = False
    profile: bool = True
    trt_ep_options: dict[str, str] = field(default_factory=TRT_DEFAULTS.copy)
    cuda_ep_options: dict[str, str] = field(default_factory=dict)
    trtexec: str | None = None
    rtol: float | None = None
    atol: float | None = None
    percent_mismatch: float | None = None
    max_error_pct: float | None = None

    def __post_init__(self) -> None:
        floors = {"rounds": 1, "test_times": 1, "threads": 1, "timeout": 0.001}
        for name in (*floors, "warmup", "rtol", "atol", "percent_mismatch", "max_error_pct"):
            value, floor = getattr(self, name), floors.get(name, 0)
            if value is not None and not floor <= value < float("inf"):
                raise InputError(f"--{name.replace('_', '-')} is {value:g}. It must be a number from {floor:g} up.")

    def tags(self) -> dict[str, Any]:
        """The settings that make a different benchmark, where they are not the usual ones."""
        names = ("input_data", "graph_enablement", "threads", "io_binding")
        return {name: getattr(self, name) for name in names if getattr(self, name) != getattr(Settings, name)}


class _File(msgspec.Struct):
    groups: dict[str, Any] = {}
    providers: dict[str, Any] = {}


class _Group(msgspec.Struct):
    models: list[str] | dict[str, str]
    dims: dict[str, _Size | Annotated[list[_Size], msgspec.Meta(min_length=1)]] = {}


class _Provider(msgspec.Struct):
    provider: str | None = None
    options: dict[str, str | int | float | bool] = {}
    threads: Annotated[int, msgspec.Meta(ge=1)] | None = None
    optimization: Literal["disable", "basic", "extended", "layout", "all"] | None = None
    fp16: bool = False
    library: str | None = None
    python: str | None = None


class Config:
    """A configuration file. Its paths are relative to the file itself."""

    def __init__(self, source: str) -> None:
        self._path = locate(source).absolute()
        self._file = convert(read_toml(self._path), _File, f"{self._path}, top level")

    def providers(self) -> dict[str, Provider]:
        return {name: self._provider(name, table) for name, table in self._file.providers.items()}

    def models(self, groups: list[str]) -> list[Model]:
        """The models of these groups, or of all."""
        models, known = [], self._file.groups
        for name in dict.fromkeys(groups or known):
            if name not in known:
                raise InputError(f"{self._path}: has no group {name}. Its groups are: {', '.join(known) or 'none'}.")
            group = convert(known[name], _Group, f"{self._path}, [groups.{name}]")
            sources = group.models.items() if isinstance(group.models, dict) else [("", one) for one in group.models]
            for alias, source in sources:
                found = find_models(source, self._path.parent)
                for model in found:
                    title = alias if len(found) == 1 else f"{alias}/{model.name}"
                    models.append(replace(model, name=title if alias else model.name, group=name, dims=group.dims))
        return models

    def _provider(self, name: str, table: Any) -> Provider:
        given = convert(table, _Provider, f"{self._path}, [providers.{name}]")
        base = given.provider or name
        try:
            start = Provider(base, base.removesuffix(SUFFIX)) if given.library else provider_named(base, {})
        except InputError as error:
            raise InputError(f"{self._path}, [providers.{name}]: {error}") from error
        return replace(
            start,
            name=name,
            custom=True,
            library=given.library and self._locate(given.library),
            options={key: str(value) for key, value in given.options.items()},
            threads=given.threads,
            optimization=given.optimization,
            fp16=given.fp16 or start.fp16,
            python=given.python and self._locate(given.python),
        )

    def _locate(self, name: str) -> str:
        """Links are not followed: an environment's interpreter is a link that leads out of it."""
        path = self._path.parent / locate(name)
        return str(path) if path.exists() or Path(name).name != name else shutil.which(name) or str(path)
