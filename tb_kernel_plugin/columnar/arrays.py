"""Idioms on arrays, where a row index of -1 means none."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

MISSING = -1
"""In any integer column: not recorded, or impossible."""


T = TypeVar("T")

_BLOCK = 1 << 16


def blocks(count: int) -> Iterator[slice]:
    """Working a block at a time keeps temporaries in the processor's cache, and small."""
    return (slice(first, min(first + _BLOCK, count)) for first in range(0, count, _BLOCK))


def missing(count: int) -> Ints:
    return np.full(count, MISSING, np.int32)


def rows_where(flags: Flags) -> Ints:
    parts = [flags[b].nonzero()[0].astype(np.int32) + b.start for b in blocks(len(flags))]
    return np.concatenate(parts) if parts else missing(0)


def take(values: NDArray[Any], rows: Ints, fill: Any = MISSING) -> NDArray[Any]:
    """``values[rows]``, with ``fill`` where the row is -1."""
    if not len(values):
        return np.full(len(rows), fill, values.dtype)
    taken = np.empty(len(rows), values.dtype)
    for block in blocks(len(rows)):
        wanted, out = rows[block], taken[block]
        values.take(wanted, out=out, mode="clip")
        if wanted.min() < 0:
            np.putmask(out, wanted < 0, fill)
    return taken


def flags_for(values: Iterable[T], test: Callable[[T], object]) -> Flags:
    return np.array([bool(test(value)) for value in values], bool)


def factorize(*columns: Ints) -> tuple[Ints, Ints]:
    """Number the distinct rows of ``columns``. Also returns one row for each number."""
    codes, examples = _number(columns[0])
    for column in columns[1:]:
        other, other_examples = _number(column)
        wide = len(examples) * len(other_examples) >= 2**31
        codes = codes.astype(np.int64 if wide else np.int32, copy=False)
        codes *= len(other_examples)
        codes += other
        codes, examples = _number(codes)
    return codes, examples


def _number(values: Ints) -> tuple[Ints, Ints]:
    if not len(values):
        return missing(0), missing(0)
    low = min(int(values.min()), 0)
    width = int(values.max()) - low + 1
    if width > max(4 * len(values), 1 << 16):
        _, examples, codes = np.unique(values, return_index=True, return_inverse=True)
        return codes.astype(np.int32), examples.astype(np.int32)
    offsets = np.subtract(values, low, dtype=np.int32) if low else values
    example = missing(width)
    for block in blocks(len(values)):
        example.put(offsets[block], np.arange(block.start, block.stop, dtype=np.int32))
    return take(np.cumsum(example >= 0, dtype=np.int32) - 1, offsets), example[example >= 0]


def stable_order(keys: Ints) -> Ints:
    return np.argsort(keys, kind="stable").astype(np.int32)


def run_starts(values: Ints) -> Flags:
    """The rows at which a run of equal values begins."""
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return first


def sorted_distinct(values: Ints) -> Ints:
    """Like ``np.unique``, whose hashing in NumPy 2.3 and later is slow on many distinct times."""
    values = np.sort(values)
    return values[run_starts(values)]


def among(values: Ints, known: Ints) -> Flags:
    """Several times faster on ids than ``np.isin``, which sorts or hashes both sides."""
    if not len(known):
        return np.zeros(len(values), bool)
    known = sorted_distinct(known)
    return known.take(np.searchsorted(known, values), mode="clip") == values


def groups(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct key in rising order, with its rows in their order."""
    order = stable_order(keys)
    for rows in np.split(order, np.flatnonzero(run_starts(take(keys, order))))[1:]:
        yield int(keys[rows[0]]), rows


def sums(keys: Ints, amounts: Flags | Ints | Floats, count: int = 0) -> Floats:
    """The total of ``amounts`` for each key, in at least ``count`` places."""
    return np.bincount(keys, amounts, count).astype(np.float64)


def find_last(keys: Ints, wanted: Ints) -> Ints:
    """The last row of ``keys`` that equals each of ``wanted``."""
    order = stable_order(keys)
    found = take(order, np.searchsorted(keys[order], wanted, "right") - 1)
    found[(take(keys, found) != wanted) | (wanted < 0)] = MISSING
    return found
