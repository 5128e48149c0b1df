import numpy as np
import pandas as pd
import pytest

from perfutils import InputError, notes, stats
from perfutils.results import runs_table
from perfutils.stats.causes import context_changes, operator_causes
from perfutils.stats.regressions.sizes import measure_steps
from tests.stats.histories import NOISES, START, analyse, judge, levels, noise, operator, rows, table
from tests.stats.made_up import many

STEP = levels((30, 100), (10, 130))
FLAT = levels((40, 100), seed=1)


def test_a_change_names_its_commits_and_its_size():
    ((_, change),) = analyse(rows(STEP)).changes.iterrows()
    before, after = np.exp(np.log(STEP[:30]).mean()), np.exp(np.log(STEP[30:]).mean())
    assert change[["commit_before", "commit_after", "verdict", "recovered"]].tolist() == [
        "c29",
        "c30",
        "regressed",
        False,
    ]
    assert change[["time", "runs_since", "suspects", "gate"]].tolist() == [
        START + pd.Timedelta(hours=30),
        10,
        "c30",
        "fail",
    ]
    assert change[["before", "after", "change_pct"]].tolist() == pytest.approx(
        [before, after, 100 * (after / before - 1)]
    )
    assert 28 < change["ci_low_pct"] < change["change_pct"] < change["ci_high_pct"] < 33


@pytest.mark.parametrize(
    ("frame", "options", "verdict", "change_pct"),
    [
        (rows([100] * 6 + [300] * 6, metric="speed", unit="ops/s"), {}, "improved", 200),
        (rows([1.1] * 6 + [900] * 6, unit=["ms"] * 6 + ["us"] * 6), {}, "improved", -18.18),
        (rows([115, 114, 115, 115, 115, *[78.8] * 5]), {}, "improved", -31.36),
        (rows([90] * 6 + [81] * 6, metric="widgets", unit=""), {}, "changed", -10),
        (rows([90] * 6 + [81] * 6, metric="accuracy", unit="%"), {}, "regressed", -10),
        (rows([90] * 6 + [81] * 6, metric="widgets", unit=""), {"higher_is_better": "wid*"}, "regressed", -10),
        (rows([-10] * 6 + [-5] * 6), {}, "regressed", 50),
        (rows([0] * 6 + [5] * 6), {}, "regressed", np.inf),
        (rows([100] * 9 + [np.nan] + [150] * 9), {}, "regressed", 50),
        (rows([100] * 9 + [150] * 4 + [9000] + [150] * 4), {}, "regressed", 50),
    ],
)
def test_verdicts(frame, options, verdict, change_pct):
    found = analyse(frame, **options)
    assert found.changes["verdict"].tolist() == [verdict]
    assert found.changes["change_pct"][0] == pytest.approx(change_pct, abs=0.01)
    assert found.passed == (verdict != "regressed")


@pytest.mark.parametrize("commit_times", [True, False])
def test_an_old_commit_measured_again_keeps_its_place(commit_times):
    frame = rows(levels((20, 100), (10, 130), (4, 100)))
    frame.loc[30:, "commit"] = "c3"
    if commit_times:
        frame["commit_time"] = START + pd.to_timedelta(frame["commit"].str[1:].astype(int), "min")
    found = analyse(frame)
    assert found.history["commit"][2:9].tolist() == ["c2", *["c3"] * 5, "c4"]
    assert found.changes[["commit_after", "gate"]].to_numpy().tolist() == [["c20", "fail"]]


def test_commit_time_outranks_run_time():
    found = analyse(rows(STEP[::-1], commit_time=START - pd.to_timedelta(range(40), "D")))
    assert found.changes[["commit_after", "verdict"]].to_numpy().tolist() == [["c9", "regressed"]]


@pytest.mark.parametrize("blank", [{"commit": ""}, {"time": None}, {"time": START}, {"commit": "", "time": None}])
def test_a_history_needs_neither_commits_nor_times(blank):
    found = analyse(rows(STEP, **blank), rows(STEP * 2, "other", **blank))
    assert found.changes[["run", "event", "gate"]].to_numpy().tolist() == [["r30", 1, "fail"]] * 2
    assert found.outages.empty


def test_samples_are_a_history_only_where_there_is_no_other():
    lone = rows(STEP, "lone", run="only", commit="c39", time=START)
    assert analyse(lone).changes["runs_since"].tolist() == [10]
    beside = analyse(rows(FLAT), lone)
    assert beside.changes.empty
    assert beside.series["runs"].tolist() == [40, 1]


