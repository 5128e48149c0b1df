"""The store on S3 and Azure. Every client gets explicit keys and a loopback endpoint, or is never made."""

import os
import shutil
import signal
import traceback
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qs, quote

import pytest

from perfutils import InputError, open_store
from perfutils.errors import ServiceError
from perfutils.services.buckets import RETRIES, bucket_options
from perfutils.stores.delta import snapshot, storage
from tests.services.kusto_rig import MODULES, azurite
from tests.stores import buckets, workers
from tests.stores.contract import StoreContract, assert_same, some_runs
from tests.stores.workers import CONTEXT, Worker, stored_runs

COMMIT, DATA = r"PUT .*_delta_log/\d+\.json", r"PUT .*part.*\.parquet"


@pytest.fixture(params=["s3", "azure"])
def bucket(request, need, monkeypatch):
    need(find_spec("moto"), "moto is not installed")
    if request.param == "azure":
        need(shutil.which("node") and MODULES.is_dir(), "Azurite is not installed: run .ci/tools.d/kusto.sh")
    monkeypatch.setenv("no_proxy", "*")
    bucket = getattr(buckets, request.param)()
    for name, value in bucket.variables.items():
        monkeypatch.setenv(name, value)
    return bucket


only_s3 = pytest.mark.parametrize("bucket", ["s3"], indirect=True)
only_azure = pytest.mark.parametrize("bucket", ["azure"], indirect=True)


@pytest.fixture
def store(bucket):
    return open_store(bucket.location)


class TestContract(StoreContract):
    pass


def faults(bucket):
    return sum(action is not None for _, action in bucket.control())


def test_eight_racing_writers_lose_and_double_nothing(bucket):
    barrier = CONTEXT.Barrier(8)
    writers = [Worker(workers.add_runs, bucket.location, [0, 1 + number], barrier) for number in range(8)]
    acknowledged = [reply for writer in writers for reply in writer.finish()]
    assert sorted(stored_runs(bucket.location)) == list(range(9))
    assert sorted(reply for reply in acknowledged if reply[1]) == [(run, 3) for run in range(9)]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("match", "action", "every", "lands"),
    [(DATA, "cut", 1, False), (COMMIT, "drop", 1, False), (COMMIT, "cut", 1, True), (COMMIT, "drop", 2, True)],
    ids=["after the data", "before the commit", "after the commit", "in the compaction"],
)
def test_a_writer_killed_mid_import(bucket, store, match, action, every, lands):
    for number in range(3):
        store.add(some_runs([number]))
    barrier = CONTEXT.Barrier(2)
    writer = Worker(workers.add_runs, bucket.location, [3], barrier)
    bucket.control(match=match, action=action, every=every, kill=writer.process.pid)
    barrier.wait(120)
    assert writer.finish(-signal.SIGKILL) == []
    assert stored_runs(bucket.location) == list(range(3 + lands))
    assert store.add(some_runs([3])) == (0 if lands else 3)
    assert stored_runs(bucket.location) == list(range(4))


def test_throttling_is_waited_out(bucket, store):
    bucket.control(match=".", action="throttle", every=4, times=1000)
    assert [store.add(some_runs([0])), store.add(some_runs([0, 1]))] == [3, 3]
    assert_same(store.read(), some_runs([0, 1]))
    assert faults(bucket) > 5


def test_lasting_throttling_is_an_error_that_adds_nothing(bucket, store, monkeypatch):
    store.add(some_runs([0]))
    monkeypatch.setitem(RETRIES, "max_retries", "1")
    bucket.control(match=COMMIT, action="throttle", times=1000)
    with pytest.raises(ServiceError, match=r"503.*safe to try again"):
        open_store(bucket.location).add(some_runs([1]))
    bucket.control()
    assert stored_runs(bucket.location) == [0]


@pytest.mark.parametrize("action", ["cut", "drop"])
@pytest.mark.parametrize("creating", [False, True])
def test_a_connection_lost_at_the_commit_adds_the_rows_once_and_says_so(bucket, store, action, creating):
    before = [] if creating else [0]
    store.add(some_runs(before))
    bucket.control(match=COMMIT, action=action)
    assert store.add(some_runs([*before, 1])) == 3
    assert faults(bucket) == 1
    assert stored_runs(bucket.location) == [*before, 1]


def test_a_refusal_that_echoes_the_request_shows_no_secret(bucket, store):
    store.add(some_runs([0]))
    for match, use in {
        DATA: lambda: store.add(some_runs([1])),
        r"GET .*part.*\.parquet": store.read,
        ".": store.runs,
    }.items():
        bucket.control(match=match, action="deny", times=1000)
        with pytest.raises(ServiceError, match="access denied") as caught:
            use()
        shown = "".join(traceback.format_exception(caught.value))
        assert [secret for secret in bucket.secrets if secret in shown] == []


