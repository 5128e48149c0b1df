"""The phrases that every report words alike: a subject, an interval, and a list that is cut short."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import pandas as pd

from perfutils.report.finding import Finding
from perfutils.words import count, percent

Item = TypeVar("Item")

MOST = 5  # Things of one kind that get a finding each. The rest share one.


def subject(names: Iterable[str] | pd.DataFrame, one: str = "", several: str = "", noun: str = "series") -> str:
    """Gives "net is" for one name and "3 series are" for more, with the verbs `one` and `several`.

    `names` may be a frame with the column `series`.
    """
    distinct = list(dict.fromkeys(names["series"] if isinstance(names, pd.DataFrame) else names))
    words = (distinct[0], one) if len(distinct) == 1 else (count(len(distinct), noun), several or one)
    return " ".join(filter(None, words))


def interval(low_pct: float, high_pct: float, level_pct: float | None = 95) -> str:
    """Gives "95% interval +1.2% to +3.4%", or only the ends if `level_pct` is None, or "" where there are no ends."""
    if not (math.isfinite(low_pct) and math.isfinite(high_pct)):
        return ""
    ends = f"{percent(low_pct, signed=True)} to {percent(high_pct, signed=True)}"
    return ends if level_pct is None else f"{level_pct:g}% interval {ends}"


def each_then_rest(
    items: Sequence[Item],
    describe: Callable[[Item], Finding],
    noun: str,
    sheet: str,
    most: int = MOST,
) -> list[Finding]:
    """A finding for each of the first `most` items, then "3 more NOUNs.", which points to their `sheet`.

    The items come worst first, so the rest are as severe as the first of them.
    """
    found = [describe(item) for item in items[: most + 1]]
    if (rest := len(items) - most) > 1:
        found.append(Finding(found.pop().severity, f"{count(rest, f'more {noun}')}.", f"Sheet {sheet} has them all."))
    return found
