"""The work of both sides, grouped under names that are the same on each.

A compiled graph is named by a hash that differs between ranks and runs, and a kernel's short
name has a tag only in the files where another kernel would share it.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from tb_kernel_plugin.analysis.compare.change import Pair, Tally
from tb_kernel_plugin.analysis.compare.metric import TimeMetric
from tb_kernel_plugin.analysis.compare.sides import SIDE_NAMES, Side
from tb_kernel_plugin.attribution.vocabulary import (
    PATH_SEPARATOR,
    RECORDED_GRAPH_PREFIX,
    STABLE_GRAPH_PREFIX,
)
from tb_kernel_plugin.engine import database
from tb_kernel_plugin.engine.sql import literal, prefix
from tb_kernel_plugin.errors import TraceError
from tb_kernel_plugin.index.schema import PART_SEPARATOR

Key = tuple[Any, ...]

_GRAPH = re.compile(f"{RECORDED_GRAPH_PREFIX}.*?##")
_NESTED_IN_ITSELF = re.compile(
    f"({STABLE_GRAPH_PREFIX} [0-9]+)(?:(?:{PATH_SEPARATOR}|{PART_SEPARATOR})\\1(?![0-9]))+"
)


def pair_rows(
    metric: TimeMetric, before: Side, after: Side, columns: Sequence[str]
) -> dict[Key, Pair]:
    """The time for each combination of values of these stored columns."""
    short = _short_names(before, after) if "short_name" in columns else {}
    # The full name stands in for the short one until both sides agree on that.
    stored = ["name" if column == "short_name" else column for column in columns]
    names = prefix(f"key{i}" for i in range(len(columns)))
    fields = f"{names} file, step, duration, idle, count"
    pairs: dict[Key, Pair] = defaultdict(Pair)
    for side_name, side in zip(SIDE_NAMES, (before, after), strict=True):
        graphs = GraphNames(side)
        # A sum is a HUGEINT, and those reach Python slowly.
        for *values, file, steps, durations, idle, count in database.fetch(f"""
            SELECT {names} file, list(step), list(duration::BIGINT), sum(idle), sum(count) FROM (
                SELECT {names} file, step, coalesce(sum(duration), 0), sum(idle), sum(count)
                FROM ({metric.amounts(side, stored)}) AS amounts({fields}) GROUP BY ALL
            ) AS per_step({fields}) GROUP BY ALL"""):
            key = tuple(
                graphs.rename(file, short.get(value, value) if column == "short_name" else value)
                for column, value in zip(columns, values, strict=True)
            )
            by_step = {(file, step): ns for step, ns in zip(steps, durations, strict=True)}
            getattr(pairs[key], side_name).update(Tally(count, Counter(by_step), idle))
    if not pairs:
        raise TraceError(
            "The filters match no work on either side, so there is nothing to compare."
        )
    return dict(pairs)


def _short_names(*sides: Side) -> dict[str, str]:
    """A kernel that is tagged in any file is tagged in all."""
    relations = (side.store.kernels(side.selection.without("step")) for side in sides)
    union = " UNION ".join(f"SELECT name, short_name FROM {relation}" for relation in relations)
    return dict(database.fetch(f"SELECT name, max(short_name) FROM ({union}) GROUP BY name"))


class GraphNames:
    def __init__(self, side: Side) -> None:
        self._store, self._files = side.store, side.selection.files_only().without("fold")

    def rename(self, file: int, value: Any) -> Any:
        """Gives graphs their stable names, and puts a backward graph on its forward graph's row."""
        if not isinstance(value, str) or RECORDED_GRAPH_PREFIX not in value:
            return value
        renamed = _GRAPH.sub(lambda m: self._stable.get((file, m[0]), STABLE_GRAPH_PREFIX), value)
        return _NESTED_IN_ITSELF.sub(r"\1", renamed)

    @cached_property
    def _stable(self) -> dict[tuple[int, str], str]:
        """By file and recorded name. PyTorch records a graph as a range or as an operator."""
        graph, kernels = literal(RECORDED_GRAPH_PREFIX), self._store.kernels(self._files)
        columns = {"op": "op", "owner_parts": "owner", "annotation_parts": "annotation"}
        union = " UNION ".join(
            f"SELECT file_index, {raw}, {name}_folded FROM {kernels} WHERE contains({raw}, {graph})"
            for raw, name in columns.items()
        )
        stable: dict[tuple[int, str], str] = {}
        for file, raw, folded in database.fetch(union):
            stable |= {(file, name): to for name, to in _align(raw, folded)}
        return stable


def _align(raw: str, folded: str) -> Iterator[tuple[str, str]]:
    """Folding keeps a name for each name, but joins nested graphs that have one stable name."""
    recorded = _runs(raw.split(PART_SEPARATOR), RECORDED_GRAPH_PREFIX)
    stable = _runs(folded.split(PATH_SEPARATOR), STABLE_GRAPH_PREFIX)
    for names, renamed in zip(recorded, stable, strict=False):
        if len(renamed) in (1, len(names)):
            yield from zip(names, itertools.cycle(renamed))
        else:
            yield from ((names[0], renamed[0]), (names[-1], renamed[-1]))


def _runs(names: list[str], start: str) -> list[list[str]]:
    grouped = itertools.groupby(names, lambda name: name.startswith(start))
    return [list(run) for is_graph, run in grouped if is_graph]
