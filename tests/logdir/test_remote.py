import functools
import gzip
import http.server
import io
import json
import os
import random
import sys
import threading
import zipfile

import fsspec
import pytest

from tb_kernel_plugin.errors import TraceError
from tb_kernel_plugin.index.indexer import Indexer
from tb_kernel_plugin.logdir.discovery import discover
from tb_kernel_plugin.logdir.remote_stream import RemoteStream
from tb_kernel_plugin.logdir.storage import open_trace
from tests.support.trace_builder import training_trace

STEP_NS = 205_000


@pytest.fixture(scope="module")
def s3():
    """A client of a local S3 server, to which this process and its workers are pointed."""
    boto3, s3fs = pytest.importorskip("boto3"), pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "FSSPEC_S3_ENDPOINT_URL": endpoint,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        patch.setitem(pytest.importorskip("fsspec.config").conf, "s3", {"endpoint_url": endpoint})
        client = boto3.client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="logs")
        yield client
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture
def web(tmp_path, monkeypatch):
    """Python's own file server, which does not serve ranges."""
    pytest.importorskip("aiohttp")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def durations(source, **options):
    entries = Indexer(**options).entries(discover(source).files)
    return {entry.trace.file: entry.summary.duration_ns for entry in entries}


@pytest.mark.parametrize("isolate", [False, True])
def test_a_bucket_is_a_logdir(s3, isolate):
    trace = training_trace(steps=1).to_bytes()
    for key, body in {
        "a/run [1]/": b"",
        "a/run [1]/w 0.1.pt.trace.json": trace,
        "a/run [1]/w 0.2.pt.trace.json.gz": gzip.compress(trace),
        "a/model.pt": b"PK\3\4",
        "a-sibling/t.json": trace,
    }.items():
        s3.put_object(Bucket="logs", Key=key, Body=body)
    files = discover("s3://logs/a/").files
    assert [(f.run, f.worker, f.cycle) for f in files] == [("run [1]", "w 0", n) for n in (0, 1)]
    assert durations("s3://logs/a", isolate=isolate) == {f.file: STEP_NS for f in files}
    assert discover("s3://logs/a", ["run [1]", "run", "model.pt"]).files == files
    [single] = discover(files[0].url).files
    assert Indexer().lookup(single).summary.duration_ns == STEP_NS


def test_new_and_changed_objects_are_seen(s3):
    s3.put_object(Bucket="logs", Key="live/a.json", Body=training_trace(steps=1).to_bytes())
    assert durations("s3://logs/live") == {"a.json": STEP_NS}
    for key in ("live/a.json", "live/b.json"):
        s3.put_object(Bucket="logs", Key=key, Body=training_trace(steps=2).to_bytes())
    assert durations("s3://logs/live") == {"a.json": 2 * STEP_NS, "b.json": 2 * STEP_NS}


@pytest.mark.parametrize("url", ["s3://logs/absent", "s3://no-such-bucket"])
def test_a_missing_object(s3, url):
    with pytest.raises(TraceError, match=f"{url}: no such file"):
        discover(url)


def test_a_web_address(web, tmp_path):
    trace = training_trace(steps=100)
    trace.write(tmp_path, "t.json")
    indexer = Indexer()
    [entry] = indexer.entries(discover(f"{web}/t.json?signature=secret").files)
    assert (entry.trace.file, entry.summary.duration_ns) == ("t.json", 100 * STEP_NS)
    assert indexer.warnings == []
    with open_trace(entry.trace.url) as stream:
        assert json.load(stream)["traceEvents"] == trace.events


def write_archive(directory, steps):
    with zipfile.ZipFile(directory / "logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run/t.json", training_trace(steps=steps).to_bytes())


@pytest.mark.parametrize(
    ("url", "file"),
    [
        ("zip://run/t.json::{}/logs.zip", "t.json"),
        ("zip://run::file://{}/logs.zip", "t.json"),
        ("zip://::file://{}/logs.zip", "run/t.json"),
        ("simplecache::zip://run::file://{}/logs.zip", "t.json"),
        ("simplecache::file://{}/run/t.json", "t.json"),
        ("simplecache::local://{}", "run/t.json"),
    ],
)
def test_a_chained_url_is_read_and_follows_changes(tmp_path, url, file):
    for steps in (1, 2):
        write_archive(tmp_path, steps)
        training_trace(steps=steps).write(tmp_path / "run", "t.json")
        indexer = Indexer()
        [entry] = indexer.entries(discover(url.format(tmp_path)).files)
        assert (entry.trace.file, entry.summary.duration_ns) == (file, steps * STEP_NS)
        assert (indexer.warnings, indexer.lookup(entry.trace)) == ([], entry)
        assert discover(url.format(tmp_path), [entry.trace.run, "absent"]).files == [entry.trace]


def test_an_archive_in_a_bucket_is_read_by_a_worker(s3, tmp_path):
    write_archive(tmp_path, steps=1)
    s3.put_object(Bucket="logs", Key="logs.zip", Body=(tmp_path / "logs.zip").read_bytes())
    assert durations("zip://::s3://logs/logs.zip", isolate=True) == {"run/t.json": STEP_NS}


@pytest.mark.parametrize("rewritten", [False, True])
def test_a_store_whose_listing_spells_versions_differently(tmp_path, rewritten):
    """fsspec's memory store lists a time as a number, and describes it as a datetime."""
    store, data = fsspec.filesystem("memory"), training_trace(steps=1).to_bytes()
    store.pipe(f"{tmp_path}/t.json", data)
    [trace] = discover(f"memory://{tmp_path}").files
    if rewritten:
        store.pipe(f"{tmp_path}/t.json", data)
    indexer = Indexer()
    [entry] = indexer.entries([trace])
    assert [warning.code for warning in indexer.warnings] == (["file_changed"] if rewritten else [])
    assert indexer.lookup(trace) == (None if rewritten else entry)


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(TraceError, match=r"pip install 'tb-kernel-plugin\[gcs\]'"):
        discover("gs://bucket/logs")


def test_an_unknown_scheme():
    with pytest.raises(TraceError, match="nonsense://logs: cannot be opened"):
        discover("nonsense://logs")


def test_a_remote_stream_behaves_as_a_file():
    chance = random.Random(0)
    data = chance.randbytes(500_000)
    plain, remote = io.BytesIO(data), io.BufferedReader(RemoteStream(io.BytesIO(data)))
    for _ in range(200):
        size = chance.choice([1, 100, 70_000])
        assert remote.read(size) == plain.read(size)
        move = chance.choice([(0, 1), (0, 0), (-5, 2), (chance.randrange(len(data)), 0)])
        assert remote.seek(*move) == plain.seek(*move)


def test_a_remote_stream_makes_few_requests_and_starts_small():
    requests = []

    class Counted(io.BytesIO):
        def read(self, size):
            requests.append(size)
            return super().read(size)

    stream = io.BufferedReader(RemoteStream(Counted(bytes(20_000_000))))
    while stream.read(1 << 16):
        pass
    assert requests[0] == 1 << 16
    assert len(requests) < 10
