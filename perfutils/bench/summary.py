"""What `perfutils bench` prints when it ends."""

import shlex
from statistics import median

from perfutils.bench.harness import Harness
from perfutils.bench.journal import Step, swept_models
from perfutils.words import percent


def describe(harness: Harness) -> str:
    """A line for each pair, the sizes that were assumed, and where the results are."""
    pairs, swept = harness.journal.pairs, swept_models(harness.journal.pairs)
    rows = [(model, provider, setting if model in swept else "") for model, provider, setting in pairs]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([*(text.ljust(width) for text, width in zip(row, widths, strict=True) if width), _outcome(steps)])
        for row, steps in zip(rows, pairs.values(), strict=True)
    ]
    assumed = {name: size for workload in harness.workloads for name, size in workload.assumed_sizes().items()}
    if assumed:
        sizes = ", ".join(f"{name}={size}" for name, size in assumed.items())
        lines.append(f"\nAssumed {sizes}. --dim name=N sets a dynamic size.")
    folder = str(harness.journal.folder)
    lines.append(f"\nThe results are in {folder}. For a report: perfutils providers {shlex.quote(folder)}")
    lines += [f"For the sweep: perfutils scaling {shlex.quote(folder)}"] if swept else []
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
    check = steps[0]
    if "max_output_error" not in check.metrics:
        parts.append("not validated")
    elif check.over_budget or check.context.get("reference", check.model) != check.model:
        parts.append(
            f"{percent(check.metrics['relative_output_error'][0])} off "
            f"{check.context.get('reference', 'the expected outputs')}"
        )
        parts += [f"over its budget of {check.context['error_budget_pct']}%"] if check.over_budget else []
    elif check.context.get("expected_from") == "CPU provider" and check.context["precision"] != "fp32":
        parts.append("accuracy not checked: name the original with --reference")
    return f"{'Inaccurate' if check.over_budget else 'Pass'}  {', '.join(parts)}".rstrip()
