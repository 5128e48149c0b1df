"""The gates as a CI job meets them: with a policy file and a git repository."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from perfutils import InputError, read_policy, read_runs, read_sides, stats
from perfutils.report import findings
from perfutils.stats.gate import failing
from tests.stats.histories import START, analyse, levels, rows, table
from tests.stats.made_up import series, together

STEP, FLAT = levels((30, 100), (10, 104), sd=0.003), levels((40, 100), sd=0.003)


def gate(frames, text="", tmp_path=None, **flags):
    if text:
        (tmp_path / "policy.toml").write_text(text)
    policy = read_policy(text and tmp_path / "policy.toml", **flags)
    history = stats.fit_levels(stats.order_history(table(*frames), policy=policy))
    found, listed = (
        (stats.list_changes(history), stats.list_drifts(history), stats.list_outages(history)),
        stats.list_series(history),
    )
    checks = stats.history_checks(listed, *stats.judge_alerts(listed, *found, policy=policy))
    return findings.gate_verdict(checks, failing(checks, policy.fail_on))


@pytest.mark.parametrize(
    ("text", "flags", "passed", "words"),
    [
        ("", {}, False, "1 regression: bert, by commit c30."),
        ('[[rule]]\nbenchmark = "BE*"\ntolerance_pct = 5', {}, True, "2 series checked"),
        ('[[rule]]\ntolerance_pct = 5\n[[rule]]\nmetric = "latency"\ntolerance_pct = 3', {}, False, "bert"),
        ("[[rule]]\ntolerance_pct = 5", {"tolerance_pct": 2}, False, "bert"),
        ('[[rule]]\nbenchmark = "bert"\ngate = false', {}, True, "1 not gated"),
        ('[[rule]]\nbetter = "higher"', {}, True, "2 series checked"),
        ("[[rule]]\ntolerance_pct = 5\nbudget = 102", {}, False, "1 over-budget series: bert"),
        ('[[accept]]\ncommit = "c30"\nreason = "Meant."', {}, True, "1 accepted"),
        ('[[accept]]\ncommit = "c30"\nbenchmark = "net"\nreason = "Meant."', {}, False, "bert"),
    ],
)
def test_a_policy(text, flags, passed, words, tmp_path, warnings_heard):
    verdict = gate([rows(STEP, "bert"), rows(FLAT)], text, tmp_path, **flags)
    assert verdict[0] == passed
    assert words in verdict[1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[rule]]\ntolerence_pct = 5", "unknown key tolerence_pct"),
        ('fail_on = ["absent"]', "absent"),
        ('[[rule]]\nbudget = "30"', "budget"),
        ('[[accept]]\ncommit = "abc"', "reason"),
        ("[[rule", "not valid TOML"),
    ],
)
def test_a_bad_policy_is_refused(text, words, tmp_path):
    with pytest.raises(InputError, match=words):
        gate([rows(FLAT)], text, tmp_path)


def test_a_rule_that_matches_nothing_is_a_warning(tmp_path, warnings_heard):
    gate([rows(FLAT)], '[[rule]]\nbenchmark = "nt"\ngate = false', tmp_path)
    assert 'benchmark = "nt" matches no series' in warnings_heard[0]


@pytest.mark.parametrize(
    ("other", "kind"), [(rows(FLAT[:39], "gone"), "missing"), (rows(FLAT, "new")[37:], "unchecked")]
)
def test_what_was_not_checked_is_counted_and_can_fail(other, kind):
    passed, reason = gate([rows(FLAT), other])
    assert passed and "1 series checked. 1 series could not be checked" in reason
    assert not gate([rows(FLAT), other], fail_on=kind)[0]


def test_a_young_history_says_that_nothing_was_checked():
    assert gate([rows(FLAT[:3])])[1].startswith("Nothing could be checked yet.")


@pytest.mark.parametrize("branches", [("main", "origin/main"), ("master", "main"), ("trunk", "main")])
def test_a_history_goes_on_under_another_name_of_its_branch(branches):
    frame = table(rows(STEP, branch=[branches[0]] * 30 + [branches[1]] * 10), rows([9], branch="topic", run="x"))
    assert len(read_runs(frame, one_branch=True)) == 40


@pytest.mark.parametrize("name", ["compare", "regressions"])
@pytest.mark.parametrize(("change", "status"), [(1.015, 0), (1.025, 1)])
def test_the_tolerance_is_2_percent_by_default(name, change, status, cli, tmp_path):
    values = levels((20, 100), (10, 100 * change), sd=0.0005)
    for file, frame in {"all": rows(values), "old": rows(values)[10:20], "new": rows(values)[20:]}.items():
        frame.to_csv(tmp_path / f"{file}.csv", index=False)
    files = ["old.csv", "new.csv"] if name == "compare" else ["all.csv"]
    assert cli(name, *files, "--fail-on-regression", cwd=tmp_path).returncode == status


def test_a_candidate_with_nothing_measured_cannot_pass():
    runs = stats.pair_runs(*(together(series(["crash"])) for _ in "ab"))
    with pytest.raises(InputError, match="no measured value"):
        stats.require_values(runs, "the candidate")


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    """A repository whose clock ran backwards, and its 36 commits."""
    folder = tmp_path_factory.mktemp("repo")

    def git(*words, **env):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        command = ["env", *(f"{name}={value}" for name, value in env.items()), "git", "-C", folder, *who, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    git("init", "-b", "main")
    git("remote", "add", "origin", "https://user:secret@github.com/example/project.git")
    for number in range(36):
        git(
            "commit",
            "--allow-empty",
            "-m",
            f"Step <{number}>",
            GIT_COMMITTER_DATE=f"{START - pd.Timedelta(days=number)}",
        )
    return folder, git("rev-list", "--reverse", "HEAD").split()


def test_git_orders_the_history_and_knows_the_unmeasured_commits(repo, run_report, tmp_path):
    folder, commits = repo
    days = pd.to_timedelta(range(12), "D")
    rows(levels((8, 100), (4, 150)), commit=commits[2::3], time=START - days).to_csv(tmp_path / "h.csv", index=False)
    flags = tmp_path / "h.csv", "--repo", folder, "--fail-on-regression"
    report = run_report("regressions", *flags)
    assert report.returncode == 1
    assert "in these 3 commits" in report.summary["answer"]
    assert report.sheet("Changes")["suspects"].tolist() == [" ".join(commits[24:27])]
    assert f"perfutils bisect --good {commits[23][:8]}" in report.summary["findings"][0]["next_step"]
    assert f'href="https://github.com/example/project/compare/{commits[23]}...{commits[26]}"' in report.html
    assert "secret" not in report.html
    assert run_report("regressions", *flags, "--accept", commits[24][:7]).returncode == 0


def test_ingest_takes_its_labels_from_the_repository(repo, cli, tmp_path):
    (tmp_path / "r.csv").write_text("model,latency_ms\nnet,5\n")
    assert cli("ingest", "r.csv", "--store", "s", "--repo", repo[0], cwd=tmp_path).returncode == 0
    stored = read_runs(tmp_path / "s").loc[0, ["commit", "branch", "commit_time"]].tolist()
    assert stored == [repo[1][-1], "main", START - pd.Timedelta(days=35)]


def test_a_much_larger_slowdown_on_a_noisy_level_is_a_change_of_its_own():
    quiet, noisy = levels((16, 0.8)), [3.26, 4.67, 2.16, 2.89, 2, 2.72, 5.15, 5.01, 2.1, 2.05]
    found = analyse(rows([*quiet, *noisy, 14.6, 13.4, 15.7]), accept="c16")
    assert found.changes[["commit_after", "gate"]].to_numpy().tolist() == [["c26", "fail"], ["c16", "accepted"]]
    assert found.series["latest"].item() == pytest.approx(14.6, rel=0.02) and found.drifts.empty


@pytest.mark.parametrize("between", [(1, 12), (2, 20)])
def test_accepting_a_commit_does_not_accept_a_larger_slowdown_just_after_it(between):
    history, arrival = rows(levels((20, 10), between, (8, 40), sd=0.005)), f"c{20 + between[0]}"
    found = analyse(history, accept="c20")
    advice = findings.regressions.regressions(found.changes, found.causes)[0].next_step
    assert not found.passed and advice.endswith(f"{arrival}.")
    assert analyse(history, accept=advice.rstrip(".").partition("--accept ")[2].split()).passed


def test_accepting_a_small_step_does_not_accept_a_large_one_just_before_it():
    history = rows(levels((34, 100), (2, 150), (12, 165)), reruns=2)
    assert not analyse(history, accept="c18").passed and analyse(history, accept=["c17", "c18"]).passed


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("runs", [37, 38, 39, 41])
def test_accepting_the_first_stair_does_not_accept_the_staircase(seed, runs, warnings_heard):
    values = levels((25, 100), (4, 106), (4, 112), (4, 119), (4, 126), seed=seed)[:runs]
    assert not analyse(rows(values), accept="c25").passed


@pytest.mark.parametrize("seed", range(4))
def test_slowdowns_that_are_all_reverted_have_recovered(seed):
    found = analyse(rows(levels((20, 100), (4, 120), (4, 150), (4, 120), (3, 100), seed=seed)))
    assert found.passed and found.series["latest"].item() == pytest.approx(100, abs=2)


def test_a_fix_to_within_the_tolerance_is_a_recovery():
    found = analyse(rows(levels((60, 100), (15, 115), (30, 108), sd=0.003), reruns=3), min_change_pct=10)
    assert found.changes["gate"].tolist() == ["recovered"]


@pytest.mark.parametrize("seed", range(4))
def test_earlier_bursts_do_not_hide_a_slowdown_that_outlasts_them(seed):
    bursts = [(10, 100), (3, 130), (5, 100), (3, 130), (5, 100), (2, 130), (5, 100)]
    change = analyse(rows(levels(*bursts, (8, 120), seed=seed))).changes.iloc[0]
    assert (change["commit_after"], change["verdict"]) == ("c33", "regressed")


def test_a_regression_that_is_reverted_and_lands_again_is_blamed_on_its_second_landing():
    changes = analyse(rows(levels((15, 10), (6, 20), (3, 10), (3, 20), sd=0.005))).changes
    assert changes[["commit_after", "gate"]].to_numpy().tolist()[:2] == [["c24", "fail"], ["c15", "recovered"]]
    assert changes["change_pct"][0] == pytest.approx(100, abs=3)


def test_a_doubling_beyond_all_before_fails_the_gate_whatever_came_before_and_was_accepted():
    """One-off levels before it are spikes as large as itself, and may leave it undecided. It is never excused."""
    rng, gates = np.random.default_rng(1), []
    for _ in range(60):
        reruns, heights, lengths = rng.integers(1, 4), [1.0], [rng.integers(8, 25)]
        for _ in range(rng.integers(4)):
            heights.append(rng.choice([1, heights[-1] * rng.choice([1.2, 2, 4])]))
            lengths.append(rng.integers(1, 8))
        accept = [f"c{start}" for start in np.cumsum(lengths)[:-1]]
        heights, lengths = [*heights, 2 * max(heights)], [*lengths, rng.integers(3, 6)]
        noise = np.repeat(rng.choice([0.005, 0.02], len(heights)), reruns * np.array(lengths))
        values = np.repeat(heights, reruns * np.array(lengths)) * np.exp(rng.normal(0, noise))
        found = analyse(rows(10 * values, reruns=reruns), accept=accept)
        gates.append(found.changes["gate"][0] if found.passed else "fail")
    assert set(gates) <= {"fail", "weak"} and gates.count("fail") >= 58


def test_the_level_after_a_small_first_step_is_that_of_its_own_runs():
    found = analyse(rows([*levels((18, 10), sd=0.02), 11.9, 11.9, 23.8, 23.9, 24.0]))
    assert found.series["latest"].item() == pytest.approx(23.9, abs=0.1)


@pytest.mark.parametrize(("names", "passed"), [(("a", "c"), False), (("o", "n"), False), (("old", "new"), True)])
def test_another_benchmark_does_not_stand_in_for_a_missing_one(names, passed, tmp_path):
    """Names that only come from the files' own are no other benchmark."""
    for file, name in zip(("old", "new"), names, strict=True):
        pd.DataFrame({"model": name, "latency_ms": FLAT[:5]}).to_csv(tmp_path / f"{file}.csv", index=False)
    runs, policy = (
        stats.pair_runs(*read_sides(tmp_path / "old.csv", tmp_path / "new.csv")),
        read_policy(fail_on="missing"),
    )
    checks = stats.compare_checks(stats.compare_runs(runs), stats.compare_failures(runs), policy=policy)
    assert failing(checks, policy.fail_on).empty == passed


