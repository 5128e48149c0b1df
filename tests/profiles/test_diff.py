import numpy as np
import pytest
from scipy import stats

from perfutils import InputError, read_profile
from perfutils.profiles import ProfileDiff
from tests.profiles.traces import CUDA, as_kineto, event, kernel, noisy, read, session


def decided(table):
    table = table[table["verdict"].isin(["regressed", "improved"])]
    return dict(zip(table.iloc[:, 0], table["verdict"], strict=True))


def test_the_operators_that_changed_are_found_and_the_largest_is_first():
    diff = ProfileDiff(noisy(0), noisy(1, MatMul=0.6, Softmax=1.4))
    assert decided(diff.operators) == {"MatMul": "improved", "Softmax": "regressed"}
    assert diff.operators["op"][:2].tolist() == ["MatMul", "Softmax"]
    assert set(diff.operators["verdict"][2:]) == {"equivalent"}
    assert decided(diff.nodes) == {"matmul": "improved", "softmax": "regressed"}
    assert diff.totals["verdict"][0] == "improved"


def test_means_and_intervals_agree_with_scipy():
    sides = noisy(0, noise=0.1), noisy(1, noise=0.2, runs=9, MatMul=1.5)
    old, new = (side.per_run().query("op == 'MatMul'")["self_us"] for side in sides)
    row = ProfileDiff(*sides).operators.iloc[0]
    assert [row["baseline_us"], row["candidate_us"]] == pytest.approx([old.mean(), new.mean()])
    interval = stats.ttest_ind(new, old, equal_var=False).confidence_interval()
    assert [row["ci_low_us"], row["ci_high_us"]] == pytest.approx(list(interval))
    resampled = stats.bootstrap((old, new), lambda a, b, axis: 100 * (b.mean(axis) / a.mean(axis) - 1), random_state=0)
    width = resampled.confidence_interval.high - resampled.confidence_interval.low
    assert 1 < (row["ci_high_pct"] - row["ci_low_pct"]) / width < 1.4  # A bootstrap of few runs is a little narrow.


def test_sessions_of_one_configuration_seldom_differ():
    """Each session has its own speed, and so has each operator in it. A test on the runs alone would cry wolf."""
    chance, alarms, fooled = np.random.default_rng(0), 0, 0
    for seed in range(0, 60, 2):
        sides = [noisy(seed + side, noise=0.05, speed=chance.lognormal(0, 0.1), drift=0.05) for side in (0, 1)]
        diff = ProfileDiff(*sides)
        alarms += bool(decided(diff.operators) or decided(diff.totals))
        fooled += (diff.operators["ci_low_pct"].gt(2) | diff.operators["ci_high_pct"].lt(-2)).any()
    assert alarms <= 3 and fooled >= 25


@pytest.mark.parametrize(("speed", "drift"), [(1.2, 0), (1.5, 0), (2.3, 0.05)])
def test_everything_slower_is_a_regression(speed, drift):
    diff = ProfileDiff(noisy(0), noisy(1, speed=speed, drift=drift))
    assert {*diff.operators["verdict"], diff.totals["verdict"][0]} == {"regressed"}
    assert diff.drift_pct == pytest.approx(100 * (speed - 1), rel=0.1)


@pytest.mark.parametrize("runs", [4, 6, 21])
@pytest.mark.parametrize("factor", [1.2, 1.5])
def test_one_operator_slower_is_the_only_regression(runs, factor):
    diff = ProfileDiff(noisy(0, runs, 0.01), noisy(1, runs, 0.01, Softmax=factor))
    assert decided(diff.operators) == {"Softmax": "regressed"}


@pytest.mark.parametrize("others", [[], [("b", "Add", 300)]])
def test_a_model_of_one_or_two_operators(others):
    old, alike, slow = (
        read(session(*([("a", "Conv", us + 10 * n), *others] for n in range(4)))) for us in (1000, 1070, 1200)
    )
    assert decided(ProfileDiff(old, alike).operators) == {}
    assert decided(ProfileDiff(old, slow).operators) == {"Conv": "regressed"}


def test_runs_held_up_by_a_busy_machine_are_no_regression():
    old, new = (
        read(session(*([("a", "Conv", 1000 + n + wait * (n % 3 > 0))] for n in range(60)))) for wait in (0, 400)
    )
    assert decided(ProfileDiff(old, new).operators) == {}


