"""Find the traces under a source, and sort them into runs, workers and profiling cycles."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from tb_kernel_plugin.columnar.units import number_of
from tb_kernel_plugin.errors import Diagnostic, Severity, TraceError
from tb_kernel_plugin.logdir import naming, remote, sampling, storage
from tb_kernel_plugin.logdir.formats import NSIGHT_REPORT_SUFFIXES, export_advice
from tb_kernel_plugin.logdir.listing import Folder, Listed, Unlisted, reason
from tb_kernel_plugin.logdir.recognition import Content, Verdict, recognise
from tb_kernel_plugin.logdir.sampling import Series
from tb_kernel_plugin.logdir.survey import survey

UNOPENED = "files_not_opened"


@dataclass(frozen=True)
class TraceFile:
    url: str
    """An absolute path or a URL."""
    file: str
    """Relative to the source, for display."""
    run: str
    """Its directory, relative to the source; ``.`` for the source itself."""
    worker: str
    cycle: int
    """Its place among that worker's files in that run, oldest first, from 0."""
    rank_hint: int | None
    """The rank that its name suggests. One recorded in the trace takes precedence."""
    size: int
    identity: str
    """Changes whenever the content may have."""


@dataclass(frozen=True)
class Discovery:
    files: list[TraceFile]
    """By run, worker and cycle."""
    problems: list[Diagnostic]


def discover(
    source: str, runs: Collection[str] | None = None, *, open_all: bool = False
) -> Discovery:
    """Look at a file, a directory or a URL. Calling it again reads only what has changed.

    With ``runs``, other runs may be left out. Without ``open_all``, long series of files are
    judged by a sample, and the problem UNOPENED says so.
    """
    root = storage.resolve(source)
    shown = naming.displayable(source)
    try:
        file = storage.describe(root)
        if file is None:
            return _discover_directory(root, runs, open_all or sampling.is_turned_off())
        return Discovery(_arrange([_require_trace(file, shown)]), [])
    except FileNotFoundError as error:
        raise TraceError(f"{shown}: no such file or directory") from error
    except OSError as error:
        raise TraceError(f"{shown}: cannot be read: {reason(error)}") from error


def _require_trace(file: Listed, shown: str) -> Listed:
    if file.relative.endswith(NSIGHT_REPORT_SUFFIXES):
        raise TraceError(f"{shown}: {export_advice(file.url)}")
    verdict = recognise(file, thorough=True)
    if verdict.content is not Content.TRACE:
        raise TraceError(f"{shown}: {verdict.reason}")
    return file


def _discover_directory(root: str, runs: Collection[str] | None, open_all: bool) -> Discovery:
    listing = list(storage.walk(root, runs))
    folders = [_without_attributes(item) for item in listing if isinstance(item, Folder)]
    found = survey(folders, is_remote=remote.is_url(root), open_all=open_all)
    unread = [*found.unread, *(item for item in listing if isinstance(item, Unlisted))]
    traces: list[Listed] = []
    problems: list[Diagnostic | None] = []
    archives: list[tuple[Listed, Verdict]] = []
    for file, verdict in found.judged:
        if verdict.content is Content.TRACE:
            traces.append(file)
        elif verdict.content is Content.ARCHIVE and naming.is_archive_name(_name(file)):
            archives.append((file, verdict))
        else:
            problems.append(_passed_over(file, verdict))
    problems += (_packed(file, verdict, bool(traces)) for file, verdict in archives)
    problems += map(_unreadable, unread)
    problems += _unexported_reports([file for file, _ in found.judged], traces)
    problems += _compressed_twins(traces)
    files = _arrange(traces)
    unopened = [series for series in found.unopened if runs is None or series.folder.run in runs]
    problems += _unopened(unopened, {file.run for file in files})
    return Discovery(files, sorted(filter(None, problems), key=lambda p: p.file))


def _without_attributes(folder: Folder) -> Folder:
    """macOS writes a file's attributes beside it, as ``._name``."""
    return replace(folder, names=[name for name in folder.names if not name.startswith("._")])


