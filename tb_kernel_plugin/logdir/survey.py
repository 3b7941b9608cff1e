"""Open the files of a logdir's folders, all of them or a sample, and judge each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tb_kernel_plugin.logdir import naming, sampling
from tb_kernel_plugin.logdir.listing import Folder, Listed, Unlisted
from tb_kernel_plugin.logdir.recognition import Content, Verdict, recognise
from tb_kernel_plugin.logdir.sampling import Series

_REMOTE_REQUESTS = 16

Judged = tuple[Listed, Verdict]
_Choice = Iterable[tuple[Folder, list[str]]]


@dataclass(frozen=True)
class Survey:
    judged: list[Judged]
    unread: list[Unlisted]
    unopened: list[Series]
    """What is left of each series whose sample held no trace."""


def survey(folders: list[Folder], *, is_remote: bool, open_all: bool) -> Survey:
    found = Survey([], [], [])
    if open_all:
        _open(found, [(folder, folder.names) for folder in folders], is_remote)
        return found
    plan = sampling.plan(folders)
    _open(found, [*plan.opened, *((one.folder, names) for one, names in plan.sampled)], is_remote)
    hits = (Content.TRACE, Content.CUT_OFF_TRACE)
    traces = {file.relative for file, verdict in found.judged if verdict.content in hits}
    runs = {trace[: trace.rfind("/") + 1] for trace in traces}
    with_traces = []
    beside_traces: dict[str, list[Series]] = defaultdict(list)
    for series, samples in plan.sampled:
        taken = set(samples)
        rest = [name for name in series.names if name not in taken]
        if any(series.folder.relative + name in traces for name in samples):
            with_traces.append((series.folder, rest))
        elif rest:
            relative = series.folder.relative
            left = beside_traces[relative] if relative in runs else found.unopened
            left.append(Series(series.folder, rest, series.usual_for_traces))
    # Each run has an allowance of its own, so that other folders do not decide what it holds.
    for short, long in map(sampling.split_off_shortest, beside_traces.values()):
        with_traces += [(series.folder, series.names) for series in short]
        found.unopened.extend(long)
    _open(found, with_traces, is_remote)
    return found


def _open(found: Survey, choice: _Choice, is_remote: bool) -> None:
    examined = [folder.examine(name) for folder, names in choice for name in names]
    files = [item for item in examined if isinstance(item, Listed)]
    found.unread.extend(item for item in examined if isinstance(item, Unlisted))
    for file, verdict in zip(files, _recognise_all(files, is_remote), strict=True):
        if isinstance(verdict, Unlisted):
            found.unread.append(verdict)
        else:
            found.judged.append((file, verdict))


def _recognise_all(files: list[Listed], is_remote: bool) -> list[Verdict | Unlisted]:
    if not is_remote:
        return [_recognise_one(file) for file in files]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_REMOTE_REQUESTS) as pool:
        return list(pool.map(_recognise_one, files))


def _recognise_one(file: Listed) -> Verdict | Unlisted:
    try:
        return recognise(file, thorough=naming.suggests_trace(file.relative.rpartition("/")[2]))
    except OSError as error:
        return Unlisted(file.relative, error)
