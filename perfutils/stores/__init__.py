"""Benchmark history: one interface over a Delta Lake table, in a folder or a bucket, and Azure Data Explorer."""

import os
import re
from pathlib import Path

from perfutils.errors import InputError
from perfutils.stores.base import Store

__all__ = ["Store", "is_store", "open_store"]

_KUSTO = ("kusto://", "kusto+http://")
_BUCKET = ("s3://", "az://", "abfss://", "gs://")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|(kusto(\+\w+)?|s3|az|abfss|gs):/|kusto(\+\w+)?:", re.IGNORECASE)
_CHOICES = "Name a folder, a bucket (s3://, az://, abfss://, gs://), or kusto://HOST/DATABASE."


def open_store(location: str | os.PathLike[str]) -> Store:
    """The store at `location`, which the first `add` creates. One that cannot be used is refused at once.

    A location is a folder, `s3://BUCKET/PATH`, `az://CONTAINER/PATH`, `abfss://CONTAINER@HOST/PATH`,
    `gs://BUCKET/PATH` or `kusto://HOST/DATABASE[/TABLE]`. Credentials come from the environment.
    """
    text = os.fspath(location)
    if text.lower().startswith(_KUSTO):
        from perfutils.stores.kusto import KustoStore

        return KustoStore(text)
    in_bucket = text.lower().startswith(_BUCKET)
    if not in_bucket and (url := _URL.match(text)):  # Only the scheme is shown, since the rest may hold a credential.
        raise InputError(f"a store cannot be at a {url[0]} address. {_CHOICES}")
    if not text.strip():
        raise InputError(f"the store's location is empty. {_CHOICES}")
    from perfutils.stores.delta import DeltaStore
    from perfutils.stores.delta.storage import Folder, Storage

    return DeltaStore(Storage(text) if in_bucket else Folder(text))


def is_store(location: str | os.PathLike[str]) -> bool:
    """Whether `location` is a bucket's or Kusto's address, or a folder that holds a store. Contacts nothing."""
    text = os.fspath(location)
    return text.lower().startswith(_KUSTO + _BUCKET) or os.path.isdir(Path(os.path.expanduser(text), "_delta_log"))  # noqa: PTH111, PTH112
