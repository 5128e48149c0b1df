"""Files in every state: reformatted, compressed, cut, badly escaped, damaged and too large."""

import gzip
import json
import random
from dataclasses import replace
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError, notes, read_profile
from perfutils.profiles.reading.chrome import blocks, onnx_runtime, stream
from tests.profiles.traces import as_onnx_runtime, event, kernel, node, read, run, self_times, session, write

RUNS = [[("a", "Relu", 5 + n), ('层},{"cat":"]', "MatMul", 20 + n, {"shape": (n, 3)})] for n in range(4)]
EVENTS = session(*RUNS)
DATA = as_onnx_runtime(EVENTS)
LAYOUTS = [
    as_onnx_runtime,
    lambda e: json.dumps(e, separators=(",", ":")).encode(),
    lambda e: json.dumps(e, indent=3, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"),
    lambda e: json.dumps(
        {"before": [{"name": 1}, {"name": 2}], "traceEvents": e, "z": [{"id": 1}, {"id": 2}]}
    ).encode(),
    lambda e: as_onnx_runtime(e).decode().encode("utf-16"),
    lambda e: gzip.compress(as_onnx_runtime(e)),
    lambda e: json.dumps([x | {"ts": float(x["ts"]), "tid": str(x["tid"])} for x in e]).encode(),
    lambda e: json.dumps([x | {"notes": [{"name": 1}, {"name": 2}, {"ts": 3}]} for x in e]).encode(),
]


@given(st.randoms(use_true_random=True), st.sampled_from(LAYOUTS), st.sampled_from([7, 64, 300, 1000, 1 << 20]))
def test_order_layout_and_block_size_do_not_matter(chance, layout, block_bytes):
    launching = [*EVENTS, kernel("k", 104, 9, "a", "Relu")]
    expected = read(launching, 0)
    with patch.object(blocks, "BLOCK_BYTES", block_bytes), notes.collect() as heard:
        found = read(layout(chance.sample(launching, len(launching))), 0)
    pd.testing.assert_frame_equal(found.nodes, expected.nodes)
    pd.testing.assert_frame_equal(found.kernels, expected.kernels)
    pd.testing.assert_frame_equal(found.runs.drop(columns="source"), expected.runs.drop(columns="source"))
    assert not any(note.warning for note in heard)


@pytest.mark.parametrize("by_start", [False, True])
def test_a_file_cut_at_any_byte_gives_complete_runs_or_an_error(by_start, warnings_heard):
    data = as_onnx_runtime(sorted(EVENTS, key=lambda e: e["ts"]) if by_start else EVENTS)
    line_ends = [at + shift for at, byte in enumerate(data) if byte == 10 for shift in (-2, -1, 0, 1)]
    inside_a_character = data.rindex("层".encode()) + 1
    counts = []
    for size in sorted({*random.Random(0).sample(range(len(data)), 60), *line_ends, inside_a_character} - {-1}):
        warnings_heard.clear()
        try:
            profile = read(data[:size], 0)
        except InputError as error:
            assert "cut short" in str(error) or size == 0, size
            counts.append(0)
            continue
        whole = [sum(dur for _, _, dur, *_ in nodes) for nodes in RUNS]
        assert profile.runs["nodes_us"].tolist() == whole[: profile.run_count], size
        assert ["cut short" in text for text in warnings_heard] == [True] * (b"\n]" not in data[:size]), size
        if not by_start:
            assert profile.run_count == data[:size].count(b'"model_run","args" : {}}'), size
        counts.append(profile.run_count)
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3, 4}


@given(
    st.binary(min_size=1, max_size=4), st.integers(0, len(DATA)), st.integers(0, 30), st.sampled_from([200, 1 << 20])
)
def test_any_damage_gives_a_profile_or_an_input_error(junk, at, removed, block_bytes):
    with patch.object(blocks, "BLOCK_BYTES", block_bytes), notes.collect():
        try:
            assert len(read(DATA[:at] + junk + DATA[at + removed :], 0).nodes) <= 8
        except InputError as error:
            assert "profile.json" in str(error)


