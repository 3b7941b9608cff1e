"""Which events an export holds, read in time order and in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from tb_kernel_plugin.analysis import events
from tb_kernel_plugin.engine import Selection, SqlTable, Store
from tb_kernel_plugin.index.entry import IndexEntry
from tb_kernel_plugin.index.schema import ID_BITS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

WINDOW_EVENTS = 50_000
"""How many events are read and sorted at a time."""
MAX_FILES_AT_ONCE = 256

TIMED = "start_ns IS NOT NULL AND duration_ns IS NOT NULL"
_KEY = "file_index, id"

HOST_DETAILS = ("step", "phase", "owner", "module", "source")
DEVICE_DETAILS = (
    *("step", "phase", "owner", "annotation", "module", "source", "op", "forward_op", "name"),
    *("kind", "category", "input_shapes", "input_types", "flops", "bytes", "link", "graphed"),
)


class HostEvent(NamedTuple):
    id: int
    start: int
    duration: int
    thread: str
    flows_out: list[int] | None
    """A flow is known by the id of the event at its end."""
    has_flow_in: bool
    self_ns: int | None
    owner_parts: str | None
    """This and ``self_ns`` are set for the selected operators of a trace without a device."""
    type: str
    name: str
    arguments: str
    details: tuple[Any, ...]
    """The values of HOST_DETAILS."""


class DeviceEvent(NamedTuple):
    id: int
    start: int
    duration: int
    device: str
    stream: int | None
    has_flow_in: bool
    correlation: int | None
    queue_ns: int | None
    owner_parts: str
    type: str
    name: str
    arguments: str
    details: tuple[Any, ...]
    """The values of DEVICE_DETAILS."""


def matches(store: Store, selection: Selection) -> str:
    """The events that the filters select themselves, without those around them."""
    columns = "file_index, id, step, start_ns, duration_ns"
    flat = cast(SqlTable, events.QUERY.run(store, selection, flat=True))
    found = f"SELECT {columns} FROM ({flat.source})"
    if any(entry.summary.cpu_only for entry in store.selected(selection)):
        # Operators are then the kernels too, with only their self time, and have a category.
        found = f"""SELECT file_index, id, step, start_ns, max(duration_ns) AS duration_ns
            FROM ({found} UNION ALL SELECT {columns} FROM {store.kernels(selection)})
            GROUP BY ALL"""
    return f"({found})"


def clock_offsets(entries: list[IndexEntry]) -> list[int]:
    """What to add to each file's times, so that all count from the earliest capture's start."""
    starts = [entry.summary.began_ns for entry in entries]
    earliest = min(starts, default=0)
    return [start - earliest for start in starts]


def batches(entries: list[IndexEntry], wanted: list[int]) -> Iterator[list[int]]:
    """Small files are read together: a query takes longer to plan than to run on one of them.

    A batch is one file, or files that fit in one window and all have or all lack a device.
    """
    batch: list[int] = []
    size = 0
    for index in wanted:
        summary = entries[index].summary
        size += summary.events
        if batch and (
            size > WINDOW_EVENTS
            or len(batch) == MAX_FILES_AT_ONCE
            or summary.cpu_only != entries[batch[0]].summary.cpu_only
        ):
            yield batch
            batch, size = [], summary.events
        batch.append(index)
    if batch:
        yield batch


class FileCut(NamedTuple):
    streams: list[tuple[str, int | None]]
    host_windows: Iterable[list[HostEvent]]
    device_windows: Iterable[list[DeviceEvent]]


class Cutout:
    """The selected events of a batch of files and the host events around them.

    Only their ids, starts and flows are held, in tables that end with the connection.
    """

    def __init__(
        self, connection: "DuckDBPyConnection", entries: list[IndexEntry], selection: Selection
    ) -> None:
        self._connection, self._store = connection, Store(entries)
        self._on_cpu = entries[0].summary.cpu_only
        self._keep(
            "work",
            f"""SELECT {_KEY}, start_ns, CASE WHEN launch <> '' THEN parent_id END AS origin
            FROM {self._store.kernels(selection)} WHERE {TIMED}""",
        )
        self._keep("marks", f"SELECT {_KEY} FROM {matches(self._store, selection)}")
        [(first, last)] = self._fetch(
            "SELECT coalesce(min(id), 0), coalesce(max(id), 0) FROM marks"
        )
        # Ids inside an event are consecutive: it holds a mark if the next one is not past its last.
        self._keep(
            "host",
            f"""SELECT h.file_index, h.id, start_ns,
                CASE WHEN type = 'node' THEN partner_id END AS origin
            FROM (FROM {self._store.host(Selection())} WHERE id <= {last} AND last_id >= {first}) h
            ASOF JOIN marks ON h.file_index = marks.file_index AND h.id <= marks.id
            WHERE marks.id <= h.last_id""",
        )
        self._keep(
            "flows",
            """SELECT e.file_index, e.origin, e.id AS target FROM (FROM host UNION ALL FROM work) e
            SEMI JOIN host ON e.file_index = host.file_index AND e.origin = host.id""",
        )

    def files(self) -> list[FileCut]:
        """In the order of the entries. A file that is alone is read as its windows are used."""
        streams = self._streams()
        host = self._by_file(HostEvent, self._host_windows())
        device = self._by_file(DeviceEvent, self._device_windows())
        return [FileCut(streams[n], host[n], device[n]) for n in range(len(self._store.entries))]

    def _by_file(self, kind: Any, windows: Iterator[list[Any]]) -> list[Iterable[list[Any]]]:
        if len(self._store.entries) == 1:
            return [(_records(kind, rows) for rows in windows)]
        files: list[list[Any]] = [[] for _ in self._store.entries]
        for rows in windows:
            for row in rows:
                files[row[0]].append(row)
        return [[_records(kind, rows)] if rows else [] for rows in files]

    def _streams(self) -> dict[int, list[tuple[str, int | None]]]:
        [(first, last)] = self._fetch("SELECT coalesce(min(id), 0), coalesce(max(id), 0) FROM work")
        streams = defaultdict(list)
        for index, device, stream in self._fetch(
            f"""SELECT DISTINCT file_index, device, stream
            FROM {self._store.kernels(Selection(inside=(first, last)))}
            SEMI JOIN work USING ({_KEY})
            WHERE device <> 'cpu' ORDER BY length(device), device, stream"""
        ):
            streams[index].append((device, stream))
        return streams

    def _device_windows(self) -> Iterator[list[Any]]:
        if self._on_cpu:
            return
        for ids, members in self._windows("work"):
            yield self._fetch(
                f"""SELECT {_KEY}, start_ns, duration_ns, device, stream, {_has_flow_in(ids)},
                    correlation, queue_ns, owner_parts,
                    CASE WHEN kind IN ('memcpy', 'memset') THEN kind ELSE 'kernel' END,
                    short_name, kernel_arguments, {", ".join(DEVICE_DETAILS)}
                FROM {self._store.kernels(Selection(inside=ids))} SEMI JOIN {members} USING ({_KEY})
                ORDER BY start_ns, duration_ns DESC, id"""
            )

    def _host_windows(self) -> Iterator[list[Any]]:
        for ids, members in self._windows("host"):
            window = Selection(inside=ids)
            yield self._fetch(
                f"""SELECT {_KEY}, start_ns, duration_ns, thread, targets, {_has_flow_in(ids)},
                    work_ns, owner_parts, type, name, arguments, {", ".join(HOST_DETAILS)}
                FROM {self._store.host(window)} SEMI JOIN {members} USING ({_KEY})
                LEFT JOIN (
                    SELECT file_index, origin AS id, list_sort(list(target)) AS targets FROM flows
                    WHERE origin BETWEEN {ids[0]} AND {ids[1]} GROUP BY ALL) USING ({_KEY})
                LEFT JOIN (
                    SELECT {_KEY}, duration_ns AS work_ns, owner_parts
                    FROM {self._store.kernels(window)} SEMI JOIN work USING ({_KEY})
                    WHERE {self._on_cpu}) USING ({_KEY})
                ORDER BY start_ns, duration_ns DESC, id"""
            )

    def _windows(self, table: str) -> Iterator[tuple[tuple[int, int], str]]:
        """For each stretch of time: its first and last id, and a relation of its events."""
        for start, end, first, last in self._fetch(
            f"""SELECT min(start_ns), max(start_ns), min(id), max(id)
            FROM (SELECT *, (rank() OVER (ORDER BY start_ns) - 1) // {WINDOW_EVENTS} AS part
                FROM {table})
            GROUP BY part ORDER BY part"""
        ):
            yield (
                (first, last),
                f"(SELECT {_KEY} FROM {table} WHERE start_ns BETWEEN {start} AND {end})",
            )

    def _keep(self, table: str, query: str) -> None:
        self._connection.execute(f"CREATE TEMP TABLE {table} AS {query}")

    def _fetch(self, query: str) -> list[Any]:
        return self._connection.execute(query).fetchall()


def _has_flow_in(ids: tuple[int, int]) -> str:
    return f"""(file_index << {ID_BITS}) + id IN (SELECT (file_index << {ID_BITS}) + target
        FROM flows WHERE target BETWEEN {ids[0]} AND {ids[1]})"""


def _records(kind: Any, rows: list[Any]) -> list[Any]:
    """The first column is the file's. Those past the named ones become ``details``."""
    named = len(kind._fields)
    return [kind._make((*row[1:named], row[named:])) for row in rows]
