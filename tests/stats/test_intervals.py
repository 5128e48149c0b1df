import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from perfutils.stats.intervals import detectable_pct, holm, runs_needed, timer_step, welch

pytestmark = pytest.mark.filterwarnings("error")


def noise(rng, series, runs, sd=0.05):
    return 100 * np.exp(rng.normal(0, sd, (series, runs)))


def test_welch_agrees_with_scipy_on_logs():
    rng = np.random.default_rng(0)
    old, new = noise(rng, 20, 6), 1.1 * noise(rng, 20, 6, sd=0.1)
    expected = stats.ttest_ind(np.log(new), np.log(old), axis=1, equal_var=False)
    table = welch(old, new)
    assert table["ci_low_pct"].to_numpy() == pytest.approx(100 * np.expm1(expected.confidence_interval().low))
    assert table["ci_high_pct"].to_numpy() == pytest.approx(100 * np.expm1(expected.confidence_interval().high))
    assert table["baseline"].to_numpy() == pytest.approx(stats.gmean(old, axis=1))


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
