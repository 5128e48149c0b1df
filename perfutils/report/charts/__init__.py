"""Charts: frames in, a matplotlib figure out, or None when there is nothing to draw."""

from perfutils.report.charts.canvas import figure, label, tooltips
from perfutils.report.charts.compare import forest, operator_changes
from perfutils.report.charts.devices import device_time, roofline
from perfutils.report.charts.fetch import coverage_calendar
from perfutils.report.charts.general import bars, heatmap
from perfutils.report.charts.profiles import (
    both_sides_runs,
    icicle,
    memory_in_run,
    pareto,
    run_budget,
    run_latencies,
    run_timeline,
    waterfall,
)
from perfutils.report.charts.providers import provider_accuracy, provider_gains, provider_latencies
from perfutils.report.charts.regressions import level_history, operator_history, suite_history
from perfutils.report.charts.scaling import scaling_chart
from perfutils.report.charts.stability import run_distributions, runs_over_time, score_bars, score_grid

__all__ = [
    "bars",
    "both_sides_runs",
    "coverage_calendar",
    "device_time",
    "figure",
    "forest",
    "heatmap",
    "icicle",
    "label",
    "level_history",
    "memory_in_run",
    "operator_changes",
    "operator_history",
    "pareto",
    "provider_accuracy",
    "provider_gains",
    "provider_latencies",
    "roofline",
    "run_budget",
    "run_distributions",
    "run_latencies",
    "run_timeline",
    "runs_over_time",
    "scaling_chart",
    "score_bars",
    "score_grid",
    "suite_history",
    "tooltips",
    "waterfall",
]
