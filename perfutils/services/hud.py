"""The PyTorch HUD's benchmark service, which has no paging and turns away what it takes for a bot."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import requests

from perfutils.errors import InputError, ServiceError
from perfutils.files import check_depth, read_limited
from perfutils.notes import note
from perfutils.progress import progress

ADDRESSES = {"prod": "https://hud.pytorch.org", "local": "http://localhost:3000"}
TOKEN_VARIABLE, TOKEN_HEADER = "HUD_API_TOKEN", "x-hud-internal-bot"
GROUP_FIELDS = ("model", "backend", "device", "arch")
WINDOW = timedelta(days=3)
WAITS = (0.5, 1.0, 2.0, 4.0, 8.0)  # Seconds before each further attempt.
LONGEST_WAIT = 300

_TOKEN_HINT = f"If you were issued a token, set {TOKEN_VARIABLE} to it."


class _Session(requests.Session):
    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """On a redirect, the token goes only where the library would send a password: never to another host."""
        super().rebuild_auth(prepared_request, response)
        if self.should_strip_auth(str(response.request.url), str(prepared_request.url)):
            prepared_request.headers.pop(TOKEN_HEADER, None)


class _Passing(Exception):
    """A fault that another attempt may not meet."""

    def __init__(self, cause: str, wait: float = 0, attempts: int | None = None) -> None:
        super().__init__(cause)
        self.wait, self.attempts = wait, attempts


@dataclass(frozen=True)
class Hud:
    base_url: str
    repo: str
    benchmark_name: str
    timeout: float = 60

    def __post_init__(self) -> None:
        valid = False
        with suppress(ValueError):
            parts = urlsplit(self.base_url)
            valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        if "@" in self.base_url or "?" in self.base_url:
            raise InputError(f"--base-url is saved in the report, so it takes no password or query. {_TOKEN_HINT}")
        if not valid:
            raise InputError(f"--base-url {self.base_url!r} is not an address. Write it like {ADDRESSES['prod']}.")
        if not 0 < self.timeout < 1e6:
            raise InputError(f"--timeout {self.timeout:g} is not a usable number of seconds. Try 60.")

    def replies(self, start: datetime, end: datetime) -> Iterator[list[Any]]:
        """The reply for each few days from `start` up to `end`, the latest first, as the service orders its rows."""
        windows = -((start - end) // WINDOW)
        with _Session() as session, progress(windows, "Fetching", "request") as bar:
            if token := _token():
                session.headers[TOKEN_HEADER] = token
            for number in reversed(range(windows)):
                since = start + number * WINDOW
                yield self._ask(session, since, min(since + WINDOW, end))
                bar.update()

    def _ask(self, session: requests.Session, start: datetime, end: datetime) -> list[Any]:
        query = {
            "repo": self.repo,
            "benchmark_name": self.benchmark_name,
            "start_time": f"{start:%Y-%m-%dT%H:%M:%S}",
            "end_time": f"{end:%Y-%m-%dT%H:%M:%S}",
            "group_table_by_fields": GROUP_FIELDS,
        }
        attempt = 0
        while True:
            attempt += 1
            try:
                return self._attempt(session, query)
            except _Passing as fault:
                if fault.wait > LONGEST_WAIT:
                    raise self._error(f"{fault}, and asks for a wait of {fault.wait:,.0f} s. Try again then.") from None
                if attempt >= (fault.attempts or len(WAITS) + 1):
                    raise self._error(f"{fault}. Gave up after {attempt} attempts; try again later.") from None
                wait = max(fault.wait, WAITS[attempt - 1])
                note(f"{self._error(str(fault))}, for {query['start_time']} on. Tried again after {wait:.3g} s.")
                time.sleep(wait)

    def _attempt(self, session: requests.Session, query: dict[str, Any]) -> list[Any]:
        url = self.base_url.rstrip("/") + "/api/benchmark/group_data"
        try:
            with session.get(url, params=query, timeout=self.timeout, stream=True) as reply:
                body = read_limited(
                    reply.iter_content(1 << 16), f"the reply of {self.base_url}", "Ask for a shorter range."
                )
        except requests.exceptions.SSLError:
            raise self._error("has no certificate that this machine trusts. Check --base-url and any proxy.") from None
        except requests.TooManyRedirects:
            raise self._error(f"redirects in a circle. {_TOKEN_HINT}") from None
        except requests.RequestException as error:
            if isinstance(error, requests.Timeout) or "timed out" in str(error):
                raise _Passing(f"gave no answer in {self.timeout:g} s (--timeout)", attempts=2) from None
            raise _Passing("cannot be reached, or broke off its answer") from None

        status, is_page = reply.status_code, body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        answered = f"answered {status}{'' if is_page else _complaint(body)}"
        if status == 429 or status >= 500:
            protection = f" (its bot protection does so without {TOKEN_VARIABLE})" if is_page and status == 429 else ""
            raise _Passing(answered + protection, _retry_after(reply.headers.get("Retry-After", "")))
        if status != 200:
            advice = "Check --repo, --benchmark-name and the times." if status == 400 else "Check --base-url."
            raise self._error(f"{answered}. {_TOKEN_HINT if status in (401, 403) else advice}")
        if is_page:
            raise self._error(f"answered with an HTML page and no data, as its bot protection does. {_TOKEN_HINT}")
        check_depth(body, f"the reply of {self.base_url}")
        with suppress(ValueError):
            if isinstance(tables := json.loads(body), list):
                return tables
        raise self._error(
            f"answered with something other than a JSON list of tables{_complaint(body)}. Check --base-url."
        )

    def _error(self, cause: str) -> ServiceError:
        return ServiceError(f"the HUD at {self.base_url} {cause}")


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{TOKEN_VARIABLE} holds a line break or a character that no token has. Set it again.")
    return token


def _complaint(body: bytes) -> str:
    """What a refusal says, in brackets and on one short line. A server may echo the token, which must go no further."""
    text = body[:100_000].decode(errors="replace")
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        said = json.loads(text)
        text = f"{said['error']}" + (
            f": {json.dumps(said['details'], ensure_ascii=False)}" if "details" in said else ""
        )
    for spelling in (_token(), json.dumps(_token())[1:-1]):
        text = text.replace(spelling, "***") if spelling else text
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()[:300]
    return f" ({text})" if text else ""


def _retry_after(header: str) -> float:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    if re.fullmatch(r"\d{1,12}(\.\d+)?", header.strip()):
        return float(header)
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(header)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return 0
