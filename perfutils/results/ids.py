"""Ids for runs that bring none. Stores recognise a run by its id, so the recipe must never change."""

from binascii import hexlify
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from perfutils.results.columns import copy_numbers, group_ids

MADE_ID = r"[0-9a-f]{16}(-\d+)?"
_pack = msgspec.msgpack.Encoder(enc_hook=lambda value: value.item() if hasattr(value, "item") else str(value)).encode


def run_ids(contents: Iterable[Any], files: Any = 0) -> pd.Series:
    """An id for each run, from that run's own labels and values: text, numbers, and lists of them.

    Identical runs of one file are numbered, so they all stay, and a file that grows keeps its earlier ids.
    Where the runs come from several files, `files` has a number for each run's.
    """
    digests, empty = bytearray(), blake2b(digest_size=8)
    for content in map(_pack, contents):
        hashed = empty.copy()  # Quicker than making one.
        hashed.update(content)
        digests += hashed.digest()
    texts = np.frombuffer(hexlify(digests), "S16")
    ids = pd.Series(pa.array(texts, pa.binary(16)).cast(pa.large_binary()).cast(pa.large_string()), dtype="str")
    keys = pd.DataFrame({"digest": np.frombuffer(digests, np.int64), "file": files})
    copies = copy_numbers(group_ids(keys, ["digest", "file"]))
    return ids.mask(copies > 0, ids + "-" + pd.Series(copies + 1).astype("str")) if copies.any() else ids
