"""`find_change_points` against Apache Otava on the same series, and its time on 100,000 points against 10,000.

Targets: at least 3 times as fast as Otava, and at most 15 times as long for 10 times the points. The data is made up.
Otava pins its own numpy, so the first run installs it into a separate environment. Times are CPU seconds.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from pathlib import Path

import numpy as np

PEER = "apache-otava==0.8.0"
CACHE = Path(tempfile.gettempdir()) / "perfutils-benchmarks"
SERIES, LENGTH, ROUNDS = 200, 200, 3


def make(kind: str, shape: tuple[int, int]) -> np.ndarray:
    rng = np.random.default_rng(1)
    noise, places = rng.standard_normal(shape), np.arange(shape[1])
    added = {
        "no change": 0,
        "two modes": 6 * (rng.random(shape) < 0.3),
        "one step": 3 * (places >= shape[1] * 0.6),
        "a small step every 500": 2 * (places // 500 % 2),
        "a large step every 50": 10 * (places // 50 % 2),
    }
    return 100 + 3 * (noise + added[kind])


def measure(detect: Callable, series: np.ndarray) -> tuple[float, float]:
    """The least seconds per series over the rounds, and the changes found per series."""
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        found = sum(len(detect(values)) for values in series)
        times.append(time.process_time() - start)
    return min(times) / len(series), found / len(series)


def measure_peer(series: np.ndarray) -> tuple[float, float]:
    home = CACHE / PEER.replace("==", "-")
    python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (home / "ready").exists():
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", PEER], check=True)
        (home / "ready").touch()
    asked = json.dumps(series.tolist())
    done = subprocess.run([python, __file__, "--peer"], input=asked, stdout=subprocess.PIPE, text=True, check=True)
    return tuple(json.loads(done.stdout))


def main() -> None:
    from perfutils import find_change_points

    print(f"{SERIES} series of {LENGTH} points: ms per series (changes found per series)")
    for kind in ("no change", "two modes", "one step"):
        series = make(kind, (SERIES, LENGTH))
        (ours, found), (theirs, peer_found) = measure(find_change_points, series), measure_peer(series)
        print(
            f"  {kind:24}perfutils {1000 * ours:5.2f} ({found:.2f})   Otava {1000 * theirs:5.2f} ({peer_found:.2f})"
            f"   {theirs / ours:.1f} times as fast"
        )
    print("One long series: ms for 10,000 and 100,000 points")
    for kind in ("no change", "two modes", "one step", "a small step every 500", "a large step every 50"):
        short, long = (measure(find_change_points, make(kind, (100_000 // n, n)))[0] for n in (10_000, 100_000))
        print(f"  {kind:24}{1000 * short:7.1f}{1000 * long:8.1f}   {long / short:.1f} times as long")


if __name__ == "__main__":
    if "--peer" in sys.argv:
        from otava.analysis import compute_change_points

        print(json.dumps(measure(lambda values: compute_change_points(values)[0], json.load(sys.stdin))))
    else:
        main()
