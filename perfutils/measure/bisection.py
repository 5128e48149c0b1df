"""Finding the commit that changed a benchmark, although timings are noisy and some commits do not build."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from perfutils.errors import InputError
from perfutils.measure.checkouts import Revision
from perfutils.measure.rounds import Rounds, SequentialTest, at_each_look, require_working
from perfutils.results import SERIES, select_metric
from perfutils.words import count, percent

CHANGES = ["regressed", "improved", "changed"]
SEARCHES = 2  # A search whose result is not confirmed took a wrong turn, and is made once more.
STEP_LOOKS = (3, 5, 8, 12, 20)


@dataclass
class Outcome:
    """`suspects` are the commits after one that is good, up to one that is bad: `sides` has those two's results."""

    series: pd.Series
    suspects: Sequence[Revision]
    sides: list[pd.DataFrame]
    steps: list[dict[str, Any]]


@dataclass
class Bisection:
    """`commits` run from the good one to the bad one, each the parent of the next."""

    session: Rounds
    commits: Sequence[Revision]
    question: SequentialTest
    _steps: list[dict[str, Any]] = field(default_factory=list)
    _skipped: set[int] = field(default_factory=set)

    def run(self) -> Outcome:
        """Only a range whose ends were shown to differ, on runs made for that purpose, is ever blamed."""
        blamed = 0, len(self.commits) - 1
        sides, series = self._confirm_ends()
        self._record(blamed[1], "bad", sides[1], series["change_pct"])
        for _ in range(SEARCHES):
            ranges = self._search(blamed, series)
            for low, high in reversed(ranges):
                if confirmed := self._confirm(low, high, series):
                    blamed, sides = (low, high), confirmed
                    break
            if not ranges or blamed == ranges[-1]:
                break
        return Outcome(series, self.commits[blamed[0] + 1 : blamed[1] + 1], sides, self._steps)

    def _confirm_ends(self) -> tuple[list[pd.DataFrame], pd.Series]:
        """The ends' results, and the series to follow: a main one that regressed if there is one, and the most."""
        ends = [self.commits[0], self.commits[-1]]
        for sides in at_each_look(self.session, "ends", ends, self.question.looks):
            for revision, side in zip(ends, sides, strict=True):
                require_working(revision, side)
            comparison = self.question.compare(*sides)
            followed = comparison[comparison["family"] != "start-up"] if not self.question.metric else comparison
            if len(changed := followed[followed["verdict"].isin(CHANGES)]):
                series = changed.iloc[0]
                self.session.say(
                    f"Following {series['series']}, which changed by {percent(series['change_pct'], True)}."
                )
                return sides, series
            if self.question.undecided(comparison).empty:
                break
        largest = "".join(
            f" The largest difference is {percent(row.change_pct, True)} in {row.series}, which is {row.verdict}."
            for row in select_metric(comparison).head(1).itertuples()
        )
        rounds = count(sides[0]["run"].nunique(), "round")
        raise InputError(
            f"{ends[0]} and {ends[1]} do not clearly differ after {rounds}, so no commit is blamed.{largest}"
        )

    def _search(self, within: tuple[int, int], series: pd.Series) -> list[tuple[int, int]]:
        """Ever narrower ranges. Each step keeps the half that holds more of the change."""
        (low, high), ranges = within, []
        while (left := [at for at in range(low + 1, high) if at not in self._skipped]) and not self.session.out_of_time:
            middle = min(left, key=lambda at: abs(2 * at - low - high))
            verdict = self._place(low, middle, high, series)
            if verdict == "skipped":
                self._skipped.add(middle)
                continue
            low, high = (low, middle) if verdict == "bad" else (middle, high)
            ranges.append((low, high))
        return ranges

    def _place(self, low: int, middle: int, high: int, series: pd.Series) -> str:
        """Whether the middle commit is nearer the good end or the bad. All three take turns, so drift cancels."""
        trio = [self.commits[at] for at in (low, middle, high)]
        self.session.keep(trio)
        for sides in at_each_look(self.session, self._stage(low, middle, high), trio, STEP_LOOKS):
            values = pd.concat([self._values(side, series) for side in sides], axis=1, keys=range(3)).dropna()
            if sides[1]["broken"].any() or values.empty:
                return self._record(middle, "skipped", sides[1])
            scale = np.log(values) if (values > 0).all(axis=None) else values
            lean = (scale[1] - (scale[0] + scale[2]) / 2) * np.sign(series["candidate"] - series["baseline"])
            t = abs(lean.mean()) / max(lean.sem(), 1e-12)
            if stdtr(len(lean) - 1, -t) < self.question.rules.alpha:
                break
        change = 100 * (values[1] / values[0] - 1).median()
        return self._record(middle, "bad" if lean.mean() > 0 else "good", sides[1], change)

    def _confirm(self, low: int, high: int, series: pd.Series) -> list[pd.DataFrame] | None:
        pair = [self.commits[low], self.commits[high]]
        self.session.keep(pair)
        for sides in at_each_look(self.session, self._stage(low, high), pair, self.question.looks):
            if any(side["broken"].any() for side in sides):
                break
            rows = _of(self.question.compare(*sides), series)
            if (rows["verdict"] == series["verdict"]).any():
                self._record(high, f"confirmed against {pair[0]}", sides[1], rows["change_pct"].iloc[0])
                return sides
            # An interval within a quarter of the change shows that the search went astray.
            if (rows[["ci_low_pct", "ci_high_pct"]].abs() < abs(series["change_pct"]) / 4).all(axis=None):
                break
        self._record(high, f"not confirmed against {pair[0]}", sides[1])
        return None

    def _values(self, side: pd.DataFrame, series: pd.Series) -> pd.Series:
        return _of(side, series).groupby("run")["value"].median()

    def _stage(self, *positions: int) -> str:
        """Rounds are saved under this name, so a resumed search finds only those of the same commits."""
        return "-".join(map(str, ["step", len(self._steps), *positions]))

    def _record(self, at: int, verdict: str, side: pd.DataFrame, change_pct: float = np.nan) -> str:
        commit, rounds = self.commits[at], side["run"].nunique()
        step = {"commit": commit.commit, "subject": commit.subject, "position": at, "outcome": verdict}
        self._steps.append(step | {"rounds": rounds, "change_pct": change_pct, "error": side["error"].max()})
        self.session.say(f"{commit} {commit.subject}: {verdict}, after {count(rounds, 'round')}.")
        return verdict


def _of(table: pd.DataFrame, series: pd.Series) -> pd.DataFrame:
    return table[(table[SERIES] == series[SERIES]).all(axis=1)]
