import pandas as pd
import pytest

from perfutils import InputError, open_store, read_sides
from tests.stats.made_up import START, series, together

OLD, TIP, FEATURE = "aaaaaa01" + "0" * 32, "aaaaaa02" + "0" * 32, "1234e56" + "0" * 33


def at(day, value, commit, branch="main", **columns):
    when = START + pd.Timedelta(days=day)
    return series([value], **{"time": when, "commit_time": when} | columns, commit=commit, branch=branch)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    location = str(tmp_path_factory.mktemp("sides") / "store")
    open_store(location).add(
        together(
            at(0, 1.0, OLD),
            at(0, 7.0, OLD, benchmark="nightly"),
            at(0, 9.0, OLD, benchmark="retired"),
            at(1, 2.0, TIP),
            at(2, 3.0, FEATURE, "feature"),
            at(2, 8.0, FEATURE, "feature", benchmark="nightly"),
            at(0, 1.5, OLD, time=START + pd.Timedelta(days=9)),
        )
    )
    return location


def values(side):
    return sorted(side["value"])


def test_a_branch_is_its_newest_commit_even_after_an_old_one_is_measured_again(store):
    assert values(read_sides(OLD, "main", store).candidate) == [2]


def test_the_baseline_falls_back_on_older_commits_only_for_what_the_candidate_ran(store, warnings_heard):
    sides = read_sides("origin/main", "feature", store)
    assert (values(sides.baseline), values(sides.candidate)) == ([2, 7], [3, 8])
    assert set(sides.history["branch"]) == {"main"}


def test_commits_may_be_shortened_unless_that_is_ambiguous(store):
    assert values(read_sides(TIP[:8], "1234e56", store).candidate) == [3, 8]
    with pytest.raises(InputError, match="Give more of it"):
        read_sides("aaaaaa0", "feature", store)


def test_a_file_can_face_a_branch(store, tmp_path):
    (path := tmp_path / "new.csv").write_text("benchmark,latency (ms)\nnet,4\n", encoding="utf-8")
    sides = read_sides("main", str(path), store)
    assert (values(sides.baseline), values(sides.candidate)) == ([2], [4])
    assert read_sides(str(path), str(path)).history is None


def test_a_branch_wins_over_a_folder_of_its_name(store, tmp_path, monkeypatch, warnings_heard):
    (tmp_path / "feature").mkdir()
    monkeypatch.chdir(tmp_path)
    assert values(read_sides("main", "feature", store).candidate) == [3, 8]


def test_an_unknown_side_names_the_nearest(store):
    with pytest.raises(InputError, match=r"no such commit or branch.*Did you mean feature\?"):
        read_sides("main", "faeture", store)


def sides_of(tmp_path, *tables, sides=("main", "feature"), **options):
    open_store(tmp_path / "store").add(together(*tables))
    return read_sides(*sides, str(tmp_path / "store"), **options)


@pytest.mark.parametrize("tip", [at(1, "out of memory", TIP), at(1, 50, TIP, metric="peak_memory")])
def test_a_failed_or_partial_run_at_the_tip_does_not_hide_the_baseline(tmp_path, tip, warnings_heard):
    sides = sides_of(tmp_path, at(0, 1.0, OLD), tip, at(2, 3.0, FEATURE, "feature"))
    assert values(sides.baseline.query("metric == 'latency'")) == [1]
    assert "Results are missing at aaaaaa02" in warnings_heard[0]


def test_a_benchmark_that_fails_at_the_tip_and_on_the_candidate_has_no_older_baseline(tmp_path):
    sides = sides_of(tmp_path, at(0, 1.0, OLD), at(1, "crash", TIP), at(2, "crash", FEATURE, "feature"))
    assert sides.baseline["error"].tolist() == ["crash"]


def test_a_branch_with_no_commits_is_its_newest_level(tmp_path):
    main = series([200, 201] * 10 + [100, 101] * 5, branch="main")
    assert values(sides_of(tmp_path, main, series([150], branch="feature")).baseline) == [100] * 5 + [101] * 5


def test_a_commit_recorded_short_and_whole_is_one(tmp_path):
    again = at(5, 1.5, OLD[:8], commit_time=None)
    sides = sides_of(tmp_path, at(0, 1.0, OLD), at(1, 2.0, TIP), again, at(2, 3.0, FEATURE, "refs/heads/feature"))
    assert (values(sides.baseline), values(sides.candidate)) == ([2], [3])


def test_the_stores_filters_leave_a_file_alone(store, tmp_path):
    (path := tmp_path / "new.csv").write_text("benchmark,latency (ms)\nnet,4\n", encoding="utf-8")
    sides = read_sides("main", str(path), store, since="2025-01-02", branch="refs/heads/main")
    assert (values(sides.history), values(sides.candidate)) == ([1.5, 2], [4])


def test_operator_times_fall_back_only_with_their_latency(tmp_path, warnings_heard):
    def profiled(day, commit, branch, latency, **operators):
        job = {"job": commit}
        timed = [at(day, ms, commit, branch, metric="op_time", tags={"op": op}, **job) for op, ms in operators.items()]
        return together(at(day, latency, commit, branch, **job), *timed)

    old, new = profiled(0, OLD, "main", 15, MatMul=10, Erf=5), profiled(2, FEATURE, "feature", 16, MatMul=11, Erf=5)
    assert values(sides_of(tmp_path / "a", old, profiled(1, TIP, "main", 10, MatMul=9), new).baseline) == [9, 10]
    assert not warnings_heard
    baseline = sides_of(tmp_path / "b", old, profiled(1, TIP, "main", "crash"), new).baseline
    assert values(baseline.dropna(subset="value")) == [5, 10, 15]
