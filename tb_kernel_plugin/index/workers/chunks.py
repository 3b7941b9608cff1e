"""Parse the chunks of one file in several processes, of which the caller's is one."""

import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tb_kernel_plugin.index.workers.process import Worker

_CHUNKS_PER_HELPER = 2
"""The one that it works on, and the next."""


class Helpers:
    """Processes that start at once, and import ``module`` while the caller gets ready."""

    def __init__(self, count: int, module: str) -> None:
        self._workers: list[Worker] = []
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(max(count, 1))
        try:
            for _ in range(count):
                self._workers.append(Worker(module))
                self._idle.put(self._workers[-1])
        except OSError:
            self.close()
            raise

    def map(self, function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
        """Like ``map``. This process takes a chunk whenever the helpers have their hands full.

        They end with the last result, so their memory is free for what comes next.
        """
        capacity = _CHUNKS_PER_HELPER * len(self._workers)
        pending: deque[Future[Any]] = deque()
        try:
            for chunk in chunks:
                if sum(not result.done() for result in pending) < capacity:
                    pending.append(self._threads.submit(self._apply, function, chunk))
                else:
                    pending.append(_computed(function, chunk))
                while pending and (pending[0].done() or len(pending) > 3 * capacity):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            self.close()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.stop()

    def _apply(self, function: Callable[[Any], Any], chunk: Any) -> Any:
        worker = self._idle.get()
        try:
            return worker.call(function, chunk)
        finally:
            self._idle.put(worker)


def _computed(function: Callable[[Any], Any], chunk: Any) -> Future[Any]:
    """An error waits its turn too, so that it is the same whoever parsed the chunk."""
    result: Future[Any] = Future()
    try:
        result.set_result(function(chunk))
    except Exception as error:
        result.set_exception(error)
    return result
