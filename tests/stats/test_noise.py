import numpy as np
import pytest
from scipy.signal import lfilter

from perfutils import find_change_points
from perfutils.stats.noise import measure_noise


def measured(values):
    return measure_noise(values, find_change_points(values))


def test_a_spike_moves_the_standard_deviation_but_not_the_typical_noise():
    values = 100 * np.exp(np.random.default_rng(1).normal(0, 0.01, 200))
    values[50] = 1000
    noise = measured(values)
    assert noise.typical == pytest.approx(0.01, rel=0.2)
    assert noise.sd == pytest.approx(np.log(values).std(ddof=1))


def test_mostly_equal_runs_fall_back_on_the_standard_deviation():
    values = np.array([10.0, 10, 11, 10, 10, 10])
    assert measured(values).typical == pytest.approx(np.log(values).std(ddof=1))


def test_autocorrelation_is_measured():
    wander = lfilter([1], [1, -0.6], np.random.default_rng(2).normal(0, 0.003, 1000))
    assert measured(100 * np.exp(wander)).autocorrelation == pytest.approx(0.6, abs=0.08)
