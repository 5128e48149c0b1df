"""What people call their columns, and the words in which they say that a run passed or failed."""

import re
import unicodedata
from functools import lru_cache

from perfutils.results.names import plain_name
from perfutils.results.plain.cells import is_nothing
from perfutils.results.plain.numbers import FAILURE
from perfutils.results.units import is_rate, is_unit, split_unit

# A table has one column for each of these roles: the first of the names that it has.
NAMES = {
    "time": "timestamp metadatainfotimestamp datetime date time granularitybucket uploadtime",
    "commit_time": "committime commitdate committimestamp commitdatetime",
    "run": "run runid jobid",
    "sample": "sample iteration iter",
    "benchmark": "benchmark benchmarkname model modelname modelid name test testname command",
    "backend": "backend ep provider executionprovider",
    "device": "device devicename deviceid",
    "os": "os operatingsystem arch",
    "pool": "pool awstype",
    "commit": "commit commitid commitsha commithash sha gitsha gitcommit githash headsha gitrev gitrevision",
    "branch": "branch gitbranch headbranch",
    "metric name": "metric metricname measure measurement variable",
    "error": "error errormessage errormsg failure exception",
    "failure report": "failurereport",
}
VALUES = ("value", "val", "reading", "measurement")  # Headers that say nothing of what was measured.
_SETTING = re.compile(
    r"(n|num|no|numberof|max)?(batch(es|size)?|bs|(cpu|omp|int(ra|er)op(num)?)?threads?(count)?|workers|streams|gpus"
    r"|(seq|sequence|prompt|input|output|context|ctx|gen|generation)(len|length)|(prompt|input|new)tokens|beams"
    r"|concurrency|(input|image|img|problem|block|hidden|(thread)?pool)?size|resolution|bits|opset)"
    r"|(infer(ence)?|train|eval|test|global|micro|u)(batch|img|image|input)size|ncpumoe|maingpu"
    r"|[mnk]|n(prompt|gen|depth|ubatch|gpulayers|gl)|fa|flashattn|(use)?mmap"
    r"|max(len|length|tokens)|tokenstogenerate"
)
CONTEXT = re.compile(
    r"(^|_)(host|hostname|machine|runner|versions?|ver|driver|notes?|comments?|remarks?|description|urls?|links?)"
    r"(_?(name|id))?$"
    r"|^(context|user|author|source|range|extra|log|log_?file|seed|load_?status|(commit_?)?(message|subject)|rev(ision)?|build)$"
)
CONTEXT_CELL = re.compile(r"https?://\S+|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|v?\d+(\.\d+){2,}\S*|(±|\+/-).*")
COUNT = re.compile(r"(n|num)?(iterations|iters|repeats|repetitions|reps|runs|samples|warmups?(runs|iterations)?)")
IDENTIFIER = re.compile(
    r"(workflow(run)?|job|run|build|pipeline|request|trace|session|pr|process|record|result)(id|no|num|number|index|idx)"
    r"|msgtimestamp|uuid|guid|pid|pr|trial|repeat|repetition|rep|round|(run)?attempt|(sample|iteration|trial)(id|no|num|number|index)"
)
INDEX = re.compile(r"|unnamed\d+|(index)?level\d|index|idx|id|no|nr|row")
OUTCOME = re.compile(r"(run|job|test)?(status|result|outcome|state)|success(ful)?|succeeded|passed|pass|ok|failed")
EXIT_CODE = re.compile(r"(exit|return)(code|status)")
PASSED = re.compile(r"ok(ay)?|pass(ed)?|succe(ss(ful)?|eded)|done|completed?|finished|true|yes|1(\.0)?", re.IGNORECASE)
NOT_RUN = re.compile(r"skip(ped)?|not.run|pending|queued|running|cancell?ed|disabled", re.IGNORECASE)
NO = re.compile(r"false|no|0(\.0)?", re.IGNORECASE)
_NONE_FAILED = re.compile(r"\b(no|0|without)[ _]?(error|fail)\w*|(error|fail)\w* ?[:=] ?0\b", re.IGNORECASE)
_MEASURED = re.compile(r"latenc|(^|_)times?(_|$)|duration|throughput|_per_s|(^|_)([fq]ps|values?|samples)$")
_UNITLESS = re.compile(
    r"(^|_)(count|n|num|number|loops|iter(ation)?s|runs|calls|pct|percent(age)?|share|ratio|cv)(_|$)"
)
_BARE_RATE = re.compile(
    r"(?:.*_)?(?<!per_)(tok(?:en)?s|tok|ima?ge?s|img|ops|req(?:uest)?s|req|samples|frames|items|msgs|[kmg]i?b|bytes)"
    r"_(?:s|sec|second)"
)
_GLUED_UNIT = re.compile(r"(.*(?:time|latency|duration))([mun]s|sec|seconds)|(.*(?:mem|memory|size|rss))([kmg]i?b)")
_INNER_UNIT = re.compile(r"(.+?)(?<!per)_(ms|us|ns|sec|seconds|[kmg]i?b|bytes)_(?!per_|s$|sec$)(.+)")


