import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError
from perfutils.results import COLUMNS, drop_duplicates, parse_time, results_table
from perfutils.results.columns import TEXT_COLUMNS, first_rows, group_ids
from perfutils.results.ids import run_ids
from perfutils.results.tags import decode_tags, encode_tags
from perfutils.results.units import split_unit

ROW = {"benchmark": "a", "metric": "latency", "unit": "ms", "value": 1.0, "run": "1"}


def test_defaults_and_types():
    table = results_table([{"metric": "m", "value": 1, "commit": 1234567, "time": "2025-06-01T02:00:00+02:00"}])
    assert list(table.columns) == COLUMNS
    assert all(table[name].dtype == "str" and not table[name].hasnans for name in TEXT_COLUMNS)
    assert table.loc[0, ["commit", "device", "sample"]].tolist() == ["1234567", "", 0]
    assert table.loc[0, "time"] == pd.Timestamp("2025-06-01", tz="UTC")
    assert table.dtypes.equals(results_table().dtypes)


@pytest.mark.parametrize(
    ("metric", "unit", "value", "expected"),
    [
        ("t", "ns", 1500, ("t", "ms", 0.0015)),
        ("t", "µs", 63743.2, ("t", "ms", 63.7432)),
        ("t", "μs", 900, ("t", "ms", 0.9)),
        ("t", "Seconds", 0.101519, ("t", "ms", 101.519)),
        ("avg_inference_latency(ms)", "", 2, ("avg_inference_latency", "ms", 2)),
        ("t [s]", "s", 2, ("t", "ms", 2000)),
        ("mem(mb)", "", 333.2, ("mem", "MiB", 333.2)),
        ("mem", "bytes", 3 << 19, ("mem", "MiB", 1.5)),
        ("mem", "GB", 2, ("mem", "MiB", 2048)),
        ("copy", "GB/s", 2, ("copy", "MiB/s", 2048)),
        ("rate", "tokens/ms", 2, ("rate", "tokens/s", 2000)),
        ("t", "ns/op", 2e6, ("t", "ms/op", 2)),
        ("latency (p50)", "", 2, ("latency (p50)", "", 2)),
        ("latency (min)", "", 2, ("latency (min)", "", 2)),
        ("score", "points", 2, ("score", "points", 2)),
    ],
)
def test_units(metric, unit, value, expected):
    table = results_table([{"metric": metric, "unit": unit, "value": value}])
    assert tuple(table.loc[0, ["metric", "unit", "value"]]) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("latency_us", ("latency", "us")),
        ("TTFTAvgTimeSec", ("TTFTAvgTime", "Sec")),
        ("PeakMemoryMB", ("PeakMemory", "MB")),
        ("token_per_sec", ("token_per_sec", "")),
        ("TTFTAvgTokenPerSec", ("TTFTAvgTokenPerSec", "")),
        ("status", ("status", "")),
    ],
)
def test_a_unit_as_the_last_word(name, expected):
    assert split_unit(name, suffix=True) == expected


@given(
    st.lists(
        st.fixed_dictionaries(
            {"metric": st.text(min_size=1), "value": st.floats(), "unit": st.sampled_from(["", "us", "kb", "x/ms"])},
            optional={"benchmark": st.text(), "tags": st.text() | st.dictionaries(st.text(), st.integers())},
        ),
        max_size=5,
    )
)
def test_a_valid_table_comes_back_bit_for_bit(rows):
    table = results_table(rows)
    pd.testing.assert_frame_equal(results_table(table), table, check_exact=True)


def test_the_given_frame_is_left_alone():
    frame = pd.DataFrame([ROW | {"unit": "s", "run": ""}], index=[7])
    before = frame.copy()
    assert results_table(frame)["value"].tolist() == [1000]
    pd.testing.assert_frame_equal(frame, before)


def test_a_failure_is_never_a_zero():
    assert math.isnan(results_table([ROW | {"value": 0, "error": "no GPU"}]).loc[0, "value"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"devise": "x"}, "Did you mean device"),
        ({"value": "fast"}, "row 1, column 'value': fast is not a number"),
        ({"time": "03/04/2025"}, "row 1, column 'time'"),
        ({"time": 1750000000}, "row 1, column 'time'"),
        ({"sample": 1.5}, "not a whole number"),
        ({"metric": ""}, "neither a metric nor an error"),
    ],
)
def test_bad_rows_are_refused_by_place(change, message):
    with pytest.raises(InputError, match=message):
        results_table([ROW, ROW | change])


def test_equal_samples_and_equal_runs_all_stay():
    table = results_table([ROW, ROW, ROW | {"run": ""}, ROW | {"run": ""}])
    assert table["sample"].tolist() == [0, 1, 0, 0]
    assert len(drop_duplicates(table)) == 4


def test_second_copies_are_dropped_with_a_warning_only_if_they_differ(warnings_heard):
    table = results_table([ROW, ROW | {"run": "2", "error": "crash"}])
    pd.testing.assert_frame_equal(drop_duplicates(pd.concat([table, table])), table)
    assert not warnings_heard
    pd.testing.assert_frame_equal(drop_duplicates(pd.concat([table, results_table([ROW | {"value": 2}])])), table)
    assert "kept 1.0, dropped 2.0" in warnings_heard[0]


def test_run_ids_never_change():
    # Stores hold these: with another recipe, every file that is imported again would be stored twice.
    assert run_ids([("a", 1.5), ("a", np.float64(1.5)), ("b", 1.5)]).tolist() == [
        "cda7f15cdf629f7f",
        "cda7f15cdf629f7f-2",
        "0c40d70478a8bfd9",
    ]


def test_tags_are_the_same_whatever_their_order_and_type():
    assert encode_tags({"b": 8.0, "a": "é", "c": None}) == encode_tags({"a": "é", "b": "8"}) == '{"a": "é", "b": "8"}'
    assert encode_tags({}) == ""
    assert decode_tags("") == {}
    assert results_table([ROW | {"tags": '{"b": 1, "a": 2}'}]).loc[0, "tags"] == '{"a": "2", "b": "1"}'


def test_groups_stay_apart_when_their_codes_would_overflow():
    values = np.random.default_rng(0).integers(0, 300, size=(400, 12))
    frame = pd.DataFrame(np.vstack([values, values[::-1]]))
    ids = group_ids(frame, frame.columns)
    assert ids.tolist() == [*range(400), *range(399, -1, -1)]
    assert first_rows(ids).tolist() == list(range(400))


def test_times():
    assert parse_time("2025-06-01 14:30") == parse_time("2025-06-01T16:30:00+02:00") == parse_time("2025-06-01T14:30Z")
    assert abs(pd.Timestamp.now("UTC") - parse_time("2w") - pd.Timedelta(days=14)) < pd.Timedelta(minutes=5)
    with pytest.raises(InputError, match="03/04/2025"):
        parse_time("03/04/2025")
