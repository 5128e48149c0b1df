"""Split the changes of a history among the operators that were timed in the same runs."""

import numpy as np
import pandas as pd

from perfutils.results import IDENTITY, SERIES, select_metric
from perfutils.results.metrics import OPERATOR_METRIC
from perfutils.stats.causes import operator_causes, operator_times
from perfutils.stats.regressions import each_step

__all__ = ["list_causes"]


def list_causes(changes: pd.DataFrame, history: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """For each of `changes` that is in a latency, a row per operator: its `change_ms` and `share_pct`, largest first.

    `runs` is the runs table with its `op_time` rows. `operator_causes` defines the other columns.
    """
    times = operator_times(runs)
    # Operators' times add up to the benchmark's main time, not to its start-up or its memory.
    main = select_metric(runs.drop_duplicates(SERIES))[SERIES]
    latencies = changes[(changes["unit"] == "ms") & (changes["metric"] != OPERATOR_METRIC)].merge(main)
    keys = ["series", "runs_since"]
    steps = list(each_step(history)) if len(times) else []
    sides = []
    for side in ("before", "after"):
        rows = [getattr(step, side) for step in steps]
        members = history.take(np.concatenate([np.empty(0, int), *rows]))[["series", *IDENTITY, "commit", "run"]]
        members["runs_since"] = np.repeat([len(step.onward) for step in steps], list(map(len, rows))).astype(int)
        sides.append(members.merge(latencies[keys]).merge(times))
    measured = latencies.assign(change_ms=latencies["after"] - latencies["before"])
    causes = operator_causes(sides[0], sides[1], measured, by=keys)
    about = latencies[["series", *IDENTITY, "metric", "event", "time", "commit_after", "verdict", "runs_since"]]
    return about.merge(causes, on=keys)
