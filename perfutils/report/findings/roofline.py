"""What a roofline says. The table is that of `profiles.roofline`."""

import re
from collections.abc import Sequence

import pandas as pd

from perfutils.profiles.analysis.roofline import Roof
from perfutils.profiles.format import UNKNOWN
from perfutils.report.finding import Finding
from perfutils.report.findings.hotspots.phrases import name, us
from perfutils.words import listing, number, percent


def answer(table: pd.DataFrame, roof: Roof, phases: Sequence[str] = ()) -> str:
    """How near the roof the operators are, and where the most is to be won. `phases` are those that are mixed."""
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
    ) + f" That covers {listing(map(name, phases))} together: --phase picks one." * bool(phases)


def figures(table: pd.DataFrame, roof: Roof) -> dict[str, str]:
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
    """The operators that would save `min_pct` of the time at the roof, over all their shapes."""
    total, found = table["time_us"].sum(), []
    savings = table.groupby(["op", "bound"])["saving_us"].sum().nlargest(most)
    for (op, bound), saving in savings[savings >= min_pct / 100 * total].items():
        rows = table[(table["op"] == op) & (table["bound"] == bound)]
        time, first = rows["time_us"].sum(), rows.loc[rows["saving_us"].idxmax()]
        rates = f"{number(1e6 * rows['gflop'].sum() / time)} GFLOP/s and {number(1e6 * rows['gb'].sum() / time)} GB/s"
        detail = f"It reaches {rates}, which leaves {us(saving)} of its {us(time)}."
        if first["saving_us"] > saving / 3 and len(rows) > 1:
            detail += f" Of its {len(rows):,} shapes, the most is in {_shapes(first)}."
        else:
            detail += f" That is spread over {len(rows):,} shapes." if len(rows) > 1 else f" It has {_shapes(first)}."
        headline = f"{name(op)} could save {percent(100 * saving / total)} of the time, where it is {bound}-bound."
        found.append(Finding("info", headline, detail, _advice(first)))
    return found


def time_with_no_model(table: pd.DataFrame, *, min_pct: float = 20) -> list[Finding]:
    """Operators whose work is not known, where they take `min_pct` of the time."""
    times = table[table["bound"] == ""].groupby("op")["time_us"].sum().sort_values(ascending=False)
    if not (share := 100 * times.sum() / table["time_us"].sum()) >= min_pct:
        return []
    detail = f"The most is in {listing(map(name, times.index[:3]))}."
    return [Finding("warning", f"{percent(share)} of the time was not checked.", detail, "See hotspots for that part.")]


def roof_in_doubt(table: pd.DataFrame, roof: Roof) -> list[Finding]:
    """A roof that is only the best rate seen, or was measured on more cores than the profile may have used."""
    if Roof.MEASURED in (roof.gflops_source, roof.gbps_source):
        detail = "A session with fewer threads cannot reach that, and its savings are then too high."
        step = "To measure with as many threads as the session had, set OMP_NUM_THREADS."
        return [Finding("info", "The roof was measured on all of NumPy's threads.", detail, step)]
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


def _shapes(row: pd.Series) -> str:
    output = row["output_type_shape"]
    return f"input {name(row['input_type_shape'])}" + f" and output {name(output)}" * (output not in ("", UNKNOWN))


def _advice(row: pd.Series) -> str:
    """What suits this kind of operator under its bound."""
    if row["kind"] == "attention":
        caches = row["output_type_shape"].count("(") > 1  # It then writes its whole cache anew at each step.
        return "Let the past and present cache share a buffer." if caches else "Try another attention backend."
    if row["bound"] == "overhead":
        return "Each call has too little work to fill the hardware. Give it more, or fuse it with its neighbours."
    if row["bound"] == "compute":
        return "Try a lower precision, or a library that is tuned for these sizes."
    if row["kind"] not in ("matmul", "convolution") or "bmm" in row["op"]:
        return "Fuse it with its neighbours, so that its data is moved only once."
    quantised = row["precision"] in ("int8", "fp8") or re.search("NBits|int8", row["op"])
    return "Batch, so that one read of the weights serves more inputs" + ("." if quantised else ", or quantise them.")


def _source(roof: Roof) -> str:
    if roof.gflops_source == roof.gbps_source:
        return roof.gbps_source if roof.gbps_source == Roof.SEEN else f"from {roof.gbps_source}"
    return f"from {roof.gflops_source} for compute, and {roof.gbps_source} for memory"
