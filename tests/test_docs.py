"""The manual's commands run, its links lead somewhere, and its GitHub Actions example does what it says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import yaml

from perfutils import open_store, samples
from tests.formats import tool_output
from tests.services import hud_server

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WORKFLOW = ROOT / "docs" / "examples" / "performance.yml"
REFERENCE = {"architecture", "migrating", "performance"}
BREAK = "END-OF-EXAMPLE"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def examples(page):
    """The language, code and expected output of each block that runs. The output is the fence that follows, if any."""
    pattern = r"^```(sh|python)\n(.*?)^```\n(?:\s*^```output\n(.*?)^```)?"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def bash(need):
    program = need(shutil.which("bash"), "bash is not installed")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(script, folder, **variables):
        command = [program, "-e", "-o", "pipefail", "-c", script]
        env = {**os.environ, "PATH": path, **variables}
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=900)

    return run


def unmet(expected, printed):
    """The first line of an `output` fence that is not printed after those before it. `...` stands for any text."""
    rest = " ".join(printed.split())
    for line in expected.splitlines():
        found = re.search(".*?".join(re.escape(" ".join(part.split())) for part in line.split("...")), rest)
        if not found:
            return line
        rest = rest[found.end() :]
    return None


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_commands_and_python_run_in_an_empty_folder_and_print_what_it_says(page, bash, tmp_path):
    """The commands share one shell, and then the Python blocks share one interpreter."""
    shell, python = ([one for one in examples(page) if one[0] == language] for language in ("sh", "python"))
    (tmp_path / ".example.py").write_text("".join(f"{code}print('{BREAK}')\n" for _, code, _ in python), "utf-8")
    script = "".join(f"{code}echo {BREAK}\n" for _, code, _ in shell)
    done = bash(f"exec 2>&1\n{script}python -u .example.py", tmp_path)
    assert done.returncode == 0, done.stdout
    for (_, code, expected), printed in zip(shell + python, done.stdout.split(BREAK)[:-1], strict=True):
        assert unmet(expected, printed) is None, f"{code}printed:\n{printed}"
    assert len(blocks(page, "output")) == sum(bool(expected) for *_, expected in shell + python)


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if page.stem not in REFERENCE], ids=lambda page: page.name)
def test_a_page_about_a_task_opens_with_an_example_and_its_result(page):
    opening = page.read_text(encoding="utf-8").partition("\n## ")[0]
    assert re.findall(r"^```(\w+)", opening, re.MULTILINE)[:2] in (["sh", "output"], ["python", "output"])


def test_a_wrong_figure_or_order_in_an_output_fence_is_seen():
    printed = "net is  12% slower\nthan main.\nGate FAILED."
    assert unmet("net is ... slower than main.\nGate FAILED.", printed) is None
    assert unmet("net is 13% slower", printed) == "net is 13% slower"
    assert unmet("Gate FAILED.\nnet is", printed) == "net is"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        if not path.exists() or (anchor and anchor not in anchors):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_actionlint_accepts_the_workflow(need):
    newer = ["-ignore", 'unexpected key "queue"']  # GitHub has had it since May 2026.
    done = subprocess.run(
        [need(shutil.which("actionlint"), "actionlint is not installed"), *newer, WORKFLOW], capture_output=True
    )
    assert done.returncode == 0, done.stdout


def write_model(path, layers):
    nodes = [onnx.helper.make_node("MatMul", [f"x{n}", "w"], [f"x{n + 1}"]) for n in range(layers)]
    ends = [[onnx.helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [64, 128])] for n in (0, layers)]
    weights = onnx.numpy_helper.from_array(np.eye(128, dtype=np.float32), "w")
    graph = onnx.helper.make_graph(nodes, "chain", *ends, [weights])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)], ir_version=9), path)


def test_the_workflow_keeps_history_and_stops_a_slower_pull_request(bash, tmp_path):
    workflow = yaml.safe_load(WORKFLOW.read_text(encoding="utf-8"))
    start, fetch, push = blocks(ROOT / "docs" / "ci.md", "bash")
    clone, summary = tmp_path / "clone", tmp_path / "summary.txt"
    bash("git init -q --bare origin && git clone -q origin clone && mkdir clone/models", tmp_path)
    variables = workflow["env"] | {"GITHUB_STEP_SUMMARY": str(summary), "PERFUTILS_STORE": "history/store"}
    variables["BENCHMARK"] += " --threads 1 --no-profile -r benchmark"
    variables |= {f"GIT_{role}_{part}": "CI" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}

    def run(*scripts):
        return [bash(script, clone, **variables).returncode for script in scripts]

    def commit(layers):
        write_model(clone / "models/chain.onnx", layers)
        return bash("git add models && git commit -qm change && git rev-parse HEAD", clone, **variables).stdout.strip()

    def steps(job):
        """Those after the install."""
        return [step["run"] for step in workflow["jobs"][job]["steps"] if "run" in step][1:]

    base, (measure, *reports) = commit(layers=1), steps("history")
    assert run(fetch) != [0]
    assert run(start, fetch, measure, push, *reports) == [0] * 7
    assert "Gate passed" in summary.read_text(encoding="utf-8") and (clone / "site/index.html").exists()
    bash("git clone -q -b perf-history origin later", tmp_path)
    stored = open_store(tmp_path / "later/store").runs(metric="latency")
    assert stored[["commit", "branch"]].to_numpy().tolist() == [[base, "main"]] * 3

    commit(layers=30)
    measure, fill = steps("pull-request")
    assert run(f"{measure} --metric latency", fill) == [1, 0]
    assert re.search("Gate failed.*chain.* regressed", summary.read_text(encoding="utf-8"), re.DOTALL)


def test_every_old_command_line_works(bash, tmp_path):
    """In the table's order, so that `post` reads the folder that `bench` wrote."""
    text = (ROOT / "docs" / "migrating.md").read_text(encoding="utf-8")
    lines = re.findall(r"\| `(perfutils .*)` \|$", text, re.MULTILINE)
    shutil.copy(samples.find("sample:profile"), tmp_path / "profile.json")
    for pool, runs in pd.read_csv(samples.find("sample:history")).groupby("pool"):
        runs.to_excel(tmp_path / f"{pool}.xlsx", index=False, engine="openpyxl")
    write_model(tmp_path / "chain.onnx", layers=1)
    models = [{"model_name": "chain", "working_directory": ".", "model_path": "chain.onnx"}]
    inputs = {
        "model_list.json": json.dumps(models),
        "data.csv": "Model,Latency\nchain,1.5\n",
        "phone.log": tool_output.GENAI,
        "results/a.json": json.dumps(tool_output.google(tool_output.entry("BM_Add", 2.0))),
    }
    (tmp_path / "results").mkdir()
    for name, content in inputs.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    with hud_server.serving([hud_server.table()]) as hud:
        stand_ins = {"fetch": f" --base-url {hud.url}", "post": " --dry-run"}
        for line in lines:
            done = bash(line.replace(" URL ", f" {hud.url} ") + stand_ins.get(line.split()[1], ""), tmp_path)
            assert done.returncode == 0, (line, done.stderr)
    assert len(lines) == 8
    written = ["out_cpu_kernel_times.csv", "out/stability.xlsx", "out/private/table1.csv", "out.json"]
    assert [name for name in written if not (tmp_path / name).exists()] == []
