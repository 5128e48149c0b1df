"""The PyTorch HUD's benchmark service, which has no paging and turns away what it takes for a bot."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.exceptions import ChunkedEncodingError
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from perfutils.errors import InputError, ServiceError
from perfutils.files import check_depth, read_limited
from perfutils.progress import progress

ADDRESSES = {"prod": "https://hud.pytorch.org", "local": "http://localhost:3000"}
TOKEN_VARIABLE, TOKEN_HEADER = "HUD_API_TOKEN", "x-hud-internal-bot"
GROUP_FIELDS = ("model", "backend", "device", "arch")
WINDOW = timedelta(days=3)
ATTEMPTS = 6
LONGEST_WAIT = 300

_TOKEN_HINT = f"If you were issued a token, set {TOKEN_VARIABLE} to it."


class _Session(requests.Session):
    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """On a redirect, the token goes only where the library would send a password: never to another host."""
        super().rebuild_auth(prepared_request, response)
        if self.should_strip_auth(str(response.request.url), str(prepared_request.url)):
            prepared_request.headers.pop(TOKEN_HEADER, None)


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        with suppress(InvalidHeader):
            if (wait := super().parse_retry_after(retry_after)) > LONGEST_WAIT:
                raise ServiceError(f"the HUD asks for a wait of {wait:,.0f} s. Try again then.")
            return wait
        return 0


_RETRY = _Retry(
    total=ATTEMPTS - 1,
    read=1,
    other=0,
    status_forcelist=[429, *range(500, 600)],
    backoff_factor=0.5,
    raise_on_status=False,
)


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
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
            if token := _token():
                session.headers[TOKEN_HEADER] = token
            for number in reversed(range(windows)):
                since = start + number * WINDOW
                yield self._ask(session, since, min(since + WINDOW, end))
                bar.update()

    def _ask(self, session: requests.Session, start: datetime, end: datetime, again: bool = False) -> list[Any]:
        query = {
            "repo": self.repo,
            "benchmark_name": self.benchmark_name,
            "start_time": f"{start:%Y-%m-%dT%H:%M:%S}",
            "end_time": f"{end:%Y-%m-%dT%H:%M:%S}",
            "group_table_by_fields": GROUP_FIELDS,
        }
        url = self.base_url.rstrip("/") + "/api/benchmark/group_data"
        try:
            with session.get(url, params=query, timeout=self.timeout, stream=True) as reply:
                chunks = reply.iter_content(1 << 16)
                body = read_limited(chunks, f"the reply of {self.base_url}", "Ask for a shorter range.")
        except requests.exceptions.SSLError:
            raise self._error("has no certificate that this machine trusts. Check --base-url and any proxy.") from None
        except requests.TooManyRedirects:
            raise self._error(f"redirects in a circle. {_TOKEN_HINT}") from None
        except requests.RequestException as error:
            if isinstance(error, ChunkedEncodingError) and not again:  # Retry does not see a body break off.
                return self._ask(session, start, end, again=True)
            if "timed out" in str(error):
                raise self._error(f"gave no answer in {self.timeout:g} s (--timeout). Try again later.") from None
            raise self._error("cannot be reached, or broke off its answer. Try again later.") from None

        status, is_page = reply.status_code, body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        answered = f"answered {status}{'' if is_page else _complaint(body)}"
        if status == 429 or status >= 500:
            protection = f" (its bot protection does so without {TOKEN_VARIABLE})" if is_page and status == 429 else ""
            raise self._error(f"{answered}{protection}. Gave up after {ATTEMPTS} attempts; try again later.")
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