def test_failing_more_often_is_undecided_and_said_with_its_counts():
    runs = stats.pair_runs(series([*FLAT[:4], "OOM"]), series([FLAT[0], *["OOM"] * 4]))
    failures = stats.compare_failures(runs)
    assert (
        "fails more often"
        in failing(stats.compare_checks(stats.compare_runs(runs), failures), ["inconclusive"])["detail"].sum()
    )
    assert (
        findings.compare.failed_runs(failures)[0].headline
        == "net fails in 4 of 5 runs, against 1 of 5 in the baseline."
    )


def test_an_accepted_regression_gets_no_red_banner():
    runs = stats.pair_runs(series(FLAT[:5], commit="aaa"), series(2 * FLAT[:5], commit="bbb"))
    comparison, failures = stats.compare_runs(runs), stats.compare_failures(runs)
    checks = [stats.compare_checks(comparison, failures, policy=read_policy(accept=name)) for name in (None, "bbb")]
    assert [findings.compare.banner(comparison, one)[0] for one in checks] == ["problem", "warning"]


def test_the_findings_that_are_only_counted_keep_their_severity():
    found = analyse(*(rows(levels((20 + 2 * n, 10), (18 - 2 * n, 20), seed=n), f"b{n}") for n in range(7)))
    last = findings.regressions.regressions(found.changes, found.causes)[-1]
    assert (last.severity, last.headline) == ("problem", "2 more regressions.")


