"""The Python API: every query as a method that returns a pandas DataFrame."""

import numbers
import os
import pickle
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tb_kernel_plugin.analysis.catalog import find_query
from tb_kernel_plugin.analysis.compare import cautions, comparison, parse
from tb_kernel_plugin.analysis.compare.sides import Side
from tb_kernel_plugin.analysis.rows import looked_up
from tb_kernel_plugin.analysis.summary import summarize
from tb_kernel_plugin.columnar.units import number_of
from tb_kernel_plugin.engine import Selection, Store, Table
from tb_kernel_plugin.engine.damage import DamagedIndexError, watching
from tb_kernel_plugin.engine.loading import open_store, rebuilt, warnings_of
from tb_kernel_plugin.engine.step_time import StepTime, about_step_time, parse_step_time
from tb_kernel_plugin.errors import Note, TraceError, TraceWarning
from tb_kernel_plugin.export.destination import open_output
from tb_kernel_plugin.export.summary import ProfileSummary
from tb_kernel_plugin.filters import Filters, shows_filters
from tb_kernel_plugin.index.indexer import Indexer
from tb_kernel_plugin.index.options import index_options

if TYPE_CHECKING:
    from pandas import DataFrame
    from typing_extensions import Unpack

Location = str | os.PathLike[str]
T = TypeVar("T")


def load(
    source: Location,
    *,
    run: str | Sequence[str] | None = None,
    step_pattern: str | None = None,
    phases: Mapping[str, str] | None = None,
    capture: Location | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    step_time: StepTime | None = None,
    categories: Mapping[str, str] | None = None,
) -> "Profile":
    """Open a trace file, a directory or a URL, indexing what is not in the cache yet.

    Raises TraceError if nothing loads. A file that fails beside others that load, or that needed
    repair, gives a TraceWarning and a row of ``diagnostics()``.

    Args:
        run: the runs to read, by their directories within ``source``; all, by default.
        step_pattern: ranges that match are the steps, in place of ``ProfilerStep#N``.
        phases: from a regular expression for a range's name to the phase of the work inside it.
        capture: a trace that recorded the capture of the CUDA graphs that are replayed.
        scheduler: the address of a Dask scheduler to index on.
        workers: the most local processes to index with.
        step_time: a step's time without the profiler: text with a unit, such as ``"26.3ms"``, a
            timedelta, or nanoseconds. It replaces what ``tbk.record.profile`` measured.
        categories: from a regular expression for a kernel's name to its category or kind, such as
            ``"attention"`` or ``"communication"``. The first that matches decides.
    """
    captured = _location(capture) if capture else None
    options = index_options(step_pattern, phases, categories, capture=captured)
    profile = Profile(
        _location(source),
        Selection.of(run=run),
        lambda: Indexer(options, scheduler, workers),
        parse_step_time(step_time),
    )
    _warn(warnings_of(profile.store))
    _warn(note.worded("python") for note in about_step_time(profile.store, Selection()))
    return profile


def _location(source: object) -> str:
    if not isinstance(source, str | bytes | os.PathLike):
        raise TraceError(f"Expected the path or URL of a trace or a logdir, not {source!r}.")
    return os.fsdecode(source)


