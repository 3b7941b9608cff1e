"""The work for one trace file: the same in this process, in a worker and on Dask."""

import contextlib
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tb_kernel_plugin.errors import TraceError, UnreadableError
from tb_kernel_plugin.index.cache.lease import unique_name
from tb_kernel_plugin.index.options import IndexOptions
from tb_kernel_plugin.index.schema import Summary
from tb_kernel_plugin.index.side_inputs import KINDS, SideInput
from tb_kernel_plugin.index.workers.chunks import Helpers
from tb_kernel_plugin.index.workers.process import WorkerLostError
from tb_kernel_plugin.logdir.discovery import TraceFile
from tb_kernel_plugin.logdir.listing import reason
from tb_kernel_plugin.logdir.storage import open_trace

_READING_SHARE = 0.8
"""The part of a progress bar that reading fills; attribution and writing are the rest."""
_PARSER_MODULE = "tb_kernel_plugin.readers.kineto.chunk"


@dataclass(frozen=True)
class Job:
    trace: TraceFile
    options: IndexOptions
    staging: Path
    """Each attempt writes to a new directory in here, so a retry cannot meet its predecessor."""


@dataclass(frozen=True)
class Built:
    directory: Path
    summary: Summary


@dataclass(frozen=True)
class Failed:
    cause: str
    traceback: str = ""
    """Of an exception that is a fault in this package, not in the file."""


@dataclass(frozen=True)
class Unwritable:
    """The trace is not at fault: the job may succeed in another directory."""

    cause: str


Outcome = Built | Failed | Unwritable


def run_job(job: Job, parsers: int, report: Callable[[float], None]) -> Outcome:
    """Index a file, parsing it in ``parsers`` processes, of which this is one."""
    try:
        return _build(job, parsers, report)
    except Exception as error:
        return failure_from(error)


def failure_from(error: BaseException) -> Failed:
    if isinstance(error, UnreadableError):
        return Failed(error.cause)
    if isinstance(error, TraceError | WorkerLostError):
        return Failed(str(error))
    if isinstance(error, MemoryError):
        return Failed("there is not enough memory to index it")
    if isinstance(error, OSError):
        return Failed(f"cannot be read: {reason(error)}")
    cause = f"could not be indexed: {type(error).__name__}: {error}"
    return Failed(cause, "".join(traceback.format_exception(error)))


def _build(job: Job, parsers: int, report: Callable[[float], None]) -> Outcome:
    progress = _by_percent(job.trace.size, report)
    helpers = Helpers(parsers - 1, _PARSER_MODULE)
    with contextlib.closing(helpers), open_trace(job.trace.url) as stream:
        from tb_kernel_plugin.readers.trace import read_trace

        table = read_trace(stream, job.trace.file, helpers.map, progress)
    side_inputs = {side.name: _read_side_input(side) for side in job.options.side_inputs}
    from tb_kernel_plugin.index.build import write_index

    directory = job.staging / unique_name()
    try:
        directory.mkdir()
        return Built(directory, write_index(table, job.options, directory, side_inputs))
    except OSError as error:
        return Unwritable(reason(error))


def _by_percent(size: int, report: Callable[[float], None]) -> Callable[[int], None]:
    """Turn the reader's frequent byte counts into at most a hundred fractions."""
    reported = -1

    def on_bytes(consumed: int) -> None:
        nonlocal reported
        percent = min(100, consumed * 100 // max(size, 1))
        if percent > reported:
            reported = percent
            report(percent / 100 * _READING_SHARE)

    return on_bytes


def _read_side_input(side: SideInput) -> Any:
    try:
        with open_trace(side.url) as stream:
            return KINDS[side.name].read(stream, side.url)
    except (OSError, UnreadableError) as error:
        raise TraceError(f"the {side.name} {side.url}: {failure_from(error).cause}") from error
