"""Ids for runs that bring none. Stores recognise a run by its id, so the recipe must never change."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import msgspec

_pack = msgspec.msgpack.Encoder(enc_hook=lambda value: value.item() if hasattr(value, "item") else str(value)).encode


def run_ids(contents: Iterable[Any]) -> list[str]:
    """An id for each run of one file, from that run's own labels and values: text, numbers, and lists of them.

    Identical runs are numbered, so they all stay, and a file that grows keeps its earlier ids.
    """
    seen: dict[str, int] = {}
    ids = []
    for content in contents:
        digest = blake2b(_pack(content), digest_size=8).hexdigest()
        seen[digest] = copy = seen.get(digest, 0) + 1
        ids.append(digest if copy == 1 else f"{digest}-{copy}")
    return ids
