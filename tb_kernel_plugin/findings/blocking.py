"""Host syncs and allocations that leave the device idle."""

from collections.abc import Iterator

import numpy as np

from tb_kernel_plugin.columnar.arrays import Ints, find_last, groups, take
from tb_kernel_plugin.columnar.labels import combine
from tb_kernel_plugin.findings.claims import Claim, Finding
from tb_kernel_plugin.findings.pricing import Pricing, Saves
from tb_kernel_plugin.findings.wording import (
    how_often,
    in_operator,
    listed,
    sentences,
    spread,
    time_per_step,
)
from tb_kernel_plugin.replay.blocking import is_pageable
from tb_kernel_plugin.replay.changes import spans_of
from tb_kernel_plugin.replay.events import EventTraits
from tb_kernel_plugin.replay.graph import Kind

_METHOD = (
    "The step is replayed without these calls, so that the host runs ahead of the GPU there. A "
    "long copy from or to pageable memory is assumed to overlap other work once the memory is "
    "pinned."
)
_PIN = "Copy from pinned memory (pin_memory=True) with non_blocking=True"
_FAULTS = {
    "allocation": (
        "Allocation calls leave the GPU idle",
        "Let the caching allocator keep its memory: remove empty_cache(), reuse buffers and keep "
        "shapes fixed. Near the memory limit, try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        " If it stops after a few steps, it is warm-up: profile later steps.",
    ),
    "scalar": (
        "Reading a value (.item()) drains the GPU",
        "Keep the value on the device: accumulate it there and read it every N steps, or replace "
        "the branch on it by torch.where. bool(), float() and print() of a tensor do the same.",
    ),
    "upload": (
        "A blocking copy to the device drains the GPU",
        f"{_PIN}, and create constants on the device, once.",
    ),
    "download": (
        "A blocking copy to the host drains the GPU",
        "Copy into a pinned tensor with non_blocking=True and read it a step later, or less often.",
    ),
    "copy": (
        "A blocking copy drains the GPU",
        "Copy with non_blocking=True, and pin the tensor that is on the host, if either is.",
    ),
    "operator": (
        "{op} synchronises and drains the GPU",
        "The host needs a result from the device, often an output's size. Use a form with a fixed "
        "shape, such as a mask with torch.where. torch.cuda.set_sync_debug_mode shows the line.",
    ),
    "explicit": (
        "An explicit synchronize drains the GPU",
        "Remove it. Order streams with wait_stream or events, and time with CUDA events.",
    ),
}
_SCALAR_READS = ("aten::_local_scalar_dense", "aten::item", "aten::is_nonzero")
_COPIES = ("aten::copy_", "aten::to", "aten::_to_copy", "")
_CALLS_IN_A_COPY = 4
_LONG_COPY_NS = 20_000


def find_blocking_calls(pricing: Pricing) -> Iterator[Finding]:
    calls = holding_calls(pricing)
    copies = _copies_of(pricing, calls)
    claim = _without(pricing, calls) + _pageable_copies(pricing, calls, copies)

    def place(call: EventTraits, copied: EventTraits) -> tuple[str, str, str]:
        fault = _fault(call, copied.direction)
        return fault, call.source, call.op if fault == "operator" else ""

    labels = pricing.events.labels
    copied = labels.at(copies[np.searchsorted(calls, claim.blamed)])
    places = combine(place, labels.at(claim.blamed), copied).distinct()
    left: list[tuple[str, Claim]] = []
    for code, rows in groups(places.codes):
        fault = places.values[code][0]
        parts = list(pricing.accept_by_range(claim[rows], Saves.IDLE_TIME))
        yield from (_describe(pricing, [fault], part) for part in parts)
        if not parts and fault != "allocation":
            left.append((fault, claim[rows]))
    # Without one sync, the next may drain the device all the same.
    if len(left) > 1:
        faults, claims = zip(*sorted(left, key=lambda part: -part[1].total), strict=True)
        if together := pricing.accept(Claim.join(claims), Saves.IDLE_TIME):
            yield _describe(pricing, list(dict.fromkeys(faults)), together)


def holding_calls(pricing: Pricing) -> Ints:
    """Syncs, blocking copies and allocations, but for the synchronize that ends a capture."""
    model, events = pricing.model, pricing.events
    allocations = events.having(events.calls, lambda call: call.kind in ("alloc", "free"))
    on_launching_threads = allocations[np.isin(allocations, model.graph.spans.event, kind="table")]
    calls = np.union1d(model.blocking.calls, on_launching_threads)

    last_launch = np.full(len(events.offsets), -1)
    np.maximum.at(last_launch, events.file[events.kernels], events.launch_start(events.kernels))
    last_files = [step.file for step in pricing.sample.steps if step.is_last]
    ends_capture = events.test(calls, lambda call: call.kind == "sync" and not call.op)
    ends_capture &= np.isin(events.file[calls], last_files)
    return calls[~(ends_capture & (events.start[calls] > last_launch[events.file[calls]]))]