def test_series_that_move_together_are_one_event():
    shapes = [levels((30, 100), (30, 103), seed=seed) for seed in range(40)]
    nightly = rows(levels((30, 100), (30, 150)), "nightly")[::4]
    changes = analyse(*(rows(x, f"b{i}") for i, x in enumerate(shapes)), nightly, rows(levels((9, 1), (51, 2)))).changes
    assert changes["commit_after"].nunique() > 3
    assert changes.groupby("event_commit").size().to_dict() == {"c30": 41, "c9": 1}
    assert changes.set_index("series")["suspects"]["nightly"] == "c29 c30 c31 c32"


def test_a_change_among_the_runs_of_one_commit_blames_none():
    context = [f'{{"driver": "{1 + (i >= 30)}", "host": "ci-{i}"}}' for i in range(40)]
    changes = analyse(rows(STEP, reruns=20, context=context)).changes
    assert changes[["commit_after", "event_commit", "context_change"]].to_numpy().tolist() == [
        ["c1", "", "driver 1 → 2"]
    ]


def test_a_change_of_context_does_not_move_a_clean_step():
    context = [f'{{"driver": "{1 + (i >= 31)}"}}' for i in range(40)]
    changes = analyse(rows(STEP, context=context)).changes
    assert changes[["commit_after", "suspects", "context_change"]].to_numpy().tolist() == [["c30", "c30", ""]]


def test_runs_that_share_their_commits_luck_are_no_change():
    rng = np.random.default_rng(7)
    values = 100 + 3 * rng.standard_normal((40, 30, 1)) + 0.5 * rng.standard_normal((40, 30, 5))
    values[0, -1] += 30
    found = analyse(*(rows(x.ravel(), f"b{i}", reruns=5) for i, x in enumerate(values)))
    assert len(found.changes) + len(found.drifts) <= 4
    assert found.changes.query("gate == 'fail'")[["series", "commit_after"]].to_numpy().tolist() == [["b0", "c29"]]


def test_context_that_varies_anyway_is_no_difference():
    assert context_changes(['{"host": "a"}', '{"host": "b"}', ""], ['{"host": "c"}'] * 3) == ""


@pytest.mark.parametrize("correlated", [False, True])
def test_intervals_cover_95_percent(correlated):
    series = noise("correlated" if correlated else "gaussian", np.random.default_rng(4), (1000, 120))
    sizes = measure_steps([(x[:80], x[80:] * 1.2) for x in series])
    assert np.mean((sizes["ci_low_pct"] < 20) & (sizes["ci_high_pct"] > 20)) == pytest.approx(0.945, abs=0.025)


@pytest.mark.parametrize(
    ("stretches", "options", "states"),
    [
        ([(30, 100), (20, 130)], {}, ["fail"]),
        ([(30, 100), (21, 130)], {}, ["old"]),
        ([(30, 100), (21, 130)], {"recent": 21}, ["fail"]),
        ([(30, 100), (9, 130)], {"accept": ["c30"]}, ["accepted"]),
        ([(30, 100), (9, 130)], {"accept": "c3"}, ["fail"]),
        ([(30, 100), (9, 130), (9, 160)], {"accept": ["c30"]}, ["accepted", "fail"]),
        ([(30, 100), (9, 130), (5, 100)], {}, ["recovered", ""]),
        ([(30, 100), (9, 130), (5, 115)], {}, ["fail", ""]),
        ([(30, 100), (6, 130), (6, 100), (6, 130)], {}, ["recovered", "", "fail"]),
        ([(50, 100), (50, 50), (10, 55)], {}, ["", "fail"]),
        ([(30, 100), (9, 105)], {"min_change_pct": 10}, []),
    ],
)
def test_the_gate(stretches, options, states, warnings_heard):
    changes = analyse(rows(levels(*stretches)), **options).changes
    assert changes.sort_values("time")["gate"].tolist() == states
    assert bool(warnings_heard) == (options == {"accept": "c3"})


def test_the_start_of_a_hash_accepts_it():
    assert analyse(rows(STEP, commit=[f"{i:02x}" * 20 for i in range(40)]), accept="1e1e1e1").passed


