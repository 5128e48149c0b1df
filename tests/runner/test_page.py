"""One notebook full of awkward things, run once in an awkward place, and seen in a browser."""

import json
import sys
from types import SimpleNamespace

import nbformat
import openpyxl
import pytest

from perfutils import files
from tests.notebook_files import write_notebook

NAMES = ["<b>x</b>", "=1+1", "a$_$b", "__init__", "![i](http://127.0.0.1:9/i.png)", "</script>" + "long " * 20 + "end"]
PARAMETERS = 'commit: str = "none"\nversion: str = "0"\noutput_dir: str | None = None'
CELLS = [
    "md:# Is it fine?\n\nA test.",
    "import sys, warnings, pandas as pd, beside\nfrom perfutils import notes\n"
    "from perfutils.report import Finding, Report, charts\n"
    'secret = "hunter" + "2"\nreport = Report("original", output_dir)',
    ("md:Advice for editors.", ["analyst"]),
    "md:## Table",
    f'frame = pd.DataFrame({{"<i>name</i>": {NAMES!r}, "ms": [10, 9, 1000.5, None, -2, 0.25]}})\n'
    'report.table(frame, "Rows <u>")\n'
    'report.chart(charts.bars(frame, "<i>name</i>", "ms"), "Bars", alt="A \\"bar\\"")\n'
    'report.table(pd.DataFrame({"n": range(100_000)}), "Long", rows=3, folded=True, sheet=False)\n'
    'warnings.warn("library noise")\nnotes.warn("Skipped <x>.csv")\nnotes.note("Assumed so.")\n'
    'print("python:", sys.executable, beside.VALUE, "started" in globals())\nframe.tail(1)',
    ("md:## Nothing here", ["optional"]),
    'report.chart(None, "Absent")',
    'report.findings(Finding("good", "Fine."), [Finding("problem", name, name, name) for name in frame.iloc[:, 0]])\n'
    'report.answer(f"Commit {commit!r} of {version!r}.")\nreport.markdown_table(frame)\nreport.say("Said.")\n'
    'report.gate(False, "Too slow.")\nreport.gate(True, "Fine.")\nreport.save()',
]


@pytest.fixture(scope="module")
def made(cli, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    foreign, start_up, long_temp = home / "kernels/python3", home / "profile_default/startup", home / ("t" * 100)
    for folder in (foreign, start_up, long_temp):
        folder.mkdir(parents=True)
    spec = {"argv": ["no-such-python", "{connection_file}"], "display_name": "Foreign", "language": "python"}
    (foreign / "kernel.json").write_text(json.dumps(spec), encoding="utf-8")
    (start_up / "0.py").write_bytes(b"started = True")
    (home / "beside.py").write_bytes(b"VALUE = 42")
    notebook = write_notebook(home / "my copy.ipynb", *CELLS, parameters=PARAMETERS, kernel="somebody-elses")
    folder = home / "out {é} 100%"
    env = {"JUPYTER_PATH": str(home), "IPYTHONDIR": str(home), "TMPDIR": str(long_temp)}
    env |= {"LC_ALL": "C"}
    done = cli("run", notebook, "--commit", "1234e56", "--version", "1.10", "--output-dir", folder, env=env)
    assert done.returncode == 1, done.stderr
    return SimpleNamespace(done=done, folder=folder, page=folder / "my copy.html")


def test_a_failed_gate_still_writes_all_five_files_marked_as_ours(made):
    paths = sorted(made.folder.iterdir())
    assert [path.name for path in paths] == [f"my copy.{end}" for end in ("html", "ipynb", "json", "md", "xlsx")]
    assert all(files.is_report(path) for path in paths)
    nbformat.validate(nbformat.read(paths[1], 4))


def test_the_terminal_gets_the_answer_the_gate_the_warnings_and_the_path(made):
    lines = made.done.stdout.splitlines()
    assert {"Said.", "Commit '1234e56' of '1.10'.", "Gate FAILED. Too slow."} <= set(lines)
    assert lines[-1] == str(made.page)
    assert made.done.stderr == "perfutils: warning: Skipped <x>.csv\n"


def test_the_kernel_is_this_interpreter_with_no_start_up_files(made):
    assert f"python: {sys.executable} 42 False" in made.page.read_text(encoding="utf-8")


def test_only_parameters_are_recorded(made):
    summary = json.loads((made.folder / "my copy.json").read_text(encoding="utf-8"))
    assert summary["parameters"] == {"commit": "1234e56", "version": "1.10"}
    assert summary["table"][2] == {"<i>name</i>": "a$_$b", "ms": 1000.5}
    assert not any(word in path.read_bytes() for path in made.folder.iterdir() for word in (b"hunter2", b".staging"))


def test_the_page_opens_with_the_answer_and_leaves_out_code_and_noise(made, open_page):
    page = open_page(made.page)
    text = page.inner_text("main")
    order = ["Is it fine?", "Gate failed.", "Commit '1234e56'", "Skipped <x>", "problem", "good", "Rows <u>", "made by"]
    assert sorted(order, key=text.index) == order
    assert not any(word in text for word in ("import", "library noise", "Advice", "Nothing here", "Absent"))
    assert page.locator("nav a").all_inner_texts() == ["Findings", "Table", "Notes", "Provenance"]
    assert "The first 3 of 100,000 rows" in page.text_content("details")


def test_names_appear_as_typed_in_page_chart_and_workbook(made, open_page):
    page = open_page(made.page)
    assert page.locator(".finding.problem strong").all_text_contents() == NAMES
    assert page.locator("table.data").first.locator("td:first-child").all_text_contents() == NAMES
    assert page.locator("table.data th").first.text_content() == "<i>name</i>"
    assert NAMES[-1] in page.text_content("table.dataframe")
    drawn = page.get_by_role("img", name='A "bar"').locator("text").all_text_contents()
    assert set(NAMES[:5]) <= {text.lstrip("\u200b") for text in drawn}
    sheet = openpyxl.load_workbook(made.folder / "my copy.xlsx")["Rows <u>"]
    assert [cell.value for cell in sheet["A"][1:]] == NAMES


def test_tables_sort_by_value_with_gaps_last_and_filter(made, open_page):
    block = open_page(made.page).locator(".table").first
    numbers = block.locator("tbody tr:visible td:nth-child(2)")
    block.locator("th").nth(1).click()
    assert numbers.all_inner_texts() == ["-2", "0.25", "9", "10", "1,000", ""]
    block.locator("th").nth(1).click()
    assert numbers.all_inner_texts() == ["1,000", "10", "9", "0.25", "-2", ""]
    block.locator("input").fill("=1+")
    assert numbers.all_inner_texts() == ["9"]
