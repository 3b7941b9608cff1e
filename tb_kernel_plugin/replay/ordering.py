"""An order of a graph's edges in which one pass over them gives every node's time."""

import heapq

import numpy as np

from tb_kernel_plugin.columnar.arrays import Ints, stable_order


def evaluation_order(recorded: Ints, source: Ints, target: Ints) -> Ints:
    """The edges, each after all those into its source, without any that would close a circle.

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
    forward = np.flatnonzero(position[source] < position[target])
    return forward[stable_order(position[target[forward]])]
