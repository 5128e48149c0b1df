from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from perfutils import files
from perfutils.report import workbook
from perfutils.report.workbook import write_workbook


def written(folder, sheets, **options):
    write_workbook(folder / "b.xlsx", sheets, **options)
    return openpyxl.load_workbook(folder / "b.xlsx")


def test_text_that_looks_like_a_formula_or_an_error_stays_text(tmp_path):
    sheet = written(tmp_path, {"S": pd.DataFrame({"=SUM(1)": ["=1+1", "#N/A", "007", "<b>x</b>"]})})["S"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (text, "s") for text in ["=SUM(1)", "=1+1", "#N/A", "007", "<b>x</b>"]
    ]


def test_values_that_excel_cannot_hold_are_kept_readable(tmp_path):
    values = [
        "a\x07b",
        "\ufffe",
        "\udc80",
        pd.NA,
        np.inf,
        -np.inf,
        2**63 + 1,
        pd.Timestamp("2025-06-01 14:00+02:00"),
        True,
    ]
    sheet = written(tmp_path, {"S": pd.DataFrame({"v": pd.Series(values, dtype=object)})})["S"]
    expected = [
        r"a\x07b",
        r"\ufffe",
        r"\udc80",
        None,
        "inf",
        "-inf",
        "9223372036854775809",
        datetime(2025, 6, 1, 12),
        True,
    ]
    assert [cell.value for cell in sheet["A"][1:]] == expected


def test_a_sheet_is_frozen_filtered_sized_and_formatted(tmp_path):
    sheet = written(tmp_path, {"S": pd.DataFrame({"name": ["x" * 30, "y"], "ms": [0.001234, 0.5]})})["S"]
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:B3")
    assert sheet.column_dimensions["A"].width > 30
    assert (sheet["B2"].value, sheet["B2"].number_format) == (0.001234, "#,##0.00000")


def test_sheet_names_are_made_legal_and_unique(tmp_path):
    names = ["a/b:c", "A_B_C", "x" * 40, "x" * 41, "History", "'q'"]
    book = written(tmp_path, dict.fromkeys(names, pd.DataFrame({"v": [1]})))
    assert book.sheetnames == ["a_b_c", "A_B_C (2)", "x" * 31, "x" * 27 + " (2)", "History (2)", "q"]


def test_rows_past_the_last_go_on_in_another_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_ROWS", 4)
    book = written(tmp_path, {"S": pd.DataFrame({"v": range(7)})})
    assert [[cell.value for cell in sheet["A"]] for sheet in book] == [["v", 0, 1, 2], ["v", 3, 4, 5], ["v", 6]]


def test_a_workbook_is_marked_as_a_report(tmp_path):
    written(tmp_path, {"S": pd.DataFrame({"v": [1]})})
    assert files.is_report(tmp_path / "b.xlsx")


@given(
    st.lists(
        st.tuples(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), st.floats(-1e300, 1e300)),
        min_size=1,
    )
)
def test_another_library_reads_back_what_was_written(tmp_path, rows):
    write_workbook(tmp_path / "b.xlsx", {"S": pd.DataFrame(rows, columns=["text", "number"])})
    _, *read = CalamineWorkbook.from_path(tmp_path / "b.xlsx").get_sheet_by_name("S").to_python()
    assert [row[0] for row in read] == [row[0] for row in rows]
    np.testing.assert_allclose([row[1] for row in read], [row[1] for row in rows], rtol=1e-15, atol=1e-300)
