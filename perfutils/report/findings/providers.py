"""What a comparison of execution providers means for the choice of one. Each takes the table of `compare_providers`.

The rules take it through `as_options`, so that a model's variants compete as its providers do.
"""

import math
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from perfutils.report.finding import Finding
from perfutils.report.findings.phrases import MOST
from perfutils.stats.providers import SESSIONS, as_options
from perfutils.stats.rules import RULES
from perfutils.stats.significance import MIN_RUNS
from perfutils.words import count, listing, number, percent, quantity, short_commit, shorten

CLOSE_PCT = 5.0  # Leaders further apart than this tie only for want of evidence.
DECISIVE = 1.5  # A ratio between two providers' costs that is worth a mention.

_TIE_BREAKS = (("peak_memory_mib", "MiB", "needs less memory"), ("first_session_ms", "ms", "starts sooner"))
_REMEDIES = {
    "provider missing": "Install a build of ONNX Runtime that has it, or give the provider its own python in --config.",
    "provider did not start": "Check its options, its driver and the libraries that it loads.",
    "provider took no node": "Try the model with fixed shapes or in fp16, which some providers need.",
    "result accuracy issue": "Look at the named output before you loosen --rtol or --atol.",
    "timeout": "Raise --timeout if it is only slow to build or to run.",
    "crash": "Run that pair alone, and report the crash to the provider's makers if it repeats.",
}


def providers_answer(table: pd.DataFrame) -> str:
    """Which provider to ship for each model, and how many pairs failed."""
    table = as_options(table)
    leaders, failed = _leaders(table), table[table["status"] != "Pass"]
    if not leaders:
        valid = len(table) - len(failed)
        sentences = ["No provider can be chosen, as no pair was both correct and timed."]
        sentences += [f"{count(valid, 'pair')} passed validation."] if valid else []
    elif len(leaders) <= 3:
        sentences = [_choice(rows, table) for rows in leaders]
    else:
        entrants = table[table["status"] == "Pass"].groupby("model")["latency_ms"].count()
        outcomes = Counter(_outcome(rows, entrants[rows["model"].iloc[0]]) for rows in leaders)
        parts = [f"{outcome} on {models:,}" for outcome, models in outcomes.most_common()]
        parts[MOST:] = ["the matrix has the rest"] if parts[MOST:] else []
        sentences = [f"Of {count(len(leaders), 'model')} with a time, {'; '.join(parts)}."]
    if len(over := table[table["accuracy"] == "over budget"].sort_values("output_error_pct", ascending=False)):
        names = {_culprit(row): f"{number(row.output_error_pct)}%" for row in over[::-1].itertuples()}
        sentences.append(
            f"Over the error budget: {listing(f'{name} (up to {error} off)' for name, error in names.items())}."
        )
    if len(failed):
        where = listing(failed["backend"].unique())
        sentences.append(f"In all, {len(failed):,} of {count(len(table), 'pair')} failed, on {where}.")
    return " ".join(sentences)


def providers_figures(table: pd.DataFrame) -> dict[str, str]:
    """The headline numbers."""
    figures = {
        "Models": f"{table['benchmark'].nunique() if table['reference'].any() else table['model'].nunique():,}",
        "Providers": f"{table['backend'].nunique():,}",
    }
    figures["Pairs that pass"] = f"{(table['status'] == 'Pass').sum():,} of {len(table):,}"
    if over := (table["accuracy"] == "over budget").sum():
        figures["Over the error budget"] = f"{over:,}"
    if len(
        faster := table[
            (table["verdict"] == "faster") & (table["status"] == "Pass") & (table["accuracy"] != "over budget")
        ]
    ):
        figures[f"Largest gain over {shorten(table['baseline'].iloc[0], 24)}"] = percent(faster["gain_pct"].max())
    return figures


