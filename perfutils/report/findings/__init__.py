"""What the numbers mean, in words. Module NAME has the rules of notebook NAME, one function each, which it lists."""

from perfutils.report.findings import (
    compare,
    dashboard,
    fetch,
    hotspots,
    profile_diff,
    providers,
    regressions,
    roofline,
    scaling,
    stability,
)
from perfutils.report.findings.bundles import (
    compare_findings,
    compare_gate,
    fetch_findings,
    hotspots_findings,
    profile_diff_findings,
    providers_findings,
    regressions_findings,
    regressions_gate,
    stability_findings,
)
from perfutils.report.findings.compare import compare_answer, compare_digest, compare_figures
from perfutils.report.findings.fetch import fetch_answer, fetch_figures, fetch_log
from perfutils.report.findings.gate import acceptances, gate_verdict, over_budget
from perfutils.report.findings.hotspots.answer import hotspots_answer, hotspots_figures
from perfutils.report.findings.profile_diff import profile_diff_answer, profile_diff_figures
from perfutils.report.findings.providers import (
    providers_answer,
    providers_figures,
    providers_matrix,
    providers_profile_hint,
)
from perfutils.report.findings.regressions import regressions_answer, regressions_figures
from perfutils.report.findings.stability.summary import (
    stability_answer,
    stability_figures,
    stability_gate,
    stability_interpretation,
)

__all__ = [
    "acceptances",
    "compare",
    "compare_answer",
    "compare_digest",
    "compare_figures",
    "compare_findings",
    "compare_gate",
    "dashboard",
    "fetch",
    "fetch_answer",
    "fetch_figures",
    "fetch_findings",
    "fetch_log",
    "gate_verdict",
    "hotspots",
    "hotspots_answer",
    "hotspots_figures",
    "hotspots_findings",
    "over_budget",
    "profile_diff",
    "profile_diff_answer",
    "profile_diff_figures",
    "profile_diff_findings",
    "providers",
    "providers_answer",
    "providers_figures",
    "providers_findings",
    "providers_matrix",
    "providers_profile_hint",
    "regressions",
    "regressions_answer",
    "regressions_figures",
    "regressions_findings",
    "regressions_gate",
    "roofline",
    "scaling",
    "stability",
    "stability_answer",
    "stability_figures",
    "stability_findings",
    "stability_gate",
    "stability_interpretation",
]
