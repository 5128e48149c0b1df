"""Labels that the user gives when recording. They override what a file says."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note
from perfutils.results.columns import BRANCH_PREFIX, IDENTITY, TIME_COLUMNS, TIME_DTYPE, first_rows, group_ids, map_text
from perfutils.results.tags import as_text, decode_tags, encode_tags
from perfutils.results.times import parse_time

LABELS = [*IDENTITY, "context", "commit", "commit_time", "branch", "time"]
_ALIASES = {"model": "benchmark", "tag": "tags"}


def check_labels(labels: Mapping[str, Any]) -> dict[str, Any]:
    """The labels that are set, by column, as text, a time, or a dict for `tags` and `context`."""
    checked: dict[str, Any] = {}
    for key, value in labels.items():
        name = _ALIASES.get(key, key)
        if name not in LABELS:
            known = [*_ALIASES, *LABELS]
            raise InputError(f"there is no label {key!r}.{suggest(key, known)} The labels: {', '.join(known)}.")
        if value is None or value == "":
            continue
        if name in ("tags", "context"):
            checked[name] = checked.get(name, {}) | _pairs(value)
        else:
            checked[name] = parse_time(value) if name in TIME_COLUMNS else as_text(value)
    if "branch" in checked:
        checked["branch"] = checked["branch"].removeprefix(BRANCH_PREFIX)
    return checked


def apply_labels(results: pd.DataFrame, labels: Mapping[str, Any]) -> pd.DataFrame:
    """`results` under the labels from `check_labels`. Tags and context are added to the file's own.

    Where one file holds several benchmarks (or backends, or devices), one label for them all would pool
    different things, so each keeps its own as a tag.
    """
    results = results.copy(deep=False)
    for name, value in labels.items():
        if name in ("tags", "context"):
            results[name] = map_text(results[name], lambda text, value=value: encode_tags(decode_tags(text) | value))  # type: ignore[misc]
            continue
        if name in IDENTITY:
            _keep_apart(results, name)
        results[name] = pd.Series(value, index=results.index, dtype=TIME_DTYPE if name in TIME_COLUMNS else "str")
    return results


def _pairs(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str) and value.lstrip().startswith("{"):
        return dict(decode_tags(value))
    pairs = [str(item).partition("=") for item in ([value] if isinstance(value, str) else value)]
    for key, equals, _ in pairs:
        if not key or not equals:
            raise InputError(f"the tag {key!r} needs a name and a value. Write it as name=value.")
    return {key: text for key, _, text in pairs}


def _keep_apart(results: pd.DataFrame, name: str) -> None:
    ids = group_ids(results, ["source", name, "tags"])
    distinct = results[["source", name, "tags"]].take(first_rows(ids))
    several = distinct.groupby("source")[name].transform("nunique") > 1
    if several.any():
        tags = [
            encode_tags(decode_tags(text) | {name: own}) if keep else text
            for text, own, keep in zip(distinct["tags"], distinct[name], several, strict=True)
        ]
        results["tags"] = pd.array(tags, dtype="str").take(ids)
        note(f"{distinct['source'][several].iloc[0]} holds more than one {name}, so its own are kept as tag {name!r}.")
