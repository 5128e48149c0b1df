"""Reading a policy file, and the flags that override it."""

import math
import os
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any, get_args

from perfutils.errors import InputError
from perfutils.formats.toml import convert, read_toml
from perfutils.stats.policy import Acceptance, FailOn, Policy, Rule, as_tuple
from perfutils.stats.rules import Rules

Names = str | Iterable[str] | None


def read_policy(
    path: str | os.PathLike[str] | None = None,
    *,
    tolerance_pct: float | None = None,
    higher_is_better: Names = None,
    lower_is_better: Names = None,
    fail_on: Names = None,
    accept: Names = None,
) -> Policy:
    """The policy in a TOML file, if one is named, with the other arguments overriding it.

    The file may hold `fail_on`, and tables `[[rule]]` and `[[accept]]`, as docs/policy.md describes.
    """
    policy = _read(path) if path else Policy()
    if tolerance_pct is not None:
        policy = replace(policy, rule=(*policy.rule, Rule(tolerance_pct=Rules(tolerance_pct).tolerance_pct)))
    if fail_on is not None:
        kinds: Any = tuple(kind.casefold() for kind in as_tuple(fail_on))
        if wrong := [kind for kind in kinds if kind not in get_args(FailOn)]:
            raise InputError(f"--fail-on takes missing, inconclusive and unchecked, not {wrong[0]!r}.")
        policy = replace(policy, fail_on=kinds)
    return (
        replace(policy, lower_is_better=as_tuple(lower_is_better))
        .with_higher_is_better(higher_is_better)
        .accepting(accept)
    )


def _read(path: str | os.PathLike[str]) -> Policy:
    content = read_toml(path)
    policy = convert(content, Policy, str(path), ["fail_on", "rule", "accept"])
    for table, kind in (("rule", Rule), ("accept", Acceptance)):
        for number, entry in enumerate(content.get(table, []), 1):
            place = f"{path}, [[{table}]] number {number}"
            if "fail_on" in entry:
                raise InputError(f"{place}: fail_on belongs to no table. Put it above the first table.")
            convert(entry, kind, place, [field.name for field in fields(kind)])
            for key, value in entry.items():
                if value == "" or (isinstance(value, float) and not math.isfinite(value)):
                    raise InputError(f"{place}: {key} cannot be {value!r}.")
            if entry.get("tolerance_pct", 0) < 0:
                raise InputError(f"{place}: tolerance_pct must be 0 or more.")
    return policy
