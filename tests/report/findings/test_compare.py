import numpy as np
import pytest

from perfutils import stats
from perfutils.report import findings
from tests.stats.histories import analyse, rows
from tests.stats.made_up import many, noisy, series, together

STEADY = np.array([99.9, 100, 100.1])


def tables(old, new):
    runs = stats.pair_runs(old, new)
    comparison = stats.compare_runs(runs)
    return comparison, stats.compare_causes(runs, comparison), stats.compare_failures(runs)


def found_in(old, new):
    runs = stats.pair_runs(old, new)
    return findings.compare_findings(*tables(old, new), stats.unpaired_series(runs), stats.compare_context(runs))


@pytest.mark.parametrize(
    ("new", "passed", "answer"),
    [
        (STEADY * 1.5, False, "net regressed 50%, from 100 ms to 150 ms."),
        (STEADY * 0.5, True, "Nothing regressed. net improved 50%, from 100 ms to 50 ms."),
        (STEADY, True, "Nothing regressed. net measured 0% (from 100 ms to 100 ms) and is unchanged to within 2%."),
        ([105.01], True, "No regression was found. net measured +5% (from 100 ms to 105 ms) and is inconclusive."),
        (["crash"], False, "The candidate newly fails on net. No series has a value on both sides"),
    ],
)
def test_the_answer_and_the_gate_agree(new, passed, answer):
    comparison, causes, failures = tables(series(STEADY), series(new))
    assert findings.compare_answer(comparison, causes, failures, 2).startswith(answer)
    assert findings.compare_gate(comparison, failures)[0] is passed


def test_the_answer_names_the_commit_and_the_operator_even_across_tags(warnings_heard):
    def side(commit, conv, tags):
        run = {"job": commit, "commit": commit}
        timed = series(conv * STEADY, metric="op_time", tags={"op": "Conv", **tags}, **run)
        return together(series((0.5 + conv) * STEADY, tags=tags, **run), timed)

    told = findings.compare_answer(*tables(side("a", 0.5, {"threads": "2"}), side("b", 1, {"threads": "1"})), 2)
    assert told == "net regressed 50% at commit b, from 100 ms to 150 ms. Conv accounts for 100% of that."


@pytest.mark.parametrize(("factor", "alone", "passed"), [(1.5, False, True), (2.5, False, False), (1.5, True, False)])
def test_both_gates_excuse_a_start_up_time_unless_it_doubles_or_is_asked_for(factor, alone, passed):
    metric = "session_creation" if alone else None
    old, new = (together(series(STEADY), series(STEADY * k, metric="session_creation")) for k in (1, factor))
    runs = stats.pair_runs(old, new, metric=metric)
    assert findings.compare_gate(stats.compare_runs(runs), stats.compare_failures(runs))[0] is passed
    history = rows([9] * 20), rows([100] * 15 + [100 * factor] * 5, metric="session_creation")
    assert analyse(*history, metric=metric).passed is passed


def test_an_old_failure_passes_the_gate():
    old, new = (together(series(STEADY), series([error], benchmark="big")) for error in ("OOM", "out of memory"))
    assert findings.compare_gate(*tables(old, new)[::2])[0]


def test_a_change_from_zero_is_given_in_its_unit():
    assert found_in(series([0] * 3), series([7] * 3))[0].headline == "net regressed by 7 ms."


def test_weak_evidence_is_pointed_out():
    headlines = " ".join(found.headline for found in found_in(series([4]), series([4])))
    assert "rule of thumb" in headlines and "too coarsely" in headlines


def test_many_regressions_share_a_finding():
    rng = np.random.default_rng(0)
    sides = many(noisy(rng, (40, 5))), many(2 * noisy(rng, (40, 5)))
    found, (comparison, _, failures) = found_in(*sides), tables(*sides)
    assert (len(found), found[-1].headline) == (6, "35 more regressions.")
    assert findings.compare_figures(comparison, failures)["Regressed"] == "40"
