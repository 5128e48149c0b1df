"""Which execution provider is fastest for each model, how sure that is, and what it costs."""

from collections import defaultdict
from itertools import combinations
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note, warn
from perfutils.results import IDENTITY, select_metric, series_labels
from perfutils.results.columns import group_ids
from perfutils.results.metrics import OPERATOR_METRIC
from perfutils.results.tags import decode_tags, encode_tags
from perfutils.stats.compare.verdicts import THRESHOLD_PCT
from perfutils.stats.intervals import MIN_RUNS, TOLERANCE_PCT, exceeds, judge, welch

CASE = [name for name in IDENTITY if name != "backend"]  # One model, with its settings, on one machine.
PERCENTILES = {"p50": 50, "p90": 90, "p99": 99}
SESSIONS = ("first_session_ms", "session_ms", "cold_session_ms")  # The nearest first to what a new process pays.

_FACTS = {  # A column, the metric that it comes from, and how that metric's runs are reduced.
    "cold_session_ms": ("cold_session_creation", "median"),
    "first_session_ms": ("first_session_creation", "median"),
    "session_ms": ("session_creation", "median"),
    "first_inference_ms": ("first_inference", "median"),
    "peak_memory_mib": ("peak_memory", "max"),
    "peak_gpu_memory_mib": ("peak_gpu_memory", "max"),
    "node_share_pct": ("provider_node_share", "median"),
    "time_share_pct": ("provider_time_share", "median"),
    "max_output_error": ("max_output_error", "max"),
    "output_error_pct": ("relative_output_error", "max"),
}
_COLUMNS = [
    *("benchmark", "backend", "status", "mean_ms", "p50_ms", "p90_ms", "p99_ms", "gain_pct", "gain_low_pct"),
    *("gain_high_pct", "verdict", "best", "inferences_to_repay", "inferences_to_repay_cold", "baseline"),
    *("runs", "failed_runs", "samples", *_FACTS, "error", "model", *CASE[1:]),
    *("commit", "runtime", "profile", "statistic", "latency_ms"),
]


def compare_providers(
    results: pd.DataFrame,
    baseline: str | None = None,
    statistic: str = "mean",
    metric: str | None = None,
    tolerance_pct: float = TOLERANCE_PCT,
) -> pd.DataFrame:
    """A row for each model and provider of a results table. Of a history, only each pair's newest commit counts.

    - `status`: Pass, Fail, or Flaky when only some runs failed. `model` names the benchmark with its settings.
    - `latency_ms` is the `statistic` (mean, p50, p90 or p99) of all samples, by which providers are compared.
    - `gain_pct` is 100 (baseline - provider) / baseline. Its 95% interval comes from the spread between runs.
      The baseline is by default the CPU provider.
    - `verdict` on that gain: faster, slower, equivalent or inconclusive. With under 3 runs a side, a
      difference must pass 10%.
    - `best`: "best" for a model's clear winner, and "tie" for the fastest and those not shown to be slower.
    - `inferences_to_repay`: after how many inferences a faster provider has made up for a slower first session and
      first inference. `inferences_to_repay_cold` is the same with the provider's caches empty.
    """
    if statistic not in ("mean", *PERCENTILES):
        raise InputError(f"the statistic is mean, p50, p90 or p99, not {statistic!r}.")
    results = _newest(results[results["metric"] != OPERATOR_METRIC].reset_index(drop=True))
    if results.empty:
        raise InputError("no results are left to compare. Check the source and the filters.")
    results = results.assign(pair=group_ids(results, IDENTITY))
    timed = _latencies(results, metric)
    table = _summarize(results, timed)
    table["model"] = series_labels(table[CASE].assign(device=table["device"] if table["device"].nunique() > 1 else ""))
    table["statistic"], table["latency_ms"] = statistic, table[f"{statistic}_ms"]
    if len(lacking := table[table["mean_ms"].notna() & table["latency_ms"].isna()]):
        first = lacking.iloc[0]
        raise InputError(f"{first['model']} on {first['backend']} has no samples and no {statistic}. Use the mean.")
    table["baseline"] = _choose_baseline(table, baseline)

    runs, models = _by_run(results, timed, table, statistic), defaultdict(list)
    for row in table.reset_index().to_dict("records"):
        models[row["model"]].append(row | {"verdict": "", "best": ""})
    for rows in models.values():
        rows.sort(key=lambda row: np.nan_to_num(row["latency_ms"], nan=np.inf))
        if rivals := [row for row in rows if row["samples"]]:
            _judge(rivals, [runs[row["pair"]] for row in rivals], tolerance_pct)
    return pd.DataFrame([row for rows in models.values() for row in rows], columns=_COLUMNS)


