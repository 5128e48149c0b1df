"""The store in a folder, with 10 million rows that arrived in 1,000 imports, against bare deltalake on the same table.

Each import is one CI run: 1,000 series of 10 samples. The first run builds the store, which takes some minutes.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from hashlib import sha1
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from pyarrow.parquet import filters_to_expression

from perfutils import open_store
from perfutils.results import results_table

IMPORTS, SAMPLES = 1_000, 10
CACHE = Path(tempfile.gettempdir(), "perfutils-benchmarks", "store-10m")
SERIES = pd.MultiIndex.from_product(
    [
        [f"model_{number:02}" for number in range(50)],
        ["cpu", "xnnpack_q8", "coreml_fp16", "qnn_q8", "vulkan"],
        ["Apple iPhone 15", "Samsung Galaxy S22"],
        ["latency", "load_time"],
    ],
    names=["benchmark", "backend", "device", "metric"],
).to_frame(index=False)
ONE = {"benchmark": "model_27", "backend": "cpu", "device": "Apple iPhone 15", "metric": "latency"}
WHERE = [(name, "=", value) for name, value in ONE.items()]


def ci_run(number: int, dated: bool = True) -> pd.DataFrame:
    """The results of one run of every series, with noise between runs and within them."""
    random = np.random.default_rng(number)
    level = (5 + np.arange(len(SERIES)) % 97) * random.lognormal(0, 0.02, len(SERIES))
    commit = sha1(str(number).encode()).hexdigest()
    return results_table(
        SERIES.loc[SERIES.index.repeat(SAMPLES)].assign(
            unit="ms",
            value=level.repeat(SAMPLES) * random.lognormal(0, 0.01, len(SERIES) * SAMPLES),
            run=commit[-16:],
            time=pd.Timestamp("2025-01-01", tz="UTC") + pd.Timedelta(hours=number) if dated else None,
            commit=commit,
            branch="main",
            context=f'{{"host": "runner-{number % 8}"}}',
            source=f"results/{number}.json",
        )
    )


def build() -> None:
    if not CACHE.exists():
        partial = CACHE.with_suffix(".partial")
        store, start = open_store(partial), time.perf_counter()
        for number in range(IMPORTS):
            store.add(ci_run(number))
        partial.rename(CACHE)
        print(f"Built the store in {time.perf_counter() - start:.0f} s.")


def times(function: Callable, arguments: list) -> list[float]:
    """The seconds that each call took, after one to warm up."""
    taken = []
    for argument in arguments:
        start = time.perf_counter()
        function(argument)
        taken.append(time.perf_counter() - start)
    return taken[1:]


def bare_arrow(folder: Path) -> None:
    rows = DeltaTable(folder).to_pyarrow_dataset().to_table(filter=filters_to_expression(WHERE))
    assert len(rows) == IMPORTS * SAMPLES


def bare_sql(folder: Path) -> None:
    where = " and ".join(f"{name} = '{value}'" for name, value in ONE.items())
    query = QueryBuilder().register("results", DeltaTable(folder))
    assert len(pa.table(query.execute(f"select * from results where {where}").read_all())) == IMPORTS * SAMPLES


def read_one(folder: Path) -> None:
    assert len(open_store(folder).read(**ONE)) == IMPORTS * SAMPLES


def measure_process(*arguments: str | Path) -> tuple[float, float]:
    """Seconds, and the peak memory in GiB of the largest process: this one, or a kernel that it starts."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def main() -> None:
    build()
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(CACHE, Path(scratch, "store"))
        size = sum(path.stat().st_size for path in folder.rglob("*")) / 2**20
        print(f"{IMPORTS * SAMPLES * len(SERIES):,} rows from {IMPORTS:,} imports take {size:.0f} MiB.")

        # These come first, since a new process's peak of memory starts from its parent's.
        runs = "import sys, perfutils; assert len(perfutils.open_store(sys.argv[1]).runs()) == 1_000_000"
        whole = {
            "store.runs() of all of it": measure_process("-c", runs, folder),
            "perfutils stability on all of it": measure_process(
                "-m", "perfutils", "stability", folder, "--output-dir", Path(scratch, "report")
            ),
        }

        bare = {read.__name__: statistics.median(times(read, [folder] * 8)) for read in (bare_arrow, bare_sql)}
        baseline = min(bare.values())
        print(f"One series by bare deltalake: {bare['bare_arrow']:.3f} s by pyarrow, {bare['bare_sql']:.3f} s by SQL.")

        def show(name: str, seconds: float) -> None:
            print(f"{name:<62}{seconds:7.3f} s {seconds / baseline:6.2f} x the faster bare read")

        def add(results: pd.DataFrame, new: bool = True) -> None:
            assert open_store(folder).add(results) == len(results) * new

        show("Read one series", statistics.median(times(read_one, [folder] * 8)))
        adds = times(add, [ci_run(IMPORTS + number) for number in range(51)])
        show("Add one run of 10,000 rows, median", statistics.median(adds))
        query = QueryBuilder().register("t", DeltaTable(folder))
        rows = pa.table(query.execute("select * from t limit 10000").read_all())
        copy = shutil.copytree(CACHE, Path(scratch, "bare"))
        rows = rows.cast(pa.schema(DeltaTable(copy).schema().to_arrow()))
        append = statistics.median(times(lambda _: write_deltalake(copy, rows, mode="append"), range(8)))
        print(f"A bare append: {append:.3f} s. Ours is {statistics.median(adds) / append:.2f} x that.")
        show("Add one run, mean of 50, with their compactions", statistics.mean(adds))
        undated = [ci_run(2 * IMPORTS + number, dated=False) for number in range(8)]
        show("Add one run that has no time, so that every part is searched", statistics.median(times(add, undated)))
        old = [ci_run(number) for number in range(0, IMPORTS, IMPORTS // 8)]
        show(
            "Add one run that is already there", statistics.median(times(lambda results: add(results, new=False), old))
        )
        for name, (seconds, peak) in whole.items():
            print(f"{name:<62}{seconds:7.1f} s {peak:6.2f} GiB at the peak")


if __name__ == "__main__":
    main()
