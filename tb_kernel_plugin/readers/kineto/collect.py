"""A chunk's events to columns. Python looks at the examples, and NumPy at the events."""

from collections import Counter
from dataclasses import dataclass, fields

import numpy as np

from tb_kernel_plugin.columnar.arrays import MISSING, Ints
from tb_kernel_plugin.columnar.growing import interner, narrow
from tb_kernel_plugin.readers.kineto import categories
from tb_kernel_plugin.readers.kineto.batch import Batch
from tb_kernel_plugin.readers.kineto.categories import Role
from tb_kernel_plugin.readers.kineto.events import (
    ABSENT,
    NO_ARGUMENTS,
    Arguments,
    Scalar,
    descriptions,
    erase_device_ids,
    erase_varying,
    launch_only,
)
from tb_kernel_plugin.readers.kineto.flows import repeated_flows
from tb_kernel_plugin.readers.kineto.memory import memory_columns
from tb_kernel_plugin.readers.kineto.numbers import integer, integers
from tb_kernel_plugin.readers.kineto.unknown import UnknownEvents
from tb_kernel_plugin.readers.table import ID_COLUMNS, TABLES, DeviceKind, FlowType, HostType
from tb_kernel_plugin.readers.times import PLACEHOLDER

Columns = dict[str, Ints]

UNCATEGORIZED = max(HostType) + 1
"""A host type that lasts until the whole file shows which dialect it is in."""
WHOLE_PROCESS = "(process)"
"""Stands for the thread id in the name of a process."""

_HOST_TYPES: dict[Role, int] = {
    Role.RANGE: HostType.RANGE,
    Role.OPERATOR: HostType.OPERATOR,
    Role.UNCATEGORIZED: UNCATEGORIZED,
}
_PLAIN_TABLES = {
    Role.FRAME: "frames",
    Role.DEVICE_RANGE: "device_ranges",
    Role.OVERHEAD: "overheads",
}
_DEVICE_KINDS = {
    Role.KERNEL: DeviceKind.COMPUTE,
    Role.COUNTED_KERNEL: DeviceKind.COMPUTE,
    Role.MTIA_WORK: DeviceKind.COMPUTE,
    Role.MEMCPY: DeviceKind.MEMCPY,
    Role.MEMSET: DeviceKind.MEMSET,
}


@dataclass
class Marks:
    """``B`` and ``E`` events, in the file's order. A ``B`` also has a row in its own table."""

    begins: Ints
    name: Ints
    thread: Ints
    time: Ints
    table: Ints
    """Index into ``TABLES``; MISSING for an end, and for an event that is not kept."""
    row: Ints
    correlation: Ints
    """Either half of a pair may carry it."""


CHUNK_TABLES = {**TABLES, "marks": Marks}


class Rows:
    """The columns of one table, in parts."""

    def __init__(self, table_type: type) -> None:
        self._parts = {column.name: [np.zeros(0, np.int64)] for column in fields(table_type)}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, **columns: Ints | int) -> None:
        """The first is an array. A number stands for all rows, and MISSING for what is left out."""
        added = np.size(next(iter(columns.values())))
        self._count += added
        for name, parts in self._parts.items():
            values = columns.get(name, MISSING)
            parts.append(np.full(added, values) if isinstance(values, int) else values)

    def column(self, name: str) -> Ints:
        values = np.concatenate(self._parts[name])
        if name in ID_COLUMNS:
            values[values == 0] = MISSING
        return values

    def arrays(self) -> Columns:
        return {name: narrow(name, self.column(name)) for name in self._parts}