def _unopened(unopened: list[Series], runs: set[str]) -> Iterator[Diagnostic]:
    """For each run, and once for all other folders, of which a data set may have thousands."""
    places = defaultdict(list)
    for series in unopened:
        places[series.folder.run if series.folder.run in runs else None].append(series)
    for own in places.values():
        usual = [series for series in own if series.usual_for_traces]
        example = min(series.folder.relative + min(series.names) for series in usual or own)
        count = sum(len(series.names) for series in own)
        folders = number_of(len({series.folder.relative for series in own}), "folder")
        message = (
            "not opened, as a sample of the files named like it held no trace "
            f"({number_of(count, 'such file')} in {folders}). If one is a trace, put `trace` in "
            f"its name or set {sampling.OPEN_ALL_VARIABLE}=1"
        )
        severity: Severity = "warning" if usual else "info"
        yield Diagnostic(severity, UNOPENED, message, count, file=naming.displayable(example))


def _passed_over(file: Listed, verdict: Verdict) -> Diagnostic | None:
    """Report a file that is no trace as loudly as the user is likely to have expected one."""
    name, content = _name(file), verdict.content
    if content is Content.EXECUTION_TRACE:
        return _problem("info", "not_a_trace", verdict.reason, file)
    if content is Content.CUT_OFF_TRACE or naming.is_handler_name(name):
        return _problem("error", "unreadable", verdict.reason, file)
    if content is Content.OTHER_JSON:
        return _problem("info", "not_a_trace", verdict.reason, file)
    if naming.is_json_name(name):
        return _problem(_severity_by_name(name), "unreadable", verdict.reason, file)
    return None


def _packed(file: Listed, verdict: Verdict, has_traces: bool) -> Diagnostic:
    """Beside traces, an archive may be what they came in, or hold something else."""
    if not has_traces:
        return _problem("error", "archive", verdict.reason, file)
    severity: Severity = "warning" if "trace" in _name(file).lower() else "info"
    return _problem(severity, "archive", verdict.reason, file)


def _unreadable(item: Unlisted) -> Diagnostic | None:
    if isinstance(item.error, FileNotFoundError):  # Renamed or deleted since it was listed.
        return None
    if not item.is_directory and not naming.is_json_name(_name(item)):
        return None
    message = f"cannot be read: {reason(item.error)}"
    return _problem(_severity_by_name(_name(item)), "unreadable", message, item)


def _severity_by_name(name: str) -> Severity:
    return "error" if naming.suggests_trace(name) else "warning"


def _unexported_reports(files: list[Listed], traces: list[Listed]) -> Iterator[Diagnostic]:
    exported = {posixpath.splitext(trace.relative)[0] for trace in traces}
    for file in files:
        stem, suffix = posixpath.splitext(file.relative)
        if suffix in NSIGHT_REPORT_SUFFIXES and stem not in exported:
            yield _problem("error", "nsight_report", export_advice(file.url), file)


def _compressed_twins(traces: list[Listed]) -> Iterator[Diagnostic]:
    names = {trace.relative for trace in traces}
    for trace in traces:
        if f"{trace.relative}.gz" in names:
            message = "a .gz file of the same name is also read; if it is a copy, remove one"
            yield _problem("warning", "possible_copy", message, trace)


def _problem(severity: Severity, code: str, message: str, item: Listed | Unlisted) -> Diagnostic:
    return Diagnostic(severity, code, message, file=naming.displayable(item.relative))


def _name(item: Listed | Unlisted) -> str:
    return posixpath.basename(item.relative)


def _arrange(files: list[Listed]) -> list[TraceFile]:
    cycles: Counter[tuple[str, str]] = Counter()
    arranged = []
    for trace in sorted(map(_trace_file, files), key=_order):
        arranged.append(replace(trace, cycle=cycles[trace.run, trace.worker]))
        cycles[trace.run, trace.worker] += 1
    return arranged


def _trace_file(file: Listed) -> TraceFile:
    shown = naming.displayable(file.relative)
    run, name = posixpath.split(shown)
    worker, _ = naming.worker_and_timestamp(name)
    rank = naming.rank_hint(shown)
    return TraceFile(file.url, shown, run or ".", worker, 0, rank, file.size, file.identity)


def _order(trace: TraceFile) -> tuple[object, ...]:
    _, timestamp = naming.worker_and_timestamp(posixpath.basename(trace.file))
    run, worker = naming.natural_order(trace.run), naming.natural_order(trace.worker)
    return trace.run != ".", run, worker, timestamp, trace.file
