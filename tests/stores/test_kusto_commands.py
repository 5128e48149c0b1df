"""The commands and notebooks, with only the location changed."""

import random

import pytest
from pandas.testing import assert_frame_equal

from perfutils import open_store, read_results, read_sides
from perfutils.cli import main
from perfutils.results import results_table
from tests.services import kusto_rig
from tests.stores.contract import day, one_run

cluster = kusto_rig.cluster


def history():
    """Thirty commits: one benchmark slows by a third half way, one is noisy and once fails, one has a single run."""
    noise = random.Random(0).gauss
    rows = one_run(0, [9.0, 10.0, 11.0, 100.0], benchmark="once", branch="main", commit="c00")
    for number in range(30):
        labels = {"commit": f"c{number:02}", "commit_time": day(number), "branch": "main", "device": "it's a ['phone']"}
        level = 9.9 if number < 15 else 13.2
        rows += one_run(number, [noise(level, 0.1) for _ in range(4)], context={"driver": number // 15}, **labels)
        error = "out of memory" if number == 7 else ""
        rows += one_run(number, [noise(100, 9) for _ in range(3)], benchmark="llama", error=error, **labels)
    return results_table(rows)


@pytest.mark.parametrize("notebook", ["stability", "regressions"])
def test_a_report_has_the_same_tables_from_both_stores(cluster, run_report, tmp_path, notebook):
    books = []
    for location in (str(tmp_path / "local"), cluster.location):
        open_store(location).add(history())
        books.append(run_report(notebook, location).sheet(None))
    local, remote = books
    assert list(local) == list(remote)
    compared = [name for name in local if name != "About"]  # That sheet names the input.
    assert sum(len(local[name]) for name in compared) > 3
    for name in compared:
        assert_frame_equal(remote[name], local[name], check_exact=True, obj=name)


def test_compare_finds_the_same_sides_in_both_stores(cluster, tmp_path):
    sides = []
    for location in (str(tmp_path / "local"), cluster.location):
        open_store(location).add(history())
        sides.append(read_sides("c14", "main", store=location))
    assert [set(runs["commit"]) for runs in sides[1][:2]] == [{"c14"}, {"c29"}]
    for local, remote in zip(*sides, strict=True):
        assert_frame_equal(remote, local, check_exact=True)


def test_ingest(cluster, tmp_path, capsys, monkeypatch):
    file = tmp_path / "results.csv"
    file.write_text("model,run,latency (ms)\nmv3,1,4.2e-11\nmv3,2,7\n", encoding="utf-8")

    def ingest(*flags):
        return main(["ingest", str(file), "--store", cluster.location, *flags]), "".join(capsys.readouterr())

    status, said = ingest()
    assert (status, said.splitlines()[0]) == (0, f"Added 2 new rows to {cluster.location}.")
    assert '"latency (ms)" as metric' in said
    assert "0 new rows" in ingest()[1]
    assert open_store(cluster.location).read()["value"].tolist() == [4.2e-11, 7]

    cluster.paused = True
    assert "queued, not confirmed" in ingest("--device", "a", "--no-wait")[1]
    monkeypatch.setenv("PERFUTILS_KUSTO_WAIT", "0.2")
    status, output = ingest("--device", "b")
    assert status == 3 and "Added" not in output and file.exists()


def test_fetch(cluster, run_report):
    report = run_report("fetch", "--reply", "sample:hud_reply", "--store", cluster.location)
    assert report.returncode == 0, report.stderr
    stored, given = open_store(cluster.location).read(), read_results("sample:hud_reply")
    assert sorted(stored["value"].dropna()) == sorted(given["value"].dropna()) != []
