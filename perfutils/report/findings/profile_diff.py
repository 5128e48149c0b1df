"""What changed between two profiles."""

from typing import Any

import numpy as np
import pandas as pd

from perfutils.profiles import ProfileDiff
from perfutils.report.finding import Finding, Severity
from perfutils.report.findings.hotspots.phrases import name, short_provider, us
from perfutils.report.findings.phrases import interval
from perfutils.stats.significance import MIN_RUNS
from perfutils.words import count, listing, number, percent

OTHER_WORK = 1 / 3  # Two profiles do different work when more than this share of their nodes get other shapes.
_DECIDED = ["regressed", "improved"]


def profile_diff_answer(diff: ProfileDiff, *other_phases: ProfileDiff) -> str:
    """What changed, in a few sentences, and then how the whole run changed in the other phases."""
    whole, operators, text = diff.totals.iloc[0], diff.operators, _whole_run(diff)
    untested = _is_untested(diff)
    if untested and whole["verdict"] == "inconclusive":
        largest = operators.loc[operators["change_us"].abs().nlargest(3).index].query("change_us != 0")
        parts = listing(f"{name(row.op)} ({_signed(row.change_us)})" for row in largest.itertuples())
        text += f" The largest differences are in {parts}." * bool(parts)
    text += " A side has only one run or one mean, so noise was not checked." * untested
    text += "".join(f" {finding.headline}" for finding in moved_work(diff, most=2))
    notable = operators["change_us"].abs() >= operators["change_us"].abs().max() / 100  # The table has the rest.
    directions = [("regressed", "More"), ("improved", "Less")]
    for verdict, word in directions if whole["change_us"] > 0 else reversed(directions):
        if len(rows := operators[(operators["verdict"] == verdict) & ~operators["moved"] & notable]):
            text += f" {word} time goes to {listing(map(_operator, rows.itertuples()))}."
    if not untested and not (operators["verdict"].isin(_DECIDED) | operators["moved"]).any():
        text += " No operator's self time clearly changed."
    outside = whole["change_us"] - operators["change_us"].sum()
    if abs(outside) > 0.05 * max(whole["baseline_us"], whole["candidate_us"]):
        text += f" The time between and around the nodes changed by {_signed(outside)}."
    if len(rows := diff.device_operators[diff.device_operators["verdict"].isin(_DECIDED)]):
        text += f" On the device, the time changed for {listing(map(_operator, rows.itertuples()))}."
    if diff.shapes["differs"].mean() > OTHER_WORK:
        text += " The input shapes differ, so this is not the same work."
    return " ".join(
        [text, *(_whole_run(other) + " Noise was not checked there." * _is_untested(other) for other in other_phases)]
    )


def profile_diff_figures(diff: ProfileDiff) -> dict[str, str]:
    """The headline numbers."""
    whole, status = diff.totals.iloc[0], diff.nodes["status"]
    return {
        "Baseline run": us(whole["baseline_us"]),
        "Candidate run": us(whole["candidate_us"]),
        "Change": percent(whole["change_pct"], signed=True),
        "Nodes": f"{(status != 'added').sum():,} → {(status != 'removed').sum():,}",
        "Runs compared": f"{len(diff.baseline.selected):,} and {len(diff.candidate.selected):,}",
    }


