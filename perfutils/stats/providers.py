"""Which execution provider is fastest for each model, how sure that is, and what it costs."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from perfutils.errors import InputError, suggest
from perfutils.notes import note, warn
from perfutils.results import IDENTITY, select_metric, series_labels
from perfutils.results.columns import group_ids
from perfutils.results.operators import operator_times, without_operators
from perfutils.results.order import of_newest_commit
from perfutils.results.tags import decode_tags
from perfutils.stats.effects import SIDES, estimate_effects
from perfutils.stats.rules import RULES, Rules
from perfutils.stats.verdicts import judge

Row = dict[str, Any]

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
_CONTEXT = {  # A column, and its key in a run's context.
    "runtime": "onnxruntime",
    "size_mib": "model_size_mib",
    "model_file": "model_sha256",
    **{name: name for name in ("reference", "precision", "expected_from", "error_budget_pct")},
}
_COLUMNS = [
    *("benchmark", "backend", "status", "mean_ms", "p50_ms", "p90_ms", "p99_ms", "gain_pct", "gain_low_pct"),
    *("gain_high_pct", "verdict", "best", "inferences_to_repay", "inferences_to_repay_cold", "baseline"),
    *("runs", "failed_runs", "samples", *_FACTS, "error", "model", *CASE[1:]),
    *("commit", "runtime", "profile", "statistic", "latency_ms"),
    *(
        "contest",
        "option",
        "reference",
        "accuracy",
        "error_budget_pct",
        "frontier",
        "size_mib",
        "model_file",
        "precision",
    ),
]


def compare_providers(
    results: pd.DataFrame,
    baseline: str | None = None,
    statistic: str = "mean",
    metric: str | None = None,
    tolerance_pct: float = 2.0,
    *,
    rules: Rules | None = None,
    max_error_pct: float | None = None,
) -> pd.DataFrame:
    """A row for each model and provider of a results table. Of a history, only each pair's newest commit counts.

    - `status`: Pass, Fail, or Flaky when only some runs failed. `model` names the benchmark with its settings.
    - `latency_ms` is the `statistic` (mean, p50, p90 or p99) of all samples, by which providers are compared.
    - `gain_pct` is 100 (baseline - provider) / baseline. Its 95% interval comes from the spread between runs.
      The baseline is by default the CPU provider.
    - `verdict` on that gain: faster, slower, equivalent or inconclusive, by the rule of `judge`. `rules`, if given,
      has the tolerance.
    - `contest` names the rows that compete, and `option` each of them: a model's providers or, where `bench` had a
      `reference`, all its variants on all providers. `baseline` is then the reference on the baseline provider.
    - `accuracy`: reference, within budget, over budget, or not checked where a model was compared only with itself.
      The budget is `max_error_pct`, by default the validation's tolerance for the precision.
    - `best`: "best" for a contest's clear winner, and "tie" for the fastest and those not shown to be slower. Nothing
      over its budget is either. `frontier` is True where no other option is both faster and more accurate.
    - `inferences_to_repay`: after how many inferences a faster provider has made up for a slower first session and
      first inference. `inferences_to_repay_cold` is the same with the provider's caches empty.
    """
    if statistic not in ("mean", *PERCENTILES):
        raise InputError(f"the statistic is mean, p50, p90 or p99, not {statistic!r}.")
    results = _newest(without_operators(results).reset_index(drop=True))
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
    table = _with_accuracy(_with_contests(table), max_error_pct)

    runs, models = _by_run(results, timed, table, statistic), defaultdict(list)
    for row in table.reset_index().to_dict("records"):
        models[row["contest"]].append(row | {"verdict": "", "best": ""})
    for rows in models.values():
        rows.sort(key=lambda row: np.nan_to_num(row["latency_ms"], nan=np.inf))
    contests = [timed for rows in models.values() if (timed := [row for row in rows if row["samples"]])]
    tests = _tests(contests, runs, rules or replace(RULES, tolerance_pct=tolerance_pct))
    for rows in contests:
        _judge(rows, tests)
    return pd.DataFrame([row for rows in models.values() for row in rows], columns=_COLUMNS)


def provider_operators(results: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """For the pairs of `compare_providers`, each operator's median `ms` in one inference, and its `pct` of them all."""
    times = table[[*IDENTITY, "commit", "model", "profile"]].merge(operator_times(results), on=[*IDENTITY, "commit"])
    ops = times.groupby(["model", "backend", "op", "profile"], sort=False)["value"].median().reset_index(name="ms")
    pairs = ops.groupby(["model", "backend"], sort=False)
    ops = ops.assign(pct=100 * ops["ms"] / pairs["ms"].transform("sum"), pair=pairs.ngroup())
    ops = ops.sort_values(["pair", "ms"], ascending=[True, False], ignore_index=True)
    return ops[["model", "backend", "op", "ms", "pct", "profile"]]


