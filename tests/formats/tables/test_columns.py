"""What the columns mean, and which rows make a run."""

import json

import pandas as pd
import pytest

from perfutils import notes, read_results
from perfutils.results import runs_table


@pytest.mark.parametrize(
    ("header", "metric", "unit", "value"),
    [
        ("latency (ms)", "latency", "ms", 2),
        ("Latency [s]", "latency", "ms", 2000),
        ("latency_us", "latency", "ms", 0.002),
        ("Latency in seconds", "latency", "ms", 2000),
        ("latency_us_p50", "latency_p50", "ms", 0.002),
        ("Latency (s) mean", "latency_mean", "ms", 2000),
        ("time/ns", "time", "ms", 2e-6),
        ("TTFTAvgTimeSec", "ttft_avg_time", "ms", 2000),
        ("TTFTAvgTokenPerSec", "ttft_avg_token_per_sec", "", 2),
        ("PeakMemoryMB", "peak_memory", "MiB", 2),
        ("size (GB)", "size", "MiB", 2048),
        ("Tokens/s", "tokens_per_s", "tokens/s", 2),
        ("tokens_s", "tokens_s", "tokens/s", 2),
        ("throughput_GB_s", "throughput_gb_s", "MiB/s", 2048),
        ("first_token_s", "first_token", "ms", 2000),
        ("time_for_100_tokens_s", "time_for_100_tokens", "ms", 2000),
        ("latency (p50)", "latency_p50", "", 2),
        ("time", "time", "", 2),
    ],
)
def test_a_header_gives_the_metric_and_its_unit(read, header, metric, unit, value):
    assert read(f"model,{header}\na,2\n")[["metric", "unit", "value"]].to_numpy().tolist() == [[metric, unit, value]]


def test_each_role(read):
    (row,) = read(
        "Unnamed: 0,UploadTime,Job ID,workflow_id,Test,EP,DeviceId,arch,sha,Branch,Threads,precision,Host,ort,x\n"
        "0,2025-01-02 03:04,17,99,a,cpu,007 (private),18.0,1234e56,main,4,FP16,box,1.20.1,5\n"
    ).to_dict("records")
    labels = [row[name] for name in ("run", "benchmark", "backend", "device", "pool", "os", "commit", "branch")]
    assert labels == ["17", "a", "cpu", "007", "private", "18.0", "1234e56", "main"]
    assert (row["metric"], row["value"], row["time"].isoformat()) == ("x", 5, "2025-01-02T03:04:00+00:00")
    assert json.loads(row["tags"]) == {"precision": "FP16", "threads": "4"}
    assert json.loads(row["context"]) == {"host": "box", "ort": "1.20.1"}


def test_the_report_hears_how_each_column_was_read(tmp_path):
    (tmp_path / "a.csv").write_text("name,threads,latency\na,1,2\n")
    with notes.collect() as heard:
        read_results(tmp_path / "a.csv")
    assert heard[0].text.endswith('read columns "name" as benchmark; "threads" as setting (tag); "latency" as metric.')


def test_tag_columns(read, warnings_heard):
    results = read("model,Layers,latency\na,12,1\n", tag_columns=["layers", "head"])
    assert results[["tags", "metric"]].to_numpy().tolist() == [['{"layers": "12"}', "latency"]]
    assert 'no column "head"' in warnings_heard[0]


def test_model_sizes_are_names_and_speed_ups_are_numbers(read):
    results = read("params,speedup\n7B,1.5x\n1.5B,2x\n")
    assert results[["tags", "value"]].to_numpy().tolist() == [['{"params": "7B"}', 1.5], ['{"params": "1.5B"}', 2]]


def test_a_date_and_a_time_of_day_are_one_time(read):
    assert read("Date,Time,x\n31/01/2025,1:05 PM,1\n")["time"][0].isoformat() == "2025-01-31T13:05:00+00:00"


