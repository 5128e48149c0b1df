import numpy as np
import pytest

from perfutils.stats.drift import read_levels
from perfutils.stats.stability.patterns import name_pattern

N = 60
SHAPES = {
    "steady": lambda rng: np.zeros(N),
    "spiky": lambda rng: 20 * (np.arange(N) % 19 == 7),
    "two modes": lambda rng: 10 * (rng.random(N) < 0.4),
    "drifting": lambda rng: np.linspace(0, 12, N),
    "shifted": lambda rng: 6 * (np.arange(N) >= 35),
}


def pattern_of(values, step=0):
    return name_pattern(values, read_levels(values), step)


@pytest.mark.parametrize("pattern", SHAPES)
def test_each_pattern_is_named_nine_times_in_ten(pattern):
    rng = np.random.default_rng(0)
    found = [pattern_of(100 + 2 * (rng.normal(size=N) + SHAPES[pattern](rng))) for _ in range(100)]
    assert found.count(pattern) >= 90


def test_a_short_series_has_no_pattern():
    assert pattern_of(np.array([1.0, 1.1, 5.0, 1.0, 1.1])) == ""


def test_ticks_of_the_timer_are_not_two_modes():
    assert pattern_of(np.array([4.0, 5, 5, 4, 4, 5, 4, 5] * 5), step=1) == "steady"
