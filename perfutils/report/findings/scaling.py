"""What a sweep says. `curves` is the table of `scaling_curves`, with the notebook's `knee` and `within_budget`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from perfutils.report.finding import Finding
from perfutils.report.findings.phrases import each_then_rest
from perfutils.stats.scaling import setting_column
from perfutils.words import count, listing, number, percent, quantity

NAMED = 3  # Curves. The tables have the rest.


def answer(curves: pd.DataFrame, setting: str, budget_ms: float | None = None) -> str:
    """For each of the first few benchmarks' best curve: the best setting within a budget, and where it levels off."""
    curves = curves.dropna(subset=["latency_ms", "throughput"], how="all")
    usable = curves["throughput"].where(curves["within_budget"] & (curves["failures"] == 0))
    ranked = curves.assign(usable=usable).sort_values("usable", ascending=False, kind="stable")
    best = ranked.drop_duplicates("benchmark")["curve"]
    sentences, named = [], _each(curves[curves["curve"].isin(best)], setting)[:NAMED]
    for name, rows in named:
        first, last, parts = rows.iloc[0], rows.iloc[-1], []
        if budget_ms is not None:
            parts.append(_within_budget(rows, setting, budget_ms))
        reach = f"from {setting} {number(first['at'])} to {number(last['at'])}"
        if budget_ms is None and rows["latency_ms"].notna().all():
            parts.append(f"{reach}, latency goes from {_ms(first)} to {_ms(last)}")
        if len(knee := rows[rows["knee"]]):
            parts.append(_knee(knee.iloc[0], rows, setting))
        rivals = curves.loc[curves["benchmark"] == first["benchmark"], "curve"].nunique()
        name += f", the fastest of its {rivals:,} curves" * (rivals > 1 and bool(usable[rows.index].any()))
        sentences.append(f"For {name}, {'; '.join(parts) or 'some settings have no result'}.")
    rest = curves["curve"].nunique() - len(named)
    return " ".join(sentences + [f"The table has {count(rest, 'more curve')}."] * (rest > 0))


def figures(curves: pd.DataFrame, setting: str) -> dict[str, str]:
    values = curves[setting_column(setting)]
    figures = {"Setting": setting, "Range": f"{number(values.min())} to {number(values.max())}"}
    figures["Curves"] = f"{curves['curve'].nunique():,}"
    return figures | (
        {"Largest speed-up": f"{number(curves['speedup'].max())}×"} if curves["speedup"].max() > 1 else {}
    )


def poor_efficiency(curves: pd.DataFrame, setting: str, *, min_pct: float = 60) -> Iterator[Finding]:
    """The least of a resource at which under `min_pct` of it turns into speed."""
    for name, rows in _each(curves[curves["efficiency_pct"] < min_pct], setting)[:NAMED]:
        row = rows.iloc[0]
        yield Finding(
            "warning",
            f"At {setting} {number(row['at'])}, {name} has a parallel efficiency of {percent(row['efficiency_pct'])}.",
            f"It is {number(row['speedup'])}× as fast as at the lowest setting.",
            "For throughput, run several smaller instances side by side.",
        )


def falling_throughput(curves: pd.DataFrame, setting: str, *, min_pct: float = 10) -> list[Finding]:
    """Throughput that ends `min_pct` under its peak, with intervals that do not overlap where there are some."""
    found = []
    for name, rows in _each(curves.dropna(subset="throughput"), setting):
        peak, last = rows.loc[rows["throughput"].idxmax()], rows.iloc[-1]
        loss = 100 * (1 - last["throughput"] / peak["throughput"]) if peak["throughput"] else 0
        if loss >= min_pct and not last["throughput_high"] >= peak["throughput_low"]:
            headline = f"Beyond {setting} {number(peak['at'])}, the throughput of {name} falls."
            found.append(Finding("warning", headline, f"At {number(last['at'])} it is {percent(loss)} under its peak."))
    return each_then_rest(found, lambda finding: finding, "falling curve", "Curves")


