"""Real files, and the fresh output of the tools that can be installed."""

import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from perfutils import InputError, read_results
from perfutils.results import runs_table, select_metric

LIBRARY = Path(__file__).parents[2] / ".tools" / "google-benchmark" / "usr"
PROGRAM = r"""
#include <benchmark/benchmark.h>
template <class A, class B> void Timed(benchmark::State& state) {
  static int repetition = 0;
  double seconds = 0.001 * (1 + repetition++ % 3);
  for (auto _ : state) state.SetIterationTime(seconds);
  state.counters["hits"] = 7;
}
void Broken(benchmark::State& state) { state.SkipWithError("no \"GPU\", sorry"); }
BENCHMARK(Timed<int, char>)->UseManualTime()->Iterations(4)->Repetitions(3)->Unit(benchmark::kMicrosecond)
    ->ComputeStatistics("last", [](const std::vector<double>& v) { return v.back(); });
BENCHMARK(Timed<char, int>)->UseManualTime()->Iterations(4)->Repetitions(3)->ReportAggregatesOnly();
BENCHMARK(Broken);
BENCHMARK_MAIN();
"""


def test_every_expected_count_and_sum(shared, warnings_heard):
    folder = shared / "results"
    with (folder / "expected.csv").open(encoding="utf-8") as file:
        expected = list(csv.DictReader(file))
    assert expected
    for row in expected:
        table = read_results(folder / row["file"])
        found = table.loc[table["metric"] == row["metric"], "value"]
        assert (len(found), found.sum()) == (int(row["values"]), pytest.approx(float(row["sum"]), rel=1e-8)), row
        assert set(select_metric(table)["metric"]) - {""} == {row["metric"]}, row
    assert not warnings_heard
    with pytest.raises(InputError, match="holds no measurement"):
        read_results(folder / "trtexec" / "no_timings.log")


@pytest.fixture(scope="module")
def google_benchmark(need, tmp_path_factory):
    library = need(next(LIBRARY.glob("lib/*/libbenchmark.so"), None), "run .ci/tools.d/benchmark-tools.sh")
    program = tmp_path_factory.mktemp("google") / "bench"
    command = [need(shutil.which("g++"), "no C++ compiler"), "-xc++", "-", f"-I{LIBRARY / 'include'}", "-o", program]
    command += [f"-L{library.parent}", f"-Wl,-rpath,{library.parent}", "-lbenchmark", "-pthread"]
    subprocess.run(command, input=PROGRAM.encode(), check=True)
    return program


@pytest.mark.parametrize("layout", ["json", "csv"])
def test_google_benchmark(google_benchmark, layout, tmp_path):
    output = tmp_path / "out"
    flags = [f"--benchmark_out={output}", f"--benchmark_out_format={layout}"]
    subprocess.run([google_benchmark, *flags], check=True, capture_output=True)
    table = read_results(output)
    samples = table[table["metric"] == "real_time"].groupby("benchmark")["value"].agg(list)
    assert samples.to_dict() == {
        "Timed<int, char>/iterations:4/repeats:3/manual_time": pytest.approx([1, 2, 3]),
        "Timed<char, int>/iterations:4/repeats:3/manual_time": pytest.approx([2]),
    }
    assert set(table.loc[table["metric"] == "hits", "value"]) == {7}
    assert table.loc[table["error"] != "", ["benchmark", "error"]].to_numpy().tolist() == [
        ["Broken", 'no "GPU", sorry']
    ]
    assert table["time"].notna().all()


def test_hyperfine(need, tmp_path):
    output = tmp_path / "out.json"
    command = [need(shutil.which("hyperfine"), "no hyperfine"), "-i", "--runs=3", "-L", "code", "0,3", "exit {code}"]
    subprocess.run([*command, "--export-json", output], check=True, capture_output=True)
    runs = runs_table(select_metric(read_results(output)))
    assert runs[["benchmark", "samples", "error"]].to_numpy().tolist() == [
        ["exit 0", 3, ""],
        ["exit 3", 0, "exit code 3"],
    ]
    assert runs.loc[0, "value"] == pytest.approx(1000 * json.loads(output.read_bytes())["results"][0]["median"])


def test_pytest_benchmark(tmp_path):
    test = "import time\ndef test_nap(benchmark): benchmark.pedantic(time.sleep, (0.002,), rounds=4)\n"
    (tmp_path / "test_x.py").write_text(test, encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "--benchmark-json=out.json"]
    env = {name: value for name, value in os.environ.items() if "XDIST" not in name}  # They turn its timing off.
    subprocess.run(command, cwd=tmp_path, env=env, check=True, capture_output=True)
    table = read_results(tmp_path / "out.json")
    assert table["benchmark"].tolist() == ["test_x.py::test_nap"] * 4
    assert table["value"].min() >= 2
    stats = json.loads((tmp_path / "out.json").read_bytes())["benchmarks"][0]["stats"]
    assert statistics.mean(table["value"]) == pytest.approx(1000 * stats["mean"])
