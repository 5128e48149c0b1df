"""How often `measure` and `bisect` are right, on simulated timings."""

import random

import pytest

from perfutils import InputError
from perfutils.measure.bisection import Bisection
from perfutils.measure.rounds import SequentialTest, until_decided
from tests.measure.simulated import Simulated

QUESTION = SequentialTest()


def verdict(session):
    return QUESTION.compare(*until_decided(session, session.commits, QUESTION))["verdict"][0]


def blamed(session):
    return [int(one.commit, 16) for one in Bisection(session, session.commits, QUESTION).run().suspects]


@pytest.mark.parametrize("drift", [0, 0.02])
def test_identical_revisions_pass_19_times_in_20(drift):
    verdicts = [verdict(Simulated([10, 10], seed, drift=drift, most_runs=48)) for seed in range(20)]
    assert verdicts.count("regressed") <= 1


def test_a_doubling_is_decided_at_the_first_look():
    session = Simulated([10, 20], 0)
    assert (verdict(session), session.runs) == ("regressed", 6)


def test_rounds_are_added_until_a_small_change_shows():
    session = Simulated([10, 10.4], 0)
    assert verdict(session) == "regressed"
    assert session.runs > 6


def test_one_slow_commit_of_60_is_named_19_times_in_20_and_never_a_wrong_one():
    named = 0
    for seed in range(20):
        chance = random.Random(seed)
        culprit = chance.randrange(1, 60)
        levels = [10 if at < culprit else 11 for at in range(60)]
        levels[chance.choice([at for at in (29, 15, 44) if at not in (culprit, culprit - 1)][:1])] = None
        suspects = blamed(Simulated(levels, seed, drift=0.005))
        assert culprit in suspects
        named += suspects == [culprit]
    assert named >= 19


def test_with_no_slowdown_none_is_blamed():
    for seed in range(10):
        with pytest.raises(InputError, match="do not clearly differ"):
            blamed(Simulated([10] * 60, seed, most_runs=48))


def test_a_commit_that_does_not_build_stays_a_suspect_beside_the_culprit():
    assert blamed(Simulated([10] * 4 + [None] + [12] * 5, 0)) == [4, 5]


def test_a_change_spread_over_many_commits_is_put_on_no_one_of_them():
    assert len(blamed(Simulated([10 + at / 30 for at in range(30)], 0, most_runs=500))) > 1


def test_when_time_runs_out_the_range_still_holds_the_culprit():
    suspects = blamed(Simulated([10] * 40 + [15] * 20, 0, most_runs=20))
    assert 40 in suspects and len(suspects) > 1
