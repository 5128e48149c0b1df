"""What the tools' readers share: finding runs and numbers in a log, and reading names and dates."""

import csv
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from perfutils.formats.base import File, Run
from perfutils.notes import Loss, warn
from perfutils.results.times import parse_datetime
from perfutils.words import COLOR_CODES, listing

NUMBER = r"(-?(?:\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?|nan|inf))(?![,.]\d)"

_GENERIC_NAMES = frozenset({"", ".", "..", "/", "model", "models", "engine", "onnx", "tflite", "tmp"})


def log_text(file: File, *signs: str) -> str:
    """The file's text without colour codes and with plain line ends; or "" unless it holds one of `signs`."""
    if file.json.alone:  # A log's words there are only some text's.
        return ""
    text = file.text
    if file.is_long_table and not any(sign in text[:100_000] for sign in signs):
        return ""
    if "\x1b" in text or "\x00" in text:
        text = COLOR_CODES.sub("", text).replace("\x00", "")
    if not any(sign in text for sign in signs):
        return ""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def sections(text: str, *landmarks: str) -> list[str]:
    """`text` cut into runs, given patterns for lines that a run prints once each, in this order.

    A landmark that repeats or goes back starts a new run, so this holds when any of them are missing.
    """
    found = sorted((match.start(), rank) for rank, mark in enumerate(landmarks) for match in re.finditer(mark, text))
    starts: list[int] = []
    last_rank, last_place = len(landmarks), 0
    for place, rank in found:
        if rank <= last_rank:
            starts.append(text.rfind("\n", last_place, place) + 1 or (place if starts else 0))
        last_rank, last_place = rank, place
    return [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=False)]


def find(pattern: str, text: str) -> str:
    """What the first match of `pattern` captures, or ""."""
    match = re.search(pattern, text)
    return match[1].strip() if match else ""


def measure(run: Run, text: str, rules: Mapping[str, tuple[str, str]], benchmark: str = "") -> None:
    """Add to `run` each metric whose pattern is found in `text`. In a pattern, # stands for the number."""
    have = {row[1] for row in run.rows}
    for metric, (pattern, unit) in rules.items():
        if metric not in have and (number := find(pattern.replace("#", NUMBER), text)):
            run.add(metric, float(number), unit, benchmark)


def finished(file: File, runs: list[Run], text: str, signature: str) -> list[Run] | None:
    """The runs that measured something or failed, with a warning about any other.

    None if nothing was measured and `text` lacks the pattern `signature`: a table may quote a tool's error.
    """
    if not any(row[1] for run in runs for row in run.rows) and not re.search(signature, text, re.MULTILINE):
        return None
    empty = [str(number) for number, run in enumerate(runs, 1) if not run.rows]
    if 0 < len(empty) < len(runs):
        warn(Loss(f"{file}: left out run {listing(empty, 10)} of {len(runs)}, for which the log holds no timings."))
    return [run for run in runs if run.rows]


def separator_of(header: str) -> str:
    """A spreadsheet may have saved a tool's CSV with another."""
    return max(",;\t", key=header.count)


def cells(line: str, separator: str) -> list[str]:
    """One line of a tool's CSV, read by itself so that a stray quote in other output harms no other line."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def model_name(path: Any) -> str:
    """A model's name from its path: the file's stem, after its folder's name where the stem is only "model"."""
    file = PurePosixPath(str(path or "").strip("\"' ").replace("\\", "/"))
    if file.stem.lower() not in _GENERIC_NAMES:
        return file.stem
    folder = next((name for name in reversed(file.parent.parts) if name.lower() not in _GENERIC_NAMES), "")
    return "/".join(filter(None, [folder, file.stem]))


def moment(file: File | str, text: Any) -> datetime | None:
    """The time that a tool printed, taken as UTC unless it names an offset. None if it printed none."""
    if not isinstance(text, str) or not text:
        return None
    # Only trtexec's 03/04/2025-12:00:00 and Google Benchmark's 03/04/25 12:00:00 are known to have the month first.
    if not (time := None if re.match(r"\d\d?\D\d\d?\D\d{4}(?!-)", text) else parse_datetime(text, day_first=False)):
        warn(f"{file}: {text[:40]!r} is not a time as its tool writes one, so that time is unknown.")
    return time
