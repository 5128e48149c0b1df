"""Telling the machine from the code."""

import numpy as np
import pytest

from perfutils import stats
from perfutils.report import findings
from tests.stats.histories import analyse, levels, rows


def suite(machine, own=None, sd=0.01, **columns):
    """Twenty series that all follow `machine`. The first follows `own` as well."""
    values = [machine * levels((len(machine), 10 * (i + 1)), sd=sd, seed=i) for i in range(20)]
    values[0] = values[0] * (1 if own is None else own)
    return [rows(x, f"b{i}", **columns) for i, x in enumerate(values)]


def steady(*stretches):
    return levels(*stretches, sd=0)


@pytest.mark.parametrize("factor", [1.2, 0.8])
def test_a_suite_that_moves_and_comes_back_blames_no_commit(factor):
    found = analyse(*suite(steady((30, 1), (8, factor), (4, 1))))
    assert found.passed and found.changes.empty
    (episode,) = stats.list_episodes(found.history).itertuples()
    assert (episode.first_commit, episode.last_commit, episode.commits, episode.series) == ("c30", "c37", 8, 20)
    assert episode.change_pct == pytest.approx(100 * (factor - 1), abs=1)
    assert (
        "No commit is blamed" in findings.regressions.machine_episodes(stats.list_episodes(found.history))[0].headline
    )


@pytest.mark.parametrize("runs", [3, 8])
def test_a_slowdown_of_everything_that_stays_fails(runs):
    found = analyse(*suite(steady((30, 1), (runs, 1.08))))
    assert found.changes["gate"].tolist() == ["fail"] * 20
    assert stats.list_episodes(found.history).empty


def test_a_series_that_stays_slow_after_an_episode_fails():
    found = analyse(*suite(steady((30, 1), (8, 1.2), (4, 1)), own=steady((30, 1), (12, 1.3))))
    assert found.changes[["series", "commit_after", "gate"]].to_numpy().tolist() == [["b0", "c30", "fail"]]


def test_the_suite_shows_a_change_that_the_machines_noise_hides():
    frames = suite(levels((50, 1), sd=0.1, seed=99), own=steady((46, 1), (4, 1.1)))
    assert analyse(frames[0]).passed
    changes = analyse(*frames).changes
    assert changes[["series", "commit_after", "gate"]].to_numpy().tolist() == [["b0", "c46", "fail"]]
    assert changes["change_pct"][0] == pytest.approx(10, abs=2)


def test_machines_do_not_share_their_episodes():
    one, other = suite(steady((30, 1), (8, 1.2), (4, 1)), device="a"), suite(np.ones(42), device="b")
    assert stats.list_episodes(analyse(*one, *other).history)["device"].tolist() == ["a"]


def test_noise_is_the_same_as_in_stability():
    found = analyse(*suite(levels((50, 1), sd=0.05, seed=99)))
    stability = stats.assess_stability(found.runs).set_index("benchmark")["noise_pct"]
    assert found.series.set_index("benchmark")["noise_pct"].to_dict() == pytest.approx(stability.to_dict())