def changed_operators(diff: ProfileDiff, *, min_pct: float = 1, most: int = 5) -> list[Finding]:
    """Operators that both sides have and whose time changed, on the host and on the device."""
    found = []
    for table, what in ((diff.operators, "self time"), (diff.device_operators, "device time")):
        changed = table[table["verdict"].isin(_DECIDED) & (table["status"] == "")]
        if what == "self time":  # A node that moved to a GPU only seems quick, as its time is that of the launch.
            changed = changed[~changed["moved"]]
            changed = changed[
                (changed["change_us"] > 0) | ~changed["op"].isin(diff.nodes.query("status == 'moved'")["op"])
            ]
        notable = changed["change_us"].abs() >= min_pct / 100 * table["baseline_us"].sum()
        for row in changed[notable | (np.arange(len(changed)) == 0)].head(most).itertuples():
            slower = row.verdict == "regressed"
            detail = f"Its {what} went from {us(row.baseline_us)} to {us(row.candidate_us)} a run"
            if ends := interval(row.ci_low_pct, row.ci_high_pct):
                detail += f" ({ends})"
            if np.isclose(row.baseline_count, row.candidate_count):
                detail += f", in the same {number(row.baseline_count)} call{'' if row.baseline_count == 1 else 's'}."
            else:
                detail += f", as its calls went from {number(row.baseline_count)} to {number(row.candidate_count)}."
            node = diff.nodes[diff.nodes["op"] == row.op].head(int(what == "self time"))
            where = "".join(
                f" Its largest change is {_signed(n.change_us)}, in {name(n.node)}." for n in node.itertuples()
            )
            severity: Severity = (
                "good" if not slower else "warning" if diff.totals["verdict"].iloc[0] == "improved" else "problem"
            )
            found.append(
                Finding(
                    severity,
                    f"{name(row.op)} takes {us(abs(row.change_us))} {'more' if slower else 'less'} {what} a run "
                    f"({percent(row.change_pct, signed=True)}).",
                    detail + where,
                    f"Run hotspots on both files with --shape-sensitive and --filter {name(row.op)}."
                    if np.isclose(row.baseline_count, row.candidate_count)
                    else "See the nodes that were added and removed, for where that work went or came from.",
                )
            )
    return found


def moved_work(diff: ProfileDiff, *, min_pct: float = 1, most: int = 3) -> list[Finding]:
    """Work that other operators now do, or the same ones fused in another way, where it is `min_pct` of a run."""
    moves, found = diff.moved_work, []
    large = moves[["baseline_us", "candidate_us"]].max(axis=1) >= min_pct / 100 * diff.totals["baseline_us"].iloc[0]
    for row in moves[large].head(most).itertuples():
        old, new = (listing(map(name, ops)) for ops in (row.baseline_ops, row.candidate_ops))
        what = f"Work moved from {old} to {new}" if old != new else f"The nodes of {old} were fused differently"
        headline = f"{what}, and went from {us(row.baseline_us)} to {us(row.candidate_us)} a run."
        found.append(
            Finding("info", headline, f"That is in {count(row.places, 'place')}, matched by the nodes' names.")
        )
    return found


def changed_graph(diff: ProfileDiff, *, costly_pct: float = 5) -> list[Finding]:
    """Nodes that only one side has, by operator."""
    nodes = diff.nodes
    added, removed = (nodes[nodes["status"] == status] for status in ("added", "removed"))
    if added.empty and removed.empty:
        return []
    parts = []
    for rows, word in ((added, "Added"), (removed, "Removed")):
        by_op = rows.groupby("op")["change_us"].agg(["size", "sum"]).sort_values("sum", key=np.abs, ascending=False)
        if len(rows):
            ops = listing((f"{size:,} {name(op)} ({us(abs(time))})" for op, size, time in by_op.itertuples()), 4)
            parts.append(f"{word}, with their time a run: {ops}.")
    net = added["change_us"].sum() + removed["change_us"].sum()
    return [
        Finding(
            "warning" if net > costly_pct / 100 * diff.totals["baseline_us"].iloc[0] else "info",
            f"The graph changed: {count(len(added), 'node')} added and {len(removed):,} removed, "
            f"for {_signed(net)} a run in all.",
            " ".join(parts),
            "If you did not expect this, compare the model files, the optimisation levels and the runtime versions.",
        )
    ]


def moved_nodes(diff: ProfileDiff) -> list[Finding]:
    """Nodes that ran on another provider."""
    found = []
    for providers, rows in diff.nodes[diff.nodes["status"] == "moved"].groupby(
        ["baseline_provider", "candidate_provider"]
    ):
        old, new = (listing(map(short_provider, names.split(", "))) for names in providers)
        found.append(
            Finding(
                "warning" if new == "CPU" else "info",
                f"{count(len(rows), 'node')} moved from {old} to {new}.",
                f"The self time of these {listing(rows['op'].unique(), 5)} nodes changed by "
                f"{_signed(rows['change_us'].sum())} a run. On a GPU, self time is only the time to launch.",
                "Run hotspots on the candidate, to see the fallbacks and the copies around them.",
            )
        )
    return found


