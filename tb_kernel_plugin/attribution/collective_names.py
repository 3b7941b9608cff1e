"""PyTorch records every collective as ``record_param_comms``. This gives each its own name."""

from typing import Any

import numpy as np

from tb_kernel_plugin.columnar.arrays import Ints, among, find_last, flags_for, rows_where, take
from tb_kernel_plugin.columnar.labels import Labels, combine, intern, lookup
from tb_kernel_plugin.readers.naming import COLLECTIVE_PREFIX, UNNAMED_COLLECTIVE
from tb_kernel_plugin.readers.table import DeviceKind, EventTable, HostType

_BACKEND_RANGES = ("nccl:", "xccl:", "gloo:")


def recorded_collective(arguments: dict[str, Any]) -> str:
    name = arguments.get("Collective name")
    return name if isinstance(name, str) else ""


def name_collectives(table: EventTable) -> None:
    """From its arguments, else from a range or a kernel within it. Host events must be sorted."""
    if UNNAMED_COLLECTIVE not in table.names:
        return
    host = table.host
    rows = rows_where(host.name == table.names.index(UNNAMED_COLLECTIVE))
    rows = rows[host.type[rows] == HostType.OPERATOR]
    witnesses, told = _witnesses(table)
    following = np.searchsorted(witnesses, rows)
    witness = take(np.append(witnesses, -1), following)
    inside = (witness >= 0) & (take(host.thread, witness) == host.thread[rows])
    inside &= take(host.start, witness) < host.start[rows] + host.duration[rows]
    names = combine(
        _shown,
        lookup(table.arguments, host.arguments[rows], {}),
        lookup(told.values, np.where(inside, take(np.append(told.codes, -1), following), -1), ""),
    )
    host.name = host.name.astype(np.int32, copy=False)
    host.name[rows] = intern(table.names, names.values)[names.codes]


def _shown(arguments: dict[str, Any], told: str) -> str:
    name = recorded_collective(arguments) or told
    return COLLECTIVE_PREFIX + name if name else UNNAMED_COLLECTIVE


def _witnesses(table: EventTable) -> tuple[Ints, Labels[str]]:
    """The host rows that can tell a collective's name, and that name."""
    host, device = table.host, table.device
    kernels = rows_where((device.kind == DeviceKind.COMMUNICATION) & (device.correlation >= 0))
    names_one = flags_for(table.arguments, recorded_collective)
    kernels = kernels[take(names_one, device.arguments[kernels], False)]
    tells = take(flags_for(table.names, lambda name: name.startswith(_BACKEND_RANGES)), host.name)
    tells |= (host.type == HostType.CALL) & among(host.key, device.correlation[kernels])
    rows = rows_where(tells)
    keys = np.where(host.type[rows] == HostType.CALL, host.key[rows], -1)
    launched = take(kernels, find_last(device.correlation[kernels], keys))
    return rows, combine(
        lambda name, arguments: recorded_collective(arguments) or name.partition(":")[2],
        Labels(host.name[rows], table.names),
        lookup(table.arguments, take(device.arguments, launched), {}),
    )
