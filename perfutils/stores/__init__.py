"""Benchmark history: one interface over a local Delta Lake table and Azure Data Explorer (Kusto)."""

import os
import re
from pathlib import Path

from perfutils.errors import InputError
from perfutils.stores.base import Store

__all__ = ["Store", "is_store", "open_store"]

_KUSTO = ("kusto://", "kusto+http://")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|kusto(\+\w+)?:/?", re.IGNORECASE)


def open_store(location: str | os.PathLike[str]) -> Store:
    """The store at `location`: a folder, which the first `add` creates, or `kusto://HOST/DATABASE[/TABLE]`."""
    text = os.fspath(location)
    if text.lower().startswith(_KUSTO):
        from perfutils.stores.kusto import KustoStore

        return KustoStore(text)
    if url := _URL.match(text):  # Only the scheme is shown, since the rest may hold a credential.
        raise InputError(f"a store cannot be at a {url[0]} address. Name a folder, or kusto://HOST/DATABASE.")
    if not text.strip():
        raise InputError("the store's location is empty. Name a folder, or kusto://HOST/DATABASE.")
    from perfutils.stores.local import LocalStore

    return LocalStore(text)


def is_store(location: str | os.PathLike[str]) -> bool:
    """Whether `location` is a Kusto address, or a folder that holds a store. Opens and contacts nothing."""
    text = os.fspath(location)
    return text.lower().startswith(_KUSTO) or os.path.isdir(Path(os.path.expanduser(text), "_delta_log"))  # noqa: PTH111, PTH112
