"""From a node back through the edges that each came with, a stretch of a lane at a time."""

import numpy as np

from tb_kernel_plugin.columnar.arrays import Floats, Ints
from tb_kernel_plugin.replay.graph import Graph

_LONGEST_STRETCH = 512
"""A lane may go on for many steps before the one that is asked about."""


class WayBack:
    """Its arrays are by place in the graph's schedule."""

    def __init__(self, graph: Graph, binding: Ints, weights: Floats) -> None:
        schedule = graph.schedule
        self._place, self._source = schedule.place, graph.edges.source
        self._edge = binding[schedule.nodes]
        self._length = np.append(weights - graph.edges.clock, 0)[self._edge]
        self._before = np.append(0, np.cumsum(self._length))
        turns = (self._edge != schedule.along) | (self._edge < 0)
        turns[::_LONGEST_STRETCH] = True
        self._stretch_start = np.flatnonzero(turns)[np.cumsum(turns) - 1]

    def walk(self, node: int, length: float) -> tuple[Ints, Floats]:
        """The edges that fill ``length`` before a node, latest first, and how far each reaches."""
        lasts, counts, distance = [], [], 0.0
        while distance < length + 1:  # Beyond any rounding. What is too much is cut off below.
            last = self._place.item(node)
            first = self._stretch_start.item(last)
            edge = self._edge.item(first)
            lasts.append(last)
            counts.append(last - first + (edge >= 0))
            if edge < 0:
                break
            distance += self._before.item(last + 1) - self._before.item(first)
            node = self._source.item(edge)
        sizes = np.array(counts, np.int64)
        places = np.repeat(np.array(lasts, np.int64) + np.cumsum(sizes) - sizes, sizes)
        places -= np.arange(len(places))
        distances = np.cumsum(self._length[places])
        needed = np.searchsorted(np.maximum.accumulate(np.append(0, distances)), length)
        return self._edge[places[:needed]], distances[:needed]