class Profile:
    """The traces under one path, as they were when ``load`` made it.

    Every method takes the same filters by keyword. ``run``, ``worker``, ``rank``, ``cycle``,
    ``file``, ``step``, ``phase``, ``kind`` and ``category`` take one value or several; ``name``,
    ``annotation``, ``owner``, ``module``, ``op`` and ``search`` take a regular expression.
    ``where`` gives exact values of kernel columns, ``under`` a subtree, and ``ids`` and ``inside``
    events of one file. ``fold=True`` joins numbered siblings and gives compiled graphs stable
    names. ``row`` comes in the ``selection`` of a finding, or of a row of ``roofline`` or
    ``bandwidth``. A result's ``attrs["notes"]`` names any columns that a filter could not narrow.
    """

    def __init__(
        self,
        source: str,
        runs: Selection,
        make_indexer: Callable[[], Indexer],
        step_time_ns: int | None = None,
    ) -> None:
        self.source, self._make_indexer = source, make_indexer
        self.store: Store = open_store(source, make_indexer(), runs, step_time_ns=step_time_ns)

    def __getstate__(self) -> bytes:
        import cloudpickle  # Users' formulas may be lambdas.

        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __repr__(self) -> str:
        entries, runs = self.store.entries, self.store.runs(Selection())
        return f"<Profile {self.source!r}: {number_of(len(entries), 'trace')} in runs {runs}>"

    def _repr_html_(self) -> str:
        """In a notebook: the summary, and the flame graph."""
        from tb_kernel_plugin.export.notebook import framed, paragraph
        from tb_kernel_plugin.server.report.page import flame_graph_page

        summary = self.summary()._repr_html_()
        if len(runs := self.store.runs(Selection())) > 1:
            one_run = f"tbk.load({self.source!r}, run={runs[0]!r})"
            return summary + paragraph(f"For a flame graph, load one run: {one_run}.")
        try:
            page = _rebuilding_damage(lambda: flame_graph_page(self.store, Selection()), self)
        except TraceError as error:
            return summary + paragraph(str(error))
        return summary + framed(page, "Flame graph")

    @shows_filters
    def summary(self, **filters: "Unpack[Filters]") -> ProfileSummary:
        """The step, its owners, the peak of memory, what to do and what to distrust.

        It prints as one screen, with a line for each run if there are several.
        """
        selection = Selection.of(**filters)
        found = _rebuilding_damage(lambda: summarize(self.store, selection), self)
        return ProfileSummary(self.source, *found)

    @shows_filters
    def kernels(self, **filters: "Unpack[Filters]") -> "DataFrame":
        """One row per device event."""
        return self._query("kernels", **filters)

    @shows_filters
    def breakdown(
        self,
        by: str | Sequence[str] = ("owner", "phase"),
        *,
        per_step: bool = False,
        with_selection: bool = False,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """Device time grouped by any columns of ``kernels()``. The rows add up to the total.

        ``with_selection`` adds the column ``selection``: the filters that give a row's kernels.
        """
        options = {"by": by, "per_step": per_step, "with_selection": with_selection}
        return self._query("breakdown", **options, **filters)

    @shows_filters
    def tree(
        self,
        by: str = "owner",
        *,
        per_step: bool = False,
        kernels: bool = False,
        zoom: str | Sequence[str] = (),
        depth: int | None = None,
        path_to: str | Sequence[str] = (),
        order_by: str | Sequence[str] = (),
        smallest_first: bool = False,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """Nested ranges with self and inclusive time per phase, and with ``kernels`` as leaves.

        Args:
            zoom: only the rows below this path. Their shares stay those of the whole selection.
            depth: only so many levels of those rows.
            path_to: only the row at this path and the rows around it.
            order_by: orders siblings by a column, or by the sum of several; the largest first,
                unless ``smallest_first``.
        """
        part = {"zoom": zoom, "depth": depth, "path_to": path_to}
        order = {"order_by": order_by, "smallest_first": smallest_first}
        shape = {"by": by, "per_step": per_step, "kernels": kernels}
        return self._query("tree", **shape, **part, **order, **filters)

    @shows_filters
    def own_time(self, by: str = "owner", **filters: "Unpack[Filters]") -> "DataFrame":
        """Each range's own time, without its inner ranges and split by phase, largest first."""
        return self._query("own_time", by=by, **filters)

    @shows_filters
    def gist(self, **filters: "Unpack[Filters]") -> "DataFrame":
        """For each run, one sentence on where the step goes and what to do first."""
        return self._query("gist", **filters)

    @shows_filters
    def operators(self, **filters: "Unpack[Filters]") -> "DataFrame":
        """Per operator: calls, and host and device time, itself and with its children."""
        return self._query("operators", **filters)

    @shows_filters
    def events(
        self,
        *,
        parent: int | None = None,
        path_to: int | None = None,
        flat: bool = False,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """Host and device events, nested, in time order: those selected and those around them.

        ``parent`` keeps the children of one id, or the outermost events for -1. ``path_to`` gives
        one id and the events around it. ``flat`` leaves out the events around the matches.
        """
        return self._query("events", parent=parent, path_to=path_to, flat=flat, **filters)

    @shows_filters
    def steps(self, **filters: "Unpack[Filters]") -> "DataFrame":
        """Per step and rank: wall, busy and idle time, and exposed communication."""
        return self._query("steps", **filters)

    @shows_filters
    def step_means(self, by: str | Sequence[str] = (), **filters: "Unpack[Filters]") -> "DataFrame":
        """The mean step's time and what fills it, overall or by step, rank or worker."""
        return self._query("step_means", by=by, **filters)

    @shows_filters
    def idle(
        self,
        by: str | Sequence[str] = ("owner", "phase"),
        *,
        per_step: bool = False,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """Idle device time by what the host was doing, beside kernel time."""
        return self._query("idle", by=by, per_step=per_step, **filters)

    @shows_filters
    def api_calls(
        self, by: str | Sequence[str] = ("api", "owner", "phase"), **filters: "Unpack[Filters]"
    ) -> "DataFrame":
        """Count and host time of launches, copies, allocations and synchronisations."""
        return self._query("api_calls", by=by, **filters)

    @shows_filters
    def histogram(self, *, bins: int = 24, **filters: "Unpack[Filters]") -> "DataFrame":
        """How the selected device events' durations are distributed over ``bins`` bins."""
        return self._query("histogram", bins=bins, **filters)

    @shows_filters
    def bandwidth(self, *, all_kernels: bool = False, **filters: "Unpack[Filters]") -> "DataFrame":
        """Time, bytes and GB/s of each Triton kernel, copy or collective, or of ``all_kernels``."""
        return self._query("bandwidth", all_kernels=all_kernels, **filters)

    @shows_filters
    def roofline(self, **filters: "Unpack[Filters]") -> "DataFrame":
        """Per operator and shapes: arithmetic intensity, rates and share of the device's peak."""
        return self._query("roofline", **filters)

    @shows_filters
    def findings(
        self, *, min_share: float = 0.01, max_kernels: int = 40_000, **filters: "Unpack[Filters]"
    ) -> "DataFrame":
        """What to fuse, graph or fix, largest saving per step first.

        Savings below ``min_share`` of the step are left out. A run with more than ``max_kernels``
        is sampled; 0 reads them all.
        """
        return self._query("findings", min_share=min_share, max_kernels=max_kernels, **filters)

    @shows_filters
    def critical_path(
        self,
        by: str | Sequence[str] = ("owner", "phase"),
        *,
        per_step: bool = False,
        max_kernels: int = 200_000,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """The chain that set the recorded steps' length, across ranks and with the host's part.

        ``duration_ns`` adds up to the steps' ``wall_ns``. A run with more than ``max_kernels`` is
        sampled, and a note says so; 0 reads them all.
        """
        options = {"by": by, "per_step": per_step, "max_kernels": max_kernels}
        return self._query("critical_path", **options, **filters)

    @shows_filters
    def what_if(
        self,
        *,
        speedup: float = 1.0,
        host_speedup: float = 1.0,
        graph: bool = False,
        overlap: bool = False,
        no_sync: bool = False,
        findings: int | Sequence[int] = (),
        max_kernels: int = 40_000,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """Each step's time after a change to the selected events, and what limits it then.

        Args:
            speedup: how many times as fast the kernels run; under 1 is slower.
            host_speedup: the same for the host.
            graph: launch the kernels as a CUDA graph.
            overlap: hide the collectives and copies behind other work.
            no_sync: let the blocking calls return at once.
            findings: apply these rows of ``findings()`` with the same filters, counted from 0.
        """
        return self._query(
            "what_if",
            speedup=speedup,
            host_speedup=host_speedup,
            graph=graph,
            overlap=overlap,
            no_sync=no_sync,
            findings=[findings] if isinstance(findings, numbers.Integral) else findings,
            max_kernels=max_kernels,
            **filters,
        )

    @shows_filters
    def memory(
        self,
        by: str | Sequence[str] = ("owner", "role"),
        *,
        at: str | int = "peak",
        device: str | int | None = None,
        role: str | Sequence[str] | None = None,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """Who holds memory at one moment of one device. The rows add up to the allocator's total.

        ``device``, ``step`` and the filters on files choose where the moment is sought, and the
        highest is taken; ``attrs["totals"]["moment"]`` says which. Other filters choose blocks.

        Args:
            by: with ``device`` or a file's column, such as ``rank``, each group has its own moment.
            at: ``"peak"``, ``"backward"`` for the start of that, or a time in nanoseconds.
            device: a device's number, or ``"cpu"``. By default GPUs go before the host.
            role: keeps the blocks of these roles, such as ``"activation"``.
        """
        return self._query("memory", by=by, at=at, device=device, role=role, **filters)

    @shows_filters
    def memory_tree(
        self,
        by: str = "owner",
        *,
        roles: bool = False,
        at: str | int = "peak",
        device: str | int | None = None,
        role: str | Sequence[str] | None = None,
        zoom: str | Sequence[str] = (),
        depth: int | None = None,
        path_to: str | Sequence[str] = (),
        order_by: str | Sequence[str] = (),
        smallest_first: bool = False,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """``memory`` as nested ranges, and with ``roles`` as leaves. The rest is as in ``tree``."""
        held = {"by": by, "roles": roles, "at": at, "device": device, "role": role}
        part = {"zoom": zoom, "depth": depth, "path_to": path_to}
        order = {"order_by": order_by, "smallest_first": smallest_first}
        return self._query("memory_tree", **held, **part, **order, **filters)

    @shows_filters
    def memory_blocks(
        self,
        *,
        at: str | int = "peak",
        device: str | int | None = None,
        role: str | Sequence[str] | None = None,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """The blocks behind ``memory``, largest first."""
        return self._query("memory_blocks", at=at, device=device, role=role, **filters)

    @shows_filters
    def memory_timeline(
        self,
        *,
        points: int = 2000,
        start_ns: int | None = None,
        end_ns: int | None = None,
        device: str | int | None = None,
        role: str | Sequence[str] | None = None,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """Allocated and reserved bytes over time, and each role's part, for each trace and device.

        A curve is thinned to at most ``points`` rows without losing a peak; 0 keeps every event.
        """
        window = {"points": points, "start_ns": start_ns, "end_ns": end_ns}
        return self._query("memory_timeline", **window, device=device, role=role, **filters)

    @shows_filters
    def out_of_memory(
        self, *, device: str | int | None = None, **filters: "Unpack[Filters]"
    ) -> "DataFrame":
        """The allocations that failed, and where."""
        return self._query("out_of_memory", device=device, **filters)

    @shows_filters
    def checkpointing(
        self,
        by: str = "owner",
        *,
        device: str | int | None = None,
        max_events: int = 200_000,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """For each range, what checkpointing it would take off the peak, and cost in time.

        Filters on ``by``, which is ``"owner"`` or ``"module"``, choose ranges;
        ``attrs["totals"]`` is then the prediction for those together. About ``max_events`` memory
        events around the peak are replayed; 0 replays them all.
        """
        return self._query("checkpointing", by=by, device=device, max_events=max_events, **filters)

    @shows_filters
    def memory_findings(
        self,
        *,
        min_share: float = 0.02,
        device: str | int | None = None,
        max_events: int = 200_000,
        **filters: "Unpack[Filters]",
    ) -> "DataFrame":
        """What grows from step to step, what to checkpoint, and what is reserved but unused.

        Checkpoints that take less than ``min_share`` off the peak are left out.
        """
        options = {"min_share": min_share, "device": device, "max_events": max_events}
        return self._query("memory_findings", **options, **filters)

    @shows_filters
    def diagnostics(self, **filters: "Unpack[Filters]") -> "DataFrame":
        """What was repaired, skipped or left unattributed."""
        return self._query("diagnostics", **filters)

    @shows_filters
    def files(self, **filters: "Unpack[Filters]") -> "DataFrame":
        """The trace files that loaded, and what each holds."""
        return self._query("files", **filters)

    @shows_filters
    def export(self, path: Location, **filters: "Unpack[Filters]") -> None:
        """Write the selected events, and the host events around them, as a Perfetto trace."""
        from tb_kernel_plugin.export.perfetto.trace import omissions, trace_chunks

        def write() -> list[Note]:
            selection, notes = looked_up(self.store, Selection.of(**filters))
            chunks = trace_chunks(self.store, selection)
            with open_output(Path(path).expanduser()) as file:
                file.writelines(chunks)
            return [*notes, *omissions(self.store, selection)]

        _warn(note.worded("python") for note in _rebuilding_damage(write, self))

    @shows_filters
    def report(
        self,
        path: Location,
        *,
        before: "Profile | Location | None" = None,
        before_filters: Mapping[str, Any] | None = None,
        after_filters: Mapping[str, Any] | None = None,
        **filters: "Unpack[Filters]",
    ) -> None:
        """Write one run, or a comparison, as one HTML file that opens offline.

        Args:
            before: what to compare this profile with. It is this one, if only the filters differ.
            before_filters, after_filters: for that side alone, as in ``compare``.
        """
        from tb_kernel_plugin.server.report.page import write_report

        Selection.of(**filters)  # `parse` would also take the options of `compare`.
        own = {"before_filters": before_filters, "after_filters": after_filters}
        selections, _ = parse({**own, **filters})
        profiles = [self]
        if before is not None:
            profiles.insert(0, _side(before, selections[0]))
        elif before_filters or after_filters:
            profiles.append(self)

        def write() -> None:
            stores = (profile.store for profile in profiles)
            write_report(list(map(Side, stores, selections)), Path(path).expanduser())

        _rebuilding_damage(write, *profiles)

    def _query(self, query_name: str, /, **arguments: Any) -> "DataFrame":
        query = find_query(query_name)
        selection, options = query.parse(**arguments)
        return _frame(lambda: query.run(self.store, selection, **options), self)


@shows_filters
def compare(
    before: Profile | Location,
    after: Profile | Location,
    by: str | Sequence[str] = ("owner",),
    *,
    tree: bool = False,
    kernels: bool = False,
    before_filters: Mapping[str, Any] | None = None,
    after_filters: Mapping[str, Any] | None = None,
    metric: str = "device",
    zoom: str | Sequence[str] = (),
    depth: int | None = None,
    path_to: str | Sequence[str] = (),
    order_by: str | Sequence[str] = (),
    smallest_first: bool = False,
    device: str | int | None = None,
    **filters: "Unpack[Filters]",
) -> "DataFrame":
    """The change in time per step and rank, by any columns of ``kernels()``; or in peak memory.

    The largest change comes first. ``attrs["totals"]`` is the change of all rows. Its
    ``"figures"`` have the step's wall, idle and exposed communication time with their noise, and
    its ``"verdict"`` is what ``--fail-above`` tests. ``attrs["notes"]`` says what was left out.

    Args:
        tree: nested ranges, with inclusive and self time.
        kernels: split each row by kernel; in a tree, as its leaves.
        before_filters: for that side alone, such as ``{"rank": 0}``; they replace ``filters``.
        after_filters: the same for the other side.
        metric: ``"device"``, the kernels' summed time; ``"wall"``, the step's length, with idle
            time charged to its owners and overlap counted once; or ``"memory"``, what each side
            holds at its peak, by any grouping of ``Profile.memory``.
        device: only this device: its number, or ``"cpu"``.
        zoom, depth, path_to, order_by, smallest_first: a part of the tree; see ``Profile.tree``.
            The totals stay those of the whole selection, and changes are ordered by their size.
    """
    own = {"before_filters": before_filters, "after_filters": after_filters}
    shape = {"by": by, "tree": tree, "kernels": kernels, "metric": metric, "device": device}
    part = {"zoom": zoom, "depth": depth, "path_to": path_to}
    order = {"order_by": order_by, "smallest_first": smallest_first}
    selections, options = parse({**shape, **part, **order, **own, **filters})
    profiles = list(map(_side, (before, after), selections))

    def run() -> Table:
        old, new = map(Side, (profile.store for profile in profiles), selections)
        return comparison(old, new, **options)

    table = _rebuilding_damage(run, *profiles)
    _warn(note.worded("python") for note in cautions(table))
    return _frame(lambda: table)


def _side(source: Profile | Location, selection: Selection) -> Profile:
    return source if isinstance(source, Profile) else load(source, run=selection.run)


def _frame(run: Callable[[], Table], *profiles: Profile) -> "DataFrame":
    from tb_kernel_plugin.export.frames import to_frame

    return _rebuilding_damage(lambda: to_frame(run()), *profiles)


def _rebuilding_damage(action: Callable[[], T], *profiles: Profile) -> T:
    """The cache may have been cleared or harmed since the profiles were loaded."""
    try:
        with watching(*(profile.store for profile in profiles)):
            return action()
    except DamagedIndexError as error:
        for profile in profiles:
            profile.store = rebuilt(profile.store, error.entries, profile._make_indexer())
        return action()


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, TraceWarning, stacklevel=3)
