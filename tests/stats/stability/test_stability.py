import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from perfutils import InputError, assess_stability, read_results
from perfutils.results import SERIES, results_table, runs_table
from perfutils.stats import compare_pools, rank_stability, stability_runs
from tests.stats.made_up import START, many, noisy, series, together

pytestmark = pytest.mark.filterwarnings("error")


def assess(values, **options):
    (row,) = assess_stability(series(values), **options).itertuples()
    return row


@pytest.mark.parametrize("metric", ["avg_inference_latency(ms)", "token_per_sec"])
def test_reproduces_executorch(shared, metric):
    folder, key = shared / "executorch", [name for name in SERIES if name != "tags"]
    expected = pd.read_csv(folder / "expected_stability.csv").query("metric == @metric.removesuffix('(ms)')")
    table = assess_stability(read_results(folder / "private.xlsx", folder / "public.xlsx"), metric)
    table, expected = (frame.sort_values(key, ignore_index=True) for frame in (table, expected))
    pd.testing.assert_frame_equal(table[expected.columns], expected, rtol=1e-6, atol=1e-9, check_dtype=False)


@pytest.mark.parametrize("pool", ["private", "public"])
def test_older_workbooks_get_the_same_scores(shared, pool):
    new, old = (read_results(shared / "executorch" / f"{prefix}{pool}.xlsx") for prefix in ("", "named_sheets_"))
    assert sorted(assess_stability(old)["score"]) == pytest.approx(sorted(assess_stability(new)["score"]))


def test_only_core_ml_and_mps_are_limited_by_the_timer(shared):
    table = assess_stability(read_results(shared / "executorch" / "private.xlsx"))
    assert sorted(table.loc[table["resolution_limited"], "backend"]) == ["coreml_fp16", "mps"]


def test_spread_and_score_follow_their_definitions_in_time_order():
    values = [10.5, 10.1, 10.9, 10.2, 11.6, 10.3, 10.4]
    (row,) = assess_stability(series(values).iloc[[3, 0, 6, 2, 5, 1, 4]]).itertuples()
    cv, p99 = 100 * statistics.stdev(values) / statistics.mean(values), 10.9 + 0.94 * 0.7
    windows = [statistics.stdev(values[start : start + 5]) for start in range(3)]
    score = 0.5 * (100 - 10 * cv) + 0.25 * (100 - 50 * (11.6 / 10.1 - 1)) + 0.25 * (100 - 100 * (p99 / 10.4 - 1))
    assert (row.n, row.cv_pct, row.iqr, row.p99) == pytest.approx((7, cv, 10.7 - 10.25, p99))
    assert (row.rolling_std_mean, row.rolling_std_max) == pytest.approx((statistics.mean(windows), max(windows)))
    assert (row.score, row.rating) == (pytest.approx(score), "Moderate")


def test_trimmed_values_and_throughput_are_paired_by_run():
    runs = {"a": (10, 9, 50), "b": (20, None, 60), "c": (40, 20, 70)}
    metrics = ["avg_inference_latency(ms)", "trimmean_inference_latency(ms)", "token_per_sec"]
    rows = [
        {"benchmark": "net", "run": run, "metric": metric, "value": value}
        for run, values in runs.items()
        for metric, value in zip(metrics, values, strict=True)
        if value
    ]
    (row,) = assess_stability(results_table(rows)).itertuples()
    assert (row.trimmed_mean, row.trim_effect_mean_pct, row.trim_effect_max_pct) == pytest.approx((14.5, 30, 50))
    assert (row.throughput_mean, row.throughput_cv_pct) == pytest.approx((60, 100 / 6))
    assert assess_stability(results_table(rows), "token_per_sec")["trimmed_mean"].isna().all()


def test_a_speed_up_spoils_the_score_but_not_the_noise():
    rng = np.random.default_rng(0)
    row = assess([*noisy(rng, 50, 0.01), *noisy(rng, 50, 0.01, level=50)])
    assert (row.rating, row.level_shifts, row.pattern) == ("Poor", 1, "shifted")
    assert row.noise_pct == pytest.approx(1, abs=0.25)


def test_a_coarse_timer_scores_100_and_is_flagged():
    row = assess([4] * 10)
    assert (row.score, row.resolution_limited, row.detectable_pct) == (100, True, 25)
    assert np.isnan(row.runs_needed)


def test_the_timers_step_comes_from_samples_and_not_from_their_medians():
    assert assess([[4, 5]] * 5).timer_step == 1


def test_detectable_change_follows_its_formula_and_the_target_sets_the_runs():
    values = [100.2, 104.1, 97.3, 101.9, 95.5, 103.3, 99.1, 98.8]
    sd = statistics.stdev(np.log(values))

    def detectable(n):
        return 100 * np.expm1(stats.t.ppf([0.975, 0.8], 2 * n - 2).sum() * sd * np.sqrt(2 / n))

    row = assess(values, target_pct=3)
    assert row.detectable_pct == pytest.approx(detectable(5))
    assert detectable(row.runs_needed) <= 3 < detectable(row.runs_needed - 1)


def test_a_change_of_detectable_pct_is_found_about_80_times_in_100():
    rng = np.random.default_rng(1)
    change = np.tile(assess_stability(many(noisy(rng, (100, 100), 0.05)))["detectable_pct"], 40)
    old, new = noisy(rng, (4000, 5), 0.05), noisy(rng, (4000, 5), 0.05) * (1 + change[:, None] / 100)
    low, _ = stats.ttest_ind(np.log(new), np.log(old), axis=1, equal_var=False).confidence_interval()
    assert 0.76 < (low > 0).mean() < 0.84


