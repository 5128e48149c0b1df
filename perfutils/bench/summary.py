"""What `perfutils bench` prints when it ends."""

import shlex
from statistics import median

from perfutils.bench.harness import Harness
from perfutils.bench.journal import Step


def describe(harness: Harness) -> str:
    """A line for each pair, the sizes that were assumed, and where the results are."""
    pairs, lines = harness.journal.pairs, []
    widths = [max(len(key[place]) for key in pairs) for place in (0, 1)]
    for (model, provider), steps in pairs.items():
        lines.append(f"{model:{widths[0]}}  {provider:{widths[1]}}  {_outcome(steps)}")
    assumed = {name: size for workload in harness.workloads.values() for name, size in workload.assumed_sizes().items()}
    if assumed:
        sizes = ", ".join(f"{name}={size}" for name, size in assumed.items())
        lines.append(f"\nAssumed {sizes}. --dim name=N sets a dynamic size.")
    folder = str(harness.journal.folder)
    lines.append(f"\nThe results are in {folder}. For a report: perfutils providers {shlex.quote(folder)}")
    return "\n".join(lines)


def _outcome(steps: list[Step]) -> str:
    if failure := steps[-1].failure:
        when = f" in round {steps[-1].round}" if steps[-1].round else ""
        kind, message = failure  # The runtime's messages have the cause at their end.
        return f"Fail{when}  {kind}: {message if len(message) < 400 else f'{message[:130]} ... {message[-260:]}'}"
    medians = [median(step.metrics["latency"]) for step in steps if step.round]
    parts = [f"median {median(medians):.4g} ms"] if medians else []
    if len(medians) > 1:
        parts[0] += f" ({len(medians)} rounds, {min(medians):.4g} to {max(medians):.4g})"
    if (share := steps[0].metrics.get("provider_node_share", [100])[0]) < 100:
        parts.append(f"took {share:.3g}% of the nodes")
    if "max_output_error" not in steps[0].metrics:
        parts.append("not validated")
    return f"Pass  {', '.join(parts)}".rstrip()
