"""Puts each allocator's events into the order in which it handled them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import fields
from itertools import pairwise

import numpy as np

from tb_kernel_plugin.columnar.arrays import (
    MISSING,
    Flags,
    Ints,
    groups,
    rows_where,
    run_starts,
    sorted_distinct,
    take,
)
from tb_kernel_plugin.columnar.growing import keep_rows, permute, selected
from tb_kernel_plugin.columnar.intervals import next_after
from tb_kernel_plugin.readers.table import CPU, MemoryEvents

_RACE_NS = 20_000
"""A thread reads the clock after the allocator has served it, so another can overtake it."""
_LONGEST_STRETCH = 100_000
"""Of events that are put in order one by one."""


def sort_in_place(events: MemoryEvents, process_of_thread: Ints, counts: Counter[str]) -> None:
    """By device, then in order. Events that are not that device's allocator's are dropped."""
    permute(events, np.lexsort((events.time, events.device)))
    own = np.ones(len(events.time), bool)
    for rows in device_slices(events):
        process = take(process_of_thread, events.thread[rows])
        own[rows] = process == np.bincount(process).argmax()
    counts["memory_of_other_processes"] += int(np.count_nonzero(~own))
    keep_rows(events, own)
    mapped = _mapped(events)
    counts["mapped_memory"] += int(np.count_nonzero(mapped))
    keep_rows(events, ~mapped)
    for rows in device_slices(events):
        _follow_totals(part(events, rows))


def device_slices(events: MemoryEvents) -> Iterator[slice]:
    edges = [*np.flatnonzero(run_starts(events.device)).tolist(), len(events.device)]
    return (slice(first, last) for first, last in pairwise(edges))


def part(events: MemoryEvents, rows: slice) -> MemoryEvents:
    """A view, not a copy."""
    return selected(events, rows)


def _mapped(events: MemoryEvents) -> Flags:
    """``MapAllocator`` reports as the CPU, with a total of 0 whatever is allocated."""
    mapped = (events.device == CPU) & (events.allocated == 0)
    rows = rows_where(mapped & (events.bytes < 0))
    if not len(rows):
        return mapped
    # The allocator's own free of its last block has that total too.
    on_cpu = rows_where(events.device == CPU)
    counted = on_cpu[~mapped[on_cpu]]
    before = take(counted, np.searchsorted(counted, rows) - 1)
    is_last = take(events.allocated, before, 0) == -events.bytes[rows]
    opened = events.address[mapped & (events.bytes > 0)]
    is_own = np.isin(events.address[rows], events.address[counted])
    mapped[rows] = ~is_last & (np.isin(events.address[rows], opened) | ~is_own)
    return mapped


def _follow_totals(events: MemoryEvents) -> None:
    """Where times cannot tell the order of neighbours, the totals before and after each can."""
    after = events.allocated
    breaks = rows_where(after[1:] - events.bytes[1:].astype(np.int64) != after[:-1])
    if not len(breaks) or after.max() < 0:
        return
    for rows in _stretches_in_doubt(events, breaks):
        previous = int(after[rows.start - 1]) if rows.start else MISSING
        order = _chain(after[rows].tolist(), events.bytes[rows].tolist(), previous)
        if order and _keeps_each_threads_order(
            events.thread[rows][order], events.time[rows][order]
        ):
            for column in fields(events):
                values = getattr(events, column.name)[rows]
                values[:] = values[order]


def _stretches_in_doubt(events: MemoryEvents, breaks: Ints) -> Iterator[slice]:
    """A break is an event whose successor does not start from its total."""
    time = events.time
    tied = time[1:] == time[:-1]
    if events.thread.min() < events.thread.max():
        racing = next_after(time[breaks], time - _RACE_NS) < time + _RACE_NS
        tied |= racing[1:] & racing[:-1] & (np.diff(time) < _RACE_NS)
    edges = np.concatenate([[0], np.flatnonzero(~tied) + 1, [len(time)]])
    broken = sorted_distinct(np.searchsorted(edges, np.append(breaks, breaks + 1), "right") - 1)
    first, last = edges[broken], edges[broken + 1]
    wanted = (last - first > 1) & (last - first <= _LONGEST_STRETCH)
    return map(slice, first[wanted].tolist(), last[wanted].tolist())


def _keeps_each_threads_order(threads: Ints, times: Ints) -> bool:
    return all((np.diff(times[rows]) >= 0).all() for _, rows in groups(threads))


def _chain(after: list[int], sizes: list[int], previous: int) -> list[int]:
    """An order in which each event starts from the total that the last one left; else nothing.

    That is a path through a graph of totals that takes each edge once: Hierholzer's algorithm.
    """
    before = [total - size for total, size in zip(after, sizes, strict=True)]
    starts = list((Counter(before) - Counter(after)).elements())
    if len(starts) > 1:
        return []
    leaving = defaultdict(list)
    for event in reversed(range(len(before))):
        leaving[before[event]].append(event)
    start = starts[0] if starts else previous if previous in leaving else before[0]
    walk: list[int] = []
    path: list[int] = []
    while True:
        if unused := leaving[after[walk[-1]] if walk else start]:
            walk.append(unused.pop())
        elif walk:
            path.append(walk.pop())
        else:
            return path[::-1] if len(path) == len(before) else []
