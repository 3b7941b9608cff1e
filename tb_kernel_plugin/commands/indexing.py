"""Loading traces for a subcommand, with progress and warnings, and ``tb-kernel index``."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from tb_kernel_plugin.columnar.units import number_of
from tb_kernel_plugin.commands.flags import Subparsers, add_path
from tb_kernel_plugin.commands.messages import tell
from tb_kernel_plugin.engine import Selection, Store, database
from tb_kernel_plugin.engine.loading import open_store, warnings_of
from tb_kernel_plugin.errors import TraceError
from tb_kernel_plugin.index.cache.location import cache_directory
from tb_kernel_plugin.index.indexer import Indexer
from tb_kernel_plugin.index.options import index_options
from tb_kernel_plugin.logdir.discovery import TraceFile
from tb_kernel_plugin.logdir.naming import displayable


def add_indexing_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("indexing")
    group.add_argument("--step-pattern", metavar="REGEX", help="ranges that match are the steps")
    group.add_argument(
        "--phase-map",
        metavar="REGEX=PHASE",
        action="append",
        help="the phase of the work inside ranges that match; may be repeated",
    )
    group.add_argument(
        "--category-map",
        metavar="REGEX=CATEGORY",
        action="append",
        help="the category or kind of kernels that match, such as communication; may be repeated",
    )
    group.add_argument("--capture", metavar="TRACE", help="a trace of the CUDA graphs' capture")
    group.add_argument("--scheduler", metavar="ADDRESS", help="index on this Dask cluster")
    group.add_argument("--workers", metavar="N", type=int, help="the most local processes to use")


class _ProgressBar:
    """Counts stored bytes. It appears, and imports tqdm, only once something is being indexed."""

    def __init__(self, indexer: Indexer) -> None:
        self._indexer = indexer
        self._bar: Any = None
        self._done: dict[str, float] = {}

    def advance(self, files: Sequence[TraceFile], trace: TraceFile, fraction: float) -> None:
        if self._bar is None:
            from tqdm import tqdm

            waiting = [f for f in files if f == trace or not self._indexer.lookup(f)]
            title = f"Indexing {number_of(len(waiting), 'trace')}"
            total = sum(f.size for f in waiting)
            self._bar = tqdm(desc=title, total=total, unit="B", unit_scale=True, leave=False)
        done = int(fraction * trace.size)
        self._bar.update(done - self._done.get(trace.url, 0))
        self._done[trace.url] = done

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def load_store(
    path: str,
    arguments: argparse.Namespace,
    selection: Selection,
    progress: bool = False,
    step_time_ns: int | None = None,
    warn: bool = True,
) -> Store:
    database.start_in_background()
    options = index_options(
        arguments.step_pattern,
        arguments.phase_map,
        arguments.category_map,
        capture=arguments.capture,
    )
    indexer = Indexer(options, arguments.scheduler, arguments.workers)
    with closing(_ProgressBar(indexer)) as bar:
        shown = bar.advance if progress or sys.stderr.isatty() else None
        store = open_store(path, indexer, selection, shown, "command", step_time_ns)
    output = getattr(arguments, "output", None)
    traces = (os.path.realpath(entry.trace.url) for entry in store.entries)
    if output and os.path.realpath(output) in traces:
        raise TraceError(f"{output}: that is a trace being read. Write to another file.")
    for line in warnings_of(store) if warn else ():
        tell(f"warning: {line}")
    return store


def register(subparsers: Subparsers) -> None:
    summary = "fill the cache ahead of time"
    parser = subparsers.add_parser("index", help=summary, description=summary)
    add_path(parser)
    parser.add_argument("--run", action="append", help="only this run; may be repeated")
    add_indexing_flags(parser)
    parser.set_defaults(command=_index)


def _index(arguments: argparse.Namespace) -> int:
    store = load_store(arguments.path, arguments, Selection.of(run=arguments.run), progress=True)
    events = sum(entry.summary.events for entry in store.entries)
    cache = displayable(str(cache_directory()))
    print(f"Indexed {number_of(len(store.entries), 'trace')} with {events:,} events in {cache}")
    return 0
