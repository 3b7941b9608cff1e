"""What waits for what, and the times that follow from it.

A node is a moment: a kernel's start or end, or a point on a host thread. It comes when the last of
its edges allows. An edge takes as long as its spans together, and a span is time that a change can
shorten or stretch. A change is therefore one factor for each span.
"""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Floats, Ints, stable_order, sums
from tb_kernel_plugin.columnar.growing import selected
from tb_kernel_plugin.replay.circles import without_circles
from tb_kernel_plugin.replay.schedule import Schedule

T = TypeVar("T")


class Kind(IntEnum):
    KERNEL = 0
    """A device event's own time; for a collective, its transfer."""
    HOST = 1
    LAUNCH = 2
    """From a launch to its kernel's start."""
    GAP = 3
    """From the kernel before, or from one on another stream."""
    PEER = 4
    """A wait for a rank that is not replayed."""
    UNEXPLAINED = 5
    WAIT = 6
    """Takes no time. With a factor of 0, its edge is gone."""
    LEAD = 7
    """Work that a faster host would have queued before the first step; none, as recorded."""


@dataclass
class Edges:
    source: Ints
    target: Ints
    fixed: Ints
    """Time that no change touches. Negative where the target may come before the source."""
    clock: Ints
    """Between ranks, how far the target's clock is ahead of the source's."""


@dataclass
class Spans:
    edge: Ints
    kind: Ints
    event: Ints
    """The row of Events that it is charged to, or -1."""
    length: Ints
    start: Ints
    """When it began in the recording; known only for the host's."""
    thread: Ints
    """Likewise, as ``Threads`` numbers them."""


class GraphBuilder:
    def __init__(self) -> None:
        self._times: list[Ints] = [np.empty(0, np.int64)]
        self._edges: list[Edges] = []
        self._spans: list[Spans] = []
        self._lanes: list[Ints] = [np.empty(0, np.int64)]
        self._node_count = self._edge_count = 0

    @property
    def times(self) -> Ints:
        """When each node came in the recording."""
        self._times = [np.concatenate(self._times)]
        return self._times[0]

    def add_nodes(self, times: Ints) -> Ints:
        self._times.append(times.astype(np.int64))
        self._node_count += len(times)
        return np.arange(self._node_count - len(times), self._node_count)

    def add_lane(self, nodes: Ints) -> None:
        """Names nodes of which each has an edge from the one before. It only makes replays fast."""
        self._lanes.append(nodes)

    def add_edges(
        self, source: Ints, target: Ints, fixed: Ints | int = 0, clock: Ints | int = 0
    ) -> Ints:
        self._edges.append(Edges(*_columns(source, target, fixed, clock)))
        self._edge_count += len(source)
        return np.arange(self._edge_count - len(source), self._edge_count)

    def add_spans(
        self,
        edge: Ints,
        kind: Ints | Kind,
        event: Ints | int,
        length: Ints | int,
        start: Ints | int = -1,
        thread: int = -1,
    ) -> None:
        """An edge's spans follow one another in the order in which they are added."""
        self._spans.append(Spans(*_columns(edge, kind, event, length, start, thread)))

    def finish(self, merged: Ints) -> "Graph":
        """``merged`` gives, for each node, the one that stands for it."""
        edges, spans = _joined(self._edges), _joined(self._spans)
        edges.source, edges.target = merged[edges.source], merged[edges.target]
        in_lanes = np.concatenate(self._lanes)
        nodes = np.append(in_lanes, np.delete(np.arange(self._node_count), in_lanes))
        return Graph(self.times, nodes, edges, selected(spans, stable_order(spans.edge)))


def _columns(first: Ints, *others: Ints | int) -> list[Ints]:
    return [np.broadcast_to(np.asarray(c, np.int64), len(first)) for c in (first, *others)]


def _joined(parts: list[T]) -> T:
    table: Any = type(parts[0])
    return table(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(table)))


class Graph:
    def __init__(self, recorded: Ints, nodes: Ints, edges: Edges, spans: Spans) -> None:
        """``nodes`` has them all, lane by lane."""
        self.recorded, self.edges, self.spans = recorded, edges, spans
        self.spans_by_kind = {kind: np.flatnonzero(spans.kind == kind) for kind in Kind}
        self._waits = self.spans_by_kind[Kind.WAIT]
        self.first_spans = np.append(0, np.bincount(spans.edge, None, len(edges.source)).cumsum())
        """Of each edge, and then the number of spans."""
        self._fixed = (edges.fixed + edges.clock).astype(np.float64)
        self.is_used: Flags = np.ones(len(edges.source), bool)
        """False for an inferred edge that would close a circle."""
        is_firm = self.is_used.copy()
        is_firm[spans.edge[self._waits]] = False
        source, target = edges.source, edges.target
        self.schedule = Schedule(recorded, nodes, source, target, self.is_used, is_firm)
        if self.schedule.has_circle:
            self.is_used = without_circles(recorded, source, target)
            self.schedule = Schedule(recorded, nodes, source, target, self.is_used, is_firm)
        in_lanes = np.diff(recorded[nodes])[self.schedule.along[1:] >= 0]
        largest = np.abs(recorded).max(initial=1) + np.abs(in_lanes).sum(dtype=np.float64)
        self._grain = min(float(np.spacing(2 * largest)), 1)
        """Multiples of it add up exactly, so chains of one length tie, however they are summed."""

    def weights(self, lengths: Floats, factors: Floats) -> Floats:
        """How long each edge takes, if each span takes its length times its factor."""
        weights = sums(self.spans.edge, lengths * factors, len(self._fixed))
        weights /= self._grain
        np.rint(weights, out=weights)
        weights *= self._grain
        weights += self._fixed
        weights[self.spans.edge[self._waits[factors[self._waits] == 0]]] = -np.inf
        return weights


class Subgraph:
    """The part of a graph that some nodes' times depend on."""

    def __init__(self, whole: Graph, nodes: Ints) -> None:
        is_needed = whole.schedule.needed_by(nodes)
        is_kept = whole.is_used & is_needed[whole.edges.target]
        self._recorded, self._nodes = whole.recorded, np.flatnonzero(is_needed)
        self.spans = np.flatnonzero(is_kept[whole.spans.edge])
        edges, spans = selected(whole.edges, is_kept), selected(whole.spans, self.spans)
        number, in_lanes = np.cumsum(is_needed) - 1, whole.schedule.nodes
        edges.source, edges.target = number[edges.source], number[edges.target]
        spans.edge = np.cumsum(is_kept)[spans.edge] - 1
        in_lanes = number[in_lanes[is_needed[in_lanes]]]
        self._graph = Graph(whole.recorded[self._nodes], in_lanes, edges, spans)

    def times(self, lengths: Floats, factors: Floats) -> Floats:
        """Takes those of ``spans``. Gives the whole graph's, of which the rest are as recorded."""
        times = self._recorded.astype(np.float64)
        weights = self._graph.weights(lengths, factors)
        times[self._nodes] = self._graph.schedule.times(weights)
        return times
