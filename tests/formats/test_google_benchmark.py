import json
import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError, notes
from tests.formats.tool_output import entry, google, read, values

TEXT = json.dumps(google(*[entry(f"BM/{n}", float(n)) for n in (1, 2, 3)]), indent=2)
HEADER = (
    "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,error_occurred,error_message"
)


def sample(name, time, **more):
    return entry(name, time, run_name=name, run_type="iteration", **more)


def aggregate(name, statistic, time):
    return entry(f"{name}_{statistic}", time, run_name=name, run_type="aggregate", aggregate_name=statistic)


def times(*entries):
    table = read(google(*entries))
    return table[table["metric"] == "real_time"].groupby("benchmark")["value"].agg(list).to_dict()


def test_a_file_is_a_run_with_a_unit_per_row_and_counters():
    table = read(google(sample("a", 1500, time_unit="us", hits=7, label="x"), sample("b", 2, time_unit="s")))
    assert table["metric"].tolist() == ["real_time", "cpu_time", "hits", "real_time", "cpu_time"]
    assert table["value"].tolist() == [1.5, 0.75, 7, 2000, 1000]
    assert table["run"].nunique() == 1
    assert table.loc[0, "context"] == '{"host_name": "ci"}'


@pytest.mark.parametrize(
    "date", ["2025-06-01T14:00:00+02:00", "2025-06-01 12:00:00", "2025/06/01-12:00:00", "06/01/25 12:00:00"]
)
def test_each_version_writes_its_date_another_way(date):
    assert read(google(entry("a", 1), date=date)).loc[0, "time"] == pd.Timestamp("2025-06-01 12:00", tz="UTC")


def test_an_ambiguous_date_is_not_guessed(warnings_heard):
    assert read(google(entry("a", 1), date="03/04/2025 12:00:00"))["time"].isna().all()
    assert "03/04/2025" in warnings_heard[0]


def test_aggregates_stand_in_only_where_there_are_no_samples():
    assert times(
        *[sample("a", 1), sample("a", 1), aggregate("a", "mean", 9), aggregate("a", "median", 9), sample("a_mean", 4)],
        *[aggregate("b", "median", 2), aggregate("b", "mean", 9), aggregate("b", "max", 9)],
        *[aggregate("c", "mean", 3), aggregate("c", "stddev", 9)],
        {"name": "a_BigO", "run_name": "a", "run_type": "aggregate", "aggregate_name": "BigO", "big_o": "N"},
    ) == {"a": [1, 1], "a_mean": [4], "b": [2], "c": [3]}


def test_old_files_tell_aggregates_by_their_suffix():
    assert times(
        *[entry("a/1", 1), entry("a/1", 2), entry("a/1_mean", 9), entry("a/1_stddev", 9), entry("a/1_max", 9)],
        *[entry("b_mean", 9), entry("b_median", 3), entry("b_cv", 9), entry("b_BigO", 9), {"name": "b_RMS", "rms": 9}],
        entry("compute_mean", 4),
    ) == {"a/1": [1, 2], "b": [3], "compute_mean": [4]}


def test_an_error_is_a_failure_and_a_skip_is_not():
    table = read(google(sample("a", 0, error_occurred=True, error_message="no GPU"), sample("b", 0, skipped=True)))
    assert table[["benchmark", "metric", "error"]].to_numpy().tolist() == [["a", "", "no GPU"]]
    assert table["value"].isna().all()


@pytest.mark.parametrize(
    ("written", "value"),
    [("NaN", math.nan), ("-nan(ind)", math.nan), ("-inf", -math.inf), ("12%", 12), ("1,000", 1000)],
)
def test_numbers_that_are_not_json(written, value, warnings_heard):
    table = read(TEXT.replace('"real_time": 2.0', f'"real_time": {written}'))
    assert values(table, "real_time") == pytest.approx([1, value, 3], nan_ok=True)
    assert not warnings_heard


