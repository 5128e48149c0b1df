"""How large the change between two sides is, and how sure, on the best evidence that each series has."""

import numpy as np
import pandas as pd
from scipy.special import stdtr

from perfutils.results.columns import SERIES, group_ids
from perfutils.results.ids import MADE_ID
from perfutils.stats import ttest
from perfutils.stats.changepoints import find_change_points
from perfutils.stats.noise import residuals, typical_noise
from perfutils.stats.policy import SETTINGS
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.significance import critical_t
from perfutils.stats.tails import tail_p
from perfutils.stats.timer import ROUNDING, SD_PER_STEP, timer_steps

SIDES = ("baseline", "candidate")
MANY_SAMPLES = 20  # From this many, a run is expected to hold a few slow outliers.
MAD_EFFICIENCY = 0.37  # A median deviation is as precise as the standard deviation of this share of the runs.
RECENT_RUNS = 10  # The newest runs of a history, whose median is its present level.

_CARRIED = [*SERIES, "unit", "series", *SETTINGS]


def estimate_effects(runs: pd.DataFrame, rules: Rules = RULES) -> pd.DataFrame:
    """A row for each series that has values on both sides, with the evidence that `judge` weighs.

    `runs` has a row per run, with `series`, `value` and `role`: baseline, candidate, or history (oldest first).
    It may have `higher_is_better`, `timer_step`, `time` and `run` (which order the runs), and `samples`, `min`, `max`.

    - `baseline`, `candidate`: each side's geometric mean, with its `spikes` set to its slowest ordinary run. A series
      that holds a zero or a negative value has no logs, and gets plain means.
    - `change_pct`, `ci_low_pct`, `ci_high_pct`: the change and its 95% interval, positive when the value rose.
    - `winsorized_pct`: the size of the change without the slower side's slowest runs, which are no evidence of it.
    - `apart`: whether all of one side's samples lie beyond all of the other's.
    - `basis`: runs, where each side has `rules.min_runs`; else history, if that tells the noise; else threshold.
    - `p_value`: one-sided, in the direction of the change. A threshold has none, and no interval.
    - `baseline_runs`, `candidate_runs`, `sd` (the runs' spread, 0.01 for 1%), and `timer_step`.
    - The series' identity and the columns from `apply_policy`, where `runs` has them.
    """
    runs = _on_both_sides(runs)
    value, role = runs["value"], runs["role"]
    table = runs.groupby(level=0)[[name for name in _CARRIED if name in runs]].first()
    counts = [(role == side).groupby(level=0).sum() for side in SIDES]
    enough = np.minimum(counts[0], counts[1]) >= rules.min_runs

    # All that follows is on one scale, where the baseline is near 0, larger is worse, and 0.01 is about 1%.
    on_logs = value[role != "history"].groupby(level=0).min() > 0
    sign = 1 - 2 * table["higher_is_better"].astype(int)
    size = value[role == "baseline"].abs().groupby(level=0).median().replace(0, 1)
    ratio = value / size.reindex(runs.index)
    x = sign.reindex(runs.index) * ratio.mask(on_logs.reindex(runs.index), np.log(ratio.where(ratio > 0)))
    history = x[role == "history"].dropna()  # On logs, an earlier run that read zero tells nothing.
    known = ~enough & (history.groupby(level=0).size().reindex(table.index) >= rules.min_history)
    table["basis"] = np.select([enough, known], ["runs", "history"], "threshold")
    step = _timer_step(runs, len(table))
    rounding = (SD_PER_STEP * step / size) ** 2

    raw = [x[role == side] for side in SIDES]
    tested = [side[enough[side.index].to_numpy()] for side in raw]
    limit = ttest.spike_limit(tested, rules)
    # A spike counts in the mean as an ordinary slow run, and in the spread as one at the limit.
    (old, old_mean, old_spikes), (new, new_mean, new_spikes) = (_without_spikes(side, limit) for side in tested)
    before, after = old_mean.combine_first(_mean(raw[0])), new_mean.combine_first(_mean(raw[1]))
    after = after.mask((after - before).abs() <= 1e-3 * ROUNDING, before)
    worse = after > before
    p_worse, p_better = (ttest.p_slower(a, b, limit, rounding, rules) for a, b in ((old, new), (new, old)))
    firm = (_mean(ttest.winsorize(new)) - before).where(worse, _mean(ttest.winsorize(old)) - after)
    sd = np.sqrt((old.groupby(level=0).var() + new.groupby(level=0).var()) / 2)
    test = pd.DataFrame({"p": p_worse.where(worse, p_better), "margin": ttest.margin(old, new), "sd": sd})
    if known.any():
        scale = np.sqrt(1 / counts[0] + 1 / counts[1])
        sides = pd.DataFrame({"before": before, "after": after, "scale": scale, "rounding": rounding})
        test = test.combine_first(_test_on_history(sides[known], history, rules))
    test = test.reindex(table.index)

    def as_value(level: pd.Series) -> pd.Series:
        return size * (sign * level).mask(on_logs, np.exp((sign * level).where(on_logs)))

    def as_pct(shift: pd.Series) -> pd.Series:
        plain = (shift / before.abs()).mask(shift == 0, 0.0)
        return 100 * plain.mask(on_logs, np.expm1(shift.where(on_logs)))

    shift, toward = sign * (after - before), sign * np.where(worse, 1, -1)
    return table.assign(
        baseline=as_value(before),
        candidate=as_value(after),
        change_pct=as_pct(shift),
        ci_low_pct=as_pct(shift - test["margin"]),
        ci_high_pct=as_pct(shift + test["margin"]),
        winsorized_pct=as_pct(toward * firm.fillna(shift.abs()).clip(lower=0)).abs(),
        apart=_apart(runs),
        p_value=test["p"],
        baseline_runs=counts[0],
        candidate_runs=counts[1],
        spikes=(old_spikes + new_spikes).reindex(table.index, fill_value=0),
        sd=test["sd"],
        timer_step=step,
    )


