"""The rank that the others wait for."""

from collections.abc import Iterator

import numpy as np

from tb_kernel_plugin.columnar.arrays import Ints, groups, take
from tb_kernel_plugin.columnar.units import readable_time
from tb_kernel_plugin.engine import Selection, database
from tb_kernel_plugin.engine.store import file_values
from tb_kernel_plugin.findings.claims import Claim, Finding
from tb_kernel_plugin.findings.pricing import Pricing, Saves
from tb_kernel_plugin.findings.wording import clipped, sentences, spread
from tb_kernel_plugin.index.schema import IDLE
from tb_kernel_plugin.replay.changes import spans_of
from tb_kernel_plugin.replay.graph import Kind

_MOST_STRAGGLERS = 3
_LEAST_WAIT_NS = 20_000
_LEAST_WAIT_SHARE = 0.1

_METHOD = (
    "Each collective is matched across the ranks. It is shortest on the rank that came last, so "
    "the extra time on any other rank is a wait. The step is replayed with the late rank's work "
    "before each collective shortened by that wait."
)
_ADVICE = (
    "Look at what this rank does that the others do not: select it with the rank filter, or "
    "compare it with another. Usual causes are uneven batches, logging on one rank, garbage "
    "collection, a busy CPU and a throttled GPU."
)


def find_stragglers(pricing: Pricing) -> Iterator[Finding]:
    matches = pricing.model.matches
    least = np.maximum(_LEAST_WAIT_NS, _LEAST_WAIT_SHARE * pricing.events.duration[matches.kernel])
    waiting = np.flatnonzero((matches.wait >= least) & ~matches.is_pair)
    by_rank = [(rank, waiting[rows]) for rank, rows in groups(matches.last_rank[waiting])]
    by_rank.sort(key=lambda part: -matches.wait[part[1]].sum())
    for rank, rows in by_rank[:_MOST_STRAGGLERS]:
        if claim := pricing.accept(_on_time(pricing, rows), Saves.WAITING):
            yield _describe(pricing, rank, claim, matches.wait[rows].mean())


def _on_time(pricing: Pricing, waiting: Ints) -> Claim:
    """Takes the wait in these matches out of the work that made their last rank late."""
    model, matches, outcome = pricing.model, pricing.model.matches, pricing.replay.recorded
    kernels, spans = matches.kernel[waiting], model.graph.spans
    for_absent = spans_of(model, kernels, Kind.PEER)
    claims = [
        pricing.span_claim(np.full(len(kernels), -1), kernels, matches.wait[waiting]),
        Claim.of(for_absent, spans.event[for_absent], 0),
    ]
    came_last = matches.wait == 0
    last_kernel = dict(zip(matches.group[came_last], matches.kernel[came_last], strict=True))
    is_transfer = take(pricing.events.flags(matches.kernel), spans.event, False)
    is_transfer &= spans.kind == Kind.KERNEL
    for group, rows in groups(matches.group[waiting]):
        if (last := last_kernel.get(group)) is None or model.step_of[last] < 0:
            continue
        wall = float(outcome.walls[model.step_of[last]])
        path, times = outcome.leading_to(int(model.start_node[last]), wall)
        # At the collective before, the ranks were level.
        own = (np.cumsum(take(is_transfer, path, True)) == 0) | (path < 0)
        path, work = path[own & (path >= 0)], times[own & (path >= 0)].sum()
        kept = max(1 - matches.wait[waiting[rows]].mean() / max(work, 1), 0)
        claims.append(Claim.of(path, np.full(len(path), kernels[rows[0]]), 0, kept))
    return Claim.join(claims)


def _describe(pricing: Pricing, rank: int, claim: Claim, wait: float) -> Finding:
    events, rows = pricing.events, claim.culprits
    steps = sorted(set(events.step[rows].tolist()) - {-1})
    counted = {step.number for step in pricing.sample.counted}
    ranks = len(pricing.sample.ranks)
    when = f" in {len(steps)} of {len(counted)} steps" if steps else ""
    evidence = sentences(
        f"Of the {ranks} ranks loaded, rank {rank} came last{when}. The others waited "
        f"{readable_time(wait, rough=True)} on average in each collective that it held up.",
        _difference(pricing, rank, int(events.file[rows[0]]), steps),
        spread(pricing, claim),
    )
    title = f"The other ranks wait for rank {rank}"
    return Finding("straggler", claim, title, evidence, _METHOD, _ADVICE, rank=rank)


def _difference(pricing: Pricing, rank: int, waiter: int, steps: list[int]) -> str:
    """Where the straggler spent more time than one rank that waited for it."""
    store, other = pricing.sample.store, file_values(pricing.sample.entries[waiter])["rank"]
    pair = Selection(run=pricing.sample.files.run, rank=(rank, other), step=tuple(steps) or None)
    signed = f"CASE WHEN rank = {rank} THEN duration_ns ELSE -duration_ns END"
    found = database.fetch(f"""
        SELECT what, sum(extra), arg_max(owner_folded, (extra, owner_folded)), max(extra) FROM (
            SELECT 'in kernels' AS what, owner_folded, sum({signed}) AS extra
            FROM {store.kernels(pair, in_steps=True)} WHERE kind <> 'communication' GROUP BY ALL
            UNION ALL
            SELECT 'idle, waiting for its host', owner_folded, sum({signed})
            FROM {store.rows(IDLE, pair)}
            WHERE all_devices AND cause NOT IN ('queued', 'unknown') GROUP BY ALL)
        GROUP BY what HAVING sum(extra) > 0 ORDER BY 2 DESC, 1 LIMIT 1""")
    if not found:
        return ""
    what, extra, owner, there = found[0]
    extra, there = (readable_time(ns / max(len(steps), 1), rough=True) for ns in (extra, there))
    place = f"in {clipped(owner)}" if owner else "outside any range"
    return (
        f"In such a step it spends {extra} more than rank {other} {what}; "
        f"the largest difference, {there}, is {place}."
    )
