"""Which edges to leave out of a graph in which nodes wait for each other in a circle."""

import heapq

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Ints, stable_order


def without_circles(recorded: Ints, source: Ints, target: Ints) -> Flags:
    """Flags the edges that lead forward, in an order that has each node after all it waits for.

    Recorded time would nearly do, but the host's, the devices' and the ranks' clocks disagree.
    """
    by_source = stable_order(source)
    first = np.searchsorted(source[by_source], np.arange(len(recorded) + 1)).tolist()
    targets = target[by_source].tolist()
    waiting = np.bincount(target, minlength=len(recorded)).tolist()
    ready = [node for node, count in enumerate(waiting) if not count]
    order: list[int] = []
    reached: list[tuple[int, int]] = []
    times, seen = recorded.tolist(), 0
    while True:
        while ready:
            order.append(node := ready.pop())
            for later in targets[first[node] : first[node + 1]]:
                waiting[later] -= 1
                if not waiting[later]:
                    ready.append(later)
        if len(order) == len(recorded):
            break
        # A circle: the earliest node that has been reached goes on without its other edges.
        for node in order[seen:]:
            for later in targets[first[node] : first[node + 1]]:
                heapq.heappush(reached, (times[later], later))
        seen = len(order)
        while reached and waiting[reached[0][1]] <= 0:
            heapq.heappop(reached)
        stuck = reached[0][1] if reached else next(n for n, c in enumerate(waiting) if c > 0)
        waiting[stuck] = 0
        ready.append(stuck)
    position = np.empty(len(recorded), np.int64)
    position[order] = np.arange(len(order))
    return position[source] < position[target]
