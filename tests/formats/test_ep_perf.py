import csv

import pandas as pd
import pytest

from perfutils import InputError, read_results
from perfutils.formats.ep_perf import MEAN, MEMORY, P90, SECOND_SESSION, SESSION

CPU, CUDA, TRT = "ORT-CPUFp32", "ORT-CUDAFp32", "TRTFp32"
SUCCESS = ["engine", "version", "device", "fp16", "io_binding", "model_name", "datetime", "average_latency_ms"]
MESSAGE = 'a | b | c; d; e\n"quoted", too'


@pytest.fixture
def group(tmp_path):
    """What the harness leaves after two benchmark passes. It ran `small` on the CPU only."""
    latency = [["big", "40.00", "41.00", "4.00", "873", "3.5"], ["small", "1.00", "1.10", "", "", ""]]
    tables = {
        "latency": [["Model", CPU + MEAN, CPU + P90, CUDA + MEAN, CUDA + MEMORY, TRT + MEAN], *latency, *latency],
        "success": [
            [*SUCCESS, "latency_90_percentile", "latency_99_percentile"],
            ["onnxruntime", "1.20.0", CPU, False, True, "big", "2025-06-01 10:00:00.5", "42.00", "43.00", "44.00"],
            ["onnxruntime", "1.20.0", CPU, False, True, "big", "2025-06-01 11:00:00.5", "40.00", "41.00", "45.00"],
            ["onnxruntime", "1.20.0", CUDA, False, True, "big", "2025-06-01 11:01:00.5", "4.00", "4.10", "4.20"],
        ],
        "session": [
            ["Model", CPU + SESSION, CUDA + SESSION, CPU + SECOND_SESSION],
            ["big", 0.5, 2.25, 0.25],
            ["small", 0.125, 2.25, 0.0625],
        ],
        "status": [
            ["Model", CPU, CUDA, "ORT-TRTFp32"],
            ["big", "Pass", "Pass", "Fail"],
            ["small", "Pass", "Pass", "Fail"],
        ],
        "fail": [["model", "ep", "error type", "error message"], ["big", "ORT-TRTFp32", "runtime error", MESSAGE]],
    }
    folder = tmp_path / "result" / "zoo"
    folder.mkdir(parents=True)
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return folder


def values(results, metric):
    return results[results["metric"] == metric].groupby(["benchmark", "backend"])["value"].agg(sorted).to_dict()


def test_each_measurement_counts_once(group):
    results = read_results(group.parent, strict=True)
    expected = {("big", CPU): [40, 42], ("big", CUDA): [4], ("big", TRT): [3.5], ("small", CPU): [1]}
    assert values(results, "latency") == expected
    assert values(results, "latency_p90") == {("big", CPU): [41, 43], ("big", CUDA): [4.1], ("small", CPU): [1.1]}
    assert values(results, "peak_gpu_memory") == {("big", CUDA): [873]}
    assert results["time"].min() == pd.Timestamp("2025-06-01 10:00:00.5Z")


def test_cells_that_the_harness_carried_down_are_left_out(group):
    results = read_results(group)
    assert values(results, "cold_session_creation") == {
        ("big", CPU): [500],
        ("big", CUDA): [2250],
        ("small", CPU): [125],
    }
    failures = results.loc[results["error"] != "", ["benchmark", "backend", "error"]]
    assert failures.to_numpy().tolist() == [["big", "ORT-TRTFp32", f"runtime error: {MESSAGE}"]]


def test_naming_the_files_reads_the_same_rows(group):
    whole = read_results(group).drop(columns="source")
    for sources in (sorted(group.iterdir()), [group, group / "latency.csv"], [group / "latency.csv"]):
        pd.testing.assert_frame_equal(read_results(sources).drop(columns="source"), whole)


def test_a_renamed_table_stands_alone(group):
    (group / "latency.csv").rename(copy := group / "monday.csv")
    assert read_results(copy).query("metric == 'latency'")["value"].tolist() == [40, 4, 3.5, 1]


def test_time_stamps_keep_two_sets_in_one_folder_apart(group):
    text = (group / "latency.csv").read_bytes()
    (group / "benchmark_latency_20250602-090000.csv").write_bytes(text.replace(b"3.5", b"7.5"))
    assert values(read_results(group / "benchmark_latency_20250602-090000.csv"), "latency")["big", TRT] == [7.5]
    assert values(read_results(group), "latency")["big", TRT] == [3.5, 7.5]


def test_a_failure_needs_no_fail_csv(group):
    (group / "fail.csv").unlink()
    assert read_results(group).query("error != ''")["benchmark"].tolist() == ["big"]


def test_other_files_of_the_same_names_are_plain_tables(tmp_path):
    (tmp_path / "latency.csv").write_text("Model,latency (ms)\na,2\n", encoding="utf-8")
    assert read_results(tmp_path, strict=True)["value"].tolist() == [2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b"873", b"lots", r'line 7, column ".*peak memory.*": "lots"'), (b",3.5", b"", "5 cells")],
)
def test_damage_is_named(group, old, new, message):
    path = group / "latency.csv"
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_results(group)


def test_a_folder_written_by_the_harness(shared):
    results = read_results(shared / "results" / "ep_perf", strict=True)
    latency = results.loc[results["metric"] == "latency", "value"]
    assert (len(latency), latency.sum()) == (4, pytest.approx(50.79))
    assert values(results, "provider_node_share") == {("a", CUDA): [90], ("a", "ORT-TRTFp32"): [80]}
    assert values(results, "provider_time_share") == {("a", "ORT-TRTFp32"): [90]}