def test_bare_numbers_under_time_are_dates_only_beside_another_metric(read, warnings_heard):
    assert read("name,time\na,1741966200\n")["metric"].tolist() == ["time"]
    assert read("time,latency\n1741966200,1\n")["time"][0].year == 2025
    assert "as dates" in warnings_heard[0]


def test_long_and_wide_give_the_same_rows(read):
    wide = read("model,Latency (s),memory_kb\na,1,1024\na,2,2048\n")
    long = read("model,metric,value,unit\na,latency,1000,ms\na,Latency,2,s\na,memory_mb,1,\na,memory,2048 kB,\n")
    pd.testing.assert_frame_equal(
        long.sort_values(["metric", "value"]).reset_index(drop=True), wide.take([0, 2, 1, 3]).reset_index(drop=True)
    )


def test_other_numbers_in_a_long_table_belong_to_their_metric(read):
    results = read("metric,value,std,unit\nlatency,2,0.5,s\nspeed,9,1,img/s\n").set_index("metric")
    assert results["value"].to_dict() == {"latency": 2000, "latency_std": 500, "speed": 9, "speed_std": 1}


def test_a_unit_column_leaves_other_metrics_alone(read):
    results = read("name,real_time,accuracy,time_unit\na,2,0.5,s\n")
    assert results[["unit", "value"]].to_numpy().tolist() == [["ms", 2000], ["", 0.5]]


def test_columns_that_would_share_a_name_stay_apart(read):
    assert read("cpu (ms),cpu (%),x,x\n1,2,3,4\n")["metric"].tolist() == ["cpu_ms", "cpu_pct", "x", "x_2"]


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("x\n5\n5\n5\n", [1, 1, 1]),
        ("run_id,x\n1,5\n1,5\n2,5\n", [2, 1]),
        ("iteration,x\n0,5\n1,5\n0,6\n", [2, 1]),
        ("date,iteration,x\n2025-01-01,1,5\n2025-01-02,2,5\n", [1, 1]),
        ("trial,x\n1,5\n2,5\n", [1, 1]),
    ],
)
def test_each_row_is_a_run_unless_a_column_says_otherwise(read, text, samples):
    assert runs_table(read(text))["samples"].tolist() == samples


def test_a_file_that_grows_keeps_its_ids(read):
    text = "model,x\na,5\na,5\n"
    assert read(text + "a,5\nb,1\n")["run"].tolist()[:2] == read(text)["run"].tolist()


def test_run_ids_do_not_change_between_releases(read):
    assert read("model,latency_ms\na,1\n")["run"].tolist() == ["55f3a37a87439acc"]


def test_failures_are_rows_and_gaps_are_not(read, warnings_heard):
    results = read(
        "model,x,y,status,error\na,1,n/a,ok,\nb,timeout,2,ok,\nc,0,0,FAILED,\nd,,,,no GPU\ne,,,ok,\nf,~3,4,ok,\n"
    )
    assert results[["benchmark", "metric", "error"]].to_numpy().tolist() == [
        ["a", "x", ""],
        ["b", "x", "timeout"],
        ["b", "y", ""],
        ["c", "", "FAILED"],
        ["d", "", "no GPU"],
        ["e", "", "no value"],
        ["f", "x", "~3"],
        ["f", "y", ""],
    ]
    assert results["value"].dropna().tolist() == [1, 2, 4]
    assert len(warnings_heard) == 2


def test_an_exit_code_and_a_file_of_nothing_but_failures(read):
    assert read("model,x,exit_code\na,1,0\na,1,137\n")["error"].tolist() == ["", "exit_code: 137"]
    assert read("model,latency_ms,error\na,,no GPU\n")["error"].tolist() == ["no GPU"]


def test_a_skipped_run_is_neither_a_zero_nor_a_failure(read, warnings_heard):
    results = read("x,status\n1,pass\n0,skipped\n0,infra_error\n2,no errors\n")
    assert results[["value", "error"]].fillna(-1).to_numpy().tolist() == [[1, ""], [-1, "infra_error"], [2, ""]]
    assert "(1, from line 3)" in warnings_heard[0]


