import gzip
import itertools
import operator
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from tb_kernel_plugin.errors import TraceError
from tb_kernel_plugin.index import build
from tb_kernel_plugin.index.entry import Failure
from tb_kernel_plugin.index.indexer import Indexer
from tb_kernel_plugin.index.options import IndexOptions, index_options
from tb_kernel_plugin.index.schema import KERNELS
from tb_kernel_plugin.index.workers import local, resources
from tb_kernel_plugin.index.workers.chunks import Helpers
from tb_kernel_plugin.index.workers.process import Worker, WorkerLostError
from tb_kernel_plugin.logdir.discovery import discover
from tests.support.trace_builder import training_trace

STEP_NS = 205_000


def workers_of(pid=None):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            found += [child] if "import serve" in " ".join(child.cmdline()) else []
        except psutil.Error:
            continue
    return found


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def make_endless(trace):
    """Whoever opens the file now waits, as on a hung disk."""
    Path(trace.url).unlink()
    os.mkfifo(trace.url)


@pytest.fixture
def worker():
    started = Worker()
    yield started
    started.stop()


@pytest.fixture
def by_file_size(monkeypatch):
    """Lets jobs be planned without their files being opened."""
    monkeypatch.setattr(resources, "text_bytes", operator.attrgetter("size"))


def test_a_worker_returns_and_raises(worker):
    assert worker.call(os.getpid) != os.getpid()
    with pytest.raises(ZeroDivisionError):
        worker.call(divmod, 1, 0)
    assert worker.call(bytes.upper, b"a" * 5_000_000) == b"A" * 5_000_000


def test_stray_output_does_not_disturb_a_worker(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('hello', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    noisy = Worker()
    assert noisy.call(os.write, 1, b"noise") == 5
    assert noisy.call(os.read, 0, 1) == b""
    noisy.stop()


def test_a_worker_imports_what_its_parent_would(tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit('the working directory was searched')")
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path] + ["extra"])
    monkeypatch.chdir(tmp_path)
    started = Worker()
    assert started.call(eval, "__import__('sys').path") == sys.path
    started.stop()


def test_a_lost_worker_says_how_it_ended(worker):
    with pytest.raises(WorkerLostError, match="status 3"):
        worker.call(os._exit, 3)


def test_chunks_are_mapped_in_order_and_lazily():
    chunks = itertools.count()
    results = Helpers(2, "operator").map(operator.neg, chunks)
    assert list(itertools.islice(results, 20)) == [-n for n in range(20)]
    assert next(chunks) <= 33
    assert len(workers_of()) == 2
    results.close()
    assert workers_of() == []


def test_the_caller_takes_the_chunks_that_its_helpers_have_no_room_for():
    def slow_elsewhere(caller):
        time.sleep(0 if os.getpid() == caller else 0.5)
        return os.getpid()

    pids = list(Helpers(1, "time").map(slow_elsewhere, [os.getpid()] * 5))
    assert [pid == os.getpid() for pid in pids] == [False, False, True, True, True]


def test_errors_come_in_the_order_of_the_chunks():
    results = Helpers(1, "operator").map(int, ["1", "first", "second"])
    assert next(results) == 1
    with pytest.raises(ValueError, match="first"):
        next(results)
    assert workers_of() == []


def test_without_helpers_no_process_is_started():
    chunks = itertools.count()
    results = Helpers(0, "operator").map(operator.neg, chunks)
    assert (next(results), next(results), next(chunks), workers_of()) == (0, -1, 2, [])


@pytest.mark.parametrize("name", ["t.json", "t.json.gz"])
def test_a_file_parsed_in_parallel_gives_the_same_index(tmp_path, monkeypatch, name):
    data = training_trace(steps=700).to_bytes(indent=8)
    (tmp_path / name).write_bytes(gzip.compress(data, 1) if name.endswith("gz") else data)
    files = discover(str(tmp_path)).files
    [serial] = Indexer().entries(files)
    table = (serial.directory / KERNELS.file).read_bytes()
    Indexer().discard(serial)
    monkeypatch.setattr(local, "BYTES_PER_PARSER", 1)
    counts = []
    [parallel] = Indexer(workers=2, isolate=True).entries(
        files, lambda trace, fraction: counts.append(len(workers_of()))
    )
    assert max(counts) == 2
    assert parallel.summary.duration_ns == 700 * STEP_NS
    assert (parallel.directory / KERNELS.file).read_bytes() == table
    assert workers_of() == []


def test_isolated_jobs_never_run_here_and_take_their_formulas(ranks, monkeypatch, tmp_path):
    def formula(inputs):
        (tmp_path / f"{os.getpid()}.ran").touch()

    monkeypatch.delattr(build, "write_index")
    indexer = Indexer(IndexOptions(formulas={"aten::mm": formula}), workers=2, isolate=True)
    entries = indexer.entries(ranks(4))
    assert sorted(e.summary.duration_ns for e in entries) == [n * STEP_NS for n in (1, 2, 3, 4)]
    assert len(list(tmp_path.glob("*.ran"))) == 2


def test_memory_limits_how_many_files_are_read_at_once(ranks, monkeypatch):
    monkeypatch.setattr(resources, "memory_budget", lambda: 1)
    counts = []
    indexer = Indexer(workers=8, isolate=True)
    list(indexer.entries(ranks(3), lambda trace, fraction: counts.append(len(workers_of()))))
    assert max(counts) == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cpu_affinity_is_respected(worker):
    worker.call(os.sched_setaffinity, 0, {min(os.sched_getaffinity(0))})
    assert worker.call(resources.usable_cpus) == 1


@pytest.mark.parametrize("isolate", [False, True])
def test_bad_files_fail_alone(ranks, isolate):
    deleted, emptied, good = files = ranks(3)
    Path(deleted.url).unlink()
    Path(emptied.url).write_bytes(b"")
    first, second, third = Indexer(workers=1, isolate=isolate).entries(files)
    assert first == Failure(deleted, "cannot be read: No such file or directory")
    assert second.cause.startswith("the file is empty")
    assert (third.trace, third.summary.duration_ns) == (good, 3 * STEP_NS)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(Path.unlink, "cannot be read"), (lambda path: path.write_text(""), "the file is empty")],
)
def test_a_bad_capture_is_named(ranks, tmp_path, spoil, cause):
    capture = training_trace().write(tmp_path, "capture.json")
    options = index_options(capture=str(capture))
    spoil(capture)
    [failure] = Indexer(options).entries(ranks(1))
    assert failure.cause.startswith(f"the capture {capture}: {cause}")


