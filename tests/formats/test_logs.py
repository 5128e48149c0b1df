import json
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError, notes
from perfutils.formats.logs import model_name
from perfutils.results import higher_is_better, select_metric
from perfutils.results.tags import decode_tags
from tests.formats.tool_output import GENAI, PERF_TEST, TFLITE, TRTEXEC, entry, google, read, values

LOGS = {"genai": GENAI, "perf_test": PERF_TEST, "tflite": TFLITE, "trtexec": TRTEXEC}
MAIN = {"genai": 1250, "perf_test": 12.5, "tflite": 4.2005, "trtexec": 2.5}
MANGLINGS = {
    "crlf": lambda log: log.replace("\n", "\r\r\n"),
    "prefix": lambda log: re.sub(r"(?m)^", "2025-06-01T12:00:00.1Z I/bench( 42): ", log),
    "colour": lambda log: '{"job": 1}\n' + "\x1b[0m" * 300 + re.sub(r"([\d.e+-]+|: )", "\x1b[1;32m\\1\x1b[0m", log),
    "powershell": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "other output": lambda log: log.replace("\n", "\n[W] 3 nodes fell back to the CPU, 12 ms\n\n"),
    "no final line end": str.rstrip,
}


def by_metric(table):
    return dict(zip(table["metric"], table["value"], strict=True))


@pytest.mark.parametrize("mangling", MANGLINGS)
@pytest.mark.parametrize("tool", LOGS)
def test_a_log_reads_the_same_however_it_was_captured(tool, mangling, warnings_heard):
    pd.testing.assert_frame_equal(read(MANGLINGS[mangling](LOGS[tool])), read(LOGS[tool]))
    assert not warnings_heard


@pytest.mark.parametrize("tool", LOGS)
def test_identical_runs_all_stay_and_a_log_that_grows_keeps_its_ids(tool):
    once, thrice = read(LOGS[tool]), read(LOGS[tool] * 3)
    assert select_metric(thrice)["value"].tolist() == [MAIN[tool]] * 3
    assert thrice["run"].nunique() == 3
    pd.testing.assert_frame_equal(thrice.head(len(once)), once)


@given(st.sampled_from(list(LOGS)), st.data())
def test_missing_lines_never_give_a_wrong_number(tool, data):
    lines = LOGS[tool].splitlines(keepends=True)
    lost = data.draw(st.sets(st.integers(0, len(lines) - 1), max_size=2))
    with notes.collect():
        try:
            table = read("".join(line for number, line in enumerate(lines) if number not in lost))
        except InputError:
            return
    assert by_metric(table).items() <= by_metric(read(LOGS[tool])).items()


def test_genai():
    table = read(GENAI, "phi.log")
    assert by_metric(table) == {
        **{"time_to_first_token": 1250, "time_to_first_token_p50": 1200, "prompt_token_per_sec": 25.6},
        **{"token_generation_time": 50, "token_per_sec": 40, "e2e_generation_time": 4500, "peak_memory": 2048},
    }
    assert set(table["benchmark"]) == {"phi"}
    assert decode_tags(table["tags"][0]) == {"batch_size": "2", "prompt_tokens": "16", "tokens_to_generate": "64"}
    older = GENAI.replace("size: 2147483648 bytes (2.00 GB)", "size (bytes): 1073741824")
    assert values(read(older), "peak_memory") == [1024]


def test_a_run_that_is_cut_off_is_left_out_with_a_warning(warnings_heard):
    assert values(read(GENAI + GENAI[:70]), "time_to_first_token") == [1250]
    assert "run 2 of 2" in warnings_heard[0]


@pytest.mark.parametrize("wording", ["Average time cost:", "Average inference time cost total: "])
def test_perf_test_wordings(wording):
    log = PERF_TEST.replace("Average inference time cost: ", wording).replace(": 0.012 s", " is 0.012sec")
    assert by_metric(read(log)) == {
        **{"latency": 12.5, "latency_p50": 12, "latency_p99": 20, "latency_p999": 30},
        **{"session_creation": 250, "first_inference": 30, "throughput": 80, "peak_memory": 100},
    }


def test_perf_test_failure():
    table = read(PERF_TEST + "Setting intra_op_num_threads to 2\nRun failed:out of memory\n")
    assert table.iloc[-1][["metric", "error", "tags"]].tolist() == ["", "out of memory", '{"threads": "2"}']


