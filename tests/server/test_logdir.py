"""Finding runs, and following a logdir that changes."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tb_kernel_plugin.server.sources import Logdir, parse_logdirs
from tests.server.client import Client
from tests.support.merging import as_rank, merge
from tests.support.trace_builder import TraceBuilder, training_trace

STEP_NS = 205_000


def test_a_logdir_without_traces_says_where_it_looked(client, logdir):
    status = client.wait()
    assert (status["places"], status["runs"], status["run"]) == ([str(logdir)], [], None)


def test_a_missing_logdir_is_named_and_found_once_it_exists(tmp_path):
    client = Client(f"--logdir={tmp_path / 'later'}")
    assert "later: no such file or directory" in client.wait()["problems"][0]["message"]
    training_trace().write(tmp_path / "later" / "a")
    assert client.wait(until=lambda status: status["runs"])["problems"] == []


def test_a_merged_file_gives_its_ranks_until_their_own_files_appear(client, logdir):
    ranks = [as_rank(training_trace(), rank) for rank in range(2)]
    merge(ranks).write(logdir / "a", "all.json")
    assert client.wait("a")["run"]["ranks"] == [0, 1]
    for rank, trace in enumerate(ranks):
        trace.write(logdir / "a", f"w{rank}.json")
    client.wait("a", lambda status: status["run"]["workers"] == ["w0", "w1"])
    assert client.total_ns("a") == 4 * STEP_NS


def test_new_changed_and_deleted_files_are_followed(client, logdir):
    first = training_trace(rank=0).write(logdir / "a", "rank0.json")
    revisions = [client.wait("a")["run"]["revision"]]
    assert client.total_ns("a") == 2 * STEP_NS

    training_trace(rank=1).write(logdir / "a", "rank1.json")
    revisions.append(client.wait("a", lambda s: s["run"]["ranks"] == [0, 1])["run"]["revision"])
    assert client.total_ns("a") == 4 * STEP_NS

    training_trace(rank=0, steps=3).write(logdir / "a", "rank0.json")
    revisions.append(client.wait("a", lambda s: 3 in s["run"]["steps"])["run"]["revision"])
    assert client.total_ns("a") == 5 * STEP_NS

    first.unlink()
    revisions.append(client.wait("a", lambda s: s["run"]["ranks"] == [1])["run"]["revision"])
    assert client.total_ns("a") == 2 * STEP_NS
    assert len(set(revisions)) == 4


def test_a_file_still_being_written_is_read_again(client, logdir):
    path = training_trace().write(logdir / "a")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert client.wait("a")["run"]["partial"]
    path.write_bytes(whole)
    client.wait("a", lambda status: not status["run"]["partial"])
    assert client.total_ns("a") == 2 * STEP_NS


def test_a_bad_file_is_named_and_the_others_load(client, logdir):
    training_trace().write(logdir / "a")
    (logdir / "a" / "empty.1.pt.trace.json").touch()
    (logdir / "b").mkdir()
    (logdir / "b" / "broken.1.pt.trace.json.gz").write_bytes(b"\x1f\x8b not gzip")
    status = client.wait("a")
    (failure,) = status["run"]["failures"]
    assert failure.startswith("a/empty.1.pt.trace.json: ")
    assert [problem["file"] for problem in status["problems"]] == ["b/broken.1.pt.trace.json.gz"]
    assert client.total_ns("a") == 2 * STEP_NS


def test_an_index_that_vanishes_is_built_again(client, logdir, cache_directory):
    training_trace().write(logdir / "a")
    revision = client.wait("a")["run"]["revision"]
    shutil.rmtree(cache_directory)
    assert "being rebuilt" in client.error("table", run="a", query="kernels")
    assert client.wait("a")["run"]["revision"] != revision
    assert client.total_ns("a") == 2 * STEP_NS


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("old:/a,new:s3://b/c", [Logdir("/a", "old"), Logdir("s3://b/c", "new")]),
        ("/with:colon,", [Logdir("/with:colon", "/with:colon")]),
        ("gs://bucket/x", [Logdir("gs://bucket/x", "gs://bucket/x")]),
        ("zip://a::/b.zip", [Logdir("zip://a::/b.zip", "zip://a::/b.zip")]),
        ("simplecache::s3://b", [Logdir("simplecache::s3://b", "simplecache::s3://b")]),
        ("name:/with:colon", [Logdir("/with:colon", "name")]),
    ],
)
def test_logdir_spec_is_split_as_tensorboard_splits_it(spec, expected):
    assert parse_logdirs("", spec) == expected


def test_logdir_spec_keeps_runs_of_one_name_apart(tmp_path):
    training_trace().write(tmp_path / "one" / "run")
    training_trace(scale=2).write(tmp_path / "two" / "run")
    client = Client(f"--logdir_spec=old:{tmp_path / 'one'},new:{tmp_path / 'two'}")
    assert client.wait("new/run")["runs"] == ["old/run", "new/run"]
    assert client.total_ns("new/run") == 4 * STEP_NS


def test_flags_change_attribution_and_reach_the_python_call(logdir):
    trace = TraceBuilder()
    for _ in range(2):
        with trace.range("decode"), trace.range("sample"):
            trace.launch("aten::argmax", "reduce_kernel")
    trace.write(logdir)
    flags = ("--kernels_step_pattern=^decode$", "--kernels_phase_map=sample=other")
    client = Client(f"--logdir={logdir}", *flags)
    assert len(client.wait()["run"]["steps"]) == 2
    rows = client.get("table", run=".", query="kernels")["rows"]
    assert [row["phase"] for row in rows] == ["other", "other"]
    python = client.get("table.py", run=".", query="kernels")["python"]
    assert "step_pattern='^decode$', phases={'sample': 'other'}" in python


def test_a_bad_flag_is_a_message_in_the_panel(logdir):
    training_trace().write(logdir)
    client = Client(f"--logdir={logdir}", "--kernels_step_pattern=(")
    assert "Invalid regular expression" in client.error("status")


@pytest.mark.parametrize(
    ("has_trace", "other_tabs", "active"),
    [(True, ["scalars"], True), (False, [], True), (False, ["scalars"], False)],
)
def test_the_tab_steps_aside_only_for_other_data(logdir, has_trace, other_tabs, active):
    if has_trace:
        training_trace().write(logdir)
    provider = SimpleNamespace(list_plugins=lambda context, experiment_id: other_tabs)
    client = Client(f"--logdir={logdir}", data_provider=provider)
    client.wait()
    assert client.plugin.is_active() is active


def test_the_profiler_tab_is_offered_only_when_it_is_loaded(client, logdir):
    assert not client.wait()["profiler_tab"]
    assert Client(f"--logdir={logdir}", beside=["pytorch_profiler"]).wait()["profiler_tab"]


def test_the_panels_files_are_served_before_the_engine_is_imported(logdir):
    program = (
        "import sys; from tests.server.client import Client;"
        f"response = Client({f'--logdir={logdir}'!r}).request('index.js');"
        "print(response.status_code, 'tb_kernel_plugin.engine' in sys.modules)"
    )
    root = Path(__file__).parents[2]
    ran = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, check=True)
    assert ran.stdout.split() == [b"200", b"False"]


def test_tensorboards_start_imports_none_of_the_engine():
    program = (
        "import sys, tb_kernel_plugin.server.loader;"
        "print(*{'duckdb', 'msgspec', 'numpy', 'pandas', 'pyarrow', 'torch'} & set(sys.modules))"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert loaded.stdout.split() == []
