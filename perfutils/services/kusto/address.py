"""Where a Kusto database is, and how to sign in to it."""

import ipaddress
import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from perfutils.errors import InputError, require

_HOST = r"(?P<host>[A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(?P<port>:\d{1,5})?"
_LOCATION = re.compile(rf"(?i:kusto(?P<plain>\+http)?)://{_HOST}/(?P<database>[^/?#;]+)(?:/(?P<table>[^/?#;]+))?/?")
_URL = re.compile(rf"(?i:(?P<plain>http)|https)://{_HOST}/?")


@dataclass(frozen=True)
class Address:
    """A database, and perhaps one of its tables."""

    query_url: str
    ingest_url: str
    database: str
    table: str | None = None

    def __str__(self) -> str:
        return f"{self.query_url}/{self.database}"


def parse_location(location: str) -> Address:
    """The address in `kusto://HOST/DATABASE[/TABLE]`. A bad one is not repeated, since it may hold a credential."""
    if not (match := _LOCATION.fullmatch(location.strip())):
        raise InputError(
            "a Kusto location is kusto://HOST/DATABASE[/TABLE], or kusto+http://... for a server with no TLS and no "
            "sign-in. Credentials go in the environment: see PERFUTILS_KUSTO_AUTH."
        )
    return _address(match, unquote(match["database"]), match["table"] and unquote(match["table"]))


def parse_url(url: str, database: str) -> Address:
    """The address of `database` on the cluster whose query or ingestion URL is `url`."""
    if not (match := _URL.fullmatch(url.strip())):
        raise InputError(
            "--kusto-conn takes only the cluster's URL, such as https://NAME.REGION.kusto.windows.net. "
            "Credentials go in the environment: see PERFUTILS_KUSTO_AUTH."
        )
    return _address(match, database, None)


def _address(match: re.Match[str], database: str, table: str | None) -> Address:
    host, port = match["host"].lower(), match["port"] or ""
    if match["plain"] or host == "localhost" or _is_ip_address(host):
        url = f"{'http' if match['plain'] else 'https'}://{host}{port}"
        return Address(url, url, database, table)
    private = "private-" if host.startswith("private-") else ""
    name = host.removeprefix(private).removeprefix("ingest-")
    return Address(f"https://{private}{name}{port}", f"https://{private}ingest-{name}{port}", database, table)


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True


def connection_settings(url: str) -> Any:
    """The SDK's settings for `url`, with the sign-in that PERFUTILS_KUSTO_AUTH picks. Plain HTTP gets none."""
    builder = require("azure.kusto.data", "kusto").KustoConnectionStringBuilder
    if not url.startswith("https://"):
        return builder.with_no_authentication(url)

    method = os.environ.get("PERFUTILS_KUSTO_AUTH", "").strip().lower().replace("_", "-") or "az-cli"

    def variables(*names: str) -> list[str]:
        if missing := [name for name in names if not os.environ.get(name, "").strip()]:
            raise InputError(f"PERFUTILS_KUSTO_AUTH is {method}, so set {' and '.join(missing)} too.")
        return [os.environ[name].strip() for name in names]

    if method == "az-cli":
        return builder.with_az_cli_authentication(url)
    if method == "app-key":
        secrets = variables("AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_TENANT_ID")
        return builder.with_aad_application_key_authentication(url, *secrets)
    if method == "token":
        return builder.with_aad_application_token_authentication(url, *variables("PERFUTILS_KUSTO_TOKEN"))
    if method == "managed-identity":
        client_id = os.environ.get("AZURE_CLIENT_ID") or None
        return builder.with_aad_managed_service_identity_authentication(url, client_id=client_id)
    raise InputError("PERFUTILS_KUSTO_AUTH must be az-cli, app-key, token or managed-identity.")
