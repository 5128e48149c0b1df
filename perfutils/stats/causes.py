"""Why a benchmark's time changed: which operators moved, and what changed around it."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from perfutils.results import IDENTITY
from perfutils.results.columns import group_ids
from perfutils.results.operators import operator_times
from perfutils.results.tags import BLANK, decode_tags

EXPLAINED_PCT = 50  # Operators that account for less of a change than this are not its cause.

_CONTEXT_RUNS = 5  # The runs on each side of a change whose context is compared.


def operator_causes(
    before: pd.DataFrame, after: pd.DataFrame, changes: pd.DataFrame | None = None, by: Sequence[str] = IDENTITY
) -> pd.DataFrame:
    """Split each benchmark's change among its operators, largest first, given a runs table for each side.

    `before_ms` and `after_ms` are medians over the profiled runs; an operator that a run lacks took no time in it.
    `share_pct` is `change_ms` as a share of all the operators' change, negative for one that moved the other way.

    `changes` may give the measured change of each benchmark, as the columns `by` and `change_ms`. Then only those
    benchmarks are split, and `explained_pct` says how much of that change their operators add up to. Where it is under
    half, the cause lies elsewhere, and the shares are of the measured change.
    """
    keys = list(by)
    old, new = operator_times(before), operator_times(after)
    if old.empty or new.empty:
        return old[keys][:0].reset_index(drop=True).join(no_causes())
    old, new = _medians(old, keys), _medians(new, keys)
    profiled = old[keys].drop_duplicates().merge(new[keys].drop_duplicates())
    causes = old.rename(columns={"value": "before_ms"}).merge(
        new.rename(columns={"value": "after_ms"}), on=[*keys, "op"], how="outer"
    )
    causes = profiled.merge(causes).fillna({"before_ms": 0.0, "after_ms": 0.0})
    causes["change_ms"] = causes["after_ms"] - causes["before_ms"]
    if changes is not None:
        causes = changes[[*keys, "change_ms"]].rename(columns={"change_ms": "measured"}).merge(causes, on=keys)

    group = group_ids(causes, keys)
    total = causes["change_ms"].groupby(group).transform("sum")
    measured = total if changes is None else causes.pop("measured")
    explained = 100 * total / measured.where(measured != 0)
    whole = total.where(explained >= EXPLAINED_PCT, measured)
    causes["share_pct"] = 100 * causes["change_ms"] / whole.where(whole != 0) + 0.0
    causes["explained_pct"] = explained
    order = np.lexsort((-causes["share_pct"].fillna(causes["change_ms"].abs()), group))
    return causes.take(order).reset_index(drop=True)


def no_causes() -> pd.DataFrame:
    """The columns that `operator_causes` adds, with no rows."""
    numbers = ["before_ms", "after_ms", "change_ms", "share_pct", "explained_pct"]
    return pd.DataFrame(columns=["op", *numbers], dtype=float).astype({"op": "str"})


def context_changes(before: Iterable[str], after: Iterable[str]) -> str:
    """What differs between the `context` of two sets of runs, such as "onnxruntime 1.20 → 1.21". Else "".

    A value that varies anyway, as a CI host's name does, is no difference.
    """
    old, new = _context_values(before), _context_values(after)
    return "; ".join(
        f"{key} {old[key].most_common(1)[0][0]} → {new[key].most_common(1)[0][0]}"
        for key in sorted(old.keys() & new.keys() - {BLANK})
        if _is_steady(old[key]) and _is_steady(new[key]) and not old[key].keys() & new[key].keys()
    )


def context_change_at(contexts: np.ndarray, at: int) -> str:
    """`context_changes` between the runs just before position `at` and those from it on."""
    if contexts[at - 1] == contexts[at]:
        return ""
    return context_changes(contexts[max(0, at - _CONTEXT_RUNS) : at], contexts[at : at + _CONTEXT_RUNS])


def _medians(times: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Each operator's median over its benchmark's runs, counting 0 for the runs without it."""
    times = times.assign(run=group_ids(times, [*keys, "run", "commit"]))
    grid = times[[*keys, "run"]].drop_duplicates().merge(times[[*keys, "op"]].drop_duplicates(), on=keys)
    filled = grid.merge(times[["run", "op", "value"]], on=["run", "op"], how="left").fillna({"value": 0.0})
    return filled.groupby([*keys, "op"], as_index=False, sort=False)["value"].median()


def _context_values(contexts: Iterable[str]) -> dict[str, Counter[str]]:
    values: dict[str, Counter[str]] = {}
    for text, runs in Counter(contexts).items():
        for key, value in decode_tags(text).items():
            values.setdefault(key, Counter())[value] += runs
    return values


def _is_steady(values: Counter[str]) -> bool:
    return 2 * values.most_common(1)[0][1] > values.total()
