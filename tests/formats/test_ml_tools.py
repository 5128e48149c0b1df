"""Serving benchmarks, MLPerf, optimum-benchmark, OpenVINO, Triton, nvbench and github-action-benchmark."""

import json
import random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError, read_results, stats

pytestmark = pytest.mark.filterwarnings("ignore::perfutils.notes.DataWarning")


def serving(**more):
    record = {"date": "20250904-101500", "backend": "openai", "model_id": "demo/8B", "num_prompts": 10, "completed": 10}
    record |= {"request_rate": 4.0, "total_input_tokens": 10_200, "output_throughput": 90.5, "mean_ttft_ms": 45.5}
    return json.dumps(record | more) + "\n"


def mlperf(result="VALID", ns=2_500_000):
    return (
        f"====\nMLPerf Results Summary\n====\nSUT name : x\nScenario : Server\nCompleted samples per second : 9.5\n"
        f"Result is : {result}\n  Performance constraints satisfied : {'Yes' if result == 'VALID' else 'NO'}\n"
        f"Mean latency (ns)   : {ns}\n99.90 percentile latency (ns) : 9000000\n"
        "90.00 percentile latency (ns) : 3000000\nMean First Token latency (ns) : 1000000\ntarget_qps : 10\n"
    )


def optimum(values=(0.5, 0.7)):
    stage = dict.fromkeys(["throughput", "energy", "efficiency"]) | {"memory": {"unit": "MB", "max_ram": 1.048576}}
    return json.dumps({"forward": stage | {"latency": {"unit": "s", "values": values, "count": 2, "stdev_": 14.0}}})


def nvbench(seconds=0.002):
    data = [{"name": "value", "type": "float64", "value": repr(seconds)}]
    state = {"device": 0, "axis_values": [{"name": "N", "value": "8"}], "is_skipped": False}
    states = [state | {"summaries": [{"tag": "nv/cold/time/gpu/mean", "data": data}]}]
    states += [state | {"is_skipped": True, "skip_reason": "Too large.", "summaries": None}]
    benchmark = {"name": "copy", "min_time": 0.5, "axes": [], "states": states}
    return json.dumps({"devices": [{"id": 0, "name": "T4"}], "benchmarks": [benchmark]})


def action(values=(5, 6), tool="customBiggerIsBetter", unit="points"):
    commit = {"author": {"name": "A Name", "email": "a@example.com"}, "timestamp": "2025-03-01T10:00:00+01:00"}
    entries = [
        {"commit": commit | {"id": f"{n:040x}"}, "date": 1740830400000 + n, "tool": tool}
        | {"benches": [{"name": "sort", "value": value, "unit": unit}]}
        for n, value in enumerate(values)
    ]
    return "window.BENCHMARK_DATA = " + json.dumps({"lastUpdate": 1, "entries": {"Suite": entries}}, indent=2)


def openvino(ms=3.25):
    setup = "Command line parameters\n-m;net.xml\n\nConfiguration setup\ntarget device;CPU\n\n"
    return f"{setup}Execution results\nlatency (ms);{ms}\n"


def triton(us=598):
    return f"Concurrency,Inferences/Second,Server Queue,p99 latency,Avg GPU Utilization\n2,5868.5,31,{us},GPU-0:0.04;\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "output"

    def read_(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_results(path)

    return read_


def values(table):
    return table.groupby("metric")["value"].agg(list).to_dict()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (serving(port=8000, seed=1, timestamp="nightly"), {"mean_ttft": [45.5], "output_throughput": [90.5]}),
        (
            mlperf(),
            {
                "latency": [2.5],
                "latency_p90": [3],
                "latency_p999": [9],
                "throughput": [9.5],
                "time_to_first_token": [1],
            },
        ),
        (optimum(), {"forward_latency": [500, 700], "forward_max_ram_memory": [1]}),
        (nvbench(), {"gpu_time": [2]}),
        (openvino(), {"latency": [3.25]}),
        (openvino().replace("3.25", "3,25"), {"latency": [3.25]}),
        (triton(), {"throughput": [5868.5], "server_queue": [0.031], "latency_p99": [0.598]}),
        (action(tool="cargo", unit="ns/iter"), {"time": [5e-6, 6e-6]}),
    ],
)
def test_values(read, text, expected):
    assert values(read(text)) == expected


