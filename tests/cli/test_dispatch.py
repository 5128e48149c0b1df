import subprocess
import sys

import pytest

from perfutils.cli import main
from perfutils.runner import notebook
from tests.notebook_files import write_notebook

COMMANDS = (
    "bench compare demo export fetch hotspots ingest lab post profile-diff providers regressions run stability top"
)


def test_help_lists_every_command_and_loads_no_pandas():
    code = "import sys, perfutils.cli as cli; cli.main(['--help']); print({'pandas', 'numpy'} & set(sys.modules))"
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert sorted(line.split()[0] for line in lines if line.startswith("  ")) == COMMANDS.split()
    assert lines[-1] == "set()"


@pytest.mark.parametrize("command", COMMANDS.split())
def test_each_command_has_help_in_any_spelling(command, capsys):
    assert main([command.upper().replace("-", "_"), "--help"]) == 0
    assert capsys.readouterr().out.startswith(f"usage: perfutils {command} ")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stabilty", "Did you mean stability?"),
        ("stability x --metrc y", "Did you mean --metric?"),
        ("stability", "needs PRIMARY_FILE"),
        ("hotspots", "hotspots needs"),
        ("compare a", "needs CANDIDATE"),
        ("fetch", "--start-time"),
        ("run gone.ipynb", "gone.ipynb: no such file"),
    ],
)
def test_bad_usage_exits_2_with_one_line(line, message, capsys):
    assert main(line.split()) == 2
    printed = capsys.readouterr()
    assert (printed.out, len(printed.err.splitlines())) == ("", 1)
    assert message in printed.err


def test_adding_a_notebook_adds_a_command(tmp_path, monkeypatch, capsys):
    write_notebook(tmp_path / "my_check.ipynb", "md:# Is it new?", parameters="depth: int = 2  # How deep.")
    monkeypatch.setattr(notebook, "FOLDER", tmp_path)
    assert main(["--help"]) == main(["my-check", "--help"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "my-check Is it new?" in printed
    assert "--depth N How deep. Default: 2" in printed


def test_lab_copies_the_notebooks_and_keeps_an_edit(tmp_path, capsys):
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    (tmp_path / "notebooks/stability.ipynb").write_bytes(b"edited")
    (tmp_path / "notebooks/fetch.ipynb").unlink()
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert (tmp_path / "notebooks/stability.ipynb").read_bytes() == b"edited"
    assert (tmp_path / "notebooks/fetch.ipynb").read_bytes() == notebook.bundled()["fetch"].read_bytes()
    assert "Kept your" in capsys.readouterr().err
