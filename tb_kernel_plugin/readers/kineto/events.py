"""The fields of an event that are read. The decoder skips all others without building them."""

from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw, field

Scalar = int | str | float | None
ABSENT = Raw(b"")

COLLECTIVE_KEYS = (
    "Collective name",
    "In msg nelems",
    "Out msg nelems",
    "Group size",
    "dtype",
    "In split size",
    "Out split size",
    "Process Group Name",
    "Process Group Description",
    "Process Group Ranks",
    "Seq",
    "Comms Id",
    "Src Rank",
    "Dst Rank",
)
_OPERATOR_KEYS = (
    "Input Dims",
    "Input type",
    "Input Strides",
    "Concrete Inputs",
    "Input dims",
    "Call stack",
    "Module Hierarchy",
    "kernel_name",
    "kernel_backend",
    "kernel_file",
    "kernel_hash",
    "kernel_kwargs",
    "kernel_num_gb",
    "kernel_flop",
    "num_warps",
    "num_stages",
)
_DEVICE_KEYS = (
    "registers per thread",
    "shared memory",
    "blocks per SM",
    "warps per SM",
    "est. achieved occupancy %",
    "bytes",
    "size",
    "direction",
    "copy kind",
    "src kind",
    "dst kind",
    "graph id",
    "graph node id",
    "str",
    "annotation",
)

if TYPE_CHECKING:
    _Described = Any
else:
    _Described = msgspec.defstruct(
        "_Described",
        [
            (f"described_{number}", Raw, field(default=ABSENT, name=key))
            for number, key in enumerate(_OPERATOR_KEYS + _DEVICE_KEYS + COLLECTIVE_KEYS)
        ],
        gc=False,
        omit_defaults=True,
    )


class Arguments(_Described):
    """Ids, which differ in every event, and raw descriptions, which repeat and are interned."""

    grid: Raw = ABSENT
    block: Raw = ABSENT
    kernel: Raw = ABSENT
    """ROCm names the kernel in its launch call."""
    kind: Raw = ABSENT
    """And gives a copy's direction in its call."""
    forward_thread: Scalar = field(default=0, name="Fwd thread id")
    external_id: Scalar = field(default=0, name="External id")
    external_id_2021: Scalar = field(default=0, name="external id")
    correlation: Scalar = 0
    sequence: Scalar = field(default=-1, name="Sequence number")
    device: Scalar = None
    stream: Scalar = None
    wait_on_stream: Scalar = None
    wait_on_record: Scalar = field(default=None, name="wait_on_cuda_event_record_corr_id")
    name: Scalar = None
    """Of a thread, in a metadata event."""
    memory_bytes: None = field(default=None, name="Bytes")
    """A memory event fails to decode here, which is the sign to try ``AnyEvent``."""


class MemoryArguments(Arguments):
    """Apart, since an object of over 512 bytes is slower to make: by a fifth of all reading."""

    memory_device_type: Scalar = field(default=None, name="Device Type")
    memory_device: Scalar = field(default=None, name="Device Id")
    memory_address: Scalar = field(default=None, name="Addr")
    memory_bytes: Scalar = field(default=None, name="Bytes")  # type: ignore[assignment]
    memory_allocated: Scalar = field(default=None, name="Total Allocated")
    memory_reserved: Scalar = field(default=None, name="Total Reserved")


class Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: Scalar = ""
    tid: Scalar = ""
    ts: Raw = Raw(b"-1")
    dur: Raw = Raw(b"-1")
    args: Arguments | None = None
    id: Scalar = 0


class AnyEvent(Event):
    args: MemoryArguments | None = None


_ATTRIBUTES = {
    key: attribute
    for struct in (Event, MemoryArguments)
    for key, attribute in zip(
        struct.__struct_encode_fields__, struct.__struct_fields__, strict=True
    )
}
READ_KEYS = tuple(_ATTRIBUTES)
TIME_KEYS = ("ts", "dur")
VARYING_IN_EVENT = (*TIME_KEYS, "id")
VARYING_IN_ARGUMENTS = (
    *("External id", "external id", "correlation", "Sequence number"),
    "wait_on_cuda_event_record_corr_id",
    *("Addr", "Bytes", "Total Allocated", "Total Reserved"),
)
"""The numbers that differ between events that are otherwise the same. ``Batch`` reads them."""

NO_ARGUMENTS = Arguments()
_encode = msgspec.json.Encoder().encode


def values_of(key: str, events: list[Event]) -> list[Scalar]:
    """Each event's value for a key, of its own or of its arguments."""
    attribute = _ATTRIBUTES[key]
    holders = events if key in VARYING_IN_EVENT else [e.args or NO_ARGUMENTS for e in events]
    return [getattr(holder, attribute, None) for holder in holders]


def erase_varying(arguments: list[Arguments]) -> None:
    """Leave only what describes an event and all its repeats, since defaults are not encoded."""
    for one in arguments:
        one.external_id = one.external_id_2021 = one.correlation = 0
        one.sequence = -1
        one.wait_on_record = None
        if isinstance(one, MemoryArguments):
            one.memory_address = one.memory_bytes = None
            one.memory_allocated = one.memory_reserved = None


def erase_device_ids(arguments: list[Arguments]) -> None:
    erase_varying(arguments)
    for one in arguments:
        one.device = one.stream = None


def descriptions(arguments: list[Arguments]) -> list[bytes]:
    """Each as the text of a JSON object, less its braces."""
    texts = _encode(arguments)[2:-2].split(b"},{")
    if len(texts) == len(arguments):
        return texts
    return [_encode(one)[1:-1] for one in arguments]  # A value holds the separator.


def launch_only(arguments: Arguments) -> Arguments:
    return Arguments(
        kernel=arguments.kernel, grid=arguments.grid, block=arguments.block, kind=arguments.kind
    )
