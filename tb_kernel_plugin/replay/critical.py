"""A critical path in the terms of the index: files, event ids and kinds."""

from dataclasses import dataclass, replace

import numpy as np

from tb_kernel_plugin.attribution.vocabulary import PATH_KINDS
from tb_kernel_plugin.columnar.arrays import Flags, Floats, Ints, run_starts, take
from tb_kernel_plugin.columnar.labels import Labels, intern
from tb_kernel_plugin.engine import Selection, Store
from tb_kernel_plugin.engine.matching import matching_values
from tb_kernel_plugin.errors import Note
from tb_kernel_plugin.replay.build import Model
from tb_kernel_plugin.replay.events import matching
from tb_kernel_plugin.replay.graph import Kind
from tb_kernel_plugin.replay.notes import about_replay, untimed
from tb_kernel_plugin.replay.outcome import Outcome
from tb_kernel_plugin.replay.replay import Replay, replay_of
from tb_kernel_plugin.replay.runs import each_run, joined_notes, sample_of
from tb_kernel_plugin.replay.sample import SampledSteps, with_peers

_COLUMNS = ("file_index", "id", "kind", "step", "duration", "for_file", "start", "function")
_NAMES = {
    Kind.HOST: "host",
    Kind.LAUNCH: "launch",
    Kind.GAP: "gap",
    Kind.PEER: "peer",
    Kind.LEAD: "compute",
}


@dataclass
class CriticalParts:
    """Latest first within each step. A step's parts follow one another with no time between."""

    step: Ints
    """The position in the sample of the step whose time it is."""
    event: Ints
    """The row of Events that it is charged to, which may be another rank's; or -1."""
    kind: Ints
    """An index into PATH_KINDS."""
    duration: Floats
    span: Ints


def critical_parts(model: Model, outcome: Outcome) -> CriticalParts:
    """Of the counted steps."""
    path, spans = outcome.path, model.graph.spans
    event, kind = take(spans.event, path.span), take(spans.kind, path.span, Kind.UNEXPLAINED)
    named = np.array([PATH_KINDS.index(_NAMES.get(one, "unexplained")) for one in Kind])[kind]
    is_kernel = kind == Kind.KERNEL
    kernels = model.events.labels.at(event[is_kernel])
    named[is_kernel] = kernels.map(lambda kernel: PATH_KINDS.index(kernel.kind)).array(np.int64)
    return CriticalParts(path.step, event, named, path.duration, path.span)


def _by_activity(model: Model, parts: CriticalParts) -> tuple[CriticalParts, Ints]:
    """Cuts the recorded host time by stall and by Python function, and gives each part's."""
    host_time = model.host_time
    pieces = host_time.cut(parts.span, parts.duration.round().astype(np.int64))
    latest_first = np.lexsort((-np.arange(len(pieces.row)), pieces.row))
    row, duration, stall, function = (column[latest_first] for column in pieces)
    kinds = np.array([PATH_KINDS.index(cause) for cause, _ in host_time.stall_reasons], np.int64)
    kind = np.where(stall >= 0, take(kinds, stall), parts.kind[row])
    event, span = parts.event[row], parts.span[row]
    return CriticalParts(parts.step[row], event, kind, duration.astype(float), span), function


@dataclass
class RecordedPaths:
    """The parts of the selected steps' paths that pass the filters, for SQL to join by id."""

    columns: dict[str, Ints]
    """``file_index`` and ``id`` of the event, with the files of the selected runs in their order;
    ``kind``, ``step`` and ``duration``; and ``for_file`` and ``start``: whose step it is part of,
    and when on that file's clock. ``function`` is a position in ``sources``, where the event's own
    source is not that of the Python that ran. A number that does not apply is -1."""
    sources: list[str]
    steps: int
    wall: int
    notes: list[Note]

    @property
    def first_id(self) -> int:
        ids = self.columns["id"]
        return int(ids[ids >= 0].min(initial=self.last_id))

    @property
    def last_id(self) -> int:
        return int(self.columns["id"].max(initial=0))


def recorded_paths(store: Store, selection: Selection, max_kernels: int) -> RecordedPaths:
    files = [entry.trace.file for entry in store.selected(Selection(run=selection.run))]
    file_index = {file: index for index, file in enumerate(files)}
    found = [dict.fromkeys(_COLUMNS, np.empty(0, np.int64))]
    notes: dict[str, list[Note]] = {}
    steps = wall = 0
    sources: list[str] = []
    for run, own in each_run(store, selection).items():
        sample, notes[run] = sample_of(store, own, max_kernels, untimed)
        if sample:
            sample = with_peers(sample, max_kernels)
            replay = replay_of(sample)
            index = np.array([file_index[entry.trace.file] for entry in sample.entries])
            found.append(_columns(sample, replay, own, index, sources))
            notes[run] += about_replay(sample, replay)
            steps += sample.count
            wall += sum(step.wall for step in sample.counted)
    columns = {name: np.concatenate([part[name] for part in found]) for name in _COLUMNS}
    return RecordedPaths(columns, sources, max(steps, 1), wall, joined_notes(notes))


def _passing(
    sample: SampledSteps, model: Model, selection: Selection, event: Ints, function: Ints
) -> Flags:
    """A part that has a function of its own is filtered by that source, not by its event's."""

    def by_event(filters: Selection) -> Flags:
        passes = matching(sample, model.events, filters)
        return take(passes, event, not filters.without("step").row_filters())

    kept, search, wanted = by_event(selection), selection.search, selection.where.get("source")
    if wanted is None and not search:
        return kept
    sources = Labels(function + 1, ["", *model.host_time.sources])
    where = {name: value for name, value in selection.where.items() if name != "source"}
    others = replace(selection, where=where)
    own = by_event(others)
    if search:
        names = set(matching_values(model.host_time.sources, *selection.patterns("search")))
        found = sources.among(names)
        own |= found & by_event(others.without("search"))
    own &= sources.where(lambda source: wanted in (None, source))
    return np.where(function >= 0, own, kept)


def _columns(
    sample: SampledSteps, replay: Replay, selection: Selection, file_index: Ints, sources: list[str]
) -> dict[str, Ints]:
    """``sources`` gains the sample's."""
    model, events = replay.model, replay.model.events
    parts, function = _by_activity(model, critical_parts(model, replay.recorded))
    file, number, end = np.array(
        [(step.file, -1 if step.number is None else step.number, step.end) for step in sample.steps]
    )[parts.step].T
    duration = parts.duration.round().astype(np.int64)
    walked = np.cumsum(duration)
    earlier_steps = np.maximum.accumulate((walked - duration) * run_starts(parts.step))
    columns = {
        "file_index": file_index[np.where(parts.event >= 0, take(events.file, parts.event), file)],
        "id": take(events.id, parts.event),
        "kind": parts.kind,
        "step": number,
        "duration": duration,
        "for_file": file_index[file],
        "start": end - (walked - earlier_steps),
        "function": take(intern(sources, model.host_time.sources), function),
    }
    passing = [_passing(sample, model, part, parts.event, function) for part in selection.parts()]
    kept = np.logical_and.reduce(passing)
    if selection.kind is not None:
        kept &= np.isin(parts.kind, [PATH_KINDS.index(kind) for kind in selection.kind])
    return {name: values[kept] for name, values in columns.items()}