def test_perf_test_result_file(warnings_heard):
    run = "a,b,0.002,1048576,50,0\r\na,b,3e-03,1048576,50,1\r\n\r\nMin Latency: 0.002 s\r\n"
    table = read(
        run.replace("\n", "") + run + "..,0.5,1048576,50,0\n..,50-.,1048576,50,1\n..,0.6,1048576,50,2\n", "out.csv"
    )
    assert values(table, "latency") == [2, 3, 2, 3, 500, 600]
    assert table.groupby("benchmark")["run"].nunique().to_dict() == {"a,b": 2, "out": 1}
    assert "numbering breaks" in warnings_heard[0]


@pytest.mark.parametrize(
    "row", ["m;{};1,04858E+06;50;{}", "m\t{}\t1048580.0\t50.0\t{}.0\t\t", '"m","{}","1,048,580","50","{}"']
)
def test_perf_test_result_file_saved_by_a_spreadsheet(row, warnings_heard):
    table = read("\r\n".join(["Results;;;;", row.format("0,002", 0), row.format("3E-05", 1), "Min Latency: 3 s,,,,"]))
    assert table[["benchmark", "metric", "value"]].to_numpy().tolist() == [
        ["m", "peak_memory", 1048580 / 2**20],
        ["m", "cpu_usage", 50],
        ["m", "latency", 2],
        ["m", "latency", 0.03],
    ]
    assert warnings_heard == []


@pytest.mark.parametrize("order", [1, -1])
def test_one_log_may_hold_several_tools(order):
    outputs = [GENAI, PERF_TEST, TFLITE, TRTEXEC, json.dumps(google(entry("BM_a", 2))) + "\n"]
    apart = pd.concat(map(read, outputs))
    together = read("".join(outputs[::order]))
    assert sorted(together.to_csv(index=False).splitlines()) == sorted(apart.to_csv(index=False).splitlines())
    assert {row.metric for row in together.itertuples() if higher_is_better(row.metric, row.unit)} == {
        *("throughput", "token_per_sec", "prompt_token_per_sec")
    }


def test_a_run_that_died_does_not_take_the_next_tools_memory(warnings_heard):
    assert values(read("Session creation time cost: 1 s\nRun failed: x\n" + GENAI), "peak_memory") == [2048]
    assert values(read(GENAI.splitlines()[0] + "\n" + PERF_TEST), "peak_memory") == [100]
    assert "model_benchmark output holds no measurement" in warnings_heard[-1]


def test_a_table_with_a_header_is_no_perf_test_result_file():
    assert values(read("model,latency_s,size,load,errors\na,0.002,1048576,50,0\n"), "errors") == [0]


@pytest.mark.parametrize(
    "error", ["&&&& FAILED TensorRT.trtexec", "ERROR: Benchmarking failed.", "Run failed: time cost"]
)
def test_a_table_that_quotes_an_error_is_no_log(error):
    assert values(read(f"model,latency (ms),error\na,2,\nb,,{error}\n"), "latency")[0] == 2


def test_tflite():
    table = read(TFLITE)
    assert by_metric(table) == {
        **{"latency": 4.2005, "latency_min": 3.9, "latency_max": 4.5},
        **{"session_creation": 8, "first_inference": 9},
    }
    assert table.loc[0, ["benchmark", "backend", "tags"]].tolist() == ["net_int8", "gpu", '{"threads": "4"}']


@pytest.mark.parametrize(
    "log",
    [
        "E tflite  : Average inference timings in us: Warmup: 9000, Init: 800, Inference: 4200.5Overall max rss\n",
        "Average inference timings in us: Warmup: 9000, Init: 800, no stats: 4200.5\n",
        TFLITE + "Average inference timings in us: Warmup: 6000, Init: 8000, Inference: 4200.5\n",
        "[x.h:84] Warmup (avg):         9.00 ms (9 runs)\n[x.h:88] Inference (avg):      4.2005 ms (50 runs)\n",
    ],
)
def test_tflite_wordings(log):
    assert values(read(log), "latency") == [4.2005]


def test_tflite_failures_and_crashes():
    start = TFLITE.partition("INFO: Initialized")[0]
    table = read(start + "ERROR: no tensors\nERROR: Benchmarking failed.\n" + start + "Segmentation fault\n" + TFLITE)
    assert table.loc[table["metric"] == "", "error"].tolist() == ["no tensors", "Benchmarking failed."]
    assert len(table.drop_duplicates(["benchmark", "backend", "tags"])) == 1


