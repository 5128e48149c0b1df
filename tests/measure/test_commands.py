"""`measure` and `bisect` in real repositories."""

import json
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

from perfutils import read_runs
from perfutils.measure.checkouts import Checkouts, Revision

# It reports the time that its checkout states, with a little noise.
BENCH = """import random, sys
ms = float(open("ms").read()) * random.uniform(0.995, 1.005)
open(sys.argv[1], "w").write(f"model,latency_ms\\nnet,{ms}\\n")
"""
RUN = f"{sys.executable} -S bench.py {{output}}"
REAL = """import json, shutil, sys, time
import numpy as np, onnxruntime
options = onnxruntime.SessionOptions()
options.enable_profiling, options.intra_op_num_threads = True, 1
session, times = onnxruntime.InferenceSession("net.onnx", options), []
for _ in range(12):
    start = time.perf_counter()
    session.run(None, {"x": np.ones((1, 8, 64, 64), np.float32)})
    times.append(1000 * (time.perf_counter() - start))
json.dump([{"model": "net", "latency_ms": min(times)}], open(sys.argv[1], "w"))
shutil.move(session.end_profiling(), sys.argv[2])
"""


def git(repo, *words):
    author = ["-c", "user.name=perfutils", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *author, *words], cwd=repo, text=True).strip()


def make_repo(folder, steps):
    """A commit for each dict of files. Returns their hashes."""
    git(folder, "init", "-q", "-b", "main")
    for number, files in enumerate(steps):
        for name, content in files.items():
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        git(folder, "add", ".")
        git(folder, "commit", "-q", "--allow-empty", "-m", f"Step <b>{number}</b>")
    return git(folder, "rev-list", "--reverse", "HEAD").split()


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my repo")
    steps = [{"bench.py": BENCH, "ms": "10"}, {}, {}, {"ms": "broken"}, {"ms": "10"}, {"ms": "13"}, {}, {}]
    hashes = make_repo(folder, steps)
    (folder / "ms").write_text("20", encoding="utf-8")
    yield folder, hashes
    assert git(folder, "status", "--porcelain") == "M ms"
    assert len(git(folder, "worktree", "list").splitlines()) == 1


def test_a_slower_revision_fails_the_gate_and_is_stored_once(cli, repo, tmp_path):
    folder, hashes = repo
    flags = ["--repo", folder, "--run", RUN, "--output-dir", tmp_path / "out", "--store", tmp_path / "store"]
    flags += ["--setup", f"echo x >> {tmp_path}/set-ups", "--at", hashes[0], "main", "--fail-on-regression"]
    for more in ([], ["--resume"]):
        done = cli("measure", *flags, *more)
        assert done.returncode == 1, done.stderr
    (row,) = json.loads((tmp_path / "out" / "compare.json").read_bytes())["table"]
    assert (row["verdict"], row["change_pct"]) == ("regressed", pytest.approx(30, abs=1.5))
    assert (tmp_path / "set-ups").read_text(encoding="utf-8") == "x\nx\n"
    stored = read_runs(tmp_path / "store").sort_values("time")
    assert stored["commit"].tolist() == [hashes[at] for at in (0, 7, 7, 0, 0, 7)]


def test_the_working_tree_is_measured_as_it_is(cli, repo):
    done = cli("measure", "--repo", repo[0], "--run", RUN)
    assert (done.returncode, done.stdout[:15]) in ((0, "net latency: 20"), (0, "net latency: 19")), done.stderr


def test_with_no_output_the_wall_time_counts(cli, tmp_path):
    done = cli("measure", "--run", "sleep 0.2", "--rounds", 1, "--output-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    assert 200 <= read_runs(tmp_path / "measured" / "working-tree-0.parquet")["value"].item() < 20_000


def test_a_candidate_that_crashes_fails_and_a_baseline_that_does_is_an_error(cli, repo):
    folder, hashes = repo
    done = cli("measure", "--repo", folder, "--run", RUN, "--at", hashes[0], hashes[3], "--fail-on-regression")
    assert done.returncode == 1 and "could not convert" in done.stdout, done.stderr
    done = cli("measure", "--repo", folder, "--run", RUN, "--at", hashes[3], hashes[0])
    assert done.returncode == 2 and "could not convert" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--run", "true {output}"], "wrote nothing to {output}"),
        (["--run", "sleep 30", "--timeout", 0.1], "timed out after 0.1 s"),
        (["--run", "true", "--at", "nowhere"], "there is no commit nowhere"),
        (["--run", "true", "--fail-on-regression"], "a gate needs two revisions"),
    ],
)
def test_what_cannot_be_measured_is_refused(cli, repo, flags, message):
    done = cli("measure", "--repo", repo[0], *flags)
    assert done.returncode == 2 and message in done.stderr, done.stderr


