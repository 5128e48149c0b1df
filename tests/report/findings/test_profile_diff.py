"""Each finding about two profiles, where it must fire and where it must not."""

from perfutils.profiles import ProfileDiff
from perfutils.report import findings
from perfutils.report.findings import profile_diff as changes
from tests.profiles.traces import CUDA, noisy, read, session


def steady(old, new):
    return ProfileDiff(read(session(*[old] * 5)), read(session(*[new] * 5)))


def test_two_sessions_alike_have_no_findings():
    diff = ProfileDiff(noisy(0), noisy(1))
    assert findings.profile_diff_findings(diff) == []
    assert "equally fast" in findings.profile_diff_answer(diff)
    assert "No operator's self time clearly changed" in findings.profile_diff_answer(diff)


def test_changed_operators():
    diff = steady([("a", "Conv", 100), ("b", "Add", 96)], [("a", "Conv", 300), ("b", "Add", 46)])
    slower, faster = changes.changed_operators(diff)
    assert (slower.severity, slower.headline) == ("problem", "Conv takes 200 µs more self time a run (+200%).")
    assert "in the same 1 call. Its largest change is +200 µs, in a." in slower.detail
    assert (faster.severity, faster.headline) == ("good", "Add takes 50 µs less self time a run (-52%).")
    answer = findings.profile_diff_answer(diff)
    assert answer.startswith("The candidate is slower: from 200 µs to 350 µs a run (+75%")
    assert answer.endswith("More time goes to Conv (+200 µs). Less time goes to Add (-50 µs).")


def test_a_changed_graph():
    fused, apart = [("g", "Gelu", 10)], [("e", "Erf", 20), ("m", "Mul", 5), ("m1", "Mul", 6)]
    (found,) = changes.changed_graph(steady(fused, apart))
    assert found.headline == "The graph changed: 3 nodes added and 1 removed, for +21 µs a run in all."
    assert (found.severity, "1 Erf (20 µs) and 2 Mul (11 µs)" in found.detail) == ("warning", True)
    assert changes.changed_graph(steady(apart, fused))[0].severity == "info"
    assert findings.profile_diff_figures(steady(fused, apart))["Nodes"] == "1 → 3"


def test_moved_nodes():
    on_gpu, on_cpu = [("a", "Resize", 5, {"provider": CUDA})], [("a", "Resize", 50)]
    (found,) = changes.moved_nodes(steady(on_gpu, on_cpu))
    assert (found.severity, found.headline) == ("warning", "1 node moved from CUDA to CPU.")
    assert changes.moved_nodes(steady(on_cpu, on_gpu))[0].severity == "info"
    assert changes.changed_operators(steady(on_cpu, on_gpu)) == []


def test_the_answer_names_a_change_between_the_nodes():
    old, new = (read(session(*[[("a", "Add", 100)]] * 5, gap=gap)) for gap in (10, 90))
    assert findings.profile_diff_answer(ProfileDiff(old, new)).endswith("around the nodes changed by +80 µs.")


def test_different_shapes():
    diff = ProfileDiff(noisy(0), noisy(1, lengths=(2,)))
    (found,) = changes.different_shapes(diff)
    assert found.severity == "warning"
    assert "float(1) in the baseline and float(2) in the candidate" in found.detail
    assert "not the same work" in findings.profile_diff_answer(diff)


def test_unconfirmed_changes():
    assert "only 1 run" in changes.unconfirmed_changes(ProfileDiff(noisy(0, runs=2), noisy(1)))[0].headline
    diff = ProfileDiff(noisy(0), noisy(1, speed=1.25, drift=0.05))
    together, unconfirmed = changes.unconfirmed_changes(diff)
    assert "moved together, by +2" in together.headline
    assert unconfirmed.headline.startswith("MatMul (+2")
    assert changes.changed_operators(diff) == []
