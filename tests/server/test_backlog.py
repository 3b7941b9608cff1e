"""The order in which runs are indexed, against an indexer that the test steps by hand."""

import queue
import threading

import pytest

from tb_kernel_plugin.errors import TraceError
from tb_kernel_plugin.index.entry import Failure
from tb_kernel_plugin.logdir.discovery import TraceFile
from tb_kernel_plugin.server import backlog
from tb_kernel_plugin.server.sources import Run


class SteppedIndexer:
    def __init__(self):
        self.started = queue.Queue()
        self.orders = queue.Queue()

    def lookup(self, trace):
        return None

    def entries(self, files, progress, spares):
        progress(files[0], 0.25)
        self.started.put(files[0].run)
        order = self.orders.get(timeout=60)
        if isinstance(order, Exception):
            raise order
        if order == "finish":
            yield from (Failure(trace, "done") for trace in files)

    def close(self):
        self.orders.put("cancel")

    def next_run(self):
        return self.started.get(timeout=60)

    def finish(self, order="finish"):
        """Ends the last batch, and waits until the backlog has nothing more to do."""
        workers = [thread for thread in threading.enumerate() if thread.name == "kernels-index"]
        self.orders.put(order)
        for thread in workers:
            thread.join(60)


def make_run(name, size=100):
    return Run(
        name, "/logs", (TraceFile(f"/logs/{name}", name, name, "w", 0, None, size, "1"),), ()
    )


@pytest.fixture
def indexer():
    return SteppedIndexer()


def backlog_of(indexer, *runs):
    made = backlog.Backlog(indexer)
    made.update(runs)
    return made


def test_the_run_on_screen_comes_first_and_a_huge_one_waits_to_be_asked_for(indexer):
    runs = make_run("a"), make_run("huge", backlog.READ_AHEAD_BYTES + 1), make_run("c")
    work = backlog_of(indexer, *runs)
    work.request(runs[2])
    assert indexer.next_run() == "c"
    assert work.request(runs[2]).progress == 0.25
    indexer.orders.put("finish")
    assert indexer.next_run() == "a"
    indexer.finish()
    assert indexer.started.empty()


def test_a_run_that_left_the_screen_gives_way_and_is_resumed(indexer, monkeypatch):
    monkeypatch.setattr(backlog, "ON_SCREEN_SECONDS", 0)
    first, second = make_run("first"), make_run("second")
    work = backlog_of(indexer, first, second)
    work.request(first)
    assert indexer.next_run() == "first"
    work.request(second)
    assert indexer.next_run() == "second"
    indexer.orders.put("finish")
    assert indexer.next_run() == "first"
    indexer.finish()
    assert work.request(first).pending == 0


def test_two_panels_do_not_cancel_each_others_runs(indexer, monkeypatch):
    monkeypatch.setattr(backlog, "ON_SCREEN_SECONDS", 3600)
    first, second = make_run("first"), make_run("second")
    work = backlog_of(indexer, first, second)
    work.request(first)
    assert indexer.next_run() == "first"
    work.request(second)
    indexer.orders.put("finish")
    assert indexer.next_run() == "second"
    assert work.request(first).pending == 0
    indexer.finish()


def test_a_fault_of_the_whole_batch_is_reported_and_can_be_retried(indexer):
    run = make_run("a")
    work = backlog_of(indexer, run)
    work.request(run)
    indexer.next_run()
    indexer.finish(TraceError("cannot reach the scheduler"))
    assert [r.cause for r in work.request(run).results] == ["cannot reach the scheduler"]
    work.retry(run)
    assert work.request(run).pending == 1
    indexer.next_run()
    indexer.finish()
