"""Print a profile's slowest operators and kernels, as profile_explorer.py does.

Durations are microseconds, summed over the selected runs. The CPU table holds the host's self time of every node,
whatever its provider. For findings and charts, use hotspots.
"""

from typing import TYPE_CHECKING, Any

from perfutils.notes import collect, warn
from perfutils.words import count, shorten, visible

if TYPE_CHECKING:
    import pandas as pd

QUESTION = "hotspots"
FLAGS_FROM = "hotspots"
WITHOUT = ("output_dir",)

_TITLES = {
    "cpu_kernel_times": "Top CPU Kernel Times",
    "gpu_kernel_times": "Top GPU Kernel Times",
    "op_kernel_mapping": "Kernels of Each Operator, per Run",
}
_LONGEST_NAME = 100


def main(flags: Any) -> None:
    try:
        with collect() as heard:
            _print_tables(flags)
    finally:
        for note in heard:
            if note.warning or flags.verbose:
                warn(note.text)


def _print_tables(flags: Any) -> None:
    from perfutils.profiles import read_profile

    whole = read_profile(flags.files, max_events=flags.max_events, demangler=flags.demangler)
    profile = whole.select(flags.start, flags.end, flags.filter, flags.phase)
    tables = profile.explorer_tables(
        flags.count, flags.shape_sensitive, flags.dimension_sensitive, flags.mapping, flags.csv
    )
    if flags.mapping and profile.kernels.empty:
        warn("--mapping needs device events, and there are none.")
    first, last = profile.selected[0], profile.selected[-1]
    chosen = f"runs {first} to {last}" if last > first else f"run {first}"
    chosen = f"the {count(len(profile.selected), 'run')} of {profile.phase}" if profile.phase else chosen
    skipped = (
        " Run 0 is left out as warm-up; --start 0 includes it."
        if first and flags.start is None and not flags.phase
        else ""
    )
    print(f"Found {count(profile.run_count, 'run')}, and analysed {chosen}.{skipped} Durations are in microseconds.")
    for name, table in tables.items():
        print(f"\n------ {_TITLES[name]} ------\n{_as_text(table.head(flags.count))}")
    if flags.csv:
        print("\nWrote " + ", ".join(visible(f"{flags.csv}_{name}.csv") for name in tables))


def _as_text(table: "pd.DataFrame") -> str:
    if table.empty:
        return "Nothing matches."
    columns = []
    for name, values in table.items():
        if values.dtype.kind in "iuf":
            cells, pad = [f"{value:.2f}" if values.dtype.kind == "f" else str(value) for value in values], str.rjust
        else:
            cells, pad = [shorten(visible(value).replace("\n", r"\n"), _LONGEST_NAME) for value in values], str.ljust
        width = max(map(len, [name, *cells]))
        columns.append([pad(cell, width) for cell in [name, *cells]])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
