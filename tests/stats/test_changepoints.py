import importlib.util

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError, find_change_points
from tests.stats.histories import NOISES, levels, noise


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param(
            levels((50, 100), (50, 50), (10, 55)), [50, 100], id="the first change does not inflate the noise"
        ),
        pytest.param(levels((60, 100), (3, 120)), [60], id="20 sigma in the last three points"),
        pytest.param(levels((7, 100), (3, 120)), [7], id="the same in a short series"),
        pytest.param(levels((3, 150), (60, 100)), [3], id="a warm-up"),
        pytest.param([115, 114, 115, 115, 115, *[78.8] * 5], [5], id="ties"),
        pytest.param([1] * 12 + [2] * 4, [12], id="a coarse timer"),
        pytest.param([10] * 60 + [10, 11] * 30, [61], id="a coarse timer that ticks over half of the time"),
        pytest.param([0] * 8 + [5] * 8, [8], id="from zero"),
        pytest.param(levels((30, -100), (30, -120)), [30], id="negative"),
        pytest.param(levels((30, 1e300), (30, 1.2e300)), [30], id="huge"),
        pytest.param(levels((30, 1e-300), (30, 1.2e-300)), [30], id="tiny"),
        pytest.param(levels((100, 100), (6, 115), (100, 100)), [100, 106], id="a short excursion"),
        pytest.param(levels(*[(40, 100), (40, 110)] * 5), list(range(40, 400, 40)), id="many changes"),
        pytest.param(levels((30, 100), (10, 150), (3, 100)), [30, 40], id="a fix that is three runs old"),
        pytest.param([*levels((29, 100)), 103, 200, 201], [], id="two spikes after the highest run"),
        pytest.param(levels((30, 100), (4, 150), (6, 100)), [], id="a burst that is just over"),
        pytest.param(levels((30, 100), (3, 200), (4, 150)), [30], id="a step that overshoots"),
        pytest.param(levels((50, 100), (1, 900), (50, 100)), [], id="one spike"),
        pytest.param(levels((50, 100), (2, 900)), [], id="two spikes at the end"),
        pytest.param(levels((100, 100), (100, 101.8), sd=0.001), [], id="under 2%"),
        pytest.param([7] * 50, [], id="constant"),
        pytest.param([], [], id="empty"),
        pytest.param([np.nan] * 9, [], id="nothing but gaps"),
        pytest.param([1, 1, 9, 9], [], id="too short"),
    ],
)
def test_known_answers(values, expected):
    assert find_change_points(values) == expected


def test_positions_count_the_gaps():
    values = levels((20, 100), (20, 150))
    values[[3, 19, 20]] = np.nan, np.nan, np.inf
    assert find_change_points(values) == [21]
    assert find_change_points(pd.Series(values, index=range(100, 140), dtype="Float64")) == [21]


def test_the_smallest_change_can_be_set():
    values = levels((50, 100), (50, 101), (50, 110), sd=0.001)
    assert [find_change_points(values, pct) for pct in (0.5, 2, 20)] == [[50, 100], [100], []]


def test_rounding_error_is_no_change():
    assert find_change_points([0.3] * 20 + [0.1 + 0.2] * 20, min_change_pct=0) == []


def test_a_quick_rise_is_one_change():
    rises = (np.r_[levels((50, 100), seed=seed), 104, 108, 112, 116, levels((50, 120))] for seed in range(50))
    assert sum(find_change_points(values) in ([51], [52], [53]) for values in rises) >= 45


def test_changes_that_alternate_do_not_hide_one_another():
    waves = (levels(*[(40, 100), (40, 106)] * 4, sd=0.03, seed=seed) for seed in range(30))
    assert sum(len(find_change_points(values)) == 7 for values in waves) >= 25


def test_a_long_series_keeps_every_change():
    values = levels(*[(512, 100), (512, 103)] * 10)
    np.testing.assert_allclose(find_change_points(values), range(512, len(values), 512), atol=3)


@pytest.mark.parametrize("values", [["fast", "slow"], [[1, 2], [3, 4]], 5])
def test_what_is_no_series_is_refused(values):
    with pytest.raises(InputError, match="sequence of numbers"):
        find_change_points(values)


@pytest.mark.parametrize("kind", NOISES)
def test_false_alarms_are_rare(kind):
    series = noise(kind, np.random.default_rng(1), (1000, 200))
    assert sum(bool(find_change_points(values)) for values in series) <= 10


@pytest.mark.parametrize("length", [10, 20, 30])
def test_false_alarms_are_rare_in_short_series(length):
    series = noise("gaussian", np.random.default_rng(2), (500, length))
    assert sum(bool(find_change_points(values)) for values in series) <= 7


@pytest.mark.parametrize(
    ("length", "at", "sigmas", "least"), [(200, 90, 1, 70), (200, 90, 2, 97), (200, 195, 3, 90), (12, 6, 6, 95)]
)
def test_power(length, at, sigmas, least):
    series = noise("gaussian", np.random.default_rng(3), (300, length)) + 3 * sigmas * (np.arange(length) >= at)
    assert 100 * np.mean([any(abs(cut - at) <= 5 for cut in find_change_points(x)) for x in series]) >= least


def test_f1_on_labelled_traces(shared):
    spec = importlib.util.spec_from_file_location("scorer", shared.parent / "tools" / "score_changes.py")
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)
    assert scorer.f1(find_change_points, scorer.read_traces(shared / "changes")) >= 0.65


@given(st.lists(st.tuples(st.floats(), st.integers(1, 12)), max_size=10))
@pytest.mark.filterwarnings("error")
def test_any_values_give_ordered_cuts_between_levels_of_three(stretches):
    values = np.array([value for value, times in stretches for _ in range(times)], float)
    cuts = find_change_points(values)
    assert np.isfinite(values[cuts]).all()
    assert not cuts or all(np.isfinite(part).sum() >= 3 for part in np.split(values, cuts))


@given(st.integers(0, 1000), st.sampled_from([1e-9, 1000.0]))
def test_the_unit_does_not_matter(seed, factor):
    values = levels((40, 100), (15, 104), (30, 90), seed=seed)
    assert find_change_points(values * factor) == find_change_points(values)
