"""A real Prometheus and a real Pushgateway, on loopback and with a configuration of their own."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import requests


def wait_for(check, what):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if result := check():
                return result
        time.sleep(0.05)
    raise AssertionError(f"timed out waiting for {what}")


@contextmanager
def serve(program, folder, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [program, f"--web.listen-address={address}", "--log.level=warn", *arguments]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            url = f"http://{address}"
            wait_for(lambda: process.poll() is not None or requests.get(f"{url}/-/ready", timeout=30).ok, program)
            assert process.poll() is None
            yield url
        finally:
            process.kill()


def pushgateway(program, folder):
    return serve(program, folder, "--persistence.file=")


def prometheus(program, folder, scrape=None):
    """Serves the blocks in `folder`/data, and scrapes the gateway at `scrape`."""
    jobs = (
        [{"job_name": "gateway", "honor_labels": True, "static_configs": [{"targets": [scrape[7:]]}]}] if scrape else []
    )
    settings = {"global": {"scrape_interval": "200ms"}, "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(json.dumps(settings), encoding="utf-8")
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--storage.tsdb.retention.time=100y"]
    return serve(program, folder, *options)


def query(url, text):
    """Each series that `text` selects, as (labels, [(milliseconds, value)])."""
    reply = requests.get(f"{url}/api/v1/query", params={"query": text}, timeout=30)
    reply.raise_for_status()
    return [
        (one["metric"], [(round(at * 1000), float(value)) for at, value in one.get("values") or [one["value"]]])
        for one in reply.json()["data"]["result"]
    ]
