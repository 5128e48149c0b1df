"""What changed in a history: put the runs in order, fit their levels, list what moved, and judge it."""

from perfutils.stats.regressions.changes import list_causes, list_changes, list_drifts, list_unconfirmed
from perfutils.stats.regressions.gate import judge_alerts
from perfutils.stats.regressions.history import fit_levels, order_history
from perfutils.stats.regressions.series import list_outages, list_series

__all__ = [
    "fit_levels",
    "judge_alerts",
    "list_causes",
    "list_changes",
    "list_drifts",
    "list_outages",
    "list_series",
    "list_unconfirmed",
    "order_history",
]
