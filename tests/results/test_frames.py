"""A DataFrame is read as the same table is from a CSV file."""

import sqlite3

import numpy as np
import pandas as pd
import pytest

from perfutils import InputError, assess_stability, open_store, read_results, read_runs, read_sides, stats
from perfutils.results import results_table, runs_table

DAYS = 30
WIDE = pd.DataFrame(
    {
        "date": np.tile(pd.date_range("2025-03-01", periods=DAYS), 2),
        "model": np.repeat(["bert", "resnet"], DAYS),
        "batch_size": 8,
        "latency_us": np.random.default_rng(0).normal(40_000, 200, 2 * DAYS).round(1)
        * np.where(np.arange(2 * DAYS) >= DAYS + 20, 1.15, 1),
    }
)
SHAPES = {
    "plain": WIDE,
    "named index": WIDE.set_index("date"),
    "unnamed index of dates": WIDE.set_index("date").rename_axis(None),
    "index kept as a column too": WIDE.set_index("date", drop=False),
    "group-by": WIDE.groupby(["model", "date", "batch_size"]).median(),
    "series": WIDE.groupby(["model", "date", "batch_size"])["latency_us"].median(),
    "pivot": WIDE.pivot_table(["latency_us"], ["date", "batch_size"], "model"),
    "long": WIDE.melt(["date", "model", "batch_size"]),
    "shuffled": WIDE.sample(frac=1, random_state=1),
    "nullable types": WIDE.convert_dtypes().astype({"model": "category"}),
    "arrow types": WIDE.convert_dtypes(dtype_backend="pyarrow"),
    "another zone": WIDE.assign(date=WIDE["date"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
}


def in_order(table):
    return table.drop(columns="source").sort_values(["benchmark", "time"], ignore_index=True)


@pytest.fixture(scope="module")
def from_csv(tmp_path_factory):
    WIDE.to_csv(path := tmp_path_factory.mktemp("csv") / "history.csv", index=False)
    return read_results(path)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_what_the_csv_gives(from_csv, shape):
    pd.testing.assert_frame_equal(in_order(read_results(SHAPES[shape])), in_order(from_csv))
    pd.testing.assert_frame_equal(in_order(runs_table(SHAPES[shape])), in_order(runs_table(from_csv)))


def test_a_frame_from_a_database(from_csv):
    with sqlite3.connect(":memory:") as database:
        WIDE.to_sql("runs", database, index=False)
        frame = pd.read_sql("select * from runs order by latency_us", database)
    pd.testing.assert_frame_equal(in_order(read_results(frame)), in_order(from_csv))


@pytest.mark.parametrize("shape", ["named index", "shuffled"])
def test_statistics_take_the_frame_itself(shape):
    changes = stats.list_changes(stats.fit_levels(stats.order_history(SHAPES[shape])))
    assert changes["benchmark"].tolist() == ["resnet"]
    assert changes["change_pct"].iloc[0] == pytest.approx(15, abs=1)
    pd.testing.assert_frame_equal(
        assess_stability(SHAPES[shape]), assess_stability(read_results(WIDE)), check_like=True
    )


def test_a_store_and_a_comparison_take_it_too(tmp_path, from_csv):
    store = open_store(tmp_path / "store")
    assert (store.add(SHAPES["group-by"]), store.add(from_csv)) == (2 * DAYS, 0)
    for location in (None, store.location):
        sides = read_sides(WIDE[:5], SHAPES["named index"][5:8], location)
        assert (len(sides.baseline), len(sides.candidate)) == (5, 3)


def test_our_own_tables_keep_an_index_that_the_analyst_set(from_csv):
    runs = read_runs(from_csv)
    pd.testing.assert_frame_equal(results_table(from_csv.set_index("time")), from_csv)
    pd.testing.assert_frame_equal(read_runs(runs.set_index(["benchmark", "time"]))[runs.columns], runs)


def test_the_names_after_agg_durations_and_gaps():
    frame = pd.DataFrame({"model": list("aab"), "latency": pd.to_timedelta([40, 50, None], "ms"), "memory_kb": 2048})
    results = read_results(frame.groupby("model").agg({"latency": ["mean"], "memory_kb": ["max"]}))
    assert results[["benchmark", "metric", "unit", "value"]].to_numpy().tolist() == [
        ["a", "latency_mean", "ms", 45],
        ["a", "memory_max", "MiB", 2],
        ["b", "memory_max", "MiB", 2],
    ]


def test_the_options_of_a_file_hold_for_a_frame():
    frame = pd.DataFrame({"date": ["03/04/2025"], "layers": 12, "latency": 1.5})
    with pytest.raises(InputError, match='the DataFrame, row 1, column "date": 03/04/2025 could be'):
        read_runs(frame)
    (run,) = read_runs(frame, day_first=True, tag_columns="layers").itertuples()
    assert (run.time.month, run.tags) == (4, '{"layers": "12"}')


def test_a_label_that_renames_several_is_pointed_out(warnings_heard):
    assert set(read_runs(WIDE[:DAYS], model="x")["benchmark"]) == {"x"}
    assert warnings_heard == []
    assert set(read_runs(WIDE, model="bert")["benchmark"]) == {"bert"}
    assert "renames bert and resnet alike. To read only that one, pass models='bert'" in warnings_heard[0]


def test_cells_that_name_measurements_name_the_metrics_under_any_header():
    frame = pd.DataFrame({"model": "net", "kpi": ["wall_ms", "rss_mb", "tokens_per_s"], "reading": [1.5, 200, 30]})
    found = read_results(frame)[["metric", "unit", "tags"]].to_numpy().tolist()
    assert found == [["wall", "ms", ""], ["rss", "MiB", ""], ["tokens_per_s", "", ""]]


@pytest.mark.parametrize(
    ("values", "warns"),
    [([1, 2, 4, 8] * 3, True), ([0, 1, 2, 3] * 3, False), ([7] * 12, False), ([7] * 5 + [9] * 7, False)],
)
def test_a_setting_with_an_unknown_name_is_pointed_out(values, warns, warnings_heard):
    read_results(pd.DataFrame({"model": "net", "omp": values, "latency_ms": np.linspace(5, 9, 12)}))
    assert any("--tag-columns omp" in text for text in warnings_heard) == warns


def test_with_no_benchmark_a_series_is_named_by_its_tags():
    frame = pd.DataFrame({"network": ["bert", "vit"] * 3, "latency_ms": np.linspace(5, 9, 6)})
    assert assess_stability(frame)["series"].tolist() == ["network=bert", "network=vit"]


def test_ignoring_every_tag_says_when_it_pools_different_things(warnings_heard):
    frame = pd.DataFrame({"model": "net", "workload": ["a", "b"] * 2, "latency_ms": [10.5, 70.5, 11.5, 71.5]})
    read_runs(frame, ignore_tags=["workload"])
    assert warnings_heard == []
    read_runs(frame, ignore_tags=[])
    assert "pools series that clearly differ" in warnings_heard[0]


def test_labels_have_one_spelling_even_where_samples_stand_for_runs():
    rows = {"metric": "latency", "value": [1.5, 1.6], "run": "a", "sample": [0, 1], "branch": "origin/main"}
    runs = read_runs(pd.DataFrame(rows | {"tags": '{"b": 8}'}), split_lone=True)
    assert runs[["branch", "tags"]].to_numpy().tolist() == [["main", '{"b": "8"}']] * 2


def test_a_table_of_runs_has_no_samples_to_take_another_statistic_of():
    with pytest.raises(InputError, match="no samples left"):
        read_runs(read_runs(WIDE), statistic="min")


@pytest.mark.parametrize(
    ("cells", "header"), [(["4KB", "1MB"], "value"), (["yolo_s", "vit_s"], "value"), (["wall_ms", "rss_mb"], "score")]
)
def test_settings_that_look_like_units_stay_settings(cells, header):
    results = read_results(pd.DataFrame({"model": "net", "size": cells, header: [5.5, 7.5]}))
    assert results[["metric", "value"]].to_numpy().tolist() == [[header, 5.5], [header, 7.5]]
