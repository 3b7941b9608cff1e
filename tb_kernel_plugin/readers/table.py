"""The format-free event table that every reader produces.

Rows are in no particular order. Times are integer nanoseconds on the file's own clock.
An integer column may be of any signed type that holds its values, to save memory.

To add a column or a table, declare it here and fill it in a reader. A column that a reader leaves
out is MISSING, and a table empty. ``name``, ``thread`` and ``arguments`` are always indexes into
the lists of ``EventTable``.
"""

from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any

from tb_kernel_plugin.columnar.arrays import Ints
from tb_kernel_plugin.columnar.growing import GrowingTable
from tb_kernel_plugin.errors import Diagnostic
from tb_kernel_plugin.readers.additions import CompiledMap, Holdings

ID_COLUMNS = ("external_id", "correlation", "id")
"""A recorded 0 in one of these is MISSING."""
MARK_KEYS = ("str", "annotation", "name")
"""The arguments in which a device event may have a label from PyTorch's ``mark_kernels``."""
NO_STREAM = 2**32 - 1
"""CUPTI's -1, as an unsigned number."""
CPU = -1
"""As the device of a memory event."""


class HostType(IntEnum):
    """Among events with the same start and length, lower values enclose higher ones."""

    RANGE = 0
    """``record_function`` or NVTX, ``ProfilerStep#N`` included."""
    NODE = 1
    """``evaluate_function: XBackward0``, or the bare node where the dialect has no wrapper."""
    NODE_BODY = 2
    """An operator with a non-zero ``Fwd thread id``: the ``XBackward0`` inside the wrapper."""
    OPERATOR = 3
    CALL = 4
    """A runtime or driver API call."""


class DeviceKind(IntEnum):
    COMPUTE = 0
    COMMUNICATION = 1
    MEMCPY = 2
    MEMSET = 3


class FlowType(IntEnum):
    FORWARD = 0
    """The start of a ``fwdbwd`` flow, at the forward operator."""
    BACKWARD = 1
    """Its end, at the node."""
    LAUNCH = 2
    """The start of a host-to-device flow, at the call. Its id is the correlation id."""
    DEVICE = 3
    """Its end, at the device event."""


@dataclass(frozen=True)
class Thread:
    """A host thread or a device track. ``7`` and ``"7"`` are the same id."""

    pid: str
    tid: str
    name: str = ""
    process_name: str = ""


class Table:
    """A dataclass of equally long integer columns."""

    @classmethod
    def empty(cls) -> Any:
        return GrowingTable(cls).finish()


@dataclass
class HostEvents(Table):
    """Ranges, operators and API calls. ``start`` and ``duration`` are always valid."""

    type: Ints
    name: Ints
    thread: Ints
    start: Ints
    duration: Ints
    key: Ints
    """A call's correlation id (0 is MISSING), or an operator's or node's sequence number."""
    external_id: Ints
    """``External id``. For NVTX operators, ``op_id``."""
    arguments: Ints


@dataclass
class DeviceEvents(Table):
    """Kernels, copies and memsets. ``start`` or ``duration`` is MISSING where impossible."""

    kind: Ints
    name: Ints
    thread: Ints
    device: Ints
    stream: Ints
    start: Ints
    duration: Ints
    correlation: Ints
    external_id: Ints
    arguments: Ints
    process: Ints
    """Index of any thread of the launching process, if the format says; else MISSING."""


@dataclass
class Frames(Table):
    """Python calls, ``nn.Module: Linear_0`` frames included."""

    name: Ints
    thread: Ints
    start: Ints
    duration: Ints


@dataclass
class Flows(Table):
    """Flow ends. A launch flow that only repeats an event's correlation id may be left out."""

    type: Ints
    id: Ints
    thread: Ints
    time: Ints


@dataclass
class Waits(Table):
    """CUPTI's records of what a call waits for. Polls have them too."""

    correlation: Ints
    """Of the call."""
    thread: Ints
    """Any thread of the calling process, if the format says; else MISSING."""
    start: Ints
    device: Ints
    stream: Ints
    """The stream that is made to wait or is synchronised; MISSING or NO_STREAM for none."""
    on_stream: Ints
    """The stream on which the awaited event was recorded."""
    record: Ints
    """The correlation id of the call that recorded that event."""


@dataclass
class MemoryEvents(Table):
    """What an allocator reports, in the file's order. ``time`` and ``bytes`` are always valid."""

    thread: Ints
    time: Ints
    device: Ints
    """Its number, or CPU."""
    address: Ints
    """As a signed 64-bit number, so it can be negative."""
    bytes: Ints
    """Negative for a free, and never 0."""
    allocated: Ints
    """The allocator's total, after the event."""
    reserved: Ints


@dataclass
class Metadata:
    rank: int | None = None
    base_time_ns: int = 0
    """Added to a time, it gives nanoseconds since 1970, comparable between files."""
    devices: dict[int, dict[str, Any]] = field(default_factory=dict)
    """``deviceProperties`` by device id, under Kineto's keys (``name``, ``numSms``, ...)."""
    partial: bool = False
    """The file ends before the trace does."""
    compiled: CompiledMap | None = None
    unprofiled_ns: int | None = None
    """A step's time without the profiler."""
    holdings: Holdings | None = None
    ignored: list[Diagnostic] = field(default_factory=list)
    """Why any of those three could not be read."""


@dataclass(kw_only=True)
class EventTable:
    host: HostEvents = field(default_factory=HostEvents.empty)
    device: DeviceEvents = field(default_factory=DeviceEvents.empty)
    frames: Frames = field(default_factory=Frames.empty)
    device_ranges: Frames = field(default_factory=Frames.empty)
    """Ranges drawn on a device's track (``gpu_user_annotation``); ``thread`` is that track."""
    overheads: Frames = field(default_factory=Frames.empty)
    """What CUPTI reports of its own work and the driver's. Times are not checked."""
    flows: Flows = field(default_factory=Flows.empty)
    waits: Waits = field(default_factory=Waits.empty)
    memory: MemoryEvents = field(default_factory=MemoryEvents.empty)
    out_of_memory: MemoryEvents = field(default_factory=MemoryEvents.empty)
    """Requests that failed. They have no address."""
    names: list[str]
    """Distinct names, as recorded."""
    threads: list[Thread]
    arguments: list[dict[str, Any]]
    """Distinct sets of descriptive arguments, under Kineto's keys (``Input Dims``, ``grid``)."""
    metadata: Metadata
    diagnostics: list[Diagnostic] = field(default_factory=list)


TABLES: dict[str, Any] = {
    one.name: one.type for one in fields(EventTable) if one.type in Table.__subclasses__()
}
"""The class of each of an ``EventTable``'s tables, by its name."""
