"""What a gate looked at, and what of that fails it. `compare` and `regressions` each list their checks in this form."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.results import SERIES
from perfutils.results.operators import without_operators
from perfutils.stats.policy import Acceptance, is_commit
from perfutils.words import shorten

FAILING = ("regression", "failure", "over budget")
OUTCOMES = [*FAILING, "missing", "unchecked", "inconclusive", "passed"]
CHECK_COLUMNS = ["series", "outcome", "excuse", "detail", *SERIES]


def checks_of(rows: pd.DataFrame, outcome: object, excuse: object = "", detail: object = "") -> pd.DataFrame:
    """A check for each row. A series that the policy does not gate has that excuse, whatever other it has."""
    checks = rows.reindex(columns=CHECK_COLUMNS, fill_value="").assign(outcome=outcome, excuse=excuse, detail=detail)
    if "gated" in rows:
        checks["excuse"] = checks["excuse"].where(rows["gated"].astype(bool), "not gated")
    return checks.astype(str)


def join_checks(*parts: pd.DataFrame) -> pd.DataFrame:
    """One table, the worst outcomes first."""
    checks = pd.concat(parts, ignore_index=True)
    order = np.lexsort([checks["outcome"].map(OUTCOMES.index).to_numpy(int), checks["excuse"] != ""])
    return checks.take(order).reset_index(drop=True)


def budget_checks(series: pd.DataFrame, value: pd.Series) -> pd.DataFrame:
    """A check for each series whose newest `value` is on the wrong side of its budget."""
    beyond = (value < series["budget"]).where(series["higher_is_better"].astype(bool), value > series["budget"])
    rows = series.assign(value=value)[beyond]
    detail = [f"{row.value:.6g} against {row.budget:g} {row.unit}".strip() for row in rows.itertuples()]
    return checks_of(rows, "over budget", detail=detail)


def acceptance(rows: pd.DataFrame, commits: Iterable[str], accept: Iterable[Acceptance]) -> pd.Series:
    """For each row, the reason why it was accepted, or "". `commits` has each row's suspects, with spaces between."""
    reasons, suspects = pd.Series("", rows.index, dtype=str), [[text, *text.split()] for text in commits]
    for entry in accept:
        blamed = np.array([is_commit(entry.commit, names) for names in suspects], bool)
        reasons = reasons.mask(entry.covers(rows) & blamed, entry.reason)
    return reasons


def failing(checks: pd.DataFrame, fail_on: Iterable[str] = ()) -> pd.DataFrame:
    """The checks that fail a gate: those with no `excuse` whose `outcome` is in `FAILING` or in `fail_on`."""
    return checks[checks["outcome"].isin([*FAILING, *fail_on]) & (checks["excuse"] == "")]


def require_values(runs: pd.DataFrame, what: str) -> None:
    """Raise InputError if no run has a value. A gate with nothing to look at must not pass."""
    runs = without_operators(runs)
    if not np.isfinite(runs["value"]).any():
        errors = runs["error"][runs["error"] != ""].head(1)
        first = "".join(f' The first error: "{shorten(error, 200)}"' for error in errors)
        raise InputError(f"{what} has no measured value, so the gate could check nothing.{first}")
