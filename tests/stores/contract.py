"""What every store promises. A subclass supplies `store`, a fixture that gives a new, empty one."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from perfutils import InputError, open_store
from perfutils.results import Filters, results_table, runs_table

START = pd.Timestamp("2025-06-01T00:00:00Z")

ODD_TEXT = [
    'it\'s "quoted" \\ `back` {0} %s $x',
    "two\nlines\r\n\ttabbed",
    " padded ",
    "é 日本語 🚀",
    "'; .drop table results //",
    "['x'] | take 1",
    "1234e56",
    "007",
    "null",
    "NaN",
    "true",
    "2025-06-01",
    "Case",
    "case",
    "long " * 2000,
]


def day(number):
    return START + pd.Timedelta(days=number)


def one_run(number, values=(1.0, 2.0, 4.0), **columns):
    """The rows of run `number`, as dicts."""
    usual = {"benchmark": "mv3", "metric": "latency", "unit": "ms", "run": f"r{number}", "time": day(number)}
    return [{**usual, "value": value, **columns} for value in values]


def some_runs(numbers, **columns):
    return results_table(row for number in numbers for row in one_run(number, **columns))


def mixed_history(seed, size=300):
    """Rows in no order, from few enough labels that runs share times, span imports, and fail in part or whole."""
    pick = random.Random(seed).choice
    rows = []
    for number in range(size):
        row = {
            "benchmark": pick(["mv3", "llama", "MV3"]),
            "backend": pick(["cpu", ""]),
            "run": pick("abc"),
            "sample": number,
            "metric": pick(["latency", "latency", "memory"]),
            "unit": "ms",
            "value": pick([1.0, 2.5, 0.1, 0.7, -3.0, 1e-11, 0.0, math.nan]),
            "time": pick([None, day(0), day(1), day(1), day(2)]),
            "commit_time": pick([None, day(-1), day(-2)]),
            "branch": pick(["main", "dev", ""]),
            "context": {"host": pick("xy")},
            "source": pick(["a.json", "b.json"]),
            "error": pick([""] * 12 + ["timeout", "crash"]),
        }
        row |= pick(
            [{}] * 6 + [{"device": "phone", "os": "17", "pool": "private"}, {"tags": {"n": 4}}, {"commit": "c1"}]
        )
        rows.append(row | ({"metric": "", "unit": ""} if row["error"] == "crash" else {}))
    return results_table(rows)


def assert_same(actual, expected):
    assert_frame_equal(actual, expected.reset_index(drop=True), check_exact=True, check_index_type=True)


FILTERS = [
    {},
    {"benchmark": "mv3"},
    {"benchmark": ["llama", "MV3"], "backend": "cpu"},
    {"backend": ""},
    {"device": "phone", "os": "17", "pool": "private"},
    {"tags": {"n": 4}},
    {"metric": "latency (ms)"},
    {"branch": "main", "commit": "c1"},
    {"since": "2025-06-02"},
    {"until": "2025-06-02"},
    {"since": "2025-06-02", "until": "2025-06-03", "branch": ["main", "dev"]},
    {"benchmark": "absent"},
]


class StoreContract:
    def test_a_new_store_is_empty(self, store, warnings_heard):
        assert store.add(results_table()) == 0
        assert_same(store.read(), results_table())
        assert_same(store.runs(), runs_table(results_table()))

    def test_rows_come_back_in_order_of_arrival(self, store):
        first = results_table(one_run(5, benchmark="z") + one_run(1, benchmark="a", time=None) + one_run(3))
        second = some_runs([2, 0])
        assert [store.add(first), store.add(second)] == [9, 6]
        assert_same(open_store(store.location).read(), pd.concat([first, second]))

    def test_numbers_come_back_bit_for_bit(self, store):
        values = [math.nan, math.inf, -math.inf, 1e-11, 4.2e-11, 0.1 + 0.2, 5e-324, 1.7976931348623157e308, 2.0**53 + 2]
        values += [0.0, -0.0]
        results = results_table(one_run(0, values)).assign(sample=np.arange(len(values)) + 2**53 + 1)
        store.add(results)
        stored = store.read()
        assert [value.hex() for value in stored["value"]] == [value.hex() for value in values]
        assert stored["sample"].tolist() == [2**53 + 1 + number for number in range(len(values))]

    def test_times_keep_their_microseconds(self, store):
        texts = ["2025-06-01T12:00:00.000001Z", "2025-06-01T12:00:00.000002Z", "1969-12-31T23:59:59.999999Z", None]
        results = results_table(row for text in texts for row in one_run(0, [1.0], time=text, commit_time=text))
        assert [store.add(results), store.add(results)] == [4, 0]
        assert_same(store.read(), results)
        assert_same(store.read(since=texts[0], until=texts[1]), results.iloc[:1])

    def test_any_text_stays_text(self, store):
        columns = ("benchmark", "backend", "device", "os", "pool", "metric", "run", "commit", "branch", "source")
        results = results_table(
            {**dict.fromkeys(columns, text), "tags": {text: text}, "context": {"k": text}, "error": text}
            for text in ODD_TEXT
        )
        assert [store.add(results), store.add(results)] == [len(ODD_TEXT), 0]
        assert_same(store.read(), results)
        assert_same(store.runs(), runs_table(results))
        for number, text in enumerate(ODD_TEXT):
            assert_same(store.read(benchmark=text), results.iloc[[number]])

    def test_overlapping_imports_add_nothing_twice(self, store, warnings_heard):
        windows = [range(4), range(4), range(2, 6), range(7)]
        assert [store.add(some_runs(window)) for window in windows] == [12, 0, 6, 3]
        assert_same(store.read(), some_runs(range(7)))
        assert warnings_heard == []

    def test_a_copy_from_another_file_is_the_same_row(self, store):
        store.add(some_runs([0], source="first.json", time=None))
        assert store.add(some_runs([0], source="moved.json", time=None, branch="dev", context={"host": "b"})) == 0
        assert set(store.read()["source"]) == {"first.json"}

    def test_each_part_of_the_key_makes_a_new_row(self, store):
        names = ("benchmark", "backend", "device", "os", "pool", "metric", "run", "commit")
        changes = [*({name: "other"} for name in names), {"tags": {"n": 1}}, {"time": day(9)}, {"time": None}]
        store.add(some_runs([0], values=[1.0]))
        others = results_table(one_run(0, [1.0], **change)[0] for change in [*changes, {"sample": 1}])
        assert store.add(others) == len(changes) + 1

    def test_a_later_job_adds_only_what_is_new_in_a_file_that_names_no_commit(self, store, warnings_heard):
        assert store.add(some_runs([0, 1], values=[1.0, math.nan]), default_commit="c1") == 4
        assert store.add(some_runs([0, 1, 2], values=[1.0, math.nan]), default_commit="c2") == 2
        assert store.add(some_runs([0], values=[1.0, 5.0]), default_commit="c3") == 2  # Its id and day were reused.
        assert store.read()["commit"].tolist() == [*["c1"] * 4, "c2", "c2", "c3", "c3"]
        assert warnings_heard == []

    def test_a_run_with_no_time_may_repeat_its_values_at_the_next_commit(self, store, warnings_heard):
        size = results_table([{"benchmark": "mv3", "metric": "size", "value": 12.0}])
        assert [store.add(size, default_commit=commit) for commit in ("c1", "c2", "c2", "")] == [1, 1, 0, 0]
        assert store.runs()["commit"].tolist() == ["c1", "c2"]
        assert ["new run of c2" in warning for warning in warnings_heard] == [True]

    def test_equal_samples_all_stay_and_a_run_can_grow(self, store):
        assert store.add(some_runs([0], values=[7.0, 7.0, 7.0])) == 3
        assert store.add(some_runs([0], values=[7.0, 7.0, 7.0, 9.0, 10.0, 11.0])) == 3
        assert store.runs()[["value", "samples", "min", "max"]].to_numpy().tolist() == [[8.0, 6, 7.0, 11.0]]

    def test_copies_within_one_import_count_once(self, store):
        assert store.add(pd.concat([some_runs([0]), some_runs([0, 1])])) == 6
        assert_same(store.read(), some_runs([0, 1]))

    def test_the_first_value_stands_and_a_different_one_is_reported(self, store, warnings_heard):
        store.add(some_runs([0], values=[1.5, math.nan]))
        assert store.add(some_runs([0], values=[99.5, math.nan, 3.0])) == 1
        assert_same(store.read(), some_runs([0], values=[1.5, math.nan, 3.0]))
        (warning,) = warnings_heard
        assert "1.5" in warning and "99.5" in warning

    def test_a_failed_run_is_data_and_survives_a_metric_filter(self, store):
        failure = {"benchmark": "mv3", "run": "r1", "time": day(1), "error": "out of memory"}
        store.add(results_table([*one_run(0), *one_run(0, metric="memory"), failure]))
        runs = store.runs(metric="latency")
        assert runs[["metric", "samples", "error"]].to_numpy().tolist() == [
            ["latency", 3, ""],
            ["", 0, "out of memory"],
        ]

    def test_a_bad_row_stops_the_whole_import(self, store):
        store.add(some_runs([0]))
        with pytest.raises(InputError, match="fast"):
            store.add(pd.DataFrame(one_run(1, [1.0, "fast"])))
        assert_same(store.read(), some_runs([0]))

    def test_an_unknown_filter_is_refused(self, store):
        with pytest.raises(InputError, match="benchmark"):
            store.read(benchmarks="mv3")

    def test_filters_and_runs_agree_with_the_same_rows_in_memory(self, store):
        history = mixed_history(seed=1)
        for start in range(0, len(history), 70):
            store.add(history.iloc[max(start - 10, 0) : start + 70])
        for filters in FILTERS:
            expected = Filters(**filters).apply(history)
            assert len(expected) or filters == {"benchmark": "absent"}
            assert_same(store.read(**filters), expected)
            assert_same(store.runs(**filters), runs_table(expected))

    def test_writers_at_the_same_moment_double_nothing(self, store):
        def write(number):
            open_store(store.location).add(some_runs([0, 1, 10 + number]))

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(write, range(3)))
        expected = some_runs([0, 1, 10, 11, 12])
        assert_same(store.read().sort_values(["time", "sample"], ignore_index=True), expected)
        assert_same(store.runs(), runs_table(expected))
