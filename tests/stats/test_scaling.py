import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

from perfutils import InputError, read_runs, stats
from perfutils.report import findings


def sweep(setting, **columns):
    return read_runs(pd.DataFrame({"model": "net", **columns}), tag_columns=[setting, *columns.keys() & {"prompts"}])


def curves(runs, by=None):
    setting = stats.find_setting(runs, by)
    return stats.scaling_curves(stats.scaling_points(runs, setting), setting)


def test_threads_follow_amdahls_law():
    threads = np.array([1, 2, 4, 16])
    table = curves(sweep("threads", threads=threads, latency_ms=20 + 80 / threads))
    assert table["threads"].tolist() == [1, 2, 4, 16]
    assert table["speedup"].tolist() == pytest.approx([1, 100 / 60, 2.5, 4])
    assert table["efficiency_pct"].tolist() == pytest.approx([100, 250 / 3, 62.5, 25])


def test_a_batchs_throughput_counts_its_items():
    table = curves(sweep("batch_size", batch_size=[1, 8], latency_ms=[10, 20]))
    assert table["throughput"].tolist() == [100, 400]
    assert table["efficiency_pct"].isna().all()


def test_a_load_has_only_the_throughput_that_was_measured_and_may_be_endless():
    load = {"request_rate": ["1", "4", "inf"], "prompts": [10, 40, 99], "latency_ms": [5, 6, 90]}
    assert curves(sweep("request_rate", **load), "Request rate")["throughput"].isna().all()
    table = curves(sweep("request_rate", **load, tokens_per_sec=[1, 4, 5]), "request_rate")
    assert table[["request_rate", "throughput"]].to_numpy().tolist() == [[1, 1], [4, 4], [np.inf, 5]]


def test_the_interval_is_students_on_logs():
    times = [9, 10, 12]
    runs = sweep("threads", threads=[1, 1, 1, 2], latency_ms=[*times, 5], run=list("abcd"))
    points = stats.scaling_points(runs, "threads")
    reach = np.exp(t.ppf(0.975, 2) * np.log(times).std(ddof=1) / np.sqrt(3))
    assert points["ci_high"].tolist() == pytest.approx([10 * reach, np.nan], nan_ok=True)


def test_results_with_no_sweep_are_refused():
    with pytest.raises(InputError, match="no numeric setting takes several values"):
        stats.find_setting(read_runs("sample:before"))
    with pytest.raises(InputError, match="These do: batch_size"):
        stats.find_setting(read_runs("sample:sweep"), "threads")


def test_the_report_finds_the_knee_and_the_best_setting_within_a_budget(run_report, tmp_path):
    rows = "".join(f"net,{n},{ms},{rate}\n" for n, ms, rate in [(1, 5, 200), (2, 6, 330), (4, 9, 440), (8, 17, 470)])
    (tmp_path / "a.csv").write_text("model,concurrency,latency_ms,throughput\n" + rows, encoding="utf-8")
    report = run_report("scaling", tmp_path / "a.csv", "--budget-ms", 8)
    assert "the best concurrency within 8 ms is 2" in report.summary["answer"]
    assert "levels off at concurrency 4" in report.summary["answer"]
    sheet = report.sheet("Scaling").query("metric == 'latency'")
    assert sheet[["concurrency", "value"]].to_numpy().tolist() == [[1, 5], [2, 6], [4, 9], [8, 17]]


def answer(runs, budget_ms, by=None):
    table = curves(runs, by)
    table = table.assign(knee=False, within_budget=table["latency_ms"] <= budget_ms)
    return findings.scaling.answer(table, stats.find_setting(runs, by), budget_ms)


def test_a_setting_that_failed_in_some_runs_is_not_the_best(warnings_heard):
    runs = sweep("batch", batch=[1, 1, 8, 8, 32, 32], latency_ms=[5, 5, 10, 10, 20, "OOM"])
    assert "the best batch within 100 ms is 8," in answer(runs, 100)
    assert curves(runs)["failures"].tolist() == [0, 0, 1]


def test_a_time_of_zero_is_a_failure(warnings_heard):
    assert curves(sweep("threads", threads=[1, 2, 4], latency_ms=[10.5, 6.5, 0]))["failures"].tolist() == [0, 0, 1]
    assert "1 run failed where threads is 4" in warnings_heard[0]


def test_throughput_comes_from_the_main_time_whichever_is_followed():
    runs = sweep("batch", batch=[1, 8], latency_ms=[5, 10], p99_ms=[10, 20])
    table = stats.scaling_curves(stats.scaling_points(runs, "batch"), "batch", "p99")
    assert table[["latency_ms", "throughput"]].to_numpy().tolist() == [[10, 200], [20, 800]]


def test_cached_tokens_are_no_items():
    table = curves(sweep("past_sequence_length", past_sequence_length=[64, 1500], latency_ms=[10, 25]))
    assert table["throughput"].tolist() == [100, 40]


def test_the_answer_is_about_the_fastest_of_a_benchmarks_curves():
    threads, batch = np.repeat([1, 2, 4, 8, 16], 2), np.tile([1, 8], 5)
    runs = sweep(
        "batch", batch=batch, threads=threads, latency_ms=(4 + batch) / np.minimum(threads, 24 - threads / 0.8)
    )
    assert answer(runs, 100, "batch").startswith("For net, threads=8, the fastest of its 5 curves")


def test_any_curve_whose_throughput_falls_is_found():
    runs = sweep("threads", threads=[1, 2] * 4, backend=list("aabbccdd"), latency_ms=[10, 5] * 3 + [10, 40])
    (finding,) = findings.scaling.falling_throughput(curves(runs), "threads")
    assert "net (d)" in finding.headline and "75%" in finding.detail


def test_a_queue_that_takes_no_time_is_no_failure_and_qps_is_a_rate():
    table = curves(
        sweep("rate", rate=[1, 2, 4], latency_ms=[10, 11, 300], queue_time_ms=[0, 0, 250], qps=[1.1, 2.1, 3.5])
    )
    assert table[["failures", "throughput"]].to_numpy().tolist() == [[0, 1.1], [0, 2.1], [0, 3.5]]


def test_a_total_batch_is_a_size():
    assert curves(sweep("total_batch", total_batch=[1, 32], latency_ms=[10, 40]))["throughput"].tolist() == [100, 800]


def test_the_report_on_a_sweep_that_runs_out_of_memory_and_meets_no_budget(run_report, tmp_path):
    (tmp_path / "s.csv").write_text("model,cores,latency_ms,error\nm,1,10.5,\nm,2,6.5,\nm,4,,oom\n", encoding="utf-8")
    summary = run_report("scaling", tmp_path / "s.csv", "--by", "cores", "--budget-ms", 5).summary
    assert "no setting is within 5 ms" in summary["answer"]
    assert summary["findings"][0]["headline"] == "m fails at cores 4."
