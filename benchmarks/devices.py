"""Loading a large PyTorch trace and making `Devices`, against HolisticTraceAnalysis' temporal breakdown and overlap.

./run python benchmarks/devices.py PYTHON    # An interpreter that has HolisticTraceAnalysis. The trace is made up.
"""

import sys
import tempfile
from pathlib import Path

from profiles import cached, measure, show, torch_trace

OURS = "import sys, perfutils; print(perfutils.read_profile(sys.argv[1]).devices())"
PEER = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False), analysis.get_comm_comp_overlap(visualize=False)
"""


def main() -> None:
    trace = cached(
        "torch-steps", lambda path: torch_trace(path, 30_000)
    )  # Some ten steps: hundreds slow the peer down.
    with tempfile.TemporaryDirectory() as folder:

        def add_rank(rank: int) -> None:
            with trace.open("rb") as source, Path(folder, f"{rank}.json").open("wb") as copy:
                copy.write(source.read(2) + b'  "distributedInfo": {"rank": %d, "world_size": 8},\n' % rank)
                while block := source.read(1 << 24):
                    copy.write(block)

        add_rank(0)
        print(f"PyTorch trace, {trace.stat().st_size / 1e6:,.0f} MB")
        seconds, mib = min(measure([sys.executable, "-c", OURS, folder]) for _ in range(3))
        show("Devices", seconds, mib)
        peer = measure([sys.argv[1], "-c", PEER, folder])
        show("HolisticTraceAnalysis", *peer, f"{peer[0] / seconds:.1f}x the time, {peer[1] / mib:.1f}x the memory")
        for rank in range(1, 8):
            add_rank(rank)
        eight = measure([sys.executable, "-c", OURS, folder])
        show("Devices of eight ranks", *eight, f"{eight[0] / seconds:.1f}x the time of one")


if __name__ == "__main__":
    main()