def test_failures_are_counted_and_short_series_have_no_score():
    table = assess_stability(together(series([1.5, "crash", 1.6]), series(["crash"] * 2, benchmark="broken")))
    assert table[["benchmark", "n", "failures", "rating"]].to_numpy().tolist() == [
        ["broken", 0, 2, ""],
        ["net", 2, 1, ""],
    ]
    assert table["score"].isna().all()


def test_a_job_that_failed_before_learning_its_os_is_no_series_of_its_own():
    results = together(series([1.5, 1.6], os="iOS 18.0"), series(["crash"], os="iOS"), series(["crash"], os="Android"))
    table = assess_stability(results)
    assert table[["os", "n", "failures"]].to_numpy().tolist() == [["Android", 0, 1], ["iOS 18.0", 2, 1]]


def test_a_lone_run_is_judged_by_its_samples():
    row = assess([[1.1, 1.2, 1.3, 1.4]])
    assert (row.n, row.from_samples) == (4, True)


def test_results_and_runs_give_the_same_table():
    results = series([[1.1, 1.2], [1.3, 1.5], [1.2, 1.25]])
    pd.testing.assert_frame_equal(assess_stability(results), assess_stability(runs_table(results)))


@settings(max_examples=15, deadline=None)
@given(st.lists(st.sampled_from([0, 0, 1, -1, 2.5, -7.25, 1e-9, 1e12, np.nan, np.inf]), min_size=1, max_size=25))
def test_any_values_give_a_score_within_range(values):
    row = assess(values)
    assert row.n == np.isfinite(values).sum()
    assert 0 <= row.score <= 100 if row.n >= 3 else np.isnan(row.score)


def test_no_results_give_no_rows():
    assert assess_stability(results_table()).empty


def test_bad_choices_are_named():
    with pytest.raises(InputError, match="Choose from latency"):
        assess([1, 2, 3], metric="speed")
    with pytest.raises(InputError, match="--target-pct"):
        assess([1, 2, 3], target_pct=0)
    with pytest.raises(InputError, match="only the reference"):
        stability_runs(series([1]), series([1], metric="memory"), "memory")


def test_ranking_puts_the_steadiest_group_first():
    tables = [series([10.1, 10.2, top], device=d, benchmark=str(top)) for d, top in [("a", 15), ("a", 12), ("b", 10.3)]]
    table = assess_stability(together(*tables))
    ranking = rank_stability(table, "device")
    assert ranking[["device", "series"]].to_numpy().tolist() == [["b", 1], ["a", 2]]
    assert ranking["mean_score"][1] == pytest.approx(table.query("device == 'a'")["score"].mean())


def test_row_order_does_not_matter_at_any_step():
    rng = np.random.default_rng(4)
    shifted = [*noisy(rng, 15), *noisy(rng, 15, level=70), "crash"]
    results = together(series(shifted, pool="private"), series(noisy(rng, 20, 0.1), pool="public"))
    runs = stability_runs(results)
    table, mixed = assess_stability(runs), runs.sample(frac=1, random_state=0)
    assert table["level_shifts"].tolist() == [1, 0]
    pd.testing.assert_frame_equal(assess_stability(results.sample(frac=1, random_state=0)), table)
    pd.testing.assert_frame_equal(assess_stability(mixed), table)
    pd.testing.assert_frame_equal(compare_pools(table[::-1], mixed), compare_pools(table, runs))


def test_noise_goes_by_commits_and_the_rolling_spread_by_time():
    rng = np.random.default_rng(5)
    values, order = np.array([*noisy(rng, 20, 0.01), *noisy(rng, 20, 0.01, level=130)]), rng.permutation(40)
    measured = series(values[order])
    measured = measured.assign(commit=order.astype(str), commit_time=START + pd.to_timedelta(order - 99, "D"))
    (row,) = assess_stability(measured).itertuples()
    assert (row.level_shifts, row.noise_pct) == (1, pytest.approx(assess(values).noise_pct))
    assert row.rolling_std_mean == pytest.approx(measured["value"].rolling(5).std().mean())


def test_categorical_text_gives_the_same_figures_and_stays_categorical():
    rng = np.random.default_rng(6)
    tables = [series([*noisy(rng, 12), "crash"], pool=pool, os="iOS 18") for pool in ("private", "public")]
    plain = runs_table(together(*tables, series(["crash"], pool="private", os="iOS")))
    runs = stability_runs(plain.astype(dict.fromkeys(plain.select_dtypes("str"), "category")))
    assert runs.select_dtypes("str").empty
    pd.testing.assert_frame_equal(table := assess_stability(runs), assess_stability(plain))
    pd.testing.assert_frame_equal(compare_pools(table, runs), compare_pools(table, stability_runs(plain)))


def test_a_spike_is_no_noise(shared):
    table = assess_stability(read_results(shared / "executorch" / "private.xlsx"))
    (row,) = table.query("benchmark == 'mv3' and backend == 'qnn_q8' and device.str.endswith('S22 5G')").itertuples()
    assert row.noise_pct < 1 < 5 < row.cv_pct


def test_benchmarks_together_show_a_timer_that_counts_in_tens():
    results = together(*(series(values * 5, benchmark=str(values)) for values in ([20, 20], [50, 60], [200, 210])))
    table = assess_stability(results).sort_values("median")
    assert table["timer_step"].tolist() == [10] * 3 and table["detectable_pct"].iloc[0] == 50


def test_a_choice_between_equal_metrics_is_said(warnings_heard):
    assess_stability(together(*(series([1.5, 1.6, 1.7], metric=name) for name in ("fwd", "compile"))))
    assert warnings_heard == ["Assessed compile. For fwd, pass --metric."]
