"""The whole command, against a HUD on loopback."""

import json
import re
from pathlib import Path

import pandas as pd

from perfutils import assess_stability, open_store, read_results
from tests.services.hud_server import cuda_table, serving, table

JUNE = ("--startTime", "2025-06-01T00:00:00", "--endTime", "2025-07-01T00:00:00")


def test_the_real_reply_through_a_429_and_a_503(cli, shared, tmp_path):
    tables = json.loads((shared / "executorch/hud_reply.json").read_text())
    with serving(tables, [(429, {"Retry-After": 1}, ""), None, (503, {}, "<html>")]) as server:
        done = cli("fetch", *JUNE, "--base-url", server.url, "--outputDir", tmp_path)
    assert done.returncode == 0, done.stderr
    for pool, size in {"private": (13, 132), "public": (9, 116)}.items():
        sheets = pd.read_excel(tmp_path / f"{pool}.xlsx", sheet_name=None, skiprows=1, engine="openpyxl")
        assert (len(sheets), sum(map(len, sheets.values()))) == size
    expected = pd.read_csv(shared / "executorch/expected_stability.csv")
    key = ["benchmark", "backend", "device", "os", "pool", "metric"]
    both = assess_stability(read_results(tmp_path, strict=True), "avg_inference_latency").merge(expected, on=key)
    assert len(both) == 22
    assert (both["cv_pct_x"] - both["cv_pct_y"]).abs().max() < 1e-6


def test_filters_csv_a_store_and_a_token(cli, tmp_path):
    tables = [table("<b>x</b>", failed=[4]), table("<b>x</b>", device="Apple iPhone 15"), table("other")]
    flags = (
        "--models",
        "<b>x</b>",
        "--backends",
        "mps",
        "qnn",
        "--device-pools",
        "apple_iphone_15_private",
        "--no-silent",
    )
    places = ("--outputType", "csv", "--outputDir", tmp_path / "out", "--store", tmp_path / "store")
    with serving(tables) as server:
        done = cli("fetch", *JUNE, *flags, *places, "--base-url", server.url, env={"HUD_API_TOKEN": "s3cret"})
    assert done.returncode == 0, done.stderr
    assert "The store took 7 new rows" in done.stdout
    assert "dropped 3 rows: filtered" in done.stdout
    assert "'qnn'" in done.stderr
    assert sorted(path.parent.name for path in tmp_path.glob("out/*/table1.csv")) == ["private", "public"]
    assert open_store(tmp_path / "store").read()["error"].tolist().count("FAILURE_REPORT") == 1
    assert all(headers["x-hud-internal-bot"] == "s3cret" for _, headers in server.requests)
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.glob("out/fetch.*"))
    assert "<b>x</b>" not in (tmp_path / "out/fetch.html").read_text(encoding="utf-8")


def test_the_manuals_examples_work_for_both_periods(cli, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/fetch.md").read_text(encoding="utf-8")
    lines = [line.split()[1:] for text in re.findall(r"```text\n(.*?)```", manual, re.S) for line in text.splitlines()]
    lately = pd.date_range(end=pd.Timestamp.now("UTC") - pd.Timedelta(hours=1), periods=10)
    tables = [table(days=range(1, 11)), table(device="Apple iPhone 15", days=range(1, 11)), cuda_table(lately)]
    with serving(tables) as server:
        done = [cli(*line, *["--base-url", server.url] * (line[0] == "fetch"), cwd=tmp_path) for line in lines]
    assert [(one.returncode, one.stderr) for one in done] == [(0, "")] * 4
    assert "1 private table with 10 rows and 1 public table with 10 rows" in done[0].stdout
    assert all(words in done[2].stdout for words in ("1 table with 10 rows", "other.xlsx", "phone jobs ended"))
    assert "whisper-small" in done[3].stdout


def test_bot_protection_exits_3_and_writes_nothing(cli, tmp_path):
    with serving(faults=[(200, {}, "<html>Checkpoint</html>")]) as server:
        done = cli("fetch", "--last", "2d", "--base-url", server.url, "--output-dir", tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (3, [])
    assert "bot protection" in done.stderr
    assert "Traceback" not in done.stderr
