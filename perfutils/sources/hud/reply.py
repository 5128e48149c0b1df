"""The HUD's tables for a range of time, from the service or from a saved reply."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from perfutils import files
from perfutils.errors import InputError, ServiceError
from perfutils.formats.base import File
from perfutils.formats.executorch import Group, checked, groups_in
from perfutils.notes import note, warn
from perfutils.results import parse_time
from perfutils.results.times import parse_datetime

if TYPE_CHECKING:
    from perfutils.services.hud import Hud

TIME_KEYS = ("metadata_info.timestamp", "granularity_bucket")
JOB_KEYS = ("workflow_id", "job_id", *TIME_KEYS)
EXECUTORCH = ("pytorch/executorch", "ExecuTorch")
PHONES_ENDED = datetime(2025, 11, 21, tzinfo=UTC)  # ExecuTorch removed its phone jobs that day.


@dataclass(frozen=True)
class Reply:
    """`tables` are as the HUD sends them: each has `groupInfo` and `rows`. The times are those asked for, if any."""

    tables: list[Group]
    source: str
    start: datetime | None = None
    end: datetime | None = None
    repo: str = EXECUTORCH[0]
    benchmark_name: str = EXECUTORCH[1]
    saved: bool = False


def fetch_reply(
    start_time: str | None = None,
    end_time: str | None = None,
    last: str | None = None,
    *,
    saved: str | None = None,
    env: str = "prod",
    base_url: str | None = None,
    repo: str = "pytorch/executorch",
    benchmark_name: str = "ExecuTorch",
    timeout: float = 60,
) -> Reply:
    """What was measured from `start_time` (or in the `last` 14d, say) up to `end_time`, which is now by default.

    With `saved`, the tables come from that file and no request is made. With neither a file nor a time, they come
    from the bundled sample.
    """
    start, end = _period(start_time, end_time, last)
    if saved is not None or not (start or end):
        saved = "sample:hud_reply" if saved is None else saved
        tables = _within(_saved_tables(saved), start, end) if start or end else _saved_tables(saved)
        return Reply(tables, str(saved), start, end, repo, benchmark_name, saved=True)
    if start is None or end is None:
        raise InputError("--end-time needs a start. Pass --start-time or --last too.")
    from perfutils.services.hud import ADDRESSES, Hud  # Every report imports this module, and few need `requests`.

    if env not in ADDRESSES:
        raise InputError(f"there is no environment {env!r}. Choose from {', '.join(ADDRESSES)}.")
    hud = Hud(ADDRESSES[env] if base_url is None else base_url, repo, benchmark_name, timeout)
    tables = _merged(_checked(reply, hud) for reply in hud.replies(start, end))
    return Reply(tables, hud.base_url, start, end, repo, benchmark_name)


def _period(start_time: str | None, end_time: str | None, last: str | None) -> tuple[datetime | None, datetime | None]:
    """The range in whole seconds, as the service takes it."""
    start, end = (
        None if text is None else _time(flag, text) for flag, text in (("start", start_time), ("end", end_time))
    )
    if end is None and (start or last is not None):
        end = datetime.now(UTC).replace(microsecond=0)
    if last is not None and end is not None:
        span = re.fullmatch(r"(\d{1,4}) ?([hdw])", str(last).strip().lower())
        if start:
            raise InputError("--last and --start-time both say where to start. Pass one.")
        if not span or not int(span[1]):
            raise InputError(f"--last {last!r} is not a length of time. Write it like 36h, 14d or 2w.")
        start = end - timedelta(hours=int(span[1]) * {"h": 1, "d": 24, "w": 168}[span[2]])
    if start and end and start >= end:
        raise InputError(f"--start-time {start:%Y-%m-%dT%H:%M:%S} is not before the end, {end:%Y-%m-%dT%H:%M:%S}.")
    return start, end


def _time(flag: str, text: str) -> datetime:
    try:
        moment = parse_time(text).floor("s").to_pydatetime()
    except InputError as error:
        raise InputError(f"--{flag}-time: {error}") from None
    if not 1970 <= moment.year <= 2200:
        raise InputError(f"--{flag}-time {text}: the year is {moment.year}. Check it.")
    return moment


def _saved_tables(saved: str) -> list[Group]:
    file = File(files.locate(saved), files.read_bytes(saved))
    tables = [] if file.text.split() in (["[]"], ["[", "]"]) else groups_in(file)
    if tables is None:
        cause = f" ({file.json.damage[0]})" if file.json.damage else ""
        raise InputError(
            f'{saved}: is not a reply of the HUD, a JSON list of "groupInfo" and "rows"{cause}. Check the file.'
        )
    return _merged([table] for table in tables)


def _checked(reply: list[Any], hud: "Hud") -> list[Group]:
    try:
        return checked(reply, f"the reply of {hud.base_url}")
    except InputError as error:
        raise ServiceError(str(error)) from None


def _within(tables: list[Group], start: datetime | None, end: datetime | None) -> list[Group]:
    def moment(row: dict[str, Any]) -> datetime | None:
        return parse_datetime(str(next((row[key] for key in TIME_KEYS if row.get(key)), "")))

    def is_inside(row: dict[str, Any]) -> bool:
        return (time := moment(row)) is not None and (start is None or start <= time) and (end is None or time < end)

    kept = [table | {"rows": rows} for table in tables if (rows := list(filter(is_inside, table["rows"])))]
    if outside := [moment(row) for table in tables for row in table["rows"] if not is_inside(row)]:
        times = sorted(filter(None, outside))
        span = f" They date from {times[0]:%Y-%m-%d} to {times[-1]:%Y-%m-%d}." if times else ""
        (note if kept else warn)(f"{len(outside):,} of the saved reply's rows are outside the range of time.{span}")
    return _merged([kept])


def _merged(replies: Iterable[list[Group]]) -> list[Group]:
    """One table for each group. A row that two replies share, whole or in parts, is kept once."""
    tables: dict[str, Group] = {}
    earlier: dict[str, dict[str, Any]] = {}
    for reply in replies:
        fresh = {}
        for table in reply:
            name = json.dumps(table["groupInfo"] | {"total_rows": 0, "aws_type": ""}, sort_keys=True)
            rows = tables.setdefault(name, {"groupInfo": table["groupInfo"], "rows": []})["rows"]
            for row in table["rows"]:
                key = json.dumps([name, *map(row.get, JOB_KEYS)])
                same = earlier.get(key)
                if same is not None and all(
                    repr(same[field]) == repr(row[field]) for field in same.keys() & row.keys()
                ):
                    same.update(row)
                else:
                    rows.append(dict(row))
                    fresh[key] = rows[-1]
        earlier |= fresh
    return [table | {"groupInfo": table["groupInfo"] | {"total_rows": len(table["rows"])}} for table in tables.values()]
