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


@pytest.fixture(scope="module")
def run_cell():
    manager, client = start_new_kernel()

    def run(cell_id, code, status="ok"):
        """Returns the contents of the cell's outputs."""
        message = client.session.msg(
            "execute_request", {"code": code, "silent": False, "stop_on_error": False}, metadata={"cellId": cell_id}
        )
        client.shell_channel.send(message)
        while (reply := client.get_shell_msg(timeout=120))["msg_type"] != "execute_reply":
            pass
        assert reply["content"]["status"] == status, reply["content"]
        outputs = []
        while (said := client.get_iopub_msg(timeout=120))["content"].get("execution_state") != "idle" or (
            said["parent_header"].get("msg_id") != message["header"]["msg_id"]
        ):
            outputs += [said["content"]] * (said["msg_type"] in ("display_data", "execute_result", "error", "stream"))
        return outputs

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


def test_additions_after_the_save_survive_a_cell_running_again(run_cell, tmp_path):
    def headlines():
        return [finding["headline"] for finding in json.loads((tmp_path / "r.json").read_bytes())["findings"]]

    run_cell("start", f"output_dir = {str(tmp_path)!r}\n{START}")
    run_cell("early", "report.findings(Finding('info', 'Early.'))")
    said = run_cell("save", "report.save()")[-1]["data"]["text/plain"]
    assert str(tmp_path) in said and "perfutils run r.ipynb" in said
    run_cell("late", "report.findings(Finding('info', 'Late.'))")
    run_cell("early", "report.findings(Finding('info', 'Edited.'))")
    run_cell("later", "report.findings(Finding('info', 'Later.'))")
    assert headlines() == ["Edited.", "Late.", "Later."]
    run_cell("late", "pass")
    assert headlines() == ["Edited.", "Later."]
    assert "Seen here." in run_cell("late", "notes.warn('Seen here.')")[0]["text"]
    run_cell("early", "1 / 0", status="error")
    assert headlines() == ["Edited.", "Later."]


def test_run_all_never_replaces_a_users_file(run_cell, tmp_path):
    openpyxl.Workbook().save(tmp_path / "r.xlsx")
    before = (tmp_path / "r.xlsx").read_bytes()
    (error,) = run_cell("start", f"output_dir = {str(tmp_path)!r}\n{START}\nreport.save()", status="error")
    assert error["traceback"] == [
        f"InputError: {tmp_path / 'r.xlsx'}: is a file of yours that the report would replace. Name another output_dir."
    ]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_run_all_leaves_no_old_page_beside_new_data(run_cell, cli, tmp_path):
    extra = "(report.folder / 'old.csv').touch()\nreport.save()"
    notebook = write_notebook(tmp_path / "r.ipynb", START, extra, parameters="output_dir: str = ''")
    assert cli("run", notebook, "--output-dir", tmp_path / "out").returncode == 0
    (tmp_path / "out/mine.csv").touch()
    run_cell("start", f"output_dir = {str(tmp_path / 'out')!r}\n{START}\n{extra.replace('old.', 'new.')}")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "mine.csv",
        "new.csv",
        "r.json",
        "r.md",
        "r.xlsx",
    ]


def test_an_input_error_is_one_line_that_names_parameters(run_cell, tmp_path):
    (tmp_path / "a.csv").write_text("date,latency_ms\n03/04/2025,1\n05/06/2025,2\n", encoding="utf-8")
    (error,) = run_cell("read", f"import perfutils\nperfutils.read_runs({str(tmp_path / 'a.csv')!r})", status="error")
    (line,) = error["traceback"]
    assert line.endswith("Pass day_first=True or month_first=True.") and "\n" not in line
    advice = "a--b.csv: pass --decimal-comma, --no-decimal-comma or --since, or perfutils ingest --model NAME."
    (error,) = run_cell("raise", f"raise perfutils.InputError({advice!r})", status="error")
    assert error["traceback"] == [
        "InputError: a--b.csv: pass decimal_comma=True, decimal_comma=False or since, or perfutils ingest --model NAME."
    ]


@pytest.mark.parametrize("options", ["", "subplots=True"])
def test_a_pandas_plot_appears_once_with_its_labels_whole(run_cell, tmp_path, options):
    run_cell("start", f"output_dir = {str(tmp_path)!r}\n{START}\nimport pandas as pd")
    frame = "pd.DataFrame({'a': [1, 2], 'b': [2, 3]}, index=['a rather long name ' * 3, 'short'])"
    outputs = run_cell("plot", f"report.chart({frame}.plot.barh({options}), 'Mine')")
    (svg,) = [content for output in outputs for kind, content in output["data"].items() if kind.startswith("image/")]
    label_end = float(re.search(r'x="([\d.]+)"[^>]*>a rather long name', svg)[1])
    assert label_end > 4.5 * len("a rather long name " * 3)  # Points: no font is narrower than this.


def test_relative_paths_start_beside_the_notebook_or_where_they_were_typed(cli, tmp_path):
    (tmp_path / "work/notebooks").mkdir(parents=True)
    (tmp_path / "work/beside.txt").write_text("beside", encoding="utf-8")
    (tmp_path / "typed.txt").write_text("typed", encoding="utf-8")
    code = "print(open(first).read(), open(second).read(), name)"
    parameters = "first = '../beside.txt'\nsecond = ''\nname = ''\noutput_dir = 'out'"
    write_notebook(tmp_path / "work/notebooks/n.ipynb", code, parameters=parameters)
    done = cli("run", "work/notebooks/n.ipynb", "--second", "typed.txt", "--name", "plain", cwd=tmp_path)
    assert "beside typed plain" in (tmp_path / "work/notebooks/out/n.html").read_text(encoding="utf-8"), done.stderr
    write_notebook(tmp_path / "work/n.ipynb", "print(open('typed.txt').read())")
    assert cli("run", "work/n.ipynb", cwd=tmp_path).returncode == 0
