"""The newest value of each series, sent to a Pushgateway."""

import re
from functools import partial
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import pandas as pd
import requests
from prometheus_client import push_to_gateway
from prometheus_client.metrics_core import GaugeMetricFamily

from perfutils.errors import InputError, ServiceError
from perfutils.results import spread_failures
from perfutils.results.tags import as_text
from perfutils.services.prometheus.gauges import as_gauges, legal_name
from perfutils.services.prometheus.points import Naming, distinct_series, measured

TIMEOUT_S = 30


class Gateway:
    """A Pushgateway. It prints without the user name and password that its URL may hold."""

    def __init__(self, url: str, job: str = "perfutils") -> None:
        self._url, self._job = url if "://" in url else f"http://{url}", job
        try:
            parts = urlsplit(self._url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or parts.query or parts.fragment or "/metrics/job" in parts.path:
            raise InputError("--push needs a Pushgateway's address, such as http://HOST:9091, without /metrics/job.")
        if not job:
            raise InputError("--job is empty. Give the push a name.")
        self._url = parts.geturl().rstrip("/")
        self._shown = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def __str__(self) -> str:
        return self._shown

    def push(self, runs: pd.DataFrame, naming: Naming) -> int:
        """Replace the group of this job and these series tags with each series' newest value. Returns how many."""
        if "job" in naming.tags:
            raise InputError("--series-tags: a push has its own label named job. Set that with --job.")
        runs = spread_failures(runs)
        # A series whose newest run failed is left out, since an older value would pass for a current one.
        runs = measured(runs[~pd.Index(distinct_series(runs)[0]).duplicated(keep="last")])
        families: dict[str, GaugeMetricFamily] = {}
        gauges, _, values = as_gauges(runs, naming)
        for gauge, value in zip(gauges, values.tolist(), strict=True):
            family = families.setdefault(gauge.name, GaugeMetricFamily(gauge.name, gauge.help))
            family.add_sample(gauge.name, gauge.labels, value)
        registry = SimpleNamespace(collect=families.values)
        group = {legal_name(name): as_text(value) for name, value in naming.tags.items()}
        push_to_gateway(
            self._url, self._job, registry, group, TIMEOUT_S, lambda **request: partial(self._send, **request)
        )
        return len(runs)

    def _send(self, url: str, method: str, timeout: float, headers: Any, data: bytes) -> None:
        # Older clients write a space in the path as +, which the gateway keeps.
        url = self._url + url.removeprefix(self._url).replace("+", "%20")
        try:  # A redirect would turn the push into a GET, which succeeds and stores nothing.
            reply = requests.request(
                method, url, data=data, headers=dict(headers), timeout=timeout, allow_redirects=False
            )
        except requests.RequestException as error:
            cause = re.search(r"\[(?:Errno -?\d+|WinError \d+|SSL[^]]*)\] ([^'\"(]+)|(timed out)", str(error))
            why = (cause[1] or cause[2]).strip().lower() if cause else type(error).__name__
            raise ServiceError(f"{self}: the push failed ({why}). Check that a Pushgateway is there.") from None
        page = "html" in reply.headers.get("Content-Type", "")
        if page or reply.status_code not in (200, 202):
            said = "a web page" if page else " ".join(reply.text[:300].split()) or reply.reason
            raise ServiceError(
                f"{self}: the push was not accepted (HTTP {reply.status_code}, {said}). "
                "Check the address and the credentials."
            )
