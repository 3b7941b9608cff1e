"""Changes to a step, each as the spans that it shortens or stretches."""

from dataclasses import dataclass

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Floats, Ints, groups, take
from tb_kernel_plugin.replay.build import Model, once_per_model
from tb_kernel_plugin.replay.events import EventTraits
from tb_kernel_plugin.replay.graph import Kind

LONG_PAUSE_NS = 1_000_000
"""A longer stretch of host time is work of its own, not the cost of launching."""


@dataclass(frozen=True)
class Change:
    factors: Floats
    """What each span's length is multiplied by."""
    hidden: Flags
    """Spans that still take their time, but beside everything else."""

    def __mul__(self, other: "Change") -> "Change":
        return Change(self.factors * other.factors, self.hidden | other.hidden)

    @property
    def is_none(self) -> bool:
        return not (self.hidden.any() or (self.factors != 1).any())

    @staticmethod
    def of(model: Model, spans: Ints, factors: Floats | float, hides: bool = False) -> "Change":
        count = len(model.graph.spans.edge)
        change = Change(np.ones(count), np.zeros(count, bool))
        np.multiply.at(change.factors, spans, factors)
        change.hidden[spans] = hides
        return change

    @staticmethod
    def none(model: Model) -> "Change":
        return Change.of(model, np.empty(0, np.int64), 1)


def spans_of(model: Model, events: Ints, *kinds: Kind) -> Ints:
    spans = np.concatenate([model.graph.spans_by_kind[kind] for kind in kinds])
    return np.sort(spans[take(model.events.flags(events), model.graph.spans.event[spans], False)])


@once_per_model
def _between_launches(model: Model) -> tuple[Ints, Ints, Ints]:
    """The host's spans that serve to launch, and the kernels of their step before and after each.

    The span of a launch call comes before its own kernel.
    """
    events, spans = model.events, model.graph.spans
    host = np.flatnonzero((spans.kind == Kind.HOST) & (spans.event >= 0))
    is_loading = events.test(spans.event[host], loads_data)
    host = host[~is_loading & (spans.length[host] <= LONG_PAUSE_NS)]
    kernels = events.kernels[model.launch[events.kernels] >= 0]
    kernels = kernels[np.argsort(events.end[model.launch[kernels]], kind="stable")]
    before, after = np.full((2, len(host)), -1)
    for process, rows in groups(model.process[spans.event[host]]):
        own = kernels[model.process[model.launch[kernels]] == process]
        position = np.searchsorted(events.end[model.launch[own]], spans.start[host[rows]], "right")
        before[rows], after[rows] = take(own, position - 1), np.append(own, -1)[position]
    step = events.step[spans.event[host]]
    for neighbour in (before, after):
        neighbour[take(events.step, neighbour) != step] = -1
    return host, before, after


def loads_data(event: EventTraits) -> bool:
    """An upload is in the data phase too, but it is a launch like any other."""
    is_upload = event.op in ("aten::to", "aten::_to_copy", "aten::copy_")
    in_loader = "DataLoader" in event.owner or not is_upload
    return event.phase == "data" and event.table != "call" and in_loader


def launching(model: Model, kernels: Ints, gone: Ints) -> tuple[Ints, Ints]:
    """The host's spans that go with the ``gone`` among ``kernels``, and whose they are.

    They lead from one of ``kernels`` to the launch of one that is gone, or lie in its operator.
    """
    events = model.events
    host, before, after = _between_launches(model)
    leads = np.flatnonzero(take(events.flags(gone), after, False))
    host, before, after = host[leads], before[leads], after[leads]
    event = model.graph.spans.event[host]
    is_own = (event == model.launch[after]) | (event == events.parent_row[model.launch[after]])
    removed = take(events.flags(kernels), before, False) | is_own
    return host[removed], after[removed]


def replaced_by_graph(model: Model, selected: Flags) -> tuple[Ints, Ints]:
    """The host's spans that a graph of the selected kernels replaces, and a kernel for each.

    They lie between two of the launches or, in a selected host event, next to one. The first launch
    call of each run of them stays, as the graph's own.
    """
    events = model.events
    host, before, after = _between_launches(model)
    is_eager = selected & events.is_kernel & ~events.labels.where(lambda event: event.graphed)
    follows, leads = take(is_eager, before, False), take(is_eager, after, False)
    event = model.graph.spans.event[host]
    is_within = selected[event] & (take(model.launch, after) != event)
    is_within &= events.test(event, lambda around: around.table != "step")
    replaced = (follows & leads) | ((follows | leads) & is_within)
    return host[replaced], np.where(leads, after, before)[replaced]


def graphed(model: Model, selected: Flags) -> Change:
    """One launch in place of the selected ones. Their kernels take as long as before."""
    return Change.of(model, replaced_by_graph(model, selected)[0], 0)


def overlapped(model: Model, selected: Flags) -> Change:
    events = model.events
    kernels = events.kernels[selected[events.kernels]]
    transfers = events.having(kernels, lambda kernel: kernel.kind in ("communication", "memcpy"))
    return Change.of(model, spans_of(model, transfers, Kind.KERNEL), 0, hides=True)


def without_syncs(model: Model, selected: Flags) -> Change:
    calls = model.blocking.calls
    return Change.of(model, spans_of(model, calls[selected[calls]], Kind.WAIT), 0)


def faster(model: Model, selected: Flags, kind: Kind, speedup: float) -> Change:
    spans = model.graph.spans
    # Time outside every event is selected only when everything is.
    is_chosen = take(selected, spans.event, selected.all()) & (spans.kind == kind)
    return Change.of(model, np.flatnonzero(is_chosen), 1 / speedup)
