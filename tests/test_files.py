import gzip
import json
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError, files


def test_a_folder_gives_its_files_in_order_without_hidden_lock_or_report_files(tmp_path):
    for name in ["b.csv", "a/z.log", ".git/x", "~$book.xlsx", ".DS_Store"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"1")
    (tmp_path / "stability.json").write_bytes(b'{\n "perfutils-report": 1}')
    (tmp_path / "mine.json").write_bytes(b'{"name": "perfutils-report"}')
    found = files.expand(tmp_path, [str(tmp_path / "b.csv")])
    assert [(item.path.relative_to(tmp_path).as_posix(), item.named) for item in found] == [
        ("a/z.log", False),
        ("b.csv", True),
        ("mine.json", False),
    ]


def test_a_name_with_brackets_is_a_file_before_it_is_a_pattern(tmp_path):
    for name in ["run[1].csv", "run1.csv"]:
        (tmp_path / name).write_bytes(b"1")
    assert [item.path.name for item in files.expand(tmp_path / "run[1].csv")] == ["run[1].csv"]
    assert [item.path.name for item in files.expand(tmp_path / "run?.csv")] == ["run1.csv"]


@pytest.mark.skipif(os.name == "nt", reason="links need rights on Windows")
def test_a_link_loop_ends_and_a_broken_link_is_said(tmp_path, warnings_heard):
    (tmp_path / "a.csv").write_bytes(b"1")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.csv").symlink_to(tmp_path / "nothing")
    assert [item.path.name for item in files.expand(tmp_path)] == ["a.csv"]
    assert "gone.csv" in warnings_heard[0]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("gone.csv", "no such file"),
        ("*.csv", "no file matches"),
        (".", "no files"),
        ("", "empty"),
        ("sample:x", "profile"),
    ],
)
def test_a_source_with_nothing_in_it_is_named(tmp_path, monkeypatch, source, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        files.expand(source)


def test_gzip_is_known_by_content_and_a_cut_stream_gives_its_start(tmp_path, warnings_heard):
    data = random.Random(1).randbytes(200_000)
    packed = gzip.compress(data)
    (tmp_path / "whole").write_bytes(packed)
    (tmp_path / "cut").write_bytes(packed[:100_000])
    assert files.read_bytes(tmp_path / "whole") == data
    assert warnings_heard == []
    start = files.read_bytes(tmp_path / "cut")
    assert len(start) > 99_000
    assert data.startswith(start)
    assert "cut short" in warnings_heard[0]


def test_damaged_empty_and_oversized_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    cases = [(b"\x1f\x8bxxxxxxxxxxxx", "damaged"), (b" \n", "empty"), (b"x" * 1001, "1 GiB")]
    for content, cause in [*cases, (gzip.compress(b"x" * 1001), "1 GiB")]:
        (tmp_path / "f").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            files.read_bytes(tmp_path / "f")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_usual_encodings_give_the_same_text(encoding):
    assert files.decode("café,12 µs\n".encode(encoding)) == "café,12 µs\n"


def test_any_bytes_give_text():
    assert files.decode(b"\x81 5 \xb5s") == "\x81 5 µs"


@given(st.integers(195, 205), st.text('[]{}"\\x', max_size=300))
def test_depth_counts_structure_and_not_text(depth, text):
    data = "[" * (depth - 1) + json.dumps({text: text}) + "]" * (depth - 1)
    try:
        files.check_depth(data, "f")
        refused = False
    except InputError:
        refused = True
    assert refused == (depth > 200)


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_bytes(b"earlier")
    with pytest.raises(OSError, match="out") as raised, files.replacing(tmp_path / "out") as temporary:
        temporary.write_bytes(b"half")
        raise OSError(28, "No space left on device")
    assert raised.value.filename == str(tmp_path / "out")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"out": b"earlier"}
