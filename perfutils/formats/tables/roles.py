"""What each column is for, from its name and its cells."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

from perfutils.formats.tables.cells import is_nothing, text_of
from perfutils.formats.tables.dates import CLOCK, is_date, moment_of
from perfutils.formats.tables.numbers import FAILURE, Numbers, numbers_in
from perfutils.formats.tables.table import Column, Table, short
from perfutils.notes import warn
from perfutils.results.metrics import plain_name
from perfutils.results.units import is_rate, is_unit, split_unit

# A table has one column for each of these roles: the first of the names that it has.
_NAMES = {
    "time": "timestamp metadatainfotimestamp datetime date time granularitybucket uploadtime",
    "commit_time": "committime commitdate committimestamp commitdatetime",
    "run": "run runid jobid",
    "sample": "sample iteration iter",
    "benchmark": "benchmark benchmarkname model modelname modelid name test testname",
    "backend": "backend ep provider executionprovider",
    "device": "device devicename deviceid",
    "os": "os operatingsystem arch",
    "pool": "pool awstype",
    "commit": "commit commitid commitsha commithash sha gitsha gitcommit githash headsha",
    "branch": "branch gitbranch headbranch",
    "metric name": "metric metricname measure measurement variable",
    "error": "error errormessage errormsg failure exception",
    "failure report": "failurereport",
}
_SETTING = re.compile(
    r"(n|num|no|numberof|max)?(batch(es|size)?|bs|(cpu|omp|int(ra|er)op(num)?)?threads?(count)?|workers|streams|gpus"
    r"|(seq|sequence|prompt|input|output|context|ctx|gen|generation)(len|length)|(prompt|input|new)tokens|beams"
    r"|concurrency|(input|image|img|problem|block|hidden)?size|resolution|bits|opset|fp16|iobinding)"
    r"|[mnk]|n(prompt|gen|depth)"
)
_CONTEXT = re.compile(
    r"(^|_)(host|hostname|machine|runner|versions?|ver|driver|notes?|comments?|remarks?|description|urls?|links?)"
    r"(_?(name|id))?$"
    r"|^(user|author|source|range|extra|log|log_?file|seed|load_?status|cuda|cudnn|python|compiler|commit_?message)$"
)
_COUNT = re.compile(r"(n|num)?(iterations|iters|repeats|repetitions|reps|runs|samples|warmups?(runs|iterations)?)")
_IDENTIFIER = re.compile(
    r"(workflow(run)?|job|run|build|pipeline|request|trace|session|pr|process|record|result)(id|no|num|number|index|idx)"
    r"|uuid|guid|pid|pr|trial|repeat|repetition|rep|round|(run)?attempt|(sample|iteration|trial)(id|no|num|number|index)"
)
_INDEX = re.compile(r"|unnamed\d+|(index)?level\d|index|idx|id|no|nr|row")
_OUTCOME = re.compile(r"(run|job|test)?(status|result|outcome|state)|success(ful)?|succeeded|passed|pass|ok|failed")
_EXIT_CODE = re.compile(r"(exit|return)(code|status)")
_PASSED = re.compile(r"ok(ay)?|pass(ed)?|succe(ss(ful)?|eded)|done|completed?|finished|true|yes|1(\.0)?", re.IGNORECASE)
_NO = re.compile(r"false|no|0(\.0)?", re.IGNORECASE)
_MEASURED = re.compile(r"latenc|(^|_)times?(_|$)|duration|throughput|_per_s|(^|_)([fq]ps|values?|samples)$")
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
    if unit:
        inner, again = split_unit(stem, suffix=True)
        stem = inner if again.casefold() == unit.casefold() else stem
    elif (found := re.fullmatch(r"(.*)[(\[]([^()\[\]]+)[)\]](.+)", name)) and is_unit(found[2]):
        stem, unit = f"{found[1]} {found[3]}", found[2]
    elif found := re.fullmatch(r"(.*(?:time|latency|duration)) ?/ ?(\w?s)", name, re.IGNORECASE):
        stem, unit = found[1], found[2]
    elif found := _INNER_UNIT.fullmatch(plain_name(name)):
        stem, unit = f"{found[1]}_{found[3]}", found[2]
    elif is_unit(name) and len(name) > 1 and ("/" in name or not is_rate(name)):
        unit = name.lower()
    return (plain_name(stem).removesuffix("_in" if unit else "") or "value"), unit


def is_measured(name: str) -> bool:
    """Whether a name by itself says that it is a measurement's."""
    metric, unit = metric_of(name)
    return bool(unit or (key_of(name) and _MEASURED.search(metric)))


