"""Applies rules 2 to 6 to every host event. A device event then takes its launch's context."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

from tb_kernel_plugin.attribution import phases
from tb_kernel_plugin.attribution.api_calls import classify_calls
from tb_kernel_plugin.attribution.autograd import Nodes, find_nodes
from tb_kernel_plugin.attribution.borrowing import borrow_links
from tb_kernel_plugin.attribution.callers import Callers, find_callers
from tb_kernel_plugin.attribution.checkpointing import find_recomputation
from tb_kernel_plugin.attribution.copies import uploading_rows
from tb_kernel_plugin.attribution.launches import Launches, find_launches
from tb_kernel_plugin.attribution.nesting import Path
from tb_kernel_plugin.attribution.owners import (
    find_charges,
    move_path,
    move_source,
    outside_closures,
)
from tb_kernel_plugin.attribution.python_stacks import find_modules, find_sources
from tb_kernel_plugin.attribution.steps import Steps, find_steps
from tb_kernel_plugin.attribution.timeline import HostTimeline, build_timeline
from tb_kernel_plugin.columnar.arrays import MISSING, Flags, Ints
from tb_kernel_plugin.columnar.labels import Labels, combine
from tb_kernel_plugin.columnar.threads import side_by_side
from tb_kernel_plugin.readers.table import EventTable

_Stack = tuple[tuple[str, bool], ...]
"""The name of each range and operator that is open on a thread, and whether it is a range."""


@dataclass
class Place:
    """Where in the program each row belongs."""

    phase: Ints
    annotation: Labels[Path]
    owner: Labels[Path]
    module: Labels[Path]
    source: Labels[str]


@dataclass
class Placement(Place):
    """A place, with the operators there. A kernel's is that of its launch."""

    fused: Labels[tuple[Path, ...]]
    """The owners of all that a compiled site does, heaviest first."""
    call_stack: Labels[Path]
    operator: Ints
    """The host row of the innermost operator that it is, or is inside."""
    forward: Ints
    """The host row of the forward operator that it is charged to."""


@dataclass
class HostContext(Placement):
    """Each array has one entry per row of ``timeline``."""

    timeline: HostTimeline
    launches: Launches
    steps: Steps
    nodes: Nodes
    callers: Callers
    """Of the outermost events on threads that work for another."""
    api: Ints
    matched: Flags
    """Recomputed work that was found again in the forward pass."""

    def forget_evidence(self) -> None:
        """Blanks columns that only the rules read, the table's too: an eighth of its memory."""
        nothing = np.broadcast_to(np.int8(MISSING), len(self.timeline))
        self.timeline.events.key = self.timeline.events.external_id = self.nodes.of_event = nothing


def attribute_host(
    table: EventTable, step_pattern: str | None, phase_overrides: Sequence[tuple[str, str]]
) -> HostContext:
    """Expects ``prepare_in_place`` to have run on ``table``."""
    timeline = build_timeline(table)

    def find_links() -> tuple[Launches, Steps, Nodes, Callers]:
        launches = find_launches(table, timeline)
        steps = find_steps(timeline, step_pattern)
        nodes = find_nodes(table, timeline)
        return launches, steps, nodes, find_callers(table, timeline, launches.anchor, nodes, steps)

    own_stacks, links = side_by_side(partial(_own_stacks, timeline), find_links)
    launches, steps, nodes, callers = links
    annotation, call_stack = _inherit_stacks(own_stacks, callers)
    del own_stacks, links
    uploads = uploading_rows(table, launches.anchor)
    phase, code = side_by_side(
        partial(phases.find_phases, timeline, nodes, steps, annotation, callers.is_worker, uploads),
        partial(_find_code, table, timeline, annotation),
    )
    operator, modules, sources = code
    callers.inherit(phase, phases.OTHER)
    callers = callers.of_roots(timeline)
    ranges = outside_closures(timeline, nodes, annotation, phase)
    borrow_links(table, timeline, nodes, ranges)
    recomputation = find_recomputation(table, timeline, nodes)
    phase[recomputation.flags] = phases.RECOMPUTE
    phase = phases.override_phases(phase, annotation, phase_overrides)
    matched = np.zeros(len(timeline), bool)
    matched[recomputation.rows] = True

    charges = find_charges(timeline, nodes, recomputation)
    return HostContext(
        timeline=timeline,
        launches=launches,
        steps=steps,
        nodes=nodes,
        callers=callers,
        api=classify_calls(timeline, table.device, launches.anchor),
        phase=phase,
        annotation=annotation,
        owner=charges.charge(ranges, move_path),
        module=charges.charge(modules, move_path),
        source=charges.charge(sources, move_source),
        fused=Labels(np.broadcast_to(np.int8(0), len(timeline)), [()]),
        call_stack=call_stack,
        operator=operator,
        forward=charges.forward,
        matched=matched,
    )


def _find_code(
    table: EventTable, timeline: HostTimeline, annotation: Labels[Path]
) -> tuple[Ints, Labels[Path], Labels[str]]:
    """Each row's operator, and its module and source before it is charged to the forward pass."""
    operator = timeline.nesting.innermost(timeline.is_operator)
    modules = find_modules(table, timeline, operator, annotation)
    return operator, modules, find_sources(table, timeline, operator)


def _own_stacks(timeline: HostTimeline) -> Labels[_Stack]:
    is_range, names = timeline.is_range, timeline.names
    marked = [(name, flag) for flag in (False, True) for name in names.values]
    codes = names.codes.astype(np.int32)
    codes[is_range] += len(names.values)
    return timeline.nesting.paths(Labels(codes, marked), is_range | timeline.is_operator)


def _inherit_stacks(stacks: Labels[_Stack], callers: Callers) -> tuple[Labels[Path], Labels[Path]]:
    """Rule 4: the path of ranges, and that of ranges and operators."""
    name_of, flag_of = itemgetter(0), itemgetter(1)
    inherited = combine(
        lambda outer, own: (*filter(flag_of, outer), *own),
        stacks.at(callers.span),
        stacks.at(callers.rows),
    )
    stacks = stacks.replace(callers.rows, inherited)
    ranges = [tuple(map(name_of, filter(flag_of, stack))) for stack in stacks.values]
    everything = [tuple(map(name_of, stack)) for stack in stacks.values]
    return Labels(stacks.codes, ranges).distinct(), Labels(stacks.codes, everything).distinct()
