"""Each report on the samples, against a notebook that only imports the libraries and draws three charts.

Then `compare`, against the same notebook run with plain papermill and turned into a page by nbconvert.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import nbformat

from perfutils.runner.notebook import bundled

ROUNDS = 3
BARE = """
import matplotlib.pyplot as plt, numpy as np, openpyxl, pandas as pd, seaborn as sns
frame = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=list("abc"))
for column in frame:
    frame[column].plot()
    plt.show()
"""


def seconds(*words: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "perfutils", "run", *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - started


def plain_seconds(notebook: Path, folder: Path) -> float:
    executed, started = folder / "plain.ipynb", time.perf_counter()
    for words in (
        ["papermill", notebook, executed, "-k", "python3", "-p", "output_dir", folder / "plain"],
        ["nbconvert", "--to", "html", "--no-input", executed],
    ):
        subprocess.run([sys.executable, "-m", *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(BARE)]), folder / "bare.ipynb")
        notebooks = {"bare": folder / "bare.ipynb", **bundled()}
        rounds = [
            {name: seconds(path, "--output-dir", folder / "out" / name) for name, path in notebooks.items()}
            | {"plain": plain_seconds(notebooks["compare"], folder)}
            for _ in range(ROUNDS)
        ]
    plain = median(one["plain"] for one in rounds)
    medians = {name: median(one[name] for one in rounds) for name in notebooks}
    print(f"Median of {ROUNDS} interleaved rounds, all through the same runner. Target: at most 2 times the bare one.")
    for name, taken in medians.items():
        print(f"{name:14}{taken:6.2f} s {taken / medians['bare']:6.2f} times")
    print(f"papermill and nbconvert take {plain:.2f} s for compare: {plain / medians['compare']:.2f} times. Aim: 4.")


if __name__ == "__main__":
    main()