def different_shapes(diff: ProfileDiff) -> list[Finding]:
    """Nodes that got other input shapes or types."""
    differing = diff.shapes[diff.shapes["differs"]]
    if differing.empty:
        return []
    row, most = differing.iloc[0], len(differing) > OTHER_WORK * len(diff.shapes)
    share = f"{len(differing):,} of the {count(len(diff.shapes), 'node')} that both have"
    return [
        Finding(
            "warning" if most else "info",
            f"The input shapes differ, in {share}." if most else f"Input shapes or types differ in {share}.",
            f"For example, {name(row['node'])} gets {name(row['baseline_shape'])} in the baseline and "
            f"{name(row['candidate_shape'])} in the candidate"
            f"{', in another mix' if row['baseline_shape'] == row['candidate_shape'] else ''}.",
            "Unless that is the change you are measuring, profile both with the same inputs."
            if most
            else "Another precision, layout or length of context does this. The table of input shapes lists them.",
        )
    ]


def unconfirmed_changes(diff: ProfileDiff, *, drift_pct: float = 10, min_pct: float = 1) -> list[Finding]:
    """What these two profiles cannot settle: too few runs, a drift of everything, or a change that may be drift."""
    found, again = [], "Record both again on a quiet machine, one straight after the other, and see if it repeats."
    if (
        fewest := min(len(diff.baseline.selected), len(diff.candidate.selected))
    ) < MIN_RUNS and not diff.baseline.format.totals:
        detail = "With no spread to judge by, there are no intervals, and only large changes get a verdict."
        found.append(
            Finding("warning", f"One side has only {count(fewest, 'run')}.", detail, "Profile 20 runs a side.")
        )
    if abs(diff.drift_pct) >= drift_pct:
        headline = f"Operators that do the same work moved together, by {percent(diff.drift_pct, signed=True)}."
        detail = (
            "That points to the precision, the machine, its load or the thread settings, more than to one operator."
        )
        found.append(Finding("warning", headline, detail, again))
    if len(rows := _worth_rerun(diff.operators, diff.tolerance_pct, min_pct)):
        found.append(
            Finding(
                "info",
                f"{listing(f'{name(r.op)} ({percent(r.change_pct, signed=True)})' for r in rows.itertuples())} "
                "may have changed, but that is not confirmed.",
                "The runs differ beyond chance, but by no more than two sessions this noisy can differ by themselves.",
                again,
            )
        )
    return found


def _is_untested(diff: ProfileDiff) -> bool:
    return min(len(diff.baseline.selected), len(diff.candidate.selected)) == 1


def _whole_run(diff: ProfileDiff) -> str:
    whole = diff.totals.iloc[0]
    change = [percent(whole["change_pct"], signed=True), interval(whole["ci_low_pct"], whole["ci_high_pct"])]
    times = f"{us(whole['baseline_us'])} to {us(whole['candidate_us'])} a run ({'; '.join(filter(None, change))})"
    doubt = "" if _is_untested(diff) else ", which may be only the noise between two sessions"
    text = {
        "regressed": f"candidate is slower: from {times}.",
        "improved": f"candidate is faster: from {times}.",
        "equivalent": f"two are equally fast, within {percent(diff.tolerance_pct)}: from {times}.",
        "inconclusive": f"time went from {times}{doubt}.",
    }[whole["verdict"]]
    return f"In {name(diff.baseline.phase)}, the {text}" if diff.baseline.phase else f"The {text}"


def _worth_rerun(operators: pd.DataFrame, tolerance_pct: float, min_pct: float) -> pd.DataFrame:
    clear = (operators["ci_low_pct"] > tolerance_pct) | (operators["ci_high_pct"] < -tolerance_pct)
    notable = operators["change_us"].abs() >= min_pct / 100 * operators["baseline_us"].sum()
    return operators[(operators["verdict"] == "inconclusive") & clear & notable]


def _operator(row: Any) -> str:
    status = {"added": "new, ", "removed": "gone, "}.get(row.status, "")
    return f"{name(row.op)} ({status}{_signed(row.change_us)})"


def _signed(microseconds: float) -> str:
    return ("+" if microseconds > 0 else "") + us(microseconds)
