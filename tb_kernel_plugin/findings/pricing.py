"""What a claim would save, by replay. What one finding saves, no later one is promised again."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import TypeVar

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Floats, Ints, find_last, groups, take
from tb_kernel_plugin.findings.claims import Claim
from tb_kernel_plugin.replay.changes import Change, launching, spans_of
from tb_kernel_plugin.replay.events import EventTraits
from tb_kernel_plugin.replay.graph import Kind
from tb_kernel_plugin.replay.outcome import Outcome
from tb_kernel_plugin.replay.replay import Replay
from tb_kernel_plugin.replay.sample import SampledSteps
from tb_kernel_plugin.replay.starving import Starving, find_starving

Key = TypeVar("Key", bound=Hashable)

_MOST_RANGES = 4
"""Ranges with one fault that get a finding each. The others share one."""
_APART = 0.9
"""Ranges are told apart only if fixing them one by one brings this share of fixing them all."""
_START_UP = 0.8
_UNEXPLAINED_SHARE = 0.25


class Saves(Enum):
    KERNEL_TIME = auto()
    COMMUNICATION = auto()
    """No more than was exposed."""
    WAITING = auto()
    """For other ranks. A capture's first step has more of it, as they start at other times."""
    IDLE_TIME = auto()
    """No more than there is. A capture's first step has more of it, as the queue is empty."""
    HOST_WORK = auto()
    """Idle time of no known cause, which in a first step is often warm-up."""


