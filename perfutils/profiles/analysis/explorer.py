"""The tables of ONNX Runtime's profile_explorer.py, under its file and column names."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from perfutils.files import replacing
from perfutils.profiles.analysis.totals import totals
from perfutils.profiles.format import UNKNOWN

if TYPE_CHECKING:
    from perfutils.profiles.analysis.profile import Profile

CPU, GPU, MAPPING = "cpu_kernel_times", "gpu_kernel_times", "op_kernel_mapping"


def tables(
    profile: "Profile", count: int, shape_sensitive: bool, dimension_sensitive: bool, with_mapping: bool
) -> dict[str, pd.DataFrame]:
    """Each table under the ending of its file's name. Those of the device are there only if it did any work."""
    shapes = ["input_type_shape"] if shape_sensitive else []
    found = {CPU: _kernel_times(profile.hotspots(["op", *shapes], count), "self_us")}
    if len(profile.kernels):
        by = ["kernel", *(["dimensions"] if dimension_sensitive else []), *shapes]
        found[GPU] = _kernel_times(profile.device_hotspots(by, count), "device_us")
        if with_mapping:
            found[MAPPING] = profile.mapping()
    return found


def write(found: dict[str, pd.DataFrame], prefix: str) -> list[Path]:
    paths = [Path(f"{prefix}_{name}.csv").expanduser() for name in found]
    for path, table in zip(paths, found.values(), strict=True):
        with replacing(path) as temporary:
            # A spreadsheet would take a name such as =1+1 for a formula.
            table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True).to_csv(temporary, index=False, encoding="utf-8")
    return paths


def _kernel_times(hotspots: pd.DataFrame, time: str) -> pd.DataFrame:
    table = hotspots.drop(columns=["per_run_us", "per_call_us", "wait_us"], errors="ignore")
    table = table.rename(columns={table.columns[0]: "name", time: "duration"})
    if (table["duration"] % 1 == 0).all():
        table["duration"] = table["duration"].astype("int64")
    return table.assign(cumulative_dur=table["duration"].cumsum().round(3))


def mapping(nodes: pd.DataFrame, kernels: pd.DataFrame, runs: int) -> pd.DataFrame:
    """A row for each kernel of each operator and input shape. Kernels that no node launched have none."""
    operator = ["op", "input_type_shape"]
    launched = totals(kernels[kernels["op"] != UNKNOWN], [*operator, "kernel", "dimensions"], "dur_us", "dur_us")
    calls = totals(nodes, operator, "self_us", "self_us")[[*operator, "count"]].rename(columns={"count": "calls"})
    rows = launched.merge(calls, on=operator)
    kernel_us = rows["dur_us"] / runs
    op_us = rows.groupby(operator)["dur_us"].transform("sum") / runs
    table = pd.DataFrame(
        {
            "op_name": rows["op"],
            "input_type_shape": rows["input_type_shape"],
            "op_count": rows["calls"] / runs,
            "kernel_dimensions": rows["dimensions"],
            "kernel_count": rows["count"] / runs,
            "kernel_avg_dur (us)": rows["dur_us"] / rows["count"],
            "kernel_total_dur (us)": kernel_us,
            "op_dur (us)": op_us,
            "op_avg_dur (us)": op_us / (rows["calls"] / runs),
            "kernel_pct (%)": (kernel_us / op_us * 100).fillna(0),
            "op_pct (%)": (op_us / kernel_us.sum() * 100).fillna(0),
            "kernel_name": rows["kernel"],
        }
    )
    order = ["op_dur (us)", "op_name", "input_type_shape", "kernel_total_dur (us)"]
    return table.sort_values(order, ascending=False, ignore_index=True)
