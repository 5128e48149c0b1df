"""The profiles of TensorRT, TFLite, OpenVINO, ExecuTorch and Nsight Systems."""

import json
import random
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import flatbuffers
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError, read_profile, read_results
from perfutils.profiles import ProfileDiff
from perfutils.report import findings
from tests.profiles.traces import read, self_times

LAYERS = {"conv1": 300, "fc": 120, "pool 2": 7}


def tensorrt(layers):
    rows = [{"name": name, "timeMs": us / 100, "averageMs": us / 1000, "percentage": 1} for name, us in layers.items()]
    return json.dumps([{"count": 10}, *rows]).encode()


def trtexec_log(layers):
    lines = ["=== Profile (10 iterations ) ===", "   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer"]
    lines += [f"{us / 100:11.2f} {us / 1000:12.4f} 0.0000 1.0   {name}" for name, us in {**layers, "Total": 1}.items()]
    return ("&&&& RUNNING TensorRT.trtexec\n" + "".join(f"[01/02/2026-10:00:00] [I] {x}\n" for x in lines)).encode()


def tflite(layers):
    def table(title, rows):
        head = f"===== {title} =====\n\t[node type]\t[first]\t[avg ms]\t[%]\t[cdf%]\t[mem KB]\t[times called]\t[Name]\n"
        return head + "".join(f"\tCONV\t9.9\t{us / 1000:.3f}\t1%\t1%\t0\t1\t[{name}]:0\n" for name, us in rows.items())

    parts = ["Profiling Info for Benchmark Initialization:", table("Run Order", {"AllocateTensors": 5000})]
    parts += ["Operator-wise Profiling Info for Regular Benchmark Runs:", table("Run Order", layers)]
    return "\n".join([*parts, table("Top by Computation Time", layers)]).encode()


def openvino(layers):
    rows = [f"{name};EXECUTED;Convolution;jit;{us / 1000};0" for name, us in layers.items()]
    head = "layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms)"
    return "\n".join([head, *rows, "skipped;NOT_RUN;Relu;undef;0;0", "Total;;;;9;9"]).encode()


def etdump(layers):
    """Built by the FlatBuffers library. The layers run in a delegate, in a slow first run and two more."""
    builder = flatbuffers.Builder()

    def table(size, offsets, numbers=()):
        builder.StartObject(size)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in numbers:
            builder.PrependUint64Slot(slot, number, 0)
        return builder.EndObject()

    def vector(items):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    def timed(slot, name, us):
        return table(3, {0: table(8, {slot: builder.CreateString(name)}, [(6, 77), (7, 77 + 1000 * us)])})

    runs = []
    for slower in (9, 1, 1):
        events = [timed(4, name, us * slower) for name, us in layers.items()]
        events += [timed(0, name, slower * sum(layers.values())) for name in ("DELEGATE_CALL", "Method::execute")]
        runs.append(table(4, {3: vector(events)}))
    builder.FinishSizePrefixed(table(2, {1: vector(runs)}), b"ED00")
    return bytes(builder.Output())


def nsight(layers):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("""
            create table StringIds (id, value);
            create table NVTX_EVENTS (start, end, globalTid, text, textId);
            create table CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
            create table CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, globalPid, correlationId,
                demangledName, blockX, blockY, blockZ, gridX, gridY, gridZ);
            insert into StringIds values (0, 'cudaLaunchKernel_v7000'), (1, 'gemm');
        """)
        now, process = 1000, 5 << 24
        for number, (name, us) in enumerate(layers.items(), 1):
            for table, row in {
                "NVTX_EVENTS": (now, now + 1000 * us, process + 6, name, None),
                "CUPTI_ACTIVITY_KIND_RUNTIME": (now + 10, now + 20, process + 6, number, 0),
                "CUPTI_ACTIVITY_KIND_KERNEL": (now + 30, now + 30 + 500 * us, 0, 7, process, number, *[1] * 7),
            }.items():
                database.execute(f"insert into {table} values ({', '.join('?' * len(row))})", row)
            now += 1000 * us + 1000
        database.commit()
        return database.serialize()


WRITERS = pytest.mark.parametrize("write", [tensorrt, trtexec_log, tflite, openvino, etdump, nsight])
NAMES = st.from_regex(r"[a-z][a-z0-9_/.]{0,12}", fullmatch=True)


@WRITERS
def test_each_layers_time_comes_back(write):
    @given(st.dictionaries(NAMES, st.integers(1, 10**6), min_size=1, max_size=6))
    def check(layers):
        found = dict(read(write(layers)).hotspots("node").query("self_us > 0.1")[["node", "per_run_us"]].to_numpy())
        assert found == pytest.approx(layers)

    check()


