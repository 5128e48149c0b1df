"""A HUD on loopback that follows the service's contract, and can be told to misbehave."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


def _time(row):
    return row.get("metadata_info.timestamp") or row["granularity_bucket"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        self.server.requests.append((query, dict(self.headers)))
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "hang":
            self.server.stopping.wait(10)
            return
        status, headers, body = fault or self.answer(url.path, query)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value).replace("{path}", self.path))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(data)

    def answer(self, path, query):
        if path != "/api/benchmark/group_data":
            return 404, {}, "<html>Not found</html>"
        missing = [name for name in ("repo", "benchmark_name", "start_time", "end_time") if name not in query]
        if missing:
            return 400, {}, {"error": "Invalid query parameters", "details": dict.fromkeys(missing, "Required")}
        (start,), (end,) = query["start_time"], query["end_time"]
        if not (TIME.fullmatch(start) and TIME.fullmatch(end)):
            return 500, {}, "Internal Server Error"
        if query["repo"] + query["benchmark_name"] != ["pytorch/executorch", "ExecuTorch"]:
            return 200, {}, []
        tables = []
        for table in self.server.tables:
            if rows := [row for row in table["rows"] if start <= _time(row)[:19] < end]:
                group = {name: table["groupInfo"][name] for name in query["group_table_by_fields"]}
                tables.append({"groupInfo": group | {"total_rows": len(rows)}, "rows": rows})
        return 200, {}, tables

    def log_message(self, *_):
        pass


@contextmanager
def serving(tables=(), faults=()):
    """Each fault answers one request: `(status, headers, body)`, "hang", or None for the true answer."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tables, server.faults, server.requests = tables, list(faults), []
        server.url, server.stopping = f"http://127.0.0.1:{server.server_port}", threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()


def table(model="mv3", backend="mps", device="Apple iPhone 15 (private)", arch="iOS 18.0", days=(1, 2, 3), failed=()):
    """A table with a job at midnight on each of these days of June 2025, the latest first."""
    rows = [
        {"workflow_id": day, "job_id": 100 + day, "metadata_info.timestamp": f"2025-06-{day:02}T00:00:00Z"}
        | ({"FAILURE_REPORT": 0} if day in failed else {"avg_inference_latency(ms)": day + 0.5})
        for day in sorted({*days, *failed}, reverse=True)
    ]
    group = {"model": model, "backend": backend, "device": device, "arch": arch, "total_rows": len(rows)}
    return {"groupInfo": group, "rows": rows}


def cuda_table(times, model="openai/whisper-small_non-quantized"):
    """A table with the labels and metrics of ExecuTorch's cuda_benchmark.py, and a job at each time."""
    rows = [
        {"workflow_id": n, "job_id": 900 + n, "granularity_bucket": f"{time:%Y-%m-%dT%H}:00:00Z"}
        | {"throughput(tokens/sec)": 200 - n % 3, "total_inference_time(ms)": 500 + n % 3, "model_load_time(ms)": 900}
        for n, time in enumerate(times)
    ]
    group = {"model": model, "backend": "cuda-aoti", "device": "NVIDIA A10G", "arch": "580.82.07"}
    return {"groupInfo": group | {"total_rows": len(rows)}, "rows": rows}