@pytest.mark.parametrize(("began", "state"), [(45, "fail"), (10, "old")])
def test_drift_fails_the_gate_when_it_began_recently(began, state):
    found = analyse(rows(levels((60, 100)) + np.clip(np.arange(60) - began, 0, None)))
    assert found.changes.empty
    assert found.drifts[["verdict", "gate"]].to_numpy().tolist() == [["regressed", state]]
    assert found.drifts["change_pct"][0] == pytest.approx(59 - began, abs=2)


def test_a_step_on_top_of_drift_is_measured_where_it_happened_and_fails():
    ((_, change),) = analyse(rows(levels((55, 100), (5, 120)) + 0.3 * np.arange(60))).changes.iterrows()
    assert change[["before", "after"]].tolist() == pytest.approx([116.2, 137.1], abs=1)
    assert change["gate"] == "fail"


@pytest.fixture(scope="module")
def thousand():
    return stats.order_history(runs_table(many(np.ones((1000, 40)))))


def test_a_thousand_quiet_series_pass_19_times_in_20(thousand):
    rng = np.random.default_rng(5)
    histories = (thousand.assign(value=noise(kind, rng, (1000, 40)).ravel()) for kind in NOISES * 4)
    results = [judge(stats.fit_levels(history)) for history in histories]
    assert sum(found.passed for found in results) >= 19
    assert sum((found.changes["gate"] == "weak").sum() for found in results) > 20


@pytest.mark.parametrize(("sigmas", "runs"), [(20, 3), (4, 10)])
def test_one_regression_among_a_thousand_series_fails(thousand, sigmas, runs):
    values = noise("gaussian", np.random.default_rng(6), (1000, 40))
    values[7, -runs:] += 3 * sigmas
    changes = judge(stats.fit_levels(thousand.assign(value=values.ravel()))).changes
    assert changes["series"][changes["gate"] == "fail"].tolist() == ["b7"]


@pytest.mark.parametrize(("tail", "runs"), [([109], [1]), ([109, 109], [2]), ([102], []), ([150, 100], [])])
def test_a_newest_run_far_outside_the_noise_is_unconfirmed(tail, runs):
    found = analyse(rows([*FLAT, *tail]))
    assert found.unconfirmed["runs"].tolist() == runs
    assert found.unconfirmed["change_pct"].tolist() == pytest.approx([9] * len(runs), abs=1)
    assert found.passed and found.changes.empty


@pytest.mark.parametrize(("spike", "newest", "fails"), [(100, 600, True), (150, 600, True), (150, 170, False)])
def test_one_run_fails_only_far_beyond_every_past_spike(spike, newest, fails):
    found = analyse(rows([*FLAT[:15], spike, *FLAT[15:], newest]))
    assert found.passed != fails
    assert found.changes["change_pct"].tolist() == pytest.approx([newest - 100] * fails, abs=3)
    assert len(found.unconfirmed) == (not fails)


def test_a_spike_that_struck_another_series_may_strike_this_one():
    assert analyse(rows([*FLAT, 200]), rows([*FLAT[:15], 220, *FLAT[15:]], "other")).passed


def test_recent_counts_commits_where_runs_name_them():
    values = levels((60, 100), (40, 130))
    assert analyse(rows(values, reruns=10), recent=4).changes["gate"].tolist() == ["fail"]
    assert analyse(rows(values, reruns=10), recent=3).changes["gate"].tolist() == ["old"]
    assert analyse(rows(values, commit=""), recent=39).changes["gate"].tolist() == ["old"]


@pytest.mark.parametrize("reruns", [1, 2, 3, 10, 25, 60])
@pytest.mark.parametrize("value", [200, "crash"])
def test_more_runs_of_a_bad_commit_never_clear_it(reruns, value):
    tail = [value if value == "crash" else x for x in levels((reruns, 200), seed=3)]
    commits = [f"c{min(i, 40)}" for i in range(40 + reruns)]
    assert not analyse(rows([*FLAT, *tail], commit=commits)).passed


@pytest.mark.parametrize("year", [1970, 2135])
@pytest.mark.parametrize(("dated", "undated"), [([(30, 100), (5, 150)], 100), ([(35, 100)], 150)])
def test_a_run_with_a_wrong_clock_may_raise_an_alert_and_clears_none(year, dated, undated, warnings_heard):
    frame = rows(levels(*dated, (25, undated)))
    frame.loc[35:, "time"] = pd.date_range(f"{year}-01-02", periods=25, freq="h", tz="UTC")
    assert analyse(frame).changes["gate"].tolist() == ["fail"]
    assert str(year) in warnings_heard[0]