def providers_matrix(table: pd.DataFrame) -> pd.DataFrame:
    """A row per model and a column per provider. A cell has the latency and the peak memory, or says that it failed."""

    def cell(row: Any) -> str:
        if math.isnan(row.latency_ms):
            return row.status
        parts = [quantity(row.latency_ms, "ms")]
        parts += [quantity(row.peak_memory_mib, "MiB")] if row.peak_memory_mib > 0 else []
        parts += [f"{quantity(row.peak_gpu_memory_mib, 'MiB')} GPU"] if row.peak_gpu_memory_mib > 0 else []
        mark = {"best": "★ ", "tie": "☆ "}.get(row.best, "Flaky: " if row.status == "Flaky" else "")
        return mark + " · ".join(parts + ["inaccurate"] * (row.accuracy == "over budget"))

    base = table.loc[table["option"] == table["baseline"], "backend"]
    cells = table.assign(cell=[cell(row) for row in table.itertuples()])
    grid = cells.pivot(index="model", columns="backend", values="cell")
    providers = sorted(table["backend"].unique(), key=lambda name: (name not in set(base), name))
    return grid.loc[table["model"].unique(), providers].fillna("not run")


def providers_profile_hint(profile: str) -> str:
    """The command for the full report on a pair's profile, or "" where that file is not at hand."""
    kept = [path for path in (profile, f"{profile}.gz") if profile and Path(path).is_file()]
    return f"For nodes, shapes and a timeline: perfutils hotspots {shlex.quote(kept[0])}" if kept else ""


def _culprit(row: Any) -> str:
    """What an error is put down to: a variant of the model, or else the provider."""
    return row.benchmark if row.reference not in ("", row.benchmark) else row.backend


def _on(rows: pd.DataFrame) -> str:
    """The models that a claim is about. A variant's name has its model already."""
    return (
        "" if (rows["reference"] != "").all() and rows["model"].nunique() == 1 else f" on {listing(rows['model'], 2)}"
    )


def _leaders(table: pd.DataFrame) -> list[pd.DataFrame]:
    return [rows for _, rows in table[table["best"] != ""].groupby("model", sort=False)]


def _outcome(leaders: pd.DataFrame, entrants: int) -> str:
    names = listing(sorted(leaders["backend"]))
    return f"only {names} was timed" if entrants == 1 else f"{names} {'tie' if len(leaders) > 1 else 'is fastest'}"


def _choice(leaders: pd.DataFrame, table: pd.DataFrame) -> str:
    first = next(leaders.itertuples())
    time, rivals = quantity(first.latency_ms, "ms"), table[table["model"] == first.model].dropna(subset="latency_ms")
    if len(leaders) > 1:
        names = listing(f"{row.backend} ({quantity(row.latency_ms, 'ms')})" for row in leaders.itertuples())
        outcome = "it is a tie" if _spread_pct(leaders) <= CLOSE_PCT else "the runs cannot decide"
        return f"For {first.model}, {outcome} between {names}{_tie_break(leaders)}.{_errors(leaders, table)}"
    rivals = rivals[(rivals["backend"] != first.backend) & (rivals["status"] == "Pass")]
    rivals = rivals[rivals["accuracy"] != "over budget"]
    if rivals.empty:
        return f"For {first.model}, only {first.backend or 'one provider'} passed and was timed: {time}{_error(first)}."
    rival = next(rivals.sort_values("verdict", key=lambda column: column != "baseline", kind="stable").itertuples())
    # Speed alone cannot choose between different model files.
    unproven = first.accuracy == "not checked" and (rivals["model_file"] != first.model_file).any()
    choice = f"{first.backend} is fastest" if unproven else f"ship {first.backend}"
    return (
        f"For {first.model}, {choice}: {time} against {quantity(rival.latency_ms, 'ms')} on "
        f"{rival.backend}, {percent(100 * (1 - first.latency_ms / rival.latency_ms))} less{_error(first)}."
    )


def _error(row: Any) -> str:
    if row.accuracy == "not checked":
        return ", with its accuracy not checked"
    against = row.reference or "the expected outputs"
    return "" if row.accuracy == "reference" else f", with outputs {number(row.output_error_pct, 2)}% off {against}"


def _errors(leaders: pd.DataFrame, table: pd.DataFrame) -> str:
    """Where a tie's options are different models, how accurate each is."""
    rows = list(leaders.itertuples()) if table["model_file"].nunique() > table["model"].nunique() else []
    rows = [row for row in rows if _error(row) and not row.output_error_pct < 0.01]  # Less is rounding.
    return "".join(f" {row.backend} comes{_error(row)[1:]}." for row in rows)


