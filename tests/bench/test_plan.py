"""From flags, lists and configurations to the models and providers that will run."""

import json

import onnxruntime
import pytest

from perfutils import InputError
from perfutils.bench.config import Config
from perfutils.bench.journal import file_name
from perfutils.bench.models import Model, distinct, find_models
from perfutils.bench.providers import choose_providers, parse_options, provider_named
from perfutils.formats.ep_perf import ALL_PROVIDERS, ORT_PROVIDERS


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_a_zoo_s_models_are_named_by_their_folders(tmp_path):
    data = "test_data_set_0/input_0.pb"
    touch(tmp_path / "zoo", "loose.onnx", "bert/model.onnx", f"bert/{data}", "bert/new_by_trt_perf.onnx", ".git/x.onnx")
    touch(tmp_path / "zoo", "opset7/net/m.onnx", "opset8/net/m.onnx", "two/a.onnx", "two/b.onnx")
    models = {model.name: model for model in find_models("zoo", tmp_path)}
    assert list(models) == ["loose", "bert", "net_opset7", "net_opset8", "two/a", "two/b"]
    assert {name for name, model in models.items() if model.test_data} == {"bert"}
    assert {model.group for model in models.values()} == {"zoo"}


def test_namesakes_are_told_apart_and_none_is_dropped(tmp_path):
    hub = [Model("model", tmp_path / name / "onnx" / "model.onnx") for name in ("bert", "gpt", "bert")]
    assert [model.name for model in distinct(hub)] == ["bert/onnx/model", "gpt/onnx/model"]
    sizes = {"short": 8, "long": 512, "again": 8}
    groups = [Model("net", tmp_path / "net.onnx", group=name, dims={"n": size}) for name, size in sizes.items()]
    assert {model.name: model.dims["n"] for model in distinct(groups)} == {"short/net": 8, "long/net": 512}
    with pytest.raises(InputError, match="both called net"):
        distinct([Model("net", tmp_path / name) for name in ("a.onnx", "b.onnx")])


def test_test_data_of_unsure_ownership_is_left_with_a_warning(tmp_path, warnings_heard):
    touch(tmp_path, "a.onnx", "b.onnx", "test_data_set_0/input_0.pb")
    assert find_models("a.onnx", tmp_path)[0].test_data is None
    assert "may be another model's" in warnings_heard[0]


def test_a_list_s_root_applies_to_later_entries(tmp_path):
    touch(tmp_path, "lists/a/m.onnx", "elsewhere/b/m.onnx")
    entry = {"model_path": "m.onnx", "test_data_path": "data"}
    entries = [
        {"model_name": "A", "working_directory": "a", **entry},
        {"root_working_directory": str(tmp_path / "elsewhere")},
        {"model_name": "B", "working_directory": "b", "model_path_fp16": "h.onnx", "test_data_path_fp16": "h", **entry},
    ]
    (tmp_path / "lists" / "nightly.json").write_text(json.dumps(entries), encoding="utf-16")
    a, b = find_models("lists/nightly.json", tmp_path)
    assert (a.group, a.path, a.test_data) == ("nightly", tmp_path / "lists/a/m.onnx", tmp_path / "lists/a/data")
    assert (b.path_fp16, b.test_data_fp16) == (tmp_path / "elsewhere/b/h.onnx", tmp_path / "elsewhere/b/h")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "line 1"),
        ("{}", "not a model list"),
        ('[{"model_name": "a"}]', "entry 1: model_path"),
        ("[]", "no model"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, text, message):
    (tmp_path / "list.json").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        find_models("list.json", tmp_path)


def test_the_harness_s_names_build_its_sessions():
    trt, cuda = {"trt_engine_cache_enable": "True"}, {"device_id": "1"}
    cache = {"trt_engine_cache_path": "engine_cache"}
    assert provider_named("ort-trtfp16", {}).chain(trt, cuda, None) == [
        ("TensorrtExecutionProvider", trt | cache | {"trt_fp16_enable": "True"}),
        ("CUDAExecutionProvider", cuda),
    ]
    assert provider_named("ORT-CUDAFp16", {}).chain(trt, cuda, None) == [("CUDAExecutionProvider", cuda)]
    assert [name for name in ALL_PROVIDERS if provider_named(name, {}).needs_fp16_model] == ["ORT-CUDAFp16"]
    assert [provider_named(name, {}).harness_name for name in ALL_PROVIDERS] == list(ALL_PROVIDERS)
    assert provider_named("CUDAExecutionProvider", {}).harness_name == "ORT-CUDAFp32"


def test_which_providers_run_when_none_is_named(monkeypatch):
    def chosen(comparison=None, fp16=True, trtexec=False):
        return [provider.name for provider in choose_providers([], comparison, {}, fp16, trtexec)]

    assert chosen() == ["CPU"]
    assert chosen("acl") == ["ORT-CPUFp32", "ORT-ACLFp32"]
    assert (chosen("cuda_trt"), chosen("cuda_trt", trtexec=True)) == (list(ORT_PROVIDERS), list(ALL_PROVIDERS))
    built = [f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU")]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: built)
    assert chosen(fp16=False) == ["CPU", "ORT-CUDAFp32", "ORT-TRTFp32"]


def test_options_may_hold_commas():
    assert parse_options("a=1, shapes=x:1x3,y:1x2,b=", "--x") == {"a": "1", "shapes": "x:1x3,y:1x2", "b": ""}
    with pytest.raises(InputError, match="a is given twice"):
        parse_options("a=1,a=2", "--x")


def config(folder, text):
    (folder / "bench.toml").write_text(text, encoding="utf-8")
    return Config(str(folder / "bench.toml"))


def test_a_configuration_s_paths_are_its_own(tmp_path):
    touch(tmp_path, "a.onnx", "b.onnx")
    read = config(
        tmp_path,
        """groups.one.models = ["a.onnx"]
        groups.two = { models = { bee = "b.onnx" }, dims = { batch = 4 } }
        providers.vino = { provider = "openvino", python = "env/python", threads = 2, options = { streams = 1 } }""",
    )
    assert [model.name for model in read.models([])] == ["a", "bee"]
    assert [(model.path, model.group, model.dims) for model in read.models(["two"])] == [
        (tmp_path / "b.onnx", "two", {"batch": 4})
    ]
    vino = read.providers()["vino"]
    assert vino.python == str(tmp_path / "env" / "python")
    assert vino.chain({}, {}, vino.threads) == [("OpenVINOExecutionProvider", {"num_of_threads": "2", "streams": "1"})]
    with pytest.raises(InputError, match="Its groups are: one, two"):
        read.models(["three"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[providers", "not valid TOML"),
        ("[provider.a]", "Did you mean providers"),
        ("[providers.CPU]\nthread = 1", r"\[providers.CPU\]: unknown key thread. Did you mean threads"),
        ("[providers.CPU]\nthreads = 0", "threads"),
        ("[providers.fast]", r"\[providers.fast\]: fast is not a provider"),
    ],
)
def test_a_bad_configuration_names_the_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        config(tmp_path, text).providers()


def test_any_name_becomes_a_file_name_of_its_own():
    names = ["a/b", "a_b", "a:b", "..", ".hidden", "模型", "型号", "x" * 300, "x" * 301]
    files = [file_name(name) for name in names]
    assert len(set(files)) == len(names) and "a_b" in files
    assert all(len(file) < 100 and file.isascii() and "/" not in file and file[0] != "." for file in files)
