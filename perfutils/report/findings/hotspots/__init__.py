"""The rules of `hotspots`. Each takes a `Profile` and its thresholds, and gives a list of findings."""

from collections.abc import Callable

from perfutils.profiles import Profile
from perfutils.report.finding import Finding
from perfutils.report.findings.hotspots import devices, model, nodes, runs


def hotspots_findings(profile: Profile) -> list[Finding]:
    """Every rule with its default thresholds, as the notebook lists them."""
    whole: list[Callable[[Profile], list[Finding]]]
    phase: list[Callable[[Profile], list[Finding]]]
    whole = [nodes.profile_faults, devices.idle_device, devices.exposed_transfers, devices.straggler]
    whole += [devices.short_kernels, nodes.launch_times_only, model.growth_with_context, runs.slow_first_run]
    phase = [runs.time_outside_nodes, runs.overlapping_work, nodes.fused_nodes, nodes.cpu_fallbacks, model.delegation]
    phase += [nodes.costly_conversions, model.reformats, model.unfused_patterns, nodes.tiny_nodes, nodes.best_gain]
    found = [finding for rule in whole for finding in rule(profile)]
    return found + [finding for rule in [*phase, runs.uneven_runs] for finding in rule(profile.main_phases[0])]
