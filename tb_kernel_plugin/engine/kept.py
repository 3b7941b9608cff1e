"""Sums of a whole table, kept in the database for the next query that starts from them."""

import itertools
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb

MOST_ROWS = 20_000
"""A longer result would hold too much memory, so each query that reads it works it out."""

_numbers = itertools.count()
_unused: list[str] = []


@dataclass(frozen=True)
class Kept:
    """An input of a query. Its text stands for its rows, since an index's files never change."""

    sql: str
    inputs: Mapping[str, "Kept"] = field(default_factory=dict)


class Copy:
    """A table that stays in the database for as long as this object is alive."""

    def __init__(self) -> None:
        self.name = f"kept_{next(_numbers)}"
        # The collector may run in the middle of a query, so the table is dropped later.
        weakref.finalize(self, _unused.append, self.name)


def copy_rows(connection: "duckdb.DuckDBPyConnection", sql: str) -> Copy | None:
    """None if there are too many."""
    with suppress(IndexError):  # Another thread may take the last.
        while True:
            connection.execute(f"DROP TABLE IF EXISTS {_unused.pop()}")
    copy = Copy()
    create = f"CREATE TABLE {copy.name} AS FROM ({sql}) LIMIT {MOST_ROWS + 1}"
    ((count,),) = connection.execute(create).fetchall()
    return copy if count <= MOST_ROWS else None
