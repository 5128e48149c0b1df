import csv
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from perfutils.cli import main
from tests.services import kusto_rig

cluster = kusto_rig.cluster

LOG = """Batch size: 1, prompt tokens: 8, tokens to generate: 64
Prompt processing (time to first token):
\tavg (us):       1.25e+06
\tavg (tokens/s): 6.4
\tp50 (us):       1.2e+06
Token generation:
\tavg (us):       50000
\tavg (tokens/s): 20
Token sampling:
\tavg (us):       62.5125
\tavg (tokens/s): 15996.8
E2E generation (entire generation loop):
\tavg (ms):       4450.5
Peak working set size (bytes): 3670016
"""
FIGURES = {
    "TTFTAvgTimeSec": 1.25,
    "TTFTAvgTokenPerSec": 6.4,
    "TokenGenerationAvgTimeSec": 0.05,
    "TokenGenerationAvgTokenPerSec": 20,
    "TokenSamplingAvgTimeSec": 0.0000625125,
    "TokenSamplingAvgTokenPerSec": 15996.8,
    "E2EGenerationAvgTimeSec": 4.4505,
    "PeakMemoryMB": 3.5,
}
LABELS = {"Model": "it's \"phi\"\n['3']", "DeviceId": "007", "Ep": "cpu", "CommitId": "1234e56"}
MOBILE = [
    *("--parse-mobile-perf", "--log-file", "run.log", "--model", LABELS["Model"]),
    *("--device-id", "007", "--commit-id", "1234e56", "--ep", "cpu"),
]
MOBILE_TABLE = dict.fromkeys(LABELS, "string") | dict.fromkeys(FIGURES, "real") | {"UploadTime": "datetime"}
SIMPLE_TABLE = {"Name": "string", "Ms": "real", "UploadTime": "datetime"}

ALL_PROVIDERS = ["ORT-CPUFp32", "ORT-CUDAFp32", "ORT-TRTFp32", "TRTFp32", "ORT-CUDAFp16", "ORT-TRTFp16", "TRTFp16"]
ORT_PROVIDERS = [ep for ep in ALL_PROVIDERS if ep.startswith("ORT")]
STAMP = "UploadTime:datetime,Identifier,Branch,CommitId,CommitDate:datetime"
EP_TABLES = {
    "fail": "Model,Ep,ErrorType,ErrorMessage,Group",
    "latency": f"Model,{':real,'.join(ALL_PROVIDERS)}:real,Group",
    "status": f"Model,{','.join(ALL_PROVIDERS)},Group",
    "memory": f"Model,{':long,'.join(ALL_PROVIDERS[1:])}:long,Group",
    "session": f"Model,{':real,'.join(ORT_PROVIDERS)}:real,{'_second:real,'.join(ORT_PROVIDERS)}_second:real,Group",
    "latency_over_time": "Model,Group,Ep,Latency:real,ReportUrl",
    "memory_over_time": "Model,Group,Ep,MemUsage:real",
    "status_over_time": "Model,Group,Ep,Pass:int",
    "session_over_time": "Model,Group,Ep,SessionCreationTime:real,SessionCreationTime_second:real",
    "specs": ".:long,Spec,Version",
    "op_metrics": "Model,Ep,op percentage in each ep:real,Group",
}
BUILD = ["-c", "abc1234", "-u", "run/7", "-t", "10.9", "-b", "main", "-d", "2025-06-01T23:30:00-08:00"]


