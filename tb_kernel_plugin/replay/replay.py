"""A sample's steps as recorded, without the profiler, and after a change."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from tb_kernel_plugin.columnar.arrays import Floats, factorize, groups, run_starts, sums, take
from tb_kernel_plugin.engine.result_cache import ResultCache
from tb_kernel_plugin.replay.build import Model, build_model
from tb_kernel_plugin.replay.changes import Change
from tb_kernel_plugin.replay.graph import Kind, Subgraph
from tb_kernel_plugin.replay.outcome import Outcome
from tb_kernel_plugin.replay.profiler_cost import Unprofiled, take_profiler_out
from tb_kernel_plugin.replay.sample import SampledSteps, settled

_models = ResultCache[Model](2)
_replays = ResultCache["Replay"](2)


def replay_of(sample: SampledSteps) -> "Replay":
    """An index entry never changes, so its directory stands for its content."""
    known = [time for entry in sample.entries if (time := sample.store.unprofiled_ns(entry))]
    peers = sample.store.selected(sample.files.without("file"))
    files = [(entry.directory, entry.trace.file, entry.trace.cycle) for entry in peers]
    key = (tuple(files), sample.files.file, tuple(sample.steps))
    step_time = fmean(known) if known else None
    model = _models.get(key, lambda: build_model(sample))
    return _replays.get((key, step_time), lambda: Replay(model, sample, step_time))


@dataclass
class Prediction:
    """Times are for each of the sample's steps."""

    outcome: Outcome
    savings: list[Floats]
    """At the likeliest cost of the profiler, and at the others that it may have."""


class Replay:
    def __init__(self, model: Model, sample: SampledSteps, step_time: float | None) -> None:
        """``step_time`` is that of a usual step without the profiler."""
        self.model, self.step_time = model, step_time
        self.unchanged = Change.none(model)
        self._lengths = model.graph.spans.length.astype(np.float64)
        self._is_backlog = take(model.is_backlog, model.graph.spans.event, False)
        self._backlog = np.flatnonzero(self._is_backlog)
        self._meeting = np.unique(model.window[model.matches.kernel])
        self._first = np.flatnonzero(run_starts(model.steps.window))
        """The first step of each window."""
        cycles = [sample.entries[step.file].trace.cycle for step in sample.steps]
        numbers = [step.number or 0 for step in sample.steps]
        self._moments = factorize(np.array(cycles), np.array(numbers))[0]
        """For each step, a code that the same step of the other ranks has too."""
        usual = set(settled(sample.counted))
        self._fitted = np.array([step in usual for step in sample.steps])
        self._scale = fmean(step.wall for step in usual) / max(sample.usual_wall, 1)

    @cached_property
    def recorded(self) -> Outcome:
        return Outcome(self.model, self._lengths, self.unchanged.factors)

    @cached_property
    def unprofiled(self) -> Unprofiled:
        def mean_step(lengths: Floats) -> float:
            return float(self.run(lengths, self.unchanged).walls[self._fitted].mean())

        wanted = self.step_time and self.step_time * self._scale
        return take_profiler_out(self.model, mean_step, wanted)

    @cached_property
    def baselines(self) -> list[Outcome]:
        """The unchanged run without the profiler, for each of ``unprofiled.lengths``."""
        return [self.run(lengths, self.unchanged) for lengths in self.unprofiled.lengths]

    def outcomes(self, change: Change, likeliest: Outcome | None = None) -> list[Outcome]:
        """``likeliest`` is the first of them, if that has been run."""
        if change.is_none:
            return self.baselines
        first, *others = self.unprofiled.lengths
        return [likeliest or self.run(first, change), *(self.run(one, change) for one in others)]

    def predict(self, change: Change) -> Prediction:
        outcomes = self.outcomes(change)
        savings = [old.walls - new.walls for old, new in zip(self.baselines, outcomes, strict=True)]
        return Prediction(outcomes[0], savings)

    def run(self, lengths: Floats, change: Change) -> Outcome:
        lengths = self._with_lead(lengths, change.factors)
        if len(self._meeting) and len(self._backlog):
            self._begin_together(lengths, change.factors)  # With a backlog, they are a copy.
        outcome = Outcome(self.model, lengths, change.factors)
        outcome.hide(change.hidden, lengths)
        return outcome

    def _with_lead(self, lengths: Floats, factors: Floats) -> Floats:
        """A recording begins in mid-run, with the host some way ahead of the device.

        Left as recorded, that lead would colour the first steps. It shrinks as far as the run now
        builds less of one, and grows by what the profiler had cost it.
        """
        graph, queued = self.model.graph, self._backlog
        is_corrected = (lengths != self._lengths).any()
        if not is_corrected and not len(queued):
            return lengths
        recorded, lead = self._recorded_leads, self._leads(lengths, factors)
        backlog = np.maximum(self.model.steps.backlog, 1)
        kept = (
            1 - self._in_step(backlog * (1 - np.minimum((lead + 1) / (recorded + 1), 1))) / backlog
        )
        result = lengths.copy()
        result[queued] *= kept[self.model.window[graph.spans.event[queued]]]
        if is_corrected and (lead > recorded).any():
            if (factors != 1).any():
                lead = np.minimum(lead, self._unchanged_leads[id(lengths)])
            leads = graph.spans_by_kind[Kind.LEAD]
            result[leads] = self._in_step(np.maximum(lead - recorded, 0))
        return result

    def _in_step(self, shifts: Floats) -> Floats:
        """Ranks that meet in collectives begin earlier or later together."""
        shifts[self._meeting] = shifts[self._meeting].min(initial=np.inf)
        return shifts

    def _begin_together(self, lengths: Floats, factors: Floats) -> None:
        """Collectives launched before the recording are not matched, yet kept the ranks in step.

        Without them a rank could begin early, only to wait in its first step. So that step gains
        as much on each rank as on the one where it gains most.
        """
        graph, steps, first = self.model.graph, self.model.steps, self._first[self._meeting]
        own = self._first_steps.spans
        moved = self._first_steps.times(lengths[own], factors[own]) - graph.recorded
        growth = moved[steps.end[first]] - moved[steps.start[first]]
        leads = graph.spans_by_kind[Kind.LEAD][self._meeting]
        for _, together in groups(self._moments[first]):
            lengths[leads[together]] += growth[together] - growth[together].min()

    @cached_property
    def _recorded_leads(self) -> Floats:
        return self._leads(self._lengths, self.unchanged.factors)

    @cached_property
    def _unchanged_leads(self) -> dict[int, Floats]:
        """By the identity of each of ``unprofiled.lengths``."""
        factors = self.unchanged.factors
        return {id(one): self._leads(one, factors) for one in self.unprofiled.lengths}

    @cached_property
    def _first_steps(self) -> Subgraph:
        return Subgraph(self.model.graph, self.model.steps.end[self._first])

    def _leads(self, lengths: Floats, factors: Floats) -> Floats:
        """How far the host gets ahead in each window's first step, starting from an empty queue."""
        steps, own = self.model.steps, self._first_steps.spans
        times = self._first_steps.times(lengths[own] * ~self._is_backlog[own], factors[own])
        return np.maximum(times[steps.end[self._first]] - times[steps.host_end[self._first]], 0)

    @cached_property
    def unexplained(self) -> Floats:
        """For each counted step, the time on its critical path for which no cause is known."""
        counted, path = self.model.steps.counted, self.recorded.path
        kinds = take(self.model.graph.spans.kind, path.span, Kind.UNEXPLAINED)
        return sums(path.step, path.duration * (kinds == Kind.UNEXPLAINED), len(counted))
