"""How near each operator comes to what the hardware can do."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import psutil

from perfutils.errors import InputError
from perfutils.notes import warn
from perfutils.profiles.analysis.work import Work, work_of

if TYPE_CHECKING:
    from perfutils.profiles.analysis.profile import Profile

_BUSY_PCT = 20
_LEAST_RIDGE = 4  # FLOP per byte. Below this, memory limits even one CPU core, so a rate tells nothing of its peak.
SHAPES = ["op", "input_type_shape", "output_type_shape", "arguments"]

# The makers' data sheets, without sparsity: GB/s, then TFLOP/s in fp32, TF32, fp16 and bf16, and int8 and fp8.
GPUS = {
    "B200": (7700, 75, 1100, 2250, 4500),
    "H200(?! NVL)": (4800, 67, 495, 989, 1979),
    "H100 PCIe": (2000, 51, 378, 756, 1513),
    "H100(?! NVL)": (3350, 67, 495, 989, 1979),
    "A100.80GB.PCIe": (1935, 19.5, 156, 312, 624),
    "A100.*80GB": (2039, 19.5, 156, 312, 624),
    "A100": (1555, 19.5, 156, 312, 624),
    "A10": (600, 31.2, 62.5, 125, 250),
    "L40S": (864, 91.6, 183, 362, 733),
    "L4": (300, 30.3, 60, 121, 242),
    "T4": (320, 8.1, 8.1, 65, 130),
    "V100.SXM2": (900, 15.7, 15.7, 125, 62.8),
    "RTX 4090": (1008, 82.6, 82.6, 165, 661),
    "MI300X": (5300, 163, 654, 1307, 2615),
    "MI325X": (6000, 163, 654, 1307, 2615),
}


@dataclass(frozen=True)
class Roof:
    """The most that the hardware does: `gflops` for each precision, and `gbps`. The two sources say who says so."""

    gflops: Mapping[str, float]
    gbps: float
    gflops_source: str
    gbps_source: str

    MEASURED = "a measurement of this CPU"
    SEEN = "the best rate among this profile's larger operators"


def operator_work(profile: "Profile") -> pd.DataFrame:
    """A row for each operator and shape: its `kind`, `precision`, `calls`, `gflop`, `gb` and `time_us` in the runs that
    count. The time is the device's where there is some. An operator inside one that has a model counts as part of it.
    Whatever has no model has the kind "no model".
    """
    nodes = profile.trace.nodes
    groups = nodes.groupby(SHAPES, observed=True)
    shape, table = groups.ngroup().to_numpy(), groups.size().reset_index()[SHAPES].astype(str)
    works = [work_of(*row) for row in table.itertuples(index=False)]
    modelled, parent = np.array([work is not None for work in works], bool)[shape], nodes["parent"].to_numpy()
    owner, above = np.arange(len(nodes)), parent.copy()
    while len(inner := np.flatnonzero(above >= 0)):
        taken = inner[modelled[above[inner]]]
        owner[taken], above[inner] = above[taken], parent[above[inner]]

    on_device = len(profile.kernels) > 0
    events = profile.kernels[profile.kernels["kind"] != "wait"] if on_device else profile.nodes
    rows, times = (events["node_row"], events["dur_us"]) if on_device else (events.index.to_series(), events["self_us"])
    known = (rows >= 0).to_numpy()
    owners = owner[rows[known]]
    table = table.join(
        pd.DataFrame([work or Work("no model", np.nan, np.nan, "") for work in works], columns=Work._fields)
    )
    table["time_us"] = np.bincount(shape[owners], times[known], len(table))
    table["calls"] = np.bincount(shape[np.unique(owners)], minlength=len(table))
    table = table[table["time_us"] > 0].assign(
        gflop=table["flop"] * table["calls"] / 1e9, gb=table["bytes"] * table["calls"] / 1e9
    )
    if not known.all():  # As those of a CUDA graph.
        orphans = {
            "op": "kernels with no operator",
            "kind": "no model",
            "calls": (~known).sum(),
            "time_us": times[~known].sum(),
        }
        table = pd.concat([table, pd.DataFrame([orphans])]).fillna(dict.fromkeys([*SHAPES, "precision"], ""))
    columns = ["op", "kind", *SHAPES[1:3], "precision", "calls", "gflop", "gb", "time_us"]
    return table[columns].sort_values("time_us", ascending=False, ignore_index=True)


def find_roof(
    work: pd.DataFrame,
    device: str = "",
    peak_gflops: float | None = None,
    peak_gbps: float | None = None,
    measure: bool = False,
) -> Roof:
    """The roof: as stated, else by the `device`'s name, else as measured on this CPU, else the best rates in `work`."""
    if not all(peak is None or 0 < peak < np.inf for peak in (peak_gflops, peak_gbps)):
        raise InputError("--peak-gflops and --peak-gbps must be more than 0.")
    work = work[work["kind"] != "no model"]
    work = work[
        work["time_us"] >= min(0.01 * work["time_us"].sum(), work["time_us"].max())
    ]  # The timer blurs the rest.
    products = work[work["kind"].isin(["matmul", "convolution", "attention"])]
    products = products[products["gflop"] > _LEAST_RIDGE * products["gb"]]
    seen = (1e6 * products["gflop"] / products["time_us"]).groupby(products["precision"]).max().to_dict()
    gflops, gbps, source = seen, (1e6 * work["gb"] / work["time_us"]).max(), Roof.SEEN
    if sheet := _data_sheet(device):
        gbps, (fp32, tf32, fp16, int8) = sheet[0], (1000 * tflops for tflops in sheet[1:])
        gflops = {"fp32": tf32 if seen.get("fp32", 0) > fp32 else fp32, "fp16": fp16, "int8": int8, "fp8": int8}
        source = f"the data sheet of the {device}"
    elif measure:
        fp32, gbps = measure_cpu()
        gflops, source = (
            {name: max(rate, fp32) for name, rate in seen.items()} | {"fp32": fp32},
            Roof.MEASURED,
        )
    if peak_gflops:
        gflops = dict.fromkeys([*gflops, *work["precision"]], peak_gflops)
    return Roof(
        gflops, peak_gbps or gbps, "--peak-gflops" if peak_gflops else source, "--peak-gbps" if peak_gbps else source
    )