@only_azure
def test_a_shared_access_signature_signs_in_and_is_never_shown(bucket, monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", azurite().sas)
    location = bucket.location.replace("az://", "abfss://")
    assert open_store(location).add(some_runs([0])) == 3
    bucket.control(match=".", action="deny", times=1000)
    with pytest.raises(ServiceError, match="access denied") as caught:
        open_store(location)
    signature, shown = parse_qs(azurite().sas)["sig"][0], "".join(traceback.format_exception(caught.value))
    assert signature not in shown and quote(signature, safe="")[:12] not in shown


@only_s3
def test_the_commands_take_a_bucket_and_no_secret_reaches_their_output(bucket, cli, tmp_path):
    format_1 = Path(__file__).with_name("format_1")
    done = [cli("ingest", format_1, "--store", bucket.location) for _ in range(2)]
    assert [one.stdout.split(" new")[0] for one in done] == ["Added 29", "Added 0"]
    assert_same(open_store(bucket.location).read(), open_store(format_1).read())
    done.append(cli("regressions", bucket.location, "--output-dir", tmp_path))
    assert done[-1].returncode == 0, done[-1].stderr
    bucket.control(match=".", action="deny", times=1000)
    done.append(cli("export", bucket.location, "-", "--debug"))
    assert done[-1].returncode == 3 and "access denied" in done[-1].stderr
    shown = "".join(one.stdout + one.stderr for one in done)
    shown += "".join(path.read_text(encoding="latin-1") for path in tmp_path.rglob("*.*"))
    assert bucket.location in shown and [secret for secret in bucket.secrets if secret in shown] == []


@only_s3
def test_requests_do_not_grow_with_the_number_of_imports(bucket, monkeypatch):
    monkeypatch.setattr(snapshot, "LOOSE_FILES", 2)
    counts = []
    for number in range(12):
        open_store(bucket.location).add(some_runs([number]))
        open_store(bucket.location).read()
        counts.append(len(bucket.control()))
    assert counts[-2:] == counts[4:6]


def test_damage_in_a_bucket_is_refused(bucket, store):
    for number in range(3):
        store.add(some_runs([number]))
    storage.Storage(bucket.location).write(f"_delta_log/{2:020}.json", b"")
    with pytest.raises(InputError, match="damaged"):
        store.read()


def test_places_that_are_not_stores(bucket, warnings_heard):
    with pytest.raises(InputError, match="no such bucket or container"):
        open_store(bucket.location.replace("://", "://absent-"))
    storage.Storage(bucket.location).write("results.csv", b"a,b\n")
    with pytest.raises(InputError, match=r"not a store, and holds results\.csv"):
        open_store(bucket.location).add(some_runs([0]))
    assert open_store(f"{bucket.location}-typo").read().empty and "no store at" in warnings_heard[0]


@pytest.fixture
def no_client(monkeypatch):
    for module, name in ((snapshot, "DeltaTable"), (storage, "DeltaStorageHandler")):
        monkeypatch.setattr(module, name, lambda *arguments, **options: pytest.fail("a client was made"))


@pytest.mark.parametrize(
    ("location", "variables", "advice"),
    [
        ("s3://b/p", {}, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
        ("S3://b/p", {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": " "}, "AWS_SECRET_ACCESS_KEY"),
        ("az://c/p", {"AZURE_STORAGE_ACCOUNT_NAME": "lab", "AZURE_CLIENT_ID": "id"}, "AZURE_STORAGE_SAS_TOKEN"),
        ("az://c/p", {"AZURE_STORAGE_ACCOUNT_KEY": "key"}, "AZURE_STORAGE_ACCOUNT_NAME"),
        ("abfss://c@lab.invalid/p", {}, "AZURE_STORAGE_ACCOUNT_KEY"),
        ("gs://b", {"GOOGLE_APPLICATION_CREDENTIALS": ""}, "GOOGLE_APPLICATION_CREDENTIALS"),
    ],
)
def test_with_no_credentials_no_client_is_made(no_client, monkeypatch, location, variables, advice):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=f"the environment has no .* Set .*{advice}"):
        open_store(location)


@pytest.mark.parametrize(
    "location", ["s3://id:hunter2@b/p", "az://c/p?sig=hunter2", "abfss://c:hunter2@h/p", "s3:/hunter2"]
)
def test_a_bad_address_is_refused_and_not_repeated(no_client, location):
    with pytest.raises(InputError, match="s3://") as caught:
        open_store(location)
    assert "hunter2" not in str(caught.value)


def test_the_aws_sdk_is_told_to_keep_away_from_the_metadata_service(monkeypatch):
    """Only options are made here, and no client."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.setenv(name, "false")
    assert bucket_options("s3://b/p")["AWS_ACCESS_KEY_ID"] == "false"
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
