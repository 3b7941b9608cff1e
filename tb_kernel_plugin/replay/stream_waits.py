"""Which kernels wait for a kernel on another stream."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Ints, take
from tb_kernel_plugin.columnar.intervals import last_until, next_after
from tb_kernel_plugin.engine import database
from tb_kernel_plugin.index.schema import WAITS
from tb_kernel_plugin.replay.events import Events, EventTraits
from tb_kernel_plugin.replay.sample import SampledSteps
from tb_kernel_plugin.replay.streams import PROMPT_NS, WAKING_NS, Stream, Streams

Pairs = tuple[Ints, Ints]
"""Kernels that are awaited, and those that wait for them."""


@dataclass
class RecordedWaits:
    """What ``cuda_sync`` events say of the calls that wait. An unknown number is -1."""

    call: Ints
    stream: Ints
    on_stream: Ints
    record: Ints


def load_waits(sample: SampledSteps, events: Events) -> RecordedWaits:
    start, end = min(w.start for w in sample.windows), max(w.end for w in sample.windows)
    found = database.fetch(f"""
        SELECT file_index, id, coalesce(COLUMNS(['stream', 'on_stream', 'record_id']), -1)
        FROM {sample.store.rows(WAITS, sample.files)} WHERE start_ns BETWEEN {start} AND {end}""")
    file, ids, stream, on_stream, record = np.array(found, np.int64).reshape(-1, 5).T
    call, record = events.rows_of(file, ids), events.rows_of(file, record)
    return RecordedWaits(*(column[call >= 0] for column in (call, stream, on_stream, record)))


def is_stream_wait(event: EventTraits) -> bool:
    return event.name.endswith("StreamWaitEvent")


def event_records(events: Events) -> Ints:
    return events.having(events.calls, lambda call: "EventRecord" in call.name)


def find_stream_waits(streams: Streams, recorded: RecordedWaits) -> Pairs:
    events = streams.events
    calls = events.having(events.calls, is_stream_wait)
    is_known = events.test(recorded.call, is_stream_wait) & (recorded.record >= 0)
    unknown = calls[~events.flags(recorded.call[is_known])[calls]]
    has_none = np.bincount(streams.window[calls], minlength=len(streams.gap)) == 0
    found = [
        _from_sync_events(streams, recorded, is_known),
        _from_calls(streams, unknown),
        _inputs_of_collectives(streams, np.flatnonzero(has_none)),
    ]
    awaited, waiting = _possible(streams, *map(np.concatenate, zip(*found, strict=True)))
    more = _from_timing(streams, awaited, waiting)
    return np.append(awaited, more[0]), np.append(waiting, more[1])


def _possible(streams: Streams, awaited: Ints, waiting: Ints) -> Pairs:
    events = streams.events
    kept = (awaited >= 0) & (waiting >= 0)
    kept &= take(streams.of_kernel, awaited) != take(streams.of_kernel, waiting)
    kept &= take(events.end, awaited) <= take(events.start, waiting)
    return awaited[kept], waiting[kept]


def named_streams(streams: Streams, calls: Ints, numbers: Ints) -> Iterator[tuple[Stream, Ints]]:
    """Each stream, with the positions of the calls that name it. A process numbers its own."""
    process = streams.threads.process[streams.threads.of_event[calls]]
    for stream in streams.all:
        yield stream, np.flatnonzero((process == stream.process) & (numbers == stream.number))


def _from_sync_events(streams: Streams, waits: RecordedWaits, is_known: Flags) -> Pairs:
    events = streams.events
    awaited, waiting = np.full((2, len(waits.call)), -1)
    for stream, at in named_streams(streams, waits.call, waits.on_stream):
        awaited[at] = stream.last_before(take(events.start, waits.record[at]))
    for stream, at in named_streams(streams, waits.call, waits.stream):
        waiting[at] = stream.first_after(events.start[waits.call[at]])
    return awaited[is_known], waiting[is_known]


def _from_calls(streams: Streams, calls: Ints) -> Pairs:
    """A call names neither stream. The next launch is taken to be what waits.

    Right after an event's record, it waits for the latest work on another stream, as in
    ``wait_stream``. Otherwise, or if that work ended too late, it waits for the oldest collective
    or copy that nothing has waited for yet, as when gradients or prefetched weights are needed in
    turn.
    """
    events = streams.events
    launched = events.kernels[streams.launch[events.kernels] >= 0]
    launched = launched[np.argsort(streams.issued[launched], kind="stable")]
    issued, times = streams.issued[launched], events.start[calls]
    targets = np.append(launched, -1)[np.searchsorted(issued, times)]
    records = events.start[event_records(events)]
    is_fresh = last_until(records, times) > last_until(issued, times)
    is_marked = np.ones(len(events), bool)
    if len(records):
        is_marked[launched] = next_after(records, issued) < next_after(issued, issued)
    is_transfer = events.labels.where(lambda event: event.kind in ("communication", "memcpy"))
    queues = [stream.kernels[is_marked[stream.kernels]].tolist() for stream in streams.all]
    queued_at = [np.maximum.accumulate(streams.issued[queue]).tolist() for queue in queues]
    issued_at = [stream.issued.tolist() for stream in streams.all]
    in_window: dict[int, list[int]] = {}
    for number, stream in enumerate(streams.all):
        in_window.setdefault(stream.window, []).append(number)

    taken: dict[tuple[int, int], int] = {}
    pairs = []
    for call, time, target, fresh in zip(calls, times.tolist(), targets, is_fresh, strict=True):
        if target < 0 or streams.window[target] != streams.window[call]:
            continue
        own, candidates = int(streams.of_kernel[target]), []
        for other in in_window[int(streams.window[call])]:
            position = bisect_left(issued_at[other], time) - 1
            if other == own or position < 0:
                continue
            kernel, after = streams.all[other].kernels[position], taken.get((other, own), -1)
            may_be_latest = fresh and events.end[kernel] <= events.start[target]
            if is_transfer[kernel] and not may_be_latest and not is_transfer[target]:
                oldest = bisect_left(queued_at[other], after + 1)
                kernel = queues[other][oldest] if oldest < len(queues[other]) else kernel
            if after < streams.issued[kernel] < time and events.end[kernel] <= events.start[target]:
                candidates.append((issued_at[other][position], other, kernel))
        if candidates:
            _, other, kernel = max(candidates)
            taken[other, own] = int(streams.issued[kernel])
            pairs.append((kernel, target))
    awaited, waiting = np.array(pairs, np.int64).reshape(-1, 2).T
    return awaited, waiting


def _inputs_of_collectives(streams: Streams, windows: Ints) -> Pairs:
    """Where no wait is recorded at all, a collective still needs what was computed before it."""
    events = streams.events
    kernels = events.kernels[np.isin(streams.window[events.kernels], windows)]
    kernels = kernels[streams.launch[kernels] >= 0]
    computing = events.having(kernels, lambda kernel: kernel.kind == "compute")
    computing = computing[np.argsort(streams.issued[computing], kind="stable")]
    waiting = events.having(kernels, lambda kernel: kernel.kind == "communication")
    awaited = take(
        computing, np.searchsorted(streams.issued[computing], streams.issued[waiting]) - 1
    )
    return np.where(take(streams.window, awaited) == streams.window[waiting], awaited, -1), waiting


def _from_timing(streams: Streams, awaited: Ints, waiting: Ints) -> Pairs:
    """A kernel that was held up, and began just as one on another stream ended, waited for it.

    If it waited only for room on the device, it may begin a little before that one's end.
    """
    events, kernels = streams.events, streams.events.kernels
    ready = np.zeros(len(events), np.int64)
    ready[kernels] = streams.ready(kernels)
    np.maximum.at(ready, waiting, events.end[awaited])
    held = kernels[events.start[kernels] > ready[kernels] + PROMPT_NS]
    start = events.start[held]
    cause = streams.last_ended(held, start)
    cause[take(events.end, cause) <= np.maximum(ready[held], start - WAKING_NS)] = -1
    for stream in streams.all:
        running = take(stream.kernels, np.searchsorted(events.start[stream.kernels], start) - 1)
        overlap = take(events.end, running) - start
        drains = (overlap > 0) & (overlap <= np.minimum(WAKING_NS, (start - ready[held]) // 4))
        drains &= (cause < 0) & (streams.window[held] == stream.window)
        cause[drains] = running[drains]
    explained = (cause >= 0) & (streams.of_kernel[cause] != streams.of_kernel[held])
    return cause[explained], held[explained]
