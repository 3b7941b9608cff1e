"""Idle time in which the host was loading data, or busy with something else."""

from collections.abc import Callable, Iterator

import numpy as np

from tb_kernel_plugin.attribution.vocabulary import SERVER_PAUSE_NS, SERVER_PAUSES
from tb_kernel_plugin.columnar.arrays import Ints, sums
from tb_kernel_plugin.columnar.labels import combine, lookup
from tb_kernel_plugin.findings.claims import Claim, Finding
from tb_kernel_plugin.findings.pricing import Pricing, Saves
from tb_kernel_plugin.findings.wording import clipped, sentences, spread, time_per_step, with_times
from tb_kernel_plugin.replay.changes import LONG_PAUSE_NS, loads_data
from tb_kernel_plugin.replay.events import EventTraits
from tb_kernel_plugin.replay.graph import Kind

_LEAST_SHARE = 0.05
"""Higher than for other faults, since every program does some work between launches."""
_HOST_BOUND_SHARE = 0.5
_CALLS = {
    **dict.fromkeys(("launch", "graph_launch", "memset"), "launch"),
    **dict.fromkeys(("alloc", "free"), "allocation"),
    "memcpy": "copy",
    "sync": "sync",
}

_DATA_ADVICE = (
    "Load in the background: raise num_workers and prefetch_factor, and set persistent_workers "
    "and pin_memory. If the workers cannot keep up, make decoding cheaper."
)
_WARM_UP_ADVICE = (
    "A kernel is loaded or compiled at its first launch. Run the work a few times before "
    "profiling. If it goes on, changing shapes are selecting new kernels."
)
_HOST_ADVICE = (
    "Make this host work cheaper, move it to another thread, or do it after launching work that "
    "hides it."
)
_RECORD_STACKS = "with_stack=True shows the Python functions."


def find_data_loading(pricing: Pricing) -> Iterator[Finding]:
    host, inside = _host_spans(pricing), pricing.model.graph.spans.event
    claim = _idle_during(pricing, host[pricing.events.test(inside[host], loads_data)])
    for part in pricing.accept_by_range(claim, Saves.IDLE_TIME):
        title = "The GPU waits for the next batch"
        yield _finding(pricing, "data_loading", part, title, "in the data phase", _DATA_ADVICE)


def find_slow_launches(pricing: Pricing) -> Iterator[Finding]:
    """Launch calls that load or compile their kernel."""
    host, inside = _host_spans(pricing), pricing.model.graph.spans.event
    host = host[pricing.current.lengths[host] >= LONG_PAUSE_NS]  # Seldom any, and quick to tell.
    is_launch = pricing.events.test(inside[host], lambda e: e.kind in ("launch", "graph_launch"))
    slow = _idle_during(pricing, host[is_launch])
    if len(slow.spans):
        slow = slow[pricing.starving.during[slow.spans] > LONG_PAUSE_NS]
    if loading := pricing.accept(slow, Saves.IDLE_TIME, _LEAST_SHARE * pricing.wall):
        title = "Warm-up: single launch calls take milliseconds"
        yield _finding(pricing, "host_work", loading, title, "in such a call", _WARM_UP_ADVICE)


def find_host_work(pricing: Pricing) -> Iterator[Finding]:
    """Long pauses; or any, in a step that is mostly pauses which nothing else explains."""
    events, least = pricing.events, _LEAST_SHARE * pricing.wall
    inside = pricing.model.graph.spans.event
    host, starving = _host_spans(pricing), pricing.starving
    claim = _idle_during(pricing, host[starving.during[host] > 0])
    if pricing.lacks_events:
        claim = claim[events.test(inside[claim.spans], lambda e: e.op or e.table == "call")]
    summaries = [entry.summary for entry in pricing.sample.entries]
    if any(found.code == SERVER_PAUSES for one in summaries for found in one.diagnostics):
        claim = claim[starving.gap[claim.spans] <= SERVER_PAUSE_NS]  # A wait for requests.
    has_stacks = all(summary.has_stacks for summary in summaries)
    advice = sentences(_HOST_ADVICE, "" if has_stacks else _RECORD_STACKS)
    if min(claim.total, pricing.idle_left) < _HOST_BOUND_SHARE * pricing.wall:
        claim = claim[starving.gap[claim.spans] > LONG_PAUSE_NS]
    for part in pricing.accept_by_range(claim, Saves.HOST_WORK, least):
        activity, _ = _ranked(pricing, part, _activity)[0]
        title = f"The GPU waits while the host is in {clipped(activity)}"
        where = "in this range while the GPU had nothing queued"
        yield _finding(pricing, "host_work", part, title, where, advice)


def _host_spans(pricing: Pricing) -> Ints:
    host = pricing.model.graph.spans_by_kind[Kind.HOST]
    return host[pricing.model.host_time.near[host] >= 0]


def _idle_during(pricing: Pricing, host: Ints) -> Claim:
    """Takes these spans away, weighted by how long the device was idle meanwhile."""
    idle = pricing.starving.during[host] if len(host) else np.empty(0)
    return pricing.span_claim(host, pricing.model.host_time.near[host], idle)


def _ranked(
    pricing: Pricing, claim: Claim, key: Callable[[EventTraits], str]
) -> list[tuple[str, float]]:
    """A claim's amount by ``key``, largest first. Sources are those of the Python that ran."""
    host_time, spans = pricing.model.host_time, pricing.model.graph.spans
    pieces = host_time.cut(claim.spans)
    time = pieces.duration * (pieces.stall < 0)
    amounts = claim.amounts[pieces.row] * time / np.maximum(sums(pieces.row, time), 1)[pieces.row]
    names = combine(
        lambda event, source: key(event._replace(source=source or event.source)),
        pricing.events.labels.at(spans.event[claim.spans[pieces.row]]),
        lookup(host_time.sources, pieces.function, ""),
    ).distinct()
    totals = zip(names.values, sums(names.codes, amounts).tolist(), strict=False)
    return sorted((part for part in totals if part[1] > 0), key=lambda part: -part[1])


def _activity(event: EventTraits) -> str:
    cause = _CALLS.get(event.kind)
    if not cause:
        return event.op or (
            f"Python at {event.source}" if event.source else "code outside operators"
        )
    return f"{cause} calls of {event.op}" if event.op else f"{cause} calls"


def _finding(
    pricing: Pricing, kind: str, claim: Claim, title: str, where: str, advice: str
) -> Finding:
    sources = _ranked(pricing, claim, lambda event: event.source)
    is_spread = len(pricing.ranked(claim, lambda event: event.folded)) > 1
    by_line = [(source or "unknown", time) for source, time in sources]
    evidence = sentences(
        f"The GPU waits for {time_per_step(pricing, claim.total)} per step while the host is "
        f"in: {with_times(pricing, _ranked(pricing, claim, _activity))}.",
        spread(pricing, claim) if is_spread else "",
        f"Saving by line: {with_times(pricing, by_line)}." if len(by_line) > 1 else "",
    )
    method = f"The step is replayed without the time that the host spent {where}."
    source = next((source for source, _ in sources if source), "")
    return Finding(kind, claim, title, evidence, method, advice, view="events", source=source)
