"""Made-up histories, and the regressions notebook's analysis of them."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from perfutils import stats
from perfutils.results import results_table, runs_table

NOISES = ("gaussian", "lognormal", "spiky", "bimodal", "correlated")
START = pd.Timestamp("2025-01-01", tz="UTC")


def levels(*stretches, sd=0.01, seed=0):
    """Noisy values for each pair of a length and a level."""
    lengths, heights = zip(*stretches, strict=True)
    return np.repeat(heights, lengths) * (1 + sd * np.random.default_rng(seed).standard_normal(sum(lengths)))


def noise(kind, rng, shape):
    """A series with no change in each row, at 100 with a sigma of 3."""
    e = rng.standard_normal(shape)
    if kind == "lognormal":
        e = np.expm1(e)
    elif kind == "spiky":
        e += (rng.random(shape) < 0.03) * rng.uniform(5, 20, shape)
    elif kind == "bimodal":
        e += 6 * (rng.random(shape) < 0.3)
    elif kind == "correlated":
        for i in range(1, shape[1]):
            e[:, i] = 0.5 * e[:, i - 1] + 0.75**0.5 * e[:, i]
    return 100 + 3 * e


def rows(values, benchmark="net", reruns=1, **columns):
    """A run per value, an hour apart, with `reruns` to each of the commits c0, c1... A text is a run that failed."""
    hours = np.arange(len(values))
    frame = pd.DataFrame({"run": [f"r{hour}" for hour in hours], "commit": [f"c{hour // reruns}" for hour in hours]})
    frame["value"] = [np.nan if isinstance(value, str) else value for value in values]
    frame["error"] = [value if isinstance(value, str) else "" for value in values]
    defaults = {"benchmark": benchmark, "metric": "latency", "unit": "ms", "time": START + pd.to_timedelta(hours, "h")}
    frame = frame.assign(**defaults | columns)
    frame.loc[frame["error"] != "", ["metric", "unit"]] = ""
    return frame


def operator(op, values, **columns):
    return rows(values, metric="op_time", tags=f'{{"op": "{op}"}}', **columns)


def table(*frames):
    return results_table(pd.concat(frames, ignore_index=True))


def analyse(*frames, metric=None, higher_is_better=None, min_change_pct=2.0, **gate):
    runs = runs_table(table(*frames), split_lone=True)
    history = stats.fit_levels(stats.order_history(runs, metric, higher_is_better), min_change_pct)
    found = judge(history, min_change_pct, **gate)
    found.runs, found.causes = runs, stats.list_causes(found.changes, history, runs)
    found.unconfirmed = stats.list_unconfirmed(history, min_change_pct)
    return found


def judge(history, min_change_pct=2.0, **gate):
    series = stats.list_series(history)
    moved = stats.list_changes(history, min_change_pct), stats.list_drifts(history, min_change_pct)
    changes, drifts, outages = alerts = stats.judge_alerts(series, *moved, stats.list_outages(history), **gate)
    passed = not any((frame["gate"] == "fail").any() for frame in alerts)
    return SimpleNamespace(
        history=history, series=series, changes=changes, drifts=drifts, outages=outages, passed=passed
    )
