"""Small results tables for the stability and comparison tests."""

import itertools

import numpy as np
import pandas as pd

from perfutils.results import results_table

START = pd.Timestamp("2025-01-01", tz="UTC")
_ids = itertools.count()


def series(values, job=None, **columns):
    """A run per value, an hour apart. A list is a run with several samples, and a text is a run that failed.

    Series with the same `job` share their runs.
    """
    rows, job = [], job or next(_ids)
    for hour, run in enumerate(values):
        base = {"benchmark": "net", "metric": "latency", "unit": "ms", "run": f"{job}-{hour}"}
        base |= {"time": START + pd.Timedelta(hours=hour)} | columns
        if isinstance(run, str):
            rows.append(base | {"metric": "", "unit": "", "error": run})
        else:
            rows += [base | {"value": value} for value in np.ravel(run)]
    return results_table(rows)


def together(*tables):
    return pd.concat(tables, ignore_index=True)


def many(matrix, prefix="r", **columns):
    """A benchmark per row of `matrix` and a run per column."""
    rows, runs = np.indices(matrix.shape).reshape(2, -1)
    frame = pd.DataFrame({"benchmark": np.char.add("b", rows.astype(str)), "value": matrix.ravel()})
    frame = frame.assign(metric="latency", unit="ms", run=np.char.add(prefix, runs.astype(str)), **columns)
    return results_table(frame.assign(time=START + pd.to_timedelta(runs, "h")))


def noisy(rng, shape, sd=0.02, level=100):
    return level * np.exp(rng.normal(0, sd, shape))
