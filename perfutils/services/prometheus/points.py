"""What series JSON, OpenMetrics and a push have in common: which runs become points, their tags and their values."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.notes import warn
from perfutils.results import SERIES, series_labels
from perfutils.results.columns import first_rows, group_ids
from perfutils.results.tags import decode_tags

NAME_PARTS = ("bench_class", "action", "option_class", "application")

_COLUMN_TAGS = ("backend", "device", "os", "pool", "branch")
_OWN_TAGS = {"benchmark", "measurement", "unit", *_COLUMN_TAGS}
_PROMETHEUS_TAGS = {"job", "instance", "le", "quantile"}


@dataclass(frozen=True)
class Naming:
    """What the user chose to call things. With no `name` or `help`, each format has its own."""

    name: str | None = None
    help: str | None = None
    tags: Mapping[str, Any] = field(default_factory=dict)
    parts: tuple[str, ...] = NAME_PARTS

    @classmethod
    def of(cls, name: str | None, help: str | None, tags: str | None, parts: Iterable[str] | None) -> "Naming":
        """From flags: the tags are JSON, and the parts may also be separated by commas or slashes."""
        try:
            parsed = json.loads(tags or "{}")
            json.dumps(parsed, allow_nan=False)
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            raise InputError(f"""--series-tags: {tags!r:.80} is not a JSON object. Write it as '{{"arch": "x86"}}'.""")
        names = tuple(part.strip() for text in parts or NAME_PARTS for part in re.split("[,/]", text))
        for part in names:
            if not part or names.count(part) > 1 or part in ("benchmark", "measurement", "unit", *_PROMETHEUS_TAGS):
                raise InputError(f"--name-parts: {part!r} is empty, repeated or already a tag. Choose another name.")
        return cls(name, help, parsed, names)

    def point_tags(self, series: Mapping[str, str]) -> dict[str, str]:
        """The tags of a series' points. A benchmark's own tag gains `tag_` where its name has another meaning."""
        parts = series["benchmark"].split("/")
        fits = len(parts) == len(self.parts)
        tags = dict(zip(self.parts, parts, strict=True)) if fits else {"benchmark": series["benchmark"]}
        tags["measurement"] = series["metric"]
        others = [(name, series[name], name in tags) for name in _COLUMN_TAGS if series[name]]
        others += [
            (name, value, name in _OWN_TAGS or name in _PROMETHEUS_TAGS)
            for name, value in decode_tags(series["tags"]).items()
        ]
        for name, value, taken in others:
            while taken or name in tags:
                name, taken = f"tag_{name}", False
            tags[name] = value
        return tags


def distinct_series(runs: pd.DataFrame) -> tuple[np.ndarray, list[dict[str, str]]]:
    """Each run's series as a number, and those series. A branch is a series of its own, and a commit is not."""
    columns = [*SERIES, "unit", "branch"]
    ids = group_ids(runs, columns)
    return ids, runs[columns].take(first_rows(ids)).to_dict("records")


def measured(runs: pd.DataFrame, infinite: bool = True) -> pd.DataFrame:
    """The runs that have a value, with a warning about the others. It is an InputError if none has."""
    usable = runs["value"].notna() if infinite else np.isfinite(runs["value"])
    if not usable.all():
        lost = runs[~usable]
        cause = lost["error"].iloc[0][:200] or f"its value is {lost['value'].iloc[0]}"
        example = f"{series_labels(lost.iloc[:1]).iloc[0]}: {' '.join(cause.split())}"
        if not usable.any():
            raise InputError(f"no run has a value to export. For example {example}")
        warn(f"Left out {len(lost):,} of {len(runs):,} points, which failed or have no value. For example {example}")
    return runs[usable].reset_index(drop=True)
