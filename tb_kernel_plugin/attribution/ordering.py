"""Puts an event table, in place, into an order that does not depend on the file's."""

from functools import partial

import numpy as np

from tb_kernel_plugin.attribution.collective_names import name_collectives
from tb_kernel_plugin.attribution.launches import add_calls_known_from_flows
from tb_kernel_plugin.attribution.nesting import alphabetical_ranks, nesting_order
from tb_kernel_plugin.columnar.arrays import Ints, take
from tb_kernel_plugin.columnar.growing import permute
from tb_kernel_plugin.columnar.threads import side_by_side
from tb_kernel_plugin.readers.table import TABLES, DeviceEvents, EventTable, HostEvents, HostType


def prepare_in_place(table: EventTable) -> None:
    """A sorted copy would double the memory that the largest traces take."""
    _number_threads(table)
    add_calls_known_from_flows(table)
    ranks = alphabetical_ranks(table.names)
    side_by_side(
        partial(_sort_host_events, table.host, ranks),
        partial(_sort_device_events, table.device, ranks),
    )
    name_collectives(table)


def _number_threads(table: EventTable) -> None:
    threads = table.threads
    order = sorted(range(len(threads)), key=lambda i: (threads[i].pid, threads[i].tid))
    number = np.argsort(order).astype(np.int16 if len(order) < 2**15 else np.int32)
    table.threads = [threads[i] for i in order]
    for events in (getattr(table, name) for name in TABLES):
        events.thread = take(number, events.thread)
    table.device.process = take(number, table.device.process)


def _sort_device_events(device: DeviceEvents, ranks: Ints) -> None:
    name = ranks[device.name]
    keys = (device.start, device.device, device.stream, device.correlation, device.duration, name)
    permute(device, np.lexsort(keys[::-1]))


def _sort_host_events(host: HostEvents, ranks: Ints) -> None:
    """A call comes after every span that starts with it, since those contain its start."""
    host.start = host.start.astype(np.int64, copy=False)

    def outer_first(rows: Ints) -> list[Ints]:
        kind = host.type[rows]
        keys = [kind == HostType.CALL, -host.duration[rows], host.external_id[rows], kind]
        return [*keys, ranks[host.name[rows]], host.key[rows]]

    permute(host, nesting_order(host.thread, host.start, outer_first))
