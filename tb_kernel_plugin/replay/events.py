"""A sample's device and host events, as one set of arrays."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Ints, rows_where, stable_order, take
from tb_kernel_plugin.columnar.labels import Labels
from tb_kernel_plugin.engine import Selection, database
from tb_kernel_plugin.engine.selection import FILE_FILTERS
from tb_kernel_plugin.engine.sql import any_of, identifier, one_of, prefix
from tb_kernel_plugin.index.schema import HOST, ID_BITS, KERNELS
from tb_kernel_plugin.replay.sample import SampledSteps, Window

_BETWEEN_FILES_NS = 10**9
_IN_EVERY_TABLE = """phase, owner, owner_folded AS folded, source, op, name, parent_id AS parent,
    file_index AS file, id, step, start_ns AS start, duration_ns AS duration"""


class EventTraits(NamedTuple):
    """What many events have in common. What does not apply is empty, false or 0."""

    table: str = ""
    """``kernel``, or a host event's type: ``step``, ``range``, ``node``, ``operator``, ``call``."""
    kind: str = ""
    """A kernel's kind, or a call's API class."""
    phase: str = ""
    owner: str = ""
    folded: str = ""
    source: str = ""
    op: str = ""
    name: str = ""
    short_name: str = ""
    category: str = ""
    graphed: bool = False
    device: str = ""
    thread: str = ""
    grid: str = ""
    occupancy: float = 0
    shapes: str = ""
    types: str = ""
    forward_op: str = ""
    compute_type: str = ""
    cost_is_bound: bool = False
    direction: str = ""
    pageable: bool = False


@dataclass
class Events:
    """In time order, one file after another on one clock. An unknown number is -1."""

    labels: Labels[EventTraits]
    offsets: Ints
    """What was added to each file's times."""
    file: Ints
    id: Ints
    parent: Ints
    last_id: Ints
    operator: Ints
    forward: Ints
    """The id of the forward operator, for a kernel of the backward pass."""
    step: Ints
    stream: Ints
    start: Ints
    duration: Ints
    flops: Ints
    bytes: Ints

    def __post_init__(self) -> None:
        self.end = self.start + self.duration
        tables = np.array([event.table for event in self.labels.values], str)
        self.is_kernel: Flags = (tables == "kernel")[self.labels.codes]
        self.host = rows_where(~self.is_kernel)
        self.kernels, self.calls, self.ranges, self.step_ranges = (
            rows_where((tables == table)[self.labels.codes])
            for table in ("kernel", "call", "range", "step")
        )
        self.parent_row = self.rows_of(self.file, self.parent)
        """The event around each, or a kernel's launch; -1 if that is not loaded."""

    def __len__(self) -> int:
        return len(self.id)

    def test(self, rows: Ints, condition: Callable[[EventTraits], object]) -> Flags:
        """``condition`` sees only the traits of ``rows``, each set of them once."""
        codes, traits = take(self.labels.codes, rows, 0), self.labels.values
        passes = np.zeros(len(traits), bool)
        passes[codes] = True
        passes[passes] = [bool(condition(traits[code])) for code in np.flatnonzero(passes).tolist()]
        return passes.take(codes)

    def having(self, rows: Ints, condition: Callable[[EventTraits], object]) -> Ints:
        return rows[self.test(rows, condition)]

    def key(self, rows: Ints, ids: Ints | None = None) -> Ints:
        """Ids are counted within a file; keys are unique in the sample."""
        return (self.file[rows] << ID_BITS) + (self.id if ids is None else ids)[rows]

    def rows_of(self, files: Ints, ids: Ints) -> Ints:
        wanted, (keys, rows) = (files << ID_BITS) + ids, self._by_key
        found = np.searchsorted(keys, wanted, "right") - 1
        return np.where((ids >= 0) & (take(keys, found) == wanted), take(rows, found), -1)

    @cached_property
    def _by_key(self) -> tuple[Ints, Ints]:
        keys = (self.file << ID_BITS) + self.id
        rows = stable_order(keys)
        return keys[rows], rows

    def flags(self, rows: Ints) -> Flags:
        flags = np.zeros(len(self), bool)
        flags[rows] = True
        return flags

    def launch_start(self, kernels: Ints) -> Ints:
        return take(self.start, self.parent_row[kernels])


_MOST_ALTERNATIVES = 64
"""Past so many windows, a join with them is faster than a chain of ORs."""
_NUMBERS = [field.name for field in fields(Events) if field.name not in ("labels", "offsets")]
_OF_HOST, _OF_KERNELS = ("last_id",), ("operator", "forward", "stream", "flops", "bytes")
_HOST_TRAITS = ("table", "kind", "phase", "owner", "folded", "source", "op", "name", "thread")
_KERNEL_TRAITS = [name for name in EventTraits._fields if name != "thread"]