def _data_sheet(device: str) -> tuple[float, ...] | None:
    """A laptop's chip and a partition of a card bear the card's name, and have a fraction of its speed."""
    if re.search(r"(?i)\b(laptop|mobile|mig|grid)\b|-\d+[ABCQ]$", device):
        return None
    return next((figures for name, figures in GPUS.items() if re.search(rf"\b{name}\b", device)), None)


def roofline(work: pd.DataFrame, roof: Roof, overhead_us: float = 5) -> pd.DataFrame:
    """`operator_work` against the roof, the largest `saving_us` first: the time that reaching the roof would save.

    `gflops` and `gbps` are the rates reached, `flop_per_byte` the intensity, and `roof_pct` the share of the roof.
    `bound` is compute or memory, whichever takes longer at the roof; or overhead, if a call would then last under
    `overhead_us`, which launching one takes anyway.
    """
    computing = (1e6 * work["gflop"] / work["precision"].map(dict(roof.gflops)).astype(float)).fillna(0)
    least = np.maximum(computing, 1e6 * work["gb"] / roof.gbps)
    bounds = {"": least.isna(), "overhead": least < overhead_us * work["calls"], "compute": least == computing}
    table = work.assign(
        gflops=1e6 * work["gflop"] / work["time_us"],
        gbps=1e6 * work["gb"] / work["time_us"],
        flop_per_byte=work["gflop"] / work["gb"],
        roof_pct=100 * least / work["time_us"],
        bound=pd.array(np.select(list(bounds.values()), list(bounds), "memory"), "str"),
        saving_us=(work["time_us"] - least).clip(lower=0),
    )
    return table.sort_values("saving_us", ascending=False, ignore_index=True)


def measure_cpu() -> tuple[float, float]:
    """This CPU's GFLOP/s in a large fp32 product, and its GB/s in reading a matrix far larger than any cache."""

    def best(a: np.ndarray, b: np.ndarray) -> float:
        times = []
        for _ in range(8):
            start = time.perf_counter()
            np.matmul(a, b)
            times.append(time.perf_counter() - start)
        return min(times)

    if (busy := psutil.cpu_percent(0.3)) > _BUSY_PCT:
        warn(
            f"Other work was using {busy:.0f}% of the CPU, so the measured roof is too low. Measure on an idle machine."
        )
    square, tall = np.ones((2048, 2048), np.float32), np.ones((65536, 2048), np.float32)
    return 2 * 2048**3 / best(square, square) / 1e9, tall.nbytes / best(tall, square[0]) / 1e9