def test_the_dashboard_shows_what_is_over_its_budget(run_report, tmp_path):
    table(rows(FLAT)).to_csv(tmp_path / "history.csv", index=False)
    (tmp_path / "policy.toml").write_text("[[rule]]\nbudget = 90", encoding="utf-8")
    report = run_report("dashboard", tmp_path / "history.csv", "--policy", tmp_path / "policy.toml")
    assert report.summary["verdict"]["severity"] == "problem"
    assert report.sheet("Over budget")["series"].tolist() == ["net"]
    assert report.summary["figures"]["Failing the gate"] == "1"


@pytest.mark.parametrize(
    "command", ["dashboard sample:commits", "regressions sample:commits", "compare sample:before sample:after"]
)
def test_the_sheet_that_has_the_other_budgets_is_there_without_a_gate(command, run_report, tmp_path):
    (tmp_path / "policy.toml").write_text("[[rule]]\nbudget = 0.001", encoding="utf-8")
    report = run_report(*command.split(), "--policy", tmp_path / "policy.toml")
    (rest,) = [one for one in report.summary["findings"] if "more over-budget" in one["headline"]]
    sheet = report.sheet(rest["detail"].removeprefix("Sheet ").removesuffix(" has them all."))
    assert (sheet["outcome"] == "over budget").sum() == 5 + int(rest["headline"].split()[0])


def test_the_dashboard_of_a_history_that_only_improved_has_nothing_open(run_report, tmp_path):
    table(rows(levels((20, 10), (20, 7)))).to_csv(tmp_path / "history.csv", index=False)
    assert run_report("dashboard", tmp_path / "history.csv").summary["figures"]["Open regressions"] == "0"
