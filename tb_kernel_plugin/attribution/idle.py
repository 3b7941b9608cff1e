"""Divides each step's idle time among what the host was doing meanwhile."""

from dataclasses import dataclass, fields

import numpy as np

from tb_kernel_plugin.attribution import api_calls
from tb_kernel_plugin.attribution.host import HostContext
from tb_kernel_plugin.attribution.kernels import Kernels
from tb_kernel_plugin.attribution.nesting import Nesting
from tb_kernel_plugin.attribution.stalls import Stalls
from tb_kernel_plugin.attribution.step_time import StepTimes
from tb_kernel_plugin.attribution.timeline import HostTimeline
from tb_kernel_plugin.attribution.vocabulary import API_CLASSES, IDLE_CAUSES
from tb_kernel_plugin.columnar.arrays import (
    MISSING,
    Flags,
    Ints,
    blocks,
    factorize,
    missing,
    rows_where,
    sorted_distinct,
    take,
)
from tb_kernel_plugin.columnar.growing import selected
from tb_kernel_plugin.columnar.intervals import NEVER, merge_intervals
from tb_kernel_plugin.columnar.stretches import Stretches
from tb_kernel_plugin.readers.table import DeviceKind, HostType

SYNC, COPY, ALLOCATION, LAUNCH, OPERATOR, HOST_CODE, QUEUED, UNKNOWN, *_ = range(len(IDLE_CAUSES))

_LAUNCH_LATENCY_NS = 20_000
"""For this long after a launch call returns, the kernel counts as still on its way."""
_LARGEST_OFFSET_NS = 500_000

_CAUSE_OF_CALL = {
    api_calls.SYNC: SYNC,
    api_calls.MEMCPY: COPY,
    api_calls.ALLOC: ALLOCATION,
    api_calls.FREE: ALLOCATION,
    api_calls.LAUNCH: LAUNCH,
    api_calls.GRAPH_LAUNCH: LAUNCH,
    api_calls.MEMSET: LAUNCH,
}


@dataclass
class IdleTime:
    """Parts of gaps. Those with one cause and host event are added up within a gap."""

    step: Ints
    """An index into StepTimes."""
    start: Ints
    duration: Ints
    cause: Ints
    row: Ints
    """The host row that it is charged to."""
    resumer: Ints
    """The row of Kernels that ended the gap."""
    function: Ints
    """The Python function that ran, where that is not the one around the host event."""

    def at(self, rows: Ints) -> "IdleTime":
        return selected(self, rows)

    def summed_by(self, *keys: Ints) -> "IdleTime":
        """Each group keeps the other values of its first part."""
        group, examples = factorize(self.step, self.cause, *keys)
        first = np.full(len(examples), len(group), np.int32)
        np.minimum.at(first, group, np.arange(len(group), dtype=np.int32))
        summed = self.at(first)
        summed.duration = np.zeros(len(first), np.int64)
        np.add.at(summed.duration, group, self.duration)
        return summed


