"""The gates as a CI job meets them: with a policy file and a git repository."""

import subprocess

import pandas as pd
import pytest

from perfutils import InputError, read_policy, read_runs, stats
from perfutils.report import findings
from perfutils.stats.gate import failing
from tests.stats.histories import START, levels, rows, table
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
        ("[[rule]]\ntolerence_pct = 5", "unknown key, tolerence_pct"),
        ('fail_on = ["absent"]', "absent"),
        ('[[rule]]\nbudget = "30"', "budget"),
        ('[[accept]]\ncommit = "abc"', "reason"),
        ("[[rule", "is not a policy"),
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