def provider_operators(results: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """For the pairs of `compare_providers`, each operator's median `ms` in one inference, and its `pct` of them all."""
    times = results[(results["metric"] == OPERATOR_METRIC) & results["value"].notna()]
    tags = {text: decode_tags(text) for text in times["tags"].unique()}
    times = times.assign(
        op=times["tags"].map({text: one.get("op", "") for text, one in tags.items()}).astype("str"),
        tags=times["tags"].map({text: encode_tags(one | {"op": ""}) for text, one in tags.items()}).astype("str"),
    )
    times = table[[*IDENTITY, "commit", "model", "profile"]].merge(times, on=[*IDENTITY, "commit"])
    ops = times.groupby(["model", "backend", "op", "profile"], sort=False)["value"].median().reset_index(name="ms")
    pairs = ops.groupby(["model", "backend"], sort=False)
    ops = ops.assign(pct=100 * ops["ms"] / pairs["ms"].transform("sum"), pair=pairs.ngroup())
    ops = ops.sort_values(["pair", "ms"], ascending=[True, False], ignore_index=True)
    return ops[["model", "backend", "op", "ms", "pct", "profile"]]


def _newest(results: pd.DataFrame) -> pd.DataFrame:
    if results["commit"].nunique() < 2:
        return results
    ordered = results.loc[results["commit_time"].fillna(results["time"]).sort_values(kind="stable").index]
    keep = ordered["commit"] == ordered.groupby(IDENTITY)["commit"].transform("last")
    if not keep.all():
        note("The results hold several commits. For each model and provider, only the newest counts.")
    return results[keep.reindex(results.index)]


def _latencies(results: pd.DataFrame, metric: str | None) -> pd.DataFrame:
    others = [name for name, _ in _FACTS.values()]  # A pair that was only validated has these, and no latency.
    timed = select_metric(results if metric else results[~results["metric"].isin(others)], metric)
    if endless := np.isinf(timed["value"]).sum():
        warn(f"Left out the times that are infinite: {endless:,}.")
    timed = timed[np.isfinite(timed["value"])]
    if len(other := timed[timed["unit"] != "ms"]):
        choices = ", ".join(sorted(results.loc[results["unit"] == "ms", "metric"].unique())) or "none"
        raise InputError(f"{other['metric'].iloc[0]} is not a time. Name one with --metric. These have: {choices}.")
    return timed


def _summarize(results: pd.DataFrame, timed: pd.DataFrame) -> pd.DataFrame:
    """Each pair's figures, indexed by its number."""
    last = results.drop_duplicates("pair", keep="last").set_index("pair").sort_index()
    calls, failures = timed.groupby("pair"), results[results["error"] != ""].groupby("pair")
    table = last[[*IDENTITY, "commit"]].assign(mean_ms=calls["value"].mean())
    counts = {"samples": calls.size(), "runs": calls["run"].nunique(), "failed_runs": failures["run"].nunique()}
    for column, found in counts.items():
        table[column] = found.reindex(table.index, fill_value=0)
    table["status"] = np.select([table["failed_runs"] == 0, table["samples"] == 0], ["Pass", "Fail"], "Flaky")
    table["error"] = failures["error"].last().reindex(table.index, fill_value="")
    for column, (name, how) in _FACTS.items():
        table[column] = _values(results, name).agg(how)
    # One value for a run is a tool's own average. Percentiles of averages would pass for those of calls.
    table["sampled"] = (table["samples"] > table["runs"]) | table["first_inference_ms"].notna()
    for name, level in PERCENTILES.items():
        own, reported = calls["value"].quantile(level / 100), _values(results, f"latency_{name}").median()
        table[f"{name}_ms"] = own.reindex(table.index).where(table["sampled"], reported)
    contexts = [decode_tags(text) for text in last["context"]]
    table["runtime"] = [context.get("onnxruntime", "") for context in contexts]
    table["profile"] = [  # It lies in the bench folder that the results were read from.
        str(PurePath(source, context["profile"])) if source and samples and "profile" in context else ""
        for source, samples, context in zip(last["source"], table["samples"], contexts, strict=True)
    ]
    return table


def _values(results: pd.DataFrame, metric: str) -> Any:
    return results.loc[results["metric"] == metric, ["pair", "value"]].groupby("pair")["value"]


def _by_run(results: pd.DataFrame, timed: pd.DataFrame, table: pd.DataFrame, statistic: str) -> dict[Any, pd.Series]:
    """For each pair, the statistic of every run."""
    calls = timed.groupby(["pair", "run"])["value"]
    if statistic == "mean":
        return dict(iter(calls.mean().groupby("pair")))
    own = calls.quantile(PERCENTILES[statistic] / 100).groupby("pair")
    reported = dict(iter(_values(results, f"latency_{statistic}")))
    return reported | {pair: runs for pair, runs in own if table["sampled"][pair]}


def _choose_baseline(table: pd.DataFrame, wanted: str | None) -> str:
    def plain(name: str) -> str:
        name = name.lower().removesuffix("executionprovider")
        return name[4:-4] if name.startswith("ort-") and name.endswith("fp32") else name

    backends = table.groupby("backend", sort=False)["latency_ms"].count().sort_values(ascending=False, kind="stable")
    names = list(backends.index)
    if wanted in names:
        return str(wanted)
    if alike := [name for name in names if plain(name) == plain(wanted or "cpu") and (wanted or backends[name])]:
        return alike[0]
    if wanted:
        raise InputError(
            f"--baseline {wanted} is not in the results.{suggest(wanted, names)} They have {', '.join(names)}."
        )
    return next((name for name in names if "cpu" in name.lower() and backends[name]), names[0])


@np.errstate(all="ignore")
def _judge(rows: list[dict[str, Any]], runs: list[pd.Series], tolerance_pct: float) -> None:
    """Add to the row of each timed provider of one model how it compares with the baseline, and with the fastest."""
    latency, places = np.array([row["latency_ms"] for row in rows]), range(len(rows))
    base = next((place for place in places if rows[place]["backend"] == rows[place]["baseline"]), None)
    passed = [place for place in places if rows[place]["status"] == "Pass"]
    fastest = min(passed, key=latency.__getitem__, default=None)
    rivals = [pair for pair in combinations(places, 2) if base in pair or fastest in pair]
    judged = judge(welch([runs[a] for a, _ in rivals], [runs[b] for _, b in rivals]), tolerance_pct=tolerance_pct)
    tests = dict(zip(rivals, judged.itertuples(), strict=True))

    def versus(one: int, other: int) -> dict[str, Any]:
        test, ratio = tests[min(one, other), max(one, other)], latency[one] / latency[other]
        if min(test.baseline_runs, test.candidate_runs) >= MIN_RUNS:
            # A few wild calls can pull the pooled figure to the other side of the typical run.
            agree = ((test.change_pct > 0) == (one > other)) == (ratio > 1)
            differs, same = test.verdict in ("regressed", "improved") and agree, test.verdict == "equivalent"
        else:
            large = exceeds(100 * (max(ratio, 1 / ratio) - 1), max(THRESHOLD_PCT, tolerance_pct))
            differs, same = large and exceeds(latency[one] - latency[other], test.step), False
        reach = np.sqrt((100 + test.ci_high_pct) / (100 + test.ci_low_pct))
        ratios = {"gain_pct": ratio, "gain_low_pct": ratio * reach, "gain_high_pct": ratio / reach}
        gains = {name: 100 * (1 - value) for name, value in ratios.items() if np.isfinite(value)}
        word = "slower" if ratio > 1 else "faster"
        return gains | {"verdict": word if differs else "equivalent" if same else "inconclusive"}

    if base is not None:
        for place, row in enumerate(rows):
            row |= {"verdict": "baseline", "gain_pct": 0.0} if place == base else versus(place, base)
            if row["verdict"] == "faster":
                row["inferences_to_repay"] = _repaid(row, rows[base], *SESSIONS)
                row["inferences_to_repay_cold"] = _repaid(row, rows[base], "cold_session_ms")
    if fastest is not None:
        leaders = [place for place in passed if place == fastest or versus(place, fastest)["verdict"] != "slower"]
        for place in leaders:
            rows[place]["best"] = "tie" if len(leaders) > 1 else "best"


def _repaid(own: dict[str, Any], base: dict[str, Any], *sessions: str) -> float:
    """Like is compared with like: the first of the kinds of session that both sides have."""
    saving = base["mean_ms"] - own["mean_ms"]
    extras = [own[name] - base[name] for name in sessions if not np.isnan(own[name] - base[name])]
    if not extras or saving <= 0:
        return np.nan
    slow_first_call = np.nan_to_num(own["first_inference_ms"] - base["first_inference_ms"] + saving)
    return float(max(0, np.ceil((extras[0] + slow_first_call) / saving)))
