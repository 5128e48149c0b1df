"""What the stability figures mean, for each series and for groups of them."""

from perfutils.report.findings.stability.groups import pool_findings, ranking_findings
from perfutils.report.findings.stability.series import (
    interpret_stability,
    stability_answer,
    stability_figures,
    stability_findings,
    stability_gate,
)

__all__ = [
    "interpret_stability",
    "pool_findings",
    "ranking_findings",
    "stability_answer",
    "stability_figures",
    "stability_findings",
    "stability_gate",
]
