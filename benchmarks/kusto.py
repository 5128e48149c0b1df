"""What a report fetches from Kusto when the cluster reduces the samples, against fetching them all.

The cluster is the tests' stand-in on loopback (.ci/tools.d/kusto.sh installs it), so times would say nothing about
the real service. Rows and bytes do.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from perfutils import open_store
from perfutils.results import runs_table

RUNS = SAMPLES = 1000


def main() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    os.environ["no_proxy"] = "*"
    from tests.services.kusto_rig import Cluster

    cluster = Cluster()
    store = open_store(cluster.location)
    values = np.random.default_rng(0).lognormal(2, 1, RUNS * SAMPLES)
    runs = np.repeat([f"job-{number}" for number in range(RUNS)], SAMPLES)
    store.add(pd.DataFrame({"benchmark": "mv3", "metric": "latency", "unit": "ms", "run": runs, "value": values}))

    tables, sizes = [], []
    for name, fetch in (("store.runs()", store.runs), ("runs_table(store.read())", lambda: runs_table(store.read()))):
        cluster.rows_sent = cluster.bytes_sent = 0
        cluster.requests.clear()
        tables.append(fetch())
        sizes.append(cluster.bytes_sent)
        print(f"{name:26}{cluster.rows_sent:>10,} rows{sizes[-1] / 1e6:>8.2f} MB{len(cluster.requests):>4} requests")
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    print(f"{RUNS:,} runs of {SAMPLES:,} samples: the same table from {sizes[1] / sizes[0]:.0f} times fewer bytes")
    cluster.close()


if __name__ == "__main__":
    main()
