import json
import random

import numpy as np
import pandas as pd
import pytest

from perfutils import read_profile
from perfutils.report import findings
from tests.profiles.traces import as_kineto, event, read


def launch(number, at, name, start, dur, cat="kernel", stream=7, op="aten::mm"):
    """An operator that launches one device event."""
    return [
        event("cpu_op", op, at, 4, "main", **{"External id": number}),
        event("cuda_runtime", "cudaLaunchKernel", at + 1, 2, "main", correlation=number),
        event(cat, name, start, dur, stream, correlation=number, device=0, stream=stream),
    ]


def headlines(profile):
    return [finding.headline for finding in findings.hotspots_findings(profile)]


@pytest.mark.parametrize("seed", range(8))
def test_a_devices_times_equal_those_counted_microsecond_by_microsecond(seed):
    chance, events = random.Random(seed), []
    kinds = [("gemm", "kernel"), ("ncclKernel_AllReduce", "kernel"), ("Memcpy HtoD", "gpu_memcpy")]
    busy = np.zeros((3, 5000), bool)
    for stream, (name, cat) in enumerate(kinds):
        now = 200
        for number in range(10):
            start, dur = now + chance.randrange(200), chance.randrange(1, 200)
            events += launch(1 + 10 * stream + number, 5 * (10 * stream + number), name, start, dur, cat, stream)
            busy[stream, start : (now := start + dur)] = True
    compute, communication, copies = busy
    span = np.ptp(np.flatnonzero(busy.any(axis=0))) + 1
    parts = {
        "compute": compute.sum(),
        "communication": (communication & ~compute).sum(),
        "copies": (copies & ~compute & ~communication).sum(),
        "host": span - busy.any(axis=0).sum(),
    }
    (row,) = read(as_kineto(events)).devices().itertuples()
    assert (row.span_us, row.communication_us, row.copies_us) == (span, communication.sum(), copies.sum())
    assert [row.compute_us, row.exposed_communication_us, row.exposed_copies_us, row.idle_us] == list(parts.values())
    assert row.limit == max(parts, key=parts.get)


def test_a_device_that_waits_for_launches_is_limited_by_the_host():
    profile = read(as_kineto([e for n in range(30) for e in launch(n + 1, 100 * n, "gemm", 100 * n + 3, 5)]))
    assert findings.hotspots_answer(profile).startswith("The host limits it: the device is idle for 95% of its time.")
    assert profile.idle_gaps["late launches"].sum() == 29 * 95
    assert any("mostly through late launches" in line for line in headlines(profile))
    assert not any("Speeding up" in line for line in headlines(profile))


def test_the_hosts_wait_is_no_operators_gain():
    events = [e for n in range(10) for e in launch(n + 1, 5 * n, "gemm", 10 + 1000 * n, 1000)]
    events += [
        event("cpu_op", "aten::copy_", 60, 9960, "main", **{"External id": 50}),
        event("cuda_runtime", "cudaStreamSynchronize", 61, 9950, "main", correlation=50),
    ]
    profile = read(as_kineto(events))
    assert profile.hotspots().set_index("op").loc["aten::copy_", "wait_us"] == 9950
    assert findings.hotspots_answer(profile).startswith("Its kernels limit it")
    assert "aten::copy_" not in " ".join([findings.hotspots_answer(profile), *headlines(profile)])


def test_the_rank_that_joins_collectives_last_is_the_straggler(tmp_path):
    for rank, joins in enumerate([100, 100, 900]):
        events = []
        for n in range(4):
            events += launch(2 * n + 1, 1000 * n, "gemm", 1000 * n + 5, joins - 5)
            events += launch(2 * n + 2, 1000 * n + 10, "ncclKernel_AllReduce", 1000 * n + joins, 1000 - joins)
        trace = json.loads(as_kineto(events)) | {"distributedInfo": {"rank": rank, "world_size": 3}}
        (tmp_path / f"{rank}.json").write_text(json.dumps(trace), encoding="utf-8")
    job = read_profile(tmp_path)
    assert (job.run_count, job.devices()["rank"].tolist()) == (1, [0, 1, 2])
    table = job.collectives().sort_values("rank")
    assert table[["transfer_us", "waiting_us"]].to_numpy().tolist() == [[400, 3200], [400, 3200], [400, 0]]
    assert "Rank 2 is the straggler: the others wait for it." in headlines(job)


def test_no_limit_is_named_where_most_of_the_recording_has_lost_its_kernels():
    events = [e for n in range(20) for e in launch(n + 1, 1000 * n, "gemm", 1000 * n + 5, 900)[: 3 if n < 2 else 2]]
    assert findings.hotspots_answer(read(as_kineto(events))).startswith("The trace cannot say what limits it")


def test_real_traces(shared):
    expected = pd.read_csv(shared / "gpu" / "expected_devices.csv")
    times = list(expected.columns[3:])
    for name, rows in expected.groupby("file"):
        found = read_profile(shared / "gpu" / name).devices()
        assert found[times].to_numpy() == pytest.approx(rows[times].to_numpy(), abs=rows["span_us"].max() / 1000), name
