import json
from datetime import UTC, datetime

import pandas as pd
import pytest

from perfutils import InputError, read_results
from perfutils.datasets import Reply, fetch_reply, list_tables, select_tables, take_tables
from perfutils.report import charts, findings
from tests.services.hud_server import cuda_table, serving, table

GALAXY, PUBLIC = {"device": "Samsung Galaxy S22+ (private)", "arch": "Android 14"}, {"device": "Apple iPhone 15"}
LAB = [
    table(failed=[4]),
    table(arch="iOS", days=[], failed=[5]),
    table("org/Llama-1B", "qlora", **GALAXY),
    table("broken", days=[], failed=[1, 2]),
    table(**PUBLIC, days=[1, 6]),
    table("org/Llama-1B", "qlora", "Samsung Galaxy S22+", "Android 12"),
    table(device="Pixel", arch="Android 15"),
]
CUDA = cuda_table(pd.date_range("2025-12-01", periods=6))
IPHONE, LLAMA = "mv3-mps-apple_iphone_15-ios_18.0", "org_llama_1b-qlora-samsung_galaxy_s22plus-android_1"


def select(tables=LAB, **filters):
    return select_tables(Reply(tables, "the HUD"), **filters)


def all_findings(dataset):
    found = findings.fetch_findings(dataset.tables, dataset.runs, dataset.coverage, dataset.dropped)
    return {one.headline: one for one in found}


@pytest.mark.parametrize(
    ("filters", "private", "public"),
    [
        ({}, [IPHONE, LLAMA + "4"], [IPHONE]),
        ({"any_os": True}, [IPHONE, LLAMA + "4"], [IPHONE, LLAMA + "2"]),
        ({"models": "mv3"}, [IPHONE], [IPHONE]),
        ({"backends": ["qlora"]}, [LLAMA + "4"], []),
        ({"device_pools": ["samsung_s22_private"], "any_os": True}, [LLAMA + "4"], [LLAMA + "2"]),
        ({"device_pools": ["apple_iphone_15_private", "samsung_s22_private"], "backends": "mps"}, [IPHONE], [IPHONE]),
    ],
)
def test_selection(filters, private, public):
    dataset = select(**filters)
    assert [[one["table_name"] for one in pool] for pool in (dataset.private, dataset.public)] == [private, public]
    assert dataset.tables["rows"].sum() + dataset.dropped["rows"].sum() == sum(len(one["rows"]) for one in LAB)


def test_what_was_dropped_and_what_a_store_gets():
    dataset = select()
    reasons = dataset.dropped.groupby("reason")["rows"].sum().to_dict()
    assert reasons == {"another OS": 3, "job failed": 1, "no match": 3, "run failed": 3}
    assert (dataset.results["value"].count(), (dataset.results["error"] != "").sum()) == (8, 4)


def test_with_no_private_tables_the_public_ones_stay(warnings_heard):
    dataset = select(LAB[4:], models="mv3")
    assert (dataset.private, len(dataset.public)) == ([], 2)
    assert "no results from private devices" in warnings_heard[0]
    assert "No private device has results." in all_findings(dataset)


@pytest.mark.parametrize("output_type", ["excel", "csv", "json"])
@pytest.mark.parametrize("phones", [[], LAB[:1]])
def test_cuda_tables_are_kept_in_no_pool_with_or_without_phones(tmp_path, phones, output_type, warnings_heard):
    dataset = select([*phones, CUDA])
    dataset.write(tmp_path, output_type)
    cuda = read_results(tmp_path, strict=True).query("backend == 'cuda-aoti'")
    assert (set(cuda["pool"]), len(cuda)) == ({""}, 6 * 3)
    assert cuda.loc[cuda["metric"] == "total_inference_time", "value"].sum() == 3006
    assert (dataset.public, warnings_heard) == ([], [])
    assert any("phone jobs ended on 21 Nov 2025" in headline for headline in all_findings(dataset))


def test_filters_select_among_cuda_tables_too():
    assert select([*LAB, CUDA], backends="cuda-aoti").tables["device"].tolist() == ["NVIDIA A10G"]
    with pytest.raises(InputError, match="phone jobs ended on 2025-11-21"):
        select([CUDA], device_pools="samsung_s22_private")


def test_an_analysts_own_reason_leaves_a_table_out():
    reply = Reply([table(days=range(1, 9)), table("short")], "the HUD")
    tables = list_tables(reply)
    tables.loc[tables["measured"] < 5, "reason"] = "too short"
    dataset = take_tables(reply, tables)
    assert dataset.dropped[["reason", "benchmark", "rows"]].to_numpy().tolist() == [["too short", "short", 3]]
    assert set(dataset.results["benchmark"]) == {"mv3"}


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        ({"start_time": "2026-01-01", "end_time": "2026-01-03"}, "phone jobs ended on 21 Nov 2025"),
        ({"start_time": "2024-01-01", "end_time": "2024-01-03"}, "None of ExecuTorch's phone jobs uploaded"),
        ({"start_time": "2125-01-01", "end_time": "2125-01-03"}, "starts in the future"),
        ({"last": "2d", "benchmark_name": "executorch"}, "no benchmark executorch of pytorch/executorch"),
        ({"start_time": "2001-01-01", "end_time": "2001-01-03", "saved": "sample:hud_reply"}, "has no rows in it"),
    ],
)
def test_an_empty_range_says_why(asked, why, warnings_heard):
    with serving(LAB) as server:
        reply = fetch_reply(**asked, base_url=server.url)
    (found,) = findings.fetch.missing_results(select_tables(reply).runs, reply)
    assert why in found.detail
    assert any("They date from" in text for text in warnings_heard) == ("saved" in asked)