@given(st.integers(1, 10**9))
def test_any_time_keeps_its_size(read, ns):
    for text, metric in (
        (serving(mean_ttft_ms=ns / 1e6), "mean_ttft"),
        (mlperf(ns=ns), "latency"),
        (optimum([ns / 1e9]), "forward_latency"),
        (nvbench(ns / 1e9), "gpu_time"),
        (openvino(ns / 1e6), "latency"),
        (triton(ns / 1e3), "latency_p99"),
        (action([ns], "go", "ns/op"), "time"),
    )[ns % 7 :][:1]:
        assert values(read(text))[metric] == [pytest.approx(ns / 1e6)]


def test_each_load_is_a_series(read):
    table = read(serving() + serving(request_rate="inf") + serving(request_rate=float("inf"), total_input_tokens=1280))
    assert [json.loads(tags) for tags in table["tags"].unique()] == [
        {"request_rate": "4", "input_len": "1024"},
        {"request_rate": "inf", "input_len": "1024"},
        {"request_rate": "inf", "input_len": "128"},
    ]
    assert table["time"][0] == pd.Timestamp("2025-09-04 10:15", tz="UTC")


@pytest.mark.parametrize(
    ("text", "error", "kept"),
    [
        (serving(completed=9), "1 of 10 requests did not complete.", 2),
        (serving(completed=1), "9 of 10 requests did not complete.", 0),
        (mlperf("INVALID"), "The result is INVALID. Not satisfied: Performance constraints.", 0),
    ],
)
def test_failures(read, text, error, kept):
    table = read(text)
    assert (table["error"].max(), table["value"].count()) == (error, kept)


def test_a_dashboards_history_keeps_commits_and_directions_and_no_people(read):
    table = read(action([10] * 6 + [5] * 6))
    assert table["commit_time"][0] == pd.Timestamp("2025-03-01 09:00", tz="UTC")
    assert "Name" not in table.to_csv() and "@" not in table.to_csv()
    changes = stats.list_changes(stats.fit_levels(stats.order_history(table)))
    assert changes[["verdict", "commit_after"]].to_numpy().tolist() == [["regressed", f"{6:040x}"]]


@pytest.mark.parametrize(
    "text", [serving(), mlperf(), optimum(), nvbench(), action(), openvino(), triton()], ids=range(7)
)
def test_a_damaged_file_is_read_or_refused(read, text):
    chance, refused = random.Random(0), 0
    for _ in range(60):
        at = chance.randrange(len(text))
        junk = chance.choice(["", "null", '"', "-", "[", "1e999", "\0", "\n"])
        try:
            assert len(read(text[:at] + junk + text[at + chance.choice([1, 5, 10_000]) :]))
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("name", "metric", "first"),
    [
        ("mlperf/single_stream.txt", "latency_p90", 9.891042),
        ("optimum/benchmark_report.json", "forward_latency", 11477.7415),
        ("openvino/benchmark_report.csv", "throughput", 275.09),
        ("triton/perf_analyzer.csv", "latency_p99", 0.598),
        ("nvbench/reference.json.gz", "gpu_time", 1.00347),
    ],
)
def test_real_files(shared, name, metric, first):
    assert values(read_results(shared / "results" / name))[metric][0] == pytest.approx(first, rel=1e-5)


def openvino_report(model, ms):
    parts = f"Command line parameters\nm;{model}.xml\n\nConfiguration setup\ntarget device;CPU\n\n"
    return f"{parts}Execution results\nlatency (ms);{ms}\n\n"


def test_joined_openvino_reports_are_all_read(tmp_path):
    (tmp_path / "r.csv").write_text(openvino_report("a", 1.5) + openvino_report("b", 2.5), encoding="utf-8")
    assert read_results(tmp_path / "r.csv")[["benchmark", "value"]].to_numpy().tolist() == [["a", 1.5], ["b", 2.5]]


def test_an_openvino_report_with_its_columns_swapped_is_refused(tmp_path):
    lines = (line.partition(";") for line in openvino_report("a", 1.5).splitlines())
    (tmp_path / "r.csv").write_text("".join(f"{value};{name}\n" for name, _, value in lines), encoding="utf-8")
    with pytest.raises(InputError, match="OpenVINO"):
        read_results(tmp_path / "r.csv")


def test_a_cards_number_is_not_its_name(tmp_path):
    (tmp_path / "r.json").write_text(serving(gpu="H100", device_id=0), encoding="utf-8")
    assert set(read_results(tmp_path / "r.json")["device"]) == {"H100"}


def test_a_logs_words_in_generated_text_do_not_make_a_log(tmp_path):
    (tmp_path / "r.json").write_text(serving(generated_texts=["MLPerf Results Summary"]), encoding="utf-8")
    assert "mean_ttft" in set(read_results(tmp_path / "r.json")["metric"])
