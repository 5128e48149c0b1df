"""`perfutils bench` with the real runtime, in real child processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import psutil
import pytest
from onnx import helper

from perfutils import open_store, read_profile, read_results
from tests.bench import zoo
from tests.bench.zoo import QUICK, bench

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and scripts")


@pytest.fixture(scope="module")
def two_providers(tmp_path_factory):
    """A model with dynamic shapes on two forms of the CPU provider, for three rounds, into a store."""
    root = tmp_path_factory.mktemp("bench") / "déjà vu {x}"
    model = zoo.dense(root / "models" / "net.onnx")
    (root / "bench.toml").write_text('[providers.half]\nprovider = "CPU"\nfp16 = true\n', encoding="utf-8")
    return bench(
        root / "out",
        *("-m", model, "--config", root / "bench.toml", "-e", "CPU", "half", "--rounds", 3, "-t", 7, "--warmup", 0),
        *("--dim", "batch=2", "--store", root / "store", "--commit", "1234e56", "--tag", "build=release"),
    )


def test_a_model_with_dynamic_shapes_needs_no_other_set_up(cli, tmp_path):
    zoo.dense(tmp_path / "model.onnx")
    done = cli("bench", "-m", "model.onnx", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Assumed batch=1, length=32" in done.stdout
    latency = read_results(tmp_path / "result", strict=True).query("metric == 'latency'")
    assert latency.groupby("run").size().tolist() == [100] * 5
    assert set(latency["backend"]) == {"CPU"}


def test_rounds_alternate_between_providers(two_providers):
    runs = two_providers.results.query("metric == 'latency'").drop_duplicates("run").sort_values("time")
    assert runs["backend"].tolist() == ["CPU", "half"] * 3


def test_each_run_records_everything_under_one_identity(two_providers):
    results = two_providers.results.query("backend == 'CPU'")
    per_run = {"latency", "first_session_creation", "session_creation", "first_inference", "peak_memory", "op_time"}
    per_run |= {"provider_node_share", "provider_time_share", "max_output_error", "relative_output_error"}
    metrics = results.groupby("run", sort=False)["metric"].agg(set).tolist()
    assert metrics == [per_run | {"cold_session_creation", "cold_first_inference"}, per_run, per_run]
    tags = {"batch": "2", "build": "release"}
    assert [json.loads(text) for text in sorted(set(results["tags"]))] == [
        *(tags | {"op": op} for op in ("MatMul", "Sigmoid")),
        tags,
    ]
    assert set(results["commit"]) == {"1234e56"}
    assert json.loads(results["context"].iloc[0])["inputs"] == "x [2,32,8]"


def test_peak_memory_is_the_child_s_own(tmp_path):
    ballast = np.ones(400 << 20, np.uint8)
    done = bench(tmp_path / "out", "-m", zoo.dense(tmp_path / "net.onnx"), *QUICK, "--no-profile", "-b", "True")
    assert 10 < done.values("peak_memory")[0] < ballast.nbytes / 2**20 / 2
    assert done.values("op_time") == []


def test_operator_times_are_the_medians_of_the_kept_profile(two_providers):
    path = two_providers.folder / "profiles" / "net" / "CPU.json"
    calls = [event["dur"] for event in json.loads(path.read_bytes()) if event["args"].get("op_name") == "MatMul"]
    times = two_providers.results.query("backend == 'CPU' and tags.str.contains('MatMul')")["value"]
    assert times.iloc[-1] == pytest.approx(np.median(calls[1:]) / 1e3)
    assert set(read_profile(path).hotspots()["op"]) == {"MatMul", "Sigmoid"}


def test_fp16_converts_a_copy_and_is_held_to_the_fp32_outputs(two_providers):
    assert 0 < max(two_providers.values("max_output_error", backend="half")) < 0.01
    assert [path.name for path in (two_providers.folder.parent / "models").iterdir()] == ["net.onnx"]
    assert not list(two_providers.folder.rglob("*.onnx"))


def test_the_store_gets_what_the_folder_holds(two_providers):
    stored = open_store(two_providers.folder.parent / "store")
    pd.testing.assert_frame_equal(stored.read(), two_providers.results)
    assert stored.add(read_results(two_providers.folder)) == 0


def test_nothing_in_the_folder_counts_twice(two_providers, warnings_heard):
    folder = two_providers.folder
    whole = (folder / "results.parquet", folder / "models", *(folder / "models").iterdir())
    for sources in ([folder], [folder / "models"], whole):
        assert len(read_results(*sources, strict=True)) == len(two_providers.results)
    assert warnings_heard == []


def test_the_csvs_summarise_the_samples(two_providers):
    cpu, half = (np.array(two_providers.values("latency", backend=name)) for name in ("CPU", "half"))
    latency, success = two_providers.csv("latency").iloc[0], two_providers.csv("success").set_index("device")
    assert latency["ORT-CPUFp32 \nmean (ms)"] == pytest.approx(cpu.mean(), rel=1e-6)
    assert latency["half \n90th percentile (ms)"] == pytest.approx(np.percentile(half, 90), rel=1e-6)
    assert latency.filter(like="TRT").isna().all()
    assert success.loc["half", ["fp16", "inputs", "batch_size", "test_times"]].tolist() == [True, 1, 2, 21]
    assert success.loc["half", "QPS"] == pytest.approx(2000 / half.mean(), rel=1e-6)
    first = two_providers.values("cold_session_creation", backend="CPU")[0]
    assert two_providers.csv("session").iloc[0, 1] == pytest.approx(first / 1e3, rel=1e-6)


def test_the_csvs_start_with_the_harness_s_headers(two_providers, shared):
    tables = list((shared / "results" / "ep_perf" / "demo-group").iterdir())
    assert len(tables) == 7
    for path in tables:
        theirs = list(pd.read_csv(path).columns)
        assert list(two_providers.csv(path.stem).columns)[: len(theirs)] == theirs


def test_the_folder_goes_through_post_and_compare(two_providers, cli, run_report):
    labels = ("-c", "1234e56", "-u", "report", "-t", "10.9", "-b", "main", "-d", "2025-06-01T12:00:00")
    posted = cli("post", "-r", two_providers.folder, *labels, "--dry-run")
    assert posted.returncode == 0, posted.stderr
    assert "ep_model_latency" in posted.stdout
    compared = run_report("compare", two_providers.folder, two_providers.folder).sheet("Comparison")
    compared = compared[compared["metric"] == "latency"]
    assert compared[["backend", "basis", "change_pct"]].sort_values("backend").to_numpy().tolist() == [
        ["CPU", "runs", 0],
        ["half", "runs", 0],
    ]


def test_a_bad_model_costs_only_its_own_pair(tmp_path):
    zoo.dense_with_data(tmp_path / "zoo" / "right")
    zoo.dense_with_data(tmp_path / "zoo" / "wrong", spoil=lambda right: right * 1.02)
    cut = zoo.dense(tmp_path / "zoo" / "cut" / "model.onnx")
    cut.write_bytes(cut.read_bytes()[:100])
    zoo.dense_with_data(tmp_path / "zoo" / "garbled")
    (tmp_path / "zoo" / "garbled" / "test_data_set_0" / "input_0.pb").write_bytes(b"\xff" * 9)
    done = bench(tmp_path / "out", "-m", tmp_path / "zoo", *QUICK, "--no-profile")
    assert done.status == 0
    assert {model: error.partition(":")[0] for (model, _), error in done.errors.items()} == {
        "wrong": "result accuracy issue",
        "cut": "bad model",
        "garbled": "bad test data",
    }
    assert set(done.results.dropna(subset="value")["benchmark"]) == {"right"}
    status = done.csv("status", "zoo").set_index("Model")["ORT-CPUFp32"]
    assert status.to_dict() == {"cut": "Fail", "garbled": "Fail", "right": "Pass", "wrong": "Fail"}


@posix
def test_a_provider_that_does_not_do_the_work_gets_a_reason_and_no_time(tmp_path):
    zoo.interpreter(tmp_path / "crashes", "os.kill(os.getpid(), signal.SIGSEGV)")
    zoo.interpreter(tmp_path / "falls-back", "print('[E:onnxruntime] libcudnn.so.9 not found')")
    (tmp_path / "bench.toml").write_text(
        """[providers]
        crash = { provider = "CPU", python = "./crashes" }
        silent = { provider = "CUDA", python = "./falls-back" }
        gone = { provider = "CPU", python = "no/such/python" }
        plugin = { provider = "Example", library = "./no-such-library.so" }
        """,
        encoding="utf-8",
    )
    providers = ("crash", "silent", "gone", "plugin", "QNN", "Azure", "TRTFp32", "CPU")
    model = zoo.dense(tmp_path / "net.onnx")
    flags = ("--config", tmp_path / "bench.toml", "--trtexec", tmp_path / "none", "--fail-on-error")
    done = bench(tmp_path / "out", "-m", model, "-e", *providers, *flags, *QUICK)
    errors = {provider: error for (_, provider), error in done.errors.items()}
    assert done.status == 1
    assert errors["crash"].startswith("crash: the process was killed by SIGSEGV")
    assert errors["silent"].startswith("provider did not start") and "libcudnn.so.9" in errors["silent"]
    assert errors["Azure"].startswith("provider took no node")
    assert "no-such-library.so" in errors["plugin"]
    assert all(errors[name].startswith("provider missing") for name in ("gone", "QNN", "TRTFp32"))
    assert set(done.results.dropna(subset="value")["backend"]) == {"CPU"}
    assert done.csv("latency").iloc[0, 1:].count() == 2
    assert len(done.csv("fail")) == 7


def test_random_models_validate_and_a_wrong_guess_at_a_size_says_so(tmp_path):
    noise, product = helper.make_node("RandomNormalLike", ["x"], ["y"]), helper.make_node("MatMul", ["x", "w"], ["y"])
    ends = [zoo.tensor("x", ["n", "k"])], [zoo.tensor("y", None)]
    models = (
        zoo.save(tmp_path / "a.onnx", [noise], *ends),
        zoo.save(tmp_path / "b.onnx", [product], *ends, w=zoo.WEIGHTS),
    )
    errors = bench(tmp_path / "out", "-m", *models, *QUICK, "--no-profile").errors
    assert list(errors) == [("b", "CPU")]
    assert errors["b", "CPU"].endswith("Its inputs were made up: x [1,32]. If unfit, set --dim or give it test data.")


def test_a_hang_times_out_and_its_process_ends(tmp_path, capsys):
    before = psutil.Process().children(recursive=True)
    done = bench(tmp_path / "out", "-m", zoo.endless(tmp_path / "loop.onnx"), *QUICK, "--timeout", 1)
    assert done.status == 3
    assert done.errors == {("loop", "CPU"): "timeout: timed out after 1 s. If it is only slow, raise --timeout."}
    assert "nothing could be measured" in capsys.readouterr().err
    assert set(psutil.Process().children(recursive=True)) <= set(before)


@posix
def test_late_trouble_keeps_what_was_measured(tmp_path, capsys):
    once = f"job['calls'] and not os.path.exists('result.json') and open({str(tmp_path / 'once')!r}, 'x')"
    zoo.interpreter(tmp_path / "second-round", once)
    zoo.interpreter(tmp_path / "profile", "options.enable_profiling and os.abort()")
    (tmp_path / "bench.toml").write_text(
        '[providers]\nflaky = { provider = "CPU", python = "./second-round" }\n'
        'unprofiled = { provider = "CPU", python = "./profile" }\n',
        encoding="utf-8",
    )
    model = zoo.dense_with_data(tmp_path / "net")
    done = bench(tmp_path / "out", "-m", model, "--config", tmp_path / "bench.toml", "--rounds", 2, *QUICK[2:])
    assert list(done.errors) == [("model", "flaky")]
    assert [len(done.values("latency", backend=name)) for name in ("flaky", "unprofiled")] == [3, 6]
    assert done.csv("latency")["flaky \nmean (ms)"].isna().all()
    assert len(done.values("session_creation", backend="unprofiled")) == 2
    assert "its profiled pass failed" in capsys.readouterr().err


@posix
def test_shapes_are_inferred_when_the_provider_asks(tmp_path):
    check = "assert __import__('onnx').load(model).graph.value_info, 'Please run shape inference on the onnx model'"
    zoo.interpreter(tmp_path / "picky", check)
    (tmp_path / "bench.toml").write_text('[providers.CPU]\npython = "./picky"\n', encoding="utf-8")
    done = bench(
        tmp_path / "out", "-m", zoo.dense_with_data(tmp_path / "net"), "--config", tmp_path / "bench.toml", *QUICK
    )
    assert (done.errors, len(done.values("latency"))) == ({}, 3)
    assert sorted(path.name for path in (tmp_path / "net").iterdir()) == ["model.onnx", "test_data_set_0"]


@posix
def test_cuda_libraries_are_preloaded_only_for_nvidia_providers(tmp_path):
    zoo.interpreter(tmp_path / "python", "assert bool(preloaded) == ('CUDA' in providers[0][0]), 'wrong libraries'")
    (tmp_path / "bench.toml").write_text('[providers]\nCPU.python = "./python"\nCUDA.python = "./python"\n', "utf-8")
    flags = ("--config", tmp_path / "bench.toml", "-r", "validate")
    (error,) = bench(tmp_path / "out", "-m", zoo.dense(tmp_path / "net.onnx"), *flags).errors.values()
    assert error.startswith("provider did not start")  # The stand-in's session is on the CPU.


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@posix
@pytest.mark.parametrize(("stop", "status"), [("SIGKILL", -9), ("SIGTERM", 130)])
def test_a_stopped_run_leaves_no_worker_and_resumes_without_repeating(tmp_path, capsys, stop, status):
    """The second round hangs the first time, so the signal always arrives in the middle of it."""
    log = str(tmp_path / "sessions")
    hang = f"os.path.getsize({log!r}) == 3 and __import__('ctypes').PyDLL(None).sleep(600)"  # Holding the GIL.
    tally = f"os.path.exists('result.json') or print(end='x', file=open({log!r}, 'a'), flush=True)"  # Once a process.
    zoo.interpreter(tmp_path / "python", f"{tally}; {hang}")
    (tmp_path / "bench.toml").write_text('[providers.CPU]\npython = "./python"\n', encoding="utf-8")
    flags = ["-m", zoo.dense_with_data(tmp_path / "net"), "--config", tmp_path / "bench.toml", "--no-profile"]
    flags += ["--rounds", 3, *QUICK[2:]]
    command = [sys.executable, "-m", "perfutils", "bench", *map(str, flags), "-o", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as parent:
        try:
            wait_for(lambda: Path(log).exists() and Path(log).stat().st_size == 3)
            (worker,) = psutil.Process(parent.pid).children()
            assert bench(tmp_path / "out", *flags).status == 2
            assert f"process {parent.pid} is benchmarking" in capsys.readouterr().err
            parent.send_signal(getattr(signal, stop))
            assert parent.wait(60) == status
        finally:
            parent.kill()
    if sys.platform != "linux":
        worker.kill()
    wait_for(lambda: not alive(worker))
    saved = read_results(tmp_path / "out").query("metric == 'latency'")

    latency = bench(tmp_path / "out", *flags, "--resume").results.query("metric == 'latency'")
    assert Path(log).stat().st_size == 5
    assert (len(saved), len(latency)) == (3, 9)
    assert latency[["run", "value"]].head(3).to_numpy().tolist() == saved[["run", "value"]].to_numpy().tolist()


def test_a_second_run_never_mixes_with_or_destroys_the_first(tmp_path, capsys):
    model, out = zoo.dense(tmp_path / "net.onnx"), tmp_path / "out"
    first = bench(out, "-m", model, *QUICK, "--commit", "a").results
    (tmp_path / "empty.onnx").touch()
    assert bench(out, "-m", model, *QUICK, "--commit", "b", "--resume").status == 2
    assert bench(out, "-m", tmp_path / "empty.onnx").status == 2
    pd.testing.assert_frame_equal(pd.read_parquet(out / "results.parquet"), first)

    bench(out, "-m", model, *QUICK, "--commit", "b", "--model", "renamed", "--no-profile")
    assert set(read_results(out, strict=True)["commit"] + read_results(out)["benchmark"]) == {"brenamed"}
    assert read_results(out / ".previous", strict=True)["value"].tolist() == first["value"].tolist()
    said = capsys.readouterr().err
    assert "cannot resume" in said and "the file is empty" in said and "were moved to" in said

    for _ in range(2):  # Runs that time nothing must not push out the last that did.
        assert bench(out, "-m", model, "-e", "TRTFp32", "--trtexec", tmp_path / "none").status == 3
    assert set(read_results(out / ".previous", strict=True)["commit"]) == {"b"}


def test_the_harness_s_two_commands_are_one_run(tmp_path, capsys):
    zoo.dense_with_data(tmp_path / "perf" / "models" / "right")
    zoo.dense_with_data(tmp_path / "perf" / "models" / "wrong", spoil=np.zeros_like)
    entries = [
        {"model_name": name, "working_directory": f"./models/{name}", "model_path": "model.onnx", "test_data_path": "."}
        for name in ("right", "wrong")
    ]
    (tmp_path / "model_list.json").write_text(json.dumps(entries), encoding="utf-8")
    common = ("-m", "model_list.json", "-w", tmp_path, "-e", "ORT-CPUFp32", "-g", "extended", "-z", "--fp16")
    common += ("--trt_ep_options", "trt_engine_cache_enable=True,trt_max_workspace_size=1024")
    names = ("--write_test_result", "false", "--benchmark_fail_csv", "f.csv", "--system_info_csv", "s.csv")
    checked = bench(tmp_path / "out", "-r", "validate", *common, *names)
    assert "the flags that name CSVs are ignored" in capsys.readouterr().err and len(checked.csv("fail")) == 1
    assert checked.values("latency") == [] and checked.values("max_output_error", benchmark="right")[0] < 1e-6
    timed = bench(tmp_path / "out", "-r", "benchmark", "-i", "random", "-t", 10, "--rounds", 1, *common)
    assert list(timed.errors) == [("wrong", "ORT-CPUFp32")]
    assert len(timed.values("latency")) == len(timed.values("latency", benchmark="right")) == 10


def test_onnx_s_own_test_models(tmp_path):
    simple = Path(onnx.__file__).parent / "backend" / "test" / "data" / "simple"
    names = ["test_sequence_model1", "test_strnorm_model_nostopwords_nochangecase", "test_gradient_of_add"]
    done = bench(tmp_path / "out", "-m", *(simple / name for name in names), "-r", "validate")
    assert list(done.errors) == [(names[2], "CPU")]
    assert done.values("max_output_error") == [0, 0]


def test_openvino_in_its_own_environment_through_to_the_report(tmp_path, need, run_report):
    python = json.dumps(str(need(zoo.OPENVINO.exists() and zoo.OPENVINO, "run .ci/tools.d/openvino.sh")))
    zoo.dense(tmp_path / "net.onnx")
    (tmp_path / "bench.toml").write_text(
        f"""[groups.small]
        models = {{ "<b>net" = "net.onnx" }}
        dims = {{ length = 5 }}
        [providers]
        CPU = {{}}
        OpenVINO = {{ python = {python}, options = {{ device_type = "CPU" }} }}
        broken = {{ python = {python}, provider = "OpenVINO", options = {{ device_type = "CPU", precision = "FP7" }} }}
        """,
        encoding="utf-8",
    )
    done = bench(tmp_path / "out", "--config", tmp_path / "bench.toml", "--rounds", 3, "-t", 20, "--warmup", 0)
    assert list(done.errors) == [("<b>net", "broken")]
    assert (
        "provider did not start" in done.errors["<b>net", "broken"] and "precision" in done.errors["<b>net", "broken"]
    )
    assert done.values("provider_node_share", backend="OpenVINO") == [100] * 3

    report = run_report("providers", done.folder)
    sheet = report.sheet("Latency").set_index("backend")
    cpu, openvino = (np.array(done.values("latency", backend=name)) for name in ("CPU", "OpenVINO"))
    assert sheet["status"].to_dict() == {"CPU": "Pass", "OpenVINO": "Pass", "broken": "Fail"}
    assert sheet.loc["OpenVINO", "gain_pct"] == pytest.approx(100 * (1 - openvino.mean() / cpu.mean()))
    assert sheet.loc["CPU", "p99_ms"] == pytest.approx(np.percentile(cpu, 99))
    assert "perfutils hotspots" in report.html and "<b>net" not in report.html


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-e", "OpenVIN0"], "Did you mean OpenVINO?"),
        (["--dim", "bacth=2"], "Did you mean batch?"),
        (["--dim", "batch=-2"], "cannot be negative"),
        (["--rounds", "0"], "--rounds is 0"),
        (["--timeout", "inf"], "--timeout is inf"),
        (["--groups", "a"], "--config"),
        (["--cuda-ep-options", "fast"], "not key=value"),
        (["--commit-time", "soon"], "is not a time"),
        (["-m", "absent.onnx"], "no such file"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, capsys, flags, message):
    assert bench(tmp_path / "out", "-m", zoo.dense(tmp_path / "net.onnx"), *flags).status == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
