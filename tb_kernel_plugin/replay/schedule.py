"""Every node's time from the edges' weights, without a step of Python for each edge.

Most edges lead along a lane: a thread or a stream. Take a running sum of their weights off each
node's time, and what is left, its level, changes only where another edge comes in, and then only
rises. So a lane's levels are a running maximum, which NumPy takes for as long a stretch as the
other lanes have come far enough for.
"""

import heapq
from collections import defaultdict

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Floats, Ints, run_starts

_LONGEST_STRETCH = 2048


class Schedule:
    """Its arrays are by place, a node's position in ``nodes``, unless they say otherwise."""

    def __init__(
        self,
        recorded: Ints,
        nodes: Ints,
        source: Ints,
        target: Ints,
        is_used: Flags,
        is_firm: Flags,
    ) -> None:
        """``nodes`` has them all, lane by lane. Any order is correct, but another is slower.

        An edge is firm if no change can take it away.
        """
        self.nodes = nodes
        self.place = np.empty(len(nodes), np.intp)
        """By node."""
        self.place[nodes] = np.arange(len(nodes))
        source, target = self.place[source], self.place[target]
        steps = np.flatnonzero(is_used & is_firm & (target == source + 1))
        self.along = np.full(len(nodes), -1)
        """The edge from the place before, or -1 where a lane begins."""
        self.along[target[steps]] = steps
        self._lane = np.cumsum(self.along < 0) - 1
        self._begins = np.flatnonzero(self.along < 0)

        across = np.flatnonzero(is_used & (self.along[target] != np.arange(len(target))))
        self._across = across[np.argsort(target[across], kind="stable")]
        self._source, self._target = source[self._across], target[self._across]
        # Levels are kept in slots: one at each lane's start, and one after each edge into it.
        entering = np.bincount(self._target, minlength=len(nodes))
        self._slot = np.cumsum(entering) + self._lane
        self._edge_slots = np.arange(len(across)) + self._lane[self._target] + 1
        self._slot_count = len(across) + len(self._begins)
        # What waits for nothing comes when it was recorded.
        self._free = self._begins[entering[self._begins] == 0]
        self._free_times = recorded[nodes[self._free]]
        self._stretches = self._plan()
        self.has_circle = sum(len(read) for _, _, read in self._stretches) < len(across)
        """If so, its times are wrong."""

    def _plan(self) -> list[tuple[int, int, Ints]]:
        """Runs of a lane's slots, each with the slots that it reads, which earlier runs fill."""
        reads, lane_of = np.zeros((2, self._slot_count), np.intp)
        reads[self._edge_slots] = self._slot[self._source]
        lane_of[self._edge_slots] = lanes = self._lane[self._target]
        is_open = np.zeros(self._slot_count, bool)
        is_open[self._edge_slots] = True
        starts = np.flatnonzero(run_starts(lanes))
        firsts = self._edge_slots[starts]
        ends = firsts + np.diff(starts, append=len(lanes))
        ready = list(zip(lanes[starts].tolist(), firsts.tolist(), ends.tolist(), strict=True))
        waiting: dict[int, list[tuple[int, tuple[int, int, int]]]] = defaultdict(list)
        stretches = []
        while ready:
            lane, first, end = ready.pop()
            lacking = is_open.take(reads[first : min(first + _LONGEST_STRETCH, end)])
            count = int(lacking.argmax())
            stop = first + (count if lacking[count] else len(lacking))
            if stop < end:
                awaited = reads.item(stop)
                if is_open[awaited]:
                    heapq.heappush(waiting[lane_of.item(awaited)], (awaited, (lane, stop, end)))
                else:
                    ready.append((lane, stop, end))
            if stop > first:
                stretches.append((first, stop, reads[first:stop]))
                is_open[first:stop] = False
                while waiting[lane] and waiting[lane][0][0] < stop:
                    ready.append(heapq.heappop(waiting[lane])[1])
        return stretches

    def times(self, weights: Floats) -> Floats:
        """By node."""
        climbed = np.append(weights, 0).take(self.along)
        np.cumsum(climbed, out=climbed)
        rises = np.zeros(self._slot_count)
        rises[self._edge_slots] = (
            climbed.take(self._source) - climbed.take(self._target) + weights.take(self._across)
        )
        levels = np.full(self._slot_count, -np.inf)
        levels[self._slot[self._free]] = self._free_times - climbed[self._free]
        for first, stop, read in self._stretches:
            np.add(levels.take(read), rises[first:stop], out=levels[first:stop])
            with_last = levels[first - 1 : stop]
            np.maximum.accumulate(with_last, out=with_last)
        climbed += levels.take(self._slot)
        return climbed.take(self.place)

    def needed_by(self, nodes: Ints) -> Flags:
        """By node: these, and all that their times depend on."""
        reach = np.full(len(self._begins), -1)
        places, lane_of_target = self.place[nodes], self._lane[self._target]
        while len(places):
            np.maximum.at(reach, self._lane[places], places)
            places = self._source[self._target <= reach[lane_of_target]]
            places = places[places > reach[self._lane[places]]]
        return self.place <= reach[self._lane[self.place]]
