"""MLPerf LoadGen's `mlperf_log_summary.txt`."""

import re

from perfutils.formats import logs
from perfutils.formats.base import File, Run

TITLE = "MLPerf LoadGen summary"

_TITLE = "MLPerf Results Summary"
_TIMES = {
    "latency": "(?:query )?latency",
    "time_to_first_token": "first token latency",
    "time_per_output_token": "time (?:to|per) output token",
}
_STATISTICS = {"": "mean", "_min": "min", "_max": "max", "_p999": r"99\.90?(?:th)? percentile"}
_STATISTICS |= {f"_p{n}": rf"{n}(?:\.0+)?(?:th)? percentile" for n in (50, 90, 95, 97, 99)}
_RULES = {
    **{
        metric + suffix: (rf"(?i)(?<![\d.]){statistic} {words} \(ns\) *: *#", "ns")
        for metric, words in _TIMES.items()
        for suffix, statistic in _STATISTICS.items()
    },
    "throughput": (r"(?:Completed s|S)amples per second *: *#", "samples/s"),
    "queries_per_sec": (r"QPS w/o loadgen overhead *: *#", "queries/s"),
    "token_per_sec": (r"(?:Completed t|T)okens per second *: *#", "tokens/s"),
}


def read(file: File) -> list[Run] | None:
    text = logs.log_text(file, _TITLE)
    return logs.finished(file, [_run(section) for section in logs.sections(text, _TITLE)], text, _TITLE)


def _run(text: str) -> Run:
    scenario = logs.find(r"Scenario *: *(.+)", text).replace(" ", "")
    run = Run(tags={"scenario": scenario}, context={"sut": logs.find(r"SUT name *: *(.*)", text)})
    # Only a server's target is the load. Elsewhere it is a hint of how many queries to prepare.
    if scenario == "Server":
        run.tags["target_qps"] = logs.find(r"target_qps *: *(\S+)", text)
    if re.search(r"Result is *: *INVALID", text):
        unmet = [name.strip() for name in re.findall(r"(?i)([a-z ]{1,40}) satisfied *: *no", text)]
        run.fail("The result is INVALID." + f" Not satisfied: {', '.join(unmet)}." * bool(unmet))
    else:
        # Offline, all queries arrive at once, so their latencies only tell the length of the queue.
        rules = {name: rule for name, rule in _RULES.items() if scenario != "Offline" or rule[1] != "ns"}
        logs.measure(run, text, rules)
    return run
