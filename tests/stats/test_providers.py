import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from perfutils import InputError
from perfutils.report import charts, findings
from perfutils.report.charts.canvas import as_image
from perfutils.results import results_table
from perfutils.stats import compare_providers, provider_operators


def pair(backend, runs, benchmark="net", facts=None, **labels):
    """Rows for a pair. A run is its samples, one average, or the text of its failure."""
    rows = []
    for number, run in enumerate(runs):
        own = {"benchmark": benchmark, "backend": backend, "run": f"{backend}{number}", **labels}
        if isinstance(run, str):
            rows.append(own | {"error": run})
            continue
        rows += [own | {"metric": "latency", "unit": "ms", "value": value} for value in np.ravel(run)]
        rows += [own | {"metric": name, "unit": "ms", "value": value} for name, value in (facts or {}).items()]
    return rows


def table(*pairs, **options):
    return compare_providers(results_table([row for rows in pairs for row in rows]), **options)


def around(center, noise=0.01, runs=5, seed=0):
    random = np.random.default_rng(seed)
    return center * np.exp(random.normal(0, noise, (runs, 1)) + random.normal(0, noise, (runs, 40)))


def test_the_gain_and_its_interval():
    cpu, gpu = around(10, 0.03), around(4, 0.03, seed=1)
    row = table(pair("CPU", cpu), pair("GPU", gpu)).iloc[0]
    logs = scipy_stats.ttest_ind(np.log(gpu.mean(1)), np.log(cpu.mean(1)), equal_var=False).confidence_interval()
    assert (row["backend"], row["verdict"], row["best"], row["baseline"]) == ("GPU", "faster", "best", "CPU")
    assert row[["mean_ms", "p50_ms", "p90_ms", "p99_ms"]].tolist() == pytest.approx(
        [gpu.mean(), *np.percentile(gpu, (50, 90, 99))]
    )
    assert row["gain_pct"] == pytest.approx(100 * (cpu.mean() - gpu.mean()) / cpu.mean())
    expected = [100 * (1 - np.exp(logs.high)), 100 * (1 - np.exp(logs.low))]
    assert row[["gain_low_pct", "gain_high_pct"]].tolist() == pytest.approx(expected, abs=0.1)


def test_runs_decide_and_samples_do_not():
    steady = [np.full(1000, level) + np.linspace(0, 0.01, 1000) for level in (10, 13, 8)]
    result = table(pair("CPU", steady), pair("other", [run * 0.93 for run in steady]), pair("slow", around(90)))
    assert result[["verdict", "best"]].to_numpy().tolist() == [
        ["inconclusive", "tie"],
        ["baseline", "tie"],
        ["slower", ""],
    ]
    assert "the runs cannot decide between other" in findings.providers_answer(result)


def test_equal_providers_rarely_get_a_winner():
    pairs = [
        pair(name, around(5, 0.1, seed=2 * n + i).mean(1), f"m{n}") for n in range(100) for i, name in enumerate("AB")
    ]
    assert (table(*pairs)["best"] == "best").sum() <= 10


def test_the_statistic_can_change_the_winner():
    spiky = around(5)
    spiky[:, ::10] = 30
    pairs = pair("CPU", around(10)), pair("spiky", spiky)
    assert [table(*pairs, statistic=name)["backend"][0] for name in ("mean", "p99")] == ["spiky", "CPU"]


def test_averages_have_no_percentiles_and_need_a_large_difference():
    pairs = pair("ORT-CPUFp32", [10.01]), pair("near", [9.51], facts={"latency_p90": 11.0}), pair("far", [20.01])
    result = table(*pairs, baseline="cpu").set_index("backend")
    assert result["verdict"].to_dict() == {"near": "inconclusive", "ORT-CPUFp32": "baseline", "far": "slower"}
    assert result["p50_ms"].isna().all() and result["p90_ms"].dropna().to_dict() == {"near": 11}
    with pytest.raises(InputError, match="no samples and no p50"):
        table(*pairs, statistic="p50")
    with pytest.raises(InputError, match="Did you mean near"):
        table(*pairs, baseline="nera")


def test_inferences_to_repay_is_where_the_totals_cross():
    cpu = {"cold_session_creation": 100, "first_session_creation": 50, "session_creation": 9, "first_inference": 12}
    trt = {"cold_session_creation": 6e4, "first_session_creation": 2000, "session_creation": 9, "first_inference": 333}
    result = table(pair("CPU", [10] * 3, facts=cpu), pair("TRT", [3] * 3, facts=trt))
    calls = np.arange(1, 20000)
    for column, session in (("", "first_session_creation"), ("_cold", "cold_session_creation")):
        ahead = trt[session] + 333 + 3 * (calls - 1) <= cpu[session] + 12 + 10 * (calls - 1)
        assert result[f"inferences_to_repay{column}"][0] == calls[ahead][0]
    assert "only after 326 inferences" in str(findings.providers_findings(result))


def test_a_tie_names_what_else_differs_and_has_nothing_to_repay():
    starts = {"CPU": 200, "near": 900, "slow": 1}
    levels = {"CPU": around(10, 0.1), "near": around(10, 0.1) * 0.99, "slow": around(10, 0.1) * 3}
    result = table(*(pair(name, levels[name], facts={"first_session_creation": starts[name]}) for name in starts))
    assert findings.providers_answer(result).endswith("; CPU starts sooner (200 ms against 900 ms).")
    assert result["inferences_to_repay"].isna().all()
    (finding,) = findings.providers_findings(result)
    assert finding.headline == "slow is slower than CPU on net." and finding.detail.endswith(", 200% more.")


