"""What happens when a notebook fails, is interrupted, or runs beside others."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from perfutils.errors import ServiceError, require
from perfutils.runner.kernel import start_kernel
from tests.notebook_files import write_notebook

OUTPUT = "output_dir: str | None = None"
WRITE = "from pathlib import Path\nPath(output_dir, 'extra.csv').write_text('new')"


def content(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        (
            "import perfutils\nclass Mine(perfutils.InputError): pass\nraise Mine('a.csv, line 2: bad.')",
            2,
            "a.csv, line 2",
        ),
        ("raise OSError(28, 'x', 'b.xlsx')", 3, "b.xlsx: no space left on device"),
        ("1 / 0", 3, "n.ipynb, cell 3: ZeroDivisionError"),
        ("import sys\nsys.exit(0)", 3, "later cells did not run"),
        ("import os\nos._exit(9)", 3, "the kernel died"),
        ("from perfutils.report import Report\nReport('n', output_dir).answer('x')", 2, "report.save()"),
    ],
)
def test_a_failure_keeps_its_status_says_one_line_and_leaves_the_earlier_report(cli, tmp_path, code, status, message):
    notebook = write_notebook(tmp_path / "n.ipynb", WRITE, code, "pass", parameters=OUTPUT)
    out = tmp_path / "out"
    out.mkdir()
    earlier = {"n.html": b"<!-- perfutils-report -->", "extra.csv": b"old"}
    for name, data in earlier.items():
        (out / name).write_bytes(data)
    done = cli("run", notebook, "--output-dir", out)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (status, "", 1)
    assert message in done.stderr
    assert content(out) == earlier
    assert len(list(out.iterdir())) == 2


def test_debug_shows_the_kernels_traceback_and_no_folder_is_left(cli, tmp_path):
    notebook = write_notebook(tmp_path / "n.ipynb", "def deep_inside():\n    1 / 0\ndeep_inside()")
    assert "in deep_inside" in cli("run", notebook, "--debug", cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == [notebook]


def test_a_report_never_replaces_the_users_own_file(cli, tmp_path):
    notebook = write_notebook(tmp_path / "n.ipynb", "1")
    before = content(tmp_path)
    done = cli("run", notebook, "--output-dir", tmp_path)
    assert (done.returncode, content(tmp_path)) == (2, before)
    assert "n.ipynb: is a file of yours" in done.stderr


def test_a_new_report_takes_away_the_last_ones_extra_files_only(cli, tmp_path):
    code = "from pathlib import Path\nPath(output_dir, 'sub').mkdir()\nPath(output_dir, 'sub', name).touch()"
    notebook = write_notebook(tmp_path / "n.ipynb", code, parameters=f"name = 'a'\n{OUTPUT}")
    assert cli("run", notebook, "--output-dir", tmp_path / "out").returncode == 0
    (tmp_path / "out/sub/mine").touch()
    assert cli("run", notebook, "--name", "b", "--output-dir", tmp_path / "out").returncode == 0
    assert sorted(path.name for path in (tmp_path / "out/sub").iterdir()) == ["b", "mine"]


def test_eight_reports_at_once_get_a_folder_each_and_one_index(tmp_path):
    notebook = write_notebook(tmp_path / "n.ipynb", "print(f'number={n}')", parameters="n: int = -1")
    command = [sys.executable, "-m", "perfutils", "run", str(notebook)]
    runs = [subprocess.Popen([*command, f"--n={n}"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) for n in range(8)]
    pages = [tmp_path / run.communicate(timeout=300)[0].strip() for run in runs]
    assert [run.returncode for run in runs] == [0] * 8
    index = (tmp_path / "reports/index.html").read_text(encoding="utf-8")
    for n, page in enumerate(pages):
        assert f"number={n}" in page.read_text(encoding="utf-8")
        assert f'href="{page.parent.name}/n.html"' in index


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_command_leaves_no_kernel(tmp_path, name):
    code = (
        "import os, time\nopen('pid.part', 'w').write(str(os.getpid()))\nos.rename('pid.part', 'pid')\ntime.sleep(200)"
    )
    notebook = write_notebook(tmp_path / "n.ipynb", code)
    command = [sys.executable, "-m", "perfutils", "run", str(notebook), "--output-dir", "out"]
    run = subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits it ignored.
    )
    while not (tmp_path / "pid").exists():
        assert run.poll() is None
        time.sleep(0.05)
    kernel = psutil.Process(int((tmp_path / "pid").read_bytes()))
    run.send_signal(getattr(signal, name))
    stderr = run.communicate(timeout=60)[1]
    if name != "SIGKILL":
        assert (run.returncode, stderr, kernel.is_running()) == (130, "perfutils: interrupted.\n", False)
        assert not (tmp_path / "out").exists()
    assert not psutil.wait_procs([kernel], timeout=20)[1] or kernel.status() == psutil.STATUS_ZOMBIE


def test_a_full_temporary_folder_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=4096))
    with pytest.raises(ServiceError, match=r"temporary folder is full.*TMPDIR"), start_kernel(tmp_path, {}, ""):
        pass


def test_a_notebooks_temporary_files_go_with_its_kernel(cli, tmp_path):
    code = "import tempfile\nopen('made.txt', 'w').write(tempfile.mkstemp()[1])\n1 / 0"
    assert cli("run", write_notebook(tmp_path / "n.ipynb", code), cwd=tmp_path).returncode == 3
    assert not Path((tmp_path / "made.txt").read_text()).exists()


def test_ctrl_c_during_an_import_is_not_a_missing_extra(tmp_path, monkeypatch):
    (tmp_path / "compiled.py").write_text("raise ImportError('initialization failed') from KeyboardInterrupt()")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        require("compiled", "bench")