def load_events(sample: SampledSteps) -> Events:
    kernels, host = _sources(sample)
    tables = [_numbers(kernels, _OF_HOST), _numbers(host, _OF_KERNELS)]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in _NUMBERS}
    groups = [*_traits(kernels, _KERNEL_TRAITS), *_traits(host, _HOST_TRAITS)]
    groups.sort(key=lambda group: group[0])
    keys = np.concatenate([np.empty(0, np.int64), *(own for _, own in groups)])
    codes = np.empty(len(keys), np.int64)
    # Both hold the same keys, in different orders.
    by_key = stable_order((columns["file"] << ID_BITS) + columns["id"])
    in_groups = np.repeat(np.arange(1, len(groups) + 1), [len(own) for _, own in groups])
    codes[by_key] = in_groups[stable_order(keys)]

    spans = (entry.summary.span_ns + _BETWEEN_FILES_NS for entry in sample.entries)
    offsets = np.array(list(accumulate(spans, initial=0)), np.int64)
    columns["start"] += offsets[columns["file"]]
    order = by_key[stable_order(columns["start"][by_key])].astype(np.intp)
    labels = Labels(codes[order], [EventTraits(), *(shared for shared, _ in groups)])
    return Events(labels, offsets, **{name: values[order] for name, values in columns.items()})


def _numbers(source: str, absent: Collection[str]) -> dict[str, Ints]:
    listed = (f"coalesce({name}, -1)::BIGINT AS {name}" for name in _NUMBERS if name not in absent)
    found = database.fetch_arrays(f"SELECT {', '.join(listed)} FROM ({source})")
    return found | dict.fromkeys(absent, np.full(len(found["id"]), -1))


def _traits(source: str, names: Sequence[str]) -> Iterator[tuple[EventTraits, Ints]]:
    """Each set of traits with the keys of its events, so that a long text reaches Python once."""
    listed = prefix(map(identifier, names))
    found = database.fetch_arrays(f"""
        SELECT {listed} list((file << {ID_BITS}) + id) AS keys FROM ({source}) GROUP BY ALL""")
    for *values, keys in zip(*(found[name].tolist() for name in (*names, "keys")), strict=True):
        yield EventTraits(**dict(zip(names, values, strict=True))), keys


def matching(sample: SampledSteps, events: Events, selection: Selection) -> Flags:
    """The events that pass the filters on rows. Those on files and steps chose the sample."""
    files = sample.files
    rows = replace(selection.without(*FILE_FILTERS, "step"), run=files.run, file=files.file)
    if not rows.row_filters() or not len(events):
        return np.ones(len(events), bool)
    passing = " UNION ALL ".join(
        f"""SELECT file_index, id FROM {sample.store.rows(table, rows)}
            WHERE id BETWEEN {events.id.min()} AND {events.id.max()}"""
        for table in (KERNELS, HOST)
    )
    found = database.fetch_arrays(passing)
    matches = events.rows_of(found["file_index"], found["id"].astype(np.int64))
    return events.flags(matches[matches >= 0])


def _sources(sample: SampledSteps) -> tuple[str, str]:
    """The sample's kernels, and its host events."""
    store, files, windows = sample.store, sample.files, sample.windows
    on_host = _in_any(windows, "start_ns BETWEEN {opens} AND {host_closes}")
    on_device = _in_any(
        windows,
        """launch_start_ns BETWEEN {opens} AND {host_closes}
            OR start_ns < {closes} AND start_ns + duration_ns > {opens}""",
    )
    # Plain bounds let DuckDB skip row groups. What began a window before the first is not missed.
    earliest, latest = min(2 * w.start - w.end for w in windows), max(w.end for w in windows)
    bounds = f"start_ns BETWEEN {earliest} AND {latest}"
    cpu_only = [index for index, entry in enumerate(sample.entries) if entry.summary.cpu_only]
    kernels = f"""
        SELECT 'kernel' AS "table", kind, short_name, category, device, grid, forward_op,
            input_shapes AS shapes, input_types AS types, compute_type, direction,
            coalesce(COLUMNS(['graphed', 'cost_is_bound', 'pageable']), false),
            coalesce(occupancy, 0) AS occupancy, forward_id AS forward, stream, flops, bytes,
            coalesce(cost_id, op_id) AS operator, {_IN_EVERY_TABLE}
        FROM {store.kernels(files)}
        WHERE {bounds} AND {on_device} AND duration_ns IS NOT NULL
            AND NOT coalesce({one_of("file_index", cpu_only)}, false)"""
    host = f"""
        SELECT type AS "table", api AS kind, thread, last_id, {_IN_EVERY_TABLE}
        FROM {store.host(files)} WHERE {bounds} AND {on_host}"""
    return kernels, host


def _in_any(windows: Sequence[Window], test: str) -> str:
    """Whether a row passes ``test`` for a window of its file."""
    test, names = f"(file_index = {{own}} AND ({test}))", ("own", "opens", "host_closes", "closes")
    rows = [(w.file, w.start, w.host_end, w.end) for w in windows]
    if len(rows) <= _MOST_ALTERNATIVES:
        return any_of(test.format_map(dict(zip(names, row, strict=True))) for row in rows)
    listed = ", ".join(f"({', '.join(map(str, row))})" for row in rows)
    joined = test.format_map({name: name for name in names})
    return f"EXISTS (FROM (VALUES {listed}) windows({', '.join(names)}) WHERE {joined})"
