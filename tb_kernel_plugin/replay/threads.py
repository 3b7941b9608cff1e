"""The host: the order on each thread, and the hand-over to autograd's thread and back."""

from collections.abc import Iterator

import numpy as np

from tb_kernel_plugin.columnar.arrays import (
    Flags,
    Ints,
    factorize,
    groups,
    run_starts,
    sorted_distinct,
    take,
)
from tb_kernel_plugin.columnar.intervals import NEVER, merge_intervals
from tb_kernel_plugin.replay.events import Events
from tb_kernel_plugin.replay.graph import GraphBuilder, Kind

_NONE: Ints = np.empty(0, np.int64)
_LONG_PAUSE_NS = 1_000_000
"""A side thread that pauses for this long is waiting to be given work."""


class Threads:
    """Others ask for points on a thread and say where it waited. ``finish`` links the points."""

    def __init__(self, builder: GraphBuilder, events: Events, window: Ints) -> None:
        self._builder, self._events = builder, events
        host = events.host
        names = events.labels.at(host).map(lambda event: event.thread).distinct()
        codes, examples = factorize(window[host], names.codes)
        self.of_event = np.full(len(events), -1)
        """A thread is numbered anew in each window."""
        self.of_event[host] = codes
        self.window = window[host[examples]]
        self.names = [names[row] for row in examples.tolist()]
        processes = names.at(examples).map(lambda name: name.partition("/")[0]).distinct()
        self.process = factorize(self.window, processes.codes)[0]
        self._rows = {thread: host[rows] for thread, rows in groups(codes)}

        def count(rows: Ints) -> Ints:
            return np.bincount(self.of_event[rows[rows >= 0]], minlength=len(examples))

        steps, launches = count(events.step_ranges), count(events.parent_row[events.kernels])
        self._runs_backward = count(events.having(host, lambda e: e.table == "node")) > 0
        ranked = np.lexsort((count(host), launches * ~self._runs_backward, steps))
        leader = np.zeros(len(examples), np.int64)
        leader[self.process[ranked]] = ranked
        self.main = leader[self.process]
        """For each thread, the one of its process that runs the loop."""
        self.is_replayed: Flags = (self.main == np.arange(len(examples))) | (steps + launches > 0)
        """Other threads, such as the one that pins memory, hold up no launch."""
        self._points = [(_NONE, _NONE)]
        self._waits = [(_NONE, _NONE, _NONE)]
        self._signals: list[tuple[int, Ints, Ints]] = []

    def points(self, threads: Ints, times: Ints) -> Ints:
        nodes = self._builder.add_nodes(times)
        self._points.append((threads, nodes))
        return nodes

    def wait(self, threads: Ints, since: Ints, until: Ints) -> Ints:
        """Takes that time out of the threads' work. Returns the points at which they go on."""
        self._waits.append((threads, since, until))
        return self.points(threads, until)

    def marks(self, thread: int) -> Ints:
        """The times at which an event of the thread begins or ends."""
        rows = self._rows[thread]
        return sorted_distinct(np.append(self._events.start[rows], self._events.end[rows]))

    def replayed(self) -> Iterator[int]:
        return iter(np.flatnonzero(self.is_replayed).tolist())

    def finish(self) -> Ints:
        """Returns for each node the one that stands for it: a thread has one node per moment."""
        for thread in self.replayed():
            if self.main[thread] != thread:
                self._hand_over(thread, int(self.main[thread]))
        waiter, since, until = map(np.concatenate, zip(*self._waits, strict=True))
        waits = {t: merge_intervals(since[rows], until[rows]) for t, rows in groups(waiter)}
        for thread, times, woken in self._signals:
            self._signal(thread, times, woken, waits.get(thread, (_NONE, _NONE)))
        threads, nodes = map(np.concatenate, zip(*self._points, strict=True))
        times = self._builder.times
        merged = np.arange(len(times))
        for thread, rows in groups(threads):
            own = nodes[rows][np.argsort(times[nodes[rows]], kind="stable")]
            is_first = run_starts(times[own])
            merged[own] = own[is_first][np.cumsum(is_first) - 1]
            waited = waits.get(thread, (_NONE, _NONE))
            self._link(thread, own[is_first], times[own[is_first]], waited)
        return merged

    def _signal(self, thread: int, times: Ints, woken: Ints, waited: tuple[Ints, Ints]) -> None:
        """Wakes points on other threads. If this one was waiting by then, it did so beforehand."""
        latest = np.searchsorted(waited[0], times, "right") - 1
        sent = np.where(times < take(waited[1], latest), take(waited[0], latest), times)
        edges = self._builder.add_edges(self.points(np.full(len(sent), thread), sent), woken)
        self._builder.add_spans(edges, Kind.HOST, -1, times - sent, sent)

    def _link(self, thread: int, nodes: Ints, times: Ints, waited: tuple[Ints, Ints]) -> None:
        """Cuts the time between two points wherever an event begins or ends."""
        self._builder.add_lane(nodes)
        edges = self._builder.add_edges(nodes[:-1], nodes[1:])
        cuts = sorted_distinct(np.concatenate([times, self.marks(thread), *waited]))
        cuts = cuts[(cuts >= times[0]) & (cuts <= times[-1])]
        latest_wait = np.searchsorted(waited[0], cuts[:-1], "right") - 1
        working = cuts[:-1] >= take(waited[1], latest_wait, np.iinfo(np.int64).min)
        start, length = cuts[:-1][working], np.diff(cuts)[working]
        edge = edges[np.searchsorted(times, start, "right") - 1]
        event = self._innermost(thread, start)
        self._builder.add_spans(edge, Kind.HOST, event, length, start, thread)

    def _innermost(self, thread: int, times: Ints) -> Ints:
        """After an event's start it is that event, and after its end the one around it."""
        events, rows = self._events, self._rows[thread]
        rows = rows[events.duration[rows] > 0]
        marks = np.append(events.end[rows], events.start[rows])
        inner_ends_then_outer_starts = np.append(-1 - events.id[rows], events.id[rows])
        order = np.lexsort((inner_ends_then_outer_starts, marks))
        inside = np.append(events.parent_row[rows], rows)[order]
        return take(inside, np.searchsorted(marks[order], times, "right") - 1)

    def _hand_over(self, side: int, main: int) -> None:
        """A side thread's work begins when the loop gets there; a silent loop is waiting for it."""
        events, rows, marks = self._events, self._rows[side], self.marks(main)
        start, reach = events.start[rows], np.maximum.accumulate(events.end[rows])
        idle_since = np.append(start[0], reach[:-1])
        silence = np.searchsorted(marks, start, "right")
        opens = run_starts(silence) & (start >= idle_since)
        if not self._runs_backward[side]:
            opens[1:] &= (start - idle_since)[1:] > _LONG_PAUSE_NS
        first = np.flatnonzero(opens)
        begun, done = start[first], reach[np.append(first[1:], len(rows)) - 1]
        woken = self.wait(np.full(len(first), side), idle_since[first], begun)
        self._signals.append((main, begun, woken))

        resumed = np.append(marks, NEVER)[silence[first]]
        joins = (resumed >= done) & (resumed - done <= done - begun) | self._runs_backward[side]
        joins &= done > begun
        done = np.minimum(done, resumed)[joins]
        self._signals.append((side, done, self.wait(np.full(len(done), main), begun[joins], done)))
