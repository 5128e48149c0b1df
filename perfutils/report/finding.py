"""One thing that a reader should know."""

from dataclasses import dataclass
from typing import Literal, get_args

Severity = Literal["problem", "warning", "info", "good"]
SEVERITIES: tuple[str, ...] = get_args(Severity)
"""Worst first."""


@dataclass(frozen=True)
class Finding:
    """A claim, the numbers behind it, and what to do. All three are plain text, so any name is safe in them.

    `severity` is "problem", "warning", "info" or "good". `url` is an https address to read more at, such as a commit's.
    """

    severity: Severity
    headline: str
    detail: str = ""
    next_step: str = ""
    url: str = ""

    def __post_init__(self) -> None:
        if self.severity not in SEVERITIES:
            raise ValueError(f"a finding's severity is one of {', '.join(SEVERITIES)}, not {self.severity!r}")
        if self.url and not self.url.startswith("https://"):
            raise ValueError(f"a finding's url starts with https://, unlike {self.url!r}")
