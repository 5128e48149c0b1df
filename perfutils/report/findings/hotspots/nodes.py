"""What a profile's nodes say about where its time goes."""

import re

import pandas as pd

from perfutils.profiles import Profile
from perfutils.profiles.format import UNKNOWN
from perfutils.profiles.names import COPY_OPS, without_hashes
from perfutils.report.finding import Finding, Severity
from perfutils.report.findings.hotspots.phrases import (
    device_decides,
    lacks_kernels,
    mean_run,
    name,
    share_of_run,
    short_provider,
    us,
)
from perfutils.words import count, listing, number, percent

CPU = "CPUExecutionProvider"

_ASYNCHRONOUS = re.compile(r"(?i)(cuda|rocm|dml|webgpu|js|cann)")
_FUSED = re.compile(r"#|subgraph|DmlFusedNode|TRTKernel|MGXKernel|EPContext", re.IGNORECASE)
_OWN_PROFILERS = {
    "tensorrt": "Run trtexec --dumpProfile on the model, for the time of each TensorRT layer.",
    "qnn": "Set the QNN provider's profiling_level option to detailed, for the time of each layer.",
    "openvino": "Run OpenVINO's benchmark_app -pc on the model, for the time of each layer.",
    "dml": "Set the session option ep.dml.disable_graph_fusion to 1, or take a capture with PIX.",
}
_CONVERSIONS = {
    "Casts": (
        ("Cast", "CastLike", "aten::to", "aten::_to_copy"),
        "Look for neighbours that disagree on precision: a provider with no kernel for a type casts around that node.",
    ),
    "Transposes": (
        ("Transpose", "ReorderInput", "ReorderOutput"),
        "Export the model in the layout that the provider wants, and check that graph optimisation is on.",
    ),
    "Quantise and dequantise nodes": (
        (
            "QuantizeLinear",
            "DequantizeLinear",
            "DynamicQuantizeLinear",
            "aten::quantize_per_tensor",
            "aten::dequantize",
        ),
        "Quantise the operators between them too, so that the pairs fuse away, or leave that stretch unquantised.",
    ),
}
_FAULTS: dict[str, tuple[Severity, str, str]] = {
    "cut": ("problem", "is cut short", "Copy the file again, or let the process end normally."),
    "capped": ("problem", "stops at ONNX Runtime's limit on events", "Profile fewer runs."),
    "repaired": ("warning", "was not valid JSON, and was repaired", "Check that the node names read as they should."),
    "lost": ("problem", "lacks some of its kernels", "Record fewer steps, and synchronise before the profiler stops."),
    "untimed": ("warning", "has kernels with no time", "Record it again with a newer profiler."),
    "overflowing": ("problem", "has a kernel time that cannot be true", "Record it again, to get that kernel's time."),
    "unread": ("warning", "has device events that were not read", "Look at them in a trace viewer, such as Perfetto."),
}


def profile_faults(profile: Profile) -> list[Finding]:
    """Files that were cut short, capped or repaired."""
    found = []
    for fault, rows in profile.faults.groupby("fault", sort=False):
        severity, what, next_step = _FAULTS[fault]
        source, detail = rows.iloc[0][["source", "detail"]]
        others = f" So it is with {count(len(rows) - 1, 'other file')}." if len(rows) > 1 else ""
        name = re.split(r"[/\\]", source)[-1]
        found.append(Finding(severity, f"{name} {what}.", f"The file {detail}{others}", next_step))
    return found


