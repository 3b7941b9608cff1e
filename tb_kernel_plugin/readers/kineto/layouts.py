"""Where the numbers are in each distinct layout: the text of an event with every digit made 9."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from tb_kernel_plugin.columnar.arrays import MISSING, Flags, Ints, take
from tb_kernel_plugin.columnar.texts import Bytes, as_binary, binary_of, integers_of
from tb_kernel_plugin.readers.kineto.digits import MOST_DECIMALS, MOST_WHOLE_DIGITS, Places
from tb_kernel_plugin.readers.kineto.events import (
    READ_KEYS,
    TIME_KEYS,
    VARYING_IN_ARGUMENTS,
    VARYING_IN_EVENT,
)

VARYING = VARYING_IN_EVENT + VARYING_IN_ARGUMENTS

_KEYS = list(dict.fromkeys(VARYING + READ_KEYS))
_KEY_SET = binary_of([key.encode() for key in _KEYS])
_AFTER_NUMBER = np.isin(np.arange(256), list(b",} \t\r\n"))
_PADDING = b"    "
"""Enough to look past a colon for a space, a quote, a sign and a digit."""


@dataclass(frozen=True)
class Layouts:
    is_event: Flags
    """If it is valid JSON at all, it is exactly one event."""
    left_open: Ints
    """How many more objects it opens than it closes."""
    places: Ints
    """By key of ``VARYING``, field of ``Places`` and layout. An extra last layout has none."""
    mask: Bytes
    """Its bits, laid over an event, make 0 the digits that vary and those that nobody reads."""


def read_layouts(text: bytes, edges: Ints) -> Layouts:
    """Layout ``i`` is ``text[edges[i] : edges[i + 1]]``."""
    syntax = _Syntax(text, edges)
    members = _Members(syntax)
    numbers = _Numbers(syntax.characters, members.colon)
    key = members.key

    in_event = (key >= 0) & (key < len(VARYING_IN_EVENT)) & members.in_event
    in_arguments = (key >= len(VARYING_IN_EVENT)) & (key < len(VARYING)) & members.in_arguments
    varying = in_event | in_arguments
    most_decimals = np.where(np.isin(key, list(map(_KEYS.index, TIME_KEYS))), MOST_DECIMALS, 0)
    parsed = numbers.plain & (numbers.digits <= MOST_WHOLE_DIGITS)
    parsed &= varying & (numbers.decimals <= most_decimals)
    unread = (key == MISSING) & (members.in_event | members.in_arguments)
    cleared = parsed | (unread & numbers.plain)

    # A key that comes twice counts the second time, here as in the decoder.
    places = np.zeros((len(VARYING), len(Places._fields), len(edges)), np.intp)
    offset = numbers.start - edges[members.layout]
    found = np.column_stack(Places(offset, numbers.digits, numbers.decimals, numbers.negative))
    places[key[varying], :, members.layout[varying]] = found[varying] * parsed[varying, None]

    is_event = syntax.is_one_object & (members.count("ph") == 1) & (members.count("args") <= 1)
    is_event[members.layout[members.escaped]] = False  # Such a key could spell any other.
    mask = _mask(len(text), numbers.start[cleared], numbers.end[cleared])
    mask[(numbers.start + numbers.digits)[cleared & (numbers.decimals > 0)]] = 0xFF  # The point.
    return Layouts(is_event, syntax.left_open, places, mask)


class _Syntax:
    """The strings and objects of every layout. An invalid layout does not affect the next."""

    def __init__(self, text: bytes, edges: Ints) -> None:
        if b"\\" in text:
            text = text.replace(b"\\\\", b"\\_").replace(b'\\"', b"\\_")
        self.characters = np.frombuffer(text + _PADDING, np.uint8)
        self.edges = edges
        self.quotes = self.find(b'"')
        self._first_quote = np.searchsorted(self.quotes, edges)

        self.braces, layout, _ = self.outside_strings(b"{}")
        self.opens = self.characters[self.braces] == ord("{")
        running = np.cumsum(np.concatenate([[0], np.where(self.opens, 1, -1)]))
        at_edges = running[np.searchsorted(self.braces, edges)]
        self.depth = running[1:] - at_edges[layout]
        """After each brace."""
        has_whole_strings = np.diff(self._first_quote) % 2 == 0
        self.left_open = np.diff(at_edges) * has_whole_strings
        self.is_one_object = (
            has_whole_strings
            & (self.characters[edges[:-1]] == ord("{"))
            & (self.left_open == 0)
            & (np.bincount(layout[self.depth <= 0], minlength=len(edges) - 1) == 1)
        )

    def find(self, wanted: bytes) -> Ints:
        return np.flatnonzero(np.logical_or.reduce([self.characters == one for one in wanted]))

    def outside_strings(self, wanted: bytes) -> tuple[Ints, Ints, Ints]:
        """The position of each such character, its layout, and the number of quotes before it."""
        found = self.find(wanted)
        counts = np.diff(np.searchsorted(found, self.edges))
        layout = np.repeat(np.arange(len(counts)), counts)
        quotes = np.searchsorted(self.quotes, found)
        outside = (quotes - self._first_quote[layout]) & 1 == 0
        return found[outside], layout[outside], quotes[outside]


class _Members:
    """Each ``"key": value`` of the layouts."""

    def __init__(self, syntax: _Syntax) -> None:
        colon, layout, quotes = syntax.outside_strings(b":")
        has_key = np.diff(quotes, prepend=0) >= 2
        self.colon, self.layout, quotes = colon[has_key], layout[has_key], quotes[has_key]
        start, end = syntax.quotes[quotes - 2] + 1, syntax.quotes[quotes - 1]
        self.key = _look_up(syntax.characters, start, end)
        """Index into ``_KEYS``, or MISSING."""
        backslashes = syntax.find(b"\\")
        self.escaped = np.searchsorted(backslashes, start) < np.searchsorted(backslashes, end)

        depth = take(syntax.depth, np.searchsorted(syntax.braces, self.colon) - 1)
        self.in_event = depth == 1
        parent = np.maximum.accumulate(np.where(self.in_event, np.arange(len(depth)), MISSING))
        self.in_arguments = (depth == 2) & (take(self.key, parent) == _KEYS.index("args"))
        self._layouts = len(syntax.edges) - 1

    def count(self, key: str) -> Ints:
        """How often each layout has this key in its outermost object."""
        found = self.in_event & (self.key == _KEYS.index(key))
        return np.bincount(self.layout[found], minlength=self._layouts)


class _Numbers:
    """The value after each colon, where that is ``plain``: a number with no exponent."""

    def __init__(self, characters: Bytes, colon: Ints) -> None:
        start = colon + 1 + (characters[colon + 1] == ord(" "))
        quoted = characters[start] == ord('"')
        start += quoted
        self.negative = characters[start] == ord("-")
        self.start = start + self.negative
        is_digit = characters == ord("9")
        run_ends = np.append(np.flatnonzero(is_digit[:-1] > is_digit[1:]) + 1, [0, 0])
        run = np.searchsorted(run_ends[:-2], self.start, "right")
        point = run_ends[run]
        has_decimals = (characters[point] == ord(".")) & is_digit[point + 1]
        self.end = run_ends[run + has_decimals]
        self.digits = point - self.start
        self.decimals = self.end - point - has_decimals
        after = characters[self.end]
        ends = np.where(quoted, after == ord('"'), _AFTER_NUMBER[after])
        self.plain = is_digit[self.start] & ends


def _look_up(characters: Bytes, start: Ints, end: Ints) -> Ints:
    """The text between the keys is looked up too, since that needs no copy."""
    edges = np.concatenate([[0], np.column_stack([start, end]).ravel()])
    return integers_of(pc.index_in(as_binary(characters, edges), value_set=_KEY_SET))[1::2]


def _mask(length: int, start: Ints, end: Ints) -> Bytes:
    edges = np.concatenate([[0], np.column_stack([start, end]).ravel(), [length]])
    kept_then_cleared = np.full(len(edges) - 1, 0xFF, np.uint8)
    kept_then_cleared[1::2] = ord("0")
    return np.repeat(kept_then_cleared, np.diff(edges))
