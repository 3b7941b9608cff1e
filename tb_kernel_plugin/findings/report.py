"""Findings as the rows and notes of a table."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tb_kernel_plugin.attribution.vocabulary import PATH_SEPARATOR, common_prefix, split_path
from tb_kernel_plugin.columnar.arrays import Flags, Ints, sorted_distinct, sums
from tb_kernel_plugin.engine import Selection, Store
from tb_kernel_plugin.engine.device_peaks import DevicePeaks
from tb_kernel_plugin.engine.result_cache import ResultCache
from tb_kernel_plugin.engine.row_keys import RowKey
from tb_kernel_plugin.engine.store import file_values
from tb_kernel_plugin.errors import Note
from tb_kernel_plugin.findings import DEFAULT_MAX_KERNELS, MIN_SHARE
from tb_kernel_plugin.findings.claims import Claim, Finding
from tb_kernel_plugin.findings.detect import detect
from tb_kernel_plugin.findings.notes import caveats, obstacle
from tb_kernel_plugin.findings.opening import Behind
from tb_kernel_plugin.findings.pricing import Pricing
from tb_kernel_plugin.findings.wording import sentences, time_per_step
from tb_kernel_plugin.replay.events import matching
from tb_kernel_plugin.replay.replay import replay_of
from tb_kernel_plugin.replay.runs import each_run, joined_notes, sample_of

Record = dict[str, Any]


class Row(NamedTuple):
    record: Record
    claim: Claim
    """Its spans are those of the replay of the run's sample."""
    behind: Behind


Report = tuple[list[Row], list[Note]]

_EXAMPLES = 5
_NEARLY_ALL = 0.9
_NARROW = 0.02
_DEFAULTS = {"min_share": MIN_SHARE, "max_kernels": DEFAULT_MAX_KERNELS}

_reports = ResultCache[Report](32)


def report(store: Store, selection: Selection, min_share: float, max_kernels: int) -> Report:
    def remembered(of_run: Selection) -> Report:
        key = _cache_key(store, of_run, min_share, max_kernels)
        return _reports.get(key, lambda: _report_run(store, of_run, min_share, max_kernels))

    reports = {run: remembered(own) for run, own in each_run(store, selection).items()}
    kept = (row for own, _ in reports.values() for row in own)
    rows = [row._replace(record=copy.deepcopy(row.record)) for row in kept]
    rows.sort(key=lambda row: -row.record["saving_ns"])
    return rows, joined_notes({run: notes for run, (_, notes) in reports.items()})


def _cache_key(store: Store, selection: Selection, min_share: float, max_kernels: int) -> str:
    """An index entry never changes, so only the peaks or the step time can change the answer."""
    peers = store.selected(Selection(run=selection.run))
    files = [(entry.directory, entry.summary.span_ns, file_values(entry)) for entry in peers]
    peaks = DevicePeaks.of(store, selection).devices
    return repr((files, peaks, store.step_time_ns, selection, min_share, max_kernels))


def _report_run(store: Store, selection: Selection, min_share: float, max_kernels: int) -> Report:
    sample, notes = sample_of(store, selection, max_kernels, obstacle)
    if not sample:
        return [], notes
    replay = replay_of(sample)
    if not len(replay.model.events.kernels):
        return [], [*notes, Note("no_work", "No device event ran in the selected steps.")]
    pricing = Pricing(sample, replay, min_share)
    passes, rows = matching(sample, pricing.events, selection), []
    question = _question(store, selection, min_share, max_kernels)
    for finding in detect(pricing):
        if claim := _narrowed(pricing, finding.claim, passes):
            events = finding.claim.culprits if finding.events is None else finding.events
            events = sorted_distinct(events[passes[events]])
            behind = Behind.of(pricing, finding.type, events)
            key = RowKey("findings", behind.digest, question)
            rows.append(
                Row(_record(pricing, replace(finding, claim=claim), events, key), claim, behind)
            )
    if not rows:
        text = f"Nothing found that would save {min_share * 100:g}% of the step."
        notes.append(Note("nothing_found", text))
    return rows, [*notes, *caveats(pricing)]


def _question(store: Store, selection: Selection, min_share: float, max_kernels: int) -> Record:
    """What a key must hold for the same findings to be found again. Defaults are left out."""
    settings = {"min_share": min_share, "max_kernels": max_kernels, "step_time": store.step_time_ns}
    changed = {name: value for name, value in settings.items() if value != _DEFAULTS.get(name)}
    return selection.without("run").short_arguments() | changed


def _narrowed(pricing: Pricing, claim: Claim, passes: Flags) -> Claim | None:
    """What is left of a finding if only the events that pass the filters are mended."""
    if passes[claim.blamed].all():
        return claim
    part = claim[passes[claim.blamed]]
    saving = min(pricing.alone(part), claim.total) if part.total else 0
    return part.worth(saving) if saving >= pricing.threshold else None


def _record(pricing: Pricing, finding: Finding, events: Ints, key: RowKey) -> Record:
    claim = finding.claim
    low, high = (claim.total * end for end in claim.ends)
    likeliest = f"The likeliest saving is {time_per_step(pricing, claim.total)}."
    phases = pricing.split(claim[claim.amounts > 0], lambda event: event.phase)
    phase, in_phase = phases[0]
    sources = filter(None, pricing.ranked(claim, lambda event: event.source))
    run = pricing.sample.entries[0].trace.run
    return {
        "run": run,
        "type": finding.type,
        "title": finding.title,
        "owner": _place(pricing, claim),
        "phase": phase if in_phase.total >= _NEARLY_ALL * claim.total else "",
        "source": next(sources, "") if finding.source is None else finding.source,
        "saving_ns": int(pricing.per_step(low) + 1e-3),
        "share": float(low / pricing.wall),
        "count": pricing.per_step(len(events)),
        "rank": finding.rank,
        "evidence": sentences(finding.evidence, likeliest if high - low > _NARROW * high else ""),
        "method": finding.method,
        "advice": finding.advice,
        "view": finding.view,
        "selection": {"run": [run], "row": [str(key)]},
        **_examples(pricing, claim),
        "saving_high_ns": int(pricing.per_step(high) + 1e-3),
        "event_count": len(events),
        "event_ns": int(pricing.events.duration[events].sum()),
        "steps": pricing.sample.count,
    }


def _place(pricing: Pricing, claim: Claim) -> str:
    """The range that holds a claim, under its recorded name if it has just one."""
    owners = pricing.ranked(claim, lambda event: event.owner)
    folded = pricing.ranked(claim, lambda event: event.folded)
    if len(owners) == 1:
        return owners[0]
    if len(folded) == 1:
        return folded[0]
    path, recorded = (common_prefix(map(split_path, paths)) for paths in (folded, owners))
    return PATH_SEPARATOR.join(recorded if len(recorded) == len(path) else path)


def _examples(pricing: Pricing, claim: Claim) -> Record:
    events = pricing.events
    cost = sums(claim.blamed, claim.amounts, len(events))
    ranked = np.argsort(-cost, kind="stable")[: np.count_nonzero(cost)]
    file = events.file[ranked[0]]
    ids = dict.fromkeys(events.id[ranked[events.file[ranked] == file]].tolist())
    return {"file": pricing.sample.entries[file].trace.file, "event_ids": list(ids)[:_EXAMPLES]}
