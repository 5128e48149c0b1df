"""The numbers and words that findings about profiles share."""

import pandas as pd

from perfutils.profiles import Profile
from perfutils.words import quantity, shorten


def mean_run(profile: Profile) -> pd.Series:
    return profile.runs[profile.runs["selected"]].mean(numeric_only=True)


def lacks_kernels(profile: Profile) -> bool:
    return "lost" in set(profile.faults["fault"])


def device_decides(profile: Profile) -> bool:
    """Whether the device sets the pace. The host's time and its spread then only follow from it."""
    return profile.limit is not None and profile.limit["limit"] != "host"


def share_of_run(profile: Profile, microseconds: float) -> float:
    wall = mean_run(profile)["wall_us"]
    return 100 * microseconds / wall if wall else 0.0


def us(microseconds: float) -> str:
    return quantity(microseconds, "us")


def name(text: str) -> str:
    return shorten(text, 80) or "(no name)"


def short_provider(provider: str) -> str:
    return provider.removesuffix("ExecutionProvider")
