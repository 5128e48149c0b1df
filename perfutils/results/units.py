"""Units: times become ms and sizes MiB, so that a change of unit never looks like a change of speed."""

import re
from typing import NamedTuple

import numpy as np


class Conversion(NamedTuple):
    """A value becomes `value * times / over` in `unit`."""

    unit: str
    times: float = 1.0
    over: float = 1.0


_SPELLINGS = {
    "ps picosecond": Conversion("ms", over=1e9),
    "ns nsec nanos nanosec nanosecond": Conversion("ms", over=1e6),
    "us μs usec μsec micros microsec microsecond": Conversion("ms", over=1e3),
    "ms msec millis millisec millisecond": Conversion("ms"),
    "s sec second": Conversion("ms", times=1e3),
    "mins minute": Conversion("ms", times=6e4),
    "hr hour": Conversion("ms", times=3.6e6),
    "b byte": Conversion("MiB", over=2**20),
    "kb kib kbyte kilobyte": Conversion("MiB", over=2**10),
    "mb mib mbyte megabyte": Conversion("MiB"),
    "gb gib gbyte gigabyte": Conversion("MiB", times=2**10),
    "tb tib terabyte": Conversion("MiB", times=2**20),
}
_KNOWN = {
    word + plural: conversion
    for words, conversion in _SPELLINGS.items()
    for word in words.split()
    for plural in (("", "s") if len(word) > 2 or word == "hr" else ("",))
}
RATE_UNITS = frozenset({"fps", "qps", "tps", "rps", "ips", "iops", "flops", "mflops", "gflops", "tflops", "tops"})
_OTHER_UNITS = RATE_UNITS | {"%", "pct", "percent", "w", "mw", "j", "mj", "hz", "mhz", "ghz", "cycles", "°c"}

_RATIO = re.compile(r"([^/]+?)(?:\s?/\s?|[ _]per[ _])([^/]+)")
_BRACKETS = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]{1,30})[)\]]", re.DOTALL)
_SUFFIX = re.compile(r"(.*[^\W_])[_ ,-]+([^\W\d_]+)|(.*[a-z\d])([KMGT]i?B|[A-Z][a-z]+)", re.DOTALL)


def conversion(unit: str) -> Conversion:
    """How to bring a value in `unit` to ms, MiB, MiB/s or ms per something. Any other unit stays as it is."""
    if known := _KNOWN.get(unit.strip().casefold()):
        return known
    if len(unit) < 60 and (ratio := _RATIO.fullmatch(unit.strip())):
        top, bottom = _KNOWN.get(ratio[1].casefold(), Conversion(ratio[1])), _KNOWN.get(ratio[2].casefold())
        if ratio[1] in ("Kb", "Mb", "Gb", "Tb"):  # In a rate these are bits.
            top = Conversion(ratio[1])
        if bottom is None and top.unit in ("ms", "MiB"):
            return top._replace(unit=f"{top.unit}/{ratio[2]}")
        if bottom and bottom.unit == "ms" and top.unit != "ms":
            seconds = bottom.times / 1e3
            return Conversion(f"{top.unit}/s", top.times * bottom.over / seconds, top.over)
    return Conversion(unit)


def rescale(values: np.ndarray, times: np.ndarray, over: np.ndarray) -> np.ndarray:
    """`values * times / over`, keeping short decimals short: 63743.2 us is 63.7432 ms, not 63.743199999999995."""
    with np.errstate(all="ignore"):
        scaled = values * times / over
        shift = 10.0 ** np.clip(11 - np.floor(np.log10(np.abs(scaled))), 0, 22)
        short = np.round(scaled * shift) / shift
        decimal = (times % 10 == 0) | (over % 10 == 0)
        return np.where(decimal & (np.abs(short - scaled) <= np.abs(np.spacing(scaled))), short, scaled)


def is_unit(text: str) -> bool:
    """Whether `text` is a unit of time or size, a rate, or another usual unit, and not a word such as "p50"."""
    word = text.strip().casefold()
    return word in _KNOWN or word in _OTHER_UNITS or conversion(text).unit.startswith(("ms/", "MiB/")) or is_rate(text)


def is_rate(unit: str) -> bool:
    """Whether `unit` counts something per second."""
    return unit.strip().casefold() in RATE_UNITS or conversion(unit).unit.endswith("/s")


def split_unit(name: str, suffix: bool = False) -> tuple[str, str]:
    """A metric's name and the unit in it, unconverted: "latency (ms)" is ("latency", "ms"). The unit is "" if none.

    With `suffix`, a last word counts too, as in "latency_us" and "PeakMemoryMB", but not in "token_per_sec".
    """
    if len(name) > 300:
        return name, ""
    if (found := _BRACKETS.fullmatch(name.strip())) and is_unit(found[2]):
        return found[1], found[2].strip()
    if suffix and (found := _SUFFIX.fullmatch(name.strip())):
        stem, unit = found[1] or found[3], found[2] or found[4]
        if unit.casefold() in _KNOWN and unit.casefold() != "b" and not re.search(r"(\b|_)(?i:per)$|Per$", stem):
            return stem, unit
    return name, ""
