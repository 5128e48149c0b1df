import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from perfutils.stats.power import detectable_pct, runs_needed
from perfutils.stats.regressions.sizes import measure_steps
from perfutils.stats.significance import holm, welch_margin
from perfutils.stats.timer import timer_step

pytestmark = pytest.mark.filterwarnings("error")


def noise(rng, series, runs, sd=0.05):
    return 100 * np.exp(rng.normal(0, sd, (series, runs)))


def test_welch_agrees_with_scipy():
    rng = np.random.default_rng(0)
    old, new = noise(rng, 20, 6), 1.1 * noise(rng, 20, 9, sd=0.1)
    low, high = stats.ttest_ind(new, old, axis=1, equal_var=False).confidence_interval()
    assert welch_margin(old.var(axis=1, ddof=1), 6, new.var(axis=1, ddof=1), 9) == pytest.approx((high - low) / 2)
    assert welch_margin(0, 3, 0, 3) == 0


def test_a_steps_size_is_the_ratio_of_geometric_means_with_welchs_interval_on_logs():
    old, new = np.array([10, 10.4, 9.7, 10.2, 9.9, 10.3]), np.array([12.2, 11.6, 12.5, 11.9, 12.3])
    expected = stats.ttest_ind(np.log(new), np.log(old), equal_var=False).confidence_interval()
    row = measure_steps([(old, new)]).iloc[0]
    assert [row["before"], row["after"]] == pytest.approx([stats.gmean(old), stats.gmean(new)])
    assert [row["ci_low_pct"], row["ci_high_pct"]] == pytest.approx(100 * np.expm1(expected))


def test_holm():
    assert holm([0.01, 0.04, np.nan, 0.03, 0.005]) == pytest.approx([0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True)


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([1, 4, 100], 1),
        ([1.1, 900 * 1e-3], 0.1),
        ([0.1 + 0.2, 1.25], 0.01),
        ([3e-7, np.nan], 1e-7),
        ([0], 1),
        ([100, 200], 1),
        ([20, 50, 60, 0, 200], 10),
        ([3000, 4000, 7000, 9000], 1000),
        ([20, 50, 60, 205], 1),
    ],
)
def test_timer_step(values, step):
    assert timer_step(values) == timer_step(np.repeat(values, 1000)) == timer_step(np.tile(values, 1000)) == step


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
    old, new = np.log(noise(rng, 10_000, old_runs)), np.log(1.1 * noise(rng, 10_000, new_runs, new_sd))
    margin = welch_margin(old.var(axis=1, ddof=1), old_runs, new.var(axis=1, ddof=1), new_runs)
    assert 0.935 < (np.abs(new.mean(axis=1) - old.mean(axis=1) - np.log(1.1)) <= margin).mean() < 0.97
