from perfutils import open_store

HEADER = "model,date,commit,latency_ms\n"
CI = {"GITHUB_SHA": "1234e56", "GITHUB_REF_NAME": "main"}


def test_a_growing_file_adds_only_its_new_rows_to_the_default_store(cli, tmp_path):
    rows = HEADER + "mv3,2025-06-01,,1.5\nmv3,2025-06-02,own,2.5\n"
    (tmp_path / "r.csv").write_text(rows, encoding="utf-8")
    assert cli("ingest", ".", cwd=tmp_path, env=CI).stdout == "Added 2 new rows to perf-history.\n"
    (tmp_path / "r.csv").write_text(rows + "mv3,2025-06-03,,3.5\n", encoding="utf-8")
    assert (
        cli("ingest", ".", "--no-wait", cwd=tmp_path, env=CI | {"GITHUB_SHA": "later"}).stdout
        == "Added 1 new row to perf-history; 2 already there.\n"
    )
    assert open_store(tmp_path / "perf-history").read()[["value", "commit", "branch"]].to_numpy().tolist() == [
        [1.5, "1234e56", "main"],
        [2.5, "own", "main"],
        [3.5, "later", "main"],
    ]


def test_flags_override_the_file_and_the_ci_job_and_a_copy_gains_no_labels(cli, tmp_path):
    (tmp_path / "r.csv").write_text(HEADER + "mv3,2025-06-01,own,1.5\n", encoding="utf-8")
    flags = ["--commit", "1.10", "--commit-time", "2025-05-01T02:00+02:00", "--model", "m", "--tag", "n=4"]
    done = cli("ingest", "r.csv", *flags, cwd=tmp_path, env={"GITHUB_SHA": "other", "PERFUTILS_STORE": "a {store}"})
    assert done.returncode == 0, done.stderr
    assert cli("ingest", "a {store}", "--store", "copy", cwd=tmp_path, env=CI).returncode == 0
    [row] = open_store(tmp_path / "copy").read().itertuples()
    assert (row.benchmark, row.commit, row.branch, row.tags) == ("m", "1.10", "", '{"n": "4"}')
    assert row.commit_time.isoformat() == "2025-05-01T00:00:00+00:00"


def test_one_unreadable_file_adds_nothing(cli, tmp_path):
    (tmp_path / "good.csv").write_text(HEADER + "mv3,2025-06-01,own,1.5\n", encoding="utf-8")
    (tmp_path / "bad.json").write_bytes(b"")
    done = cli("ingest", "good.csv", "bad.json", cwd=tmp_path)
    assert done.returncode == 2 and "bad.json" in done.stderr
    assert not (tmp_path / "perf-history").exists()