def test_a_pair_that_fails_even_once_cannot_win():
    result = table(pair("CPU", around(10)), pair("flaky", [*around(1), "crash: SIGSEGV"]), pair("none", ["timeout: 9"]))
    assert result[["backend", "status", "best"]].to_numpy().tolist() == [
        ["flaky", "Flaky", ""],
        ["CPU", "Pass", "best"],
        ["none", "Fail", ""],
    ]
    assert result.iloc[2][["mean_ms", "gain_pct"]].isna().all()
    assert "2 of 3 pairs failed" in findings.providers_answer(result)
    assert [finding.severity for finding in findings.providers_findings(result)] == ["problem", "problem"]


def test_settings_are_never_compared_with_one_another():
    result = table(
        pair("CPU", [1], tags={"batch": 1}), pair("CPU", [8], tags={"batch": 8}), pair("X", [4], tags={"batch": 8})
    )
    assert result.set_index(["model", "backend"])["gain_pct"]["net, batch=8", "X"] == 50
    assert findings.providers_matrix(result).loc["net, batch=1"].tolist() == ["★ 1 ms", "not run"]


def test_a_provider_without_a_rival_is_not_called_fastest():
    lone = [pair("CPU", [1], name) for name in "abcd"]
    answer = findings.providers_answer(table(*lone, pair("X", [0.25], "a"), pair("X", [1.01], "b")))
    assert answer == "Of 4 models with a time, only CPU was timed on 2; X is fastest on 1; CPU and X tie on 1."


def test_an_infinite_time_is_left_out(warnings_heard):
    assert table(pair("CPU", [[1, 3, np.inf]]))["mean_ms"].tolist() == [2]
    assert "infinite" in warnings_heard[0]


def test_reported_percentiles_are_tested_run_by_run():
    tails = {"CPU": (20, 21, 22), "X": (10, 10.5, 11)}
    pairs = [pair(name, [5], facts={"latency_p90": p90}, run=str(p90)) for name in tails for p90 in tails[name]]
    row = table(*pairs, statistic="p90").iloc[0]
    assert (row["backend"], row["gain_pct"], row["verdict"]) == ("X", 50, "faster")
    assert 40 < row["gain_low_pct"] < 50


def test_only_the_newest_commit_counts():
    old = pair("CPU", [99], commit="old", commit_time="2025-01-01", time="2025-03-01")
    new = pair("CPU", [5], commit="new", commit_time="2025-02-01", time="2025-02-01")
    times = [
        row | {"metric": "op_time", "tags": {"op": op}, "value": row["value"] * share}
        for row in old + new
        for op, share in (("Add", 0.2), ("Conv", 0.8))
    ]
    results = results_table(old + new + times)
    result = compare_providers(results)
    assert result["mean_ms"].tolist() == [5]
    assert provider_operators(results, result)[["op", "ms", "pct"]].to_numpy().tolist() == [
        ["Conv", 4, 80],
        ["Add", 1, 20],
    ]


def test_a_rate_is_refused():
    with pytest.raises(InputError, match="token_per_sec is not a time"):
        compare_providers(results_table([{"benchmark": "a", "metric": "token_per_sec", "value": 3}]))


RUNS = st.lists(
    st.just("boom") | st.lists(st.sampled_from([0, 0.01, 1, 1.01, 500]), min_size=1, max_size=2), max_size=4
)


@given(st.lists(RUNS, min_size=4, max_size=4).filter(any))
def test_any_mix_of_runs_and_failures_gets_an_answer(runs):
    result = table(*(pair(["CPU", "X"][n % 2], own, "ab"[n // 2]) for n, own in enumerate(runs)))
    assert (result.loc[result["best"] != "", "status"] == "Pass").all()
    assert not np.isinf(result["gain_pct"]).any()
    words = [findings.providers_answer(result), *map(str, findings.providers_findings(result))]
    assert "nan" not in " ".join([*words, *findings.providers_figures(result).values()])


def test_a_folder_that_was_only_validated():
    result = compare_providers(
        results_table([{"benchmark": "a", "backend": "CPU", "metric": "max_output_error", "value": 0}])
    )
    assert "1 pair passed validation" in findings.providers_answer(result)
    assert [draw(result) for draw in (charts.provider_latencies, charts.provider_gains, charts.provider_accuracy)] == [
        None
    ] * 3


def test_charts_draw_any_name():
    result = table(pair("CPU", around(9), "a$_$b"), pair("_x", around(3), "a$_$b")).assign(output_error_pct=[2.0, 0.0])
    for draw in (charts.provider_latencies, charts.provider_gains, charts.provider_accuracy):
        image = as_image(draw(result))[1]
        assert "a$_$b" in image and "_x" in image


def test_the_report_on_the_harness_s_own_folder(shared, run_report):
    report = run_report("providers", shared / "results" / "ep_perf", "--baseline", "ORT-CUDAFp32")
    sheet = report.sheet("Latency").set_index(["benchmark", "backend"])
    assert sheet.loc[("a", "ORT-TRTFp32"), "gain_pct"] == pytest.approx(100 * (4.18 - 2) / 4.18)
    assert sheet.loc[("a", "ORT-TRTFp16"), "status"] == "Fail"
    assert pd.isna(sheet.loc[("b", "ORT-CPUFp32"), "gain_pct"])
    assert "For a, ship ORT-TRTFp32" in report.summary["answer"]
