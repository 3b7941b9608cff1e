"""Make a large synthetic trace by repeating a real one's events, end to end.

Only digits change, so the copies have the source's byte layout and exactly its totals.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

_COUNTERS = {
    "time": ["ts"],
    "step": ["ProfilerStep"],
    # These move together: a flow's id is a correlation id, and so are some external ids.
    "link": [
        *("correlation", "wait_on_cuda_event_record_corr_id", "id"),
        *("External id", "external id"),
    ],
    "function": ["Record function id"],
    "frame": ["Python id", "Python parent id"],
    "autograd": ["Sequence number"],
    "collective": ["Seq"],
    "event": ["Ev Idx"],
}
"""The keys whose numbers go on counting in each copy. All others stay as they are: streams,
devices, threads, graphs and modules, and the recorder's ``tb_kernel_call#<id>`` markers."""
_ZERO_IS_NONE = ("link", "function")
_COUNTER_OF = {key.encode(): counter for counter, keys in _COUNTERS.items() for key in keys}
_NUMBER = re.compile(rb'"(%s)(?:"\s*:\s*|(?<=Step)#)(\d+)' % b"|".join(_COUNTER_OF))
_EVENTS_START = re.compile(r'"traceEvents"\s*:\s*(?=\[)')
_PAUSE_MICROSECONDS = 1000


def grown(text: bytes, copies: int) -> Iterator[bytes]:
    """Yield the pieces of a trace with ``copies`` of the events. One copy is the source itself."""
    head, events, tail, microseconds = _take_apart(text)
    between, counters, numbers, position = [], [], [], 0
    for match in _NUMBER.finditer(events):
        counter, number = _COUNTER_OF[match[1]], int(match[2])
        if number or counter not in _ZERO_IS_NONE:
            between.append(events[position : match.start(2)])
            counters.append(counter)
            numbers.append(number)
            position = match.end(2)
    between.append(events[position:])
    template = b"%d".join(piece.replace(b"%", b"%%") for piece in between)
    widths = _widths(counters, numbers) | {"time": microseconds + _PAUSE_MICROSECONDS}
    first, stride = np.array(numbers), np.array([widths[counter] for counter in counters])
    yield head
    for copy in range(copies):
        if copy:
            yield b","
        yield template % tuple((first + copy * stride).tolist())
    yield tail


def as_rank(text: bytes, rank: int) -> bytes:
    """Return the trace with another rank in its ``distributedInfo``, if that names one."""
    return re.sub(rb'("distributedInfo"[^}]*?"rank"\s*:\s*)\d+', rb"\g<1>%d" % rank, text, count=1)


def _take_apart(text: bytes) -> tuple[bytes, bytes, bytes, int]:
    """Return what precedes the events, the events, what follows, and the time that they cover."""
    # Latin-1 has one character for each byte, so the decoder's positions are those of the bytes.
    characters = text.decode("latin-1")
    opening = _EVENTS_START.search(characters)
    if opening is None:
        raise ValueError("a source must be a PyTorch profiler trace, with traceEvents")
    events, after = json.JSONDecoder(parse_float=Decimal).raw_decode(characters, opening.end())
    timed = [event for event in events if "ts" in event and event.get("ph") != "M"]
    last = max(event["ts"] + event.get("dur", 0) for event in timed)
    length = math.ceil(last - min(event["ts"] for event in timed))
    start, end = opening.end() + 1, len(text[: after - 1].rstrip())
    return text[:start], text[start:end], text[end:], length


def _widths(counters: list[str], numbers: list[int]) -> dict[str, int]:
    """Return the size of the range that each counter runs through."""
    values = defaultdict(list)
    for counter, number in zip(counters, numbers, strict=True):
        values[counter].append(number)
    return {counter: max(seen) - min(seen) + 1 for counter, seen in values.items()}