@pytest.mark.parametrize("bar", ["0.2", "± 0.2"])
def test_an_error_bar_is_no_failure(read, bar):
    assert read(f"latency,error\n5,{bar}\n")[["value", "tags"]].to_numpy().tolist()[0] == [5, ""]


def test_a_name_written_once_for_its_group_holds_below(read, warnings_heard):
    assert read("model,batch,x\na,1,1\n,8,2\nb,1,3\n")["benchmark"].tolist() == ["a", "a", "b"]
    assert 'line 3, column "model"' in warnings_heard[0]


def test_names_that_look_alike_are_pointed_out(read, warnings_heard):
    assert read("model,x\nBert,1\nbert,2\n")["benchmark"].tolist() == ["Bert", "bert"]
    assert '"bert" and "Bert"' in warnings_heard[0]


def test_a_unit_glued_to_a_name_in_one_case(read):
    results = read("PEAKMEMORYKB,latencyus,times\n2048,1500,3\n")
    assert results[["metric", "unit", "value"]].to_numpy().tolist() == [
        ["peakmemory", "MiB", 2],
        ["latency", "ms", 1.5],
        ["times", "", 3],
    ]


@pytest.mark.parametrize("setting", ["Param: size", "parameter_depth", "Max Length", "ngl"])
def test_other_tools_settings_keep_series_apart(read, setting):
    results = read(f"command,{setting},score (ns/op)\na,1,5\na,2,7\n")
    assert (set(results["benchmark"]), set(results["metric"]), results["tags"].nunique()) == ({"a"}, {"score"}, 2)


def test_a_run_number_may_start_again_each_day(read):
    rows = "".join(f"2025-03-0{day},{run},{day}{run}\n" for day in (1, 2) for run in (1, 1, 2))
    runs = runs_table(read("date,run,latency\n" + rows))
    assert runs[["value", "samples"]].to_numpy().tolist() == [[11, 2], [12, 1], [21, 2], [22, 1]]
    assert read("date,run_id,latency\n" + rows)["run"].unique().tolist() == ["1", "2"]


@pytest.mark.parametrize("name", ["precision", "infer_batch_size", "infer_img_size", "n_cpu_moe", "main_gpu"])
def test_more_numbers_that_are_settings(read, name):
    assert read(f"{name},latency\n16,1\n32,2\n")["tags"].tolist() == [json.dumps({name: n}) for n in ("16", "32")]


def test_precision_may_be_a_score(read):
    assert read("precision\n0.91\n0.93\n")["value"].tolist() == [0.91, 0.93]


def test_a_models_hash_is_no_commit(read):
    assert read("git_rev,hash,latency\n1a2b3c4,9f8e7d6,1\n").loc[0, ["commit", "tags"]].tolist() == [
        "1a2b3c4",
        '{"hash": "9f8e7d6"}',
    ]


@pytest.mark.parametrize(
    ("column", "cells", "errors"),
    [
        ("status", ["0", "0", "segfault"], ["", "", "segfault"]),
        ("status", ["PASSED (0 errors)", "0 failed", "10 errors"], ["", "", "10 errors"]),
        ("error", ["No error", "success", "no GPU"], ["", "", "no GPU"]),
    ],
)
def test_words_for_passing_and_failing(read, column, cells, errors):
    assert read(f"latency,{column}\n" + "".join(f"1,{cell}\n" for cell in cells))["error"].tolist() == errors


def test_bits_are_not_bytes(read):
    assert read("link (Mb/s),copy (GB/s)\n8,1\n")[["value", "unit"]].to_numpy().tolist() == [
        [8, "Mb/s"],
        [1024, "MiB/s"],
    ]


def test_a_numbered_run_may_cross_midnight(read):
    times = ["01T23:50", "02T00:05", "02T23:55", "03T00:10"]
    table = read("date,run,latency\n" + "".join(f"2025-03-{time},run1,1\n" for time in times))
    assert table["run"].tolist() == ["run1 of 2025-03-01"] * 2 + ["run1 of 2025-03-02"] * 2
