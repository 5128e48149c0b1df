"""Every bundled notebook: its source, its report on the samples, and its run under plain papermill."""

import ast
import json
import os
import re
import subprocess
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import openpyxl
import papermill
import pytest

from perfutils import samples
from perfutils.cli.commands.demo import STORY
from perfutils.runner.notebook import Notebook, bundled

NAMES = list(bundled())
each_notebook = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def demo(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    done = cli("demo", "--output-dir", folder)
    assert (done.returncode, done.stderr) == (0, "")
    return folder


def summary(folder, name):
    return json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))


@each_notebook
def test_a_notebook_asks_a_question_explains_its_flags_and_holds_no_output(name):
    notebook = Notebook.read(bundled()[name])
    assert notebook.title.endswith("?")
    assert [parameter.name for parameter in notebook.parameters if not parameter.help or not parameter.kind] == []
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.content["cells"])


@each_notebook
def test_papermill_sees_every_parameter(name):
    """It skips a line with `X | None`, with a `Literal`, or with a second equals sign, even in the comment."""
    seen = papermill.inspect_notebook(str(bundled()[name]))
    assert list(seen) == [parameter.name for parameter in Notebook.read(bundled()[name]).parameters] != []


@each_notebook
def test_a_notebook_uses_only_public_names(name):
    cells = Notebook.read(bundled()[name]).content["cells"]
    nodes = list(ast.walk(ast.parse("\n".join(cell["source"] for cell in cells if cell["cell_type"] == "code"))))
    modules = {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("perfutils"):
            module = import_module(node.module)
            assert {alias.name for alias in node.names} <= set(module.__all__), node.module
            modules |= {alias.asname or alias.name: getattr(module, alias.name) for alias in node.names}
    assert modules
    for node in nodes:
        if isinstance(node, ast.Attribute):
            public = getattr(modules.get(ast.unparse(node.value)), "__all__", [node.attr])
            assert node.attr in public and not node.attr.startswith("_"), ast.unparse(node)
        if isinstance(node, ast.Call) and re.fullmatch(r"findings(\.\w+){2,}", path := ast.unparse(node.func)):
            rule = attrgetter(path.removeprefix("findings."))(modules["findings"])
            assert rule.__module__.startswith(f"perfutils.report.{path.rpartition('.')[0]}"), (
                f"{path} is only imported there"
            )


def test_a_flag_has_one_type_in_every_notebook_that_reads_results():
    readers = [
        Notebook.read(bundled()[name]).parameters for name in ("stability", "regressions", "compare", "providers")
    ]
    shared = {"metric", "models", "backends", "devices", "branch", "since", "until", "ignore_tags", "strict"}
    kinds = [{p.name: (p.kind, p.shape, p.marks) for p in parameters if p.name in shared} for parameters in readers]
    assert set(kinds[0]) == shared
    assert kinds == [kinds[0]] * 4


def test_the_samples_are_small():
    paths = Path(samples.__file__).parent.rglob("*")
    assert sum(path.stat().st_size for path in paths if path.is_file() and path.suffix != ".pyc") <= 1_000_000


def test_the_index_links_every_report_and_starts_with_the_regression(demo, open_page):
    page = open_page(demo / "index.html")
    links = [card.get_attribute("href") for card in page.locator("a.card").all()]
    assert sorted(links) == [f"{name}/{name}.html" for name in NAMES]
    assert all(words in page.locator("a.card").first.inner_text() for words in ("Resize", "gate failed"))


@each_notebook
def test_a_page_works_offline_and_gives_its_answer_first(demo, open_page, name):
    page = open_page(demo / name / f"{name}.html")
    assert "sample data" in page.inner_text(".banner")
    assert page.inner_text(".answer") == summary(demo / name, name)["answer"] != ""
    assert page.content().count(str(Path(samples.__file__).parents[2])) == 0
    assert page.locator(".answer").bounding_box()["y"] < 300
    assert page.locator(".chart").count() == page.locator(".chart[aria-label], .chart img[alt]").count() > 0
    page.locator(".frame").first.press("End")
    assert page.inner_text(".tip")
    if name == "dashboard":  # On the samples, its one table has one row.
        return
    block = page.locator(".table:has(input:visible)").first
    rows = block.locator("tbody tr:visible")
    orders = []
    for head in block.locator("th").all():
        for _ in range(2):
            head.click()
            orders.append(tuple(rows.all_inner_texts()))
    assert len(set(orders)) > 1
    block.locator("input").fill("no such text")
    assert rows.count() == 0


@each_notebook
def test_a_page_fits_a_phone(demo, open_page, name):
    assert open_page(demo / name / f"{name}.html", width=390).evaluate("document.documentElement.scrollWidth") == 390


@each_notebook
def test_every_sheet_has_a_frozen_filtered_header(demo, name):
    book = openpyxl.load_workbook(demo / name / f"{name}.xlsx")
    assert len(book.sheetnames) > 2
    assert [(sheet.freeze_panes, sheet.auto_filter.ref[:3]) for sheet in book] == [("A2", "A1:")] * len(book.sheetnames)


@each_notebook
def test_plain_papermill_gives_the_same_answer(demo, tmp_path, name):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "papermill", bundled()[name], "out.ipynb", "--no-progress-bar"]
    command += ["-y", json.dumps(STORY[name])]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PATH": path, "JUPYTER_PREFER_ENV_PATH": "1"}, check=True)
    (folder,) = (tmp_path / "reports").glob(f"*-{name}")
    assert summary(folder, name)["answer"] == summary(demo / name, name)["answer"]
    assert (folder / f"{name}.xlsx").exists()
    cells = json.loads((tmp_path / "out.ipynb").read_text(encoding="utf-8"))["cells"]
    assert [out["text"] for cell in cells for out in cell.get("outputs", ()) if out.get("name") == "stderr"] == []
