"""What all providers of one model share: its inputs, its expected outputs and its converted copies."""

from functools import cached_property
from pathlib import Path

from perfutils.bench import inputs
from perfutils.bench.config import Settings
from perfutils.bench.journal import file_name
from perfutils.bench.models import Model
from perfutils.bench.process import checked, run_job
from perfutils.bench.worker import Failure, Tensors, load_tensors, save_tensors
from perfutils.notes import warn


class Workload:
    """Each file is made in the scratch folder when first wanted, and never beside the model.

    A variant has a `reference`, whose inputs and sizes it takes in place of its own.
    """

    def __init__(
        self, model: Model, fp16_data: bool, settings: Settings, scratch: Path, reference: "Workload | None" = None
    ) -> None:
        self.model, self._settings, self.reference = model, settings, reference
        self._test_data = None if reference else model.test_data_fp16 if fp16_data else model.test_data
        self.folder = scratch / file_name(f"{model.name} {model.dims}") / ("fp16" if fp16_data else "fp32")
        self.expected = self.folder / "expected.npz"
        self.tags: dict[str, int] = dict(reference.tags if reference else model.dims)
        self.context = {"group": file_name(model.group)}
        self.failure: Failure | None = None
        self.dynamic: list[str] = []
        try:
            self.signature = inputs.read_signature(model.path)
            self.test_sets = inputs.find_test_sets(self._test_data)
        except Failure as failure:
            self.failure = failure
            return
        if self._test_data and not self.test_sets:
            warn(f"{self._test_data}: holds no test_data_set_N/input_K.pb, so inputs for {model.name} are generated.")
        if not reference:
            self.dynamic = [] if self.test_sets else self.signature.dynamic()
            self.tags = {name: size for name, size in model.dims.items() if name in self.dynamic}
        self.context |= {"model_sha256": self.signature.digest, "precision": self.signature.precision}
        self.context["model_size_mib"] = f"{self.signature.size_mib:.6g}"

    @cached_property
    def inputs(self) -> Path:
        """The inputs that are validated. Reading them also finds the expected outputs, if the test data has any."""
        self.folder.mkdir(parents=True, exist_ok=True)
        signature = self.signature
        feeds = [inputs.read_test_set(one, "input", signature.inputs, signature.optional) for one in self.test_sets]
        outputs = [inputs.read_test_set(one, "output", signature.outputs, {}) for one in self.test_sets]
        if self.reference:
            feeds = [inputs.conform(feed, signature) for feed in load_tensors(self.reference.inputs)]
        feeds = feeds or [inputs.generate(signature, self.model.dims)]
        self.context["expected_from"] = "test data" if any(outputs) else "CPU provider"
        if any(outputs):
            save_tensors(self.expected, outputs)
        self.context["inputs"] = "; ".join(f"{name} {_shape(value)}" for name, value in feeds[0].items())
        if self._settings.input_data == "random":
            self._save("random", [inputs.randomize(feeds[0], seed) for seed in range(1, inputs.RANDOM_SETS + 1)])
        return self._save("fix", feeds)

    @property
    def timed_inputs(self) -> Path:
        return self.inputs.with_stem(self._settings.input_data)

    def assumed_sizes(self) -> dict[str, int]:
        """The dynamic sizes that nobody set, and that follow from none that were."""
        sizes = inputs.dynamic_sizes(self.signature, self.model.dims) if self.dynamic else {}
        usual = inputs.dynamic_sizes(self.signature, {}) if self.dynamic else {}
        return {name: size for name, size in sizes.items() if name not in self.model.dims and size == usual[name]}

    def converted(self, source: Path, to: str) -> Path:
        """A copy of `source` in "fp16", or with its "shapes" inferred."""
        folder = self.folder / file_name(f"{to} {source}")
        if not (folder / "model.onnx").exists():
            try:
                checked(run_job({"task": "convert", "model": str(source), "to": to}, folder, self._settings.timeout))
            except Failure as failure:
                work = "conversion to fp16" if to == "fp16" else "symbolic shape inference"
                raise Failure("script error", f"{work} failed: {failure}") from failure
        return folder / "model.onnx"

    def _save(self, name: str, sets: list[Tensors]) -> Path:
        save_tensors(path := self.folder / f"{name}.npz", sets)
        return path


def _shape(value: object) -> str:
    return str(list(getattr(value, "shape", ()))).replace(" ", "")
