"""Numbers and dates, however they are spelled."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError
from perfutils.results.plain.cells import number_of
from perfutils.results.times import parse_datetime


@pytest.mark.parametrize(
    ("cell", "value", "unit"),
    [
        ("12,5", 12.5, ""),
        ("1,234.5", 1234.5, ""),
        ("1.234,5", 1234.5, ""),
        ("1\u00a0234,5", 1234.5, ""),
        ("1'234'567", 1234567, ""),
        ("12,34,567", 1234567, ""),
        ("1.234.567", 1234567, ""),
        ("0,123", 0.123, ""),
        ("1,25E+01", 12.5, ""),
        ("−3", -3, ""),
        ("(1.5)", -1.5, ""),
        ("１２．５", 12.5, ""),
        ("2.5ms", 2.5, "ms"),
        ("3.1 ± 0.2 s", 3.1, "s"),
        ("3.1 ms ± 20 us", 3.1, "ms"),
        ("1m23.5s", 83.5, "s"),
        ("1:02:03", 3723, "s"),
    ],
)
def test_a_cell_that_can_mean_only_one_number(cell, value, unit):
    assert number_of(cell)[:3] == (value, value, unit)


@pytest.mark.parametrize("cell", ["", "about 3", "1.2.3", "1,2,3", "3-4", "1_000", "2025-01-31", "1x3x224", "1 2"])
def test_what_is_no_number(cell):
    assert number_of(cell) is None


@given(st.integers(-(10**12), 10**12), st.sampled_from([".", ","]), st.sampled_from(["", " ", "'", "other"]))
def test_any_number_with_two_decimals_reads_back(hundredths, mark, group):
    group = {".": ",", ",": "."}[mark] if group == "other" else group
    text = f"{hundredths / 100:_.2f}".replace(".", mark).replace("_", group)
    assert number_of(text)[:2] == (hundredths / 100, hundredths / 100)


@pytest.mark.parametrize(
    ("text", "values", "warned"),
    [
        ('x\ty\n1,234\t1\n"1,234.5"\t1\n', [1234, 1234.5], False),
        ("x\ty\n1,234\t1\n2,5\t1\n", [1.234, 2.5], False),
        ("x;y\n1.234;2,5\n987;1\n", [1234, 987], False),
        ("x;y\n1,234;2.5\n987;1\n", [1234, 987], False),
        ("x,y\n1.234,1\n", [1.234], False),
        ('x,y\n"1,234",1\n', [1234], True),
        ("x;y\n1,234;1\n", [1.234], True),
        ("x;y\n1.234;1\n", [1.234], True),
        ("x;y\n1.500;1,234\n", [1500], True),
    ],
)
def test_the_column_then_the_table_then_the_separator_gives_the_decimal_mark(
    read, warnings_heard, text, values, warned
):
    assert read(text).query("metric == 'x'")["value"].tolist() == values
    assert any("decimal-comma" in text for text in warnings_heard) == warned


def test_an_open_decimal_mark_is_refused_until_a_flag_settles_it(read):
    text = "model\tlatency\na\t7\na\t1,234\n"
    with pytest.raises(
        InputError, match=r'line 3, column "latency": 1,234 could be 1.234 or 1234. Pass --decimal-comma'
    ):
        read(text)
    assert read(text, decimal_comma=True)["value"].tolist() == [7, 1.234]
    assert read(text, decimal_comma=False)["value"].tolist() == [7, 1234]


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-14T15:30:00Z",
        "2025-03-14 17:30:00+0200",
        "2025-03-14 15:30:00 UTC",
        "2025-03-14 17:30:00 +0200 CEST",
        "2025-03-14_15-30-00",
        "2025/3/14 15:30",
        "2025年3月14日 15:30",
        "20250314_153000",
        "14.03.2025 15:30",
        "14/03/25 3:30 PM",
        "14-Mar-2025 15:30",
        "March 14, 2025 3:30 pm",
        "Fri Mar 14 08:30:00 PDT 2025",
        "Fri Mar 14 2025 16:30:00 GMT+0100 (Central European Standard Time)",
        "45730.6458333333",
        "1741966200",
        "1741966200000",
        "1741966200000000000",
    ],
)
def test_spellings_of_one_moment(text):
    assert parse_datetime(text) == datetime(2025, 3, 14, 15, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["14 March", "March 2025", "15:30", "12.5", "2025-02-30", "14 Mar 2025 10:00 IST"])
def test_no_part_of_a_date_is_made_up(text):
    assert parse_datetime(text) is None


def test_an_open_date_is_refused_until_a_flag_or_another_row_settles_it(read):
    text = "date,latency\n03/04/2025,1\n"
    message = r'line 2, column "date": 03/04/2025 could be 3 April or 4 March. Pass --day-first or --month-first.'
    with pytest.raises(InputError, match=message):
        read(text)
    assert read(text, day_first=True)["time"][0].month == 4
    assert read(text, month_first=True)["time"][0].month == 3
    assert read(text + "13/04/2025,2\n")["time"][0].month == 4
    assert read(text + "04/13/2025,2\n")["time"][0].month == 3
    with pytest.raises(InputError, match="Write all the dates one way"):
        read(text + "04/13/2025,2\n13/04/2025,2\n")


def test_one_bad_date_loses_only_its_time(read, warnings_heard):
    assert read("date,latency\n2025-01-02,1\nsoon,2\n")["time"].isna().tolist() == [False, True]
    assert 'line 3, column "date": "soon"' in warnings_heard[0]
