"""Names: a plain spelling for any name, and labels for series that a reader can say aloud."""

import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import PurePath

import pandas as pd

from perfutils.results.columns import SERIES, first_rows, group_ids
from perfutils.results.tags import decode_tags


def plain_name(name: str) -> str:
    """A name in lower case with underscores, however it was typed: "TTFTAvgTime" is "ttft_avg_time"."""
    name = unicodedata.normalize("NFKC", name).replace("/", " per ").replace("%", " pct ")
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z]{2})", "_", name)
    return re.sub(r"(?:[^\w.]|_|(?<!\d)\.|\.(?!\d))+", "_", name).strip("_").lower()


def file_stem(name: str) -> str:
    """The name of a benchmark whose file gives it none."""
    return PurePath(name.removesuffix(".gz") or name).stem


def series_labels(frame: pd.DataFrame, with_metric: bool = False) -> pd.Series:
    """A name for each row's series, such as "mv3 (coreml_fp16) on iPhone 15".

    The OS, pool, tags and metric appear only where they tell two series of `frame` apart.
    `with_metric` always gives the metric, after the benchmark.
    """
    columns = [name for name in SERIES if name in frame.columns]
    ids = group_ids(frame, columns)
    series = frame[columns].take(first_rows(ids)).to_dict("records")
    namesakes = defaultdict(list)
    for number, row in enumerate(series):
        backend, device = row.get("backend"), row.get("device")
        metric = row.pop("metric") if with_metric else ""
        name = (row.get("benchmark") or "unnamed") + (f" {metric}" if metric else "")
        name += f" ({backend})" if backend else ""
        namesakes[name + (f" on {device}" if device else "")].append(number)

    labels = [""] * len(series)
    for name, numbers in namesakes.items():
        details = [_details(series[number]) for number in numbers]
        shared = set.intersection(*map(set, details))
        for number, own in zip(numbers, details, strict=True):
            apart = [text for kind, text in own if (kind, text) not in shared]
            labels[number] = ", ".join([name, *apart])
            if apart and not series[number].get("benchmark"):  # Its tags are then its name.
                labels[number] = ", ".join(apart) + name.removeprefix("unnamed")

    seen: Counter[str] = Counter()
    for number, label in enumerate(labels):
        while seen[labels[number]]:
            seen[label] += 1
            labels[number] = f"{label} #{seen[label]}"
        seen[labels[number]] += 1
    return pd.Series(pd.array(labels, dtype="str").take(ids), index=frame.index, name="series")


def _details(row: dict[str, str]) -> list[tuple[str, str]]:
    tags = [("tags", f"{key}={value}") for key, value in decode_tags(row.get("tags", "")).items()]
    details = [("os", row.get("os", "")), ("pool", row.get("pool", "")), *tags, ("metric", row.get("metric", ""))]
    return [(kind, text) for kind, text in details if text]