def test_operators_that_agree_by_luck_do_not_make_a_small_one_a_regression():
    """The large operators repeat exactly from session to session, though their runs vary by 10%."""

    def profile(small):
        times = {"Conv": 9000, "Resize": 3000, "Softmax": 1000, "MaxPool": small}
        return read(session(*([(op, op, int(us * (1 + n % 3 / 20))) for op, us in times.items()] for n in range(13))))

    assert decided(ProfileDiff(profile(100), profile(115)).operators) == {}


def test_the_tolerance_can_be_lowered():
    sides = noisy(0, noise=0.001), noisy(1, noise=0.001, MatMul=1.04)
    assert decided(ProfileDiff(*sides).operators) == {}
    assert decided(ProfileDiff(*sides, tolerance_pct=2).operators) == {"MatMul": "regressed"}


def test_a_mix_of_input_lengths_is_not_noise():
    diff = ProfileDiff(noisy(0, lengths=(1, 4, 16), runs=19), noisy(1, lengths=(1, 4, 16), runs=19, Softmax=1.3))
    assert decided(diff.operators) == {"Softmax": "regressed"}
    assert not diff.shapes["differs"].any()


def test_single_runs_have_no_interval_and_need_a_large_change():
    diff = ProfileDiff(noisy(0, runs=1), noisy(1, runs=1, MatMul=2, Softmax=1.2))
    assert decided(diff.operators) == {"MatMul": "regressed"}
    assert diff.operators["ci_low_pct"].isna().all()


def test_one_slow_run_is_no_regression():
    steady = [[("a", "Add", 100 + n % 3)] for n in range(12)]
    assert decided(ProfileDiff(read(session(*steady)), read(session(*steady, [("a", "Add", 9000)]))).operators) == {}


def test_nodes_added_removed_and_moved():
    old = [("a", "Add", 10), ("b", "Mul", 20, {"provider": CUDA}), ("gone", "Cast", 5)]
    new = [("a", "Add", 10), ("b", "Mul", 50), ("new", "Gelu", 7)]
    diff = ProfileDiff(read(session(*[old] * 5)), read(session(*[new] * 5)))
    assert diff.nodes[["node", "status", "change_us"]].to_numpy().tolist() == [
        ["b", "moved", 30],
        ["new", "added", 7],
        ["gone", "removed", -5],
        ["a", "", 0],
    ]
    steps = diff.waterfall(count=1)
    assert steps[["step", "change_us"]].to_numpy().tolist() == [["Mul", 30], ["3 other operators", 2]]
    assert steps["end_us"].iloc[-1] == diff.candidate.runs["wall_us"].mean()


def test_hashes_in_fused_names_are_no_difference():
    ops = "TRTKernel_graph_main_3058003072210644008_0", "TRTKernel_graph_main_991234567812345678_0"
    diff = ProfileDiff(*(read(session(*[[(f"TensorrtExecutionProvider_{op}_0", op, 500)]] * 5)) for op in ops))
    assert diff.operators[["op", "verdict"]].to_numpy().tolist() == [["TRTKernel_graph_main_#_0", "equivalent"]]
    assert diff.nodes["status"].tolist() == [""]


def test_device_time_is_compared_apart():
    def side(dur):
        events = session(*[[("fc", "MatMul", 5, {"provider": CUDA})]] * 6)
        return read([*events, *(kernel("k", e["ts"], dur, "fc", "MatMul") for e in events if e["cat"] == "Node")])

    diff = ProfileDiff(side(100), side(150))
    assert (decided(diff.operators), decided(diff.device_operators)) == ({}, {"MatMul": "regressed"})
    assert ProfileDiff(side(100), noisy(0)).device_operators.empty


def test_the_quantised_sample_replaces_matmuls():
    diff = ProfileDiff(read_profile("sample:profile"), read_profile("sample:profile_quantized"))
    matmul = diff.operators.set_index("op").loc["MatMul"]
    added = diff.nodes.query("status == 'added'")
    assert matmul["change_us"] < 0
    assert matmul["baseline_count"] - matmul["candidate_count"] == added["op"].str.contains("MatMul").sum() > 0


def test_the_two_dialects_are_not_compared():
    with pytest.raises(InputError, match="no operators in common"):
        ProfileDiff(noisy(0), read(as_kineto([event("cpu_op", "aten::add", 0, 5)])))


def test_many_uneven_runs_show_one_operator_half_as_slow_again():
    assert decided(ProfileDiff(noisy(0, 40, 0.25), noisy(0, 40, 0.25, MatMul=1.5)).operators) == {"MatMul": "regressed"}
