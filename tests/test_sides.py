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


def test_the_baseline_falls_back_on_older_commits_only_for_what_the_candidate_ran(store):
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


def test_a_branch_wins_over_a_folder_of_its_name(store, tmp_path, monkeypatch):
    (tmp_path / "feature").mkdir()
    monkeypatch.chdir(tmp_path)
    assert values(read_sides("main", "feature", store).candidate) == [3, 8]


def test_an_unknown_side_names_the_nearest(store):
    with pytest.raises(InputError, match=r"no such commit or branch.*Did you mean feature\?"):
        read_sides("main", "faeture", store)
