"""A report in an editor, where cells run again and out of order."""

import json
import re

import openpyxl
import pytest
from jupyter_client.manager import start_new_kernel

from tests.notebook_files import write_notebook

START = "from perfutils import notes\nfrom perfutils.report import Finding, Report\nreport = Report('r', output_dir)"
JUDGE = """
import pandas as pd
report.answer(f"The limit is {limit}.")
if limit < 5:
    notes.warn("It is tight.")
    report.findings(Finding("problem", "Too slow."))
    report.gate(False, "Too slow.")
    report.table(pd.DataFrame({"ms": [9]}), "Slow", main=True)
else:
    notes.warn("It is loose.")
"""


@pytest.fixture
def run_cell():
    manager, client = start_new_kernel()

    def run(cell_id, code):
        message = client.session.msg("execute_request", {"code": code, "silent": False}, metadata={"cellId": cell_id})
        client.shell_channel.send(message)
        while (reply := client.get_shell_msg(timeout=120))["msg_type"] != "execute_reply":
            pass
        assert reply["content"]["status"] == "ok", reply["content"]

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_cell_that_runs_again_replaces_its_own_part(run_cell, tmp_path):
    def saved(limit, **cells):
        run_cell("parameters", f"limit: int = {limit}\noutput_dir: str = {str(tmp_path)!r}")
        for cell_id, code in (cells | {"judge": JUDGE, "save": "report.save()"}).items():
            run_cell(cell_id, code)
        summary = json.loads((tmp_path / "r.json").read_bytes())
        return summary | {"findings": [finding["headline"] for finding in summary["findings"]]}

    first = saved(2, start=START, other="report.findings(Finding('info', 'Other.'))")
    assert (first["gate"]["passed"], first["findings"], first["table"]) == (False, ["Too slow.", "Other."], [{"ms": 9}])
    again = saved(200)
    assert (again["gate"], again["findings"], again["table"]) == (None, ["Other."], [])
    assert (again["answer"], again["warnings"]) == ("The limit is 200.", ["It is loose."])
    assert again["parameters"] == {"limit": 200}
    assert saved(2, start=START)["findings"] == ["Too slow."]


def test_what_follows_the_save_still_counts(cli, tmp_path):
    late = "import pandas as pd\nreport.table(pd.DataFrame({'ms': [9]}), 'Late')\nreport.gate(False, 'Too slow.')"
    late += "\nnotes.warn('Skipped late.csv')"
    notebook = write_notebook(tmp_path / "r.ipynb", START, "report.save()", late, parameters="output_dir: str = ''")
    assert cli("run", notebook, "--output-dir", tmp_path / "out").returncode == 1
    assert "Late" in openpyxl.load_workbook(tmp_path / "out" / "r.xlsx").sheetnames
    page = (tmp_path / "out" / "r.html").read_text(encoding="utf-8")
    assert "Skipped late.csv" in page
    assert re.findall(r"Gate failed|>Late<|>Provenance<", page) == ["Gate failed", ">Late<", ">Provenance<"]
