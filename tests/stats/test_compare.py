import numpy as np
import pandas as pd
import pytest
from scipy import stats

from perfutils import InputError
from perfutils.stats import (
    compare_causes,
    compare_context,
    compare_failures,
    compare_runs,
    geometric_means,
    pair_runs,
    unpaired_series,
)
from tests.stats.made_up import many, noisy, series, together

pytestmark = pytest.mark.filterwarnings("error")
STEADY = [100.1, 100.3, 99.8, 100.2, 99.9]


def compare(baseline, candidate, history=None, **options):
    (row,) = compare_runs(pair_runs(baseline, candidate, history), **options).itertuples()
    return row


def scaled(factor, **columns):
    return series(np.multiply(STEADY, factor), **columns)


def test_more_operations_per_second_is_an_improvement():
    row = compare(*(series([value], metric="speed", unit="ops/s") for value in (100, 300)))
    assert (row.verdict, row.change_pct) == ("improved", pytest.approx(200))


def test_a_change_of_unit_is_not_a_change_of_speed():
    row = compare(series([1.1]), series([900], unit="µs"))
    assert (row.verdict, round(row.change_pct)) == ("improved", -18)


def test_a_side_without_any_spread_is_still_tested():
    row = compare(series([115, 114, 115, 115, 115]), series([78.8] * 5))
    assert (row.verdict, row.basis, row.candidate) == ("improved", "runs", 78.8)


def test_the_user_can_set_the_direction_and_the_tolerance():
    old, new = scaled(1, metric="widgets", unit=""), scaled(1.04, metric="widgets", unit="")
    assert (compare(old, new).verdict, compare(new, old).verdict) == ("regressed", "changed")
    assert compare(old, new, higher_is_better="wid*").verdict == "improved"
    assert compare(old, new, tolerance_pct=5).verdict == "equivalent"
    with pytest.raises(InputError, match="--tolerance-pct"):
        compare(old, new, tolerance_pct=-1)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([[99.5, 100.5]], [[129.5, 130.5]], "regressed"),
        ([np.linspace(99.9, 100.1, 500)], [np.linspace(104.9, 105.1, 500)], "inconclusive"),  # Samples are not runs.
        ([[60.5, 100, 140]], [[75.5, 115, 155]], "inconclusive"),
        ([100.5, 140], [125.5, 165], "inconclusive"),
        ([[*np.linspace(99, 101, 99), 900]], [np.linspace(199, 201, 100)], "regressed"),  # One hiccup is not spread.
        ([4], [5], "inconclusive"),
        ([4], [8], "regressed"),
        ([0], [3], "regressed"),
        ([100.5], [100.5], "inconclusive"),
    ],
)
def test_with_few_runs_only_a_large_clean_change_counts(old, new, verdict):
    row = compare(series(old), series(new))
    assert (row.basis, row.verdict) == ("threshold", verdict)
    assert np.isnan(row.ci_low_pct)
    assert row.runs_needed == 3 if verdict == "inconclusive" else np.isnan(row.runs_needed)


def test_history_tells_a_small_change_from_noise_in_single_runs():
    rng = np.random.default_rng(0)
    past, old, new = noisy(rng, 40, 0.005), series([100.01]), series([105.01])
    row = compare(old, new, series(past))
    margin = stats.t.ppf(0.975, 0.37 * 40) * stats.median_abs_deviation(np.log(past), scale="normal") * np.sqrt(2)
    assert (row.basis, row.verdict) == ("history", "regressed")
    assert row.ci_high_pct == pytest.approx(100 * (105.01 / 100.01 * np.exp(margin) - 1), rel=1e-5)
    assert compare(old, series([115.01]), series(noisy(rng, 40, 0.1))).verdict == "inconclusive"
    assert compare(old, new, series(past[:3])).basis == "threshold"


def test_neither_the_candidate_nor_an_old_shift_counts_as_noise():
    rng = np.random.default_rng(1)
    new = series([300.5])
    history = together(series([*noisy(rng, 20, 0.005, level=200), *noisy(rng, 20, 0.005)]), new)
    row = compare(series([100.01]), new, history)
    assert row.ci_high_pct - row.ci_low_pct < 15


def test_intervals_from_history_cover_about_95_times_in_100():
    rng = np.random.default_rng(2)
    old, new, past = noisy(rng, (1000, 1)), 1.1 * noisy(rng, (1000, 2)), noisy(rng, (1000, 20))
    table = compare_runs(pair_runs(many(old, "a"), many(new, "b"), many(past, "c")))
    assert set(table["basis"]) == {"history"}
    assert 0.93 < ((table["ci_low_pct"] <= 10) & (table["ci_high_pct"] >= 10)).mean() < 0.97