def made_copies(pricing: Pricing, calls: Ints) -> Ints:
    """The copy that each call made, or -1."""
    events = pricing.events
    copies = events.having(events.kernels, lambda event: event.kind == "memcpy")
    return take(copies, find_last(pricing.model.launch[copies], calls))


def _copies_of(pricing: Pricing, calls: Ints) -> Ints:
    """A blocking copy may be a copy call and then a synchronize, which is named after that copy."""
    events = pricing.events
    copies = events.having(events.kernels, lambda event: event.kind == "memcpy")
    copies = copies[np.argsort(events.key(copies))]
    before = take(copies, np.searchsorted(events.key(copies), events.key(calls)) - 1)
    near = (before >= 0) & (events.key(calls) - events.key(before) <= _CALLS_IN_A_COPY)
    own = made_copies(pricing, calls)
    return np.where(own >= 0, own, np.where(near, before, -1))


def _without(pricing: Pricing, calls: Ints) -> Claim:
    """The calls' waits and their own time, and that of operators which exist only to make one."""
    model, events, spans = pricing.model, pricing.events, pricing.model.graph.spans
    call_of = np.full(len(events), -1)
    around, reading = calls, calls
    while len(around):
        call_of[around] = reading
        around = events.parent_row[around]
        reads = events.test(around, lambda event: event.name in _SCALAR_READS)
        around, reading = around[reads], reading[reads]
    own = spans_of(model, np.flatnonzero(call_of >= 0), Kind.HOST, Kind.WAIT)
    claim = pricing.span_claim(own, call_of[spans.event[own]], spans.length[own])
    waiting = np.isin(model.blocking.calls, calls)
    held = model.blocking.calls[waiting]
    return claim + pricing.span_claim(np.full(len(held), -1), held, model.blocking.waited[waiting])


def _pageable_copies(pricing: Pricing, calls: Ints, copies: Ints) -> Claim:
    """They go through a staging buffer at a fraction of the link's rate, and overlap nothing."""
    events, spans = pricing.events, pricing.model.graph.spans
    slow = events.having(copies[take(events.duration, copies) >= _LONG_COPY_NS], is_pageable)
    own = spans_of(pricing.model, slow, Kind.KERNEL, Kind.LAUNCH)
    return pricing.span_claim(own, calls[find_last(copies, spans.event[own])], spans.length[own])


def _fault(call: EventTraits, direction: str) -> str:
    if call.kind in ("alloc", "free"):
        return "allocation"
    if call.op in _SCALAR_READS:
        return "scalar"
    if call.kind == "sync" and not call.op:
        return "explicit"
    if call.op not in _COPIES:
        return "operator"
    return {"HtoD": "upload", "DtoH": "download"}.get(direction, "copy")


def _describe(pricing: Pricing, faults: list[str], claim: Claim) -> Finding:
    """Named after the first of its faults."""
    events, calls = pricing.events, claim.culprits
    title, advice = _FAULTS[faults[0]][0], sentences(*(_FAULTS[fault][1] for fault in faults))
    if len(faults) > 1:
        title += ", with other syncs that must go too"
    labels = [events.labels.values[code] for code in np.unique(events.labels.codes[calls])]
    copies = _copies_of(pricing, calls)
    copies = np.unique(copies[copies >= 0])
    copying = events.duration[events.having(copies, is_pageable)].sum()
    copied = sorted({events.labels[row].name for row in copies.tolist()})
    evidence = sentences(
        f"{how_often(pricing, calls, 'call')} held the host for "
        f"{time_per_step(pricing, events.duration[calls].sum())}.",
        f"Copying from or to pageable memory took {time_per_step(pricing, copying)}."
        if copying > 0
        else "",
        f"Calls: {listed(sorted({in_operator(call.name, call.op) for call in labels}))}.",
        f"Copies: {listed(copied)}." if copied else "",
        spread(pricing, claim),
    )
    return Finding(
        type="allocation" if faults == ["allocation"] else "host_sync",
        claim=claim,
        title=title.format(op=labels[0].op),
        evidence=evidence,
        method=_METHOD,
        advice=advice,
        view="events",
    )
