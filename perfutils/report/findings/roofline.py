"""What a roofline says. The table is that of `profiles.roofline`."""

import pandas as pd

from perfutils.profiles.analysis.roofline import Roof
from perfutils.report.finding import Finding
from perfutils.report.findings.hotspots.phrases import name, us
from perfutils.words import listing, number, percent

__all__ = ["beyond_the_roof", "largest_gains", "roof_in_doubt", "time_with_no_model"]

_ADVICE = {
    "compute": "Use a lower precision, or sizes that are multiples of 64, and check the number of threads.",
    "memory": "Move fewer bytes: quantise the weights, batch, or fuse it with its neighbours.",
    "overhead": "Each call is too small to fill the hardware. Batch, fuse, or replay a graph.",
}


def roofline_answer(table: pd.DataFrame, roof: Roof) -> str:
    """How near the roof the operators are, and where the most is to be won."""
    known, total = table[table["bound"] != ""], table["time_us"].sum()
    if known.empty:
        return (
            "No operator could be placed, as none has both a model and its shapes. In PyTorch, pass record_shapes=True."
        )
    bounds = known.groupby("bound")["time_us"].sum().sort_values(ascending=False)
    shares = listing(f"{percent(100 * time / total)} is {bound}-bound" for bound, time in bounds.items())
    gains = known.groupby("op")["saving_us"].sum()
    return (
        f"Of the time, {shares}, and {percent(100 * (1 - bounds.sum() / total))} has no model. At the roof it would be "
        f"{percent(100 * gains.sum() / total)} less, with the most to win in {name(str(gains.idxmax()))} "
        f"({percent(100 * gains.max() / total)}). The roof is {_source(roof)}."
    )


def roofline_figures(table: pd.DataFrame, roof: Roof) -> dict[str, str]:
    """The headline numbers."""
    if (known := table[table["bound"] != ""]).empty:
        return {}
    figures = {
        "Arithmetic": f"{number(known['gflop'].sum())} GFLOP",
        "Memory traffic": f"{number(known['gb'].sum())} GB",
    }
    precision = known.groupby("precision")["gflop"].sum().idxmax()
    if precision in roof.gflops:
        figures[f"Roof in {precision}"] = f"{number(roof.gflops[str(precision)])} GFLOP/s"
    return figures | {"Roof of memory": f"{number(roof.gbps)} GB/s"}


def largest_gains(table: pd.DataFrame, *, min_pct: float = 3, most: int = 4) -> list[Finding]:
    """The operators and shapes that would save `min_pct` of the time at the roof."""
    total = table["time_us"].sum()
    return [
        Finding(
            "info",
            f"{name(row.op)} on {name(row.input_type_shape)} could save {percent(100 * row.saving_us / total)} "
            "of the time.",
            f"It is {row.bound}-bound, and reaches {percent(row.roof_pct)} of the roof: {number(row.gflops)} "
            "GFLOP/s and "
            f"{number(row.gbps)} GB/s. That leaves {us(row.saving_us)} of its {us(row.time_us)}.",
            _ADVICE[row.bound],
        )
        for row in table[table["saving_us"] >= min_pct / 100 * total].head(most).itertuples()
    ]


def time_with_no_model(table: pd.DataFrame, *, min_pct: float = 20) -> list[Finding]:
    """Operators whose work is not known, where they take `min_pct` of the time."""
    times = table[table["bound"] == ""].groupby("op")["time_us"].sum().sort_values(ascending=False)
    if not (share := 100 * times.sum() / table["time_us"].sum()) >= min_pct:
        return []
    detail = f"The most is in {listing(map(name, times.index[:3]))}."
    return [Finding("warning", f"{percent(share)} of the time was not checked.", detail, "See hotspots for that part.")]


def roof_in_doubt(table: pd.DataFrame, roof: Roof) -> list[Finding]:
    """A roof that is only the best rate seen."""
    headline = "The hardware's limit is not known, so the roof is the best rate seen."
    detail = "The best operator is at that roof by definition, so the savings are too low if all are slow."
    step = "Pass --peak-gflops and --peak-gbps or, on the profiled CPU, --measure-peak."
    guessed = Roof.SEEN in (roof.gflops_source, roof.gbps_source) and (table["bound"] != "").any()
    return [Finding("warning", headline, detail, step)] if guessed else []


def beyond_the_roof(table: pd.DataFrame, *, min_pct: float = 10) -> list[Finding]:
    """Operators that pass the roof, where they take `min_pct` of the time."""
    rows = table[table["roof_pct"] > 105]
    if rows["time_us"].sum() < min_pct / 100 * table["time_us"].sum() or rows.empty:
        return []
    detail = f"{listing(map(name, rows['op'].unique()))} would have to read from a cache, or else the roof is too low."
    return [Finding("warning", "Some operators pass the roof.", detail, "Check the peak rates against the hardware's.")]


def _source(roof: Roof) -> str:
    if roof.gflops_source == roof.gbps_source:
        return roof.gbps_source if roof.gbps_source == Roof.SEEN else f"from {roof.gbps_source}"
    return f"from {roof.gflops_source} for compute, and {roof.gbps_source} for memory"
