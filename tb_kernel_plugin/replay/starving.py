"""Where, in a replay, the device has nothing to do because the host has not launched it yet."""

from dataclasses import dataclass

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Floats, Ints, groups, take
from tb_kernel_plugin.columnar.intervals import covered_until, merge_intervals
from tb_kernel_plugin.replay.build import Model, once_per_model
from tb_kernel_plugin.replay.graph import Kind
from tb_kernel_plugin.replay.outcome import Outcome
from tb_kernel_plugin.replay.sample import SampledSteps


@dataclass
class Starving:
    late: Floats
    """For each kernel, how long the device waited for its launch."""
    during: Floats
    """For each of the host's spans, the idle time in it."""
    gap: Floats
    """For those, the whole length of that idle time's gap."""


def find_starving(model: Model, sample: SampledSteps, outcome: Outcome) -> Starving:
    events, spans, times = model.events, model.graph.spans, outcome.times.round().astype(np.int64)
    result = Starving(np.zeros(len(events)), *np.zeros((2, len(spans.edge))))
    is_launch = np.zeros(len(model.graph.edges.source), bool)
    is_launch[spans.edge[model.graph.spans_by_kind[Kind.LAUNCH]]] = True
    on_host = _host_spans(model)
    for number, rows in groups(model.window[events.kernels]):
        kernels = events.kernels[rows]
        kernels = kernels[np.argsort(times[model.start_node[kernels]], kind="stable")]
        start, end = times[model.start_node[kernels]], times[model.end_node[kernels]]
        idle = np.maximum(start[1:] - np.maximum.accumulate(end)[:-1], 0)
        came_with = outcome.binding[model.start_node[kernels[1:]]]
        result.late[kernels[1:]] = idle * take(is_launch, came_with, False)

        steps = sample.windows[number].steps
        opens, closes = times[model.steps.start[steps[0]]], times[model.steps.end[steps[-1]]]
        if sample.steps[steps[0]].number is None:
            # Without steps, the time before the first kernel and after the last is the profiler's.
            opens, closes = start[0], end.max()
        busy_start, busy_end = merge_intervals(start, end)
        gaps = (
            np.append(opens, busy_end).clip(opens, closes),
            np.append(busy_start, closes).clip(opens, closes),
        )
        own = on_host.get(number, kernels[:0])
        begin = outcome.span_starts[own].round().astype(np.int64)
        finish = begin + outcome.lengths[own].round().astype(np.int64)
        last_gap = np.searchsorted(gaps[0], finish) - 1
        result.gap[own] = take(gaps[1] - gaps[0], last_gap, 0)
        in_gap = np.flatnonzero(take(gaps[1], last_gap, np.iinfo(np.int64).min) > begin)
        own, begin, finish = own[in_gap], begin[in_gap], finish[in_gap]
        result.during[own] = covered_until(*gaps, finish) - covered_until(*gaps, begin)
    return result


@once_per_model
def _host_spans(model: Model) -> dict[int, Ints]:
    """Those that can leave the device idle, by window."""
    near, host = model.host_time.near, model.graph.spans_by_kind[Kind.HOST]
    host = host[near[host] >= 0]
    host = host[~_is_capturing(model, host)]
    return {number: host[rows] for number, rows in groups(model.window[near[host]])}


def _is_capturing(model: Model, host: Ints) -> Flags:
    """While a CUDA graph is captured, launches run nothing."""
    events, spans = model.events, model.graph.spans
    marks = events.having(
        events.calls,
        lambda call: "StreamBeginCapture" in call.name or "StreamEndCapture" in call.name,
    )
    if not len(marks):
        return np.zeros(len(host), bool)
    latest = take(marks, np.searchsorted(events.start[marks], spans.start[host], "right") - 1)
    same_file = take(events.file, latest) == events.file[model.host_time.near[host]]
    return events.test(latest, lambda call: "Begin" in call.name) & same_file
