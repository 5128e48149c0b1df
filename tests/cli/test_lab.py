"""An analyst's day in a real JupyterLab: Run All, change a parameter, add a cell, and run the copy as a report."""

import json
import os
import re
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab that `perfutils lab` serves on loopback, from `tmp_path`."""
    settings = tmp_path / ".jupyter"
    settings.mkdir()
    offline = {
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "expose_app_in_browser": True,
    }
    config = {"ServerApp": {"ip": "127.0.0.1"}, "LabApp": {**offline, "extension_manager": "readonly"}}
    (settings / "jupyter_lab_config.json").write_text(json.dumps(config), encoding="utf-8")
    private = dict.fromkeys(
        ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"], str(settings)
    )
    with (settings / "log").open("wb") as log:
        command = [sys.executable, "-m", "perfutils", "lab", str(tmp_path), "--no-browser", "--port", "0"]
        server = psutil.Popen(command, env={**os.environ, **private}, stdout=log, stderr=subprocess.STDOUT)
    try:
        pattern = rb"(http://127\.0\.0\.1:[1-9]\d+)/\S*\?token=(\w+)"
        while not (found := re.search(pattern, (settings / "log").read_bytes())):
            assert server.poll() is None, (settings / "log").read_bytes()
            time.sleep(0.2)
        yield lambda name: f"{found[1].decode()}/lab/tree/notebooks/{name}.ipynb?reset&token={found[2].decode()}"
    finally:
        for process in [server, *server.children(recursive=True)]:
            process.kill()
        server.wait()


def test_edit_a_notebook_in_jupyterlab_and_run_the_copy(lab, browser, cli, tmp_path):
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(120_000)
    page.goto(lab("stability"))
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'")
    own_cell = 'report.table(runs.groupby("backend")["value"].count().rename("runs"), "Mine")'
    page.evaluate(
        """(source) => {
            const book = jupyterapp.shell.currentWidget.content.model.sharedModel;
            const parameters = book.cells.find((cell) => cell.getMetadata("tags")?.includes("parameters"));
            parameters.setSource(parameters.getSource().replace(/(backends: .*?) = None/, '$1 = ["cpu_int8"]'));
            book.insertCell(book.cells.length - 1, { cell_type: "code", source });
        }""",
        own_cell,
    )
    for command in ("notebook:run-all-cells", "docmanager:save"):
        page.evaluate("(command) => jupyterapp.commands.execute(command).then(() => null)", command)
    page.close()

    (workbook,) = tmp_path.glob("reports/*-stability/stability.xlsx")
    copy = (tmp_path / "notebooks/stability.ipynb").rename(tmp_path / "mine.ipynb")
    done = cli("run", copy, "--output-dir", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    in_lab, headless = (
        pd.read_excel(path, "Mine", engine="openpyxl") for path in (workbook, tmp_path / "out/mine.xlsx")
    )
    assert in_lab["backend"].tolist() == ["cpu_int8"]
    pd.testing.assert_frame_equal(in_lab, headless)


def test_change_the_method_by_editing_only_cells(lab, browser, tmp_path):
    """The run's statistic, the score's weights, the significance level, and the list of findings."""
    noise = np.random.default_rng(0).standard_normal((2, 12))
    rows = [
        {"model": "net", "pool": pool, "run": f"{pool}{run}", "latency_ms": 10 + spread * noise[side, run] + extra}
        for side, (pool, spread) in enumerate({"private": 1.0, "public": 5.0}.items())
        for run in range(12)
        for extra in (20, 20, 50)
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "runs.csv", index=False)
    edits = {
        '"sample:history"': json.dumps(str(tmp_path / "runs.csv")),
        'statistic = "median"': 'statistic = "mean"',
        "0.5 * (100 - 10": "1.0 * (100 - 10",
        "0.25 * (100 - 50": "0.0 * (100 - 50",
        "0.25 * (100 - 100": "0.0 * (100 - 100",
        "alpha = 0.05": "alpha = 1e-12",
        "findings.stability.too_noisy(primary, target_pct=target_pct, problem_ratio=4, affordable_runs=30),": (
            '[__import__("perfutils.report").report.Finding("good", "Mine.")],'
        ),
    }
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(120_000)
    page.goto(lab("stability"))
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'")

    def run_all(folder, edits):
        page.evaluate(
            """(edits) => jupyterapp.shell.currentWidget.content.model.sharedModel.cells.forEach((cell) => {
                for (const old in edits) cell.setSource(cell.getSource().replace(old, edits[old]));
            })""",
            edits,
        )
        page.evaluate("() => jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
        return json.loads(sorted(folder.glob("*-stability/stability.json"))[-1].read_bytes())

    before = run_all(
        tmp_path / "reports", dict(list(edits.items())[:1]) | {"target_pct: float = 5": "target_pct: float = 1"}
    )
    after = run_all(tmp_path / "reports", edits)
    page.close()
    old, new = (next(row for row in summary["table"] if row["pool"] == "private") for summary in (before, after))
    assert (old["mean"], new["mean"]) == pytest.approx((30 + noise[0].mean(), 40 + noise[0].mean()))
    assert new["score"] == pytest.approx(100 - 1000 * noise[0].std(ddof=1) / new["mean"], abs=0.1)
    assert "is steadier" in before["answer"] and "is steadier" not in after["answer"]
    was, now = (" ".join(finding["headline"] for finding in summary["findings"]) for summary in (before, after))
    assert "too noisy" in was and "too noisy" not in now and "Mine." in now