def as_options(table: pd.DataFrame) -> pd.DataFrame:
    """The table of `compare_providers` with each contest as its `model`, and each option as its `backend`."""
    return table.assign(model=table["contest"], backend=table["option"])


def _with_contests(table: pd.DataFrame) -> pd.DataFrame:
    variants = table["reference"] != ""
    cases = table[CASE].assign(benchmark=table["reference"].where(variants, table["benchmark"]))
    return table.assign(
        contest=series_labels(cases.assign(device=table["device"] if table["device"].nunique() > 1 else "")),
        option=table["backend"].mask(variants, table["benchmark"] + " on " + table["backend"]),
        baseline=table["baseline"].mask(variants, table["reference"] + " on " + table["baseline"]),
    )


def _with_accuracy(table: pd.DataFrame, max_error_pct: float | None) -> pd.DataFrame:
    if max_error_pct is not None:
        if not max_error_pct >= 0:
            raise InputError("--max-error-pct must be 0 or more.")
        table = table.assign(error_budget_pct=max_error_pct)
    alone = (table["reference"] == "") & (table["expected_from"] != "test data")
    trivial = alone & (table["max_output_error"] == 0)  # The outputs were compared with themselves.
    error = table["output_error_pct"].mask(trivial)
    unchecked = error.isna() | (alone & ~table["precision"].isin(["fp32", ""]))
    kinds = {
        "over budget": error > table["error_budget_pct"],
        "not checked": unchecked,
        "reference": (table["reference"] == table["benchmark"]) & (error == 0),
    }
    table = table.assign(output_error_pct=error, max_output_error=table["max_output_error"].mask(trivial))
    known = table[~unchecked & table["latency_ms"].notna()].sort_values(["latency_ms", "output_error_pct"])
    least = known.groupby("contest")["output_error_pct"].transform(lambda errors: errors.cummin().shift())
    frontier = table.index.isin(known.index[~(known["output_error_pct"] >= least)])
    return table.assign(accuracy=np.select(list(kinds.values()), list(kinds), "within budget"), frontier=frontier)


def _newest(results: pd.DataFrame) -> pd.DataFrame:
    if results["commit"].nunique() < 2:
        return results
    keep = of_newest_commit(results, IDENTITY)
    if not keep.all():
        note("The results hold several commits. For each model and provider, only the newest counts.")
    return results[keep]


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
    said = pd.DataFrame(contexts, table.index).reindex(columns=list(_CONTEXT.values())).set_axis(list(_CONTEXT), axis=1)
    table = table.join(said.astype(object).fillna("").astype(str))
    for column in ("size_mib", "error_budget_pct"):
        table[column] = pd.to_numeric(table[column], errors="coerce")
    table["profile"] = [  # It lies in the bench folder that the results were read from.
        str(PurePath(source, context["profile"])) if source and samples and "profile" in context else ""
        for source, samples, context in zip(last["source"], table["samples"], contexts, strict=True)
    ]
    return table


def _values(results: pd.DataFrame, metric: str) -> Any:
    return results.loc[results["metric"] == metric, ["pair", "value"]].groupby("pair")["value"]