def _tie_break(leaders: pd.DataFrame) -> str:
    """What else sets one of the leaders well apart from the others."""
    for column, unit, merit in _TIE_BREAKS:
        ranked = leaders.sort_values(column)
        least, second = ranked[column].iloc[:2]
        if ranked[column].notna().all() and second > DECISIVE * least:
            return f"; {ranked['backend'].iloc[0]} {merit} ({quantity(least, unit)} against {quantity(second, unit)})"
    return ""


def failures(table: pd.DataFrame) -> Iterator[Finding]:
    failed = table[table["status"] != "Pass"]
    groups = failed.groupby(["backend", "status", failed["error"].str.partition(":", expand=False).str[0]], sort=False)
    for (backend, status, kind), rows in sorted(groups, key=lambda group: -len(group[1]))[: 2 * MOST]:
        first = next(rows.itertuples())
        reason = shorten(" ".join(first.error.split()).removesuffix("."), 500)
        how = f"failed in {first.failed_runs:,} of its runs" if status == "Flaky" else "failed"
        yield Finding(
            "problem",
            f"{backend or 'A run'} {how} on {listing(rows['model'], 2)}.",
            f"The reason{f' for {first.model}' if len(rows) > 1 else ''} is “{reason}”.",
            _REMEDIES.get(kind, "The table of failures has each reason in full."),
        )


def inaccurate(table: pd.DataFrame) -> Iterator[Finding]:
    """Options whose error is over the budget."""
    over = table[table["accuracy"] == "over budget"].sort_values("output_error_pct", ascending=False)
    over = over.assign(culprit=[_culprit(row) for row in over.itertuples()])
    for row in over.drop_duplicates(["benchmark", "culprit"]).head(MOST).itertuples():
        yield Finding(
            "problem",
            f"{row.culprit} is not recommended for {row.model}: its outputs are up to "
            f"{number(row.output_error_pct)}% off.",
            f"The budget is {percent(row.error_budget_pct)}.",
            "Check how it was quantised or converted. If the task's own accuracy holds, raise --max-error-pct.",
        )


def unchecked(table: pd.DataFrame) -> Iterator[Finding]:
    """Models of reduced precision, or different files of one model, that were compared only with themselves."""
    doubtful = (table["precision"] != "fp32") & (table["precision"] != "")
    doubtful |= table.groupby("model")["model_file"].transform("nunique") > 1
    if len(rows := table[doubtful & (table["accuracy"] == "not checked") & (table["status"] == "Pass")]):
        yield Finding(
            "warning",
            f"The accuracy of {listing(rows['model'].unique())} was not checked.",
            "It was compared only with itself, which says nothing of what quantising or converting it cost.",
            "Run bench with the original model as its --reference.",
        )


def fallbacks(table: pd.DataFrame) -> Iterator[Finding]:
    split = table[(table["node_share_pct"] < 100) & ~(table["time_share_pct"] >= 90)]
    for row in split.sort_values(["time_share_pct", "node_share_pct"]).head(MOST).itertuples():
        spent = f", and they take {percent(row.time_share_pct)} of the time" if row.time_share_pct >= 0 else ""
        yield Finding(
            "warning" if row.node_share_pct < 80 or row.time_share_pct < 80 else "info",
            f"{row.backend} runs only part of {row.model}.",
            f"It took {percent(row.node_share_pct)} of the nodes{spent}. The rest fell back to another provider.",
            "Find the operators that fell back with perfutils hotspots, and replace or upgrade them.",
        )


def large_errors(table: pd.DataFrame, *, min_pct: float = 1) -> Iterator[Finding]:
    for row in (
        table[(table["output_error_pct"] > min_pct) & (table["accuracy"] != "over budget")]
        .sort_values("output_error_pct", ascending=False)
        .drop_duplicates(["benchmark", "backend"])
        .head(MOST)
        .itertuples()
    ):
        yield Finding(
            "warning" if row.best else "info",
            f"The outputs of {row.backend if row.reference else f'{row.model} on {row.backend}'} are "
            f"{percent(row.output_error_pct)} off the reference.",
            f"That is within the budget. The largest error of a single value is {number(row.max_output_error)}.",
            "Measure the task's own accuracy on this provider before you ship it.",
        )


