import numpy as np
import pytest

from perfutils import stats
from perfutils.report import findings
from tests.stats.made_up import many, noisy, series, together

STEADY = np.array([99.9, 100, 100.1])


def tables(old, new):
    runs = stats.pair_runs(old, new)
    return stats.compare_runs(runs), stats.compare_failures(runs)


@pytest.mark.parametrize(
    ("new", "passed", "answer"),
    [
        (STEADY * 1.5, False, "net regressed by 50% (100 ms → 150 ms)."),
        (STEADY * 0.5, True, "Nothing regressed. net improved by 50% (100 ms → 50 ms)."),
        (STEADY, True, "Nothing regressed. net measured 0% (100 ms → 100 ms), and is unchanged to within 2%."),
        ([105.01], True, "No regression was found. net measured +5% (100 ms → 105 ms), and is inconclusive."),
        (["crash"], False, "The candidate newly fails on net. No series has a value on both sides"),
    ],
)
def test_the_answer_and_the_gate_agree(new, passed, answer):
    comparison, failures = tables(series(STEADY), series(new))
    assert findings.compare_answer(comparison, failures, 2).startswith(answer)
    assert findings.compare_gate(comparison, failures)[0] is passed


def test_an_old_failure_passes_the_gate():
    old, new = (together(series(STEADY), series([error], benchmark="big")) for error in ("OOM", "out of memory"))
    assert findings.compare_gate(*tables(old, new))[0]


def test_a_change_from_zero_is_given_in_its_unit():
    comparison, _ = tables(series([0] * 3), series([7] * 3))
    assert findings.compare_findings(comparison)[0].headline == "net regressed by 7 ms."


def test_weak_evidence_is_pointed_out():
    comparison, _ = tables(series([4]), series([4]))
    headlines = " ".join(found.headline for found in findings.compare_findings(comparison))
    assert "rule of thumb" in headlines and "too coarsely" in headlines


def test_many_regressions_share_a_finding():
    rng = np.random.default_rng(0)
    comparison, failures = tables(many(noisy(rng, (40, 5))), many(2 * noisy(rng, (40, 5))))
    found = findings.compare_findings(comparison)
    assert (len(found), found[-1].headline) == (6, "35 more series regressed.")
    assert findings.compare_figures(comparison, failures)["Regressed"] == "40"