def _by_run(results: pd.DataFrame, timed: pd.DataFrame, table: pd.DataFrame, statistic: str) -> pd.DataFrame:
    """A row for each `pair` and `run`, with the statistic as its `value`."""
    calls = timed.groupby(["pair", "run"])
    runs = calls.agg(value=("value", "mean"), min=("value", "min"), max=("value", "max"), time=("time", "min"))
    runs["samples"] = calls.size()
    if statistic == "mean":
        return runs.reset_index()
    runs = runs.assign(value=calls["value"].quantile(PERCENTILES[statistic] / 100)).reset_index()
    stated = results.loc[results["metric"] == f"latency_{statistic}", ["pair", "run", "time", "value"]]
    stated = stated.assign(min=stated["value"], max=stated["value"], samples=1)
    return pd.concat([runs[runs["pair"].map(table["sampled"])], stated[~stated["pair"].map(table["sampled"])]])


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


def _leading(rows: list[Row]) -> tuple[Row | None, Row | None]:
    """One model's baseline, and its fastest option that may ship. `rows` are in order of latency."""
    base = next((row for row in rows if row["option"] == row["baseline"]), None)
    return base, next(filter(_may_ship, rows), None)


def _may_ship(row: Row) -> bool:
    return row["status"] == "Pass" and row["accuracy"] != "over budget"


def _tests(contests: list[list[Row]], runs: pd.DataFrame, rules: Rules) -> dict[str, Any]:
    """Each provider's test against its model's baseline and fastest, by their two numbers. Each model is a family."""
    sides = [
        (f"{a['pair']} {b['pair']}", a["contest"], role, row["pair"])
        for rows in contests
        for a, b in combinations(rows, 2)
        if any(leader is a or leader is b for leader in _leading(rows))
        for role, row in zip(SIDES, (a, b), strict=True)
    ]
    paired = pd.DataFrame(sides, columns=["series", "family", "role", "pair"]).merge(runs)
    return {test.series: test for test in judge(estimate_effects(paired, rules), rules).itertuples()} if sides else {}


@np.errstate(all="ignore")
def _judge(rows: list[Row], tests: dict[str, Any]) -> None:
    """Add to the row of each timed provider of one model how it compares with the baseline, and with the fastest."""

    def versus(one: Row, other: Row) -> Row:
        test = tests.get(f"{one['pair']} {other['pair']}") or tests[f"{other['pair']} {one['pair']}"]
        ratio = np.float64(one["latency_ms"]) / other["latency_ms"]
        reach = np.sqrt((100 + test.ci_high_pct) / (100 + test.ci_low_pct))
        ratios = {"gain_pct": ratio, "gain_low_pct": ratio * reach, "gain_high_pct": ratio / reach}
        gains = {name: 100 * (1 - value) for name, value in ratios.items() if np.isfinite(value)}
        # The test has the faster first. A few wild calls can pull the pooled figure past the typical run's.
        words = {"regressed": "slower" if ratio > 1 else "faster", "equivalent": "equivalent"}
        return gains | {"verdict": words.get(test.verdict, "inconclusive")}

    base, fastest = _leading(rows)
    if base is not None:
        for row in rows:
            row |= {"verdict": "baseline", "gain_pct": 0.0} if row is base else versus(row, base)
            if row["verdict"] == "faster":
                row["inferences_to_repay"] = _repaid(row, base, *SESSIONS)
                row["inferences_to_repay_cold"] = _repaid(row, base, "cold_session_ms")
    if fastest is not None:
        passed = list(filter(_may_ship, rows))
        leaders = [row for row in passed if row is fastest or versus(row, fastest)["verdict"] != "slower"]
        for row in leaders:
            row["best"] = "tie" if len(leaders) > 1 else "best"


def _repaid(own: Row, base: Row, *sessions: str) -> float:
    """Like is compared with like: the first of the kinds of session that both sides have."""
    saving = base["mean_ms"] - own["mean_ms"]
    extras = [own[name] - base[name] for name in sessions if not np.isnan(own[name] - base[name])]
    if not extras or saving <= 0:
        return np.nan
    slow_first_call = np.nan_to_num(own["first_inference_ms"] - base["first_inference_ms"] + saving)
    return float(max(0, np.ceil((extras[0] + slow_first_call) / saving)))
