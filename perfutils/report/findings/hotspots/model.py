"""Where in the model the time goes, and what a runtime's own layers say."""

from perfutils.profiles import Profile
from perfutils.profiles.analysis.phases import DECODE
from perfutils.profiles.format import UNKNOWN
from perfutils.profiles.reading.executorch import UNDELEGATED
from perfutils.report.finding import Finding
from perfutils.report.findings.hotspots.phrases import name, us
from perfutils.words import count, listing, percent

_FUSED = {
    "attention": (
        "Use scaled_dot_product_attention.",
        "Export it as Attention or GroupQueryAttention, or run the transformer optimizer.",
    ),
    "LayerNorm": (
        "Use torch.nn.LayerNorm or RMSNorm, or torch.compile.",
        "Export with opset 17 or later, and turn on graph optimisation.",
    ),
    "GELU": ("Use torch.nn.GELU, or torch.compile.", "Export with opset 20 or later, and turn on graph optimisation."),
}


def unfused_patterns(profile: Profile, *, min_pct: float = 1) -> list[Finding]:
    """Attention, LayerNorm and GELU that run as several operators, and take `min_pct` of the time."""
    return [
        Finding(
            "warning" if row.pct >= 10 * min_pct else "info",
            f"Unfused {row.pattern} takes {percent(row.pct)} of the time.",
            f"It runs {count(row.times, 'time')} in a run, as {count(row.nodes, 'operator')} that take "
            f"{us(row.time_us)}.",
            _FUSED[row.pattern][not profile.format.eager],
        )
        for row in profile.unfused().itertuples()
        if row.pct >= min_pct
    ]


def growth_with_context(profile: Profile) -> list[Finding]:
    """How a decoder's time per token grows with the tokens before it (the slope of Theil and Sen)."""
    steps = profile.phase_runs.query(f"phase == '{DECODE}'").dropna(subset="context")
    if steps["context"].nunique() < 5:
        return []
    from scipy.stats import theilslopes

    sample = steps[:: 1 + len(steps) // 1000]
    slope, _, low, high = theilslopes(sample["step_us"], sample["context"])
    reach = f"from {steps['context'].min():,.0f} to {steps['context'].max():,.0f} tokens of context"
    detail = f"The 95% interval is {us(low)} to {us(high)} for each token, {reach}."
    # Over a short stretch of context, a slope is as likely to be the machine's drift.
    if low > 0 and steps["context"].max() >= 2 * steps["context"].min():
        return [Finding("info", f"Each token of context adds {us(slope)} to the time per token.", detail)]
    return [
        Finding(
            "info",
            "These runs do not show the time per token growing with the context.",
            detail,
            "Generate more tokens, to see the cost of a long context.",
        )
    ]


def delegation(profile: Profile) -> list[Finding]:
    """The share of the time in delegates, and the operators that fell outside them."""
    if not profile.format.delegates:
        return []
    nodes = profile.hotspots(["provider", "op"])
    outside = nodes[nodes["provider"] == UNDELEGATED]
    if outside.empty:
        return [Finding("good", "All of the time is in delegates.")]
    ops = listing((f"{name(row.op)} ({us(row.per_run_us)})" for row in outside.itertuples()), 5)
    return [
        Finding(
            "warning" if outside["pct"].sum() >= 10 else "info",
            f"Delegates take {percent(100 - outside['pct'].sum())} of the time, and "
            f"{percent(outside['pct'].sum())} falls outside them.",
            f"Not delegated: {ops}.",
            "Export those in a form that the partitioner takes, or link the optimised kernels.",
        )
    ]


def reformats(profile: Profile, *, min_pct: float = 1) -> list[Finding]:
    """Layers that only change a tensor's layout or precision."""
    nodes = profile.hotspots(["op", "node"])
    nodes = nodes[nodes["op"].isin(["Reformat", "Reorder"]) & (nodes["self_us"] > 0)]
    if nodes["pct"].sum() < min_pct:
        return []
    return [
        Finding(
            "warning" if nodes["pct"].sum() >= 5 * min_pct else "info",
            f"Reformatting takes {percent(nodes['pct'].sum())} of the time, in {count(len(nodes), 'layer')}.",
            f"The slowest is {name(nodes['node'].iloc[0])}, at {us(nodes['per_run_us'].iloc[0])}.",
            "Give the inputs and outputs the engine's own type and layout, and keep neighbouring layers in "
            "one precision.",
        )
    ]


def dominant_node(profile: Profile, min_pct: float = 20) -> str:
    """A sentence about a node that takes `min_pct` of the time by itself, or ""."""
    by = ["layer", "op"] if profile.format.eager else ["node"]
    table = profile.device_hotspots(by) if len(profile.kernels) else profile.hotspots(by)
    if len(table) < 10 or table["pct"][0] < min_pct or table[by[0]][0] in ("", UNKNOWN):
        return ""
    node = (
        name(table["node"][0])
        if by == ["node"]
        else f"{table['op'][0]} in {name('/'.join(table['layer'][0].split('/')[-2:]))}"
    )
    return f"One node, {node}, takes {percent(table['pct'][0])} by itself."
