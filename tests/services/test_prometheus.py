import io
import math
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
import requests
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from perfutils import open_store
from perfutils.errors import InputError, ServiceError
from perfutils.results import results_table, runs_table
from perfutils.services.prometheus.gauges import write_openmetrics
from perfutils.services.prometheus.points import Naming
from perfutils.services.prometheus.push import Gateway
from tests.services import prometheus_servers as servers

START_MS = 1_748_736_000_000  # 2025-06-01
ODD = 'a "b" \\n\\ {c}, d=é 日本\nsecond\r\tline # EOF'


def run(value, at=0, **columns):
    time = None if at is None else pd.Timestamp(START_MS + at, unit="ms", tz="UTC")
    return {"benchmark": "mv3", "metric": "latency", "unit": "ms", "value": value, "time": time, **columns}


def runs(*rows):
    return runs_table(results_table(rows))


def openmetrics(table, naming=None, **options):
    file = io.StringIO()
    write_openmetrics(table, file, naming or Naming(), **options)
    return file.getvalue()


def samples(table, naming=None, **options):
    families = text_string_to_metric_families(openmetrics(table, naming, **options))
    return [sample for family in families for sample in family.samples]


@pytest.fixture(scope="module")
def program(need):
    return lambda name: need(shutil.which(name), f"{name} is missing: run .ci/tools.d/prometheus.sh")


@pytest.fixture(scope="module")
def gateway(program, tmp_path_factory):
    with servers.pushgateway(program("prometheus-pushgateway"), tmp_path_factory.mktemp("gateway")) as url:
        yield url


def test_prometheus_returns_the_exact_values_after_a_backfill(program, cli, tmp_path):
    # Neighbouring milliseconds in 2004, where multiplying the seconds by 1000 often falls just short.
    dense = {1_080_000_000_000 + step - START_MS: float(step) for step in range(200)}
    rows = [
        run(12.3, at=86_400_000, commit="b"),
        run(1500.0, at=0, commit="a"),
        run(4.2e-08, at=1),
        run(2.5, metric="peak.memory", unit="MiB", backend="cpu", tags={"batch size": 4}),
        run(0.1 + 0.2, benchmark=ODD, metric="token_per_sec", unit="", branch="main"),
        run(math.inf, benchmark="stuck"),
        run(None, at=5, error="crashed"),
        *(run(value, at, metric="count", unit="") for at, value in dense.items()),
    ]
    open_store(tmp_path / "store").add(results_table(rows))
    done = cli("export", "store", "out.om", "--format", "openmetrics", "-t", '{"arch": "x86"}', cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "Wrote 206 points to out.om.\n"), done.stderr
    assert "crashed" in done.stderr
    backfill = ["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=8760h", "out.om", "data"]
    subprocess.run([program("promtool"), *backfill], cwd=tmp_path, check=True, capture_output=True)
    with servers.prometheus(program("prometheus"), tmp_path) as url:
        found = servers.query(url, '{arch="x86"}[50y]')

    def series(name, measurement, points, **labels):
        labels = {"__name__": name, "arch": "x86", "benchmark": "mv3", "measurement": measurement, **labels}
        return labels, [(START_MS + at, value) for at, value in points.items()]

    expected = [
        series("perfutils_latency_seconds", "latency", {0: 1.5, 1: 4.2e-11, 86_400_000: 0.0123}),
        series("perfutils_latency_seconds", "latency", {0: math.inf}, benchmark="stuck"),
        series("perfutils_peak_memory_bytes", "peak.memory", {0: 2_621_440}, backend="cpu", batch_size="4"),
        series("perfutils_token_per_sec", "token_per_sec", {0: 0.30000000000000004}, benchmark=ODD, branch="main"),
        series("perfutils_count", "count", dense),
    ]
    assert len(found) == len(expected)
    for one in expected:
        assert one in found


def test_prometheus_returns_the_exact_newest_values_after_a_push(program, gateway, cli, tmp_path):
    lines = ["model,commit,time,latency (ms),score", "a,c2,2025-06-02,12.3,0.30000000000000004", "a,c1,2025-06-01,9,1"]
    (tmp_path / "r.csv").write_text("\n".join([*lines, '"b ""é"" \\",c1,2025-06-01,4.2e-8,-7']), encoding="utf-8")
    done = cli("export", "r.csv", "--push", gateway, "--job", "a job/1", "-t", '{"host": "a b+c"}', cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, f"Pushed 4 points to {gateway}.\n"), done.stderr
    with servers.prometheus(program("prometheus"), tmp_path, scrape=gateway) as url:
        found = servers.wait_for(lambda: servers.query(url, '{job="a job/1", benchmark!=""}'), "a scrape")
    assert {(labels["__name__"], labels["benchmark"]): value for labels, [(_, value)] in found} == {
        ("perfutils_latency_seconds", "a"): 0.0123,
        ("perfutils_latency_seconds", 'b "é" \\'): 4.2e-11,
        ("perfutils_score", "a"): 0.30000000000000004,
        ("perfutils_score", 'b "é" \\'): -7,
    }
    assert {labels["host"] for labels, _ in found} == {"a b+c"}
    assert not {"c1", "c2"} & {value for labels, _ in found for value in labels.values()}


