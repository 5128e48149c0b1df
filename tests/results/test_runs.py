import math
import statistics

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from perfutils.results import results_table, runs_table, spread_failures

SAMPLE = st.fixed_dictionaries(
    {
        "benchmark": st.sampled_from("ab"),
        "metric": st.just("latency"),
        "run": st.sampled_from("123"),
        "commit": st.sampled_from(["", "c"]),
        "time": st.sampled_from([None, "2025-01-02", "2025-01-01"]),
        "value": st.floats(-1e9, 1e9) | st.just(math.nan),
        "error": st.sampled_from(["", "", "", "y", "x"]),
        "source": st.sampled_from("pq"),
    }
)


@given(st.lists(SAMPLE, max_size=25), st.booleans())
def test_runs_match_their_definition(rows, categorical):
    groups = {}
    for row in rows:
        groups.setdefault((row["benchmark"], row["run"], row["commit"]), []).append(row)
    expected = []
    for key, members in groups.items():
        values = [row["value"] for row in members if not row["error"] and not math.isnan(row["value"])]
        time = min((row["time"] for row in members if row["time"]), default="unknown")
        numbers = (statistics.median(values), min(values), max(values)) if values else (None,) * 3
        error = next((row["error"] for row in members if row["error"]), "")
        expected.append((time, *key, members[0]["source"], len(values), *numbers, error))
    expected.sort(key=lambda run: run[0])

    results = results_table(rows)
    runs = runs_table(results.astype({"benchmark": "category", "error": "category"}) if categorical else results)
    assert runs.dtypes.equals(runs_table(results_table()).dtypes)
    assert runs_table(runs) is runs
    runs = runs.assign(time=runs["time"].dt.strftime("%Y-%m-%d").fillna("unknown"))
    runs = runs[["time", "benchmark", "run", "commit", "source", "samples", "value", "min", "max", "error"]]
    assert [tuple(None if pd.isna(cell) else cell for cell in run) for run in runs.to_numpy()] == expected


def table(*rows):
    names = ("benchmark", "run", "metric", "value", "error")
    return results_table(dict(zip(names, row, strict=False)) for row in rows)


def test_only_a_lone_run_is_split():
    results = table(
        *[("two", run, "t", value) for run, value in (("1", 1), ("1", 3), ("2", 5))],
        *[("lone", "1", "t", value) for value in (9, 7, 8)],
        ("lone", "2", "t", None, "crash"),
        ("single", "1", "t", 4),
    )
    runs = runs_table(results, split_lone=True).fillna({"value": -1})
    assert runs["value"].tolist() == [2, 5, 9, 7, 8, -1, 4]
    assert runs["from_samples"].tolist() == [False, False, True, True, True, False, False]


def test_a_failed_run_counts_against_every_metric_in_its_place():
    results = table(
        ("a", "1", "t(ms)", 1),
        ("a", "1", "mem(mb)", 2),
        ("a", "2", "", None, "crash"),
        ("never", "2", "", None, "no GPU"),
        ("a", "3", "t(ms)", 3),
        ("a", "3", "", None, "late crash"),
        ("b", "3", "t(ms)", 4),
    )
    runs = spread_failures(runs_table(results)).fillna({"value": -1})
    assert runs[["benchmark", "run", "metric", "unit", "value", "error"]].to_numpy().tolist() == [
        ["a", "1", "t", "ms", 1, ""],
        ["a", "1", "mem", "MiB", 2, ""],
        ["a", "2", "t", "ms", -1, "crash"],
        ["a", "2", "mem", "MiB", -1, "crash"],
        ["never", "2", "", "", -1, "no GPU"],
        ["a", "3", "t", "ms", 3, "late crash"],
        ["a", "3", "mem", "MiB", -1, "late crash"],
        ["b", "3", "t", "ms", 4, ""],
    ]


def test_nothing_but_failures():
    runs = runs_table(table(("a", "1", "", None, "crash")))
    pd.testing.assert_frame_equal(spread_failures(runs), runs)
