import gzip
import json

import pandas as pd
import pytest

from perfutils import InputError, notes, open_store, read_results, read_runs
from perfutils.results import results_table
from tests.formats.tool_output import GENAI, PERF_TEST, entry, google


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "results [é]"
    (folder / "deep").mkdir(parents=True)
    (folder / "bench.dat").write_text(json.dumps(google(entry("a", 1), entry("b", 2))), encoding="utf-8")
    (folder / "deep" / "phi.log.gz").write_bytes(gzip.compress(GENAI.encode()))
    (folder / "deep" / "table.csv").write_text("model,latency (ms)\nc,3\n", encoding="utf-8")
    return folder


def test_a_folder_of_different_tools_gives_one_table(folder, warnings_heard):
    table = read_results(folder)
    assert table["benchmark"].unique().tolist() == ["a", "b", "phi", "c"]
    assert table["source"].iloc[-1] == str(folder / "deep" / "table.csv")
    assert table.dtypes.equals(results_table().dtypes)
    assert not warnings_heard


def test_a_copy_under_another_path_counts_once(folder):
    (folder / "copy.json").write_bytes((folder / "bench.dat").read_bytes())
    assert len(read_results([folder / "bench.dat"], folder / "copy.json")) == 4


def test_unreadable_files_are_skipped_only_in_a_folder(folder, warnings_heard):
    (folder / "junk").mkdir()
    (junk := folder / "junk" / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    assert read_results(folder)["benchmark"].nunique() == 4
    assert [str(junk) in text for text in warnings_heard] == [True]
    for sources, options in (([folder], {"strict": True}), ([folder, junk], {}), ([junk.parent], {})):
        with pytest.raises(InputError, match=r"image\.png"):
            read_results(*sources, **options)


def test_labels_override_the_file_and_tags_add_to_it(tmp_path):
    (log := tmp_path / "run.log").write_text(PERF_TEST, encoding="utf-8")
    table = read_results(log, model="bert", device=None, commit=1234, commit_time="2025-06-01", tags=["batch=8"])
    assert table.loc[0, ["benchmark", "commit", "tags"]].tolist() == ["bert", "1234", '{"batch": "8", "threads": "4"}']
    assert table.dtypes.equals(results_table().dtypes)
    with pytest.raises(InputError, match="Did you mean model"):
        read_results(log, modle="bert")


def test_one_label_does_not_pool_the_benchmarks_of_a_file(folder, warnings_heard):
    runs = read_runs(folder / "bench.dat", metric="real_time", model="suite")
    assert runs[["benchmark", "tags", "value"]].to_numpy().tolist() == [
        ["suite", '{"benchmark": "a"}', 1],
        ["suite", '{"benchmark": "b"}', 2],
    ]


def test_a_store_in_a_folder_is_read_only_when_named(folder, warnings_heard):
    open_store(folder / "history").add(results_table([{"benchmark": "stored", "metric": "t", "value": 1}]))
    assert "stored" not in set(read_results(folder)["benchmark"])
    assert "Passed over the store" in warnings_heard[0]
    assert set(read_results(folder / "history", folder / "bench.dat")["benchmark"]) == {"stored", "a", "b"}


HISTORY = results_table(
    {"benchmark": name, "run": run, "branch": branch, "commit": commit, "tags": tags, "value": value}
    | {"metric": "t(ms)", "time": f"2025-06-0{run}"}
    for name, run, branch, commit, tags, values in [
        ("a", 1, "main", "abcdef12", {"threads": 1}, (1, 3)),
        ("a", 2, "main", "abcdef34", {"threads": 2}, (5, 7)),
        ("a", 3, "fix", "12345678", {"threads": 2}, (9,)),
        ("b", 1, "main", "abcdef12", {}, (10, 30, 20)),
    ]
    for value in values
)


@pytest.fixture(scope="module", params=["table", "store"])
def history(request, tmp_path_factory):
    if request.param == "table":
        return HISTORY
    location = tmp_path_factory.mktemp("store")
    open_store(location).add(HISTORY)
    return location


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [2, 20, 6, 9]),
        ({"models": "a", "since": "2025-06-02", "metric": "t (ms)"}, [6, 9]),
        ({"commit": "abcdef1"}, [2, 20]),
        ({"samples": True, "models": "a", "until": "2025-06-03"}, [1, 3, 5, 7]),
        ({"one_branch": True}, [2, 20, 6]),
        ({"one_branch": True, "branch": "fix"}, [9]),
        ({"split_lone": True}, [1, 3, 10, 30, 20, 6, 9]),
        ({"split_lone": True, "one_branch": True}, [1, 3, 10, 30, 20, 5, 7]),
        ({"split_lone": True, "ignore_tags": "threads"}, [2, 10, 30, 20, 6, 9]),
        ({"split_lone": True, "ignore_tags": []}, [2, 10, 30, 20, 6, 9]),
    ],
)
def test_runs_are_the_same_from_a_table_and_a_store(history, options, expected):
    runs = read_runs(history, **options)
    assert runs["value"].tolist() == expected
    pd.testing.assert_frame_equal(runs, read_runs(HISTORY, **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "latency"}, "no metric 'latency'. Choose from t"),
        ({"models": "c"}, "no run has benchmark 'c'. Choose from a and b"),
        ({"devices": "x"}, "name no device"),
        ({"since": "2026-01-01"}, "span 2025-06-01 00:00 to 2025-06-03"),
        ({"commit": "abcdef"}, "could be abcdef12 or abcdef34"),
    ],
)
def test_a_filter_that_leaves_nothing_says_why(history, options, message):
    with pytest.raises(InputError, match=message):
        read_runs(history, **options)


