"""What a bisection found. `change` is the followed series' row of a comparison across the `suspects`."""

import pandas as pd

from perfutils.report.finding import Finding
from perfutils.report.findings.changes import first_operator
from perfutils.report.findings.phrases import interval
from perfutils.words import count, listing, percent, quantity, short_commit


def answer(suspects: pd.DataFrame, change: pd.Series, causes: pd.DataFrame) -> str:
    """The commit or commits, the size of their change and what the operators say."""
    names = [f"{short_commit(row.commit)} (“{row.subject}”)" for row in suspects.itertuples()]
    who = f"Commit {names[0]}" if len(names) == 1 else f"One of {count(len(names), 'commit')}, {listing(names)},"
    sizes = " to ".join(quantity(change[side], change["unit"]) for side in ("baseline", "candidate"))
    size = "; ".join(
        filter(None, [percent(change["change_pct"], True), interval(*change[["ci_low_pct", "ci_high_pct"]])])
    )
    return f"{who} changed {change['series']} from {sizes} ({size})." + "".join(
        f" {row.op} "
        f"{'leads' if first_operator(causes) else 'moved most, though operators explain under half of that'}, "
        f"going from {quantity(row.before_ms, 'ms')} to {quantity(row.after_ms, 'ms')}."
        for row in causes[causes["explained_pct"] > 0].head(1).itertuples()
    )


def culprit(suspects: pd.DataFrame, change: pd.Series, steps: pd.DataFrame) -> list[Finding]:
    """What to do about one commit, or why several remain."""
    first = suspects.iloc[0]
    if len(suspects) == 1:
        return [
            Finding(
                "problem" if change["verdict"] == "regressed" else "info",
                f"Against its parent, {change['series']} {change['verdict']} at {short_commit(first['commit'])}.",
                f"That was confirmed on {count(change['candidate_runs'], 'new run')} of each.",
                f"Mend it or, if it is meant, accept it: --accept {short_commit(first['commit'])}, or in the policy.",
                first["commit_url"],
            )
        ]
    skipped = suspects["commit"].isin(steps.loc[steps["outcome"] == "skipped", "commit"])
    if skipped[:-1].all():
        cause, step = "All but the last could not be measured.", "Make --setup work on them, or read their changes."
    else:
        cause, step = "The change may be spread over them, or time ran out.", "Add --resume and a larger --max-time."
    return [Finding("warning", f"{count(len(suspects), 'commit')} remain in doubt.", cause, step)]


def partial_cause(change: pd.Series, steps: pd.DataFrame, *, min_pct: float = 67) -> list[Finding]:
    """A change that is under `min_pct` of that between the two ends."""
    whole = steps["change_pct"].iloc[0]
    if not abs(change["change_pct"]) < min_pct / 100 * abs(whole):
        return []
    detail = f"It is {percent(change['change_pct'], True)}, and the two ends differ by {percent(whole, True)}."
    return [
        Finding("warning", "This may be only part of the change.", detail, "Bisect the commits on each side of it.")
    ]
