import io
import json

import pandas as pd
import pytest

from perfutils import InputError, read_results

GROUP = {"model": "mv3", "backend": "mps", "device": "iPhone 15 (private)", "arch": "iOS 18.0", "total_rows": 3}
ROWS = [
    {
        "workflow_id": 1,
        "job_id": 11,
        "metadata_info.timestamp": "2025-06-01T10:00:00Z",
        "avg_inference_latency(ms)": 4.5,
    },
    {
        "workflow_id": 1,
        "job_id": 11,
        "metadata_info.timestamp": "2025-06-01T10:05:00Z",
        "ram(mb)": 48,
        "load_status": 0,
    },
    {"workflow_id": 2, "job_id": 12, "metadata_info.timestamp": "2025-06-02T10:00:00Z", "FAILURE_REPORT": 0},
]
TITLE, BODY = json.dumps(GROUP, separators=(",", ":")), pd.DataFrame(ROWS).to_csv(index=False)


def workbook(sheet, frame, title=None):
    data = io.BytesIO()
    with pd.ExcelWriter(data, engine="openpyxl") as writer:
        frame.to_excel(writer, sheet_name=sheet, index=False, startrow=bool(title))
        if title:
            writer.sheets[sheet]["A1"] = title
    return data.getvalue()


LAYOUTS = {
    "reply": json.dumps([{"groupInfo": GROUP, "rows": ROWS}]),
    "fetch's JSON": json.dumps({"private": [{"groupInfo": GROUP, "rows": ROWS, "table_name": "x"}], "public": []}),
    "CSV": f"{TITLE}\n{BODY}",
    "CSV with the JSON quoted": '"' + TITLE.replace('"', '""') + f'",,,,,,\n{BODY}',
    "CSV that Excel split": '"{""model"":""mv3""","backend:""mps""","device:""iPhone 15 (private)""",'
    f'"arch:""iOS 18.0""",total_rows:3}},,\n{BODY}',
    "CSV with semicolons": f"{TITLE};;;\n" + BODY.replace(",", ";").replace("4.5", "4,5"),
    "workbook": workbook("table1", pd.DataFrame(ROWS), TITLE),
}


def read(tmp_path, content):
    (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_results(tmp_path / "data")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(tmp_path, warnings_heard, layout):
    results = read(tmp_path, LAYOUTS[layout])
    labels = results[["benchmark", "backend", "device", "os", "pool", "tags"]].drop_duplicates()
    assert labels.to_numpy().tolist() == [["mv3", "mps", "iPhone 15", "iOS 18.0", "private", ""]]
    assert results[["run", "metric", "unit", "value", "error"]].fillna(-1).to_numpy().tolist() == [
        ["11", "avg_inference_latency", "ms", 4.5, ""],
        ["11", "ram", "MiB", 48, ""],
        ["12", "", "", -1, "FAILURE_REPORT"],
    ]
    assert results["time"].tolist() == [pd.Timestamp(row["metadata_info.timestamp"]) for row in ROWS]
    assert warnings_heard == []


@pytest.mark.parametrize(
    ("sheet", "labels"),
    [
        ("mv3_qnn+s22_5g_android13", ["mv3_qnn", "s22_5g", "android13"]),
        ("llama+iphone15_ios_17.3", ["llama", "iphone15", "ios_17.3"]),
        ("mv3_qnn_s22_android13", ["mv3_qnn_s22_android13", "", ""]),
    ],
)
def test_an_older_workbook(tmp_path, sheet, labels):
    frame = pd.DataFrame({"Date": ["2025-04-29 01:14:21"], "InferenceTime": [2.5], "TPS": [30]})
    results = read(tmp_path, workbook(sheet, frame))
    assert results[["benchmark", "device", "os", "metric", "unit"]].to_numpy().tolist() == [
        [*labels, "avg_inference_latency", "ms"],
        [*labels, "token_per_sec", ""],
    ]
    assert results["time"][0] == pd.Timestamp("2025-04-29 01:14:21Z")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([{"groupInfo": GROUP, "rows": 3}]), "table 1: lacks"),
        (json.dumps([{"groupInfo": GROUP, "rows": []}]), "no rows"),
        (workbook("table1", pd.DataFrame(ROWS), TITLE[:-9]), "JSON above the header is damaged"),
    ],
    ids=["shape", "empty", "title"],
)
def test_damage(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_the_real_layouts_agree(shared, warnings_heard):
    folder, key = shared / "executorch", ["run", "metric", "time", "value"]
    today = read_results(folder / "private.xlsx", folder / "public.xlsx")
    older = read_results(folder / "named_sheets_private.xlsx", folder / "named_sheets_public.xlsx")
    reply = read_results(folder / "hud_reply.json")
    tables = json.loads((folder / "hud_reply.json").read_text())
    rows = [row for table in tables for row in table["rows"]]
    latencies = sorted(row["avg_inference_latency(ms)"] for row in rows if "avg_inference_latency(ms)" in row)
    assert sorted(today.query("metric == 'avg_inference_latency'")["value"]) == latencies
    for other in (older, reply):
        assert sorted(other.query("error == ''")[key].to_numpy().tolist()) == sorted(today[key].to_numpy().tolist())
    assert (reply["error"] != "").sum() == sum("FAILURE_REPORT" in row for row in rows)
    assert warnings_heard == []
