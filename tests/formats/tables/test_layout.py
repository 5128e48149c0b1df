"""A table is the same however it was saved, and what is no table is refused."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from perfutils import InputError, notes
from perfutils.formats import tables
from perfutils.formats.base import File
from perfutils.formats.tables.grid import csv_grid
from perfutils.results import results_table

HEADER = "date,model,batch_size,latency_ms,memory (MB)\n"
ROWS = "2025-03-14,résnet,1,12.5,1846.25\n2025-03-15,bert,8,1040.75,2100\n"
CLEAN = HEADER + ROWS

SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=~\n" + CLEAN.replace(",", "~"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "no last line end": CLEAN.strip(),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Results of Friday, 14 March\n\n" + CLEAN,
    "padded title": "Results,,,,\n,,,,\n" + CLEAN + ",,,,\n",
    "details": "Device,Pixel\nRuns,10\n" + CLEAN,
    "comments": "# Exported: 2025-03-16\n" + CLEAN + "# end\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "group names": "Details,,,Values,\n" + CLEAN,
    "row of units": "date,model,batch_size,latency,memory\n,,-,ms,MB\n" + ROWS,
    "words": "Date,MODEL,Batch Size,Latency [ms],Memory（MB）\n" + ROWS,
    "units in cells": "date,model,batch_size,latency,memory\n"
    "2025-03-14,résnet,1.0,12500 µs,1846.25 MiB\n2025-03-15,bert,8.0,1040.75ms,2100 MB\n",
    "index": "," + HEADER + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS.splitlines())),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "two files joined": "".join(HEADER + row + "\n" for row in ROWS.splitlines()),
    "reversed columns": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "Markdown": "".join(
        f"| {row.replace(',', ' | ')} |\n" for row in (HEADER + "---," * 4 + "--:\n" + ROWS).splitlines()
    ),
}


def in_order(results):
    return results.sort_values(["benchmark", "metric"], ignore_index=True)


def test_the_clean_table(read):
    assert read(CLEAN)[["benchmark", "tags", "metric", "unit", "value"]].to_numpy().tolist() == [
        ["résnet", '{"batch_size": "1"}', "latency", "ms", 12.5],
        ["résnet", '{"batch_size": "1"}', "memory", "MiB", 1846.25],
        ["bert", '{"batch_size": "8"}', "latency", "ms", 1040.75],
        ["bert", '{"batch_size": "8"}', "memory", "MiB", 2100],
    ]


@pytest.mark.parametrize("how", SAVED)
def test_it_is_the_same_table_with_the_same_run_ids(read, warnings_heard, how):
    pd.testing.assert_frame_equal(in_order(read(SAVED[how])), in_order(read(CLEAN)))
    assert warnings_heard == []


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ("Total,,9,1053.25,3946.25\n", "sums up"),
        (",Mean,,526.6,1973.1\n", "sums up"),
        ("Source: the lab\n", "only text"),
        ("2025-03-16,bert,8,10", "cut short"),
    ],
)
def test_a_row_that_is_no_run_is_skipped_aloud(read, warnings_heard, extra, said):
    pd.testing.assert_frame_equal(*(read(text).drop(columns="context") for text in (CLEAN + extra, CLEAN)))
    assert len(warnings_heard) == 1
    assert "line 4" in warnings_heard[0]
    assert said in warnings_heard[0]


def test_benchmarks_may_be_called_sum_and_mean(read):
    assert read("name,time\nadd,1\nsum,2\nmean,3\n")["benchmark"].tolist() == ["add", "sum", "mean"]


@pytest.mark.parametrize("details", ["Device:,Pixel\nRuns:,10\n", "Device,Pixel\nRuns,10\n\n"])
def test_details_as_wide_as_the_table_are_not_its_header(read, details):
    assert read(details + "model,latency_ms\na,1\nb,2\n")["value"].tolist() == [1, 2]


def test_a_failed_run_after_a_gap_is_not_a_header(read):
    assert read("model,metric,value\na,time_ms,1\n\na,time_ms,OOM\na,time_ms,2\n")["error"].tolist() == ["", "OOM", ""]


def test_numbers_above_the_header_are_not_lost_in_silence(read, warnings_heard):
    assert read("a,1\nb,2\nmodel,latency\nc,3\n")["value"].tolist() == [3]
    assert "took line 3 for the header, and skipped the rows of numbers above it (2)" in warnings_heard[0]


def test_a_first_row_that_failed_is_not_the_header(read):
    assert read("model,ep,latency\na,cpu,OOM\nb,cpu,2\n")["error"].tolist() == ["OOM", ""]


@pytest.mark.parametrize(
    ("header", "metrics"),
    [
        ("Model,CPU,,GPU\n,mean (s),p90 (s),mean (s)", ["cpu_mean", "p90", "gpu_mean"]),
        (",Latency (s),,Load (s)\nmodel,mean,p90,cold", ["latency_mean", "latency_p90", "load_cold"]),
    ],
)
def test_two_header_rows(read, header, metrics):
    results = read(header + "\na,1,2,3\n")
    assert results[["benchmark", "metric", "value"]].to_numpy().tolist() == [
        ["a", metric, value] for metric, value in zip(metrics, [1000, 2000, 3000], strict=True)
    ]


def test_a_second_table_has_its_own_header(read):
    assert read("model,latency_ms\na,1\n\nlatency_us,model\n2000,a\n")["value"].tolist() == [1, 2]


@pytest.mark.parametrize("text", ["latency_ms\n1.5\n\n2\n", "latency_ms\n1,5\n2\n", "Results\n\nlatency_ms\n1.5\n2\n"])
def test_one_column(read, text):
    assert read(text)[["benchmark", "metric", "value"]].to_numpy().tolist() == [
        ["results", "latency", 1.5],
        ["results", "latency", 2],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model,latency\na,1\nb,2,5\n", "line 3: has 3 cells under a header of 2"),
        ('model,latency\na,1\n"b,2\nc,3\n', "line 3: a quote opens here and never closes"),
        ('model,latency\na,1\n"', "line 3: a quote opens here and never closes"),
        ("model,latency\n", "no header of words"),
        ("x,status\n0,skipped\n", "none of its benchmarks ran"),
        ("a,1.5\nb,2.5\n", "no header of words"),
        ("model,owner\na,me\nb,you\n", "none of its columns"),
        ("model,t\na,1 ms\na,2 s\na,3\n", 'line 4, column "t": 3 has no unit'),
        ("Starting, please wait\nloading\nstep, 1\nstep, 2\ndone\n", "no format"),
        ('# TYPE a gauge\na{x="1",y="b"} 1.5 1700000000\n# EOF\n', "no format"),
        (bytes(range(256)) * 20, "no format"),
    ],
)
def test_refusals(read, warnings_heard, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
    assert warnings_heard == []


def test_lines_are_counted_through_quoted_line_breaks():
    grid = csv_grid('a,b\n"x\ny",1\n\nz,2', "file")
    assert list(zip(grid.lines, grid.rows, strict=True)) == [
        (1, ("a", "b")),
        (2, ("x\ny", "1")),
        (4, ()),
        (5, ("z", "2")),
    ]


def test_a_long_table_keeps_every_row_and_its_line(read, warnings_heard):
    rows = [f'2025-01-02T00:00:00.{n:06},"m\n{n % 2}",{n}.5' for n in range(45_000)]
    rows[41_000] = "2025-01-02 01:00+01:00,m,about 3"
    results = read("\n".join(["time,model,latency", *rows]))
    assert results["value"].sum() == sum(range(45_000)) + 22_500 - 41_000.5
    assert results["time"].dt.microsecond.tolist() == [n if n != 41_000 else 0 for n in range(45_000)]
    assert results["run"].nunique() == 45_000
    assert 'line 82002, column "latency": "about 3"' in warnings_heard[0]


WORDS = ["model", "time", "date", "metric", "value", "unit", "run", "sample", "status", "error", "ms", "x (s)", "Total"]
CELLS = st.sampled_from([*WORDS, "", "-", "1", "2.5", "1,234", "1e999", "3 ms", "nan", "fail", "2025-01-02", '"', "#"])


@given(st.lists(st.lists(CELLS, max_size=5), max_size=6), st.sampled_from(",;\t|"))
@example([["a", "b"], ["1e999 GB", "1e999"], ["1 GB", "2"]], ",")
def test_any_grid_gives_a_valid_table_or_a_clear_error(rows, separator):
    data = "\n".join(separator.join(row) for row in rows).encode() or b"x"
    with notes.collect():
        try:
            frame = tables.read(File(Path("any.csv"), data))
        except InputError as error:
            assert str(error).startswith("any.csv")
            return
    if frame is not None:
        results = results_table(frame)
        assert (results["value"].isna() == (results["error"] != "")).all()