def test_the_gate_passes_a_thousand_unchanged_series_19_times_in_20():
    rng = np.random.default_rng(3)
    runs = pair_runs(many(noisy(rng, (1000, 5)), "a"), many(noisy(rng, (1000, 5)), "b"))
    alarms = 0
    for _ in range(40):
        values = noisy(rng, len(runs), 0.05)
        alarms += "regressed" in set(compare_runs(runs.assign(value=values, min=values, max=values))["verdict"])
    assert alarms <= 2


def test_one_regression_among_a_thousand_series_is_found_and_comes_first():
    rng = np.random.default_rng(4)
    new = noisy(rng, (1000, 5))
    new[617] *= 1.3
    table = compare_runs(pair_runs(many(noisy(rng, (1000, 5)), "a"), many(new, "b")))
    assert table.query("verdict == 'regressed'")["benchmark"].to_dict() == {0: "b617"}


def test_single_benchmarks_pair_up_whatever_their_names():
    row = compare(scaled(1, benchmark="before"), scaled(1.2, benchmark="after"))
    assert (row.benchmark, row.verdict) == ("before → after", "regressed")


def test_pairing_across_devices_is_pointed_out(warnings_heard):
    assert compare(scaled(1, device="a"), scaled(1, device="b")).verdict == "equivalent"
    assert "differ in device: a against b" in warnings_heard[0]


def test_sides_with_nothing_in_common_are_refused():
    with pytest.raises(InputError, match=r"no series in common.* a; b\..* c\."):
        pair_runs(together(scaled(1, benchmark="a"), scaled(1, benchmark="b")), scaled(1, benchmark="c"))


def test_values_in_unlike_units_are_not_compared(warnings_heard):
    with pytest.raises(InputError, match="no series in common"):
        pair_runs(scaled(1), scaled(1, unit="cycles"))
    assert "cannot be converted" in warnings_heard[0]


def test_incidental_metrics_are_compared_only_on_request():
    old, new = (together(scaled(1), series([error], metric="max_output_error", unit="")) for error in (1e-7, 5e-7))
    assert compare(old, new).metric == "latency"
    assert list(compare_runs(pair_runs(old, new, metric="max_output_error"))["verdict"]) == ["regressed"]


def test_series_on_one_side_are_listed():
    runs = pair_runs(*(together(scaled(1), scaled(1, benchmark=name)) for name in ("old", "new")))
    assert unpaired_series(runs)[["benchmark", "only_in"]].to_numpy().tolist() == [
        ["old", "baseline"],
        ["new", "candidate"],
    ]
    assert list(compare_runs(runs)["benchmark"]) == ["net"]


def test_failures_are_new_fixed_or_old_whatever_their_wording():
    cases = {
        "broke": ([1.5], ["crash"], "new"),
        "flaked": ([1.5, 1.5], [1.5, "crash"], "new"),
        "worsened": ([1.5, "crash"], ["crash"], "new"),
        "reworded": (["out of memory"], ["OOM at 0x1f"], "still failing"),
        "mended": (["crash"], [1.5], "fixed"),
        "fine": ([1.5], [1.5], None),
    }
    runs = pair_runs(
        *(together(*(series(case[side], benchmark=name) for name, case in cases.items())) for side in (0, 1))
    )
    statuses = compare_failures(runs).set_index("benchmark")["status"].to_dict()
    assert statuses == {name: case[2] for name, case in cases.items() if case[2]}
    assert unpaired_series(runs).empty


def test_a_metric_that_failed_before_does_not_excuse_another():
    def side(job, broken):
        tables = [scaled(1, job=job, metric=metric) for metric in ("latency", "load", "power")]
        return together(
            *(t.assign(value=np.nan, error="no reading") if t["metric"][0] in broken else t for t in tables)
        )

    assert list(compare_failures(pair_runs(side("a", ["power"]), side("b", ["power", "load"])))["status"]) == ["new"]


def test_a_side_with_only_missing_values_counts_as_absent(warnings_heard):
    runs = pair_runs(*(together(scaled(1), series([value], benchmark="blank")) for value in (1.5, np.nan)))
    assert unpaired_series(runs)[["benchmark", "only_in"]].to_numpy().tolist() == [["blank", "baseline"]]
    assert "neither a finite value nor an error" in warnings_heard[0]


