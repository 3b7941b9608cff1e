"""Collectives, sends and receives, matched across ranks.

One ends on all its ranks together, so it is shortest on the rank that came last. That length is its
transfer, and the rest on each other rank is a wait. This needs no clock that the ranks share.
"""

from dataclasses import dataclass

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Ints, factorize, groups
from tb_kernel_plugin.columnar.intervals import NEVER
from tb_kernel_plugin.engine import Selection, database
from tb_kernel_plugin.engine.sql import literal, one_of, recorded
from tb_kernel_plugin.replay.events import Events
from tb_kernel_plugin.replay.graph import GraphBuilder, Kind
from tb_kernel_plugin.replay.sample import SampledSteps
from tb_kernel_plugin.replay.streams import PROMPT_NS, Streams

POINT_TO_POINT = r"(?i)sendrecv|(^|[^a-z])(send|recv)([^a-z]|$)"
_AMONG_ALL = r"^(dispatch|combine)$|all_?(to_?all|gather|reduce)"
"""Collectives, even where their kernels are named for sends and receives."""
_ONE_SIDED = r"(?i)broadcast|^(signal|transfer)$|(^|[^a-z])(reduce|gather|scatter)(_[^s]|[^a-z_]|$)"
"""In these a rank can finish without the others."""


@dataclass
class Matches:
    """The sample's kernels that were matched with those of other ranks, sampled or not."""

    kernel: Ints
    group: Ints
    """The same for the kernels of one collective."""
    wait: Ints
    last_rank: Ints
    is_pair: Flags
    """A send or a receive."""


def match_collectives(sample: SampledSteps, events: Events) -> Matches:
    peers = Selection(run=sample.files.run)
    entries = sample.store.selected(peers)
    ranks = sample.ranks
    none = np.empty(0, np.int64)
    if len(ranks) < 2 or not events.test(events.kernels, lambda k: k.kind == "communication").any():
        return Matches(none, none, none, none, np.empty(0, bool))
    found = database.fetch_arrays(_query(sample, peers, ranks))
    file, rank, duration, end, group = (
        np.asarray(found[name], np.int64)
        for name in ("file_index", "rank", "duration", "end", "group")
    )
    is_pair = np.asarray(found["is_pair"], bool)
    clocks = np.array([entry.summary.began_ns for entry in entries])
    group = _pair_by_time(group, is_pair & _is_alone(group), end + clocks[file], rank)

    by_duration = np.lexsort((-rank, -duration))
    shortest = np.zeros(group.max(initial=-1) + 1, np.int64)
    shortest[group[by_duration]] = by_duration
    last = shortest[group]
    wait = duration - duration[last]
    # Two clocks differ by a constant. A pair that ends otherwise is not one collective.
    drift = end - end[last]
    both_ways = np.where(file < file[last], drift, -drift)
    pairs, _ = factorize(np.minimum(file, file[last]), np.maximum(file, file[last]))
    for _, rows in groups(pairs):
        drift[rows] = both_ways[rows] - int(np.median(both_ways[rows]))
    kept = np.abs(drift) < np.maximum(np.maximum(wait, duration[last]), PROMPT_NS)
    kept[kept] = ~_is_alone(group[kept])

    place = {entry.trace.file: index for index, entry in enumerate(sample.entries)}
    in_sample = np.array([place.get(entry.trace.file, -1) for entry in entries])[file]
    kernel = events.rows_of(in_sample, np.where(in_sample >= 0, found["id"], -1))
    kept &= kernel >= 0
    return Matches(kernel[kept], group[kept], wait[kept], rank[last][kept], is_pair[kept])


def _is_alone(group: Ints) -> Flags:
    return np.bincount(group)[group] == 1


def _pair_by_time(group: Ints, unmatched: Flags, end: Ints, rank: Ints) -> Ints:
    """A send and a receive that name no partner are a pair if they end together."""
    rows = np.flatnonzero(unmatched)
    rows = rows[np.argsort(end[rows], kind="stable")]
    together = (np.diff(end[rows]) <= 2 * PROMPT_NS) & (np.diff(rank[rows]) != 0)
    group = group.copy()
    for position in np.flatnonzero(together).tolist():
        group[rows[position + 1]] = group[rows[position]]
    return group