def test_old_versions_escape_nothing():
    table = read(TEXT.replace('"host_name": "ci"', r'"executable": "C:\Users\x\b.exe"').replace("BM/2", 'BM/"x"'))
    assert json.loads(table.loc[0, "context"]) == {"executable": r"C:\Users\x\b.exe"}
    assert table["benchmark"].unique().tolist() == ["BM/1", 'BM/"x"', "BM/3"]


@given(st.integers(1, len(TEXT) - 1))
def test_a_file_cut_anywhere_gives_its_whole_entries_and_says_so(length):
    whole = TEXT[:length].count('"ms"\n    }')
    with notes.collect() as heard:
        if not whole:
            with pytest.raises(InputError):
                read(TEXT[:length])
        else:
            assert values(read(TEXT[:length]), "real_time") == [1, 2, 3][:whole]
            assert "stops short" in heard[0].text


def test_output_around_and_between_the_entries(warnings_heard):
    noisy = TEXT.replace('    {\n      "name": "BM/2"', 'loading {weights}\n    {\n      "name": "BM/2"')
    table = read(f"Running ./bench\n{noisy}\ndone\n{TEXT}")
    assert values(table, "real_time") == [1, 2, 3] * 2
    assert table["run"].nunique() == 2
    assert "is damaged" in warnings_heard[0]


def test_csv(warnings_heard):
    rows = ['"a<x,y>",9,1,1,ms,,,,,,5', "hello", '"a<x,y>",9,3,1,ms,,,,,,6', '"a<x,y>_mean",2,2,1,ms,,,,,,5.5']
    rows += ['"f_mean",9,4,1,ms,,,,,,', '"f_median",9,5,1,ms,,,,,,']
    rows += ['"broken",,,,,,,,true,"no GPU"', '"skipped",,,,,,,,false,"not here"', '"cut",9,12']
    table = read("2025-06-01T12:00:00+00:00\nRunning ./b\n" + "\r\n".join([HEADER + ',"hits"', *rows]))
    assert values(table, "real_time") == [1, 3, 4, 5]
    assert values(table, "hits") == [5, 6]
    assert table["benchmark"].unique().tolist() == ["a<x,y>", "f_mean", "f_median", "broken"]
    assert table.loc[0, "time"] == pd.Timestamp("2025-06-01 12:00", tz="UTC")
    assert [text.rpartition(": ")[2] for text in warnings_heard] == ['"cut",9,12']


def test_rows_gathered_with_their_commits_are_a_plain_table():
    table = read(f"{HEADER},commit\na,9,1,1,ms,,,,,,abc\na,9,2,1,ms,,,,,,def\n")
    assert table.loc[table["metric"] == "real_time", "commit"].tolist() == ["abc", "def"]


def test_csv_that_went_through_a_spreadsheet():
    header = "Remarks; " + HEADER.replace(",", "; ").upper()
    rows = "".join(f"\nok;{name};9;1,5;1;s;;;;;" for name in ("a", "a_mean", "a_stddev"))
    assert values(read(header + rows), "real_time") == [1500]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (google(), "holds no measurement"),
        (google(entry("a", 1) | {"real_time": [1]}), "cannot be read as Google Benchmark"),
        ("Benchmark      Time       CPU   Iterations\nBM_a   1 ns   1 ns   100\n", "--benchmark_out"),
        ('{"benchmarks": ' + "[" * 300 + "]" * 300 + "}", "nested deeper"),
        ('log\n{"benchmarks": ' + "[" * 100_000, "nested deeper"),
    ],
    ids=range(5),
)
def test_refusals(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_null_time_fails_only_its_benchmark():
    table = read(google(entry("a", 1) | {"real_time": None}, entry("b", 2)))
    assert (table["error"].tolist(), values(table, "real_time")) == (["no time", "", ""], [2])


def test_a_spreadsheet_may_pad_the_date_above_a_csv():
    table = read('"2025-06-01T14:00:00+02:00",,,,\nname,iterations,real_time,cpu_time,time_unit\na,1,2,2,ms\n')
    assert table["time"][0].hour == 12
