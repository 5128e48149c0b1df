"""Each of the first release's notebooks made its findings and its gate in one call. Users' copies still do."""

from collections.abc import Callable

import pandas as pd

from perfutils.profiles import Profile, ProfileDiff
from perfutils.report.finding import Finding
from perfutils.report.findings import compare, fetch, profile_diff, providers, regressions
from perfutils.report.findings import stability as steadiness
from perfutils.report.findings.gate import gate_verdict
from perfutils.report.findings.hotspots import devices, model, nodes
from perfutils.report.findings.hotspots import runs as run_rules
from perfutils.stats.compare.verdicts import compare_checks
from perfutils.stats.gate import failing
from perfutils.stats.providers import as_options
from perfutils.stats.regressions.gate import history_checks


def compare_findings(
    comparison: pd.DataFrame,
    causes: pd.DataFrame,
    failures: pd.DataFrame,
    unpaired: pd.DataFrame,
    context: pd.DataFrame,
) -> list[Finding]:
    checks = compare_checks(comparison, failures)
    return [
        *compare.failed_runs(failures),
        *compare.missing_series(unpaired),
        *compare.changed_context(context),
        *compare.regressions(comparison, causes, checks),
        *compare.improvements(comparison, causes),
        *compare.unknown_directions(comparison),
        *compare.worth_a_rerun(comparison),
        *compare.noisy_series(comparison),
        *compare.spikes(comparison),
        *compare.few_runs(comparison),
        *compare.coarse_timers(comparison),
    ]


def compare_gate(comparison: pd.DataFrame, failures: pd.DataFrame) -> tuple[bool, str]:
    checks = compare_checks(comparison, failures)
    return gate_verdict(checks, failing(checks))


def fetch_findings(
    tables: pd.DataFrame, runs: pd.DataFrame, coverage: pd.DataFrame, dropped: pd.DataFrame
) -> list[Finding]:
    return [
        *fetch.missing_results(runs),
        *fetch.failed_runs(runs),
        *fetch.idle_days(coverage),
        *fetch.stopped_series(tables),
        *fetch.few_runs(tables),
        *fetch.unmatched_tables(tables, dropped),
    ]


def hotspots_findings(profile: Profile) -> list[Finding]:
    whole: list[Callable[[Profile], list[Finding]]]
    phase: list[Callable[[Profile], list[Finding]]]
    whole = [nodes.profile_faults, devices.idle_device, devices.exposed_transfers, devices.straggler]
    whole += [devices.short_kernels, nodes.launch_times_only, model.growth_with_context, run_rules.slow_first_run]
    phase = [
        run_rules.time_outside_nodes,
        run_rules.overlapping_work,
        nodes.fused_nodes,
        nodes.cpu_fallbacks,
        model.delegation,
    ]
    phase += [nodes.costly_conversions, model.reformats, model.unfused_patterns, nodes.tiny_nodes, nodes.best_gain]
    found = [finding for rule in whole for finding in rule(profile)]
    return found + [finding for rule in [*phase, run_rules.uneven_runs] for finding in rule(profile.main_phases[0])]


def profile_diff_findings(diff: ProfileDiff) -> list[Finding]:
    return [
        *nodes.profile_faults(diff.baseline),
        *nodes.profile_faults(diff.candidate),
        *profile_diff.moved_work(diff),
        *profile_diff.changed_operators(diff),
        *profile_diff.changed_graph(diff),
        *profile_diff.moved_nodes(diff),
        *profile_diff.different_shapes(diff),
        *profile_diff.unconfirmed_changes(diff),
        *nodes.launch_times_only(diff.candidate),
    ]


def providers_findings(table: pd.DataFrame) -> list[Finding]:
    kinds = (
        providers.failures,
        providers.inaccurate,
        providers.unchecked,
        providers.fallbacks,
        providers.large_errors,
        providers.slow_starts,
        providers.weak_evidence,
        providers.losses,
        providers.gains,
    )
    return [finding for kind in kinds for finding in kind(as_options(table))]


def regressions_findings(
    series: pd.DataFrame,
    changes: pd.DataFrame,
    causes: pd.DataFrame,
    drifts: pd.DataFrame,
    outages: pd.DataFrame,
    unconfirmed: pd.DataFrame,
) -> list[Finding]:
    return [
        *regressions.regressions(changes, causes),
        *regressions.recoveries(changes, causes),
        *regressions.improvements(changes, causes),
        *regressions.unknown_directions(series, changes, drifts),
        *regressions.new_failures(outages),
        *regressions.other_outages(outages),
        *regressions.drift(drifts),
        *regressions.unconfirmed_runs(unconfirmed),
        *regressions.short_histories(series),
        *regressions.noisy_series(series),
    ]


def regressions_gate(
    series: pd.DataFrame, changes: pd.DataFrame, drifts: pd.DataFrame, outages: pd.DataFrame
) -> tuple[bool, str]:
    checks = history_checks(series, changes, drifts, outages)
    return gate_verdict(checks, failing(checks))


def stability_findings(
    stability: pd.DataFrame, pairs: pd.DataFrame | None = None, target_pct: float = 5.0
) -> list[Finding]:
    series = stability[stability["role"] == "primary"].sort_values(["score", "series"])
    found = (
        steadiness.failed_runs(series)
        + steadiness.too_noisy(series, target_pct=target_pct)
        + steadiness.coarse_timers(series)
    )
    found += (
        steadiness.level_changes(series)
        + steadiness.patterns(series)
        + steadiness.slow_outliers(series)
        + steadiness.too_few_runs(series)
    )
    found += steadiness.steady_enough(series, target_pct=target_pct)
    found += [] if pairs is None else steadiness.steadier_pool(pairs) + steadiness.pairing_gaps(pairs, stability)
    return found + steadiness.steadiest_groups(series)
