"""Idle workers, kept from one list of jobs for the next: a start costs more than a small file."""

import contextlib

from tb_kernel_plugin.index.workers.process import Worker, WorkerLostError


class Spares:
    """For one list of jobs at a time. Whoever makes it closes it, once no more jobs are waiting."""

    def __init__(self) -> None:
        self._idle: list[Worker] = []

    def __len__(self) -> int:
        return len(self._idle)

    def keep(self, worker: Worker) -> None:
        self._idle.append(worker)

    def take(self) -> Worker | None:
        """One that died while it was idle must not cost the next file."""
        while self._idle:
            worker = self._idle.pop()
            with contextlib.suppress(WorkerLostError):
                worker.call(int)
                return worker
        return None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().stop()
