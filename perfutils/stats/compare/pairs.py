"""Line up the runs of a baseline and a candidate, and list what cannot be compared by its values."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.notes import note, warn
from perfutils.results import IDENTITY, SERIES, runs_table, spread_failures
from perfutils.results.columns import RUN_KEY, group_ids, map_text
from perfutils.results.names import file_stem
from perfutils.results.narrowing import with_units_apart
from perfutils.results.operators import is_operator_time, operator_times, without_operators
from perfutils.results.order import in_history_order
from perfutils.results.tags import BLANK, CUT_SHORT, decode_tags, encode_tags
from perfutils.stats.causes import context_changes
from perfutils.stats.effects import SIDES
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.selection import checked_rows, name_series, zeros_as_failures

NAMED = [*SERIES, "unit", "series"]
MAX_HISTORY = 200  # Older runs say little about today's noise.


def pair_runs(
    baseline: pd.DataFrame, candidate: pd.DataFrame, history: pd.DataFrame | None = None, metric: str | None = None
) -> pd.DataFrame:
    """One runs table from tables of results or runs, with `role` (baseline, candidate or history) and `series`.

    Where each side has just one benchmark name, backend, device, OS, pool or set of tags, the two pair up whatever
    they are called, and `stands_in` says that two benchmarks did so. With no `metric`, all are kept but incidental
    ones. Operator times stay, with an `op` and no `series`. The other columns are those of `read_runs`.
    """
    tables = {"baseline": runs_table(baseline), "candidate": runs_table(candidate)}
    same = [*RUN_KEY, "time", "source", "value"]
    if shared := len(tables["baseline"][same].merge(tables["candidate"][same])):
        warn(f"The same {shared:,} measurements are on both sides, which hides any difference between them.")
    if history is not None:
        tables["history"] = _recent(runs_table(history), tables["candidate"])
    renames = _pairing_names(tables["baseline"], tables["candidate"])
    operators = pd.concat([operator_times(tables[s]).replace(renames[s]).assign(role=s, series="") for s in SIDES])
    # A run id is unique only within its side, and a failure on one side must not be charged to the other.
    sides = [t.replace(renames[role]).assign(role=role, run=role + ":" + t["run"]) for role, t in tables.items()]
    runs = with_units_apart(_without_blanks(checked_rows(pd.concat(sides, ignore_index=True), metric)))
    runs = _with_lost_series(runs)
    ids, current = group_ids(runs, SERIES), (runs["role"] != "history").to_numpy()
    sound = runs["value"].where((runs["role"] == "baseline") | (runs["role"] == "history"))
    runs = zeros_as_failures(runs, sound.groupby(ids).transform("median"))
    past = runs[~current & np.isin(ids, ids[current]) & (runs["metric"] != "")]
    runs = pd.concat([spread_failures(runs[current].reset_index(drop=True)), past], ignore_index=True)
    runs["series"] = name_series(runs)
    _require_overlap(runs)
    runs["stands_in"] = "benchmark" in renames["baseline"] and not all(
        map(_is_named_by_file, (tables[s] for s in SIDES))
    )
    runs["run"] = runs["run"].str.replace(r"^\w+:", "", regex=True)
    return pd.concat([runs, operators], ignore_index=True)


def compare_failures(runs: pd.DataFrame, rules: Rules = RULES) -> pd.DataFrame:
    """A row per benchmark with a failed run. `status` is new, fixed or still failing, whatever the message says.

    A failure is new if, in any series, the baseline had none, or had results where the candidate has none, or failed
    less often by Fisher's exact test. Other columns: `series` and its identity, `baseline_runs`, `baseline_failures`,
    `baseline_error`, the same for the candidate, `candidate_commit` and `gated`.
    """
    runs = _current(runs)
    names = runs[IDENTITY].drop_duplicates().assign(metric="").assign(series=name_series).drop(columns="metric")
    runs = runs.assign(failed=runs["error"] != "", error=runs["error"].mask(runs["error"] == ""))
    runs = runs[runs["failed"].groupby(group_ids(runs, IDENTITY)).transform("any")]
    old, new = (runs[runs["role"] == side] for side in SIDES)
    counts = {"runs": ("failed", "size"), "failed": ("failed", "sum"), "values": ("value", "count")}
    before, after = (side.groupby("series").agg(**counts) for side in (old, new))
    before = before.reindex(after.index, fill_value=0)
    broken = (after["failed"] > 0) & ((before["failed"] == 0) | ((before["values"] > 0) & (after["values"] == 0)))
    if len(after):
        from scipy.stats import hypergeom  # A slow import, which most comparisons can do without.

        both = before + after
        broken |= hypergeom.sf(after["failed"] - 1, both["runs"], both["failed"], after["runs"]) < rules.alpha
    new = new.assign(broken=new["series"].isin(broken.index[broken]))
    new = new.assign(gated=new.get("gated", True) & (new["broken"] | ~new.groupby(IDENTITY)["broken"].transform("any")))

    table = _tally(old).add_prefix("baseline_").join(_tally(new).add_prefix("candidate_"), how="right")
    table = table.fillna({"baseline_runs": 0, "baseline_failures": 0}).fillna("")
    table = table.astype({"baseline_runs": int, "baseline_failures": int})
    facts = new.groupby(IDENTITY).agg(broken=("broken", "any"), gated=("gated", "any"), commit=("commit", "max"))
    table["status"] = np.select([facts["broken"], table["candidate_failures"] > 0], ["new", "still failing"], "fixed")
    table = table.assign(candidate_commit=facts["commit"], gated=facts["gated"]).reset_index().merge(names)
    order = table["status"].map({"new": 0, "still failing": 1, "fixed": 2})
    return table.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)


def unpaired_series(runs: pd.DataFrame) -> pd.DataFrame:
    """The series that only one side ran, with that side in `only_in` and its median as `value`.

    Other columns: `series`, its identity, `metric` and `unit`, and `gated`, `budget` and `higher_is_better`.
    """
    settings = {name: (name, "first") for name in ("gated", "budget", "higher_is_better") if name in runs}
    sides = _current(runs).groupby(NAMED, as_index=False)
    table = sides.agg(sides=("role", "nunique"), only_in=("role", "first"), value=("value", "median"), **settings)
    return table[table["sides"] == 1].drop(columns="sides").sort_values("only_in", kind="stable", ignore_index=True)


def compare_context(runs: pd.DataFrame) -> pd.DataFrame:
    """Each `difference` in the sides' context, such as a host or a version, and how many `benchmarks` that touches."""
    runs = _current(runs).drop_duplicates([*IDENTITY, "role", "run", "commit"])
    contexts: dict[int, dict[str, list[str]]] = defaultdict(lambda: {side: [] for side in SIDES})
    for benchmark, role, context in zip(group_ids(runs, IDENTITY), runs["role"], runs["context"], strict=True):
        contexts[benchmark][role].append(context)
    changes = Counter(context_changes(*sides.values()) for sides in contexts.values())
    return pd.DataFrame([row for row in changes.most_common() if row[0]], columns=["difference", "benchmarks"])


