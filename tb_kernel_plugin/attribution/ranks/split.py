"""One event table for each rank in a file, as if each had been written to a file of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tb_kernel_plugin.attribution.ranks import devices, labels
from tb_kernel_plugin.attribution.ranks.devices import Owners
from tb_kernel_plugin.attribution.timeline import PROFILER_STEP
from tb_kernel_plugin.columnar.arrays import MISSING, Flags, Ints, groups, rows_where, take
from tb_kernel_plugin.columnar.growing import selected
from tb_kernel_plugin.columnar.labels import Labels, intern
from tb_kernel_plugin.errors import Diagnostic
from tb_kernel_plugin.logdir.naming import natural_order
from tb_kernel_plugin.readers.table import TABLES, EventTable, HostType


@dataclass
class _Ranks:
    count: int
    of_thread: Ints
    """A position among the ranks; MISSING for a track that does not say whose it is."""
    of_device: Owners
    numbers: list[int] | None = None
    """Where the file states them."""


def split_ranks(table: EventTable) -> Iterator[EventTable]:
    """Yields ``table`` itself unless it holds several ranks. Expects its rows as they were read."""
    pids = sorted({thread.pid for thread in table.threads}, key=natural_order)
    process = intern(pids, (thread.pid for thread in table.threads))
    ranks = _by_label(table) or _by_process(table, process)
    if ranks is None:
        yield table
        return
    offsets = _offsets(table, ranks)
    by_offset = labels.numbers_from_offsets([of_pid for of_pid, _ in offsets])
    numbers = ranks.numbers or by_offset or _infer_numbers(table, ranks)
    about_file = [*table.diagnostics, _announce(ranks.count, bool(ranks.numbers or by_offset))]
    waits = _owners_of_waits(table, ranks)
    for rank in sorted(range(ranks.count), key=numbers.__getitem__):
        own = {"device": ranks.of_device.rank == rank, "waits": waits == rank}
        # What else is drawn under a GPU goes to each rank that uses that GPU.
        uses = np.isin(process, process[table.device.thread[own["device"]]])
        threads = (ranks.of_thread == rank) | (uses & (ranks.of_thread < 0))
        tables = {}
        for name in TABLES:
            events = getattr(table, name)
            tables[name] = selected(events, own[name] if name in own else threads[events.thread])
        offset = offsets[rank] if by_offset else (0, 0)
        # Addresses mean nothing in another process than the one whose metadata the file kept.
        holdings = table.metadata.holdings if numbers[rank] == (table.metadata.rank or 0) else None
        yield replace(
            table,
            **tables,
            names=list(table.names),
            arguments=list(table.arguments),
            threads=[
                labels.as_recorded(thread, *offset) if is_own else thread
                for thread, is_own in zip(table.threads, threads.tolist(), strict=True)
            ],
            metadata=replace(table.metadata, rank=numbers[rank], holdings=holdings),
            diagnostics=[*about_file, *_doubts(table, own["device"] & ranks.of_device.guessed)],
        )
        about_file = []


def _by_label(table: EventTable) -> _Ranks | None:
    """Where a script has marked both the processes and their GPUs."""
    found = [labels.label_of(thread) for thread in table.threads]
    if len(set(found) - {None}) < 2:
        return None
    used = np.union1d(table.host.thread, table.device.thread).tolist()
    distinct = sorted({label for thread in used if (label := found[thread])})
    if len(distinct) < 2 or not all(found[thread] for thread in used):
        return None
    position = {label: index for index, label in enumerate(distinct)}
    of_thread = np.array([position.get(label or (), MISSING) for label in found], np.int32)
    owners = _certain(of_thread[table.device.thread])
    return _Ranks(len(distinct), of_thread, owners, labels.numbers_of(distinct))


def _by_process(table: EventTable, process: Ints) -> _Ranks | None:
    host, device = table.host, table.device
    on_host = np.zeros(len(process), bool)
    on_host[host.thread] = True
    if len(np.unique(process[on_host])) < 2 and not (device.process >= 0).any():
        return None
    working = _working_processes(table, process)
    if len(working) < 2:
        return None
    position = np.full(process.max() + 1, MISSING, np.int32)
    position[process[on_host]] = 0  # A launcher or a data loader is no rank, but keeps its events.
    position[working] = np.arange(len(working))
    of_thread, gpu = position[process], process[device.thread]
    if (device.process >= 0).any():
        owners = Owners(take(of_thread, device.process, 0), device.process < 0)
    elif np.isin(gpu, working).all():  # The script gave all events of a rank one process id.
        owners = _certain(position[gpu])
    else:
        owners = devices.owners_of_device_events(table, of_thread[host.thread], gpu, len(working))
    threads = [table.threads[int(np.argmax(process == one))] for one in working]
    stated = [label for thread in threads if (label := labels.label_of(thread))]
    numbers = labels.numbers_of(stated) if len(set(stated)) == len(working) else None
    if numbers is None and all(labels.is_number(t.pid) for t in threads):
        pids = [int(thread.pid) for thread in threads]
        numbers = pids if pids[0] == 0 and np.isin(gpu, working).all() else None
    return _Ranks(len(working), of_thread, owners, numbers)


def _working_processes(table: EventTable, process: Ints) -> Ints:
    """Those that run the model."""
    host, device = table.host, table.device
    if (device.process >= 0).any():
        return np.unique(process[device.process[device.process >= 0]])
    if not len(device.start):
        return np.unique(process[host.thread[host.type == HostType.OPERATOR]])
    launching = np.unique(process[host.thread[devices.calls_named(table, devices.LAUNCHES)]])
    marks_step = Labels(host.name, table.names).where(PROFILER_STEP.match)
    stepping = np.unique(process[host.thread[marks_step]])
    return np.union1d(launching, stepping) if len(stepping) > 1 else launching


def _certain(rank: Ints) -> Owners:
    return Owners(rank, np.zeros(len(rank), bool))


def _owners_of_waits(table: EventTable, ranks: _Ranks) -> Ints:
    waits, device = table.waits, table.device
    if not len(waits.start) or (waits.thread >= 0).any():
        return take(ranks.of_thread, waits.thread)
    calls = devices.calls_named(table, devices.WAITS)
    host_rank = ranks.of_thread[table.host.thread]
    owner = devices.pair_in_file_order(table, host_rank, calls, waits.correlation).rank
    for number, rows in groups(device.device):
        users = np.unique(ranks.of_device.rank[rows])
        if len(users) == 1 and number >= 0:
            owner[waits.device == number] = users[0]
    return owner


def _first_device_events(ranks: _Ranks) -> list[int]:
    """A row for each rank, or nothing if one of them has none."""
    first = [int(rows[0]) for _, rows in groups(ranks.of_device.rank)]
    return first if len(first) == ranks.count else []


def _offsets(table: EventTable, ranks: _Ranks) -> list[tuple[int, int]]:
    """What a script added to each rank's ids: a track's own are those of its GPU and stream."""
    device, offsets = table.device, [(MISSING, 0)] * ranks.count
    for rank, row in enumerate(_first_device_events(ranks)):
        track = table.threads[device.thread[row]]
        if labels.is_number(track.pid):
            offset = int(track.pid) - int(device.device[row])
            offsets[rank] = (
                offset,
                offset if track.tid == str(int(device.stream[row]) + offset) else 0,
            )
    return offsets


def _infer_numbers(table: EventTable, ranks: _Ranks) -> list[int]:
    """In the order of their GPUs, or else of their process ids."""
    gpus = table.device.device[_first_device_events(ranks)].tolist()
    keys = gpus if len(set(gpus)) == ranks.count else list(range(ranks.count))
    numbers = [sorted(keys).index(key) for key in keys]
    # A script keeps the metadata of the file that it read first.
    first = numbers[ranks.of_thread[table.host.thread[0]]] if len(table.host.thread) else 0
    lowest = max(0, (table.metadata.rank or 0) - first)
    return [lowest + number for number in numbers]


def _announce(count: int, numbers_are_stated: bool) -> Diagnostic:
    message = "The file holds several processes, and each is read as a rank of its own."
    if not numbers_are_stated:
        message += (
            " It does not state their ranks, so they are numbered in the order of their GPUs, "
            "or else of their process ids."
        )
    return Diagnostic("info", "several_ranks", message, count)


def _doubts(table: EventTable, guessed: Flags) -> Iterator[Diagnostic]:
    if len(rows := rows_where(guessed)):
        message = (
            "The file does not show which of its processes launched some device events, so they "
            "may be under the wrong rank and owner. Load the ranks' own files instead."
        )
        duration = int(table.device.duration[rows].clip(0).sum(dtype=np.int64))
        yield Diagnostic("warning", "rank_guessed", message, len(rows), duration)
