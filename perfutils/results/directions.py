"""Which way a metric is better, and whether that is known or only a guess."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from perfutils.results.names import plain_name
from perfutils.results.units import conversion, is_rate, split_unit

Direction = Literal["higher", "lower", ""]


def _words(*patterns: str) -> re.Pattern[str]:
    return re.compile(f"(?<![a-z])(?:{'|'.join(patterns)})(?![a-z])")


_HIGHER = _words(
    r"throughput|speed_?up|bandwidth|goodput|tput|speed|avg_ts|bw|per_?(?:[mu]?s|sec|second|min|minute|hour)",
    r"[fqtriswe]ps|iops|[kmgtp]?flops|[kmg]_?bps|[kmg]?pps|[gt]ops|(?<!\d_)hz|^ops$|^rate$|rtfx|mfu|hfu|mbu|efficiency",
    r"(?:token|frame|bit|data|transfer|generation|eval|decode|prefill|inference|request|hit|success|acceptance)_?rate",
    r"accuracy|acc|top_?[15]|f1|auc|auroc|recall|precision|bleu|rouge[l12]?|psnr|ssim|s?q?snr|m?iou|map|ndcg|mrr",
    r"exact_match|similarity|^provider_(?:node|time)_share$",
)
_TIME = _words(r"latency|time|duration|elapsed|delay|ttft|tpot|itl|e2el|runtime|seconds|secs|[mun]s")
_COST = _words(
    r"memory|mem|rss|vram|ram|heap|size|bytes|allocs|allocations|cycles|instructions|power|energy|overhead|rtf"
)
_HARM = _words(r"cost|errors?|failures?|failed|faults|miss(?:es)?|timeouts?|loss|perplexity|ppl|[wc]er|r?mse|mae")
_QUALIFIER = re.compile(r"_(?:at|with|under|for|when|during)_.*")


def direction(metric: str, unit: str = "") -> Direction:
    """Whether a metric is better when "higher" or "lower", by its unit or the field's usual names. Else ""."""
    unit = unit or split_unit(metric)[1]
    measure = conversion(unit).unit.partition("/")[0]
    # What follows "at" is a condition: latency_at_max_throughput is a time, and throughput_at_p99_latency a rate.
    name = _QUALIFIER.sub("", plain_name(metric))
    if measure == "ms" or _HARM.search(name):
        return "lower"
    if is_rate(unit):
        return "higher"
    # The last word says what is measured, and those before it of what: memory_bandwidth, decode_speed_time.
    kinds: dict[re.Pattern[str], Direction] = {_HIGHER: "higher", _TIME: "lower", _COST: "lower"}
    found = [(match.end(), way) for words, way in kinds.items() for match in words.finditer(name)]
    if measure in ("MiB", "W", "mW", "J", "mJ") and not found:
        return "lower"
    return max(found, key=lambda one: one[0])[1] if found else ""


def matches(metric: str, patterns: str | Iterable[str] | None) -> bool:
    """Whether a pattern is a part of the metric's name, or a glob for the whole name, in any letter case."""
    name, patterns = metric.casefold(), [patterns] if isinstance(patterns, str) else patterns or ()
    words = [word.casefold() for pattern in patterns if pattern for word in (pattern, split_unit(pattern)[0])]
    return any(word in name or fnmatchcase(name, word) for word in words)


def higher_is_better(metric: str, unit: str = "", patterns: str | Iterable[str] | None = ()) -> bool:
    """True for rates and measures of quality, and for a metric that matches one of `patterns`."""
    return matches(metric, patterns) or direction(metric, unit) == "higher"