def test_filters_that_match_nothing(warnings_heard):
    with pytest.raises(InputError, match=r"no private table has the model 'mv'. Did you mean mv3\?"):
        select(models="mv")
    with pytest.raises(InputError, match="together"):
        select(models="mv3", backends="qlora")
    assert len(select(models=["mv3", "vit"]).private) == 1
    assert "'vit'" in warnings_heard[0]


@pytest.mark.parametrize("output_type", ["excel", "csv", "json"])
def test_files_read_back_and_replace_earlier_ones(tmp_path, output_type):
    select([*LAB, CUDA], any_os=True).write(tmp_path, output_type)
    dataset = select([table("=1+1", "<b>é</b>", 'a, "b" (private)', failed=[4])])
    dataset.write(tmp_path, output_type)
    expected = dataset.results.query("error == ''").drop(columns="source").reset_index(drop=True)
    pd.testing.assert_frame_equal(read_results(tmp_path, strict=True).drop(columns="source"), expected)


def test_the_layouts_are_executorchs(tmp_path):
    dataset = select()
    for output_type in ("excel", "csv", "json"):
        dataset.write(tmp_path, output_type)
    group, rows = LAB[0]["groupInfo"] | {"aws_type": "private"}, LAB[0]["rows"][1:]
    sheets = pd.read_excel(tmp_path / "private.xlsx", sheet_name=None, header=None, engine="openpyxl")
    assert list(sheets) == ["table1", "table2"]
    assert json.loads(sheets["table1"].iat[0, 0]) == group
    assert pd.read_excel(tmp_path / "private.xlsx", skiprows=1, engine="openpyxl").to_dict("records") == rows
    assert json.loads((tmp_path / "private/table1.csv").read_text().splitlines()[0]) == group
    assert pd.read_csv(tmp_path / "private/table1.csv", skiprows=1).to_dict("records") == rows
    whole = json.loads((tmp_path / "benchmark_results.json").read_text())
    assert whole["private"][0] == {"groupInfo": group, "rows": rows, "table_name": IPHONE}
    assert json.loads(dataset.as_text("print")) == whole
    assert "2025-06-03T00:00:00Z" in dataset.as_text("df")
    assert (dataset.write(tmp_path, "df"), dataset.as_text("excel")) == ([], "")


def test_coverage_spans_the_range_and_counts_a_split_job_once():
    split = table(days=[2], failed=[3])
    split["rows"].append(split["rows"][1] | {"metadata_info.timestamp": "2025-06-02T00:10:00Z"})
    dataset = select_tables(Reply([split], "the HUD", *(datetime(2025, 6, day, tzinfo=UTC) for day in (1, 5))))
    assert dataset.coverage[["runs", "failed"]].to_numpy().tolist() == [[0, 0], [1, 0], [0, 1], [0, 0]]
    assert dataset.tables[["rows", "runs", "failed"]].to_numpy().tolist() == [[2, 1, 1]]


def test_findings():
    found = all_findings(select())
    assert found["1 series failed in every run."].detail.startswith("broken (mps)")
    assert found["1 run failed, in 1 series."].detail.startswith("1 of 4 (25%) in mv3 (mps)")
    assert found["The public devices measured nothing on 4 of 6 days."].detail.endswith("2 Jun 2025 to 5 Jun 2025.")
    assert "--any-os to match 1" in found["No public table matches 1 of the 2 private tables."].next_step
    assert {"1 job failed as a whole.", "3 series had fewer than 5 runs."} < found.keys()


def test_a_series_that_stopped():
    found = all_findings(
        select([table(days=range(1, 21)), table("old", days=range(1, 9)), table("rare", days=[1, 8, 15])])
    )
    assert found["1 series stopped while the rest of the pool went on."].detail.endswith("on 8 Jun 2025.")
    assert found["None of the 31 runs failed."].severity == "good"


@pytest.mark.parametrize(
    ("tables", "answer"), [([], "nothing was measured"), ([LAB[3]], "2 runs failed, and none measured anything")]
)
def test_nothing_to_write(tmp_path, tables, answer):
    dataset = select(tables)
    assert dataset.write(tmp_path) == list(tmp_path.iterdir()) == []
    assert findings.fetch_answer(dataset.tables, dataset.runs) == f"In this range of time {answer}."
    assert next(iter(all_findings(dataset).values())).severity != "good"
    assert (charts.coverage_calendar(dataset.coverage) is None) == (not tables)


def test_the_calendar_is_bounded_and_loses_no_run():
    tables = [table("a$_$b", days=range(1, 31), failed=[9]), table("b", days=range(1, 31)), table("c")]
    dataset = select_tables(
        Reply(tables, "the HUD", datetime(2025, 1, 1, tzinfo=UTC), datetime(2025, 7, 1, tzinfo=UTC))
    )
    (axes,) = charts.coverage_calendar(dataset.coverage, count=2).axes
    assert [text.get_text() for text in axes.get_yticklabels()][1:] == [r"a\$_\$b (mps)", "c (mps)"]
    assert sum(int(text.get_text()) for text in axes.texts) == 29 + 3
    assert axes.get_xlabel().startswith("6 days")
