"""What the readers of formats with no start times share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from perfutils.errors import InputError
from perfutils.files import read_bytes
from perfutils.formats.base import File
from perfutils.formats.operator_tables import Layer
from perfutils.profiles.format import Format
from perfutils.profiles.reading.events import Input
from perfutils.profiles.trace import Trace


def whole_file(file: Input) -> File:
    return File(file.path, read_bytes(file.path))


def of_means(format: Format, file: Input, layers: Sequence[Layer], iterations: int = 1) -> Trace:
    """The trace whose one run stands for the mean of this many."""
    nodes = checked(file, pd.DataFrame(layers, columns=Layer._fields))
    return Trace.of(
        format, file.path, nodes=nodes, runs={"wall_us": [nodes["dur_us"].sum()], "iterations": [iterations]}
    )


def checked(file: Input, nodes: pd.DataFrame) -> pd.DataFrame:
    """`nodes`, unless there are none or a time cannot be true."""
    if nodes.empty:
        raise InputError(f"{file.path}: has no operator's time. Check that profiling was on, and that the model ran.")
    file.check_events(len(nodes))
    if len(odd := nodes[~(np.isfinite(nodes["dur_us"].astype(float)) & nodes["dur_us"].between(0, 1e12))]):
        raise InputError(
            f"{file.path}: the time of {str(odd['node'].iloc[0])[:80]!r} is missing, negative or too large."
        )
    return nodes