def slow_starts(table: pd.DataFrame, *, inferences: int = 100) -> Iterator[Finding]:
    slow = table[(table["inferences_to_repay"] > inferences) & (table["verdict"] == "faster")]
    for row in slow.nlargest(MOST, "inferences_to_repay").itertuples():
        session = next(time for name in SESSIONS if not math.isnan(time := getattr(row, name)))
        yield Finding(
            "warning" if row.best == "best" else "info",
            f"On {row.model}, {row.backend} beats {row.baseline} only after {row.inferences_to_repay:,.0f} inferences.",
            f"Each is {percent(row.gain_pct)} quicker, but creating its session takes {quantity(session, 'ms')}.",
            f"In a process that does fewer, stay on {row.baseline}, or turn on the provider's cache.",
        )


def weak_evidence(table: pd.DataFrame) -> Iterator[Finding]:
    timed = table.dropna(subset="latency_ms")
    rivals = timed[timed.duplicated("model", keep=False)]
    if len(few := rivals[rivals["runs"] < MIN_RUNS]):
        yield Finding(
            "warning",
            f"{count(len(few), 'pair')} ran fewer than {MIN_RUNS} times, so the noise is unknown.",
            f"There, only a difference over {percent(RULES.threshold_pct)} that is clear of all samples counts.",
            "Run perfutils bench with --rounds 5 or more.",
        )
    ties = [
        rows["model"].iloc[0] for rows in _leaders(timed[timed["runs"] >= MIN_RUNS]) if _spread_pct(rows) > CLOSE_PCT
    ]
    if ties:
        yield Finding(
            "warning",
            f"The noise hides the winner for {listing(ties, 2)}.",
            f"The leading providers differ by over {percent(CLOSE_PCT)}, but their runs vary too much to confirm it.",
            f"Repeat the bench command with --resume --rounds {3 * timed['runs'].max()}, or use a quieter machine.",
        )
    if len(alone := rivals.loc[rivals["verdict"] == "", "model"].unique()):
        yield Finding(
            "info",
            f"No gain is given for {listing(alone, 2)}: the baseline, {table['baseline'].iloc[0]}, has no time there.",
            next_step="Name another with --baseline.",
        )
    for column, what in (("runtime", "versions of ONNX Runtime"), ("commit", "commits")):
        known = rivals[rivals[column] != ""]
        if len(mixed := known[known.groupby("model")[column].transform("nunique") > 1]):
            users = mixed.groupby(column, sort=False)["backend"].unique()
            sides = "; ".join(
                f"{short_commit(name)} for {listing(backends)}" for name, backends in users.head(MOST).items()
            )
            yield Finding(
                "info", f"The providers ran on different {what}.", f"{sides}. A gain includes that difference."
            )


def _spread_pct(rows: pd.DataFrame) -> float:
    return 100 * (rows["latency_ms"].max() / rows["latency_ms"].min() - 1) if rows["latency_ms"].min() > 0 else 0


def losses(table: pd.DataFrame) -> Iterator[Finding]:
    for backend, rows in list(table[table["verdict"] == "slower"].groupby("backend", sort=False))[:MOST]:
        worst = next(rows.nsmallest(1, "gain_pct").itertuples())
        where = f"At worst, on {worst.model}, it" if len(rows) > 1 else "It"
        if not math.isnan(worst.gain_pct):
            yield Finding(
                "info",
                f"{backend} is slower than {worst.baseline}{_on(rows)}.",
                f"{where} takes {quantity(worst.latency_ms, 'ms')}, {percent(-worst.gain_pct)} more.",
            )


def gains(table: pd.DataFrame) -> Iterator[Finding]:
    for row in table[(table["verdict"] == "faster") & (table["best"] != "")].nlargest(MOST, "gain_pct").itertuples():
        interval = f" The 95% interval of the gain is {percent(row.gain_low_pct)} to {percent(row.gain_high_pct)}."
        yield Finding(
            "good",
            f"{row.backend} takes {percent(row.gain_pct)} less time than {row.baseline}{_on(table.loc[[row.Index]])}.",
            f"Its {row.statistic} latency is {quantity(row.latency_ms, 'ms')}, over {count(row.runs, 'run')}."
            + ("" if math.isnan(row.gain_low_pct) else interval),
        )
