"""Buckets on loopback: S3 from moto and Azure Blob Storage from Azurite, each behind bucket_proxy.py."""

import secrets
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import requests

from tests.services.kusto_rig import azurite


@dataclass
class Bucket:
    """A new, empty place for a store. `variables` has explicit keys and the loopback endpoint."""

    location: str
    url: str
    variables: dict
    secrets: list

    def control(self, **fault):
        """Set or clear the fault. Returns each request since the last call, with what was done to it."""
        return requests.post(f"{self.url}/_control", json=fault, timeout=60).json()


@cache
def _proxy(*upstream):
    command = [sys.executable, Path(__file__).with_name("bucket_proxy.py"), *map(str, upstream)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return process, f"http://127.0.0.1:{int(process.stdout.readline())}"


def s3():
    url, name = _proxy()[1], f"bucket-{secrets.token_hex(6)}"
    keys = {f"AWS_{part}": secrets.token_hex(10) for part in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")}
    variables = {**keys, "AWS_ENDPOINT_URL": url, "AWS_REGION": "us-east-1"}
    bucket = Bucket(f"s3://{name}/perf/history", url, variables, list(keys.values()))
    bucket.control()
    requests.put(f"{url}/{name}", timeout=60).raise_for_status()
    return bucket


def azure():
    url, name = _proxy(urlsplit(azurite().urls["Blob"]).port)[1], f"container-{secrets.token_hex(6)}"
    azurite().blobs.create_container(name)
    variables = {
        "AZURE_STORAGE_ACCOUNT_NAME": "lab",
        "AZURE_STORAGE_ACCOUNT_KEY": azurite().key,
        "AZURE_STORAGE_USE_EMULATOR": "true",
        "AZURITE_BLOB_STORAGE_URL": url,
    }
    bucket = Bucket(f"az://{name}/perf/history", url, variables, [azurite().key])
    bucket.control()
    return bucket
