import copy
import json
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfutils import InputError, notes
from perfutils.results.tags import decode_tags
from tests.formats.tool_output import entry, google, read, values


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_hyperfine_failures():
    table = read(
        {
            "results": [
                {"command": "flaky", "times": [0.1, 0.2, 0.3], "exit_codes": [0, 2, None], "user": 0.1},
                {"command": "false", "times": [0.1], "exit_codes": [1]},
                {"command": "old", "mean": 0.5, "parameters": {"n": "1"}},
            ]
        }
    )
    assert table[["metric", "value", "error", "tags"]].fillna(-1).to_numpy().tolist() == [
        ["real_time", 100, "", ""],
        ["real_time", -1, "exit code 2", ""],
        ["real_time", -1, "killed by a signal", ""],
        ["", -1, "exit code 1", ""],
        ["real_time", 500, "", '{"n": "1"}'],
    ]


def test_hyperfine_2_continues_the_series_of_hyperfine_1():
    sample = {"time_wall_clock": {"value": 0.5, "unit": "second"}, "exit_code": 0}
    sample["memory_peak_resident"] = {"value": 2**21, "unit": "byte"}
    new = read({"schema_version": 2, "results": [{"command": "./x", "name": "x", "measurements": [sample]}]})
    old = read({"results": [{"command": "x", "times": [0.5], "memory_usage_byte": [2**21], "exit_codes": [0]}]})
    assert new["value"].tolist() == [500, 2]
    pd.testing.assert_frame_equal(new.drop(columns="run"), old.drop(columns="run"))


def test_pytest_benchmark():
    session = {
        "machine_info": {"node": "ci", "system": "Linux"},
        "commit_info": {"id": "abc123", "time": "2025-06-01T14:00:00+02:00", "branch": "(detached head)"},
        "benchmarks": [
            {"name": "test_a", "fullname": "x.py::test_a", "stats": {"mean": 9, "data": [0.001, 0.002]}},
            {"name": "test_a", "fullname": "y.py::test_a", "stats": {"mean": 0.003}},
        ],
    }
    table = read(session)
    assert table.groupby("benchmark")["value"].agg(list).to_dict() == {"x.py::test_a": [1, 2], "y.py::test_a": [3]}
    assert table.loc[0, ["commit", "branch"]].tolist() == ["abc123", ""]
    assert table.loc[0, "commit_time"] == pd.Timestamp("2025-06-01 12:00", tz="UTC")


LLAMA = {"build_commit": "1234e56", "backends": "CUDA", "gpu_info": "A10", "model_filename": "/m/q4.gguf"}
LLAMA |= {"n_threads": 8, "flash_attn": True, "n_prompt": 512, "n_gen": 0, "avg_ts": 9.0, "samples_ts": [10.0, 12.0]}


def test_llama_bench_keeps_a_series_when_a_new_version_adds_a_setting():
    newer = LLAMA | {"n_depth": 0, "no_host": False, "flash_attn": 1, "build_number": 2}
    table = read("ggml_init: found 1 device\n" + lines(LLAMA, newer, LLAMA | {"n_threads": 4}))
    assert table.groupby("tags", sort=False)["value"].agg(list).tolist() == [[10, 12, 10, 12], [10, 12]]
    assert table.loc[0, ["benchmark", "backend", "device", "commit"]].tolist() == ["q4", "CUDA", "A10", "1234e56"]
    assert decode_tags(table["tags"][0]).keys() == {"flash_attn", "n_depth", "n_gen", "n_prompt", "n_threads"}


@pytest.mark.parametrize("saved", [False, True])
def test_llama_bench_csv_gives_the_runs_of_its_json(saved, warnings_heard):
    test = {"build_commit": "1234e56", "build_number": 7, "backends": "CUDA", "model_filename": "a, b.gguf"}
    test |= {"n_threads": 8, "flash_attn": True, "no_host": False, "tensor_split": "0.00", "n_prompt": 512, "n_gen": 0}
    test |= {"test_time": "2025-04-24T11:57:09Z", "avg_ns": 70285660, "avg_ts": 7285.5, "stddev_ts": 100.25}
    cells = [str(int(value) if isinstance(value, bool) else value) for value in test.values()]
    header, row = ",".join(test), ",".join(f'"{cell}"' for cell in cells)
    if saved:
        header, row = ";".join(["", *test]).upper(), re.sub(r"(?<=\d)\.", ",", ";".join(["0", *cells]))
    table = read(f'ggml: found "1 device\n{header}\nload: done, 5 s\n{row}\n{row[:-12]}')
    assert table.to_csv() == read(lines(test)).to_csv()
    assert values(table, "token_per_sec") == [7285.5]
    assert len(warnings_heard) == 1
    assert "cut short" in warnings_heard[0]


