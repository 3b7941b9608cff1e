"""Communication that no computation hides."""

from collections.abc import Iterator

import numpy as np

from tb_kernel_plugin.columnar.arrays import Ints
from tb_kernel_plugin.columnar.intervals import covered_until, merge_intervals
from tb_kernel_plugin.findings.claims import Finding
from tb_kernel_plugin.findings.pricing import Pricing, Saves
from tb_kernel_plugin.findings.wording import (
    clipped,
    how_often,
    largest,
    sentences,
    spread,
    time_per_step,
)
from tb_kernel_plugin.replay.changes import spans_of
from tb_kernel_plugin.replay.graph import Kind

_METHOD = (
    "The step is replayed as if these transfers took no time. Time spent waiting for other ranks "
    "is kept, if their traces are loaded."
)
_ADVICE = (
    "Overlap it with computation: start it earlier and wait for it later (async_op=True, "
    "prefetching, smaller DDP buckets). Or send less: a narrower type, or no_sync() while "
    "accumulating gradients."
)
_ONE_RANK = "A collective's time includes waiting for other ranks: load theirs to tell it apart."


def find_exposed_communication(pricing: Pricing) -> Iterator[Finding]:
    events = pricing.events
    rows = events.having(events.kernels, lambda event: event.kind == "communication")
    spans = spans_of(pricing.model, rows[pricing.model.launch[rows] >= 0], Kind.KERNEL)
    blamed, transfers = (getattr(pricing.model.graph.spans, n)[spans] for n in ("event", "length"))
    computing = events.having(events.kernels, lambda event: event.kind == "compute")
    busy = merge_intervals(events.start[computing], events.end[computing])
    hidden = covered_until(*busy, events.end[rows]) - covered_until(*busy, events.start[rows])
    exposed = events.duration.copy()
    exposed[rows] -= hidden
    proposed = pricing.span_claim(spans, blamed, np.minimum(exposed[blamed], transfers))
    for claim in pricing.accept_by_range(proposed, Saves.COMMUNICATION):
        kernels = claim.culprits
        names = pricing.ranked(claim, lambda event: event.short_name)
        evidence = sentences(
            f"{how_often(pricing, kernels, 'collective')} ran for "
            f"{time_per_step(pricing, events.duration[kernels].sum())}, of which "
            f"{time_per_step(pricing, exposed[kernels].sum())} with no compute. "
            "Saving by kernel: "
            f"{largest(pricing, claim, lambda event: event.short_name, 2)}.",
            _too_long_to_hide(pricing, kernels, computing),
            spread(pricing, claim),
            _ONE_RANK if len(pricing.sample.ranks) < 2 else "",
        )
        title = f"{clipped(names[0])} is not hidden by computation"
        yield Finding("exposed_communication", claim, title, evidence, _METHOD, _ADVICE)


def _too_long_to_hide(pricing: Pricing, collectives: Ints, computing: Ints) -> str:
    durations = pricing.events.duration
    compute = durations[computing[pricing.counted[computing]]].sum()
    if durations[collectives].sum() <= compute:
        return ""
    return f"Compute takes only {time_per_step(pricing, compute)}, too little to hide it all."