def test_an_unexpected_exception_is_a_failure(ranks, monkeypatch, caplog):
    caplog.set_level("DEBUG", "tb_kernel_plugin")
    monkeypatch.setattr(build, "write_index", lambda *_: 1 / 0)
    [failure] = Indexer().entries(ranks(1))
    assert failure.cause.startswith("could not be indexed: ZeroDivisionError")
    assert "1 / 0" in caplog.text


@pytest.mark.usefixtures("by_file_size")
def test_a_killed_worker_costs_one_file(ranks):
    files = ranks(2)
    make_endless(files[0])
    threading.Thread(target=lambda: eventually(workers_of)[0].kill()).start()
    failure, entry = Indexer(workers=1, isolate=True).entries(files)
    assert failure.cause.startswith("a worker process was killed")
    assert entry.summary.duration_ns == 2 * STEP_NS


@pytest.mark.usefixtures("by_file_size")
def test_closing_the_iterator_cancels(ranks):
    files = ranks(2)
    make_endless(files[1])
    entries = Indexer(workers=2, isolate=True).entries(files)
    assert next(entries).trace == files[0]
    assert len(workers_of()) == 1
    entries.close()
    assert workers_of() == []


@pytest.mark.usefixtures("by_file_size")
def test_closing_the_indexer_cancels_from_another_thread(ranks):
    files = ranks(1)
    make_endless(files[0])
    indexer = Indexer(isolate=True)
    threading.Thread(target=lambda: eventually(workers_of) and indexer.close()).start()
    assert list(indexer.entries(files)) == []
    assert workers_of() == []


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_busy_workers_end_with_their_parent(ending):
    script = """
import signal, time
from tb_kernel_plugin.index.workers.process import Worker
signal.signal(signal.SIGINT, signal.default_int_handler)
Worker().call(exec, "from tb_kernel_plugin.index.workers.chunks import *; import time; "
    "list(Helpers(2, 'time').map(time.sleep, [600, 600]))")
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as parent:
        eventually(lambda: len(workers_of(parent.pid)) == 3)
        workers = workers_of(parent.pid)
        parent.send_signal(ending)
    assert eventually(lambda: all(map(is_gone, workers)))


def test_a_script_needs_no_main_guard(ranks, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""
from tb_kernel_plugin.index.indexer import Indexer
from tb_kernel_plugin.logdir.discovery import discover
print("started")
[entry] = Indexer(isolate=True).entries(discover({ranks(1)[0].url!r}).files)
print(entry.summary.duration_ns)
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"started\n{STEP_NS}\n", "")


def test_workers_must_be_positive():
    with pytest.raises(TraceError, match="at least 1"):
        Indexer(workers=0)
