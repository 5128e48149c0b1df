import pytest

from tests.profiles.traces import session, write


def test_the_slower_operator_comes_first(run_report, tmp_path):
    old = [[("a", "<b>x</b>", 1000 + n), ("b", "Add", 500), ("gone", "Cast", 50)] for n in range(8)]
    new = [[("a", "<b>x</b>", 1600 + n), ("b", "Add", 501)] for n in range(8)]
    report = run_report(
        "profile-diff", write(tmp_path / "a.json", session(*old)), write(tmp_path / "b.json", session(*new))
    )
    assert report.returncode == 0
    assert report.sheet("Operators").iloc[:, :5].to_dict("list") == {
        "op": ["<b>x</b>", "Cast", "Add"],
        "baseline_us": pytest.approx([1004, 50, 500]),
        "candidate_us": pytest.approx([1604, 0, 501]),
        "change_us": pytest.approx([600, -50, 1]),
        "verdict": ["regressed", "improved", "equivalent"],
    }
    assert report.summary["answer"].startswith("The candidate is slower")
    assert report.summary["findings"][0]["headline"].startswith("<b>x</b> takes 600 µs more")
    assert "<b>x</b>" not in report.html
