"""The result of a query: typed columns, and rows that are fetched when asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import msgspec

from tb_kernel_plugin.columnar.columns import Column
from tb_kernel_plugin.engine import database
from tb_kernel_plugin.engine.database import Row
from tb_kernel_plugin.engine.kept import Kept
from tb_kernel_plugin.engine.sql import identifier, literal
from tb_kernel_plugin.errors import Note, check_names
from tb_kernel_plugin.index.schema import PART_SEPARATOR

BATCH_ROWS = 20_000

DECODERS: dict[str, Callable[[str], Any]] = {
    "list": lambda text: text.split(PART_SEPARATOR) if text else [],
    "json": lambda text: msgspec.json.decode(text) if text else None,
    "device": lambda text: int(text) if text and text.isdigit() else text or None,
}
"""From the text that SQL gives for a column type to its value."""


@dataclass(frozen=True, kw_only=True)
class Table(ABC):
    columns: Sequence[Column]
    brief: Sequence[str] = ()
    """The columns that a terminal shows by default; all, if empty."""
    notes: Sequence[Note] = ()
    totals: Mapping[str, Any] = field(default_factory=dict)
    """Values, by column, of a total line that is not one of the rows."""
    totals_label: str = "total"

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def brief_names(self) -> list[str]:
        return list(dict.fromkeys(self.brief or self.names))

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def batches(self) -> Iterator[list[Row]]:
        """All rows, a bounded number at a time."""

    @abstractmethod
    def sorted(self, column: str, descending: bool = False) -> "Table":
        """Empty values come last, and ties keep their order."""

    @abstractmethod
    def sliced(self, offset: int, limit: int) -> "Table": ...

    def find(self, values: Mapping[str, Any]) -> int | None:
        """The position of the first row that has these values, by column."""
        wanted = tuple(values.values())
        rows = (row for batch in self.select(list(values)).batches() for row in batch)
        return next((position for position, row in enumerate(rows) if row == wanted), None)

    def select(self, names: Sequence[str]) -> "Table":
        return replace(self, columns=[self._column(n) for n in dict.fromkeys(names)], brief=())

    def rows(self) -> list[Row]:
        return [row for batch in self.batches() for row in batch]

    def records(self) -> list[dict[str, Any]]:
        names = self.names
        return [dict(zip(names, row, strict=True)) for row in self.rows()]

    def _column(self, name: str) -> Column:
        check_names([name], self.names, "column")
        return self.columns[self.names.index(name)]


@dataclass(frozen=True, kw_only=True)
class SqlTable(Table):
    source: str
    """A query that gives at least ``columns``, and whatever ``order`` names."""
    order: str
    """Must order the rows fully, so that pages do not overlap."""
    window: str = ""
    inputs: database.Inputs = field(default_factory=dict)

    @property
    def sql(self) -> str:
        listed = ", ".join(map(identifier, self.names))
        return f"SELECT {listed} FROM ({self.source}) ORDER BY {self.order} {self.window}"

    def kept(self) -> "SqlTable":
        """Its pages, orders and count then share one run of ``source``, which has no inputs."""
        return replace(self, source="FROM kept_rows", inputs={"kept_rows": Kept(self.source)})

    def count(self) -> int:
        sql = f"SELECT count(*) FROM (FROM ({self.source}) {self.window})"
        return database.fetch(sql, self.inputs)[0][0]

    def batches(self) -> Iterator[list[Row]]:
        decoders = {
            position: lru_cache(maxsize=4096)(DECODERS[column.type])
            for position, column in enumerate(self.columns)
            if column.type in DECODERS
        }
        with database.cursor(self.inputs) as connection:
            connection.execute(self.sql)
            while rows := connection.fetchmany(BATCH_ROWS):
                if decoders:
                    columns: list[Any] = list(zip(*rows, strict=True))
                    for position, decode in decoders.items():
                        columns[position] = map(decode, columns[position])
                    rows = list(zip(*columns, strict=True))
                yield rows

    def sorted(self, column: str, descending: bool = False) -> "SqlTable":
        key, direction = identifier(self._column(column).name), "DESC" if descending else "ASC"
        if self._column(column).type in ("json", "device"):
            key = f"nullif({key}, '')"
        return replace(self, order=f"{key} {direction} NULLS LAST, {self.order}")

    def find(self, values: Mapping[str, Any]) -> int | None:
        """SQL tests the plain values, so that few of a long table's rows are fetched."""
        columns = [self._column(name) for name in values]
        tests = [
            f"{identifier(column.name)} = {literal(value)}"
            for column, value in zip(columns, values.values(), strict=True)
            if (column.type, type(value)) in (("text", str), ("int", int))
        ]
        rows = f"FROM ({self.source})"
        if self.window:
            rows = f"FROM ({rows} ORDER BY {self.order} {self.window})"
        numbered = f"SELECT *, row_number() OVER (ORDER BY {self.order}) - 1 AS _position {rows}"
        candidates = SqlTable(
            columns=[Column("_position", "int", "in the whole table"), *columns],
            source=f"FROM ({numbered}) WHERE {' AND '.join(tests) or 'true'}",
            order="_position",
            inputs=self.inputs,
        )
        wanted = tuple(values.values())
        found = (row[0] for batch in candidates.batches() for row in batch if row[1:] == wanted)
        return next(found, None)

    def sliced(self, offset: int, limit: int) -> "SqlTable":
        if self.window:
            inner = f"FROM ({self.source}) ORDER BY {self.order} {self.window}"
            return replace(self, source=inner, window="").sliced(offset, limit)
        return replace(self, window=f"LIMIT {int(limit)} OFFSET {int(offset)}")


@dataclass(frozen=True, kw_only=True)
class ListTable(Table):
    """Rows computed in Python. Values are already decoded: a ``list`` column holds lists."""

    data: Sequence[Mapping[str, Any]]
    """A column that a record lacks is empty."""

    def count(self) -> int:
        return len(self.data)

    def batches(self) -> Iterator[list[Row]]:
        names = self.names
        for first in range(0, len(self.data), BATCH_ROWS):
            yield [
                tuple(map(record.get, names)) for record in self.data[first : first + BATCH_ROWS]
            ]

    def sorted(self, column: str, descending: bool = False) -> "ListTable":
        comparable = str if self._column(column).type in ("json", "device") else lambda v: v
        known = [record for record in self.data if record.get(column) is not None]
        known.sort(key=lambda record: comparable(record[column]), reverse=descending)
        return replace(self, data=known + [r for r in self.data if r.get(column) is None])

    def sliced(self, offset: int, limit: int) -> "ListTable":
        return replace(self, data=self.data[offset : offset + limit])
