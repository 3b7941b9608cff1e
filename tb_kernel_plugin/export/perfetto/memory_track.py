"""Counter tracks of the memory that is allocated and reserved on each device of a file."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tb_kernel_plugin.engine import Selection, Store, database
from tb_kernel_plugin.engine.sql import literal
from tb_kernel_plugin.export.perfetto.writer import Writer
from tb_kernel_plugin.index.entry import IndexEntry
from tb_kernel_plugin.index.schema import MEMORY_LEVELS

MAX_STRETCHES = 50_000
"""More events than this are cut into so many stretches, of which the extremes are drawn."""

_ABOVE_THE_OTHERS, _BELOW_THE_OTHERS = -1000, 1_000_000
_ABOUT = "All of the device's memory, whatever the filters, at the host's time of each request."
_THINNED = "Of every {:,} events, only the highest, the lowest and the last are drawn."


class Placed(NamedTuple):
    entry: IndexEntry
    group: int
    time_offset: int


class _Curve(NamedTuple):
    """The memory events of one device that an export covers."""

    file_index: int
    device: str
    first: int
    last: int
    reserves: bool

    @property
    def stretch(self) -> int:
        return (self.last - self.first) // MAX_STRETCHES + 1


def draw_memory(writer: Writer, files: list[Placed], span: tuple[int, int]) -> Iterator[bytes]:
    """``files`` are in a Store's order. ``span`` is the time that the export covers."""
    levels = Store([file.entry for file in files]).rows(MEMORY_LEVELS, Selection())
    curves = _curves(levels, [file.time_offset for file in files], span)
    points = {
        "allocated": _extremes(levels, "allocated_bytes", curves),
        "reserved": _extremes(levels, "reserved_bytes", [c for c in curves if c.reserves]),
    }
    for index, (_, group, time_offset) in enumerate(files):
        devices = [curve for curve in curves if curve.file_index == index]
        for number, curve in enumerate(devices):
            about = f"{_ABOUT} {_THINNED.format(curve.stretch)}" if curve.stretch > 1 else _ABOUT
            name = "CPU" if curve.device == "cpu" else f"GPU {curve.device}"
            is_aside = curve.device == "cpu" and len(devices) > 1
            top = _BELOW_THE_OTHERS if is_aside else _ABOVE_THE_OTHERS + 2 * number
            for row, measure in enumerate(points if curve.reserves else ["allocated"]):
                title = f"{name} memory {measure}"
                track = writer.bytes_counter(title, group, top + row, about, shared_scale=name)
                previous = None
                for time, size in points[measure][index, curve.device]:
                    if size != previous:
                        writer.count(track, max(time + time_offset, span[0]), size)
                    previous = size
                yield writer.take()


def _curves(levels: str, time_offsets: list[int], span: tuple[int, int]) -> list[_Curve]:
    start, end = (f"{time} - ({time_offsets}::BIGINT[])[file_index + 1]" for time in span)
    # The last event before the span gives the level at its start.
    rows = database.fetch(
        f"""SELECT file_index, device, coalesce(max("order") FILTER (time_ns < {start}), 0),
            max("order"), max(reserved_bytes) > 0
        FROM {levels} WHERE time_ns <= {end}
        GROUP BY file_index, device ORDER BY device = 'cpu', length(device), device"""
    )
    return [_Curve(*row) for row in rows]


def _extremes(
    levels: str, column: str, curves: list[_Curve]
) -> dict[tuple[int, str], list[tuple[int, int]]]:
    """Times and sizes, by file and device."""
    points: dict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)
    if not curves:
        return points
    listed = ", ".join(
        f"({c.file_index}, {literal(c.device)}, {c.first}, {c.last}, {c.stretch})" for c in curves
    )
    low, high = min(curve.first for curve in curves), max(curve.last for curve in curves)
    for index, device, time, size in database.fetch(
        f"""WITH known AS (
            SELECT file_index, device, "order", time_ns, {column} AS size, opening, stretch
            FROM (FROM {levels} WHERE "order" BETWEEN {low} AND {high})
            JOIN (VALUES {listed}) curves(file_index, device, opening, closing, stretch)
                USING (file_index, device)
            WHERE size IS NOT NULL AND "order" BETWEEN opening AND closing),
        kept AS (
            SELECT file_index, device,
                unnest([arg_max("order", size), arg_min("order", size), max("order"), opening])
                    AS "order"
            FROM known GROUP BY file_index, device, opening, ("order" - opening) // stretch)
        SELECT file_index, device, time_ns, size
        FROM known SEMI JOIN kept USING (file_index, device, "order") ORDER BY "order" """
    ):
        points[index, device].append((time, size))
    return points
