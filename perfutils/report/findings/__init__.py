"""What the numbers mean, in words. Each notebook NAME has `NAME_answer`, `NAME_figures` and `NAME_findings`.

Module NAME has the rules, one function each, which the notebook lists. `NAME_findings` calls them with their defaults.
"""

from perfutils.report.findings import (
    compare,
    fetch,
    hotspots,
    profile_diff,
    providers,
    regressions,
    roofline,
    scaling,
    stability,
)
from perfutils.report.findings.compare import (
    compare_answer,
    compare_digest,
    compare_figures,
    compare_findings,
    compare_gate,
    compare_verdict,
)
from perfutils.report.findings.dashboard import dashboard_answer
from perfutils.report.findings.fetch import fetch_answer, fetch_figures, fetch_findings, fetch_log
from perfutils.report.findings.gate import acceptances, gate_verdict, over_budget
from perfutils.report.findings.hotspots import hotspots_findings
from perfutils.report.findings.hotspots.answer import hotspots_answer, hotspots_figures
from perfutils.report.findings.profile_diff import profile_diff_answer, profile_diff_figures, profile_diff_findings
from perfutils.report.findings.providers import (
    providers_answer,
    providers_figures,
    providers_findings,
    providers_matrix,
    providers_profile_hint,
)
from perfutils.report.findings.regressions import (
    regressions_answer,
    regressions_figures,
    regressions_findings,
    regressions_gate,
)
from perfutils.report.findings.roofline import roofline_answer, roofline_figures
from perfutils.report.findings.scaling import scaling_answer, scaling_figures
from perfutils.report.findings.stability import stability_findings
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
    "compare_verdict",
    "dashboard_answer",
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
    "roofline_answer",
    "roofline_figures",
    "scaling",
    "scaling_answer",
    "scaling_figures",
    "stability",
    "stability_answer",
    "stability_figures",
    "stability_findings",
    "stability_gate",
    "stability_interpretation",
]
