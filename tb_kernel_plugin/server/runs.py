"""The runs of the logdir, each as a Store of the files that are indexed so far."""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from werkzeug.exceptions import Conflict

from tb_kernel_plugin.engine import Store
from tb_kernel_plugin.engine.damage import DamagedIndexError, watching
from tb_kernel_plugin.engine.merged import each_rank_once
from tb_kernel_plugin.errors import TraceError
from tb_kernel_plugin.index.entry import Failure, IndexEntry
from tb_kernel_plugin.index.indexer import Indexer
from tb_kernel_plugin.index.options import index_options
from tb_kernel_plugin.logdir.discovery import UNOPENED
from tb_kernel_plugin.server.backlog import Backlog, RunIndex
from tb_kernel_plugin.server.scanner import Scanner
from tb_kernel_plugin.server.settings import Settings
from tb_kernel_plugin.server.sources import Run, Scan

REVISION_LENGTH = 12


class OtherRevision(Conflict):
    description = (
        "The run's files have changed since this revision. Ask for the new one, or leave it out."
    )


@dataclass(frozen=True)
class OpenRun:
    run: Run
    index: RunIndex
    """It also keeps the entries of ``store`` from being evicted."""
    store: Store

    @property
    def outdated(self) -> bool:
        identities = {trace.url: trace.identity for trace in self.run.files}
        entries = (result for result in self.index.results if isinstance(result, IndexEntry))
        return any(entry.trace.identity != identities[entry.trace.url] for entry in entries)

    @property
    def revision(self) -> str:
        files = [(str(e.directory), e.trace.file, e.trace.cycle) for e in self.store.entries]
        # A job that writes one more checkpoint must not make the panel load everything again.
        problems = [p.severity if p.code == UNOPENED else p for p in self.store.problems]
        state = (files, problems, self.index.rebuilds)
        return hashlib.sha256(repr(state).encode()).hexdigest()[:REVISION_LENGTH]


class IndexedRuns:
    def __init__(self, scanner: Scanner, settings: Settings) -> None:
        self.settings = settings
        self._scanner = scanner
        self._scan: Scan | None = None

    @functools.cached_property
    def _backlog(self) -> Backlog:
        """Made by a request, so that a bad flag or cache setting is a message in the panel."""
        options = index_options(**self.settings.load_arguments())
        return Backlog(Indexer(options, self.settings.scheduler, isolate=True))

    def scan(self, force: bool = False) -> Scan | None:
        scan = self._scanner.refresh(force)
        if scan is not None and scan is not self._scan:
            self._backlog.update(scan.runs.values())
            self._scan = scan
        return scan

    def open(self, name: str) -> OpenRun:
        """Also puts the run first in line to be indexed."""
        run = self.find(name)
        index = self._backlog.request(run)
        # A file's cycle changes when an older one appears or goes.
        traces = {trace.url: trace for trace in run.files}
        entries, copies = each_rank_once(
            replace(result, trace=traces[result.trace.url])
            for result in index.results
            if isinstance(result, IndexEntry)
        )
        failures = [result.diagnostic for result in index.results if isinstance(result, Failure)]
        files = {"", *(trace.file for trace in run.files)}
        warnings = [w for w in self._backlog.indexer.warnings if w.file in files]
        problems = [*failures, *run.problems, *copies, *warnings]
        return OpenRun(run, index, Store(entries, problems, "tab"))

    @contextmanager
    def reading(self, name: str, revision: str | None = None) -> Iterator[OpenRun]:
        """Open a run for a query, as it was at ``revision`` or not at all.

        An index that turns out to be damaged is built again.
        """
        if revision is not None and self._lookup(name) is None:
            raise OtherRevision
        opened = self.open(name)
        if revision not in (None, opened.revision):
            raise OtherRevision
        try:
            with watching(opened.store):
                yield opened
        except DamagedIndexError as error:
            for entry in error.entries:
                self._backlog.rebuild(entry)
            raise TraceError("The index of this run was damaged, and is being rebuilt.") from error

    def retry(self, name: str) -> None:
        self._backlog.retry(self.find(name))

    def find(self, name: str) -> Run:
        run = self._lookup(name)
        if run is None:
            raise TraceError(f"There is no run named {name!r} in the logdir.")
        return run

    def _lookup(self, name: str) -> Run | None:
        scan = self._scan or self.scan()
        return scan.runs.get(name) if scan else None
