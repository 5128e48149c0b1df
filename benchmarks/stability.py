"""The whole `stability` report on two workbooks of 100 sheets x 100 runs, against reading them once with pandas.

Targets: at most 3 times the reading, and a page under 5 MB. The data is made up, in ExecuTorch's layout.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

SHEETS, RUNS, ROUNDS = 100, 100, 3
CACHE = Path(tempfile.gettempdir()) / "perfutils-benchmarks"
HEADER = [
    *("workflow_id", "job_id", "metadata_info.timestamp", "avg_inference_latency(ms)", "llm_model_load_time(ms)"),
    *("model_load_time(ms)", "ram_pss_usage(mb)", "token_per_sec", "trimmean_inference_latency(ms)"),
]


def make_workbook(pool: str, noise: float) -> Path:
    path = CACHE / f"stability-{pool}-{SHEETS}x{RUNS}.xlsx"
    if path.exists():
        return path
    rng = np.random.default_rng(len(pool))
    times = pd.date_range("2025-06-01", periods=RUNS, freq="4h").strftime("%Y-%m-%dT%H:%M:%SZ")
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number in range(SHEETS):
        sheet = book.create_sheet(f"table{number + 1}")
        device = f"Phone {number % 5}" + (" (private)" if pool == "private" else "")
        group = {"model": f"model{number // 10}", "backend": f"backend{number // 5 % 2}", "device": device}
        sheet.append([json.dumps(group | {"arch": f"Android {12 + number % 5}", "total_rows": RUNS, "aws_type": pool})])
        sheet.append(HEADER)
        latency = 5 * 2 ** (number // 10) * np.exp(rng.normal(0, noise * rng.uniform(0.3, 2), RUNS))
        latency[RUNS // 2 :] *= 1.2 if number % 7 == 0 else 1
        others = rng.normal([5000, 2500, 1850], [200, 100, 10], (RUNS, 3))
        values = np.column_stack([latency, others, 7e3 / latency, latency * rng.uniform(0.97, 1, RUNS)]).round(2)
        for run, row in enumerate(values.tolist()):
            sheet.append([15_000_000_000 + run, 43_000_000_000 + number * RUNS + run, times[run], *row])
    CACHE.mkdir(exist_ok=True)
    book.save(partial := path.with_suffix(".partial"))
    return partial.replace(path)


def main() -> None:
    private, public = make_workbook("private", 0.02), make_workbook("public", 0.04)
    reading, reporting = [], []
    with tempfile.TemporaryDirectory() as folder:
        command = ["stability", "--primary-file", private, "--reference-file", public, "--output-dir", folder]
        for _ in range(ROUNDS):
            start = time.perf_counter()
            for path in (private, public):
                pd.read_excel(path, sheet_name=None, header=1, engine="openpyxl")
            middle = time.perf_counter()
            subprocess.run([sys.executable, "-m", "perfutils", *map(str, command)], check=True, capture_output=True)
            reading.append(middle - start)
            reporting.append(time.perf_counter() - middle)
        size = (Path(folder) / "stability.html").stat().st_size
        rows = len(pd.read_excel(Path(folder) / "stability.xlsx", "Stability", engine="calamine"))
    print(f"pandas.read_excel with openpyxl: {min(reading):.2f} s (best of {ROUNDS})")
    print(f"perfutils stability, {rows} series:  {min(reporting):.2f} s")
    print(f"ratio: {min(reporting) / min(reading):.2f} (target: at most 3)")
    print(f"page: {size / 1e6:.2f} MB (target: under 5)")


if __name__ == "__main__":
    main()
