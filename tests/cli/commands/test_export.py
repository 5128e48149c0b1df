import io
import json
import math

import pytest

from perfutils import InputError
from perfutils.results import results_table, runs_table
from perfutils.services.prometheus.points import Naming
from perfutils.services.prometheus.series_json import write_series


def google_benchmark(path, *rows):
    usual = {"run_type": "iteration", "repetitions": 1, "threads": 1, "iterations": 10, "time_unit": "ns"}
    benchmarks = [{"name": row["run_name"], **usual, **row} for row in rows]
    path.parent.mkdir(exist_ok=True)
    document = {"context": {"date": "2025-06-01T12:00:00+00:00", "num_cpus": 2}, "benchmarks": benchmarks}
    path.write_text(json.dumps(document), encoding="utf-8")


def points(rows, naming=None):
    file = io.StringIO()
    write_series(runs_table(results_table(rows)), file, naming or Naming())
    return [(point["value"], point["tags"]) for point in json.loads(file.getvalue())[0]["points"]]


def test_concretes_command_line_gives_concretes_file(cli, tmp_path):
    name = "Fixture/Evaluate/loop/add"
    google_benchmark(
        tmp_path / "in" / "a.json", {"run_name": name, "real_time": 63743.2, "cpu_time": 123.456, "ops": 5}
    )
    done = cli(
        "export", "in", "new/out.json", "-n", "my.series", "-e", "Help.", "-t", '{"sha": "1e5", "n": 4}', cwd=tmp_path
    )
    assert done.returncode == 0 and "leaves out ops" in done.stderr
    tags = {"bench_class": "Fixture", "action": "Evaluate", "option_class": "loop", "application": "add"}
    assert json.loads((tmp_path / "new" / "out.json").read_bytes()) == [
        {
            "series_name": "my.series",
            "series_help": "Help.",
            "series_tags": {"sha": "1e5", "n": 4},
            "points": [
                {"value": 63743.2, "tags": {**tags, "measurement": "real_time"}},
                {"value": 123.456, "tags": {**tags, "measurement": "cpu_time"}},
            ],
        }
    ]


def test_repetitions_are_one_point_in_nanoseconds_and_aggregates_none(cli, tmp_path):
    rows = [{"run_name": "BM/8", "real_time": time, "cpu_time": 1, "time_unit": "ms"} for time in (1, 2, 9)]
    mean = {**rows[0], "name": "BM/8_mean", "run_type": "aggregate", "aggregate_name": "mean", "real_time": 4}
    google_benchmark(tmp_path / "a.json", *rows, mean)
    assert cli("export", "a.json", "out.json", cwd=tmp_path).stdout == "Wrote 2 points to out.json.\n"
    [series] = json.loads((tmp_path / "out.json").read_bytes())
    assert (series["series_name"], series["series_tags"]) == ("concrete_compiler_benchmark_timing", {})
    assert series["points"][0] == {"value": 2e6, "tags": {"benchmark": "BM/8", "measurement": "real_time"}}


def test_a_refused_export_leaves_earlier_files_whole(cli, tmp_path):
    table = "model,date,latency_ms\na,2025-06-01,1\na,2025-06-01,2\n"
    (tmp_path / "r.csv").write_text(table, encoding="utf-8")
    (tmp_path / "out").write_text("earlier", encoding="utf-8")
    for arguments, cause in {
        ("out", "--format", "openmetrics"): "--merge-ties",
        ("r.csv",): "overwritten",
        (): "--push",
    }.items():
        done = cli("export", "r.csv", *arguments, cwd=tmp_path)
        assert done.returncode == 2 and cause in done.stderr
    assert {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()} == {"r.csv": table, "out": "earlier"}


def test_other_formats_give_every_metric_and_keep_their_series_apart():
    labels = {"benchmark": "mv3", "backend": "cpu", "tags": {"backend": "x", "threads": 2}, "commit": "c1"}
    tags = {"benchmark": "mv3", "backend": "cpu", "tag_backend": "x", "threads": "2"}
    assert points(
        [{**labels, "metric": "latency (us)", "value": 1.5}, {**labels, "metric": "rss (MB)", "value": 7}]
    ) == [
        (1500, {**tags, "measurement": "latency"}),
        (7, {**tags, "measurement": "rss"}),
    ]


def test_name_parts_can_be_renamed_and_be_fewer():
    rows = [{"benchmark": name, "metric": "n", "value": 1} for name in ("a/b", "a/b/c/d")]
    assert [tags for _, tags in points(rows, Naming.of(None, None, None, ["suite,size"]))] == [
        {"suite": "a", "size": "b", "measurement": "n"},
        {"benchmark": "a/b/c/d", "measurement": "n"},
    ]


def test_what_json_cannot_hold_is_left_out_with_a_warning(warnings_heard):
    rows = [{"metric": "n", "value": value} for value in (1, math.inf, math.nan)] + [{"error": "crashed"}]
    assert [value for value, _ in points(rows)] == [1]
    assert "3 of 4" in warnings_heard[0]


@pytest.mark.parametrize(
    ("tags", "parts"), [("[1]", None), ("a=b", None), ('{"a": 1e999}', None), (None, ["a", "a"]), (None, ["job"])]
)
def test_bad_naming_flags(tags, parts):
    with pytest.raises(InputError, match="--series-tags" if tags else "--name-parts"):
        Naming.of(None, None, tags, parts)


def test_a_dash_is_standard_output(cli, tmp_path):
    google_benchmark(tmp_path / "a.json", {"run_name": "é", "real_time": 2, "cpu_time": 1})
    cli("export", "a.json", "out.json", cwd=tmp_path)
    assert json.loads(cli("export", "a.json", "-", cwd=tmp_path).stdout) == json.loads(
        (tmp_path / "out.json").read_bytes()
    )
    assert not (tmp_path / "-").exists()