class Collector:
    """Gathers one chunk. Names, threads and arguments are numbered within it."""

    def __init__(self, counts: Counter[str]) -> None:
        self.counts = counts
        self.tables = {name: Rows(table_type) for name, table_type in CHUNK_TABLES.items()}
        self.names: dict[str, int] = interner()
        self.threads: dict[tuple[Scalar, Scalar], int] = interner()
        self.arguments: dict[bytes, int] = interner()
        self.thread_names: list[tuple[Scalar, Scalar, str]] = []
        self.categories: Counter[str] = Counter()
        """Of the events that last a while."""
        self.unknown = UnknownEvents()
        self.events = 0

    def add(self, events: Batch) -> None:
        self.events += len(events)
        groups = dict(events.grouped([(e.ph, e.cat) for e in events.examples]))
        phases = {phase for phase, _ in groups}
        for (phase, category), group in groups.items():
            if phase == "X":
                self._spans(category, group)
            elif phase == "M":
                self._metadata(group)
            elif phase in categories.ASYNC_BEGINS:
                self.unknown.add(category, len(group))
            elif len(phase) != 1 or not phase.isascii():
                stray = len(group.where(lambda e: not (e.ph or e.cat or e.name)))  # A closing {}.
                self.counts["repaired_separators"] += stray
                self.counts["skipped_events"] += len(group) - stray
                self.events -= len(group)
        for (phase, category), group in groups.items():
            if phase in categories.FLOWS.get(category, ()):
                self._flows(categories.FLOWS[category][phase], group)
        if phases.intersection(categories.INSTANTS):
            self._memory(events.where(lambda e: e.ph in categories.INSTANTS))
        if phases & {"B", "E"}:
            self._marks(events.where(lambda e: e.ph in ("B", "E")))

    def _spans(self, category: str, events: Batch) -> tuple[str, Batch | None]:
        """Add events of one category. Returns their table, and those that have a row there."""
        self.categories[category] += len(events)
        role = categories.ROLES.get(category.lower(), Role.NOT_WORK)
        if category.lower() not in categories.ROLES:
            self.unknown.add(category, len(events), events.times("dur"))
        if role is Role.NOT_WORK or not len(events := self._work(role, events)):
            return "host", None
        if role in _DEVICE_KINDS:
            self._device(role, events)
            return "device", events
        if role in _PLAIN_TABLES:
            self.tables[_PLAIN_TABLES[role]].add(**self._span_columns(events))
            return _PLAIN_TABLES[role], events
        if role is Role.WAIT:
            self._waits(events)
            return "waits", None  # They have no duration for an ``E`` event to complete.
        if role in _HOST_TYPES:
            self._operators(_HOST_TYPES[role], events)
        else:
            self._calls(events)
        return "host", events

    def _work(self, role: Role, events: Batch) -> Batch:
        if role is Role.MTIA_WORK:
            return events.where(lambda e: e.name not in categories.MTIA_SYNCHRONIZATION)
        if role is Role.MTIA_CALL:  # Some are echoed on the device's own track.
            return events.where(lambda e: str(e.pid) != str((e.args or NO_ARGUMENTS).device))
        if role is Role.UNCATEGORIZED:
            on_host = events.where(lambda e: e.pid != categories.LEGACY_GPU_PROCESS)
            self.counts["legacy_cuda_times"] += len(events) - len(on_host)
            return on_host
        return events

    def _span_columns(self, events: Batch) -> Columns:
        return {
            "name": events.spread([self.names[e.name] for e in events.examples]),
            "thread": self._threads(events),
            "start": events.times("ts"),
            "duration": events.times("dur"),
        }

    def _threads(self, events: Batch) -> Ints:
        return events.spread([self.threads[e.pid, e.tid] for e in events.examples])

    def _described(self, events: Batch, arguments: list[Arguments]) -> Ints:
        return events.spread([self.arguments[text] for text in descriptions(arguments)])

    def _operators(self, host_type: int, events: Batch) -> None:
        arguments = events.arguments()
        sequence = events.ids("Sequence number")
        external_id = _external_ids(events)
        erase_varying(arguments)
        self.tables["host"].add(
            **self._span_columns(events),
            type=int(host_type),
            key=sequence,
            external_id=external_id,
            arguments=self._described(events, arguments),
        )

    def _calls(self, events: Batch) -> None:
        arguments = events.arguments()
        described: Ints | int = MISSING
        if any(a.kernel is not ABSENT or a.kind is not ABSENT for a in arguments):
            described = self._described(events, list(map(launch_only, arguments)))
        self.tables["host"].add(
            **self._span_columns(events),
            type=int(HostType.CALL),
            key=events.ids("correlation"),
            external_id=_external_ids(events),
            arguments=described,
        )

    def _device(self, role: Role, events: Batch) -> None:
        kind: Ints | int = int(_DEVICE_KINDS[role])
        if role is Role.MTIA_WORK:
            is_copy = events.spread([e.name == categories.MTIA_COPY for e in events.examples])
            kind = np.where(is_copy, DeviceKind.MEMCPY, DeviceKind.COMPUTE)
        arguments = events.arguments()
        columns = {
            **self._span_columns(events),
            **_device_and_stream(events, arguments),
            "correlation": events.ids("correlation"),
            "external_id": _external_ids(events),
        }
        if role is Role.COUNTED_KERNEL:
            columns["start"][:] = columns["duration"][:] = PLACEHOLDER
        erase_device_ids(arguments)
        self.tables["device"].add(
            **columns, kind=kind, arguments=self._described(events, arguments)
        )

    def _waits(self, events: Batch) -> None:
        arguments = events.arguments()
        self.tables["waits"].add(
            **_device_and_stream(events, arguments),
            correlation=events.ids("correlation"),
            start=events.times("ts"),
            on_stream=events.spread(integers([a.wait_on_stream for a in arguments])),
            record=events.ids("wait_on_cuda_event_record_corr_id"),
        )

    def _flows(self, flow_type: FlowType, events: Batch) -> None:
        ids, threads = events.ids("id"), self._threads(events)
        host, device = self.tables["host"].column, self.tables["device"].column
        keep = ~repeated_flows(flow_type, ids, threads, host, device)
        if keep.any():
            times = events.only(keep).times("ts")
            self.tables["flows"].add(
                id=ids[keep], thread=threads[keep], time=times, type=int(flow_type)
            )

    def _metadata(self, events: Batch) -> None:
        self.thread_names += [
            (e.pid, e.tid if e.name == "thread_name" else WHOLE_PROCESS, str(e.args.name))
            for e in events.examples
            if e.name in ("thread_name", "process_name") and e.args and e.args.name is not None
        ]

    def _memory(self, instants: Batch) -> None:
        for table, columns in memory_columns(instants, self._threads, self.counts):
            self.tables[table].add(**columns)

    def _marks(self, events: Batch) -> None:
        correlations = events.ids("correlation")
        tables, rows = np.full((2, len(events)), MISSING)
        begins = events.where(lambda e: e.ph == "B")
        for category, group in begins.grouped([e.cat for e in begins.examples]):
            table, kept = self._spans(category, group)
            if kept is not None:
                own, end = np.searchsorted(events.number, kept.number), len(self.tables[table])
                tables[own], rows[own] = list(TABLES).index(table), np.arange(end - len(kept), end)
        self.tables["marks"].add(
            begins=events.spread([e.ph == "B" for e in events.examples]),
            name=events.spread(
                [self.names[e.name] if e.name else MISSING for e in events.examples]
            ),
            thread=self._threads(events),
            time=events.times("ts"),
            table=tables,
            row=rows,
            correlation=correlations,
        )


def _device_and_stream(events: Batch, arguments: list[Arguments]) -> Columns:
    """From the arguments, or else from the track that the event is drawn on."""
    pairs = list(zip(events.examples, arguments, strict=True))
    devices = [integer(e.pid) if a.device is None else a.device for e, a in pairs]
    streams = [integer(e.tid) if a.stream is None else a.stream for e, a in pairs]
    return {"device": events.spread(integers(devices)), "stream": events.spread(integers(streams))}


def _external_ids(events: Batch) -> Ints:
    ids = events.ids("External id")
    return ids if ids.min() > 0 else np.where(ids > 0, ids, events.ids("external id"))