def is_setting(name: str) -> bool:
    """Whether numbers under this name say what was run, as a batch size does, and not how it went."""
    return bool(_SETTING.fullmatch(key_of(name)))


def failure_in(column: Column, text: str) -> str:
    """The failure that a cell of an error, status or exit code column reports, or ""."""
    key = key_of(column.name)
    if is_nothing(text) or text.lower() == "nan":
        return ""
    if _OUTCOME.fullmatch(key) and key != "failed":
        return text if FAILURE.fullmatch(text) else f"{column.name}: {text}" if _NO.fullmatch(text) else ""
    if _NO.fullmatch(text) or text.lower() == "ok":
        return ""
    return text if key in _NAMES["error"].split() and not _PASSED.fullmatch(text) else f"{column.name}: {text}"


class Roles:
    """The columns of a table by role. Those of `_NAMES` have one column at most, the others any number."""

    def __init__(self, table: Table, tag_columns: Collection[str]) -> None:
        self.table = table
        self.columns: dict[str, list[Column]] = defaultdict(list)
        self._numbers: dict[Column, Numbers] = {}
        asked = set(map(key_of, tag_columns))
        left = []
        for column in table.columns:
            if column.name and key_of(column.name) in asked:
                self.columns["tag"].append(column)
            elif any(cell != "" and cell is not None for cell in column.distinct) or metric_of(column.name)[1]:
                left.append(column)
        keys = [key_of(column.name) for column in left]
        for role, names in _NAMES.items():
            named = (left[keys.index(name)] for name in names.split() if name in keys)
            if found := next((one for one in named if self._suits(role, one)), None):
                self.columns[role].append(found)
                del keys[left.index(found)]
                left.remove(found)
        for column in left:
            self.columns[self._role(column)].append(column)

    def one(self, role: str) -> Column | None:
        return next(iter(self.columns[role]), None)

    def has_results(self) -> bool:
        """Whether there is a column of measurements, or else a report that the runs failed."""
        if self.columns["metric"] or self.columns["failure report"]:
            return True
        outcomes = [*self.columns["error"], *self.columns["status"]]
        named = self.columns["benchmark"] or self.table.labels
        return bool(named) and any(all(failure_in(one, text) for text in one.texts) for one in outcomes)

    def numbers(self, column: Column) -> Numbers:
        if column not in self._numbers:
            self._numbers[column] = numbers_in(column)
        return self._numbers[column]

    def _is_numeric(self, column: Column) -> bool:
        """Whether at least half of the rows that say something, other than that they failed, hold a number."""
        numbers = self.numbers(column)
        words = {n for n in numbers.words if not FAILURE.fullmatch(column.texts[n])}
        if not words or not numbers.count:
            return numbers.count > 0
        wordy = column.spread([n in words for n in range(len(column.distinct))], bool).sum()
        return wordy <= column.spread(numbers.with_point == numbers.with_point, bool).sum()

    def _is_whole(self, column: Column) -> bool:
        return self._is_numeric(column) and self.numbers(column).whole and not self.numbers(column).units

    def _suits(self, role: str, column: Column) -> bool:
        key = key_of(column.name)
        if role == "time":
            some = _some(column)
            if key == "time" and not any(map(is_date, some)):
                return self._counts_days(column)
            return any(map(moment_of, some)) or not (self._is_numeric(column) or all(map(CLOCK.fullmatch, some)))
        if role == "sample":
            return self._is_whole(column) and not self.numbers(column).words
        if role in ("metric name", "error"):
            return not self._is_numeric(column) or (role == "error" and set(column.texts) <= {"", "0", "1"})
        return key != "run" or not self._is_numeric(column) or self._is_whole(column)

    def _counts_days(self, column: Column) -> bool:
        """Whether bare numbers under "time" are dates: all since 2010, and beside something else that is measured."""
        if not self._is_numeric(column) or self.numbers(column).units:
            return False
        if not all((moment := moment_of(text)) and 2010 <= moment.year < 2040 for text in column.texts if text):
            return False
        others = [one for one in self.table.columns if one is not column and self._is_numeric(one)]
        if not any(self._by_name(one) is None and key_of(one.name) not in ("run", "sample") for one in others):
            return False
        first = _some(column)[0]
        warn(
            f'{self.table.place}, column "{column.name}": read numbers such as {first} as dates '
            f'({moment_of(first):%Y-%m-%d}). If they are durations, put their unit in the name: "time (ms)".'
        )
        return True

    def _by_name(self, column: Column) -> str | None:
        key = key_of(column.name)
        if _INDEX.fullmatch(key) and self._is_whole(column):
            return "index"
        if _IDENTIFIER.fullmatch(key) or (key in _NAMES["sample"].split() and self._is_whole(column)):
            return "identifier"
        if (
            _CONTEXT.search(plain_name(column.name))
            or key == "context"
            or (_COUNT.fullmatch(key) and self._is_whole(column))
        ):
            return "context"
        if is_setting(column.name) and self.numbers(column).whole:
            return "tag"
        if _EXIT_CODE.fullmatch(key):
            return "status"
        if _OUTCOME.fullmatch(key):
            return self._outcome_role(column, key)
        return "unit" if key.endswith(("unit", "units")) and not self._is_numeric(column) else None

    def _outcome_role(self, column: Column, key: str) -> str | None:
        """A "status" may say passed or failed, hold a code that is the tool's own, or be a setting such as "warm"."""
        flags = all(_PASSED.fullmatch(text) or _NO.fullmatch(text) for text in _some(column))
        if not self._is_numeric(column):
            return (
                "status"
                if flags or any(_PASSED.fullmatch(one) or FAILURE.fullmatch(one) for one in column.texts)
                else None
            )
        if re.search("status|state|outcome", key):
            return "context"
        return "status" if flags and "result" not in key else None

    def _role(self, column: Column) -> str:
        if role := self._by_name(column):
            return role
        key, some = key_of(column.name), _some(column)
        day = self.one("time")
        if day and key in ("time", "timeofday", "clock") and some and all(map(CLOCK.fullmatch, some)):
            return "time of day" if all(len(text) <= 12 or "T00:00:00" in text for text in _some(day)) else "unused"
        if some and all(map(is_date, some)):
            return "identifier" if day else "time"
        if key != "time" and key in _NAMES["time"].split():
            if not day:
                warn(f'{self.table.place}: column "{column.name}" holds no dates, so the runs have no time.')
            return "identifier"
        unnamed = not key or key.startswith("unnamed")
        if self._is_numeric(column):
            if unnamed:
                warn(f"{self.table.place}: skipped a column of numbers that has no name ({short(some[0])}).")
            return "unused" if unnamed else "tag" if plain_name(column.name).endswith("_id") else "metric"
        if metric_of(column.name)[1] and (self.numbers(column).count or all(map(FAILURE.fullmatch, some))):
            return "metric"
        if not some:
            return "unused"
        if all(map(FAILURE.fullmatch, some)):
            return "metric"
        if unnamed:
            return "benchmark" if column is self.table.columns[0] and not self.one("benchmark") else "context"
        if all(re.fullmatch(r"https?://\S+|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", text) for text in some):
            return "context"
        return "tag"


def _some(column: Column) -> list[str]:
    """The first few cells that say something."""
    return [text for text in map(text_of, column.distinct[:30]) if not is_nothing(text)]
