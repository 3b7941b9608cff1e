"""Puts a sample's graph together."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Ints, factorize, find_last, groups, take
from tb_kernel_plugin.replay.blocking import Blocking, blocking_copies, link_blocking_calls
from tb_kernel_plugin.replay.collectives import Matches, link_kernels, match_collectives
from tb_kernel_plugin.replay.events import Events, load_events
from tb_kernel_plugin.replay.graph import Graph, GraphBuilder, Kind
from tb_kernel_plugin.replay.host_time import HostTime, load_host_time
from tb_kernel_plugin.replay.sample import SampledSteps
from tb_kernel_plugin.replay.stream_waits import find_stream_waits, is_stream_wait, load_waits
from tb_kernel_plugin.replay.streams import Streams
from tb_kernel_plugin.replay.threads import Threads

T = TypeVar("T")


@dataclass
class StepNodes:
    """One entry for each of the sample's steps."""

    start: Ints
    end: Ints
    host_end: Ints
    window: Ints
    counted: Flags
    backlog: Ints
    """For each window, how far the host is ahead at its start."""


@dataclass
class Model:
    """A sample as a graph. It holds no store, so remembering it keeps no index from eviction."""

    events: Events
    graph: Graph
    steps: StepNodes
    step_of: Ints
    """For each event, the position in the sample of the step that it is part of, or -1."""
    window: Ints
    process: Ints
    """Of each host event, numbered anew in each window."""
    start_node: Ints
    end_node: Ints
    stream: Ints
    launch: Ints
    """Like the three before it, filled only for kernels."""
    is_backlog: Flags
    host_time: HostTime
    blocking: Blocking
    matches: Matches
    stream_waits: str
    """Where waits between streams come from: ``sync_events``, ``calls``, ``timing`` or nowhere."""
    derived: dict[object, Any] = field(default_factory=dict)
    """The results of ``once_per_model`` functions."""


def once_per_model(function: Callable[[Model], T]) -> Callable[[Model], T]:
    """For what no change bears on. Callers share the result, and must leave it as it is."""

    @wraps(function)
    def remembered(model: Model) -> T:
        if function not in model.derived:
            model.derived[function] = function(model)
        return model.derived[function]

    return remembered


def build_model(sample: SampledSteps) -> Model:
    events, builder = load_events(sample), GraphBuilder()
    offsets = events.offsets[[window.file for window in sample.windows]]
    begins = offsets + np.array([window.start for window in sample.windows])
    opened = offsets + np.array(
        [sample.steps[window.steps.start].start for window in sample.windows]
    )
    window = _windows(events, begins)
    threads = Threads(builder, events, window)
    streams = Streams(builder, events, threads, window, opened)
    origins = builder.add_nodes(begins)

    recorded, copies = load_waits(sample, events), blocking_copies(streams)
    awaited, waiting = find_stream_waits(streams, recorded)
    streams.link(awaited, waiting, copies, origins)
    blocking = link_blocking_calls(builder, streams, copies, recorded)
    matches = match_collectives(sample, events)
    link_kernels(builder, streams, matches)
    step_of = _steps_of(sample, events)
    steps = _link_steps(builder, sample, threads, streams, step_of, origins)
    merged = threads.finish()
    steps.host_end = merged[steps.host_end]

    evidence = "timing" if len(waiting) else ""
    if len(waiting) and events.test(events.calls, is_stream_wait).any():
        evidence = "sync_events" if events.test(recorded.call, is_stream_wait).any() else "calls"
    graph = builder.finish(merged)
    return Model(
        events=events,
        graph=graph,
        steps=steps,
        step_of=step_of,
        window=window,
        process=take(threads.process, threads.of_event),
        start_node=streams.start_node,
        end_node=streams.end_node,
        stream=streams.of_kernel,
        launch=streams.launch,
        is_backlog=streams.is_backlog,
        host_time=load_host_time(sample, events, threads, graph.spans),
        blocking=blocking,
        matches=matches,
        stream_waits=evidence,
    )


def _windows(events: Events, begins: Ints) -> Ints:
    """A kernel is in the window of its launch, or else in the one that it runs into."""
    times = events.start.copy()
    launches = events.launch_start(events.kernels)
    times[events.kernels] = np.where(launches >= 0, launches, events.end[events.kernels])
    return np.maximum(np.searchsorted(begins, times, "right") - 1, 0)


