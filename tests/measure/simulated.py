"""A stand-in for a measuring session, whose timings are drawn and not measured."""

import numpy as np
import pandas as pd

from perfutils.measure.checkouts import Revision
from perfutils.results import results_table

_RUN = results_table([{"benchmark": "b", "metric": "latency", "unit": "ms", "value": 1.0}])


class Simulated:
    """`levels` has each commit's true time, or None if it does not build. The machine's speed wanders by `drift`."""

    def __init__(self, levels, seed, noise=0.03, drift=0.0, most_runs=2000):
        self.levels, self.noise, self.drift, self.most_runs = levels, noise, drift, most_runs
        self.commits = [Revision(f"{at:040x}") for at in range(len(levels))]
        self.rng, self.speed, self.runs = np.random.default_rng(seed), 0.0, 0

    @property
    def out_of_time(self):
        return self.runs >= self.most_runs

    def run_round(self, stage, number, revisions):
        sides, values = np.roll(np.arange(len(revisions)), 1 - number), []
        for side in sides:
            self.runs += 1
            self.speed += self.drift * self.rng.standard_normal()
            level = self.levels[int(revisions[side].commit, 16)] or np.nan
            values.append(level * np.exp(self.speed + self.noise * self.rng.standard_normal()))
        broken = np.isnan(values)
        return _RUN.iloc[[0] * len(sides)].assign(
            value=values,
            side=sides,
            broken=broken,
            error=np.where(broken, "it does not build", ""),
            run=f"{stage}-{number}",
            commit=[revisions[side].commit for side in sides],
            time=pd.Timestamp(self.runs, unit="s", tz="UTC"),
        )

    def keep(self, revisions):
        pass

    def say(self, text):
        pass
