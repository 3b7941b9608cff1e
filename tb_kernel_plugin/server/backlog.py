"""Indexes runs in the background: those on screen first, then the others while they are small."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from tb_kernel_plugin.errors import TraceError
from tb_kernel_plugin.index.entry import Failure, IndexEntry
from tb_kernel_plugin.index.indexer import Indexer, Result
from tb_kernel_plugin.index.workers.spares import Spares
from tb_kernel_plugin.logdir.discovery import TraceFile
from tb_kernel_plugin.server.sources import Run

READ_AHEAD_BYTES = 256 * 2**20
"""How much is indexed before anyone asks. A logdir may hold more than the cache does."""

ON_SCREEN_SECONDS = 1.5
"""A panel that waits for a run asks about it more often than this."""

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunIndex:
    """How far one run has come. A file that changed keeps its old result until it has a new one."""

    results: list[Result]
    pending: int
    progress: float
    """The fraction of its bytes that has been read."""
    rebuilds: int
    """Damaged indexes so far, in any run: the new one has the same name as the old."""


class Backlog:
    def __init__(self, indexer: Indexer) -> None:
        self.indexer = indexer
        self._lock = threading.Lock()
        self._runs: list[Run] = []
        self._asked_at: dict[str, float] = {}
        self._results: dict[str, Result] = {}
        self._fractions: dict[str, float] = {}
        self._looked_up: dict[str, str] = {}
        self._current: str | None = None
        self._working = False
        self._rebuilds = 0

    def update(self, runs: Iterable[Run]) -> None:
        """Take the runs of a new scan, and let go of the files that are no longer there."""
        with self._lock:
            self._runs = list(runs)
            present = {trace.url for run in self._runs for trace in run.files}
            self._results = {url: r for url, r in self._results.items() if url in present}

    def request(self, run: Run) -> RunIndex:
        """Put a run first in line, and say what there is of it so far."""
        self._adopt_cached(run)
        with self._lock:
            self._asked_at[run.name] = time.monotonic()
            pending = self._pending(run)
            if pending and self._current is not None and not self._on_screen(self._current):
                self.indexer.close()
            if not self._working and self._next_run():
                self._working = True
                threading.Thread(target=self._work, name="kernels-index", daemon=True).start()
            results = [self._results[t.url] for t in run.files if t.url in self._results]
            unread = sum(t.size * (1 - self._fractions.get(t.url, 0.0)) for t in pending)
        progress = 1 - unread / max(1, sum(trace.size for trace in run.files))
        return RunIndex(results, len(pending), progress, self._rebuilds)

    def retry(self, run: Run) -> None:
        """Forget a run's failures, whose cause may have been outside its files."""
        with self._lock:
            for trace in run.files:
                if isinstance(self._results.get(trace.url), Failure):
                    del self._results[trace.url]

    def rebuild(self, entry: IndexEntry) -> None:
        self.indexer.discard(entry)
        with self._lock:
            self._results.pop(entry.trace.url, None)
            self._rebuilds += 1

    def _adopt_cached(self, run: Run) -> None:
        """A run that is already in the cache must not wait for another to be parsed."""
        for trace in self._pending(run):
            if self._looked_up.get(trace.url) != trace.identity:
                if entry := self.indexer.lookup(trace):
                    self._keep(entry)
                self._looked_up[trace.url] = trace.identity

    def _pending(self, run: Run) -> list[TraceFile]:
        def done(trace: TraceFile) -> bool:
            result = self._results.get(trace.url)
            return result is not None and result.trace.identity == trace.identity

        return [trace for trace in run.files if not done(trace)]

    def _on_screen(self, name: str) -> bool:
        asked_at = self._asked_at.get(name)
        return asked_at is not None and time.monotonic() - asked_at < ON_SCREEN_SECONDS

    def _next_run(self) -> Run | None:
        asked = [run for run in self._runs if run.name in self._asked_at and self._pending(run)]
        if asked:
            return max(asked, key=lambda run: self._asked_at[run.name])
        allowance = READ_AHEAD_BYTES
        for run in self._runs:
            size = sum(trace.size for trace in run.files)
            if size <= allowance:
                allowance -= size
                if self._pending(run):
                    return run
        return None

    def _work(self) -> None:
        with closing(Spares()) as spares:
            self._index_runs(spares)

    def _index_runs(self, spares: Spares) -> None:
        while True:
            with self._lock:
                run = self._next_run()
                self._current, self._working = (run.name if run else None), run is not None
                if run is None:
                    return
                files = self._pending(run)
            try:
                for result in self.indexer.entries(files, self._note_progress, spares):
                    self._keep(result)
            except TraceError as error:
                self._fail(run, str(error))
            except Exception as error:  # Otherwise the panel would wait for ever.
                _logger.exception("Indexing %s failed", run.name)
                self._fail(run, f"indexing failed: {error!r}")
            self._fractions.clear()

    def _note_progress(self, trace: TraceFile, fraction: float) -> None:
        self._fractions[trace.url] = fraction

    def _keep(self, result: Result) -> None:
        with self._lock:
            self._results[result.trace.url] = result

    def _fail(self, run: Run, cause: str) -> None:
        for trace in self._pending(run):
            self._keep(Failure(trace, cause))
