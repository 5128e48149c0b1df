"""A profile's operator times, kept with the results of the run that was profiled."""

from collections.abc import Iterable

import pandas as pd

from perfutils.errors import InputError
from perfutils.notes import note
from perfutils.profiles import Profile, read_profile
from perfutils.profiles.names import without_hashes
from perfutils.results import IDENTITY, series_labels
from perfutils.results.operators import is_operator_time, operator_rows
from perfutils.words import listing


def median_times(profile: Profile, by: str = "op") -> dict[str, float]:
    """The median milliseconds in one run: on the device, where that sets the pace, and else the host's self time."""
    on_device = profile.limit is not None and profile.limit["limit"] != "host"
    events, time = (profile.kernels, "dur_us") if on_device else (profile.nodes, "self_us")
    table = events.groupby(["run", by], observed=True)[time].sum().unstack(fill_value=0)
    table = table.T.groupby(without_hashes).sum().T  # A fused node must keep its name from one run to the next.
    return (table.reindex(profile.selected, fill_value=0).median() / 1e3 / len(profile.ranks)).to_dict()


def with_profile(results: pd.DataFrame, files: Iterable[str]) -> pd.DataFrame:
    """`results`, which are of one benchmark, with a profile's operator times in their last run."""
    measured = results[~is_operator_time(results)].dropna(subset="value")
    names = series_labels(measured[IDENTITY].drop_duplicates())
    if len(names) != 1:
        raise InputError(f"--profile needs the results of one benchmark, and these have {listing(names) or 'none'}.")
    last = measured.sort_values("time", kind="stable").tail(1)
    if measured["run"].nunique() > 1:
        note("The results hold several runs, so the profile is kept with the last.")
    others = results[~is_operator_time(results) | (results["run"] != last["run"].iloc[0])]
    return pd.concat([others, operator_rows(last, median_times(read_profile(*files)))], ignore_index=True)
