"""The one rule for a verdict."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from perfutils.stats import Rules, compare_providers, compare_runs, estimate_effects, judge, pair_runs
from perfutils.stats.significance import benjamini_hochberg
from tests.stats.made_up import noisy, series, together

pytestmark = pytest.mark.filterwarnings("error")


def judged(olds, news, rules=None, **columns):
    rows = [
        (f"s{number:04}", role, value)
        for role, side in (("baseline", olds), ("candidate", news))
        for number, values in enumerate(side)
        for value in values
    ]
    runs = pd.DataFrame(rows, columns=["series", "role", "value"]).astype({"value": float}).assign(**columns)
    return judge(estimate_effects(runs), rules or Rules())


def verdict(old, new, **columns):
    return judged([old], [new], **columns)["verdict"][0]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([115, 114, 115, 115, 115], [78.8] * 5, "improved"),
        ([10] * 3, [10] * 3, "equivalent"),
        ([0] * 3, [0] * 3, "equivalent"),
        ([0] * 3, [7] * 3, "regressed"),
        ([-10.5, -11.2, -9.1, -10.3], [0, -1.2, 1.4, 0.3], "regressed"),
        ([1] * 5, [2] * 5, "inconclusive"),  # One tick of the timer.
        ([1] * 3, [3] * 3, "regressed"),
        ([100.01, 100.02, 100.03], [101.01, 101.02, 101.03], "equivalent"),
        ([10.1, np.nan, 10.2, 10.3], [20.1, 20.2, np.inf, 20.3], "regressed"),
        ([100.1, 99.8, 100.3], [300.2, 299.5, 9000.1], "regressed"),
        ([100.1, 99.8, 100.3], [100.2, 99.5, 9000.1], "inconclusive"),
        ([10.1, 10.0, 10.2, 9.9, 900.5], [20.1, 20.2, 20.3, 19.9, 20.0], "regressed"),
    ],
)
def test_verdicts(old, new, expected):
    assert verdict(old, new) == expected


def test_a_rise_is_good_where_higher_is_better():
    assert verdict([100, 101, 99], [300, 301, 299], higher_is_better=True) == "improved"


def test_the_interval_is_welchs_on_logs():
    rng = np.random.default_rng(0)
    old, new = noisy(rng, (20, 6), 0.01), 1.1 * noisy(rng, (20, 6), 0.02)
    ends = stats.ttest_ind(np.log(new), np.log(old), axis=1, equal_var=False).confidence_interval()
    table = judged(old, new)
    assert table["ci_low_pct"].to_numpy() == pytest.approx(100 * np.expm1(ends.low))
    assert table["baseline"].to_numpy() == pytest.approx(stats.gmean(old, axis=1))


def test_the_adjustment_agrees_with_scipy():
    p = np.random.default_rng(0).random(50) ** 3
    assert benjamini_hochberg(p, 50) == pytest.approx(stats.false_discovery_control(p))


def test_a_change_that_only_the_adjustment_hides_is_worth_a_rerun():
    rng = np.random.default_rng(1)
    old, new = [[100.1, 102.2, 98.3], *noisy(rng, (200, 3))], [[106.1, 108.2, 104.3], *noisy(rng, (200, 3))]
    assert verdict(old[0], new[0]) == "regressed"
    assert judged(old, new).loc[0, ["verdict", "worth_rerun"]].tolist() == ["inconclusive", True]
    assert judged(old, new, Rules(adjust=False))["verdict"][0] == "regressed"


@pytest.mark.parametrize(("old_runs", "new_runs", "decimals"), [(3, 3, 9), (30, 3, 9), (3, 3, 0)])
def test_hundreds_of_unchanged_series_rarely_hold_a_regression(old_runs, new_runs, decimals):
    rng = np.random.default_rng(3)

    def runs(n):
        return np.round(noisy(rng, (200, n), 0.05) / 5, decimals)

    assert sum((judged(runs(old_runs), runs(new_runs))["verdict"] == "regressed").any() for _ in range(40)) <= 3


sides = st.builds(
    lambda seed, runs, factor, sd: [noisy(np.random.default_rng(seed + i), runs, sd) * factor**i for i in (0, 1)],
    st.integers(0, 10_000),
    st.sampled_from([1, 2, 3, 5, 12]),
    st.sampled_from([1.04, 1.15, 2]),
    st.sampled_from([0.002, 0.02, 0.08]),
)


@given(sides, st.sampled_from([1.01, 1.3, 50]))
def test_a_slower_run_never_turns_a_regression_into_a_pass(pair, factor):
    old, new = pair
    slower = np.where(new == new.max(), new * factor, new)
    assert verdict(old, new) != "regressed" or verdict(old, slower) == "regressed"


@given(sides)
def test_constants_and_units_do_not_matter(pair):
    old, new = pair
    constants = [[7.0] * len(old)] * 30
    assert judged([old, *constants], [new, *constants])["verdict"][0] == verdict(old, new)
    assert verdict(old / 1000, new / 1000) == verdict(old, new)


@given(sides)
def test_the_order_of_rows_does_not_matter(pair):
    tables = [series(values) for values in pair]
    shuffled = [table.sample(frac=1, random_state=0) for table in tables]
    one, other = (compare_runs(pair_runs(*both))[["verdict", "p_value"]] for both in (tables, shuffled))
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ([[99.5, 100.5]], [[113.5, 114.5]], {"regressed", "slower"}),
        ([[80.5, 100, 119.5]], [[94.5, 114, 133.5]], {"inconclusive"}),
        ([100.1, 100.4, 99.8], [105.1, 105.3, 104.9], {"regressed", "slower"}),
    ],
)
def test_compare_and_providers_agree(old, new, same):
    table = compare_providers(together(series(old, backend="cpu"), series(new, backend="gpu")))
    assert {table["verdict"][1], compare_runs(pair_runs(series(old), series(new)))["verdict"][0]} == same
