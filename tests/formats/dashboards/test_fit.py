import math
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError
from perfutils.formats.base import Options
from perfutils.formats.dashboards.fit import fit
from perfutils.formats.dashboards.rows import Rows, read_csv


def column(kind, *cells, **options):
    rows = Rows.of("data.csv", ["x"], [[cell] for cell in cells])
    return fit(rows, "T", {"x": kind}, Options(**options))["x"].to_pylist()


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("string", ["007", "1234e56", "N/A", "", "1.10"], ["007", "1234e56", "N/A", "", "1.10"]),
        ("real", ["4.2e-11", "14.224", "", "N/A", "-inf"], [4.2e-11, 14.224, None, None, -math.inf]),
        ("real", ["1,5", "1,234"], [1.5, 1.234]),
        ("long", ["9007199254740993", "873.0", "1e3", "", "nan"], [2**53 + 1, 873, 1000, None, None]),
        ("bool", ["True", "0", ""], [True, False, None]),
        ("datetime", ["2025-06-01 23:00:00-08:00", ""], [datetime(2025, 6, 2, 7, tzinfo=UTC), None]),
        ("dynamic", ['{"a": 1}', "word"], ['{"a": 1}', '"word"']),
    ],
)
def test_cells_take_the_columns_type(kind, cells, expected):
    assert column(kind, *cells) == expected


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        *[("real", cell) for cell in ("fast", "2.5 ms", "1e999")],
        *[("long", cell) for cell in ("1.5", "inf", str(2**63))],
        *[("int", str(2**31)), ("bool", "2"), ("datetime", "soon"), ("guid", "x"), ("decimal", "x"), ("timespan", "5")],
    ],
)
def test_a_cell_that_would_become_null_or_another_number_is_refused(kind, cell):
    with pytest.raises(InputError, match=rf'data\.csv, row 2, column "x": .* type {kind}'):
        column(kind, "", cell)


def test_an_ambiguous_date_takes_a_flag():
    with pytest.raises(InputError, match="--day-first"):
        column("datetime", "03/04/2025")
    assert column("datetime", "03/04/2025", day_first=False) == [datetime(2025, 3, 4, tzinfo=UTC)]


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_numbers_as_programs_write_them_keep_every_bit(values):
    assert column("real", *map(repr, values)) == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n3\n", "line 3: has 1 cells under a header of 2"),
        (b"a,b\n1,2,3\n", "line 2: has 3 cells"),
        (b"a,a\n1,2\n", "names 'a' 2 times"),
        (b"PK\x03\x04abc", "not a CSV"),
        (b",,\n", "no header"),
    ],
)
def test_a_damaged_csv_file_is_refused(tmp_path, content, message):
    (tmp_path / "f.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_csv(tmp_path / "f.csv")


def test_every_row_of_a_csv_file_is_data(tmp_path):
    (tmp_path / "f.csv").write_text('Model;Ms\r\n#1;1,5\r\n\r\n"a;\nb";2\r\nTotal;3,5', encoding="utf-16", newline="")
    rows = read_csv(tmp_path / "f.csv")
    table = fit(rows, "T", {"Ms": "real", "Model": "string"}, Options())
    assert table.to_pydict() == {"Ms": [1.5, 2, 3.5], "Model": ["#1", "a;\nb", "Total"]}
