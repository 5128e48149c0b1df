import re

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from perfutils import stats
from perfutils.report import charts, findings
from perfutils.report.charts.canvas import as_image
from tests.stats.histories import analyse, levels, operator, rows

STEP = [10] * 20 + [15] * 5


def told(found):
    """The answer, the gate, and every finding."""
    frames = found.series, found.changes, found.causes, found.drifts, found.outages, found.unconfirmed
    answer, listed = findings.regressions_answer(*frames), findings.regressions_findings(*frames)
    return answer, findings.regressions_gate(found.series, found.changes, found.drifts, found.outages), listed


def test_a_regression_is_told_with_its_commit_and_operator():
    found = analyse(rows(STEP), operator("Conv", [4] * 20 + [8] * 5), operator("Add", [1] * 20 + [2] * 5))
    answer, gate, (finding,) = told(found)
    assert answer == "net regressed 50% at commit c20, from 10 ms to 15 ms. Conv accounts for 80% of that."
    assert gate == (False, "1 regression: net, by commit c20.")
    assert (finding.severity, finding.headline) == ("problem", "net regressed 50% at commit c20, led by Conv.")
    assert "Conv went from 4 ms to 8 ms: 80% of the change (Add 20%)" in finding.detail
    assert finding.next_step == "Read git log c19..c20. If the change is meant, pass --accept c20."


def test_operators_that_do_not_explain_a_change_are_not_blamed():
    answer, _, (finding,) = told(analyse(rows(STEP), operator("Conv", [4] * 20 + [4.1] * 5)))
    assert "Conv" not in answer + finding.headline + finding.detail
    assert "look outside them" in finding.detail


@pytest.mark.parametrize(("add_after", "alike"), [(4.5, True), (3, False)])
def test_a_slowdown_of_every_operator_points_to_the_machine(add_after, alike):
    timed = operator("Conv", [6] * 20 + [9] * 5), operator("Add", [3] * 20 + [add_after] * 5)
    assert ("points to the machine" in told(analyse(rows(STEP), *timed))[2][0].detail) == alike


def test_forty_series_are_one_finding():
    _, _, (finding,) = told(analyse(*(rows(STEP, f"b{i}") for i in range(40))))
    assert finding.headline == "40 series regressed together at commit c20."


@pytest.mark.parametrize(
    ("context", "place"),
    [("", "near commit c23"), (['{"model": "a"}'] * 24 + ['{"model": "b"}'] * 12, "at commit c24")],
)
def test_a_spike_just_before_a_change_is_not_blamed_with_certainty(context, place):
    values = levels((24, 16), (12, 23))
    values[[4, 23]] = 22, 23
    answer, _, (finding,) = told(analyse(rows(values, context=context)))
    assert place in answer
    assert ("any of c23 and c24" in finding.detail) == (not context)


def test_a_commit_is_quoted_for_the_shell():
    _, _, (finding,) = told(analyse(rows(STEP, commit=[f"v{i}; x" for i in range(25)])))
    assert finding.next_step.endswith("--accept 'v20; x'.")


@pytest.mark.parametrize(
    ("values", "options", "severity", "headline", "passed"),
    [
        (STEP, {"accept": "c20"}, "info", "net regressed 50% at commit c20.", True),
        (STEP + [10] * 5, {}, "info", "net regressed 50% at commit c20, and recovered.", True),
        (STEP[::-1], {}, "good", "net improved 33% at commit c5.", True),
        ([*levels((20, 10)), 10.9], {}, "warning", "Unconfirmed: the newest run of net is far worse than usual.", True),
        (np.linspace(10, 12, 50), {}, "warning", "net drifted 20% for the worse over 50 runs.", True),
        ([10] * 9 + ["crash"], {}, "problem", "net began to fail at commit c9.", False),
        (["crash"] * 3, {}, "warning", "net failed in every run.", True),
        ([8, 12, 10, 13, 7] * 4, {}, "warning", "Noise can hide a large regression in net.", True),
        ([10, 10], {}, "warning", "1 series had too few runs to check.", True),
    ],
)
def test_each_kind_of_finding(values, options, severity, headline, passed):
    answer, gate, (finding,) = told(analyse(rows(values), **options))
    assert passed or answer == headline
    assert (finding.severity, finding.headline, gate[0]) == (severity, headline, passed)


def test_too_little_history_is_not_called_good():
    assert told(analyse(rows([10, 10])))[0].startswith("Too little history to tell")
    assert told(analyse(rows(["crash"] * 4)))[0] == "net failed in every run."
    assert told(analyse(rows(levels((30, 10)))))[0] == "Nothing regressed in 1 series of up to 30 runs."


def test_charts_mark_the_change_and_keep_names_as_text():
    name = "_a$_$b"
    found = analyse(rows([*STEP, "crash"], name), operator(name, STEP, benchmark=name))
    history = charts.level_history(found.history, found.changes, found.series["series"])
    operators = charts.operator_history(found.history, stats.operator_times(found.runs), found.causes)
    assert "+50% at c20" in as_image(history)[1]
    assert operators.axes[0].lines[0].get_ydata().tolist() == STEP
    for chart in (history, operators, charts.operator_changes(found.causes)):
        assert name in as_image(chart)[1]


value = st.sampled_from([0, 1, 1.01, 2, -3, 100, 1e12, 1e-12, np.nan, np.inf, "crash"])
history = st.lists(st.tuples(value, st.integers(1, 9)), min_size=1, max_size=5)
blanks = st.sampled_from([{}, {"reruns": 4}, {"commit": ""}, {"time": None}, {"commit": "", "time": None}])


@given(st.lists(history, min_size=1, max_size=3), blanks)
@settings(max_examples=15, phases=[Phase.generate])
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::perfutils.notes.DataWarning")
def test_any_history_can_be_told_and_drawn(histories, blank):
    series = [[value for value, times in stretches for _ in range(times)] for stretches in histories]
    frames = [rows(values, f"b{i}", **blank) for i, values in enumerate(series)]
    found = analyse(*frames, operator("Add", series[-1], benchmark="b0", **blank).query("error == ''"))
    answer, (passed, reason), listed = told(found)
    text = " ".join([answer, reason, *(f"{one.headline} {one.detail}" for one in listed)])
    assert passed == found.passed
    assert not re.search(r"\bnan\b|n/a|None|  ", text)
    assert len(charts.level_history(found.history, found.changes, found.series["series"]).axes) == len(series)
