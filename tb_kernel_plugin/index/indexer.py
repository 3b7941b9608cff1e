"""Give each trace file its index: from the cache, or built and put there."""

import contextlib
import logging
import os
import shutil
from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING

from tb_kernel_plugin.errors import Diagnostic, TraceError
from tb_kernel_plugin.index.cache import location
from tb_kernel_plugin.index.cache.lease import unique_name
from tb_kernel_plugin.index.cache.store import EntryStore, entry_name
from tb_kernel_plugin.index.entry import Failure, IndexEntry, Progress
from tb_kernel_plugin.index.options import IndexOptions
from tb_kernel_plugin.index.side_inputs import SideInput
from tb_kernel_plugin.logdir import storage
from tb_kernel_plugin.logdir.discovery import TraceFile
from tb_kernel_plugin.logdir.listing import reason

if TYPE_CHECKING:
    from tb_kernel_plugin.index.workers.cluster import ClusterRunner
    from tb_kernel_plugin.index.workers.job import Built, Job, Outcome
    from tb_kernel_plugin.index.workers.local import LocalRunner
    from tb_kernel_plugin.index.workers.spares import Spares

Result = IndexEntry | Failure


class Indexer:
    """``workers`` limits the local cores used. With ``isolate``, this process never parses."""

    def __init__(
        self,
        options: IndexOptions = IndexOptions(),  # noqa: B008 - it is frozen
        scheduler: str | None = None,
        workers: int | None = None,
        isolate: bool = False,
    ) -> None:
        if workers is not None and not (isinstance(workers, int) and workers >= 1):
            raise TraceError(f"workers must be at least 1, not {workers!r}")
        self.warnings: list[Diagnostic] = []
        self._options = options
        self._fingerprint = options.fingerprint()
        self._scheduler, self._workers, self._isolate = scheduler, workers, isolate
        self._directory, self._size_limit = location.cache_directory(), location.size_limit()
        self._stores = [EntryStore(self._directory, self._size_limit)]
        """The cache, then its temporary stand-in once that has been needed."""
        self._discarded: set[str] = set()
        self._runners: dict[int, LocalRunner | ClusterRunner] = {}
        """By process: a forked child must not touch its parent's workers, or their locks."""

    def lookup(self, trace: TraceFile) -> IndexEntry | None:
        """Return the trace's entry if it is cached and intact. It never builds one."""
        name = entry_name(trace.url, self._fingerprint, trace.identity)
        found = (store.find(trace, name) for store in self._stores)
        return next((e for e in found if e and str(e.directory) not in self._discarded), None)

    def entries(
        self,
        files: Iterable[TraceFile],
        progress: Progress | None = None,
        spares: "Spares | None" = None,
    ) -> Generator[Result, None, None]:
        """Yield one result for each file: cached ones, then the others as they are built.

        ``progress`` is called in the caller's thread. Closing the generator cancels the rest.
        Local workers are taken from ``spares``, and left there for the next call.
        Raises TraceError only for what affects every file, such as an unreachable scheduler.
        """
        missing = []
        for trace in files:
            if entry := self.lookup(trace):
                yield entry
            else:
                missing.append(trace)
        if not missing:
            return
        progress = progress or (lambda trace, fraction: None)
        unwritten = yield from self._build(missing, self._stores[0], progress, spares)
        if unwritten:
            stand_in = self._stand_in(next(iter(unwritten.values())))
            unwritten = yield from self._build(list(unwritten), stand_in, progress, spares)
        for trace, cause in unwritten.items():
            yield Failure(trace, f"its index cannot be written anywhere: {cause}")

    def discard(self, entry: IndexEntry) -> None:
        """Forget an entry that a query found damaged, so that it is built again."""
        entry = entry.whole or entry
        for store in self._stores:
            store.remove(entry.directory)
        if entry.directory.exists():  # The cache is read-only.
            self._discarded.add(str(entry.directory))

    def close(self) -> None:
        """Cancel what is being built, from any thread. Entries already given out stay valid."""
        if runner := self._runners.pop(os.getpid(), None):
            runner.close()

    def _build(
        self, files: list[TraceFile], store: EntryStore, progress: Progress, spares: "Spares | None"
    ) -> Generator[Result, None, dict[TraceFile, str]]:
        """Yield results, and return the files that ``store`` could not take, each with why."""
        from tb_kernel_plugin.index.workers.job import Built, Failed, Job

        try:
            staging = store.stage()
        except OSError as error:
            return dict.fromkeys(files, reason(error))
        unwritten = {}
        jobs = [Job(trace, self._options, staging) for trace in files]
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(store.trim)
            cleanup.callback(shutil.rmtree, staging, ignore_errors=True)
            outcomes = self._run(jobs, progress, spares)
            for job, outcome in cleanup.enter_context(contextlib.closing(outcomes)):
                trace = job.trace
                if isinstance(outcome, Failed):
                    if outcome.traceback:
                        logging.getLogger(__name__).debug("%s:\n%s", trace.url, outcome.traceback)
                    yield Failure(trace, outcome.cause)
                elif not isinstance(outcome, Built):
                    unwritten[trace] = outcome.cause
                elif isinstance(published := self._publish(trace, outcome, store), str):
                    unwritten[trace] = published
                else:
                    progress(trace, 1.0)
                    yield published
        return unwritten

    def _publish(self, trace: TraceFile, built: "Built", store: EntryStore) -> IndexEntry | str:
        """Return the entry, or why it could not be stored."""
        identity = trace.identity
        inputs: dict[str, TraceFile | SideInput] = {"it": trace}
        inputs |= {f"the {side.name} {side.url}": side for side in self._options.side_inputs}
        for subject, file in inputs.items():
            message = f"{subject} changed while it was read, so the result may be incomplete"
            changed = Diagnostic("warning", "file_changed", message, file=trace.file)
            if not storage.is_unchanged(file.url, file.identity):
                identity = unique_name()  # Good for this answer, but no later lookup may find it.
                self._warn(changed)
            elif changed in self.warnings:
                self.warnings.remove(changed)
        name = entry_name(trace.url, self._fingerprint, identity)
        try:
            return store.publish(trace, name, built.directory, built.summary)
        except OSError as error:
            return reason(error)

    def _stand_in(self, cause: str) -> EntryStore:
        problem = f"the cache {self._directory} cannot be written ({cause})"
        remedy = f"set {location.CACHE_VARIABLE} to a directory with room"
        if self._scheduler:
            raise TraceError(f"{problem}: {remedy} that the Dask workers share")
        try:
            self._stores[1:] = [EntryStore(location.temporary_directory(), self._size_limit)]
        except OSError as error:
            raise TraceError(f"{problem}, nor can a temporary directory: {remedy}") from error
        message = f"{problem}, so indexes last only as long as this process: {remedy}"
        self._warn(Diagnostic("warning", "cache_unwritable", message))
        return self._stores[1]

    def _run(
        self, jobs: "list[Job]", progress: Progress, spares: "Spares | None"
    ) -> "Generator[tuple[Job, Outcome], None, None]":
        from tb_kernel_plugin.index.workers.cluster import ClusterRunner
        from tb_kernel_plugin.index.workers.local import LocalRunner

        new = (
            ClusterRunner(self._scheduler)
            if self._scheduler
            else LocalRunner(self._workers, self._isolate)
        )
        runner = self._runners.setdefault(os.getpid(), new)
        if isinstance(runner, LocalRunner):
            return runner.run(jobs, progress, spares)
        return runner.run(jobs, progress)

    def _warn(self, warning: Diagnostic) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
