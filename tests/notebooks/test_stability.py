import re

import pandas as pd
import pytest


@pytest.fixture(scope="module")
def phones(run_report, shared):
    """ExecuTorch's own command line, with every flag that it has."""
    private, public = (shared / "executorch" / f"{pool}.xlsx" for pool in ("private", "public"))
    flags = ["--metric", "avg_inference_latency(ms)", "--verbose-level", "3"]
    return run_report("stability", "--primary-file", private, "--reference-file", public, *flags)


@pytest.fixture(scope="module")
def gated(run_report, tmp_path_factory):
    lines = ["benchmark,pool,latency (ms)"]
    for name, pool, swing in [("=1+1", "private", 0.01), ("<b>x</b>", "private", 3), ("=1+1", "public", 2)]:
        lines += [f"{name},{pool},{10 + swing * (run * 7 % 12) / 12:.4f}" for run in range(12)]
    (path := tmp_path_factory.mktemp("stability") / "runs.csv").write_text("\n".join(lines), encoding="utf-8")
    return run_report("stability", path, "--min-score", "80")


def test_the_workbook_reproduces_executorch(phones, shared):
    expected = pd.read_csv(shared / "executorch" / "expected_stability.csv").query("metric == 'avg_inference_latency'")
    key = ["benchmark", "backend", "device", "pool"]
    sheet, expected = (table.sort_values(key, ignore_index=True) for table in (phones.sheet("Stability"), expected))
    pd.testing.assert_frame_equal(sheet[expected.columns], expected, rtol=1e-6, atol=1e-9, check_dtype=False)
    assert (phones.returncode, len(phones.sheet("Comparison"))) == (0, 13)
    assert phones.sheet("Ratings")["primary"].tolist() == [3, 1, 3, 6]


def test_the_highest_verbose_level_prints_groups_pairs_and_every_series(phones):
    assert "mean_score" in phones.stdout and "reference_score" in phones.stdout
    assert len(re.findall(r"Five runs a side find a change of \S+%(?! or less)", " ".join(phones.stdout.split()))) == 31


def test_a_low_score_fails_the_gate_and_the_report_is_still_written(gated):
    assert gated.returncode == 1
    assert gated.summary["gate"]["reason"].startswith("1 of 2 series scored under 80: <b>x</b>")
    assert "&lt;b&gt;x&lt;/b&gt;" in gated.html and "<b>x</b>" not in gated.html
    assert "mean_score" not in gated.stdout


def test_the_pools_of_one_file_are_paired(gated):
    assert gated.sheet("Comparison")[["benchmark", "steadier"]].to_numpy().tolist() == [["=1+1", "primary"]]
    assert gated.summary["answer"].endswith("The private pool is steadier than the public pool.")