def test_a_time_of_zero_is_a_failure_and_no_recovery():
    found = analyse(rows([*STEP, 0, 0, 0]))
    assert (found.changes["gate"].tolist(), found.outages["status"].tolist()) == (["fail"], ["began to fail"])


def test_no_change_is_listed_under_the_minimum():
    found = analyse(*(rows(levels((40, 100), (20, 102), sd=0.004, seed=seed), f"b{seed}") for seed in range(7)))
    assert 0 < len(found.changes) < 7
    assert found.changes["change_pct"].min() >= 2


def test_units_and_the_order_of_rows_do_not_matter():
    frames = [rows(levels((30, 100), (6, 100 + 2 * i), seed=i), f"b{i}") for i in range(10)]
    other = (
        pd.concat(frames).assign(unit="us", value=lambda frame: frame["value"] * 1000).sample(frac=1, random_state=0)
    )
    one, two = (found.changes.sort_values("series") for found in (analyse(*frames), analyse(other)))
    assert (
        one[["series", "commit_after", "gate"]].to_numpy().tolist()
        == two[["series", "commit_after", "gate"]].to_numpy().tolist()
    )
    assert one["change_pct"].tolist() == pytest.approx(two["change_pct"].tolist())


def test_one_tick_of_a_coarse_timer_is_not_far():
    assert analyse(rows([20] * 30 + [21])).unconfirmed.empty


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([*FLAT[:39], "crash"], {}, [["began to fail", "c39", "fail"]]),
        ([*FLAT[:38], "crash", np.nan], {}, [["began to fail", "c38", "fail"]]),
        ([*FLAT[:39], "crash"], {"accept": "c39"}, [["began to fail", "c39", "accepted"]]),
        ([*FLAT[:10], *["crash"] * 30], {}, [["began to fail", "c10", "old"]]),
        ([100, *["crash"] * 20, *FLAT[:18], "crash"], {}, [["began to fail", "c39", "fail"]]),
        ([100, 100, 100, "crash"] * 10, {}, [["flaky", "c39", ""]]),
        ([*[100, 100, 100, "crash"] * 9, *["crash"] * 4], {}, [["began to fail", "c35", "fail"]]),
        (["crash"] * 40, {}, [["never worked", "c0", ""]]),
        ([*FLAT[:30], "crash", *FLAT[:9]], {}, []),
        (FLAT[:30], {}, [["stopped", "", ""]]),
        (FLAT[:39], {}, []),
    ],
)
def test_outages(values, options, expected):
    found = analyse(rows(values), rows(FLAT, "other"), metric="latency", **options)
    assert found.outages[["status", "commit_after", "gate"]].to_numpy().tolist() == expected


def test_a_series_that_stopped_long_ago_cannot_fail_the_gate_for_ever():
    assert analyse(rows(STEP), rows(levels((100, 5)), "other")).changes["gate"].tolist() == ["old"]
    later = rows(FLAT, "other", commit=[f"d{i}" for i in range(40)], time=START + pd.Timedelta(days=9))
    assert analyse(rows(STEP), later).changes["gate"].tolist() == ["fail"]


@pytest.mark.parametrize("metric", [None, "latency(ms)"])
def test_causes_split_a_latency_change_and_raise_no_alerts(metric):
    found = analyse(
        rows([10] * 10 + [14] * 5),
        rows([50] * 10 + [80] * 5, metric="session_creation"),
        rows([1e-7] * 10 + [2e-7] * 5, metric="max_output_error", unit=""),
        operator("Add", [3] * 10 + [2] * 5),
        operator("Conv", [9] * 10 + [13] * 4 + [99]),
        operator("Pad", [2] * 15)[10:],
        operator("Conv", [1] * 10 + [50] * 5, benchmark="other"),
        metric=metric,
    )
    assert set(found.changes["metric"]) == ({"latency"} if metric else {"latency", "session_creation"})
    assert found.causes[["benchmark", "op", "change_ms", "share_pct"]].to_numpy().tolist() == [
        ["net", "Conv", 4, 80],
        ["net", "Pad", 2, 40],
        ["net", "Add", -1, -20],
    ]