def test_a_cut_line_costs_only_itself(warnings_heard):
    table = read(lines(LLAMA) + json.dumps(LLAMA)[:-25] + "\n" + lines(LLAMA | {"samples_ts": [7]}))
    assert values(table, "token_per_sec") == [10, 12, 7]
    assert "line 2: the JSON is damaged" in warnings_heard[0]


def test_old_mac_line_ends_and_trailing_commas_lose_nothing(warnings_heard):
    text = lines(LLAMA, LLAMA | {"model_filename": "a,].gguf"}).replace("]}", ",],}").replace("\n", "\r")
    assert read(text)["benchmark"].tolist() == ["q4", "q4", "a,]", "a,]"]
    assert not warnings_heard


def record(metric, *numbers, **extra_info):
    return {
        "benchmark": {"name": "suite", "extra_info": extra_info},
        "model": {"name": "mv3", "backend": "xnnpack"},
        "metric": {"name": metric, "benchmark_values": list(numbers)},
        "runners": [{"name": "Pixel", "type": "Android 14"}],
    }


def test_v3_records_form_runs_until_a_metric_comes_again():
    records = [record("t(s)", 1, 2), record("mem(mb)", 3), record("t(s)", 4), record("load_status", 0)]
    table = read(records)
    assert table.groupby("run", sort=False)["value"].agg(list).tolist() == [[1000, 2000, 3], [4000]]
    assert table.iloc[0, :4].tolist() == ["mv3", "xnnpack", "Pixel", "Android 14"]
    pd.testing.assert_frame_equal(read(lines(*records)), table)
    assert values(read(records[0]), "t") == [1000, 2000]


def test_v3_settings_split_a_series_and_versions_do_not():
    table = read([record("t", 1, args={"batch": 1}, torch_version=2), record("t", 2, args={"batch": 8}, run_url="x")])
    assert table["tags"].tolist() == ['{"args.batch": "1"}', '{"args.batch": "8"}']


def test_v3_records_as_uploaded():
    table = read(record("FAILURE_REPORT", 0) | {"job_id": 42, "head_sha": "abc", "timestamp": 1748779200000})
    assert table.loc[0, ["run", "commit", "metric", "error"]].tolist() == ["42", "abc", "", "FAILURE_REPORT"]
    assert table.loc[0, "time"] == pd.Timestamp("2025-06-01 12:00", tz="UTC")


def test_v3_records_without_a_metric(warnings_heard):
    bare = {"benchmark": {"name": "suite"}, "model": {"name": "mv3"}}
    assert values(read([bare, record("t", 1), record("accuracy", "pass")]), "t") == [1]
    assert "2 of 3 records" in warnings_heard[0]
    with pytest.raises(InputError, match="holds no measurement"):
        read([bare])


DOCUMENTS = [
    google(entry("a", 1, run_name="a", run_type="iteration", hits=1), entry("b_mean", 1)),
    {"results": [{"command": "x", "times": [0.5], "exit_codes": [0], "user": 0.1, "parameters": {"n": "1"}}]},
    {"machine_info": {"system": "x"}, "commit_info": {"id": "a"}, "benchmarks": [{"name": "a", "stats": {"mean": 1}}]},
    [LLAMA | {"test_time": "2025-06-01T12:00:00Z"}],
    [record("t", 1, batch=1) | {"timestamp": 1748779200, "job_id": 1}],
]
ODD_VALUES = [
    None,
    True,
    "",
    "x",
    "\ud800",
    -1,
    10**400,
    1e308,
    [],
    ["x"],
    [[1]],
    {},
    {"": {}},
    "0001-01-01T00:00+09:00",
]


def slots(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [slot for key in keys for slot in [(value, key), *slots(value[key])]]


@settings(max_examples=300)
@given(st.sampled_from(DOCUMENTS), st.sampled_from(ODD_VALUES), st.data())
def test_a_field_of_any_type_gives_a_valid_table_or_an_error_that_names_the_file(document, odd, data):
    document = copy.deepcopy(document)
    parent, key = data.draw(st.sampled_from(slots(document)))
    parent[key] = odd
    with notes.collect():
        try:
            table = read(document, "odd.json")
        except InputError as error:
            assert "odd.json" in str(error)
        else:
            assert ((table["metric"] != "") | (table["error"] != "")).all()
            assert (table["benchmark"] != "").all()
