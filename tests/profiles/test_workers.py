import gzip
import subprocess
import sys

import pandas as pd
import psutil
import pytest

from perfutils import InputError, read_profile
from perfutils.profiles.reading.chrome import blocks, stream, workers
from tests.profiles.traces import as_kineto, as_onnx_runtime, event, session, write

EVENTS = session(*[[(f'n"{i}', "Relu", 1 + n % 7, {"shape": (n, i)}) for i in range(5)] for n in range(60)])
TORCH = [event("cpu_op", f"aten::op{n % 9}", 10 * n, 1 + n % 7) for n in range(300)]


@pytest.fixture
def delivered(monkeypatch):
    """Makes every file go to three workers, and lists the worker behind each block that they deliver."""
    taken, take = [], workers.Workers.take

    def spy(self, number, offset):
        if done := take(self, number, offset):
            taken.append(done[0])
        return done

    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(stream, "worker_count", lambda *_: 3)
    monkeypatch.setattr(workers.Workers, "take", spy)
    return taken


@pytest.mark.parametrize(
    "data",
    [gzip.compress(as_onnx_runtime(EVENTS)), as_onnx_runtime(EVENTS, escape=False)[:-999], as_kineto(TORCH)],
    ids=["gzip", "unescaped and cut", "pytorch"],
)
def test_workers_give_what_one_process_gives(data, tmp_path, request, warnings_heard):
    path = write(tmp_path / "é {x}.json", data)
    alone, said = read_profile(path), list(warnings_heard)
    delivered = request.getfixturevalue("delivered")
    pd.testing.assert_frame_equal(read_profile(path).nodes, alone.nodes)
    assert warnings_heard == said * 2
    assert len(delivered) > 15
    assert set(delivered) == {0, 1, 2}


@pytest.mark.parametrize("fault", ["cannot start", "dies"])
def test_the_caller_does_the_work_of_workers_that_fail(fault, tmp_path, delivered, monkeypatch):
    if fault == "cannot start":
        monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    else:
        monkeypatch.setattr(workers, "__name__", "no_such_module")
    assert len(read_profile(write(tmp_path / "p.json", EVENTS)).select(start=0).nodes) == 300
    assert delivered == []


def test_an_error_leaves_no_worker_behind(tmp_path, delivered):
    before = set(psutil.Process().children())
    with pytest.raises(InputError, match="--max-events"):
        read_profile(write(tmp_path / "p.json", EVENTS), max_events=50)
    assert delivered
    assert set(psutil.Process().children()) <= before


def test_an_unguarded_script_under_spawn_runs_once(tmp_path):
    write(tmp_path / "p.json", EVENTS)
    (tmp_path / "msgspec.py").write_text("raise SystemExit('a worker looked in the working folder')", encoding="utf-8")
    (script := tmp_path / "code" / "script.py").parent.mkdir()
    script.write_text(
        "import multiprocessing; multiprocessing.set_start_method('spawn')\n"
        "from perfutils.profiles.reading.chrome import blocks, stream\n"
        "blocks.BLOCK_BYTES, stream.worker_count = 2000, lambda *_: 2\n"
        "from pathlib import Path\n"
        "print(sorted(stream.read_events(stream.Input(Path('p.json'), b'', 10**6)).kinds))\n",
        encoding="utf-8",
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "[-1, 0, 1]\n"


def test_only_large_files_get_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(workers.os, "sched_getaffinity", lambda _: range(64), raising=False)
    path = write(tmp_path / "p.json", b" " * (2 << 20))
    assert (workers.worker_count(path, compressed=False), workers.worker_count(path, compressed=True)) == (0, 4)


def test_the_progress_bar_reaches_the_files_size(tmp_path, monkeypatch):
    bars, make = [], stream.progress
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(stream, "progress", lambda *args: bars.append(make(*args)) or bars[-1])
    path = write(tmp_path / "p.json.gz", gzip.compress(as_onnx_runtime(EVENTS)))
    read_profile(path)
    assert bars[0].n == bars[0].total == path.stat().st_size