def test_a_failure_is_not_charged_to_the_other_sides_run_of_the_same_name():
    runs = pair_runs(series([1.5], run="1"), series(["crash"], run="1"))
    assert compare_failures(runs)[["baseline_failures", "status"]].to_numpy().tolist() == [[0, "new"]]
    assert compare_runs(runs).empty
    assert geometric_means(compare_runs(runs)).empty


def test_a_different_context_is_listed():
    old, new = (scaled(1, context={"host": "h", "driver": driver}) for driver in ("550", "560"))
    assert compare_context(pair_runs(old, new)).to_numpy().tolist() == [["driver 550 → 560", 1]]


def test_a_doubling_and_a_halving_cancel_in_the_geometric_mean():
    def side(a, b, memory):
        return together(scaled(a, benchmark="a"), scaled(b), scaled(memory, metric="heap", unit="MiB"))

    means = geometric_means(compare_runs(pair_runs(side(1, 1, 1), side(2, 0.5, 1.1))))
    assert list(means["metric"]) == ["latency", "heap"]
    assert list(means["change_pct"]) == pytest.approx([0, 10])


def test_operator_times_explain_a_change_and_get_no_verdict_of_their_own():
    def side(name, conv, relu):
        ops = (
            scaled(share, job=name, benchmark=name, metric="op_time", tags={"op": op})
            for op, share in [("Relu", relu), ("Conv", conv)]
        )
        return together(scaled(conv + relu, job=name, benchmark=name), *ops)

    runs = pair_runs(side("before", 0.8, 0.2), side("after", 1.1, 0.3))
    comparison = compare_runs(runs)
    causes = compare_causes(runs, comparison)
    assert list(comparison["metric"]) == ["latency"]
    assert list(causes["op"]) == ["Conv", "Relu"]
    assert causes[["change_ms", "share_pct"]].to_numpy() == pytest.approx(np.array([[30.03, 75], [10.01, 25]]))


@pytest.mark.parametrize("metric", ["system_time", "std", "latency_stddev", "latency_max"])
def test_statistics_that_swing_are_compared_only_when_asked(metric):
    old, new = (together(series([1000]), series([value], metric=metric)) for value in (1.2, 1.9))
    assert compare_runs(pair_runs(old, new))["metric"].tolist() == ["latency"]
    assert compare_runs(pair_runs(old, new, metric=metric))["verdict"].tolist() == ["regressed"]


def test_a_part_of_cpu_time_counts_where_it_is_the_only_time():
    old, new = (together(series([500], metric="max_rss"), series([ms, "crash"], metric="user_time")) for ms in (10, 20))
    assert compare_runs(pair_runs(old, new)).loc[0, ["metric", "verdict"]].tolist() == ["user_time", "regressed"]


def test_a_verdict_on_undated_runs_does_not_depend_on_the_benchmarks_name():
    sides = [[102.4, 102.6, 100.2, 97.1, 98.5, 101.0], [104.1, 108.9, 102.3, 103.0, 106.2, 101.7]]
    tables = ([pd.DataFrame({"model": name, "latency_ms": side}) for side in sides] for name in "abcdefgh")
    assert len({compare(*pair).p_value for pair in tables}) == 1


@pytest.mark.parametrize("history", [[0] * 8, [0] * 7 + [100]])
def test_a_history_of_zeros_tells_nothing_of_the_noise(history):
    row = compare(*(series(values, metric="peak_memory", unit="MiB") for values in ([100], [130], history)))
    assert (row.basis, row.verdict) == ("threshold", "regressed")


@pytest.mark.parametrize("way", [1, -1])
def test_a_tag_that_only_one_side_has_does_not_keep_the_sides_apart(way, warnings_heard):
    sides = [together(*(scaled(1, tags={"threads": n, **more}) for n in (1, 2))) for more in ({}, {"opt": "x"})]
    assert compare_runs(pair_runs(*sides[::way]))["verdict"].tolist() == ["equivalent"] * 2


def test_a_tag_that_only_names_the_side_does_not_keep_the_sides_apart(warnings_heard):
    old, new = (
        together(*(scaled(f, tags={"arm": arm, "workload": w}) for w, f in (("search", factor), ("rank", 5))))
        for arm, factor in (("control", 1), ("treatment", 1.1))
    )
    verdicts = compare_runs(pair_runs(old, new)).set_index("series")["verdict"].to_dict()
    assert verdicts == {"net, workload=search": "regressed", "net, workload=rank": "equivalent"}
    assert "differ in arm: control against treatment" in warnings_heard[0]
