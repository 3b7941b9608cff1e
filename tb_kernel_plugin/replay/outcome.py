"""One run of the graph: when everything came, and the chain that set each step's length."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Floats, Ints, factorize, sums
from tb_kernel_plugin.replay.build import Model
from tb_kernel_plugin.replay.way_back import WayBack


@dataclass
class Path:
    """Parts of spans, latest first within each step."""

    span: Ints
    """-1 for time before all that is replayed."""
    step: Ints
    """The position in the sample of the step whose time it is."""
    duration: Floats


class Outcome:
    def __init__(self, model: Model, lengths: Floats, factors: Floats) -> None:
        self._model, self._unchanged, self._factors = model, lengths, factors
        self._weights = model.graph.weights(lengths, factors)
        self.times = model.graph.schedule.times(self._weights)
        self.walls = self.times[model.steps.end] - self.times[model.steps.start]
        self.is_held_by_hidden = np.zeros(len(self.walls), bool)

    def hide(self, spans: Flags, lengths: Floats) -> None:
        """No step is shorter than one stream's transfers, which run beside its other work."""
        model = self._model
        kernels = model.graph.spans.event[spans]
        steps, streams = model.step_of[kernels], model.stream[kernels]
        lanes, examples = factorize(steps, streams)
        in_lane = sums(lanes, lengths[spans], len(examples)) * (steps[examples] >= 0)
        transfers = np.zeros(len(self.walls))
        np.maximum.at(transfers, steps[examples], in_lane)
        self.is_held_by_hidden = transfers > self.walls
        self.walls = np.maximum(self.walls, transfers)

    @cached_property
    def lengths(self) -> Floats:
        return self._unchanged * self._factors

    @cached_property
    def binding(self) -> Ints:
        """For each node, the edge that it came with, or -1. Of several, the one added first."""
        graph = self._model.graph
        source, target = graph.edges.source, graph.edges.target
        allowed = np.where(graph.is_used, self.times[source] + self._weights, -np.inf)
        # Not ``times``, which may be rounded otherwise once a change has made them very large.
        latest = np.full(len(self.times), -np.inf)
        np.maximum.at(latest, target, allowed)
        edges = np.flatnonzero(graph.is_used & (allowed >= latest[target]))[::-1]
        binding = np.full(len(self.times), -1)
        binding[target[edges]] = edges
        return binding

    @cached_property
    def span_starts(self) -> Floats:
        graph = self._model.graph
        before = np.cumsum(self.lengths) - self.lengths
        counts = np.diff(graph.first_spans)
        first = before.take(graph.first_spans[:-1], mode="clip")
        return np.repeat(self.times[graph.edges.source], counts) + before - np.repeat(first, counts)

    @cached_property
    def _way_back(self) -> WayBack:
        return WayBack(self._model.graph, self.binding, self._weights)

    @cached_property
    def path(self) -> Path:
        """For each counted step, what its end waited for, back to where its time begins."""
        steps, ends = np.flatnonzero(self._model.steps.counted), self._model.steps.end
        parts = [self.leading_to(int(ends[step]), self.walls[step]) for step in steps.tolist()]
        return Path(
            span=np.concatenate([spans for spans, _ in parts]),
            step=np.repeat(steps, [len(spans) for spans, _ in parts]),
            duration=np.concatenate([durations for _, durations in parts]),
        )

    def leading_to(self, node: int, length: float) -> tuple[Ints, Floats]:
        """The spans that fill the last ``length`` of time before a node, and how much each does."""
        edges, distances = self._way_back.walk(node, length)
        first_spans = self._model.graph.first_spans
        first, after = first_spans[edges], first_spans[edges + 1]
        counts = after - first
        spans = np.repeat(after - 1 + np.cumsum(counts) - counts, counts) - np.arange(counts.sum())
        # How far back each span begins. An edge's fixed time is charged to no span of its own.
        within = self.span_starts[spans] - np.repeat(
            self.span_starts[first[counts > 0]], counts[counts > 0]
        )
        reach = np.repeat(distances, counts) - within
        reach = np.maximum.accumulate(np.clip(np.append(reach, length), 0, length))
        durations = np.diff(reach, prepend=0)
        return np.append(spans, -1)[durations > 0], durations[durations > 0]
