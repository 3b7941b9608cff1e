"""What filled the host's spans that no event shows: Python functions, the profiler, warm-up."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tb_kernel_plugin.columnar.arrays import Ints, factorize, groups, run_starts, take
from tb_kernel_plugin.columnar.labels import intern
from tb_kernel_plugin.columnar.stretches import Stretches
from tb_kernel_plugin.engine import database
from tb_kernel_plugin.engine.sql import any_of, literal
from tb_kernel_plugin.index.schema import FUNCTIONS, STALLS, StoredTable
from tb_kernel_plugin.replay.events import Events
from tb_kernel_plugin.replay.graph import Spans
from tb_kernel_plugin.replay.sample import SampledSteps
from tb_kernel_plugin.replay.threads import Threads


class Pieces(NamedTuple):
    """In time order within each of the intervals that were cut."""

    row: Ints
    """Which of those it is part of."""
    duration: Ints
    stall: Ints
    """A position in ``stall_reasons``, or -1."""
    function: Ints
    """A position in ``sources``; -1 where the span's event has the right source, or none ran."""


@dataclass
class HostTime:
    """Threads are told by name here: on the sample's clock, no two files share a moment."""

    spans: Spans
    thread: Ints
    """Of each span; -1 unless it is the host's."""
    event_start: Ints
    near: Ints
    """Each span's event or, for the host's time outside every event, one beside it."""
    stalls: Stretches
    stall_reasons: list[tuple[str, ...]]
    """Each a cause and a name."""
    functions: Stretches
    sources: list[str]

    def __post_init__(self) -> None:
        start, length = self.spans.start, self.spans.length
        self.stalled: Ints = np.zeros(len(start), np.int64)
        """How much of each span a usual step without the profiler lacks."""
        if len(self.stalls):
            self.stalled = self.stalls.covered(self.thread, start, start + length)

    def cut(self, spans: Ints, last: Ints | None = None) -> Pieces:
        """Divides spans, or the ``last`` nanoseconds of each, wherever what filled them changes."""
        thread, end = take(self.thread, spans), take(self.spans.start + self.spans.length, spans)
        start = end - (take(self.spans.length, spans) if last is None else last)
        rows, times = [np.arange(len(spans))], [start]
        for stretches in (self.stalls, self.functions):
            row, since, until, _ = stretches.overlaps(thread, start, end)
            inside = until < end[row]
            rows += [row, row[inside]]
            times += [since, until[inside]]
        row, time = np.concatenate(rows), np.concatenate(times)
        order = np.lexsort((time, row))
        order = order[run_starts(row[order]) | run_starts(time[order])]
        row, time = row[order], time[order]
        until = np.where(np.roll(run_starts(row), -1), end[row], np.roll(time, -1))

        function = self.functions.value_at(thread[row], time)
        # A host event has the source of the function around it, charged like its owner.
        began = take(self.event_start, spans)[row]
        function[(began >= 0) & (function == self.functions.value_at(thread[row], began))] = -1
        return Pieces(row, until - time, self.stalls.value_at(thread[row], time), function)


def load_host_time(
    sample: SampledSteps, events: Events, threads: Threads, spans: Spans
) -> HostTime:
    names: list[str] = []
    thread = take(intern(names, threads.names), spans.thread)
    stalls, reasons = _load(sample, events, names, STALLS, "cause, name")
    functions, sources = _load(sample, events, names, FUNCTIONS, "source")
    event_start = take(events.start, spans.event)
    return HostTime(
        spans,
        thread,
        event_start,
        _near(events, threads, spans),
        stalls,
        reasons,
        functions,
        [s for (s,) in sources],
    )


def _near(events: Events, threads: Threads, spans: Spans) -> Ints:
    """That time is in no range, so an event that is in none stands for it best."""
    near = spans.event.copy()
    outside = np.flatnonzero((spans.event < 0) & (spans.thread >= 0))
    for thread, rows in groups(spans.thread[outside]):
        own = np.flatnonzero(threads.of_event == thread)
        unowned = events.having(own, lambda event: not event.owner)
        own = unowned if len(unowned) else own
        before = np.searchsorted(events.start[own], spans.start[outside[rows]], "right") - 1
        near[outside[rows]] = own[np.maximum(before, 0)]
    return near


def _load(
    sample: SampledSteps, events: Events, threads: list[str], table: StoredTable, columns: str
) -> tuple[Stretches, list[tuple[str, ...]]]:
    """Also returns what the stretches' values stand for."""
    in_windows = any_of(
        f"(file_index = {w.file} AND end_ns > {w.start} AND start_ns < {w.end})"
        for w in sample.windows
    )
    found = database.fetch_arrays(f"""
        SELECT list_position([{", ".join(map(literal, threads))}]::VARCHAR[], thread) - 1 AS number,
            file_index, start_ns, end_ns, dense_rank() OVER (ORDER BY {columns}) AS value, {columns}
        FROM {sample.store.rows(table, sample.files)} WHERE ({in_windows}) AND number >= 0
        ORDER BY number, file_index, start_ns""")
    file = found["file_index"]
    capture_end = np.array([entry.summary.span_ns for entry in sample.entries])[file]
    start, end = (
        np.minimum(found[name], capture_end) + events.offsets[file]
        for name in ("start_ns", "end_ns")
    )
    value, examples = factorize(found["value"])
    meanings = zip(*(found[name][examples].tolist() for name in columns.split(", ")), strict=True)
    return Stretches(found["number"], start, end, value), list(meanings)
