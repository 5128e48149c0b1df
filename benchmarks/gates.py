"""How the gate of `regressions` does on a history of your own: what it catches, and how often it fails with no cause.

./run python benchmarks/gates.py SOURCE

The history is cut at ten places. At each, every twentieth series is slowed over its last few runs, and the gate is run
with and without that. Series that fail it as they are, or are young, are never slowed. Without a slowdown the gate
still sees the history's real regressions, so that row is an upper bound on false alarms.
"""

import sys

import numpy as np
import pandas as pd

from perfutils import notes, read_runs, stats
from perfutils.results import SERIES, higher_is_better
from perfutils.results.columns import group_ids
from perfutils.results.order import in_history_order, revisions

CUTS, SLOWDOWNS_PCT, RUNS_AFTER = 10, (5, 10, 20), (3, 10)


def failing(runs: pd.DataFrame) -> set[int]:
    history = stats.fit_levels(stats.order_history(runs))
    found = stats.list_changes(history), stats.list_drifts(history), stats.list_outages(history)
    alerts = pd.concat(stats.judge_alerts(stats.list_series(history), *found)[:2]).query("gate == 'fail'")
    return set(alerts[SERIES].merge(runs[[*SERIES, "id"]])["id"])


def main() -> None:
    notes.listen(lambda note: None)
    runs = in_history_order(read_runs(sys.argv[1:], one_branch=True)).dropna(subset="value")
    runs = runs.assign(id=group_ids(runs, SERIES), place=revisions(runs))
    rising = np.array([higher_is_better(*pair) for pair in zip(runs["metric"], runs["unit"], strict=True)])
    random, rows = np.random.default_rng(0), []
    for cut in np.linspace(runs["place"].max() / 2, runs["place"].max(), CUTS).round():
        part = runs[runs["place"] <= cut]
        age, before = part.groupby("id").cumcount(ascending=False), failing(part)
        rows.append((0, 0, part["id"].nunique(), len(before)))
        calm = sorted(set(part["id"][age >= 2 * max(RUNS_AFTER)]) - before)
        chosen = set(random.choice(calm, -(-len(calm) // 20), replace=False))
        for pct in SLOWDOWNS_PCT:
            for after in RUNS_AFTER:
                power = (part["id"].isin(chosen) & (age < after)) * np.where(rising[runs["place"] <= cut], -1, 1)
                caught = failing(part.assign(value=part["value"] * (1 + pct / 100) ** power)) & chosen
                rows.append((pct, after, len(chosen), len(caught)))
    table = pd.DataFrame(rows, columns=["slowdown_pct", "runs_after", "series", "failed"])
    table = table.groupby(["slowdown_pct", "runs_after"]).sum()
    print(table.assign(failed_pct=100 * table["failed"] / table["series"]).round(1))


if __name__ == "__main__":
    main()