def cpu_fallbacks(profile: Profile, *, costly_pct: float = 5) -> list[Finding]:
    """Nodes that ran on the CPU while others ran on an accelerator, and the copies around them."""
    nodes = profile.hotspots(["provider", "op", "node"])
    copies, on_cpu = nodes[nodes["op"].isin(COPY_OPS)], nodes[nodes["provider"] == CPU]
    providers = [name for name in nodes["provider"].unique() if name not in (CPU, UNKNOWN, profile.dialect)]
    if on_cpu.empty or not providers:
        return []
    cost = on_cpu["per_run_us"].sum() + copies["per_run_us"].sum()
    share = share_of_run(profile, cost)
    ops = on_cpu.groupby("op")["self_us"].sum().sort_values(ascending=False).index
    detail = f"The CPU spends {us(on_cpu['per_run_us'].sum())} a run on {listing(ops, 5)}; "
    detail += f"its slowest node is {name(on_cpu['node'].iloc[0])}."
    if len(copies):
        detail += f" Another {us(copies['per_run_us'].sum())} goes to {count(len(copies), 'copy', 'copies')} "
        detail += "between host and device, including any wait for the device to finish."
    costly = share >= costly_pct
    return [
        Finding(
            "warning" if costly else "info",
            f"{count(len(on_cpu), 'node')} fell back from {listing(map(short_provider, providers))} to the CPU, "
            f"which costs {percent(share)} of a run.",
            detail,
            "Set log_severity_level to 0 to see why each is there, then replace the operator or change its type."
            if costly
            else "This is cheap. ONNX Runtime keeps small shape calculations on the CPU on purpose.",
        )
    ]


def launch_times_only(profile: Profile) -> list[Finding]:
    """Nodes that ran on a GPU, in a profile that has none of the GPU's own times."""
    providers = profile.hotspots("provider")
    on_gpu = providers[providers["provider"].map(_ASYNCHRONOUS.match).notna()]
    if on_gpu.empty or not profile.kernels.empty:
        return []
    launches = profile.hotspots(["provider", "op"])
    launches = launches[launches["provider"].isin(on_gpu["provider"]) & ~launches["op"].isin(COPY_OPS)]
    return [
        Finding(
            "warning",
            f"The times of {listing(map(short_provider, on_gpu['provider']))} nodes are launch times, not GPU times.",
            "The profile has no device kernels, so it shows only how long the host took to queue each node: "
            f"{percent(share_of_run(profile, launches['per_run_us'].sum()))} of a run in all. The GPU's work shows up "
            "wherever the host waits for it, so the ranking of operators may be wrong.",
            "Use a build that records kernels (for CUDA, --enable_cuda_profiling), or the GPU vendor's profiler.",
        )
    ]


def fused_nodes(profile: Profile, *, min_pct: float = 25) -> list[Finding]:
    """Nodes that stand for a whole compiled subgraph, and so hide where their time goes."""
    nodes = profile.hotspots(["provider", "op", "node"])
    nodes = nodes[
        ~nodes["provider"].isin([CPU, profile.dialect]) & profile.format.warms_up & (not profile.format.totals)
    ]
    is_fused = [
        node.startswith(f"{provider}_") or bool(_FUSED.search(without_hashes(op)))
        for provider, op, node in nodes[["provider", "op", "node"]].itertuples(index=False)
    ]
    fused = nodes.loc[is_fused]
    if fused["pct"].sum() < min_pct:
        return []
    provider = fused["provider"].iloc[0]
    steps = [step for key, step in _OWN_PROFILERS.items() if key in provider.lower()]
    several = len(fused) > 1
    return [
        Finding(
            "warning",
            f"{f'{len(fused):,} fused nodes hide' if several else 'One fused node hides'} the detail of "
            f"{percent(fused['pct'].sum())} of the node time.",
            f"{short_provider(provider)} compiled part or all of the model into {name(fused['op'].iloc[0])}"
            f"{' and others' if several else ''}, and ONNX Runtime cannot see inside.",
            "The device kernels below show what it ran."
            if profile.kernels["op"].isin(fused["op"]).any()
            else next(iter(steps), "Use the provider's own profiler for the time of each layer."),
        )
    ]


def costly_conversions(profile: Profile, *, min_pct: float = 10) -> list[Finding]:
    """Casts, transposes, or quantising and dequantising, where they take a large share of the time."""
    operators, what = working_time(profile)
    found = []
    for kind, (ops, next_step) in _CONVERSIONS.items():
        rows = operators[operators["op"].isin(ops)]
        if rows["pct"].sum() >= min_pct and (profile.limit is None or profile.limit["limit"] == "compute"):
            calls = number(rows["count"].sum() / len(profile.selected))
            headline = f"{kind} take {percent(rows['pct'].sum())} of the {what}."
            detail = f"{calls} calls of {listing(rows['op'])} take {us(rows['per_run_us'].sum())} a run."
            found.append(Finding("warning", headline, detail, next_step))
    return found


