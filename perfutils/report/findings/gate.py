"""What a gate's checks mean, in words. `compare` and `regressions` share these."""

import shlex

import pandas as pd

from perfutils.report.finding import Finding, Severity
from perfutils.report.findings.phrases import each_then_rest, subject
from perfutils.results import IDENTITY
from perfutils.words import count, listing, percent

EXCUSES = {
    "accepted": "It has been accepted.",
    "old": "It began too long ago to fail the gate.",
    "start-up": "A start-up time fails the gate only if it doubles, or if --metric asks for it.",
    "weak": "It could still be chance, so it does not fail the gate until more runs agree.",
    "not gated": "The policy does not gate it.",
}
SEVERITY: dict[str, Severity] = {"fail": "problem", "accepted": "info", "recovered": "info", "": "good"}
"""By what the gate of `regressions` says. Any other state is a warning."""
_NOUNS = {
    "regression": "regression",
    "failure": "new failure",
    "over budget": "over-budget series",
    "missing": "missing series",
    "unchecked": "unchecked series",
    "inconclusive": "inconclusive series",
}


def gate_verdict(checks: pd.DataFrame, failing: pd.DataFrame) -> tuple[bool, str]:
    """Whether the gate passed, and why, given its checks and those that fail it. A pass says what was not checked."""
    if len(failing):
        told = failing["outcome"].isin(["regression", "over budget"]) & (failing["detail"] != "")
        rows = failing.assign(name=failing["series"] + (", " + failing["detail"]).where(told, ""))
        groups = rows.drop_duplicates(["outcome", "series"]).groupby("outcome", sort=False)["name"].unique()
        return False, " ".join(
            f"{count(len(names), _NOUNS.get(kind, kind))}: {'; '.join(names[:3])}{' and more' * (len(names) > 3)}."
            for kind, names in groups.items()
        )
    gated = checks[(checks["excuse"] != "not gated") & (checks["outcome"] != "failure")]
    if gated.empty and (checks["excuse"] == "not gated").any():
        return True, f"The policy gates none of the {count(checks['series'].nunique(), 'series')}."
    skipped = gated[gated["outcome"].isin(["missing", "unchecked"])].drop_duplicates("series")
    checked = gated["series"][~gated["series"].isin(skipped["series"])].nunique()
    undecided = gated["series"][gated["outcome"] == "inconclusive"].nunique()
    sentence = f"No regression and no new failure in {count(checked, 'series')} checked"
    sentence += f", though {undecided:,} could not be decided." if undecided else "."
    causes = "; ".join(f"{n:,}, as {why}" for why, n in skipped["detail"].value_counts().items())
    unchecked = f"{count(len(skipped), 'series')} could not be checked" + (f" ({causes})." if causes else ".")
    excused = checks[(checks["excuse"] != "") & checks["outcome"].isin(list(_NOUNS)[:4])]["excuse"].value_counts()
    others = f"Not counted: {listing((f'{n:,} {why}' for why, n in excused.items()), 5)}." if len(excused) else ""
    return True, " ".join(filter(None, [sentence if checked else "Nothing could be checked yet.", unchecked, others]))


def over_budget(checks: pd.DataFrame, sheet: str = "Gate") -> list[Finding]:
    """Series that are beyond the policy's budget, whatever their trend. `sheet` lists them all."""

    def describe(row: pd.Series) -> Finding:
        detail = f"It measures {row['detail']}. {EXCUSES.get(row['excuse'], '')}".strip()
        advice = "Bring it back within the budget, or change the budget in the policy."
        return Finding(
            "warning" if row["excuse"] else "problem", f"{row['series']} is over its budget.", detail, advice
        )

    rows = [row for _, row in checks[checks["outcome"] == "over budget"].iterrows()]
    return each_then_rest(rows, describe, "over-budget series", sheet)


def acceptances(checks: pd.DataFrame) -> list[Finding]:
    """Each reason for which changes were accepted."""
    accepted = checks[checks["excuse"] == "accepted"].groupby("detail", sort=False)
    return [
        Finding("info", f"The change in {subject(rows)} has been accepted.", f"The reason: {reason}")
        for reason, rows in accepted
    ]


def guessed_directions(changes: pd.DataFrame) -> list[Finding]:
    """A warning for each metric of `changes` that nothing says is better higher or lower."""
    found = []
    for metric, rows in changes[~changes["direction_known"].astype(bool)].groupby("metric", sort=False):
        move, name = percent(max(rows["change_pct"], key=abs), signed=True), shlex.quote(str(metric))
        where = f" in {count(len(rows.drop_duplicates(IDENTITY)), 'benchmark')}" if len(rows) > 1 else ""
        move = "up to " * (len(rows) > 1) + move
        found.append(
            Finding(
                "warning",
                f"{metric} moved by {move}{where}, and it is not known which way is better.",
                "Its name and unit do not tell. A rise counts as a regression, and a fall is not called better.",
                f"Pass --higher-is-better {name} or --lower-is-better {name}, or set better in the policy.",
            )
        )
    return found
