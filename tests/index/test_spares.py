"""Workers that are kept from one list of files for the next."""

import threading
from contextlib import closing

import pytest

from tb_kernel_plugin.index.entry import IndexEntry
from tb_kernel_plugin.index.indexer import Indexer
from tb_kernel_plugin.index.workers import local, resources
from tb_kernel_plugin.index.workers.process import Worker
from tb_kernel_plugin.index.workers.spares import Spares
from tests.index.test_workers import eventually, is_gone, make_endless, workers_of
from tests.server.client import Client
from tests.support.trace_builder import training_trace


@pytest.fixture
def spares():
    with closing(Spares()) as made:
        yield made


def index(trace, spares):
    [entry] = Indexer(isolate=True).entries([trace], spares=spares)
    assert isinstance(entry, IndexEntry)


def test_reading_ahead_starts_one_worker_and_leaves_none(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(local, "Worker", lambda: started.append(1) or Worker())
    for run in "abcd":
        training_trace().write(tmp_path / "logs" / run)
    client = Client(f"--logdir={tmp_path / 'logs'}")
    client.wait("a")
    eventually(lambda: "kernels-index" not in [thread.name for thread in threading.enumerate()])
    assert [client.get("status", run=run)["run"]["indexed"] for run in "abcd"] == [1] * 4
    assert (len(started), workers_of()) == (1, [])


def test_a_worker_that_died_while_idle_costs_no_file(ranks, spares):
    first, second = ranks(2)
    index(first, spares)
    [idle] = workers_of()
    idle.kill()
    eventually(lambda: is_gone(idle))
    index(second, spares)


def test_a_cancelled_worker_is_not_kept(ranks, spares, monkeypatch):
    monkeypatch.setattr(resources, "text_bytes", lambda trace: trace.size)
    first, endless, last = ranks(3)
    make_endless(endless)
    entries = Indexer(workers=1, isolate=True).entries([first, endless], spares=spares)
    next(entries)
    entries.close()
    assert (len(spares), workers_of()) == (0, [])
    index(last, spares)


def test_idle_workers_count_against_the_memory(ranks, spares, monkeypatch):
    monkeypatch.setattr(resources, "memory_budget", lambda: 1)
    index(ranks(1)[0], spares)
    assert workers_of() == []
