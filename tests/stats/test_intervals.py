import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from perfutils.stats.intervals import detectable_pct, holm, judge, runs_needed, timer_step, welch

pytestmark = pytest.mark.filterwarnings("error")


def verdict(old, new, **options):
    return judge(welch([old], [new]), **options).iloc[0]


def noise(rng, series, runs, sd=0.05):
    return 100 * np.exp(rng.normal(0, sd, (series, runs)))


def test_welch_agrees_with_scipy_on_logs():
    rng = np.random.default_rng(0)
    old, new = noise(rng, 20, 6), 1.1 * noise(rng, 20, 6, sd=0.1)
    expected = stats.ttest_ind(np.log(new), np.log(old), axis=1, equal_var=False)
    table = welch(old, new)
    assert table["p_value"].to_numpy() == pytest.approx(expected.pvalue)
    assert table["ci_low_pct"].to_numpy() == pytest.approx(100 * np.expm1(expected.confidence_interval().low))
    assert table["ci_high_pct"].to_numpy() == pytest.approx(100 * np.expm1(expected.confidence_interval().high))
    assert table["baseline"].to_numpy() == pytest.approx(stats.gmean(old, axis=1))


def test_zeros_and_negatives_are_tested_on_the_values():
    old, new = [-10.5, -11.2, -9.1, -10.3], [0, -1.2, 1.4, 0.3]
    row, expected = verdict(old, new), stats.ttest_ind(new, old, equal_var=False)
    assert row["change_pct"] == pytest.approx(100 * (np.mean(new) - np.mean(old)) / -np.mean(old))
    assert row["p_value"] == pytest.approx(expected.pvalue)
    assert row["verdict"] == "regressed"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([115, 114, 115, 115, 115], [78.8] * 5, "improved"),
        ([10] * 3, [10] * 3, "equivalent"),
        ([0] * 3, [0] * 3, "equivalent"),
        ([0] * 3, [7] * 3, "regressed"),
        ([1] * 5, [2] * 5, "inconclusive"),  # One tick of the timer.
        ([1] * 3, [3] * 3, "regressed"),
        ([100.01, 100.02, 100.03], [101.01, 101.02, 101.03], "equivalent"),
        ([10.1, np.nan, 10.2, 10.3], [20.1, 20.2, np.inf, 20.3], "regressed"),
        ([10.1], [20.1, 20.2, 20.3], "inconclusive"),
        ([], [20.1, 20.2, 20.3], "inconclusive"),
    ],
)
def test_verdicts(old, new, expected):
    assert verdict(old, new)["verdict"] == expected


def test_a_rise_is_good_where_higher_is_better():
    assert verdict([100, 101, 99], [300, 301, 299], higher_is_better=True)["verdict"] == "improved"


def test_nothing_to_compare_gives_an_empty_table():
    assert judge(welch([], [])).empty


def test_a_change_that_only_the_adjustment_hides_is_worth_a_rerun():
    rng = np.random.default_rng(1)
    old, new = [[100.1, 102.2, 98.3], *noise(rng, 50, 3)], [[108.1, 110.2, 106.3], *noise(rng, 50, 3)]
    assert verdict(old[0], new[0])["verdict"] == "regressed"
    row = judge(welch(old, new)).iloc[0]
    assert (row["verdict"], row["worth_rerun"]) == ("inconclusive", True)
    assert row["runs_needed"] > 3


def test_holm():
    assert holm([0.01, 0.04, np.nan, 0.03, 0.005]) == pytest.approx([0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True)


@pytest.mark.parametrize(
    ("values", "step"),
    [([1, 4, 100], 1), ([1.1, 900 * 1e-3], 0.1), ([0.1 + 0.2, 1.25], 0.01), ([3e-7, np.nan], 1e-7), ([0], 1)],
)
def test_timer_step(values, step):
    assert timer_step(values) == step


@given(st.floats(1e-4, 1), st.floats(0.1, 200), st.floats(0, 0.95))
def test_runs_needed_is_the_fewest_that_detect_the_change(sd, change_pct, rho):
    runs = float(runs_needed(sd, change_pct, rho))
    assert detectable_pct(sd, runs, rho) <= change_pct * (1 + 1e-9)
    assert runs == 3 or detectable_pct(sd, runs - 1, rho) > change_pct * (1 - 1e-9)


@pytest.mark.parametrize(
    ("old_runs", "new_runs", "new_sd"), [(3, 3, 0.05), (5, 5, 0.05), (10, 10, 0.15), (20, 5, 0.05)]
)
def test_intervals_cover_the_true_change_about_95_times_in_100(old_runs, new_runs, new_sd):
    rng = np.random.default_rng(2)
    table = welch(noise(rng, 10_000, old_runs), 1.1 * noise(rng, 10_000, new_runs, new_sd))
    assert 0.935 < ((table["ci_low_pct"] <= 10) & (table["ci_high_pct"] >= 10)).mean() < 0.97


@pytest.mark.parametrize(("old_runs", "new_runs", "decimals"), [(3, 3, 9), (5, 5, 9), (30, 3, 9), (3, 3, 0)])
def test_a_thousand_unchanged_series_rarely_hold_a_regression(old_runs, new_runs, decimals):
    rng = np.random.default_rng(3)

    def runs(n):
        return np.round(noise(rng, 1000, n) / 5, decimals)

    alarms = sum((judge(welch(runs(old_runs), runs(new_runs)))["verdict"] == "regressed").any() for _ in range(100))
    assert alarms <= 5