class Pricing:
    def __init__(self, sample: SampledSteps, replay: Replay, min_share: float) -> None:
        self.sample, self.replay, self.model = sample, replay, replay.model
        self.events, self._is_counted = self.model.events, self.model.steps.counted
        self.counted: Flags = take(self._is_counted, self.model.step_of, False)
        """The events of the steps that savings are a mean of."""
        self.wall = float(replay.baselines[0].walls[self._is_counted].sum())
        self.threshold = max(min_share * self.wall, 1)
        recorded = replay.recorded.walls[self._is_counted].sum()
        self.lacks_events = replay.unexplained.sum() > _UNEXPLAINED_SHARE * recorded
        """So much delay is unexplained that the profiler has probably dropped events."""
        self.start_up = False
        """Whether a saving was cut because only a capture's first step has it."""
        self.is_settled = np.zeros(len(self.events), bool)
        """Kernels that a finding has rewritten. Later detectors leave them alone."""

        self._accepted, self._outcomes = replay.unchanged, replay.baselines
        self._starving: Starving | None = None
        counted = sample.counted
        walls = np.array([outcome.walls[self._is_counted].sum() for outcome in replay.baselines])
        self._left = {
            Saves.IDLE_TIME: walls - sum(step.busy for step in counted),
            Saves.COMMUNICATION: np.full(len(walls), float(sum(step.exposed for step in counted))),
        }
        self._left[Saves.HOST_WORK] = self._left[Saves.IDLE_TIME]
        self._is_first = np.array([step.is_first for step in counted])
        self._files = np.array([step.file for step in counted])

    @property
    def current(self) -> Outcome:
        """The run without the profiler, with the findings so far applied."""
        return self._outcomes[0]

    @property
    def starving(self) -> Starving:
        self._starving = self._starving or find_starving(self.model, self.sample, self.current)
        return self._starving

    @property
    def idle_left(self) -> float:
        """The idle time that no finding has been promised."""
        return float(self._left[Saves.IDLE_TIME][0])

    def per_step(self, total: float) -> float:
        return total / self.sample.count

    def span_claim(self, spans: Ints, blamed: Ints, amounts: Ints | Floats) -> Claim:
        """Takes the spans away."""
        return Claim.of(spans, blamed, amounts * self.counted[blamed])

    def kernel_claim(self, kernels: Ints, left: Floats) -> Claim:
        """Leaves each kernel that much time. With none, its launch and the gap before it go too."""
        model, spans = self.model, self.model.graph.spans
        launched = model.launch[kernels] >= 0
        kernels, left = kernels[launched], left[launched]
        own = spans_of(model, kernels, Kind.KERNEL)
        blamed, length = spans.event[own], spans.length[own]
        kept = np.minimum(left[find_last(kernels, blamed)] / np.maximum(length, 1), 1)
        claim = Claim.of(own, blamed, length * (1 - kept) * self.counted[blamed], kept)
        if not len(gone := kernels[left == 0]):
            return claim
        gaps = spans_of(model, gone, Kind.GAP)
        host, launched_for = launching(model, kernels, gone=gone)
        removed, blamed = np.append(gaps, host), np.append(spans.event[gaps], launched_for)
        # The host's time counts only as far as the device waits for it.
        amounts = np.append(spans.length[gaps].astype(float), self.starving.during[host])
        return claim + self.span_claim(removed, blamed, amounts)

    def accept(self, claim: Claim, saves: Saves, least: float = 0) -> Claim | None:
        """The claim with its saving, if that is worth a finding. Later ones are priced after it.

        A fix may be made alone or after those before it, so it is promised the lesser of the two.
        """
        least = max(least, self.threshold)
        if claim.total <= 0:
            return None
        change = claim.change(self.model)
        likeliest = self._likeliest(change)
        if self._saving(self.replay.baselines[0], likeliest, Saves.KERNEL_TIME) < least:
            return None
        combined = self._accepted * change
        outcomes = alone = self.replay.outcomes(change, likeliest)
        if self._accepted is not self.replay.unchanged:
            outcomes = self.replay.outcomes(combined)
        totals = np.minimum(
            self._savings(self.replay.baselines, alone, saves),
            self._savings(self._outcomes, outcomes, saves),
        )
        if saves in self._left:
            shortened = self._kernel_time(change) if saves is Saves.IDLE_TIME else 0
            totals = np.minimum(totals, self._left[saves] + shortened)
        if totals[0] < least:
            return None
        if saves in self._left:
            self._left[saves] -= np.maximum(totals - shortened, 0)
        self._accepted, self._outcomes, self._starving = combined, outcomes, None
        ends = max(totals.min(), 0) / totals[0], totals.max() / totals[0]
        return replace(claim.worth(totals[0]), ends=ends)

    def alone(self, claim: Claim) -> float:
        """The saving of all counted steps together, at the profiler's likeliest cost."""
        outcome = self._likeliest(claim.change(self.model))
        return self._saving(self.replay.baselines[0], outcome, Saves.KERNEL_TIME)

    def _likeliest(self, change: Change) -> Outcome:
        return self.replay.run(self.replay.unprofiled.lengths[0], change)

    def _kernel_time(self, change: Change) -> float:
        spans, own = self.model.graph.spans, self.model.graph.spans_by_kind[Kind.KERNEL]
        own = own[take(self.counted, spans.event[own], False)]
        return float((spans.length[own] * (1 - change.factors[own])).sum())

    def _savings(self, before: list[Outcome], after: list[Outcome], saves: Saves) -> Floats:
        return np.array([self._saving(*pair, saves) for pair in zip(before, after, strict=True)])

    def _saving(self, before: Outcome, after: Outcome, saves: Saves) -> float:
        savings, first = before.walls - after.walls, self._is_first
        for position, ends in self._stepless.items():
            # What follows such a capture's last kernel is the profiler stopping.
            savings[position] = before.times[ends].max() - after.times[ends].max()
        savings = savings[self._is_counted]
        may_be_start_up = saves not in (Saves.KERNEL_TIME, Saves.COMMUNICATION)
        if may_be_start_up and first.any() and not first.all():
            is_one_off = savings[first].sum() > _START_UP * savings.sum()
            if is_one_off or saves is not Saves.IDLE_TIME:
                usual = np.where(first, np.minimum(savings, savings[~first].mean()), savings)
                self.start_up |= savings.sum() - usual.sum() >= self.threshold
                savings = usual
        return float(sum(self._in_step(savings, rows) for rows in self._coupled))

    def _in_step(self, savings: Floats, rows: Ints) -> float:
        """Ranks that wait for one another gain no more than the one that gains least."""
        return len(rows) * min(savings[rows[own]].mean() for _, own in groups(self._files[rows]))

    @cached_property
    def _stepless(self) -> dict[int, Ints]:
        """For each capture without steps, the nodes at which its kernels end."""
        kernels = self.events.kernels
        return {
            position: self.model.end_node[kernels[rows]]
            for position, rows in groups(self.model.step_of[kernels])
            if position >= 0 and self.sample.steps[position].number is None
        }

    @cached_property
    def _coupled(self) -> list[Ints]:
        """The counted steps, by the set of ranks that keep one pace."""
        meeting = np.unique(self.events.file[self.model.matches.kernel])
        cycles = np.array([entry.trace.cycle for entry in self.sample.entries])[self._files]
        keys = np.where(np.isin(self._files, meeting), -1 - cycles, self._files)
        return [rows for _, rows in groups(keys)]

    def split(self, claim: Claim, key: Callable[[EventTraits], Key]) -> list[tuple[Key, Claim]]:
        """By a property of the blamed events, largest first."""
        keys = self.events.labels.at(claim.blamed).map(key).distinct()
        parts = [(keys.values[code], claim[rows]) for code, rows in groups(keys.codes)]
        return sorted(parts, key=lambda part: -part[1].total)

    def ranked(self, claim: Claim, key: Callable[[EventTraits], Key]) -> list[Key]:
        return [value for value, part in self.split(claim, key) if part.total > 0]

    def accept_by_range(self, claim: Claim, saves: Saves, least: float = 0) -> Iterator[Claim]:
        """The ranges with most of it, then the rest together. Numbered siblings are one range."""
        worthwhile = max(least, self.threshold)
        if claim.total < worthwhile:
            return
        own: list[Claim] = []
        rest = [claim[:0]]
        for position, (name, part) in enumerate(self.split(claim, lambda event: event.folded)):
            is_large = name and position < _MOST_RANGES and part.total >= worthwhile
            (own if is_large else rest).append(part)
        if len(own) > 1 or (own and len(rest) > 1):
            if (whole := self.alone(claim)) < worthwhile:
                return
            if sum(map(self.alone, [*own, Claim.join(rest)])) < _APART * whole:
                own, rest = [], [claim]
        else:
            own, rest = [], [claim]
        for part in own:
            if accepted := self.accept(part, saves, least):
                yield accepted
            else:
                rest.append(part)
        if accepted := self.accept(Claim.join(rest), saves, least):
            yield accepted
