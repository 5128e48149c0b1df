"""A team's decisions about its series: tolerances, budgets, directions, what is gated and what has been accepted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

import numpy as np
import pandas as pd

from perfutils.notes import note, warn
from perfutils.results.columns import SERIES, first_rows, group_ids, map_text
from perfutils.results.directions import direction, matches
from perfutils.results.metrics import metric_roles, spellings
from perfutils.results.operators import OPERATOR_METRIC
from perfutils.results.tags import decode_tags
from perfutils.words import listing

FailOn = Literal["missing", "inconclusive", "unchecked"]
SETTINGS = ["higher_is_better", "direction_known", "tolerance_pct", "budget", "gated", "family"]


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Globs that choose series, in any letter case."""

    benchmark: str = "*"
    backend: str = "*"
    device: str = "*"
    metric: str = "*"

    def covers(self, series: pd.DataFrame) -> pd.Series:
        chosen = pd.Series(True, series.index)
        for column, pattern in self._globs().items():
            globs = [glob.casefold() for glob in (spellings(pattern)[:3] if column == "metric" else [pattern])]
            names = [name for name in series[column].unique() if _fits(name.casefold(), globs)]
            chosen &= series[column].isin(names)
        return chosen

    def describe(self) -> str:
        return ", ".join(f'{column} = "{pattern}"' for column, pattern in self._globs().items()) or "every series"

    def _globs(self) -> dict[str, str]:
        return {name: glob for name in Scope.__annotations__ if (glob := getattr(self, name)) != "*"}


@dataclass(frozen=True, kw_only=True)
class Rule(Scope):
    """Settings for the series in its scope. `budget` is in the unit that the reports show, such as ms or MiB."""

    tolerance_pct: float | None = None
    budget: float | None = None
    better: Literal["higher", "lower"] | None = None
    gate: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Acceptance(Scope):
    """A commit whose changes, in the series of this scope, are meant."""

    commit: str
    reason: str


@dataclass(frozen=True)
class Policy:
    """What `read_policy` returns. A later rule wins, and the two lists of metric patterns win over all."""

    fail_on: tuple[FailOn, ...] = ()
    rule: tuple[Rule, ...] = ()
    accept: tuple[Acceptance, ...] = ()
    higher_is_better: tuple[str, ...] = ()
    lower_is_better: tuple[str, ...] = ()

    def with_higher_is_better(self, patterns: str | Iterable[str] | None) -> "Policy":
        """This policy with more metrics that are better when higher."""
        return replace(self, higher_is_better=(*self.higher_is_better, *as_tuple(patterns)))

    def accepting(self, commits: str | Iterable[str] | None) -> "Policy":
        """This policy with more commits whose changes are meant."""
        more = (Acceptance(commit=commit, reason="Passed to --accept.") for commit in as_tuple(commits))
        return replace(self, accept=(*self.accept, *more))


POLICY = Policy()


def as_tuple(names: str | Iterable[str] | None) -> tuple[str, ...]:
    return tuple(filter(None, map(str, [names] if isinstance(names, str | int) else names or ())))


def apply_policy(runs: pd.DataFrame, policy: Policy = POLICY) -> pd.DataFrame:
    """`runs`, or any table of series, with each row's settings as new columns.

    - `higher_is_better`: by the policy, else as the file states, else by the metric's unit and name.
      `direction_known` is False where none of them tells, and lower is only guessed to be better.
    - `tolerance_pct`, `budget`: NaN where no rule sets them.
    - `gated`: whether the series may fail a gate.
    - `family`: gated, start-up or ungated. Each has an error budget of its own, so the last two cost the first nothing.
    """
    ids = group_ids(runs, [*SERIES, "unit"])
    series = runs.take(first_rows(ids)).reset_index(drop=True)
    metrics = list(zip(series["metric"], series["unit"], strict=True))
    by_name = {metric: direction(*metric) for metric in set(metrics)}
    stated = map_text(series["context"].astype(str), lambda text: decode_tags(text).get("better", ""))
    better = stated.where(stated.isin(["higher", "lower"]), [by_name[metric] for metric in metrics])
    settings = pd.DataFrame({"tolerance_pct": np.nan, "budget": np.nan, "better": better, "gate": True})
    for rule in policy.rule:
        if not (chosen := rule.covers(series)).any():
            warn(f"The policy's rule for {rule.describe()} matches no series.")
        for name in settings:
            if getattr(rule, name) is not None:
                settings.loc[chosen, name] = getattr(rule, name)
    for way, patterns in (("higher", policy.higher_is_better), ("lower", policy.lower_is_better)):
        for pattern in patterns:
            if not (chosen := series["metric"].isin([name for name, _ in by_name if matches(name, pattern)])).any():
                warn(f"--{way}-is-better {pattern} matches no metric.")
            settings.loc[chosen, "better"] = way
    _note_directions(series["metric"], settings["better"])

    family = np.select([~settings["gate"], metric_roles(series) == "start-up"], ["ungated", "start-up"], "gated")
    columns = {
        "higher_is_better": settings["better"] == "higher",
        "direction_known": settings["better"] != "",
        "tolerance_pct": settings["tolerance_pct"],
        "budget": settings["budget"],
        "gated": settings["gate"],
        "family": pd.Categorical(family),
    }
    return runs.assign(
        **{
            name: pd.array(column).take(ids) if name == "family" else column.to_numpy()[ids]
            for name, column in columns.items()
        }
    )


def is_commit(name: str, commits: Iterable[str]) -> bool:
    """Whether `name` is one of `commits`. Either may be a hash that is cut short, to no fewer than 4 digits."""
    name = name.casefold()
    return any(
        name == commit or (_is_hash(name) and _is_hash(commit) and (commit.startswith(name) or name.startswith(commit)))
        for commit in map(str.casefold, commits)
    )


def _is_hash(text: str) -> bool:
    return len(text) >= 4 and not text.strip("0123456789abcdef")


def _fits(name: str, globs: list[str]) -> bool:
    """A name with brackets, as pytest gives its parameters, is a glob that does not match itself."""
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def _note_directions(metrics: pd.Series, better: pd.Series) -> None:
    said = {"higher": "Higher is taken", "lower": "Lower is taken", "": "Lower is only guessed"}
    for way, words in said.items():
        if names := sorted(set(metrics[better == way]) - {"", OPERATOR_METRIC}):
            note(f"{words} to be better for {listing(names, 20)}.")
