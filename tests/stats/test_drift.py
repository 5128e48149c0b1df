import numpy as np
import pytest

from perfutils.stats.drift import read_levels
from tests.stats.histories import noise

T = np.arange(200)


def read(shape, sd, seed=0):
    return read_levels(100 + shape + sd * np.random.default_rng(seed).standard_normal(len(shape)))


@pytest.mark.parametrize(
    ("shape", "sd"),
    [
        pytest.param(T / 10, 1, id="slope"),
        pytest.param(T / 10, 0, id="exact slope"),
        pytest.param(-T / 40, 0.05, id="gentle fall"),
        pytest.param(T[:20] * 1.0, 1, id="short slope"),
        pytest.param(np.clip(T - 120, 0, None) / 5, 1, id="slope that begins late"),
        pytest.param(1.5 * (T // 30), 0.1, id="small steps"),
        pytest.param(1.5 * (T // 30), 0, id="exact small steps"),
    ],
)
def test_drift_is_neither_nothing_nor_a_staircase(shape, sd):
    found = read(shape, sd)
    ((first, last),) = found.drifts
    assert found.steps == []
    assert found.fitted[last] - found.fitted[first] == pytest.approx(shape[-1] - shape[0], rel=0.1)


@pytest.mark.parametrize(
    ("shape", "sd", "steps"),
    [(5.0 * (T // 40), 1, [40, 80, 120, 160]), (8.0 * (T[:32] // 8), 0.5, [8, 16, 24]), (1.7 * (T > 99), 0.3, [])],
)
def test_real_steps_are_not_drift(shape, sd, steps):
    found = read(shape, sd)
    assert (found.steps, found.drifts) == (steps, [])


@pytest.mark.parametrize(("runs", "stairs"), [(4, 2), (5, 2), (5, 8), (8, 8)])
def test_short_stairs_are_separate_steps(runs, stairs):
    shape = 10.0 * (T[: runs * (stairs + 1)] // runs)
    assert sum(read(shape, 1, seed).steps == list(range(runs, len(shape), runs)) for seed in range(20)) >= 18


@pytest.mark.parametrize("at", [130, 195])
def test_drift_does_not_hide_a_step(at):
    found = read(T / 5 + 15 * (at <= T), 1)
    assert found.steps == [at]
    assert found.drifts


def test_a_rise_and_a_fall_are_two_drifts():
    found = read(10 - abs(T - 100) / 10, 0.5)
    assert [round(found.fitted[last] - found.fitted[first], -1) for first, last in found.drifts] == [10, -10]


def test_noise_seldom_drifts():
    assert sum(bool(read(np.zeros(60), 3, seed).drifts) for seed in range(400)) <= 4


def test_a_change_goes_between_commits_where_that_fits():
    values = np.r_[np.full(19, 100.0), np.full(21, 120.0)]
    assert read_levels(values, commits=np.arange(40) // 5).steps == [20]
    assert read_levels(values, commits=np.arange(40) // 14).steps == [19]


def test_a_step_in_skewed_noise_is_seldom_drift():
    series = noise("lognormal", np.random.default_rng(0), (100, 100)) + 9 * (T[:100] >= 88)
    assert sum(bool(read_levels(values).drifts) for values in series) <= 8
