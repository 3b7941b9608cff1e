"""Building integer columns: interning, and growing a table without holding it twice."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields
from itertools import count
from typing import Any, Generic, TypeVar

import numpy as np

from tb_kernel_plugin.columnar.arrays import MISSING, Flags, Ints, take

Table = TypeVar("Table", bound=Any)
"""A dataclass of equally long arrays."""

_NARROWEST = {"type": "i1", "kind": "i1", "thread": "i2", "start": "i8", "time": "i8"}
"""The type that a column starts with; ``i4`` for the others."""


def interner() -> defaultdict[Any, int]:
    """A dict that numbers its keys from 0 as they are first looked up."""
    return defaultdict(count().__next__)


def narrow(column: str, values: Ints) -> Ints:
    """``values`` in the narrowest type that holds them and suits the column."""
    largest = max(int(values.max(initial=0)), -1 - int(values.min(initial=0)))
    width = np.promote_types(np.min_scalar_type(-largest - 1), _NARROWEST.get(column, "i4"))
    return values.astype(width, copy=False)


def renumber(ids: Ints, new_ids: list[int]) -> Ints:
    """Replace each id by ``new_ids[id]``. MISSING stays."""
    return np.array([*new_ids, MISSING], np.int32)[ids]


def selected(table: Table, rows: Ints | Flags | slice) -> Table:
    """A new table of these rows. For a slice, its columns are views."""
    return type(table)(*(getattr(table, column.name)[rows] for column in fields(table)))


def keep_rows(table: Table, keep: Flags) -> None:
    """Drop the other rows, one column at a time."""
    if not keep.all():
        for column in fields(table):
            setattr(table, column.name, getattr(table, column.name)[keep])


def permute(table: Table, order: Ints) -> None:
    """A column at a time, so that no second copy of the table is held."""
    for column in fields(table):
        setattr(table, column.name, take(getattr(table, column.name), order))


class GrowingTable(Generic[Table]):
    """Appends to one buffer per column. A large buffer grows in place, by remapping pages."""

    def __init__(self, table_type: type[Table]) -> None:
        self._table_type: type[Table] = table_type
        names = [column.name for column in fields(table_type)]
        self._buffers = {name: bytearray() for name in names}
        self._types = {name: narrow(name, np.zeros(0, np.int8)).dtype for name in names}
        self.rows = 0

    def append(self, columns: Mapping[str, Ints]) -> None:
        """A column that is left out is MISSING."""
        added = len(next(iter(columns.values())))
        left_out = {name: np.full(added, MISSING) for name in self._buffers.keys() - columns.keys()}
        for name, wide in {**columns, **left_out}.items():
            values = narrow(name, wide)
            if values.itemsize > self._types[name].itemsize:
                self._buffers[name] = bytearray(self._column(name).astype(values.dtype).data)
                self._types[name] = values.dtype
            self._buffers[name] += np.ascontiguousarray(values, self._types[name]).data
        self.rows += added

    def finish(self) -> Table:
        """Hand the buffers over; nothing can be appended afterwards."""
        table = self._table_type(**{name: self._column(name) for name in self._buffers})
        self._buffers.clear()
        return table

    def _column(self, name: str) -> Ints:
        return np.frombuffer(self._buffers[name], self._types[name])
