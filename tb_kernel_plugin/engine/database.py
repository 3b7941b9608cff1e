"""The in-process DuckDB that runs every query."""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tb_kernel_plugin.engine.kept import Copy, Kept, copy_rows
from tb_kernel_plugin.engine.result_cache import ResultCache
from tb_kernel_plugin.index.workers.resources import memory_budget

if TYPE_CHECKING:
    import duckdb

Row = tuple[Any, ...]
Inputs = Mapping[str, Mapping[str, Any] | Kept]
"""Tables by name, each as NumPy arrays by name, or as the query that gives it."""

_lock = threading.Lock()
_database: "duckdb.DuckDBPyConnection | None" = None
_copies = ResultCache[Copy | None](64)


def _connect() -> "duckdb.DuckDBPyConnection":
    import duckdb

    # Left alone, DuckDB spills into the working directory, which may be the logdir.
    spill = Path(tempfile.gettempdir()) / f"tb-kernel-spill-{os.getpid()}"
    settings: dict[str, Any] = {
        "temp_directory": str(spill),
        # Its usual 80%, but of the half of the machine that indexing leaves.
        "memory_limit": f"{memory_budget() * 8 // 10}B",
        "autoinstall_known_extensions": False,
        "enable_external_file_cache": False,
        "python_enable_replacements": False,
    }
    database = duckdb.connect(config=settings)
    database.execute("SET GLOBAL parquet_metadata_cache = true")
    return database


def _shared() -> "duckdb.DuckDBPyConnection":
    global _database
    with _lock:
        _database = _database or _connect()
        return _database


def _forget_parent() -> None:
    """Closing the parent's database, even at exit, would wait for threads that a child lacks."""
    global _database, _lock
    if _database is not None:
        import ctypes

        import duckdb

        # DuckDB 1 opens one of its own when it is imported.
        inherited = [duckdb.default_connection()] if duckdb.__version__.startswith("1.") else []
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([_database, *inherited]))
    _database, _lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


def start_in_background() -> None:
    """Starting takes a tenth of a second, which can pass while workers start."""
    threading.Thread(target=_shared).start()


@contextmanager
def cursor(inputs: Inputs | None = None) -> Iterator["duckdb.DuckDBPyConnection"]:
    """A connection for this thread alone, on which ``inputs`` are tables."""
    held: list[Copy] = []
    with _shared().cursor() as connection:
        connection.execute("SET enable_progress_bar = false")
        _attach(connection, inputs or {}, held)
        yield connection


def _attach(connection: "duckdb.DuckDBPyConnection", inputs: Inputs, held: list[Copy]) -> None:
    """``held`` gains the copies that the connection now reads."""
    for name, given in inputs.items():
        if not isinstance(given, Kept):
            connection.register(name, given)
        elif copy := _copies.get(repr(given), partial(_copy, given)):
            held.append(copy)
            connection.execute(f"CREATE TEMP VIEW {name} AS FROM {copy.name}")
        else:
            _attach(connection, given.inputs, held)
            connection.execute(f"CREATE TEMP VIEW {name} AS FROM ({given.sql})")


def _copy(kept: Kept) -> Copy | None:
    with cursor(kept.inputs) as connection:
        return copy_rows(connection, kept.sql)


def fetch(sql: str, inputs: Inputs | None = None) -> list[Row]:
    with cursor(inputs) as connection:
        return connection.execute(sql).fetchall()


def fetch_records(sql: str, inputs: Inputs | None = None) -> list[dict[str, Any]]:
    with cursor(inputs) as connection:
        rows = connection.execute(sql).fetchall()
        names = [name for name, *_ in connection.description]
    return [dict(zip(names, row, strict=True)) for row in rows]


def fetch_arrays(sql: str) -> dict[str, Any]:
    with cursor() as connection:
        return connection.execute(sql).fetchnumpy()
