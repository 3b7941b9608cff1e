"""Run jobs on this machine: several files at once, and a large file on several cores."""

import functools
import queue
import threading
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass

from tb_kernel_plugin.index.entry import Progress
from tb_kernel_plugin.index.workers import resources
from tb_kernel_plugin.index.workers.job import Job, Outcome, failure_from, run_job
from tb_kernel_plugin.index.workers.process import Worker
from tb_kernel_plugin.index.workers.spares import Spares

IN_PROCESS_BYTES = 32_000_000
"""Up to this much JSON in all, starting workers takes longer than they save."""
BYTES_PER_PARSER = 24_000_000
"""Likewise, the least that is worth one more process within a file."""
MAX_PARSERS = 8
"""One process reads and merges for them all, and cannot keep more busy."""


@dataclass(frozen=True, eq=False)
class _Task:
    job: Job
    parsers: int
    memory: int


class LocalRunner:
    def __init__(self, workers: int | None, isolate: bool) -> None:
        self._cpus = workers or resources.usable_cpus()
        self._isolate = isolate
        self._batches: set[_Batch] = set()

    def run(
        self, jobs: list[Job], progress: Progress, spares: Spares | None = None
    ) -> Generator[tuple[Job, Outcome], None, None]:
        """Start the jobs in order, and yield each as it ends. Only ``spares`` keeps workers."""
        sizes = [resources.text_bytes(job.trace) for job in jobs]
        total = sum(sizes)
        if not self._isolate and total <= IN_PROCESS_BYTES:
            for job in jobs:
                yield job, run_job(job, 1, functools.partial(progress, job.trace))
            return
        tasks = [self._plan(job, size, total) for job, size in zip(jobs, sizes, strict=True)]
        batch = _Batch(tasks, self._cpus, spares)
        self._batches.add(batch)
        try:
            yield from batch.outcomes(progress)
        finally:
            self._batches.discard(batch)
            batch.cancel()

    def close(self) -> None:
        for batch in list(self._batches):
            batch.cancel()

    def _plan(self, job: Job, size: int, total: int) -> _Task:
        """Give a file its share of the cores, or of those that memory leaves to other files."""
        files_that_fit = max(1, resources.memory_budget() // resources.peak_bytes(size, 1))
        share = max(round(self._cpus * size / max(total, 1)), self._cpus // files_that_fit)
        parsers = max(1, min(share, size // BYTES_PER_PARSER, MAX_PARSERS))
        return _Task(job, parsers, resources.peak_bytes(size, parsers))


class _Batch:
    """Worker processes for one list of jobs. A thread waits on each that is busy."""

    def __init__(self, tasks: list[_Task], cpus: int, spares: Spares | None) -> None:
        self._waiting = deque(tasks)
        self._cpus = cpus
        self._spares = spares
        self._memory = resources.memory_budget()
        self._running: dict[_Task, Worker] = {}
        self._events: queue.SimpleQueue[tuple[_Task, float | Outcome] | None] = queue.SimpleQueue()
        self._lock = threading.RLock()

    def outcomes(self, progress: Progress) -> Generator[tuple[Job, Outcome], None, None]:
        remaining = len(self._waiting)
        self._start_what_fits(None)
        while remaining and (event := self._events.get()):
            task, news = event
            if isinstance(news, float):
                progress(task.job.trace, news)
            else:
                remaining -= 1
                yield task.job, news

    def cancel(self) -> None:
        self._events.put(None)
        with self._lock:
            self._waiting.clear()
            self._spares = None  # A worker that is about to be stopped must not get there.
            workers = list(self._running.values())
        for worker in workers:
            worker.stop()

    def _start_what_fits(self, spare: Worker | None) -> None:
        with self._lock:
            while self._waiting and self._fits(self._waiting[0]):
                task = self._waiting.popleft()
                try:
                    self._running[task], spare = spare or self._new_worker(), None
                except OSError as error:
                    cause = RuntimeError(f"a worker process could not be started: {error}")
                    self._events.put((task, failure_from(cause)))
                else:
                    threading.Thread(target=self._attend, args=[task], daemon=True).start()
            if spare and self._spares is not None:
                self._spares.keep(spare)
                spare = None
            self._make_room()
        if spare:
            spare.stop()

    def _new_worker(self) -> Worker:
        return (self._spares.take() if self._spares else None) or Worker()

    def _make_room(self) -> None:
        """Idle workers hold memory too."""
        if self._spares:
            idle = len(self._spares) * resources.peak_bytes(0, 1)
            if idle + sum(task.memory for task in self._running) > self._memory:
                self._spares.close()

    def _fits(self, task: _Task) -> bool:
        return not self._running or (
            sum(other.parsers for other in self._running) < self._cpus
            and sum(other.memory for other in self._running) + task.memory <= self._memory
        )

    def _attend(self, task: _Task) -> None:
        worker = self._running[task]
        spare: Worker | None = worker

        def report(fraction: float) -> None:
            self._events.put((task, float(fraction)))

        try:
            outcome = worker.call(run_job, task.job, task.parsers, report=report)
        except Exception as error:
            outcome, spare = failure_from(error), None
            worker.stop()
        with self._lock:
            del self._running[task]
            self._start_what_fits(spare)
        self._events.put((task, outcome))
