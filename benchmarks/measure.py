"""Time a whole process, and follow the memory and CPU time of it and its descendants together."""

import contextlib
import itertools
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import psutil

SAMPLE_SECONDS = 0.05
SAMPLES_PER_LISTING = 5

_CAN_PIN = hasattr(os, "sched_setaffinity")
CORES = sorted(os.sched_getaffinity(0)) if _CAN_PIN else list(range(os.cpu_count() or 1))
"""All that the benchmark was started with."""


@dataclass(frozen=True)
class Measurement:
    seconds: float | None
    """None if there is no figure, and then ``note`` says why."""
    peak_bytes: int | None = None
    cpu_seconds: float | None = None
    megabytes: float | None = None
    """Of JSON read."""
    runs: int = 1
    note: str = ""
    stopped: bool = False
    """It was stopped unfinished, so the figures are lower bounds."""


class BenchmarkError(Exception):
    """A command failed, or gave a wrong answer."""


def measure(
    command: Sequence[object], environment: Mapping[str, str], timeout: float | None = None
) -> tuple[Measurement, str]:
    """Run a command, and return its measurement and its standard output."""
    cpu_before, started = _cpu_of_ended_children(), time.perf_counter()
    process = subprocess.Popen(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, **environment},
        text=True,
    )
    sampler = _Sampler(process.pid)
    sampler.start()
    with process:
        try:
            output, errors = process.communicate(timeout=timeout)
            seconds = time.perf_counter() - started
        except subprocess.TimeoutExpired:
            return Measurement(timeout, sampler.peak_bytes, stopped=True), ""
        finally:
            sampler.ended.set()
            sampler.join()
            process.kill()
    if process.returncode:
        raise BenchmarkError(errors.strip().rpartition("\n")[2] or f"status {process.returncode}")
    # The system's sum lacks workers that nobody waited for, and the samples lack each last moment.
    cpu = max(_cpu_of_ended_children() - cpu_before, sum(sampler.cpu_seconds.values()))
    return Measurement(seconds, sampler.peak_bytes, cpu), output


def combine(runs: Sequence[Measurement]) -> Measurement:
    """Return the median times and the highest peak. One failure makes the whole a failure."""
    if failed := [run for run in runs if run.seconds is None]:
        return failed[0]
    cpu = [run.cpu_seconds for run in runs if run.cpu_seconds is not None]
    return replace(
        runs[0],
        seconds=statistics.median(run.seconds or 0 for run in runs),
        peak_bytes=max(run.peak_bytes or 0 for run in runs) or None,
        cpu_seconds=statistics.median(cpu) if cpu else None,
        runs=len(runs),
        stopped=any(run.stopped for run in runs),
    )


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[int]:
    """Keep the processes started within to some cores, and yield how many they will have."""
    if not _CAN_PIN:
        yield len(CORES)
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[:count])
    try:
        yield len(CORES[:count])
    finally:
        os.sched_setaffinity(0, before)


def _cpu_of_ended_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


class _Sampler(threading.Thread):
    def __init__(self, pid: int) -> None:
        super().__init__()
        self.ended = threading.Event()
        self.peak_bytes = 0
        self.cpu_seconds: dict[int, float] = {}
        self._pid = pid

    def run(self) -> None:
        processes: list[psutil.Process] = []
        for sample in itertools.count():
            if self.ended.wait(SAMPLE_SECONDS):
                return
            # Listing descendants reads all of /proc, which would slow a tool that uses every core.
            if sample % SAMPLES_PER_LISTING == 0:
                with contextlib.suppress(psutil.Error):
                    root = psutil.Process(self._pid)
                    processes = [root, *root.children(recursive=True)]
            self._sample(processes)

    def _sample(self, processes: list[psutil.Process]) -> None:
        # Summed resident sizes count shared libraries once per process, which errs high.
        resident = 0
        for process in processes:
            with contextlib.suppress(psutil.Error):
                resident += process.memory_info().rss
                times = process.cpu_times()
                self.cpu_seconds[process.pid] = times.user + times.system
        self.peak_bytes = max(self.peak_bytes, resident)
