"""How fast results are read and reduced, against json.load and a plain pandas group-by."""

import json
import random
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from perfutils import read_results
from perfutils.results import SERIES, results_table, runs_table

FILES = 1000
ROWS = 10_000_000


def google_benchmark(number: int, names: int, repetitions: int) -> dict:
    """A file as version 1.9 writes it."""
    chance = random.Random(number)
    caches = [{"type": "Unified", "level": n, "size": 1 << 15 + n, "num_sharing": 2} for n in (1, 1, 2, 3)]
    context = {
        "date": f"2025-01-01T{number // 60:02}:{number % 60:02}:00+00:00",
        **{"host_name": "ci", "executable": "./bench", "num_cpus": 8, "mhz_per_cpu": 3000},
        **{"cpu_scaling_enabled": False, "caches": caches, "load_avg": [0.5, 0.4, 0.3]},
        **{"library_version": "v1.9.1", "library_build_type": "release", "json_schema_version": 1},
    }
    entries = []
    for family in range(names):
        name = f"BM_MatMul<float>/{2**family}"
        for kind in [*range(repetitions), *(("mean", "median", "stddev", "cv") if repetitions > 1 else ())]:
            sample = isinstance(kind, int)
            entries.append(
                {"name": name if sample else f"{name}_{kind}", "family_index": family, "per_family_instance_index": 0}
                | {"run_name": name, "run_type": "iteration" if sample else "aggregate", "repetitions": repetitions}
                | ({"repetition_index": kind} if sample else {"aggregate_name": kind, "aggregate_unit": "time"})
                | {"threads": 1, "iterations": 1000, "real_time": chance.gauss(100, 2)}
                | {"cpu_time": chance.gauss(99, 2), "time_unit": "ns"}
                | ({"items_per_second": chance.gauss(1e7, 1e5)} if family % 2 else {})
            )
    return {"context": context, "benchmarks": entries}


def best_of(count: int, *jobs) -> list[float]:  # noqa: ANN002
    """Each job's least CPU time, taken in turns."""
    times = np.empty((count, len(jobs)))
    for turn, job in np.ndindex(times.shape):
        start = time.process_time()
        jobs[job]()
        times[turn, job] = time.process_time() - start
    return times.min(axis=0).tolist()


def reading(names: int, repetitions: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"run{number}.json") for number in range(FILES)]
        for number, path in enumerate(paths):
            path.write_text(json.dumps(google_benchmark(number, names, repetitions), indent=2), encoding="utf-8")

        def load() -> None:
            for path in paths:
                with path.open(encoding="utf-8") as file:
                    json.load(file)

        assert (read_results(folder)["metric"] == "real_time").sum() == FILES * names * repetitions
        ours, peer = best_of(5, lambda: read_results(folder), load)
    print(
        f"{FILES:,} Google Benchmark files of {names} benchmarks x {repetitions}: {ours:.2f} s, "
        f"{ours / peer:.1f} times json.load ({peer:.3f} s)"
    )


def reducing() -> None:
    row = np.arange(ROWS)
    columns = {
        "benchmark": pd.array([f"model{n}" for n in range(1000)], dtype="str").take(row // 20 % 1000),
        "run": pd.array([f"{n:016x}" for n in range(ROWS // 20_000)], dtype="str").take(row // 20_000),
        "value": np.random.default_rng(0).normal(10, 1, ROWS),
        "sample": row % 20,
    }
    results = results_table(pd.DataFrame(columns).assign(metric="latency", unit="ms"))
    ours, peer = best_of(
        2,
        lambda: runs_table(results),
        lambda: results.groupby([*SERIES, "run"], sort=False)["value"].agg(["median", "count", "min", "max"]),
    )
    tracemalloc.start()
    runs_table(results)
    peak = tracemalloc.get_traced_memory()[1] / results.memory_usage(deep=True).sum()
    print(
        f"The runs table of {ROWS:,} rows: {ours:.1f} s, {ours / peer:.1f} times a group-by of the values alone "
        f"({peer:.1f} s); its numpy arrays peak at {peak:.0%} of the table's size"
    )


if __name__ == "__main__":
    for shape in ((3, 1), (20, 1), (100, 1), (10, 5)):
        reading(*shape)
    reducing()
