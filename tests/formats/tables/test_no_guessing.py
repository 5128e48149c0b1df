"""What a plain table leaves in doubt is refused or said, and what a candidate lost fails the gate."""

import json

import openpyxl
import pandas as pd
import pytest

from perfutils import InputError, read_results, read_runs, stats


@pytest.fixture
def file(tmp_path):
    def write(text, name="results.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
        return tmp_path / name

    return write


def series(table):
    return table[["benchmark", "metric", "unit", "value"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        ({"benchmarks": [{"name": "a", "loops": 64, "runs": [{"values": [0.1, 0.2]}]}]}, "r.json", '"runs" holds'),
        ([{"name": "a", "forks": 1, "raw": [1.5, 1.6]}], "r.json", "--metric-columns"),
        ([{"jmhVersion": "1", "primaryMetric": {"score": 1.5}}], "r.json", "is JMH's output"),
        ('model,latency (ms)\na,"1.5, [1.0,2.0]"\n', "r.csv", "line 2.*is not one number"),
        ("model,latency (ms),,model,memory (MB)\na,1.5,,b,900\n", "r.csv", "side by side"),
        ("model,1,8\na,1.5,9.5\nb,2.5,9.1\n", "r.csv", "across the top"),
        (",latency_ms,latency_ms\n,mean,std\nmodel,,\na,2.05,0.58\nb,4.05,0.58\n", "r.csv", "reset_index"),
        ("model,batch_size\na,8\n", "r.csv", "none of its columns"),
        ("import time\nfor a, b in x:\n    f(1, 2, 3, 4)\n", "r.py", "is in no format"),
        ("SQLite format 3\0,1,2", "r.db", "is a database"),
        ("demo,0.0004,0.020,104857600,12,0\n", "r.csv", "more numbers in a row"),
    ],
)
def test_refusals(file, content, name, words):
    with pytest.raises(InputError, match=words):
        read_results(file(content, name))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "model,latency (ms)\na,40.5\nmodel,latency (us)\na,40600\n",
            [["a", "latency", "ms", 40.5], ["a", "latency", "ms", 40.6]],
        ),
        (
            "model,latency_ms,latency_us\na,40.5,\na,,40600\n",
            [["a", "latency", "ms", 40.5], ["a", "latency", "ms", 40.6]],
        ),
        ("model,latency\na,0 days 00:00:00.040000\n", [["a", "latency", "ms", 40]]),
        (
            "model,unit,time,time_count,time_pct\na,s,2,64,50\n",
            [["a", "time", "ms", 2000], ["a", "time_count", "", 64], ["a", "time_pct", "", 50]],
        ),
    ],
)
def test_units(file, text, expected):
    assert series(read_results(file(text))) == expected


def test_metric_columns_names_the_metrics(file):
    path = file("date,model,time,k,warm\n2025-03-01,a,00:01:23,5,2.5\n")
    table = read_results(path, metric_columns=["time", "k"])
    assert series(table) == [["a", "time", "ms", 83_000], ["a", "k", "", 5]]
    assert json.loads(table["context"][0]) == {"warm": "2.5"}
    assert read_results(file([{"name": "a", "raw": [1.5, 1.6]}], "r.json"), metric_columns="raw")["value"].tolist() == [
        1.5,
        1.6,
    ]


def test_titled_tables_are_different_series(file):
    table = read_results(file("CPU,\nmodel,latency (ms)\na,40.5\n,\nGPU,\nmodel,latency (ms)\na,4.5\n"))
    assert table["tags"].tolist() == ['{"table": "CPU"}', '{"table": "GPU"}']


def test_a_cell_shown_as_a_percentage_is_read_as_one(tmp_path):
    book = openpyxl.Workbook()
    for row in (["model", "accuracy", "score"], ["a", 0.915, 0.5]):
        book.active.append(row)
    book.active["B2"].number_format = "0.0%"
    book.save(tmp_path / "r.xlsx")
    assert series(read_results(tmp_path / "r.xlsx")) == [["a", "accuracy", "%", 91.5], ["a", "score", "", 0.5]]


@pytest.mark.parametrize(("step", "commits", "kept"), [("h", True, 2), ("D", False, 2), ("s", False, 20)])
def test_text_that_changes_with_every_run_is_context_unless_it_may_be_a_sweep(step, commits, kept, warnings_heard):
    runs = pd.DataFrame({"date": pd.date_range("2025", periods=10, freq=step), "what": list("abcdefghij")})
    runs = runs.assign(commit=runs["what"] if commits else "").merge(pd.DataFrame({"model": ["x", "y"]}), "cross")
    assert len(read_runs(runs.assign(latency_ms=1.5)).drop_duplicates(["benchmark", "tags"])) == kept
    assert bool(warnings_heard) == (kept == 2)


@pytest.mark.parametrize(
    ("candidate", "failures"),
    [
        ("model,latency_ms,mem_mb\na,,5\nb,2.5,5\n", ["a"]),
        ("model,latency_ms,mem_mb\na,1.5,5\nb,2", ["b"]),
        ("model,mem_mb\na,5\n", []),
    ],
)
def test_what_a_candidate_lost_is_a_failure_and_what_it_never_ran_is_not(file, candidate, failures, warnings_heard):
    sides = read_runs(file("model,latency_ms,mem_mb\na,1.5,5\nb,2.5,5\n")), read_runs(file(candidate, "new.csv"))
    assert stats.compare_failures(stats.pair_runs(*sides)).query("status == 'new'")["benchmark"].tolist() == failures


@pytest.mark.parametrize("header", ["model,latency_ms", "run,latency_ms", "metric,value"])
def test_many_small_files_give_what_each_gives_alone(file, header, warnings_heard):
    paths = [
        file(f"{header}\nx,{number}.5\nx,{number}.5\ny,7.25{number}1\n", f"many/{number}.csv") for number in range(30)
    ]
    alone = pd.concat(map(read_results, paths), ignore_index=True)
    pd.testing.assert_frame_equal(read_results(paths[0].parent), alone)


def test_a_fault_in_one_of_many_files_is_told_with_its_line(file, warnings_heard):
    paths = [
        file(f"model,latency_ms\nx,{number}.5\nx,{'odd' if number == 9 else 1.25}\n", f"many/{number}.csv")
        for number in range(30)
    ]
    read_results(paths[0].parent)
    assert "9.csv, line 3" in warnings_heard[0]
