"""The job that worker processes run: one chunk of text to columns. It imports little."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tb_kernel_plugin.columnar.arrays import MISSING
from tb_kernel_plugin.readers import naming
from tb_kernel_plugin.readers.kineto.batch import decode_batch
from tb_kernel_plugin.readers.kineto.collect import Collector, Columns
from tb_kernel_plugin.readers.kineto.decode import EventDecoder
from tb_kernel_plugin.readers.kineto.events import Scalar
from tb_kernel_plugin.readers.kineto.unknown import UnknownEvents
from tb_kernel_plugin.readers.table import DeviceKind, HostType

_COLLECTIVE = re.compile(rb'"Collective name":"[^"]')
_FORWARD_THREAD = re.compile(rb'"Fwd thread id":"?[1-9]')


@dataclass(frozen=True)
class Extent:
    """Part of a local file, so that its bytes need not travel to the process that reads them."""

    path: str
    offset: int
    length: int


@dataclass(frozen=True)
class Chunk:
    """Text from the start of one event to the start of another, or to the end of the file."""

    content: bytes | Extent
    last: bool

    def text(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        with Path(self.content.path).open("rb") as file:
            file.seek(self.content.offset)
            return file.read(self.content.length)


@dataclass
class ChunkColumns:
    """Ids refer to this chunk's own names, threads and arguments."""

    tables: dict[str, Columns]
    """Those that have rows."""
    names: list[str]
    threads: list[tuple[str, str]]
    arguments: list[bytes]
    thread_names: list[tuple[tuple[str, str], str]]
    categories: Counter[str]
    unknown: UnknownEvents
    counts: Counter[str]
    events: int
    tail: bytes | None


def read_chunk(chunk: Chunk) -> ChunkColumns:
    counts: Counter[str] = Counter()
    decoder, collector = EventDecoder(counts), Collector(counts)
    collector.add(decode_batch(chunk.text(), chunk.last, decoder))
    tables = {name: rows.arrays() for name, rows in collector.tables.items() if len(rows)}
    names, arguments = list(collector.names), [b"{%s}" % text for text in collector.arguments]
    if "host" in tables:
        _settle_host(tables["host"], names, arguments)
    if "device" in tables:
        _settle_kernels(tables["device"], names, arguments)
    return ChunkColumns(
        tables=tables,
        names=names,
        threads=[_thread(pid, tid) for pid, tid in collector.threads],
        arguments=arguments,
        thread_names=[(_thread(pid, tid), name) for pid, tid, name in collector.thread_names],
        categories=collector.categories,
        unknown=collector.unknown,
        counts=counts,
        events=collector.events,
        tail=decoder.tail,
    )


def _thread(pid: Scalar, tid: Scalar) -> tuple[str, str]:
    return _label(pid), _label(tid)


def _label(value: Scalar) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _settle_host(host: Columns, names: list[str], arguments: list[bytes]) -> None:
    types = host["type"]
    in_backward = np.array([*(bool(_FORWARD_THREAD.search(text)) for text in arguments), False])
    types[in_backward[host["arguments"]] & (types == HostType.OPERATOR)] = HostType.NODE_BODY
    wrapper = np.array([name.startswith(naming.NODE_PREFIX) for name in names], bool)
    types[wrapper[host["name"]]] = HostType.NODE
    host["key"][(types == HostType.CALL) & (host["key"] == 0)] = MISSING


def _settle_kernels(device: Columns, names: list[str], arguments: list[bytes]) -> None:
    by_name = np.zeros(len(names), np.int8)
    for name in np.flatnonzero(np.bincount(device["name"])):
        by_name[name] = naming.kernel_kind(names[name])
    kinds = device["kind"]
    np.copyto(kinds, by_name[device["name"]], where=kinds == DeviceKind.COMPUTE)
    described = np.array([bool(_COLLECTIVE.search(text)) for text in arguments], bool)
    kinds[described[device["arguments"]] & (kinds == DeviceKind.COMPUTE)] = DeviceKind.COMMUNICATION
