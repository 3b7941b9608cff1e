"""The device: when each kernel can start, from its launch, its stream and other streams."""

from dataclasses import dataclass

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Ints, factorize, groups, take
from tb_kernel_plugin.replay.events import Events
from tb_kernel_plugin.replay.graph import GraphBuilder, Kind
from tb_kernel_plugin.replay.threads import Threads

PROMPT_NS = 20_000
"""What follows within this time of its cause, beyond the usual delay, is explained by it."""
WAKING_NS = 100_000
"""After a long wait, going on may take this long."""
_LARGEST_SKEW_NS = 500_000
"""A longer usual delay of launches is no difference between the host's and the device's clock."""
_UNSEEN_GAP_NS = 1_000
"""Where no kernel was ever queued behind another. Traces from V100 to H100 show 0.8 to 2 µs.
It is taken to be no longer than a launch's delay."""


@dataclass(frozen=True)
class Stream:
    kernels: Ints
    """In the order in which they ran."""
    issued: Ints
    """When each was launched, made to rise."""
    window: int
    process: int
    """-1 if none of its launches is known."""
    number: int

    def last_before(self, times: Ints) -> Ints:
        return take(self.kernels, np.searchsorted(self.issued, times) - 1)

    def first_after(self, times: Ints) -> Ints:
        return np.append(self.kernels, -1)[np.searchsorted(self.issued, times)]


