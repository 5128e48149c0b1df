"""Which rows to read. Stores apply the same filters in their engines."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.results.columns import BRANCH_PREFIX, IDENTITY
from perfutils.results.metrics import spellings
from perfutils.results.tags import as_text, encode_tags, tidy_tags
from perfutils.results.times import parse_time
from perfutils.words import listing

Choice = str | Iterable[str] | None


@dataclass(frozen=True)
class Filters:
    """Each text filter is a value or a list of values, matched exactly; None or an empty list lets everything through.

    `since` is inclusive and `until` exclusive, and a row with no time passes neither.
    An engine needs only `allowed()` and `period()`.
    """

    benchmark: Choice = None
    backend: Choice = None
    device: Choice = None
    os: Choice = None
    pool: Choice = None
    tags: Choice | dict[str, Any] = None
    metric: Choice = None
    branch: Choice = None
    commit: Choice = None
    since: str | date | None = None
    until: str | date | None = None

    def __post_init__(self) -> None:
        for name in (*IDENTITY, "metric", "branch", "commit"):
            object.__setattr__(self, name, as_list(getattr(self, name)) or None)
        object.__setattr__(self, "branch", [name.removeprefix(BRANCH_PREFIX) for name in as_list(self.branch)] or None)
        for name in ("since", "until"):
            object.__setattr__(self, name, parse_time(getattr(self, name)) if getattr(self, name) else None)
        since, until = self.period()
        if since is not None and until is not None and since >= until:
            raise InputError(f"--since {since:%Y-%m-%d %H:%M} is not before --until {until:%Y-%m-%d %H:%M}.")

    @classmethod
    def of(cls, **filters: Any) -> "Filters":
        """Like the constructor, but an unknown filter is an InputError."""
        names = [field.name for field in fields(cls)]
        for name in filters.keys() - names:
            raise InputError(f"there is no filter {name!r}.{suggest(name, names)} The filters: {', '.join(names)}.")
        return cls(**filters)

    def allowed(self) -> dict[str, list[str]]:
        """For each filtered column, the values that pass. For `metric`: each spelling, and "" for failed runs."""
        allowed = {name: as_list(getattr(self, name)) for name in (*IDENTITY, "metric", "branch", "commit")}
        allowed["tags"] = [tidy_tags(text) for text in allowed["tags"]]
        if allowed["metric"]:
            allowed["metric"] = ["", *(spelling for name in allowed["metric"] for spelling in spellings(name))]
        return {name: list(dict.fromkeys(values)) for name, values in allowed.items() if values}

    def period(self) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
        """`since` and `until` in UTC."""
        return (parse_time(self.since) if self.since else None, parse_time(self.until) if self.until else None)

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows of a results or runs table that pass."""
        keep = np.ones(len(frame), dtype=bool)
        for name, values in self.allowed().items():
            keep &= frame[name].isin(values).to_numpy()
        since, until = self.period()
        if since is not None:
            keep &= (frame["time"] >= since).to_numpy()
        if until is not None:
            keep &= (frame["time"] < until).to_numpy()
        return frame if keep.all() else frame[keep].reset_index(drop=True)


def as_list(choice: Any) -> list[str]:
    """None, one value or several, as a list of text. Papermill passes a single value where a flag gives a list."""
    if choice is None:
        return []
    several = isinstance(choice, Iterable) and not isinstance(choice, str | dict)
    return [
        encode_tags(item) if isinstance(item, dict) else as_text(item) for item in (choice if several else [choice])
    ]


def choices(word: str, present: list[str], kind: str) -> str:
    """What a filter that matched nothing could be instead."""
    if not present:
        return f"The runs name no {kind}."
    return f"{suggest(word, present[:2000])} Choose from {listing(present, 12)}.".strip()
