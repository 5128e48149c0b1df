"""Small outputs in each tool's layout, with made-up numbers, and ways to read them."""

import json
from pathlib import Path

from perfutils import formats
from perfutils.formats.base import File
from perfutils.formats.collection import collect


def read(content, name="file.txt"):
    """The results table of `content`: bytes, text, or a value to write as JSON."""
    text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
    path = Path(name)
    _, reading = formats.read_file(File(path, text if isinstance(text, bytes) else text.encode()))
    return collect([(path, name, reading)])


def values(table, metric):
    return table.loc[table["metric"] == metric, "value"].tolist()


def entry(name, time, **more):
    return {"name": name, "iterations": 100, "real_time": time, "cpu_time": time / 2, "time_unit": "ms"} | more


def google(*entries, date="2025-06-01T14:00:00+02:00"):
    return {"context": {"date": date, "host_name": "ci", "caches": [{"level": 1}]}, "benchmarks": list(entries)}


GENAI = """\
Batch size: 2, prompt tokens: 16, tokens to generate: 64
Prompt processing (time to first token):
\tavg (us):       1.25e+06
\tavg (tokens/s): 25.6
\tp50 (us):       1.2e+06
\tstddev (us):    900
\tn:              5 * 32 token(s)
Token generation:
\tavg (us):       50000
\tavg (tokens/s): 40
\tn:              315 * 2 token(s)
E2E generation (entire generation loop):
\tavg (ms):       4500
\tn:              5
E2E vendor counters:
\tavg (ms):       7
Peak working set size: 2147483648 bytes (2.00 GB)
"""

PERF_TEST = """\
Setting intra_op_num_threads to 4
Session creation time cost: 0.25 s
First inference time cost: 30 ms
Total inference time cost: 1.25 s
Total inference requests: 100
Average inference time cost: 12.5 ms
Number of inferences per second: 80
Peak working set size: 104857600 bytes
Peak working set size:104857600
P50 Latency: 0.012 s
P99 Latency: 2e-02 s
P999 Latency: 0.03 s
"""

TFLITE = """\
INFO: STARTING!
INFO: Num threads: [4]
INFO: Graph: [/data/local/tmp/net_int8.tflite]
INFO: Use gpu: [1]
INFO: Use xnnpack: [0]
INFO: Initialized session in 8ms.
INFO: count=9 first=9000 curr=5000 min=4900 max=9000 avg=6000 std=10
INFO: count=50 first=4000 curr=4100 min=3900 max=4500 avg=4200.5 std=10
INFO: Inference timings in us: Init: 8000, First inference: 9000, Warmup (avg): 6000, Inference (avg): 4200.5
Timings (microseconds): count=59 first=900 curr=400 min=390 max=900 avg=411 std=14
"""

TRTEXEC = """\
&&&& RUNNING TensorRT.trtexec [TensorRT v8601] # trtexec --onnx=zoo/resnet/model.onnx --fp16 --shapes=x:8x3
[06/01/2025-12:00:00] [I] === Model Options ===
[06/01/2025-12:00:00] [I] Selected Device: NVIDIA T4
[06/01/2025-12:00:09] [I] Average on 10 runs - GPU latency: 9 ms - Host latency: 9 ms (enqueue 9 ms)
[06/01/2025-12:00:09] [I] === Performance summary ===
[06/01/2025-12:00:09] [I] Throughput: 500 qps
[06/01/2025-12:00:09] [I] Latency: min = 2 ms, max = 4 ms, mean = 2.5 ms, median = 2.4 ms, percentile(99%) = 3 ms
[06/01/2025-12:00:09] [I] End-to-End Host Latency: min = 5 ms, max = 7 ms, mean = 6 ms, percentile(90%) = 7 ms
[06/01/2025-12:00:09] [I] H2D Latency: min = 0.1 ms, max = 0.3 ms, mean = 0.2 ms
[06/01/2025-12:00:09] [I] GPU Compute Time: min = 1 ms, max = 3 ms, mean = 2 ms
[06/01/2025-12:00:09] [I] Total GPU Compute Time: 3 s
[06/01/2025-12:00:09] [V] Throughput: the observed throughput, computed by dividing the queries by the walltime.
[06/01/2025-12:00:09] [V] Latency: the sum of H2D Latency, GPU Compute Time, and D2H Latency.
&&&& PASSED TensorRT.trtexec [TensorRT v8601] # trtexec --onnx=zoo/resnet/model.onnx --fp16 --shapes=x:8x3
"""