def test_each_change_of_a_series_has_its_own_causes():
    found = analyse(
        rows([10] * 9 + [14] * 9 + [11] * 9), operator("A", [5] * 9 + [9] * 18), operator("B", [5] * 18 + [2] * 9)
    )
    leading = found.causes.drop_duplicates("event")[["commit_after", "op", "change_ms", "share_pct"]]
    assert leading.to_numpy().tolist() == [["c9", "A", 4, 100], ["c18", "B", -3, 100]]


def test_operators_that_barely_moved_get_no_large_share():
    causes = analyse(rows([10] * 9 + [20] * 9), operator("A", [5] * 9 + [5.1] * 9)).causes
    assert causes[["share_pct", "explained_pct"]].to_numpy().tolist() == [pytest.approx([1, 1])]


@pytest.mark.parametrize("timed", [slice(0), slice(9), slice(9, None)])
def test_a_side_with_no_operator_times_has_no_causes(timed):
    frames = rows([10] * 9 + [20] * 9), operator("A", [5] * 18)[timed]
    assert analyse(*frames).causes.filter(["benchmark", "op", "change_ms", "share_pct"]).shape == (0, 4)
    runs = runs_table(table(*frames))
    late = runs["time"] >= START + pd.Timedelta(hours=9)
    assert operator_causes(runs[~late], runs[late]).filter(["benchmark", "op", "share_pct"]).shape == (0, 3)


def test_assumptions_are_said():
    with notes.collect() as heard:
        analyse(rows([*FLAT, np.inf]), rows(FLAT, metric="token_per_sec", unit=""), higher_is_better=["acuracy"])
    text = " ".join(note.text for note in heard)
    for words in (
        "better for token_per_sec",
        "Lower is taken to be better for latency",
        "run time",
        "acuracy",
        "infinite",
    ):
        assert words in text


@pytest.mark.parametrize("option", [{"recent": 0}, {"min_change_pct": -1}, {"min_change_pct": np.nan}])
def test_senseless_options_are_refused(option):
    with pytest.raises(InputError, match="must be"):
        analyse(rows(FLAT), **option)


def test_a_manifold_step_fails_the_gate_on_a_machine_with_two_speeds():
    fast = [0.021, 0.022, 0.045, 0.017, 0.021, 0.053, 0.04, 0.05, 0.045]
    slow = [0.566, 0.579, 0.571, 1.405, 0.519, 1.302, 1.216, 1.259, 0.723]
    changes = analyse(rows(fast + slow)).changes
    assert changes[["commit_after", "gate"]].to_numpy().tolist() == [["c9", "fail"]]


def test_one_later_run_at_the_old_level_casts_no_suspicion_on_earlier_commits():
    values = levels((30, 100), (5, 150), (1, 100), (6, 150))
    assert analyse(rows(values)).changes["suspects"].tolist() == ["c30"]


def test_a_quick_ramp_is_blamed_on_its_start():
    found = analyse(rows([*levels((40, 100)), 130, 160, 200, 250, 300, 400]))
    assert found.changes.sort_values("time")[["commit_before", "commit_after"]].iloc[0].tolist() == ["c39", "c40"]
    assert not found.passed


def test_a_first_run_part_of_the_way_is_a_suspect():
    assert analyse(rows(levels((30, 100), (1, 120), (9, 200)))).changes["suspects"].tolist() == ["c30 c31"]


@pytest.mark.parametrize(("accept", "state"), [("c50", "accepted"), ("c57", "accepted"), ("c20", "fail")])
def test_any_commit_of_a_drift_accepts_it(accept, state, warnings_heard):
    values = levels((60, 1), sd=0.002) * np.r_[np.full(45, 100), np.linspace(100, 115, 15)]
    assert analyse(rows(values), accept=accept).drifts["gate"].tolist() == [state]


@pytest.mark.parametrize("seed", range(5))
def test_a_large_step_is_not_blamed_on_a_small_one_just_before(seed):
    changes = analyse(rows(levels((40, 100), (2, 106), (12, 160), sd=0.004, seed=seed))).changes
    assert changes[["commit_after", "suspects"]].to_numpy().tolist() == [["c42", "c40 c41 c42"]]


def test_accepting_a_step_does_not_accept_another_series_drift():
    drifting = levels((60, 1), sd=0.002) * np.r_[np.full(45, 100), np.linspace(100, 115, 15)]
    found = analyse(rows(drifting), rows(levels((50, 100), (10, 130)), "other"), accept="c50")
    assert (found.changes["gate"].tolist(), found.drifts["gate"].tolist()) == (["accepted"], ["fail"])
