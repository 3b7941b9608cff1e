"""Kineto draws a flow for every launch. Nearly all only repeat a correlation id."""

from collections.abc import Callable

import numpy as np

from tb_kernel_plugin.columnar.arrays import MISSING, Flags, Ints, among
from tb_kernel_plugin.readers.table import EventTable, FlowType, HostType

Column = Callable[[str], Ints]
"""Gives a table's column by its name."""


def informative_flows(table: EventTable) -> Flags:
    """Which flow ends say something that the other events do not."""
    flows, host, device = table.flows, vars(table.host).__getitem__, vars(table.device).__getitem__
    keep = (flows.id != MISSING) & (flows.time != MISSING)
    for flow_type in (FlowType.LAUNCH, FlowType.DEVICE):
        if (own := flows.type == flow_type).any():
            keep[own] &= ~repeated_flows(flow_type, flows.id[own], flows.thread[own], host, device)
    return keep


def repeated_flows(
    flow_type: FlowType, ids: Ints, threads: Ints, host: Column, device: Column
) -> Flags:
    if flow_type not in (FlowType.LAUNCH, FlowType.DEVICE):
        return np.zeros(len(ids), bool)
    calls = host("type") == HostType.CALL
    if flow_type == FlowType.LAUNCH:
        return among(ids, host("key")[calls])
    # A call that launched nothing gets the end of a flow on its own thread.
    return among(ids, device("correlation")) | among(threads, host("thread")[calls])
