import subprocess
import sys
from pathlib import Path

import pytest

from perfutils.cli import commands, main
from perfutils.runner import notebook
from tests.notebook_files import write_notebook

PLAIN = [path.stem for path in Path(commands.__file__).parent.glob("[!_]*.py")]
COMMANDS = sorted(name.replace("_", "-") for name in [*notebook.bundled(), *PLAIN, "run"])


def test_help_lists_every_command_and_loads_no_pandas():
    code = "import sys, perfutils.cli as cli; cli.main(['--help']); print({'pandas', 'numpy'} & set(sys.modules))"
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert sorted(line.split()[0] for line in lines if line.startswith("  ")) == COMMANDS
    assert lines[-1] == "set()"


def test_help_groups_commands_by_question(capsys):
    main(["--help"])
    groups = [part.splitlines() for part in capsys.readouterr().out.split("\n\n")[1:-1]]
    named = {heading: [line.split()[0] for line in lines] for heading, *lines in groups}
    assert named["Where do I start?"] == ["demo", "lab", "run"]
    assert named["Where does the time go?"] == ["hotspots", "top"]
    assert len(named) == len(notebook.bundled()) + 1


@pytest.mark.parametrize("command", COMMANDS)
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
    write_notebook(
        tmp_path / "my_check.ipynb",
        "md:# Is it new?\n\nLooks deep. And wide.",
        parameters="depth: int = 2  # How deep.",
    )
    monkeypatch.setattr(notebook, "FOLDER", tmp_path)
    assert main(["--help"]) == main(["my-check", "--help"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "Is it new? my-check Looks deep. perfutils COMMAND" in printed
    assert "--depth N How deep. Default: 2" in printed


def test_lab_copies_the_notebooks_and_keeps_an_edit(tmp_path, capsys):
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    (tmp_path / "notebooks/stability.ipynb").write_bytes(b"edited")
    (tmp_path / "notebooks/fetch.ipynb").unlink()
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert (tmp_path / "notebooks/stability.ipynb").read_bytes() == b"edited"
    assert (tmp_path / "notebooks/fetch.ipynb").read_bytes() == notebook.bundled()["fetch"].read_bytes()
    assert "Kept your" in capsys.readouterr().err
