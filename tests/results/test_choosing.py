import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError
from perfutils.bench.journal import UNITS
from perfutils.results import SERIES, Filters, higher_is_better, results_table, select_metric, series_labels

TABLE = results_table(
    {"benchmark": name, "metric": metric, "value": number, "time": time, "tags": tags, "error": "" if metric else "x"}
    for number, (name, metric, time, tags) in enumerate(
        [
            ("phone", "model_load_time(ms)", "2025-01-01", {}),
            ("phone", "avg_inference_latency(ms)", "2025-01-02", {}),
            ("phone", "", "2025-01-03", {}),
            ("phone", "op_time(ms)", None, {"op": "Conv"}),
            ("gb", "cpu_time(ms)", None, {}),
            ("gb", "real_time(ms)", None, {}),
            ("table", "peak_memory(mb)", None, {}),
            ("table", "p99_latency(ms)", None, {}),
            ("table", "request_latency(ms)", None, {}),
        ]
    )
)


def test_each_benchmark_has_its_own_main_metric():
    assert select_metric(TABLE)["metric"].tolist() == ["avg_inference_latency", "", "real_time", "request_latency"]


@pytest.mark.parametrize("name", ["peak_memory", "peak_memory(mb)", "PeakMemoryMB", "Peak Memory [MB]"])
def test_any_spelling_finds_a_metric_and_failures_survive(name):
    assert select_metric(TABLE, name)["metric"].tolist() == ["", "peak_memory"]
    assert Filters(metric=name).apply(TABLE)["metric"].tolist() == ["", "peak_memory"]


def test_an_unknown_metric_lists_the_choices():
    with pytest.raises(InputError, match=r"Did you mean real_time\? Choose from avg_inference_latency, cpu_time"):
        select_metric(TABLE, "realtime")


def test_filters():
    assert Filters(benchmark=["gb", "other"]).apply(TABLE)["value"].tolist() == [4, 5]
    assert Filters(tags={"op": "Conv"}).apply(TABLE)["value"].tolist() == [3]
    assert Filters(since="2025-01-02", until="2025-01-03").apply(TABLE)["value"].tolist() == [1]
    assert len(Filters(tags="", device=[]).apply(TABLE)) == len(TABLE) - 1
    with pytest.raises(InputError, match="not before"):
        Filters(since="2025-01-02", until="2025-01-01")
    with pytest.raises(InputError, match="Did you mean device"):
        Filters.of(devices="x")


@pytest.mark.parametrize(
    ("metric", "unit", "higher"),
    [
        *[(name, "", True) for name in ("token_per_sec", "TTFTAvgTokenPerSec", "QPS", "speed-up", "bytes_per_second")],
        *[(name, "", False) for name in ("sec_per_token", "steps", "flips", "upper_second_moment", "instructions")],
        ("copy", "MiB/s", True),
        ("rate", "fps", True),
        ("throughput_test_time", "ms", False),
        *[(name, "", True) for name in ("decode_speed", "MBps", "tput", "avg_ts", "frame_rate")],
        *[(name, "", True) for name in ("TOPS", "ops", "Rate", "eval_rate", "requests_per_min", "Mpps", "MemBW")],
        *[(name, "", False) for name in ("bw_time", "cost_per_hour", "errors_per_sec", "frame_time_60_hz")],
        ("link", "Mb/s", True),
        *[(name, "", False) for name in ("error_rate", "cache_miss_rate", "deepspeed_init")],
    ],
)
def test_rates_are_better_when_higher(metric, unit, higher):
    assert higher_is_better(metric, unit) is higher


def test_the_direction_of_every_metric_that_bench_records():
    higher = {metric for metric, unit in UNITS.items() if higher_is_better(metric, unit)}
    assert higher == {"provider_node_share", "provider_time_share"}


def test_patterns_override():
    assert higher_is_better("top1_Accuracy", "%", "accuracy")
    assert higher_is_better("uptime", "ms", ["x", "up*"])
    assert not higher_is_better("warmup", "ms", ["up*"])


def test_labels_say_only_what_tells_series_apart():
    common = {"benchmark": "mv3", "backend": "coreml_fp16", "os": "iOS 18", "metric": "t", "value": 1}
    rows = [
        {"device": "iPhone 15"},
        {"device": "iPad", "tags": {"batch": 1, "threads": 2}},
        {"device": "iPad", "tags": {"batch": 8, "threads": 2}, "pool": "private"},
    ]
    assert series_labels(results_table(common | row for row in rows)).tolist() == [
        "mv3 (coreml_fp16) on iPhone 15",
        "mv3 (coreml_fp16) on iPad, batch=1",
        "mv3 (coreml_fp16) on iPad, private, batch=8",
    ]


@given(st.lists(st.tuples(*[st.sampled_from(["", "a", "a (a)", "a, a", "a #2"])] * len(SERIES)), max_size=30))
def test_labels_are_one_to_one_with_series(rows):
    labels = series_labels(pd.DataFrame(rows, columns=SERIES, dtype="str"))
    assert labels.nunique() == len(set(rows)) == len(set(zip(rows, labels, strict=True)))