@pytest.fixture
def post(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that holds run.log and rows.csv. Gives the exit status and all the output."""
    monkeypatch.chdir(tmp_path)
    Path("run.log").write_text(LOG, encoding="utf-8")
    Path("rows.csv").write_text("Name,Ms\n007,4.2e-11\nb,\n", encoding="utf-8")
    return lambda *args: (main(["post", *map(str, args)]), "".join(capsys.readouterr()))


@pytest.fixture
def upload(post, cluster):
    cluster.create("T", SIMPLE_TABLE)
    return lambda *args: post("--kusto-conn", cluster.url, "--kusto-db", "perf", "--kusto-table", "T", *args)


def cells(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_csv_file_lands_by_name_with_the_time_of_its_upload(upload, cluster):
    cluster.create("T", dict(reversed(SIMPLE_TABLE.items())))
    assert upload("--upload-csv", "rows.csv") == (0, "T: 2 rows stored.\n")
    rows = cluster.rows("T")
    assert cells(rows, "Name", "Ms") == [("007", 4.2e-11), ("b", None)]
    assert rows[0]["UploadTime"].microsecond == 0
    assert timedelta(0) <= datetime.now(UTC) - rows[0]["UploadTime"].replace(tzinfo=UTC) < timedelta(minutes=5)


def test_types_that_parquet_cannot_fill(upload, cluster):
    kinds = ["timespan", "guid", "decimal", "dynamic", "real", "long", "bool"]
    cluster.create("T", {f"a {kind}": kind for kind in kinds} | {"Lab": "string", "UploadTime": "datetime"})
    header = ",".join(f"a {kind}" for kind in kinds)
    Path("rows.csv").write_text(f"{header}\n00:01:30.5,{uuid.UUID(int=7)},0.1,[1],-inf,-3,true\n", encoding="utf-8")
    assert upload("--upload-csv", "rows.csv", "--tag", "Lab=north")[0] == 0
    (row,) = cluster.engine.sql('SELECT * EXCLUDE "UploadTime" FROM T').fetchall()
    assert row == (timedelta(seconds=90.5), uuid.UUID(int=7), Decimal("0.1"), "[1]", float("-inf"), -3, True, "north")


def test_other_names_are_refused_with_both_lists_unless_by_position(upload, cluster):
    cluster.create("T", {"model": "string", "latency": "real", "when": "string"})
    status, output = upload("--upload-csv", "rows.csv")
    assert status == 2 and "Name, Ms, UploadTime" in output and "model, latency, when" in output
    assert cluster.rows("T") == []
    assert upload("--upload-csv", "rows.csv", "--by-position")[0] == 0
    assert cells(cluster.rows("T"), "model", "latency") == [("007", 4.2e-11), ("b", None)]


def test_a_table_that_is_missing_or_lacks_a_column_is_refused(upload, cluster):
    cluster.create("T", {"Name": "string", "UploadTime": "datetime"})
    assert upload("--upload-csv", "rows.csv", "--by-position")[0] == 2
    cluster.create("Phones", cluster.schemas.pop("T"))
    status, output = upload("--upload-csv", "rows.csv")
    assert status == 2 and "there is no table T" in output
    assert cluster.rows("Phones") == cluster.messages == []


def test_another_machines_rows_of_the_same_second_do_not_confirm_ours(upload, cluster, monkeypatch):
    def their_rows_in_place_of_ours(ingest=cluster.ingest):
        ingest()
        cluster.engine.execute("UPDATE T SET Name = 'theirs'")

    monkeypatch.setenv("PERFUTILS_KUSTO_WAIT", "0.3")
    monkeypatch.setattr(cluster, "ingest", their_rows_in_place_of_ours)
    status, output = upload("--upload-csv", "rows.csv")
    assert status == 3 and "have not arrived" in output and "stored" not in output
    assert len(cluster.rows("T")) == 2


def test_no_wait_does_not_claim_that_rows_are_stored(upload, cluster):
    cluster.paused = True
    assert upload("--upload-csv", "rows.csv", "--no-wait") == (0, "T: 2 rows queued, not confirmed.\n")


def test_a_log_gives_a_row_for_each_run_in_the_csv_file_and_in_the_table(upload, cluster):
    cluster.create("T", MOBILE_TABLE)
    Path("run.log").write_text(LOG + LOG.replace("4450.5", "5000"), encoding="utf-16", newline="\r\n")
    assert upload(*MOBILE) == (0, "Wrote 2 rows to data.csv.\nT: 2 rows stored.\n")
    expected = [LABELS | FIGURES, LABELS | FIGURES | {"E2EGenerationAvgTimeSec": 5}]
    assert [{name: row[name] for name in expected[0]} for row in cluster.rows("T")] == expected
    written = read_rows("data.csv")
    assert list(written[0]) == [*LABELS, *FIGURES]
    assert [row | {name: float(row[name]) for name in FIGURES} for row in written] == expected


@pytest.mark.parametrize("fault", [{"containers": ["refuses"]}, {"deliveries": 0}])
def test_a_failed_upload_exits_3_and_leaves_the_local_files(upload, cluster, monkeypatch, fault):
    cluster.create("T", MOBILE_TABLE)
    monkeypatch.setenv("PERFUTILS_KUSTO_WAIT", "0.3")
    vars(cluster).update(fault)
    status, output = upload(*MOBILE, "--output-csv", "out/rows.csv", "--debug")
    assert status == 3 and "stored" not in output
    assert "sig=" not in output and kusto_rig.IDENTITY_TOKEN not in output
    assert len(read_rows("out/rows.csv")) == 1 and Path("run.log").read_text(encoding="utf-8") == LOG


def test_a_dry_run_writes_the_csv_file_and_contacts_nothing(upload, post, cluster):
    Path("run.log").write_text(LOG.partition("Peak")[0], encoding="utf-8")
    for command in (post, upload):
        status, output = command(*MOBILE, "--dry-run")
        assert status == 0 and "no figure for PeakMemoryMB" in output and "nothing was uploaded" in output
    assert cells(read_rows("data.csv"), "TTFTAvgTimeSec", "PeakMemoryMB") == [("1.25", "")]
    assert cluster.requests == []


def test_labels_override_a_csv_files_own(post):
    Path("rows.csv").write_text("Model,Ms\nold,1\n", encoding="utf-8")
    _, output = post("--upload-csv", "rows.csv", "--model", "new", "--device", "phone", "--dry-run")
    assert "\nnew,1," in output and "has no column DeviceId" in output


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--dry-run"], "say what to post"),
        (["--upload-csv", "rows.csv"], "also needs --kusto-conn, --kusto-db, --kusto-table"),
        ([*MOBILE[:-2], "--dry-run"], "also needs --ep"),
        ([*MOBILE, "--output-csv", "run.log", "--dry-run"], "would overwrite the log"),
        (["--log-file", "rows.csv", MOBILE[0], *MOBILE[3:], "--dry-run"], "holds no result"),
        (["-r", ".", *BUILD, "--dry-run"], "holds no rows"),
        (["-r", ".", *BUILD[:-1], "yesterday", "--dry-run"], "is not a time"),
    ],
)
def test_bad_usage(post, args, message):
    status, output = post(*args)
    assert status == 2 and message in output
    assert not Path("data.csv").exists()


def write_group(folder, model):
    files = {
        "latency": [
            ["Model", "ORT-CPUFp32 \r\nmean (ms)", "ORT-CPUFp32 \r\n90th percentile (ms)", "ORT-TRTFp16 \r\nmean (ms)",
             "ORT-TRTFp16 \r\npeak memory usage (MiB)", "OpenVINO \r\nmean (ms)"],
            [model, "43.61", "50", "1.234", "873", "9"],
        ],
        "status": [["Model", *ALL_PROVIDERS], [model, "Pass", "Fail", "", "", "", "Pass", ""]],
        "session": [
            ["Model", "ORT-TRTFp16 \n second session creation time (s)", "ORT-TRTFp16 \n session creation time (s)"],
            [model, "0.5", "2.5"],
        ],
        "fail": [["model", "ep", "error type", "error message"], [model, "ORT-CUDAFp32", "runtime error", 'a, "b"\nc']],
        "specs": [[".", "Spec", "Version"], ["1", "CPU", "x"], ["2", "CUDA", "12.10"]],
        "op_metrics": [["Model", "Ep", "op percentage in each ep"]],
    }  # fmt: skip
    Path(folder).mkdir(parents=True)
    for name, rows in files.items():
        with Path(folder, f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)


@pytest.fixture
def post_folder(post, cluster):
    for table, columns in EP_TABLES.items():
        pairs = (column.partition(":")[::2] for column in f"{columns},{STAMP}".split(","))
        cluster.create(f"ep_model_{table}", {name: kind or "string" for name, kind in pairs})
    target = ["--kusto_conn", cluster.url, "--database", "perf"]
    return lambda folder, *args: post("-r", folder, *BUILD, *target, *args)


def test_a_result_folder_fills_the_dashboards_tables(post_folder, cluster):
    write_group("out/result/partner", "p")
    write_group("out/result/zoo", "z")
    status, output = post_folder("out", "--use_tensorrt_oss_parser", "9f98e2ebe7")
    assert status == 0 and "no columns for OpenVINO" in output and "op_metrics" not in output
    rows = {table: cluster.rows(f"ep_model_{table}") for table in EP_TABLES}
    stamps = {row for table in rows.values() for row in cells(table, "Identifier", "Branch", "CommitId", "CommitDate")}
    assert stamps == {("2025-06-01_abc1234_10.9_oss_9f98e2_main", "main", "abc1234", datetime(2025, 6, 2, 7, 30))}
    assert [len(table) for table in rows.values()] == [2, 2, 2, 2, 2, 14, 12, 6, 10, 10, 0]
    assert cells(rows["latency"], "Model", "Group", *ALL_PROVIDERS)[1] == ("z", "zoo", 43.61, *[None] * 4, 1.234, None)
    assert cells(rows["memory"], *ALL_PROVIDERS[1:])[0] == (*[None] * 4, 873, None)
    assert cells(rows["session"], "ORT-TRTFp16", "ORT-TRTFp16_second", "ORT-CPUFp32")[0] == (2.5, 0.5, None)
    assert cells(rows["fail"], "Ep", "ErrorMessage", "Group")[0] == ("ORT-CUDAFp32", 'a, "b"\nc', "partner")
    assert ("ORT-TRTFp16", 1.234, "run/7") in cells(rows["latency_over_time"], "Ep", "Latency", "ReportUrl")
    assert ("ORT-TRTFp16", 873) in cells(rows["memory_over_time"], "Ep", "MemUsage")
    times = cells(rows["session_over_time"], "Ep", "SessionCreationTime", "SessionCreationTime_second")
    assert ("ORT-TRTFp16", 2.5, 0.5) in times
    assert cells(rows["status_over_time"], "Ep", "Pass")[:3] == [
        (ALL_PROVIDERS[0], 1),
        (ALL_PROVIDERS[1], 0),
        (ALL_PROVIDERS[5], 1),
    ]
    assert cells(rows["specs"], ".", "Spec", "Version")[1:5] == [
        (2, "CUDA", "12.10"),
        (3, "Branch", "main"),
        (4, "CommitId", "abc1234"),
        (5, "CommitTime", "2025-06-01 23:30:00-08:00"),
    ]


def test_one_table_that_does_not_fit_stops_them_all(post_folder, cluster):
    write_group("out/zoo", "z")
    cluster.create("ep_model_specs", cluster.schemas["ep_model_specs"] | {"Version": "real"})
    status, output = post_folder("out")
    assert status == 2 and 'column "Version": "x" does not fit' in output
    assert cluster.rows("ep_model_fail") == cluster.messages == []


def test_the_harnesss_own_folder(shared, post_folder, cluster):
    assert post_folder(shared / "results" / "ep_perf")[0] == 0
    latency = cluster.rows("ep_model_latency")
    assert cells(latency, "Model", "Group", *ALL_PROVIDERS[:3]) == [
        ("a", "demo-group", 43.61, 4.18, 2.0),
        ("b", "demo-group", 1.0, None, None),
    ]
    assert latency[0]["Identifier"] == "2025-06-01_abc1234_10.9_builtin_main"
    assert cells(cluster.rows("ep_model_op_metrics"), "op percentage in each ep") == [(0.9,), (0.8,)]


def test_real_logs(shared, post):
    for name, first_token, memory in (("phone", [0.140607], 2864254976), ("two_runs", [1.6062, 1.63071], 6291603456)):
        log = shared / "results" / "genai" / f"{name}.log"
        assert post("--log-file", log, MOBILE[0], *MOBILE[3:], "--dry-run")[0] == 0
        rows = read_rows("data.csv")
        assert [float(row["TTFTAvgTimeSec"]) for row in rows] == first_token
        assert float(rows[0]["PeakMemoryMB"]) == memory / 2**20