@lru_cache(4096)
def key_of(name: str) -> str:
    """A column's name with its case and spacing taken away."""
    return re.sub(r"[\W_]|(?<=[\W_])utc\W?$", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(4096)
def metric_of(name: str) -> tuple[str, str]:
    """The metric and the unit that a header spells, as in "Latency [ms]", "latency_us_p50" or "PeakMemoryMB"."""
    name = " ".join(unicodedata.normalize("NFKC", name).split())[:300]
    stem, unit = split_unit(name, suffix=True)
    if (found := _BARE_RATE.fullmatch(plain_name(name))) and not re.search(r"(?i)time|latency|duration|[(\[/]", name):
        stem, unit = name, f"{found[1]}/s"  # In tokens_s and throughput_mb_s the last word is no unit of time.
    elif unit:
        inner, again = split_unit(stem, suffix=True)
        stem = inner if again.casefold() == unit.casefold() else stem
    elif (found := re.fullmatch(r"(.*)[(\[]([^()\[\]]+)[)\]](.+)", name)) and is_unit(found[2]):
        stem, unit = f"{found[1]} {found[3]}", found[2]
    elif found := re.fullmatch(r"(.*(?:time|latency|duration)) ?/ ?(\w?s)", name, re.IGNORECASE):
        stem, unit = found[1], found[2]
    elif found := _INNER_UNIT.fullmatch(plain_name(name)):
        stem, unit = f"{found[1]}_{found[3]}", found[2]
    elif found := _GLUED_UNIT.fullmatch(plain_name(name)):
        stem, unit = filter(None, found.groups())
    elif is_unit(name) and len(name) > 1 and ("/" in name or not is_rate(name)):
        unit = name.lower()
    return (plain_name(stem).removesuffix("_in" if unit else "") or "value"), unit


def is_measured(name: str) -> bool:
    """Whether a name by itself says that it is a measurement's."""
    metric, unit = metric_of(name)
    return bool(unit or (key_of(name) and _MEASURED.search(metric)))


def takes_unit(name: str) -> bool:
    """Whether a unit that is stated for several columns can be this one's. A count or a percentage has none."""
    return not _UNITLESS.search(plain_name(name)) and "%" not in name


def is_setting(name: str) -> bool:
    """Whether numbers under this name say what was run, as a batch size does, and not how it went."""
    return bool(_SETTING.fullmatch(key_of(name)) or plain_name(name).startswith(("param_", "parameter_")))


def without_pool(device: str) -> str:
    """A device named "iPhone 15 (private)" is "iPhone 15" in the private pool."""
    return re.sub(r" ?\(private\)", "", device, flags=re.IGNORECASE).strip()


def says_failed(status: str) -> bool:
    return bool(FAILURE.fullmatch(status) or re.search("fail|error", _NONE_FAILED.sub("", status), re.IGNORECASE))


def failure_in(name: str, text: str) -> str:
    """The failure that a cell of an error, status or exit code column reports, or ""."""
    key = key_of(name)
    if is_nothing(text) or text.lower() == "nan":
        return ""
    if OUTCOME.fullmatch(key) and key != "failed":
        return text if says_failed(text) else f"{name}: {text}" if NO.fullmatch(text) else ""
    if NO.fullmatch(text) or _NONE_FAILED.fullmatch(text) or re.fullmatch("ok|success", text, re.IGNORECASE):
        return ""
    return text if key in NAMES["error"].split() and not PASSED.fullmatch(text) else f"{name}: {text}"
