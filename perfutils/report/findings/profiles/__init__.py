"""What to tell a reader about a `Profile`, or about a `ProfileDiff` of two."""

from perfutils.report.findings.profiles.changes import (
    changed_graph,
    changed_operators,
    different_shapes,
    moved_nodes,
    profile_diff_answer,
    profile_diff_figures,
    unconfirmed_changes,
)
from perfutils.report.findings.profiles.nodes import (
    best_gain,
    costly_conversions,
    cpu_fallbacks,
    fused_nodes,
    launch_times_only,
    profile_faults,
    tiny_nodes,
)
from perfutils.report.findings.profiles.runs import (
    hotspots_answer,
    hotspots_figures,
    overlapping_work,
    slow_first_run,
    time_outside_nodes,
    uneven_runs,
)

__all__ = [
    "best_gain",
    "changed_graph",
    "changed_operators",
    "costly_conversions",
    "cpu_fallbacks",
    "different_shapes",
    "fused_nodes",
    "hotspots_answer",
    "hotspots_figures",
    "launch_times_only",
    "moved_nodes",
    "overlapping_work",
    "profile_diff_answer",
    "profile_diff_figures",
    "profile_faults",
    "slow_first_run",
    "time_outside_nodes",
    "tiny_nodes",
    "unconfirmed_changes",
    "uneven_runs",
]
