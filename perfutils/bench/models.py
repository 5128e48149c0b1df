"""Finding models: an .onnx file, a model_list.json, or a folder of model-zoo folders."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from perfutils.errors import InputError
from perfutils.files import check_depth, decode, locate, read_bytes
from perfutils.notes import warn
from perfutils.words import listing


@dataclass(frozen=True)
class Model:
    name: str
    path: Path
    test_data: Path | None = None  # The folder that holds test_data_set_N.
    path_fp16: Path | None = None
    test_data_fp16: Path | None = None
    group: str = "models"
    dims: dict[str, Any] = field(default_factory=dict)  # For each name a size, or a list of sizes to sweep.

    def at_each_size(self) -> list["Model"]:
        """The model once for each combination of its sizes."""
        sizes = product(*map(swept, self.dims.values()))
        return [replace(self, dims=dict(zip(self.dims, each, strict=True))) for each in sizes]


def swept(setting: Any) -> list[Any]:
    """The distinct values of a setting that is one value or a list."""
    return list(dict.fromkeys(setting)) if isinstance(setting, list) else [setting]


def find_models(source: str, workspace: Path) -> list[Model]:
    """The models of one source. A list or a folder is a group of that name."""
    path = (workspace / locate(source)).absolute()
    if path.is_dir():
        path = Path(os.path.normpath(path))
        found, group = list(_from_folder(path, path)), path.name
    elif not path.exists():
        raise InputError(f"{path}: no such file or folder. Name an .onnx file, a model_list.json or a model folder.")
    elif path.suffix.lower() == ".json":
        found, group = list(_from_list(path, workspace)), path.stem
    else:
        test_data = path.parent if any(path.parent.glob("test_data*/")) else None
        if test_data and len(_model_files(path.parent)) > 1:
            warn(f"{path}: the test data beside it may be another model's. To use it, name the folder instead.")
            test_data = None
        return [Model(path.stem, path, test_data)]
    if not found:
        raise InputError(f"{path}: holds no model. Name an .onnx file, a model_list.json or a model folder.")
    return [replace(model, group=group or "models") for model in found]


def reference_first(reference: str, models: list[Model], workspace: Path) -> list[Model]:
    """`models`, led by the one of that path or name. A reference that is not among them is added."""
    path = (workspace / locate(reference)).resolve()
    found = [model for model in models if path in (model.path.resolve(), model.path.resolve().parent)]
    found = found or [model for model in models if model.name == reference]
    if not found and not path.exists():
        raise InputError(
            f"--reference {reference}: no such file or model. The models are {listing(m.name for m in models)}."
        )
    found = found or find_models(reference, workspace)
    if len(paths := dict.fromkeys(model.path for model in found)) > 1:
        raise InputError(f"--reference {reference} could be {listing(paths)}. Name one file.")
    return [found[0], *(model for model in models if model.path.resolve() != found[0].path.resolve())]


def distinct(models: list[Model]) -> list[Model]:
    """Each model once, under a name of its own. Namesakes are told apart by their folders, or else by their groups."""
    namesakes: dict[str, list[Model]] = defaultdict(list)
    for model in models:
        if all(replace(model, group=other.group) != other for other in namesakes[model.name]):
            namesakes[model.name].append(model)
    named: dict[str, Model] = {}
    for same in namesakes.values():
        folders = [model.path.parent.parts for model in same]
        shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (these are tuples of parts)
        for model, folder in zip(same, folders, strict=True):
            by_group = len(set(folders)) < len(same)
            name = "/".join([model.group, model.name] if by_group else [*folder[shared:], model.name])
            if name in named:
                raise InputError(f"{named[name].path} and {model.path} are both called {model.name}. Rename one.")
            named[name] = replace(model, name=decode(name.encode("utf-8", "surrogateescape")))
    return list(named.values())


def _model_files(folder: Path) -> list[Path]:
    """A folder's models, without hidden files and the copies that the EP perf harness leaves behind."""
    files = (path for path in folder.iterdir() if path.suffix.lower() == ".onnx" and not path.is_dir())
    return sorted(path for path in files if not path.name.startswith(".") and "by_trt_perf" not in path.name)


def _from_folder(folder: Path, root: Path, above: frozenset[Path] = frozenset()) -> Iterator[Model]:
    if folder.resolve() in above:
        return
    files, parts = _model_files(folder), folder.relative_to(root).parts
    test_data = folder if any(folder.glob("test_data*/")) else None
    # Deeper down, the parent tells opset7/resnet from opset8/resnet, as in the EP perf harness.
    name = f"{folder.name}_{folder.parent.name}" if len(parts) > 1 else folder.name
    if test_data and not files:
        files = [path for below in sorted(folder.glob("[!.]*/")) for path in _model_files(below)]
    for path in files:
        if len(files) == 1 and (parts or test_data):
            yield Model(name, path, test_data)
        else:
            yield Model(f"{name}/{path.stem}" if parts else path.stem, path, test_data)
    if not test_data:
        for below in sorted(folder.glob("[!.]*/")):
            yield from _from_folder(below, root, above | {folder.resolve()})


def _from_list(path: Path, workspace: Path) -> Iterator[Model]:
    text = decode(read_bytes(path))
    check_depth(text, path)
    try:
        entries = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Mend the list.") from error
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path}: not a model list, which is an array of objects with model_name and model_path.")
    bases = roots = [path.parent, workspace.absolute(), workspace.absolute() / "perf"]
    for number, entry in enumerate(entries, 1):
        fields = {key: value for key, value in entry.items() if isinstance(value, str) and value}
        if "root_working_directory" in fields:
            roots = [base / locate(fields["root_working_directory"]) for base in bases]
            if "model_name" not in entry:
                continue
        if missing := [key for key in ("model_name", "model_path") if key not in fields]:
            raise InputError(f"{path}, entry {number}: {missing[0]} is missing, or is not text. Add it.")
        folders = [root / locate(fields.get("working_directory", ".")) for root in roots]
        folder = next((one for one in folders if (one / fields["model_path"]).exists()), folders[0])
        keys = ("test_data_path", "model_path_fp16", "test_data_path_fp16")
        others = [folder / fields[key] if key in fields else None for key in keys]
        yield Model(fields["model_name"], folder / fields["model_path"], others[0], others[1], others[2])
