"""Self time, runs and the accounting of wall time."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError, read_profile
from perfutils.profiles.intervals import covered
from tests.profiles.traces import as_kineto, event, node, read, run, self_times, session, write

# A node is the pause before it, its own time before and after its children, and those children.
SMALL = st.integers(0, 3)
TREES = st.lists(
    st.recursive(
        st.tuples(SMALL, SMALL, SMALL, st.just([])),
        lambda inner: st.tuples(SMALL, st.integers(1, 3), SMALL, st.lists(inner, min_size=1, max_size=4)),
        max_leaves=15,
    ),
    min_size=1,
    max_size=4,
)


def lay_out(trees, now, tid, events, own):
    """Adds the nodes' events and their true self times. Returns when they end, and their total duration."""
    total = 0
    for pause, lead, tail, children in trees:
        start = now + pause
        now, inside = lay_out(children, start + lead, tid, events, own)
        now += tail
        name = f"n{len(events)}"
        events.append(node(name, "Loop" if children else "Add", start, now - start, tid))
        own[name] = now - start - inside
        total += now - start
    return now, total


@given(TREES, TREES, st.randoms(use_true_random=True))
def test_self_times_are_exact_and_add_up_to_the_outermost_spans(first, second, chance):
    events, own = [], {}
    ends, outermost = zip(lay_out(first, 0, 1, events, own), lay_out(second, 0, 2, events, own), strict=True)
    events.append(run(0, max(ends)))
    profile = read(chance.sample(events, len(events)))
    assert self_times(profile, "node") == own
    assert profile.nodes["self_us"].sum() == sum(outermost)
    busy = {tick for e in events[:-1] for tick in range(e["ts"], e["ts"] + e["dur"])}
    account = profile.runs.iloc[0]
    assert account["overlap_us"] == sum(outermost) - len(busy)
    assert account["gaps_us"] + account["outside_us"] == max(ends) - len(busy)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-5, 25), st.integers(0, 12))))
def test_covered_counts_each_moment_once(spans):
    group, start, dur = np.array(spans, np.int64).reshape(-1, 3).T
    moments = {(g, t) for g, s, d in spans for t in range(s, s + d) if 0 <= t < 20}
    counts = Counter(g for g, _ in moments)
    assert covered(group, start, start + dur, np.full(3, 20)).tolist() == [counts[g] for g in range(3)]


@pytest.mark.parametrize("step", [1, -1])
def test_on_equal_spans_the_control_flow_node_is_the_parent(step):
    nodes = [node("a", "Add", 5, 10), node("z", "If", 5, 10), node("m", "Loop", 5, 10)]
    assert self_times(read([*nodes[::step], run(0, 20)])) == {"Add": 10, "If": 0, "Loop": 0}


def test_rounding_may_end_a_child_a_microsecond_after_its_parent():
    profile = read([node("a", "Add", 8, 8), node("if", "If", 5, 10), run(0, 15)])
    assert self_times(profile) == {"Add": 8, "If": 2}


def test_concurrent_runs_keep_their_own_threads_nodes():
    events = [run(0, 100, tid=1), run(10, 50, tid=2), node("a", "Add", 20, 7, tid=1), node("a", "Add", 21, 9, tid=2)]
    pooled = node("b", "Mul", 70, 4, tid=3)
    assert read([*events, pooled], 0).runs["nodes_us"].tolist() == [11, 9]


def test_nodes_outside_every_run_are_left_out_with_a_warning(warnings_heard):
    assert self_times(read([node("a", "Add", 1, 5), run(0, 10), node("a", "Add", 50, 99)])) == {"Add": 5}
    assert "1 node event outside every run" in warnings_heard[0]


def test_nodes_with_no_run_are_one_run(warnings_heard):
    profile = read([node("a", "Add", 10, 5), node("a", "Add", 50, 6)])
    assert (profile.run_count, profile.runs["wall_us"][0], self_times(profile)) == (1, 46, {"Add": 11})
    assert warnings_heard == []


def test_old_files_have_fences_and_no_shapes():
    old = [event("Node", "a_fence_before", 1, 2, op_name="Add"), event("Node", "a_kernel_time", 3, 5, op_name="Add")]
    table = read([*old, run(0, 10)]).hotspots(["op", "input_type_shape"])
    assert table[["op", "input_type_shape", "self_us"]].to_numpy().tolist() == [["Add", "unknown", 5]]


def test_the_parts_of_a_run():
    profile = read(session([("a", "Add", 30), ("c", "MemcpyToHost", 12), ("b", "Add", 8)], gap=3, outside=20))
    parts = profile.runs.iloc[0][["wall_us", "nodes_us", "copies_us", "gaps_us", "outside_us", "overlap_us"]]
    assert parts.tolist() == [79, 38, 12, 9, 20, 0]
    assert profile.setup[["step", "dur_us"]].to_numpy().tolist() == [["session_initialization", 90]]


def test_several_files_are_the_runs_of_one_session(tmp_path):
    first = write(tmp_path / "z.json", session([("a", "Add", 100)], [("a", "Add", 1)]))
    second = write(tmp_path / "a.json", session([("b", "Mul", 2)], [("a", "Add", 4)]))
    profile = read_profile(first, second)
    assert profile.per_run()[["run", "op", "self_us"]].to_numpy().tolist() == [
        [1, "Add", 1],
        [2, "Mul", 2],
        [3, "Add", 4],
    ]


def test_a_folder_may_hold_other_files_but_a_named_file_must_be_a_profile(tmp_path, warnings_heard):
    write(tmp_path / "a.json", session([("a", "Add", 5)]))
    other = write(tmp_path / "notes.txt", b"hello")
    assert self_times(read_profile(tmp_path)) == {"Add": 5}
    assert "notes.txt" in warnings_heard[0]
    with pytest.raises(InputError, match=r"notes\.txt"):
        read_profile(tmp_path / "a.json", other)


def test_the_two_dialects_do_not_mix(tmp_path):
    write(tmp_path / "a.json", session([("a", "Add", 5)]))
    write(tmp_path / "b.json", as_kineto([event("cpu_op", "aten::add", 0, 5)]))
    with pytest.raises(InputError, match="mix"):
        read_profile(tmp_path)
