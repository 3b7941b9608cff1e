"""A selection as a stream of chunks that together are a Perfetto trace."""

from collections.abc import Iterator
from itertools import accumulate

from tb_kernel_plugin.columnar.units import number_of
from tb_kernel_plugin.engine import Selection, Store, database
from tb_kernel_plugin.engine.notes import about_files
from tb_kernel_plugin.engine.store import file_values
from tb_kernel_plugin.errors import Note, TraceError
from tb_kernel_plugin.export.perfetto.cutout import (
    TIMED,
    Cutout,
    FileCut,
    batches,
    clock_offsets,
    matches,
)
from tb_kernel_plugin.export.perfetto.memory_track import Placed, draw_memory
from tb_kernel_plugin.export.perfetto.path_scope import path_scope
from tb_kernel_plugin.export.perfetto.tracks import FileTracks
from tb_kernel_plugin.export.perfetto.writer import Writer
from tb_kernel_plugin.index.entry import IndexEntry

NOTHING_SELECTED = "No event with a recorded time matches the filters, so there is no timeline."


def omissions(store: Store, selection: Selection) -> list[Note]:
    """What the selection holds and a timeline cannot."""
    untimed = sum(_count_untimed(store, selection).values())
    return [*_untimed(untimed), *path_scope(store, selection).notes]


def _count_untimed(store: Store, selection: Selection) -> dict[int, int]:
    """By ``file_index``."""
    rows = f"{store.kernels(selection)} WHERE NOT ({TIMED})"
    return dict(database.fetch(f"SELECT file_index, count(*) FROM {rows} GROUP BY file_index"))


def _untimed(count: int) -> list[Note]:
    message = f"The timeline leaves out {number_of(count, 'device event')} with no recorded time."
    return [Note("untimed_events", message)] if count else []


def trace_chunks(store: Store, selection: Selection) -> Iterator[bytes]:
    """Raises TraceError, at once, if the trace would be empty."""
    found = database.fetch(
        f"SELECT DISTINCT file_index FROM {matches(store, selection)} ORDER BY 1"
    )
    if not found:
        raise TraceError(NOTHING_SELECTED)
    return _chunks(store, [index for (index,) in found], selection)


def _chunks(whole: Store, wanted: list[int], selection: Selection) -> Iterator[bytes]:
    from tb_kernel_plugin.export.perfetto.path_track import path_tracks  # It imports numpy.

    entries, scope = whole.selected(selection), path_scope(whole, selection)
    paths = path_tracks(scope)
    writer, titles, time_offsets = Writer(), _titles(entries), clock_offsets(entries)
    flow_offsets = list(accumulate((entry.summary.events for entry in entries), initial=1))
    untimed, groups = _count_untimed(whole, selection), {}
    for index, cut in _cuts(entries, wanted, selection):
        about = about_files(Store([entries[index]]), selection)
        notes = [*about, *_untimed(untimed.get(index, 0)), *scope.notes]
        lines = [entries[index].trace.file, *(note.text for note in notes)]
        group = groups[index] = writer.group(titles[index], "\n".join(lines))
        paths.draw(writer, entries[index].trace.file, group, time_offsets[index])
        tracks = FileTracks(writer, group, cut.streams, time_offsets[index], flow_offsets[index])
        yield from _draw(cut, tracks, writer)
    # Perfetto holds a counter's last value to the end, so each must cover all files' slices.
    for batch in batches(entries, [i for i in wanted if entries[i].summary.has_memory]):
        files = [Placed(entries[i], groups[i], time_offsets[i]) for i in batch]
        yield from draw_memory(writer, files, writer.span)


def _cuts(
    entries: list[IndexEntry], wanted: list[int], selection: Selection
) -> Iterator[tuple[int, FileCut]]:
    """Each must be drawn before the next is asked for."""
    for batch in batches(entries, wanted):
        with database.cursor() as connection:
            cutout = Cutout(connection, [entries[index] for index in batch], selection)
            yield from zip(batch, cutout.files(), strict=True)


def _draw(cut: FileCut, tracks: FileTracks, writer: Writer) -> Iterator[bytes]:
    # Host first: where a launch and its kernel start together, the flow must begin before it ends.
    for host_events in cut.host_windows:
        tracks.draw_host(host_events)
        yield writer.take()
    for device_events in cut.device_windows:
        tracks.draw_device(device_events)
        yield writer.take()
    tracks.close()
    yield writer.take()


def _titles(entries: list[IndexEntry]) -> list[str]:
    """Perfetto sorts groups by name, so ranks are padded to one width."""
    ranks = [file_values(entry)["rank"] for entry in entries]
    width = max(len(str(rank or 0)) for rank in ranks)
    return [
        entry.trace.file if rank is None else f"Rank {rank:0{width}}: {entry.trace.file}"
        for rank, entry in zip(ranks, entries, strict=True)
    ]