def tiny_nodes(profile: Profile, *, under_us: float = 10, min_calls: int = 100, min_pct: float = 25) -> list[Finding]:
    """So many short nodes that getting from one to the next is a large part of a run."""
    nodes, runs = profile.hotspots(["op", "node"]), len(profile.selected)
    tiny = nodes[nodes["per_call_us"] < under_us]
    calls, of_all = tiny["count"].sum() / runs, tiny["count"].sum() / max(nodes["count"].sum(), 1)
    gaps = mean_run(profile)["gaps_us"] * of_all
    share = share_of_run(profile, tiny["per_run_us"].sum() + gaps)
    if calls < min_calls or of_all < 0.5 or share < min_pct or launch_times_only(profile) or profile.limit is not None:
        return []
    ops = tiny.groupby("op")["count"].sum().sort_values(ascending=False).index
    return [
        Finding(
            "warning",
            f"Many nodes are tiny: {number(calls)} calls a run take under {us(under_us)} each.",
            f"They are {percent(100 * of_all)} of all calls, mostly {listing(ops[:3])}. With their part of the gaps "
            f"between nodes they come to {percent(share)} of a run. The profiler's own work is in those gaps too.",
            "Fuse them with torch.compile or a CUDA graph, or use larger batches."
            if profile.format.eager
            else "Fuse them, or batch."
            if profile.format.totals
            else "Turn on graph optimisation, fix the input shapes so that shape arithmetic folds away, or batch.",
        )
    ]


def best_gain(profile: Profile) -> list[Finding]:
    """The most that could be won from the slowest operator (Amdahl's law)."""
    operators, what = working_time(profile)
    operators = operators[operators["op"] != UNKNOWN]
    if operators.empty or launch_times_only(profile) or fused_nodes(profile) or lacks_kernels(profile):
        return []
    # A faster operator gains nothing while the device waits for something else, and one of a graph's has no name.
    if profile.limit is not None and (profile.limit["limit"] != "compute" or operators["pct"].sum() < 50):
        return []
    op, time = operators.iloc[0][["op", "per_run_us"]]
    wall = mean_run(profile)["step_us"]
    if profile.limit is not None and profile.run_count == 1:
        wall = profile.devices()["span_us"].max()
    if not 0 < time < wall:
        return []
    on_device = what == "device time"
    shapes = (profile.device_hotspots if on_device else profile.hotspots)(["op", "input_type_shape"])
    shapes = shapes[(shapes["op"] == op) & ~shapes["input_type_shape"].isin([UNKNOWN, ""])]
    start = f"Start with its slowest {'kernel' if on_device else 'node'}."
    if len(shapes) and (part := 100 * shapes["pct"].iloc[0] / operators["pct"].iloc[0]) >= 20:
        start = f"Start with input {name(shapes['input_type_shape'].iloc[0])}, which is {percent(part)} of its time."
    return [
        Finding(
            "info",
            f"Speeding up {name(op)} can make a run at most {number(wall / (wall - time))}× as fast.",
            f"Its {what} is {us(time)} of a {us(wall)} run. At twice its speed a run would take "
            f"{us(wall - time / 2)} at best, which is {percent(50 * time / wall)} less.",
            start,
        )
    ]


def working_time(profile: Profile) -> tuple[pd.DataFrame, str]:
    """Time by operator where the work is done: on the device if that sets the pace, else on the host."""
    run = mean_run(profile)
    if device_decides(profile) or (profile.limit is None and run["device_us"] > 0.3 * run["wall_us"]):
        return profile.device_hotspots("op"), "device time"
    return host_work(profile), "time" if profile.format.totals else "self time"


def host_work(profile: Profile) -> pd.DataFrame:
    """Self time by operator, without the time that the host spent blocked on a device."""
    table = profile.hotspots("op")
    if "wait_us" not in table:
        return table
    working = table["self_us"] - table["wait_us"]
    shares = {"pct": 100 * working / working.sum(), "per_run_us": table["per_run_us"] * working / table["self_us"]}
    return table.assign(self_us=working, **shares).sort_values("self_us", ascending=False, ignore_index=True)