def _steps_of(sample: SampledSteps, events: Events) -> Ints:
    def key(files: Ints, numbers: Ints) -> Ints:
        return factorize(files, numbers)[0]

    numbers = [-1 if step.number is None else step.number for step in sample.steps]
    files = [step.file for step in sample.steps]
    keys = key(np.append(files, events.file), np.append(numbers, events.step))
    return find_last(keys[: len(files)], keys[len(files) :])


def _link_steps(
    builder: GraphBuilder,
    sample: SampledSteps,
    threads: Threads,
    streams: Streams,
    step_of: Ints,
    origins: Ints,
) -> StepNodes:
    """A step ends with the last of its range, its kernels and the step before it."""
    events, windows = streams.events, sample.windows
    offsets = events.offsets[[step.file for step in sample.steps]]
    window = np.repeat(np.arange(len(windows)), [len(w.steps) for w in windows])
    first = np.array([w.steps.start for w in windows])
    end_times = offsets + np.array([step.end for step in sample.steps])
    end = builder.add_nodes(end_times)
    start = np.roll(end, 1)
    opened = (offsets + np.array([step.start for step in sample.steps]))[first]
    start[first] = _open_windows(builder, threads, streams, origins, opened)

    kernels = events.kernels[(step_of[events.kernels] >= 0) & ~streams.is_backlog[events.kernels]]
    ranges = events.step_ranges[step_of[events.step_ranges] >= 0]
    on_thread, closed, of_step = threads.of_event[ranges], events.end[ranges], step_of[ranges]
    for position in np.setdiff1d(np.arange(len(end)), of_step).tolist():
        # Without a range, a step ends with its threads' last events.
        for thread in threads.replayed():
            if threads.window[thread] == window[position]:
                on_thread, of_step = np.append(on_thread, thread), np.append(of_step, position)
                closed = np.append(closed, threads.marks(thread)[-1])
    range_ends = threads.points(on_thread, closed)
    host_end = end.copy()
    host_end[of_step] = range_ends

    lanes, _ = factorize(step_of[kernels], streams.of_kernel[kernels])
    last = np.array(
        [kernels[rows[np.argmax(events.end[kernels[rows]])]] for _, rows in groups(lanes)], np.int64
    )
    source = np.concatenate([streams.end_node[last], range_ends, start])
    target = end[np.concatenate([step_of[last], of_step, np.arange(len(end))])]
    _close(builder, source, target)
    counted = np.array([step.counted for step in sample.steps])
    return StepNodes(start, end, host_end, window, counted, opened - builder.times[origins])


def _open_windows(
    builder: GraphBuilder, threads: Threads, streams: Streams, origins: Ints, opened: Ints
) -> Ints:
    """A window's first step begins when the work that was queued before it is done."""
    events, mains = streams.events, np.unique(threads.main)
    begun = threads.points(mains, builder.times[origins][threads.window[mains]])
    builder.add_edges(origins[threads.window[mains]], begun)

    drained, starts = builder.add_nodes(opened), builder.add_nodes(opened)
    backlog = np.flatnonzero(streams.is_backlog)
    source = np.append(streams.end_node[backlog], origins)
    _close(builder, source, np.append(drained[streams.window[backlog]], drained))
    builder.add_spans(builder.add_edges(drained, starts), Kind.LEAD, -1, 0)

    kernels = events.kernels[~streams.is_backlog[events.kernels]]
    leading = kernels[np.unique(streams.of_kernel[kernels], return_index=True)[1]]
    early = np.minimum(events.start[leading] - opened[streams.window[leading]], 0)
    builder.add_edges(starts[streams.window[leading]], streams.start_node[leading], early)
    return starts


def _close(builder: GraphBuilder, source: Ints, target: Ints) -> None:
    """Links to nodes that come with their last source. Any time after that is unexplained."""
    times = builder.times
    edges = builder.add_edges(source, target, np.minimum(times[target] - times[source], 0))
    for node, rows in groups(target):
        latest = rows[np.argmax(times[source[rows]])][np.newaxis]
        if (delay := times[node] - take(times, source[latest])) > 0:
            builder.add_spans(edges[latest], Kind.UNEXPLAINED, -1, delay)
