"""A chunk's events, held as a few decoded examples and, for each event, which one it repeats."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter
from typing import TypeVar

import numpy as np

from tb_kernel_plugin.columnar.arrays import MISSING, Flags, Ints, flags_for, groups, missing
from tb_kernel_plugin.columnar.growing import interner
from tb_kernel_plugin.readers.kineto.decode import EventDecoder, valid_events
from tb_kernel_plugin.readers.kineto.digits import Digits, Places
from tb_kernel_plugin.readers.kineto.events import NO_ARGUMENTS, Arguments, Event, values_of
from tb_kernel_plugin.readers.kineto.layouts import VARYING
from tb_kernel_plugin.readers.kineto.numbers import (
    SEPARATOR,
    integers,
    nanoseconds,
    signed_integers,
)
from tb_kernel_plugin.readers.kineto.repeats import Repeats, find_repeats

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class _Source:
    text: bytes
    starts: Ints
    """Where each of the chunk's events starts in the text."""
    places: Ints


@dataclass(frozen=True)
class Batch:
    """Some events of a chunk, in the file's order. An event that repeats none is its own example.

    In an example, the fields of ``VARYING`` hold its own numbers, not those of its repeats. So
    they are read with ``times``, ``ids`` and ``signed``, and all else with ``spread``.
    """

    examples: list[Event]
    example: Ints
    """Each event's index into ``examples``."""
    number: Ints
    """Each event's place among all those of the chunk."""
    _layout: Ints
    """Of each example; MISSING for one that has no repeats."""
    _source: _Source

    def __len__(self) -> int:
        return len(self.example)

    def arguments(self) -> list[Arguments]:
        return [event.args or NO_ARGUMENTS for event in self.examples]

    def spread(self, values: Sequence[int] | Ints) -> Ints:
        """One value for each example to one for each event."""
        return np.asarray(values, np.int64).take(self.example)

    def times(self, key: str) -> Ints:
        def from_examples(events: list[Event]) -> Ints:
            return nanoseconds(SEPARATOR.join([*map(attrgetter(key), events), b""]))

        return self._read(key, Digits.nanoseconds, from_examples)

    def ids(self, key: str) -> Ints:
        """What is negative or no integer becomes MISSING."""
        ids = self._read(key, Digits.integers, lambda events: integers(values_of(key, events)))
        return np.maximum(ids, MISSING, out=ids)

    def signed(self, key: str) -> Ints:
        """What is no integer becomes 0."""
        return self._read(
            key, Digits.integers, lambda events: signed_integers(values_of(key, events))
        )

    def where(self, test: Callable[[Event], object]) -> "Batch":
        """The events whose example passes ``test``."""
        passes = flags_for(self.examples, test)
        return self._part(np.flatnonzero(passes), np.flatnonzero(passes[self.example]))

    def only(self, keep: Flags) -> "Batch":
        used = np.bincount(self.example[keep], minlength=len(self.examples))
        return self._part(np.flatnonzero(used), np.flatnonzero(keep))

    def grouped(self, keys: list[Key]) -> Iterator[tuple[Key, "Batch"]]:
        """``keys`` has one for each example."""
        codes = interner()
        of_example = np.array([codes[key] for key in keys], np.int64)
        of_example = of_example.astype(np.min_scalar_type(-1 - len(codes)))  # Sorted by radix.
        examples, events = groups(of_example), groups(of_example[self.example])
        for key, (_, own_examples), (_, own_events) in zip(codes, examples, events, strict=True):
            yield key, self._part(own_examples, own_events)

    def _part(self, examples: Ints, events: Ints) -> "Batch":
        renumbered = np.empty(len(self.examples), np.intp)
        renumbered[examples] = np.arange(len(examples))
        return Batch(
            [self.examples[row] for row in examples.tolist()],
            renumbered.take(self.example.take(events)),
            self.number.take(events),
            self._layout.take(examples),
            self._source,
        )

    def _read(
        self,
        key: str,
        from_text: Callable[[Digits], Ints],
        from_examples: Callable[[list[Event]], Ints],
    ) -> Ints:
        """A number that has no place in the text is the same in an example and its repeats."""
        source = self._source
        places = Places(*source.places[VARYING.index(key)].take(self._layout, axis=1))
        placeless = np.flatnonzero(places.digits == 0)
        if len(placeless) == len(self.examples):
            return self.spread(from_examples(self.examples))
        values = from_text(Digits(source.text, source.starts[self.number], places, self.example))
        if len(placeless):
            others = np.zeros(len(self.examples), np.int64)
            others[placeless] = from_examples([self.examples[row] for row in placeless.tolist()])
            values += self.spread(others)  # Reading no digits gave 0.
        return values


def decode_batch(text: bytes, last: bool, decoder: EventDecoder) -> Batch:
    """Decode one example of each repeated event, and give all other text to ``decoder``."""
    repeats = find_repeats(text)
    if repeats is None:
        events = decoder.events(text, last)
        numbers = np.arange(len(events))
        nowhere = np.zeros((len(VARYING), len(Places._fields), 1), np.intp)
        return Batch(
            events, numbers, numbers, missing(len(events)), _Source(text, numbers, nowhere)
        )

    decoded = _decode_examples(text, repeats)
    is_valid = repeats.is_event & flags_for(decoded, bool)[repeats.example]
    # Damage can make part of an event look whole, so repair is given the neighbours too.
    repeated = np.convolve(~is_valid, [True] * 3)[1:-1] == 0
    is_used = np.bincount(repeats.example[repeated], minlength=len(decoded)) > 0
    examples = [event for event in compress(decoded, is_used) if event]
    layout = repeats.example_layout[is_used]

    # Each run of other pieces is decoded as a whole, and its events take the place of its first.
    count = repeated.astype(np.intp)
    turns = np.flatnonzero(np.diff(repeated, prepend=True, append=True))
    for first, end in turns.reshape(-1, 2).tolist():
        run = text[repeats.edges[first] : repeats.edges[end]]
        events = decoder.events(run, last and end == len(repeated))
        examples += events
        count[first] = len(events)
    example = np.repeat((np.cumsum(is_used) - 1)[repeats.example], count)
    example[np.repeat(~repeated, count)] = np.arange(len(layout), len(examples))
    layout = np.concatenate([layout, missing(len(examples) - len(layout))])
    source = _Source(text, np.repeat(repeats.edges[:-1] * repeated, count), repeats.places)
    return Batch(examples, example, np.arange(len(example)), layout, source)


def _decode_examples(text: bytes, repeats: Repeats) -> list[Event | None]:
    """None for an example that is not exactly one event in valid JSON."""
    wanted = np.flatnonzero(np.bincount(repeats.example[repeats.is_event]))
    pieces = repeats.example_piece[wanted]
    spans = zip(repeats.edges[pieces].tolist(), repeats.edges[pieces + 1].tolist(), strict=True)
    texts = [text[start:end] for start, end in spans]
    if (events := valid_events(b"".join(texts))) is not None:
        found = dict(zip(wanted.tolist(), events, strict=True))
    else:
        singles = zip(wanted.tolist(), map(valid_events, texts), strict=True)
        found = {number: single[0] for number, single in singles if single}
    return list(map(found.get, range(len(repeats.example_piece))))
