"""Find the events that are the same text but for their times and ids, without parsing any.

A trace repeats a few hundred such texts, so the decoder needs to see only one example of each.
Texts are compared byte for byte: first with all digits made 0, which shows where the numbers are,
and then with only those of the varying numbers.
"""

from dataclasses import dataclass

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Ints
from tb_kernel_plugin.columnar.texts import Bytes, as_binary, contents, integers_of
from tb_kernel_plugin.readers.kineto.digits import WORD_BYTES
from tb_kernel_plugin.readers.kineto.layouts import read_layouts

_MOST_TEXT_BYTES = 16 << 20
_MOST_LAYOUT_BYTES = 4 << 20
"""Past either, the text is a giant event or hardly repeats, and a search only takes memory."""
_CACHED_BYTES = 1 << 17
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
    layouts = read_layouts(layout_text.tobytes(), layout_edges)
    layout = integers_of(by_layout.indices)

    masks, _ = contents(as_binary(layouts.mask, layout_edges).take(by_layout.indices))
    np.bitwise_and(characters, masks, out=blanked)
    by_text = as_binary(blanked, edges).dictionary_encode()
    example = integers_of(by_text.indices)
    example_piece = np.empty(len(by_text.dictionary), np.intp)
    example_piece[example] = np.arange(len(example))

    is_event = layouts.is_event[layout] & (edges[1:] + WORD_BYTES <= len(text))
    return Repeats(edges, is_event, example, example_piece, layout[example_piece], layouts.places)


def _scan(characters: Bytes) -> tuple[Bytes, Ints]:
    """The text with its digits made 0, and the last opening brace in each eight bytes."""
    blanked = np.empty_like(characters)
    brace_bits = []
    for first in range(0, len(characters), _CACHED_BYTES):
        block = characters[first : first + _CACHED_BYTES]
        brace_bits.append(np.packbits(block == ord("{"), bitorder="little"))
        values = block - ord("0")
        values *= (values < 10).view(np.uint8)
        np.subtract(block, values, out=blanked[first : first + _CACHED_BYTES])
    bits = np.concatenate(brace_bits)
    words = np.flatnonzero(bits != 0)
    return blanked, words * 8 + _HIGHEST_BIT.take(bits[words])


def _likely_starts(characters: Bytes, braces: Ints) -> Ints:
    """A wrong guess costs only time: it leaves pieces that are not exactly one event."""
    braces = braces[(braces >= 2) & (braces < len(characters) - 1)]
    likely = characters[braces - 2] != ord(":")
    likely &= _BEFORE_EVENT.take(characters[braces - 1])
    likely &= _AFTER_OPENING.take(characters[braces + 1])
    return braces[likely]
