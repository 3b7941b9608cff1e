"""The instants that allocators write. In mid-2021 they have neither an address nor totals."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from tb_kernel_plugin.columnar.arrays import MISSING, Ints
from tb_kernel_plugin.readers.kineto.batch import Batch
from tb_kernel_plugin.readers.kineto.events import MemoryArguments
from tb_kernel_plugin.readers.kineto.numbers import integers
from tb_kernel_plugin.readers.limits import MAX_MEMORY_BYTES
from tb_kernel_plugin.readers.table import CPU

Columns = dict[str, Ints]

_TABLES = {"[memory]": "memory", "[OutOfMemory]": "out_of_memory"}
_CPU_TYPES = (0, 2, 5)
"""In ``c10::DeviceType``: CPU, MKLDNN and IDEEP. Any other is an accelerator."""
_MOST_DEVICES = 1 << 15
_NOTHING = MemoryArguments()


def memory_columns(
    instants: Batch, threads: Callable[[Batch], Ints], counts: Counter[str]
) -> Iterator[tuple[str, Columns]]:
    """The rows of each table that these events have any for."""
    for name, events in instants.grouped([e.name if e.args else "" for e in instants.examples]):
        if table := _TABLES.get(name):
            columns = {**_columns(events), "thread": threads(events)}
            size = columns["bytes"]
            valid = (columns["time"] >= 0) & (columns["device"] < _MOST_DEVICES) & (size != 0)
            # A request that fails can be of any size.
            valid &= (abs(size / MAX_MEMORY_BYTES) < 1) if table == "memory" else size > 0
            counts["invalid_memory_events"] += int(np.count_nonzero(~valid))
            yield table, {key: column[valid] for key, column in columns.items()}


def _columns(events: Batch) -> Columns:
    arguments = [a if isinstance(a, MemoryArguments) else _NOTHING for a in events.arguments()]
    address = events.signed("Addr")
    devices = _devices(
        integers([a.memory_device_type for a in arguments]),
        integers([a.memory_device for a in arguments]),
    )
    return {
        "time": events.times("ts"),
        "device": events.spread(devices),
        "address": np.where(address == 0, MISSING, address),
        "bytes": events.signed("Bytes"),
        "allocated": _total(events.ids("Total Allocated")),
        "reserved": _total(events.ids("Total Reserved")),
    }


def _devices(kind: Ints, number: Ints) -> Ints:
    """An accelerator without a number is the only one of its kind."""
    device = np.where(np.isin(kind, _CPU_TYPES), CPU, np.maximum(number, 0))
    device[(kind < 0) & (number < 0)] = _MOST_DEVICES
    return device


def _total(recorded: Ints) -> Ints:
    return np.where(recorded < MAX_MEMORY_BYTES, recorded, MISSING)