def _current(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[(runs["role"] != "history") & (runs["series"] != "")]


def _tally(runs: pd.DataFrame) -> pd.DataFrame:
    """For each benchmark, its runs, those that failed in any metric, and the first error."""
    by_run = runs.groupby([*IDENTITY, "run", "commit"]).agg(failed=("failed", "any"), error=("error", "first"))
    return by_run.groupby(IDENTITY).agg(runs=("failed", "size"), failures=("failed", "sum"), error=("error", "first"))


def _recent(history: pd.DataFrame, candidate: pd.DataFrame) -> pd.DataFrame:
    """Each series' newest runs. The candidate is what is on trial, so its own are no evidence of the usual noise."""
    history = in_history_order(history)
    history = history.groupby(group_ids(history, SERIES)).tail(MAX_HISTORY)
    ids = group_ids(pd.concat([history[RUN_KEY], candidate[RUN_KEY]]), RUN_KEY)
    return history[~np.isin(ids[: len(history)], ids[len(history) :])]


def _pairing_names(baseline: pd.DataFrame, candidate: pd.DataFrame) -> dict[str, dict[str, dict[str, str]]]:
    """For each role, what to rename so that a column with one value a side, and a different one, has the same."""
    old_names, new_names = {}, {}
    for column in IDENTITY:
        olds, news = (side.loc[~is_operator_time(side), column].unique() for side in (baseline, candidate))
        if len(olds) == len(news) == 1 and (old := olds[0]) != (new := news[0]):
            name = f"{old} → {new}" if old and new and column != "tags" else new or old
            old_names[column], new_names[column] = {old: name}, {new: name}
            say = note if column == "benchmark" else warn
            say(f"The sides were paired although they differ in {column}: {old or 'none'} against {new or 'none'}.")
    olds, news = (
        [decode_tags(text) for text in without_operators(side)["tags"].unique()] for side in (baseline, candidate)
    )
    for tag in sorted(olds[0] | news[0]) if olds and news and "tags" not in old_names else ():
        before, after = ({tags.get(tag, "") for tags in side} for side in (olds, news))
        if len(before) == len(after) == 1 and before != after:
            warn(
                f"The sides were paired although they differ in {tag}: {min(before) or 'none'} against "
                f"{min(after) or 'none'}."
            )
            for names, side in ((old_names, olds), (new_names, news)):
                renamed = names.setdefault("tags", {encode_tags(tags): encode_tags(tags) for tags in side})
                renamed.update({text: encode_tags(decode_tags(new) | {tag: ""}) for text, new in renamed.items()})
    return {"baseline": old_names, "candidate": new_names, "history": old_names}


def _is_named_by_file(side: pd.DataFrame) -> bool:
    return all(
        name in ("", file_stem(source)) for name, source in side[["benchmark", "source"]].drop_duplicates().to_numpy()
    )


def _with_lost_series(runs: pd.DataFrame) -> pd.DataFrame:
    """A failure for each of the baseline's series that the candidate left blank, or lost with the end of a file."""
    ids, new = group_ids(runs, SERIES), runs["role"] == "candidate"
    gone = runs[(runs["role"] == "baseline") & runs["value"].notna() & ~np.isin(ids, ids[new])].drop_duplicates(SERIES)
    if gone.empty:
        return runs
    ran = runs[new].drop_duplicates([*IDENTITY, "run", "commit"])
    blank = map_text(ran["context"], lambda text: decode_tags(text).get(BLANK, ""))
    cut = map_text(ran["context"], lambda text: decode_tags(text).get(CUT_SHORT, ""))
    left_blank = ran.assign(metric=blank.str.split()).explode("metric").astype({"metric": str}).drop(columns="unit")
    lost = [
        gone[[*SERIES, "unit"]].merge(left_blank).assign(error="Its value was left blank."),
        gone[[*SERIES, "unit"]]
        .merge(ran[cut != ""].head(1).drop(columns=[*SERIES, "unit"]), how="cross")
        .assign(error="Its file was cut short."),
    ]
    return pd.concat(
        [runs, *(rows.assign(value=np.nan, min=np.nan, max=np.nan, samples=0) for rows in lost)], ignore_index=True
    )


def _without_blanks(runs: pd.DataFrame) -> pd.DataFrame:
    blank = ~np.isfinite(runs["value"]) & (runs["error"] == "")
    if missing := (blank & (runs["role"] != "history")).sum():
        warn(f"{missing:,} measurements have neither a finite value nor an error, and were left out.")
    return runs[~blank].reset_index(drop=True)


def _require_overlap(runs: pd.DataFrame) -> None:
    old, new = (runs.loc[runs["role"] == side, "series"].drop_duplicates() for side in SIDES)
    if not old.isin(new).any():
        raise InputError(
            f"the sides have no series in common. The baseline has {'; '.join(old[:3]) or 'none'}. "
            f"The candidate has {'; '.join(new[:3]) or 'none'}. Pick one of each with --models, or name the tag "
            "that differs in --ignore-tags."
        )
