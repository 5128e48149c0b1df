"""One thing that a reader should know."""

from dataclasses import dataclass
from typing import Literal, get_args

Severity = Literal["problem", "warning", "info", "good"]
SEVERITIES: tuple[str, ...] = get_args(Severity)
"""Worst first."""


@dataclass(frozen=True)
class Finding:
    """A claim, the numbers behind it, and what to do. All three are plain text, so any name is safe in them.

    `severity` is "problem", "warning", "info" or "good".
    """

    severity: Severity
    headline: str
    detail: str = ""
    next_step: str = ""

    def __post_init__(self) -> None:
        if self.severity not in SEVERITIES:
            raise ValueError(f"a finding's severity is one of {', '.join(SEVERITIES)}, not {self.severity!r}")
