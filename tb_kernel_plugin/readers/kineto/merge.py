"""Join chunks into one table as they arrive, so that only one copy of the rows is ever held."""

from collections import Counter
from typing import Any

import numpy as np

from tb_kernel_plugin.columnar.arrays import MISSING
from tb_kernel_plugin.columnar.growing import GrowingTable, interner, keep_rows, renumber
from tb_kernel_plugin.readers import anomalies
from tb_kernel_plugin.readers.kineto.arguments import decode_arguments
from tb_kernel_plugin.readers.kineto.chunk import ChunkColumns
from tb_kernel_plugin.readers.kineto.collect import CHUNK_TABLES, WHOLE_PROCESS
from tb_kernel_plugin.readers.kineto.dialects import settle_host_types
from tb_kernel_plugin.readers.kineto.flows import informative_flows
from tb_kernel_plugin.readers.kineto.pairs import close_pairs
from tb_kernel_plugin.readers.kineto.repair import restore_path
from tb_kernel_plugin.readers.kineto.unknown import UnknownEvents
from tb_kernel_plugin.readers.table import TABLES, EventTable, Metadata, Thread
from tb_kernel_plugin.readers.times import settle_times


class Merger:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.events = 0
        self.tail: bytes | None = None
        self._tables: dict[str, GrowingTable[Any]] = {
            name: GrowingTable(table_type) for name, table_type in CHUNK_TABLES.items()
        }
        self._categories: Counter[str] = Counter()
        self._unknown = UnknownEvents()
        self._names: dict[str, int] = interner()
        self._name_ids: dict[str, int] = {}
        """By the name as decoded, which is not always the name as repaired."""
        self._threads: dict[tuple[str, str], int] = interner()
        self._thread_names: dict[tuple[str, str], str] = {}
        self._arguments: list[dict[str, Any]] = []
        self._argument_ids: dict[bytes, int] = {}

    def add(self, chunk: ChunkColumns) -> None:
        new_ids = {
            "name": [self._name_id(name) for name in chunk.names],
            "thread": [self._threads[thread] for thread in chunk.threads],
            "arguments": [self._argument_id(text) for text in chunk.arguments],
        }
        if marks := chunk.tables.get("marks"):
            first_rows = np.array([*(self._tables[name].rows for name in TABLES), 0])
            marks["row"] = marks["row"] + first_rows[marks["table"]]
        for table, columns in chunk.tables.items():
            for column in columns.keys() & new_ids:
                columns[column] = renumber(columns[column], new_ids[column])
            self._tables[table].append(columns)
        for thread, name in chunk.thread_names:
            known = self._thread_names.get(thread, name)
            # Kineto can name a thread twice; PyTorch's own name for it tells more.
            self._thread_names[thread] = max(known, name, key=lambda one: ("pt_" in one, one))
        self.counts.update(chunk.counts)
        self._categories.update(chunk.categories)
        self._unknown.update(chunk.unknown)
        self.events += chunk.events
        self.tail = chunk.tail

    def finish(self, metadata: Metadata) -> EventTable:
        tables = {name: self._tables[name].finish() for name in TABLES}
        table = EventTable(
            **tables,
            names=list(self._names),
            threads=[self._thread(*key) for key in self._threads],
            arguments=self._arguments,
            metadata=metadata,
        )
        counts, flows, ranges = self.counts, table.flows, table.device_ranges
        close_pairs(self._tables["marks"].finish(), tables.values(), counts)
        keep_rows(ranges, (ranges.start > 0) & (ranges.duration >= 0))
        settle_host_types(table, self._categories, self._unknown, counts)
        keep_rows(flows, informative_flows(table))
        settle_times(table, counts)
        counts["unknown_category"] += self._unknown.counts.total()
        details = {"unknown_category": self._unknown.describe()}
        table.diagnostics = anomalies.diagnostics(counts, details)
        return table

    def _thread(self, pid: str, tid: str) -> Thread:
        names = (self._thread_names.get((pid, key), "") for key in (tid, WHOLE_PROCESS))
        return Thread(pid, tid, *names)

    def _name_id(self, name: str) -> int:
        if name not in self._name_ids:
            restored = restore_path(name)
            self.counts["repaired_text"] += restored != name
            self._name_ids[name] = self._names[restored]
        return self._name_ids[name]

    def _argument_id(self, text: bytes) -> int:
        if text not in self._argument_ids:
            decoded = decode_arguments(text, self.counts)
            self._argument_ids[text] = len(self._arguments) if decoded else MISSING
            if decoded:
                self._arguments.append(decoded)
        return self._argument_ids[text]