def test_ctrl_c_leaves_no_worktree_and_no_process(repo, tmp_path):
    pid = tmp_path / "pid"
    run = f"setsid sleep 300 & echo $! > {pid}.new; mv {pid}.new {pid}; sleep 300"
    command = [sys.executable, "-m", "perfutils", "measure", "--repo", repo[0], "--at", "HEAD", "HEAD~1", "--run", run]
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as child:
        while not pid.exists() and child.poll() is None:
            time.sleep(0.05)
        daemon = psutil.Process(int(pid.read_text(encoding="utf-8")))
        child.send_signal(signal.SIGINT)
    assert not daemon.is_running() or daemon.status() == psutil.STATUS_ZOMBIE
    assert len(git(repo[0], "worktree", "list").splitlines()) == 1


def test_bisect_skips_what_is_broken_and_names_the_commit(cli, repo, tmp_path):
    folder, hashes = repo
    done = cli("bisect", "--repo", folder, "--good", hashes[0], "--bad", "main", "--run", RUN, "--output-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "bisect.json").read_bytes())
    assert (summary["commit"], summary["change_pct"]) == (hashes[5], pytest.approx(30, abs=1.5))
    assert "Step &lt;b&gt;5&lt;/b&gt;" in (tmp_path / "bisect.html").read_text(encoding="utf-8")
    steps = pd.read_excel(tmp_path / "bisect.xlsx", "Steps", engine="openpyxl")
    assert steps.loc[steps["outcome"] == "skipped", "commit"].tolist() == [hashes[3]]


def test_bisect_refuses_ends_that_are_alike_or_the_wrong_way_round(cli, repo):
    folder, hashes = repo
    for good, bad, message in ((0, 2, "do not clearly differ"), (7, 0, "must be an ancestor")):
        done = cli("bisect", "--repo", folder, "--good", hashes[good], "--bad", hashes[bad], "--run", RUN)
        assert done.returncode == 2 and message in done.stderr, done.stderr


def test_bisect_names_the_operator_on_real_timings(cli, tmp_path):
    from onnx import TensorProto, helper

    def model(mode):
        nodes = [helper.make_node("Relu", ["x"], ["r"]), helper.make_node("Resize", ["r", "", "s"], ["y"], mode=mode)]
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
        graph = helper.make_graph(nodes, "g", [x], [y], [helper.make_tensor("s", TensorProto.FLOAT, [4], [1, 1, 4, 4])])
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9).SerializeToString()

    hashes = make_repo(tmp_path, [{"bench.py": REAL, "net.onnx": model("nearest")}, {}, {"net.onnx": model("cubic")}])
    run = f"{sys.executable} bench.py {{output}} {{profile}}"
    done = cli("bisect", "--good", hashes[0], "--bad", "HEAD", "--run", run, "--output-dir", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "out" / "bisect.json").read_bytes())
    assert summary["commit"] == hashes[2] and "Resize leads" in summary["answer"]


def test_a_candidate_that_does_not_run_fails_every_benchmark(cli, tmp_path):
    make_repo(tmp_path, [{"result.csv": "model,latency_ms\na,10.5\nb,20.5\n"}, {"result.csv": ""}])
    flags = ["--at", "main~", "main", "--run", "grep . result.csv > {output}", "--fail-on-regression"]
    done = cli("measure", "--repo", tmp_path, *flags, "--output-dir", tmp_path / "out")
    assert done.returncode == 1 and "2 new failures: a; b" in done.stdout + done.stderr, done.stderr
    assert "decoded" not in done.stderr


def test_a_revision_is_accepted_by_any_of_its_names(cli, repo):
    flags = ["--at", repo[1][0], "main", "--run", RUN, "--fail-on-regression", "--accept", "main"]
    assert cli("measure", "--repo", repo[0], *flags).returncode == 0


def test_a_checkout_that_fails_on_a_full_disk_is_no_fault_of_the_input(repo, monkeypatch):
    checkouts = Checkouts(repo[0])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(OSError, match="No space left"):
        checkouts.folder(Revision("0" * 40))
    checkouts.close()