def held(gateway, job):
    groups = requests.get(f"{gateway}/api/v1/metrics", timeout=30).json()["data"]
    return {
        (group["labels"].get("host"), metric["labels"]["benchmark"]): float(metric["value"])
        for group in groups
        if group["labels"]["job"] == job
        for name, family in group.items()
        if name.startswith("perfutils_")
        for metric in family["metrics"]
    }


def test_a_push_replaces_only_its_own_group_and_never_sends_a_stale_value(gateway, warnings_heard):
    first = [run(1000.0), run(2000.0, benchmark=ODD)]
    for host in "xy":
        Gateway(gateway, "groups").push(runs(*first), Naming(tags={"host": host}))
    crash = {"benchmark": "mv3", "time": "2025-07-01", "error": "out of memory"}
    assert Gateway(gateway[7:] + "/", "groups").push(runs(*first, crash), Naming(tags={"host": "y"})) == 1
    assert held(gateway, "groups") == {("x", "mv3"): 1, ("x", ODD): 2, ("y", ODD): 2}
    assert "out of memory" in warnings_heard[0]


def test_tags_that_the_gateway_would_overwrite_are_kept(gateway):
    assert Gateway(gateway, "own").push(runs(*(run(1.0, tags={"job": name}) for name in "ab")), Naming()) == 2
    page = requests.get(f"{gateway}/metrics", timeout=30).text
    assert 'tag_job="a"' in page and 'tag_job="b"' in page


@pytest.mark.parametrize(
    ("rows", "naming", "message"),
    [
        ([run(1.0, metric="a.b"), run(2.0, metric="a_b")], Naming(), r"'a.b' and 'a_b' would both be perfutils_a_b_s"),
        ([run(1.0, tags={"a.b": 1}), run(2.0, tags={"a_b": 1})], Naming(), r"'a.b' and 'a_b' would both be a_b"),
        ([run(1.0, tags={"a.b": 1})], Naming(tags={"a-b": 2}), "would both be a_b"),
        ([run(1.0, device="x")], Naming(tags={"device": "y"}), "already have device='x'"),
        ([run(1.0, device="x"), run(2.0)], Naming(tags={"device": "x"}), "two series would both be"),
        ([run(None, error="crashed")], Naming(), "no run has a value.*crashed"),
    ],
)
def test_collisions_are_refused_before_anything_is_sent(gateway, rows, naming, message):
    with pytest.raises(InputError, match=message):
        openmetrics(runs(*rows), naming)
    with pytest.raises(InputError, match=message):
        Gateway(gateway, "refused").push(runs(*rows), naming)
    assert held(gateway, "refused") == {}


@pytest.mark.parametrize("times", [["2025-06-01T00:00:00.0001", "2025-06-01T00:00:00.0009"] * 2, ["2025-06-01"] * 4])
def test_runs_in_the_same_millisecond_are_refused_or_merged(times, warnings_heard):
    table = runs(*(run(value, time=time) for value, time in zip([1e3, 2e3, 4e3, 9e3], times, strict=True)))
    with pytest.raises(InputError, match=r"several runs of mv3.*--merge-ties"):
        openmetrics(table)
    assert [sample.value for sample in samples(table, merge_ties=True)] == [3.0]


def test_basic_authentication_comes_from_netrc(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200 if self.headers["Authorization"] == "Basic Y2k6cHc=" else 401)
            self.end_headers()

    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ci password pw", encoding="utf-8")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert Gateway(f"http://127.0.0.1:{server.server_port}").push(runs(run(1.0)), Naming()) == 1


def test_a_gateway_that_is_down_is_named_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ServiceError, match=r"^http://127.0.0.1:\d+: the push failed \(.*refused"):
            Gateway(f"http://user:secret@127.0.0.1:{closed.getsockname()[1]}").push(runs(run(1.0)), Naming())


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1", "http://127.0.0.1:port", "http://127.0.0.1/metrics/job/a"])
def test_an_unusable_address(url):
    with pytest.raises(InputError, match="--push needs"):
        Gateway(url)


def test_a_backfill_leaves_the_last_three_hours_alone(warnings_heard):
    now = pd.Timestamp.now("UTC")
    table = runs(*(run(1.0, time=time) for time in (now - pd.Timedelta(hours=4), now - pd.Timedelta(hours=2), None)))
    assert openmetrics(table).count("perfutils_latency_seconds{") == 1
    assert "Left out 2 of 3" in warnings_heard[0]
    with pytest.raises(InputError, match="--push"):
        openmetrics(table[1:])
