"""Read numbers whose places in a text are known, eight digits at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tb_kernel_plugin.columnar.arrays import MISSING, Ints
from tb_kernel_plugin.readers.kineto.numbers import LATEST

WORD_BYTES = 8
"""So many bytes of the text must follow a number."""
MOST_WHOLE_DIGITS = 2 * WORD_BYTES
MOST_DECIMALS = WORD_BYTES

Words = NDArray[np.uint64]

_POWERS = 10 ** np.arange(WORD_BYTES + 1, dtype=np.uint64)
_SHIFTS = (8 * (WORD_BYTES - np.arange(WORD_BYTES + 1))).astype(np.uint64)
_JOIN_NEIGHBOURS = [
    (np.uint64(mask), np.uint64((10**digits << 8 * digits) + 1), np.uint64(8 * digits))
    for digits, mask in [(1, 0x0F0F0F0F0F0F0F0F), (2, 0x00FF00FF00FF00FF), (4, 0x0000FFFF0000FFFF)]
]


class Places(NamedTuple):
    """Where a number is within each of some texts. With no digits, there is none to read."""

    offset: Ints
    digits: Ints
    """Before the point."""
    decimals: Ints
    negative: Ints


class Digits:
    """The number of one key in each of some events, which have their places from examples."""

    def __init__(self, text: bytes, starts: Ints, places: Places, example: Ints) -> None:
        self._words = np.ndarray(len(text) - WORD_BYTES + 1, "<u8", text, strides=(1,))
        self._starts, self._places, self._example = starts, places, example

    def integers(self) -> Ints:
        values = self._whole().view(np.int64)
        if self._places.negative.any():
            values *= self._spread(1 - 2 * self._places.negative)
        return values

    def nanoseconds(self) -> Ints:
        """Of microseconds, to the nearest. What is negative or too large becomes MISSING."""
        places = self._places
        decimals, values = places.decimals, self._whole() * _POWERS[3]
        if decimals.any():
            after_point = places.offset + places.digits + 1
            first = np.minimum(decimals, 3)
            values += self._read(after_point, first) * self._spread(_POWERS[3 - first])
            if (rest := decimals - first).any():
                twice = self._read(after_point + first, rest) * np.uint64(2)
                odd = values & np.uint64(1)
                values += twice + odd > self._spread(_POWERS[rest])  # A tie goes to the even.
        impossible = values >= np.uint64(LATEST)
        if places.negative.any():
            impossible |= self._spread(places.negative > 0) & (values > 0)
        values.view(np.int64)[impossible] = MISSING
        return values.view(np.int64)

    def _whole(self) -> Words:
        offset, digits = self._places.offset, self._places.digits
        leading = np.maximum(digits - WORD_BYTES, 0)
        values = self._read(offset + leading, digits - leading)
        if leading.any():
            values += self._read(offset, leading) * _POWERS[WORD_BYTES]
        return values

    def _read(self, offset: Ints, count: Ints) -> Words:
        """Shift out what follows the digits, then join neighbours: into pairs, fours and eights."""
        words: Words = self._words[self._starts + self._spread(offset)]
        words <<= self._spread(_SHIFTS[count])
        for mask, factor, shift in _JOIN_NEIGHBOURS:
            words &= mask
            words *= factor
            words >>= shift
        return words

    def _spread(self, values: NDArray[Any]) -> Any:
        if (values == values[0]).all():
            return values[0]
        return values.take(self._example, mode="wrap")  # That mode is the fastest.
