"""Result folders of `perfutils bench` and of ONNX Runtime's EP perf harness."""

CPU = "ORT-CPUFp32"
EP7 = (CPU, "ORT-CUDAFp32", "ORT-TRTFp32", "TRTFp32", "ORT-CUDAFp16", "ORT-TRTFp16", "TRTFp16")
EP5 = tuple(name for name in EP7 if name.startswith("ORT-"))

RESULTS, PROFILES = "results.parquet", "profiles"
FAIL_CSV, LATENCY_CSV, SESSION_CSV, STATUS_CSV = "fail.csv", "latency.csv", "session.csv", "status.csv"
METRICS_CSV, OP_METRICS_CSV, SPECS_CSV, SUCCESS_CSV = "metrics.csv", "op_metrics.csv", "specs.csv", "success.csv"

# In latency.csv and session.csv, a header is a provider's name and one of these endings.
MEAN, P90, MEMORY = " \nmean (ms)", " \n90th percentile (ms)", " \npeak memory usage (MiB)"
SESSION, SECOND_SESSION = " \n session creation time (s)", " \n second session creation time (s)"
