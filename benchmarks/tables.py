"""How fast plain tables are read, against pandas, which only parses them."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from perfutils import read_results


def wide(rows: int) -> pd.DataFrame:
    chance = np.random.default_rng(rows)
    labels = {"timestamp": pd.date_range("2025", periods=rows, freq="s"), "batch_size": chance.choice([1, 8], rows)}
    metrics = {name: chance.gamma(9, 5, rows).round(4) for name in ("latency (ms)", "load_time_s", "PeakMemoryMB")}
    return pd.DataFrame(labels | metrics)


def seconds(read: object, path: Path, **options: object) -> float:
    """The least CPU time of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        read(path, **options)
        times.append(time.process_time() - start)
    return min(times)


with tempfile.TemporaryDirectory() as folder:
    book, text = Path(folder, "sheets.xlsx"), Path(folder, "wide.csv")
    with pd.ExcelWriter(book, engine="openpyxl") as writer:
        for number in range(100):
            wide(60).to_excel(writer, sheet_name=f"model{number}", index=False)
    ours = seconds(read_results, book)
    for engine in ("openpyxl", "calamine"):
        peer = seconds(pd.read_excel, book, sheet_name=None, engine=engine)
        print(f"100 sheets of 60 rows: {ours:.2f} s, {ours / peer:.2f} × pandas.read_excel with {engine}")
    long = wide(333_334).melt(["timestamp", "batch_size"], var_name="metric")
    for shape, frame in (("wide", wide(25_000)), ("wide", wide(250_000)), ("long", long)):
        frame.to_csv(text, index=False)
        ours, peer = seconds(read_results, text), seconds(pd.read_csv, text, parse_dates=["timestamp"])
        each = f"{1e6 * ours / len(frame):.1f} µs a row"
        print(f"A {shape} CSV of {len(frame):,} rows: {ours:.2f} s, {each}, {ours / peer:.0f} × pandas.read_csv")
    many, frame = Path(folder, "many"), wide(15_000).assign(model="net")
    many.mkdir()
    for number in range(3000):
        frame[5 * number : 5 * number + 5].to_csv(many / f"{number}.csv", index=False)
    ours, peer = seconds(read_results, many), seconds(lambda path: list(map(pd.read_csv, path.iterdir())), many)
    print(f"3,000 CSV files of 5 rows: {ours:.2f} s, {ours / peer:.2f} × a loop of pandas.read_csv")