def failing_settings(curves: pd.DataFrame, setting: str) -> Iterator[Finding]:
    """Settings at which runs failed."""
    for name, rows in _each(curves[curves["failures"] > 0], setting)[:NAMED]:
        yield Finding(
            "problem",
            f"{name} fails at {setting} {listing(map(number, rows['at']))}.",
            f"{count(rows['failures'].sum(), 'run')} failed. Any figures there are of the others, and are not "
            "recommended.",
        )


def unknown_noise(curves: pd.DataFrame) -> Iterator[Finding]:
    """Points with too few runs for an interval."""
    if len(bare := curves[curves[["latency_low", "throughput_low"]].isna().all(axis=1)]):
        yield Finding(
            "info",
            f"Noise was not checked for {listing(bare['curve'].unique(), 2)}.",
            f"{len(bare):,} of {count(len(curves), 'point')} have under three runs, and so no interval.",
            "Repeat the sweep before you trust a small difference.",
        )


def wide_intervals(curves: pd.DataFrame, setting: str, *, min_pct: float = 10) -> Iterator[Finding]:
    """Points whose throughput is not known to within `min_pct`."""
    doubt = 100 * (curves["throughput_high"] / curves["throughput"] - 1)
    if len(noisy := curves[doubt >= min_pct]):
        yield Finding(
            "warning",
            f"The runs of {listing(noisy['curve'].unique(), 2)} are too noisy to rank close values of {setting}.",
            f"At {len(noisy):,} of {count(len(curves), 'point')}, the 95% interval reaches {percent(min_pct)} "
            "or more from "
            f"the throughput, and at worst {percent(doubt.max())}.",
            "Add rounds, or use a quieter machine.",
        )


def _each(curves: pd.DataFrame, setting: str) -> list[tuple[Any, pd.DataFrame]]:
    return list(curves.assign(at=curves[setting_column(setting)]).groupby("curve", sort=False))


def _ms(row: pd.Series) -> str:
    return quantity(row["latency_ms"], "ms")


def _rate(row: pd.Series) -> str:
    name = row["throughput_metric"]
    return f"{number(row['throughput'])} {name if ' ' in name else f'({name})'}"


def _knee(knee: pd.Series, rows: pd.DataFrame, setting: str) -> str:
    efficiency = f", at {percent(knee['efficiency_pct'])} parallel efficiency" * bool(knee["efficiency_pct"] >= 0)
    if knee["at"] == rows["at"].iloc[-1]:
        return f"throughput is still rising at {number(knee['at'])}, with {_rate(knee)}{efficiency}"
    if knee["at"] == rows["at"].iloc[0]:
        if (last := rows.iloc[-1])["throughput"] < knee["throughput"]:
            return f"throughput goes from {number(knee['throughput'])} to {_rate(last)}"
        return f"throughput gains little or nothing beyond {number(knee['at'])}, with {_rate(knee)}"
    return f"throughput levels off at {setting} {number(knee['at'])}, with {_rate(knee)}{efficiency}"


def _within_budget(rows: pd.DataFrame, setting: str, budget_ms: float) -> str:
    budget, fitting = quantity(budget_ms, "ms"), rows[rows["within_budget"] & (rows["failures"] == 0)]
    if rows["latency_ms"].isna().all():
        return "the budget was not checked, since no time was measured"
    if fitting.empty:
        return f"no setting {'that never failed ' * bool(rows['within_budget'].any())}is within {budget}"
    best = fitting.sort_values(["throughput", "at"], na_position="first").iloc[-1]
    doubt = ", though its interval reaches beyond the budget" * bool(best["latency_high"] > budget_ms)
    rate = f" and {_rate(best)}" * bool(best["throughput"] >= 0)
    return f"the best {setting} within {budget} is {number(best['at'])}, with {_ms(best)}{rate}{doubt}"
