"""What a profile's format implies. It imports nothing heavy, since worker processes load it."""

from dataclasses import dataclass

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Format:
    """The analysis asks these fields, and never which format it is."""

    name: str
    warms_up: bool = False  # The first run of a session is its warm-up.
    eager: bool = False  # Python calls the operators one at a time: there is no graph, and nodes have no names.
    open_ended: bool = False  # Runs are marks in a longer recording, so what lies outside them counts too.
    totals: bool = False  # It has each node's time, on whatever device, and no start times.
    delegates: bool = False  # A node's provider says whether a delegate ran it.
    run_marker: str = "run marker"  # What the file calls a run.
    event_limit: int | None = None  # The profiler stops recording after this many host events.
