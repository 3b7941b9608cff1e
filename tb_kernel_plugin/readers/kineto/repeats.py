"""Find the events that are the same text but for their times and ids, without parsing any.

A trace repeats a few hundred such texts, so the decoder needs to see only one example of each.
Texts are compared byte for byte: first with all digits made alike, which shows where the numbers
are, and then with only those of the varying numbers.
"""

from dataclasses import dataclass

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Ints
from tb_kernel_plugin.columnar.texts import Bytes, as_binary, contents, integers_of
from tb_kernel_plugin.readers.kineto.digits import WORD_BYTES
from tb_kernel_plugin.readers.kineto.layouts import read_layouts

_MOST_TEXT_BYTES = 24 << 20
_MOST_LAYOUT_BYTES = 4 << 20
"""Past either, the text is a giant event or hardly repeats, and a search only takes memory."""
_CACHED_BYTES = 1 << 18
_CACHED_PIECES = 2048
"""About as much as stays in the processor's cache from one step to the next."""
_ZERO = ord("0")
_NINES = np.full(_CACHED_BYTES, 9, np.uint8)
"""NumPy's maximum of two arrays is many times faster than that of an array and a number."""
_BEFORE_EVENT = np.isin(np.arange(256), list(b", \t\r\n"))
_AFTER_OPENING = np.isin(np.arange(256), list(b'" \t\r\n'))
_HIGHEST_BIT = np.array([byte.bit_length() - 1 for byte in range(256)])


@dataclass(frozen=True)
class Repeats:
    """A text, cut into pieces where events seem to start."""

    edges: Ints
    """Piece ``i`` is ``text[edges[i] : edges[i + 1]]``."""
    is_event: Flags
    """If the piece is valid JSON, it is exactly one event, and its numbers can be read."""
    example: Ints
    """Each piece's index into ``example_piece`` and ``example_layout``."""
    example_piece: Ints
    example_layout: Ints
    places: Ints
    """As in ``Layouts``."""


def find_repeats(text: bytes) -> Repeats | None:
    if not WORD_BYTES < len(text) <= _MOST_TEXT_BYTES:
        return None
    characters = np.frombuffer(text, np.uint8)
    blanked, braces = _scan(characters)
    edges = np.concatenate([[0], _likely_starts(characters, braces), [len(text)]])
    by_layout = as_binary(blanked, edges).dictionary_encode()
    layout_text, layout_edges = contents(by_layout.dictionary)
    if len(layout_text) > _MOST_LAYOUT_BYTES:
        return None
    layouts = read_layouts((layout_text + _ZERO).tobytes(), layout_edges)
    layout = integers_of(by_layout.indices)

    masks = as_binary(layouts.mask, layout_edges)
    for first in range(0, len(layout), _CACHED_PIECES):
        mask, _ = contents(masks.take(by_layout.indices.slice(first, _CACHED_PIECES)))
        block = slice(edges[first], edges[first] + len(mask))
        np.bitwise_and(characters[block], mask, out=blanked[block])
    by_text = as_binary(blanked, edges).dictionary_encode()
    example = integers_of(by_text.indices)
    example_piece = np.empty(len(by_text.dictionary), np.intp)
    example_piece[example] = np.arange(len(example))

    is_event = layouts.is_event[layout] & (edges[1:] + WORD_BYTES <= len(text))
    is_event &= ~_is_enclosed(layouts.left_open[layout])
    return Repeats(edges, is_event, example, example_piece, layout[example_piece], layouts.places)


def _is_enclosed(left_open: Ints) -> Flags:
    """Whether each piece is inside an object that an earlier one opens and a later one closes."""
    depth = np.concatenate([[0], np.cumsum(left_open)])
    before, after = np.minimum.accumulate(depth), np.minimum.accumulate(depth[::-1])[::-1]
    return (depth > np.maximum(before, after))[:-1]


def _scan(characters: Bytes) -> tuple[Bytes, Ints]:
    """The text with its digits made alike, and the last opening brace in each eight bytes.

    Each byte comes back less ``_ZERO``. The digits are then the lowest, so one maximum levels them.
    """
    shifted = np.empty_like(characters)
    brace_bits = []
    for first in range(0, len(characters), _CACHED_BYTES):
        block = shifted[first : first + _CACHED_BYTES]
        np.subtract(characters[first : first + _CACHED_BYTES], _ZERO, out=block)
        brace_bits.append(np.packbits(block == ord("{") - _ZERO, bitorder="little"))
        np.maximum(block, _NINES[: len(block)], out=block)
    bits = np.concatenate(brace_bits)
    words = np.flatnonzero(bits != 0)
    return shifted, words * 8 + _HIGHEST_BIT.take(bits[words])


def _likely_starts(characters: Bytes, braces: Ints) -> Ints:
    """A wrong guess costs only time: it leaves pieces that are not exactly one event."""
    braces = braces[(braces >= 2) & (braces < len(characters) - 1)]
    likely = characters[braces - 2] != ord(":")
    likely &= _BEFORE_EVENT.take(characters[braces - 1])
    likely &= _AFTER_OPENING.take(characters[braces + 1])
    return braces[likely]
