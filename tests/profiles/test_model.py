"""The trace model, as a reader of another format uses it."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from perfutils import InputError, read_profile
from perfutils.profiles import Profile, ProfileDiff
from perfutils.profiles.format import Format
from perfutils.profiles.reading import read
from perfutils.profiles.reading.events import Role
from perfutils.profiles.reading.timeline.assemble import assemble_table
from perfutils.profiles.trace import Tensor, Trace, tensors
from perfutils.report import findings

TOTALS = Format("Totals")


def totals(path=Path("totals")):
    nodes = {"node": ["call", "fc", "relu"], "dur_us": [10, 7, 2], "parent": [-1, 0, -1], "precision": ["", "fp16", ""]}
    return Trace.of(TOTALS, path, nodes=nodes)


def test_a_format_with_only_totals():
    profile = Profile(totals())
    assert profile.hotspots("node")[["node", "self_us"]].to_numpy().tolist() == [["fc", 7], ["call", 3], ["relu", 2]]
    assert profile.hotspots("precision")["self_us"].tolist() == [7, 5]
    assert profile.runs[["wall_us", "nodes_us", "gaps_us", "outside_us"]].to_numpy().tolist() == [[12, 12, 0, 0]]
    assert profile.timeline().empty
    assert "12 µs" in findings.hotspots_answer(profile)
    assert {finding.severity for finding in findings.hotspots_findings(profile)} <= {"info"}
    assert ProfileDiff(profile, profile).operators["change_us"].tolist() == [0]


def test_a_listed_reader_gets_its_files_and_another_file_may_describe_their_nodes(tmp_path, monkeypatch):
    def reader(file):
        if file.head == b"types":
            return pd.DataFrame({"node": ["fc"], "op": ["Gemm"], "tactic": ["fast"]})
        return totals(file.path) if file.head == b"times" else None

    monkeypatch.setitem(sys.modules, "perfutils.profiles.reading.mine", SimpleNamespace(read=reader))
    monkeypatch.setattr(read, "READERS", [*read.READERS, "mine"])
    for name, content in {"a": "times", "b": "times", "c": "types"}.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    table = read_profile(tmp_path).hotspots(["op", "tactic"])
    assert table[["op", "tactic", "per_run_us"]].to_numpy().tolist() == [["Gemm", "fast", 7], ["unknown", "", 5]]
    with pytest.raises(InputError, match="has no times"):
        read_profile(tmp_path / "c")
    with pytest.raises(InputError, match="--max-events"):
        read_profile(tmp_path, max_events=5)


def test_a_table_of_timed_events():
    rows = [
        (Role.NODE, "fc", "t", "fc", None, 0, 9000, 0),
        (Role.CALL, "cudaLaunchKernel", "t", None, None, 1000, 2000, 5),
        (Role.CALL, "cudaStreamSynchronize", "t", None, None, 3000, 8000, 6),
        (Role.KERNEL, "gemm", None, None, "1", 4000, 7000, 5),
    ]
    table = pd.DataFrame(rows, columns=["role", "name", "thread", "op", "device", "start", "end", "correlation"])
    profile = Profile(assemble_table(Path("db"), Format("Table", open_ended=True), table))
    assert profile.kernels[["op", "device", "launch_us", "start_us"]].to_numpy().tolist() == [["fc", "1", 1, 4]]
    assert profile.nodes["wait_us"].tolist() == [5]


def test_shapes_read_back_as_tensors():
    assert tensors("long int(8x4),float(),TensorList(2,3x1)") == (
        Tensor("long int", (8, 4)),
        Tensor("float", ()),
        Tensor("TensorList", (2,)),
        Tensor("TensorList", (3, 1)),
    )
    assert tensors("unknown") == ()