class Streams:
    """Its arrays have a place for every event, of which only the kernels' are filled."""

    def __init__(
        self, builder: GraphBuilder, events: Events, threads: Threads, window: Ints, opened: Ints
    ) -> None:
        """``opened`` is the time at which each window's first step begins."""
        self._builder, self.events, self.threads, self.window = builder, events, threads, window
        kernels = events.kernels
        self.start_node, self.end_node, self.of_kernel, self.previous, self.launch = np.full(
            (5, len(events)), -1
        )
        self.start_node[kernels] = builder.add_nodes(events.start[kernels])
        self.end_node[kernels] = builder.add_nodes(events.end[kernels])
        calls = events.parent_row[kernels]
        self.launch[kernels] = np.where(take(window, calls) == window[kernels], calls, -1)
        self.is_backlog: Flags = events.is_kernel & (self.launch < 0)
        """Launched before its window, and so before all that is replayed."""
        self.is_backlog &= events.start < opened[window]
        self.issued = np.where(self.launch >= 0, events.start[self.launch], events.start)
        self.issued[self.is_backlog] = -1

        devices = events.labels.at(kernels).map(lambda kernel: kernel.device).distinct()
        stream, _ = factorize(window[kernels], devices.codes, events.stream[kernels])
        self.of_kernel[kernels] = stream
        self.all = [self._stream(kernels[rows]) for _, rows in groups(stream)]
        self.gap, self.latency = np.zeros((2, len(opened)), np.int64)
        for number, rows in groups(window[kernels]):
            self.gap[number], self.latency[number] = self._usual_delays(kernels[rows])

    def _stream(self, kernels: Ints) -> Stream:
        self.previous[kernels[1:]] = kernels[:-1]
        threads = self.threads.of_event[self.launch[kernels][self.launch[kernels] >= 0]]
        return Stream(
            kernels=kernels,
            issued=np.maximum.accumulate(self.issued[kernels]),
            window=int(self.window[kernels[0]]),
            process=int(self.threads.process[threads[0]]) if len(threads) else -1,
            number=int(self.events.stream[kernels[0]]),
        )

    def _usual_delays(self, kernels: Ints) -> tuple[int, int]:
        """Between two queued kernels, and from a launch's return to a start on an idle device."""
        events = self.events
        free = np.append(-1, np.maximum.accumulate(events.end[kernels])[:-1])
        launched = self.launch[kernels] >= 0
        kernels, free = kernels[launched], free[launched]
        delay = events.start[kernels] - events.end[self.launch[kernels]]
        prompt = delay[(free <= self.issued[kernels]) & (delay <= _LARGEST_SKEW_NS)]
        latency = int(np.median(prompt)) if len(prompt) else 0
        gap = events.start[kernels] - take(events.end, self.previous[kernels], 0)
        gap = gap[(delay - gap > max(latency, 0)) & (gap >= 0) & (gap <= PROMPT_NS)]
        return int(np.median(gap)) if len(gap) else min(_UNSEEN_GAP_NS, abs(latency)), latency

    def slack(self, calls: Ints) -> Ints:
        """How long after a call's return a kernel that it waited for may seem to end.

        The clocks differ, and drift. The longer the call, the less can that be chance.
        """
        drift = np.minimum(self.events.duration[calls] // 4, _LARGEST_SKEW_NS)
        return np.maximum(self.latency[self.window[calls]], 0) + drift

    def ready(self, kernels: Ints) -> Ints:
        """When their launch and their own stream would usually have let them start."""
        events, window = self.events, self.window[kernels]
        after_launch = take(events.end, self.launch[kernels]) + self.latency[window]
        return np.maximum(after_launch, take(events.end, self.previous[kernels]) + self.gap[window])

    def link(self, awaited: Ints, waiting: Ints, blocks_host: Flags, origins: Ints) -> None:
        """Gives each kernel's start its edges. ``origins`` has each window's first node.

        The edge that came last in the recording keeps the delay that it had, so an unchanged
        replay gives the recorded times. The others get the usual delay.
        """
        events, kernels, builder = self.events, self.events.kernels, self._builder
        launched = kernels[self.launch[kernels] >= 0]
        queued = kernels[self.previous[kernels] >= 0]
        loose = kernels[(self.launch[kernels] < 0) & (self.previous[kernels] < 0)]
        loose = loose[~events.flags(waiting)[loose]]
        target = np.concatenate([launched, queued, waiting, loose])
        before = self.end_node[np.append(self.previous[queued], awaited)]
        handed = self._handed_over(launched, blocks_host)
        source = np.concatenate([handed, before, origins[self.window[loose]]])
        is_launch = np.arange(len(target)) < len(launched)
        window = self.window[target]
        usual = np.where(is_launch, self.latency[window], self.gap[window])
        delay = events.start[target] - builder.times[source]

        by_excess = np.lexsort((usual - delay, target))
        last = np.full(len(events), -1)
        last[target[by_excess]] = by_excess
        weight = np.where(last[target] == np.arange(len(target)), delay, np.minimum(delay, usual))
        # A blocking copy starts when its data is staged, however long that takes.
        is_late = (weight > usual + PROMPT_NS) & ~(is_launch & blocks_host[target])
        explained = np.maximum(np.where(is_late, usual, weight), 0)

        edges = builder.add_edges(source, self.start_node[target], np.minimum(weight, 0))
        builder.add_spans(edges, np.where(is_launch, Kind.LAUNCH, Kind.GAP), target, explained)
        unexplained = (np.maximum(weight, 0) - explained)[is_late]
        builder.add_spans(edges[is_late], Kind.UNEXPLAINED, target[is_late], unexplained)

    def _handed_over(self, kernels: Ints, blocks_host: Flags) -> Ints:
        """The points on the host at which the kernels left for the device.

        That is the call's return, unless the kernel began sooner, as a graph's first ones do.
        """
        events, calls = self.events, self.launch[kernels]
        seen = events.start[kernels] - self.latency[self.window[kernels]]
        times = np.where(seen < events.end[calls] - PROMPT_NS, seen, events.end[calls])
        times = np.where(blocks_host[kernels], -1, times).clip(events.start[calls])
        return self.threads.points(self.threads.of_event[calls], times)

    def last_ended(self, rows: Ints, times: Ints) -> Ints:
        """The kernel that ended last by each time, in the window of each of ``rows``."""
        events = self.events
        by_end = events.kernels[np.argsort(events.end[events.kernels], kind="stable")]
        found = take(by_end, np.searchsorted(events.end[by_end], times, "right") - 1)
        return np.where(take(self.window, found) == self.window[rows], found, -1)
