import numpy as np
import pytest
from scipy.signal import lfilter

from perfutils.stats.noise import measure_noise

N = 60
SHAPES = {
    "steady": lambda rng: np.zeros(N),
    "spiky": lambda rng: 20 * (np.arange(N) % 19 == 7),
    "two modes": lambda rng: 10 * (rng.random(N) < 0.4),
    "drifting": lambda rng: np.linspace(0, 12, N),
    "shifted": lambda rng: 6 * (np.arange(N) >= 35),
}


@pytest.mark.parametrize("pattern", SHAPES)
def test_each_pattern_is_named_nine_times_in_ten(pattern):
    rng = np.random.default_rng(0)
    found = [measure_noise(100 + 2 * (rng.normal(size=N) + SHAPES[pattern](rng))).pattern for _ in range(100)]
    assert found.count(pattern) >= 90


def test_a_short_series_has_no_pattern():
    assert measure_noise(np.array([1.0, 1.1, 5.0, 1.0, 1.1])).pattern == ""


def test_ticks_of_the_timer_are_not_two_modes():
    assert measure_noise(np.array([4.0, 5, 5, 4, 4, 5, 4, 5] * 5), step=1).pattern == "steady"


def test_a_spike_moves_the_standard_deviation_but_not_the_typical_noise():
    values = 100 * np.exp(np.random.default_rng(1).normal(0, 0.01, 200))
    values[50] = 1000
    noise = measure_noise(values)
    assert noise.typical == pytest.approx(0.01, rel=0.2)
    assert noise.sd == pytest.approx(np.log(values).std(ddof=1))


def test_mostly_equal_runs_fall_back_on_the_standard_deviation():
    values = np.array([10.0, 10, 11, 10, 10, 10])
    assert measure_noise(values).typical == pytest.approx(np.log(values).std(ddof=1))


def test_autocorrelation_is_measured():
    wander = lfilter([1], [1, -0.6], np.random.default_rng(2).normal(0, 0.003, 1000))
    assert measure_noise(100 * np.exp(wander)).autocorrelation == pytest.approx(0.6, abs=0.08)
