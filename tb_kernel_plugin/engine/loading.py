"""From a path or URL to a Store."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from tb_kernel_plugin.columnar.units import first_few
from tb_kernel_plugin.engine.merged import each_rank_once
from tb_kernel_plugin.engine.selection import Selection
from tb_kernel_plugin.engine.store import Store, concerns
from tb_kernel_plugin.errors import Diagnostic, Door, TraceError
from tb_kernel_plugin.index.entry import RANK_MARK, IndexEntry
from tb_kernel_plugin.index.indexer import Indexer
from tb_kernel_plugin.logdir.discovery import UNOPENED, Discovery, TraceFile, discover


def open_store(
    source: str,
    indexer: Indexer,
    selection: Selection,
    progress: Callable[[Sequence[TraceFile], TraceFile, float], None] | None = None,
    door: Door = "python",
    step_time_ns: int | None = None,
) -> Store:
    """Raises TraceError if nothing loads. Files that ``selection`` rules out are not read."""
    found = _discover(source, selection)
    if not found.files and not any(problem.severity == "error" for problem in found.problems):
        raise TraceError(
            f"{source}: no traces found. Record one with `tb-kernel record -o LOGDIR -- python "
            "train.py`, or with torch.profiler.profile(on_trace_ready="
            "torch.profiler.tensorboard_trace_handler(LOGDIR))."
        )
    files = [trace for trace in found.files if _may_be_selected(trace, selection)]
    problems = [problem for problem in found.problems if concerns(problem, selection)]
    if found.files and not files and not any(p.severity == "error" for p in problems):
        runs = ", ".join(sorted({trace.run for trace in found.files}))
        mismatch = f"{source}: no trace matches the filters. Its runs are: {runs}."
        unopened = [describe(problem) for problem in problems if problem.code == UNOPENED]
        raise TraceError("\n".join([mismatch, *unopened]))
    entries = []
    with closing(indexer):
        for result in indexer.entries(files, partial(progress, files) if progress else None):
            if isinstance(result, IndexEntry):
                entries.append(result)
            else:
                problems.append(result.diagnostic)
    errors = [describe(problem) for problem in problems if problem.severity == "error"]
    if errors and not entries:
        raise TraceError("\n".join(errors))
    ranks, copies = each_rank_once(entries)
    return Store(ranks, [*problems, *copies, *indexer.warnings], door, step_time_ns)


def _discover(source: str, selection: Selection) -> Discovery:
    """Looks no further than the selected runs, unless it takes more to explain an error."""
    runs = selection.run
    found = discover(source, runs)
    if not _has_traces(found, runs) and any(p.code == UNOPENED for p in found.problems):
        found = discover(source, runs, open_all=True)
    if runs is None or any(_may_be_selected(trace, selection) for trace in found.files):
        return found
    return discover(source)


def _has_traces(found: Discovery, runs: Sequence[str] | None) -> bool:
    return bool(found.files) and {trace.run for trace in found.files}.issuperset(runs or ())


def rebuilt(store: Store, damaged: Sequence[IndexEntry], indexer: Indexer) -> Store:
    """The same files, with those of the ``damaged`` entries indexed again."""
    entries = {entry.trace: entry for entry in store.entries}
    own = [entry for entry in damaged if entries.get(entry.trace) is entry]
    files = {file.trace: file for file in (entry.whole or entry for entry in own)}
    for file in files.values():
        indexer.discard(file)
    with closing(indexer):
        for result in indexer.entries(files):
            changed = any(warning.code == "file_changed" for warning in indexer.warnings)
            if changed or not isinstance(result, IndexEntry):
                cause = "it has changed" if isinstance(result, IndexEntry) else result.cause
                problem = f"its index is gone and cannot be made again ({cause})"
                raise TraceError(f"{result.trace.file}: {problem}. Load the traces again.")
            entries |= {rank.trace: rank for rank in result.ranks() if rank.trace in entries}
    return replace(store, entries=list(entries.values()))


def _may_be_selected(trace: TraceFile, selection: Selection) -> bool:
    """A rank is known only once the file has been read."""

    def may_name(column: str) -> bool:
        wanted, own = getattr(selection, column), getattr(trace, column)
        return wanted is None or any(own in (n, n.rpartition(RANK_MARK)[0]) for n in wanted)

    in_run = selection.accepts("run")(trace.run) and selection.accepts("cycle")(trace.cycle)
    return in_run and may_name("worker") and may_name("file")


def describe(problem: Diagnostic) -> str:
    return f"{problem.file}: {problem.message}" if problem.file else problem.message


def warnings_of(store: Store) -> list[str]:
    """A line for each file that failed, and one for each kind of warning however many have it."""
    lines = [describe(problem) for problem in store.problems if problem.severity != "info"]
    alike: dict[str, list[tuple[str, Diagnostic]]] = {}
    for entry in store.selected(Selection()):
        for found in entry.summary.diagnostics:
            if found.severity != "info":
                alike.setdefault(found.code, []).append((entry.trace.file, found))
    for code, occurrences in alike.items():
        _, first = occurrences[0]
        where = first_few([file for file, _ in occurrences], 1)
        count = sum(found.count for _, found in occurrences)
        lines.append(f"{where}: {first.worded(store.door)} [{code}: {count:,}]")
    return lines
