import shlex
import shutil

import pandas as pd
import pytest

from perfutils.cli.dispatch import dispatch
from tests.profiles.traces import kernel, node, session, write


@pytest.mark.parametrize(
    ("file", "flags", "prefix", "tables"),
    [
        ("minilm.json.gz", ["--shape-sensitive"], "minilm", 1),
        ("cuda_kernels.json", ["--dimension-sensitive", "--mapping"], "cuda", 3),
    ],
)
def test_it_reproduces_profile_explorer(shared, need, tmp_path, file, flags, prefix, tables):
    need(shutil.which("c++filt"), "c++filt is not installed")
    assert (
        dispatch(["top", str(shared / "profiles" / file), *flags, "--csv", str(tmp_path / f"expected_{prefix}")]) == 0
    )
    written = list(tmp_path.iterdir())
    assert len(written) == tables
    for path in written:
        pd.testing.assert_frame_equal(pd.read_csv(path), pd.read_csv(shared / "profiles" / path.name), rtol=1e-12)


def test_the_scripts_flags(cli, tmp_path):
    events = session(
        *[[("a", "MatMul", 10**n), ("b", "Mul", 3), ("c", "Relu", 1), ("d", "Add", 500)] for n in range(4)]
    )
    write(tmp_path / "p é.json", [*events, kernel("_Z1kv", 101, 5, "a", "MatMul")])
    flags = shlex.split("-s -4 -e -1 -c 2 --filter M* --filter Relu c -m --demangler no-such-program --csv out/p")
    done = cli("top", "p é.json", *flags, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "runs 0 to 2" in done.stdout
    assert "MatMul 111 90.24 3 90.24 111" in " ".join(done.stdout.split())
    assert pd.read_csv(tmp_path / "out/p_cpu_kernel_times.csv")["cumulative_dur"].tolist() == [111, 120]
    assert pd.read_csv(tmp_path / "out/p_gpu_kernel_times.csv")["name"].tolist() == ["_Z1kv"]
    assert pd.read_csv(tmp_path / "out/p_op_kernel_mapping.csv")["kernel_count"].tolist() == [pytest.approx(1 / 3)]


def test_names_cannot_steer_the_terminal(tmp_path, capsys, warnings_heard):
    dispatch(["top", str(write(tmp_path / "p.json", session([("a", "\x1b[2J\nAdd", 5)]))), "-m"])
    assert r"\x1b[2J\nAdd" in capsys.readouterr().out
    assert "no" in warnings_heard[0]


@pytest.mark.parametrize("flags", [[], ["-v"]])
def test_verbose_says_what_was_assumed(tmp_path, warnings_heard, flags):
    dispatch(["top", str(write(tmp_path / "p.json", [node("a", "Add", 0, 5)])), *flags])
    assert ["counts as one run" in text for text in warnings_heard] == [True] * len(flags)


def test_an_empty_file_is_bad_input(cli, tmp_path):
    done = cli("top", write(tmp_path / "killed.json", b""))
    assert done.returncode == 2
    assert "killed.json: the file is empty" in done.stderr