def test_a_cut_gzip_file_gives_its_complete_runs(warnings_heard):
    packed = gzip.compress(as_onnx_runtime(session(*[[("a", "Relu", 7)]] * 400)))
    profile = read(packed[: len(packed) // 2], 0)
    assert 100 < profile.run_count < 300
    assert self_times(profile) == {"Relu": 7 * profile.run_count}
    assert any("complete run" in text for text in warnings_heard)


def test_a_cut_file_does_not_lend_one_threads_nodes_to_anothers_run(warnings_heard):
    unfinished = node("a", "Relu", 20, 30, tid=2)
    profile = read(as_onnx_runtime([node("a", "Relu", 10, 5), unfinished, run(0, 100)])[:-2])
    assert self_times(profile) == {"Relu": 5}
    assert "left out 1 node" in warnings_heard[0]


def test_a_cut_file_in_no_order_is_refused():
    with pytest.raises(InputError, match="reordered"):
        read(as_onnx_runtime(EVENTS[::-1])[:-300])


def test_a_capped_file_keeps_its_complete_runs(warnings_heard, monkeypatch):
    marker = event("Session", "profile_truncated", 999, 0, dropped_event_count="12345")
    assert read([*EVENTS[:-2], marker], 0).run_count == 3
    limited = replace(onnx_runtime.OnnxRuntime.format, event_limit=len(EVENTS) - 2)
    monkeypatch.setattr(onnx_runtime.OnnxRuntime, "format", limited)
    assert read(EVENTS[:-2], 0).faults["fault"].tolist() == ["capped"]
    assert read(EVENTS).faults.empty
    assert "12,345 later events" in warnings_heard[0]
    assert ["3 complete runs and left out 2 node" in text for text in warnings_heard] == [True, True]


@pytest.mark.parametrize("block_bytes", [300, 1 << 20])
@pytest.mark.parametrize("name", ['say "hi"', "C:\\dir\\x", "two\nlines\t", 'a","b', "ends\\"])
def test_unescaped_names_are_repaired(name, block_bytes, warnings_heard, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    odd = [*session(*[[(name, "Relu", 5), ("plain", "Abs", 2)]] * 3), kernel("k", 104, 9, name, "Relu")]
    profile = read(as_onnx_runtime(odd, escape=False), 0)
    assert self_times(profile, "node") == {name: 15, "plain": 6}
    assert profile.kernels["node"].tolist() == [name]
    assert len(warnings_heard) == 1
    assert "repaired" in warnings_heard[0]


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        (b"3]}]", b"3]},]", "a"),
        (b'"a_kernel', b'"\xe9_kernel', "é"),
        (b'"pid" :1', b'"pid" :1,"x": nan', "a"),
        (b'"pid" :1', b'"pid" :1,"Call stack": "C:\\Users\\x.py(3)\n\tmain"', "a"),
    ],
)
def test_other_invalid_json_that_profilers_write(old, new, name, warnings_heard):
    profile = read(as_onnx_runtime(session([("a", "Relu", 5)])).replace(old, new))
    assert profile.nodes[["node", "input_type_shape"]].to_numpy().tolist() == [[name, "float(2x3)"]]
    assert "repaired" in warnings_heard[0]


@pytest.mark.parametrize("block_bytes", [300, 1 << 20])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty.*killed"),
        (b" \n", "empty"),
        (b"[]", "no events"),
        (b"\x89PNG\0\0", "not JSON"),
        (b'{"benchmarks": []}', "traceEvents"),
        (b'[{"model": "a", "latency": 3}]', "not a list of trace events"),
        (b'[{"ph": "M", "name": "process_name"}]', "no node events"),
        (as_onnx_runtime([run(0, 5)]), "runs but no node"),
        (DATA.replace(b'"dur" :21', b'"dur" :2 1'), "line 8: the JSON is damaged near"),
        (DATA.replace(b'"dur" :21', b'"dur" :"soon"'), "line 8: is not a trace event.*dur"),
        (DATA.replace(b"{}}\n]", b"{?}}\n]"), "line 18: the JSON is damaged"),
        (DATA.replace(b'"dur" :21', b'"dur :21'), "line 8: the JSON is damaged"),
        (DATA + DATA, "second profile"),
        (b"[" * 100_000, "nested deeper"),
        (DATA.replace(b'"dur" :21', b'"x": ' + b"[" * 500_000 + b"]" * 500_000), "nested deeper"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_refused_by_name(data, message, block_bytes, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    with pytest.raises(InputError, match=f"profile.json.*{message}"):
        read(data)


def test_events_with_impossible_times_are_left_out(warnings_heard):
    profile = read([node("a", "Relu", 1, 5), node("b", "Abs", 7, -3), node("c", "Abs", 1e30, 1), run(0, 20)])
    assert self_times(profile) == {"Relu": 5}
    assert "left out 2 event" in warnings_heard[0]


def test_the_limit_on_one_event(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    for module in (blocks, stream):
        monkeypatch.setattr(module, "MAX_EVENT_BYTES", 10_000)
    assert read(session([("a" * 9000, "Relu", 5)])).run_count == 1
    with pytest.raises(InputError, match="one event is over the limit of 64 MiB"):
        read(session([("a" * 11_000, "Relu", 5)]))


def test_the_limit_on_events_holds_over_all_files(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.json", EVENTS)
    assert read_profile(tmp_path, max_events=2 * len(EVENTS)).run_count == 8
    with pytest.raises(InputError, match="--max-events"):
        read_profile(tmp_path, max_events=2 * len(EVENTS) - 1)
