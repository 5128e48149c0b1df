"""How many rounds are enough: a comparison that looks at the evidence several times, and pays for each look."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from perfutils import notes, stats
from perfutils.errors import InputError
from perfutils.measure.checkouts import Revision
from perfutils.results import COLUMNS, IDENTITY
from perfutils.results.operators import without_operators
from perfutils.sources import read_runs
from perfutils.stats.policy import POLICY, Policy
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.significance import critical_t
from perfutils.words import count

LOOKS = (3, 6, 12, 24, 48, 96)
"""The rounds after which the evidence is looked at. Running out of time brings the next look forward."""


class Rounds(Protocol):
    """What of a `Session` is needed here."""

    @property
    def out_of_time(self) -> bool: ...
    def run_round(self, stage: str, number: int, revisions: Sequence[Revision]) -> pd.DataFrame: ...
    def keep(self, revisions: Sequence[Revision]) -> None: ...
    def say(self, text: str) -> None: ...


@dataclass(frozen=True)
class SequentialTest:
    """Which series to follow, and what counts as a change in them."""

    metric: str | None = None
    models: list[str] | None = None
    policy: Policy = POLICY
    alpha: float = RULES.alpha
    looks: Sequence[int] = LOOKS

    @property
    def rules(self) -> Rules:
        """Each look has an equal share of the error rate (Bonferroni)."""
        return replace(RULES, alpha=self.alpha / len(self.looks))

    def runs(self, results: pd.DataFrame) -> pd.DataFrame:
        with notes.collect():  # The report says it, once.
            try:
                return read_runs(results[COLUMNS], models=self.models)
            except InputError as error:
                raise InputError(str(error).replace("the DataFrame", "the results of --run")) from None

    def compare(self, old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        """The table of `compare_runs` for the results of two sides."""
        with notes.collect():
            paired = stats.pair_runs(self.runs(old), self.runs(new), metric=self.metric)
            return stats.compare_runs(paired, rules=self.rules, policy=self.policy)

    def undecided(self, comparison: pd.DataFrame) -> pd.DataFrame:
        """The gated series that more rounds could settle. To stop on equivalence, it must hold at this look's level."""
        degrees = np.maximum(comparison[["baseline_runs", "candidate_runs"]].min(axis=1) - 1, 1)
        wider = critical_t(degrees, self.rules.alpha) / critical_t(degrees)
        reach = comparison["change_pct"].abs() + wider * (comparison["ci_high_pct"] - comparison["ci_low_pct"]) / 2
        open_ = (comparison["verdict"] == "equivalent") & (reach > comparison["tolerance_pct"])
        open_ |= (comparison["verdict"] == "inconclusive") & comparison["runs_needed"].notna()
        return comparison[open_ & comparison["gated"].astype(bool) & (comparison["family"] != "start-up")]


def at_each_look(
    session: Rounds, stage: str, revisions: Sequence[Revision], looks: Sequence[int]
) -> Iterator[list[pd.DataFrame]]:
    """Each revision's results so far: at each look, when one of them is broken, and when the time is spent."""
    rounds = []
    for number in range(1, looks[-1] + 1):
        rounds.append(session.run_round(stage, number, revisions))
        last = rounds[-1]["broken"].any() or (session.out_of_time and number >= looks[0])
        if last or number in looks:
            finished = pd.concat(rounds, ignore_index=True)
            yield [_with_failures_named(finished[finished["side"] == side], finished) for side in range(len(revisions))]
        if last:
            return


def until_decided(session: Rounds, revisions: Sequence[Revision], question: SequentialTest) -> list[pd.DataFrame]:
    """Each revision's results, once every later one's series are decided against the first's, or time is spent."""
    for sides in at_each_look(session, "compare", revisions, question.looks):
        require_working(revisions[0], sides[0])
        if len(sides) == 1 or any(side["broken"].any() for side in sides):
            continue
        left = sum(len(question.undecided(question.compare(sides[0], side))) for side in sides[1:])
        session.say(f"After {count(sides[0]['run'].nunique(), 'round')}: {count(left, 'series')} undecided.")
        if not left:
            break
    return sides


def _with_failures_named(side: pd.DataFrame, everyone: pd.DataFrame) -> pd.DataFrame:
    """A command that fails names no benchmark. That counts against those of its side, or else of the others."""
    failed = (side["metric"] == "") & (side["benchmark"] == "")
    reported = without_operators((everyone if failed.all() else side).query("metric != '' or benchmark != ''"))
    if not failed.any() or reported.empty:
        return side
    named = side[failed].drop(columns=IDENTITY).merge(reported[IDENTITY].drop_duplicates(), how="cross")
    return pd.concat([side[~failed], named], ignore_index=True)


def require_working(revision: Revision, results: pd.DataFrame) -> None:
    if results["broken"].any():
        raise InputError(f"nothing could be measured at {revision}: {results['error'].iloc[-1]}")
