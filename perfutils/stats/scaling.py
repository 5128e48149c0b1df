"""How results change with a numeric setting, such as threads, a batch size or a request rate."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note, warn
from perfutils.results import IDENTITY, SERIES, higher_is_better, select_metric, series_labels, spread_failures
from perfutils.results.columns import group_ids, map_text
from perfutils.results.names import plain_name
from perfutils.results.operators import without_operators
from perfutils.results.order import of_newest_commit
from perfutils.results.tags import decode_tags, encode_tags
from perfutils.stats.selection import zeros_as_failures
from perfutils.stats.significance import MIN_RUNS, critical_t
from perfutils.words import count, listing, natural_order

_KINDS = {
    "resource": r"(^|_)(threads?|cores?|cpus?|gpus?|workers?|processes|devices|tp|world_size)(_|$)",
    "context": r"^(?!.*batch)(.*_)?(past|total|context|ctx|depth|cache|kv)(_|$)",
    "size": r"(^|_)(batch|bs|seq|sequence|length|len|tokens|prompt|gen)(_|$)",
}


def setting_kind(name: str) -> str:
    """A resource shares out the same work, a context is what a call looks back on, and a size is the items in one call.

    Anything else counts as a load.
    """
    return next((kind for kind, words in _KINDS.items() if re.search(words, plain_name(name))), "load")


def find_setting(runs: pd.DataFrame, by: str | None = None) -> str:
    """The tag that `by` names, or else the numeric tag with the most values in one benchmark."""
    benchmarks = without_operators(runs)[IDENTITY].drop_duplicates()
    tags = _tags(benchmarks)
    values = tags.apply(pd.to_numeric, errors="coerce").groupby(benchmarks["benchmark"]).nunique().max()
    swept = values[values > 1].sort_values(ascending=False, kind="stable")
    if swept.empty:
        raise InputError(
            "no numeric setting takes several values in these results. Sweep one, as with bench --threads 1,2,4, "
            "or name a table's column with --tag-columns."
        )
    names = {plain_name(str(name)): str(name) for name in swept.index}
    if by and plain_name(by) not in names:
        hint = suggest(by, names.values())
        raise InputError(
            f"--by {by}: no such setting takes several numbers.{hint} These do: {listing(swept.index, 10)}."
        )
    if not by and len(swept) > 1:
        note(f"The setting is {swept.index[0]}. With --by, it could be {listing(swept.index[1:], 10)} instead.")
    return names[plain_name(by)] if by else str(swept.index[0])


def scaling_points(runs: pd.DataFrame, setting: str) -> pd.DataFrame:
    """A row for each `series` and value of the setting, which is a column under its own name.

    `value` is the median of the `runs`, and from three runs on `ci_low` and `ci_high` are a 95% interval about it
    (Student's, on logs). `failures` counts the runs that gave none. `curve` names the benchmark without the setting.
    Of a history, only the newest commit counts.
    """
    runs = without_operators(runs)
    if runs["commit"].nunique() > 1 and not (newest := of_newest_commit(runs, IDENTITY)).all():
        note("The results hold several commits. For each setting, only the newest counts.")
        runs = runs[newest]
    tags = _tags(runs)
    runs = runs.assign(at=pd.to_numeric(tags[setting], errors="coerce"))
    dropped = dict.fromkeys([setting, *_following(runs, tags, setting)])
    runs["tags"] = map_text(runs["tags"], lambda text: encode_tags(decode_tags(text) | dropped))
    if len(lacking := runs[runs["at"].isna()]):
        warn(f"Left out {listing(series_labels(lacking[IDENTITY]).unique())}, with no number for {setting}.")
    runs = spread_failures(runs[runs["at"].notna()].reset_index(drop=True))
    main = (
        select_metric(runs)[SERIES].drop_duplicates().merge(runs[SERIES], how="right", indicator=True)["_merge"]
        == "both"
    )
    runs = zeros_as_failures(
        runs, runs.groupby(SERIES)["value"].transform("max").where(main)
    )  # A queue may take no time.
    failed = runs[runs["error"] != ""].drop_duplicates([*IDENTITY, "at", "run"])
    runs = runs.assign(value=runs["value"].where(np.isfinite(runs["value"]) & (runs["error"] == "")))
    if len(failed):
        places, first = listing(f"{at:g}" for at in sorted(failed["at"].unique())), failed["error"].iloc[0]
        if runs["value"].isna().all():
            raise InputError(f"every run failed, so there is nothing to chart. The first: {first}")
        warn(f"{count(len(failed), 'run')} failed where {setting} is {places}. The first: {first}")
    table = (
        runs[runs["metric"] != ""]
        .assign(log=np.log(runs["value"].where(runs["value"] > 0)), failed=runs["error"] != "")
        .groupby([*SERIES, "unit", "at"], as_index=False)
        .agg(value=("value", "median"), runs=("value", "count"), error=("log", "sem"), failures=("failed", "sum"))
    )
    reach = np.exp(critical_t(table["runs"] - 1) * table.pop("error")).where(table["runs"] >= MIN_RUNS)
    table = table.assign(ci_low=table["value"] / reach, ci_high=table["value"] * reach)
    table = table.assign(series=series_labels(table[SERIES], with_metric=True), curve=series_labels(table[IDENTITY]))
    table.insert(0, "series", table.pop("series"))
    table.insert(1, setting_column(setting), table.pop("at"))
    return table


def setting_column(setting: str) -> str:
    """The setting's own name, unless a table here has a column of that name."""
    taken = [
        *SERIES,
        "series",
        "curve",
        "unit",
        "value",
        "runs",
        "failures",
        "throughput",
        "speedup",
        "knee",
        "latency_ms",
    ]
    return f"{setting}_setting" if setting in taken else setting


def scaling_curves(points: pd.DataFrame, setting: str, metric: str | None = None) -> pd.DataFrame:
    """A row for each `curve` and setting: `latency_ms` and `throughput`, each with `_low` and `_high`, and their names.

    They are each benchmark's main time and main rate, or `metric`. With no rate, throughput follows from the latency:
    calls a second for a resource or a context, and items a second for a size. `speedup` is the throughput over that at
    the lowest setting, and for a resource `efficiency_pct` is the speed-up as a share of the growth in the resource.
    """
    at, kind = setting_column(setting), setting_kind(setting)
    rates = map_text(points["metric"] + "\n" + points["unit"], _is_rate) == "yes"
    named = select_metric(points, metric)["metric"].unique() if metric else []
    times = points[points["unit"] == "ms"]

    def column(name: str, rows: pd.DataFrame, chosen: Iterable[str] = ()) -> pd.DataFrame:
        rows = rows[rows["metric"].isin(chosen)] if rows["metric"].isin(chosen).any() else select_metric(rows)
        stem = name.removesuffix("_ms")
        names = {"value": name, "ci_low": f"{stem}_low", "ci_high": f"{stem}_high", "metric": f"{stem}_metric"}
        return rows[["curve", at, *names]].rename(columns=names)

    throughput = column("throughput", points[rates], named)
    if kind != "load":  # From the main time, whichever is followed: a percentile is no time per call.
        derived = column("time", times[~times["curve"].isin(throughput["curve"])])
        derived = derived[derived["time"] != 0]
        work = 1000 * (derived[at] if kind == "size" else 1)
        sources = {"throughput": "time", "throughput_low": "time_high", "throughput_high": "time_low"}
        derived = derived[["curve", at]].assign(**{name: work / derived[time] for name, time in sources.items()})
        unit = f"{'items' if kind == 'size' else 'calls'} a second"
        throughput = pd.concat([throughput, derived.assign(throughput_metric=unit)])
    table = column("latency_ms", times, named).merge(throughput, how="outer")
    table = table[table.groupby("curve")[at].transform("size") > 1]
    if table.empty:
        raise InputError(
            f"no benchmark has a time or a rate at two values of {setting}. The metrics are "
            f"{listing(points['metric'].unique(), 8)}: a time needs a unit in its name, as in latency_ms. "
            "If other tags keep the values apart, pass --ignore-tags."
        )
    about = points.groupby(["curve", at], as_index=False).agg(
        benchmark=("benchmark", "first"), failures=("failures", "max")
    )
    table = table.merge(about)
    table = table.sort_values(at).sort_values(
        "curve", key=lambda names: names.map(natural_order), kind="stable", ignore_index=True
    )
    first = table.groupby("curve")[[at, "throughput"]].transform("first")
    table["speedup"] = table["throughput"] / first["throughput"]
    growth = (table[at] / first[at]).where((first[at] > 0) & (kind == "resource"))
    return table.assign(efficiency_pct=100 * table["speedup"] / growth).fillna(
        {"latency_metric": "", "throughput_metric": ""}
    )


def _is_rate(metric_and_unit: str) -> str:
    metric, _, unit = metric_and_unit.rpartition("\n")
    per_time = re.search(r"/s|throughput|per_s|(^|_)(qps|fps|ips|tps|sps|wps)[_ ]", f"{plain_name(metric)} {unit}")
    return "yes" if per_time and unit != "ms" and higher_is_better(metric, unit) else ""


def _tags(table: pd.DataFrame) -> pd.DataFrame:
    texts = table["tags"].unique()
    return pd.DataFrame(list(map(decode_tags, texts)), texts).reindex(table["tags"]).set_axis(table.index)


def _following(runs: pd.DataFrame, tags: pd.DataFrame, setting: str) -> list[str]:
    """The numeric tags that were changed along with the setting, as the number of prompts is with a request rate."""
    others = [name for name in tags if name != setting and pd.to_numeric(tags[name], errors="coerce").nunique() > 1]
    place = [group_ids(runs, [name for name in IDENTITY if name != "tags"]), tags[setting]]
    found = [name for name in others if tags[name].groupby(place).nunique(dropna=False).max() == 1]
    if found:
        note(f"These change along with {setting}, so the curves hold their effect too: {listing(found, 10)}.")
    return found