def test_trtexec():
    table = read(TRTEXEC)
    assert by_metric(table) == {
        **{"latency": 2.5, "latency_min": 2, "latency_max": 4, "latency_p50": 2.4, "latency_p99": 3},
        **{"gpu_compute_time": 2, "h2d_time": 0.2, "end_to_end_time": 6, "throughput": 500},
    }
    assert table.loc[0, ["benchmark", "device"]].tolist() == ["resnet/model", "NVIDIA T4"]
    assert table.loc[0, "time"] == pd.Timestamp("2025-06-01 12:00", tz="UTC")
    assert decode_tags(table["tags"][0]) == {"precision": "fp16", "shapes": "x:8x3", "transfers": "on"}


@pytest.mark.parametrize(
    ("old", "new", "transfers"),
    [
        ("--fp16", "--noDataTransfers", "off"),
        ("v8601", "v110000", "off"),
        ("v8601] # trtexec", "v110000] [b1] # trtexec --includeDataTransfers", "on"),
        ("Selected Device: NVIDIA T4", "Data transfers: Disabled", "off"),
    ],
)
def test_trtexec_transfers(old, new, transfers):
    assert decode_tags(read(TRTEXEC.replace(old, new))["tags"][0])["transfers"] == transfers


def test_trtexec_7():
    lines = ["Host Latency", "min: 1 ms (end to end 5 ms)", "max: 3 ms", "mean: 2 ms (end to end 6 ms)"]
    lines += ["throughput: 0 qps", "GPU Compute", "min: 1 ms", "max: 2 ms", "mean: 1.5 ms"]
    assert by_metric(read("".join(f"[I] {line}\n" for line in lines))) == {"latency": 2, "gpu_compute_time": 1.5}


def test_trtexec_without_timings():
    first, *_, last = TRTEXEC.splitlines(keepends=True)
    with pytest.raises(InputError, match="holds no measurement"):
        read(first + last)
    failed = read(first + "[06/01/2025-12:00:00] [E] Engine set up failed\n" + last.replace("PASSED", "FAILED"))
    assert failed[["metric", "error"]].to_numpy().tolist() == [["", "Engine set up failed"]]


def test_trtexec_exported_times():
    table = read('[\n  { "computeMs" : 1, "latencyMs" : 1.5 }\n, { "computeMs" : 2, "latencyMs" : 2.5 }\n]\n')
    assert values(table, "latency") == [1.5, 2.5]
    assert table["run"].nunique() == 1


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (r'"C:\zoo\net v1.2.onnx"', "net v1.2"),
        ("bert/onnx/model.onnx", "bert/model"),
        ("./model.trt", "model"),
        ("", ""),
    ],
)
def test_model_names(path, name):
    assert model_name(path) == name


def test_tflite_settings_that_choose_the_hardware_are_kept_apart():
    settings = ["", "Use xnnpack: [0]", "NNAPI accelerator name: [qti-dsp]", "NNAPI accelerator name: [qti-gpu]"]
    settings.append("Use xnnpack: [0]\nINFO: Created TensorFlow Lite XNNPACK delegate for CPU.")
    logs = [f"Graph: [a.tflite]\n{text}\nInference timings in us: Inference (avg): 9\n" for text in settings]
    assert [decode_tags(text) for text in read("".join(logs))["tags"]] == [
        *({}, {"xnnpack": "off"}),
        *({"accelerator": "qti-dsp"}, {"accelerator": "qti-gpu"}, {}),
    ]


def test_llama_bench_markdown():
    output = """ggml_cuda_init: found 1 CUDA devices:
  Device 0: NVIDIA T4, compute capability 7.5, VMM: yes
| model         |     size | params | backend | ngl |          test |              t/s |
| ------------- | -------: | -----: | ------- | --: | ------------: | ---------------: |
| llama 7B Q4_0 | 3.56 GiB | 6.74 B | CUDA    |  99 |         pp512 | 2368.80 ± 93.24 |
| llama 7B Q4_0 | 3.56 GiB | 6.74 B | CUDA    |  99 | tg128 @ d4096 |    131.42 ± 0.59 |

build: {} (1234)
"""
    table = read(output.format("8cf427f") + output.format("1a2b3c4"))
    assert values(table, "token_per_sec") == [2368.8, 131.42] * 2
    assert table["commit"].tolist() == ["8cf427f"] * 2 + ["1a2b3c4"] * 2
    assert table.loc[1, ["benchmark", "backend"]].tolist() == ["llama 7B Q4_0", "CUDA"]
    assert decode_tags(table["tags"][1]) == {
        "n_depth": "4096",
        "n_gen": "128",
        "n_gpu_layers": "99",
        "n_prompt": "0",
        "size": "3.56 GiB",
    }