def join_parts(parts: list[IdleTime]) -> IdleTime:
    names = [column.name for column in fields(IdleTime)]
    return IdleTime(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def charge_idle_time(
    host: HostContext,
    kernels: Kernels,
    times: StepTimes,
    on: Flags,
    stalls: Stalls,
    functions: Stretches,
) -> IdleTime:
    """The time in which none of the work flagged in ``on`` ran."""
    step, start, end, resumer = _find_gaps(host, kernels, times, on)
    launch = take(kernels.anchor, resumer)
    unknown = (resumer >= 0) & (launch < 0)
    events = host.timeline.events
    returned = take(events.start, launch) + take(events.duration, launch)
    latency = _LAUNCH_LATENCY_NS + _least_delay(host, kernels)
    returned[(resumer < 0) | kernels.on_cpu] = NEVER - latency
    returned[unknown] = -latency
    issued, arrived = (np.clip(returned + lag, start, end) for lag in (0, latency))
    del returned
    no_function = np.broadcast_to(np.int32(MISSING), len(step))

    def part(first: Ints, last: Ints, cause: int | Ints) -> IdleTime:
        causes = np.broadcast_to(cause, len(step))
        whole = IdleTime(step, first, last - first, causes, launch, resumer, no_function)
        return whole.at(rows_where(last > first))

    late = _split_by_activity(host, part(start, issued, HOST_CODE), stalls, functions)
    late = join_parts([late, part(issued, arrived, LAUNCH)])
    # Nearly every kernel has a short gap before it, and a row for each would bloat the index.
    rest = part(arrived, end, np.where(unknown, UNKNOWN, QUEUED).astype(np.int8))
    paths = (kernels.annotation, kernels.owner, kernels.module, kernels.source, kernels.op)
    context = [codes[rest.resumer] for codes in (kernels.phase, *(path.codes for path in paths))]
    return join_parts(
        [late.summed_by(late.resumer, late.row, late.function), rest.summed_by(*context)]
    )


def _least_delay(host: HostContext, kernels: Kernels) -> int:
    """What even the promptest kernel waited: a slow driver, or a device clock that runs ahead."""
    events = kernels.events
    rows = rows_where(
        (kernels.call >= 0) & (events.start >= 0) & (events.kind == DeviceKind.COMPUTE)
    )
    least = int((events.start[rows] - host.timeline.end(kernels.call[rows])).min(initial=NEVER))
    return least if 0 < least <= _LARGEST_OFFSET_NS else 0


def _find_gaps(
    host: HostContext, kernels: Kernels, times: StepTimes, on: Flags
) -> tuple[Ints, Ints, Ints, Ints]:
    """The step, start, end and resumer of each gap. One that spans two steps is cut in two."""
    events = kernels.events
    length = kernels.lengths(host)
    rows = rows_where(on & (events.start >= 0) & (length >= 0))
    begins = events.start[rows].astype(np.int64)
    busy_start, busy_end = merge_intervals(begins, begins + length[rows])
    resumers = rows[np.searchsorted(begins, busy_start)]  # Kernels are in time order.

    start = np.insert(busy_end, np.searchsorted(busy_end, times.start), times.start)
    following = np.searchsorted(busy_end, start, "right")
    step = np.searchsorted(times.start, start, "right") - 1
    end = np.minimum(np.append(busy_start, NEVER)[following], take(times.end, step))
    is_new = np.append(True, start[1:] > start[:-1])
    kept = rows_where(is_new & (end > start) & times.timed.all())
    resumer = np.append(resumers, np.int32(MISSING))[following[kept]]
    return step[kept].astype(np.int32), start[kept], end[kept], resumer


def _split_by_activity(
    host: HostContext, late: IdleTime, stalls: Stalls, functions: Stretches
) -> IdleTime:
    """Cuts the time before each late launch wherever the host begins or ends something."""
    if not len(late.start):
        return late
    timeline, end = host.timeline, late.start + late.duration
    rows = _overlapping(timeline, late.start, end)
    spans = timeline.nesting_of(rows)
    edges = [edge for one in (spans, stalls.stretches, functions) for edge in (one.start, one.end)]
    cuts = sorted_distinct(np.concatenate([late.start, *edges]))
    gap = np.searchsorted(late.start, cuts, "right") - 1
    inside = rows_where(cuts < take(end, gap, np.iinfo(np.int64).min))

    parts = late.at(gap[inside])
    parts.start = cuts[inside]
    parts.duration = np.minimum(np.append(cuts[1:], NEVER)[inside], end[gap[inside]]) - parts.start
    launcher = take(timeline.events.thread, parts.row)
    parts.row = _active_rows(host, rows, spans, launcher, parts.start)
    by_api = [_CAUSE_OF_CALL.get(api, OPERATOR) for api in range(len(API_CLASSES))]
    parts.cause = take(np.array(by_api, np.int8), take(host.api, parts.row), OPERATOR)
    parts.cause[~_is_working(timeline, parts.row)] = HOST_CODE
    if len(stalls.stretches) or len(functions):
        thread = np.where(parts.row >= 0, take(timeline.events.thread, parts.row), launcher)
        thread[thread < 0] = next(iter(_loop_threads(host).values()), MISSING)
        by_reason = np.array([IDLE_CAUSES.index(one.cause) for one in stalls.reasons], np.int8)
        stall = stalls.stretches.value_at(thread, parts.start)
        parts.cause = np.where(stall >= 0, take(by_reason, stall), parts.cause)
        parts.function = _running_functions(host, parts, thread, functions)
    return parts


def _running_functions(
    host: HostContext, parts: IdleTime, thread: Ints, functions: Stretches
) -> Ints:
    """A host event has the source of the function around it, charged like its owner."""
    running = functions.value_at(thread, parts.start)
    around = functions.value_at(thread, take(host.timeline.events.start, parts.row))
    running[(parts.row >= 0) & (running == around)] = MISSING
    if not len(functions):
        return running
    # Autograd's thread has no events after the backward pass, while the loop's Python runs.
    outside = rows_where((parts.row < 0) & (running < 0))
    process = take(host.timeline.process_of_thread, thread[outside])
    for number, loop in _loop_threads(host).items():
        own = outside[process == number]
        running[own] = functions.value_at(np.full(len(own), loop), parts.start[own])
    return running


def _overlapping(timeline: HostTimeline, start: Ints, end: Ints) -> Ints:
    """The host rows, steps aside, that share time with any of the disjoint, ordered intervals."""
    events, found = timeline.events, [missing(0)]
    next_start = np.append(start, NEVER)
    for _, thread in timeline.nesting.thread_slices():
        for block in blocks(thread.stop - thread.start):
            rows = slice(thread.start + block.start, thread.start + block.stop)
            begins = events.start[rows]
            first, last = np.searchsorted(end, begins[[0, -1]], "right")
            lengths = np.diff(
                np.searchsorted(begins, end[first:last]), prepend=0, append=len(begins)
            )
            overlaps = (
                np.repeat(next_start[first : last + 1], lengths) < begins + events.duration[rows]
            )
            found.append(rows.start + rows_where(overlaps & ~timeline.is_profiler_step[rows]))
    return np.concatenate(found)


def _is_working(timeline: HostTimeline, rows: Ints) -> Flags:
    """A range says where a thread is, but not that it is doing anything."""
    return take(timeline.events.type, rows, HostType.RANGE) != HostType.RANGE


def _active_rows(
    host: HostContext, rows: Ints, spans: Nesting, launcher: Ints, times: Ints
) -> Ints:
    """The launching thread's innermost event, or else that of the thread it is waiting for."""
    timeline = host.timeline
    found = take(rows, spans.at(launcher, times))
    loop_threads = _loop_threads(host)
    process = take(timeline.process_of_thread, launcher, next(iter(loop_threads), MISSING))

    def look_on(thread: int, where: Flags) -> tuple[Ints, Ints]:
        parts = rows_where(where & (process == timeline.process_of_thread[thread]))
        return parts, take(rows, spans.at(np.full(len(parts), thread), times[parts]))

    for thread in loop_threads.values():
        parts, there = look_on(thread, found < 0)
        found[parts] = there
    for thread in rows_where(host.callers.is_worker).tolist():
        parts, there = look_on(thread, ~_is_working(timeline, found))
        found[parts[there >= 0]] = there[there >= 0]
    return found


def _loop_threads(host: HostContext) -> dict[int, int]:
    """For each process, the thread that marks its steps or else launches most of its work."""
    timeline, anchor = host.timeline, host.launches.anchor
    threads: dict[int, int] = {}
    for rows in (host.steps.rows, anchor[anchor >= 0], rows_where(timeline.is_range)):
        counts = np.bincount(timeline.events.thread[rows], minlength=len(host.callers.is_worker))
        counts[host.callers.is_worker] = 0
        for thread in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
            threads.setdefault(int(timeline.process_of_thread[thread]), thread)
    return threads