def test_what_is_left_out_is_said():
    with notes.collect() as heard:
        read_runs(HISTORY, models=["a", "typo"], one_branch=True, ignore_tags="thread")
    said = " ".join(note.text for note in heard)
    assert all(words in said for words in ("'typo'", "Following branch main", "Did you mean threads"))


def test_ignoring_all_tags_keeps_operators_apart():
    rows = [{"metric": "op_time", "value": 1, "tags": {"op": op, "threads": 1}} for op in ("Add", "Conv")]
    assert read_runs(results_table(rows), ignore_tags=[])["tags"].tolist() == ['{"op": "Add"}', '{"op": "Conv"}']


def test_values_in_unrelated_units_never_share_a_series(warnings_heard):
    runs = read_runs(results_table({"metric": "t", "unit": unit, "value": 1} for unit in ("s", "us", "")))
    assert runs["tags"].tolist() == ['{"unit": "ms"}', '{"unit": "ms"}', '{"unit": "none"}']
    assert "cannot be converted" in warnings_heard[0]


def runs_with(**columns):
    return results_table(pd.DataFrame(columns).assign(metric="latency", value=lambda rows: rows.index + 1.0))


def test_a_shortened_hash_is_its_commit_only_where_that_is_sure():
    given = ["abc1234", "abc1234" + "f" * 33, "ABC1234FF", "def456", "def4560", "def4561", "100000", "1000001"]
    assert read_runs(runs_with(commit=given))["commit"].tolist() == [given[1]] * 3 + given[3:]


@pytest.mark.parametrize(
    ("branches", "kept", "warns"),
    [
        (["", "", "", "main", "main"], [1, 2, 3, 4, 5], False),
        (["", "", "", "topic", "main"], [1, 2, 3, 5], True),
        (["main", "refs/heads/main", "topic"], [1, 2], False),
        (["main", "main", ""], [1, 2], True),
        (["topic", "topic", "main"], [1, 2], True),
    ],
)
def test_following_one_branch(branches, kept, warns, warnings_heard):
    assert read_runs(runs_with(branch=branches), one_branch=True)["value"].tolist() == kept
    assert bool(warnings_heard) == warns


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_files_with_no_times_go_by_their_numbers(tmp_path, pattern, warnings_heard):
    for number in range(1, 12):
        (tmp_path / f"run{number}.csv").write_text(f"latency (ms)\n{number}\n", encoding="utf-8")
    assert read_runs(tmp_path / pattern)["value"].tolist() == list(range(1, 12))
    assert ["run1, run2, run3 and 8 more name no benchmark" in text for text in warnings_heard] == [True]


def test_files_of_different_models_raise_no_warning_until_one_repeats_another(tmp_path, warnings_heard):
    for name in ("resnet18", "net_v2", "net_v3"):
        (tmp_path / f"{name}.csv").write_text(f"model,latency (ms)\n{name},3\n", encoding="utf-8")
    assert (len(read_runs(tmp_path)), warnings_heard) == (3, [])
    (tmp_path / "second.csv").write_bytes((tmp_path / "resnet18.csv").read_bytes())
    assert len(read_runs(tmp_path)) == 3
    assert ["second.csv: has the same values as" in text for text in warnings_heard] == [True]
