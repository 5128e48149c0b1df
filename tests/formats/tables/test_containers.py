"""Workbooks, Parquet and JSON."""

import io
import json
import zipfile
from datetime import datetime

import pandas as pd
import pytest
from openpyxl import Workbook

from perfutils import InputError
from perfutils.results import results_table

FRAME = pd.DataFrame(
    {
        "date": pd.to_datetime(["2025-03-04 10:00", "2025-03-05 11:30"]),
        "model": ["a", "b"],
        "threads": [4, 8],
        "fp16": [True, False],
        "latency_ms": [1.234, 12.3],
        "memory_mb": [100, None],
    }
)


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(write):
    data = io.BytesIO()
    write(data)
    return data.getvalue()


@pytest.mark.parametrize(
    "write",
    [
        lambda file: FRAME.to_excel(file, engine="openpyxl"),
        lambda file: FRAME.to_excel(file, engine="openpyxl", index=False, startrow=2, startcol=1),
        lambda file: FRAME.to_parquet(file),
        lambda file: FRAME.astype({"latency_ms": "float32", "model": "category"}).set_axis([7, 3]).to_parquet(file),
        lambda file: FRAME.to_json(file, orient="records", lines=True, date_format="iso"),
        *(
            lambda file, orient=orient: FRAME.to_json(file, orient=orient, date_format="iso")
            for orient in ("records", "split", "table", "columns")
        ),
    ],
)
def test_every_container_gives_what_csv_gives(read, warnings_heard, write):
    pd.testing.assert_frame_equal(read(saved(write)), read(FRAME.to_csv()))
    assert warnings_heard == []


@pytest.mark.parametrize(
    "write", [pd.DataFrame.to_parquet, pd.DataFrame.to_csv, lambda f, to: f.to_csv(to, index=False)]
)
def test_a_saved_results_table_reads_back_unchanged(read, write):
    common = {"run": "007", "commit": "1234e56", "source": "first.json", "tags": {"a": 1}}
    table = results_table(
        [
            {
                "benchmark": "NA",
                "metric": "Items/Op",
                "value": 0.1 + 0.2,
                "time": "2025-01-02T03:04:05.678901Z",
                **common,
            },
            {"benchmark": " Total", "error": 'it said "no",\r\nthen died', **common},
        ]
    )
    pd.testing.assert_frame_equal(read(saved(lambda file: write(table, file))), table, check_exact=True)


def test_a_sheet_names_the_benchmark_unless_it_has_no_real_name(read, warnings_heard):
    rows, notes = [["latency"], [1]], [["Exported by"], ["the lab"]]
    assert read(saved(workbook(bert=rows, gpt=rows).save))["benchmark"].tolist() == ["bert", "gpt"]
    assert read(saved(workbook(Notes=notes, Sheet1=rows).save))["benchmark"].tolist() == ["results"]
    assert 'sheet "Notes": skipped' in warnings_heard[0]


def test_sheets_that_share_a_series_can_be_kept_apart(read, warnings_heard):
    data = saved(workbook(pixel=[["model", "x"], ["a", 1]], iphone=[["model", "x"], ["a", 1]]).save)
    assert read(data, tag_columns="sheet")["tags"].tolist() == ['{"sheet": "pixel"}', '{"sheet": "iphone"}']
    assert warnings_heard == []
    assert read(data)["run"].nunique() == 2
    assert "--tag-columns sheet" in warnings_heard[0]


def test_merged_hidden_and_broken_cells(read, warnings_heard):
    rows = [["device", "x", "y"], ["pixel", 1, "#DIV/0!"], [None, 2, "=B3"]]
    book = workbook(shown=rows, hidden=rows)
    book["shown"].merge_cells("A2:A3")
    book["hidden"].sheet_state = "hidden"
    results = read(saved(book.save))
    assert results[["benchmark", "device", "value"]].to_numpy().tolist() == [
        ["shown", "pixel", 1],
        ["shown", "pixel", 2],
    ]
    assert "4 of its cells read as empty" in warnings_heard[0]


def test_an_error_names_the_sheet_and_its_row(read):
    book = workbook(runs=[[], ["date", "x"], [datetime(2025, 1, 2), 1], ["03/04/2025", 2]])
    with pytest.raises(InputError, match='sheet "runs", row 4, column "date"'):
        read(saved(book.save))


def test_a_stray_far_cell_is_refused_before_it_takes_all_memory(read):
    book = workbook(runs=[["x"], [1]])
    book["runs"]["XFD1048576"] = 1
    with pytest.raises(InputError, match="1,048,576 rows by 16,384 columns"):
        read(saved(book.save))


def test_a_workbook_over_the_size_limit(read, monkeypatch):
    data = io.BytesIO(saved(workbook(runs=[["x"], [1]]).save))
    with zipfile.ZipFile(data, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 200_000)
    monkeypatch.setattr("perfutils.files.MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="over the limit"):
        read(data.getvalue())


@pytest.mark.parametrize(
    ("write", "kind"), [(workbook(a=[["x"], [1]]).save, "a workbook"), (FRAME.to_parquet, "Parquet")]
)
def test_a_cut_file(read, write, kind):
    with pytest.raises(InputError, match=f"cannot be read as {kind}"):
        read(saved(write)[:-200])


def test_nested_records_with_lists_of_samples(read):
    run = {"model": {"name": "a"}, "config": {"shape": [1, 3]}, "metrics": {"latency_ms": [1, 2], "peak_mb": 7}}
    results = read(json.dumps({"device": "pixel", "results": [run, run]}))
    assert results[["benchmark", "device", "tags"]].drop_duplicates().to_numpy().tolist() == [
        ["a", "pixel", '{"shape": "[1, 3]"}']
    ]
    rows = [["latency", 1, 0], ["peak", 7, 0], ["latency", 2, 1]]
    assert [run[["metric", "value", "sample"]].to_numpy().tolist() for _, run in results.groupby("run")] == [rows, rows]


def test_json_lines_cut_short_keep_their_whole_records(read, warnings_heard):
    assert read('{"name": "a", "ms": 1}\n{"name": "a", "ms": 2}\n{"name": "a", "m')["value"].tolist() == [1, 2]
    assert "stops short" in warnings_heard[0]


@pytest.mark.parametrize(
    "document",
    [
        {"learning_rate": 0.1, "epochs": 3},
        [{"name": "Conv", "ph": "X", "ts": 1, "dur": 2}],
        [{"series_name": "a", "points": [{"value": 1}]}],
        [{"model_name": "a", "model_path": "a.onnx"}, {"model_name": "b", "model_path": "b.onnx"}],
    ],
)
def test_other_json_is_not_results(read, document):
    with pytest.raises(InputError):
        read(json.dumps(document))


def test_parquet_with_damaged_text(read):
    data = FRAME.assign(model="marker").to_parquet(compression=None).replace(b"marker", b"mark\xa0r")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read(data)