def _query(sample: SampledSteps, peers: Selection, ranks: list[int]) -> str:
    def argument(key: str) -> str:
        return recorded("kernel_arguments", key)

    only_other = f"({sum(ranks)} - rank)::VARCHAR" if len(ranks) == 2 else "'? ' || rank"
    return f"""
        WITH kernels AS (
            SELECT *, coalesce(nullif(collective, ''), short_name) AS call,
                regexp_matches(concat(call, ' ', short_name), {literal(POINT_TO_POINT)})
                    AND NOT regexp_matches(call, {literal(_AMONG_ALL)}) AS is_pair,
                {argument("Process Group Ranks")} AS members, {argument("Seq")} AS sequence
            FROM {sample.store.kernels(peers, in_steps=True)}
            WHERE kind = 'communication' AND rank IS NOT NULL AND duration_ns IS NOT NULL
                AND {one_of("step", {step.number for step in sample.steps})}),
        placed AS (
            SELECT *, CASE
                WHEN call = 'send'
                    THEN concat(rank, ' to ', coalesce({argument("Dst Rank")}, {only_other}))
                WHEN call = 'recv'
                    THEN concat(coalesce({argument("Src Rank")}, {only_other}), ' to ', rank)
                WHEN is_pair THEN {"'either way'" if len(ranks) == 2 else "rank::VARCHAR"}
                WHEN sequence IS NULL THEN concat(members, call, owner_folded)
                ELSE concat(members, call, {argument("Process Group Name")}, ' ', sequence)
                END AS place
            FROM kernels WHERE is_pair OR NOT regexp_matches(call, {literal(_ONE_SIDED)})),
        numbered AS (
            SELECT *, row_number() OVER (alike ORDER BY id) AS position,
                count(*) OVER alike AS total
            FROM placed WINDOW alike AS (PARTITION BY file_index, step, place))
        SELECT file_index, id, rank, is_pair, duration_ns AS duration,
            start_ns + duration_ns AS "end",
            dense_rank() OVER (ORDER BY cycle, step, place, position, total) AS "group"
        FROM numbered ORDER BY file_index, id"""


def link_kernels(builder: GraphBuilder, streams: Streams, matches: Matches) -> None:
    """From each kernel's start to its end; for a collective, by way of all its ranks' starts."""
    events, members = streams.events, matches.kernel
    plain = events.kernels[~events.flags(members)[events.kernels]]
    edges = builder.add_edges(streams.start_node[plain], streams.end_node[plain])
    builder.add_spans(edges, Kind.KERNEL, plain, events.duration[plain])

    group, examples = factorize(matches.group)
    for_absent = np.full(len(examples), NEVER)
    np.minimum.at(for_absent, group, matches.wait)
    all_here = events.start[members] + matches.wait - for_absent[group]
    meeting = builder.add_nodes(all_here[examples])[group]
    clock = all_here[examples][group] - all_here
    transfer_start = builder.add_nodes(events.start[members] + matches.wait)

    builder.add_edges(streams.start_node[members], transfer_start)
    builder.add_edges(streams.start_node[members], meeting, clock=clock)
    edges = builder.add_edges(meeting, transfer_start, clock=-clock)
    builder.add_spans(edges, Kind.WAIT, members, 0)
    builder.add_spans(edges, Kind.PEER, members, for_absent[group])
    edges = builder.add_edges(transfer_start, streams.end_node[members])
    builder.add_spans(edges, Kind.KERNEL, members, events.duration[members] - matches.wait)

    nodes = np.stack([streams.start_node, np.full(len(events), -1), streams.end_node], axis=1)
    nodes[members, 1] = transfer_start
    for stream in streams.all:
        lane = nodes[stream.kernels].ravel()
        builder.add_lane(lane[lane >= 0])
