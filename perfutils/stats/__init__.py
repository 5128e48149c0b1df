"""Statistics: frames in, frames out. Nothing here reads a file or draws."""

from perfutils.results.operators import operator_times
from perfutils.stats.changepoints import find_change_points
from perfutils.stats.compare.pairs import compare_context, compare_failures, pair_runs, unpaired_series
from perfutils.stats.compare.verdicts import (
    compare_causes,
    compare_checks,
    compare_runs,
    geometric_means,
    rank_verdicts,
)
from perfutils.stats.effects import estimate_effects
from perfutils.stats.gate import require_values
from perfutils.stats.policy import Acceptance, Policy, Rule, apply_policy
from perfutils.stats.providers import as_options, compare_providers, provider_operators
from perfutils.stats.regressions.changes import list_causes, list_changes, list_drifts, list_unconfirmed
from perfutils.stats.regressions.gate import history_checks, judge_alerts
from perfutils.stats.regressions.history import order_history
from perfutils.stats.regressions.index import suite_index
from perfutils.stats.regressions.levels import fit_levels
from perfutils.stats.regressions.series import list_outages, list_series
from perfutils.stats.regressions.suite import list_episodes, remove_shared_noise
from perfutils.stats.rules import Rules
from perfutils.stats.scaling import find_setting, scaling_curves, scaling_points
from perfutils.stats.stability import (
    StabilityRules,
    assess_stability,
    count_ratings,
    measure_stability,
    rank_stability,
    rate_stability,
)
from perfutils.stats.stability.pools import compare_pools
from perfutils.stats.stability.runs import stability_runs
from perfutils.stats.verdicts import judge

__all__ = [
    "Acceptance",
    "Policy",
    "Rule",
    "Rules",
    "StabilityRules",
    "apply_policy",
    "as_options",
    "assess_stability",
    "compare_causes",
    "compare_checks",
    "compare_context",
    "compare_failures",
    "compare_pools",
    "compare_providers",
    "compare_runs",
    "count_ratings",
    "estimate_effects",
    "find_change_points",
    "find_setting",
    "fit_levels",
    "geometric_means",
    "history_checks",
    "judge",
    "judge_alerts",
    "list_causes",
    "list_changes",
    "list_drifts",
    "list_episodes",
    "list_outages",
    "list_series",
    "list_unconfirmed",
    "measure_stability",
    "operator_times",
    "order_history",
    "pair_runs",
    "provider_operators",
    "rank_stability",
    "rank_verdicts",
    "rate_stability",
    "remove_shared_noise",
    "require_values",
    "scaling_curves",
    "scaling_points",
    "stability_runs",
    "suite_index",
    "unpaired_series",
]