@WRITERS
def test_a_cut_or_damaged_file_is_read_or_refused_but_never_crashes(write):
    chance, whole, refused = random.Random(1), write(LAYERS), 0
    for _ in range(120):
        data = bytearray(whole[: chance.randrange(len(whole))] if chance.random() < 0.4 else whole)
        for _ in range(chance.choice([1, 3, 30]) if data else 0):
            data[chance.randrange(len(data))] = chance.choice([0, 255, 45, 57, chance.randrange(256)])
        refused += 1
        with suppress(InputError):
            assert (read(bytes(data)).nodes["self_us"] >= 0).all()
            refused -= 1
    assert refused


@pytest.mark.parametrize("write", [tensorrt, trtexec_log, tflite, etdump])
def test_half_a_file_is_not_taken_for_the_whole(write):
    whole = write(LAYERS)
    with pytest.raises(InputError):
        read(whole[: whole.index(b"pool 2")])


def test_a_layer_with_no_name_is_not_dropped():
    with pytest.raises(InputError, match="entry 3 lacks a layer's name"):
        read(tensorrt(LAYERS).replace(b'"name": "fc", ', b""))


def test_openvinos_columns_may_come_in_any_order_and_case():
    lines = [" ; ".join(line.split(";")[::-1]) for line in openvino(LAYERS).decode().split("\n")]
    assert self_times(read("\n".join([lines[0].upper(), *lines[1:]]).encode()), "node") == LAYERS


def test_nsights_kernels_belong_to_the_range_that_launched_them():
    profile = read(nsight(LAYERS))
    assert dict(profile.device_hotspots("op")[["op", "device_us"]].to_numpy()) == {n: t / 2 for n, t in LAYERS.items()}
    assert profile.devices()["idle_us"].tolist() == [151 + 61]


def test_nsights_own_format_gets_the_export_command():
    with tempfile.TemporaryDirectory() as folder, pytest.raises(InputError, match="nsys export --type sqlite"):
        Path(folder, "a.nsys-rep").write_bytes(b"\0" * 50)
        read_profile(Path(folder, "a.nsys-rep"))


def test_two_engines_that_fused_differently_are_compared_by_their_work():
    before = read(tensorrt({"Conv_0": 300, "Relu_1": 100, "Gemm_2": 50}))
    after = read(tensorrt({"Conv_0 + Relu_1": 150, "Gemm_2": 50, "Reformatting CopyNode for Input Tensor 0": 20}))
    assert self_times(after)["Reformat"] == 20
    diff = ProfileDiff(before, after)
    assert diff.moved_work[["baseline_ops", "candidate_ops", "change_us"]].to_numpy().tolist() == [
        [("Conv", "Relu"), ("Conv + Relu",), -250]
    ]
    assert "noise was not checked" in findings.profile_diff_answer(diff)


def test_a_profile_is_kept_with_its_run(cli, tmp_path):
    (tmp_path / "r.csv").write_text("model,latency_ms\nnet,0.43\n", encoding="utf-8")
    (tmp_path / "p.json").write_bytes(tensorrt({"Conv_0": 300, "Conv_1": 120}))
    done = cli("ingest", "r.csv", "--profile", "p.json", "--store", "store", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    stored = read_results(tmp_path / "store")
    assert (stored["run"].nunique(), sorted(stored["value"])) == (1, pytest.approx([0.42, 0.43]))


def test_a_name_like_a_formula_stays_text_in_the_csv(cli, tmp_path):
    (tmp_path / "p.json").write_bytes(tensorrt({"=1+1": 300}))
    assert cli("top", "p.json", "--csv", "out", cwd=tmp_path).returncode == 0
    assert "'=1+1" in (tmp_path / "out_cpu_kernel_times.csv").read_text(encoding="utf-8-sig")


def test_real_files(shared):
    for name, per_run_us, node, its_us in pd.read_csv(shared / "runtimes" / "expected.csv").itertuples(index=False):
        table = read_profile(shared / "runtimes" / name).hotspots("node")
        assert (table["per_run_us"].sum(), table["per_run_us"][0]) == pytest.approx((per_run_us, its_us), 0.01), name
        assert table["node"][0] == node


@pytest.mark.parametrize(
    "text",
    [
        "Saved today\nEvent_Name; AVG (ms); event_block_name; is_delegated_op\n\nnative_call_add; 1,5; "
        "Execute; False\n",
        "event_block_name,event_name,avg (ms),is_delegated_op\nExecute,native_call_add,1.5,False\n \nTotal,,1.5,\n",
    ],
)
def test_an_inspectors_table_that_has_been_through_a_spreadsheet(text, tmp_path, warnings_heard):
    (tmp_path / "events.csv").write_text(text, encoding="utf-8")
    assert read_profile(tmp_path / "events.csv").hotspots()[["op", "self_us"]].to_numpy().tolist() == [["add", 1500]]
