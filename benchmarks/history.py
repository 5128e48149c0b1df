"""Reports on large histories in a store: `regressions`, `dashboard` and `stability`.

./run python benchmarks/history.py [CHECKOUT]    # With a checkout of another version, `regressions` there is the peer.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from store import CACHE, measure_process

from perfutils import open_store


def build(folder: Path, series: int, runs: int) -> None:
    """One sample a run, with 2% noise. One series in fifty has a step of 15%."""
    random, store = np.random.default_rng(0), open_store(folder.with_suffix(".partial"))
    names, steps = pd.Series(range(series)).map("model_{:04}".format), random.integers(0, 50 * runs, series)
    for batch in np.array_split(np.arange(runs), runs // 50):
        number = batch.repeat(series)
        level = np.tile(5 + np.arange(series) % 97, len(batch)) * (1 + 0.15 * (number >= np.tile(steps, len(batch))))
        commit = pd.Series(number).map("{:08}".format)
        rows = {
            "benchmark": np.tile(names, len(batch)),
            "metric": "latency",
            "unit": "ms",
            "commit": commit,
            "run": commit,
        }
        rows |= {"time": pd.to_datetime(1.7e9 + 3600 * number, unit="s", utc=True), "branch": "main"}
        store.add(pd.DataFrame(rows | {"value": level * random.lognormal(0, 0.02, len(level))}))
    folder.with_suffix(".partial").rename(folder)


def cached(series: int, runs: int) -> Path:
    """Built by another process, since a child's peak of memory starts from its parent's."""
    if not (folder := CACHE.with_name(f"history-{series}x{runs}")).exists():
        builder = multiprocessing.Process(target=build, args=(folder, series, runs))
        builder.start()
        builder.join()
    return folder


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:

        def run(title: str, report: str, store: Path) -> float:
            seconds, peak = measure_process(
                "-P", "-m", "perfutils", report, store, "--output-dir", Path(scratch, report)
            )
            page = Path(scratch, report, f"{report}.html").stat().st_size / 1e6
            print(f"{title:<52}{seconds:7.1f} s {peak:6.2f} GiB, a page of {page:.2f} MB", flush=True)
            return seconds

        ours = run("regressions, 5,000 series of 500 runs", "regressions", cached(5000, 500))
        print(f"  {run('dashboard, the same', 'dashboard', cached(5000, 500)) / ours:.2f} times regressions")
        run("stability, 10 million runs of one sample", "stability", cached(5000, 2000))
        for checkout in sys.argv[1:]:
            os.environ["PYTHONPATH"] = checkout
            print(
                f"  Ours takes {ours / run('regressions, the peer', 'regressions', cached(5000, 500)):.2f} times that"
            )


if __name__ == "__main__":
    main()