def _on_both_sides(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that have values, indexed and sorted by the number of their series, and each side's in time order."""
    runs = runs[np.isfinite(runs["value"])]
    names = [runs["series"][(runs["role"] == side) & (runs["series"] != "")] for side in SIDES]
    runs = runs[runs["series"].isin(names[0][names[0].isin(names[1])])].reset_index(drop=True)
    defaults = {
        "higher_is_better": False,
        "samples": 1,
        "min": runs["value"],
        "max": runs["value"],
        "time": 0,
        "run": "",
    }
    runs = runs.assign(**{name: default for name, default in defaults.items() if name not in runs})
    label = runs["run"].astype(str)
    label = label.mask(label.str.fullmatch(MADE_ID), "")  # A hash tells no order, so those runs stay as they came.
    keys = pd.DataFrame({"time": runs["time"], "digits": label.str.len(), "run": label})[runs["role"] != "history"]
    runs = runs.set_index(group_ids(runs, ["series"]))
    order = np.concatenate(
        [keys.sort_values(list(keys), kind="stable").index, np.flatnonzero(runs["role"] == "history")]
    )
    return runs.take(order).sort_index(kind="stable")


def _without_spikes(side: pd.Series, limit: pd.Series) -> tuple[pd.Series, pd.Series, pd.Series]:
    """The runs cut off at the limit, and each series' mean and number of spikes."""
    ordinary = ttest.winsorize(side)
    most = ordinary + limit.reindex(side.index)
    return np.minimum(side, most), _mean(side.mask(side > most, ordinary)), (side > most).groupby(level=0).sum()


def _mean(side: pd.Series) -> pd.Series:
    return side.groupby(level=0).mean()


def _timer_step(runs: pd.DataFrame, size: int) -> pd.Series:
    """The stated step, else the one that the samples show. A median may fall between two steps."""
    if "timer_step" in runs:
        return runs["timer_step"].groupby(level=0).max()
    ends = runs.loc[runs["role"] != "history", ["min", "max"]]
    return pd.Series(timer_steps(ends.to_numpy().ravel(), ends.index.repeat(2), size))


def _test_on_history(sides: pd.DataFrame, history: pd.Series, rules: Rules) -> pd.DataFrame:
    """A change must stand out from the series' usual noise and, since one run may be a spike, from its spikes too."""
    past, rows = [], []
    by_series = history.groupby(level=0)
    for number in sides.index:
        values = by_series.get_group(number).to_numpy()
        cuts = find_change_points(np.exp(values))
        past.append(residuals(values, cuts))
        level = np.median(values[max([0, *cuts]) :][-RECENT_RUNS:])
        rows.append(
            (typical_noise(np.exp(values), cuts), level, max(MAD_EFFICIENCY * (len(values) - 2 * len(cuts)), 2))
        )
    noise, level, df = np.array(rows).T
    sd = np.fmax(noise, np.sqrt(sides["rounding"]))
    shift, error = sides["after"] - sides["before"], sd * sides["scale"]
    # The history's level is the better reference, unless the baseline has left it.
    reference = np.clip(level, sides["before"] - 3 * sd, sides["before"] + 3 * sd)
    excess = (sides["after"] - reference).to_numpy()
    worse, better = (tail_p(way * excess, [way * left for left in past], sd.to_numpy(), rules) for way in (1, -1))
    usual = stdtr(df, -(shift.abs() / error).fillna(0))
    p = np.maximum(usual, np.where(shift > 0, worse, better))
    return pd.DataFrame({"p": p, "margin": critical_t(df) * error, "sd": sd})


def _apart(runs: pd.DataFrame) -> pd.Series:
    """Among many samples a few are always slow, so there the slow tail counts only up to three times the fast one."""
    below, above = runs["value"] - runs["min"], runs["max"] - runs["value"]
    many, rate = runs["samples"] >= MANY_SAMPLES, runs["higher_is_better"].astype(bool)
    low = runs["value"] - below.mask(many & rate, np.minimum(below, 3 * above))
    high = runs["value"] + above.mask(many & ~rate, np.minimum(above, 3 * below))
    old, new = (runs["role"] == side for side in SIDES)
    rose = low[new].groupby(level=0).min() > high[old].groupby(level=0).max()
    return rose | (high[new].groupby(level=0).max() < low[old].groupby(level=0).min())
